/* qenc bench: amplitude encoding of random float32 rows through this client. The clock stops
 * before the calls that were last in flight are checked against plain arithmetic. */
#include "commands.h"
#include "tensors.h"

#include <cJSON.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define IN_FLIGHT 4
#define SMALL_QUBITS 4
#define MAX_SAMPLES 100000
#define MAX_ROWS (1 << 24)
#define TOLERANCE 5e-6 /* the L2 error that a single-precision row may have */

typedef struct path {
    const char *key, *label;
    bool resident_input;
    qenc_placement placement;
    int bytes_per_amplitude; /* that cross the link, or without one that are read and written */
} path;

static const path paths[] = {
    {"host_to_device", "host to device", false, QENC_PLACE_DEVICE, 4},
    {"device_to_host", "device to host", true, QENC_PLACE_HOST, 8},
    {"resident", "resident", true, QENC_PLACE_DEVICE, 12},
};

typedef struct bench {
    qenc_client *client;
    double seconds;
    qenc_tensor *host, *resident;
    qenc_view x; /* the host tensor's memory */
    double median_us, p99_us, states_per_second[QENC_COUNT(paths)];
} bench;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double row_error(const float *x, const float *state, int64_t width) {
    double squares = 0, error = 0;
    for (int64_t i = 0; i < width; i++) {
        squares += (double)x[i] * x[i];
    }
    const double scale = 1 / sqrt(squares);
    for (int64_t i = 0; i < width; i++) {
        const double re = state[2 * i] - x[i] * scale, im = state[2 * i + 1];
        error += re * re + im * im;
    }
    return sqrt(error);
}

static qenc_status check(const qenc_view *x, qenc_tensor *states, qenc_error *error) {
    qenc_tensor *host = NULL;
    qenc_view view;
    qenc_status status = qenc_tensor_to_host(states, &host, error);
    if (status == QENC_OK) {
        status = view_of(host, &view, error);
    }
    if (status == QENC_OK && qenc_view_bytes(&view) != 2 * qenc_view_bytes(x)) {
        status = qenc_fail(error, QENC_INTERNAL, "the daemon gave a result of the wrong size");
    }
    for (int64_t row = 0; status == QENC_OK && row < x->shape[0]; row++) {
        const double distance = row_error(qenc_view_rows(x, row, 1).data,
                                          qenc_view_rows(&view, row, 1).data, x->shape[1]);
        if (!(distance <= TOLERANCE)) {
            status = qenc_fail(error, QENC_INTERNAL,
                               "the daemon gave a wrong state: row %" PRId64 " is off by %g", row,
                               distance);
        }
    }
    qenc_tensor_release(host);
    return status;
}

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static qenc_status measure_latency(bench *b, qenc_error *error) {
    static double samples[MAX_SAMPLES];
    float row[1 << SMALL_QUBITS];
    for (size_t i = 0; i < QENC_COUNT(row); i++) {
        row[i] = (float)(drand48() - 0.5);
    }
    qenc_view x = qenc_view_matrix(row, QENC_FLOAT32, 1, QENC_COUNT(row));
    const DLTensor data = dlpack_of(&x);
    const qenc_options request = {.size = sizeof request, .encoding = "amplitude"};
    qenc_tensor *state = NULL;
    qenc_status status = QENC_OK;
    int count = -1; /* the first call warms up */
    for (double end = 0; status == QENC_OK && count < MAX_SAMPLES && (count < 1 || now() < end);
         count++) {
        qenc_tensor_release(state);
        state = NULL;
        const double start = now();
        status =
            qenc_encode(b->client, &(qenc_operand){.data = &data}, NULL, &request, &state, error);
        samples[QENC_MAX(count, 0)] = now() - start;
        end = count < 0 ? now() + b->seconds : end;
    }
    if (status == QENC_OK) {
        qsort(samples, (size_t)count, sizeof *samples, compare_doubles);
        b->median_us = 1e6 * samples[count / 2];
        b->p99_us = 1e6 * samples[count * 99 / 100];
        status = check(&x, state, error);
    }
    qenc_tensor_release(state);
    return status;
}

/* Keeps the pipeline full for `seconds`, and at least once round. */
static qenc_status run_pipeline(const bench *b, const path *p, double seconds, double *rate,
                                qenc_error *error) {
    const qenc_operand x = {.tensor = p->resident_input ? b->resident : b->host};
    const qenc_options request = {
        .size = sizeof request, .encoding = "amplitude", .placement = p->placement};
    qenc_call *calls[IN_FLIGHT] = {0};
    qenc_tensor *results[IN_FLIGHT][QENC_MAX_RESULTS] = {0};
    qenc_status status = QENC_OK;
    const double start = now();
    int64_t submitted = 0;
    for (int64_t step = 0; status == QENC_OK && step < submitted + IN_FLIGHT; step++) {
        const int64_t slot = step % IN_FLIGHT;
        if (calls[slot]) {
            status = qenc_call_wait(calls[slot], results[slot], error);
            calls[slot] = NULL;
        }
        if (status == QENC_OK && step == submitted &&
            (step < IN_FLIGHT || now() - start < seconds)) {
            qenc_tensor_release(results[slot][0]);
            results[slot][0] = NULL;
            status = qenc_submit(b->client, QENC_OP_ENCODE, &x, 1, &request, &calls[slot], error);
            submitted++;
        }
    }
    *rate = (double)(submitted * b->x.shape[0]) / (now() - start);
    for (int slot = 0; slot < IN_FLIGHT; slot++) {
        if (calls[slot]) {
            qenc_call_cancel(calls[slot]);
        }
        if (status == QENC_OK && seconds > 0) {
            status = check(&b->x, results[slot][0], error);
        }
        qenc_tensor_release(results[slot][0]);
    }
    return status;
}

static qenc_status measure(bench *b, int64_t rows, int64_t qubits, qenc_error *error) {
    const int64_t shape[] = {rows, INT64_C(1) << qubits};
    qenc_status status =
        qenc_empty(b->client, QENC_FLOAT32, 2, shape, QENC_PLACE_HOST, &b->host, error);
    if (status == QENC_OK) {
        status = view_of(b->host, &b->x, error);
    }
    if (status != QENC_OK) {
        return status;
    }
    for (int64_t i = 0; i < shape[0] * shape[1]; i++) {
        ((float *)b->x.data)[i] = (float)(drand48() - 0.5);
    }
    status = qenc_put(b->client, &(qenc_operand){.tensor = b->host}, NULL, &b->resident, error);
    if (status == QENC_OK) {
        status = measure_latency(b, error);
    }
    for (size_t i = 0; status == QENC_OK && i < 2 * QENC_COUNT(paths); i++) {
        const double seconds = i % 2 ? b->seconds : 0; /* each path is warmed up first */
        status = run_pipeline(b, &paths[i / 2], seconds, &b->states_per_second[i / 2], error);
    }
    return status;
}

static double bytes_per_second(const bench *b, size_t index) {
    return b->states_per_second[index] * (double)b->x.shape[1] * paths[index].bytes_per_amplitude;
}

static qenc_status print_json(const bench *b, const char *backend, int qubits, qenc_error *error) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "url", qenc_client_url(b->client));
    cJSON_AddStringToObject(json, "backend", backend);
    cJSON_AddNumberToObject(json, "rows", (double)b->x.shape[0]);
    cJSON_AddNumberToObject(json, "qubits", qubits);
    cJSON_AddNumberToObject(json, "latency_median_us", b->median_us);
    cJSON_AddNumberToObject(json, "latency_p99_us", b->p99_us);
    for (size_t i = 0; i < QENC_COUNT(paths); i++) {
        cJSON *entry = cJSON_AddObjectToObject(json, paths[i].key);
        cJSON_AddNumberToObject(entry, "states_per_second", b->states_per_second[i]);
        cJSON_AddNumberToObject(entry, "bytes_per_second", bytes_per_second(b, i));
    }
    char *text = cJSON_PrintUnformatted(json);
    const qenc_status status = text ? QENC_OK : qenc_no_memory(error);
    if (text) {
        puts(text);
    }
    cJSON_free(text);
    cJSON_Delete(json);
    return status;
}

static void print_table(const bench *b, const char *backend, int qubits) {
    printf("%s, %s back end: amplitude, float32 to complex64\n\n", qenc_client_url(b->client),
           backend);
    printf("1 row of %d qubits, round trip:\n  median %.1f us, p99 %.1f us\n\n", SMALL_QUBITS,
           b->median_us, b->p99_us);
    printf("%" PRId64 " rows of %d qubits, %d calls in flight:\n", b->x.shape[0], qubits,
           IN_FLIGHT);
    for (size_t i = 0; i < QENC_COUNT(paths); i++) {
        printf("  %-14s %12.0f states/s %9.2f GB/s\n", paths[i].label, b->states_per_second[i],
               1e-9 * bytes_per_second(b, i));
    }
    puts("\nThe last results of each measurement were checked.");
}

qenc_status run_bench(const arguments *args, qenc_client *client, qenc_error *error) {
    const int64_t qubits = args->options.has_qubits ? args->options.qubits : 16;
    if (qubits < 1 || qubits > QENC_MAX_QUBITS) {
        return qenc_invalid(error, "--qubits is %" PRId64 "; it must be from 1 to %d", qubits,
                            QENC_MAX_QUBITS);
    }
    if (args->bench_rows < 1 || args->bench_rows > MAX_ROWS) {
        return qenc_invalid(error, "--rows is %" PRId64 "; it must be from 1 to %d",
                            args->bench_rows, MAX_ROWS);
    }
    bench b = {.client = client, .seconds = 1e-3 * args->bench_ms};
    char *text = NULL;
    qenc_status status = qenc_client_info(client, &text, error);
    if (status == QENC_OK) {
        status = measure(&b, args->bench_rows, qubits, error);
    }
    cJSON *info = cJSON_Parse(text);
    const char *backend = cJSON_GetStringValue(cJSON_GetObjectItem(info, "backend"));
    backend = backend ? backend : "unknown";
    if (status == QENC_OK && args->json) {
        status = print_json(&b, backend, (int)qubits, error);
    } else if (status == QENC_OK) {
        print_table(&b, backend, (int)qubits);
    } else if (status == QENC_RESOURCE_EXHAUSTED) {
        qenc_error_set(error, status, "%.400s; try fewer --rows or --qubits", error->message);
    }
    cJSON_Delete(info);
    free(text);
    qenc_tensor_release(b.resident);
    qenc_tensor_release(b.host);
    return status;
}
