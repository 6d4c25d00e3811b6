/* The compiled form of a circuit, which both back ends run. Compiled as both C and CUDA.
 *
 * X, CNOT and SWAP move no data. They only change which stored amplitude goes by which index, and
 * that change is linear over the bits. So every other gate is told in masks: it pairs the
 * amplitudes at q and q ^ flip, and what was the value of a qubit is now the parity of some bits of
 * q.
 *
 * A program is a list of passes over the state. Each pass numbers the amplitudes in its own way, by
 * a *place* q, whose low tile_bits bits count within a tile and whose other bits number the tile.
 * All masks of a pass are over its places, and every flip stays within a tile. */
#ifndef QENC_CIRCUIT_PROGRAM_H
#define QENC_CIRCUIT_PROGRAM_H

#include "backends.h"
#include "plan_circuit.h"

#ifdef __cplusplus
extern "C" {
#endif

#define QENC_NONE UINT32_MAX
/* A coefficient's number has this bit if it is in the row's own table, not in the shared one. */
#define QENC_OF_ROW (UINT32_C(1) << 31)

enum {
    QENC_STAGE_BITS = 4,  /* a stage has at most this many turns */
    QENC_TURN_SUMS = 4,   /* what the gradient of one turn needs */
    QENC_PASS_SUMS = 1024 /* no pass makes more sums */
};

QENC_INLINE uint32_t qenc_parity(uint32_t bits) {
#ifdef __CUDA_ARCH__
    return __popc(bits) & 1;
#else
    return (uint32_t)__builtin_parity(bits);
#endif
}

/* The XOR of the columns that `bits` selects. */
QENC_INLINE uint32_t qenc_combine(const uint32_t *columns, uint32_t bits) {
    uint32_t sum = 0;
    for (; bits; bits >>= 1, columns++) {
        sum ^= bits & 1 ? *columns : 0;
    }
    return sum;
}

/* A qubit's value at place q is parity(q & mask) ^ inverted. */
typedef struct qenc_bit {
    uint32_t mask;
    uint16_t inverted;
    uint16_t pattern; /* of a control; see qenc_stage */
} qenc_bit;

/* With psi the state and lambda its adjoint, a backward visit takes a pass's actions from last to
 * first. For each it takes the sums, and then undoes the action on both vectors. */
typedef enum qenc_action_kind {
    /* A 2 x 2 matrix on each pair (q, q ^ flips[0]) whose controls are all 1. Member 0 of a pair is
     * the one where sides[0] is 0. If sides[0].mask is 0 the matrix commutes with X, and either
     * member will do. The coefficient is 8 reals: member 0's half of turn_forms.h and then member
     * 1's, so plainly m00, m01, m11, m10. Its sums, over those pairs, are
     *
     *     Im(l0* p0),  Im(l1* p1),  Im(l0* p1 + l1* p0),  Re(l1* p0 - l0* p1). */
    QENC_ACTION_TURN,
    /* psi[q] *= exp(2 pi i sum_t (-1)^parity(q & mask_t) a_t), over its waves t. Each coefficient
     * a_t is a fraction of a circle, as an unsigned integer as wide as a real, so sums wrap round
     * exactly. A wave's sum is that of (-1)^parity(q & mask_t) Im(lambda[q]* psi[q]). */
    QENC_ACTION_PHASE,
    /* A constant row-major matrix on 2 to 4 qubits, where the controls are all 1. Bit j of its row
     * and column numbers is sides[j], and flips[j] changes that bit alone. It has no sums. */
    QENC_ACTION_DENSE,
    /* Part of a readout; these follow all other actions. Going forward it changes nothing, and each
     * wave's sum is that of (-1)^parity(q & mask_t) Re(psi[q ^ flips[0]]* psi[q]), or of Im if
     * `is_imaginary`. A gradient skips it going forward. Going backward it has no sums, and
     *
     *     lambda[q] += 2 f(q) psi[q ^ flips[0]], times i if `is_imaginary`, where
     *     f(q) = sum_t (-1)^parity(q & mask_t) seeds[row][coefficient_t]. */
    QENC_ACTION_READ
} qenc_action_kind;

typedef struct qenc_action {
    uint8_t kind;
    uint8_t target_count; /* 1 for a turn */
    bool is_imaginary;
    /* A phase whose every factor is 1 or -1. Its controls tell the same as its waves, and sooner:
     * they come in pairs, and each pair changes the sign where both are 1. */
    bool is_signs;
    uint32_t flips[QENC_MAX_UNITARY_QUBITS];
    qenc_bit sides[QENC_MAX_UNITARY_QUBITS];
    uint32_t first_control, control_count; /* in `controls` */
    uint32_t first_wave, wave_count;       /* in `waves` */
    uint32_t coefficient; /* of a turn; of a dense action, its first entry in `entries` */
    uint32_t sum;         /* the first of a turn's or a phase's, or QENC_NONE if it has none */
} qenc_action;

/* One parity of a phase or of a readout. */
typedef struct qenc_wave {
    uint32_t mask;
    uint32_t coefficient;
    uint32_t sum;     /* or QENC_NONE if it needs none */
    uint32_t pattern; /* see qenc_stage */
} qenc_wave;

typedef struct qenc_pass {
    /* Place q is stored at index qenc_combine(columns, q) of its row. The first run_bits columns
     * are 1, 2, 4 and so on, and no other has those bits: so a tile is made of contiguous runs.
     * Where a tile is the whole state, every place is its own index. */
    uint32_t columns[QENC_MAX_QUBITS];
    uint32_t first_action, action_count;
    uint32_t gate_count; /* how many of its actions come before the first read */
    uint32_t first_stage, stage_count, gate_stage_count;
    uint32_t first_sum, sum_count;
    uint32_t cost; /* about how many multiply-adds an amplitude takes, going forward */
} qenc_pass;

/* Where an array lies in the program's block. */
typedef struct qenc_table {
    uint64_t offset_bytes;
    uint32_t count;
} qenc_table;

/* Each with the type of its elements. Executors read the first six; stage.h and recipe.h have the
 * types that are not here. */
#define QENC_TABLE_LIST(X)                                                                         \
    X(passes, qenc_pass)                                                                           \
    X(actions, qenc_action)                                                                        \
    X(controls, qenc_bit)                                                                          \
    X(waves, qenc_wave)                                                                            \
    X(entries, qenc_complex)                                                                       \
    X(stages, struct qenc_stage)                                                                   \
    X(recipes, struct qenc_recipe)                                                                 \
    X(factors, struct qenc_factor)                                                                 \
    X(nodes, qenc_node)                                                                            \
    X(readings, struct qenc_reading)                                                               \
    X(feature_uses, struct qenc_use)                                                               \
    X(weight_uses, struct qenc_use)                                                                \
    X(column_uses, struct qenc_use)                                                                \
    X(columns, uint32_t)

/* The start of a program's block. It holds no pointer, so a copy on a device works too. */
typedef struct qenc_compiled {
    uint64_t bytes; /* as struct qenc_program */
    int qubits;
    int tile_bits; /* at most `qubits` */
    bool is_double, is_gradient;
    bool factors_turns; /* as the target's */

    /* Place q of the last pass is amplitude qenc_combine(exit_columns, q) ^ exit_offset of the
     * finished state. For a marginal of k qubits, the top k bits of that are the result's column.
     */
    uint32_t exit_columns[QENC_MAX_QUBITS], exit_offset;

    /* Coefficients are counted in reals. Both counts, and a turn's number, are multiples of 8. */
    uint32_t shared_reals, row_reals;
    uint32_t sum_count;      /* for one row */
    uint32_t most_pass_sums; /* the largest sum_count of a pass */
    uint32_t shared_recipes; /* these come first in their table */
    uint32_t shared_tape_slots, row_tape_slots;
    bool has_shared_slopes, has_row_weight_slopes;

#define QENC_X(name, type) qenc_table name;
    QENC_TABLE_LIST(QENC_X)
#undef QENC_X
} qenc_compiled;

/* The arrays of one copy of a program. */
typedef struct qenc_tables {
#define QENC_X(name, type) const type *name;
    QENC_TABLE_LIST(QENC_X)
#undef QENC_X
} qenc_tables;

static inline qenc_tables qenc_tables_at(const qenc_compiled *program, const void *copy) {
    qenc_tables tables;
#define QENC_X(name, type)                                                                         \
    tables.name = (const type *)((const char *)copy + program->name.offset_bytes);
    QENC_TABLE_LIST(QENC_X)
#undef QENC_X
    return tables;
}

/* What a back end wants of the compiler. */
typedef struct qenc_target {
    int whole_bits; /* a state of up to this many qubits is one tile */
    int tile_bits;  /* of larger states; at least run_bits + 4, and twice run_bits */
    int run_bits;
    int bank_bits;      /* for stage.h; 0 if the executor reads no stages */
    bool factors_turns; /* which of turn_forms.h the executor reads */
} qenc_target;

/* The program is one block, for free(). It has at least one pass. */
qenc_status qenc_circuit_compile(const qenc_plan *plan, const qenc_target *target,
                                 qenc_program **program, qenc_error *error);

#ifdef __cplusplus
}
#endif
#endif
