/* The CUDA back end's table: the device, its context and streams.
 *
 * Each kernel's run, each copy and each finish is an NVTX range, for Nsight Systems and Compute.
 * Without a profiler a range costs two tests of a null pointer. */
#include "circuit.cuh"
#include "driver.cuh"

#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CLUSTER_CAPABILITY = 90 };

const int qenc_cuda_toolkit_version = CUDART_VERSION;

/* The thread may be a host program's, in the middle of capturing a graph. In any other capture
 * mode our allocations and waits would spoil that capture. */
static thread_local int entered;
static thread_local CUstreamCaptureMode host_capture_mode;

static void enter(qenc_backend *backend) {
    const qenc_cuda_driver *driver = (const qenc_cuda_driver *)backend;
    driver->cuCtxPushCurrent(driver->context);
    if (entered++ == 0) {
        host_capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        driver->cuThreadExchangeStreamCaptureMode(&host_capture_mode);
    }
}

static void leave(qenc_backend *backend) {
    const qenc_cuda_driver *driver = (const qenc_cuda_driver *)backend;
    if (--entered == 0) {
        driver->cuThreadExchangeStreamCaptureMode(&host_capture_mode);
    }
    CUcontext ours;
    driver->cuCtxPopCurrent(&ours);
}

static void stream_destroy(qenc_stream *base) {
    qenc_cuda_stream *stream = (qenc_cuda_stream *)base;
    if (stream->stream) {
        cudaStreamSynchronize(stream->stream);
    }
    const qenc_cuda_handle handles[] = {stream->solver, stream->blas};
    for (const qenc_cuda_handle &library : handles) {
        if (library.handle) {
            library.destroy(library.handle);
        }
    }
    if (stream->stream) {
        cudaStreamDestroy(stream->stream);
    }
    cudaFree(stream->counts);
    cudaFree(stream->faults.lowest);
    cudaFreeHost((void *)stream->faults.flag);
    cudaGetLastError();
    free(stream);
}

static cudaError_t clear_fault(qenc_cuda_stream *stream) {
    static_assert(QENC_NO_FAULT == ~UINT64_C(0));
    *stream->faults.flag = 0;
    const cudaError_t result =
        cudaMemsetAsync(stream->faults.lowest, 0xff, sizeof(uint64_t), stream->stream);
    return result != cudaSuccess ? result : cudaStreamSynchronize(stream->stream);
}

static qenc_status stream_create(qenc_backend *backend, qenc_stream **created, qenc_error *error) {
    qenc_cuda_stream *stream = (qenc_cuda_stream *)calloc(1, sizeof *stream);
    if (!stream) {
        return qenc_no_memory(error);
    }
    stream->base.backend = backend;
    cudaError_t result = cudaStreamCreateWithFlags(&stream->stream, cudaStreamNonBlocking);
    if (result == cudaSuccess) {
        result = cudaMalloc(&stream->faults.lowest, sizeof(uint64_t));
    }
    if (result == cudaSuccess) {
        result = cudaMalloc(&stream->counts, QENC_CUDA_STREAM_COUNTS * sizeof *stream->counts);
    }
    if (result == cudaSuccess) {
        result = cudaHostAlloc((void **)&stream->faults.flag, sizeof(int), cudaHostAllocMapped);
    }
    if (result == cudaSuccess) {
        result = clear_fault(stream);
    }
    if (result == cudaSuccess) {
        *created = &stream->base;
    } else {
        stream_destroy(&stream->base);
    }
    return qenc_cuda_check(result, "creating a stream", error);
}

static qenc_status copy(qenc_stream *stream, void *to, const void *from, uint64_t bytes,
                        qenc_error *error) {
    nvtxRangePushA("qenc copy");
    const cudaError_t result =
        cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, qenc_cuda_queue(stream));
    nvtxRangePop();
    return qenc_cuda_check(result, "a copy", error);
}

static qenc_status finish(qenc_stream *base, uint64_t *fault, qenc_error *error) {
    qenc_cuda_stream *stream = (qenc_cuda_stream *)base;
    *fault = QENC_NO_FAULT;
    nvtxRangePushA("qenc finish");
    cudaError_t result = cudaStreamSynchronize(stream->stream);
    if (result == cudaSuccess && *stream->faults.flag) {
        result = cudaMemcpyAsync(fault, stream->faults.lowest, sizeof *fault,
                                 cudaMemcpyDeviceToHost, stream->stream);
        if (result == cudaSuccess) {
            result = clear_fault(stream);
        }
    }
    nvtxRangePop();
    return qenc_cuda_check(result, "waiting for the device", error);
}

/* A kernel as the table shows it: its run lies in a range of that name. */
template <const qenc_kernel *kernel, const char *name> struct ranged {
    static void size_up(qenc_backend *backend, const qenc_plan *plan, int64_t rows,
                        uint64_t budget_bytes, qenc_needs *needs) {
        if (kernel->size_up) {
            kernel->size_up(backend, plan, rows, budget_bytes, needs);
        }
    }

    static qenc_status run(qenc_stream *stream, const qenc_task *task, qenc_error *error) {
        nvtxRangePushA(name);
        const qenc_status status = kernel->run(stream, task, error);
        nvtxRangePop();
        return status;
    }

    static constexpr qenc_kernel entry = {size_up, run};
};

#define RANGE_NAME(NAME, name) static const char name##_range[] = "qenc " #name;
QENC_KERNEL_LIST(RANGE_NAME)

static void close_backend(qenc_backend *backend) {
    qenc_cuda_driver *driver = (qenc_cuda_driver *)backend;
    if (driver->zeroing) {
        enter(backend);
        cudaStreamDestroy(driver->zeroing);
        leave(backend);
    }
    if (driver->context) {
        driver->cuDevicePrimaryCtxRelease(driver->device);
    }
    free(driver);
}

static qenc_status find_device(int device, cudaDeviceProp *properties, qenc_error *error) {
    int count = 0;
    const cudaError_t result = cudaGetDeviceCount(&count);
    if (result != cudaSuccess) {
        cudaGetLastError();
        return qenc_fail(error, QENC_UNAVAILABLE, "CUDA finds no usable GPU or driver: %s",
                         cudaGetErrorString(result));
    }
    if (device < 0 || device >= count) {
        return qenc_invalid(error, "device is %d; it must be from 0 to %d", device, count - 1);
    }
    const qenc_status status =
        qenc_cuda_check(cudaGetDeviceProperties(properties, device), "querying the GPU", error);
    if (status == QENC_OK && properties->major * 10 + properties->minor < QENC_OLDEST_CAPABILITY) {
        return qenc_fail(error, QENC_UNAVAILABLE, "%s is too old", properties->name);
    }
    return status;
}

/* The runtime has loaded the driver already, and never unloads it. */
static qenc_status load_driver(qenc_cuda_driver *driver, qenc_error *error) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    bool found = library != NULL;
#define SYMBOL(name) #name /* cuda.h has turned the name into its current version's */
#define LOAD(name)                                                                                 \
    found = found && (driver->name = (decltype(driver->name))dlsym(library, SYMBOL(name)));
    QENC_DRIVER_LIST(LOAD)
    return found ? QENC_OK
                 : qenc_fail(error, QENC_UNAVAILABLE, "cannot load the CUDA driver: %s", dlerror());
}

/* Never launched. Its attributes tell which of the built architectures this GPU runs. */
static __global__ void probe() {}

static qenc_status start_device(qenc_cuda_driver *driver, qenc_error *error) {
    cudaFuncAttributes built;
    const cudaError_t result = cudaFuncGetAttributes(&built, probe);
    if (result != cudaSuccess) {
        cudaGetLastError();
        return qenc_fail(error, QENC_UNAVAILABLE, "this qenc's kernels do not load on %s: %s",
                         driver->shown.base.device_name, cudaGetErrorString(result));
    }
    driver->shown.has_clusters = built.ptxVersion >= CLUSTER_CAPABILITY;
    return qenc_cuda_check(cudaStreamCreateWithFlags(&driver->zeroing, cudaStreamNonBlocking),
                           "creating a stream", error);
}

static qenc_status open_context(qenc_cuda_driver *driver, int device, qenc_error *error) {
    CUresult result = driver->cuDeviceGet(&driver->device, device);
    if (result == CUDA_SUCCESS && driver->shown.base.config.yields_cores) {
        result = driver->cuDevicePrimaryCtxSetFlags(driver->device, CU_CTX_SCHED_YIELD);
    }
    if (result == CUDA_SUCCESS) {
        result = driver->cuDevicePrimaryCtxRetain(&driver->context, driver->device);
    }
    if (result != CUDA_SUCCESS) {
        driver->context = NULL;
        return qenc_cuda_check_driver(result, "creating a context", error);
    }
    enter(&driver->shown.base);
    const qenc_status status = start_device(driver, error);
    leave(&driver->shown.base);
    return status;
}

static void fill_table(qenc_cuda_backend *cuda, const cudaDeviceProp &properties) {
    static uint64_t opened;
    cuda->serial = __atomic_add_fetch(&opened, 1, __ATOMIC_RELAXED);
    cuda->capability = properties.major * 10 + properties.minor;
    cuda->multiprocessors = properties.multiProcessorCount;
    cuda->cache_bytes = properties.l2CacheSize;

    qenc_backend *base = &cuda->base;
    base->name = "cuda";
    base->is_gpu = true;
    snprintf(base->device_name, sizeof base->device_name, "%s", properties.name);
    memcpy(base->device_uuid, &properties.uuid, sizeof base->device_uuid);
    base->memory_bytes = properties.totalGlobalMem;
    base->traits.block_shared_bytes = properties.sharedMemPerBlockOptin;
    base->traits.lacks_host_pointers = !properties.canUseHostPointerForRegisteredMem;
#define KERNEL(NAME, name)                                                                         \
    base->kernels[QENC_KERNEL_##NAME] = &ranged<&qenc_cuda_##name, name##_range>::entry;
    QENC_KERNEL_LIST(KERNEL)
    base->follows_indices = qenc_cuda_follows_indices;
    base->compile = qenc_cuda_compile;
    base->qr_library = qenc_cuda_qr_library;
    base->close = close_backend;
    base->enter = enter;
    base->leave = leave;
    base->memory_create = qenc_cuda_memory_create;
    base->memory_destroy = qenc_cuda_memory_destroy;
    base->kernel_address = qenc_cuda_kernel_address;
    base->stream_create = stream_create;
    base->stream_destroy = stream_destroy;
    base->copy = copy;
    base->finish = finish;
}

qenc_status qenc_cuda_open(const qenc_backend_config *config, qenc_backend **backend,
                           qenc_error *error) {
    cudaDeviceProp properties;
    qenc_status status = find_device(config->device, &properties, error);
    if (status != QENC_OK) {
        return status;
    }
    qenc_cuda_driver *driver = (qenc_cuda_driver *)calloc(1, sizeof *driver);
    if (!driver) {
        return qenc_no_memory(error);
    }
    driver->shown.base.config = *config;
    fill_table(&driver->shown, properties);
    status = load_driver(driver, error);
    if (status == QENC_OK) {
        status = open_context(driver, config->device, error);
    }
    if (status == QENC_OK) {
        *backend = &driver->shown.base;
    } else {
        close_backend(&driver->shown.base);
    }
    return status;
}
