/* Splits CSV into records with libcsv, one at a time, and counts lines. */
#ifndef QENC_RECORDS_H
#define QENC_RECORDS_H

#include "source.h"

#include <csv.h>

typedef struct qenc_records {
    qenc_source *source;
    struct csv_parser parser;
    char delimiter;
    int64_t next_line;

    /* The current record. A blank line has no cells. */
    int64_t line;
    size_t count;
    size_t filled; /* cells up to the last that is not empty */
    char *text;    /* the cells, each ended by a NUL */
    uint32_t *starts;
    size_t text_bytes, text_capacity, starts_capacity;
    bool complete, out_of_memory;
} qenc_records;

/* Starts, or starts again, at the source's next byte, which is on `line`. `records` is zeroed
 * before its first use. With a space as the delimiter, a run of spaces counts as one. */
void qenc_records_start(qenc_records *records, qenc_source *source, char delimiter, int64_t line);
void qenc_records_free(qenc_records *records);

/* *found is false at the end. */
qenc_status qenc_records_next(qenc_records *records, bool *found, qenc_error *error);

/* Passes over whole lines without parsing them. */
qenc_status qenc_records_skip_lines(qenc_records *records, int64_t count, qenc_error *error);

static inline char *qenc_records_cell(const qenc_records *records, size_t index) {
    return records->text + records->starts[index];
}

#endif
