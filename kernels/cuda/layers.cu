/* The layers form: Hadamard layers that alternate with one quadratic phase D.
 *
 * The first layer makes the uniform state, so the work starts from D itself, computed in registers.
 * Up to 12 qubits, and for a single phase, the rest is one write of the output and no read. Above,
 * a layer visits the bits in groups, a pass for each, and the next layer visits them backwards, so
 * that the two share a pass. With one layer after the first (iqp, or two repeats), up to 15 qubits
 * take one pass, and up to 25 two.
 *
 * Long work comes in steps, each of some rows, or of some of one row's passes. */
#include "layers_launch.cuh"
#include "states.h"
#include "steps.h"

#include <optional>

namespace {

constexpr int MOST_FOLDED_BITS = 4; /* a fifth costs more arithmetic than a pass costs traffic */
constexpr int ONE_PASS_FOLDED_BITS = 3;           /* with a fourth, a relay is quicker */
constexpr size_t TWIN_TABLE_BYTES = 9 * QENC_KIB; /* the most that a batch of twins takes */
/* A step passes over this many bytes of states, counting them again for each pass or layer. */
constexpr int64_t STEP_BYTES = 32 * QENC_GIB;

/* The index bits in groups, the highest first. The last group is the lowest TILE_BITS. */
struct grouping {
    int folded_bits;
    bool has_twins;
    int high_bits, high_groups;
};

/* They pay only if two blocks still fit a multiprocessor. */
bool has_room_for_twins(const qenc_backend *backend, size_t amplitude_bytes) {
    const size_t block_bytes =
        sizeof(double) * SHARED_WORDS + (amplitude_bytes << TILE_BITS) + TWIN_TABLE_BYTES;
    return backend->traits.block_shared_bytes >= 2 * block_bytes;
}

grouping group_bits(const qenc_backend *backend, const qenc_map &map, int layers,
                    size_t amplitude_bytes) {
    const int above = layers > 0 ? QENC_MAX(map.qubits - TILE_BITS, 0) : 0;
    if (layers == 1 && above <= ONE_PASS_FOLDED_BITS) {
        return {above,
                above == ONE_PASS_FOLDED_BITS && has_room_for_twins(backend, amplitude_bytes), 0,
                0};
    }
    const int widest = TILE_BITS - ceil_log2(SECTOR_BYTES / amplitude_bytes);
    /* Folding pays only where it saves a pass, and serves only one layer. A second phase takes
     * some of the time that it could use. */
    const int most = MOST_FOLDED_BITS - (map.reps - 1);
    const int excess = QENC_MAX(above - widest, 0);
    const int folded = layers == 1 && excess <= most ? excess : 0;
    return {folded, false, above - folded, (above - folded + widest - 1) / widest};
}

/* Of a place as the phases number them. */
int bit_of_place(const pass &pass, int place) {
    if (pass.phase_layout == HIGH && place < TILE_BITS) {
        place = (place + HIGH) % TILE_BITS;
    }
    const int between = pass.group_low - pass.run_bits;
    return place < pass.run_bits         ? place
           : place < TILE_BITS           ? place + between
           : place < TILE_BITS + between ? place - TILE_BITS + pass.run_bits
                                         : place;
}

void choose_group(pass *pass, const grouping &groups, int group) {
    const unsigned whole_tile = (1U << TILE_BITS) - 1;
    if (group == groups.high_groups) {
        pass->run_bits = pass->group_low = TILE_BITS;
        pass->mixed = whole_tile >> QENC_MAX(TILE_BITS - pass->map.qubits, 0);
    } else {
        const int below = groups.high_groups - 1 - group;
        const int low = groups.high_bits * below / groups.high_groups;
        const int high = groups.high_bits * (below + 1) / groups.high_groups;
        pass->group_low = TILE_BITS + low;
        pass->run_bits = TILE_BITS - (high - low);
        pass->mixed = whole_tile >> pass->run_bits << pass->run_bits;
    }
    for (int place = 0; place < pass->map.qubits; place++) {
        pass->qubit_at[place] = (uint8_t)qenc_map_bit(&pass->map, bit_of_place(*pass, place));
    }
}

double first_scale(const qenc_map &map) {
    const int halves = map.qubits * (map.reps + map.final_hadamard);
    int bits = halves / 2;
    for (int repeat = 1; repeat < map.reps; repeat++) {
        bits -= scale_bits(map.qubits, repeat);
    }
    return ldexp(halves % 2 ? QENC_SQRT_HALF : 1, -bits);
}

pass describe(const qenc_stream *stream, const qenc_task *task) {
    pass pass = {};
    pass.map = task->plan->map;
    pass.x = (const char *)task->in[0].data;
    pass.dtype = task->in[0].dtype;
    pass.x_row_bytes = pass.map.width * (int64_t)qenc_dtype_bytes(pass.dtype);
    pass.states = task->out[0].data;
    pass.rows = task->out[0].shape[0];
    pass.faults = qenc_cuda_task_faults(stream, task);
    pass.places = QENC_MAX(pass.map.qubits, HELD_BITS);
    pass.phase_layout = pass.places < TILE_BITS ? LOW : HIGH;
    pass.tiles = (unsigned)pieces(pass.rows << pass.places, TILE_BITS);
    pass.row_bits = QENC_MAX(TILE_BITS - pass.places, 0);
    pass.first_scale = first_scale(pass.map);
    return pass;
}

int later_layers(const qenc_map &map) {
    return map.reps - 1 + map.final_hadamard;
}

/* Queues those of the task's passes that are `due`. */
void launch_passes(qenc_stream *stream, const qenc_task *task, qenc_range due) {
    pass pass = describe(stream, task);
    const qenc_dtype dtype = task->out[0].dtype;
    const bool is_double = qenc_dtype_is_double(dtype);
    const int layers = later_layers(pass.map);
    int64_t passed = 0;
    std::optional<struct pass> unpaired;
    /* Passes go in pairs, where they can. */
    const auto launch_up_to = [&](int end_step) {
        pass.end_step = end_step;
        if (unpaired && passed < due.end) {
            (is_double ? launch_pair<double> : launch_pair<float>)(*unpaired, pass, stream);
            unpaired.reset();
        } else if (passed >= due.first && passed < due.end) {
            unpaired = pass;
        }
        passed++;
    };
    const grouping groups = group_bits(stream->backend, pass.map, layers, qenc_dtype_bytes(dtype));
    pass.folded_bits = groups.folded_bits;
    pass.has_twins = groups.has_twins;
    choose_group(&pass, groups, 0);
    for (int layer = 0; layer < layers; layer++) {
        for (int i = 1; i <= groups.high_groups; i++) {
            launch_up_to(2 * layer + 2);
            pass.first_step = 2 * layer + 1;
            pass.folded_bits = 0;
            choose_group(&pass, groups, layer % 2 ? groups.high_groups - i : i);
        }
    }
    launch_up_to(pass.map.reps + layers);
    if (unpaired) {
        (is_double ? launch<double> : launch<float>)(*unpaired, stream);
    }
}

/* Rows are taken in chunks. A chunk takes several steps only if it is a single row. */
struct cut {
    int64_t chunk_rows, step_passes, chunk_steps;
};

cut cut_of(const qenc_backend *backend, const qenc_plan *plan) {
    const size_t amplitude_bytes = qenc_dtype_bytes(plan->results[0].dtype);
    const int layers = later_layers(plan->map);
    const int passes =
        layers * group_bits(backend, plan->map, layers, amplitude_bytes).high_groups + 1;
    const int64_t row_bytes = (int64_t)amplitude_bytes << QENC_MAX(plan->map.qubits, HELD_BITS);
    const int64_t visits = QENC_MAX(qenc_step_cost(backend, STEP_BYTES) / row_bytes, 1);
    const int64_t rows = QENC_MAX(visits / QENC_MAX(passes, layers + 1), 1);
    return {passes > 1 ? QENC_MIN(rows, QENC_CUDA_STREAM_COUNTS - 1) : rows, visits,
            qenc_pieces(passes, visits)};
}

void size_up(qenc_backend *backend, const qenc_plan *plan, int64_t rows, uint64_t,
             qenc_needs *needs) {
    const cut steps = cut_of(backend, plan);
    needs->steps = (uint64_t)QENC_MAX(qenc_pieces(rows, steps.chunk_rows) * steps.chunk_steps, 1);
    needs->multiply_adds =
        qenc_layers_multiply_adds(&plan->map, rows, plan->map.reps) / (double)needs->steps;
}

qenc_status run(qenc_stream *stream, const qenc_task *task, qenc_error *error) {
    const cut steps = cut_of(stream->backend, task->plan);
    const int64_t first = (int64_t)task->step / steps.chunk_steps * steps.chunk_rows;
    const int64_t rows = QENC_MIN(steps.chunk_rows, task->out[0].shape[0] - first);
    if (rows <= 0) {
        return QENC_OK; /* the steps were counted for more rows */
    }
    qenc_task chunk = *task;
    chunk.in[0] = qenc_view_rows(&task->in[0], first, rows);
    chunk.out[0] = qenc_view_rows(&task->out[0], first, rows);
    chunk.first_fault += (uint64_t)first;
    const int64_t first_pass = (int64_t)task->step % steps.chunk_steps * steps.step_passes;
    launch_passes(stream, &chunk, {first_pass, first_pass + steps.step_passes});
    return qenc_cuda_check(cudaGetLastError(), "launching layers", error);
}

} // namespace

const qenc_kernel qenc_cuda_layers = {size_up, run};
