/* The daemon as its own client, for readiness and the watchdog. */
#ifndef QENC_PROBE_H
#define QENC_PROBE_H

#include "engine.h"

/* Runs the engine's self-test as a new client of the local socket at `url`, or with NULL, of the
 * engine itself. Blocks. */
qenc_status qenc_probe(qenc_engine *engine, const char *url, uint32_t timeout_ms,
                       qenc_error *error);

#endif
