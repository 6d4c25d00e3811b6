/* Between views, which the readers and writers use, and the client library's tensors. */
#ifndef QENC_CLI_TENSORS_H
#define QENC_CLI_TENSORS_H

#include "qenc.h"
#include "view.h"

/* `view` is packed, in host memory, and outlives the result. */
static inline DLTensor dlpack_of(qenc_view *view) {
    return (DLTensor){.data = view->data,
                      .device = {kDLCPU, 0},
                      .ndim = view->ndim,
                      .dtype = qenc_dtype_to_dlpack(view->dtype),
                      .shape = view->shape};
}

/* `tensor` was placed on the host. */
static inline qenc_status view_of(qenc_tensor *tensor, qenc_view *view, qenc_error *error) {
    DLTensor mapped;
    qenc_status status = qenc_tensor_map(tensor, &mapped, error);
    if (status == QENC_OK) {
        status = qenc_view_init(view, "the result", qenc_tensor_dtype(tensor), (size_t)mapped.ndim,
                                mapped.shape, NULL, error);
        view->data = (void *)((uintptr_t)mapped.data + mapped.byte_offset);
    }
    return status;
}

#endif
