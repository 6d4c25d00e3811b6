/* encode_grad against finite differences of the loss Re<grad, state>, along random directions. */
#include "element.h"
#include "encode_cases.h"

#include <stdlib.h>

/* Above this the reference is too slow, and encode, which it has checked, stands in. */
enum { REFERENCE_QUBITS = 9 };

static long double real_dot(qenc_exact a, qenc_exact b) {
    return creall(a) * creall(b) + cimagl(a) * cimagl(b);
}

static long double loss(const qenc_options *options, const qenc_view *point,
                        const qenc_view *grad) {
    const int64_t length = grad->shape[1];
    long double sum = 0;
    if (length <= 1 << REFERENCE_QUBITS) {
        qenc_exact *state = qenc_reference_row(options, point, 0);
        for (int64_t i = 0; i < length; i++) {
            sum += real_dot(qenc_reference_element(grad, i), state[i]);
        }
        free(state);
        return sum;
    }
    qenc_options precise = *options;
    precise.dtype = QENC_COMPLEX128;
    const double complex *state =
        harness_ok(QENC_OP_ENCODE, point, 1, &precise, NULL).results[0].data;
    for (int64_t i = 0; i < length; i++) {
        sum += real_dot(qenc_reference_element(grad, i), state[i]);
    }
    return sum;
}

/* x, grad and got are one row each. */
static void check_row(const qenc_options *options, const qenc_view *x, const qenc_view *grad,
                      const qenc_view *got) {
    const double step = 0x1p-22;
    const int64_t width = x->shape[1];
    const qenc_dtype dtype = qenc_dtype_is_complex(x->dtype) ? QENC_COMPLEX128 : QENC_FLOAT64;
    const qenc_view ahead = tensor_random(dtype, SHAPE(1, width), -step, step);
    const qenc_view behind = tensor_zeros(dtype, SHAPE(1, width));
    long double predicted = 0;
    long double squares = 0;
    for (int64_t k = 0; k < width; k++) {
        const qenc_exact move = qenc_reference_element(&ahead, k);
        const qenc_exact slope = qenc_reference_element(got, k);
        tensor_set(&ahead, k, qenc_reference_element(x, k) + move);
        tensor_set(&behind, k, qenc_reference_element(x, k) - move);
        predicted +=
            real_dot(slope, qenc_reference_element(&ahead, k) - qenc_reference_element(&behind, k));
        squares += real_dot(slope, slope);
    }
    const long double measured = loss(options, &ahead, grad) - loss(options, &behind, grad);
    const double error = (double)(fabsl(measured - predicted) / (2 * step * (1 + sqrtl(squares))));
    const bool exact = grad->shape[1] <= 1 << REFERENCE_QUBITS;
    if (!(error < (!qenc_dtype_is_double(got->dtype) ? 2e-5 : exact ? 1e-8 : 1e-7))) {
        cr_assert_fail("%s (reps %d) of %s %s with %s grad %s to %s is off by %g",
                       options->encoding, (int)options->reps, qenc_dtype_name(x->dtype),
                       qenc_view_shape_text(x).text, qenc_dtype_name(grad->dtype),
                       qenc_view_shape_text(grad).text, qenc_dtype_name(got->dtype), error);
    }
}

/* Checks the last row, and the first and another if they are short. */
static outcome check(const qenc_options *options, const qenc_view *x, qenc_dtype grad_dtype,
                     const manner *how) {
    const int64_t rows = x->shape[0];
    const int qubits = qenc_reference_qubits(options, x->shape[1]);
    const qenc_view operands[] = {
        *x, tensor_random(grad_dtype, SHAPE(rows, INT64_C(1) << qubits), -2, 2)};
    const outcome o = harness_ok(QENC_OP_ENCODE_GRAD, operands, 2, options, how);
    cr_assert(o.results[0].shape[0] == rows && o.results[0].shape[1] == x->shape[1]);
    const int64_t samples[] = {rows - 1, 0, random_below(rows)};
    for (int i = 0; i < (qubits < 8 ? 3 : 1); i++) {
        const qenc_view row = qenc_view_rows(x, samples[i], 1);
        const qenc_view grad = qenc_view_rows(&operands[1], samples[i], 1);
        const qenc_view got = qenc_view_rows(&o.results[0], samples[i], 1);
        check_row(options, &row, &grad, &got);
    }
    return o;
}

static qenc_view features(const encoding_case *e, int qubits, int64_t rows, qenc_dtype dtype) {
    encoding_case small = *e;
    small.max_angle = 3;
    return case_features(&small, qubits, rows, dtype);
}

KERNEL_TEST(gradient, each_encoding_and_size) {
    static const qenc_dtype grads[] = {QENC_COMPLEX64, QENC_COMPLEX128, QENC_FLOAT32, QENC_FLOAT64};
    FOR_EACH_ENCODING(e) {
        for (int i = 2; !case_is(e, "basis") && i < 2 * 15; i++) {
            const int n = i / 2;
            qenc_options options = case_options(e, n, QENC_DTYPE_DEFAULT);
            options.order = random_below(2) ? "big" : "little";
            const qenc_view x =
                features(e, n, (1 << 12 >> n) / 3 + 2, i % 2 ? QENC_FLOAT32 : QENC_FLOAT64);
            const qenc_dtype grad = grads[random_below(2) ? 1 - i % 2 : random_below(4)];
            cr_assert(check(&options, &x, grad, &(manner){.misaligned = true}).results[0].dtype ==
                      x.dtype);
            tensors_free();
        }
    }
}

/* Enough qubits for three sweeps of the transform. */
KERNEL_TEST(gradient, large_states) {
    const bool gpu = harness_backend()->is_gpu;
    FOR_EACH_ENCODING(e) {
        const bool chosen = case_is(e, "iqp") || case_is(e, "amplitude") || case_is(e, "qiskit-z");
        for (int single = 0; chosen && single <= gpu; single++) {
            const int n = harness_small() ? 16 : !e->entangles ? 18 : gpu ? 20 + 2 * single : 19;
            const qenc_options options = case_options(e, n, QENC_DTYPE_DEFAULT);
            const qenc_view x = features(e, n, 2, single ? QENC_FLOAT32 : QENC_FLOAT64);
            check(&options, &x, QENC_COMPLEX64, NULL);
            tensors_free();
        }
    }
}

KERNEL_TEST(gradient, framework_options) {
    const int64_t pairs[] = {0, 3, 2, 1, 3, 0};
    for (int reps = 1; reps <= 9; reps++) {
        const qenc_options *cases[] = {
            OPTIONS(.encoding = "qiskit-z", .reps = reps),
            OPTIONS(.encoding = "qiskit-zz", .reps = reps, .entanglement = "circular"),
            OPTIONS(.encoding = "pennylane-iqp", .reps = reps, .pairs = pairs, .pair_count = 3),
            OPTIONS(.encoding = "pennylane-angle", .qubits = 3 + reps)};
        for (size_t i = 0; i < QENC_COUNT(cases); i++) {
            const qenc_view x = tensor_random(QENC_FLOAT64, SHAPE(37, 4), -2, 2);
            check(cases[i], &x, QENC_COMPLEX128, &(manner){.budget_bytes = 8 * QENC_KIB});
        }
    }
}

KERNEL_TEST(gradient, amplitude_of_any_dtype_and_padding) {
    static const qenc_dtype dtypes[][2] = {{QENC_COMPLEX128, QENC_COMPLEX128},
                                           {QENC_COMPLEX64, QENC_COMPLEX64},
                                           {QENC_FLOAT16, QENC_FLOAT32},
                                           {QENC_INT8, QENC_FLOAT64}};
    for (int i = 0; i < 16; i++) {
        const qenc_view x = tensor_random(dtypes[i % 4][0], SHAPE(3, i & 4 ? 2100 : 5), 1, 4);
        const qenc_options *options =
            OPTIONS(.encoding = "amplitude", .qubits = i & 4 ? 13 : 4, .pad = i & 8 ? -0.5 : 0);
        cr_assert(check(options, &x, i % 3 ? QENC_COMPLEX64 : QENC_INT32, NULL).results[0].dtype ==
                  dtypes[i % 4][1]);
    }
}

KERNEL_TEST(gradient, bits_do_not_depend_on_how_rows_are_cut) {
    FOR_EACH_ENCODING(e) {
        if (!case_is(e, "basis")) {
            const qenc_options options = case_options(e, 13, QENC_DTYPE_DEFAULT);
            const qenc_view in[] = {features(e, 13, 5, QENC_FLOAT32),
                                    tensor_random(QENC_COMPLEX64, SHAPE(5, 1 << 13), -1, 1)};
            const manner cut = {.budget_bytes = 1, .slice_rows = 3};
            const outcome whole = harness_ok(QENC_OP_ENCODE_GRAD, in, 2, &options, NULL);
            const outcome pieces = harness_ok(QENC_OP_ENCODE_GRAD, in, 2, &options, &cut);
            cr_assert(tensors_identical(&whole.results[0], &pieces.results[0]), "%s", e->name);
        }
    }
}

KERNEL_TEST(gradient, known_values) {
    const qenc_view in[] = {MATRIX(QENC_FLOAT64, 4, 2, 3, 4, 1, 0, 3e200, 4e200, 3e-200, 4e-200),
                            MATRIX(QENC_FLOAT64, 4, 2, 1, 0, 1, 0, 1, 0, 1, 0)};
    const double wanted[] = {0.128, -0.096, 0, 0, 0.128e-200, -0.096e-200, 0.128e200, -0.096e200};
    const double *got =
        harness_ok(QENC_OP_ENCODE_GRAD, in, 2, OPTIONS(.encoding = "amplitude"), NULL)
            .results[0]
            .data;
    for (size_t i = 0; i < QENC_COUNT(wanted); i++) {
        cr_assert(fabs(got[i] - wanted[i]) <= 1e-14 * fabs(wanted[i]), "%zu is %g", i, got[i]);
    }
}

/* Loss scaling finds an overflow by looking for it in the gradient, so that is no error. */
KERNEL_TEST(gradient, bad_features_are_refused_and_a_bad_grad_is_passed_on) {
    FOR_EACH_ENCODING(e) {
        if (!case_is(e, "basis")) {
            const qenc_options options = case_options(e, 3, QENC_DTYPE_DEFAULT);
            const qenc_view in[] = {features(e, 3, 40, QENC_FLOAT64),
                                    tensor_random(QENC_COMPLEX128, SHAPE(40, 8), -1, 1)};
            const manner how = {.budget_bytes = 4 * QENC_KIB};
            tensor_set(&in[1], 9, NAN * (1 + I));
            const double *got =
                harness_ok(QENC_OP_ENCODE_GRAD, in, 2, &options, &how).results[0].data;
            cr_assert(isfinite(got[0]) && isnan(got[in[0].shape[1]]), "%s", e->name);
            tensor_set(&in[0], 33 * in[0].shape[1] + 1, INFINITY);
            assert_invalid(harness_run(QENC_OP_ENCODE_GRAD, in, 2, &options, &how),
                           "x: row 33 has inf in column 1");
        }
    }
}

KERNEL_TEST(gradient, refuses_bad_requests) {
    const qenc_view in[] = {MATRIX(QENC_FLOAT64, 2, 1, 1, 0),
                            tensor_zeros(QENC_COMPLEX64, SHAPE(2, 2))};
    const qenc_op op = QENC_OP_ENCODE_GRAD;
    assert_invalid(harness_run(op, in, 2, OPTIONS(.encoding = "amplitude"), NULL),
                   "row 1 is all zeros");
    assert_invalid(harness_run(op, in, 2, OPTIONS(.encoding = "basis", .qubits = 1), NULL),
                   "no gradient");
    assert_invalid(harness_run(op, in, 2, OPTIONS(.encoding = "amplitude", .qubits = 2), NULL),
                   "grad has shape [2, 2]");
    assert_invalid(
        harness_run(op, in, 2, OPTIONS(.encoding = "angle", .dtype = QENC_COMPLEX64), NULL),
        "dtype is complex64");
    assert_invalid(harness_run(op, in, 2, OPTIONS(.encoding = "angle", .allow_tf32 = true), NULL),
                   "allow_tf32 is not an option");
}
