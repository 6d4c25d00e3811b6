/* What all of a circuit's actions share on the GPU: a thread's amplitudes in a tile, the tables
 * that it reads, and sums over the tile. circuit/stage.h says which thread holds what. */
#ifndef QENC_CUDA_CIRCUIT_TILE_CUH
#define QENC_CUDA_CIRCUIT_TILE_CUH

#include "circuit/stage.h"
#include "groups.cuh"

#define STAGE_INLINE static __device__ __forceinline__

constexpr int OWN = 1 << QENC_STAGE_BITS; /* amplitudes that a thread holds */

/* What all of a launch's stages read. */
struct stage_tables {
    const qenc_action *actions;
    const qenc_bit *controls;
    const qenc_wave *waves;
    const qenc_complex *entries;
    const char *coefficients; /* the shared table, which the rows' tables follow */
    int seats;                /* how many threads of a warp share a tile */
    uint32_t place_mask;      /* takes the block's other tiles off an index into shared memory */
    uint32_t adjoint_bytes;   /* how far lambda is from psi there */
    uint32_t zero;            /* see afresh */
};

/* What differs between tiles. */
struct stage_tile {
    uint32_t high_bits; /* of its places, and in the low bits what takes its skew off */
    uint32_t row_reals; /* how far its row's coefficients are from the shared ones */
    const double *seeds;
    double *sums; /* the warp's own part of each; NULL for a tile past the end */
};

/* A thread's amplitudes in one stage. */
template <typename T> struct holding {
    uint32_t place;                         /* of the first */
    uint32_t bytes, flips[QENC_STAGE_BITS]; /* in shared memory */

    __device__ __forceinline__ uint32_t bytes_of(int i) const {
        uint32_t at = bytes;
#pragma unroll
        for (int j = 0; j < QENC_STAGE_BITS; j++) {
            at ^= i >> j & 1 ? flips[j] : 0;
        }
        return at;
    }
};

template <typename T>
STAGE_INLINE amplitude<T> &in_tile(uint32_t bytes, uint32_t vector_bytes = 0) {
    extern __shared__ __align__(16) char tile_memory[];
    return *(amplitude<T> *)(tile_memory + vector_bytes + bytes);
}

template <typename T>
STAGE_INLINE void take(amplitude<T> (&own)[OWN], const holding<T> &h, uint32_t vector_bytes) {
#pragma unroll
    for (int i = 0; i < OWN; i++) {
        own[i] = in_tile<T>(h.bytes_of(i), vector_bytes);
    }
}

template <typename T>
STAGE_INLINE void put_back(const amplitude<T> (&own)[OWN], const holding<T> &h,
                           uint32_t vector_bytes) {
#pragma unroll
    for (int i = 0; i < OWN; i++) {
        in_tile<T>(h.bytes_of(i), vector_bytes) = own[i];
    }
}

/* The same, but not to the compiler, which would else keep all the addresses from `take` in
 * registers that it cannot spare. */
template <typename T> STAGE_INLINE holding<T> afresh(holding<T> h, const stage_tables &tables) {
    h.bytes += tables.zero;
    return h;
}

/* Calls visit(i, j) for the thread's active pairs along register bit BIT. */
template <int BIT, typename Visit> STAGE_INLINE void for_pairs(uint32_t active, Visit visit) {
#pragma unroll
    for (int i = 0; i < OWN; i++) {
        if (!(i >> BIT & 1) && active >> i & 1) {
            visit(i, i | 1 << BIT);
        }
    }
}

/* Calls visit(bit) for register bits from BIT to before BIT + COUNT, STRIDE apart, each as a
 * constant. */
template <int BIT, int COUNT, int STRIDE = 1, typename Visit>
STAGE_INLINE void for_bits(Visit visit) {
    visit(std::integral_constant<int, BIT>());
    if constexpr (COUNT > STRIDE) {
        for_bits<BIT + STRIDE, COUNT - STRIDE, STRIDE>(visit);
    }
}

template <typename Visit> STAGE_INLINE void for_register_bits(int count, Visit visit) {
    for_bits<0, QENC_STAGE_BITS>([&](auto bit) {
        if (bit.value < count) {
            visit(bit);
        }
    });
}

/* Reads a small table entry in pieces of 16 bytes. */
template <typename Entry> STAGE_INLINE Entry fetch(const Entry *entry) {
    static_assert(sizeof(Entry) % sizeof(uint4) == 0);
    uint4 pieces[sizeof(Entry) / sizeof(uint4)];
#pragma unroll
    for (size_t i = 0; i < sizeof(Entry) / sizeof(uint4); i++) {
        pieces[i] = __ldg((const uint4 *)entry + i);
    }
    Entry copy;
    memcpy(&copy, pieces, sizeof copy);
    return copy;
}

STAGE_INLINE qenc_bit fetch_bit(const qenc_bit *bit) {
    const unsigned long long both = __ldg((const unsigned long long *)bit);
    qenc_bit copy;
    static_assert(sizeof copy == sizeof both);
    memcpy(&copy, &both, sizeof copy);
    return copy;
}

/* How far a coefficient is from the start of the shared table. The product drops QENC_OF_ROW. */
template <typename Number>
STAGE_INLINE uint32_t coefficient_bytes(const stage_tile &tile, uint32_t number) {
    return (number + (number & QENC_OF_ROW ? tile.row_reals : 0)) * (uint32_t)sizeof(Number);
}

/* Bit i is the control's value at the thread's amplitude i. */
STAGE_INLINE uint32_t values_of(qenc_bit control, uint32_t place) {
    return control.pattern ^ -(qenc_parity(place & control.mask) ^ control.inverted);
}

/* Bit i is set if all the controls are 1 at the thread's amplitude i. */
STAGE_INLINE uint32_t controlled(const qenc_bit *controls, uint32_t count, uint32_t place) {
    uint32_t active = ~0U;
#pragma unroll 1
    for (uint32_t i = 0; i < count; i++) {
        active &= values_of(fetch_bit(controls + i), place);
    }
    return active;
}

/* Adds over the seats that share a tile, from seat bit FIRST on. It has no branch, so that the
 * compiler can fill its waits with other work. */
template <int FIRST, typename T> STAGE_INLINE T tile_sum(T value, int seats) {
#pragma unroll
    for (int distance = 1 << FIRST; distance < WARP; distance *= 2) {
        const T other = from_seat(value, distance);
        value = distance < seats ? value + other : value;
    }
    return value;
}

/* `sum` plus the imaginary or the real part of conj(a) b. */
template <typename T> STAGE_INLINE T plus_im(T sum, amplitude<T> a, amplitude<T> b) {
    return fma(a.re, b.im, fma(-a.im, b.re, sum));
}

template <typename T> STAGE_INLINE T plus_re(T sum, amplitude<T> a, amplitude<T> b) {
    return fma(a.re, b.re, fma(a.im, b.im, sum));
}

#endif
