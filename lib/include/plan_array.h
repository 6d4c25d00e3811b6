/* The part of a plan that belongs to index_reduce, hamming and qr. */
#ifndef QENC_PLAN_ARRAY_H
#define QENC_PLAN_ARRAY_H

#include "view.h"

typedef struct qenc_array_plan {
    uint32_t reduced_axes; /* bit k is set if axis k is reduced */
} qenc_array_plan;

#endif
