/* The gate-by-gate simulator in long double, and the comparison of states with it. */
#include "circuit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_UNFUSED_QUBITS 8
#define MIN_THREADED_AMPLITUDES (1 << 20)

static long double half_value(uint16_t bits) {
    const int exponent = bits >> 10 & 31;
    const int fraction = bits & 1023;
    const long double magnitude = exponent == 31 ? (fraction ? NAN : INFINITY)
                                  : exponent     ? ldexpl(1024 + fraction, exponent - 25)
                                                 : ldexpl(fraction, -24);
    return bits >> 15 ? -magnitude : magnitude;
}

static inline qenc_exact value_at(const qenc_view *view, int64_t offset) {
#define LOAD(dtype, type, convert)                                                                 \
    case dtype: {                                                                                  \
        type value;                                                                                \
        memcpy(&value, (const char *)view->data + offset * (int64_t)sizeof value, sizeof value);   \
        return convert(value);                                                                     \
    }
    switch (view->dtype) {
        LOAD(QENC_INT8, int8_t, +)
        LOAD(QENC_INT16, int16_t, +)
        LOAD(QENC_INT32, int32_t, +)
        LOAD(QENC_INT64, int64_t, +)
        LOAD(QENC_UINT8, uint8_t, +)
        LOAD(QENC_UINT16, uint16_t, +)
        LOAD(QENC_UINT32, uint32_t, +)
        LOAD(QENC_UINT64, uint64_t, +)
        LOAD(QENC_FLOAT16, uint16_t, half_value)
        LOAD(QENC_FLOAT32, float, +)
        LOAD(QENC_FLOAT64, double, +)
        LOAD(QENC_COMPLEX64, float complex, +)
        LOAD(QENC_COMPLEX128, double complex, +)
    default:
        abort();
    }
}

qenc_exact qenc_reference_element(const qenc_view *view, int64_t index) {
    int64_t offset = 0;
    for (int axis = view->ndim - 1; axis >= 0; axis--) {
        const bool last = index < view->shape[axis];
        offset += (last ? index : index % view->shape[axis]) * view->strides[axis];
        index = last ? 0 : index / view->shape[axis];
    }
    return value_at(view, offset);
}

double qenc_reference_bound(qenc_dtype dtype) {
    return dtype == QENC_FLOAT64 || dtype == QENC_COMPLEX128 ? 1e-11 : 5e-6;
}

static long double squared(qenc_exact z) {
    return creall(z) * creall(z) + cimagl(z) * cimagl(z);
}

static void apply(const gate *g, qenc_exact *state, int64_t size) {
    const int64_t mask = INT64_C(1) << g->bit;
    for (int64_t i = 0; i < size; i++) {
        if (g->other >= 0) {
            state[i] *= g->matrix[2 * (i >> g->bit & 1) + (i >> g->other & 1)];
        } else if (!(i & mask)) {
            const qenc_exact zero = state[i];
            const qenc_exact one = state[i | mask];
            state[i] = g->matrix[0] * zero + g->matrix[1] * one;
            state[i | mask] = g->matrix[2] * zero + g->matrix[3] * one;
        }
    }
}

qenc_exact *qenc_reference_state(const qenc_options *options, const qenc_exact *x, int64_t width) {
    const int64_t size = INT64_C(1) << qenc_reference_qubits(options, width);
    qenc_exact *state = reference_allocate((size_t)size, sizeof *state);
    if (reference_is(options, "amplitude")) {
        long double sum = 0; /* its range holds the square of any double */
        for (int64_t i = 0; i < size; i++) {
            state[i] = i < width ? x[i] : options->pad;
            sum += squared(state[i]);
        }
        for (int64_t i = 0; i < size; i++) {
            state[i] /= sqrtl(sum);
        }
        return state;
    }
    const circuit c = circuit_build(options, x, width);
    state[0] = 1;
    for (size_t i = 0; i < c.count; i++) {
        apply(&c.gates[i], state, size);
    }
    free(c.gates);
    return state;
}

static qenc_exact *load_row(const qenc_view *x, int64_t row) {
    qenc_exact *features = reference_allocate((size_t)x->shape[1], sizeof *features);
    for (int64_t i = 0; i < x->shape[1]; i++) {
        features[i] = value_at(x, row * x->strides[0] + i * x->strides[1]);
    }
    return features;
}

qenc_exact *qenc_reference_row(const qenc_options *options, const qenc_view *x, int64_t row) {
    qenc_exact *features = load_row(x, row);
    qenc_exact *state = qenc_reference_state(options, features, x->shape[1]);
    free(features);
    return state;
}

/* Reads the features where they lie, since a row may be gigabytes long. */
static long double amplitude_squared_error(double pad, const qenc_view *x, const qenc_view *state) {
    const int64_t width = x->shape[1];
    const int64_t size = state->shape[1];
    long double sum = squared(pad) * (long double)(size - width);
#pragma omp parallel for reduction(+ : sum) if (size >= MIN_THREADED_AMPLITUDES)
    for (int64_t i = 0; i < width; i++) {
        sum += squared(value_at(x, i * x->strides[1]));
    }
    const long double scale = 1 / sqrtl(sum);
    long double error = 0;
#pragma omp parallel for reduction(+ : error) if (size >= MIN_THREADED_AMPLITUDES)
    for (int64_t i = 0; i < size; i++) {
        const qenc_exact value = i < width ? value_at(x, i * x->strides[1]) : pad;
        error += squared(value * scale - value_at(state, i * state->strides[1]));
    }
    return error;
}

static long double circuit_squared_error(const qenc_options *options, const qenc_view *x,
                                         const qenc_view *state) {
    qenc_exact *features = load_row(x, 0);
    long double error = 0;
    if (state->shape[1] > 1 << MAX_UNFUSED_QUBITS) {
        const circuit c = circuit_build(options, features, x->shape[1]);
        error = fused_squared_error(&c, state);
        free(c.gates);
    } else {
        qenc_exact *exact = qenc_reference_state(options, features, x->shape[1]);
        for (int64_t i = 0; i < state->shape[1]; i++) {
            error += squared(exact[i] - value_at(state, i * state->strides[1]));
        }
        free(exact);
    }
    free(features);
    return error;
}

double qenc_reference_error(const qenc_options *options, const qenc_view *x,
                            const qenc_view *states, int64_t row) {
    const qenc_view features = qenc_view_rows(x, row, 1);
    const qenc_view state = qenc_view_rows(states, row, 1);
    if (state.shape[1] != INT64_C(1) << qenc_reference_qubits(options, x->shape[1])) {
        return INFINITY;
    }
    const long double error = reference_is(options, "amplitude")
                                  ? amplitude_squared_error(options->pad, &features, &state)
                                  : circuit_squared_error(options, &features, &state);
    return isnan(error) ? INFINITY : (double)sqrtl(error);
}
