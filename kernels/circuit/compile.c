/* Compiles a plan: fuses its gates, adds its readout, schedules them all, and packs the result. */
#include "fuse.h"
#include "schedule.h"

#include <stdlib.h>

enum { READ_WAVES = 256 };

/* A readout's term over the stored state. */
typedef struct read {
    uint64_t group; /* its flip, times 2, plus 1 if it takes the imaginary part */
    qenc_wave wave;
} read;

static int order_of(uint64_t a, uint64_t b) {
    return (a > b) - (a < b);
}

static int by_group(const void *left, const void *right) {
    const read *a = left;
    const read *b = right;
    return a->group != b->group ? order_of(a->group, b->group)
                                : order_of(a->wave.coefficient, b->wave.coefficient);
}

static void add_reads(qenc_draft *draft, const read *reads, size_t count) {
    for (size_t i = 0; i < count;) {
        const uint64_t group = reads[i].group;
        qenc_item item = {.action = {.kind = QENC_ACTION_READ,
                                     .target_count = 1,
                                     .is_imaginary = group & 1,
                                     .flips = {(uint32_t)(group / 2)},
                                     .first_wave = draft->item_waves.count}};
        for (; i < count && reads[i].group == group && item.action.wave_count < READ_WAVES; i++) {
            QENC_LIST_ADD(&draft->item_waves, &reads[i].wave);
            item.action.wave_count++;
        }
        item.sum_count = draft->head.is_gradient ? 0 : item.action.wave_count;
        QENC_LIST_ADD(&draft->items, &item);
    }
}

/* A product with y matrices Y takes amplitude q to q ^ flip, times i^y and the sign of q's parity.
 * Terms with the same flip share one read. The identity's value is 1 and needs none. */
static void add_terms(qenc_draft *draft, const qenc_readout *readout, const qenc_axis *axes) {
    read *reads = malloc(readout->term_count * sizeof *reads);
    if (!reads) {
        draft->items.failed = true;
        return;
    }
    size_t count = 0;
    for (uint32_t i = 0; i < readout->term_count; i++) {
        const qenc_term *term = &readout->terms[i];
        const qenc_axis axis = qenc_axis_of_pauli(axes, term->pauli);
        const int y = __builtin_popcount(term->pauli.x & term->pauli.z);
        const bool negated = ((y + 1) / 2 + axis.side.inverted) % 2;
        const qenc_reading reading = {negated ? -term->coefficient : term->coefficient, QENC_NONE,
                                      term->observable};
        QENC_LIST_ADD(&draft->readings, &reading);
        if (axis.flip || axis.side.mask) {
            reads[count++] =
                (read){2 * (uint64_t)axis.flip + y % 2, {axis.side.mask, i, QENC_NONE, 0}};
        }
    }
    qsort(reads, count, sizeof *reads, by_group);
    add_reads(draft, reads, count);
    free(reads);
}

/* Which qubit each bit of a finished state's index is. A marginal's qubits go on top. */
static void order_exit(const qenc_circuit_plan *plan, int *qubit_at) {
    const qenc_readout *readout = plan->goal == QENC_GOAL_READOUT ? plan->readout : NULL;
    const int kept = readout && !readout->term_count ? readout->marginal_count : 0;
    uint32_t on_top = 0;
    for (int j = 0; j < kept; j++) {
        qubit_at[plan->big_order ? plan->qubits - 1 - j : plan->qubits - kept + j] =
            readout->marginal[j];
        on_top |= UINT32_C(1) << readout->marginal[j];
    }
    for (int bit = 0; bit < plan->qubits; bit++) {
        const int qubit = plan->big_order ? plan->qubits - 1 - bit : bit;
        if (!(on_top >> qubit & 1)) {
            *qubit_at++ = qubit;
        }
    }
}

static void add_exit(qenc_draft *draft, const qenc_circuit_plan *plan, const qenc_axis *axes,
                     int run_bits) {
    int qubit_at[QENC_MAX_QUBITS] = {0};
    order_exit(plan, qubit_at);
    qenc_item item = {.action = {.kind = QENC_ACTION_READ}, .is_exit = true};
    for (int bit = 0; bit < plan->qubits; bit++) {
        draft->exit_bits[bit] = axes[qubit_at[bit]].side;
        if (bit < QENC_MIN(run_bits, QENC_MAX_UNITARY_QUBITS)) {
            item.action.flips[item.action.target_count++] = axes[qubit_at[bit]].flip;
        }
    }
    QENC_LIST_ADD(&draft->items, &item);
}

static void add_columns(qenc_draft *draft, const qenc_circuit *circuit) {
    qenc_list_append(&draft->columns, circuit->columns, circuit->column_count, sizeof(uint32_t));
    for (uint32_t i = 0; i < circuit->column_count && draft->head.is_gradient; i++) {
        const qenc_use use = {circuit->columns[i], i};
        QENC_LIST_ADD(&draft->column_uses, &use);
    }
}

static int by_index(const void *left, const void *right) {
    const qenc_use *a = left;
    const qenc_use *b = right;
    return a->index != b->index ? order_of(a->index, b->index) : order_of(a->slot, b->slot);
}

static int by_coefficient(const void *left, const void *right) {
    const qenc_recipe *a = left;
    const qenc_recipe *b = right;
    return a->coefficient != b->coefficient ? order_of(a->coefficient, b->coefficient)
                                            : order_of(a->first_factor, b->first_factor);
}

static void sort(qenc_list *list, size_t element_bytes,
                 int (*compare)(const void *, const void *)) {
    if (list->count) {
        qsort(list->data, list->count, element_bytes, compare);
    }
}

static void order_tables(qenc_draft *draft) {
    qenc_compiled *head = &draft->head;
    sort(&draft->feature_uses, sizeof(qenc_use), by_index);
    sort(&draft->weight_uses, sizeof(qenc_use), by_index);
    sort(&draft->column_uses, sizeof(qenc_use), by_index);
    sort(&draft->recipes, sizeof(qenc_recipe), by_coefficient);
    const qenc_recipe *recipes = draft->recipes.data;
    for (uint32_t i = 0; i < draft->recipes.count; i++) {
        head->shared_recipes += !(recipes[i].coefficient & QENC_OF_ROW);
    }
    head->shared_reals = (uint32_t)qenc_round_up(head->shared_reals, 8);
    head->row_reals = (uint32_t)qenc_round_up(head->row_reals, 8);
}

qenc_status qenc_circuit_compile(const qenc_plan *plan, const qenc_target *target,
                                 qenc_program **program, qenc_error *error) {
    const qenc_circuit_plan *wanted = &plan->circuit;
    const bool is_whole = wanted->qubits <= QENC_MAX(target->whole_bits, target->tile_bits);
    qenc_draft draft = {.head = {.qubits = wanted->qubits,
                                 .tile_bits = is_whole ? wanted->qubits : target->tile_bits,
                                 .factors_turns = target->factors_turns,
                                 .is_double = wanted->is_double,
                                 .is_gradient = wanted->is_gradient}};
    qenc_axis axes[QENC_MAX_QUBITS] = {0};
    qenc_fuse_gates(&draft, plan, axes);
    if (wanted->goal == QENC_GOAL_READOUT && wanted->readout->term_count) {
        add_terms(&draft, wanted->readout, axes);
    } else {
        add_exit(&draft, wanted, axes, target->run_bits);
    }
    if (wanted->has_start && wanted->circuit && wanted->circuit->columns) {
        add_columns(&draft, wanted->circuit);
    }
    if (!qenc_draft_failed(&draft)) {
        qenc_schedule_items(&draft, target);
        order_tables(&draft);
    }
    *program = qenc_draft_failed(&draft) ? NULL : (qenc_program *)qenc_draft_pack(&draft);
    qenc_draft_free(&draft);
    return *program ? QENC_OK : qenc_no_memory(error);
}
