/* Host tensors for tests. */
#include "tensors.h"

#include <stdlib.h>

typedef struct allocation {
    struct allocation *next;
    void *data;
} allocation;

static allocation *allocations;

void *tensors_allocate(uint64_t bytes) {
    allocation *added = malloc(sizeof *added);
    void *data = calloc(QENC_MAX(bytes, 1), 1);
    if (!added || !data) {
        abort();
    }
    *added = (allocation){allocations, data};
    allocations = added;
    return data;
}

void tensors_free(void) {
    while (allocations) {
        allocation *next = allocations->next;
        free(allocations->data);
        free(allocations);
        allocations = next;
    }
}

uint64_t random_bits(void) {
    static unsigned short seed[3] = {1, 2, 3};
    const uint64_t high = (uint32_t)jrand48(seed);
    return high << 32 | (uint32_t)jrand48(seed);
}

int64_t random_below(int64_t limit) {
    return (int64_t)((random_bits() >> 8) % (uint64_t)limit);
}

double random_between(double low, double high) {
    const double t = (double)(random_bits() >> 11) * 0x1p-53;
    return low * (1 - t) + high * t;
}

qenc_view tensor_zeros(qenc_dtype dtype, int ndim, const int64_t *shape) {
    qenc_view view;
    if (qenc_view_init(&view, "tensor", dtype, (size_t)ndim, shape, NULL, NULL) != QENC_OK) {
        abort();
    }
    view.data = tensors_allocate(qenc_view_bytes(&view));
    return view;
}

static char *address(const qenc_view *view, int64_t index) {
    int64_t offset = 0;
    for (int axis = view->ndim - 1; axis >= 0; axis--) {
        offset += index % view->shape[axis] * view->strides[axis];
        index /= view->shape[axis];
    }
    return (char *)view->data + offset * (int64_t)qenc_dtype_bytes(view->dtype);
}

static uint16_t half_bits(double value) {
    const unsigned sign = signbit(value) ? 0x8000 : 0;
    if (!(fabs(value) < 65520)) {
        return (uint16_t)(sign | (isnan(value) ? 0x7e00 : 0x7c00));
    }
    const int exponent = QENC_MAX(ilogb(value), -14);
    return (uint16_t)(sign | (((exponent + 14) << 10) + lrint(ldexp(fabs(value), 10 - exponent))));
}

static inline void store(void *to, qenc_dtype dtype, qenc_exact value) {
#define STORE(dtype, type, converted)                                                              \
    case dtype:                                                                                    \
        *(type *)to = (type)(converted);                                                           \
        return;
    switch (dtype) {
        STORE(QENC_INT8, int8_t, floorl(creall(value)))
        STORE(QENC_INT16, int16_t, floorl(creall(value)))
        STORE(QENC_INT32, int32_t, floorl(creall(value)))
        STORE(QENC_INT64, int64_t, floorl(creall(value)))
        STORE(QENC_UINT8, uint8_t, creall(value))
        STORE(QENC_UINT16, uint16_t, creall(value))
        STORE(QENC_UINT32, uint32_t, creall(value))
        STORE(QENC_UINT64, uint64_t, creall(value))
        STORE(QENC_FLOAT16, uint16_t, half_bits((double)creall(value)))
        STORE(QENC_FLOAT32, float, creall(value))
        STORE(QENC_FLOAT64, double, creall(value))
        STORE(QENC_COMPLEX64, float complex, value)
        STORE(QENC_COMPLEX128, double complex, value)
    default:
        abort();
    }
}

void tensor_set(const qenc_view *view, int64_t index, qenc_exact value) {
    store(address(view, index), view->dtype, value);
}

qenc_view tensor_of(qenc_dtype dtype, int ndim, const int64_t *shape, const qenc_exact *values) {
    const qenc_view view = tensor_zeros(dtype, ndim, shape);
    for (int64_t i = 0; i < qenc_view_elements(&view); i++) {
        tensor_set(&view, i, values[i]);
    }
    return view;
}

qenc_view tensor_random(qenc_dtype dtype, int ndim, const int64_t *shape, double low, double high) {
    const qenc_view view = tensor_zeros(dtype, ndim, shape);
    const size_t bytes = qenc_dtype_bytes(dtype);
    if (dtype <= QENC_FLOAT16) {
        const bool is_unsigned = dtype >= QENC_UINT8 && dtype <= QENC_UINT64;
        const double limit =
            dtype == QENC_FLOAT16 ? 65504 : ldexp(1, 8 * (int)bytes - !is_unsigned);
        low = fmax(low, is_unsigned ? 0 : -limit);
        high = fmin(high, nextafter(limit, 0));
    }
    char *end = (char *)view.data + qenc_view_bytes(&view);
    for (char *at = view.data; at < end; at += bytes) {
        const double re = random_between(low, high);
        store(at, dtype, dtype >= QENC_COMPLEX64 ? re + I * random_between(low, high) : re);
    }
    return view;
}

qenc_view tensor_strided(const qenc_view *view) {
    qenc_view spread = *view;
    int64_t stride = 2;
    for (int axis = 0; axis < view->ndim; axis++) {
        spread.strides[axis] = stride;
        stride = stride * view->shape[axis] + 1;
    }
    const size_t bytes = qenc_dtype_bytes(view->dtype);
    spread.data = memset(tensors_allocate((size_t)stride * bytes), 0xff, (size_t)stride * bytes);
    if (view->ndim > 0 && view->shape[0] > 0) {
        spread.data = qenc_view_rows(&spread, view->shape[0] - 1, 1).data;
        spread.strides[0] = -spread.strides[0];
    }
    for (int64_t i = 0; i < qenc_view_elements(view); i++) {
        memcpy(address(&spread, i), address(view, i), bytes);
    }
    return spread;
}

bool tensors_identical(const qenc_view *a, const qenc_view *b) {
    return a->dtype == b->dtype && a->ndim == b->ndim &&
           memcmp(a->shape, b->shape, (size_t)a->ndim * sizeof a->shape[0]) == 0 &&
           memcmp(a->data, b->data, qenc_view_bytes(a)) == 0;
}
