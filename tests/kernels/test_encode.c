/* Every encoding against the reference: sizes, dtypes, orders and options. */
#include "encode_cases.h"

static const qenc_dtype state_dtypes[] = {QENC_COMPLEX64, QENC_COMPLEX128, QENC_FLOAT32,
                                          QENC_FLOAT64};
static const char *const orders[] = {NULL, "little", "big"};

static int state_dtype_count(const encoding_case *e) {
    return e->real ? 4 : 2;
}

/* Rows that fill no block of any kernel evenly. */
static int64_t odd_rows(int qubits) {
    return qubits > 14 ? 1 + qubits % 2 * 2 : (1 << (14 - qubits)) / 3 + 3;
}

static void check_each_size(bool entangles) {
    FOR_EACH_ENCODING(e) {
        for (int n = 1; e->entangles == entangles && n <= (harness_small() ? 15 : 18); n++) {
            for (int i = 0; i < state_dtype_count(e); i++) {
                qenc_options options = case_options(e, n, state_dtypes[i]);
                options.order = orders[1 + (n + i) % 2];
                const qenc_dtype from = random_below(2) ? QENC_FLOAT32 : QENC_FLOAT64;
                const qenc_view x = case_features(e, n, odd_rows(n), from);
                encode_checked(&options, &x, &(manner){.misaligned = random_below(2)});
                tensors_free();
            }
        }
    }
}

KERNEL_TEST(encode, each_size_without_entanglement) {
    check_each_size(false);
}

KERNEL_TEST(encode, each_size_with_entanglement) {
    check_each_size(true);
}

KERNEL_TEST(encode, large_states) {
    static const struct {
        const char *name;
        int qubits, rows;
        qenc_dtype dtype;
    } cases[] = {
        {"amplitude", 19, 3, QENC_COMPLEX128},    {"amplitude", 20, 1, QENC_FLOAT64},
        {"amplitude", 22, 1, QENC_COMPLEX64},     {"basis", 22, 2, QENC_COMPLEX64},
        {"angle", 22, 1, QENC_FLOAT32},           {"phase", 20, 1, QENC_COMPLEX128},
        {"iqp-z", 22, 1, QENC_COMPLEX64},         {"iqp", 19, 2, QENC_COMPLEX64},
        {"iqp", 20, 1, QENC_COMPLEX128},          {"iqp", 22, 1, QENC_COMPLEX64},
        {"qiskit-zz", 19, 1, QENC_COMPLEX128},    {"qiskit-zz", 21, 1, QENC_COMPLEX64},
        {"pennylane-iqp", 20, 1, QENC_COMPLEX64},
    };
    FOR_EACH_ENCODING(e) {
        for (size_t i = 0; i < QENC_COUNT(cases); i++) {
            if (case_is(e, cases[i].name) && !(harness_small() && cases[i].qubits > 19)) {
                const qenc_options options = case_options(e, cases[i].qubits, cases[i].dtype);
                const qenc_view x = case_features(e, cases[i].qubits, cases[i].rows, QENC_FLOAT32);
                encode_checked(&options, &x, NULL);
                tensors_free();
            }
        }
    }
}

KERNEL_TEST(encode, each_dtype_and_order) {
    FOR_EACH_ENCODING(e) {
        const qenc_dtype last = case_is(e, "amplitude") ? QENC_COMPLEX128 : QENC_FLOAT64;
        for (qenc_dtype from = QENC_INT8; from <= last; from++) {
            for (int i = 0; i < (from > QENC_FLOAT64 ? 2 : state_dtype_count(e)); i++) {
                const int n = 1 + (int)random_below(7);
                qenc_options options = case_options(e, n, state_dtypes[i]);
                options.order = orders[(from + i) % 3];
                const qenc_view x = case_features(e, n, 5, from);
                const qenc_view laid_out = random_below(3) ? x : tensor_strided(&x);
                encode_checked(&options, &laid_out, &(manner){.misaligned = random_below(2)});
            }
        }
    }
}

KERNEL_TEST(encode, amplitude_widths_and_padding) {
    static const int64_t widths[] = {1,   2,    3,    4,    5,    7,     15,    17,    33,   255,
                                     784, 1023, 1025, 4099, 8191, 16383, 16385, 40001, 65537};
    static const qenc_dtype dtypes[] = {QENC_UINT8,   QENC_FLOAT16,   QENC_FLOAT32,
                                        QENC_FLOAT64, QENC_COMPLEX64, QENC_COMPLEX128};
    for (size_t w = 0; w < QENC_COUNT(widths); w++) {
        for (size_t d = 0; d < QENC_COUNT(dtypes); d++) {
            const qenc_view x = tensor_random(dtypes[d], SHAPE(3, widths[w]), 1, 9);
            qenc_options *options =
                OPTIONS(.encoding = "amplitude", .pad = random_below(2) ? 0 : -2.5,
                        .dtype = state_dtypes[random_below(dtypes[d] > QENC_FLOAT64 ? 2 : 4)]);
            if (widths[w] < 2000 && random_below(2)) {
                options->qubits = qenc_reference_qubits(options, widths[w]) + 1 + random_below(6);
            }
            encode_checked(options, &x, &(manner){.misaligned = random_below(2)});
            tensors_free();
        }
    }
    const qenc_view short_row = MATRIX(QENC_FLOAT32, 1, 3, 1, 2, 3);
    encode_checked(OPTIONS(.encoding = "amplitude", .qubits = 18, .pad = 0.01), &short_row, NULL);
}

KERNEL_TEST(encode, amplitude_of_any_finite_magnitude) {
    static const struct {
        qenc_dtype dtype;
        double scale, pad;
    } cases[] = {
        {QENC_FLOAT64, 1.7e308, 0},    {QENC_FLOAT64, 3e200, 1},       {QENC_FLOAT64, 1e154, 0},
        {QENC_FLOAT64, 1e-160, 0},     {QENC_FLOAT64, 3e-200, 1e-200}, {QENC_FLOAT64, 2e-323, 0},
        {QENC_FLOAT64, 1e-300, 1e300}, {QENC_FLOAT32, 3e38, 0},        {QENC_FLOAT32, 1e-25, 0},
        {QENC_FLOAT32, 6e-45, 0},      {QENC_FLOAT32, 1, -1e300},      {QENC_FLOAT32, 0, 1e-300},
        {QENC_FLOAT16, 65000, 0},      {QENC_FLOAT16, 3e-7, 0},        {QENC_COMPLEX64, 3e38, 0},
        {QENC_COMPLEX128, 1.7e308, 0}, {QENC_COMPLEX128, 1e-310, 0},   {QENC_UINT64, 1.8e19, 0},
        {QENC_INT64, 9e18, 0},         {QENC_UINT8, 0, 3e200},
    };
    static const int64_t widths[] = {3, 100, 5000, 70001};
    for (size_t c = 0; c < QENC_COUNT(cases); c++) {
        for (size_t w = 0; w < QENC_COUNT(widths); w++) {
            const qenc_view x = tensor_random(cases[c].dtype, SHAPE(w == 3 ? 1 : 3, widths[w]),
                                              cases[c].scale / 2, cases[c].scale);
            for (int i = 0; i < 2; i++) {
                encode_checked(
                    OPTIONS(.encoding = "amplitude", .pad = cases[c].pad, .dtype = state_dtypes[i]),
                    &x, NULL);
            }
            tensors_free();
        }
    }
    /* A pad that no entry takes does not count, however large. */
    const qenc_view full = MATRIX(QENC_FLOAT64, 1, 2, 3e-200, 4e-200);
    encode_checked(OPTIONS(.encoding = "amplitude", .pad = 1e300), &full, NULL);
}

/* Equal terms round the same way every time, so a plain running sum drifts. */
KERNEL_TEST(encode, amplitude_of_a_long_constant_row) {
    const qenc_view x =
        tensor_random(QENC_FLOAT32, SHAPE(1, 1 << (harness_small() ? 16 : 20)), 0.1, 0.1);
    for (int i = 0; i < 2; i++) {
        encode_checked(OPTIONS(.encoding = "amplitude", .dtype = state_dtypes[i]), &x, NULL);
    }
}

KERNEL_TEST(encode, pennylane_angle_with_spare_qubits) {
    static const int sizes[] = {2, 3, 7, 14};
    FOR_EACH_ENCODING(e) {
        for (size_t s = 0; case_is(e, "pennylane-angle") && s < QENC_COUNT(sizes); s++) {
            for (int i = 0; i < state_dtype_count(e); i++) {
                qenc_options options = case_options(e, sizes[s], state_dtypes[i]);
                options.order = orders[random_below(3)];
                const int width = 1 + (int)random_below(sizes[s] - 1);
                const qenc_view x = case_features(e, width, sizes[s] < 14 ? 37 : 2, QENC_FLOAT64);
                encode_checked(&options, &x, NULL);
            }
        }
    }
}

KERNEL_TEST(encode, reps_and_entanglement) {
    static const char *const names[] = {"qiskit-z", "qiskit-zz", "pennylane-iqp"};
    static const char *const patterns[] = {"full", "linear", "circular", NULL};
    static const int sizes[] = {1, 2, 3, 5, 9, 12, 14, 16};
    for (size_t e = 0; e < QENC_COUNT(names); e++) {
        for (size_t s = 0; s < QENC_COUNT(sizes); s++) {
            for (size_t p = 0; p < QENC_COUNT(patterns); p++) {
                const int n = sizes[s];
                const int64_t pairs[] = {n - 1, 0, 0, 1, 1, 0, n / 2, 0}; /* one pair twice */
                qenc_options *options =
                    OPTIONS(.encoding = names[e], .reps = 1 + (int64_t)(s + p) % 4,
                            .order = orders[random_below(3)],
                            .dtype = state_dtypes[random_below(2)]);
                if (e > 0) {
                    options->entanglement = patterns[p];
                    options->pairs = patterns[p] ? NULL : pairs;
                    options->pair_count = patterns[p] || n == 1 ? 0 : QENC_COUNT(pairs) / 2;
                }
                const qenc_view x = tensor_random(QENC_FLOAT64, SHAPE(n > 12 ? 1 : 3, n), -10, 10);
                encode_checked(options, &x, NULL);
                tensors_free();
            }
        }
    }
}

KERNEL_TEST(encode, the_most_reps) {
    static const char *const names[] = {"qiskit-z", "qiskit-zz", "pennylane-iqp"};
    static const int sizes[] = {1, 2, 5, 10, 14};
    for (size_t e = 0; e < QENC_COUNT(names); e++) {
        for (size_t s = 0; s < QENC_COUNT(sizes); s++) {
            const qenc_view x = tensor_random(QENC_FLOAT32, SHAPE(1, sizes[s]), 0, M_PI);
            for (int i = 0; i < 2; i++) {
                encode_checked(
                    OPTIONS(.encoding = names[e], .reps = QENC_MAX_REPS, .dtype = state_dtypes[i]),
                    &x, NULL);
            }
        }
    }
}

/* The bounds stop at 1e3, but an angle that is used as it stands loses nothing at any size. */
KERNEL_TEST(encode, huge_angles) {
    const qenc_view x = MATRIX(QENC_FLOAT64, 2, 3, 1048575.5, -1048576.5, 0.25, 1e15, -1e300, 3e9);
    static const char *const names[] = {"angle", "phase", "iqp-z", "pennylane-angle"};
    for (size_t e = 0; e < QENC_COUNT(names); e++) {
        encode_checked(OPTIONS(.encoding = names[e], .dtype = QENC_COMPLEX128), &x, NULL);
    }
}

/* Here every pair's angle is large and of one sign, so a plain sum of them rounds too coarsely. */
KERNEL_TEST(encode, multiplied_features_at_the_edge_of_the_bound) {
    const qenc_view x = tensor_random(QENC_FLOAT64, SHAPE(2, 12), -10, -9);
    encode_checked(OPTIONS(.encoding = "qiskit-zz", .reps = 21, .dtype = QENC_COMPLEX128), &x,
                   NULL);
    encode_checked(OPTIONS(.encoding = "pennylane-iqp", .reps = 32, .dtype = QENC_COMPLEX128), &x,
                   NULL);
}
