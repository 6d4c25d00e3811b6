/* For blocks of one launch that hand rows over to each other.
 *
 * A block's work is chosen by a ticket, which it takes as it starts. So whoever has an earlier
 * ticket has started, and may be waited for whatever else the GPU runs. A later one may not. */
#ifndef QENC_CUDA_TICKETS_CUH
#define QENC_CUDA_TICKETS_CUH

#include "tiles.cuh"

/* All of them start at zero. */
struct tally {
    unsigned *counts; /* of tickets taken, and then of each row's hand-overs */

    static constexpr int64_t counts_for(int64_t rows) {
        return 1 + rows;
    }

    /* For the whole block. */
    __device__ unsigned take_ticket() const {
        __shared__ unsigned ticket;
        if (threadIdx.x == 0) {
            ticket = atomicAdd(counts, 1);
        }
        __syncthreads();
        return ticket;
    }

    /* For one thread, after a barrier if others wrote too. */
    __device__ void hand_over(int64_t row) const {
        asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(counts + 1 + row) : "memory");
    }

    /* For one thread, before a barrier if others read too. */
    __device__ void await(int64_t row, unsigned count) const {
        unsigned seen;
        do {
            asm volatile("ld.acquire.gpu.global.u32 %0, [%1];"
                         : "=r"(seen)
                         : "l"(counts + 1 + row)
                         : "memory");
        } while (seen < count);
    }
};

#endif
