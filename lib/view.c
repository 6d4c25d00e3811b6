/* Layout arithmetic on views. */
#include "view.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static qenc_status check_size(const qenc_view *view, const char *field, qenc_error *error) {
    uint64_t bytes = qenc_dtype_bytes(view->dtype);
    for (int axis = 0; axis < view->ndim; axis++) {
        /* An empty axis counts as 1, or it would hide an overflow in the others' product. */
        if (view->shape[axis] < 0 ||
            __builtin_mul_overflow(bytes, QENC_MAX(view->shape[axis], 1), &bytes) ||
            bytes > QENC_MAX_TENSOR_BYTES) {
            return qenc_invalid(error,
                                "%s has shape %s; no size may be negative, and a tensor holds "
                                "at most %s",
                                field, qenc_view_shape_text(view).text,
                                qenc_bytes_text(QENC_MAX_TENSOR_BYTES).text);
        }
    }
    return QENC_OK;
}

qenc_status qenc_view_init(qenc_view *view, const char *field, qenc_dtype dtype, size_t ndim,
                           const int64_t *shape, const int64_t *strides, qenc_error *error) {
    const int64_t element_bytes = (int64_t)qenc_dtype_bytes(dtype);
    if (element_bytes == 0) {
        return qenc_invalid(error,
                            "%s has an unknown dtype (%d); it must be an 8 to 64-bit integer, "
                            "float16, float32, float64, complex64 or complex128",
                            field, (int)dtype);
    }
    if (ndim > QENC_MAX_DIMS) {
        return qenc_invalid(error, "%s has %zu dimensions; the limit is %d", field, ndim,
                            QENC_MAX_DIMS);
    }
    *view = (qenc_view){.dtype = dtype, .ndim = (int)ndim};
    for (size_t axis = 0; axis < ndim; axis++) {
        view->shape[axis] = shape[axis];
    }
    const qenc_status status = check_size(view, field, error);
    if (status != QENC_OK) {
        return status;
    }
    *view = qenc_view_packed(view, NULL);
    for (size_t axis = 0; strides && axis < ndim; axis++) {
        if (shape[axis] <= 1) {
            continue;
        }
        const int64_t limit = (int64_t)QENC_MAX_TENSOR_BYTES / element_bytes / shape[axis];
        if (strides[axis] > limit || strides[axis] < -limit) {
            return qenc_invalid(error,
                                "%s has stride %" PRId64 " on axis %zu; the limit is %" PRId64,
                                field, strides[axis], axis, limit);
        }
        view->strides[axis] = strides[axis];
    }
    return QENC_OK;
}

qenc_view qenc_view_packed(const qenc_view *like, void *data) {
    qenc_view view = *like;
    view.data = data;
    int64_t stride = 1;
    for (int axis = view.ndim - 1; axis >= 0; axis--) {
        view.strides[axis] = stride;
        stride *= view.shape[axis];
    }
    return view;
}

qenc_view qenc_view_matrix(void *data, qenc_dtype dtype, int64_t rows, int64_t width) {
    return (qenc_view){data, dtype, 2, {rows, width}, {width, 1}};
}

qenc_view qenc_view_rows(const qenc_view *view, int64_t first, int64_t count) {
    qenc_view rows = *view;
    const int64_t offset = first * view->strides[0] * (int64_t)qenc_dtype_bytes(view->dtype);
    rows.data = (void *)((uintptr_t)view->data + (uintptr_t)offset); /* data may be NULL */
    rows.shape[0] = count;
    return rows;
}

int64_t qenc_view_elements(const qenc_view *view) {
    int64_t elements = 1;
    for (int axis = 0; axis < view->ndim; axis++) {
        elements *= view->shape[axis];
    }
    return elements;
}

uint64_t qenc_view_bytes(const qenc_view *view) {
    return (uint64_t)qenc_view_elements(view) * qenc_dtype_bytes(view->dtype);
}

bool qenc_view_is_packed(const qenc_view *view) {
    int64_t stride = 1;
    for (int axis = view->ndim - 1; axis >= 0; axis--) {
        if (view->shape[axis] > 1 && view->strides[axis] != stride) {
            return qenc_view_elements(view) == 0;
        }
        stride *= view->shape[axis];
    }
    return true;
}

void qenc_view_span(const qenc_view *view, int64_t *low, int64_t *high) {
    const int64_t element_bytes = (int64_t)qenc_dtype_bytes(view->dtype);
    *low = 0;
    *high = 0;
    if (qenc_view_elements(view) == 0) {
        return;
    }
    *high = element_bytes;
    for (int axis = 0; axis < view->ndim; axis++) {
        const int64_t reach = (view->shape[axis] - 1) * view->strides[axis] * element_bytes;
        *(reach < 0 ? low : high) += reach;
    }
}

bool qenc_view_fits(const qenc_view *view, uint64_t offset_bytes, uint64_t bytes) {
    int64_t low = 0;
    int64_t high = 0;
    qenc_view_span(view, &low, &high);
    return offset_bytes <= bytes && (uint64_t)-low <= offset_bytes &&
           (uint64_t)high <= bytes - offset_bytes;
}

qenc_short_text qenc_view_shape_text(const qenc_view *view) {
    qenc_short_text out = {"["};
    size_t used = 1;
    for (int axis = 0; axis < view->ndim; axis++) {
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64,
                                 axis ? ", " : "", view->shape[axis]);
    }
    memcpy(out.text + used, "]", 2);
    return out;
}
