/* For kernels that read little and write much. Memory loses time at each turn from writing to
 * reading, so a few blocks fetch the input of many later ones into the cache in one burst, and the
 * output is marked to leave the cache first. */
#ifndef QENC_CUDA_BURSTS_CUH
#define QENC_CUDA_BURSTS_CUH

#include "tiles.cuh"

#include <type_traits>

/* An input that a grid's blocks read evenly and in order. */
struct burst_input {
    const char *data;
    qenc_dtype dtype;
    int64_t bytes, burst_bytes;
    int block_bits; /* a burst serves 2^block_bits blocks */
};

static inline burst_input plan_bursts(const qenc_view &x, int64_t blocks) {
    constexpr int BURST_BYTE_BITS = 21, MOST_BLOCK_BITS = 12;
    const int64_t bytes = (int64_t)qenc_view_bytes(&x);
    const int block_bits = QENC_MIN(BURST_BYTE_BITS - ceil_log2(bytes / blocks), MOST_BLOCK_BITS);
    return {(const char *)x.data, x.dtype, bytes, (bytes << block_bits) / blocks, block_bits};
}

/* The first eighth of a burst's blocks fetch for its second half and the next burst's first. */
static __device__ __forceinline__ void prefetch(const burst_input &x) {
    const unsigned rank = blockIdx.x & ((1U << x.block_bits) - 1);
    const unsigned fetchers = (1U << x.block_bits) / 8;
    if (rank >= fetchers) {
        return;
    }
    const int64_t first = x.burst_bytes * (blockIdx.x >> x.block_bits) + x.burst_bytes / 2;
    const int64_t end = QENC_MIN(first + x.burst_bytes, x.bytes);
    for (int64_t at = first + (rank * THREADS + threadIdx.x) * SECTOR_BYTES; at < end;
         at += fetchers * THREADS * SECTOR_BYTES) {
        asm volatile("prefetch.global.L2 [%0];" ::"l"(x.data + at));
    }
}

/* Stores 8 or 16 aligned bytes. */
template <class Value> static __device__ __forceinline__ void stream_out(void *to, Value value) {
    std::conditional_t<sizeof value == sizeof(uint4), uint4, uint2> words;
    static_assert(sizeof words == sizeof value);
    memcpy(&words, &value, sizeof words);
    __stcs((decltype(words) *)to, words);
}

#endif
