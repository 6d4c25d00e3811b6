/* Padded rows over their norm, without the 2^n-wide state. Compiled as both C and CUDA.
 *
 * With v the padded row and u = v / |v|, a task gives one of two things. From x alone: the first
 * `width` entries of u, then one entry with the whole padding's norm, then zeros, which has the
 * inner products of u. From x and grad: the gradient (grad - u Re<u, grad>) / |v|.
 *
 * Rows are cut into segments: each is scanned, their moments are merged, and each is written. */
#ifndef QENC_UNIT_ROWS_H
#define QENC_UNIT_ROWS_H

#include "states.h"

#ifdef __cplusplus
extern "C" {
#endif

extern const qenc_kernel qenc_cpu_unit_rows, qenc_cuda_unit_rows;

#define QENC_SEGMENT_ENTRIES 2048

/* Sums over scale * v, where `scale` is a power of two that keeps the squares in range. */
typedef struct qenc_moments {
    double scale, squares, dot;
} qenc_moments;

typedef struct qenc_unit_rows {
    const void *x, *grad; /* grad may be NULL */
    void *out;
    qenc_dtype x_dtype, grad_dtype, out_dtype;
    int64_t rows, width, length, out_width;
    int64_t scanned, segments; /* of a row */
    double pad;
    qenc_moments *moments; /* [rows, segments], if there is more than one segment */
} qenc_unit_rows;

/* The padding meets grad entry by entry; without grad it is added in one go. */
static inline int64_t qenc_unit_rows_scanned(const qenc_plan *plan) {
    return plan->operand_count == 2 && plan->map.pad != 0 ? INT64_C(1) << plan->map.qubits
                                                          : plan->results[0].shape[1];
}

static inline void qenc_unit_rows_measure(qenc_backend *backend, const qenc_plan *plan,
                                          int64_t rows, uint64_t budget_bytes, qenc_needs *needs) {
    (void)backend;
    (void)budget_bytes;
    const int64_t segments = qenc_pieces(qenc_unit_rows_scanned(plan), QENC_SEGMENT_ENTRIES);
    needs->scratch_bytes = segments > 1 ? (uint64_t)(rows * segments) * sizeof(qenc_moments) : 0;
}

static inline qenc_unit_rows qenc_unit_rows_of(const qenc_task *task) {
    qenc_unit_rows job;
    job.x = task->in[0].data;
    job.grad = task->in_count == 2 ? task->in[1].data : NULL;
    job.out = task->out[0].data;
    job.x_dtype = task->in[0].dtype;
    job.grad_dtype = task->in[1].dtype;
    job.out_dtype = task->out[0].dtype;
    job.rows = task->in[0].shape[0];
    job.width = task->in[0].shape[1];
    job.length = INT64_C(1) << task->plan->map.qubits;
    job.out_width = task->out[0].shape[1];
    job.scanned = qenc_unit_rows_scanned(task->plan);
    job.segments = qenc_pieces(job.scanned, QENC_SEGMENT_ENTRIES);
    job.pad = task->plan->map.pad;
    job.moments = (qenc_moments *)task->scratch;
    return job;
}

QENC_INLINE qenc_moments qenc_moments_empty(void) {
    qenc_moments empty = {0x1p1000, 0, 0};
    return empty;
}

QENC_INLINE void qenc_moments_rescale(qenc_moments *moments, double scale) {
    if (scale < moments->scale) {
        const double ratio = scale / moments->scale;
        moments->scale = scale;
        moments->squares *= ratio * ratio;
        moments->dot *= ratio;
    }
}

/* Returns scale * value, after lowering the scale if that would be large. */
QENC_INLINE double qenc_moments_admit(qenc_moments *moments, double value) {
    if (fabs(value * moments->scale) > 0x1p200) {
        qenc_moments_rescale(moments, ldexp(1.0, -QENC_MIN(ilogb(value), 1000)));
    }
    return value * moments->scale;
}

QENC_INLINE void qenc_moments_add(qenc_moments *moments, double value, double grad) {
    const double scaled = qenc_moments_admit(moments, value);
    moments->squares += scaled * scaled;
    moments->dot += scaled * grad;
}

QENC_INLINE void qenc_moments_merge(qenc_moments *total, qenc_moments part) {
    qenc_moments_rescale(total, part.scale);
    qenc_moments_rescale(&part, total->scale);
    total->squares += part.squares;
    total->dot += part.dot;
}

QENC_INLINE qenc_complex qenc_unit_rows_grad(const qenc_unit_rows *job, int64_t row, int64_t i) {
    return job->grad ? qenc_entry_load(job->grad, job->grad_dtype, row * job->length + i)
                     : qenc_complex_of(0, 0);
}

/* The moments of every `lanes`th entry of a segment, from entry `lane`. */
QENC_INLINE qenc_moments qenc_unit_rows_scan(const qenc_unit_rows *job, int64_t row,
                                             int64_t segment, int lane, int lanes) {
    qenc_moments moments = qenc_moments_empty();
    const int64_t end =
        QENC_MIN((segment + 1) * QENC_SEGMENT_ENTRIES, job->grad ? job->scanned : job->width);
    for (int64_t i = segment * QENC_SEGMENT_ENTRIES + lane; i < end; i += lanes) {
        const qenc_complex grad = qenc_unit_rows_grad(job, row, i);
        const qenc_complex v = i < job->width
                                   ? qenc_entry_load(job->x, job->x_dtype, row * job->width + i)
                                   : qenc_complex_of(job->pad, 0);
        qenc_moments_add(&moments, v.re, grad.re);
        if (qenc_dtype_is_complex(job->x_dtype)) {
            qenc_moments_add(&moments, v.im, grad.im);
        }
    }
    return moments;
}

/* Writes the entries that qenc_unit_rows_scan reads, given the whole row's moments. Returns false
 * if the row has no direction. */
QENC_INLINE bool qenc_unit_rows_write(const qenc_unit_rows *job, qenc_moments total, int64_t row,
                                      int64_t segment, int lane, int lanes) {
    double padding = 0;
    if (!job->grad && job->width < job->length) {
        padding = qenc_moments_admit(&total, job->pad) * sqrt((double)(job->length - job->width));
    }
    const double squares = total.squares + padding * padding;
    const double inverse = 1 / sqrt(squares);
    const double along = total.dot * inverse;
    const int parts = qenc_dtype_is_complex(job->out_dtype) ? 2 : 1;
    const int64_t end = QENC_MIN((segment + 1) * QENC_SEGMENT_ENTRIES, job->out_width);
    for (int64_t i = segment * QENC_SEGMENT_ENTRIES + lane; i < end; i += lanes) {
        qenc_complex z = qenc_complex_of(i == job->width ? padding * inverse : 0, 0);
        if (i < job->width) {
            z = qenc_entry_load(job->x, job->x_dtype, row * job->width + i);
            z = qenc_complex_of(z.re * total.scale * inverse, z.im * total.scale * inverse);
        }
        if (job->grad) {
            const qenc_complex grad = qenc_unit_rows_grad(job, row, i);
            z = qenc_complex_of((grad.re - z.re * along) * inverse * total.scale,
                                (grad.im - z.im * along) * inverse * total.scale);
        }
        const int64_t at = (row * job->out_width + i) * parts;
        qenc_real_store(job->out, job->out_dtype, at, z.re);
        if (parts == 2) {
            qenc_real_store(job->out, job->out_dtype, at + 1, z.im);
        }
    }
    return squares > 0 && isfinite(squares);
}

#ifdef __cplusplus
}
#endif
#endif
