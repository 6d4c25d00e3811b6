/* The simulator for large states: the same circuits in double, on all threads, a block of
 * amplitudes at a time. A run of diagonal gates takes one pass. */
#include "circuit.h"

#include <stdlib.h>
#include <string.h>

#define MAX_BLOCK_BITS 12
#define MIN_THREADED_BLOCKS 256

typedef double complex amplitude;
typedef amplitude pair[2];

typedef struct blocks {
    int bits; /* of the index inside a block */
    int64_t size, count;
} blocks;

static bool is_diagonal(const gate *g) {
    return g->other >= 0 || (g->matrix[1] == 0 && g->matrix[2] == 0);
}

static amplitude diagonal_entry(const gate *g, int64_t index) {
    const unsigned bit = (unsigned)g->bit;
    const unsigned other = g->other < 0 ? bit : (unsigned)g->other; /* then entry 0 or 3 */
    return (amplitude)g->matrix[2 * (index >> bit & 1) + (index >> other & 1)];
}

static void kronecker(amplitude *to, amplitude scale, pair *factors, int count) {
    to[0] = scale;
    for (int bit = 0; bit < count; bit++) {
        for (int64_t i = 0; i < INT64_C(1) << bit; i++) {
            to[i + (INT64_C(1) << bit)] = to[i] * factors[bit][1];
            to[i] *= factors[bit][0];
        }
    }
}

static void product_block(amplitude *to, pair *qubits, blocks b, int64_t block) {
    amplitude scale = 1;
    for (int bit = 0; INT64_C(1) << bit < b.count; bit++) {
        scale *= qubits[b.bits + bit][block >> bit & 1];
    }
    kronecker(to, scale, qubits, b.bits);
}

/* Inside a block, a gate that has a bit outside it is a one-qubit gate or a number. */
static void outer_diagonal(amplitude *to, const gate *gates, size_t count, blocks b, int64_t base) {
    pair factors[MAX_BLOCK_BITS];
    for (int bit = 0; bit < b.bits; bit++) {
        factors[bit][0] = factors[bit][1] = 1;
    }
    amplitude scale = 1;
    for (const gate *g = gates; g < gates + count; g++) {
        const int low = g->other < 0 ? g->bit : QENC_MIN(g->bit, g->other);
        if (low >= b.bits) {
            scale *= diagonal_entry(g, base);
        } else if (QENC_MAX(g->bit, g->other) >= b.bits) {
            factors[low][0] *= diagonal_entry(g, base);
            factors[low][1] *= diagonal_entry(g, base | INT64_C(1) << low);
        }
    }
    kronecker(to, scale, factors, b.bits);
}

static void apply_diagonals(amplitude *state, const gate *gates, size_t count, blocks b) {
    amplitude inner[1 << MAX_BLOCK_BITS];
    for (int64_t i = 0; i < b.size; i++) {
        inner[i] = 1;
    }
    for (const gate *g = gates; g < gates + count; g++) {
        for (int64_t i = 0; QENC_MAX(g->bit, g->other) < b.bits && i < b.size; i++) {
            inner[i] *= diagonal_entry(g, i);
        }
    }
#pragma omp parallel for if (b.count >= MIN_THREADED_BLOCKS)
    for (int64_t block = 0; block < b.count; block++) {
        amplitude outer[1 << MAX_BLOCK_BITS];
        outer_diagonal(outer, gates, count, b, block * b.size);
        for (int64_t i = 0; i < b.size; i++) {
            state[block * b.size + i] *= inner[i] * outer[i];
        }
    }
}

static void apply_one_qubit(amplitude *state, const gate *g, blocks b) {
    const int64_t mask = INT64_C(1) << g->bit;
    const amplitude m[] = {(amplitude)g->matrix[0], (amplitude)g->matrix[1],
                           (amplitude)g->matrix[2], (amplitude)g->matrix[3]};
#pragma omp parallel for if (b.count >= MIN_THREADED_BLOCKS)
    for (int64_t j = 0; j < b.count * b.size / 2; j++) {
        const int64_t i = j + (j & -mask);
        const amplitude zero = state[i];
        const amplitude one = state[i + mask];
        state[i] = m[0] * zero + m[1] * one;
        state[i + mask] = m[2] * zero + m[3] * one;
    }
}

/* Applies gates to separate qubits until one entangles, and returns how many that was. */
static size_t apply_separable(const circuit *c, pair *qubits) {
    for (int bit = 0; bit < c->qubits; bit++) {
        qubits[bit][0] = 1;
        qubits[bit][1] = 0;
    }
    size_t done = 0;
    for (; done < c->count && c->gates[done].other < 0; done++) {
        const qenc_exact *m = c->gates[done].matrix;
        amplitude *qubit = qubits[c->gates[done].bit];
        const amplitude zero = qubit[0];
        qubit[0] = (amplitude)(m[0] * zero + m[1] * qubit[1]);
        qubit[1] = (amplitude)(m[2] * zero + m[3] * qubit[1]);
    }
    return done;
}

static amplitude *simulate(const circuit *c, size_t first, pair *qubits, blocks b) {
    amplitude *state = reference_allocate((size_t)(b.count * b.size), sizeof *state);
#pragma omp parallel for if (b.count >= MIN_THREADED_BLOCKS)
    for (int64_t block = 0; block < b.count; block++) {
        product_block(state + block * b.size, qubits, b, block);
    }
    while (first < c->count) {
        size_t end = first;
        while (end < c->count && is_diagonal(&c->gates[end])) {
            end++;
        }
        if (end > first) {
            apply_diagonals(state, c->gates + first, end - first, b);
            first = end;
        } else {
            apply_one_qubit(state, &c->gates[first++], b);
        }
    }
    return state;
}

static inline amplitude amplitude_at(const qenc_view *state, int64_t index) {
    if (state->dtype != QENC_COMPLEX64) {
        return (amplitude)qenc_reference_element(state, index);
    }
    float complex value; /* the usual dtype, read without going through long double */
    memcpy(&value, (const char *)state->data + index * state->strides[1] * 8, sizeof value);
    return value;
}

double fused_squared_error(const circuit *c, const qenc_view *state) {
    const int bits = QENC_MIN(c->qubits, MAX_BLOCK_BITS);
    const blocks b = {bits, INT64_C(1) << bits, INT64_C(1) << (c->qubits - bits)};
    pair qubits[QENC_MAX_QUBITS];
    const size_t separable = apply_separable(c, qubits);
    amplitude *entangled = separable < c->count ? simulate(c, separable, qubits, b) : NULL;
    double error = 0;
#pragma omp parallel for reduction(+ : error) if (b.count >= MIN_THREADED_BLOCKS)
    for (int64_t block = 0; block < b.count; block++) {
        amplitude product[1 << MAX_BLOCK_BITS];
        const amplitude *expected = entangled ? entangled + block * b.size : product;
        if (!entangled) {
            product_block(product, qubits, b, block);
        }
        for (int64_t i = 0; i < b.size; i++) {
            const amplitude d = expected[i] - amplitude_at(state, block * b.size + i);
            error += creal(d) * creal(d) + cimag(d) * cimag(d);
        }
    }
    free(entangled);
    return error;
}
