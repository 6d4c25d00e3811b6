/* Before nng 1.6, a peer that connects and closes at once ends a listener's accepting for good
 * (nng issue 1518). Nothing reports it: later dials succeed, and their requests hang. All of the
 * workaround is in this file. */
#include "ipc_listener.h"

#include "log.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#define NNG_LISTENERS_DIE (NNG_MAJOR_VERSION == 1 && NNG_MINOR_VERSION < 6)

struct qenc_ipc_listener {
    nng_socket socket;
    qenc_path path;
    gid_t group;
#if NNG_LISTENERS_DIE
    uv_timer_t timer;
    uv_async_t got_pipe;
    int open_handles;
    unsigned serial;
    pthread_mutex_t lock;
    LIST_HEAD(, generation) generations; /* the newest first */
#endif
};

static qenc_status start_at(const qenc_ipc_listener *self, nng_listener listener, const char *path,
                            qenc_error *error) {
    const int result = nng_listener_start(listener, 0);
    return result == 0 ? qenc_socket_file_share(path, self->group, error)
                       : qenc_fail(error, QENC_FAILED_PRECONDITION, "cannot listen on %s: %s",
                                   self->path.text, nng_strerror(result));
}

static qenc_status create_at(const qenc_ipc_listener *self, const char *path,
                             nng_listener *listener, qenc_error *error) {
    char url[sizeof(qenc_path) + 32];
    snprintf(url, sizeof url, "ipc://%s", path);
    return nng_listener_create(listener, self->socket, url) == 0
               ? QENC_OK
               : qenc_invalid(error, "cannot listen on %s", url);
}

static qenc_ipc_listener *allocate(nng_socket socket, const char *path, gid_t group) {
    qenc_ipc_listener *self = calloc(1, sizeof *self);
    if (self) {
        self->socket = socket;
        self->group = group;
        snprintf(self->path.text, sizeof self->path.text, "%s", path);
    }
    return self;
}

#if NNG_LISTENERS_DIE

/* So the path gets a fresh listener all the time. Each is bound under a name of its own and renamed
 * onto the path, so that the path never goes missing and closing an old one does not remove it.
 *
 * Closing a listener drops its pipes. That frees clients stuck on a dead one, which dial again,
 * but it must wait while there are working pipes too. To keep those two kinds apart, a listener is
 * also replaced as soon as it has a pipe. */
#define REPLACE_MS 400

typedef struct generation {
    nng_listener listener;
    int pipes;
    int ticks_retired;
    LIST_ENTRY(generation) in_list;
} generation;

qenc_status qenc_ipc_listener_start(qenc_ipc_listener *self, qenc_error *error) {
    char path[sizeof(qenc_path) + 16];
    snprintf(path, sizeof path, "%s.%07x", self->path.text, self->serial++ & 0xfffffffU);
    generation *fresh = calloc(1, sizeof *fresh);
    qenc_status status =
        fresh ? create_at(self, path, &fresh->listener, error) : qenc_no_memory(error);
    if (status != QENC_OK) {
        free(fresh);
        return status;
    }
    pthread_mutex_lock(&self->lock);
    LIST_INSERT_HEAD(&self->generations, fresh, in_list);
    pthread_mutex_unlock(&self->lock);
    status = start_at(self, fresh->listener, path, error);
    if (status == QENC_OK && rename(path, self->path.text) != 0) {
        status = qenc_fail(error, QENC_FAILED_PRECONDITION, "cannot listen on %s: %s",
                           self->path.text, strerror(errno));
    }
    return status;
}

static void replace(qenc_ipc_listener *self) {
    qenc_error error;
    if (qenc_ipc_listener_start(self, &error) != QENC_OK) {
        qenc_log(QENC_LOG_WARNING, NULL, "%s", error.message);
    }
}

/* A retired listener has at least one whole tick to finish the handshakes that it began. */
static void close_retired(qenc_ipc_listener *self) {
    LIST_HEAD(, generation) unused = {NULL};
    pthread_mutex_lock(&self->lock);
    generation *newest = LIST_FIRST(&self->generations);
    for (generation *old = newest ? LIST_NEXT(newest, in_list) : NULL, *next; old; old = next) {
        next = LIST_NEXT(old, in_list);
        if (old->pipes == 0 && old->ticks_retired++ > 0) {
            LIST_REMOVE(old, in_list);
            LIST_INSERT_HEAD(&unused, old, in_list);
        }
    }
    pthread_mutex_unlock(&self->lock);
    for (generation *old = LIST_FIRST(&unused), *next; old; old = next) {
        next = LIST_NEXT(old, in_list);
        nng_listener_close(old->listener);
        free(old);
    }
}

static void on_timer(uv_timer_t *timer) {
    replace(timer->data);
    close_retired(timer->data);
}

static void on_got_pipe(uv_async_t *async) {
    replace(async->data);
}

void qenc_ipc_listener_count_pipe(qenc_ipc_listener *self, nng_listener from, bool added) {
    pthread_mutex_lock(&self->lock);
    generation *each = NULL;
    LIST_FOREACH(each, &self->generations, in_list) {
        if (each->listener.id == from.id) {
            each->pipes += added ? 1 : -1;
            if (added && each == LIST_FIRST(&self->generations)) {
                uv_async_send(&self->got_pipe);
            }
            break;
        }
    }
    pthread_mutex_unlock(&self->lock);
}

qenc_ipc_listener *qenc_ipc_listener_create(nng_socket socket, uv_loop_t *loop, const char *path,
                                            gid_t group) {
    qenc_ipc_listener *self = allocate(socket, path, group);
    if (!self || uv_async_init(loop, &self->got_pipe, on_got_pipe) != 0) {
        free(self);
        return NULL;
    }
    pthread_mutex_init(&self->lock, NULL);
    uv_timer_init(loop, &self->timer);
    self->timer.data = self->got_pipe.data = self;
    self->open_handles = 2;
    uv_timer_start(&self->timer, on_timer, REPLACE_MS, REPLACE_MS);
    return self;
}

static void on_closed(uv_handle_t *handle) {
    qenc_ipc_listener *self = handle->data;
    if (--self->open_handles == 0) {
        free(self);
    }
}

void qenc_ipc_listener_stop(qenc_ipc_listener *self) {
    for (generation *each = LIST_FIRST(&self->generations), *next; each; each = next) {
        next = LIST_NEXT(each, in_list);
        free(each);
    }
    uv_close((uv_handle_t *)&self->timer, on_closed);
    uv_close((uv_handle_t *)&self->got_pipe, on_closed);
}

#else

qenc_ipc_listener *qenc_ipc_listener_create(nng_socket socket, uv_loop_t *loop, const char *path,
                                            gid_t group) {
    (void)loop;
    return allocate(socket, path, group);
}

qenc_status qenc_ipc_listener_start(qenc_ipc_listener *self, qenc_error *error) {
    nng_listener listener;
    const qenc_status status = create_at(self, self->path.text, &listener, error);
    return status == QENC_OK ? start_at(self, listener, self->path.text, error) : status;
}

void qenc_ipc_listener_stop(qenc_ipc_listener *self) {
    free(self);
}

void qenc_ipc_listener_count_pipe(qenc_ipc_listener *self, nng_listener from, bool added) {
    (void)self;
    (void)from;
    (void)added;
}

#endif
