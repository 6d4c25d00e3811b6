/* nng cannot pass descriptors, so local clients open a second socket for them. They name their
 * nng connection with the key that Hello gave them, and the engine takes it from there. */
#include "local_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/* The descriptor socket's path must fit an address too. */
#define MAX_PATH_BYTES (QENC_PATH_BYTES - (int)sizeof QENC_DESCRIPTOR_SUFFIX)

/* Connections that have not sent their key yet. A new one displaces the oldest. */
#define MAX_WAITING 128

/* After a failed accept. For want of descriptors, the next would fail at once too. */
#define PAUSE_MS 5

typedef struct waiting {
    uv_poll_t poll;
    int fd;
    qenc_local_socket *local;
    size_t slot;
} waiting;

struct qenc_local_socket {
    uv_poll_t poll;
    qenc_engine *engine;
    qenc_path path, lock_path;
    struct sockaddr_un descriptor_address;
    int lock_fd, listen_fd;
    waiting *waiting[MAX_WAITING];
    size_t next_slot;
};

static qenc_status system_error(const char *what, const char *path, qenc_error *error) {
    return qenc_fail(error, QENC_FAILED_PRECONDITION, "cannot %s %s: %s", what, path,
                     strerror(errno));
}

qenc_status qenc_socket_file_share(const char *path, gid_t group, qenc_error *error) {
    return lchown(path, (uid_t)-1, group) == 0 && chmod(path, QENC_SOCKET_MODE) == 0
               ? QENC_OK
               : system_error("set the group and mode of", path, error);
}

/* nng would delete whatever is there. */
static qenc_status remove_stale(const char *path, qenc_error *error) {
    struct stat found;
    if (lstat(path, &found) != 0) {
        return QENC_OK;
    }
    if (!S_ISSOCK(found.st_mode)) {
        return qenc_invalid(error, "cannot listen on %s: it exists and is not a socket", path);
    }
    return unlink(path) == 0 ? QENC_OK : system_error("remove the stale socket", path, error);
}

static qenc_status take_lock(qenc_local_socket *local, qenc_error *error) {
    const char *path = local->lock_path.text;
    struct stat held;
    struct stat named;
    /* The last owner removes the file, maybe between our opening and locking it. */
    do {
        if (local->lock_fd >= 0) {
            close(local->lock_fd);
        }
        local->lock_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
        if (local->lock_fd < 0) {
            return system_error("create", path, error);
        }
        if (flock(local->lock_fd, LOCK_EX | LOCK_NB) != 0) {
            return qenc_fail(error, QENC_ALREADY_EXISTS, "another qencd is already listening on %s",
                             local->path.text);
        }
    } while (fstat(local->lock_fd, &held) != 0 || stat(path, &named) != 0 ||
             held.st_ino != named.st_ino);
    return QENC_OK;
}

qenc_status qenc_local_socket_claim(const char *path, qenc_local_socket **claimed,
                                    qenc_error *error) {
    if (!*path || strlen(path) > MAX_PATH_BYTES) {
        return qenc_invalid(error, "listen has a path of %zu bytes; it must have from 1 to %d",
                            strlen(path), MAX_PATH_BYTES);
    }
    qenc_local_socket *local = malloc(sizeof *local);
    if (!local) {
        return qenc_no_memory(error);
    }
    *local = (qenc_local_socket){
        .descriptor_address.sun_family = AF_UNIX, .lock_fd = -1, .listen_fd = -1};
    snprintf(local->path.text, sizeof local->path.text, "%s", path);
    snprintf(local->lock_path.text, sizeof local->lock_path.text, "%s.lock", path);
    snprintf(local->descriptor_address.sun_path, sizeof local->descriptor_address.sun_path,
             "%s" QENC_DESCRIPTOR_SUFFIX, path);
    qenc_status status = take_lock(local, error);
    const bool locked = status == QENC_OK;
    if (status == QENC_OK) {
        status = remove_stale(path, error);
    }
    if (status == QENC_OK) {
        status = remove_stale(local->descriptor_address.sun_path, error);
    }
    if (status == QENC_OK) {
        *claimed = local;
        return QENC_OK;
    }
    if (locked) {
        unlink(local->lock_path.text);
    }
    if (local->lock_fd >= 0) {
        close(local->lock_fd);
    }
    free(local);
    return status;
}

static void free_handle(uv_handle_t *handle) {
    free(handle);
}

/* Returns the connection, which the caller now owns. */
static int stop_waiting(waiting *entry) {
    entry->local->waiting[entry->slot] = NULL;
    uv_close((uv_handle_t *)&entry->poll, free_handle);
    return entry->fd;
}

static void on_key(uv_poll_t *poll, int status, int events) {
    (void)status;
    (void)events;
    qenc_engine *engine = ((waiting *)poll)->local->engine;
    const int fd = stop_waiting((waiting *)poll);
    uint8_t key[QENC_DESCRIPTOR_KEY_BYTES + 1];
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (recv(fd, key, sizeof key, MSG_DONTWAIT) != QENC_DESCRIPTOR_KEY_BYTES ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
        !qenc_engine_attach(engine, key, peer.uid, fd)) {
        close(fd);
    }
}

static void on_connection(uv_poll_t *poll, int status, int events) {
    (void)status;
    (void)events;
    qenc_local_socket *local = (qenc_local_socket *)poll;
    const int fd = accept4(local->listen_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0) {
        uv_sleep(errno == EAGAIN ? 0 : PAUSE_MS);
        return;
    }
    waiting *entry = malloc(sizeof *entry);
    if (!entry || uv_poll_init(poll->loop, &entry->poll, fd) != 0) {
        free(entry);
        close(fd);
        return;
    }
    entry->fd = fd;
    entry->local = local;
    entry->slot = local->next_slot++ % MAX_WAITING;
    if (local->waiting[entry->slot]) {
        close(stop_waiting(local->waiting[entry->slot]));
    }
    local->waiting[entry->slot] = entry;
    uv_poll_start(&entry->poll, UV_READABLE | UV_DISCONNECT, on_key);
}

qenc_status qenc_local_socket_serve(qenc_local_socket *local, uv_loop_t *loop, qenc_engine *engine,
                                    gid_t group, qenc_error *error) {
    const char *path = local->descriptor_address.sun_path;
    local->listen_fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (local->listen_fd < 0 ||
        bind(local->listen_fd, (struct sockaddr *)&local->descriptor_address,
             sizeof local->descriptor_address) != 0 ||
        listen(local->listen_fd, SOMAXCONN) != 0 ||
        uv_poll_init(loop, &local->poll, local->listen_fd) != 0) {
        return system_error("listen on", path, error);
    }
    local->engine = engine;
    uv_poll_start(&local->poll, UV_READABLE, on_connection);
    return qenc_socket_file_share(path, group, error);
}

void qenc_local_socket_close(qenc_local_socket *local) {
    for (size_t slot = 0; slot < MAX_WAITING; slot++) {
        if (local->waiting[slot]) {
            close(stop_waiting(local->waiting[slot]));
        }
    }
    unlink(local->path.text);
    unlink(local->descriptor_address.sun_path);
    unlink(local->lock_path.text);
    close(local->lock_fd);
    const int listen_fd = local->listen_fd;
    if (local->engine) {
        uv_close((uv_handle_t *)&local->poll, free_handle);
    } else {
        free(local);
    }
    if (listen_fd >= 0) {
        close(listen_fd);
    }
}
