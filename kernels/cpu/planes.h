/* What the CPU's gradients and expectations share: amplitudes split into two arrays of doubles,
 * which is the layout that vectorises. */
#ifndef QENC_CPU_PLANES_H
#define QENC_CPU_PLANES_H

#include "states.h"
#include "stream.h"

/* Less work than this many entries is not worth waking other threads for. */
#define QENC_CPU_THREADED_ENTRIES 16384

/* Reads `count` entries of a packed real or complex view, from entry `first`. */
void qenc_cpu_planes_load(const qenc_view *view, int64_t first, int count, double *re, double *im);

/* Adds up the parts, once every one has been put. */
void qenc_cpu_sums_finish(const qenc_sums *sums);

#endif
