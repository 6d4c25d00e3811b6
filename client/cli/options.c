/* The option table, and how each kind of value is read. Names such as encodings pass through as
 * text: the daemon knows them, and lists the choices when one is wrong. */
#include "arguments.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FIELD(type) (*(type *)((char *)args + self->offset))

static qenc_status refuse(const flag *self, const char *text, const char *expected,
                          qenc_error *error) {
    return qenc_invalid(error, "--%s is \"%.64s\"; it must be %s", self->name, text, expected);
}

/* Leaves *text after the number. */
static bool scan_integer(char **text, int64_t *value) {
    const char *start = *text;
    errno = 0;
    *value = strtoll(start, text, 10);
    return *text != start && errno == 0;
}

static bool parse_integer(char *text, int64_t *value) {
    return scan_integer(&text, value) && !*text;
}

static bool parse_real(const char *text, double *value) {
    char *end = NULL;
    *value = strtod(text, &end);
    return end != text && !*end;
}

/* Integers between separators, which follow each other as in `separators`, over and over. */
static bool parse_integers(char *text, const char *separators, const int64_t **list,
                           size_t *count) {
    int64_t *values = calloc(strlen(text) + 1, sizeof *values);
    free((void *)*list);
    *list = values;
    const size_t period = strlen(separators);
    for (*count = 0; values && scan_integer(&text, &values[*count]); text++) {
        if (*text != separators[(*count)++ % period]) {
            return !*text && *count % period == 0;
        }
    }
    return false;
}

/* NOLINTBEGIN(misc-unused-parameters): setters share one signature. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
#define SETTER(name)                                                                               \
    static qenc_status name(arguments *args, const flag *self, char *text, qenc_error *error)

SETTER(set_switch) {
    FIELD(bool) = true;
    return QENC_OK;
}

SETTER(set_text) {
    FIELD(const char *) = text;
    return QENC_OK;
}

SETTER(set_integer) {
    return parse_integer(text, &FIELD(int64_t)) ? QENC_OK : refuse(self, text, "an integer", error);
}

SETTER(set_real) {
    return parse_real(text, &FIELD(double)) ? QENC_OK : refuse(self, text, "a number", error);
}

SETTER(set_dtype) {
    return qenc_dtype_parse(text, &FIELD(qenc_dtype), error);
}

SETTER(set_milliseconds) {
    double seconds = 0;
    if (!parse_real(text, &seconds) || !(seconds > 0 && seconds <= 1e6)) {
        return refuse(self, text, "a number of seconds above 0, up to 1000000", error);
    }
    FIELD(uint32_t) = (uint32_t)ceil(seconds * 1000);
    return QENC_OK;
}

SETTER(add_to_list) {
    text_list *list = &FIELD(text_list);
    const char **items = (const char **)reallocarray((void *)list->items,
                                                     list->count + strlen(text) + 1, sizeof *items);
    if (!items) {
        return qenc_no_memory(error);
    }
    list->items = items;
    while (text) {
        char *item = strsep(&text, ",");
        items[list->count++] = item + strspn(item, " ");
    }
    return QENC_OK;
}

SETTER(add_output) {
    if (args->output_count == QENC_MAX_RESULTS) {
        return qenc_invalid(error, "--output is given too often; it is one file for each result");
    }
    args->outputs[args->output_count++] = text;
    return *text ? QENC_OK : refuse(self, text, "a file name", error);
}

SETTER(set_device) {
    int64_t device = 0;
    if (!parse_integer(text, &device) || device < 0 || device > INT32_MAX) {
        return refuse(self, text, "a GPU's number, from 0", error);
    }
    args->client.device = (int)device;
    return QENC_OK;
}

SETTER(set_qubits) {
    args->options.has_qubits = true;
    return set_integer(args, self, text, error);
}

SETTER(set_reps) {
    args->options.has_reps = true;
    return set_integer(args, self, text, error);
}

SETTER(set_entanglement) {
    if (!strpbrk(text, "0123456789")) {
        return set_text(args, self, text, error);
    }
    if (!parse_integers(text, "-,", &args->options.pairs, &args->options.pair_count)) {
        return refuse(self, text, "full, linear, circular, or pairs such as 0-1,1-2", error);
    }
    args->options.pair_count /= 2;
    return QENC_OK;
}

SETTER(set_axes) {
    return parse_integers(text, ",", &args->options.axes, &args->options.axis_count)
               ? QENC_OK
               : refuse(self, text, "integers such as 1 or 0,-1", error);
}

SETTER(set_condition) {
    static const char *const comparisons[] = {"<=", ">=", "==", "!=", "<", ">"};
    qenc_scalar *threshold = &args->options.threshold;
    for (size_t i = 0; i < QENC_COUNT(comparisons); i++) {
        if (strncmp(text, comparisons[i], strlen(comparisons[i])) != 0) {
            continue;
        }
        args->options.comparison = comparisons[i];
        char *number = text + strlen(comparisons[i]), *end = NULL;
        threshold->dtype = QENC_INT64;
        if (parse_integer(number, &threshold->as.i)) {
            return QENC_OK;
        }
        errno = 0;
        *threshold = (qenc_scalar){QENC_UINT64, {.u = strtoull(number, &end, 10)}};
        if (end != number && !*end && errno == 0 && !strchr(number, '-')) {
            return QENC_OK;
        }
        threshold->dtype = QENC_FLOAT64;
        if (parse_real(number, &threshold->as.f)) {
            return QENC_OK;
        }
    }
    return refuse(self, text, "<, <=, >, >=, == or != and a number, such as '>0.5'", error);
}
/* NOLINTEND(misc-unused-parameters) */

#define AT(field) offsetof(arguments, field)

const flag flags[] = {
    {"encoding", 'e', "NAME", GROUP_ENCODING, set_text, AT(options.encoding),
     "amplitude, basis, angle, phase, iqp-z, iqp, qiskit-z, qiskit-zz, pennylane-angle or "
     "pennylane-iqp"},
    {"qubits", 'n', "N", GROUP_QUBITS, set_qubits, AT(options.qubits),
     "qubits in a state (default: the fewest that fit a row; for bench, 16)"},
    {"dtype", 0, "D", GROUP_DTYPE, set_dtype, AT(options.dtype),
     "of the result: complex64, complex128, float32 or float64"},
    {"order", 0, "O", GROUP_ORDER, set_text, AT(options.order),
     "little (qubit 0 is the lowest bit of an index) or big"},
    {"pad", 0, "X", GROUP_ENCODING, set_real, AT(options.pad),
     "what amplitude fills a short row with (default: 0)"},
    {"reps", 0, "N", GROUP_ENCODING, set_reps, AT(options.reps), "repeats of a feature map"},
    {"entanglement", 0, "E", GROUP_ENCODING, set_entanglement, AT(options.entanglement),
     "full (the default), linear, circular, or pairs such as 0-1,1-2"},
    {"rotation", 0, "R", GROUP_ENCODING, set_text, AT(options.rotation),
     "X (the default), Y or Z, for pennylane-angle"},
    {"allow-tf32", 0, NULL, GROUP_KERNEL, set_switch, AT(options.allow_tf32),
     "let a GPU multiply float32 faster, with about 3 digits"},
    {"op", 0, "OP", GROUP_REDUCTION, set_text, AT(options.reduction),
     "argmax, argmin, argabsmax, argabsmin, first or last"},
    {"condition", 0, "TEST", GROUP_REDUCTION, set_condition, 0,
     "what first and last look for, such as '>0.5'"},
    {"axes", 0, "LIST", GROUP_AXES, set_axes, 0,
     "axes to reduce, such as 1 or 0,-1 (default: all)"},
    {"mode", 0, "MODE", GROUP_QR, set_text, AT(options.mode),
     "reduced (the default), complete, or raw for the packed factor and tau"},
    {"output", 'o', "OUT.npy", GROUP_OUTPUT, add_output, 0,
     "write the result here, or with - to standard output, instead of a summary; qr takes two"},
    {"json", 0, NULL, GROUP_JSON, set_switch, AT(json), "print JSON"},
    {"rows", 0, "N", GROUP_BENCH, set_integer, AT(bench_rows), "rows in a batch (default: 64)"},
    {"seconds", 0, "S", GROUP_BENCH, set_milliseconds, AT(bench_ms),
     "for each measurement (default: 0.75)"},

    {"columns", 0, "LIST", GROUP_INPUT, add_to_list, AT(columns),
     "columns to read: names, positions from 0, or ranges such as 0:64"},
    {"exclude", 0, "LIST", GROUP_INPUT, add_to_list, AT(exclude),
     "columns to leave out, such as a label"},
    {"delimiter", 0, "C", GROUP_INPUT, set_text, AT(read.delimiter),
     "between CSV cells: one character, or tab (default: from the file)"},
    {"decimal", 0, "C", GROUP_INPUT, set_text, AT(read.decimal),
     "CSV's decimal mark, a point or a comma (default: from the file)"},
    {"header", 0, "yes|no", GROUP_INPUT, set_text, AT(read.header),
     "whether CSV starts with column names (default: from the file)"},
    {"skip-lines", 0, "N", GROUP_INPUT, set_integer, AT(read.skip_lines),
     "ignore this many lines at the top of CSV"},
    {"skip-empty-rows", 0, NULL, GROUP_INPUT, set_switch, AT(read.skip_empty_rows),
     "ignore CSV rows whose cells are all empty"},
    {"nulls", 0, "RULE", GROUP_INPUT, set_text, AT(read.nulls),
     "reject (the default) or zero, for CSV cells that are empty, NA or NaN"},
    {"input-dtype", 0, "D", GROUP_INPUT, set_dtype, AT(read.dtype),
     "what CSV is read as (default: float64; for hamming, int64)"},

    {"url", 0, "URL", GROUP_GENERAL, set_text, AT(url),
     "ipc://PATH, tcp://HOST:PORT, tls+tcp://HOST:PORT or embedded (default: $QENC_URL, else the "
     "local daemon if one listens, else embedded)"},
    {"device", 0, "N", GROUP_GENERAL, set_device, 0,
     "the GPU whose local daemon is tried, and that embedded uses (default: 0)"},
    {"timeout", 0, "S", GROUP_GENERAL, set_milliseconds, AT(client.timeout_ms),
     "seconds to wait for each request (default: no limit)"},
    {"token-file", 0, "FILE", GROUP_GENERAL, set_text, AT(client.token_file),
     "the daemon's token (default: $QENC_TOKEN_FILE)"},
    {"tls-ca-file", 0, "FILE", GROUP_GENERAL, set_text, AT(client.tls_ca_file),
     "who signed the daemon's certificate (default: $QENC_TLS_CA_FILE)"},
    {"tls-cert-file", 0, "FILE", GROUP_GENERAL, set_text, AT(client.tls_cert_file),
     "this client's certificate and key, as PEM (default: $QENC_TLS_CERT_FILE)"},
    {"tls-server-name", 0, "NAME", GROUP_GENERAL, set_text, AT(client.tls_server_name),
     "the name in the daemon's certificate (default: $QENC_TLS_SERVER_NAME, else the URL's host)"},
    {"help", 'h', NULL, GROUP_GENERAL, set_switch, AT(help), "list the commands, or one's options"},
    {"version", 0, NULL, GROUP_GENERAL, set_switch, AT(version), "print the version"},
    {"man-page", 0, NULL, GROUP_GENERAL, set_switch, AT(man_page), "print the manual, as roff"},
    {0}};
