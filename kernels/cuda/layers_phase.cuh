/* The layers form's quadratic phase, narrowed step by step: from a row's gates, to a form in a
 * tile's places, to a form in the four that a thread holds. */
#ifndef QENC_CUDA_LAYERS_PHASE_CUH
#define QENC_CUDA_LAYERS_PHASE_CUH

#include "layers_pass.cuh"

constexpr int NIBBLES = TILE_BITS / HELD_BITS;

/* Where gate (j, k), j <= k, is in a form. */
static __host__ __device__ constexpr int gate_index(int j, int k) {
    return k * (k + 1) / 2 + j;
}

/* What a block keeps in shared memory for its batch of tiles.
 *
 * Each row of each tile has a form. It starts as half of each gate's angle, which a centred gate
 * needs exactly. Then (k, k) becomes what setting place k adds to the phase of the tile's first
 * amplitude, and that phase goes after the last gate.
 *
 * Flipping folded places multiplies a phasor by a factor whose angle is linear in the tile's
 * places. So for each set of flips, a tile has that factor as a product over its three nibbles. */
template <class Real> struct phase_tables {
    using flip_factors = amplitude<Real>[NIBBLES][HELD];

    const pass &of;
    char *memory;
    unsigned first_tile, tile_stride;
    int same_row_bits; /* the batch's tiles are of one row, 2^this at a time */

    __device__ unsigned tile(int member) const {
        return first_tile + member * tile_stride;
    }

    /* For wide loads, and neighbouring forms on different banks. */
    static __host__ __device__ constexpr int stride_for(int places) {
        return ((gate_index(0, places) + 4) & ~3) | 4;
    }
    __host__ __device__ int form_stride() const {
        return stride_for(of.places);
    }
    __host__ __device__ int form_bits() const {
        return of.batch_bits + of.row_bits;
    }
    __host__ __device__ unsigned forms_bytes() const {
        return form_stride() * (unsigned)sizeof(turn<Real>) << form_bits();
    }
    __host__ __device__ int flip_sets() const {
        return of.folded_bits ? 1 << (of.batch_bits - of.has_twins + of.folded_bits) : 0;
    }
    __host__ __device__ size_t bytes() const {
        return of.has_phase() ? forms_bytes() + flip_sets() * sizeof(flip_factors) : 0;
    }
    __device__ turn<Real> *form(int index) const {
        return (turn<Real> *)memory + index * form_stride();
    }
    __device__ flip_factors *flips() const {
        return (flip_factors *)(memory + forms_bytes());
    }
    /* Of b_j b_k, per half angle: the parity of two bits is b_j + b_k - 2 b_j b_k. */
    __device__ turn<Real> pair_weight() const {
        return qenc_layers_on_parity(&of.map) ? -4 : 2;
    }
};

template <class Real>
static __device__ __forceinline__ void tabulate_gates_of(const phase_tables<Real> &tables,
                                                         qenc_dtype dtype) {
    const pass &pass = tables.of;
    const int row_bits = tables.form_bits() - tables.same_row_bits;
    const int index = (threadIdx.x & ((1 << row_bits) - 1)) << tables.same_row_bits;
    const int64_t row = (tile_start(pass, tables.tile(index >> pass.row_bits)) >> pass.places) +
                        (index & ((1 << pass.row_bits) - 1));
    const int gates = row < pass.rows ? gate_index(0, pass.map.qubits) : 0;
    const char *x = pass.x + row * pass.x_row_bytes;
    turn<Real> *form = tables.form(index);
    const int step = THREADS >> row_bits;
    int gate = threadIdx.x >> row_bits;
    bool finite = true;
#pragma unroll 1
    for (; gate < gates; gate += step) {
        const float square = (float)(2 * gate + 1); /* between (k + 1/2)^2 and (k + 3/2)^2 */
        const int k = (int)(square * rsqrtf(square) - 0.5F);
        const int a = pass.qubit_at[gate - gate_index(0, k)];
        const int b = pass.qubit_at[k];
        const double angle = qenc_layers_gate(&pass.map, x, dtype, QENC_MIN(a, b), QENC_MAX(a, b));
        finite &= isfinite(angle);
        const turn<Real> half = turn_of<Real>(angle / 2);
#pragma unroll 1
        for (int same = 0; same < 1 << tables.same_row_bits; same++) {
            form[same * tables.form_stride() + gate] = half;
        }
    }
#pragma unroll 1
    for (; gate < gate_index(0, pass.places); gate += step) {
        form[gate] = 0;
    }
    if (!finite) {
        qenc_cuda_fault(pass.faults, 0, row);
    }
}

/* The usual dtypes get loops of their own, with no switch inside. */
template <class Real> static __device__ void tabulate_gates(const phase_tables<Real> &tables) {
    if (tables.of.dtype == QENC_FLOAT32) {
        tabulate_gates_of(tables, QENC_FLOAT32);
    } else if (tables.of.dtype == QENC_FLOAT64) {
        tabulate_gates_of(tables, QENC_FLOAT64);
    } else {
        tabulate_gates_of(tables, tables.of.dtype);
    }
}

/* Replaces gate (k, k), and returns place k's share of the phase where the places are `values`. */
template <class Real>
static __device__ __forceinline__ turn<Real> narrow_place(const pass &pass, turn<Real> *form, int k,
                                                          uint32_t values) {
    const turn<Real> single = form[gate_index(k, k)];
    const bool is_set = values >> k & 1;
    turn<Real> pairs = -single, set_pairs = is_set ? -single : 0, up_to_k = 0;
    const turn<Real> *gate = form + gate_index(0, k);
#pragma unroll 4
    for (int j = 0; j < pass.places; gate += j < k ? 1 : j + 1, j++) {
        pairs += *gate;
        set_pairs += values >> j & 1 ? *gate : 0;
        up_to_k += j <= k ? *gate : 0;
    }
    const bool parity = qenc_layers_on_parity(&pass.map);
    form[gate_index(k, k)] = 2 * (single + (parity ? pairs - 2 * set_pairs : set_pairs));
    /* Each of a pair's two places brings one half of its angle. */
    const turn<Real> share =
        is_set ? 2 * single + (parity ? pairs - set_pairs : set_pairs) : (parity ? set_pairs : 0);
    return share - (qenc_layers_centred(&pass.map) ? up_to_k : 0);
}

/* Neighbouring seats share out a form's places. */
template <class Real>
static __device__ __forceinline__ void narrow_to_tiles(const phase_tables<Real> &tables,
                                                       unsigned thread) {
    const pass &pass = tables.of;
    const int seat_bits = QENC_MIN(32 - __clz(pass.places - 1), THREAD_BITS - tables.form_bits());
    const int index = thread >> seat_bits;
    const int seat = thread & ((1 << seat_bits) - 1);
    const bool used = index < 1 << tables.form_bits();
    if (!__any_sync(WHOLE_WARP, used)) {
        return;
    }
    const uint32_t values = tile_places(pass, tables.tile(index >> pass.row_bits));
    turn<Real> phase = 0;
#pragma unroll 1
    for (int k = seat; used && k < pass.places; k += 1 << seat_bits) {
        phase += narrow_place<Real>(pass, tables.form(index), k, values);
    }
#pragma unroll 1
    for (int step = 1; step < 1 << seat_bits; step *= 2) {
        phase += __shfl_xor_sync(WHOLE_WARP, phase, step);
    }
    if (used && seat == 0) {
        tables.form(index)[gate_index(0, pass.places)] = phase;
    }
}

/* The angle of one nibble's factor, when it has the value `bits`. The first nibble also takes what
 * depends on none of them, and the Hadamards' signs. */
template <class Real>
static __device__ turn<Real> flip_angle(const phase_tables<Real> &tables, int member, int flips,
                                        int nibble, int bits) {
    constexpr turn<Real> HALF_TURN = ~(~turn<Real>{} >> 1);
    const pass &pass = tables.of;
    const int lowest = pass.places - pass.folded_bits;
    const uint32_t values = tile_places(pass, tables.tile(member));
    turn<Real> angle = 0;
#pragma unroll 1
    for (int k = lowest; k < pass.places; k++) {
        if (!(flips >> (k - lowest) & 1)) {
            continue;
        }
        const turn<Real> *gates = tables.form(member) + gate_index(0, k);
        turn<Real> pairs = 0;
#pragma unroll
        for (int j = 0; j < HELD_BITS; j++) {
            pairs += gates[nibble * HELD_BITS + j] * (bits >> j & 1);
        }
#pragma unroll 1
        for (int j = lowest; nibble == 0 && j < k; j++) {
            pairs += flips >> (j - lowest) & 1 ? (values >> j & 1 ? -gates[j] : gates[j]) : 0;
        }
        const turn<Real> rise = pairs * tables.pair_weight() + (nibble == 0 ? gates[k] : 0);
        angle += values >> k & 1 ? (nibble == 0 ? HALF_TURN : 0) - rise : rise;
    }
    return angle;
}

template <class Real> static __device__ void tabulate_flips(const phase_tables<Real> &tables) {
    const int folded_bits = tables.of.folded_bits;
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < tables.flip_sets() * NIBBLES * HELD; i += THREADS) {
        const int set = i / (NIBBLES * HELD), nibble = i / HELD % NIBBLES, bits = i % HELD;
        const turn<Real> angle = flip_angle(tables, set >> folded_bits << tables.of.has_twins,
                                            set & ((1 << folded_bits) - 1), nibble, bits);
        tables.flips()[set][nibble][bits] = phasor<Real>(angle, 1);
    }
}

template <class Real>
static __device__ __forceinline__ void tabulate(const phase_tables<Real> &tables) {
    tabulate_gates(tables);
    __syncthreads();
    narrow_to_tiles(tables, threadIdx.x);
    __syncthreads();
    if (tables.of.folded_bits) {
        tabulate_flips(tables);
        __syncthreads();
    }
}

/* From here on, a thread holds the first nibble of tile `member` of the batch. */

/* The factor by which the Hadamards on the folded places change each phasor: the sum over every
 * `stride`th set of flips from `first`. */
template <class Real>
static __device__ __forceinline__ void
sum_flips(held<Real> &values, const phase_tables<Real> &tables, int member, int first, int stride) {
    const int sets = 1 << tables.of.folded_bits;
#pragma unroll
    for (amplitude<Real> &value : values) {
        value = {(Real)(first == 0), 0};
    }
#pragma unroll 1
    for (int flips = first ? first : stride; flips < sets; flips += stride) {
        const auto &factors = tables.flips()[(member >> tables.of.has_twins) * sets + flips];
        const amplitude<Real> own = factors[1][threadIdx.x % HELD] * factors[2][threadIdx.x / HELD];
        const auto *low = (const amplitude<Real> *)__builtin_assume_aligned(factors[0], 16);
#pragma unroll
        for (int i = 0; i < HELD; i++) {
            values[i] = {fma(own.re, low[i].re, fma(-own.im, low[i].im, values[i].re)),
                         fma(own.re, low[i].im, fma(own.im, low[i].re, values[i].im))};
        }
    }
}

template <class Real> struct held_phase {
    turn<Real> constant, linear[HELD_BITS];
    turn<Real> pair[gate_index(0, HELD_BITS - 1)]; /* j < k is at gate_index(j, k - 1) */

    __device__ __forceinline__ turn<Real> at(int index) const {
        turn<Real> sum = constant;
#pragma unroll
        for (int k = 0; k < HELD_BITS; k++) {
            turn<Real> rise = linear[k];
#pragma unroll
            for (int j = 0; j < k; j++) {
                rise += index >> j & 1 ? pair[gate_index(j, k - 1)] : 0;
            }
            sum += index >> k & 1 ? rise : 0;
        }
        return sum;
    }
};

template <class Real>
static __device__ __forceinline__ held_phase<Real>
narrow_to_thread(const phase_tables<Real> &tables, int member) {
    struct alignas(16) aligned_form {
        turn<Real> at[gate_index(0, TILE_BITS)];
    };
    const int row_bits = tables.of.row_bits;
    const turn<Real> *form =
        tables.form((member * THREADS + threadIdx.x) >> (THREAD_BITS - row_bits));
    const auto &gates = ((const aligned_form *)form)->at;
    const auto value_of = [](int place) { return threadIdx.x >> (place - HELD_BITS) & 1; };

    turn<Real> singles = form[gate_index(0, tables.of.places)];
    turn<Real> pairs = 0, with_held[HELD_BITS] = {};
#pragma unroll
    for (int k = HELD_BITS; k < TILE_BITS; k++) {
        if (k >= tables.of.places) {
            break;
        }
        if (value_of(k)) {
            singles += gates[gate_index(k, k)];
#pragma unroll
            for (int j = 0; j < k; j++) {
                if (j < HELD_BITS) {
                    with_held[j] += gates[gate_index(j, k)];
                } else {
                    pairs += gates[gate_index(j, k)] * value_of(j);
                }
            }
        }
    }
    held_phase<Real> phase = {singles + pairs * tables.pair_weight(), {}, {}};
#pragma unroll
    for (int k = 0; k < HELD_BITS; k++) {
        phase.linear[k] = gates[gate_index(k, k)] + with_held[k] * tables.pair_weight();
#pragma unroll
        for (int j = 0; j < k; j++) {
            phase.pair[gate_index(j, k - 1)] = gates[gate_index(j, k)] * tables.pair_weight();
        }
    }
    return phase;
}

#endif
