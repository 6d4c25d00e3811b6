/* Tensors, and the calls that make them. */
#ifndef QENC_TENSOR_H
#define QENC_TENSOR_H

#include "rpc.h"

/* It has a lease, or else ordinary memory of its own at view.data. */
struct qenc_tensor {
    atomic_uint references;
    qenc_link *link;
    qenc_lease *lease;
    qenc_view view;
    bool big_order;
    _Atomic(qenc_tensor *) copy; /* what is mapped in place of a lease that cannot be */
    qenc_tensor *older_copy;     /* of a copy: the one it replaced, which may still be in use */
    atomic_bool copy_is_stale;
};

/* tensor.c */
qenc_status qenc_tensor_create_plain(qenc_link *link, const qenc_view *layout, qenc_tensor **tensor,
                                     qenc_error *error);
qenc_status qenc_tensor_adopt(const qenc_rpc *rpc, const Qenc__V1__Tensor *message,
                              qenc_tensor **tensor, qenc_error *error);
/* A new reference to the tensor whose mapped memory holds all of `view`, or NULL. */
qenc_tensor *qenc_tensor_find(qenc_link *link, const qenc_view *view, uint64_t *offset_bytes);

/* Shared host memory that a packed upload passes through, in place of the frames. */
typedef struct qenc_relay {
    qenc_lease *lease;
    void *data;
} qenc_relay;

/* transfer.c. `relay` may be NULL. */
qenc_status qenc_rpc_inline_data(const qenc_rpc *rpc, const Qenc__V1__Tensor *message,
                                 qenc_view *layout, const uint8_t **data, qenc_error *error);
qenc_status qenc_upload(qenc_link *link, const qenc_view *view, const qenc_relay *relay,
                        const qenc_lease *to, qenc_patience *patience, qenc_error *error);
qenc_status qenc_download(const qenc_tensor *from, qenc_patience *patience, qenc_tensor **plain,
                          qenc_error *error);

/* call.c */
qenc_status qenc_placement_for_wire(const qenc_link *link, qenc_placement placement,
                                    Qenc__V1__Placement *wire, qenc_error *error);
/* qenc_run, on this link and no later one. */
qenc_status qenc_link_run(qenc_link *link, qenc_op op, const qenc_operand *operands,
                          int operand_count, const qenc_options *options,
                          qenc_tensor *results[QENC_MAX_RESULTS], qenc_error *error);

#endif
