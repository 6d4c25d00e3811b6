/* One stage of a circuit, on a tile in shared memory. It reads and writes each amplitude there
 * once, and moves nothing else but its tables. */
#ifndef QENC_CUDA_CIRCUIT_STAGE_CUH
#define QENC_CUDA_CIRCUIT_STAGE_CUH

#include "circuit_read.cuh"
#include "circuit_turn.cuh"
#include "circuit_waves.cuh"

template <bool PLAIN, typename T>
STAGE_INLINE void gates_forward(const stage_tables &tables, const stage_tile &tile,
                                const qenc_stage *stage, uint32_t phase, int turns,
                                const holding<T> &h) {
    amplitude<T> psi[OWN];
    take(psi, h, 0);
    if (phase != QENC_NONE) {
        for_phases<T>(tables, tile, tables.actions[phase], h.place,
                      [&](int i, auto times) { psi[i] = times(psi[i]); });
    }
    if constexpr (PLAIN) {
        free_forward<0, QENC_STAGE_BITS>(psi, tables, tile, stage, h.place);
    } else {
        for_turns<false>(
            stage, turns,
            [&](auto bit) { free_forward<bit.value, 2>(psi, tables, tile, stage, h.place); },
            [&](auto bit, const qenc_stage_turn &turn) {
                turn_forward<bit.value>(psi, tables, tile, turn, h.place);
            });
    }
    put_back(psi, afresh(h, tables), 0);
}

template <bool PLAIN, typename T>
STAGE_INLINE void gates_backward(const stage_tables &tables, const stage_tile &tile,
                                 const qenc_stage *stage, uint32_t phase, int turns,
                                 const holding<T> &h) {
    amplitude<T> psi[OWN];
    amplitude<T> lambda[OWN];
    take(psi, h, 0);
    take(lambda, h, tables.adjoint_bytes);
    if constexpr (PLAIN) {
        free_backward<0, QENC_STAGE_BITS, true>(psi, lambda, tables, tile, stage, h.place);
    } else {
        for_turns<true>(
            stage, turns,
            [&](auto bit) {
                free_backward<bit.value, 2, false>(psi, lambda, tables, tile, stage, h.place);
            },
            [&](auto bit, const qenc_stage_turn &turn) {
                turn_backward<bit.value>(psi, lambda, tables, tile, turn, h.place);
            });
    }
    if (phase != QENC_NONE) {
        const qenc_action &action = tables.actions[phase];
        if (action.sum != QENC_NONE) {
            T overlaps[OWN];
#pragma unroll
            for (int i = 0; i < OWN; i++) {
                overlaps[i] = plus_im<T>(0, lambda[i], psi[i]);
            }
            put_wave_sums(overlaps, tables, tile, action, h.place);
        }
        for_phases<T>(tables, tile, action, h.place, [&](int i, auto times) {
            psi[i] = conjugate(times(conjugate(psi[i])));
            lambda[i] = conjugate(times(conjugate(lambda[i])));
        });
    }
    const holding<T> same = afresh(h, tables);
    put_back(psi, same, 0);
    put_back(lambda, same, tables.adjoint_bytes);
}

template <bool BACKWARD, bool PLAIN, typename T>
STAGE_INLINE void gates(const stage_tables &tables, const stage_tile &tile, const qenc_stage *stage,
                        uint32_t phase, int turns, const holding<T> &h) {
    if constexpr (BACKWARD) {
        gates_backward<PLAIN>(tables, tile, stage, phase, turns, h);
    } else {
        gates_forward<PLAIN>(tables, tile, stage, phase, turns, h);
    }
}

/* A row of the matrix at a time, straight back to shared memory, which keeps the code short. */
template <int QUBITS, bool BACKWARD, typename T>
STAGE_INLINE void multiply_dense(const amplitude<T> (&own)[OWN], const qenc_complex *matrix,
                                 const holding<T> &h, uint32_t active, uint32_t vector_bytes) {
    constexpr int SIZE = 1 << QUBITS;
#pragma unroll 1
    for (int row = 0; row < SIZE; row++) {
        amplitude<T> results[OWN / SIZE] = {};
#pragma unroll
        for (int column = 0; column < SIZE; column++) {
            const qenc_complex given =
                fetch(matrix + (BACKWARD ? column * SIZE + row : row * SIZE + column));
            const amplitude<T> conjugated = {(T)given.re, (T)(BACKWARD ? given.im : -given.im)};
#pragma unroll
            for (int group = 0; group < OWN / SIZE; group++) {
                const amplitude<T> z = own[group * SIZE + column];
                results[group] = {plus_re(results[group].re, conjugated, z),
                                  plus_im(results[group].im, conjugated, z)};
            }
        }
#pragma unroll
        for (int group = 0; group < OWN / SIZE; group++) {
            if (active >> group * SIZE & 1) {
                in_tile<T>(h.bytes_of(group * SIZE | row), vector_bytes) = results[group];
            }
        }
    }
}

template <bool BACKWARD, typename T>
STAGE_INLINE void dense(const stage_tables &tables, const qenc_action &action, holding<T> h) {
    /* The thread's first amplitude must be the one where all the sides are 0. */
#pragma unroll
    for (int j = 0; j < QENC_MAX_UNITARY_QUBITS; j++) {
        if (j < action.target_count &&
            qenc_parity(h.place & action.sides[j].mask) != action.sides[j].inverted) {
            h.bytes ^= h.flips[j];
        }
    }
    const uint32_t active =
        controlled(tables.controls + action.first_control, action.control_count, h.place);
    const qenc_complex *matrix = tables.entries + action.coefficient;
#pragma unroll 1
    for (uint32_t vector = 0; vector < (BACKWARD ? 2 : 1); vector++) {
        const uint32_t vector_bytes = vector * tables.adjoint_bytes;
        amplitude<T> own[OWN];
        take(own, h, vector_bytes);
        if (action.target_count == 2) {
            multiply_dense<2, BACKWARD>(own, matrix, h, active, vector_bytes);
        } else if (action.target_count == 3) {
            multiply_dense<3, BACKWARD>(own, matrix, h, active, vector_bytes);
        } else {
            multiply_dense<4, BACKWARD>(own, matrix, h, active, vector_bytes);
        }
    }
}

/* Begins by waiting for the tile's other threads to finish the stage before. */
template <bool BACKWARD, typename T>
STAGE_INLINE void run_stage(const stage_tables &tables, const stage_tile &tile,
                            const qenc_stage *stage) {
    const qenc_stage_head head = fetch(&stage->head);
    const uint32_t base =
        __ldg(&stage->in_warp[threadIdx.x % WARP]) ^ __ldg(&stage->of_warp[threadIdx.x / WARP]);
    const holding<T> h = {(base & tables.place_mask) ^ tile.high_bits,
                          base * (uint32_t)sizeof(amplitude<T>),
                          {head.register_bytes[0], head.register_bytes[1], head.register_bytes[2],
                           head.register_bytes[3]}};
    if (tables.place_mask < WARP * OWN) {
        __syncwarp();
    } else {
        __syncthreads();
    }
    if (head.is_plain) {
        /* With no branch between the turns, each one's loads hide behind the one before. */
        gates<BACKWARD, true>(tables, tile, stage, QENC_NONE, QENC_STAGE_BITS, h);
    } else if (head.kind == QENC_ACTION_DENSE) {
        dense<BACKWARD>(tables, tables.actions[head.action], h);
    } else if (head.kind != QENC_ACTION_READ) {
        gates<BACKWARD, false>(tables, tile, stage, head.action, head.count, h);
    } else if constexpr (BACKWARD) {
        read_backward(tables, tile, stage, head, h);
    } else {
        read_forward(tables, tile, stage, head, h);
    }
}

#endif
