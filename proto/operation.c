/* A field number means the same in every operation's request, so one mapping serves them all. */
#include "operation.h"

#include "plan.h"

#include <string.h>

enum field {
    OUTPUT = 1,
    FIRST_OPERAND,
    SECOND_OPERAND,
    MAP,
    NAME,
    ALLOW_TF32,
    ORDER,
    AXES,
    REDUCTION,
    CONDITION,
    MODE,
    IN_PLACE
};

/* Collects the first option that has no field in the request. */
typedef struct builder {
    ProtobufCMessage *request;
    const char *foreign;
} builder;

static void *field_for(builder *build, enum field number, const char *name) {
    void *field = qenc_message_field(build->request, number);
    if (!field && !build->foreign) {
        build->foreign = name;
    }
    return field;
}

static void set_pointer(builder *build, enum field number, const char *name, const void *value) {
    const void **field = value ? field_for(build, number, name) : NULL;
    if (field) {
        *field = value;
    }
}

static void set_flag(builder *build, enum field number, const char *name, bool value) {
    protobuf_c_boolean *field = value ? field_for(build, number, name) : NULL;
    if (field) {
        *field = true;
    }
}

static char *or_empty(const char *text) {
    return (char *)(text ? text : protobuf_c_empty_string);
}

static const char *or_null(const char *text) {
    return text && *text ? text : NULL;
}

static Qenc__V1__Count *build_count(Qenc__V1__Count *count, bool given, int64_t value) {
    qenc__v1__count__init(count);
    count->value = value;
    return given || value ? count : NULL;
}

/* Returns the name of an option that the map holds, or NULL if it holds none but the order. */
static const char *build_map(qenc_operation_message *message, const qenc_options *options) {
    Qenc__V1__FeatureMap *map = &message->map;
    qenc__v1__feature_map__init(map);
    map->encoding = or_empty(options->encoding);
    map->qubits = build_count(&message->qubits, options->has_qubits, options->qubits);
    map->order = or_empty(options->order);
    map->pad = options->pad;
    map->reps = build_count(&message->reps, options->has_reps, options->reps);
    map->entanglement = or_empty(options->entanglement);
    map->rotation = or_empty(options->rotation);
    if (options->pairs) {
        qenc__v1__pairs__init(&message->pairs);
        message->pairs.qubits = (int64_t *)options->pairs;
        message->pairs.n_qubits = 2 * options->pair_count;
        map->pairs = &message->pairs;
    }
    return options->encoding                         ? "encoding"
           : map->qubits                             ? "qubits"
           : options->pad != 0                       ? "pad"
           : map->reps                               ? "reps"
           : options->entanglement || options->pairs ? "entanglement"
           : options->rotation                       ? "rotation"
                                                     : NULL;
}

static Qenc__V1__Axes *build_axes(Qenc__V1__Axes *axes, const qenc_options *options) {
    qenc__v1__axes__init(axes);
    axes->axes = (int64_t *)options->axes;
    axes->n_axes = options->axis_count;
    return options->axes ? axes : NULL;
}

static Qenc__V1__Condition *build_condition(Qenc__V1__Condition *condition,
                                            const qenc_options *options) {
    qenc__v1__condition__init(condition);
    condition->comparison = or_empty(options->comparison);
    condition->natural = options->threshold.as.u; /* both unions hold the same 64 bits */
    const qenc_dtype dtype = options->threshold.dtype;
    condition->threshold_case = dtype == QENC_INT64     ? QENC__V1__CONDITION__THRESHOLD_INTEGER
                                : dtype == QENC_UINT64  ? QENC__V1__CONDITION__THRESHOLD_NATURAL
                                : dtype == QENC_FLOAT64 ? QENC__V1__CONDITION__THRESHOLD_REAL
                                                        : QENC__V1__CONDITION__THRESHOLD__NOT_SET;
    return options->comparison || dtype ? condition : NULL;
}

/* The wire cannot tell an empty string from none, which would mean the default. */
static qenc_status refuse_empty_names(const qenc_options *options, qenc_error *error) {
    const char *const named[][2] = {
        {"encoding", options->encoding}, {"order", options->order},
        {"rotation", options->rotation}, {"entanglement", options->entanglement},
        {"name", options->name},         {"mode", options->mode},
    };
    for (size_t i = 0; i < QENC_COUNT(named); i++) {
        if (named[i][1] && !*named[i][1]) {
            return qenc_invalid(error, "%s is an empty string", named[i][0]);
        }
    }
    return QENC_OK;
}

qenc_status qenc_operation_build(qenc_operation_message *message, qenc_op op, int operand_count,
                                 const qenc_options *options, qenc_error *error) {
    if (op < QENC_OP_ENCODE || !qenc_message_init(&message->request, &qenc__v1__request__descriptor,
                                                  QENC_OPERATION_BASE + op)) {
        return qenc_fail(error, QENC_UNIMPLEMENTED, "operation %d is unknown", (int)op);
    }
    builder build = {&message->request.base, NULL};
    qenc__v1__output__init(&message->output);
    message->output.dtype = (Qenc__V1__Dtype)options->dtype;
    message->output.first_row = options->first_row;
    set_pointer(&build, OUTPUT, "output", &message->output);
    for (int i = 0; i < operand_count; i++) {
        qenc__v1__operand__init(&message->operands[i]);
        set_pointer(&build, FIRST_OPERAND + i, "a second operand", &message->operands[i]);
    }
    const char *map_option = build_map(message, options);
    if (map_option || qenc_message_field(build.request, MAP)) {
        set_pointer(&build, MAP, map_option, &message->map);
    } else {
        set_pointer(&build, ORDER, "order", options->order);
    }
    set_pointer(&build, NAME, "name", options->name);
    set_flag(&build, ALLOW_TF32, "allow_tf32", options->allow_tf32);
    set_pointer(&build, AXES, "axes", build_axes(&message->axes, options));
    set_pointer(&build, REDUCTION, "reduction", options->reduction);
    set_pointer(&build, CONDITION, "condition", build_condition(&message->condition, options));
    set_pointer(&build, MODE, "mode", options->mode);
    set_flag(&build, IN_PLACE, "in_place", options->in_place);
    if (build.foreign) {
        return qenc_invalid(error, "%s is not an option of %s", build.foreign, qenc_op_name(op));
    }
    return refuse_empty_names(options, error);
}

static const void *get_pointer(const ProtobufCMessage *request, enum field number) {
    const void *const *field = qenc_message_field(request, number);
    return field ? *field : NULL;
}

static bool get_flag(const ProtobufCMessage *request, enum field number) {
    const protobuf_c_boolean *field = qenc_message_field(request, number);
    return field && *field;
}

/* An empty list differs from none, so it must not be NULL. */
static const int64_t *as_list(const int64_t *values) {
    static const int64_t empty[1];
    return values ? values : empty;
}

static qenc_status read_map(const Qenc__V1__FeatureMap *map, qenc_options *options,
                            qenc_error *error) {
    options->encoding = or_null(map->encoding);
    options->has_qubits = map->qubits;
    options->qubits = map->qubits ? map->qubits->value : 0;
    options->order = or_null(map->order);
    options->pad = map->pad;
    options->has_reps = map->reps;
    options->reps = map->reps ? map->reps->value : 0;
    options->entanglement = or_null(map->entanglement);
    options->rotation = or_null(map->rotation);
    if (map->pairs) {
        options->pairs = as_list(map->pairs->qubits);
        options->pair_count = map->pairs->n_qubits / 2;
        if (map->pairs->n_qubits % 2) {
            return qenc_invalid(error, "pairs has %zu qubit numbers; it must have an even count",
                                map->pairs->n_qubits);
        }
    }
    return QENC_OK;
}

static void read_condition(const Qenc__V1__Condition *condition, qenc_options *options) {
    static const qenc_dtype dtypes[] = {
        [QENC__V1__CONDITION__THRESHOLD_REAL] = QENC_FLOAT64,
        [QENC__V1__CONDITION__THRESHOLD_INTEGER] = QENC_INT64,
        [QENC__V1__CONDITION__THRESHOLD_NATURAL] = QENC_UINT64,
    };
    options->comparison = or_null(condition->comparison);
    options->threshold.dtype = dtypes[condition->threshold_case];
    options->threshold.as.u = condition->natural;
}

qenc_status qenc_operation_read(const ProtobufCMessage *request, qenc_options *options,
                                const Qenc__V1__Operand *operands[QENC_MAX_OPERANDS],
                                const Qenc__V1__Output **output, qenc_error *error) {
    static const Qenc__V1__Output default_output = QENC__V1__OUTPUT__INIT;
    *output = get_pointer(request, OUTPUT) ? get_pointer(request, OUTPUT) : &default_output;
    operands[0] = get_pointer(request, FIRST_OPERAND);
    operands[1] = get_pointer(request, SECOND_OPERAND);
    *options = (qenc_options){
        .size = sizeof *options,
        .dtype = (qenc_dtype)(*output)->dtype,
        .first_row = (*output)->first_row,
        .name = or_null(get_pointer(request, NAME)),
        .allow_tf32 = get_flag(request, ALLOW_TF32),
        .order = or_null(get_pointer(request, ORDER)),
        .reduction = or_null(get_pointer(request, REDUCTION)),
        .mode = or_null(get_pointer(request, MODE)),
        .in_place = get_flag(request, IN_PLACE),
    };
    const Qenc__V1__Axes *axes = get_pointer(request, AXES);
    if (axes) {
        options->axes = as_list(axes->axes);
        options->axis_count = axes->n_axes;
    }
    const Qenc__V1__Condition *condition = get_pointer(request, CONDITION);
    if (condition) {
        read_condition(condition, options);
    }
    const Qenc__V1__FeatureMap *map = get_pointer(request, MAP);
    return map ? read_map(map, options, error) : QENC_OK;
}

Qenc__V1__Tensor **qenc_reply_result(const ProtobufCMessage *reply, int index) {
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(reply->descriptor, (unsigned)index + 1);
    const bool is_tensor = field && field->descriptor == &qenc__v1__tensor__descriptor;
    return is_tensor ? qenc_message_field(reply, field->id) : NULL;
}
