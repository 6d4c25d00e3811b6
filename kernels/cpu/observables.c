/* Probabilities, and each qubit's expectations. With a and b the amplitudes that differ only in
 * that qubit, where it is 0 and 1:
 *
 *     <X> + i <Y> = 2 sum conj(a) b        <Z> = sum |a|^2 - |b|^2
 *
 * The first sweep over the states does 11 qubits, and each further one 7. */
#include "coefficients.h"
#include "planes.h"

#include <float.h>

enum { TILE_BITS = 11, RUN_BITS = 4, TILE = 1 << TILE_BITS, LANES = 8 };

static double largest_of(qenc_dtype dtype) {
    return qenc_dtype_is_double(dtype) ? DBL_MAX : FLT_MAX;
}

/* Returns the first of these entries whose square is out of range, or -1. */
QENC_CPU_CLONES static int square(const qenc_task *task, int64_t first, int count) {
    double re[TILE];
    double im[TILE];
    qenc_cpu_planes_load(&task->in[0], first, count, re, im);
    void *out = task->out[0].data;
    const qenc_dtype dtype = task->out[0].dtype;
    const double largest = largest_of(dtype);
    int64_t good = 0;
    for (int i = 0; i < count; i++) {
        re[i] = re[i] * re[i] + im[i] * im[i];
        good += re[i] <= largest;
        qenc_real_store(out, dtype, first + i, re[i]);
    }
    for (int i = 0; good < count && i < count; i++) {
        if (!(re[i] <= largest)) {
            return i;
        }
    }
    return -1;
}

static qenc_status probabilities(qenc_stream *stream, const qenc_task *task, qenc_error *error) {
    (void)error;
    const int64_t count = qenc_view_elements(&task->in[0]);
#pragma omp parallel for if (count > QENC_CPU_THREADED_ENTRIES)
    for (int64_t first = 0; first < count; first += TILE) {
        const int bad = square(task, first, (int)QENC_MIN(TILE, count - first));
        if (bad >= 0) {
            qenc_cpu_fault(stream, task, 0, (first + bad) / task->in[0].shape[1]);
        }
    }
    return QENC_OK;
}

const qenc_kernel qenc_cpu_probabilities = {.run = probabilities};

typedef struct tile {
    double re[TILE], im[TILE];
} tile;

/* Lane l takes pairs l, l + LANES and so on, so the compiler need not reorder any sum. */
typedef struct lanes {
    double x[LANES], y[LANES], z[LANES];
} lanes;

static inline void add_pairs(lanes *restrict sums, const double *restrict re,
                             const double *restrict im, int half, int count) {
#pragma omp simd
    for (int lane = 0; lane < count; lane++) {
        const int a = half >= LANES ? lane : lane + (lane & -half);
        const int b = a + half;
        /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): the tile is loaded */
        sums->x[lane] += re[a] * re[b] + im[a] * im[b];
        sums->y[lane] += re[a] * im[b] - im[a] * re[b];
        sums->z[lane] += re[a] * re[a] + im[a] * im[a] - re[b] * re[b] - im[b] * im[b];
    }
}

static inline void add_all_pairs(lanes *sums, const tile *t, int pairs, int half) {
    for (int pair = 0; pair < pairs; pair += LANES) {
        const int at = pair + (pair & -half);
        add_pairs(sums, t->re + at, t->im + at, half, LANES);
    }
}

/* The tile's share of <X>, <Y> and <Z> for the bit that pairs entries `half` apart. */
QENC_CPU_CLONES static void observe(const tile *t, int size, int half, double paulis[3]) {
    lanes sums = {0};
    /* A constant distance turns the loads within a vector into shuffles. */
    if (size < 2 * LANES) {
        add_pairs(&sums, t->re, t->im, half, size / 2);
    } else if (half == 1) {
        add_all_pairs(&sums, t, size / 2, 1);
    } else if (half == 2) {
        add_all_pairs(&sums, t, size / 2, 2);
    } else if (half == 4) {
        add_all_pairs(&sums, t, size / 2, 4);
    } else {
        add_all_pairs(&sums, t, size / 2, QENC_MAX(half, LANES));
    }
    paulis[0] = paulis[1] = paulis[2] = 0;
    for (int lane = 0; lane < LANES; lane++) {
        paulis[0] += 2 * sums.x[lane];
        paulis[1] += 2 * sums.y[lane];
        paulis[2] += sums.z[lane];
    }
}

static void observe_tile(qenc_stream *stream, const qenc_task *task, const qenc_sums *sums,
                         const qenc_sweep *sweep, int64_t index) {
    const qenc_map *map = &task->plan->map;
    const int size = 1 << sweep->tile_bits;
    const int run = sweep->first ? 1 << sweep->low : size;
    const int64_t start = qenc_sweep_start(sweep, index);
    const int64_t row = index / sums->count;
    tile t;
    for (int i = 0; i < size; i += run) {
        qenc_cpu_planes_load(&task->in[0], start + qenc_sweep_offset(sweep, i), run, t.re + i,
                             t.im + i);
    }
    for (int bit = 0; bit < sweep->count; bit++) {
        double paulis[3];
        observe(&t, size, 1 << (sweep->low + bit), paulis);
        const int64_t output = 3 * (row * map->qubits + qenc_map_bit(map, sweep->first + bit));
        for (int axis = 0; axis < 3; axis++) {
            qenc_sums_put(sums, output + axis, index % sums->count, paulis[axis]);
            if (!(fabs(paulis[axis]) <= largest_of(sums->dtype))) {
                qenc_cpu_fault(stream, task, 0, row);
            }
        }
    }
}

static int64_t tiles_of(const qenc_map *map) {
    return INT64_C(1) << QENC_MAX(map->qubits - TILE_BITS, 0);
}

static void measure_expectations(qenc_backend *backend, const qenc_plan *plan, int64_t rows,
                                 uint64_t budget_bytes, qenc_needs *needs) {
    (void)backend;
    (void)budget_bytes;
    needs->scratch_bytes = qenc_sums_bytes(rows * plan->map.qubits * 3, tiles_of(&plan->map));
}

static qenc_status expectations(qenc_stream *stream, const qenc_task *task, qenc_error *error) {
    (void)error;
    const int qubits = task->plan->map.qubits;
    const qenc_sums sums = qenc_sums_of(task, tiles_of(&task->plan->map));
    for (int first = 0; first < qubits;) {
        const qenc_sweep sweep =
            qenc_sweep_from(first, qubits, QENC_MIN(qubits, TILE_BITS), RUN_BITS);
#pragma omp parallel for if (qenc_view_elements(&task->in[0]) > QENC_CPU_THREADED_ENTRIES)
        for (int64_t index = 0; index < task->in[0].shape[0] * sums.count; index++) {
            observe_tile(stream, task, &sums, &sweep, index);
        }
        first += sweep.count;
    }
    qenc_cpu_sums_finish(&sums);
    return QENC_OK;
}

const qenc_kernel qenc_cpu_expectations = {measure_expectations, expectations};
