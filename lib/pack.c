/* Copies host views into packed memory. */
#include "element.h"
#include "view.h"

#include <omp.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

/* One thread cannot fill the memory bus, and past eight little is gained. */
#define BYTES_PER_THREAD (512 * QENC_KIB)
#define MAX_THREADS 8

static int thread_count(uint64_t bytes) {
    const uint64_t useful = QENC_MIN(bytes / BYTES_PER_THREAD, MAX_THREADS);
    return useful < 2 ? 1 : QENC_MIN((int)useful, omp_get_max_threads());
}

static inline void copy_strided(char *to, const char *from, int64_t count, int64_t stride,
                                size_t size) {
    for (int64_t i = 0; i < count; i++) {
        memcpy(to + i * (int64_t)size, from + i * stride * (int64_t)size, size);
    }
}

/* Past the cache: what is packed in bulk is read next by a GPU's copy engine or another process,
 * and ordinary stores would first fetch every line that they overwrite. */
#define STREAMING_BYTES (256 * QENC_KIB)

static void copy_bytes(char *to, const char *from, size_t bytes) {
#ifdef __SSE2__
    if (bytes >= STREAMING_BYTES) {
        const size_t head = -(uintptr_t)to % 64;
        const size_t end = head + (bytes - head) / 64 * 64;
        memcpy(to, from, head);
        for (size_t at = head; at < end; at += sizeof(__m128i)) {
            _mm_stream_si128((__m128i *)(to + at), _mm_loadu_si128((const __m128i *)(from + at)));
        }
        _mm_sfence();
        memcpy(to + end, from + end, bytes - end);
        return;
    }
#endif
    memcpy(to, from, bytes);
}

/* A constant size turns each memcpy into one move. */
static void copy_run(char *to, const char *from, int64_t count, int64_t stride, size_t size) {
    if (stride == 1) {
        copy_bytes(to, from, (size_t)count * size);
    } else if (size == 4) {
        copy_strided(to, from, count, stride, 4);
    } else if (size == 8) {
        copy_strided(to, from, count, stride, 8);
    } else {
        copy_strided(to, from, count, stride, size);
    }
}

/* One run along the last axis at a time. */
void qenc_view_pack_range(const qenc_view *view, int64_t first, int64_t count, void *packed) {
    const int64_t size = (int64_t)qenc_dtype_bytes(view->dtype);
    const char *data = view->data;
    if (qenc_view_is_packed(view)) {
        copy_run(packed, data + first * size, count, 1, (size_t)size);
        return;
    }
    const int last = view->ndim - 1;
    for (int64_t done = 0; done < count;) {
        int64_t offset = 0;
        int64_t rest = first + done;
        const int64_t run = QENC_MIN(view->shape[last] - rest % view->shape[last], count - done);
        for (int axis = last; axis >= 0; axis--) {
            offset += rest % view->shape[axis] * view->strides[axis];
            rest /= view->shape[axis];
        }
        copy_run((char *)packed + done * size, data + offset * size, run, view->strides[last],
                 (size_t)size);
        done += run;
    }
}

void qenc_view_pack(const qenc_view *view, void *packed) {
    const int64_t elements = qenc_view_elements(view);
    const int threads = thread_count(qenc_view_bytes(view));
    if (elements == 0) {
        return;
    }
    if (threads == 1) {
        qenc_view_pack_range(view, 0, elements, packed);
        return;
    }
#pragma omp parallel for num_threads(threads)
    for (int part = 0; part < threads; part++) {
        const int64_t first = elements * part / threads;
        qenc_view_pack_range(view, first, elements * (part + 1) / threads - first,
                             (char *)packed + (size_t)first * qenc_dtype_bytes(view->dtype));
    }
}

int64_t qenc_view_gather(const qenc_view *view, const qenc_view *indices, void *packed) {
    const qenc_view first_row = qenc_view_rows(view, 0, 1);
    const uint64_t row_bytes = qenc_view_bytes(&first_row);
    const int64_t count = indices->shape[0];
    int64_t bad = count;
#pragma omp parallel for num_threads(thread_count(row_bytes *(uint64_t)count)) reduction(min : bad)
    for (int64_t i = 0; i < count; i++) {
        /* A client may still be writing the index, so it is read once and checked here. */
        _Alignas(8) char raw[8];
        memcpy(raw, qenc_view_rows(indices, i, 1).data, qenc_dtype_bytes(indices->dtype));
        const double index = qenc_element_load(raw, indices->dtype, 0);
        if (index >= 0 && index < (double)view->shape[0]) {
            const qenc_view row = qenc_view_rows(view, (int64_t)index, 1);
            qenc_view_pack_range(&row, 0, qenc_view_elements(&row),
                                 (char *)packed + (uint64_t)i * row_bytes);
        } else {
            memset((char *)packed + (uint64_t)i * row_bytes, 0, row_bytes);
            bad = QENC_MIN(bad, i);
        }
    }
    return bad < count ? bad : -1;
}
