/* Runs an operation on files, in chunks of rows where rows are independent. */
#ifndef QENC_CLI_STREAM_H
#define QENC_CLI_STREAM_H

#include "qenc.h"
#include "reader.h"

typedef struct stream {
    qenc_client *client;
    qenc_op op;
    qenc_options options;
    qenc_reader *inputs[QENC_MAX_OPERANDS];
    int input_count;
    bool by_rows; /* without it, the inputs are loaded whole */

    /* Gets each result's rows in order. The view lasts until it returns. */
    qenc_status (*deliver)(void *context, int result, const qenc_view *rows, qenc_error *error);
    void *context;
} stream;

/* Shows progress if standard error is a terminal. Errors name files, lines and flags. */
qenc_status stream_run(const stream *s, qenc_error *error);

#endif
