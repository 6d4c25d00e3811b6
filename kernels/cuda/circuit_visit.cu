/* One pass of a circuit. A block brings a tile into shared memory, or several if they are small,
 * runs all the pass's stages there, and stores what is still needed. So a pass reads and writes
 * each amplitude at most once, and going backward its adjoint too. */
#include "circuit_visit.cuh"

#include "circuit_stage.cuh"
#include "gpu_tiles.h"

#include <algorithm>
#include <cuda_pipeline_primitives.h>

constexpr int MOST_TILE_BITS = QENC_STAGE_BITS + QENC_STAGE_THREAD_BITS;
constexpr int LEAST_BLOCK_BITS = 10; /* two warps */

/* The order in which a block moves its amplitudes between shared memory and a row. Each bit of a
 * thread's number, and of its amplitude's, has a mask for either side. */
struct route {
    uint32_t thread_shared[QENC_STAGE_THREAD_BITS], thread_memory[QENC_STAGE_THREAD_BITS];
    uint32_t own_shared[QENC_STAGE_BITS], own_memory[QENC_STAGE_BITS];
    uint32_t tile_memory[QENC_MAX_QUBITS]; /* for each bit of the tile's number in its row */
    uint32_t offset;
};

struct visit_job {
    stage_tables tables;
    const qenc_stage *stages;
    int stage_count;
    int qubits, tile_bits;
    int held_bits;     /* a tile in shared memory has at least a thread's amplitudes */
    uint32_t pad_mask; /* the bits that this adds */
    uint32_t skew;
    qenc_visit visit;
    route stored, finished;

    uint32_t first_row_real, row_reals;
    const double *seeds;
    int64_t seed_count;
    int marginal_count;
    const void *grad;
    qenc_dtype grad_dtype;
    double *parts; /* where sum 0 of the program would be */
    int64_t part_stride;
};

/* The block's first tile, and how much of its shared memory holds tiles of the visit. */
struct block_tiles {
    int64_t row;
    uint32_t number, held;
};

/* Calls move(i, place, index) for each of the thread's amplitudes, with its place in shared memory
 * and its index from the start of the block's first row. */
template <typename Move>
STAGE_INLINE void for_route(const route &way, const block_tiles &block, Move move) {
    uint32_t place = 0;
    uint32_t index = way.offset ^ qenc_combine(way.tile_memory, block.number);
#pragma unroll
    for (int bit = 0; bit < QENC_STAGE_THREAD_BITS; bit++) {
        if (threadIdx.x >> bit & 1) {
            place ^= way.thread_shared[bit];
            index ^= way.thread_memory[bit];
        }
    }
#pragma unroll
    for (int i = 0; i < OWN; i++) {
        if (i) { /* a Gray code, so that each amplitude takes one mask */
            const int bit = i & 1 ? 0 : i & 2 ? 1 : i & 4 ? 2 : 3;
            place ^= way.own_shared[bit];
            index ^= way.own_memory[bit];
        }
        move(i, place, index);
    }
}

STAGE_INLINE bool is_held(const visit_job &job, const block_tiles &block, uint32_t place) {
    return place < block.held && !(place & job.pad_mask);
}

template <typename T>
STAGE_INLINE amplitude<T> &at_place(const visit_job &job, uint32_t place, uint32_t vector_bytes) {
    return in_tile<T>((place ^ (place >> job.held_bits & job.skew)) *
                          (uint32_t)sizeof(amplitude<T>),
                      vector_bytes);
}

STAGE_INLINE bool is_full(const visit_job &job, const block_tiles &block) {
    return block.held == blockDim.x * OWN && !job.pad_mask;
}

/* Calls move(amplitude in shared memory, index, is_held) for each of the thread's. Most blocks are
 * full and have no skew, and then need no checks. */
template <typename T, typename Move>
STAGE_INLINE void for_own(const visit_job &job, const route &way, const block_tiles &block,
                          uint32_t vector_bytes, Move move) {
    if (is_full(job, block) && !job.skew) {
        for_route(way, block, [&](int, uint32_t place, uint32_t index) {
            move(in_tile<T>(place * (uint32_t)sizeof(amplitude<T>), vector_bytes), index, true);
        });
    } else {
        for_route(way, block, [&](int, uint32_t place, uint32_t index) {
            move(at_place<T>(job, place, vector_bytes), index, is_held(job, block, place));
        });
    }
}

/* The first of the block's first row. The compiler would else add that to each index anew. */
template <typename Number>
STAGE_INLINE Number *row_start(Number *states, const visit_job &job, const block_tiles &block) {
    Number *start = states + (block.row << job.qubits);
    asm("" : "+l"(start));
    __builtin_assume(__isGlobal(start));
    return start;
}

/* With no states, each is `first` at index 0. The loads may still be in flight afterwards. */
template <typename T>
STAGE_INLINE void load_states(const visit_job &job, const block_tiles &block, const void *states,
                              T first, uint32_t vector_bytes) {
    if (!states || !is_full(job, block)) {
#pragma unroll
        for (int i = 0; i < OWN; i++) {
            const uint32_t place = i * blockDim.x + threadIdx.x;
            const bool is_first = !(place & job.tables.place_mask) && !block.number;
            at_place<T>(job, place, vector_bytes) = {is_first ? first : 0, 0};
        }
        __syncthreads();
    }
    if (states) {
        const amplitude<T> *from = row_start((const amplitude<T> *)states, job, block);
        for_own<T>(job, job.stored, block, vector_bytes,
                   [&](amplitude<T> &own, uint32_t index, bool is_held) {
                       if (is_held) {
                           __pipeline_memcpy_async(&own, from + index, sizeof own);
                       }
                   });
    }
}

template <typename T>
STAGE_INLINE void load_real_states(const visit_job &job, const block_tiles &block) {
    const T *from = row_start((const T *)job.visit.from, job, block);
    for_own<T>(job, job.stored, block, 0, [&](amplitude<T> &own, uint32_t index, bool is_held) {
        own = {is_held ? __ldg(from + index) : 0, 0};
    });
}

STAGE_INLINE void wait_for_loads() {
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
}

template <typename T>
STAGE_INLINE void store_states(const visit_job &job, const route &way, const block_tiles &block,
                               void *states, uint32_t vector_bytes) {
    amplitude<T> *to = row_start((amplitude<T> *)states, job, block);
    for_own<T>(job, way, block, vector_bytes, [&](amplitude<T> own, uint32_t index, bool is_held) {
        if (is_held) {
            to[index] = own;
        }
    });
}

/* The adjoint of the finished states: the caller's, or that of their marginal. */
template <typename T>
STAGE_INLINE void load_cotangent(const visit_job &job, const block_tiles &block) {
    int64_t indices[OWN];
    uint32_t places[OWN];
    for_route(job.finished, block, [&](int i, uint32_t place, uint32_t index) {
        places[i] = place;
        indices[i] = is_held(job, block, place) ? (block.row << job.qubits) + index : -1;
    });
    amplitude<T> own[OWN];
    if (job.visit.source == QENC_ADJOINT_GRAD) {
        load_entries(own, job.grad, job.grad_dtype, [&](int i) { return indices[i]; });
    } else {
        wait_for_loads();
#pragma unroll
        for (int i = 0; i < OWN; i++) {
            const T seed = indices[i] < 0
                               ? 0
                               : 2 * (T)job.seeds[indices[i] >> (job.qubits - job.marginal_count)];
            const amplitude<T> psi = at_place<T>(job, places[i], 0);
            own[i] = {seed * psi.re, seed * psi.im};
        }
    }
#pragma unroll
    for (int i = 0; i < OWN; i++) {
        at_place<T>(job, places[i], job.tables.adjoint_bytes) = own[i];
    }
}

/* The tile that this thread works on in the stages. Spare threads repeat the visit's last. */
STAGE_INLINE stage_tile own_tile(const visit_job &job, int64_t first, uint32_t count) {
    const uint32_t slot = threadIdx.x >> (job.held_bits - QENC_STAGE_BITS);
    const int64_t tile = first + min(slot, count - 1);
    const int64_t row = tile >> (job.qubits - job.tile_bits);
    const int part_bits = max(job.held_bits - QENC_STAGE_BITS - WARP_BITS, 0);
    const int64_t part = tile << part_bits | (threadIdx.x / WARP & ((1 << part_bits) - 1));
    return {(uint32_t)(tile - (row << (job.qubits - job.tile_bits))) << job.tile_bits |
                (slot & job.skew),
            job.first_row_real + (uint32_t)row * job.row_reals, job.seeds + row * job.seed_count,
            slot < count ? job.parts + part * job.part_stride : NULL};
}

/* Its registers are rationed so that a multiprocessor has room for BLOCKS tiles of 2^BITS. */
template <typename T, bool BACKWARD, int BITS, int BLOCKS>
static __global__ void __launch_bounds__(1 << (BITS - QENC_STAGE_BITS), BLOCKS)
    visit_tiles(const __grid_constant__ visit_job job) {
    const qenc_visit &visit = job.visit;
    const uint32_t slots = blockDim.x >> (job.held_bits - QENC_STAGE_BITS);
    const int64_t before = (int64_t)blockIdx.x * slots;
    const uint32_t count = (uint32_t)min((int64_t)slots, visit.tile_count - before);
    const int64_t first = visit.first_tile + before;
    const int64_t row = first >> (job.qubits - job.tile_bits);
    const block_tiles block = {row, (uint32_t)(first - (row << (job.qubits - job.tile_bits))),
                               count << job.held_bits};
    if (!BACKWARD && visit.is_real) {
        load_real_states<T>(job, block);
    } else {
        load_states<T>(job, block, visit.from, 1, 0);
    }
    if constexpr (BACKWARD) {
        if (visit.source == QENC_ADJOINT_STORED || visit.source == QENC_ADJOINT_ZERO) {
            load_states<T>(job, block, visit.source == QENC_ADJOINT_STORED ? visit.adjoint : NULL,
                           0, job.tables.adjoint_bytes);
        } else {
            load_cotangent<T>(job, block);
        }
    }
    wait_for_loads();
    stage_tile tile = own_tile(job, first, count);
    asm volatile("" : "+r"(tile.high_bits)); /* or each stage would work it out again */
    const qenc_stage *stage = job.stages + (BACKWARD ? job.stage_count - 1 : 0);
    for (int left = job.stage_count; left > 0; left--, stage += BACKWARD ? -1 : 1) {
        run_stage<BACKWARD, T>(job.tables, tile, stage);
    }
    __syncthreads();
    if (visit.to) {
        store_states<T>(job, visit.finishes ? job.finished : job.stored, block, visit.to, 0);
    }
    if (BACKWARD && visit.keeps_adjoint) {
        store_states<T>(job, job.stored, block, visit.adjoint, job.tables.adjoint_bytes);
    }
}

int64_t qenc_cuda_circuit_parts(const qenc_compiled *program) {
    return INT64_C(1) << QENC_MAX(program->qubits - QENC_STAGE_BITS - WARP_BITS, 0);
}

/* Neighbouring threads get the masks that move least in memory, so that they make whole runs. */
static route route_of(const visit_job &job, int block_bits, const uint32_t *columns,
                      uint32_t offset) {
    route way = {};
    way.offset = offset;
    std::copy(columns + job.tile_bits, columns + job.qubits, way.tile_memory);
    uint64_t masks[MOST_TILE_BITS] = {}; /* in memory << 32 | in shared memory */
    for (int bit = 0; bit < job.tile_bits; bit++) {
        masks[bit] = (uint64_t)columns[bit] << 32 | 1U << bit;
    }
    for (int end = job.tile_bits - 1; end > 0; end--) {
        std::swap(masks[end], *std::max_element(masks, masks + end + 1));
        for (int bit = 0; bit < end; bit++) {
            masks[bit] = std::min(masks[bit], masks[bit] ^ masks[end]);
        }
    }
    for (int bit = job.tile_bits; bit < block_bits; bit++) {
        const uint64_t row = bit < job.held_bits ? 0 : UINT64_C(1) << (bit - job.held_bits);
        masks[bit] = row << job.qubits << 32 | 1U << bit;
    }
    const int thread_bits = block_bits - QENC_STAGE_BITS;
    for (int bit = 0; bit < block_bits; bit++) {
        const int own = bit - thread_bits;
        (own < 0 ? way.thread_shared[bit] : way.own_shared[own]) = (uint32_t)masks[bit];
        (own < 0 ? way.thread_memory[bit] : way.own_memory[own]) = (uint32_t)(masks[bit] >> 32);
    }
    return way;
}

template <typename T, bool BACKWARD, int BITS = QENC_GPU_MOST_TILE_BITS(sizeof(T) == 8, BACKWARD),
          int BLOCKS = 1>
static void launch(qenc_stream *stream, const visit_job &job, int block_bits) {
    qenc_cuda_allow_shared<visit_tiles<T, BACKWARD, BITS, BLOCKS>>(stream);
    const unsigned blocks = (unsigned)pieces(job.visit.tile_count, block_bits - job.held_bits);
    const size_t shared_bytes = sizeof(amplitude<T>) << (block_bits + BACKWARD);
    visit_tiles<T, BACKWARD, BITS, BLOCKS>
        <<<blocks, 1U << (block_bits - QENC_STAGE_BITS), shared_bytes, qenc_cuda_queue(stream)>>>(
            job);
}

/* More registers make the arithmetic quicker. More blocks matter more when the passes wait for
 * memory, or when one tile would otherwise have a multiprocessor to itself. */
static auto launcher_for(const qenc_compiled *program, bool is_backward) {
    if (program->is_double) {
        return is_backward ? launch<double, true> : launch<double, false>;
    }
    if (is_backward) {
        return launch<float, true>;
    }
    return program->qubits < MOST_TILE_BITS ? launch<float, false, MOST_TILE_BITS - 1, 3>
                                            : launch<float, false, MOST_TILE_BITS, 2>;
}

void qenc_cuda_circuit_visit(qenc_stream *stream, const qenc_chunk *chunk, const qenc_visit *visit,
                             double *parts) {
    const qenc_compiled *program = &chunk->program;
    const qenc_tables *tables = &chunk->tables;
    const qenc_pass *pass = visit->pass;
    const uint32_t real_bytes = program->is_double ? 8 : 4;
    const int held_bits = QENC_MAX(program->tile_bits, QENC_STAGE_BITS);
    const int block_bits = QENC_MAX(held_bits, LEAST_BLOCK_BITS);
    const bool has_parts = qenc_cuda_circuit_parts(program) > 1;
    visit_job job = {};
    job.tables = {tables->actions,
                  tables->controls,
                  tables->waves,
                  tables->entries,
                  (const char *)chunk->shared_coefficients,
                  QENC_MIN(1 << (held_bits - QENC_STAGE_BITS), WARP),
                  (1U << held_bits) - 1,
                  2 * real_bytes << block_bits,
                  0};
    job.stages = tables->stages + pass->first_stage;
    job.stage_count = (int)(program->is_gradient && !visit->is_backward ? pass->gate_stage_count
                                                                        : pass->stage_count);
    job.qubits = program->qubits;
    job.tile_bits = program->tile_bits;
    job.held_bits = held_bits;
    job.pad_mask = (1U << held_bits) - (1U << program->tile_bits);
    job.skew = qenc_stage_skew(held_bits, qenc_gpu_bank_bits(program->is_double));
    job.visit = *visit;
    job.stored = route_of(job, block_bits, pass->columns, 0);
    job.finished = route_of(job, block_bits, program->exit_columns, program->exit_offset);
    job.first_row_real =
        (uint32_t)((const char *)chunk->row_coefficients - job.tables.coefficients) / real_bytes;
    job.row_reals = program->row_reals;
    job.seeds = chunk->seeds;
    job.seed_count = chunk->seed_count;
    job.marginal_count = chunk->marginal_count;
    job.grad = chunk->grad;
    job.grad_dtype = chunk->grad_dtype;
    job.parts = has_parts ? parts - pass->first_sum : chunk->sums;
    job.part_stride = has_parts ? pass->sum_count : program->sum_count;
    launcher_for(program, visit->is_backward)(stream, job, block_bits);
}
