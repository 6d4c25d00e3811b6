/* The reference itself: against the frameworks, and its two simulators against each other. */
#include "encode_cases.h"

#include <stdlib.h>

TestSuite(reference, .timeout = TEST_TIMEOUT_S, .fini = tensors_free);

/* Amplitudes 1 and 6, as Qiskit 2.6.3 and PennyLane 0.45.1 give them. */
Test(reference, agrees_with_the_frameworks) {
    static const qenc_exact x[] = {0.3, -1.1, 2.5};
    static const int64_t pairs[] = {2, 0, 0, 1, 0, 1};
    static const struct {
        qenc_options options;
        double complex first, second;
    } cases[] = {
        {{.encoding = "qiskit-z"},
         -0.0800818447457 - 0.0715518840724 * I,
         -0.1074090866934 - 0.4980916006732 * I},
        {{.encoding = "qiskit-zz"},
         -0.4307355517674 - 0.1581430768768 * I,
         -0.2528278450643 - 0.3330543204122 * I},
        {{.encoding = "qiskit-zz", .reps = 3, .entanglement = "linear"},
         -0.2908056374232 + 0.1312661538596 * I,
         -0.0033965162567 - 0.0497787235586 * I},
        {{.encoding = "qiskit-zz", .pairs = pairs, .pair_count = 3},
         -0.1378520049078 + 0.2790455198326 * I,
         -0.3605987368991 - 0.1001172184851 * I},
        {{.encoding = "pennylane-angle"},
         0.0000000000000 - 0.7999480943822 * I,
         0.0246296415925 + 0.0000000000000 * I},
        {{.encoding = "pennylane-angle", .rotation = "Y"},
         0.7999480943822 + 0.0000000000000 * I,
         -0.0246296415925 + 0.0000000000000 * I},
        {{.encoding = "pennylane-iqp"},
         0.2424910960074 + 0.2572898528064 * I,
         -0.2800414181173 - 0.2158165983859 * I},
        {{.encoding = "pennylane-iqp", .reps = 2, .pairs = pairs, .pair_count = 3},
         0.4788875650879 + 0.4896530887493 * I,
         -0.0684884602758 - 0.0585426845138 * I},
    };
    for (size_t i = 0; i < QENC_COUNT(cases); i++) {
        qenc_exact *state = qenc_reference_state(&cases[i].options, x, QENC_COUNT(x));
        const long double error =
            cabsl(state[1] - cases[i].first) + cabsl(state[6] - cases[i].second);
        free(state);
        cr_assert(error < 1e-12, "case %zu is off by %Lg", i, error);
    }
}

Test(reference, fused_gates_agree_with_single_ones) {
    const int qubits = 13; /* more than one block */
    FOR_EACH_ENCODING(e) {
        const qenc_options options = case_options(e, qubits, QENC_COMPLEX128);
        const qenc_view x = case_features(e, qubits, 1, QENC_FLOAT64);
        qenc_exact *exact = qenc_reference_row(&options, &x, 0);
        const qenc_view state = tensor_of(QENC_COMPLEX128, SHAPE(1, 1 << qubits), exact);
        free(exact);
        cr_assert(qenc_reference_error(&options, &x, &state, 0) < 1e-14, "%s", e->name);

        tensor_set(&state, 5000, qenc_reference_element(&state, 5000) + 1e-9 * I);
        cr_assert(fabs(qenc_reference_error(&options, &x, &state, 0) - 1e-9) < 1e-13);
        tensor_set(&state, 5000, NAN);
        cr_assert(isinf(qenc_reference_error(&options, &x, &state, 0)));
    }
}
