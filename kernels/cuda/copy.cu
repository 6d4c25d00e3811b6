/* cast and gather: copies that change the precision or the layout. One read and one write. */
#include "tiles.cuh"

namespace {

constexpr int LOADS_IN_FLIGHT_BITS = 3; /* per thread */
constexpr int LOADS_IN_FLIGHT = 1 << LOADS_IN_FLIGHT_BITS;
constexpr int TILE_BITS = THREAD_BITS + LOADS_IN_FLIGHT_BITS;

template <class From, class To>
__global__ void __launch_bounds__(THREADS) convert(const From *from, To *to, int64_t count) {
    const int64_t first = ((int64_t)blockIdx.x << TILE_BITS) + threadIdx.x;
    const int left = items_before(count, first, 1 << TILE_BITS);
    From loaded[LOADS_IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < LOADS_IN_FLIGHT; i++) {
        loaded[i] = i * THREADS < left ? from[first + i * THREADS] : 0;
    }
#pragma unroll
    for (int i = 0; i < LOADS_IN_FLIGHT; i++) {
        if (i * THREADS < left) {
            to[first + i * THREADS] = (To)loaded[i];
        }
    }
}

qenc_status run_cast(qenc_stream *stream, const qenc_task *task, qenc_error *error) {
    const qenc_view &x = task->in[0], &out = task->out[0];
    const int64_t count = 2 * qenc_view_elements(&x);
    if (count == 0) {
        return QENC_OK;
    }
    if (x.dtype == out.dtype) {
        return stream->backend->copy(stream, out.data, x.data, qenc_view_bytes(&x), error);
    }
    const int64_t tiles = pieces(count, TILE_BITS);
    const cudaStream_t queue = qenc_cuda_queue(stream);
    if (x.dtype == QENC_COMPLEX64) {
        convert<<<tiles, THREADS, 0, queue>>>((const float *)x.data, (double *)out.data, count);
    } else {
        convert<<<tiles, THREADS, 0, queue>>>((const double *)x.data, (float *)out.data, count);
    }
    return qenc_cuda_check(cudaGetLastError(), "launching cast", error);
}

constexpr int WIDEST_WORD_BYTES = 16;
/* With a stride inside rows, the neighbours in memory are often in other rows, so a tile is tall.
 */
constexpr int STRIDED_SPAN_BITS = 6;
constexpr int64_t BAD_ROW = INT64_MIN;

struct axis {
    int64_t size, stride_bytes;
};

/* A copy of rows, each of which is some axes of words: the widest unit that the layout allows. */
struct job {
    const char *from;
    void *to;
    axis rows;                     /* of the source */
    axis inner[QENC_MAX_DIMS + 1]; /* the fastest first */
    int inner_count;
    int64_t row_words, out_rows;
    const void *indices; /* NULL takes every row */
    qenc_dtype index_dtype;
    int span_bits; /* a tile is 2^span_bits words of each of its rows */
    unsigned spans;
    qenc_cuda_faults faults;
};

__device__ int64_t row_offset(const job &job, int64_t row) {
    if (!job.indices) {
        return row * job.rows.stride_bytes;
    }
    const double index = qenc_element_load(job.indices, job.index_dtype, row);
    if (index >= 0 && index < (double)job.rows.size) {
        return (int64_t)index * job.rows.stride_bytes;
    }
    qenc_cuda_fault(job.faults, 1, row);
    return BAD_ROW;
}

__device__ int64_t word_offset(const job &job, uint64_t word) {
    int64_t offset = 0;
#pragma unroll 1
    for (int i = 0; i < job.inner_count - 1; i++) {
        offset += (int64_t)(word % job.inner[i].size) * job.inner[i].stride_bytes;
        word /= job.inner[i].size;
    }
    return offset + (int64_t)word * job.inner[job.inner_count - 1].stride_bytes;
}

template <class Word>
__global__ void __launch_bounds__(THREADS) gather(const __grid_constant__ job job) {
    /* An index is read, checked and kept here, so a client that rewrites it changes nothing. */
    extern __shared__ int64_t offsets[];
    const int row_bits = TILE_BITS - job.span_bits;
    const int64_t first_row = (int64_t)(blockIdx.x / job.spans) << row_bits;
    const int64_t first_word = (int64_t)(blockIdx.x % job.spans) << job.span_bits;
    const int rows = items_before(job.out_rows, first_row, 1 << row_bits);
    for (int row = threadIdx.x; row < rows; row += THREADS) {
        offsets[row] = row_offset(job, first_row + row);
    }
    __syncthreads();

    const int64_t word = first_word + (threadIdx.x & ((1 << job.span_bits) - 1));
    if (word >= job.row_words) {
        return;
    }
    const char *from = job.from + word_offset(job, word);
    Word *to = (Word *)job.to + first_row * job.row_words + word;
    const int row_step = THREADS >> job.span_bits;
    Word loaded[LOADS_IN_FLIGHT];
#pragma unroll
    for (int i = 0, row = threadIdx.x >> job.span_bits; i < LOADS_IN_FLIGHT; i++, row += row_step) {
        loaded[i] =
            row < rows && offsets[row] != BAD_ROW ? *(const Word *)(from + offsets[row]) : Word{};
    }
#pragma unroll
    for (int i = 0, row = threadIdx.x >> job.span_bits; i < LOADS_IN_FLIGHT; i++, row += row_step) {
        if (row < rows) {
            to[row * job.row_words] = loaded[i];
        }
    }
}

/* Adds a slower axis, as part of the last one if it carries straight on from that. */
void add_axis(job *job, axis next) {
    axis &last = job->inner[job->inner_count - 1];
    if (next.stride_bytes == last.size * last.stride_bytes) {
        last.size *= next.size;
    } else if (next.size != 1) {
        job->inner[job->inner_count++] = next;
    }
}

/* Describes x in the fewest axes and the widest words, and returns the bytes in a word. */
int lay_out(job *job, const qenc_view &x) {
    const int64_t element_bytes = (int64_t)qenc_dtype_bytes(x.dtype);
    job->inner[job->inner_count++] = {element_bytes, 1};
    for (int i = x.ndim - 1; i >= (job->indices ? 1 : 0); i--) {
        add_axis(job, {x.shape[i], x.strides[i] * element_bytes});
    }
    job->rows = job->indices ? axis{x.shape[0], x.strides[0] * element_bytes}
                             : job->inner[--job->inner_count];

    uint64_t multiples = WIDEST_WORD_BYTES | (uintptr_t)job->from | (uintptr_t)job->to |
                         job->rows.stride_bytes | job->inner[0].size;
    for (int i = 1; i < job->inner_count; i++) {
        multiples |= job->inner[i].stride_bytes;
    }
    const int word_bytes = (int)(multiples & -multiples);
    job->inner[0] = {job->inner[0].size / word_bytes, word_bytes};
    if (job->inner[0].size == 1 && job->inner_count > 1) {
        memmove(job->inner, job->inner + 1, --job->inner_count * sizeof(axis));
    }
    job->row_words = 1;
    for (int i = 0; i < job->inner_count; i++) {
        job->row_words *= job->inner[i].size;
    }
    return word_bytes;
}

qenc_status run_gather(qenc_stream *stream, const qenc_task *task, qenc_error *error) {
    const qenc_view &x = task->in[0];
    job job = {};
    job.from = (const char *)x.data;
    job.to = task->out[0].data;
    job.faults = qenc_cuda_task_faults(stream, task);
    if (qenc_view_elements(&task->in[task->in_count - 1]) == 0) {
        return QENC_OK;
    }
    if (task->in_count == 2) {
        job.indices = task->in[1].data;
        job.index_dtype = task->in[1].dtype;
    } else if (qenc_view_is_packed(&x)) {
        return stream->backend->copy(stream, job.to, job.from, qenc_view_bytes(&x), error);
    }
    const int word_bytes = lay_out(&job, x);
    job.out_rows = job.indices ? task->in[1].shape[0] : job.rows.size;
    const bool tall = job.inner[0].stride_bytes != word_bytes;
    const int most_span_bits = tall && job.out_rows >= WARP ? STRIDED_SPAN_BITS : THREAD_BITS;
    job.span_bits = QENC_MIN(ceil_log2(job.row_words), most_span_bits);
    job.spans = (unsigned)QENC_MAX(pieces(job.row_words, job.span_bits), 1);

    static constexpr decltype(&gather<uint8_t>) kernels[] = {
        gather<uint8_t>, gather<uint16_t>, gather<uint32_t>, gather<uint2>, gather<uint4>};
    const int row_bits = TILE_BITS - job.span_bits;
    kernels[ceil_log2(word_bytes)]<<<pieces(job.out_rows, row_bits) * job.spans, THREADS,
                                     sizeof(int64_t) << row_bits, qenc_cuda_queue(stream)>>>(job);
    return qenc_cuda_check(cudaGetLastError(), "launching gather", error);
}

} // namespace

const qenc_kernel qenc_cuda_cast = {NULL, run_cast};
const qenc_kernel qenc_cuda_gather = {NULL, run_gather};
