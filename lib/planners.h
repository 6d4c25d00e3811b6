/* One planner per operation. Each finds the plan zeroed but for op, kernel, first_row and the
 * operands, whose count is checked. */
#ifndef QENC_PLANNERS_H
#define QENC_PLANNERS_H

#include "plan.h"

typedef qenc_status qenc_planner(qenc_plan *plan, const qenc_options *options, qenc_error *error);

/* plan_encode.c */
qenc_planner qenc_plan_encode, qenc_plan_inv_norm, qenc_plan_cast, qenc_plan_put;
/* plan_states.c */
qenc_planner qenc_plan_kernel, qenc_plan_encode_grad, qenc_plan_probabilities,
    qenc_plan_expectations;
/* plan_array.c */
qenc_planner qenc_plan_index_reduce, qenc_plan_hamming, qenc_plan_qr;

/* Whether a result that follows an operand's precision is single. Integers give double. */
static inline bool qenc_dtype_defaults_to_single(qenc_dtype dtype) {
    return dtype == QENC_FLOAT16 || dtype == QENC_FLOAT32 || dtype == QENC_COMPLEX64;
}

/* Appends a result, or fails if its size is out of range. */
qenc_status qenc_plan_add_result(qenc_plan *plan, qenc_dtype dtype, int ndim, const int64_t *shape,
                                 qenc_error *error);

/* Makes a 1-D view one row, and refuses any other that is not [rows, width] with both above 0. */
qenc_status qenc_plan_as_batch(qenc_view *view, const char *field, qenc_error *error);

/* The same for an operand that `map` encodes, where a 1-D view of basis indices has one in each
 * row. Complex features make the map's states complex. */
qenc_status qenc_plan_as_features(qenc_map *map, qenc_view *view, const char *field,
                                  qenc_error *error);

#endif
