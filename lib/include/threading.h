/* What the server's and the client's own threads have in common. */
#ifndef QENC_THREADING_H
#define QENC_THREADING_H

#include "clock.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>

/* A condition variable whose timed waits take qenc_now_ns's times. */
static inline void qenc_cond_init(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

/* The thread takes no signals: those belong to the daemon's loop or the host program. */
static inline bool qenc_thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                                     void *argument) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const bool started = pthread_create(thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started) {
        pthread_setname_np(*thread, name);
    }
    return started;
}

/* On a small machine, a thread that spins only takes the core of the one that it waits for. */
static inline bool qenc_may_spin(void) {
    const char *chosen = getenv("QENC_SPIN");
    if (chosen && *chosen) {
        return *chosen != '0';
    }
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 && CPU_COUNT(&cores) >= 8;
}

#endif
