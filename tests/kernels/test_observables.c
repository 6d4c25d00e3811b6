/* probabilities and expectations against the Pauli matrices, applied entry by entry. */
#include "element.h"
#include "harness.h"

static const qenc_dtype dtypes[] = {QENC_COMPLEX64, QENC_COMPLEX128, QENC_FLOAT32, QENC_FLOAT64};

static double value_at(const qenc_view *view, int64_t index) {
    return (double)creall(qenc_reference_element(view, index));
}

/* Their norms are near 1, and a bias keeps the expectations away from 0. */
static qenc_view random_states(qenc_dtype dtype, int64_t rows, int qubits) {
    const double size = sqrt(ldexp(1, -qubits));
    return tensor_random(dtype, SHAPE(rows, INT64_C(1) << qubits), -size, 1.5 * size);
}

/* <state| P |state> for X, Y and Z on one bit of the index. */
static void apply_paulis(const double complex *state, int64_t length, int bit, double found[3]) {
    static const double complex paulis[3][2][2] = {
        {{0, 1}, {1, 0}}, {{0, -I}, {I, 0}}, {{1, 0}, {0, -1}}};
    double complex density[2][2] = {{0}};
    const int64_t mask = INT64_C(1) << bit;
    for (int64_t i = 0; i < length; i++) {
        density[i >> bit & 1][0] += conj(state[i]) * state[i & ~mask];
        density[i >> bit & 1][1] += conj(state[i]) * state[i | mask];
    }
    for (int axis = 0; axis < 3; axis++) {
        found[axis] = 0;
        for (int i = 0; i < 4; i++) {
            found[axis] += creal(paulis[axis][i / 2][i % 2] * density[i / 2][i % 2]);
        }
    }
}

static void check_expectations(int qubits, int64_t rows, qenc_dtype dtype, qenc_dtype asked) {
    const bool big = random_below(2);
    const qenc_view states = random_states(dtype, rows, qubits);
    const qenc_options *options = OPTIONS(.order = big ? "big" : NULL, .dtype = asked);
    const qenc_view got =
        harness_ok(QENC_OP_EXPECTATIONS, &states, 1, options, &(manner){.misaligned = true})
            .results[0];
    cr_assert(got.ndim == 3 && got.shape[0] == rows && got.shape[1] == qubits && got.shape[2] == 3);
    cr_assert(qenc_dtype_is_double(got.dtype) == qenc_dtype_is_double(asked ? asked : dtype));
    const int64_t length = states.shape[1];
    double complex *state = tensors_allocate((uint64_t)length * sizeof *state);
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t i = 0; i < length; i++) {
            state[i] = (double complex)qenc_reference_element(&states, row * length + i);
        }
        for (int k = 0; k < qubits; k++) {
            double wanted[3];
            apply_paulis(state, length, big ? qubits - 1 - k : k, wanted);
            for (int axis = 0; axis < 3; axis++) {
                const double error = value_at(&got, (row * qubits + k) * 3 + axis) - wanted[axis];
                if (!(fabs(error) < (got.dtype == QENC_FLOAT64 ? 1e-12 : 2e-6))) {
                    cr_assert_fail("%s on %d qubits: row %ld, qubit %d, axis %d is off by %g",
                                   qenc_dtype_name(dtype), qubits, (long)row, k, axis, error);
                }
            }
        }
    }
    tensors_free();
}

KERNEL_TEST(observables, expectations_of_each_size) {
    for (int n = 1; n <= 14; n++) {
        for (size_t i = 0; i < QENC_COUNT(dtypes); i++) {
            check_expectations(n, (1 << 14 >> n) / 3 + 3, dtypes[i], QENC_DTYPE_DEFAULT);
        }
        check_expectations(n, 2, dtypes[n % 2], dtypes[3 - n % 2]);
    }
}

/* Enough qubits for three sweeps. */
KERNEL_TEST(observables, expectations_of_large_states) {
    const bool gpu = harness_backend()->is_gpu;
    check_expectations(harness_small() ? 16 : 19 + gpu, 1 + gpu, QENC_COMPLEX128,
                       QENC_DTYPE_DEFAULT);
    check_expectations(harness_small() || !gpu ? 16 : 22, 2, QENC_COMPLEX64, QENC_DTYPE_DEFAULT);
}

KERNEL_TEST(observables, probabilities) {
    for (int i = 0; i < 24; i++) {
        const int n = 1 + i / 4 * 3;
        const qenc_view states = random_states(dtypes[i % 4], n < 9 ? 1001 >> n : 3, n);
        const qenc_options *options = OPTIONS(.dtype = i % 3 ? QENC_DTYPE_DEFAULT : QENC_FLOAT32);
        const qenc_view got =
            harness_ok(QENC_OP_PROBABILITIES, &states, 1, options, &(manner){.misaligned = true})
                .results[0];
        cr_assert(got.dtype == (i % 3 && i % 2 ? QENC_FLOAT64 : QENC_FLOAT32));
        const double bound = got.dtype == QENC_FLOAT64 ? 1e-15 : 4e-7;
        int64_t wrong = 0;
        for (int64_t at = 0; at < qenc_view_elements(&states); at++) {
            const qenc_exact z = qenc_reference_element(&states, at);
            const double wanted = (double)creall(z * conjl(z));
            wrong += !(fabs(value_at(&got, at) - wanted) <= bound * wanted);
        }
        cr_assert(wrong == 0, "%s on %d qubits", qenc_dtype_name(states.dtype), n);
    }
}

KERNEL_TEST(observables, known_values) {
    /* Index bit 0 is in |1>, and bit 1 in |0> + i|1>. */
    const qenc_view state =
        tensor_of(QENC_COMPLEX128, SHAPE(4), (qenc_exact[]){0, M_SQRT1_2, 0, M_SQRT1_2 * I});
    const qenc_view got = harness_ok(QENC_OP_EXPECTATIONS, &state, 1, OPTIONS(), NULL).results[0];
    const double wanted[] = {0, 0, -1, 0, 1, 0};
    for (int i = 0; i < 6; i++) {
        cr_assert(fabs(value_at(&got, i) - wanted[i]) < 1e-15);
    }
    const qenc_view integers = MATRIX(QENC_INT8, 1, 2, 0, -1);
    const qenc_view squares =
        harness_ok(QENC_OP_PROBABILITIES, &integers, 1, OPTIONS(), NULL).results[0];
    cr_assert(value_at(&squares, 0) == 0 && value_at(&squares, 1) == 1);
}

KERNEL_TEST(observables, refuses_bad_requests) {
    const qenc_view odd = tensor_zeros(QENC_COMPLEX64, SHAPE(2, 6));
    for (qenc_op op = QENC_OP_PROBABILITIES; op <= QENC_OP_EXPECTATIONS; op++) {
        assert_invalid(harness_run(op, &odd, 1, OPTIONS(), NULL), "states has width 6");
        for (int n = 2; n < 15; n += 11) {
            const qenc_view states = random_states(QENC_COMPLEX64, 5, n);
            assert_invalid(harness_run(op, &states, 1, OPTIONS(.reps = 2), NULL),
                           "reps is not an option");
            assert_invalid(harness_run(op, &states, 1, OPTIONS(.order = "middle"), NULL),
                           "order is");
            assert_invalid(harness_run(op, &states, 1, OPTIONS(.dtype = QENC_INT8), NULL),
                           "dtype is int8");
            tensor_set(&states, (4 << n) + 1, NAN);
            assert_invalid(harness_run(op, &states, 1, OPTIONS(), NULL),
                           "states: row 4 has NaN in column 1");
            tensor_set(&states, 3 << n, 1e30);
            assert_invalid(harness_run(op, &states, 1, OPTIONS(), NULL),
                           "row 3 has magnitudes up to 1e+30");
        }
    }
}

KERNEL_TEST(observables, refuses_a_sum_that_overflows_only_over_all_tiles) {
    const qenc_view states = random_states(QENC_COMPLEX64, 3, 14);
    for (int64_t i = 1 << 14; i < 2 << 14; i++) {
        tensor_set(&states, i, 2e17);
    }
    assert_invalid(harness_run(QENC_OP_EXPECTATIONS, &states, 1, OPTIONS(), NULL),
                   "row 1 has magnitudes up to 2e+17");
}
