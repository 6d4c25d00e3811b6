/* One pass of the layers form over the states, and how its tiles lie in them.
 *
 * A tile is 2^12 amplitudes whose indices differ in 12 bits: a run of the lowest bits, for whole
 * sectors of memory, and a group of higher ones. Each thread holds 16 of them. The bits of an index
 * are renumbered as places: the tile's own come first, and then the rest, which are the block's
 * number. With fewer than 12 qubits a tile is several rows. */
#ifndef QENC_CUDA_LAYERS_PASS_CUH
#define QENC_CUDA_LAYERS_PASS_CUH

#include "turns.cuh"

constexpr int HELD_BITS = 4;
constexpr int HELD = 1 << HELD_BITS;
constexpr int TILE_BITS = THREAD_BITS + HELD_BITS;

struct pass {
    qenc_map map;
    const char *x;
    qenc_dtype dtype;
    int64_t x_row_bytes;
    void *states;
    int64_t rows;
    qenc_cuda_faults faults;

    /* The qubits, but at least HELD_BITS, so that a thread's amplitudes are all of one row. Those
     * with a bit set beyond the qubits are never stored. */
    int places;
    int run_bits, group_low; /* the group starts at index bit group_low */
    unsigned mixed;          /* the places that this pass's Hadamards act on */

    /* Step 2r is the phase of repeat r, and step 2r + 1 the Hadamard layer after it. */
    int first_step, end_step;
    double first_scale;

    /* From step 0 only. The first Hadamard layer is also applied to this many top bits, outside
     * the tile, by summing the phases over their values. */
    int folded_bits;
};

static __device__ __forceinline__ int bit_of_place(const pass &pass, int place) {
    const int between = pass.group_low - pass.run_bits;
    return place < pass.run_bits         ? place
           : place < TILE_BITS           ? place + between
           : place < TILE_BITS + between ? place - TILE_BITS + pass.run_bits
                                         : place;
}

/* How far amplitude `index` of a tile lies from the first. */
static __device__ __forceinline__ uint32_t tile_offset(const pass &pass, uint32_t index) {
    return (index & ((1U << pass.run_bits) - 1)) | index >> pass.run_bits << pass.group_low;
}

/* The block's first amplitude, counting 2^places to a row. */
static __device__ __forceinline__ int64_t tile_start(const pass &pass) {
    const int between = pass.group_low - pass.run_bits;
    return (int64_t)(blockIdx.x & ((1U << between) - 1)) << pass.run_bits |
           (int64_t)(blockIdx.x >> between) << (TILE_BITS + between);
}

#endif
