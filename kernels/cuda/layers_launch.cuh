/* The kernels that run passes of the layers form, and their grids. */
#ifndef QENC_CUDA_LAYERS_LAUNCH_CUH
#define QENC_CUDA_LAYERS_LAUNCH_CUH

#include "layers_tile.cuh"
#include "tickets.cuh"

namespace {

constexpr int MOST_BATCH_BITS = 2;
constexpr size_t BATCH_TABLE_BYTES = 20 * QENC_KIB; /* more would leave room for fewer blocks */
constexpr int LEAST_BLOCKS_PER_MULTIPROCESSOR = 16;

template <class Real> constexpr int BLOCKS_PER_MULTIPROCESSOR = sizeof(Real) == 4 ? 4 : 2;

extern __shared__ uint4 table_memory[];

template <class Real>
__global__ void __launch_bounds__(THREADS, BLOCKS_PER_MULTIPROCESSOR<Real>)
    run_pass(const __grid_constant__ pass pass) {
    __shared__ double words[SHARED_WORDS];
    /* Blocks that run together take neighbouring tiles, so the cache joins their sectors into
     * lines. */
    const phase_tables<Real> tables = {pass, (char *)table_memory, blockIdx.x, gridDim.x, 0};
    if (pass.has_phase()) {
        tabulate(tables);
    }
#pragma unroll 1
    for (int member = 0; tables.tile(member) < pass.tiles; member++) {
        const unsigned tile = tables.tile(member);
        held<Real> values;
        const int layout =
            run_steps(values, tables, member, start_tile<true>(values, tables, member), words,
                      pass.batch_bits == 0);
        if (pass.places == pass.map.qubits &&
            (int64_t)(tile + 1) << TILE_BITS <= pass.rows << pass.places) {
            store_tile(values, pass, tile, layout, false);
        } else {
            store_checked(pass, tile, layout, values);
        }
    }
}

template <class Real> constexpr size_t TILE_BYTES = sizeof(amplitude<Real>) << TILE_BITS;

/* A pass whose every place above the tile is folded. */
template <class Real>
__global__ void __launch_bounds__(THREADS, sizeof(Real) == 4 ? 3 : 2)
    run_twins(const __grid_constant__ pass pass) {
    __shared__ double words[SHARED_WORDS];
    amplitude<Real> *parked = (amplitude<Real> *)table_memory + threadIdx.x;
    const phase_tables<Real> tables = {pass, (char *)table_memory + TILE_BYTES<Real>,
                                       blockIdx.x << pass.batch_bits, 1, pass.batch_bits};
    tabulate(tables);
#pragma unroll 1
    for (int member = 0; member < 1 << pass.batch_bits; member++) {
        held<Real> values;
        if (member % 2 == 0) {
            start_twins(values, tables, member, parked);
        } else {
#pragma unroll
            for (int i = 0; i < HELD; i++) {
                values[i] = parked[i * THREADS];
            }
        }
        store_tile(values, pass, tables.tile(member), run_steps(values, tables, member, 1, words),
                   false);
    }
}

/* Two passes in one launch, so that the second finds a row in the cache. A block runs the first on
 * the batch of its ticket, and the second on the batch `lag` before, which is at least a row. */
struct relay {
    pass first, second;
    tally handed;
    unsigned batches, lag;
};

template <class Real>
__global__ void __launch_bounds__(THREADS, BLOCKS_PER_MULTIPROCESSOR<Real>)
    run_relay(const __grid_constant__ relay race) {
    __shared__ double words[SHARED_WORDS];
    const pass &first = race.first, &second = race.second;
    const int batch_bits = first.batch_bits, row_bits = first.places - TILE_BITS - batch_bits;
    const unsigned ahead = race.handed.take_ticket(), behind = ahead - race.lag;
    const bool runs_first = ahead < race.batches, runs_second = ahead >= race.lag;
    const phase_tables<Real> leading = {first, (char *)table_memory, ahead << batch_bits, 1,
                                        batch_bits};
    const phase_tables<Real> trailing = {second, leading.memory + leading.bytes(),
                                         behind << batch_bits, 1, batch_bits};

    /* The second pass goes first, so that its waits for memory hide behind the tables. */
    const bool tabulates_first = runs_first && first.has_phase();
    const bool tabulates_second = runs_second && second.has_phase();
    if (tabulates_first) {
        tabulate_gates(leading);
    }
    if (tabulates_second) {
        tabulate_gates(trailing);
    }
    if (runs_second && threadIdx.x == THREADS - 1) {
        race.handed.await(behind >> row_bits, 1U << row_bits);
    }
    __syncthreads();
    held<Real> values;
    if (runs_second) {
        load_tile(values, second, trailing.tile(0));
    }
    if (tabulates_first) {
        narrow_to_tiles(leading, threadIdx.x);
    }
    if (tabulates_second) {
        narrow_to_tiles(trailing, threadIdx.x ^ THREADS / 2);
    }
    __syncthreads();

#pragma unroll 1
    for (int member = 0; runs_second && member < 1 << batch_bits; member++) {
        if (member) {
            load_tile(values, second, trailing.tile(member));
        }
        const int layout = run_steps(values, trailing, member, second.first_step, words);
        store_tile(values, second, trailing.tile(member), layout, true);
    }
#pragma unroll 1
    for (int member = 0; runs_first && member < 1 << batch_bits; member++) {
        const int layout =
            run_steps(values, leading, member, start_tile<false>(values, leading, member), words);
        store_tile(values, first, leading.tile(member), layout, false);
    }
    __syncthreads();
    if (runs_first && threadIdx.x == 0) {
        race.handed.hand_over(ahead >> row_bits);
    }
}

template <class Real> size_t table_bytes(const pass &pass) {
    return phase_tables<Real>{pass, NULL, 0, 0, 0}.bytes();
}

template <class Real> void launch_twins(pass pass, const qenc_stream *stream) {
    pass.batch_bits = sizeof(Real) == 4 ? 2 : 1;
    qenc_cuda_allow_shared<run_twins<Real>>(stream);
    run_twins<Real><<<pieces(pass.tiles, pass.batch_bits), THREADS,
                      TILE_BYTES<Real> + table_bytes<Real>(pass), qenc_cuda_queue(stream)>>>(pass);
}

template <class Real> void launch(pass pass, const qenc_stream *stream) {
    if (pass.has_twins) {
        launch_twins<Real>(pass, stream);
        return;
    }
    const unsigned least_blocks =
        LEAST_BLOCKS_PER_MULTIPROCESSOR * qenc_cuda_device(stream)->multiprocessors;
    while (pass.has_phase() && pass.batch_bits < MOST_BATCH_BITS &&
           pass.batch_bits + pass.row_bits < THREAD_BITS &&
           2 * table_bytes<Real>(pass) <= BATCH_TABLE_BYTES &&
           pass.tiles >> pass.batch_bits >= 2 * least_blocks) {
        pass.batch_bits++;
    }
    qenc_cuda_allow_shared<run_pass<Real>>(stream);
    run_pass<Real><<<pieces(pass.tiles, pass.batch_bits), THREADS, table_bytes<Real>(pass),
                     qenc_cuda_queue(stream)>>>(pass);
}

/* A relay gains most for rows of up to a third of the cache, and nothing beyond two thirds. Either
 * way the bits are the same. */
template <class Real> void launch_pair(pass first, pass second, const qenc_stream *stream) {
    const qenc_cuda_backend *device = qenc_cuda_device(stream);
    const size_t row_bytes = sizeof(amplitude<Real>) << first.places;
    const size_t third = device->cache_bytes / 3;
    if (first.folded_bits || row_bytes > 2 * third) {
        launch<Real>(first, stream);
        launch<Real>(second, stream);
        return;
    }
    /* Two tiles share the wait for their tables. More would crowd the cache. */
    first.batch_bits = second.batch_bits = 1;
    relay race = {first, second, {((const qenc_cuda_stream *)stream)->counts}, first.tiles / 2, 0};
    /* A batch is handed over about when all the blocks that ran with it have made way. Where the
     * row leaves the cache little room, it is better to wait for it. */
    const size_t resident = BLOCKS_PER_MULTIPROCESSOR<Real> * device->multiprocessors;
    const size_t slack = resident - resident * QENC_MIN(row_bytes, third) / device->cache_bytes;
    race.lag = (unsigned)QENC_MIN(race.batches / first.rows + slack, race.batches);
    cudaMemsetAsync(race.handed.counts, 0, tally::counts_for(first.rows) * sizeof(unsigned),
                    qenc_cuda_queue(stream));
    qenc_cuda_allow_shared<run_relay<Real>>(stream);
    run_relay<Real>
        <<<race.batches + race.lag, THREADS, table_bytes<Real>(first) + table_bytes<Real>(second),
           qenc_cuda_queue(stream)>>>(race);
}

} // namespace

#endif
