/* One pass of the layers form over the states, and how its tiles lie in them.
 *
 * A tile is 2^12 amplitudes whose indices differ in 12 bits: a run of the lowest bits, for whole
 * sectors of memory, and a group of higher ones. Each thread holds 16 of them. The bits of an index
 * are renumbered as places: the tile's own come first, and then the rest, which are the low bits of
 * the tile's number. With fewer than 12 qubits a tile is several rows. */
#ifndef QENC_CUDA_LAYERS_PASS_CUH
#define QENC_CUDA_LAYERS_PASS_CUH

#include "turns.cuh"

constexpr int HELD_BITS = 4;
constexpr int HELD = 1 << HELD_BITS;
constexpr int TILE_BITS = THREAD_BITS + HELD_BITS;

/* A layout says which four places a thread holds, by the lowest of them. */
constexpr int LOW = 0, MIDDLE = HELD_BITS, HIGH = 2 * HELD_BITS;

template <class Real> using held = amplitude<Real>[HELD];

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
    /* Phases are applied in this layout, and number a tile's places as it does: first those that a
     * thread holds, then the bits of the thread's number. */
    int phase_layout;
    uint8_t qubit_at[QENC_MAX_QUBITS];
    int run_bits, group_low; /* the group starts at index bit group_low */
    unsigned mixed;          /* the places that this pass's Hadamards act on */

    unsigned tiles;
    int row_bits;   /* a tile has 2^row_bits rows */
    int batch_bits; /* a block works through 2^batch_bits tiles, to share the wait for their tables
                     */

    /* Step 2r is the phase of repeat r, and step 2r + 1 the Hadamard layer after it. */
    int first_step, end_step;
    double first_scale;

    /* From step 0 only. Step 1 is also applied to this many top places, outside the tile, by
     * summing the phase over their values. */
    int folded_bits;
    /* Whether tiles 2t and 2t + 1, which differ in the lowest folded place, share those sums. */
    bool has_twins;

    __host__ __device__ bool has_phase() const {
        return first_step == 0 || end_step > first_step + 1;
    }
};

/* The tile's first amplitude, counting 2^places to a row. */
static __device__ __forceinline__ int64_t tile_start(const pass &pass, unsigned tile) {
    const int between = pass.group_low - pass.run_bits;
    return (int64_t)(tile & ((1U << between) - 1)) << pass.run_bits | (int64_t)(tile >> between)
                                                                          << (TILE_BITS + between);
}

/* How far amplitude `index` of a tile lies from the first. */
static __device__ __forceinline__ uint32_t tile_offset(const pass &pass, uint32_t index) {
    return (index & ((1U << pass.run_bits) - 1)) | index >> pass.run_bits << pass.group_low;
}

/* Bit p is the value of place p in the tile's first amplitude. */
static __device__ __forceinline__ uint32_t tile_places(const pass &pass, unsigned tile) {
    return tile << TILE_BITS & ~0U >> (32 - pass.places);
}

#endif
