/* The first chunk is one row, which shows how large a row's result is, and that sizes the rest.
 * A few are in flight, so the daemon computes while this thread reads and writes. */
#include "stream.h"

#include "arguments.h"
#include "plan.h"
#include "tensors.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHUNK_BYTES (16 * QENC_MIB) /* inputs and results together */
#define MAX_IN_FLIGHT 3

typedef struct chunk {
    qenc_view inputs[QENC_MAX_OPERANDS];
    DLTensor tensors[QENC_MAX_OPERANDS];
    int64_t *lines[QENC_MAX_OPERANDS]; /* NULL for .npy */
    int64_t first_row, rows, capacity;
    qenc_call *call;
} chunk;

/* The daemon says "x: row 1 has NaN". The user knows x as a file, and row 1 as a line of it. */
static void name_input(const stream *s, const chunk *c, int input, const char *rest,
                       qenc_error *error) {
    const qenc_view *view = &c->inputs[input];
    const char *name = qenc_reader_name(s->inputs[input]);
    char *end = NULL;
    const int64_t row = strncmp(rest, ": row ", 6) == 0 ? strtoll(rest + 6, &end, 10) : -1;
    if (c->lines[input] && row >= c->first_row && row - c->first_row < view->shape[0]) {
        qenc_error_set(error, error->status, "%s: line %" PRId64 " (row %" PRId64 ")%s", name,
                       c->lines[input][row - c->first_row], row, end);
    } else {
        qenc_error_set(error, error->status, "%s%s", name, rest);
    }
}

/* A mismatch names the other operand too: "a is int32 and b is float64". */
static void name_other_input(const stream *s, qenc_error *error) {
    for (int i = 0; i < s->input_count; i++) {
        char words[32];
        const int length = snprintf(words, sizeof words, " and %s ", qenc_operand_name(s->op, i));
        const char *found = strstr(error->message, words);
        if (found) {
            qenc_error_set(error, error->status, "%.*s and %s %s", (int)(found - error->message),
                           error->message, qenc_reader_name(s->inputs[i]), found + length);
            return;
        }
    }
}

/* Shapes are refused on the first chunk, so they start with 1 where the file has all its rows. */
static void restore_shapes(const stream *s, qenc_error *error) {
    const int64_t rows = qenc_reader_layout(s->inputs[0])->shape[0];
    char count[24] = "rows";
    if (rows >= 0 && rows == qenc_reader_layout(s->inputs[s->input_count - 1])->shape[0]) {
        snprintf(count, sizeof count, "%" PRId64, rows);
    }
    for (char *shape = error->message; (shape = strstr(shape, "[1")); shape++) {
        if (shape[2] == ',' || shape[2] == ']') {
            qenc_error_set(error, error->status, "%.*s[%s%s", (int)(shape - error->message),
                           error->message, count, shape + 2);
        }
    }
}

static qenc_status reword(const stream *s, const chunk *c, qenc_error *error) {
    if (s->by_rows && c->first_row == 0) {
        restore_shapes(s, error);
    }
    const size_t length = strcspn(error->message, ": ");
    const char *rest = error->message + length;
    if (*rest != ':' && strncmp(rest, " is ", 4) != 0 && strncmp(rest, " has ", 5) != 0) {
        return error->status;
    }
    char field[32];
    snprintf(field, sizeof field, "%.*s", (int)length, error->message);
    for (int i = 0; i < s->input_count; i++) {
        if (strcmp(field, qenc_operand_name(s->op, i)) == 0) {
            name_other_input(s, error);
            name_input(s, c, i, rest, error);
        }
    }
    for (const flag *o = flags; o->name; o++) {
        if (strcmp(strcmp(field, "reduction") == 0 ? "op" : field, o->name) == 0) {
            qenc_error_set(error, error->status, "--%s%s", o->name, rest);
        }
    }
    return error->status;
}

static qenc_status read_rows(const stream *s, chunk *c, int input, int64_t max_rows,
                             qenc_error *error) {
    const qenc_read_layout *layout = qenc_reader_layout(s->inputs[input]);
    qenc_view *view = &c->inputs[input];
    if (c->capacity < max_rows) {
        free(view->data);
        free(c->lines[input]);
        const bool has_lines = layout->shape[0] < 0;
        view->data = calloc((size_t)max_rows, QENC_MAX(layout->row_bytes, 1));
        c->lines[input] = has_lines ? calloc((size_t)max_rows, sizeof(int64_t)) : NULL;
        if (!view->data || (has_lines && !c->lines[input])) {
            return qenc_no_memory(error);
        }
    }
    view->dtype = layout->dtype;
    view->ndim = layout->ndim;
    memcpy(view->shape, layout->shape, sizeof view->shape);
    return qenc_reader_read(s->inputs[input], view->data, max_rows, &view->shape[0],
                            c->lines[input], error);
}

static qenc_status fill(const stream *s, chunk *c, int64_t max_rows, qenc_error *error) {
    qenc_status status = QENC_OK;
    for (int i = 0; status == QENC_OK && i < s->input_count; i++) {
        status = s->by_rows
                     ? read_rows(s, c, i, max_rows, error)
                     : qenc_reader_read_all(s->inputs[i], &c->inputs[i], &c->lines[i], error);
    }
    c->capacity = QENC_MAX(c->capacity, max_rows);
    c->rows = s->by_rows ? c->inputs[0].shape[0] : 1;
    if (status == QENC_OK && s->by_rows && s->input_count == 2 &&
        c->inputs[1].shape[0] != c->rows) {
        const int shorter = c->inputs[1].shape[0] < c->rows;
        return qenc_invalid(error, "%s has %" PRId64 " rows and %s has more; they must be equal",
                            qenc_reader_name(s->inputs[shorter]),
                            c->first_row + c->inputs[shorter].shape[0],
                            qenc_reader_name(s->inputs[!shorter]));
    }
    return status;
}

static qenc_status submit(const stream *s, chunk *c, qenc_error *error) {
    qenc_operand operands[QENC_MAX_OPERANDS] = {0};
    for (int i = 0; i < s->input_count; i++) {
        c->tensors[i] = dlpack_of(&c->inputs[i]);
        operands[i].data = &c->tensors[i];
    }
    qenc_options request = s->options;
    request.first_row = c->first_row;
    const qenc_status status =
        qenc_submit(s->client, s->op, operands, s->input_count, &request, &c->call, error);
    return status == QENC_OK ? QENC_OK : reword(s, c, error);
}

/* Adds the size of the results to *bytes. */
static qenc_status collect(const stream *s, chunk *c, uint64_t *bytes, qenc_error *error) {
    qenc_tensor *results[QENC_MAX_RESULTS] = {0};
    qenc_status status = qenc_call_wait(c->call, results, error);
    c->call = NULL;
    if (status != QENC_OK) {
        return reword(s, c, error);
    }
    for (int i = 0; i < QENC_MAX_RESULTS; i++) {
        if (status == QENC_OK && results[i] && s->deliver) {
            qenc_view view;
            status = view_of(results[i], &view, error);
            if (status == QENC_OK) {
                *bytes += qenc_view_bytes(&view);
                status = s->deliver(s->context, i, &view, error);
            }
        }
        qenc_tensor_release(results[i]);
    }
    return status;
}

static void show_progress(const stream *s, int64_t rows_done, int64_t rows_read) {
    const double share = qenc_reader_progress(s->inputs[0]) * (double)rows_done / (double)rows_read;
    fprintf(stderr, "\r\033[K%s: %" PRId64 " rows", qenc_op_name(s->op), rows_done);
    if (share >= 0) {
        fprintf(stderr, ", %.0f%%", 100 * share);
    }
}

static qenc_status run_chunks(const stream *s, chunk *chunks, bool on_terminal, qenc_error *error) {
    int64_t submitted = 0, collected = 0, depth = 1, chunk_rows = 1, rows_read = 0;
    /* It is reported after the chunks before it, so that the first bad row is the one named. */
    qenc_status pending = QENC_OK;
    for (bool more = true; more || collected < submitted;) {
        if (more && submitted - collected < depth) {
            chunk *c = &chunks[submitted % depth];
            c->first_row = rows_read;
            pending = fill(s, c, chunk_rows, error);
            if (pending == QENC_OK && c->rows > 0) {
                pending = submit(s, c, error);
                submitted += pending == QENC_OK;
                rows_read += c->rows;
            }
            more = pending == QENC_OK && s->by_rows && c->rows == chunk_rows;
            continue;
        }
        chunk *c = &chunks[collected % depth];
        uint64_t bytes = sizeof **c->lines;
        const qenc_status status = collect(s, c, &bytes, error);
        if (status != QENC_OK) {
            return status;
        }
        if (collected++ == 0) {
            for (int i = 0; i < s->input_count; i++) {
                bytes += qenc_reader_layout(s->inputs[i])->row_bytes;
            }
            chunk_rows = QENC_MAX((int64_t)(CHUNK_BYTES / bytes), 1);
            depth = bytes > 2 * CHUNK_BYTES ? 1 : MAX_IN_FLIGHT;
        }
        if (on_terminal) {
            show_progress(s, c->first_row + c->rows, rows_read);
        }
    }
    return pending;
}

qenc_status stream_run(const stream *s, qenc_error *error) {
    chunk chunks[MAX_IN_FLIGHT] = {0};
    const bool on_terminal = s->by_rows && isatty(STDERR_FILENO);
    const qenc_status status = run_chunks(s, chunks, on_terminal, error);
    if (on_terminal) {
        fputs("\r\033[K", stderr);
    }
    for (chunk *c = chunks; c < chunks + MAX_IN_FLIGHT; c++) {
        if (c->call) {
            qenc_call_cancel(c->call);
        }
        for (int i = 0; i < QENC_MAX_OPERANDS; i++) {
            free(c->inputs[i].data);
            free(c->lines[i]);
        }
    }
    return status;
}
