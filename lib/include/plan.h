/* A plan is a request that has been checked: which kernel runs, on what, and the size of every
 * result. Making one reads no tensor data and allocates nothing. */
#ifndef QENC_PLAN_H
#define QENC_PLAN_H

#include "encoding.h"
#include "plan_array.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What a back end implements. The first four are the forms, in qenc_form's order. */
#define QENC_KERNEL_LIST(X)                                                                        \
    X(NORMALISE, normalise)                                                                        \
    X(ONE_HOT, one_hot)                                                                            \
    X(PRODUCT, product)                                                                            \
    X(LAYERS, layers)                                                                              \
    X(INV_NORM, inv_norm)                                                                          \
    X(CAST, cast)                                                                                  \
    X(GATHER, gather)                                                                              \
    X(FIDELITY, fidelity)                                                                          \
    X(GRADIENT, gradient)                                                                          \
    X(PROBABILITIES, probabilities)                                                                \
    X(EXPECTATIONS, expectations)                                                                  \
    X(INDEX_REDUCE, index_reduce)                                                                  \
    X(HAMMING, hamming)                                                                            \
    X(QR, qr)

typedef enum qenc_kernel_id {
#define QENC_X(NAME, name) QENC_KERNEL_##NAME,
    QENC_KERNEL_LIST(QENC_X)
#undef QENC_X
        QENC_KERNEL_COUNT
} qenc_kernel_id;

typedef struct qenc_plan {
    qenc_op op;
    qenc_kernel_id kernel;

    /* The caller's operands, data pointers kept, reshaped as the kernel wants them. */
    int operand_count;
    qenc_view operands[QENC_MAX_OPERANDS];
    /* Row-major, with no data yet. */
    int result_count;
    qenc_view results[QENC_MAX_RESULTS];

    /* Entries of axis 0 are independent in every operand and result, so the work can be cut. */
    bool by_rows;
    /* So are single elements: packed tensors can be cut anywhere. */
    bool by_elements;
    /* The kernel takes any strides. Without this, it is given packed operands. */
    bool takes_strides;
    /* Operand 1 holds row indices: the kernel's one operand is those rows of operand 0. */
    bool gathers;
    /* The kernel overwrites operand 0. */
    bool in_place;

    int64_t first_row; /* for messages */
    qenc_map map;      /* encode, kernel and encode_grad; qubits and order for expectations */
    bool allow_tf32;
    qenc_array_plan array; /* index_reduce, hamming and qr */
} qenc_plan;

const char *qenc_op_name(qenc_op op);

/* What messages call operand `index` of `op`. */
const char *qenc_operand_name(qenc_op op, int index);

/* `operands` have passed qenc_view_init. */
qenc_status qenc_plan_init(qenc_plan *plan, qenc_op op, const qenc_view *operands,
                           int operand_count, const qenc_options *options, qenc_error *error);

/* Words the error for a row that a kernel refused. `values` is a packed host copy of entry `row`
 * of axis 0 of operand `operand`. */
qenc_status qenc_plan_explain(const qenc_plan *plan, int operand, int64_t row,
                              const qenc_view *values, qenc_error *error);

#ifdef __cplusplus
}
#endif
#endif
