/* The table of operations, and what their planners share. */
#include "planners.h"

typedef struct operation {
    const char *name;
    qenc_planner *plan;
    qenc_kernel_id kernel;
    int required_operands;
    const char *operands[QENC_MAX_OPERANDS];
} operation;

static const operation operations[] = {
    [QENC_OP_ENCODE] = {"encode", qenc_plan_encode, QENC_KERNEL_NORMALISE, 1, {"x", "rows"}},
    [QENC_OP_INV_NORM] = {"inv_norm", qenc_plan_inv_norm, QENC_KERNEL_INV_NORM, 1, {"x"}},
    [QENC_OP_CAST] = {"cast", qenc_plan_cast, QENC_KERNEL_CAST, 1, {"x"}},
    [QENC_OP_PUT] = {"put", qenc_plan_put, QENC_KERNEL_GATHER, 1, {"x"}},
    [QENC_OP_KERNEL] = {"kernel", qenc_plan_kernel, QENC_KERNEL_FIDELITY, 1, {"x", "y"}},
    [QENC_OP_ENCODE_GRAD] =
        {"encode_grad", qenc_plan_encode_grad, QENC_KERNEL_GRADIENT, 2, {"x", "grad"}},
    [QENC_OP_PROBABILITIES] =
        {"probabilities", qenc_plan_probabilities, QENC_KERNEL_PROBABILITIES, 1, {"states"}},
    [QENC_OP_EXPECTATIONS] =
        {"expectations", qenc_plan_expectations, QENC_KERNEL_EXPECTATIONS, 1, {"states"}},
    [QENC_OP_INDEX_REDUCE] =
        {"index_reduce", qenc_plan_index_reduce, QENC_KERNEL_INDEX_REDUCE, 1, {"x"}},
    [QENC_OP_HAMMING] = {"hamming", qenc_plan_hamming, QENC_KERNEL_HAMMING, 2, {"a", "b"}},
    [QENC_OP_QR] = {"qr", qenc_plan_qr, QENC_KERNEL_QR, 1, {"a"}},
};

static const operation *find(qenc_op op) {
    return op >= QENC_OP_ENCODE && (size_t)op < QENC_COUNT(operations) ? &operations[op] : NULL;
}

const char *qenc_op_name(qenc_op op) {
    return find(op) ? find(op)->name : "unknown";
}

const char *qenc_operand_name(qenc_op op, int index) {
    const char *name = find(op) ? find(op)->operands[index] : NULL;
    return name ? name : "operand";
}

qenc_status qenc_plan_add_result(qenc_plan *plan, qenc_dtype dtype, int ndim, const int64_t *shape,
                                 qenc_error *error) {
    return qenc_view_init(&plan->results[plan->result_count++], "the result", dtype, (size_t)ndim,
                          shape, NULL, error);
}

qenc_status qenc_plan_as_batch(qenc_view *view, const char *field, qenc_error *error) {
    if (view->ndim < 1 || view->ndim > 2 || qenc_view_elements(view) == 0) {
        return qenc_invalid(error,
                            "%s has shape %s; it must be [rows, width] or [width], not empty",
                            field, qenc_view_shape_text(view).text);
    }
    if (view->ndim == 1) {
        *view = (qenc_view){
            view->data, view->dtype, 2, {1, view->shape[0]}, {view->shape[0], view->strides[0]}};
    }
    return QENC_OK;
}

qenc_status qenc_plan_init(qenc_plan *plan, qenc_op op, const qenc_view *operands,
                           int operand_count, const qenc_options *options, qenc_error *error) {
    const operation *found = find(op);
    if (!found) {
        return qenc_fail(error, QENC_UNIMPLEMENTED, "operation %d is unknown", (int)op);
    }
    if (operand_count < found->required_operands) {
        return qenc_invalid(error, "%s is missing; %s needs it",
                            found->operands[QENC_MAX(operand_count, 0)], found->name);
    }
    if (operand_count > QENC_MAX_OPERANDS || !found->operands[operand_count - 1]) {
        return qenc_invalid(error, "%s does not take %d operands", found->name, operand_count);
    }
    if (options->first_row < 0 || options->first_row > INT64_MAX / 2) {
        return qenc_invalid(error, "first_row is %lld; it must be from 0 to 2^62 - 1",
                            (long long)options->first_row);
    }
    *plan = (qenc_plan){.op = op,
                        .kernel = found->kernel,
                        .operand_count = operand_count,
                        .first_row = options->first_row};
    for (int i = 0; i < operand_count; i++) {
        plan->operands[i] = operands[i];
    }
    return found->plan(plan, options, error);
}
