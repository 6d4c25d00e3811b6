/* Monotonic time, and deadlines on it. */
#ifndef QENC_CLOCK_H
#define QENC_CLOCK_H

#include <stdint.h>
#include <time.h>

#define QENC_NS_PER_MS UINT64_C(1000000)
#define QENC_NS_PER_S UINT64_C(1000000000)
#define QENC_NEVER UINT64_MAX

static inline uint64_t qenc_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * QENC_NS_PER_S + (uint64_t)now.tv_nsec;
}

/* A timeout of 0 means none. */
static inline uint64_t qenc_deadline_ns(uint64_t start_ns, uint64_t timeout_ms) {
    return timeout_ms ? start_ns + timeout_ms * QENC_NS_PER_MS : QENC_NEVER;
}

/* As a timeout: rounded up, and so never 0, but for QENC_NEVER. */
static inline uint32_t qenc_left_ms(uint64_t deadline_ns) {
    const uint64_t now_ns = qenc_now_ns();
    const uint64_t left_ms = (deadline_ns > now_ns ? deadline_ns - now_ns : 0) / QENC_NS_PER_MS + 1;
    return deadline_ns == QENC_NEVER ? 0 : left_ms > UINT32_MAX ? UINT32_MAX : (uint32_t)left_ms;
}

static inline struct timespec qenc_timespec(uint64_t ns) {
    const struct timespec time = {(time_t)(ns / QENC_NS_PER_S), (long)(ns % QENC_NS_PER_S)};
    return time;
}

/* The same moment on the wall clock, for the waits that take no other. */
static inline struct timespec qenc_wall_timespec(uint64_t ns) {
    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    return qenc_timespec((uint64_t)wall.tv_sec * QENC_NS_PER_S + (uint64_t)wall.tv_nsec + ns -
                         qenc_now_ns());
}

#endif
