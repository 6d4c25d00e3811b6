/* A view describes a tensor in memory that someone else owns, on the host or on a device. */
#ifndef QENC_VIEW_H
#define QENC_VIEW_H

#include "status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* No tensor is larger, so sums of a few sizes cannot wrap. */
#define QENC_MAX_TENSOR_BYTES (UINT64_C(1) << 56)

typedef struct qenc_view {
    void *data; /* element [0, ..., 0] */
    qenc_dtype dtype;
    int ndim;
    int64_t shape[QENC_MAX_DIMS];
    int64_t strides[QENC_MAX_DIMS]; /* in elements; may be zero or negative */
} qenc_view;

/* Checks a layout from outside, so that no later arithmetic on it overflows. NULL strides means
 * row-major. `data` is left NULL. Messages call the tensor `field`. */
qenc_status qenc_view_init(qenc_view *view, const char *field, qenc_dtype dtype, size_t ndim,
                           const int64_t *shape, const int64_t *strides, qenc_error *error);

/* A row-major view of `data` with the dtype and shape of `like`. */
qenc_view qenc_view_packed(const qenc_view *like, void *data);

/* A row-major [rows, width] view, for sizes that are already checked. */
qenc_view qenc_view_matrix(void *data, qenc_dtype dtype, int64_t rows, int64_t width);

/* `count` entries of axis 0, from `first`. */
qenc_view qenc_view_rows(const qenc_view *view, int64_t first, int64_t count);

int64_t qenc_view_elements(const qenc_view *view);
uint64_t qenc_view_bytes(const qenc_view *view); /* when packed */
bool qenc_view_is_packed(const qenc_view *view);

/* The bytes that the view can touch are [data + *low, data + *high), where *low <= 0. */
void qenc_view_span(const qenc_view *view, int64_t *low, int64_t *high);

/* Whether it stays inside a buffer of `bytes`, with its first element at `offset_bytes`. */
bool qenc_view_fits(const qenc_view *view, uint64_t offset_bytes, uint64_t bytes);

/* "[3, 4]", for messages. */
qenc_short_text qenc_view_shape_text(const qenc_view *view);

/* Copies a host view of any alignment to `packed`, row-major, on several threads if it is large. */
void qenc_view_pack(const qenc_view *view, void *packed);

/* As qenc_view_pack on one thread, for `count` elements from the `first` in row-major order. */
void qenc_view_pack_range(const qenc_view *view, int64_t first, int64_t count, void *packed);

/* As qenc_view_pack, for the entries of axis 0 that the 1-D integer host view `indices` names.
 * Returns the position of the first index outside [0, shape[0]), or -1. Such an entry becomes
 * zeros, since `packed` may have held another client's data. */
int64_t qenc_view_gather(const qenc_view *view, const qenc_view *indices, void *packed);

#ifdef __cplusplus
}
#endif
#endif
