/* What a block does to one tile of the layers form. It applies a layer four bits at a time, moving
 * amplitudes between its threads through shared memory. */
#ifndef QENC_CUDA_LAYERS_TILE_CUH
#define QENC_CUDA_LAYERS_TILE_CUH

#include "bursts.cuh"
#include "layers_phase.cuh"

/* The tile index of the first amplitude that this thread holds. */
static __device__ unsigned first_held(int layout) {
    unsigned thread;
    /* Read anew, or what follows from it would be kept in registers from tile to tile. */
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
    __builtin_assume(thread < THREADS);
    return (thread & ((1 << layout) - 1)) | thread >> layout << (layout + HELD_BITS);
}

/* Amplitudes cross in 8-byte words. A gap after every 16 keeps all three layouts off each other's
 * banks. */
static constexpr __host__ __device__ unsigned spaced(unsigned index) {
    return index + index / HELD;
}

constexpr int SHARED_WORDS = spaced(1 << TILE_BITS);

/* The tables are largest where a tile has most rows. */
static_assert(sizeof(double) * SHARED_WORDS +
                  (sizeof(turn<double>) * phase_tables<double>::stride_for(HELD_BITS)
                   << THREAD_BITS) <=
              QENC_LEAST_SHARED_BYTES);

static __device__ float2 word_of(amplitude<float> value, int) {
    return {value.re, value.im};
}

static __device__ double word_of(amplitude<double> value, int part) {
    return part ? value.im : value.re;
}

static __device__ void set_word(amplitude<float> &value, int, float2 word) {
    value = {word.x, word.y};
}

static __device__ void set_word(amplitude<double> &value, int part, double word) {
    (part ? value.im : value.re) = word;
}

/* Calls visit(i, word) for each held amplitude's word, at offsets that are known when compiled. */
template <class Word, class Visit>
static __device__ __forceinline__ void each_word(Word *shared, int layout, Visit visit) {
    const auto visit_all = [&](int known_layout) {
        Word *first = shared + spaced(first_held(known_layout));
#pragma unroll
        for (int i = 0; i < HELD; i++) {
            visit(i, first[spaced(i << known_layout)]);
        }
    };
    if (layout == LOW) {
        visit_all(LOW);
    } else if (layout == MIDDLE) {
        visit_all(MIDDLE);
    } else {
        visit_all(HIGH);
    }
}

static __device__ __forceinline__ void wait_for(bool whole_block) {
    if (whole_block) {
        __syncthreads();
    } else {
        __syncwarp();
    }
}

/* Between LOW and MIDDLE, amplitudes stay within a warp. A thread starts by writing the very words
 * that it last read, so it need not wait before. */
template <class Real>
static __device__ __forceinline__ void change_layout(held<Real> &values, int &layout, int to,
                                                     void *shared) {
    if (layout == to) {
        return;
    }
    using word = decltype(word_of(values[0], 0));
    const bool whole_block = layout == HIGH || to == HIGH;
#pragma unroll
    for (int part = 0; part < (int)(sizeof(values[0]) / sizeof(word)); part++) {
        if (part > 0) {
            wait_for(whole_block);
        }
        each_word((word *)shared, layout,
                  [&](int i, word &slot) { slot = word_of(values[i], part); });
        wait_for(whole_block);
        each_word((word *)shared, to, [&](int i, word &slot) { set_word(values[i], part, slot); });
    }
    layout = to;
}

/* Hadamards, without their scale, on the held places that `mask` has. */
template <class Real>
static __device__ __forceinline__ void butterflies(held<Real> &values, unsigned mask) {
#pragma unroll
    for (int step = 1; step < HELD; step *= 2) {
        if (!(mask & step)) {
            continue;
        }
#pragma unroll
        for (int i = 0; i < HELD; i++) {
            if (!(i & step)) {
                const amplitude<Real> a = values[i], b = values[i + step];
                values[i] = {a.re + b.re, a.im + b.im};
                values[i + step] = {a.re - b.re, a.im - b.im};
            }
        }
    }
}

template <class Real>
static __device__ __forceinline__ void hadamard_layer(held<Real> &values, int &layout,
                                                      unsigned mixed, void *shared) {
    /* A byte for each layout in turn. It never ends in LOW, from which stores would scatter. */
    unsigned route = layout == LOW      ? LOW | MIDDLE << 8 | HIGH << 16
                     : layout == MIDDLE ? MIDDLE | LOW << 8 | HIGH << 16
                                        : HIGH | LOW << 8 | MIDDLE << 16;
#pragma unroll 1
    for (; route; route >>= 8) {
        const int next = route & 0xff;
        const unsigned mask = mixed >> next & (HELD - 1);
        if (mask == 0) {
            continue;
        }
        change_layout(values, layout, next, shared);
        if (mask == HELD - 1) {
            butterflies(values, HELD - 1); /* no branch between the stages */
        } else {
            butterflies(values, mask);
        }
    }
}

/* Each phase carries the 2^(-n/2) of a Hadamard layer. So that no rounding builds up, those after
 * the first carry powers of two, rounded down and up by turns, and the first has what is left. */
static __host__ __device__ int scale_bits(int qubits, int repeat) {
    return (qubits + repeat % 2) / 2;
}

template <class Real> static __device__ Real step_scale(const pass &pass, unsigned tile, int step) {
    if (step > 0) {
        return (Real)__int_as_float((127 - scale_bits(pass.map.qubits, step / 2)) << 23);
    }
    /* sum_flips leaves out the sign that the Hadamards give to the tile's own term. */
    const uint32_t folded = (uint64_t)tile_places(pass, tile) >> (pass.places - pass.folded_bits);
    return __popc(folded) % 2 ? -(Real)pass.first_scale : (Real)pass.first_scale;
}

/* Calls use(i, factor) with the phase of each held amplitude, times the step's scale. */
template <class Real, class Use>
static __device__ __forceinline__ void each_phasor(const phase_tables<Real> &tables, int member,
                                                   int step, Use use) {
    const held_phase<Real> phase = narrow_to_thread(tables, member);
    const Real scale = step_scale<Real>(tables.of, tables.tile(member), step);
#pragma unroll
    for (int i = 0; i < HELD; i++) {
        use(i, phasor(phase.at(i), scale));
    }
}

/* Calls visit(i, amplitude) for the place in memory of each held amplitude of a whole tile. */
template <class Real, class Visit>
static __device__ __forceinline__ void each_stored(const pass &pass, unsigned tile, int layout,
                                                   Visit visit) {
    amplitude<Real> *first = (amplitude<Real> *)pass.states + tile_start(pass, tile) +
                             tile_offset(pass, first_held(layout));
#pragma unroll
    for (int i = 0; i < HELD; i++) {
        uint32_t offset = 0;
#pragma unroll
        for (int bit = 0; bit < HELD_BITS; bit++) {
            offset += i >> bit & 1 ? tile_offset(pass, 1 << (layout + bit)) : 0;
        }
        visit(i, first[offset]);
    }
}

/* For the last tile of a batch of short rows, and for rows shorter than a thread's share. */
template <class Real>
static __device__ __forceinline__ void store_checked(const pass &pass, unsigned tile, int layout,
                                                     const held<Real> &values) {
    const int64_t first_row = tile_start(pass, tile) >> pass.places;
    const int rows = items_before(pass.rows, first_row, THREADS);
    amplitude<Real> *out = (amplitude<Real> *)pass.states + (first_row << pass.map.qubits);
#pragma unroll
    for (int i = 0; i < HELD; i++) {
        const int index = first_held(layout) | i << layout;
        const int row = index >> pass.places;
        const int column = index & ((1 << pass.places) - 1);
        if (row < rows && column >> pass.map.qubits == 0) {
            out[row << pass.map.qubits | column] = values[i];
        }
    }
}

/* The layout in which a pass takes its tiles, so that it changes layout least often. */
static __device__ __forceinline__ int first_layout(const pass &pass) {
    return pass.first_step == 0                ? pass.phase_layout
           : pass.mixed >> MIDDLE & (HELD - 1) ? MIDDLE
                                               : HIGH;
}

/* Past L1, since another block of the same launch may have written them. */
template <class Real>
static __device__ __forceinline__ void load_tile(held<Real> &values, const pass &pass,
                                                 unsigned tile) {
    using pair = std::conditional_t<sizeof(Real) == 4, float2, double2>;
    each_stored<Real>(pass, tile, first_layout(pass), [&](int i, amplitude<Real> &at) {
        const pair loaded = __ldcg((const pair *)&at);
        values[i] = {loaded.x, loaded.y};
    });
}

/* With `streams`, the tile is the first to leave the cache. */
template <class Real>
static __device__ __forceinline__ void store_tile(const held<Real> &values, const pass &pass,
                                                  unsigned tile, int layout, bool streams) {
    if (streams) {
        each_stored<Real>(pass, tile, layout,
                          [&](int i, amplitude<Real> &at) { stream_out(&at, values[i]); });
    } else {
        each_stored<Real>(pass, tile, layout, [&](int i, amplitude<Real> &at) { at = values[i]; });
    }
}

/* Makes the values of a first pass, or loads those of a later one. Returns the step to go on from.
 */
template <bool MAY_FOLD, class Real>
static __device__ __forceinline__ int start_tile(held<Real> &values,
                                                 const phase_tables<Real> &tables, int member) {
    const pass &pass = tables.of;
    if (pass.first_step > 0) {
        load_tile(values, pass, tables.tile(member));
    } else if (MAY_FOLD && pass.folded_bits) {
        sum_flips(values, tables, member, 0, 1);
    } else {
        each_phasor(tables, member, 0, [&](int i, amplitude<Real> factor) { values[i] = factor; });
        return 1;
    }
    return pass.first_step;
}

/* Step 0 of two tiles. Their sums differ only in the sign of the terms that flip the lowest folded
 * place. The second tile's values wait in `parked`. */
template <class Real>
static __device__ __forceinline__ void start_twins(held<Real> &values,
                                                   const phase_tables<Real> &tables, int member,
                                                   amplitude<Real> *parked) {
    sum_flips(values, tables, member, 1, 2);
#pragma unroll
    for (int i = 0; i < HELD; i++) {
        parked[i * THREADS] = values[i];
    }
    asm volatile("" ::: "memory"); /* or they would stay in registers too */
    sum_flips(values, tables, member, 0, 2);
    each_phasor(tables, member, 0, [&](int i, amplitude<Real> factor) {
        const amplitude<Real> even = values[i], odd = parked[i * THREADS];
        values[i] = amplitude<Real>{even.re + odd.re, even.im + odd.im} * factor;
        parked[i * THREADS] = amplitude<Real>{even.re - odd.re, even.im - odd.im} * factor;
    });
}

/* Returns the layout that the values end in, which is one whose stores are coalesced. */
template <class Real>
static __device__ __forceinline__ int run_steps(held<Real> &values,
                                                const phase_tables<Real> &tables, int member,
                                                int step, void *shared, bool is_only_tile = false) {
    const pass &pass = tables.of;
    int layout = first_layout(pass);
#pragma unroll 1
    for (; step < pass.end_step; step++) {
        if (step % 2) {
            hadamard_layer(values, layout, pass.mixed, shared);
        } else {
            change_layout(values, layout, pass.phase_layout, shared);
            each_phasor(tables, member, step,
                        [&](int i, amplitude<Real> factor) { values[i] = values[i] * factor; });
        }
    }
    change_layout(values, layout, QENC_MAX(layout, MIDDLE), shared);
    wait_for(!is_only_tile && pass.mixed >> HIGH); /* the next tile starts in another layout */
    return layout;
}

#endif
