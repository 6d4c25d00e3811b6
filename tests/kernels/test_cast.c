/* cast gives exactly what C's conversions give. */
#include "harness.h"

static void check(const qenc_view *x, qenc_dtype dtype, bool misaligned) {
    const qenc_view expected = tensor_zeros(dtype, x->ndim, x->shape);
    for (int64_t i = 0, count = qenc_view_elements(x); i < count; i++) {
        tensor_set(&expected, i, qenc_reference_element(x, i));
    }
    const outcome o = harness_ok(QENC_OP_CAST, x, 1, OPTIONS(.dtype = dtype),
                                 &(manner){.misaligned = misaligned});
    cr_assert(tensors_identical(&o.results[0], &expected), "%s %s to %s", qenc_dtype_name(x->dtype),
              qenc_view_shape_text(x).text, qenc_dtype_name(dtype));
}

KERNEL_TEST(cast, each_shape_both_ways) {
    static const struct {
        int ndim;
        int64_t shape[QENC_MAX_DIMS];
    } cases[] = {{0, {0}},
                 {1, {0}},
                 {1, {1}},
                 {1, {3}},
                 {2, {0, 5}},
                 {2, {5, 0}},
                 {2, {7, 73}},
                 {1, {513}},
                 {1, {70001}},
                 {3, {3, 1, 5}},
                 {8, {2, 1, 3, 2, 1, 2, 3, 2}}};
    for (size_t i = 0; i < QENC_COUNT(cases); i++) {
        for (qenc_dtype from = QENC_COMPLEX64; from <= QENC_COMPLEX128; from++) {
            const qenc_view x = tensor_random(from, cases[i].ndim, cases[i].shape, -9, 9);
            const qenc_view strided = tensor_strided(&x);
            for (qenc_dtype to = QENC_COMPLEX64; to <= QENC_COMPLEX128; to++) {
                check(&x, to, false);
                check(&x, to, true);
                check(&strided, to, false);
            }
            tensors_free();
        }
    }
}

KERNEL_TEST(cast, past_the_cache) {
    const int64_t count = harness_small() ? 100001 : (1 << 21) + 1;
    const qenc_view x = tensor_random(QENC_COMPLEX64, SHAPE(count), -9, 9);
    const qenc_view wide =
        harness_ok(QENC_OP_CAST, &x, 1, OPTIONS(.dtype = QENC_COMPLEX128), NULL).results[0];
    for (int misaligned = 0; misaligned < 2; misaligned++) {
        const outcome back = harness_ok(QENC_OP_CAST, &wide, 1, OPTIONS(.dtype = QENC_COMPLEX64),
                                        &(manner){.misaligned = misaligned});
        cr_assert(tensors_identical(&back.results[0], &x));
    }
}

KERNEL_TEST(cast, values_at_the_ends_of_the_range) {
    const qenc_view x =
        MATRIX(QENC_COMPLEX128, 1, 7, 1e300, -1e300, 1e-42, 1e-300, -0., INFINITY, 1 + 0x1p-24);
    check(&x, QENC_COMPLEX64, false);
    const qenc_view nan = MATRIX(QENC_COMPLEX128, 1, 1, NAN);
    const outcome o = harness_ok(QENC_OP_CAST, &nan, 1, OPTIONS(.dtype = QENC_COMPLEX64), NULL);
    cr_assert(isnan(creall(qenc_reference_element(&o.results[0], 0))));
}
