/* Where each tensor of a slice goes on its way to and from the kernel. */
#ifndef QENC_SLICE_H
#define QENC_SLICE_H

#include "job.h"

#define QENC_UNUSED UINT64_MAX

/* A tensor's stops, as offsets in the workspaces, or QENC_UNUSED. */
typedef struct qenc_route {
    qenc_view view; /* the slice's part of it, where the job has it */
    uint64_t via[QENC_SPACE_COUNT];
} qenc_route;

typedef struct qenc_slice {
    int64_t first_row;
    qenc_route operands[QENC_MAX_OPERANDS], results[QENC_MAX_RESULTS];
    uint64_t scratch_offset;
    uint64_t workspace_bytes[QENC_SPACE_COUNT];
    uint64_t link_bytes;  /* between the host and a GPU */
    uint64_t total_bytes; /* of operands and results */
    bool is_plain_copy;
} qenc_slice;

/* Lays out `rows` rows from `first_row`, with `scratch_bytes` for the kernel. */
void qenc_slice_init(qenc_slice *slice, const qenc_job *job, int64_t first_row, int64_t rows,
                     uint64_t scratch_bytes);

/* Operand `index` as the kernel will see it once it is packed: gathered, if the plan gathers. */
qenc_view qenc_slice_packed_operand(const qenc_slice *slice, const qenc_job *job, int index,
                                    void *data);

#endif
