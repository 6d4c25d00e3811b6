/* The one-hot form: a row is 1 at the index that its feature names, and 0 elsewhere.
 *
 * One write of the output. A block marks the ones of its tile in a bitmap, then writes the tile. */
#include "bursts.cuh"

namespace {

/* A one differs from a zero in a single 32-bit word: a float's only one, or a double's second. */
constexpr uint32_t FLOAT_ONE = 0x3f800000, DOUBLE_ONE = 0x3ff00000;
constexpr int TILE_WORD_BITS = THREAD_BITS + 5; /* each thread clears 32 bits of the bitmap */

struct job {
    qenc_map map;
    burst_input x;
    int64_t rows;
    uint32_t *out;
    int element_word_bits;
    bool is_double;
    qenc_cuda_faults faults;
};

__device__ void mark_ones(const job &job, int64_t first_row, int64_t last_row, uint32_t *bitmap) {
    for (int64_t row = first_row + threadIdx.x; row <= last_row; row += THREADS) {
        const double index = qenc_element_load(job.x.data, job.x.dtype, row);
        if (!qenc_one_hot_valid(&job.map, index)) {
            qenc_cuda_fault(job.faults, 0, row);
            continue;
        }
        const int64_t element = (row << job.map.qubits) + (int64_t)index;
        const int64_t word = (element << job.element_word_bits) + job.is_double;
        if (word >> TILE_WORD_BITS == blockIdx.x) {
            atomicOr(&bitmap[word / 32 % THREADS], 1U << word % 32);
        }
    }
}

__global__ void __launch_bounds__(THREADS) one_hot(const __grid_constant__ job job) {
    __shared__ uint32_t bitmap[THREADS];
    const int row_word_bits = job.map.qubits + job.element_word_bits;
    const int64_t first = (int64_t)blockIdx.x << TILE_WORD_BITS;
    const unsigned words = items_before(job.rows << row_word_bits, first, 1 << TILE_WORD_BITS);
    prefetch(job.x);
    bitmap[threadIdx.x] = 0;
    __syncthreads();
    mark_ones(job, first >> row_word_bits, (first + words - 1) >> row_word_bits, bitmap);
    __syncthreads();

    const uint32_t one = job.is_double ? DOUBLE_ONE : FLOAT_ONE;
#pragma unroll 4
    for (unsigned i = 4 * threadIdx.x; i < words; i += 4 * THREADS) {
        const uint32_t marks = bitmap[i / 32] >> i % 32;
        const uint4 four = {marks & 1 ? one : 0, marks & 2 ? one : 0, marks & 4 ? one : 0,
                            marks & 8 ? one : 0};
        if (i + 4 <= words) {
            stream_out(job.out + first + i, four);
        } else {
            stream_out(job.out + first + i, uint2{four.x, four.y}); /* a row of two floats */
        }
    }
}

qenc_status run(qenc_stream *stream, const qenc_task *task, qenc_error *error) {
    const qenc_view &out = task->out[0];
    job job = {};
    job.map = task->plan->map;
    job.rows = out.shape[0];
    job.out = (uint32_t *)out.data;
    job.element_word_bits = ceil_log2(qenc_dtype_bytes(out.dtype) / sizeof(uint32_t));
    job.is_double = qenc_dtype_is_double(out.dtype);
    job.faults = qenc_cuda_task_faults(stream, task);
    const int64_t tiles = pieces(qenc_view_elements(&out) << job.element_word_bits, TILE_WORD_BITS);
    job.x = plan_bursts(task->in[0], tiles);
    one_hot<<<tiles, THREADS, 0, qenc_cuda_queue(stream)>>>(job);
    return qenc_cuda_check(cudaGetLastError(), "launching one_hot", error);
}

} // namespace

const qenc_kernel qenc_cuda_one_hot = {NULL, run};
