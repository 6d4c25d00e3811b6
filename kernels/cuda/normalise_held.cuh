/* Normalises rows that are too long for a cluster, in one launch that reads them from memory once.
 * Between its sum and its scaling, half of a row stays in its blocks' shared memory, and half in
 * the cache. */
#ifndef QENC_CUDA_NORMALISE_HELD_CUH
#define QENC_CUDA_NORMALISE_HELD_CUH

#include "normalise_tile.cuh"
#include "tickets.cuh"

namespace {

constexpr unsigned LEAST_HELD = 32; /* a row of no more slices is held whole */
constexpr int MOST_LOOKS = 512;     /* for a row's norm: some hundreds of microseconds */

/* A long row takes a ticket for each slice, and then another for each that was let go. */
struct long_rows {
    tally handed;
    unsigned filled;                   /* a row's slices that have numbers of x */
    unsigned let_go;                   /* the first of those, which are read again from the cache */
    unsigned *dropped_count, *dropped; /* the tiles whose blocks gave up waiting */
};

/* Neither half of a published reciprocal is zero, so each tells by itself that it has come. */
__device__ void publish(reciprocal *to, reciprocal r) {
    volatile reciprocal *shown = to;
    shown->shift = r.shift;
    shown->inverse = r.inverse == 0 ? NAN : r.inverse;
}

__device__ bool look_for(const reciprocal *from, reciprocal *r) {
    const volatile reciprocal *shown = from;
    *r = {shown->shift, shown->inverse};
    return r->shift != 0 && r->inverse != 0;
}

/* Each block sums a slice, and the one with the row's last finds the norm. The others hold their
 * slices until then. So they wait for later tickets, which may have no room to start, and in time
 * they give up. */
template <class Number, class Real>
__global__ void __launch_bounds__(THREADS)
    hold_tiles(const job job, const tiling cut, const long_rows rows) {
    const unsigned ticket = rows.handed.take_ticket(), row_tickets = cut.slices + rows.let_go;
    const unsigned row = ticket / row_tickets, turn = ticket % row_tickets;
    /* A second read starts where the first ended, with what is still in the cache. */
    const unsigned slice = turn < rows.filled                 ? turn
                           : turn < rows.filled + rows.let_go ? rows.filled + rows.let_go - 1 - turn
                                                              : turn - rows.let_go;
    const tile tile = locate(job, cut, row * cut.slices + slice);
    Number *staged = staged_numbers<Number>(cut);
    stage(job, tile, staged);
    if (turn < rows.filled) {
        const row_sum mine = sum_rows(cut, tile, staged);
        if (threadIdx.x == 0) {
            job.of_slice[(int64_t)row * rows.filled + slice] = mine.sum;
            rows.handed.hand_over(row);
        }
    }
    if (turn < rows.let_go) {
        return;
    }
    if (turn == rows.filled - 1) {
        if (threadIdx.x == 0) {
            rows.handed.await(row, rows.filled);
        }
        __syncthreads();
        const squares sum = add_slices(job, row, rows.filled);
        if (threadIdx.x == 0) {
            publish(&job.of_row[row], conclude(job, row, sum));
        }
    }
    bool has_norm = false;
    if (threadIdx.x == 0) {
        for (int looks = 0; !has_norm && (looks < MOST_LOOKS || turn >= rows.filled);
             looks += looks < MOST_LOOKS) {
            has_norm = look_for(&job.of_row[row], of_tile_row);
        }
        if (!has_norm) {
            rows.dropped[atomicAdd(rows.dropped_count, 1)] = row * cut.slices + slice;
        }
    }
    if (__syncthreads_or(has_norm)) {
        write_tile<Real, true>(job, cut, tile, staged);
    }
}

/* Usually there are none. */
template <class Number, class Real>
__global__ void __launch_bounds__(THREADS)
    scale_dropped(const job job, const tiling cut, const long_rows rows) {
    const unsigned count = *rows.dropped_count;
    Number *staged = staged_numbers<Number>(cut);
    for (unsigned i = blockIdx.x; i < count; i += gridDim.x) {
        const tile tile = locate(job, cut, rows.dropped[i]);
        if (threadIdx.x == 0) {
            of_tile_row[0] = job.of_row[tile.first_row];
        }
        stage(job, tile, staged);
        write_tile<Real>(job, cut, tile, staged);
        __syncthreads();
    }
}

/* What follows the rows' reciprocals and their slices' sums in the scratch. */
uint64_t holding_bytes(int64_t rows, unsigned filled) {
    return (rows * filled + 1 + tally::counts_for(rows)) * sizeof(unsigned);
}

/* Launches nothing, and says so, unless the chip can hold three rows: so that some are read or
 * written while another's norm is found. */
template <class Number, class Real>
bool launch_held(const job &job, const tiling &cut, cudaLaunchConfig_t config,
                 const qenc_cuda_backend *device) {
    const unsigned filled = (unsigned)pieces(job.numbers, cut.slice_bits);
    const unsigned held = QENC_MIN(QENC_MAX(filled / 2, LEAST_HELD), filled);
    int resident = 0;
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, hold_tiles<Number, Real>, THREADS,
                                                  config.dynamicSmemBytes);
    if (3 * held > (unsigned)(resident * device->multiprocessors)) {
        return false;
    }
    unsigned *dropped = (unsigned *)(job.of_slice + job.rows * filled);
    unsigned *counts = dropped + job.rows * filled;
    const long_rows rows = {{counts + 1}, filled, filled - held, counts, dropped};
    cudaMemsetAsync(job.of_row, 0,
                    (char *)dropped - (char *)job.of_row + holding_bytes(job.rows, filled),
                    config.stream);
    config.gridDim = (unsigned)job.rows * (cut.slices + rows.let_go);
    cudaLaunchKernelEx(&config, hold_tiles<Number, Real>, job, cut, rows);
    config.gridDim = device->multiprocessors;
    cudaLaunchKernelEx(&config, scale_dropped<Number, Real>, job, cut, rows);
    return true;
}

} // namespace

#endif
