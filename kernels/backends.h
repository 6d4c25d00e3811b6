/* What the two back ends share. */
#ifndef QENC_BACKENDS_H
#define QENC_BACKENDS_H

#include "backend.h"

#ifdef __cplusplus
extern "C" {
#endif

qenc_status qenc_cpu_open(const qenc_backend_config *config, qenc_backend **backend,
                          qenc_error *error);
/* QENC_UNAVAILABLE means that the machine has no GPU or no driver. */
qenc_status qenc_cuda_open(const qenc_backend_config *config, qenc_backend **backend,
                           qenc_error *error);

#define QENC_X(NAME, name) extern const qenc_kernel qenc_cpu_##name, qenc_cuda_##name;
QENC_KERNEL_LIST(QENC_X)
#undef QENC_X

/* Maps memory->bytes of zeroed host memory: a sealed memfd if `shared`. It is not pinned. */
qenc_status qenc_host_memory_create(qenc_memory *memory, bool shared, qenc_error *error);
void qenc_host_memory_destroy(qenc_memory *memory);

#ifdef __cplusplus
}
#endif
#endif
