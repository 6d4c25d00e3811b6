/* Times each encoding's kernel beside its floor, on either back end, and checks what it timed.
 *
 * The floor is the input read once and the output written once. Bytes that pair up, one read to one
 * written, go at the rate of a copy, and the rest at the rate of a memset. Both rates are measured
 * on the result's own memory just before each case. */
#include "backend.h"
#include "element.h"
#include "reference.h"

#include <cJSON.h>
#include <getopt.h>
#include <inttypes.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef QENC_HAVE_CUDA
#include <cuda_runtime_api.h>
#endif

#define SAMPLES 5
#define QUEUED_RUNS 8 /* in a sample on a GPU, so that the wait for the last hardly counts */
#define CACHED_BYTES (128 * QENC_MIB)
#define CHECKED_ROWS 5
#define MOST_CHECKED_AMPLITUDES (1 << 23)
#define POISON 0xff /* NaN in both precisions */

static const char usage[] =
    "usage: bench_kernels [--backend auto|cuda|cpu] [--cases NAME,...] [--qubits N,...]\n"
    "                     [--dtypes complex64,complex128] [--log2-amplitudes 27] [--json]\n";

typedef enum width_rule { STATE, PADDED, ODD, INDEX, QUBITS, PAIRS } width_rule;

/* On an H100 the time should be at most `ratio` floors up to `qubits`; the first that fits counts.
 */
typedef struct target {
    int qubits;
    double ratio;
} target;

static const target writing[] = {{7, 2}, {QENC_MAX_QUBITS, 1.1}, {0, 0}};
static const target normalising[] = {{16, 1.15}, {QENC_MAX_QUBITS, 1.45}, {0, 0}};
static const target one_phase[] = {{12, 2}, {24, 5}, {0, 0}};
static const target two_phases[] = {{12, 3}, {24, 6}, {0, 0}};
static const target none[] = {{0, 0}};

typedef struct bench_case {
    const char *name, *encoding;
    width_rule width;
    const target *targets;
} bench_case;

static const bench_case cases[] = {
    {"amplitude", "amplitude", STATE, normalising},
    {"amplitude-padded", "amplitude", PADDED, normalising},
    {"amplitude-odd", "amplitude", ODD, normalising},
    {"basis", "basis", INDEX, writing},
    {"angle", "angle", QUBITS, writing},
    {"phase", "phase", QUBITS, writing},
    {"iqp-z", "iqp-z", QUBITS, writing},
    {"qiskit-z", "qiskit-z", QUBITS, writing},
    {"pennylane-angle", "pennylane-angle", QUBITS, writing},
    {"iqp", "iqp", PAIRS, one_phase},
    {"qiskit-zz", "qiskit-zz", QUBITS, two_phases},
    {"pennylane-iqp", "pennylane-iqp", QUBITS, none},
};

static struct {
    const char *backend, *cases, *qubits, *dtypes;
    int log2_amplitudes;
    bool json;
} flags = {"auto", NULL, "4,8,10,12,13,16,20,24,27", "complex64,complex128", 27, false};

static qenc_backend *backend;
static qenc_stream *stream;
static qenc_error failure;
static qenc_memory host_x = {.kind = QENC_MEMORY_HOST}, host_row = {.kind = QENC_MEMORY_HOST};
static qenc_memory device_x, device_states, scratch;

static void must(qenc_status status) {
    if (status != QENC_OK) {
        fprintf(stderr, "bench_kernels: %s\n", failure.message);
        exit(EXIT_FAILURE);
    }
}

static void release(qenc_memory *memory) {
    if (memory->bytes) {
        backend->memory_destroy(backend, memory);
    }
}

static void *reserve(qenc_memory *memory, uint64_t bytes) {
    if (memory->bytes < bytes) {
        release(memory);
        memory->bytes = qenc_round_up(bytes, QENC_MEMORY_GRANULE_BYTES);
        must(backend->memory_create(backend, memory, &failure));
    }
    return memory->base;
}

static void finish(void) {
    uint64_t fault = QENC_NO_FAULT;
    must(backend->finish(stream, &fault, &failure));
    if (fault != QENC_NO_FAULT) {
        must(qenc_fail(&failure, QENC_INTERNAL, "the kernel refused row %" PRIu64, fault));
    }
}

static void copy(void *to, const void *from, uint64_t bytes) {
    must(backend->copy(stream, to, from, bytes, &failure));
    finish();
}

/* Each does its work `runs` times and waits for it. */
typedef void timed(const qenc_task *task, int runs);

/* A small input is there several times over, so that a run does not find the last one's in cache.
 */
static int input_copies(const qenc_view *x) {
    return qenc_view_bytes(x) < CACHED_BYTES ? QUEUED_RUNS : 1;
}

static qenc_needs needs_of(const qenc_plan *plan) {
    return qenc_kernel_needs(backend, backend->kernels[plan->kernel], plan,
                             plan->operands[0].shape[0], QENC_GIB);
}

static void run_kernel(const qenc_task *task, int runs) {
    const qenc_view *x = &task->in[0];
    const uint64_t steps = needs_of(task->plan).steps;
    qenc_task turn = *task;
    for (int run = 0; run < runs; run++) {
        turn.in[0].data = (char *)x->data + run % input_copies(x) * qenc_view_bytes(x);
        for (turn.step = 0; turn.step < steps; turn.step++) {
            must(backend->kernels[task->plan->kernel]->run(stream, &turn, &failure));
        }
    }
    finish();
}

static void copy_half_to_half(const qenc_task *task, int runs) {
    char *states = task->out[0].data;
    const uint64_t half = qenc_view_bytes(&task->out[0]) / 2;
    for (int run = 0; run < runs; run++) {
        must(backend->copy(stream, states + half, states, half, &failure));
    }
    finish();
}

static void poison_states(const qenc_task *task, int runs) {
    char *states = task->out[0].data;
    const uint64_t bytes = qenc_view_bytes(&task->out[0]);
#ifdef QENC_HAVE_CUDA
    if (backend->is_gpu) {
        for (int run = 0; run < runs; run++) {
            cudaMemsetAsync(states, POISON, bytes, NULL);
        }
        if (cudaStreamSynchronize(NULL) != cudaSuccess || cudaGetLastError() != cudaSuccess) {
            must(qenc_fail(&failure, QENC_INTERNAL, "cudaMemsetAsync failed"));
        }
        return;
    }
#endif
    for (int run = 0; run < runs; run++) {
#pragma omp parallel
        {
            const uint64_t first = bytes * omp_get_thread_num() / omp_get_num_threads();
            const uint64_t end = bytes * (omp_get_thread_num() + 1) / omp_get_num_threads();
            memset(states + first, POISON, end - first);
        }
    }
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_ms(timed *work, const qenc_task *task) {
    const int runs = backend->is_gpu ? QUEUED_RUNS : 1;
    double ms[SAMPLES];
    work(task, 1);
    for (int sample = 0; sample < SAMPLES; sample++) {
        const double start = omp_get_wtime();
        work(task, runs);
        ms[sample] = (omp_get_wtime() - start) * 1e3 / runs;
    }
    qsort(ms, SAMPLES, sizeof *ms, by_value);
    return ms[SAMPLES / 2];
}

/* It leaves the states poisoned. */
static double floor_ms(const qenc_task *task) {
    const double read = (double)qenc_view_bytes(&task->in[0]);
    const double written = (double)qenc_view_bytes(&task->out[0]);
    const double copy_ms = median_ms(copy_half_to_half, task);
    const double memset_ms = median_ms(poison_states, task);
    return (2 * fmin(read, written) * copy_ms + fabs(written - read) * memset_ms) / written;
}

static int64_t width_of(width_rule rule, int64_t qubits) {
    const int64_t length = INT64_C(1) << qubits;
    const int64_t widths[] = {
        [STATE] = length,  [PADDED] = length * 784 / 1024,     [ODD] = length - 1, [INDEX] = 1,
        [QUBITS] = qubits, [PAIRS] = qubits * (qubits + 1) / 2};
    return widths[rule];
}

/* The finaliser of splitmix64. */
static uint64_t random_at(uint64_t index) {
    uint64_t z = (index + 1) * UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

/* Basis indices, or numbers in [-3, 3) of the states' precision. */
static qenc_view random_features(width_rule rule, int qubits, qenc_dtype states) {
    const qenc_dtype dtype = rule == INDEX                  ? QENC_INT64
                             : qenc_dtype_is_double(states) ? QENC_FLOAT64
                                                            : QENC_FLOAT32;
    qenc_view x = qenc_view_matrix(NULL, dtype, INT64_C(1) << (flags.log2_amplitudes - qubits),
                                   width_of(rule, qubits));
    x.data = reserve(&host_x, qenc_view_bytes(&x));
    const int64_t count = qenc_view_elements(&x);
#pragma omp parallel for
    for (int64_t i = 0; i < count; i++) {
        const double value = (double)(int64_t)random_at(i) * 0x3p-63;
        if (dtype == QENC_INT64) {
            ((uint64_t *)x.data)[i] = random_at(i) >> (64 - qubits);
        } else if (dtype == QENC_FLOAT64) {
            ((double *)x.data)[i] = value;
        } else {
            ((float *)x.data)[i] = (float)value;
        }
    }
    return x;
}

/* The worst L2 error among the last row, the first and some random ones; fewer if they are long. */
static double sampled_error(const qenc_options *options, const qenc_view *x,
                            const qenc_view *states) {
    const int64_t rows = states->shape[0];
    const int64_t count = QENC_MIN(CHECKED_ROWS, 1 + MOST_CHECKED_AMPLITUDES / states->shape[1]);
    double worst = 0;
    for (int64_t i = 0; i < QENC_MIN(count, rows); i++) {
        const int64_t row = i == 0 ? rows - 1 : i == 1 ? 0 : (int64_t)(random_at(i) % rows);
        const qenc_view features = qenc_view_rows(x, row, 1);
        const qenc_view device = qenc_view_rows(states, row, 1);
        const qenc_view host =
            qenc_view_packed(&device, reserve(&host_row, qenc_view_bytes(&device)));
        copy(host.data, device.data, qenc_view_bytes(&device));
        worst = fmax(worst, qenc_reference_error(options, &features, &host, 0));
    }
    return worst;
}

typedef struct result {
    int64_t rows, width;
    double ms, floor_ms, error;
} result;

static result measure(const bench_case *c, int qubits, qenc_dtype dtype) {
    const qenc_options options = {
        .size = sizeof options, .encoding = c->encoding, .qubits = qubits, .dtype = dtype};
    const qenc_view x = random_features(c->width, qubits, dtype);
    qenc_plan plan;
    must(qenc_plan_init(&plan, QENC_OP_ENCODE, &x, 1, &options, &failure));
    const qenc_needs needs = needs_of(&plan);
    const qenc_view *states = &plan.results[0];
    const qenc_task task = {
        .plan = &plan,
        .in_count = 1,
        .in = {qenc_view_packed(&x, reserve(&device_x, input_copies(&x) * qenc_view_bytes(&x)))},
        .out = {qenc_view_packed(states, reserve(&device_states, qenc_view_bytes(states)))},
        .scratch = reserve(&scratch, needs.scratch_bytes),
        .scratch_bytes = needs.scratch_bytes};
    for (int i = 0; i < input_copies(&x); i++) {
        copy((char *)device_x.base + i * qenc_view_bytes(&x), x.data, qenc_view_bytes(&x));
    }
    result r = {.rows = x.shape[0], .width = x.shape[1], .floor_ms = floor_ms(&task)};
    r.ms = median_ms(run_kernel, &task);
    r.error = sampled_error(&options, &x, &task.out[0]);
    return r;
}

/* 0 if there is none. */
static double target_ratio(const bench_case *c, int qubits) {
    const target *t = backend->is_gpu ? c->targets : none;
    while (t->qubits && t->qubits < qubits) {
        t++;
    }
    return t->ratio;
}

/* Returns whether the result was right. */
static bool report(const bench_case *c, int qubits, qenc_dtype dtype, result r, cJSON *results) {
    const double ratio = r.ms / r.floor_ms;
    const double goal = target_ratio(c, qubits);
    const bool correct = r.error <= qenc_reference_bound(dtype);
    cJSON *entry = cJSON_CreateObject();
    cJSON_AddItemToArray(results, entry);
    cJSON_AddStringToObject(entry, "case", c->name);
    cJSON_AddStringToObject(entry, "dtype", qenc_dtype_name(dtype));
    cJSON_AddNumberToObject(entry, "qubits", qubits);
    cJSON_AddNumberToObject(entry, "rows", (double)r.rows);
    cJSON_AddNumberToObject(entry, "width", (double)r.width);
    cJSON_AddNumberToObject(entry, "ms", r.ms);
    cJSON_AddNumberToObject(entry, "floor_ms", r.floor_ms);
    cJSON_AddNumberToObject(entry, "ratio", ratio);
    cJSON_AddItemToObject(entry, "target", goal ? cJSON_CreateNumber(goal) : cJSON_CreateNull());
    cJSON_AddNumberToObject(entry, "error", r.error);
    cJSON_AddBoolToObject(entry, "correct", correct);

    char goal_text[16] = "";
    if (goal) {
        snprintf(goal_text, sizeof goal_text, "%.2f", goal);
    }
    fprintf(flags.json ? stderr : stdout, "%-16s %-10s %2d %9.3f %9.3f %6.2f %6s %8.1e%s%s\n",
            c->name, qenc_dtype_name(dtype), qubits, r.ms, r.floor_ms, ratio, goal_text, r.error,
            goal && ratio > goal ? "  missed" : "", correct ? "" : "  WRONG");
    return correct;
}

/* A NULL list has everything. */
static bool listed(const char *list, const char *name) {
    const size_t length = strlen(name);
    for (const char *at = list; at && (at = strstr(at, name)); at++) {
        if ((at == list || at[-1] == ',') && (at[length] == ',' || at[length] == '\0')) {
            return true;
        }
    }
    return !list;
}

static bool run_cases(cJSON *results) {
    fprintf(flags.json ? stderr : stdout,
            "%s, 2^%d amplitudes\n%-16s %-10s %2s %9s %9s %6s %6s %8s\n", backend->device_name,
            flags.log2_amplitudes, "case", "dtype", "n", "ms", "floor ms", "ratio", "target",
            "error");
    bool correct = true;
    for (const bench_case *c = cases; c < cases + QENC_COUNT(cases); c++) {
        for (qenc_dtype dtype = QENC_COMPLEX64; dtype <= QENC_COMPLEX128; dtype++) {
            for (int qubits = 1; qubits <= flags.log2_amplitudes; qubits++) {
                char number[16];
                snprintf(number, sizeof number, "%d", qubits);
                if (listed(flags.cases, c->name) && listed(flags.dtypes, qenc_dtype_name(dtype)) &&
                    listed(flags.qubits, number)) {
                    correct &= report(c, qubits, dtype, measure(c, qubits, dtype), results);
                }
            }
        }
    }
    return correct;
}

static bool parse_flags(int argc, char **argv) {
    static const struct option known[] = {{"backend", required_argument, NULL, 'b'},
                                          {"cases", required_argument, NULL, 'c'},
                                          {"qubits", required_argument, NULL, 'q'},
                                          {"dtypes", required_argument, NULL, 'd'},
                                          {"log2-amplitudes", required_argument, NULL, 'a'},
                                          {"json", no_argument, NULL, 'j'},
                                          {0}};
    for (int flag; (flag = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        switch (flag) {
        case 'b':
            flags.backend = optarg;
            break;
        case 'c':
            flags.cases = optarg;
            break;
        case 'q':
            flags.qubits = optarg;
            break;
        case 'd':
            flags.dtypes = optarg;
            break;
        case 'a':
            flags.log2_amplitudes = (int)strtol(optarg, NULL, 10);
            break;
        case 'j':
            flags.json = true;
            break;
        default:
            return false;
        }
    }
    return optind == argc && flags.log2_amplitudes >= 1 && flags.log2_amplitudes <= QENC_MAX_QUBITS;
}

int main(int argc, char **argv) {
    if (!parse_flags(argc, argv)) {
        fputs(usage, stderr);
        return EXIT_FAILURE;
    }
    setlinebuf(stdout);
    must(qenc_backend_open(flags.backend, &(qenc_backend_config){0}, &backend, &failure));
    backend->enter(backend);
    must(backend->stream_create(backend, &stream, &failure));

    cJSON *document = cJSON_CreateObject();
    cJSON_AddStringToObject(document, "backend", backend->name);
    cJSON_AddStringToObject(document, "device", backend->device_name);
    cJSON_AddNumberToObject(document, "log2_amplitudes", flags.log2_amplitudes);
    cJSON *results = cJSON_AddArrayToObject(document, "results");
    const bool correct = run_cases(results);
    if (cJSON_GetArraySize(results) == 0) {
        must(qenc_invalid(&failure, "no case matches --cases, --qubits and --dtypes"));
    }
    if (flags.json) {
        char *text = cJSON_Print(document);
        puts(text);
        cJSON_free(text);
    }
    cJSON_Delete(document);

    qenc_memory *all[] = {&host_x, &host_row, &device_x, &device_states, &scratch};
    for (size_t i = 0; i < QENC_COUNT(all); i++) {
        release(all[i]);
    }
    backend->stream_destroy(stream);
    backend->leave(backend);
    backend->close(backend);
    return correct ? EXIT_SUCCESS : EXIT_FAILURE;
}
