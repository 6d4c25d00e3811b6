/* qencd, as a function. */
#ifndef QENC_DAEMON_H
#define QENC_DAEMON_H

#include "engine.h"

typedef qenc_status qenc_backend_opener(const qenc_config *config, qenc_backend **backend,
                                        qenc_error *error);

/* Serves until a signal or the loss of the device, and returns the exit status: 0 after a signal,
 * 2 for bad settings and 1 for any other failure. */
int qenc_daemon_main(int argc, char **argv, qenc_backend_opener *open_backend);

#endif
