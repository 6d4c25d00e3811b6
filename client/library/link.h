/* A link is one connection to an engine, and all that this process holds through it. It never
 * reconnects: a client makes a new one. Its lock guards every field that changes, here and in its
 * regions and leases, and is never held while a request is started or awaited.
 *
 * This is the state that the layers above share. connection.h opens and closes a link. */
#ifndef QENC_LINK_H
#define QENC_LINK_H

#include "gpu.h"
#include "operation.h"
#include "qenc.h"
#include "threading.h"

#include <sys/queue.h>

typedef struct qenc_link qenc_link;

typedef TAILQ_HEAD(qenc_held_lease_queue, qenc_held_lease) qenc_held_lease_queue;

struct qenc_link {
    atomic_uint references;
    qenc_channel *channel;
    char *url;
    qenc_client_options defaults; /* the client's, without its strings */
    bool is_embedded, is_ipc, is_gpu, may_spin;
    bool can_map;         /* embedded, or with a descriptor socket */
    bool has_private_gpu; /* in place of is_gpu, if the daemon cannot share its GPU's memory */
    uint8_t gpu_uuid[QENC_UUID_BYTES];
    char *unused_gpu; /* why the engine took the CPU though it has a GPU, or NULL */
    int revision;     /* of the engine's protocol */
    uint64_t quota_bytes, host_quota_bytes, silence_limit_ns;
    int notice_fd, wake_fd;
    pthread_t keeper;
    bool has_keeper;
    LIST_ENTRY(qenc_link) in_process;
    bool is_held_for_fork; /* the forking thread got the lock */
    void (*let_go_in_child)(qenc_link *link);

    pthread_mutex_t lock;
    pthread_cond_t changed;
    atomic_bool dead, knows_of_detour;
    atomic_bool looking; /* a thread has the channel's `look` */
    _Atomic uint64_t sent_definitions[512];
    bool closed_by_client, stopping, keeper_asleep;
    qenc_gpu *gpu; /* once a tensor has been mapped */
    uint64_t last_request_id, heard_ns;
    unsigned requests_in_flight, releases_in_flight;
    LIST_HEAD(, qenc_mapped_region) regions;
    qenc_held_lease_queue releases, spare_staging;
    qenc_held_lease_queue inherited; /* released here, but a forked child may still read them */
    uint64_t forks_ended;            /* qenc_forks_ended, when those were last gone through */
    LIST_HEAD(, qenc_rpc) submitted; /* operations from qenc_submit that have not ended */
    LIST_HEAD(, qenc_rpc) abandoned;
};

/* With the lock held: has the link's own thread look for work. */
void qenc_link_wake_keeper(qenc_link *link);

/* From any thread, with or without the lock. It takes a void pointer so as to be a callback. */
void qenc_link_mark_dead(void *link);

/* Calls the program's on_warning, if it has one. Not with a lock held. */
void qenc_link_warn(const qenc_link *link, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#define qenc_link_gone(link, error)                                                                \
    qenc_fail(error, QENC_UNAVAILABLE,                                                             \
              "the connection to %s has ended: the daemon went away or the client was closed",     \
              (link)->url)

#endif
