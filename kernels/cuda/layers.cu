/* The layers form: Hadamard layers that alternate with one quadratic phase D.
 *
 * The first layer makes the uniform state, so the work starts from D itself, computed in registers.
 * A block applies the later layers to its tile four bits at a time, moving amplitudes between its
 * threads through shared memory. Up to 12 qubits, and for a single phase, that is one write of the
 * output and no read. Above, a layer visits the bits in groups, a pass for each, and the next layer
 * visits them backwards, so that the two share a pass. With one layer after the first (iqp, or two
 * repeats), up to 14 qubits take one write, and up to 24 a write, a read and a write. */
#include "layers_phase.cuh"

namespace {

/* A layout says which four places a thread holds, by the lowest of them. */
constexpr int LOW = 0, MIDDLE = HELD_BITS, HIGH = 2 * HELD_BITS;
constexpr int SECTOR_BYTES = 32;
constexpr int MOST_FOLDED_BITS = 2; /* a third costs more arithmetic than a pass costs traffic */

template <class Real> using held = amplitude<Real>[HELD];

/* The tile index of the first amplitude that this thread holds. */
__device__ unsigned first_held(int layout) {
    return (threadIdx.x & ((1 << layout) - 1)) | threadIdx.x >> layout << (layout + HELD_BITS);
}

/* Amplitudes cross in 8-byte words. A gap after every 16 keeps all three layouts off each other's
 * banks. The phase tables use the same memory first. */
constexpr __host__ __device__ unsigned spaced(unsigned index) {
    return index + index / HELD;
}

constexpr int SHARED_WORDS = spaced(1 << TILE_BITS);

__device__ float2 word_of(amplitude<float> value, int) {
    return {value.re, value.im};
}

__device__ double word_of(amplitude<double> value, int part) {
    return part ? value.im : value.re;
}

__device__ void set_word(amplitude<float> &value, int, float2 word) {
    value = {word.x, word.y};
}

__device__ void set_word(amplitude<double> &value, int part, double word) {
    (part ? value.im : value.re) = word;
}

/* Calls visit(i, word) for each held amplitude's word, at offsets that are known when compiled. */
template <class Word, class Visit>
__device__ __forceinline__ void each_word(Word *shared, int layout, Visit visit) {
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

/* A thread starts by writing the very words that it last read, so it need not wait before. */
template <class Real>
__device__ __forceinline__ void change_layout(held<Real> &values, int &layout, int to,
                                              void *shared) {
    if (layout == to) {
        return;
    }
    using word = decltype(word_of(values[0], 0));
    const auto wait = [whole_block = layout == HIGH || to == HIGH] {
        if (whole_block) {
            __syncthreads();
        } else {
            __syncwarp();
        }
    };
#pragma unroll
    for (int part = 0; part < (int)(sizeof(values[0]) / sizeof(word)); part++) {
        if (part > 0) {
            wait();
        }
        each_word((word *)shared, layout,
                  [&](int i, word &slot) { slot = word_of(values[i], part); });
        wait();
        each_word((word *)shared, to, [&](int i, word &slot) { set_word(values[i], part, slot); });
    }
    layout = to;
}

/* Hadamards, without their scale, on the held places that `mask` has. */
template <class Real>
__device__ __forceinline__ void butterflies(held<Real> &values, unsigned mask) {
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
__device__ __forceinline__ void hadamard_layer(held<Real> &values, int &layout, unsigned mixed,
                                               void *shared) {
    const int stride = layout == LOW ? HELD_BITS : -HELD_BITS;
#pragma unroll 1
    for (int next = layout; next >= LOW && next <= HIGH; next += stride) {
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
__host__ __device__ int scale_bits(int qubits, int repeat) {
    return (qubits + repeat % 2) / 2;
}

template <class Real>
__device__ __forceinline__ void add_phase(held<Real> &values, const held_phase<Real> &phase,
                                          Real scale) {
#pragma unroll
    for (int i = 0; i < HELD; i++) {
        const phasor<Real> term = phasor_of(phase.at(i), scale);
        values[i] = {fma(term.unit.re, term.sign, values[i].re),
                     fma(term.unit.im, term.sign, values[i].im)};
    }
}

template <class Real>
__device__ __forceinline__ void apply_phase(held<Real> &values, held_phase<Real> phase,
                                            Real scale) {
    /* Or the compiler would hoist all 16 phasors out of the loop over steps, and spill them. */
    if constexpr (sizeof(Real) == 4) {
        asm volatile("" : "+r"(phase.constant));
    } else {
        asm volatile("" : "+l"(phase.constant));
    }
#pragma unroll
    for (int i = 0; i < HELD; i++) {
        const phasor<Real> term = phasor_of(phase.at(i), scale);
        values[i] = values[i] * amplitude<Real>{term.unit.re * term.sign, term.unit.im * term.sign};
    }
}

/* Returns the phase of this thread's amplitudes. From step 0, also adds the first to `values`. */
template <class Real>
__device__ __forceinline__ held_phase<Real> prepare_phase(const pass &pass, held<Real> &values,
                                                          void *shared) {
    const phase_tables<Real> tables(pass, shared);
    tabulate_gates(pass, tables);
    __syncthreads();
    tabulate_forms(pass, tables);
    const held_phase<Real> quadratic = quadratic_terms(pass, tables);
    __syncthreads();

    const int terms = 1 << pass.folded_bits;
    const int own =
        terms > 1 ? blockIdx.x >> (pass.places - pass.folded_bits - TILE_BITS) & (terms - 1) : 0;
    held_phase<Real> phase;
#pragma unroll 1
    for (int left = terms - 1; left >= 0; left--) { /* the block's own value comes last */
        phase = with_form(quadratic, tables, own ^ left);
        if (pass.first_step == 0) {
            const Real scale = (Real)pass.first_scale;
            add_phase(values, phase, __popc(own & ~left) % 2 ? -scale : scale);
        }
    }
    __syncthreads();
    return phase;
}

/* Calls visit(i, amplitude) for the place in memory of each held amplitude of a whole tile. */
template <class Real, class Visit>
__device__ __forceinline__ void each_stored(const pass &pass, int layout, Visit visit) {
    amplitude<Real> *first =
        (amplitude<Real> *)pass.states + tile_start(pass) + tile_offset(pass, first_held(layout));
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
__device__ __forceinline__ void store_checked(const pass &pass, int layout,
                                              const held<Real> &values) {
    const int64_t first_row = tile_start(pass) >> pass.places;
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

template <class Real>
__global__ void __launch_bounds__(THREADS, sizeof(Real) == 4 ? 4 : 2)
    run_pass(const __grid_constant__ pass pass) {
    __shared__ alignas(16) double shared[SHARED_WORDS];
    held<Real> values = {};
    int layout = LOW;
    if (pass.first_step > 0) {
        layout = HIGH;
        each_stored<Real>(pass, layout, [&](int i, amplitude<Real> &from) { values[i] = from; });
    }
    held_phase<Real> phase = {};
    if (pass.first_step == 0 || pass.end_step > pass.first_step + 1) {
        phase = prepare_phase(pass, values, shared);
    }
#pragma unroll 1
    for (int step = QENC_MAX(pass.first_step, 1); step < pass.end_step; step++) {
        if (step % 2) {
            hadamard_layer(values, layout, pass.mixed, shared);
        } else {
            change_layout(values, layout, LOW, shared);
            apply_phase(values, phase, 1 / (Real)(1 << scale_bits(pass.map.qubits, step / 2)));
        }
    }
    change_layout(values, layout, QENC_MAX(layout, MIDDLE), shared); /* for coalesced stores */
    if (pass.places == pass.map.qubits &&
        (int64_t)(blockIdx.x + 1) << TILE_BITS <= pass.rows << pass.places) {
        each_stored<Real>(pass, layout, [&](int i, amplitude<Real> &to) { to = values[i]; });
    } else {
        store_checked(pass, layout, values);
    }
}

/* The index bits in groups, the highest first. The last group is the lowest TILE_BITS. */
struct grouping {
    int folded_bits;
    int high_bits, high_groups;
};

grouping group_bits(int qubits, int layers, size_t amplitude_bytes) {
    const int above = layers > 0 ? QENC_MAX(qubits - TILE_BITS, 0) : 0;
    const int widest = TILE_BITS - ceil_log2(SECTOR_BYTES / amplitude_bytes);
    /* Folding pays where it saves a pass, and a later layer could not do the same. */
    const int excess = above <= MOST_FOLDED_BITS ? above : QENC_MAX(above - widest, 0);
    const int folded = layers == 1 && excess <= MOST_FOLDED_BITS ? excess : 0;
    return {folded, above - folded, (above - folded + widest - 1) / widest};
}

void choose_group(pass *pass, const grouping &groups, int group) {
    const unsigned whole_tile = (1U << TILE_BITS) - 1;
    if (group == groups.high_groups) {
        pass->run_bits = pass->group_low = TILE_BITS;
        pass->mixed = whole_tile >> QENC_MAX(TILE_BITS - pass->map.qubits, 0);
        return;
    }
    const int below = groups.high_groups - 1 - group;
    const int low = groups.high_bits * below / groups.high_groups;
    const int high = groups.high_bits * (below + 1) / groups.high_groups;
    pass->group_low = TILE_BITS + low;
    pass->run_bits = TILE_BITS - (high - low);
    pass->mixed = whole_tile >> pass->run_bits << pass->run_bits;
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
    pass.first_scale = first_scale(pass.map);
    return pass;
}

qenc_status run(qenc_stream *stream, const qenc_task *task, qenc_error *error) {
    pass pass = describe(stream, task);
    const qenc_dtype dtype = task->out[0].dtype;
    const auto kernel = qenc_dtype_is_double(dtype) ? run_pass<double> : run_pass<float>;
    const auto launch_up_to = [&](int end_step) {
        pass.end_step = end_step;
        kernel<<<pieces(pass.rows << pass.places, TILE_BITS), THREADS, 0,
                 qenc_cuda_queue(stream)>>>(pass);
    };
    const int layers = pass.map.reps - 1 + pass.map.final_hadamard; /* after the first */
    const grouping groups = group_bits(pass.map.qubits, layers, qenc_dtype_bytes(dtype));
    pass.folded_bits = groups.folded_bits;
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
    return qenc_cuda_check(cudaGetLastError(), "launching layers", error);
}

} // namespace

const qenc_kernel qenc_cuda_layers = {NULL, run};
