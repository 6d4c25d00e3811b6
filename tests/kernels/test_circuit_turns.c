/* A GPU takes turns in a factored form, which divides by their diagonal. */
#include "circuit/turn_forms.h"
#include "trials.h"

/* How far an RY falls short of half a circle. The form swaps below 2^-7. */
static const double shortfalls[] = {0, 1e-30, 1e-9, 1e-4, 0x0.ffp-7, 0x1.01p-7, 0.3, 2, M_PI};

static double complex number_of(qenc_complex z) {
    return z.re + I * z.im;
}

static double complex as_stored(qenc_complex z, bool is_double) {
    return is_double ? number_of(z) : (float)z.re + I * (float)z.im;
}

/* Of the matrix that a GPU would apply, from the one that was meant. */
static double factoring_error(const qenc_matrix *matrix, qenc_rounding rounding, int *swapping) {
    const bool is_double = rounding.is_double;
    const qenc_complex first = qenc_factored_half(matrix, 0, rounding).own;
    const bool swaps = QENC_TURN_SWAPS(first);
    double worst = 0;
    for (int member = 0; member < 2; member++) {
        const qenc_turn_half half = qenc_factored_half(matrix, member, rounding);
        const double complex own = as_stored(half.own, is_double) / (swaps ? QENC_SWAP_MARK : 1);
        const double complex other = own * as_stored(half.other, is_double);
        cr_assert(swaps == QENC_TURN_SWAPS(half.own));
        cr_assert(cabs(number_of(half.other)) < 257);
        worst = fmax(worst, cabs(own - number_of(matrix->m[2 * (member ^ swaps) + member])));
        worst = fmax(worst, cabs(other - number_of(matrix->m[2 * (member ^ swaps) + !member])));
    }
    *swapping += swaps;
    return worst;
}

Test(turn_forms, each_factored_entry_is_rounded_once) {
    enum { TRIES = 200 };
    for (size_t i = 0; i < QENC_COUNT(shortfalls); i++) {
        int swapping = 0;
        for (int try = 0; try < TRIES; try++) {
            qenc_matrix m = qenc_rotation_matrix(QENC_FACTOR_RY, M_PI - shortfalls[i]);
            m = qenc_matrix_product(qenc_rotation_matrix(QENC_FACTOR_RZ, random_between(-4, 4)), m);
            m = qenc_matrix_product(m, qenc_rotation_matrix(QENC_FACTOR_P, random_between(-4, 4)));
            const qenc_rounding rounding = qenc_rounding_of(try, try % 2);
            cr_assert(factoring_error(&m, rounding, &swapping) < (try % 2 ? 1e-15 : 0x1.8p-23));
        }
        cr_assert(swapping == (shortfalls[i] < 0x1p-7 ? TRIES : 0), "%g", shortfalls[i]);
    }
}

Test(turn_forms, rounding_has_no_bias_and_keeps_what_is_exact) {
    enum { TURNS = 1000 };
    for (int spare_bits = 0; spare_bits < 2; spare_bits++) {
        double complex total = 0;
        for (uint32_t turn = 0; turn < TURNS; turn++) {
            const qenc_rounding rounding = qenc_rounding_of(turn, false);
            const qenc_complex z =
                qenc_rounded((qenc_complex){M_SQRT1_2, -0.6}, rounding, spare_bits);
            cr_assert(number_of(z) == as_stored(z, false));
            total += number_of(z);
            cr_assert(number_of(qenc_rounded((qenc_complex){-1, 0}, rounding, spare_bits)) == -1);
        }
        cr_assert(cabs(total / TURNS - (M_SQRT1_2 - 0.6 * I)) < 1e-9);
    }
}

/* Layers of one gate on every qubit, with CZs between: H, or RY if there is an angle. */
static qenc_circuit *repeating_layers(int qubits, double angle) {
    enum { GATES = 1000 };
    qenc_circuit *c = circuit_new(qubits, false, GATES);
    for (int k = 0; k < qubits; k++) {
        circuit_gate(c, QENC_GATE_RY, QUBITS(k));
        ANGLE(c, NUMBER(random_between(0, 3)));
    }
    for (int layer = 0; layer < (GATES - qubits) / (qubits + qubits / 2); layer++) {
        for (int k = layer % 2; k < qubits; k += 2) {
            circuit_gate(c, QENC_GATE_CZ, QUBITS(k, (k + 1) % qubits));
        }
        for (int k = 0; k < qubits; k++) {
            circuit_gate(c, angle == 0 ? QENC_GATE_H : QENC_GATE_RY, QUBITS(k));
            if (angle != 0) {
                ANGLE(c, NUMBER(angle));
            }
        }
    }
    return c;
}

KERNEL_TEST(circuit_turns, a_repeated_gate_does_not_repeat_its_error) {
    for (int i = 0; i < (harness_small() ? 4 : 100); i++) {
        const double angle = i < 2 ? 0 : 0.03 * i;
        const trial t =
            trial_of("repeats", repeating_layers(i ? 8 : 12, angle), 1, false, SHARED_WEIGHTS);
        trial_check(&t);
        tensors_free();
    }
}

/* RY or CRY of a weight, once for each qubit in each of three layers. */
static qenc_circuit *turning_layers(int qubits) {
    qenc_circuit *c = circuit_new(qubits, false, 6 * qubits);
    for (int gate = 0; gate < 3 * qubits; gate++) {
        const int k = gate % qubits;
        const int next = (k + 1) % qubits;
        if (gate / qubits == 2 && random_below(2)) {
            circuit_gate(c, QENC_GATE_CRY, QUBITS(next, k));
        } else {
            circuit_gate(c, random_below(2) ? QENC_GATE_RY : QENC_GATE_RX, QUBITS(k));
        }
        ANGLE(c, NODE(WEIGHT, gate));
        for (int j = 0; next == 0 && j < qubits; j++) {
            circuit_gate(c, QENC_GATE_CX, QUBITS(j, (j + 1) % qubits));
        }
    }
    return c;
}

/* Rows that share a warp differ in which of their turns swap. */
KERNEL_TEST(circuit_turns, near_half_a_circle) {
    static const int sizes[] = {3, 4, 5, 6, 8, 11, 14};
    for (size_t i = 0; i < 2 * (harness_small() ? 4 : QENC_COUNT(sizes)); i++) {
        const int n = sizes[i / 2];
        trial t = trial_of("half circles", turning_layers(n), n < 9 ? 9 : 2, i % 2, ROW_WEIGHTS);
        for (int64_t w = 0; w < qenc_view_elements(&t.weights); w++) {
            tensor_set(&t.weights, w, M_PI - shortfalls[random_below(QENC_COUNT(shortfalls))]);
        }
        trial_check(&t);
        t.readout = random_readout(n, READ_SHORT_SUMS);
        trial_check_gradient(&t);
        tensors_free();
    }
}
