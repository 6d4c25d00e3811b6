/* The engine's own state. Its one lock guards every field that changes; it may be held while
 * taking the pool's lock, and never while waiting for the device. */
#ifndef QENC_STATE_H
#define QENC_STATE_H

#include "engine.h"
#include "metrics.h"
#include "scheduler.h"

#define QENC_MAX_LEASES (1U << 20)
#define QENC_MAX_DATASETS 256
#define QENC_MAX_NAME_BYTES 128

/* A tensor that the engine holds. A copy of this struct has its own reference to the block. */
typedef struct qenc_held {
    qenc_block *block;
    qenc_view view;
    bool big_order;
    bool is_dataset; /* shared between clients, so read-only and never mapped */
} qenc_held;

/* Which request made a lease, so that the same request sent again finds it. */
typedef struct qenc_origin {
    uint64_t request_id, request_hash;
    int result;
} qenc_origin;

typedef struct qenc_lease {
    uint64_t id; /* 0 for a free slot */
    uint32_t next_free;
    qenc_held held;
    qenc_origin origin;
} qenc_lease;

struct qenc_tenant {
    qenc_chore farewell; /* first, so that the chore is the tenant */
    qenc_engine *engine;
    qenc_peer peer;
    uint64_t id;
    uint8_t descriptor_key[QENC_DESCRIPTOR_KEY_BYTES];
    int process_fd; /* a pidfd, or -1 */
    qenc_account account;
    qenc_share share;
    atomic_bool gone, wants_mailbox;

    uint64_t references; /* the connection's, and one for each request */
    bool over_capacity, authenticated, has_descriptor_socket;
    uint64_t connected_ns, heard_ns;
    uint64_t highest_request_id;
    uint32_t operations_in_flight;
    LIST_HEAD(, qenc_request) requests;
    /* The last ids that a Cancel did not find. It may have overtaken them on their way here. */
    uint64_t missed_cancels[QENC_MAX_REQUESTS_IN_FLIGHT], missed_cancel_count;

    qenc_lease *leases;
    uint32_t lease_slots, lease_count, first_free_lease;
    LIST_ENTRY(qenc_tenant) in_engine;
};

typedef struct qenc_dataset {
    char name[QENC_MAX_NAME_BYTES + 1];
    qenc_held held;
    TAILQ_ENTRY(qenc_dataset) in_shelf;
} qenc_dataset;

/* One user's data sets. It lasts as long as the engine. */
typedef struct qenc_shelf {
    char user[QENC_USER_BYTES];
    qenc_account account;
    uint32_t count;
    TAILQ_HEAD(, qenc_dataset) datasets;
    SLIST_ENTRY(qenc_shelf) in_engine;
} qenc_shelf;

struct qenc_engine {
    qenc_backend *backend;
    qenc_engine_hooks hooks;
    qenc_pool pool;
    qenc_scheduler *scheduler;
    uint64_t epoch, started_ns;
    uint64_t max_clients, client_timeout_ms;
    char *tokens; /* the token file's text, or NULL */
    atomic_bool draining, cancelling;

    pthread_mutex_t lock;
    uint64_t last_tenant_id, last_lease_serial;
    uint64_t client_count, lease_count, dataset_count;
    uint64_t operations_in_flight, payload_bytes_in_flight;
    qenc_counters counters;
    LIST_HEAD(, qenc_tenant) tenants;
    SLIST_HEAD(, qenc_shelf) shelves;
};

/* tenant.c. Called without the lock. The last release gives the tenant's memory back. */
void qenc_tenant_release(qenc_tenant *tenant);
qenc_status qenc_tenant_authenticate(qenc_tenant *tenant, const char *token, qenc_error *error);
/* The memory that this tenant can map, where it can map any. */
qenc_memory_kind qenc_tenant_memory_kind(qenc_tenant *tenant, qenc_space space);
/* With the lock held: whether it has one of max-clients' places. */
bool qenc_tenant_is_counted(const qenc_tenant *tenant);
/* With the lock held: fails for a tenant that came past max-clients. */
qenc_status qenc_tenant_check_place(const qenc_tenant *tenant, qenc_error *error);

/* lease.c. Called with the lock held. A lease is valid until the lock is dropped. */
qenc_status qenc_lease_add(qenc_tenant *tenant, const qenc_held *held, qenc_origin origin,
                           uint64_t *id, qenc_error *error);
qenc_lease *qenc_lease_find(const qenc_tenant *tenant, uint64_t id);
void qenc_lease_end(qenc_tenant *tenant, qenc_lease *lease);
void qenc_lease_end_all(qenc_tenant *tenant);
qenc_status qenc_lease_missing(const char *field, uint64_t id, qenc_error *error);

/* dataset.c. Called with the lock held. */
qenc_status qenc_shelf_find(qenc_tenant *tenant, qenc_shelf **shelf, qenc_error *error);
qenc_status qenc_dataset_check_new(const qenc_shelf *shelf, const char *name, qenc_error *error);
qenc_status qenc_dataset_add(qenc_engine *engine, qenc_shelf *shelf, const char *name,
                             const qenc_held *held, qenc_error *error);
qenc_status qenc_dataset_find(const qenc_shelf *shelf, const char *name, qenc_dataset **dataset,
                              qenc_error *error);
void qenc_dataset_remove(qenc_engine *engine, qenc_shelf *shelf, qenc_dataset *dataset);
/* Once no other thread is left. */
void qenc_shelf_destroy_all(qenc_engine *engine);

#endif
