/* nng's REP socket, feeding the engine. No callback here waits for the device. */
#ifndef QENC_TRANSPORT_H
#define QENC_TRANSPORT_H

#include "local_socket.h"

typedef struct qenc_transport qenc_transport;

/* Refuses URLs that are malformed, or that reach beyond loopback with no way to tell who calls. */
qenc_status qenc_transport_check_config(const qenc_config *config, qenc_error *error);

/* Open, listen and close are for the loop's thread. The rest are thread-safe. */
qenc_status qenc_transport_open(qenc_engine *engine, uv_loop_t *loop, qenc_transport **transport,
                                qenc_error *error);
qenc_status qenc_transport_listen(qenc_transport *transport, const char *url,
                                  const qenc_config *config, gid_t group, qenc_error *error);

/* Disconnects every client, then waits for the requests that the engine still has. */
void qenc_transport_close(qenc_transport *transport);

void qenc_transport_hang_up(uint32_t connection);

/* When the replies so far will have got there; QENC_NEVER while a request has none yet. */
uint64_t qenc_transport_idle_at_ns(qenc_transport *transport);

/* Connects to `url` as a new client and runs the engine's self-test. Blocks. */
qenc_status qenc_transport_self_test(const char *url, int timeout_ms, qenc_error *error);

#endif
