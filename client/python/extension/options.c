/* Keyword arguments to qenc_options. The library checks their values. */
#include "extension.h"

#include <math.h>

#define OP(name) (1U << QENC_OP_##name)
#define FEATURE_MAP (OP(ENCODE) | OP(KERNEL) | OP(ENCODE_GRAD))
#define EVERY_OP (~0U)

/* Stores `value` in `field`, or returns false, with or without an exception. */
typedef bool parser(PyObject *value, void *field, qenc_options *options);

static bool parse_text(PyObject *value, void *field, qenc_options *options) {
    (void)options;
    return PyArg_Parse(value, "s", field);
}

static bool parse_integer(PyObject *value, void *field, qenc_options *options) {
    *(int64_t *)field = PyLong_AsLongLong(value);
    options->has_qubits |= field == &options->qubits;
    options->has_reps |= field == &options->reps;
    return !PyErr_Occurred();
}

static bool parse_real(PyObject *value, void *field, qenc_options *options) {
    (void)options;
    return PyArg_Parse(value, "d", field);
}

static bool parse_flag(PyObject *value, void *field, qenc_options *options) {
    (void)options;
    *(bool *)field = value == Py_True;
    return value == Py_True || value == Py_False;
}

static bool parse_seconds(PyObject *value, void *field, qenc_options *options) {
    (void)options;
    const double ms = ceil(PyFloat_AsDouble(value) * 1e3);
    *(uint32_t *)field = ms > 0 ? (uint32_t)fmin(ms, UINT32_MAX) : 0;
    return ms > 0;
}

static bool parse_dtype(PyObject *value, void *field, qenc_options *options) {
    const char *name = NULL;
    return parse_text(value, (void *)&name, options) &&
           qenc_dtype_parse(name, field, NULL) == QENC_OK;
}

static bool parse_placement(PyObject *value, void *field, qenc_options *options) {
    static const char *const names[] = {[QENC_PLACE_DEVICE] = "device",
                                        [QENC_PLACE_HOST] = "host",
                                        [QENC_PLACE_DEVICE_CLASSIC] = "classic"};
    const char *name = NULL;
    if (!parse_text(value, (void *)&name, options)) {
        return false;
    }
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++) {
        if (strcasecmp(name, names[i]) == 0) {
            *(qenc_placement *)field = (qenc_placement)i;
            return true;
        }
    }
    return false;
}

/* The package packs lists of integers as the bytes of an int64 array. */
static bool parse_packed(PyObject *value, const int64_t **values, size_t *count, size_t group) {
    const char *bytes = NULL;
    Py_ssize_t size = 0;
    if (!PyArg_Parse(value, "y#", &bytes, &size)) {
        return false;
    }
    *values = (const int64_t *)bytes;
    *count = (size_t)size / (group * sizeof(int64_t));
    return true;
}

static bool parse_entanglement(PyObject *value, void *field, qenc_options *options) {
    return PyUnicode_Check(value) ? parse_text(value, field, options)
                                  : parse_packed(value, &options->pairs, &options->pair_count, 2);
}

static bool parse_axes(PyObject *value, void *field, qenc_options *options) {
    return parse_packed(value, (const int64_t **)field, &options->axis_count, 1);
}

static bool parse_scalar(PyObject *value, qenc_scalar *scalar) {
    if (PyIndex_Check(value)) {
        int overflow = 0;
        *scalar = (qenc_scalar){QENC_INT64, .as.i = PyLong_AsLongLongAndOverflow(value, &overflow)};
        if (overflow) {
            PyObject *integer = PyNumber_Index(value);
            *scalar = (qenc_scalar){QENC_UINT64, .as.u = PyLong_AsUnsignedLongLong(integer)};
            Py_XDECREF(integer);
        }
        if (!PyErr_Occurred()) {
            return true;
        }
        PyErr_Clear();
    }
    scalar->dtype = QENC_FLOAT64;
    return PyArg_Parse(value, "d", &scalar->as.f);
}

static bool parse_condition(PyObject *value, void *field, qenc_options *options) {
    PyObject *threshold = NULL;
    return PyTuple_Check(value) && PyArg_ParseTuple(value, "sO", field, &threshold) &&
           parse_scalar(threshold, &options->threshold);
}

#define FIELD(name) offsetof(qenc_options, name)

static const struct option {
    const char *name;
    unsigned ops;
    parser *parse;
    size_t offset;
    const char *expected;
} table[] = {
    {"encoding", FEATURE_MAP, parse_text, FIELD(encoding), "an encoding's name"},
    {"dtype", FEATURE_MAP | OP(INV_NORM) | OP(CAST) | OP(PROBABILITIES) | OP(EXPECTATIONS),
     parse_dtype, FIELD(dtype), "a numeric dtype, such as 'complex64'"},
    {"qubits", FEATURE_MAP, parse_integer, FIELD(qubits), "a 64-bit integer"},
    {"order", FEATURE_MAP | OP(EXPECTATIONS), parse_text, FIELD(order), "'little' or 'big'"},
    {"placement", EVERY_OP, parse_placement, FIELD(placement), "'device', 'host' or 'classic'"},
    {"timeout", EVERY_OP, parse_seconds, FIELD(timeout_ms), "a number of seconds above zero"},
    {"first_row", EVERY_OP, parse_integer, FIELD(first_row), "a 64-bit integer"},
    {"pad", FEATURE_MAP, parse_real, FIELD(pad), "a real number"},
    {"reps", FEATURE_MAP, parse_integer, FIELD(reps), "a 64-bit integer"},
    {"entanglement", FEATURE_MAP, parse_entanglement, FIELD(entanglement), "a name, or pairs"},
    {"rotation", FEATURE_MAP, parse_text, FIELD(rotation), "'X', 'Y' or 'Z'"},
    {"allow_tf32", OP(KERNEL), parse_flag, FIELD(allow_tf32), "True or False"},
    {"name", OP(PUT), parse_text, FIELD(name), "a string without NUL"},
    {"axes", OP(INDEX_REDUCE) | OP(HAMMING), parse_axes, FIELD(axes), "integers"},
    {"op", OP(INDEX_REDUCE), parse_text, FIELD(reduction), "a name, such as 'argmax'"},
    {"condition", OP(INDEX_REDUCE), parse_condition, FIELD(comparison),
     "a comparison and a real number, such as ('>', 0.5)"},
    {"mode", OP(QR), parse_text, FIELD(mode), "'reduced', 'complete' or 'raw'"},
    {"in_place", OP(QR), parse_flag, FIELD(in_place), "True or False"},
};

static const struct option *look_up(const char *name, qenc_op op) {
    for (size_t i = 0; i < sizeof table / sizeof table[0]; i++) {
        if ((table[i].ops >> op & 1) && strcmp(name, table[i].name) == 0) {
            return &table[i];
        }
    }
    raise_status(QENC_INVALID_ARGUMENT, "%s is not an option of this operation", name);
    return NULL;
}

bool options_parse(qenc_options *options, qenc_op op, PyObject *keywords) {
    *options = (qenc_options){.size = sizeof *options};
    PyObject *key, *value;
    for (Py_ssize_t position = 0; PyDict_Next(keywords, &position, &key, &value);) {
        if (value == Py_None) {
            continue;
        }
        const char *name = PyUnicode_AsUTF8AndSize(key, NULL);
        const struct option *option = name ? look_up(name, op) : NULL;
        if (!option) {
            return false;
        }
        if (!option->parse(value, (char *)options + option->offset, options)) {
            raise_status(QENC_INVALID_ARGUMENT, "%s is %.80R; it must be %s", name, value,
                         option->expected);
            return false;
        }
    }
    return true;
}
