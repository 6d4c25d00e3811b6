/* The gather kernel: packing strided tensors, and choosing rows. */
#include "harness.h"

KERNEL_TEST(gather, packs_any_layout) {
    for (qenc_dtype dtype = QENC_INT8; dtype <= QENC_COMPLEX128; dtype++) {
        for (int ndim = 0; ndim <= QENC_MAX_DIMS; ndim++) {
            int64_t shape[QENC_MAX_DIMS];
            for (int axis = 0; axis < ndim; axis++) {
                shape[axis] = 1 + random_below(ndim <= 2 ? 70 : 3);
            }
            const qenc_view x = tensor_random(dtype, ndim, shape, -100, 100);
            const qenc_view layouts[] = {x, tensor_strided(&x)};
            for (size_t i = 0; i < QENC_COUNT(layouts); i++) {
                const manner how = {.misaligned = ndim % 2};
                const outcome o = harness_ok(QENC_OP_PUT, &layouts[i], 1, OPTIONS(), &how);
                cr_assert(tensors_identical(&o.results[0], &x), "%s %s", qenc_dtype_name(dtype),
                          qenc_view_shape_text(&x).text);
            }
        }
    }
}

KERNEL_TEST(gather, packs_large_repeated_and_empty_tensors) {
    const qenc_view x = tensor_random(QENC_FLOAT32, SHAPE(701, 503), -1, 1);
    const qenc_view strided = tensor_strided(&x);
    outcome o = harness_ok(QENC_OP_PUT, &strided, 1, OPTIONS(), NULL);
    cr_assert(tensors_identical(&o.results[0], &x));

    qenc_view repeated = MATRIX(QENC_INT16, 2, 1, 5, -6);
    repeated.shape[1] = 3;
    repeated.strides[1] = 0;
    const qenc_view expected = MATRIX(QENC_INT16, 2, 3, 5, 5, 5, -6, -6, -6);
    o = harness_ok(QENC_OP_PUT, &repeated, 1, OPTIONS(), NULL);
    cr_assert(tensors_identical(&o.results[0], &expected));

    const qenc_view empty = tensor_zeros(QENC_UINT8, SHAPE(3, 0, 2));
    o = harness_ok(QENC_OP_PUT, &empty, 1, OPTIONS(), NULL);
    cr_assert(tensors_identical(&o.results[0], &empty));
}

KERNEL_TEST(gather, encodes_chosen_rows) {
    static const int64_t widths[] = {1, 3, 64, 785, 5000};
    static const qenc_dtype dtypes[] = {QENC_UINT8, QENC_FLOAT16, QENC_FLOAT32, QENC_COMPLEX128};
    const qenc_options *options = OPTIONS(.encoding = "amplitude");
    for (qenc_dtype index_dtype = QENC_INT8; index_dtype <= QENC_UINT64; index_dtype++) {
        for (size_t w = 0; w < QENC_COUNT(widths); w++) {
            const qenc_view x = tensor_random(dtypes[random_below(4)], SHAPE(9, widths[w]), 1, 99);
            const qenc_view rows = tensor_random(index_dtype, SHAPE(1 + random_below(40)), 0, 9);
            const qenc_view operands[] = {random_below(2) ? x : tensor_strided(&x),
                                          random_below(2) ? rows : tensor_strided(&rows)};
            const qenc_view all = harness_ok(QENC_OP_ENCODE, &x, 1, options, NULL).results[0];
            const outcome o = harness_ok(QENC_OP_ENCODE, operands, 2, options,
                                         &(manner){.misaligned = random_below(2)});
            bool same = o.results[0].shape[0] == rows.shape[0];
            for (int64_t i = 0; same && i < rows.shape[0]; i++) {
                const int64_t row = (int64_t)creall(qenc_reference_element(&rows, i));
                const qenc_view got = qenc_view_rows(&o.results[0], i, 1);
                const qenc_view wanted = qenc_view_rows(&all, row, 1);
                same = tensors_identical(&got, &wanted);
            }
            cr_assert(same, "%s indices, width %ld", qenc_dtype_name(index_dtype), (long)widths[w]);
            tensors_free();
        }
    }
}

KERNEL_TEST(gather, refuses_the_first_index_out_of_range) {
    static const struct {
        qenc_dtype dtype;
        double index;
        const char *text;
    } cases[] = {
        {QENC_INT32, 3, "rows[1] is 3; it must be a row of x, from 0 to 2"},
        {QENC_INT8, -1, "rows[1] is -1;"},
        {QENC_INT64, 0x1p32, "rows[1] is 4294967296;"},
        {QENC_UINT64, 0x1p63, "rows[1] is 9223372036854775808;"},
    };
    for (size_t i = 0; i < QENC_COUNT(cases); i++) {
        const qenc_view operands[] = {
            tensor_random(QENC_FLOAT32, SHAPE(3, 2), 1, 2),
            tensor_of(cases[i].dtype, SHAPE(4), (qenc_exact[]){2, cases[i].index, 0, 100})};
        assert_invalid(harness_run(QENC_OP_ENCODE, operands, 2, OPTIONS(.encoding = "angle"), NULL),
                       cases[i].text);
    }
}
