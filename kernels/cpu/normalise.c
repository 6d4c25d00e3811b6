/* The normalise form, state = (x, pad, pad, ...) / its L2 norm, and inv_norm.
 *
 * All arithmetic is in double. A row is read once from memory if it fits the cache, else twice, and
 * the output is written once. A long row is summed in parts whose bounds depend on its width alone,
 * so threads can share it without changing a bit. Positions count real numbers: a complex element
 * is two. */
#include "lanes.h"
#include "numbers.h"
#include "share.h"

#define CHUNK 1024 /* numbers widened at a time */
#define MAX_PARTS 256
#define MIN_PART (16 * CHUNK)
#define ROW_COST_BYTES 256
#define MAX_PREFETCHED_ROW_BYTES (4 * (int64_t)QENC_MIB)

typedef struct norm_job {
    qenc_stream *stream;
    const qenc_task *task;
    bool writes_states; /* else one reciprocal a row */
    int64_t count;      /* numbers in a row of x */
    int64_t padded;     /* the same with the padding */
    double pad;
    int64_t pad_count;
    int64_t number_bytes, out_number_bytes; /* the second with any imaginary 0 that follows */
    bool bypass;
} norm_job;

/* A row is multiplied by `range`, a power of two that keeps its squares from overflowing or
 * vanishing, and then by `inverse`. */
typedef struct norm_row {
    const norm_job *job;
    int64_t index;
    double range, inverse;
    double *sums; /* of squares, one for each part */
} norm_row;

QENC_ALWAYS_INLINE int64_t part_length(int64_t count) {
    return QENC_MAX(MIN_PART, (count / (MAX_PARTS * CHUNK) + 1) * CHUNK);
}

QENC_ALWAYS_INLINE int64_t part_count(int64_t count) {
    return count <= MIN_PART ? 1 : (count - 1) / part_length(count) + 1;
}

QENC_ALWAYS_INLINE bool is_single(qenc_dtype dtype) {
    return dtype == QENC_FLOAT32 || dtype == QENC_COMPLEX64;
}

/* `count` numbers of a row from `first`: floats if is_single, else doubles. */
QENC_ALWAYS_INLINE const void *fetch(const norm_row *row, int64_t first, int64_t count,
                                     double *buffer) {
    const qenc_view *x = &row->job->task->in[0];
    const int64_t position = row->index * row->job->count + first;
    if (is_single(x->dtype) || qenc_dtype_is_double(x->dtype)) {
        return (const char *)x->data + position * row->job->number_bytes;
    }
    qenc_cpu_widen(x->data, x->dtype, position, count, buffer);
    return buffer;
}

QENC_ALWAYS_INLINE lanes load_four(const void *numbers, int64_t i, bool single) {
    return lanes_load_wide((const char *)numbers + i * (single ? 4 : 8), single);
}

QENC_ALWAYS_INLINE double load_one(const void *numbers, int64_t i, bool single) {
    return qenc_element_load(numbers, single ? QENC_FLOAT32 : QENC_FLOAT64, i);
}

/* Floats need no range: the square of any is a normal double. */
QENC_ALWAYS_INLINE double sum_chunk(const void *numbers, int64_t count, double range, bool single) {
    const double scale = single ? 1 : range;
    lanes sums[4] = {{0}};
    int64_t i = 0;
    for (; i + 16 <= count; i += 16) {
        for (int j = 0; j < 4; j++) {
            const lanes v = load_four(numbers, i + 4 * j, single) * scale;
            sums[j] += v * v;
        }
    }
    lanes four = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (; i + 4 <= count; i += 4) {
        const lanes v = load_four(numbers, i, single) * scale;
        four += v * v;
    }
    double sum = (four[0] + four[2]) + (four[1] + four[3]);
    for (; i < count; i++) {
        const double v = load_one(numbers, i, single) * scale;
        sum += v * v;
    }
    return sum;
}

QENC_CPU_CLONES
static void sum_parts(const void *context, int64_t first, int64_t end) {
    const norm_row *row = context;
    const int64_t length = part_length(row->job->count);
    const bool single = is_single(row->job->task->in[0].dtype);
    double buffer[CHUNK];
    for (int64_t part = first; part < end; part++) {
        const int64_t stop = QENC_MIN((part + 1) * length, row->job->count);
        double sum = 0;
        for (int64_t i = part * length; i < stop; i += CHUNK) {
            const int64_t count = QENC_MIN(CHUNK, stop - i);
            const void *numbers = fetch(row, i, count, buffer);
            sum += single ? sum_chunk(numbers, count, 1, true) * row->range * row->range
                          : sum_chunk(numbers, count, row->range, false);
        }
        row->sums[part] = sum;
    }
}

/* Writes four numbers; `spread` gives each an imaginary 0. */
QENC_ALWAYS_INLINE void write_four(char *to, lanes v, bool single, bool spread, bool bypass) {
    const four_floats f = __builtin_convertvector(v, four_floats);
    if (single && spread) {
        const four_floats zero = {0};
        lanes_write_half(to, (half_lanes)__builtin_shufflevector(f, zero, 0, 4, 1, 5), bypass);
        lanes_write_half(to + 16, (half_lanes)__builtin_shufflevector(f, zero, 2, 6, 3, 7), bypass);
    } else if (single) {
        lanes_write_half(to, (half_lanes)f, bypass);
    } else if (spread) {
        for (int i = 0; i < 4; i++) {
            lanes_write_half(to + 16 * i, (half_lanes){v[i], 0}, bypass);
        }
    } else {
        lanes_write(to, v, bypass);
    }
}

/* The last numbers of x, from `first`, filled up to four with the padding. */
QENC_ALWAYS_INLINE lanes load_edge(const norm_row *row, int64_t first, lanes pad) {
    const qenc_view *x = &row->job->task->in[0];
    const int64_t position = row->index * row->job->count + first;
    const int64_t left = row->job->count - first;
    return (lanes){qenc_element_load(x->data, x->dtype, position),
                   left > 1 ? qenc_element_load(x->data, x->dtype, position + 1) : pad[1],
                   left > 2 ? qenc_element_load(x->data, x->dtype, position + 2) : pad[2], pad[3]};
}

/* Meanwhile it fetches the next row, so that reads and writes overlap. */
QENC_ALWAYS_INLINE void write_range(const norm_row *row, int64_t i, int64_t stop, bool single,
                                    bool spread) {
    const norm_job *job = row->job;
    const qenc_view *x = &job->task->in[0];
    const int64_t bytes = (single ? 4 : 8) * (spread ? 2 : 1);
    const int64_t number_bytes = job->number_bytes;
    const int64_t row_bytes = job->count * number_bytes;
    const int64_t ahead = row_bytes > MAX_PREFETCHED_ROW_BYTES ? 0 : row_bytes;
    const uintptr_t next = (uintptr_t)x->data + (uintptr_t)(row->index * row_bytes + ahead + 1024);
    const bool from_single = is_single(x->dtype);
    const bool bypass = job->bypass;
    const double range = row->range;
    const double inverse = row->inverse;
    char *out = (char *)job->task->out[0].data + row->index * job->padded * bytes;
    double buffer[CHUNK];
    for (const int64_t whole = QENC_MIN(stop, job->count & -4); i < whole;) {
        const int64_t count = QENC_MIN(CHUNK, whole - i);
        const void *numbers = fetch(row, i, count, buffer);
        for (int64_t j = 0; j < count; j += 4, i += 4) {
            __builtin_prefetch((const void *)(next + (uintptr_t)(i * number_bytes)), 0, 2);
            const lanes v = load_four(numbers, j, from_single) * range * inverse;
            write_four(out + i * bytes, v, single, spread, bypass);
        }
    }
    const double second = qenc_dtype_is_complex(x->dtype) ? 0 : job->pad;
    const lanes pad = {job->pad, second, job->pad, second};
    if (i < stop && i < job->count) {
        const lanes v = load_edge(row, i, pad) * range * inverse;
        if (job->padded < 4) {
            write_four((char *)buffer, v, single, spread, false);
            memcpy(out, buffer, (size_t)(2 * bytes));
        } else {
            write_four(out + i * bytes, v, single, spread, bypass);
        }
        i += 4;
    }
    for (; i < stop; i += 4) {
        write_four(out + i * bytes, pad * range * inverse, single, spread, bypass);
    }
}

QENC_CPU_CLONES
static void write_parts(const void *context, int64_t first, int64_t end) {
    const norm_row *row = context;
    const int64_t length = part_length(row->job->padded);
    const int64_t stop = QENC_MIN(end * length, row->job->padded);
    const bool single = is_single(row->job->task->out[0].dtype);
    const bool spread = row->job->out_number_bytes == (single ? 8 : 16);
    if (single && spread) {
        write_range(row, first * length, stop, true, true);
    } else if (single) {
        write_range(row, first * length, stop, true, false);
    } else if (spread) {
        write_range(row, first * length, stop, false, true);
    } else {
        write_range(row, first * length, stop, false, false);
    }
}

static double sum_squares(const norm_row *row, bool shared) {
    const norm_job *job = row->job;
    const int64_t parts = part_count(job->count);
    if (shared) {
        qenc_cpu_share(sum_parts, row, parts, (uint64_t)(job->count * job->number_bytes));
    } else {
        sum_parts(row, 0, parts);
    }
    const double pad = job->pad * row->range;
    double sum = job->pad_count ? pad * pad * (double)job->pad_count : 0;
    for (int64_t part = 0; part < parts; part++) {
        sum += row->sums[part];
    }
    return sum;
}

/* Returns whether the dtype holds it as a finite number other than zero. */
static bool write_reciprocal(const qenc_view *out, int64_t row, double value) {
    if (out->dtype == QENC_FLOAT32) {
        value = ((float *)out->data)[row] = (float)value;
    } else {
        ((double *)out->data)[row] = value;
    }
    return value > 0 && isfinite(value);
}

/* With `shared`, all threads work on this one row. */
static void run_row(const norm_job *job, int64_t index, bool shared) {
    double sums[MAX_PARTS];
    norm_row row = {.job = job, .index = index, .range = 1, .sums = sums};
    double sum = sum_squares(&row, shared);
    if (sum < 0x1p-900 || sum > 0x1p900) {
        row.range = sum < 1 ? 0x1p600 : 0x1p-600;
        sum = sum_squares(&row, shared);
    }
    row.inverse = 1 / sqrt(sum);
    bool good = sum > 0 && isfinite(sum);
    if (!job->writes_states) {
        good = write_reciprocal(&job->task->out[0], index, row.range * row.inverse);
    } else if (shared) {
        qenc_cpu_share(write_parts, &row, part_count(job->padded),
                       (uint64_t)(job->padded * job->out_number_bytes));
    } else {
        write_parts(&row, 0, part_count(job->padded));
    }
    if (!good) {
        qenc_cpu_fault(job->stream, job->task, 0, index);
    }
}

static void run_rows(const void *job, int64_t first, int64_t end) {
    for (int64_t row = first; row < end; row++) {
        run_row(job, row, false);
    }
}

static qenc_status run(qenc_stream *stream, const qenc_task *task, bool writes_states) {
    const qenc_view *x = &task->in[0];
    const qenc_view *out = &task->out[0];
    const int numbers = qenc_dtype_is_complex(x->dtype) ? 2 : 1;
    const int64_t rows = x->shape[0];
    const int64_t size = writes_states ? out->shape[1] : x->shape[1];
    const norm_job job = {.stream = stream,
                          .task = task,
                          .writes_states = writes_states,
                          .count = x->shape[1] * numbers,
                          .padded = size * numbers,
                          .pad = writes_states ? task->plan->map.pad : 0,
                          .pad_count = size - x->shape[1],
                          .number_bytes = (int64_t)qenc_dtype_bytes(x->dtype) / numbers,
                          .out_number_bytes = (int64_t)qenc_dtype_bytes(out->dtype) / numbers,
                          .bypass = lanes_should_bypass(out->data, qenc_view_bytes(out))};
    if (job.padded > 4 * MIN_PART && !qenc_cpu_rows_suffice(rows)) {
        for (int64_t row = 0; row < rows; row++) {
            run_row(&job, row, true);
        }
    } else {
        qenc_cpu_share(run_rows, &job, rows,
                       qenc_view_bytes(x) + qenc_view_bytes(out) + (uint64_t)rows * ROW_COST_BYTES);
    }
    return QENC_OK;
}

static qenc_status normalise(qenc_stream *stream, const qenc_task *task, qenc_error *error) {
    (void)error;
    return run(stream, task, true);
}

static qenc_status inv_norm(qenc_stream *stream, const qenc_task *task, qenc_error *error) {
    (void)error;
    return run(stream, task, false);
}

const qenc_kernel qenc_cpu_normalise = {.run = normalise};
const qenc_kernel qenc_cpu_inv_norm = {.run = inv_norm};
