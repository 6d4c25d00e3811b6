/* The header is a Python literal: {'descr': '<f8', 'fortran_order': False, 'shape': (3, 4), } */
#include "npy_header.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#define MAX_HEADER_BYTES 65535

typedef struct fields {
    char descr[24];
    int fortran_order; /* -1 until it is seen, as is ndim */
    int ndim;
    int64_t shape[QENC_MAX_DIMS];
} fields;

static bool accept(const char **text, const char *token) {
    *text += strspn(*text, " \t\r\n");
    const bool found = strncmp(*text, token, strlen(token)) == 0;
    *text += found ? strlen(token) : 0;
    return found;
}

static bool parse_string(const char **text, char *string, size_t room) {
    const char *quote = accept(text, "'") ? "'" : accept(text, "\"") ? "\"" : NULL;
    const size_t length = quote ? strcspn(*text, quote) : room;
    if (length >= room) {
        return false;
    }
    memcpy(string, *text, length);
    string[length] = '\0';
    *text += length;
    return accept(text, quote);
}

static bool parse_shape(const char **text, fields *f) {
    if (!accept(text, "(")) {
        return false;
    }
    for (f->ndim = 0; !accept(text, ")"); f->ndim++) {
        const size_t digits = strspn(*text, "0123456789");
        if (digits == 0) {
            return false;
        }
        if (f->ndim < QENC_MAX_DIMS) {
            f->shape[f->ndim] = strtoll(*text, NULL, 10); /* saturates, and is then refused */
        }
        *text += digits;
        accept(text, "L"); /* from Python 2 */
        if (!accept(text, ",") && **text != ')') {
            return false;
        }
    }
    return true;
}

static bool parse_entry(const char **text, fields *f) {
    char key[16];
    if (!parse_string(text, key, sizeof key) || !accept(text, ":")) {
        return false;
    }
    if (strcmp(key, "descr") == 0) {
        if (accept(text, "[")) {
            strcpy(f->descr, "[");
            return false;
        }
        return parse_string(text, f->descr, sizeof f->descr);
    }
    if (strcmp(key, "fortran_order") == 0) {
        f->fortran_order = accept(text, "True");
        return f->fortran_order || accept(text, "False");
    }
    return strcmp(key, "shape") == 0 && parse_shape(text, f);
}

static bool parse_fields(const char *text, fields *f) {
    if (!accept(&text, "{")) {
        return false;
    }
    while (!accept(&text, "}")) {
        if (!parse_entry(&text, f) || (!accept(&text, ",") && *text != '}')) {
            return false;
        }
    }
    return accept(&text, "") && !*text && *f->descr && f->fortran_order >= 0 && f->ndim >= 0;
}

static qenc_dtype parse_descr(const char *descr, qenc_npy_header *header) {
    static const struct {
        const char *code;
        qenc_dtype dtype;
    } types[] = {{"b1", QENC_UINT8},      {"i1", QENC_INT8},      {"i2", QENC_INT16},
                 {"i4", QENC_INT32},      {"i8", QENC_INT64},     {"u1", QENC_UINT8},
                 {"u2", QENC_UINT16},     {"u4", QENC_UINT32},    {"u8", QENC_UINT64},
                 {"f2", QENC_FLOAT16},    {"f4", QENC_FLOAT32},   {"f8", QENC_FLOAT64},
                 {"f16", QENC_FLOAT64},   {"c8", QENC_COMPLEX64}, {"c16", QENC_COMPLEX128},
                 {"c32", QENC_COMPLEX128}};
    _Static_assert(sizeof(long double) == 16, "f16 and c32 are read as this machine's long double");
    header->swapped = *descr == (htole16(1) == 1 ? '>' : '<');
    descr += strchr("<>|=", *descr) != NULL;
    for (size_t i = 0; i < QENC_COUNT(types); i++) {
        if (strcmp(descr, types[i].code) == 0) {
            header->item_bytes = strtoul(descr + 1, NULL, 10);
            header->is_bool = *descr == 'b';
            return types[i].dtype;
        }
    }
    return QENC_DTYPE_DEFAULT;
}

static qenc_status parse_header(const qenc_source *source, const char *text,
                                qenc_npy_header *header, qenc_error *error) {
    fields f = {.fortran_order = -1, .ndim = -1};
    if (!parse_fields(text, &f)) {
        return *f.descr == '['
                   ? qenc_refuse(source, error, "its dtype is structured; save a plain array")
                   : qenc_refuse(source, error, "its .npy header is malformed: %.100s", text);
    }
    const qenc_dtype dtype = parse_descr(f.descr, header);
    if (!dtype) {
        return qenc_refuse(source, error,
                           "its dtype is '%s'; it must be bool, integer, float or complex",
                           f.descr);
    }
    header->fortran_order = f.fortran_order;
    return qenc_view_init(&header->array, source->name, dtype, (size_t)f.ndim, f.shape, NULL,
                          error);
}

qenc_status qenc_npy_header_read(qenc_source *source, qenc_npy_header *header, qenc_error *error) {
    unsigned char start[12] = {0}; /* magic, version, and a length of 2 or 4 bytes */
    size_t got = 0;
    qenc_status status = qenc_source_read(source, start, 10, &got, error);
    if (status == QENC_OK && got == 10 && (start[6] < 1 || start[6] > 3 || start[7] != 0)) {
        return qenc_refuse(source, error, "it is .npy version %d.%d; 1.0, 2.0 and 3.0 are read",
                           start[6], start[7]);
    }
    if (status == QENC_OK && start[6] > 1) {
        status = qenc_source_read(source, start + 10, 2, &got, error);
    }
    if (status != QENC_OK) {
        return status;
    }
    const size_t bytes = start[8] | start[9] << 8 | start[10] << 16 | (size_t)start[11] << 24;
    if (bytes > MAX_HEADER_BYTES) {
        return qenc_refuse(source, error, "its .npy header has %zu bytes; the limit is %d", bytes,
                           MAX_HEADER_BYTES);
    }
    char *text = calloc(bytes + 1, 1);
    status = text ? qenc_source_read(source, text, bytes, &got, error) : qenc_no_memory(error);
    if (status == QENC_OK) {
        status = got == 0 || got < bytes
                     ? qenc_refuse(source, error, "it is truncated inside its .npy header")
                     : parse_header(source, text, header, error);
    }
    free(text);
    return status;
}
