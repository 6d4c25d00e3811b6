/* The header of a .npy file, versions 1 to 3. */
#ifndef QENC_NPY_HEADER_H
#define QENC_NPY_HEADER_H

#include "source.h"

#define QENC_NPY_MAGIC "\x93NUMPY"

typedef struct qenc_npy_header {
    qenc_view array;   /* as the reader gives it, with no data */
    size_t item_bytes; /* in the file: twice the dtype's for long double */
    bool is_bool, swapped, fortran_order;
} qenc_npy_header;

/* Leaves the source at the first byte of the data. */
qenc_status qenc_npy_header_read(qenc_source *source, qenc_npy_header *header, qenc_error *error);

#endif
