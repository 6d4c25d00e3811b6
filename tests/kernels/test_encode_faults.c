/* Data that cannot be encoded: which row is reported, and in what words. */
#include "encode_cases.h"

#include <stdio.h>

static outcome encode(const qenc_options *options, qenc_view x) {
    return harness_run(QENC_OP_ENCODE, &x, 1, options, NULL);
}

/* Spoils one row and some after it; the lowest must win, however the rows are shared out. */
static void check_first_bad_row(const encoding_case *e, int qubits, int64_t rows) {
    static const qenc_dtype dtypes[] = {QENC_FLOAT16, QENC_FLOAT32, QENC_FLOAT64};
    static const double values[] = {NAN, INFINITY, -INFINITY};
    static const char *const words[] = {"NaN", "inf", "-inf"};
    const qenc_view x = case_features(e, qubits, rows, dtypes[random_below(3)]);
    const int64_t width = x.shape[1];
    const int64_t row = random_below(rows);
    const int64_t column = random_below(2) ? width - 1 : random_below(width);
    const int64_t which = random_below(3);
    tensor_set(&x, row * width + column, values[which]);
    for (int64_t later = row + 1; later < rows; later += 1 + rows / 5) {
        tensor_set(&x, later * width, NAN);
    }
    qenc_options options = case_options(e, qubits, QENC_COMPLEX64 + random_below(2));
    options.first_row = 1000;
    char text[96];
    if (case_is(e, "basis")) {
        snprintf(text, sizeof text, "x: row %ld is ", (long)row + 1000);
    } else {
        snprintf(text, sizeof text, "x: row %ld has %s in column %ld;", (long)row + 1000,
                 words[which], (long)column);
    }
    const manner how = {.slice_rows = random_below(2) * (rows / 3 + 1)};
    assert_invalid(harness_run(QENC_OP_ENCODE, &x, 1, &options, &how), text);
    tensors_free();
}

KERNEL_TEST(encode_faults, the_first_row_that_is_not_finite) {
    static const int cases[][2] = {{1, 1},  {2, 7},  {4, 3000}, {6, 300}, {9, 70},
                                   {12, 9}, {14, 5}, {16, 3},   {17, 1}};
    FOR_EACH_ENCODING(e) {
        for (size_t i = 0; i < QENC_COUNT(cases); i++) {
            check_first_bad_row(e, cases[i][0], cases[i][1]);
        }
    }
    /* A fault does not outlive its request. */
    const qenc_view good = MATRIX(QENC_FLOAT32, 1, 2, 3, 4);
    encode_checked(OPTIONS(.encoding = "amplitude"), &good, NULL);
}

KERNEL_TEST(encode_faults, rows_that_cannot_be_normalised) {
    const qenc_options *options = OPTIONS(.encoding = "amplitude");
    assert_invalid(encode(options, MATRIX(QENC_FLOAT64, 2, 2, 3, 4, 1, NAN)),
                   "row 1 has NaN in column 1");
    assert_invalid(encode(options, MATRIX(QENC_FLOAT32, 2, 2, 3, 4, 0, -0.)), "row 1 is all zeros");
    assert_invalid(
        encode(OPTIONS(.encoding = "amplitude", .pad = 1), MATRIX(QENC_INT8, 1, 2, 0, 0)),
        "row 0 is all zeros");
    const qenc_view imaginary = MATRIX(QENC_COMPLEX64, 2, 2, 3, 4, 1, 1);
    ((float *)imaginary.data)[7] = INFINITY;
    assert_invalid(encode(options, imaginary), "row 1 has inf in column 1");

    static const int64_t widths[] = {1, 5, 784, 5000, 70001, 300001};
    static const qenc_dtype dtypes[] = {QENC_UINT8, QENC_FLOAT32, QENC_COMPLEX128};
    for (size_t w = 0; w < QENC_COUNT(widths); w++) {
        for (size_t d = 0; d < QENC_COUNT(dtypes); d++) {
            const qenc_view x = tensor_zeros(dtypes[d], SHAPE(3, widths[w]));
            tensor_set(&x, widths[w] - 1, 1);
            tensor_set(&x, 2 * widths[w], 1);
            assert_invalid(encode(options, x), "row 1 is all zeros");
            if (dtypes[d] != QENC_UINT8) {
                tensor_set(&x, widths[w], INFINITY);
                assert_invalid(encode(options, x), "row 1 has inf in column 0");
            }
            tensors_free();
        }
    }
}

KERNEL_TEST(encode_faults, basis_indices) {
    static const struct {
        qenc_dtype dtype;
        double index;
        const char *text;
    } cases[] = {
        {QENC_INT32, 8, "row 1 is 8; a basis index on 3 qubits must be an integer from 0 to 7"},
        {QENC_INT8, -1, "row 1 is -1;"},
        {QENC_FLOAT32, 1.5, "row 1 is 1.5;"},
        {QENC_FLOAT16, -0.5, "row 1 is -0.5;"},
        {QENC_FLOAT64, 1e300, "row 1 is 1.0"},
        {QENC_INT64, 0x1p32, "row 1 is 4294967296;"},
        {QENC_INT64, -0x1p63, "row 1 is -9"},
        {QENC_UINT64, 0x1p63, "row 1 is 9"},
    };
    for (size_t i = 0; i < QENC_COUNT(cases); i++) {
        assert_invalid(encode(OPTIONS(.encoding = "basis", .qubits = 3),
                              MATRIX(cases[i].dtype, 4, 1, 7, cases[i].index, 0, 9)),
                       cases[i].text);
    }
    assert_invalid(encode(OPTIONS(.encoding = "basis", .qubits = 1), MATRIX(QENC_UINT8, 1, 1, 2)),
                   "row 0 is 2;");
}

KERNEL_TEST(encode_faults, finite_features_whose_products_overflow) {
    static const char *const names[] = {"qiskit-zz", "pennylane-iqp"};
    static const int sizes[] = {2, 8, 15};
    for (size_t e = 0; e < QENC_COUNT(names); e++) {
        for (size_t s = 0; s < QENC_COUNT(sizes); s++) {
            const qenc_view x = tensor_random(QENC_FLOAT64, SHAPE(3, sizes[s]), -1, 1);
            tensor_set(&x, sizes[s], 1e200);
            tensor_set(&x, sizes[s] + 1, 1e200);
            assert_invalid(encode(OPTIONS(.encoding = names[e]), x),
                           "row 1 has magnitudes up to 1e+200, which overflow");
        }
    }
}
