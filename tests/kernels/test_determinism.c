/* A row's bits depend on its features and the options, and on nothing else. */
#include "encode_cases.h"

#include <omp.h>

static void assert_same_bits(qenc_op op, const qenc_options *options, const qenc_view *x,
                             const qenc_view *expected, const manner *how) {
    const outcome o = harness_ok(op, x, 1, options, how);
    if (!tensors_identical(&o.results[0], expected)) {
        cr_assert_fail("%s of %s to %s differs with slices of %ld rows, %s, on %d threads",
                       options->encoding ? options->encoding : qenc_op_name(op),
                       qenc_view_shape_text(x).text, qenc_dtype_name(expected->dtype),
                       (long)how->slice_rows, how->misaligned ? "misaligned" : "aligned",
                       omp_get_max_threads());
    }
}

static void check_every_manner(qenc_op op, const qenc_options *options, const qenc_view *x) {
    omp_set_num_threads(1);
    const qenc_view expected = harness_ok(op, x, 1, options, NULL).results[0];
    omp_set_num_threads(3);
    assert_same_bits(op, options, x, &expected, &(manner){0});
    assert_same_bits(op, options, x, &expected, &(manner){.misaligned = true});
    omp_set_num_threads(2);
    assert_same_bits(op, options, x, &expected, &(manner){.slice_rows = x->shape[0] / 7 + 1});
    tensors_free();
}

KERNEL_TEST(determinism, whatever_the_threads_slices_and_alignment) {
    static const int cases[][2] = {{2, 1001}, {5, 701}, {10, 101}, {13, 11}, {16, 3}, {17, 2}};
    FOR_EACH_ENCODING(e) {
        for (size_t i = 0; i < QENC_COUNT(cases) - (harness_small() ? 2 : 0); i++) {
            for (qenc_dtype dtype = QENC_COMPLEX64; dtype <= QENC_COMPLEX128; dtype++) {
                const qenc_options options = case_options(e, cases[i][0], dtype);
                const qenc_view x =
                    case_features(e, cases[i][0], cases[i][1], QENC_FLOAT32 + random_below(2));
                check_every_manner(QENC_OP_ENCODE, &options, &x);
            }
        }
    }
}

/* Each row of an odd width starts at a different alignment. */
KERNEL_TEST(determinism, sums_over_odd_widths) {
    static const int64_t cases[][2] = {{3, 500}, {785, 100}, {9001, 9}, {150001, 4}};
    for (size_t i = 0; i < QENC_COUNT(cases); i++) {
        for (qenc_dtype from = QENC_FLOAT32; from <= QENC_FLOAT64; from++) {
            qenc_view x = tensor_random(from, SHAPE(cases[i][1], cases[i][0]), -1, 1);
            check_every_manner(QENC_OP_INV_NORM, OPTIONS(.dtype = QENC_FLOAT64), &x);
            x = tensor_random(from, SHAPE(cases[i][1], cases[i][0]), -1, 1);
            check_every_manner(QENC_OP_ENCODE,
                               OPTIONS(.encoding = "amplitude", .dtype = QENC_FLOAT64), &x);
        }
    }
}

/* An output too large for the cache is written with other instructions than its slices are. */
KERNEL_TEST(determinism, whatever_the_size_of_the_output) {
    static const struct {
        const char *name;
        int qubits, width;
        qenc_dtype dtype;
    } cases[] = {
        {"amplitude", 10, 61, QENC_COMPLEX64}, {"amplitude", 9, 62, QENC_COMPLEX128},
        {"amplitude", 12, 63, QENC_FLOAT32},   {"amplitude", 11, 64, QENC_FLOAT64},
        {"basis", 8, 1, QENC_COMPLEX64},       {"phase", 8, 8, QENC_COMPLEX64},
        {"angle", 13, 13, QENC_FLOAT64},       {"iqp", 11, 66, QENC_COMPLEX64},
    };
    const int64_t bytes = (harness_small() ? 1 : 17) * (int64_t)QENC_MIB;
    for (size_t i = 0; i < QENC_COUNT(cases); i++) {
        const int64_t rows = bytes / (int64_t)qenc_dtype_bytes(cases[i].dtype) >> cases[i].qubits;
        const qenc_view x = tensor_random(QENC_UINT8, SHAPE(rows, cases[i].width), 0, 256);
        const qenc_options *options =
            OPTIONS(.encoding = cases[i].name, .qubits = cases[i].qubits, .dtype = cases[i].dtype);
        const qenc_view whole = encode_checked(options, &x, &(manner){.misaligned = i % 2});
        assert_same_bits(QENC_OP_ENCODE, options, &x, &whole, &(manner){.slice_rows = rows / 5});
        tensors_free();
    }
}
