/* Host tensors for tests. All live until tensors_free; random ones follow a fixed seed. */
#ifndef QENC_TEST_TENSORS_H
#define QENC_TEST_TENSORS_H

#include "reference.h"

#include <math.h>
#include <string.h>

/* Two arguments: a number of dimensions and their sizes. */
#define SHAPE(...) (int)QENC_COUNT(((int64_t[]){__VA_ARGS__})), ((int64_t[]){__VA_ARGS__})

/* A [rows, width] tensor of the listed values, row-major. */
#define MATRIX(dtype, rows, width, ...)                                                            \
    tensor_of(dtype, SHAPE(rows, width), (const qenc_exact[]){__VA_ARGS__})

void *tensors_allocate(uint64_t bytes); /* zeroed */
void tensors_free(void);

uint64_t random_bits(void);
int64_t random_below(int64_t limit);
double random_between(double low, double high);

qenc_view tensor_zeros(qenc_dtype dtype, int ndim, const int64_t *shape);
qenc_view tensor_of(qenc_dtype dtype, int ndim, const int64_t *shape, const qenc_exact *values);

/* Each part is uniform in [low, high), cut to what the dtype can hold. */
qenc_view tensor_random(qenc_dtype dtype, int ndim, const int64_t *shape, double low, double high);

/* The same values laid out column-major, with gaps, and with axis 0 running backwards. */
qenc_view tensor_strided(const qenc_view *view);

/* `index` counts in row-major order; qenc_reference_element reads. An integer rounds down. */
void tensor_set(const qenc_view *view, int64_t index, qenc_exact value);

/* For packed views: the same dtype, shape and bytes. */
bool tensors_identical(const qenc_view *a, const qenc_view *b);

#endif
