/* A channel to an engine in this process. */
#ifndef QENC_EMBEDDED_CHANNEL_H
#define QENC_EMBEDDED_CHANNEL_H

#include "exchange.h"

/* The options of an embedded URL, or NULL for another kind. */
const char *qenc_embedded_query(const char *url);

qenc_status qenc_embedded_channel_open(const char *query, int device, qenc_channel **channel,
                                       qenc_error *error);

#endif
