/* A link is one connection to an engine, and all that this process holds through it. It never
 * reconnects: a client makes a new one. Its lock guards every field that changes, here and in its
 * regions and leases, and is never held while a request is started or awaited. */
#ifndef QENC_LINK_H
#define QENC_LINK_H

#include "gpu.h"
#include "operation.h"
#include "qenc.h"
#include "threading.h"

#include <sys/queue.h>

typedef struct qenc_link qenc_link;

/* The engine's memory, mapped when it is first needed. */
typedef struct qenc_region {
    uint64_t id, bytes;
    bool on_gpu, is_classic;
    bool is_own;  /* embedded: already in this process */
    bool dropped; /* by the engine, so it goes with its last lease */
    int fd;
    uint8_t classic_handle[QENC_IPC_HANDLE_BYTES];
    void *base;
    uint64_t lease_count;
    LIST_HEAD(, qenc_lease) exposed_leases;
    LIST_ENTRY(qenc_region) in_link;
} qenc_region;

/* Memory that the engine holds for this link. */
typedef struct qenc_lease {
    uint64_t id, bytes;
    bool on_gpu;
    qenc_region *region; /* NULL if it cannot be mapped */
    uint64_t offset_bytes;
    qenc_tensor *exposed_as; /* set once the program has had its address */
    qenc_fence fence;
    uint64_t idle_since_ns;
    LIST_ENTRY(qenc_lease) in_region;
    TAILQ_ENTRY(qenc_lease) in_queue; /* of releases, or of spare staging */
} qenc_lease;

typedef TAILQ_HEAD(qenc_lease_queue, qenc_lease) qenc_lease_queue;

struct qenc_link {
    atomic_uint references;
    qenc_channel *channel;
    char *url;
    qenc_client_options defaults; /* the client's, without its strings */
    bool is_embedded, is_gpu, may_spin;
    bool can_map; /* embedded, or with a descriptor socket */
    uint8_t gpu_uuid[QENC_UUID_BYTES];
    uint64_t quota_bytes, silence_limit_ns;
    int notice_fd, wake_fd;
    pthread_t keeper;
    bool has_keeper;
    LIST_ENTRY(qenc_link) in_process;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    atomic_bool dead;
    atomic_bool looking; /* a thread has the channel's `look` */
    bool closed_by_client, stopping, keeper_asleep;
    qenc_gpu *gpu; /* once a tensor has been mapped */
    uint64_t last_request_id, heard_ns;
    unsigned requests_in_flight, releases_in_flight;
    LIST_HEAD(, qenc_region) regions;
    qenc_lease_queue releases, spare_staging;
    LIST_HEAD(, qenc_rpc) abandoned;
};

/* How long a caller will wait, over all the steps of one call. */
typedef struct qenc_patience {
    uint32_t timeout_ms;
    uint64_t deadline_ns;
    bool (*should_stop)(void *context);
    void *should_stop_context;
    uint64_t asked_ns;      /* when should_stop last was */
    uint64_t busy_since_ns; /* of the first refusal */
    unsigned refusals;
    bool made_room;
    bool tries_once; /* for what the call can do without */
} qenc_patience;

static inline qenc_patience qenc_patience_of(uint32_t timeout_ms) {
    const uint64_t now_ns = qenc_now_ns();
    return (qenc_patience){.timeout_ms = timeout_ms,
                           .deadline_ns = qenc_deadline_ns(now_ns, timeout_ms),
                           .asked_ns = now_ns};
}

/* The client's, with its timeout if `timeout_ms` is 0. */
static inline qenc_patience qenc_patience_from(const qenc_client_options *defaults,
                                               uint32_t timeout_ms) {
    qenc_patience patience = qenc_patience_of(timeout_ms ? timeout_ms : defaults->timeout_ms);
    patience.should_stop = defaults->should_stop;
    patience.should_stop_context = defaults->should_stop_context;
    return patience;
}

/* link.c. *absent tells that no daemon which this user may reach listens at the URL. */
qenc_status qenc_link_open(const char *url, const qenc_client_options *options,
                           uint64_t deadline_ns, qenc_link **link, bool *absent, qenc_error *error);
qenc_link *qenc_link_retain(qenc_link *link);
void qenc_link_release(qenc_link *link);
/* Ends the connection and drops the client's reference. */
void qenc_link_close(qenc_link *link);
void qenc_link_mark_dead(void *link);
#define qenc_link_gone(link, error)                                                                \
    qenc_fail(error, QENC_UNAVAILABLE,                                                             \
              "the connection to %s has ended: the daemon went away or the client was closed",     \
              (link)->url)

/* client.c. A reference to a live link, made anew if the last one has died. It
 * starts `patience`, with the client's timeout if `timeout_ms` is 0, and connects within that. */
qenc_status qenc_client_link(qenc_client *client, uint32_t timeout_ms, qenc_patience *patience,
                             qenc_link **link, qenc_error *error);

/* fork.c. Links are registered so that a forked child can let go of their sockets. */
qenc_status qenc_fork_check(qenc_error *error);
void qenc_fork_register(qenc_link *link);
void qenc_fork_unregister(qenc_link *link);

/* keeper.c. Each link's own thread: it sends the releases that no request has carried, follows
 * the descriptor socket, pings a remote daemon and clears up after abandoned requests. */
qenc_status qenc_keeper_start(qenc_link *link, qenc_error *error);
void qenc_keeper_stop(qenc_link *link);
void qenc_keeper_wake(qenc_link *link); /* with the lock held */

/* region.c, with the lock held. */
void qenc_regions_follow_notices(qenc_link *link);
qenc_status qenc_region_adopt(qenc_link *link, const Qenc__V1__Tensor *message,
                              qenc_region **region, qenc_error *error);
void qenc_region_release(qenc_link *link, qenc_region *region);
void qenc_regions_drop_all(qenc_link *link);
qenc_status qenc_region_map(qenc_link *link, qenc_region *region, qenc_error *error);

/* lease.c. Unless noted, without the lock. */

qenc_status qenc_reply_layout(const Qenc__V1__Tensor *message, qenc_view *layout,
                              qenc_error *error);
/* Takes over the lease that a reply describes. If that fails, the lease stays until the end. */
qenc_status qenc_lease_adopt(qenc_link *link, const Qenc__V1__Tensor *message, qenc_view *layout,
                             qenc_lease **lease, qenc_error *error);
/* With a `tensor`, the program is about to get the address. */
qenc_status qenc_lease_map(qenc_link *link, qenc_lease *lease, qenc_tensor *tensor, void **data,
                           qenc_error *error);
void qenc_lease_release(qenc_link *link, qenc_lease *lease);
/* With the lock held: frees the releases whose fences have passed, and gives their ids. */
size_t qenc_leases_take_ready(qenc_link *link, uint64_t *ids, size_t room);
/* With the lock held: whether that would give any. */
bool qenc_leases_have_ready(qenc_link *link);
/* With the lock held: turns spare staging that has been idle since then into releases. */
void qenc_leases_expire_staging(qenc_link *link, uint64_t idle_before_ns);
/* Frees what is left once no other thread is, after waiting for the GPU work that may use it. */
void qenc_leases_destroy(qenc_link *link);

/* A buffer for input, reused from call to call. Give it back when the engine is done with it. */
qenc_status qenc_staging_take(qenc_link *link, bool on_gpu, uint64_t bytes, qenc_patience *patience,
                              qenc_lease **lease, qenc_error *error);
void qenc_staging_give_back(qenc_link *link, qenc_lease *lease);

#endif
