/* Small inputs with known answers, of kinds that have broken other encoders. */
#include "encode_cases.h"

#define ENTRIES(...)                                                                               \
    (const qenc_exact[]){__VA_ARGS__}, (int64_t)QENC_COUNT(((qenc_exact[]){__VA_ARGS__}))

/* Every group of `count` entries of the result is `expected`, in both precisions. */
static void check(qenc_options *options, qenc_view x, const qenc_exact *expected, int64_t count) {
    for (options->dtype = QENC_COMPLEX64; options->dtype <= QENC_COMPLEX128; options->dtype++) {
        const qenc_view states = harness_ok(QENC_OP_ENCODE, &x, 1, options, NULL).results[0];
        const int64_t size = qenc_view_elements(&states);
        int64_t i = 0;
        while (i < size && cabsl(qenc_reference_element(&states, i) - expected[i % count]) < 1e-6) {
            i++;
        }
        cr_assert(i == size && size % count == 0, "%s of %s %s: entry %ld of %ld is wrong",
                  options->encoding, qenc_dtype_name(x.dtype), qenc_view_shape_text(&x).text,
                  (long)i, (long)size);
    }
}

KERNEL_TEST(encode_values, amplitude) {
    qenc_options *options = OPTIONS(.encoding = "Amplitude");
    check(options, MATRIX(QENC_FLOAT32, 2, 3, 1, 2, 2, 2, 3, 6),
          ENTRIES(1. / 3, 2. / 3, 2. / 3, 0, 2. / 7, 3. / 7, 6. / 7, 0));
    check(options, MATRIX(QENC_FLOAT64, 2, 2, 3e200, 4e200, 3e-200, 4e-200), ENTRIES(0.6, 0.8));
    check(options, MATRIX(QENC_UINT8, 1, 2, 120, 160), ENTRIES(0.6, 0.8));
    check(options, MATRIX(QENC_INT8, 1, 2, -96, -128), ENTRIES(-0.6, -0.8));
    check(options, MATRIX(QENC_COMPLEX64, 1, 2, 3 * I, -4), ENTRIES(0.6 * I, -0.8));
    check(OPTIONS(.encoding = "amplitude", .order = "big", .pad = 2),
          MATRIX(QENC_FLOAT16, 1, 3, 1, 2, 4), ENTRIES(0.2, 0.4, 0.8, 0.4));

    qenc_view column_major = MATRIX(QENC_FLOAT64, 2, 2, 3, 5, 4, 12);
    column_major.strides[0] = 1;
    column_major.strides[1] = 2;
    check(options, column_major, ENTRIES(0.6, 0.8, 5. / 13, 12. / 13));

    qenc_view past_a_grid_limit = MATRIX(QENC_FLOAT32, 1, 2, 3, 4);
    past_a_grid_limit.shape[0] = 70000;
    past_a_grid_limit.strides[0] = 0;
    check(options, past_a_grid_limit, ENTRIES(0.6, 0.8));
}

KERNEL_TEST(encode_values, bit_and_pair_order) {
    const qenc_view flip_first = MATRIX(QENC_FLOAT64, 1, 2, M_PI / 2, 0);
    check(OPTIONS(.encoding = "angle"), flip_first, ENTRIES(0, 1, 0, 0));
    check(OPTIONS(.encoding = "angle", .order = "big"), flip_first, ENTRIES(0, 0, 1, 0));
    check(OPTIONS(.encoding = "angle"), MATRIX(QENC_FLOAT64, 1, 3, 0.1, 0.2, 0.3),
          ENTRIES(0.931616, 0.093473, 0.188848, 0.018948, 0.288183, 0.028915, 0.058418, 0.005861));
    check(OPTIONS(.encoding = "iqp"), MATRIX(QENC_FLOAT64, 1, 6, 0, 0, 0, 0, M_PI, 0),
          ENTRIES(0.5, 0.5, 0, 0, 0.5, -0.5, 0, 0));
    check(OPTIONS(.encoding = "basis", .qubits = 3),
          tensor_of(QENC_INT64, SHAPE(2), (qenc_exact[]){0, 7}),
          ENTRIES(1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1));
    check(OPTIONS(.encoding = "basis", .qubits = 2, .order = "big"), MATRIX(QENC_FLOAT32, 1, 1, 1),
          ENTRIES(0, 1, 0, 0));
}

KERNEL_TEST(encode_values, more_rows_than_a_grid_has) {
    FOR_EACH_ENCODING(e) {
        const qenc_options options = case_options(e, 2, QENC_COMPLEX64);
        const qenc_view x = case_features(e, 2, 70001, QENC_FLOAT32);
        encode_checked(&options, &x, NULL);
        tensors_free();
    }
}
