/* The libraries that kernels load at run time. */
#include "libraries.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

typedef struct library_file {
    const char *name, *soname, *package;
    const char *toolkit_path; /* tried second: a CUDA toolkit is often off the loader's path */
    const char *witness;      /* a symbol that it, or a library it depends on, must have */
} library_file;

static const library_file files[QENC_LIBRARY_CUSOLVER + 1] = {
    [QENC_LIBRARY_OPENBLAS] = {"OpenBLAS", "libopenblas.so.0", "libopenblas0", NULL, NULL},
    /* LAPACKE takes whichever LAPACK the system has chosen, and the reference one is far slower. */
    [QENC_LIBRARY_LAPACKE] = {"LAPACKE on OpenBLAS", "liblapacke.so.3",
                              "liblapacke and libopenblas0", NULL, "openblas_get_config"},
#ifdef QENC_HAVE_CUDA
    [QENC_LIBRARY_CUBLAS] = {"cuBLAS", QENC_CUBLAS_SONAME, "the CUDA toolkit's libcublas",
                             QENC_CUDA_LIBRARY_DIR "/" QENC_CUBLAS_SONAME, NULL},
    [QENC_LIBRARY_CUSOLVER] = {"cuSOLVER", QENC_CUSOLVER_SONAME, "the CUDA toolkit's libcusolver",
                               QENC_CUDA_LIBRARY_DIR "/" QENC_CUSOLVER_SONAME, NULL},
#endif
};

static qenc_status resolve(const library_file *file, const char *const *names, size_t count,
                           void *table, qenc_error *error) {
    const int flags = RTLD_LAZY | RTLD_LOCAL;
    void *handle = dlopen(file->soname, flags);
    if (!handle && file->toolkit_path) {
        handle = dlopen(file->toolkit_path, flags);
    }
    bool found = handle && (!file->witness || dlsym(handle, file->witness));
    for (size_t i = 0; found && i < count; i++) {
        void *symbol = dlsym(handle, names[i]);
        memcpy((char *)table + i * sizeof symbol, &symbol, sizeof symbol);
        found = symbol != NULL;
    }
    return found ? QENC_OK
                 : qenc_fail(error, QENC_FAILED_PRECONDITION, "cannot load %s (%s); install %s",
                             file->name, dlerror(), file->package);
}

qenc_status qenc_library_load(qenc_library library, const char *const *names, size_t count,
                              void *table, bool *loaded, qenc_error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (__atomic_load_n(loaded, __ATOMIC_ACQUIRE)) {
        return QENC_OK;
    }
    pthread_mutex_lock(&lock);
    const qenc_status status =
        *loaded ? QENC_OK : resolve(&files[library], names, count, table, error);
    __atomic_store_n(loaded, status == QENC_OK, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&lock);
    return status;
}
