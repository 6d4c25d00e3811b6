/* The tiles that fit a GPU's shared memory. Compiled as both C and CUDA, so that a machine without
 * a GPU can check them. */
#ifndef QENC_GPU_TILES_H
#define QENC_GPU_TILES_H

#include "circuit/stage.h"

/* A thread of a double-precision gradient needs all the registers that it can have. */
#define QENC_GPU_MOST_TILE_BITS(is_double, is_gradient)                                            \
    (QENC_STAGE_BITS + QENC_STAGE_THREAD_BITS - ((is_double) && (is_gradient)))

static inline int qenc_gpu_bank_bits(bool is_double) {
    return __builtin_ctz(QENC_STAGE_BANKS_BYTES / (is_double ? 16 : 8));
}

/* A block holds a tile of the state and, for a gradient, one of its adjoint. */
static inline qenc_target qenc_gpu_circuit_target(uint64_t block_shared_bytes, bool is_double,
                                                  bool is_gradient) {
    const int amplitude_bits = is_double ? 4 : 3;
    int whole_bits = QENC_GPU_MOST_TILE_BITS(is_double, is_gradient);
    while (UINT64_C(1) << (whole_bits + amplitude_bits + is_gradient) > block_shared_bytes) {
        whole_bits--;
    }
    /* Smaller tiles let several blocks share a multiprocessor, so that some compute while others
     * wait for memory. */
    const int bank_bits = qenc_gpu_bank_bits(is_double);
    const qenc_target target = {whole_bits, QENC_MIN(whole_bits, is_double ? 11 : 12),
                                bank_bits - 1, bank_bits, true};
    return target;
}

#endif
