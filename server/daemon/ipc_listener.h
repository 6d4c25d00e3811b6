/* A listener on a unix socket that keeps accepting on every version of nng. */
#ifndef QENC_IPC_LISTENER_H
#define QENC_IPC_LISTENER_H

#include "local_socket.h"

#include <nng/nng.h>

typedef struct qenc_ipc_listener qenc_ipc_listener;

/* These three are for the loop's thread. Stop frees it, and leaves closing to nng's socket. */
qenc_ipc_listener *qenc_ipc_listener_create(nng_socket socket, uv_loop_t *loop, const char *path,
                                            gid_t group);
qenc_status qenc_ipc_listener_start(qenc_ipc_listener *listener, qenc_error *error);
void qenc_ipc_listener_stop(qenc_ipc_listener *listener);

/* Tell it of each pipe that comes or goes, whichever listener it is from. Never waits. */
void qenc_ipc_listener_count_pipe(qenc_ipc_listener *listener, nng_listener from, bool added);

#endif
