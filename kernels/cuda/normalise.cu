/* The normalise form, out = pad(x) / |pad(x)|, and inv_norm, out = 1 / |x|.
 *
 * Where a row fits in a block, in a cluster of them, or as normalise_held.cuh has it, the input is
 * read once and the output written once. A longer row is read twice: once for the sums of its
 * slices, and again to scale it. */
#include "normalise_held.cuh"

namespace {

constexpr int CLUSTER_TILE_BYTE_BITS = 16;
constexpr int CLUSTER_BITS = 3;
constexpr int CONCLUDE_THREADS = 1024;

/* Adds up the slices that a cluster's blocks hold. No block may exit before leave_cluster. */
__device__ squares sum_cluster(squares sum, int slices) {
#if __CUDA_ARCH__ >= 900
    __shared__ squares of_block;
    if (threadIdx.x == 0) {
        of_block = sum;
    }
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
    if (threadIdx.x < WARP) {
        const int rank = threadIdx.x & (slices - 1);
        sum =
            seats_sum<double>(*(const squares *)__cluster_map_shared_rank(&of_block, rank), slices);
    }
    __cluster_barrier_arrive();
#endif
    return sum;
}

__device__ void leave_cluster() {
#if __CUDA_ARCH__ >= 900
    __cluster_barrier_wait();
#endif
}

template <class Real> __device__ void store_inv_norm(const job &job, int64_t row, reciprocal r) {
    const Real value = (Real)(r.shift * r.inverse);
    ((Real *)job.out)[row] = value;
    if (!(value > 0 && isfinite(value))) {
        qenc_cuda_fault(job.faults, 0, row);
    }
}

__device__ void store_reciprocal(const job &job, int64_t row, squares sum) {
    const reciprocal result = conclude(job, row, sum);
    if (job.norm_dtype == QENC_FLOAT32) {
        store_inv_norm<float>(job, row, result);
    } else if (job.norm_dtype == QENC_FLOAT64) {
        store_inv_norm<double>(job, row, result);
    } else {
        job.of_row[row] = result;
    }
}

/* Writes a tile of states. The norms come from job.of_row if that is set, and otherwise from the
 * tile itself, with the rest of its cluster. */
template <class Number, class Real>
__global__ void __launch_bounds__(THREADS) scale_tiles(const job job, const tiling cut) {
    /* A second read starts where the first ended, with what is still in the cache. */
    const tile tile = locate(job, cut, job.of_row ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
    const bool clustered = !job.of_row && cut.slices > 1;
    Number *staged = staged_numbers<Number>(cut);
    if (job.of_row && (int)threadIdx.x < tile.rows) {
        of_tile_row[threadIdx.x] = job.of_row[tile.first_row + threadIdx.x];
    }
    stage(job, tile, staged);
    if (!job.of_row) {
        const row_sum mine = sum_rows(cut, tile, staged);
        const squares sum = clustered ? sum_cluster(mine.sum, cut.slices) : mine.sum;
        if (mine.row >= 0) {
            of_tile_row[mine.row] = conclude(job, tile.first_row + mine.row, sum);
        }
        __syncthreads();
    }
    write_tile<Real>(job, cut, tile, staged);
    if (clustered) {
        leave_cluster();
    }
}

template <class Number>
__global__ void __launch_bounds__(THREADS) sum_tiles(const job job, const tiling cut) {
    const tile tile = locate(job, cut, blockIdx.x);
    Number *staged = staged_numbers<Number>(cut);
    stage(job, tile, staged);
    const row_sum mine = sum_rows(cut, tile, staged);
    if (mine.row >= 0 && cut.slices > 1) {
        job.of_slice[blockIdx.x] = mine.sum;
    } else if (mine.row >= 0) {
        store_reciprocal(job, tile.first_row + mine.row, mine.sum);
    }
}

__global__ void __launch_bounds__(CONCLUDE_THREADS) sum_slices(const job job, unsigned slices) {
    const squares sum = add_slices(job, blockIdx.x, slices);
    if (threadIdx.x == 0) {
        store_reciprocal(job, blockIdx.x, sum);
    }
}

int number_byte_bits(qenc_dtype dtype) {
    return ceil_log2(fits_float(dtype) ? sizeof(float) : sizeof(double));
}

tiling cut_rows(qenc_dtype dtype, int64_t slots, int tile_byte_bits) {
    const int tile_bits = tile_byte_bits - number_byte_bits(dtype);
    const int length_bits = ceil_log2(slots);
    const int slice_bits = QENC_MIN(length_bits, tile_bits);
    return {length_bits, QENC_MIN(tile_bits - slice_bits, THREAD_BITS), slice_bits,
            (unsigned)pieces(slots, slice_bits)};
}

template <class Number>
cudaLaunchConfig_t configure(const job &job, const tiling &cut, const qenc_stream *stream) {
    cudaLaunchConfig_t config = {};
    config.gridDim = (unsigned)(pieces(job.rows, cut.row_bits) * cut.slices);
    config.blockDim = THREADS;
    config.dynamicSmemBytes = (sizeof(reciprocal) << cut.row_bits) +
                              sizeof(Number) * spaced<Number>(1 << (cut.row_bits + cut.slice_bits));
    config.stream = qenc_cuda_queue(stream);
    return config;
}

template <class Number> void launch_sums(const job &job, const qenc_stream *stream) {
    const tiling cut = cut_rows(job.dtype, job.numbers, TILE_BYTE_BITS);
    const cudaLaunchConfig_t config = configure<Number>(job, cut, stream);
    cudaLaunchKernelEx(&config, sum_tiles<Number>, job, cut);
    if (cut.slices > 1) {
        const int threads = QENC_MAX(WARP, QENC_MIN(CONCLUDE_THREADS, 1 << ceil_log2(cut.slices)));
        sum_slices<<<job.rows, threads, 0, config.stream>>>(job, cut.slices);
    }
}

/* How to cut states so that a block or a cluster holds each row, if that can be done. */
bool cut_on_chip(const qenc_cuda_backend *device, qenc_dtype dtype, int64_t slots, tiling *cut) {
    *cut = cut_rows(dtype, slots, TILE_BYTE_BITS);
    if (cut->slices == 1 || !device->has_clusters) {
        return cut->slices == 1;
    }
    const int tile_byte_bits = cut->length_bits + number_byte_bits(dtype) - CLUSTER_BITS;
    /* With its gaps and the rows' reciprocals, a tile takes less than an eighth more. */
    if (tile_byte_bits > CLUSTER_TILE_BYTE_BITS ||
        (UINT64_C(9) << tile_byte_bits) / 8 > device->base.traits.block_shared_bytes) {
        return false;
    }
    *cut = cut_rows(dtype, slots, QENC_MAX(tile_byte_bits, TILE_BYTE_BITS));
    return true;
}

int64_t numbers_in(qenc_dtype dtype, int64_t elements) {
    return qenc_dtype_is_complex(dtype) ? 2 * elements : elements;
}

template <class Number, class Real>
void launch_normalise(job job, int64_t slots, const qenc_stream *stream) {
    tiling cut;
    const bool on_chip = cut_on_chip(qenc_cuda_device(stream), job.dtype, slots, &cut);
    cudaLaunchConfig_t config = configure<Number>(job, cut, stream);
    cudaLaunchAttribute cluster = {};
    if (on_chip) {
        job.of_row = NULL;
        cluster.id = cudaLaunchAttributeClusterDimension;
        cluster.val.clusterDim = {cut.slices, 1, 1};
        config.attrs = &cluster;
        config.numAttrs = cut.slices > 1;
        qenc_cuda_allow_shared<scale_tiles<Number, Real>>(stream);
    } else if (launch_held<Number, Real>(job, cut, config, qenc_cuda_device(stream))) {
        return;
    } else {
        launch_sums<Number>(job, stream);
    }
    cudaLaunchKernelEx(&config, scale_tiles<Number, Real>, job, cut);
}

job describe(const qenc_stream *stream, const qenc_task *task) {
    const qenc_view &x = task->in[0];
    job job = {};
    job.x = x.data;
    job.dtype = x.dtype;
    job.rows = task->out[0].shape[0];
    if (task->in_count == 2) {
        job.indices = task->in[1].data;
        job.index_dtype = task->in[1].dtype;
        job.source_rows = x.shape[0];
    }
    job.numbers = numbers_in(x.dtype, x.shape[1]);
    job.out = task->out[0].data;
    job.of_row = (reciprocal *)task->scratch;
    job.of_slice = task->scratch ? (squares *)(job.of_row + job.rows) : NULL;
    job.faults = qenc_cuda_task_faults(stream, task);
    return job;
}

uint64_t scratch_bytes(qenc_dtype dtype, int64_t rows, int64_t width) {
    const tiling cut = cut_rows(dtype, numbers_in(dtype, width), TILE_BYTE_BITS);
    return rows * (sizeof(reciprocal) + cut.slices * sizeof(squares)) +
           holding_bytes(rows, cut.slices);
}

/* The map does not say what dtype x has, so this allows for the one that needs most. */
void size_up_normalise(qenc_backend *, const qenc_plan *plan, int64_t rows, uint64_t,
                       qenc_needs *needs) {
    const int64_t slots = numbers_in(QENC_COMPLEX128, INT64_C(1) << plan->map.qubits);
    if (cut_rows(QENC_COMPLEX128, slots, TILE_BYTE_BITS).slices > 1) {
        needs->scratch_bytes = scratch_bytes(QENC_COMPLEX128, rows, plan->map.width);
    }
}

qenc_status run_normalise(qenc_stream *stream, const qenc_task *task, qenc_error *error) {
    const qenc_map &map = task->plan->map;
    const qenc_dtype dtype = task->out[0].dtype;
    const int64_t length = INT64_C(1) << map.qubits;
    job job = describe(stream, task);
    job.pad = map.pad;
    job.pad_count = map.pad == 0 ? 0 : (double)(length - task->in[0].shape[1]);
    job.widens = qenc_dtype_is_complex(dtype) && !qenc_dtype_is_complex(job.dtype);
    static constexpr decltype(&launch_normalise<float, float>) launchers[2][2] = {
        {launch_normalise<double, float>, launch_normalise<double, double>},
        {launch_normalise<float, float>, launch_normalise<float, double>}};
    launchers[fits_float(job.dtype)][qenc_dtype_is_double(dtype)](
        job, numbers_in(job.dtype, length), stream);
    return qenc_cuda_check(cudaGetLastError(), "launching normalise", error);
}

void size_up_inv_norm(qenc_backend *, const qenc_plan *plan, int64_t rows, uint64_t,
                      qenc_needs *needs) {
    const qenc_view &x = plan->operands[0];
    if (cut_rows(x.dtype, numbers_in(x.dtype, x.shape[1]), TILE_BYTE_BITS).slices > 1) {
        needs->scratch_bytes = scratch_bytes(x.dtype, rows, x.shape[1]);
    }
}

qenc_status run_inv_norm(qenc_stream *stream, const qenc_task *task, qenc_error *error) {
    job job = describe(stream, task);
    job.norm_dtype = task->out[0].dtype;
    (fits_float(job.dtype) ? launch_sums<float> : launch_sums<double>)(job, stream);
    return qenc_cuda_check(cudaGetLastError(), "launching inv_norm", error);
}

} // namespace

/* Only where a tile holds no more than one row, which is also where gathering first would cost
 * most. */
bool qenc_cuda_follows_indices(const qenc_plan *plan) {
    const qenc_view &x = plan->operands[0];
    return plan->kernel == QENC_KERNEL_NORMALISE &&
           cut_rows(x.dtype, numbers_in(x.dtype, x.shape[1]), TILE_BYTE_BITS).row_bits == 0;
}

const qenc_kernel qenc_cuda_normalise = {size_up_normalise, run_normalise};
const qenc_kernel qenc_cuda_inv_norm = {size_up_inv_norm, run_inv_norm};
