/* inv_norm against sums in long double. */
#include "harness.h"

static outcome inv_norm(qenc_view x, qenc_dtype dtype) {
    return harness_run(QENC_OP_INV_NORM, &x, 1, OPTIONS(.dtype = dtype), NULL);
}

static void check(qenc_view x, qenc_dtype dtype) {
    const manner how = {.misaligned = random_below(2)};
    const qenc_view result =
        harness_ok(QENC_OP_INV_NORM, &x, 1, OPTIONS(.dtype = dtype), &how).results[0];
    const int64_t width = x.shape[1];
    for (int64_t row = 0; row < x.shape[0]; row++) {
        long double sum = 0;
        for (int64_t i = row * width; i < (row + 1) * width; i++) {
            const qenc_exact value = qenc_reference_element(&x, i);
            sum += creall(value * conjl(value));
        }
        const long double error = cabsl(qenc_reference_element(&result, row) * sqrtl(sum) - 1);
        if (result.dtype != dtype || !(error <= qenc_reference_bound(dtype))) {
            cr_assert_fail("%s %s to %s: row %ld is off by %Lg", qenc_dtype_name(x.dtype),
                           qenc_view_shape_text(&x).text, qenc_dtype_name(dtype), (long)row, error);
        }
    }
    tensors_free();
}

KERNEL_TEST(inv_norm, each_dtype_and_width) {
    static const int64_t widths[] = {1, 2, 3, 16, 31, 33, 257, 784, 1025, 4097, 16385, 70001};
    for (qenc_dtype from = QENC_INT8; from <= QENC_COMPLEX128; from++) {
        for (size_t w = 0; w < QENC_COUNT(widths); w++) {
            const int64_t rows = 1 + random_below(widths[w] < 1000 ? 70 : 3);
            check(tensor_random(from, SHAPE(rows, widths[w]), 1, 100),
                  QENC_FLOAT32 + (from + w) % 2);
        }
    }
    check(tensor_random(QENC_FLOAT32, SHAPE(70001, 2), 1, 2), QENC_FLOAT32);
    check(tensor_random(QENC_FLOAT32, SHAPE(1, harness_small() ? 300001 : 4200001), -1, 1),
          QENC_FLOAT64);
    const qenc_view x = tensor_random(QENC_FLOAT64, SHAPE(9, 11), -1, 1);
    check(tensor_strided(&x), QENC_FLOAT64);
}

KERNEL_TEST(inv_norm, squares_out_of_range) {
    check(MATRIX(QENC_FLOAT64, 2, 2, 3e200, 4e200, 3e-200, -4e-200), QENC_FLOAT64);
    check(MATRIX(QENC_FLOAT32, 2, 2, 3e30, 4e30, 3e-30, -4e-30), QENC_FLOAT32);
    check(MATRIX(QENC_FLOAT32, 2, 2, 3e38, 3e38, 3e-45, 0), QENC_FLOAT64);
    check(MATRIX(QENC_FLOAT64, 1, 2, 1.7e308, 1.7e308), QENC_FLOAT64); /* a subnormal result */
    check(tensor_random(QENC_COMPLEX128, SHAPE(1, 70001), -1e250, 1e250), QENC_FLOAT64);
}

KERNEL_TEST(inv_norm, faults) {
    assert_invalid(inv_norm(MATRIX(QENC_INT16, 3, 2, 3, 4, 0, 0, 0, 0), 0), "row 1 is all zeros");
    assert_invalid(inv_norm(MATRIX(QENC_FLOAT32, 2, 2, 3, 4, 1, NAN), 0),
                   "row 1 has NaN in column 1");
    assert_invalid(inv_norm(MATRIX(QENC_FLOAT64, 2, 2, -INFINITY, 4, 0, 0), 0),
                   "row 0 has -inf in column 0");
    assert_invalid(inv_norm(MATRIX(QENC_FLOAT32, 2, 1, 1, 3e-45), 0), "out of range for float32");
    assert_invalid(inv_norm(MATRIX(QENC_FLOAT64, 2, 1, 1, 1e60), QENC_FLOAT32),
                   "row 1 has magnitudes up to 1e+60, so 1 / norm is out of range for float32");
    assert_invalid(inv_norm(MATRIX(QENC_FLOAT64, 1, 1, 1e-310), 0), "out of range for float64");

    const qenc_view long_rows = tensor_random(QENC_FLOAT32, SHAPE(3, 200001), -1, 1);
    tensor_set(&long_rows, 2 * 200001 - 1, INFINITY);
    assert_invalid(inv_norm(long_rows, 0), "row 1 has inf in column 200000");
}
