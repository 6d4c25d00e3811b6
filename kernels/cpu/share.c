/* Shares a kernel's work among threads. */
#include "share.h"

#include "lanes.h"

#include <omp.h>

/* Waking a thread costs about as much as writing this. */
#define BYTES_PER_THREAD (256 * QENC_KIB)

void qenc_cpu_share(qenc_cpu_work *work, const void *job, int64_t items, uint64_t cost_bytes) {
    const int64_t useful = QENC_MIN((int64_t)(cost_bytes / BYTES_PER_THREAD), items);
    const int threads =
        useful < 2 || omp_in_parallel() ? 1 : (int)QENC_MIN(useful, omp_get_max_threads());
    if (threads == 1) {
        work(job, 0, items);
        lanes_flush();
        return;
    }
    const int64_t each = items / threads;
    const int64_t longer = items % threads;
#pragma omp parallel for num_threads(threads)
    for (int part = 0; part < threads; part++) {
        const int64_t first = part * each + QENC_MIN(part, longer);
        work(job, first, first + each + (part < longer));
        lanes_flush();
    }
}

bool qenc_cpu_rows_suffice(int64_t rows) {
    const int64_t threads = omp_get_max_threads();
    return rows % threads == 0 || rows >= 8 * threads;
}
