/* What the suites for encode share. */
#include "encode_cases.h"

const encoding_case encoding_cases[ENCODING_CASE_COUNT] = {
    {"amplitude", .real = true, .max_angle = 1e3},
    {"basis", .real = true},
    {"angle", .real = true, .max_angle = 1e3},
    {"phase", .max_angle = 1e3},
    {"iqp-z", .max_angle = 1e3},
    {"iqp", .entangles = true, .max_angle = 1e3},
    {"qiskit-z", .max_angle = 1e3},
    {"qiskit-zz", .entangles = true, .max_angle = 10},
    {"pennylane-angle", .max_angle = 1e3},
    {"pennylane-angle", "Y", .real = true, .max_angle = 1e3},
    {"pennylane-angle", "Z", .max_angle = 1e3},
    {"pennylane-iqp", .entangles = true, .max_angle = 10},
};

bool case_is(const encoding_case *e, const char *name) {
    return strcmp(e->name, name) == 0;
}

qenc_options case_options(const encoding_case *e, int qubits, qenc_dtype dtype) {
    return *OPTIONS(.encoding = e->name, .rotation = e->rotation, .qubits = qubits, .dtype = dtype);
}

qenc_view case_features(const encoding_case *e, int qubits, int64_t rows, qenc_dtype dtype) {
    const int64_t size = INT64_C(1) << qubits;
    if (case_is(e, "basis")) {
        const qenc_view x = tensor_zeros(dtype, SHAPE(rows, 1));
        const int64_t limit = qenc_dtype_bytes(dtype) <= 2 ? QENC_MIN(size, 128) : size;
        for (int64_t row = 0; row < rows; row++) {
            tensor_set(&x, row, row == 1 ? limit - 1 : random_below(limit));
        }
        return x;
    }
    const int64_t width = case_is(e, "amplitude") ? size
                          : case_is(e, "iqp")     ? qubits * (qubits + 1) / 2
                                                  : qubits;
    const qenc_view x = tensor_random(dtype, SHAPE(rows, width), -e->max_angle, e->max_angle);
    for (int64_t row = 0; case_is(e, "amplitude") && row < rows; row++) {
        tensor_set(&x, row * width, 1 + random_below(100)); /* no row of integers is all zeros */
    }
    return x;
}

/* Catches what a sample misses: poison that was never overwritten, or a row written in part. */
static int64_t first_row_not_of_unit_norm(const qenc_view *states) {
    const int64_t count = states->shape[1] * (states->dtype >= QENC_COMPLEX64 ? 2 : 1);
    const bool wide = states->dtype == QENC_FLOAT64 || states->dtype == QENC_COMPLEX128;
    for (int64_t row = 0; row < states->shape[0]; row++) {
        double sum = 0;
        for (int64_t i = row * count; i < (row + 1) * count; i++) {
            const double value =
                wide ? ((const double *)states->data)[i] : ((const float *)states->data)[i];
            sum += value * value;
        }
        if (!(fabs(sum - 1) < 1e-5)) {
            return row;
        }
    }
    return -1;
}

void assert_states(const qenc_options *options, const qenc_view *x, const qenc_view *states) {
    const int64_t rows = x->shape[0];
    const int64_t samples = QENC_MIN(rows, QENC_MAX(2, QENC_MIN(64, (1 << 15) / states->shape[1])));
    int64_t worst_row = first_row_not_of_unit_norm(states);
    double worst = worst_row < 0 ? 0 : qenc_reference_error(options, x, states, worst_row);
    for (int64_t i = 0; i < samples; i++) {
        const int64_t row = i ? i * (rows - 1) / (samples - 1) : 0;
        const double error = qenc_reference_error(options, x, states, row);
        if (error > worst) {
            worst = error;
            worst_row = row;
        }
    }
    if (states->shape[0] != rows || worst > qenc_reference_bound(states->dtype)) {
        cr_assert_fail(
            "%s (order %s, rotation %s, reps %d) of %s %s to %s %s: row %ld is off by %g",
            options->encoding, options->order ? options->order : "default",
            options->rotation ? options->rotation : "default", (int)options->reps,
            qenc_dtype_name(x->dtype), qenc_view_shape_text(x).text, qenc_dtype_name(states->dtype),
            qenc_view_shape_text(states).text, (long)worst_row, worst);
    }
}

qenc_view encode_checked(const qenc_options *options, const qenc_view *x, const manner *how) {
    const outcome o = harness_ok(QENC_OP_ENCODE, x, 1, options, how);
    assert_states(options, x, &o.results[0]);
    return o.results[0];
}
