/* An independent reference for the ten encodings: it builds each one's circuit from the public
 * options and applies the gates to a state vector. It shares no formula with the product.
 *
 * Options must be ones that the product accepts; it aborts on an unknown encoding or on running
 * out of memory. Views are on the host, with any strides and alignment. Thread-safe. */
#ifndef QENC_REFERENCE_H
#define QENC_REFERENCE_H

#include "view.h"

#include <complex.h>

typedef long double complex qenc_exact;

/* Element `index` of any view, counting in row-major order. */
qenc_exact qenc_reference_element(const qenc_view *view, int64_t index);

/* The documented bound on a row's L2 error, for states of this dtype. */
double qenc_reference_bound(qenc_dtype dtype);

/* options->qubits, or else the fewest that take `width` features. */
int qenc_reference_qubits(const qenc_options *options, int64_t width);

/* The 2^n amplitudes for `width` features, one gate at a time in long double. The caller frees
 * them. It costs about 20 ns per gate and amplitude. */
qenc_exact *qenc_reference_state(const qenc_options *options, const qenc_exact *x, int64_t width);

/* The same for one row of a [rows, width] view. */
qenc_exact *qenc_reference_row(const qenc_options *options, const qenc_view *x, int64_t row);

/* The L2 distance from row `row` of `states` [rows, 2^n] to the state of that row of `x`
 * [rows, width]; infinite if an amplitude is not finite. Above 8 qubits the gates are fused and
 * applied in double on all threads, with 16 bytes of memory per amplitude if any entangles. That
 * is good to about 1e-14, and fast enough for a row of 27 qubits. */
double qenc_reference_error(const qenc_options *options, const qenc_view *x,
                            const qenc_view *states, int64_t row);

#endif
