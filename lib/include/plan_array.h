/* The part of a plan that belongs to index_reduce, hamming and qr. */
#ifndef QENC_PLAN_ARRAY_H
#define QENC_PLAN_ARRAY_H

#include "view.h"

/* Every index reduction is one search: each element gives an unsigned key of its own width, and
 * the highest key wins. With H the highest bit and m a float's bits without its sign: */
typedef enum qenc_key_kind {
    QENC_KEY_ORDER,     /* an integer ^ sign; H - m for a negative float, else H + m */
    QENC_KEY_MAGNITUDE, /* a signed integer's magnitude; H + m for a float */
    QENC_KEY_MATCH      /* all ones if the ORDER key is from low to high, else zero */
} qenc_key_kind;

/* The key is then XORed with `flip`, except that a NaN's ORDER or MAGNITUDE key is all ones. */
typedef struct qenc_key_rule {
    qenc_key_kind kind;
    bool last;         /* ties go to the highest index, not the lowest */
    uint64_t sign;     /* H for signed integers, else 0 */
    uint64_t infinity; /* its bits for real floats, else 0 */
    uint64_t flip;     /* 0, or 64 ones */
    uint64_t low, high;
} qenc_key_rule;

typedef enum qenc_qr_mode { QENC_QR_REDUCED, QENC_QR_COMPLETE, QENC_QR_RAW } qenc_qr_mode;

typedef struct qenc_array_plan {
    /* index_reduce and hamming. Axes are those of the operands once broadcast. */
    uint32_t reduced_axes; /* bit k is set if axis k is reduced */
    int64_t reduced_count; /* elements that go into each result; at least 1 */
    qenc_key_rule rule;

    qenc_qr_mode mode;
} qenc_array_plan;

#endif
