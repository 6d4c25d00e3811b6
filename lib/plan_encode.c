/* Plans for encode, inv_norm, cast and put. */
#include "element.h"
#include "planners.h"

static qenc_status check_state_dtype(const qenc_map *map, qenc_dtype dtype, qenc_error *error) {
    const bool real = dtype == QENC_FLOAT32 || dtype == QENC_FLOAT64;
    if (qenc_dtype_is_complex(dtype) || (real && map->real_states)) {
        return QENC_OK;
    }
    return qenc_invalid(error, "dtype is %s; these %s states %s complex64 or complex128",
                        qenc_dtype_name(dtype), qenc_encoding_name(map->encoding),
                        map->real_states ? "can be float32, float64,"
                                         : "are complex, so it must be");
}

static qenc_status check_row_indices(const qenc_view *rows, qenc_error *error) {
    if (!qenc_dtype_is_integer(rows->dtype) || rows->ndim != 1 || rows->shape[0] == 0) {
        return qenc_invalid(error, "rows is %s %s; it must be a 1-D array of integers, not empty",
                            qenc_dtype_name(rows->dtype), qenc_view_shape_text(rows).text);
    }
    return QENC_OK;
}

qenc_status qenc_plan_encode(qenc_plan *plan, const qenc_options *options, qenc_error *error) {
    const qenc_dtype dtype = options->dtype ? options->dtype : QENC_COMPLEX64;
    plan->by_rows = true;
    plan->gathers = plan->operand_count == 2;
    qenc_status status = qenc_map_init(&plan->map, options, &plan->operands[0], false, error);
    if (status == QENC_OK) {
        status = check_state_dtype(&plan->map, dtype, error);
    }
    if (status == QENC_OK && plan->gathers) {
        status = check_row_indices(&plan->operands[1], error);
    }
    if (status != QENC_OK) {
        return status;
    }
    plan->kernel = (qenc_kernel_id)(QENC_KERNEL_NORMALISE + plan->map.form);
    const int64_t shape[] = {plan->operands[plan->gathers].shape[0], INT64_C(1)
                                                                         << plan->map.qubits};
    return qenc_plan_add_result(plan, dtype, 2, shape, error);
}

qenc_status qenc_plan_inv_norm(qenc_plan *plan, const qenc_options *options, qenc_error *error) {
    qenc_view *x = &plan->operands[0];
    const bool single = qenc_dtype_defaults_to_single(x->dtype);
    const qenc_dtype dtype = options->dtype ? options->dtype : single ? QENC_FLOAT32 : QENC_FLOAT64;
    if (dtype != QENC_FLOAT32 && dtype != QENC_FLOAT64) {
        return qenc_invalid(error, "dtype is %s; inv_norm gives float32 or float64",
                            qenc_dtype_name(dtype));
    }
    plan->by_rows = true;
    const qenc_status status = qenc_plan_as_batch(x, "x", error);
    return status != QENC_OK ? status : qenc_plan_add_result(plan, dtype, 1, x->shape, error);
}

static qenc_status plan_elementwise(qenc_plan *plan, qenc_dtype dtype, qenc_error *error) {
    const qenc_view *x = &plan->operands[0];
    plan->by_rows = x->ndim > 0;
    plan->by_elements = true;
    return qenc_plan_add_result(plan, dtype, x->ndim, x->shape, error);
}

qenc_status qenc_plan_cast(qenc_plan *plan, const qenc_options *options, qenc_error *error) {
    const qenc_dtype from = plan->operands[0].dtype;
    if (!qenc_dtype_is_complex(from) || !qenc_dtype_is_complex(options->dtype)) {
        return qenc_invalid(
            error, "x is %s and dtype is %s; cast goes between complex64 and complex128",
            qenc_dtype_name(from), options->dtype ? qenc_dtype_name(options->dtype) : "missing");
    }
    return plan_elementwise(plan, options->dtype, error);
}

qenc_status qenc_plan_put(qenc_plan *plan, const qenc_options *options, qenc_error *error) {
    (void)options;
    plan->takes_strides = true;
    return plan_elementwise(plan, plan->operands[0].dtype, error);
}
