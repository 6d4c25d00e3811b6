/* The product form: state[i] = product over bits k of qubit_k[bit k of i].
 *
 * A table of the products over the low bits is built once a row, by doubling, and stays in the
 * first-level cache. Each block of the row is that table times one number, the product over the
 * high bits. One write of the output. */
#include "coefficients.h"
#include "lanes.h"
#include "numbers.h"
#include "share.h"

#define MAX_TABLE_BITS 7 /* of a vector's index in the table */
#define BATCH_ANGLES 64
#define QUBIT_COST_BYTES 128

typedef struct product_job {
    qenc_stream *stream;
    const qenc_task *task;
    /* An index is, from its low end: a place in a vector, a vector in the table, a block. */
    int lane_bits, table_bits, block_bits;
    int64_t block_bytes;
    bool bypass;
} product_job;

/* The qubits of a few rows, since sines are cheaper many at a time. */
typedef struct batch {
    int64_t first_row, end_row;
    qenc_qubit qubits[BATCH_ANGLES]; /* by row, then by index bit */
} batch;

QENC_ALWAYS_INLINE void load_batch(const product_job *job, int64_t row, int64_t end_row, batch *b) {
    const qenc_map *map = &job->task->plan->map;
    const qenc_view *x = &job->task->in[0];
    const int n = map->qubits;
    const int width = (int)x->shape[1];
    const int rows = (int)QENC_MIN(BATCH_ANGLES / n, end_row - row);
    double angles[BATCH_ANGLES];
    qenc_complex turns[BATCH_ANGLES];
    qenc_cpu_widen(x->data, x->dtype, row * width, rows * width, angles);
    for (int i = 0; i < rows * width; i++) {
        angles[i] = qenc_product_angle(map, angles[i]);
    }
    const bool finite = qenc_cpu_cis(angles, rows * width, turns);
    for (int i = 0; !finite && i < rows * width; i++) {
        if (!isfinite(angles[i])) {
            qenc_cpu_fault(job->stream, job->task, 0, row + i / width);
        }
    }
    for (int r = 0; r < rows; r++) {
        for (int k = 0; k < n; k++) {
            const qenc_complex turn = k < width ? turns[r * width + k] : qenc_complex_of(1, 0);
            b->qubits[r * n + qenc_map_bit(map, k)] = qenc_product_qubit_at(map, turn.re, turn.im);
        }
    }
    b->first_row = row;
    b->end_row = row + rows;
}

/* The products over the bits inside one vector. */
QENC_ALWAYS_INLINE lanes first_vector(const qenc_qubit *qubits, int bits, bool single, bool real) {
    const lanes first = lanes_load(&qubits[0]);
    const lanes pair = real ? (lanes){first[0], first[2], 0, 0} : first;
    lanes low = pair;
    if (real && bits > 1) {
        const lanes second = lanes_load(&qubits[1]);
        low = __builtin_shufflevector(pair, pair, 0, 1, 0, 1) *
              __builtin_shufflevector(second, second, 0, 0, 2, 2);
    }
    if (!single) {
        return low;
    }
    const int last = real ? 2 : 1;
    lanes halves[2] = {low, low};
    if (bits > last) {
        halves[0] = lanes_rotate(low, rotor_repeat(qubits[last].zero, false), false);
        halves[1] = lanes_rotate(low, rotor_repeat(qubits[last].one, false), false);
    }
    return lanes_load_narrow(halves, true);
}

QENC_ALWAYS_INLINE void double_table(lanes *table, const qenc_qubit *qubits, int bits,
                                     bool single) {
    for (int bit = 0; bit < bits; bit++) {
        const rotor zero = rotor_repeat(qubits[bit].zero, single);
        const rotor one = rotor_repeat(qubits[bit].one, single);
        for (int i = 0; i < 1 << bit; i++) {
            table[i + (1 << bit)] = lanes_rotate(table[i], one, single);
            table[i] = lanes_rotate(table[i], zero, single);
        }
    }
}

/* Writes blocks [first, end) of one row. above[k] is the product over the block's bits from k up;
 * the next block keeps those above the highest bit that changes. */
QENC_ALWAYS_INLINE void write_row(const product_job *job, const lanes *table,
                                  const qenc_qubit *qubits, char *out, int64_t first, int64_t end,
                                  bool single) {
    const int vectors = 1 << job->table_bits;
    const bool bypass = job->bypass;
    qenc_complex above[QENC_MAX_QUBITS + 1];
    above[job->block_bits] = qenc_complex_of(1, 0);
    for (int64_t block = first; block < end; block++) {
        for (int k = block == first ? job->block_bits - 1 : __builtin_ctzll(block); k >= 0; k--) {
            above[k] =
                qenc_complex_mul(above[k + 1], block >> k & 1 ? qubits[k].one : qubits[k].zero);
        }
        const rotor factor = rotor_repeat(above[0], single);
        char *to = out + block * job->block_bytes;
        for (int i = 0; i < vectors; i++) {
            lanes_write(to + i * LANES_BYTES, lanes_rotate(table[i], factor, single), bypass);
        }
    }
}

QENC_ALWAYS_INLINE void write_rows(const product_job *job, int64_t first, int64_t end,
                                   bool single) {
    const qenc_view *states = &job->task->out[0];
    const int n = job->task->plan->map.qubits;
    const int64_t blocks = INT64_C(1) << job->block_bits;
    const int64_t end_row = (end + blocks - 1) >> job->block_bits;
    lanes table[1 << MAX_TABLE_BITS];
    batch b;
    b.first_row = b.end_row = 0;
    for (int64_t row = first >> job->block_bits; row < end_row; row++) {
        if (row >= b.end_row) {
            load_batch(job, row, end_row, &b);
        }
        const qenc_qubit *qubits = b.qubits + (row - b.first_row) * n;
        char *out = (char *)states->data + row * blocks * job->block_bytes;
        table[0] =
            first_vector(qubits, job->lane_bits, single, !qenc_dtype_is_complex(states->dtype));
        if (job->block_bytes < LANES_BYTES) {
            memcpy(out, table, (size_t)job->block_bytes);
            continue;
        }
        double_table(table, qubits + job->lane_bits, job->table_bits, single);
        write_row(job, table, qubits + job->lane_bits + job->table_bits, out,
                  QENC_MAX(first - row * blocks, 0), QENC_MIN(end - row * blocks, blocks), single);
    }
}

QENC_CPU_CLONES
static void write_blocks(const void *context, int64_t first, int64_t end) {
    const product_job *job = context;
    if (qenc_dtype_is_double(job->task->out[0].dtype)) {
        write_rows(job, first, end, false);
    } else {
        write_rows(job, first, end, true);
    }
}

static qenc_status product(qenc_stream *stream, const qenc_task *task, qenc_error *error) {
    (void)error;
    const qenc_view *out = &task->out[0];
    const int n = task->plan->map.qubits;
    const size_t element_bytes = qenc_dtype_bytes(out->dtype);
    const uint64_t bytes = qenc_view_bytes(out);
    product_job job = {.stream = stream, .task = task};
    job.lane_bits = QENC_MIN(n, __builtin_ctzll(LANES_BYTES / element_bytes));
    /* A block costs several times what a table entry does, so the table takes over half the bits.
     */
    const int rest = n - job.lane_bits;
    job.table_bits = QENC_MIN(QENC_MIN(rest, rest / 2 + 1), MAX_TABLE_BITS);
    job.block_bits = rest - job.table_bits;
    job.block_bytes = (int64_t)element_bytes << (n - job.block_bits);
    job.bypass = lanes_should_bypass(out->data, bytes);
    qenc_cpu_share(write_blocks, &job, out->shape[0] << job.block_bits,
                   bytes + (uint64_t)out->shape[0] * n * QUBIT_COST_BYTES);
    return QENC_OK;
}

const qenc_kernel qenc_cpu_product = {.run = product};
