/* Clients, data and checks for the service tests. */
#include "service.h"

#include <cjson/cJSON.h>
#include <dlfcn.h>
#include <stdio.h>

typedef struct allocation {
    struct allocation *next;
    _Alignas(16) char bytes[];
} allocation;

static allocation *allocations;

void *test_allocate(size_t bytes) {
    allocation *made = calloc(1, sizeof *made + bytes);
    if (!made) {
        abort();
    }
    made->next = allocations;
    allocations = made;
    return made->bytes;
}

void service_finish(void) {
    while (allocations) {
        allocation *next = allocations->next;
        free(allocations);
        allocations = next;
    }
    daemon_finish();
}

qenc_client *connect_to(const char *url) {
    qenc_client *client = NULL;
    assert_ok(qenc_client_open(url, NULL, &client, &error));
    return client;
}

qenc_client *connect_by(int route, const char *backend) {
    char embedded[64];
    snprintf(embedded, sizeof embedded, "embedded?backend=%s", backend);
    return connect_to(route == EMBEDDED ? embedded
                      : route == IPC    ? the_daemon.url
                                        : the_daemon.tcp_url);
}

uint64_t info_number(qenc_client *client, const char *name) {
    char *json = NULL;
    assert_ok(qenc_client_info(client, &json, &error));
    cJSON *info = cJSON_Parse(json);
    const double value = cJSON_GetNumberValue(cJSON_GetObjectItem(info, name));
    cJSON_Delete(info);
    free(json);
    cr_assert(value >= 0, "info has no %s", name);
    return (uint64_t)value;
}

qenc_view random_matrix(qenc_dtype dtype, int64_t rows, int64_t width) {
    static uint64_t state = 1;
    void *data = test_allocate((size_t)(rows * width) * qenc_dtype_bytes(dtype));
    for (int64_t i = 0; i < rows * width; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        const double value = (double)(state >> 11) * 0x1p-53 * 3 + 0.01;
        if (dtype == QENC_FLOAT32) {
            ((float *)data)[i] = (float)value;
        } else {
            ((double *)data)[i] = value;
        }
    }
    return qenc_view_matrix(data, dtype, rows, width);
}

const qenc_operand *operand_of(const qenc_view *view) {
    struct {
        qenc_operand operand;
        DLTensor data;
        qenc_view view;
    } *parts = test_allocate(sizeof *parts);
    parts->view = *view;
    parts->data = (DLTensor){.data = view->data,
                             .device = {kDLCPU, 0},
                             .ndim = view->ndim,
                             .dtype = qenc_dtype_to_dlpack(view->dtype),
                             .shape = parts->view.shape,
                             .strides = parts->view.strides};
    parts->operand.data = &parts->data;
    return &parts->operand;
}

qenc_tensor *encode_ok(qenc_client *client, const qenc_view *x, const qenc_options *options) {
    qenc_tensor *states = NULL;
    assert_ok(qenc_encode(client, operand_of(x), NULL, options, &states, &error));
    return states;
}

void driver_call(const char *name, uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
    int (*function)(uint64_t, uint64_t, uint64_t, uint64_t) = NULL;
    *(void **)&function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
    const int result = function ? function(a, b, c, d) : -1;
    cr_assert(result == 0, "%s gave %d", name, result);
}

void use_primary_context(void) {
    void *context = NULL;
    driver_call("cuDevicePrimaryCtxRetain", (uintptr_t)&context, 0, 0, 0);
    driver_call("cuCtxSetCurrent", (uintptr_t)context, 0, 0, 0);
}

qenc_view read_mapped(qenc_tensor *tensor) {
    DLTensor mapped;
    qenc_view view;
    assert_ok(qenc_tensor_map(tensor, &mapped, &error));
    assert_ok(qenc_view_init(&view, "tensor", qenc_dtype_from_dlpack(mapped.dtype),
                             (size_t)mapped.ndim, mapped.shape, mapped.strides, &error));
    view.data = (char *)mapped.data + mapped.byte_offset;
    if (mapped.device.device_type == kDLCUDA) {
        void *host = test_allocate(qenc_view_bytes(&view));
        use_primary_context();
        driver_call("cuMemcpyDtoH_v2", (uintptr_t)host, (uintptr_t)view.data,
                    qenc_view_bytes(&view), 0);
        view.data = host;
    }
    return view;
}

void assert_states(const qenc_options *options, const qenc_view *x, const qenc_view *states) {
    cr_assert(states->ndim == 2 && states->shape[0] == x->shape[0] &&
                  states->shape[1] == INT64_C(1) << qenc_reference_qubits(options, x->shape[1]),
              "the states have shape %s", qenc_view_shape_text(states).text);
    int64_t row = 0;
    while (row < x->shape[0] &&
           qenc_reference_error(options, x, states, row) <= qenc_reference_bound(states->dtype)) {
        row++;
    }
    cr_assert(row == x->shape[0], "%s: row %lld is wrong", options->encoding, (long long)row);
}

void assert_encoded(const qenc_options *options, const qenc_view *x, qenc_tensor *states) {
    const qenc_view values = read_mapped(states);
    assert_states(options, x, &values);
    qenc_tensor_release(states);
}
