/* Plans for kernel, encode_grad, probabilities and expectations. */
#include "element.h"
#include "planners.h"

#include <inttypes.h>
#include <strings.h>

enum { MAP = 1, ORDER = 2, TF32 = 4 };

static qenc_status refuse_foreign_options(const qenc_plan *plan, const qenc_options *options,
                                          unsigned taken, qenc_error *error) {
    const struct {
        unsigned group;
        bool given;
        const char *name;
    } asked[] = {
        {MAP, options->encoding != NULL, "encoding"},
        {MAP, options->has_qubits || options->qubits != 0, "qubits"},
        {MAP, options->pad != 0, "pad"},
        {MAP, options->has_reps || options->reps != 0, "reps"},
        {MAP, options->entanglement || options->pairs, "entanglement"},
        {MAP, options->rotation != NULL, "rotation"},
        {ORDER, options->order != NULL, "order"},
        {TF32, options->allow_tf32, "allow_tf32"},
    };
    for (size_t i = 0; i < QENC_COUNT(asked); i++) {
        if (asked[i].given && !(taken & asked[i].group)) {
            return qenc_invalid(error, "%s is not an option of %s", asked[i].name,
                                qenc_op_name(plan->op));
        }
    }
    return QENC_OK;
}

/* The result has the dtype that was asked for, or else the precision of `like`. */
static qenc_status add_result(qenc_plan *plan, const qenc_options *options, qenc_dtype like,
                              int ndim, const int64_t *shape, qenc_error *error) {
    const bool is_complex = qenc_dtype_is_complex(like) && plan->op == QENC_OP_ENCODE_GRAD;
    const qenc_dtype single = is_complex ? QENC_COMPLEX64 : QENC_FLOAT32;
    const qenc_dtype twice = is_complex ? QENC_COMPLEX128 : QENC_FLOAT64;
    const qenc_dtype dtype = options->dtype                        ? options->dtype
                             : qenc_dtype_defaults_to_single(like) ? single
                                                                   : twice;
    if (dtype != single && dtype != twice) {
        return qenc_invalid(error, "dtype is %s; %s gives %s or %s%s", qenc_dtype_name(dtype),
                            qenc_op_name(plan->op), qenc_dtype_name(single), qenc_dtype_name(twice),
                            is_complex ? " for complex x" : "");
    }
    return qenc_plan_add_result(plan, dtype, ndim, shape, error);
}

static qenc_status check_y(qenc_map *map, qenc_view *y, qenc_error *error) {
    const qenc_status status = qenc_plan_as_features(map, y, "y", error);
    if (status == QENC_OK && y->shape[1] != map->width) {
        return qenc_invalid(
            error, "y has width %" PRId64 " and x has width %" PRId64 "; they must be equal",
            y->shape[1], map->width);
    }
    return status;
}

qenc_status qenc_plan_kernel(qenc_plan *plan, const qenc_options *options, qenc_error *error) {
    qenc_options named = *options;
    named.encoding = options->encoding ? options->encoding : qenc_encoding_name(QENC_AMPLITUDE);
    if (strcasecmp(named.encoding, qenc_encoding_name(QENC_BASIS)) == 0 && !named.has_qubits &&
        named.qubits == 0) {
        named.qubits = QENC_MAX_QUBITS; /* indices are only compared */
    }
    qenc_view *x = &plan->operands[0];
    qenc_view *y = &plan->operands[plan->operand_count - 1];
    qenc_status status = qenc_map_init(&plan->map, &named, x, true, error);
    if (status == QENC_OK) {
        status = check_y(&plan->map, y, error);
    }
    if (status != QENC_OK) {
        return status;
    }
    plan->allow_tf32 = options->allow_tf32;
    const int64_t shape[] = {x->shape[0], y->shape[0]};
    return add_result(plan, options, QENC_FLOAT64, 2, shape, error);
}

static qenc_status check_grad(qenc_plan *plan, qenc_error *error) {
    if (plan->map.form == QENC_FORM_ONE_HOT) {
        return qenc_invalid(error, "encoding is %s, whose indices have no gradient",
                            qenc_encoding_name(plan->map.encoding));
    }
    qenc_view *grad = &plan->operands[1];
    const int64_t rows = plan->operands[0].shape[0];
    const int64_t length = INT64_C(1) << plan->map.qubits;
    const qenc_status status = qenc_plan_as_batch(grad, "grad", error);
    if (status == QENC_OK && (grad->shape[0] != rows || grad->shape[1] != length)) {
        return qenc_invalid(
            error, "grad has shape %s; it must have that of the states, [%" PRId64 ", %" PRId64 "]",
            qenc_view_shape_text(grad).text, rows, length);
    }
    return status;
}

qenc_status qenc_plan_encode_grad(qenc_plan *plan, const qenc_options *options, qenc_error *error) {
    qenc_view *x = &plan->operands[0];
    plan->by_rows = true;
    qenc_status status = refuse_foreign_options(plan, options, MAP | ORDER, error);
    if (status == QENC_OK) {
        status = qenc_map_init(&plan->map, options, x, false, error);
    }
    if (status == QENC_OK) {
        status = check_grad(plan, error);
    }
    return status != QENC_OK ? status : add_result(plan, options, x->dtype, 2, x->shape, error);
}

static qenc_status check_states(qenc_plan *plan, const qenc_options *options, unsigned taken,
                                qenc_error *error) {
    qenc_view *states = &plan->operands[0];
    qenc_status status = refuse_foreign_options(plan, options, taken, error);
    if (status == QENC_OK) {
        status = qenc_plan_as_batch(states, "states", error);
    }
    if (status != QENC_OK) {
        return status;
    }
    const int64_t length = states->shape[1];
    plan->by_rows = true;
    plan->map.qubits = __builtin_ctzll((uint64_t)length);
    if (length < 2 || length & (length - 1) || plan->map.qubits > QENC_MAX_QUBITS) {
        return qenc_invalid(error,
                            "states has width %" PRId64 "; it must be 2^n, for n from 1 to %d",
                            length, QENC_MAX_QUBITS);
    }
    return QENC_OK;
}

qenc_status qenc_plan_probabilities(qenc_plan *plan, const qenc_options *options,
                                    qenc_error *error) {
    const qenc_view *states = &plan->operands[0];
    const qenc_status status = check_states(plan, options, 0, error);
    return status != QENC_OK ? status
                             : add_result(plan, options, states->dtype, 2, states->shape, error);
}

qenc_status qenc_plan_expectations(qenc_plan *plan, const qenc_options *options,
                                   qenc_error *error) {
    const qenc_view *states = &plan->operands[0];
    qenc_status status = check_states(plan, options, ORDER, error);
    if (status == QENC_OK) {
        status = qenc_order_parse(options->order, &plan->map.big_order, error);
    }
    const int64_t shape[] = {states->shape[0], plan->map.qubits, 3};
    return status != QENC_OK ? status : add_result(plan, options, states->dtype, 3, shape, error);
}
