/* The names and sizes of dtypes. */
#include "status.h"

static const char *const names[] = {"int8",    "int16",     "int32",     "int64",   "uint8",
                                    "uint16",  "uint32",    "uint64",    "float16", "float32",
                                    "float64", "complex64", "complex128"};
static const size_t sizes[QENC_COUNT(names)] = {1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8, 8, 16};

static bool is_dtype(qenc_dtype dtype) {
    return dtype >= QENC_INT8 && dtype <= QENC_COMPLEX128;
}

const char *qenc_dtype_name(qenc_dtype dtype) {
    return is_dtype(dtype) ? names[dtype - QENC_INT8] : "unknown";
}

size_t qenc_dtype_bytes(qenc_dtype dtype) {
    return is_dtype(dtype) ? sizes[dtype - QENC_INT8] : 0;
}

qenc_status qenc_dtype_parse(const char *name, qenc_dtype *dtype, qenc_error *error) {
    int index = 0;
    const qenc_status status =
        qenc_choice_parse("dtype", name, names, QENC_COUNT(names), &index, error);
    if (status == QENC_OK) {
        *dtype = (qenc_dtype)(QENC_INT8 + index);
    }
    return status;
}
