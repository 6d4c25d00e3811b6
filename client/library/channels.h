/* The two kinds of channel that a client can open. */
#ifndef QENC_CHANNELS_H
#define QENC_CHANNELS_H

#include "exchange.h"
#include "qenc.h"

/* Dials once and never again. `on_closed` is called if the daemon goes, from a thread of nng's,
 * and must not wait or call the channel. */
qenc_status qenc_nng_channel_open(const char *url, const qenc_client_options *options,
                                  uint64_t deadline_ns, void (*on_closed)(void *), void *context,
                                  qenc_channel **channel, bool *absent, qenc_error *error);

/* The options of an embedded URL, or NULL for another kind. */
const char *qenc_embedded_query(const char *url);

qenc_status qenc_embedded_channel_open(const char *query, int device, qenc_channel **channel,
                                       qenc_error *error);

#endif
