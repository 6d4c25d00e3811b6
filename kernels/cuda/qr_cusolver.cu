/* qr by cuSOLVER, one matrix at a time. */
#include "libraries.h"
#include "qr_solvers.cuh"

#include <cusolverDn.h>
#include <pthread.h>

#define CUSOLVER_SYMBOLS(X)                                                                        \
    X(cusolverDnCreate)                                                                            \
    X(cusolverDnDestroy)                                                                           \
    X(cusolverDnSetStream)                                                                         \
    X(cusolverDnXgeqrf)                                                                            \
    X(cusolverDnXgeqrf_bufferSize)                                                                 \
    X(cusolverDnSorgqr)                                                                            \
    X(cusolverDnSorgqr_bufferSize)                                                                 \
    X(cusolverDnDorgqr)                                                                            \
    X(cusolverDnDorgqr_bufferSize)                                                                 \
    X(cusolverDnCungqr)                                                                            \
    X(cusolverDnCungqr_bufferSize)                                                                 \
    X(cusolverDnZungqr)                                                                            \
    X(cusolverDnZungqr_bufferSize)
QENC_LIBRARY_TABLE(cusolver, QENC_LIBRARY_CUSOLVER, CUSOLVER_SYMBOLS)

constexpr int MAX_DEVICES = 64;

bool qenc_cusolver_chosen(const qenc_backend *backend) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static bool loaded;
    if (backend->config.lapack_qr || backend->config.device >= MAX_DEVICES) {
        return false;
    }
    pthread_once(&once, [] { loaded = cusolver_load(NULL) == QENC_OK; });
    return loaded;
}

static qenc_status check(cusolverStatus_t result, const char *what, qenc_error *error) {
    if (result == CUSOLVER_STATUS_SUCCESS) {
        return QENC_OK;
    }
    return qenc_fail(error, result == CUSOLVER_STATUS_ALLOC_FAILED ? QENC_ABORTED : QENC_INTERNAL,
                     "%s failed with cuSOLVER status %d", what, (int)result);
}

static cudaDataType data_type(qenc_dtype dtype) {
    return dtype == QENC_FLOAT32     ? CUDA_R_32F
           : dtype == QENC_FLOAT64   ? CUDA_R_64F
           : dtype == QENC_COMPLEX64 ? CUDA_C_32F
                                     : CUDA_C_64F;
}

/* Calls use(orgqr, orgqr_bufferSize, a null pointer of their element type). */
template <typename Use> static cusolverStatus_t with_orgqr(qenc_dtype dtype, Use use) {
    switch (dtype) {
    case QENC_FLOAT32:
        return use(cusolver.cusolverDnSorgqr, cusolver.cusolverDnSorgqr_bufferSize, (float *)NULL);
    case QENC_FLOAT64:
        return use(cusolver.cusolverDnDorgqr, cusolver.cusolverDnDorgqr_bufferSize, (double *)NULL);
    case QENC_COMPLEX64:
        return use(cusolver.cusolverDnCungqr, cusolver.cusolverDnCungqr_bufferSize, (float2 *)NULL);
    default:
        return use(cusolver.cusolverDnZungqr, cusolver.cusolverDnZungqr_bufferSize,
                   (double2 *)NULL);
    }
}

struct workspace_sizes {
    size_t factor_bytes, factor_host_bytes;
    int q_elements;
};

static cusolverStatus_t size_workspace(cusolverDnHandle_t handle, const qenc_qr_batch *batch,
                                       workspace_sizes *sizes) {
    const cudaDataType type = data_type(batch->dtype);
    *sizes = {};
    const cusolverStatus_t result = cusolver.cusolverDnXgeqrf_bufferSize(
        handle, NULL, batch->rows, batch->columns, type, NULL, batch->rows, type, NULL, type,
        &sizes->factor_bytes, &sizes->factor_host_bytes);
    if (result != CUSOLVER_STATUS_SUCCESS || batch->q_columns == 0) {
        return result;
    }
    return with_orgqr(batch->dtype, [&](auto, auto size, auto *none) {
        return size(handle, batch->rows, batch->q_columns, batch->reflectors, none, batch->rows,
                    none, &sizes->q_elements);
    });
}

/* Sizes are asked for before there is a stream, so each device keeps a handle just for that. */
static qenc_status workspace(qenc_backend *backend, const qenc_qr_batch *batch, uint64_t *bytes,
                             qenc_error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static cusolverDnHandle_t handles[MAX_DEVICES];
    cusolverDnHandle_t *handle = &handles[backend->config.device];
    workspace_sizes sizes = {};
    backend->enter(backend);
    pthread_mutex_lock(&lock);
    cusolverStatus_t result = CUSOLVER_STATUS_SUCCESS;
    if (!*handle && (result = cusolver.cusolverDnCreate(handle)) != CUSOLVER_STATUS_SUCCESS) {
        *handle = NULL;
    } else {
        result = size_workspace(*handle, batch, &sizes);
    }
    pthread_mutex_unlock(&lock);
    backend->leave(backend);
    if (sizes.q_elements < 0) {
        return qenc_invalid(error, "a has matrices of %d by %d, too large for cuSOLVER's workspace",
                            batch->rows, batch->columns);
    }
    *bytes = QENC_MAX(sizes.factor_bytes, (uint64_t)sizes.q_elements * batch->element_bytes);
    return check(result, "sizing qr's workspace", error);
}

/* Gives the stream's handle, made on first use, and the sizes to pass with it. */
static cusolverStatus_t prepare(qenc_stream *stream, const qenc_qr_batch *batch,
                                cusolverDnHandle_t *handle, workspace_sizes *sizes) {
    qenc_cuda_handle *slot = &((qenc_cuda_stream *)stream)->solver;
    if (!slot->handle) {
        const cusolverStatus_t result = cusolver.cusolverDnCreate(handle);
        if (result != CUSOLVER_STATUS_SUCCESS) {
            return result;
        }
        *slot = {*handle, [](void *made) { cusolver.cusolverDnDestroy((cusolverDnHandle_t)made); }};
    }
    *handle = (cusolverDnHandle_t)slot->handle;
    const cusolverStatus_t result = cusolver.cusolverDnSetStream(*handle, qenc_cuda_queue(stream));
    return result == CUSOLVER_STATUS_SUCCESS ? size_workspace(*handle, batch, sizes) : result;
}

static qenc_status factor(qenc_stream *stream, const qenc_qr_step *step, qenc_error *error) {
    const qenc_qr_batch *batch = &step->batch;
    const cudaDataType type = data_type(batch->dtype);
    cusolverDnHandle_t handle = NULL;
    workspace_sizes sizes = {};
    cusolverStatus_t result = prepare(stream, batch, &handle, &sizes);
    void *host = NULL;
    if (sizes.factor_host_bytes > 0 && !(host = malloc(sizes.factor_host_bytes))) {
        return qenc_no_memory(error);
    }
    for (int64_t i = 0; i < batch->count && result == CUSOLVER_STATUS_SUCCESS; i++) {
        result = cusolver.cusolverDnXgeqrf(
            handle, NULL, batch->rows, batch->columns, type, qenc_qr_matrix(batch, i), batch->rows,
            type, qenc_qr_tau(batch, i), type, step->workspace, sizes.factor_bytes, host,
            sizes.factor_host_bytes, &step->flags->solver_info);
    }
    if (host) {
        cudaStreamSynchronize(qenc_cuda_queue(stream));
        free(host);
    }
    return check(result, "geqrf", error);
}

static qenc_status form_q(qenc_stream *stream, const qenc_qr_step *step, qenc_error *error) {
    const qenc_qr_batch *batch = &step->batch;
    cusolverDnHandle_t handle = NULL;
    workspace_sizes sizes = {};
    cusolverStatus_t result = prepare(stream, batch, &handle, &sizes);
    for (int64_t i = 0; i < batch->count && result == CUSOLVER_STATUS_SUCCESS; i++) {
        result = with_orgqr(batch->dtype, [&](auto orgqr, auto, auto *none) {
            using array = decltype(none);
            return orgqr(handle, batch->rows, batch->q_columns, batch->reflectors,
                         (array)qenc_qr_matrix(batch, i), batch->rows, (array)qenc_qr_tau(batch, i),
                         (array)step->workspace, sizes.q_elements, &step->flags->solver_info);
        });
    }
    return check(result, "orgqr", error);
}

const qenc_qr_solver qenc_qr_by_cusolver = {32 * QENC_MIB, workspace, factor, form_q};
