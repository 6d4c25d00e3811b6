/* The bytes of an input file or pipe, and the wording of messages about it. */
#ifndef QENC_SOURCE_H
#define QENC_SOURCE_H

#include "reader.h"

typedef struct qenc_source {
    int fd;
    char name[160];
    bool keyword_messages;
    int64_t size;     /* of a regular file, else -1 */
    int64_t position; /* of the descriptor */

    /* buffer[start, end) is read but not yet used. A NUL follows it. */
    char *buffer;
    size_t start, end, capacity;
    bool keep; /* used bytes stay where they are, so `start` can be set back */
    bool at_end;
} qenc_source;

void qenc_source_init(qenc_source *source, int fd, const char *name, bool keyword_messages);
void qenc_source_close(qenc_source *source);

/* Afterwards the buffer holds `bytes` unused bytes, or all that are left. */
qenc_status qenc_source_fill(qenc_source *source, size_t bytes, qenc_error *error);

/* Takes the next bytes. *got is less than `bytes` only at the end. */
qenc_status qenc_source_read(qenc_source *source, void *data, size_t bytes, size_t *got,
                             qenc_error *error);

/* Moves the rest of a pipe, up to `max_bytes`, to a temporary file that takes its place. */
qenc_status qenc_source_spool(qenc_source *source, uint64_t max_bytes, qenc_error *error);

/* Reads from anywhere in a regular file. */
qenc_status qenc_source_read_at(qenc_source *source, void *data, size_t bytes, int64_t offset,
                                qenc_error *error);

/* The offset of the next unused byte. */
static inline int64_t qenc_source_offset(const qenc_source *source) {
    return source->position - (int64_t)(source->end - source->start);
}

/* Words errno. It never returns QENC_OK. */
qenc_status qenc_source_errno(const char *name, const char *action, qenc_error *error);

/* Bad content: the message gains the file's name. */
#define qenc_refuse(source, error, format, ...)                                                    \
    qenc_invalid(error, "%s: " format, (source)->name, ##__VA_ARGS__)

/* An option as the caller would write it. */
static inline const char *qenc_spell(const qenc_source *source, const char *flag,
                                     const char *keyword) {
    return source->keyword_messages ? keyword : flag;
}

#endif
