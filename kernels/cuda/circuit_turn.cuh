/* Turns, on a thread's registers, in the factored form of circuit/turn_forms.h: a shear and a
 * scale, of 4 multiply-adds for each amplitude. Two turns without controls share the scale. Going
 * backward both vectors are undone, and a turn's sums take 6 more, or 5 each for two. PLAIN means
 * that the stage is_plain, so that it needs no branch. */
#ifndef QENC_CUDA_CIRCUIT_TURN_CUH
#define QENC_CUDA_CIRCUIT_TURN_CUH

#include "circuit/turn_forms.h"
#include "circuit_tile.cuh"

template <typename T> struct alignas(16) turn_half {
    amplitude<T> own, other;
};

/* A turn as one thread sees it. If its first amplitudes are the pairs' members 1, it has the
 * halves exchanged. */
template <typename T> struct own_turn {
    turn_half<T> first, second;
    bool is_exchanged;

    __device__ __forceinline__ bool swaps() const {
        return QENC_TURN_SWAPS(first.own);
    }
    /* The shear and the scale of its inverse, which takes them in the other order. */
    __device__ __forceinline__ own_turn adjoint() const {
        return {{conjugate(first.own), conjugate(second.other)},
                {conjugate(second.own), conjugate(first.other)},
                is_exchanged};
    }
};

template <typename T>
STAGE_INLINE own_turn<T> turn_for(const stage_tables &tables, const stage_tile &tile,
                                  const qenc_stage_turn &turn, uint32_t place) {
    constexpr uint32_t HALF = sizeof(turn_half<T>);
    const uint32_t bytes =
        coefficient_bytes<T>(tile, turn.coefficient) ^ qenc_parity(place & turn.side) * HALF;
    return {fetch((const turn_half<T> *)(tables.coefficients + bytes)),
            fetch((const turn_half<T> *)(tables.coefficients + (bytes ^ HALF))),
            (bytes & HALF) != 0};
}

STAGE_INLINE uint32_t turn_controlled(const stage_tables &tables, const qenc_stage_turn &turn,
                                      uint32_t place) {
    return controlled(tables.controls + (turn.controls >> QENC_STAGE_CONTROL_SHIFT),
                      turn.controls % (1 << QENC_STAGE_CONTROL_SHIFT), place);
}

/* A multiply-add can read one even and one odd register, and take a third from the one before. Real
 * parts are in even registers, so they first meet imaginary ones. */
template <typename T>
STAGE_INLINE amplitude<T> plus_product(amplitude<T> a, amplitude<T> t, amplitude<T> b) {
    const amplitude<T> c = {fma(-t.im, b.im, a.re), fma(t.im, b.re, a.im)};
    return {fma(t.re, b.re, c.re), fma(t.re, b.im, c.im)};
}

template <typename T> STAGE_INLINE amplitude<T> scaled(amplitude<T> t, amplitude<T> b) {
    const amplitude<T> c = {-t.im * b.im, t.im * b.re};
    return {fma(t.re, b.re, c.re), fma(t.re, b.im, c.im)};
}

template <typename T>
STAGE_INLINE void shear(amplitude<T> &a, amplitude<T> &b, const own_turn<T> &m) {
    const amplitude<T> c = plus_product(a, m.first.other, b);
    b = plus_product(b, m.second.other, a);
    a = c;
}

template <int BIT, typename T>
STAGE_INLINE void shear_all(amplitude<T> (&own)[OWN], const own_turn<T> &m) {
    for_pairs<BIT>(~0U, [&](int i, int j) { shear(own[i], own[j], m); });
}

/* This also takes off the mark, which the scale brings. */
template <int BIT, typename T>
STAGE_INLINE void swap_members(amplitude<T> (&own)[OWN], uint32_t active) {
    constexpr T UNMARK = T(1) / QENC_SWAP_MARK;
    for_pairs<BIT>(active, [&](int i, int j) {
        const amplitude<T> a = own[i], b = own[j];
        own[i] = {b.re * UNMARK, b.im * UNMARK};
        own[j] = {a.re * UNMARK, a.im * UNMARK};
    });
}

/* The scales of turns m and n, on register bits BIT and BIT + 1. */
template <int BIT, typename T>
STAGE_INLINE void scale_both(amplitude<T> (&own)[OWN], const own_turn<T> &m, const own_turn<T> &n) {
    const amplitude<T> scales[] = {m.first.own * n.first.own, m.second.own * n.first.own,
                                   m.first.own * n.second.own, m.second.own * n.second.own};
#pragma unroll
    for (int i = 0; i < OWN; i++) {
        own[i] = scaled(scales[i >> BIT & 3], own[i]);
    }
}

/* Turns without controls, on COUNT register bits from BIT. They commute. */
template <int BIT, int COUNT, typename T> struct free_turns {
    own_turn<T> at[BIT + COUNT];

    __device__ __forceinline__ free_turns(const stage_tables &tables, const stage_tile &tile,
                                          const qenc_stage *stage, uint32_t place) {
        for_bits<BIT, COUNT>([&](auto bit) {
            at[bit.value] = turn_for<T>(tables, tile, fetch(&stage->turns[bit.value]), place);
        });
    }

    /* Few turns swap, so one branch passes over all. */
    __device__ __forceinline__ bool any_swaps() const {
        bool any = false;
        for_bits<BIT, COUNT>([&](auto bit) { any |= at[bit.value].swaps(); });
        return any;
    }

    __device__ __forceinline__ void swap(amplitude<T> (&own)[OWN]) const {
        for_bits<BIT, COUNT>([&](auto bit) {
            if (at[bit.value].swaps()) {
                swap_members<bit.value>(own, ~0U);
            }
        });
    }
};

template <int BIT, typename T>
STAGE_INLINE void turn_forward(amplitude<T> (&psi)[OWN], const stage_tables &tables,
                               const stage_tile &tile, const qenc_stage_turn &turn,
                               uint32_t place) {
    const own_turn<T> m = turn_for<T>(tables, tile, turn, place);
    const auto apply = [&](uint32_t active) {
        for_pairs<BIT>(active, [&](int i, int j) {
            shear(psi[i], psi[j], m);
            psi[i] = scaled(m.first.own, psi[i]);
            psi[j] = scaled(m.second.own, psi[j]);
        });
        if (__builtin_expect(m.swaps(), 0)) {
            swap_members<BIT>(psi, active);
        }
    };
    if (turn.controls) {
        apply(turn_controlled(tables, turn, place));
    } else {
        apply(~0U);
    }
}

template <int BIT, int COUNT, typename T>
STAGE_INLINE void free_forward(amplitude<T> (&psi)[OWN], const stage_tables &tables,
                               const stage_tile &tile, const qenc_stage *stage, uint32_t place) {
    const free_turns<BIT, COUNT, T> turns(tables, tile, stage, place);
    for_bits<BIT, COUNT, 2>([&](auto bit) {
        const own_turn<T> &m = turns.at[bit.value], &n = turns.at[bit.value + 1];
        shear_all<bit.value>(psi, m);
        shear_all<bit.value + 1>(psi, n);
        scale_both<bit.value>(psi, m, n);
    });
    if (__builtin_expect(turns.any_swaps(), 0)) {
        turns.swap(psi);
    }
}

/* Leaves the total of sums[i] in seat i of those that share a tile, if there are at least four.
 * Each exchange halves what a seat still has to add, so all four take six shuffles. */
template <typename T> STAGE_INLINE T tile_sums(const T (&sums)[QENC_TURN_SUMS], int seats) {
    const bool odd = threadIdx.x & 1;
    const bool upper = threadIdx.x & 2;
    const T low = (odd ? sums[1] : sums[0]) + from_seat(odd ? sums[0] : sums[1], 1);
    const T high = (odd ? sums[3] : sums[2]) + from_seat(odd ? sums[2] : sums[3], 1);
    return tile_sum<2>((upper ? high : low) + from_seat(upper ? low : high, 2), seats);
}

/* `s` are the thread's own, with its first amplitudes as members 0. */
template <bool PLAIN, typename T>
STAGE_INLINE void put_turn_sums(const T (&s)[QENC_TURN_SUMS], bool is_exchanged,
                                const stage_tables &tables, const stage_tile &tile, uint32_t sum) {
    const T sums[] = {is_exchanged ? s[1] : s[0], is_exchanged ? s[0] : s[1], s[2],
                      is_exchanged ? -s[3] : s[3]};
    const T total = tile_sums(sums, tables.seats);
    const uint32_t seat = threadIdx.x & (tables.seats - 1);
    if (PLAIN || tables.seats >= QENC_TURN_SUMS) {
        if (sum != QENC_NONE && tile.sums && seat < QENC_TURN_SUMS) {
            tile.sums[sum + seat] = total;
        }
    } else if (sum != QENC_NONE) {
#pragma unroll
        for (int i = 0; i < QENC_TURN_SUMS; i++) {
            const T other = from_seat(sums[i], 1);
            if (tile.sums && seat == 0) {
                tile.sums[sum + i] = tables.seats == 2 ? sums[i] + other : sums[i];
            }
        }
    }
}

/* The two sums that pair a member with its partner. */
template <typename T>
STAGE_INLINE void add_across(T (&s)[QENC_TURN_SUMS], const amplitude<T> (&psi)[OWN],
                             const amplitude<T> (&lambda)[OWN], int i, int j) {
    s[2] = plus_im(plus_im(s[2], lambda[i], psi[j]), lambda[j], psi[i]);
    s[3] = plus_re(plus_re(s[3], lambda[j], psi[i]), {-lambda[i].re, -lambda[i].im}, psi[j]);
}

template <int BIT, typename T>
STAGE_INLINE void turn_backward(amplitude<T> (&psi)[OWN], amplitude<T> (&lambda)[OWN],
                                const stage_tables &tables, const stage_tile &tile,
                                const qenc_stage_turn &turn, uint32_t place) {
    const own_turn<T> m = turn_for<T>(tables, tile, turn, place).adjoint();
    T s[QENC_TURN_SUMS] = {};
    const auto undo_pair = [&](amplitude<T> &a, amplitude<T> &b) {
        a = scaled(m.first.own, a);
        b = scaled(m.second.own, b);
        shear(a, b, m);
    };
    const auto undo = [&](uint32_t active) {
        for_pairs<BIT>(active, [&](int i, int j) {
            s[0] = plus_im(s[0], lambda[i], psi[i]);
            s[1] = plus_im(s[1], lambda[j], psi[j]);
            add_across(s, psi, lambda, i, j);
            undo_pair(psi[i], psi[j]);
            undo_pair(lambda[i], lambda[j]);
        });
    };
    const uint32_t active = turn_controlled(tables, turn, place);
    if (__builtin_expect(m.swaps(), 0)) {
        swap_members<BIT>(psi, active);
        swap_members<BIT>(lambda, active);
    }
    if (turn.controls) {
        undo(active);
    } else {
        undo(~0U);
    }
#pragma unroll
    for (T &sum : s) { /* they were taken after any swap */
        sum *= m.swaps() ? QENC_SWAP_MARK * QENC_SWAP_MARK : 1;
    }
    put_turn_sums<false>(s, m.is_exchanged != m.swaps(), tables, tile, turn.sum);
}

/* Undoing one of them leaves the sums of the others as they were, so all are taken first. */
template <int BIT, int COUNT, bool PLAIN, typename T>
STAGE_INLINE void free_backward(amplitude<T> (&psi)[OWN], amplitude<T> (&lambda)[OWN],
                                const stage_tables &tables, const stage_tile &tile,
                                const qenc_stage *stage, uint32_t place) {
    const free_turns<BIT, COUNT, T> turns(tables, tile, stage, place);
    for_bits<BIT, COUNT, 2>([&](auto low) {
        T along[4] = {};
#pragma unroll
        for (int i = 0; i < OWN; i++) {
            along[i >> low.value & 3] = plus_im(along[i >> low.value & 3], lambda[i], psi[i]);
        }
        for_bits<low.value, 2>([&](auto bit) {
            constexpr int OWN_SIDE = 1 << bit.value % 2;
            T s[] = {along[0] + along[3 - OWN_SIDE], along[OWN_SIDE] + along[3], 0, 0};
            for_pairs<bit.value>(~0U, [&](int i, int j) { add_across(s, psi, lambda, i, j); });
            put_turn_sums<PLAIN>(s, turns.at[bit.value].is_exchanged, tables, tile,
                                 fetch(&stage->turns[bit.value]).sum);
        });
    });
    if (__builtin_expect(turns.any_swaps(), 0)) {
        turns.swap(psi);
        turns.swap(lambda);
    }
    for_bits<BIT, COUNT, 2>([&](auto bit) {
        const own_turn<T> m = turns.at[bit.value].adjoint(), n = turns.at[bit.value + 1].adjoint();
        scale_both<bit.value>(psi, m, n);
        scale_both<bit.value>(lambda, m, n);
        shear_all<bit.value + 1>(psi, n);
        shear_all<bit.value + 1>(lambda, n);
        shear_all<bit.value>(psi, m);
        shear_all<bit.value>(lambda, m);
    });
}

/* Calls two(bit) for each couple of a stage's turns that has no controls, and else one(bit, turn).
 */
template <bool BACKWARD, typename Two, typename One>
STAGE_INLINE void for_turns(const qenc_stage *stage, int count, Two two, One one) {
    const auto alone = [&](auto bit) {
        if (bit.value < count) {
            one(bit, fetch(&stage->turns[bit.value]));
        }
    };
    for_bits<0, QENC_STAGE_BITS, 2>([&](auto step) {
        constexpr int BIT = BACKWARD ? QENC_STAGE_BITS - 2 - step.value : step.value;
        if (BIT + 1 < count &&
            !(fetch(&stage->turns[BIT]).controls | fetch(&stage->turns[BIT + 1]).controls)) {
            two(std::integral_constant<int, BIT>());
        } else {
            alone(std::integral_constant<int, BIT + BACKWARD>());
            alone(std::integral_constant<int, BIT + !BACKWARD>());
        }
    });
}

#endif
