/* unit_rows.h on the CPU. Short rows go to one thread each, and long ones are shared by segment. */
#include "unit_rows.h"

#include "planes.h"

static qenc_status run(qenc_stream *stream, const qenc_task *task, qenc_error *error) {
    (void)error;
    const qenc_unit_rows job = qenc_unit_rows_of(task);
    const int64_t segments = job.segments;
    const bool threaded = job.rows * job.scanned > QENC_CPU_THREADED_ENTRIES;
    if (segments > 1) {
#pragma omp parallel for if (threaded)
        for (int64_t i = 0; i < job.rows * segments; i++) {
            job.moments[i] = qenc_unit_rows_scan(&job, i / segments, i % segments, 0, 1);
        }
        for (int64_t i = 0; i < job.rows * segments; i++) {
            if (i % segments > 0) {
                qenc_moments_merge(&job.moments[i - i % segments], job.moments[i]);
            }
        }
    }
#pragma omp parallel for if (threaded)
    for (int64_t i = 0; i < job.rows * segments; i++) {
        const int64_t row = i / segments;
        const qenc_moments total =
            segments > 1 ? job.moments[row * segments] : qenc_unit_rows_scan(&job, row, 0, 0, 1);
        if (!qenc_unit_rows_write(&job, total, row, i % segments, 0, 1)) {
            qenc_cpu_fault(stream, task, 0, row);
        }
    }
    return QENC_OK;
}

const qenc_kernel qenc_cpu_unit_rows = {qenc_unit_rows_measure, run};
