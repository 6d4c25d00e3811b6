/* The CUDA back end's own state, as its kernels see it. */
#ifndef QENC_CUDA_STREAM_CUH
#define QENC_CUDA_STREAM_CUH

#include "backends.h"

#include <cuda_runtime.h>

struct qenc_cuda_backend {
    qenc_backend base;
    uint64_t serial;   /* differs between any two that this process has opened */
    int capability;    /* 90 on an H100 */
    bool has_clusters; /* both the GPU and the code built for it have thread block clusters */
    int multiprocessors;
    size_t cache_bytes; /* of L2 */
};

/* Passed to kernels by value. `flag` is in pinned host memory, so that a run with no fault, the
 * usual one, needs no copy back. */
struct qenc_cuda_faults {
    unsigned long long *lowest;
    volatile int *flag;
    uint64_t first;
};

/* A library's handle, made by the first kernel that needs it and destroyed with the stream. */
struct qenc_cuda_handle {
    void *handle;
    void (*destroy)(void *handle);
};

constexpr int QENC_CUDA_STREAM_COUNTS = 1 << 15;

struct qenc_cuda_stream {
    qenc_stream base;
    cudaStream_t stream;
    qenc_cuda_faults faults;
    unsigned *counts; /* in device memory, for the relays of kernels that have no scratch */
    qenc_cuda_handle blas, solver;
};

static inline const qenc_cuda_backend *qenc_cuda_device(const qenc_stream *stream) {
    return (const qenc_cuda_backend *)stream->backend;
}

static inline cudaStream_t qenc_cuda_queue(const qenc_stream *stream) {
    return ((const qenc_cuda_stream *)stream)->stream;
}

static inline qenc_cuda_faults qenc_cuda_task_faults(const qenc_stream *stream,
                                                     const qenc_task *task) {
    qenc_cuda_faults faults = ((const qenc_cuda_stream *)stream)->faults;
    faults.first = task->first_fault;
    return faults;
}

/* Marks `row` of operand `operand` as bad. */
static __device__ __forceinline__ void qenc_cuda_fault(const qenc_cuda_faults &faults, int operand,
                                                       int64_t row) {
    atomicMin(faults.lowest, faults.first + operand * QENC_FAULT_OPERAND + row);
    *faults.flag = 1;
}

/* For the back end's table. */
bool qenc_cuda_follows_indices(const qenc_plan *plan);
const char *qenc_cuda_qr_library(qenc_backend *backend);

/* Turns a CUDA result into a status; `what` is the step that failed. After a launch, pass
 * cudaGetLastError(). */
qenc_status qenc_cuda_check(cudaError_t result, const char *what, qenc_error *error);

/* Lets `kernel` have all the shared memory that a block can. Call it before each launch that needs
 * over 48 KiB: only the first call reaches the driver. A failure shows at the launch. */
template <auto kernel> static void qenc_cuda_allow_shared(const qenc_stream *stream) {
    static uint64_t allowed_for;
    const qenc_cuda_backend *device = qenc_cuda_device(stream);
    cudaFuncAttributes attributes;
    if (__atomic_load_n(&allowed_for, __ATOMIC_ACQUIRE) != device->serial &&
        cudaFuncGetAttributes(&attributes, kernel) == cudaSuccess &&
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             (int)(device->base.traits.block_shared_bytes -
                                   attributes.sharedSizeBytes)) == cudaSuccess) {
        __atomic_store_n(&allowed_for, device->serial, __ATOMIC_RELEASE);
    }
}

#endif
