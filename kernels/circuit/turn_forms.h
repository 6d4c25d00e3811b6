/* The two forms in which a turn's matrix is stored. Compiled as both C and CUDA.
 *
 * Each has a half for either member of a pair, so exchanging the halves exchanges the members. */
#ifndef QENC_CIRCUIT_TURN_FORMS_H
#define QENC_CIRCUIT_TURN_FORMS_H

#include "recipe.h"

typedef struct qenc_turn_half {
    qenc_complex own, other;
} qenc_turn_half;

/* A member becomes own * itself + other * its partner. */
QENC_INLINE qenc_turn_half qenc_plain_half(const qenc_matrix *matrix, int member) {
    const qenc_turn_half half = {matrix->m[3 * member], matrix->m[1 + member]};
    return half;
}

/* No entry of a unitary matrix is near this, so it tells a swapping turn from any other. */
#define QENC_SWAP_MARK 8

/* From either half's `own`, in any precision. */
#define QENC_TURN_SWAPS(own) (fabs((own).re) + fabs((own).im) > (QENC_SWAP_MARK >> 1))

/* A member becomes own * (itself + other * its partner), so that several turns can share the outer
 * product. Where that would divide by little or nothing, each member gets its partner's result
 * instead, and they swap afterwards: `own` is then stored times QENC_SWAP_MARK. `other` makes up
 * for the rounding of `own`. */
QENC_INLINE qenc_turn_half qenc_factored_half(const qenc_matrix *matrix, int member,
                                              bool is_double) {
    const qenc_complex *m = matrix->m;
    const bool swaps = fmin(m[0].re * m[0].re + m[0].im * m[0].im,
                            m[3].re * m[3].re + m[3].im * m[3].im) < 0x1p-16;
    const qenc_turn_half plain = qenc_plain_half(matrix, member ^ swaps);
    const qenc_complex rest = swaps ? plain.own : plain.other;
    qenc_complex own = swaps ? plain.other : plain.own;
    if (!is_double) {
        own = qenc_complex_of((float)own.re, (float)own.im);
    }
    const double square = own.re * own.re + own.im * own.im;
    const double mark = swaps ? QENC_SWAP_MARK : 1;
    const qenc_turn_half half = {qenc_complex_of(own.re * mark, own.im * mark),
                                 qenc_complex_of((rest.re * own.re + rest.im * own.im) / square,
                                                 (rest.im * own.re - rest.re * own.im) / square)};
    return half;
}

#endif
