/* The commands that take files and give arrays: what is streamed, and where the results go. */
#include "commands.h"
#include "output.h"
#include "stream.h"
#include "summary.h"

#include <inttypes.h>
#include <strings.h>

typedef struct result {
    qenc_view whole; /* so far, with no data */
    output file;
    summary start;
} result;

typedef struct job {
    const arguments *args;
    stream stream;
    result results[QENC_MAX_RESULTS];
    int result_count;
} job;

static bool keeps_axis_0(const qenc_options *request, int ndim) {
    for (size_t i = 0; i < request->axis_count; i++) {
        if (request->axes[i] == 0 || request->axes[i] == -ndim) {
            return false;
        }
    }
    return request->axes != NULL;
}

static bool rows_are_independent(const stream *s) {
    const qenc_read_layout *x = qenc_reader_layout(s->inputs[0]);
    const qenc_read_layout *last = qenc_reader_layout(s->inputs[s->input_count - 1]);
    if (x->ndim == 0 || x->shape[0] == 0 || x->row_bytes == 0) {
        return false;
    }
    switch (s->op) {
    case QENC_OP_ENCODE: /* a 1-D array is one sample, except of basis indices */
        return x->ndim > 1 || (s->options.encoding && !strcasecmp(s->options.encoding, "basis"));
    case QENC_OP_CAST:
        return true;
    case QENC_OP_KERNEL:
        return false;
    case QENC_OP_INDEX_REDUCE:
        return keeps_axis_0(&s->options, x->ndim);
    case QENC_OP_HAMMING: /* CSV could turn out to be one row, which broadcasts */
        return keeps_axis_0(&s->options, x->ndim) && x->ndim == last->ndim && x->shape[0] > 0 &&
               x->shape[0] == last->shape[0];
    case QENC_OP_QR:
        return x->ndim > 2;
    default:
        return x->ndim > 1 && last->ndim > 1;
    }
}

static qenc_status open_inputs(job *j, qenc_error *error) {
    const qenc_op op = j->stream.op;
    qenc_read_options read = j->args->read;
    read.exact_integers = op == QENC_OP_INDEX_REDUCE;
    if (op == QENC_OP_HAMMING && !read.dtype) {
        read.dtype = QENC_INT64;
    }
    qenc_status status = QENC_OK;
    for (int i = 0; status == QENC_OK && i < j->stream.input_count; i++) {
        status = qenc_reader_open(j->args->operands[i], &read, &j->stream.inputs[i], error);
        if (op == QENC_OP_ENCODE_GRAD) { /* the gradient's columns are amplitudes, not features */
            read.column_count = read.exclude_count = 0;
        }
    }
    return status;
}

static qenc_status deliver(void *context, int index, const qenc_view *rows, qenc_error *error) {
    job *j = context;
    result *r = &j->results[index];
    const bool first = index == j->result_count;
    if (first) {
        j->result_count++;
        r->whole = qenc_view_packed(rows, NULL);
    } else {
        r->whole.shape[0] += rows->shape[0];
    }
    if (j->args->output_count == 0) {
        summary_add(&r->start, rows);
        return QENC_OK;
    }
    qenc_status status = QENC_OK;
    if (first) {
        const int64_t known_rows = qenc_reader_layout(j->stream.inputs[0])->shape[0];
        uint64_t bytes = qenc_view_bytes(rows);
        if (j->stream.by_rows && known_rows > 0 &&
            __builtin_mul_overflow(bytes, known_rows, &bytes)) {
            bytes = UINT64_MAX;
        }
        status = output_check_room(&r->file, bytes, error);
    }
    return status != QENC_OK ? status : output_append(&r->file, rows, error);
}

static void print_heading(const char *name, const qenc_view *whole) {
    qenc_short_text label;
    snprintf(label.text, sizeof label.text, "%s", name);
    qenc_text_clean(label.text);
    printf("%s: %s %s\n", label.text, qenc_dtype_name(whole->dtype),
           whole->ndim ? qenc_view_shape_text(whole).text : "scalar");
}

static void print_summaries(const job *j) {
    const stream *s = &j->stream;
    const qenc_view *first = &j->results[0].whole;
    const char *names[] = {j->args->command->name, NULL};
    qenc_short_text states;
    if (s->op == QENC_OP_ENCODE) {
        const qenc_read_layout *x = qenc_reader_layout(s->inputs[0]);
        const int64_t width = x->ndim == 2 ? x->shape[1] : x->ndim && !s->by_rows ? x->shape[0] : 1;
        snprintf(states.text, sizeof states.text,
                 "%" PRId64 " row%s of width %" PRId64 " as %d-qubit %s states", first->shape[0],
                 first->shape[0] == 1 ? "" : "s", width, __builtin_ctzll((uint64_t)first->shape[1]),
                 s->options.encoding);
        names[0] = states.text;
    } else if (s->op == QENC_OP_QR) {
        const bool raw = s->options.mode && strcasecmp(s->options.mode, "raw") == 0;
        names[0] = raw ? "packed factor" : "Q";
        names[1] = raw ? "tau" : "R";
    }
    for (int i = 0; i < QENC_MAX_RESULTS && names[i]; i++) {
        print_heading(names[i], &j->results[i].whole);
        summary_print(&j->results[i].start, &j->results[i].whole);
    }
}

static qenc_status publish(job *j, qenc_error *error) {
    qenc_status status = QENC_OK;
    bool only_files = true; /* anything else may be standard output itself */
    for (int i = 0; status == QENC_OK && i < j->result_count; i++) {
        status = output_finish(&j->results[i].file, &j->results[i].whole, error);
        only_files &= j->results[i].file.path != NULL;
    }
    for (int i = 0; status == QENC_OK && i < j->result_count; i++) {
        status = output_publish(&j->results[i].file, error);
        if (status == QENC_OK && only_files) {
            print_heading(j->results[i].file.name, &j->results[i].whole);
        }
    }
    return status;
}

qenc_status run_operation(const arguments *args, qenc_client *client, qenc_error *error) {
    job j = {.args = args,
             .stream = {.client = client,
                        .op = args->command->op,
                        .options = args->options,
                        .input_count = args->operand_count,
                        .deliver = deliver,
                        .context = &j}};
    j.stream.options.placement = QENC_PLACE_HOST;
    j.results[0].start.of_states = j.stream.op == QENC_OP_ENCODE;
    qenc_status status = open_inputs(&j, error);
    for (int i = 0; status == QENC_OK && i < args->output_count; i++) {
        status = output_open(&j.results[i].file, args->outputs[i], error);
    }
    if (status == QENC_OK) {
        j.stream.by_rows = rows_are_independent(&j.stream);
        status = stream_run(&j.stream, error);
    }
    if (status == QENC_OK && args->output_count > 0) {
        status = publish(&j, error);
    } else if (status == QENC_OK) {
        print_summaries(&j);
    }
    for (int i = 0; i < QENC_MAX_RESULTS; i++) {
        output_close(&j.results[i].file);
    }
    for (int i = 0; i < QENC_MAX_OPERANDS; i++) {
        qenc_reader_close(j.stream.inputs[i]);
    }
    return status;
}
