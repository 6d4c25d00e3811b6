/* The small jobs round the passes: from angles to coefficients, and from sums to results. Each item
 * writes what no other item does and adds in a fixed order, so a back end may run them in any order
 * and get the same bits. All arithmetic is in double precision. Compiled as both C and CUDA. */
#ifndef QENC_CIRCUIT_CHORES_H
#define QENC_CIRCUIT_CHORES_H

#include "executor.h"
#include "expression.h"
#include "turn_forms.h"

/* The row is within the task. Without a fault, the operand is -1. */
typedef struct qenc_fault_at {
    int operand;
    int64_t row;
} qenc_fault_at;

QENC_INLINE qenc_fault_at qenc_fault_unless(bool is_good, int operand, int64_t row) {
    qenc_fault_at fault = {is_good ? -1 : operand, row};
    return fault;
}

QENC_INLINE void qenc_chore_store(const qenc_chunk *c, void *to, int64_t index, double value) {
    if (c->program.is_double) {
        ((double *)to)[index] = value;
    } else {
        ((float *)to)[index] = (float)value;
    }
}

QENC_INLINE qenc_variables qenc_chore_variables(const qenc_chunk *c, int64_t row) {
    qenc_variables variables = {c->x,           c->weights,
                                c->x_dtype,     c->weight_dtype,
                                row * c->width, c->has_row_weights ? row * c->weight_count : 0};
    return variables;
}

QENC_INLINE double qenc_factor_angle(const qenc_chunk *c, const qenc_factor *factor, int64_t row,
                                     double *tape, int64_t stride) {
    if (factor->node_count == 0) {
        return factor->scale;
    }
    const qenc_variables variables = qenc_chore_variables(c, row);
    return factor->scale * qenc_expression_value(c->tables.nodes + factor->first,
                                                 factor->node_count, &variables, tape, stride);
}

QENC_INLINE qenc_matrix qenc_factor_matrix(const qenc_chunk *c, const qenc_factor *factor,
                                           double angle) {
    if (factor->kind != QENC_FACTOR_MATRIX) {
        return qenc_rotation_matrix(factor->kind, angle);
    }
    const qenc_complex *m = c->tables.entries + factor->first;
    return qenc_matrix_of(m[0], m[1], m[2], m[3]);
}

QENC_INLINE void qenc_store_waves(const qenc_chunk *c, const qenc_recipe *recipe, double angle,
                                  void *table, int64_t at) {
    if (fabs(angle) > M_PI) {
        angle = atan2(sin(angle), cos(angle)); /* dividing by a rounded pi would lose digits */
    }
    const double circles = angle / (2 * M_PI);
    const uint64_t fraction = c->program.is_double ? (uint64_t)llrint(circles * 0x1p63) << 1
                                                   : (uint64_t)llrint(circles * 0x1p32);
    for (int t = 0; t < recipe->wave_count; t++) {
        const uint64_t value = recipe->negated >> t & 1 ? 0 - fraction : fraction;
        if (c->program.is_double) {
            ((uint64_t *)table)[at + t] = value;
        } else {
            ((uint32_t *)table)[at + t] = (uint32_t)value;
        }
    }
}

/* Aligned, so that a GPU stores a whole matrix at once and not one real at a time. */
typedef struct __attribute__((aligned(16))) qenc_single_turn {
    float reals[8];
} qenc_single_turn;

typedef struct __attribute__((aligned(16))) qenc_double_turn {
    double reals[8];
} qenc_double_turn;

QENC_INLINE void qenc_store_turn(const qenc_chunk *c, const qenc_matrix *matrix,
                                 qenc_rounding rounding, void *table, int64_t at) {
    qenc_double_turn wide;
    for (int member = 0; member < 2; member++) {
        const qenc_turn_half half = c->program.factors_turns
                                        ? qenc_factored_half(matrix, member, rounding)
                                        : qenc_plain_half(matrix, member, rounding);
        double *reals = wide.reals + (ptrdiff_t)4 * member;
        reals[0] = half.own.re;
        reals[1] = half.own.im;
        reals[2] = half.other.re;
        reals[3] = half.other.im;
    }
    if (c->program.is_double) {
        ((qenc_double_turn *)table)[at / 8] = wide;
        return;
    }
    qenc_single_turn narrow;
    for (int i = 0; i < 8; i++) {
        narrow.reals[i] = (float)wide.reals[i];
    }
    ((qenc_single_turn *)table)[at / 8] = narrow;
}

/* An angle that is not finite counts as 0, so that it causes no other fault. */
QENC_INLINE bool qenc_recipe_prepare(const qenc_chunk *c, const qenc_recipe *recipe, int64_t row) {
    const bool of_row = recipe->coefficient & QENC_OF_ROW;
    void *table = of_row ? c->row_coefficients : c->shared_coefficients;
    const int64_t at = (recipe->coefficient & ~QENC_OF_ROW) + row * c->program.row_reals;
    bool finite = true;
    qenc_matrix product = {{{1, 0}, {0, 0}, {0, 0}, {1, 0}}};
    for (int i = 0; i < recipe->factor_count; i++) {
        const qenc_factor *factor = &c->tables.factors[recipe->first_factor + i];
        double angle = qenc_factor_angle(c, factor, row, NULL, 0);
        if (!isfinite(angle)) {
            finite = false;
            angle = 0;
        }
        if (!recipe->is_turn) {
            qenc_store_waves(c, recipe, angle, table, at);
            return finite;
        }
        const qenc_matrix matrix = qenc_factor_matrix(c, factor, angle);
        product = i ? qenc_matrix_product(matrix, product) : matrix;
    }
    const uint32_t turn = (recipe->coefficient & ~QENC_OF_ROW) / 8;
    qenc_store_turn(c, &product, qenc_rounding_of(turn, c->program.is_double), table, at);
    return finite;
}

/* A grad that is not finite is passed on: loss scaling looks for it in the results. */
QENC_INLINE void qenc_seed_prepare(const qenc_chunk *c, int64_t row, int64_t seed) {
    const qenc_reading *reading = c->program.readings.count ? &c->tables.readings[seed] : NULL;
    const double grad = qenc_element_load(
        c->grad, c->grad_dtype, row * c->result_count + (reading ? reading->observable : seed));
    c->seeds[row * c->seed_count + seed] = grad * (reading ? reading->scale : 1);
}

QENC_INLINE int64_t qenc_row_recipes(const qenc_chunk *c) {
    return c->program.recipes.count - c->program.shared_recipes;
}

QENC_INLINE int64_t qenc_prepare_count(const qenc_chunk *c) {
    return c->rows * (qenc_row_recipes(c) + c->seed_count + (c->start_x ? c->start_width : 0));
}

/* Shared recipes have the negative indices. Neighbouring items are one recipe for neighbouring
 * rows, so that a GPU's threads take the same branches. */
QENC_INLINE qenc_fault_at qenc_chore_prepare(const qenc_chunk *c, int64_t index) {
    if (index < c->rows * qenc_row_recipes(c)) {
        const int64_t recipe = index < 0 ? index : index / c->rows;
        const int64_t row = index < 0 ? 0 : index % c->rows;
        const bool finite =
            qenc_recipe_prepare(c, &c->tables.recipes[c->program.shared_recipes + recipe], row);
        return qenc_fault_unless(finite, QENC_CIRCUIT_X, c->slice_row + row);
    }
    index -= c->rows * qenc_row_recipes(c);
    if (index < c->rows * c->seed_count) {
        qenc_seed_prepare(c, index / c->seed_count, index % c->seed_count);
        return qenc_fault_unless(true, 0, 0);
    }
    index -= c->rows * c->seed_count;
    const int parts = qenc_dtype_is_complex(c->x_dtype) ? 2 : 1;
    const int64_t at = index % c->start_width;
    const int64_t column = (int64_t)c->tables.columns[at / parts] * parts + at % parts;
    c->start_x[index] =
        qenc_element_load(c->x, c->x_dtype, index / c->start_width * c->width + column);
    return qenc_fault_unless(true, 0, 0);
}

/* The first reading of this observable, or of a later one. */
QENC_INLINE uint32_t qenc_reading_search(const qenc_chunk *c, int64_t observable) {
    uint32_t first = 0;
    for (uint32_t end = c->program.readings.count; first < end;) {
        const uint32_t middle = first + (end - first) / 2;
        if (c->tables.readings[middle].observable < observable) {
            first = middle + 1;
        } else {
            end = middle;
        }
    }
    return first;
}

QENC_INLINE void qenc_chore_collect(const qenc_chunk *c, int64_t index) {
    const double *sums = c->sums + index / c->result_count * c->program.sum_count;
    const int64_t observable = index % c->result_count;
    const uint32_t end = qenc_reading_search(c, observable + 1);
    double value = 0;
    for (uint32_t i = qenc_reading_search(c, observable); i < end; i++) {
        const qenc_reading reading = c->tables.readings[i];
        value += reading.scale * (reading.sum == QENC_NONE ? 1 : sums[reading.sum]);
    }
    qenc_chore_store(c, c->values, index, value);
}

/* A factor exp(-i angle G) has the slope Im <lambda|G|psi>, taken just after it. That is the trace
 * of G K, where K is the Hermitian matrix that a turn's four sums make up. */
QENC_INLINE double qenc_factor_slope(uint32_t kind, const qenc_matrix *k) {
    return kind == QENC_FACTOR_RX   ? k->m[2].re
           : kind == QENC_FACTOR_RY ? k->m[2].im
           : kind == QENC_FACTOR_RZ ? (k->m[0].re - k->m[3].re) / 2
                                    : -k->m[3].re;
}

/* From a recipe's sums to the slopes of its nodes. Undoing a factor F takes K to F* K F. */
QENC_INLINE void qenc_recipe_chain(const qenc_chunk *c, const qenc_recipe *recipe, int64_t row,
                                   const double *all_sums, double *tape, int64_t stride) {
    if (recipe->sum == QENC_NONE && recipe->is_turn) {
        return;
    }
    double slope = 0;
    qenc_matrix k = {{{0, 0}, {0, 0}, {0, 0}, {0, 0}}};
    if (recipe->is_turn) {
        const double *s = all_sums + recipe->sum;
        k = qenc_matrix_of(qenc_complex_of(s[0], 0), qenc_complex_of(s[2] / 2, -s[3] / 2),
                           qenc_complex_of(s[2] / 2, s[3] / 2), qenc_complex_of(s[1], 0));
    }
    for (int t = 0; t < recipe->wave_count && recipe->sum != QENC_NONE; t++) {
        slope += (recipe->negated >> t & 1 ? 1 : -1) * all_sums[recipe->sum + t];
    }
    for (int i = recipe->factor_count - 1; i >= 0; i--) {
        const qenc_factor *factor = &c->tables.factors[recipe->first_factor + i];
        double *own = tape + factor->tape * stride;
        const double angle = qenc_factor_angle(c, factor, row, own, stride);
        if (factor->node_count) {
            slope = recipe->is_turn ? qenc_factor_slope(factor->kind, &k) : slope;
            qenc_expression_reverse(c->tables.nodes + factor->first, factor->node_count,
                                    slope * factor->scale, own, stride);
        }
        if (i > 0) {
            const qenc_matrix f = qenc_factor_matrix(c, factor, angle);
            k = qenc_matrix_product(qenc_matrix_adjoint(f), qenc_matrix_product(k, f));
        }
    }
}

QENC_INLINE void qenc_chore_chain(const qenc_chunk *c, bool of_rows, int64_t index) {
    const int64_t row = of_rows ? index % c->rows : 0;
    const int64_t recipe = of_rows ? c->program.shared_recipes + index / c->rows : index;
    qenc_recipe_chain(c, &c->tables.recipes[recipe], row,
                      of_rows ? c->sums + row * c->program.sum_count : c->totals,
                      of_rows ? c->row_tape + row : c->shared_tape, of_rows ? c->rows : 1);
}

/* Uses [first, end) of a table. */
typedef struct qenc_uses {
    const qenc_use *first, *end;
} qenc_uses;

QENC_INLINE const qenc_use *qenc_use_search(const qenc_use *uses, uint32_t count, int64_t index,
                                            uint32_t slot) {
    while (count) {
        const qenc_use *middle = uses + count / 2;
        if (middle->index < index || (middle->index == index && middle->slot < slot)) {
            uses = middle + 1;
            count -= count / 2 + 1;
        } else {
            count /= 2;
        }
    }
    return uses;
}

/* Those of `index` with QENC_OF_ROW, or those without. */
QENC_INLINE qenc_uses qenc_uses_of(const qenc_use *uses, uint32_t count, int64_t index,
                                   bool of_row) {
    qenc_uses found = {qenc_use_search(uses, count, index, of_row ? QENC_OF_ROW : 0),
                       qenc_use_search(uses, count, index, of_row ? QENC_NONE : QENC_OF_ROW)};
    return found;
}

QENC_INLINE double qenc_uses_sum(qenc_uses uses, const double *tape, int64_t stride) {
    double sum = 0;
    for (const qenc_use *use = uses.first; use < uses.end; use++) {
        sum += tape[(use->slot & ~QENC_OF_ROW) * stride];
    }
    return sum;
}

QENC_INLINE void qenc_spread_feature(const qenc_chunk *c, int64_t index) {
    const int64_t row = index / c->width;
    const int64_t at = index % c->width;
    double slope =
        qenc_uses_sum(qenc_uses_of(c->tables.feature_uses, c->program.feature_uses.count, at, true),
                      c->row_tape + row, c->rows);
    const qenc_dtype real = c->program.is_double ? QENC_FLOAT64 : QENC_FLOAT32;
    if (c->start_dx && !c->start_x) {
        slope += qenc_element_load(c->start_dx, real, index);
    } else if (c->start_dx) {
        const int parts = qenc_dtype_is_complex(c->x_dtype) ? 2 : 1;
        const qenc_uses uses =
            qenc_uses_of(c->tables.column_uses, c->program.column_uses.count, at / parts, false);
        for (const qenc_use *use = uses.first; use < uses.end; use++) {
            slope += qenc_element_load(
                c->start_dx, real, row * c->start_width + (int64_t)use->slot * parts + at % parts);
        }
    }
    qenc_chore_store(c, c->dx, index, slope);
}

/* What is summed over rows for shared weights: first the sums themselves, so that the chain rule
 * runs once for a gate that all rows share; then each weight's slope from the other gates. */
QENC_INLINE int64_t qenc_accumulated_sums(const qenc_chunk *c) {
    return c->program.has_shared_slopes ? c->program.sum_count : 0;
}

QENC_INLINE int64_t qenc_accumulated_count(const qenc_chunk *c) {
    const bool weights = c->program.has_row_weight_slopes && !c->has_row_weights;
    return qenc_accumulated_sums(c) + (weights ? c->weight_count : 0);
}

/* A sum in the order of its terms, whose loads a GPU can have in flight together. */
QENC_INLINE double qenc_strided_sum(double sum, const double *terms, int64_t count,
                                    int64_t stride) {
    enum { TOGETHER = 16 };
    for (; count >= TOGETHER; count -= TOGETHER, terms += TOGETHER * stride) {
        double loaded[TOGETHER];
        for (int i = 0; i < TOGETHER; i++) {
            loaded[i] = terms[i * stride];
        }
        for (int i = 0; i < TOGETHER; i++) {
            sum += loaded[i];
        }
    }
    for (int64_t i = 0; i < count; i++) {
        sum += terms[i * stride];
    }
    return sum;
}

/* Row r of the job goes to accumulator r % accumulator_count, in the order of the rows. */
QENC_INLINE void qenc_accumulate(const qenc_chunk *c, int64_t index) {
    const int64_t items = qenc_accumulated_count(c);
    const int64_t period = c->accumulator_count;
    const int64_t item = index % items;
    const int64_t first = index / items;
    double *accumulator = &c->accumulators[(c->job_row + first) % period * items + item];
    double sum = c->job_row + first < period ? 0 : *accumulator;
    if (item < qenc_accumulated_sums(c)) {
        sum = qenc_strided_sum(sum, c->sums + first * c->program.sum_count + item,
                               (c->rows - first + period - 1) / period,
                               period * c->program.sum_count);
    } else {
        const qenc_uses uses = qenc_uses_of(c->tables.weight_uses, c->program.weight_uses.count,
                                            item - qenc_accumulated_sums(c), true);
        for (int64_t row = first; row < c->rows; row += period) {
            sum += qenc_uses_sum(uses, c->row_tape + row, c->rows);
        }
    }
    *accumulator = sum;
}

QENC_INLINE int64_t qenc_spread_count(const qenc_chunk *c) {
    return (c->dx ? c->rows * c->width : 0) +
           (c->has_row_weights
                ? c->rows * c->weight_count
                : QENC_MIN(c->rows, c->accumulator_count) * qenc_accumulated_count(c));
}

QENC_INLINE void qenc_chore_spread_rows(const qenc_chunk *c, int64_t index) {
    const int64_t features = c->dx ? c->rows * c->width : 0;
    if (index < features) {
        qenc_spread_feature(c, index);
    } else if (!c->has_row_weights) {
        qenc_accumulate(c, index - features);
    } else {
        index -= features;
        const qenc_uses uses = qenc_uses_of(c->tables.weight_uses, c->program.weight_uses.count,
                                            index % c->weight_count, true);
        qenc_chore_store(c, c->dw, index,
                         qenc_uses_sum(uses, c->row_tape + index / c->weight_count, c->rows));
    }
}

QENC_INLINE void qenc_chore_spread_shared(const qenc_chunk *c, int64_t weight) {
    const qenc_uses uses =
        qenc_uses_of(c->tables.weight_uses, c->program.weight_uses.count, weight, false);
    const double of_rows =
        c->program.has_row_weight_slopes ? c->totals[qenc_accumulated_sums(c) + weight] : 0;
    qenc_chore_store(c, c->dw, weight, of_rows + qenc_uses_sum(uses, c->shared_tape, 1));
}

/* How many items a chore has. */
QENC_INLINE int64_t qenc_chore_count(const qenc_chunk *c, qenc_chore chore) {
    switch (chore) {
    case QENC_CHORE_PREPARE_ALL:
        return c->program.shared_recipes + qenc_prepare_count(c);
    case QENC_CHORE_PREPARE_ROWS:
        return qenc_prepare_count(c);
    case QENC_CHORE_COLLECT:
        return c->rows * c->result_count;
    case QENC_CHORE_CHAIN_ROWS:
        return c->rows * qenc_row_recipes(c);
    case QENC_CHORE_SPREAD_ROWS:
        return qenc_spread_count(c);
    case QENC_CHORE_TOTAL:
        return qenc_accumulated_count(c);
    case QENC_CHORE_CHAIN_SHARED:
        return c->program.has_shared_slopes ? c->program.shared_recipes : 0;
    case QENC_CHORE_SPREAD_SHARED:
        return c->weight_count;
    }
    return 0;
}

QENC_INLINE qenc_fault_at qenc_chore_do(const qenc_chunk *c, qenc_chore chore, int64_t index) {
    switch (chore) {
    case QENC_CHORE_PREPARE_ALL:
    case QENC_CHORE_PREPARE_ROWS:
        return qenc_chore_prepare(
            c, index - (chore == QENC_CHORE_PREPARE_ALL ? c->program.shared_recipes : 0));
    case QENC_CHORE_COLLECT:
        qenc_chore_collect(c, index);
        break;
    case QENC_CHORE_CHAIN_ROWS:
    case QENC_CHORE_CHAIN_SHARED:
        qenc_chore_chain(c, chore == QENC_CHORE_CHAIN_ROWS, index);
        break;
    case QENC_CHORE_SPREAD_ROWS:
        qenc_chore_spread_rows(c, index);
        break;
    case QENC_CHORE_TOTAL:
        c->totals[index] = qenc_strided_sum(0, c->accumulators + index, c->accumulator_count,
                                            qenc_accumulated_count(c));
        break;
    case QENC_CHORE_SPREAD_SHARED:
        qenc_chore_spread_shared(c, index);
        break;
    }
    return qenc_fault_unless(true, 0, 0);
}

#endif
