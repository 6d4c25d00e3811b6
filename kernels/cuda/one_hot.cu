/* The one-hot form: a row is 1 at the index that its feature names, and 0 elsewhere.
 *
 * One write of the output. A block zeroes a tile, then sets the ones that fall in it while those
 * lines are still in the cache. */
#include "tiles.cuh"

namespace {

constexpr int TILE_BYTE_BITS = 15;

struct job {
    qenc_map map;
    const void *x;
    qenc_dtype dtype;
    char *out;
    int64_t rows;
    int element_byte_bits;
    bool is_double;
    qenc_cuda_faults faults;
};

/* `bytes` is a multiple of 8. */
__device__ void zero(char *tile, int bytes) {
    for (int i = threadIdx.x; i < bytes / (int)sizeof(uint4); i += THREADS) {
        ((uint4 *)tile)[i] = uint4{};
    }
    if (threadIdx.x == 0 && bytes % sizeof(uint4) != 0) {
        ((uint2 *)(tile + bytes))[-1] = uint2{};
    }
}

__global__ void __launch_bounds__(THREADS) one_hot(const __grid_constant__ job job) {
    const int row_byte_bits = job.map.qubits + job.element_byte_bits;
    const int64_t first = (int64_t)blockIdx.x << TILE_BYTE_BITS;
    const int bytes = items_before(job.rows << row_byte_bits, first, 1 << TILE_BYTE_BITS);
    const int64_t last_row = (first + bytes - 1) >> row_byte_bits;
    const auto index_of = [&](int64_t row) {
        return row <= last_row ? qenc_element_load(job.x, job.dtype, row) : 0;
    };

    int64_t row = (first >> row_byte_bits) + threadIdx.x;
    zero(job.out + first, bytes);
    double index = index_of(row);
    __syncthreads();
    for (; row <= last_row; row += THREADS, index = index_of(row)) {
        if (!qenc_one_hot_valid(&job.map, index)) {
            qenc_cuda_fault(job.faults, 0, row);
            continue;
        }
        const int64_t at = (row << row_byte_bits) + ((int64_t)index << job.element_byte_bits);
        if (at >> TILE_BYTE_BITS != blockIdx.x) {
            continue;
        }
        if (job.is_double) {
            *(double *)(job.out + at) = 1;
        } else {
            *(float *)(job.out + at) = 1;
        }
    }
}

qenc_status run(qenc_stream *stream, const qenc_task *task, qenc_error *error) {
    const qenc_view &out = task->out[0];
    const job job = {task->plan->map,
                     task->in[0].data,
                     task->in[0].dtype,
                     (char *)out.data,
                     out.shape[0],
                     ceil_log2(qenc_dtype_bytes(out.dtype)),
                     qenc_dtype_is_double(out.dtype),
                     qenc_cuda_task_faults(stream, task)};
    const int64_t tiles = pieces((int64_t)qenc_view_bytes(&out), TILE_BYTE_BITS);
    one_hot<<<tiles, THREADS, 0, qenc_cuda_queue(stream)>>>(job);
    return qenc_cuda_check(cudaGetLastError(), "launching one_hot", error);
}

} // namespace

const qenc_kernel qenc_cuda_one_hot = {NULL, run};
