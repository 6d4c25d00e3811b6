/* The layers form's quadratic phase, narrowed step by step: from a row's gates, to a form in the
 * tile's bits, to a form in the four bits that a thread holds. */
#ifndef QENC_CUDA_LAYERS_PHASE_CUH
#define QENC_CUDA_LAYERS_PHASE_CUH

#include "layers_pass.cuh"

/* Where gate (j, k), j <= k, is among a row's. */
static __host__ __device__ constexpr int gate_index(int j, int k) {
    return k * (k + 1) / 2 + j;
}

/* A block's tables in shared memory. A form is a constant and a linear coefficient for each of the
 * tile's places. There is one per row of the tile, or one per value of the folded bits. */
template <class Real> struct phase_tables {
    turn<Real> *gates; /* half of each gate's angle, which a centred gate needs exactly */
    turn<Real> *forms;
    int row_bits, tile_places;
    int gate_stride, form_stride; /* for wide loads, and rows on different banks */

    __device__ phase_tables(const pass &pass, void *shared) {
        tile_places = QENC_MIN(pass.places, TILE_BITS);
        row_bits = TILE_BITS - tile_places;
        gate_stride = ((gate_index(0, pass.places) + 3) & ~3) | 4;
        form_stride = (tile_places + 1) | 1;
        gates = (turn<Real> *)shared;
        forms = gates + (gate_stride << row_bits);
    }
};

template <class Real>
static __device__ void tabulate_gates(const pass &pass, const phase_tables<Real> &tables) {
    const int tile_row = threadIdx.x & ((1 << tables.row_bits) - 1);
    const int64_t row = (tile_start(pass) >> pass.places) + tile_row;
    for (int gate = threadIdx.x >> tables.row_bits; gate < gate_index(0, pass.places);
         gate += THREADS >> tables.row_bits) {
        const int k = (int)(sqrtf(2 * gate + 1) - 0.5F);
        double angle = 0;
        if (row < pass.rows && k < pass.map.qubits) {
            const int a = qenc_map_bit(&pass.map, bit_of_place(pass, gate - gate_index(0, k)));
            const int b = qenc_map_bit(&pass.map, bit_of_place(pass, k));
            angle = qenc_layers_gate(&pass.map, pass.x + row * pass.x_row_bytes, pass.dtype,
                                     QENC_MIN(a, b), QENC_MAX(a, b));
        }
        if (!isfinite(angle)) {
            qenc_cuda_fault(pass.faults, 0, row);
        }
        tables.gates[tile_row * tables.gate_stride + gate] = turn_of<Real>(angle / 2);
    }
}

/* A group of lanes makes each form, a lane to a place. With the tile's bits all clear, a lane finds
 * what setting its own adds, and its share of the phase there. */
template <class Real>
static __device__ void tabulate_forms(const pass &pass, const phase_tables<Real> &tables) {
    const int lane_bits = 32 - __clz(pass.places - 1);
    const int forms = 1 << (tables.row_bits + pass.folded_bits);
    const int parity = qenc_layers_on_parity(&pass.map);
    const int centred = qenc_layers_centred(&pass.map);
    const int unfolded = pass.places - pass.folded_bits;
    for (int item = threadIdx.x; item < QENC_MAX(forms << lane_bits, WARP); item += THREADS) {
        const int form = item >> lane_bits;
        const int k = item & ((1 << lane_bits) - 1);
        const bool used = form < forms && k < pass.places;
        const turn<Real> *gates = tables.gates + (tables.row_bits ? form * tables.gate_stride : 0);
        const uint64_t fixed = (uint64_t)blockIdx.x << TILE_BITS & ((UINT64_C(1) << unfolded) - 1);
        const uint32_t bits = tables.row_bits ? 0 : (uint32_t)(fixed | (uint64_t)form << unfolded);
        const int own = bits >> k & 1;
        turn<Real> linear = 0, constant = 0;
#pragma unroll 4
        for (int j = 0; j < (used ? pass.places : 0); j++) {
            const turn<Real> half = gates[gate_index(QENC_MIN(j, k), QENC_MAX(j, k))];
            const int other = bits >> j & 1;
            const int when_clear = j != k && parity ? other : 0;
            const int when_set = j == k ? 1 : other ^ parity;
            linear += half * (2 * (when_set - when_clear));
            constant += j <= k ? half * (2 * (own ? when_set : when_clear) - centred) : 0;
        }
        for (int step = 1; step < 1 << lane_bits; step *= 2) {
            constant += __shfl_xor_sync(ALL_LANES, constant, step);
        }
        if (used && k < tables.tile_places) {
            tables.forms[form * tables.form_stride + 1 + k] = linear;
        }
        if (used && k == 0) {
            tables.forms[form * tables.form_stride] = constant;
        }
    }
}

/* The phase over a thread's amplitudes, when it holds the tile's lowest places. */
template <class Real> struct held_phase {
    turn<Real> constant, linear[HELD_BITS];
    turn<Real> pair[gate_index(0, HELD_BITS - 1)]; /* j < k is at gate_index(j, k - 1) */

    __device__ __forceinline__ turn<Real> at(int index) const {
        turn<Real> pairs = 0, sum = constant;
#pragma unroll
        for (int k = 0; k < HELD_BITS; k++) {
            sum += index >> k & 1 ? linear[k] : 0;
#pragma unroll
            for (int j = 0; j < k; j++) {
                pairs += index >> k & index >> j & 1 ? pair[gate_index(j, k - 1)] : 0;
            }
        }
        return sum + pairs;
    }
};

/* Whether place k, above the held ones, is set in this thread's amplitudes. */
static __device__ __forceinline__ uint32_t thread_bit(int k) {
    return threadIdx.x >> (k - HELD_BITS) & 1;
}

template <class Real> static __device__ int thread_row(const phase_tables<Real> &tables) {
    return threadIdx.x >> (THREAD_BITS - tables.row_bits);
}

/* The terms that multiply two of the tile's bits. */
template <class Real>
static __device__ __forceinline__ held_phase<Real>
quadratic_terms(const pass &pass, const phase_tables<Real> &tables) {
    struct alignas(16) aligned_gates {
        turn<Real> at[gate_index(0, TILE_BITS)];
    };
    const auto &gates =
        ((const aligned_gates *)(tables.gates + thread_row(tables) * tables.gate_stride))->at;
    held_phase<Real> phase = {};
#pragma unroll
    for (int k = HELD_BITS; k < TILE_BITS; k++) {
        if (k >= tables.tile_places) {
            break;
        }
        turn<Real> with_thread = 0;
#pragma unroll
        for (int j = 0; j < k; j++) {
            if (j < HELD_BITS) {
                phase.linear[j] += gates[gate_index(j, k)] * thread_bit(k);
            } else {
                with_thread += gates[gate_index(j, k)] * thread_bit(j);
            }
        }
        phase.constant += with_thread * thread_bit(k);
    }
    /* The parity of two bits is b_j + b_k - 2 b_j b_k, and the table has halves. */
    const turn<Real> weight = qenc_layers_on_parity(&pass.map) ? -4 : 2;
    phase.constant *= weight;
#pragma unroll
    for (int k = 0; k < HELD_BITS; k++) {
        phase.linear[k] *= weight;
#pragma unroll
        for (int j = 0; j < k; j++) {
            phase.pair[gate_index(j, k - 1)] = gates[gate_index(j, k)] * weight;
        }
    }
    return phase;
}

/* Completes the quadratic terms, for one value of the folded bits. */
template <class Real>
static __device__ __forceinline__ held_phase<Real>
with_form(held_phase<Real> phase, const phase_tables<Real> &tables, int folded) {
    const turn<Real> *form = tables.forms + (thread_row(tables) + folded) * tables.form_stride;
    phase.constant += form[0];
#pragma unroll
    for (int k = 0; k < TILE_BITS; k++) {
        if (k < HELD_BITS) {
            phase.linear[k] += form[1 + k];
        } else if (k < tables.tile_places) {
            phase.constant += form[1 + k] * thread_bit(k);
        }
    }
    return phase;
}

#endif
