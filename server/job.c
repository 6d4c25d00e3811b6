/* Cuts a job into slices and lays each out in the workspaces. */
#include "slice.h"

/* Small enough that lanes overlap their copies, and that no slice keeps others waiting long. */
#define SLICE_LINK_BYTES (8 * QENC_MIB)
#define GPU_SLICE_BYTES (4 * QENC_GIB)
#define CPU_SLICE_BYTES (64 * QENC_MIB)

#define GPU_LIGHT_BYTES (64 * QENC_MIB)
#define CPU_LIGHT_BYTES (256 * QENC_KIB)

/* For kernels that trade memory for time. */
#define GPU_BUDGET_BYTES (2 * QENC_GIB)
#define CPU_BUDGET_BYTES (256 * QENC_MIB)

/* A kernel reads this much from pinned memory sooner than a copy would start. */
#define READ_IN_PLACE_BYTES 256

static uint64_t claim(qenc_slice *slice, qenc_space space, uint64_t bytes) {
    const uint64_t offset = slice->workspace_bytes[space];
    slice->workspace_bytes[space] += qenc_round_up(bytes, 256);
    return offset;
}

static bool is_aligned(const qenc_view *view) {
    return (uintptr_t)view->data % qenc_dtype_bytes(view->dtype) == 0;
}

qenc_view qenc_slice_packed_operand(const qenc_slice *slice, const qenc_job *job, int index,
                                    void *data) {
    qenc_view view = slice->operands[index].view;
    if (job->plan.gathers && index == 0) {
        view.shape[0] = slice->operands[1].view.shape[0];
    }
    return qenc_view_packed(&view, data);
}

static void route_operand(qenc_slice *slice, const qenc_job *job, int index) {
    const qenc_plan *plan = &job->plan;
    qenc_route *route = &slice->operands[index];
    const qenc_where where = job->operand_where[index];
    const qenc_view packed = qenc_slice_packed_operand(slice, job, index, NULL);
    const uint64_t bytes = qenc_view_bytes(&packed);
    const bool gathered = plan->gathers && index == 0;
    const bool is_packed = qenc_view_is_packed(&route->view) && !gathered;
    slice->total_bytes += bytes;
    if (plan->in_place) {
        return;
    }
    if (where == QENC_ON_DEVICE) {
        const bool usable = is_packed || plan->takes_strides || (gathered && job->kernel_gathers);
        if (!is_aligned(&route->view) || !usable) {
            route->via[QENC_SPACE_DEVICE] = claim(slice, QENC_SPACE_DEVICE, bytes);
        }
        return;
    }
    slice->link_bytes += bytes;
    const bool read_in_place = bytes <= READ_IN_PLACE_BYTES && !gathered && plan->by_rows;
    if (where == QENC_IN_PAGEABLE || !is_packed || read_in_place) {
        route->via[QENC_SPACE_HOST] = claim(slice, QENC_SPACE_HOST, bytes);
    }
    if (!read_in_place && !slice->is_plain_copy) {
        route->via[QENC_SPACE_DEVICE] = claim(slice, QENC_SPACE_DEVICE, bytes);
    }
}

static void route_result(qenc_slice *slice, const qenc_job *job, int index) {
    qenc_route *route = &slice->results[index];
    const uint64_t bytes = qenc_view_bytes(&route->view);
    slice->total_bytes += bytes;
    if (job->result_where != QENC_ON_DEVICE) {
        slice->link_bytes += bytes;
        if (!slice->is_plain_copy) {
            route->via[QENC_SPACE_DEVICE] = claim(slice, QENC_SPACE_DEVICE, bytes);
        }
    }
}

static qenc_route part_of(const qenc_job *job, qenc_view view, bool cut, int64_t first_row,
                          int64_t rows) {
    if (job->is_flat) {
        view = (qenc_view){view.data, view.dtype, 1, {job->rows}, {1}};
    }
    return (qenc_route){cut || job->is_flat ? qenc_view_rows(&view, first_row, rows) : view,
                        {QENC_UNUSED, QENC_UNUSED}};
}

void qenc_slice_init(qenc_slice *slice, const qenc_job *job, int64_t first_row, int64_t rows,
                     uint64_t scratch_bytes) {
    const qenc_plan *plan = &job->plan;
    *slice = (qenc_slice){.first_row = first_row};
    slice->is_plain_copy =
        plan->kernel == QENC_KERNEL_GATHER &&
        (job->operand_where[0] != QENC_ON_DEVICE || qenc_view_is_packed(&plan->operands[0]));
    for (int i = 0; i < plan->operand_count; i++) {
        const bool cut = plan->by_rows && !(plan->gathers && i == 0);
        slice->operands[i] = part_of(job, plan->operands[i], cut, first_row, rows);
    }
    for (int i = 0; i < plan->operand_count; i++) {
        route_operand(slice, job, i);
    }
    for (int i = 0; i < plan->result_count; i++) {
        const qenc_view result = qenc_view_packed(&plan->results[i], job->result_data[i]);
        slice->results[i] = part_of(job, result, plan->by_rows, first_row, rows);
        route_result(slice, job, i);
    }
    slice->scratch_offset = claim(slice, QENC_SPACE_DEVICE, scratch_bytes);
}

/* Sets the job's slice size and needs, and lays out such a slice. */
static void try_rows(qenc_job *job, int64_t rows, uint64_t budget_bytes, qenc_slice *slice) {
    const qenc_kernel *kernel = job->backend->kernels[job->plan.kernel];
    job->slice_rows = rows;
    job->needs = (qenc_needs){0, 1};
    if (kernel->measure) {
        kernel->measure(job->backend, &job->plan, rows, budget_bytes, &job->needs);
    }
    qenc_slice_init(slice, job, 0, rows, job->needs.scratch_bytes);
}

static bool fits_lane(const qenc_slice *slice, const qenc_lane *lane) {
    return slice->workspace_bytes[0] <= lane->workspace[0].bytes &&
           slice->workspace_bytes[1] <= lane->workspace[1].bytes;
}

static bool is_good_slice(const qenc_job *job, const qenc_slice *slice, const qenc_lane *lane) {
    return fits_lane(slice, lane) && slice->link_bytes <= SLICE_LINK_BYTES &&
           slice->total_bytes <= (job->backend->is_gpu ? GPU_SLICE_BYTES : CPU_SLICE_BYTES);
}

static void cut_by_rows(qenc_job *job, const qenc_lane *lane, qenc_slice *slice) {
    const uint64_t budget = lane->workspace[QENC_SPACE_DEVICE].bytes / 2;
    try_rows(job, job->rows, budget, slice);
    if (is_good_slice(job, slice, lane)) {
        return;
    }
    int64_t good = 1;
    for (int64_t bad = job->rows; bad - good > 1;) {
        const int64_t middle = good + (bad - good) / 2;
        try_rows(job, middle, budget, slice);
        *(is_good_slice(job, slice, lane) ? &good : &bad) = middle;
    }
    /* Even slices; and multiples of 16 rows, which keep small rows' results aligned. */
    const int64_t unit = good >= 64 ? 16 : 1;
    good = good / unit * unit;
    const int64_t slices = (job->rows + good - 1) / good;
    const uint64_t even = (uint64_t)((job->rows + slices - 1) / slices);
    try_rows(job, (int64_t)qenc_round_up(even, (uint64_t)unit), budget, slice);
}

/* The budget follows from the request and the settings alone. If it followed what is free just
 * now, so would a kernel's tiles, and with them the last bits of the result. */
static void leave_whole(qenc_job *job, uint64_t limit_bytes, qenc_slice *slice) {
    qenc_slice_init(slice, job, 0, 1, 0);
    const uint64_t spare = limit_bytes - QENC_MIN(limit_bytes, slice->total_bytes);
    const uint64_t cap = job->backend->is_gpu ? GPU_BUDGET_BYTES : CPU_BUDGET_BYTES;
    try_rows(job, 1, QENC_MIN(spare / 2, cap), slice);
}

void qenc_job_cut(qenc_job *job, const qenc_lane *lane, uint64_t limit_bytes) {
    const qenc_plan *plan = &job->plan;
    qenc_slice slice;
    job->kernel_gathers = plan->gathers && job->operand_where[0] == QENC_ON_DEVICE &&
                          qenc_view_is_packed(&plan->operands[0]) &&
                          job->backend->follows_indices && job->backend->follows_indices(plan);
    /* Packed elements can be cut anywhere, so that one huge row needs no huge workspace. */
    job->is_flat = plan->by_elements && qenc_view_is_packed(&plan->operands[0]);
    job->rows = job->is_flat    ? qenc_view_elements(&plan->results[0])
                : plan->by_rows ? plan->results[0].shape[0]
                                : 1;
    if (job->rows == 0) {
        job->is_light = true;
        return;
    }
    if (plan->by_rows || job->is_flat) {
        cut_by_rows(job, lane, &slice);
    } else {
        leave_whole(job, limit_bytes, &slice);
    }
    for (int space = 0; space < QENC_SPACE_COUNT; space++) {
        const bool own =
            job->needs.steps > 1 || slice.workspace_bytes[space] > lane->workspace[space].bytes;
        job->workspace_bytes[space] = own ? slice.workspace_bytes[space] : 0;
    }
    const uint64_t slices = (uint64_t)((job->rows + job->slice_rows - 1) / job->slice_rows);
    const uint64_t bytes = slice.total_bytes + job->needs.scratch_bytes;
    /* The link is some fifty times slower than the GPU's memory. */
    job->task_cost_bytes = bytes + 50 * slice.link_bytes;
    job->task_count = slices * job->needs.steps;
    job->is_light =
        job->task_count == 1 &&
        job->task_cost_bytes <= (job->backend->is_gpu ? GPU_LIGHT_BYTES : CPU_LIGHT_BYTES);
}
