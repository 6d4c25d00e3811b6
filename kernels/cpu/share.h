/* Shares a kernel's work among threads. */
#ifndef QENC_CPU_SHARE_H
#define QENC_CPU_SHARE_H

#include "stream.h"

typedef void qenc_cpu_work(const void *job, int64_t first, int64_t end);

/* Calls `work` on ranges that cover [0, items), and returns once all its stores are visible.
 * `cost_bytes` is the memory traffic that would take as long as all of it; small work stays on the
 * calling thread. No result may depend on where the ranges are cut. */
void qenc_cpu_share(qenc_cpu_work *work, const void *job, int64_t items, uint64_t cost_bytes);

/* Whether whole rows keep every thread about equally busy. */
bool qenc_cpu_rows_suffice(int64_t rows);

#endif
