/* A stage of reads; circuit/program.h has their formula. A read that flips something is the same,
 * but for its sign, at both members of a pair. So it is worked out for a thread's eight pairs. */
#ifndef QENC_CUDA_CIRCUIT_READ_CUH
#define QENC_CUDA_CIRCUIT_READ_CUH

#include "circuit_waves.cuh"

constexpr int PAIRS = OWN / 2;

/* Pairs along register bit BIT are numbered by the other bits. */
template <int BIT> STAGE_INLINE int pair_of(int i) {
    return (i & ((1 << BIT) - 1)) | i >> (BIT + 1) << BIT;
}

/* What a wave is multiplied by when that bit of the pair's number changes. */
template <int BIT, typename T> STAGE_INLINE T wave_sign(const qenc_wave &wave, int bit) {
    return wave.pattern >> (bit < BIT ? bit : bit + 1) & 1 ? T(-1) : T(1);
}

/* Few waves share a flip, so each is added up by itself. */
template <int BIT, typename T>
STAGE_INLINE void read_pairs(const amplitude<T> (&psi)[OWN], const stage_tables &tables,
                             const stage_tile &tile, qenc_stage_read read, uint32_t place) {
    T overlaps[PAIRS];
    if (read.is_imaginary) {
        for_pairs<BIT>(
            ~0U, [&](int i, int j) { overlaps[pair_of<BIT>(i)] = plus_im<T>(0, psi[j], psi[i]); });
    } else {
        for_pairs<BIT>(
            ~0U, [&](int i, int j) { overlaps[pair_of<BIT>(i)] = plus_re<T>(0, psi[j], psi[i]); });
    }
#pragma unroll 1
    for (uint32_t t = 0; t < read.wave_count; t++) {
        const qenc_wave wave = fetch(tables.waves + (read.first_wave + t));
        const auto add = [&](T a, T b, int bit) { return fma(wave_sign<BIT, T>(wave, bit), b, a); };
        const auto four = [&](const T *v) {
            return add(add(v[0], v[1], 0), add(v[2], v[3], 0), 1);
        };
        const T both = qenc_parity(place & wave.mask) ? T(-2) : T(2);
        put_sum(tables, tile, wave.sum, both * add(four(overlaps), four(overlaps + 4), 2));
    }
}

template <typename T>
STAGE_INLINE void read_forward(const stage_tables &tables, const stage_tile &tile,
                               const qenc_stage *stage, const qenc_stage_head &head,
                               const holding<T> &h) {
    amplitude<T> psi[OWN];
    take(psi, h, 0);
    if (head.count == 0) {
        T squares[OWN];
#pragma unroll
        for (int i = 0; i < OWN; i++) {
            squares[i] = squared(psi[i]);
        }
        put_wave_sums(squares, tables, tile, tables.actions[head.action], h.place);
        return;
    }
    for_register_bits(head.count, [&](auto bit) {
        read_pairs<bit.value>(psi, tables, tile, fetch(&stage->reads[bit.value]), h.place);
    });
}

template <typename T> STAGE_INLINE void add_scaled(amplitude<T> &sum, T factor, amplitude<T> z) {
    sum = {fma(factor, z.re, sum.re), fma(factor, z.im, sum.im)};
}

template <typename T> STAGE_INLINE T seed_of(const stage_tile &tile, const qenc_wave &wave) {
    return 2 * (T)__ldg(tile.seeds + wave.coefficient);
}

template <int BIT, typename T>
STAGE_INLINE void seed_pairs(const amplitude<T> (&psi)[OWN], amplitude<T> (&lambda)[OWN],
                             const stage_tables &tables, const stage_tile &tile,
                             qenc_stage_read read, uint32_t place) {
    T factors[PAIRS] = {};
#pragma unroll 1
    for (uint32_t t = 0; t < read.wave_count; t++) {
        const qenc_wave wave = fetch(tables.waves + (read.first_wave + t));
        const T seed = seed_of<T>(tile, wave);
        T heights[PAIRS] = {qenc_parity(place & wave.mask) ? -seed : seed};
#pragma unroll
        for (int pair = 0; pair < PAIRS; pair++) {
            if (pair) {
                const int bit = pair < 2 ? 0 : pair < 4 ? 1 : 2;
                heights[pair] = heights[pair - (1 << bit)] * wave_sign<BIT, T>(wave, bit);
            }
            factors[pair] += heights[pair];
        }
    }
    if (read.is_imaginary) {
        for_pairs<BIT>(~0U, [&](int i, int j) {
            add_scaled(lambda[i], factors[pair_of<BIT>(i)], {-psi[j].im, psi[j].re});
            add_scaled(lambda[j], factors[pair_of<BIT>(i)], {psi[i].im, -psi[i].re});
        });
    } else {
        for_pairs<BIT>(~0U, [&](int i, int j) {
            add_scaled(lambda[i], factors[pair_of<BIT>(i)], psi[j]);
            add_scaled(lambda[j], factors[pair_of<BIT>(i)], psi[i]);
        });
    }
}

template <typename T>
STAGE_INLINE void read_backward(const stage_tables &tables, const stage_tile &tile,
                                const qenc_stage *stage, const qenc_stage_head &head,
                                const holding<T> &h) {
    amplitude<T> psi[OWN];
    amplitude<T> lambda[OWN];
    take(psi, h, 0);
    take(lambda, h, tables.adjoint_bytes);
    if (head.count == 0) {
        T factors[OWN];
        add_waves(factors, tables, tables.actions[head.action], h.place,
                  [&](const qenc_wave &wave) { return seed_of<T>(tile, wave); });
#pragma unroll
        for (int i = 0; i < OWN; i++) {
            add_scaled(lambda[i], factors[i], psi[i]);
        }
    }
    for_register_bits(head.count, [&](auto bit) {
        seed_pairs<bit.value>(psi, lambda, tables, tile, fetch(&stage->reads[bit.value]), h.place);
    });
    put_back(lambda, afresh(h, tables), tables.adjoint_bytes);
}

#endif
