/* Chooses a back end. */
#include "backends.h"

qenc_status qenc_backend_open(const char *name, const qenc_backend_config *config,
                              qenc_backend **backend, qenc_error *error) {
    enum { AUTO, CUDA, CPU };
    static const char *const names[] = {"auto", "cuda", "cpu"};
    int choice = AUTO;
    qenc_status status =
        qenc_choice_parse("backend", name, names, QENC_COUNT(names), &choice, error);
    if (status != QENC_OK) {
        return status;
    }
    if (choice != CPU) {
#ifdef QENC_HAVE_CUDA
        status = qenc_cuda_open(config, backend, error);
#else
        status = qenc_fail(error, QENC_UNAVAILABLE,
                           "backend is cuda, but this qenc was built without nvcc");
#endif
        if (choice == CUDA || status != QENC_UNAVAILABLE) {
            return status;
        }
    }
    return qenc_cpu_open(config, backend, error);
}
