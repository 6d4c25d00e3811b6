/* The two forms in which a turn's matrix is stored. Compiled as both C and CUDA.
 *
 * Each has a half for either member of a pair, so exchanging the halves exchanges the members. */
#ifndef QENC_CIRCUIT_TURN_FORMS_H
#define QENC_CIRCUIT_TURN_FORMS_H

#include "recipe.h"

#include <float.h>
#include <string.h>

typedef struct qenc_turn_half {
    qenc_complex own, other;
} qenc_turn_half;

/* If each turn were rounded to the nearest floats, a gate that is repeated would repeat its error.
 * So each has its own threshold for rounding up, and the thresholds are spread evenly. */
typedef struct qenc_rounding {
    bool is_double;
    uint32_t threshold; /* a fraction of 2^32 */
} qenc_rounding;

QENC_INLINE qenc_rounding qenc_rounding_of(uint32_t turn, bool is_double) {
    const uint32_t golden = 0x9e3779b9, half = 0x80000000;
    const qenc_rounding rounding = {is_double, half + turn * golden};
    return rounding;
}

/* To a float whose last `spare_bits` are 0. A number that is one already stays as it is. */
QENC_INLINE qenc_complex qenc_rounded(qenc_complex z, qenc_rounding rounding, int spare_bits) {
    if (!rounding.is_double) {
        const int lost = DBL_MANT_DIG - FLT_MANT_DIG + spare_bits;
        uint64_t parts[2];
        memcpy(parts, &z, sizeof z);
        for (int i = 0; i < 2; i++) {
            parts[i] = (parts[i] + (~rounding.threshold >> (32 - lost))) >> lost << lost;
        }
        memcpy(&z, parts, sizeof z);
    }
    return z;
}

/* A member becomes own * itself + other * its partner. */
QENC_INLINE qenc_turn_half qenc_plain_half(const qenc_matrix *matrix, int member,
                                           qenc_rounding rounding) {
    const qenc_turn_half half = {qenc_rounded(matrix->m[3 * member], rounding, 0),
                                 qenc_rounded(matrix->m[1 + member], rounding, 0)};
    return half;
}

/* No entry of a unitary matrix is near this, so it tells a swapping turn from any other. */
#define QENC_SWAP_MARK 8

/* From either half's `own`, in any precision. */
#define QENC_TURN_SWAPS(own) (fabs((own).re) + fabs((own).im) > (QENC_SWAP_MARK >> 1))

/* A member becomes own * (itself + other * its partner), so that several turns can share the outer
 * product. Where that would divide by little or nothing, each member gets its partner's result
 * instead, and they swap afterwards: `own` is then stored times QENC_SWAP_MARK. `other` makes up
 * for the rounding of `own`.
 *
 * `own` has a bit to spare. Else two Hadamards' product would mostly be the float just below a
 * half, and multiplying by that rounds every amplitude down. */
QENC_INLINE qenc_turn_half qenc_factored_half(const qenc_matrix *matrix, int member,
                                              qenc_rounding rounding) {
    const qenc_complex *m = matrix->m;
    const bool swaps = fmin(m[0].re * m[0].re + m[0].im * m[0].im,
                            m[3].re * m[3].re + m[3].im * m[3].im) < 0x1p-16;
    const int row = 2 * (member ^ swaps);
    const qenc_complex own = qenc_rounded(m[row + member], rounding, 1), rest = m[row + !member];
    const double square = own.re * own.re + own.im * own.im;
    const qenc_complex other =
        qenc_complex_mul(rest, qenc_complex_of(own.re / square, -own.im / square));
    const double mark = swaps ? QENC_SWAP_MARK : 1;
    const qenc_turn_half half = {qenc_complex_of(own.re * mark, own.im * mark),
                                 qenc_rounded(other, rounding, 0)};
    return half;
}

#endif
