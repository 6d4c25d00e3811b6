/* What a block does to one tile of rows that are being normalised.
 *
 * Rows count in real numbers, two to a complex element. A block stages a tile of them in shared
 * memory: some whole rows, or a slice of one. */
#ifndef QENC_CUDA_NORMALISE_TILE_CUH
#define QENC_CUDA_NORMALISE_TILE_CUH

#include "bursts.cuh"
#include "squares.cuh"

#include <cuda_pipeline_primitives.h>

namespace {

constexpr int TILE_BYTE_BITS = 15;
constexpr int LOADS_IN_FLIGHT = 8; /* per thread */
constexpr int LINE_BYTES = 128;

/* How a pass cuts rows of 2^length_bits slots into tiles. */
struct tiling {
    int length_bits;
    int row_bits, slice_bits; /* a tile is 2^row_bits rows by 2^slice_bits slots */
    unsigned slices;          /* in a row */
};

struct job {
    const void *x;
    qenc_dtype dtype;
    int64_t rows, numbers; /* numbers in a row of x */
    const void *indices;   /* if set, row r is row indices[r] of the source_rows that x has */
    qenc_dtype index_dtype;
    int64_t source_rows;
    double pad, pad_count;
    void *out;
    bool widens;           /* a real x gives complex states */
    qenc_dtype norm_dtype; /* set for inv_norm alone */
    reciprocal *of_row;    /* scratch, for long rows */
    squares *of_slice;
    qenc_cuda_faults faults;
};

struct tile {
    int64_t first_row, first_slot;
    int rows;
    int numbers; /* of x, in each of its rows */
};

__device__ tile locate(const job &job, const tiling &cut, unsigned block) {
    const int64_t first_row = (int64_t)(block / cut.slices) << cut.row_bits;
    const int64_t first_slot = (int64_t)(block % cut.slices) << cut.slice_bits;
    return {first_row, first_slot, items_before(job.rows, first_row, 1 << cut.row_bits),
            items_before(job.numbers, first_slot, 1 << cut.slice_bits)};
}

/* A gap after every line keeps threads that sum different rows on different banks. */
template <class Number> __host__ __device__ constexpr unsigned spaced(unsigned index) {
    return index + index / (LINE_BYTES / sizeof(Number));
}

extern __shared__ reciprocal of_tile_row[];

template <class Number> __device__ Number *staged_numbers(const tiling &cut) {
    return (Number *)(of_tile_row + (1 << cut.row_bits));
}

struct float16 {
    uint16_t bits;
    __device__ explicit operator float() const {
        return qenc_half_to_float(bits);
    }
};

template <class Source, class Number>
__device__ void stage_from(const void *x, int64_t first, int count, Number *staged) {
    const Source *from = (const Source *)x + first + threadIdx.x;
    Number *to = staged + spaced<Number>(threadIdx.x);
    for (int left = count - (int)threadIdx.x; left > 0; left -= LOADS_IN_FLIGHT * THREADS) {
        Source loaded[LOADS_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; i++) {
            loaded[i] = i * THREADS < left ? from[i * THREADS] : Source{};
        }
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; i++) {
            if (i * THREADS < left) {
                to[spaced<Number>(i * THREADS)] = (Number)loaded[i];
            }
        }
        from += LOADS_IN_FLIGHT * THREADS;
        to += spaced<Number>(LOADS_IN_FLIGHT * THREADS);
    }
}

/* Numbers that need no conversion pass through no register, so a whole tile can be in flight. */
template <class Number>
__device__ void stage_as_is(const void *x, int64_t first, int count, Number *staged) {
    const Number *from = (const Number *)x + first;
    /* Start before the tile, so that each warp reads whole lines whatever the row's width. */
    int i = (int)threadIdx.x - (int)((uintptr_t)from % LINE_BYTES / sizeof(Number));
    i += i < 0 ? THREADS : 0;
#pragma unroll 8
    for (Number *to = staged + spaced<Number>(i); i < count; i += THREADS) {
        __pipeline_memcpy_async(to, from + i, sizeof(Number));
        to += spaced<Number>(THREADS);
    }
    __pipeline_commit();
    __pipeline_wait_prior(0);
}

bool fits_float(qenc_dtype dtype) {
    return qenc_dtype_bytes(dtype) <= 2 || dtype == QENC_FLOAT32 || dtype == QENC_COMPLEX64;
}

/* A client may still be writing the index, so each reader checks what it has read. */
__device__ int64_t source_row(const job &job, int64_t row) {
    if (!job.indices) {
        return row;
    }
    const double index = qenc_element_load(job.indices, job.index_dtype, row);
    if (index >= 0 && index < (double)job.source_rows) {
        return (int64_t)index;
    }
    if (threadIdx.x == 0) {
        qenc_cuda_fault(job.faults, 1, row);
    }
    return 0;
}

/* Number is float for the dtypes that fit in one, and double for the others. */
template <class Number> __device__ void stage(const job &job, const tile &tile, Number *staged) {
    const int64_t first = source_row(job, tile.first_row) * job.numbers + tile.first_slot;
    const int count = tile.rows * tile.numbers;
    if constexpr (sizeof(Number) == sizeof(float)) {
        switch (job.dtype) {
        case QENC_INT8:
            stage_from<int8_t>(job.x, first, count, staged);
            break;
        case QENC_UINT8:
            stage_from<uint8_t>(job.x, first, count, staged);
            break;
        case QENC_INT16:
            stage_from<int16_t>(job.x, first, count, staged);
            break;
        case QENC_UINT16:
            stage_from<uint16_t>(job.x, first, count, staged);
            break;
        case QENC_FLOAT16:
            stage_from<float16>(job.x, first, count, staged);
            break;
        default:
            stage_as_is(job.x, first, count, staged);
        }
    } else {
        switch (job.dtype) {
        case QENC_INT32:
            stage_from<int32_t>(job.x, first, count, staged);
            break;
        case QENC_UINT32:
            stage_from<uint32_t>(job.x, first, count, staged);
            break;
        case QENC_INT64:
            stage_from<int64_t>(job.x, first, count, staged);
            break;
        case QENC_UINT64:
            stage_from<uint64_t>(job.x, first, count, staged);
            break;
        default:
            stage_as_is(job.x, first, count, staged);
        }
    }
    __syncthreads();
}

/* The block's threads share a tile's rows evenly. The first of each row's gets its sum. */
struct row_sum {
    squares sum;
    int row; /* of the tile; -1 in the other threads */
};

template <class Number>
__device__ row_sum sum_rows(const tiling &cut, const tile &tile, const Number *staged) {
    const int threads = THREADS >> cut.row_bits;
    const int row = threadIdx.x >> (THREAD_BITS - cut.row_bits);
    const int place = threadIdx.x & (threads - 1);
    const int end = row < tile.rows ? (row + 1) * tile.numbers : 0;
    squares sum = {};
#pragma unroll 4
    for (int i = row * tile.numbers + place; i < end; i += threads) {
        add_square(sum, staged[spaced<Number>(i)]);
    }
    sum = threads_sum<Number>(sum, threads);
    return {completed<Number>(sum), place == 0 && row < tile.rows ? row : -1};
}

/* From the sum over a whole row of x to the reciprocal of its padded norm. */
__device__ reciprocal conclude(const job &job, int64_t row, squares sum) {
    if (job.pad_count > 0) {
        squares pad = {};
        add_square(pad, job.pad);
        sum = sum + squares{pad.raised * job.pad_count, pad.plain * job.pad_count,
                            pad.lowered * job.pad_count};
    }
    const reciprocal result = reciprocal_norm(sum);
    if (!(result.inverse > 0 && isfinite(result.inverse))) {
        qenc_cuda_fault(job.faults, 0, row);
    }
    return result;
}

/* For the whole block. Its first thread gets the sum. */
__device__ squares add_slices(const job &job, int64_t row, unsigned slices) {
    const squares *of_slice = job.of_slice + row * slices;
    squares sum = {};
#pragma unroll 4
    for (unsigned i = threadIdx.x; i < slices; i += blockDim.x) {
        sum = sum + of_slice[i];
    }
    return threads_sum<double>(sum, blockDim.x);
}

/* Slot is what one number becomes in the output: a Real, or an amplitude of them. With STREAMS, the
 * output is the first to leave the cache. */
template <class Slot, class Real, bool STREAMS, class Number>
__device__ void write_slots(const job &job, const tiling &cut, const tile &tile,
                            const Number *staged) {
    Slot *out = (Slot *)job.out + (tile.first_row << cut.length_bits) + tile.first_slot;
    /* A thread's slots are all even or all odd, and the pad's imaginary part is 0. */
    const double pad = qenc_dtype_is_complex(job.dtype) && threadIdx.x % 2 ? 0 : job.pad;
#pragma unroll 4
    for (int i = threadIdx.x; i < tile.rows << cut.slice_bits; i += THREADS) {
        const int row = i >> cut.slice_bits;
        const int column = i & ((1 << cut.slice_bits) - 1);
        const double x =
            column < tile.numbers ? staged[spaced<Number>(row * tile.numbers + column)] : pad;
        const reciprocal r = of_tile_row[row];
        const Real value = (Real)(x * r.shift * r.inverse);
        if constexpr (STREAMS && sizeof(Slot) == sizeof(Real)) {
            __stcs(out + i, value);
        } else if constexpr (STREAMS) {
            stream_out(out + i, Slot{value, 0});
        } else if constexpr (sizeof(Slot) == sizeof(Real)) {
            out[i] = value;
        } else {
            out[i] = {value, 0};
        }
    }
}

template <class Real, bool STREAMS = false, class Number>
__device__ void write_tile(const job &job, const tiling &cut, const tile &tile,
                           const Number *staged) {
    if (job.widens) {
        write_slots<amplitude<Real>, Real, STREAMS>(job, cut, tile, staged);
    } else {
        write_slots<Real, Real, STREAMS>(job, cut, tile, staged);
    }
}

} // namespace

#endif
