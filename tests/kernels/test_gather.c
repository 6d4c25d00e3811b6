/* The gather kernel: packing strided tensors. */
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
