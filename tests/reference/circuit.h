/* Circuits, as the reference's two simulators take them. */
#ifndef QENC_REFERENCE_CIRCUIT_H
#define QENC_REFERENCE_CIRCUIT_H

#include "reference.h"

/* With `other` below 0, `matrix` is a 2x2 gate on index bit `bit`, row-major. Otherwise it is the
 * diagonal of a gate on two bits, indexed by 2 * (value of `bit`) + (value of `other`). */
typedef struct gate {
    int bit, other;
    qenc_exact matrix[4];
} gate;

typedef struct circuit {
    int qubits;
    bool big_order;
    size_t count, capacity;
    gate *gates; /* the caller frees them */
} circuit;

bool reference_is(const qenc_options *options, const char *encoding);
void *reference_allocate(size_t count, size_t bytes); /* zeroed */

/* The gates that take |0...0> to the state. `amplitude` has none. */
circuit circuit_build(const qenc_options *options, const qenc_exact *x, int64_t width);

/* The squared L2 distance from the circuit's state to the [1, 2^n] view `state`. */
double fused_squared_error(const circuit *c, const qenc_view *state);

#endif
