/* Sizes that only a GPU reaches in a test's time, and the CUDA back end inside a host program. */
#include "encode_cases.h"

#include <dlfcn.h>
#include <stdlib.h>

#define CUDA_TEST(name)                                                                            \
    static void limits_##name##_body(void);                                                        \
    KERNEL_TEST_ON(cuda, limits, name)                                                             \
    static void limits_##name##_body(void)

#define MANY_ROWS 70000
#define ROW_QUBITS 16 /* MANY_ROWS of these are more than 2^32 amplitudes */
#define HALF_QUBITS (QENC_MAX_QUBITS / 2)
#define SAMPLED_AMPLITUDES 2000

/* The layers form folds up to four bits, and splits the rest into passes by size and precision. */
static void check_layer_groupings(qenc_dtype dtype) {
    static const struct {
        const char *name;
        int qubits, reps;
    } cases[] = {
        {"iqp", 13, 0},           {"iqp", 14, 0},       {"iqp", 17, 0},
        {"pennylane-iqp", 16, 2}, {"qiskit-zz", 13, 2}, {"qiskit-zz", 15, 2},
        {"qiskit-zz", 16, 2},     {"iqp", 16, 0},       {"qiskit-zz", 13, 3},
        {"pennylane-iqp", 17, 4}, {"iqp", 22, 0},       {"qiskit-zz", 23, 2},
        {"pennylane-iqp", 24, 2}, {"iqp", 26, 0},       {"qiskit-zz", 24, 3},
    };
    FOR_EACH_ENCODING(e) {
        for (size_t i = 0; i < QENC_COUNT(cases); i++) {
            const int n = cases[i].qubits;
            if (case_is(e, cases[i].name) && !(harness_small() && n > 17)) {
                qenc_options options = case_options(e, n, dtype);
                options.reps = cases[i].reps;
                const qenc_view x = case_features(e, n, n < 24 ? 2 : 1, QENC_FLOAT64);
                encode_checked(&options, &x, NULL);
                tensors_free();
            }
        }
    }
}

CUDA_TEST(layer_groupings_in_single_precision) {
    check_layer_groupings(QENC_COMPLEX64);
}

CUDA_TEST(layer_groupings_in_double_precision) {
    check_layer_groupings(QENC_COMPLEX128);
}

/* A block takes several tiles only when there are thousands, so no small case gets there. */
CUDA_TEST(layers_in_batches_of_tiles) {
    static const int sizes[] = {5, 8, 11, 12, 14, 18, 17, 16, 20};
    for (size_t i = 0; i < (harness_small() ? 1 : QENC_COUNT(sizes)); i++) {
        const int n = sizes[i];
        const int64_t rows = (INT64_C(9) << (22 - n)) + 1;
        const qenc_view x = tensor_random(QENC_FLOAT32, SHAPE(rows, n), -10, 10);
        const qenc_options *options =
            OPTIONS(.encoding = "qiskit-zz", .dtype = i % 2 ? QENC_COMPLEX128 : QENC_COMPLEX64);
        const qenc_view whole = encode_checked(options, &x, NULL);
        const qenc_view sliced =
            encode_checked(options, &x, &(manner){.slice_rows = rows / 16 + 1});
        cr_assert(tensors_identical(&whole, &sliced), "%d qubits", n);
        tensors_free();
    }
}

/* More slices than the chip holds at once: in many rows, in one, and mostly of padding. */
CUDA_TEST(long_rows_of_amplitudes) {
    static const struct {
        int64_t rows, width;
        int qubits;
        qenc_dtype from, to;
    } cases[] = {
        {70, 1 << 18, 18, QENC_FLOAT32, QENC_COMPLEX64},
        {9, (1 << 20) - 1, 20, QENC_COMPLEX64, QENC_COMPLEX128},
        {3, 1 << 22, 22, QENC_FLOAT64, QENC_FLOAT64},
        {2, 7000001, 23, QENC_UINT8, QENC_FLOAT32},
        {3, 20000, 23, QENC_FLOAT32, QENC_COMPLEX64},
    };
    for (size_t i = 0; i < (harness_small() ? 1 : QENC_COUNT(cases)); i++) {
        const qenc_view x =
            tensor_random(cases[i].from, SHAPE(cases[i].rows, cases[i].width), 0, 9);
        const qenc_options *options = OPTIONS(.encoding = "amplitude", .qubits = cases[i].qubits,
                                              .dtype = cases[i].to, .pad = 0.5);
        const qenc_view whole = encode_checked(options, &x, NULL);
        const qenc_view sliced = encode_checked(options, &x, &(manner){.slice_rows = 1});
        cr_assert(tensors_identical(&whole, &sliced), "case %zu", i);
        tensors_free();
    }
}

/* States that stay on the device, because the harness would download them whole. */
static struct {
    qenc_memory x, states, scratch;
    qenc_stream *stream;
} large;

static void must(qenc_status status) {
    if (status != QENC_OK) {
        cr_assert_fail("the back end gave %s", qenc_status_name(status));
    }
}

static void copy(void *to, const void *from, uint64_t bytes) {
    uint64_t fault = QENC_NO_FAULT;
    must(harness_backend()->copy(large.stream, to, from, bytes, NULL));
    must(harness_backend()->finish(large.stream, &fault, NULL));
    must(fault == QENC_NO_FAULT ? QENC_OK : QENC_INVALID_ARGUMENT);
}

static qenc_view encode_large(const qenc_options *options, const qenc_view *x) {
    qenc_plan plan;
    must(qenc_plan_init(&plan, QENC_OP_ENCODE, x, 1, options, NULL));
    const qenc_kernel *kernel = harness_backend()->kernels[plan.kernel];
    const qenc_needs needs =
        qenc_kernel_needs(harness_backend(), kernel, &plan, x->shape[0], large.scratch.bytes);
    cr_assert(needs.scratch_bytes <= large.scratch.bytes && qenc_view_bytes(x) <= large.x.bytes);
    qenc_task task = {.plan = &plan,
                      .rows = x->shape[0],
                      .in_count = 1,
                      .in = {qenc_view_packed(x, large.x.base)},
                      .out = {qenc_view_packed(&plan.results[0], large.states.base)},
                      .scratch = large.scratch.base,
                      .scratch_bytes = needs.scratch_bytes};
    copy(large.x.base, x->data, qenc_view_bytes(x));
    for (; task.step < needs.steps; task.step++) {
        must(kernel->run(large.stream, &task, NULL));
    }
    return task.out[0];
}

static qenc_exact amplitude_at(const qenc_view *states, uint64_t index) {
    float complex value = 0;
    copy(&value, (const float complex *)states->data + index, sizeof value);
    return value;
}

static void check_many_rows(const encoding_case *e) {
    const qenc_options options = case_options(e, ROW_QUBITS, QENC_COMPLEX64);
    const qenc_view x =
        case_features(e, case_is(e, "amplitude") ? 4 : ROW_QUBITS, MANY_ROWS, QENC_FLOAT32);
    const qenc_view states = encode_large(&options, &x);
    static const int64_t rows[] = {0, 8192, 32768, 65535, 65536, MANY_ROWS - 1};
    for (size_t i = 0; i < QENC_COUNT(rows); i++) {
        const qenc_view features = qenc_view_rows(&x, rows[i], 1);
        const qenc_view row = tensor_zeros(QENC_COMPLEX64, SHAPE(1, states.shape[1]));
        copy(row.data, qenc_view_rows(&states, rows[i], 1).data, qenc_view_bytes(&row));
        assert_states(&options, &features, &row);
    }
}

/* Where feature (j, k), j <= k, is in a row; a single qubit's has j == k. */
static int feature_index(int qubits, int j, int k) {
    return j == k ? k : qubits + j * (2 * qubits - j - 1) / 2 + k - j - 1;
}

static uint64_t even_bits(uint64_t index) {
    uint64_t packed = 0;
    for (int bit = 0; bit < HALF_QUBITS; bit++) {
        packed |= (index >> 2 * bit & 1) << bit;
    }
    return packed;
}

/* With no gate between an even qubit and an odd one, the state is a product of two that the
 * reference can hold. Its amplitudes are all of one size, so a sample estimates the L2 error. */
static void check_most_qubits(const encoding_case *e) {
    const qenc_options options = case_options(e, QENC_MAX_QUBITS, QENC_COMPLEX64);
    const qenc_options half_options = case_options(e, HALF_QUBITS, QENC_COMPLEX64);
    const qenc_view halves = case_features(e, HALF_QUBITS, 2, QENC_FLOAT64);
    const int width = e->entangles ? QENC_MAX_QUBITS + QENC_MAX_PAIRS : QENC_MAX_QUBITS;
    const qenc_view x = tensor_zeros(QENC_FLOAT64, SHAPE(1, width));
    for (int k = 0; k < QENC_MAX_QUBITS; k++) {
        for (int j = e->entangles ? k % 2 : k; j <= k; j += 2) {
            const int64_t from = k % 2 * halves.shape[1] + feature_index(HALF_QUBITS, j / 2, k / 2);
            tensor_set(&x, feature_index(QENC_MAX_QUBITS, j, k),
                       qenc_reference_element(&halves, from));
        }
    }
    const qenc_view states = encode_large(&options, &x);
    qenc_exact *even = qenc_reference_row(&half_options, &halves, 0);
    qenc_exact *odd = qenc_reference_row(&half_options, &halves, 1);
    long double sum = 0;
    for (int i = 0; i < SAMPLED_AMPLITUDES; i++) {
        const uint64_t index = i ? (uint32_t)random_bits() : UINT32_MAX;
        const qenc_exact expected = even[even_bits(index)] * odd[even_bits(index >> 1)];
        sum += powl(cabsl(amplitude_at(&states, index) - expected), 2);
    }
    free(even);
    free(odd);
    const double error = (double)sqrtl(sum / SAMPLED_AMPLITUDES * states.shape[1]);
    cr_assert(error <= qenc_reference_bound(QENC_COMPLEX64), "%s is off by %g", e->name, error);
}

static void check_longest_basis_and_amplitude(void) {
    const qenc_view last = MATRIX(QENC_UINT32, 1, 1, UINT32_MAX);
    qenc_view states = encode_large(OPTIONS(.encoding = "basis", .qubits = QENC_MAX_QUBITS), &last);
    cr_assert(amplitude_at(&states, UINT32_MAX) == 1 && amplitude_at(&states, INT32_MAX) == 0);

    const qenc_view x = MATRIX(QENC_FLOAT32, 1, 1, -1);
    states =
        encode_large(OPTIONS(.encoding = "amplitude", .qubits = QENC_MAX_QUBITS, .pad = 1), &x);
    cr_assert(amplitude_at(&states, 0) == -0x1p-16 && amplitude_at(&states, UINT32_MAX) == 0x1p-16);
}

CUDA_TEST(more_than_2_to_the_32_amplitudes) {
    qenc_backend *backend = harness_backend();
    large.states.bytes = qenc_round_up((uint64_t)MANY_ROWS * sizeof(float complex) << ROW_QUBITS,
                                       QENC_MEMORY_GRANULE_BYTES);
    if (harness_small() || backend->memory_create(backend, &large.states, NULL) == QENC_ABORTED) {
        cr_skip_test("it needs %s on the GPU", qenc_bytes_text(large.states.bytes).text);
    }
    large.x.bytes = large.scratch.bytes = 64 * QENC_MIB;
    must(backend->memory_create(backend, &large.x, NULL));
    must(backend->memory_create(backend, &large.scratch, NULL));
    must(backend->stream_create(backend, &large.stream, NULL));
    FOR_EACH_ENCODING(e) {
        check_many_rows(e);
        if (case_is(e, "phase") || case_is(e, "iqp")) {
            check_most_qubits(e);
        }
        tensors_free();
    }
    check_longest_basis_and_amplitude();
    backend->stream_destroy(large.stream);
    backend->memory_destroy(backend, &large.scratch);
    backend->memory_destroy(backend, &large.x);
    backend->memory_destroy(backend, &large.states);
}

/* A driver function that takes `Arguments`. Its result is 0 on success. */
#define DRIVER(name, ...) ((int (*)(__VA_ARGS__))dlsym(dlopen("libcuda.so.1", RTLD_NOW), name))

CUDA_TEST(leave_puts_back_the_context) {
    qenc_backend *backend = harness_backend();
    void *inside = NULL;
    void *outside = NULL;
    backend->enter(backend);
    backend->leave(backend);
    DRIVER("cuCtxGetCurrent", void **)(&inside);
    backend->leave(backend);
    DRIVER("cuCtxGetCurrent", void **)(&outside);
    backend->enter(backend);
    cr_assert(inside != NULL && outside == NULL);
}

CUDA_TEST(a_host_programs_graph_capture_survives) {
    enum { GLOBAL_MODE = 0, BLOCKING_STREAM = 0 };
    qenc_backend *backend = harness_backend();
    void *context = NULL;
    void *stream = NULL;
    void *graph = NULL;
    DRIVER("cuCtxGetCurrent", void **)(&context);
    backend->leave(backend);
    DRIVER("cuCtxSetCurrent", void *)(context);
    DRIVER("cuStreamCreate", void **, unsigned)(&stream, BLOCKING_STREAM);
    cr_assert_eq(DRIVER("cuStreamBeginCapture_v2", void *, int)(stream, GLOBAL_MODE), 0);

    backend->enter(backend);
    const qenc_view x = MATRIX(QENC_FLOAT32, 1, 2, 3, 4);
    encode_checked(OPTIONS(.encoding = "amplitude"), &x, NULL);
    for (qenc_memory_kind kind = QENC_MEMORY_DEVICE; kind <= QENC_MEMORY_HOST_SHARED; kind++) {
        qenc_memory memory = {.kind = kind, .bytes = QENC_MEMORY_GRANULE_BYTES};
        must(backend->memory_create(backend, &memory, NULL));
        backend->memory_destroy(backend, &memory);
    }
    backend->leave(backend);

    const int ended = DRIVER("cuStreamEndCapture", void *, void **)(stream, &graph);
    backend->enter(backend);
    cr_assert_eq(ended, 0);
}
