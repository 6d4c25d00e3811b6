/* A client's life: connecting, proving who it is, being watched, and going. */
#include "state.h"

#include "clock.h"
#include "log.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A connection past max-clients is kept just long enough to be told why. */
#define SPARE_CONNECTIONS 64
#define SPARE_CONNECTION_NS (2 * QENC_NS_PER_S)
#define AUTHENTICATE_NS (10 * QENC_NS_PER_S)

bool qenc_tenant_is_counted(const qenc_tenant *tenant) {
    return tenant->authenticated && !tenant->over_capacity &&
           tenant->peer.kind != QENC_PEER_SELF_TEST;
}

/* With the lock held. A peer takes a client's place only once it has shown who it is. */
static void seat(qenc_tenant *tenant) {
    qenc_engine *engine = tenant->engine;
    tenant->over_capacity =
        qenc_tenant_is_counted(tenant) && engine->client_count >= engine->max_clients;
    engine->counters.connections_refused += tenant->over_capacity;
    engine->client_count += qenc_tenant_is_counted(tenant);
}

/* Those that have no place are bounded too: the ones to be refused, and the ones with no token. */
static bool has_room(const qenc_engine *engine, const qenc_tenant *newcomer) {
    if (newcomer->authenticated && !newcomer->over_capacity) {
        return true;
    }
    uint64_t alike = 0;
    const qenc_tenant *tenant = NULL;
    LIST_FOREACH(tenant, &engine->tenants, in_engine) {
        alike += newcomer->over_capacity ? tenant->over_capacity : !tenant->authenticated;
    }
    return alike < SPARE_CONNECTIONS + (newcomer->over_capacity ? 0 : engine->max_clients);
}

qenc_tenant *qenc_engine_connect(qenc_engine *engine, const qenc_peer *peer) {
    qenc_tenant *tenant = calloc(1, sizeof *tenant);
    if (!tenant || getrandom(tenant->descriptor_key, QENC_DESCRIPTOR_KEY_BYTES, 0) < 0) {
        free(tenant);
        return NULL;
    }
    tenant->engine = engine;
    tenant->peer = *peer;
    tenant->references = 1;
    tenant->authenticated = peer->kind != QENC_PEER_REMOTE || !engine->tokens;
    tenant->connected_ns = tenant->heard_ns = qenc_now_ns();
    qenc_account_open(&tenant->account, &engine->pool);

    pthread_mutex_lock(&engine->lock);
    seat(tenant);
    if (!has_room(engine, tenant)) {
        pthread_mutex_unlock(&engine->lock);
        free(tenant);
        return NULL;
    }
    /* A forked child can keep a dead client's socket open, so watch the process too. */
    tenant->process_fd = peer->kind == QENC_PEER_LOCAL && peer->pid > 0
                             ? (int)syscall(SYS_pidfd_open, peer->pid, 0)
                             : -1;
    tenant->id = ++engine->last_tenant_id;
    LIST_INSERT_HEAD(&engine->tenants, tenant, in_engine);
    pthread_mutex_unlock(&engine->lock);
    qenc_log(QENC_LOG_DEBUG, &(qenc_log_subject){.client = tenant->id}, "connected: %s, pid %d",
             peer->user, peer->pid);
    return tenant;
}

void qenc_tenant_release(qenc_tenant *tenant) {
    qenc_engine *engine = tenant->engine;
    pthread_mutex_lock(&engine->lock);
    const bool last = --tenant->references == 0;
    if (last) {
        qenc_lease_end_all(tenant);
    }
    pthread_mutex_unlock(&engine->lock);
    if (!last) {
        return;
    }
    qenc_account_close(&tenant->account);
    if (tenant->process_fd >= 0) {
        close(tenant->process_fd);
    }
    qenc_log(QENC_LOG_DEBUG, &(qenc_log_subject){.client = tenant->id}, "gone");
    free(tenant);
}

/* A kernel cannot be interrupted, so what no request is using goes back without waiting for one. */
static void say_farewell(qenc_chore *chore) {
    qenc_tenant *tenant = (qenc_tenant *)chore;
    pthread_mutex_lock(&tenant->engine->lock);
    qenc_lease_end_all(tenant);
    pthread_mutex_unlock(&tenant->engine->lock);
    qenc_account_trim(&tenant->account);
    qenc_tenant_release(tenant);
}

void qenc_engine_disconnect(qenc_tenant *tenant) {
    qenc_engine *engine = tenant->engine;
    atomic_store(&tenant->gone, true);
    pthread_mutex_lock(&engine->lock);
    LIST_REMOVE(tenant, in_engine);
    engine->client_count -= qenc_tenant_is_counted(tenant);
    pthread_mutex_unlock(&engine->lock);
    qenc_scheduler_recheck(engine->scheduler);
    tenant->farewell.run = say_farewell;
    qenc_scheduler_post(engine->scheduler, &tenant->farewell);
}

/* Takes as long wherever the two differ. */
static bool secrets_equal(const void *a, size_t a_bytes, const void *b, size_t b_bytes) {
    unsigned difference = a_bytes != b_bytes;
    for (size_t i = 0; i < QENC_MIN(a_bytes, b_bytes); i++) {
        difference |= ((const volatile uint8_t *)a)[i] ^ ((const uint8_t *)b)[i];
    }
    return difference == 0;
}

qenc_status qenc_tenant_authenticate(qenc_tenant *tenant, const char *token, qenc_error *error) {
    static const char blank[] = " \t\r\n";
    const char *at = tenant->peer.kind == QENC_PEER_REMOTE ? tenant->engine->tokens : NULL;
    if (!at) {
        return QENC_OK;
    }
    int match = 0;
    for (int number = 1; *(at += strspn(at, blank)); number++) {
        const size_t length = strcspn(at, blank);
        match = secrets_equal(at, length, token, strlen(token)) ? number : match;
        at += length;
    }
    if (!match) {
        return qenc_fail(error, QENC_UNAUTHENTICATED,
                         "the token is %s; set QENC_TOKEN_FILE to a file that holds one of the "
                         "daemon's tokens",
                         *token ? "wrong" : "missing");
    }
    pthread_mutex_lock(&tenant->engine->lock);
    if (!tenant->authenticated && !atomic_load(&tenant->gone)) {
        snprintf(tenant->peer.user, sizeof tenant->peer.user, "token:%d", match);
        tenant->authenticated = true;
        seat(tenant);
    }
    const qenc_status status = qenc_tenant_check_place(tenant, error);
    pthread_mutex_unlock(&tenant->engine->lock);
    return status;
}

qenc_status qenc_tenant_check_place(const qenc_tenant *tenant, qenc_error *error) {
    return tenant->over_capacity
               ? qenc_fail(error, QENC_UNAVAILABLE,
                           "the daemon has %" PRIu64 " clients, which is its max-clients",
                           tenant->engine->max_clients)
               : QENC_OK;
}

/* With the lock held. */
static qenc_tenant *find_unattached(const qenc_engine *engine, const uint8_t *key, uint32_t uid) {
    qenc_tenant *tenant = NULL;
    LIST_FOREACH(tenant, &engine->tenants, in_engine) {
        if (tenant->peer.kind == QENC_PEER_LOCAL && tenant->peer.uid == uid &&
            !tenant->has_descriptor_socket &&
            secrets_equal(key, QENC_DESCRIPTOR_KEY_BYTES, tenant->descriptor_key,
                          QENC_DESCRIPTOR_KEY_BYTES)) {
            break;
        }
    }
    return tenant;
}

bool qenc_engine_attach(qenc_engine *engine, const uint8_t *key, uint32_t uid, int socket) {
    int mailbox_fd = -1;
    pthread_mutex_lock(&engine->lock);
    qenc_tenant *tenant = find_unattached(engine, key, uid);
    if (tenant && atomic_load(&tenant->wants_mailbox)) {
        const uint32_t connection = tenant->peer.connection;
        pthread_mutex_unlock(&engine->lock);
        mailbox_fd = engine->hooks.open_mailbox(engine->hooks.context, connection);
        pthread_mutex_lock(&engine->lock);
        tenant = find_unattached(engine, key, uid); /* it may have gone meanwhile */
    }
    if (tenant) {
        qenc_account_attach(&tenant->account, socket);
        tenant->has_descriptor_socket = true;
        qenc_notice_send(socket, (qenc_notice){QENC_NOTICE_ATTACHED, 0}, mailbox_fd);
    }
    pthread_mutex_unlock(&engine->lock);
    if (mailbox_fd >= 0) {
        close(mailbox_fd);
    }
    return tenant != NULL;
}

qenc_memory_kind qenc_tenant_memory_kind(qenc_tenant *tenant, qenc_space space) {
    pthread_mutex_lock(&tenant->engine->lock);
    const bool shared = tenant->has_descriptor_socket;
    pthread_mutex_unlock(&tenant->engine->lock);
    if (space == QENC_SPACE_HOST) {
        return shared ? QENC_MEMORY_HOST_SHARED : QENC_MEMORY_HOST;
    }
    return shared ? QENC_MEMORY_DEVICE_SHARED : QENC_MEMORY_DEVICE;
}

static const char *reason_to_hang_up(const qenc_tenant *tenant, uint64_t now_ns) {
    const uint64_t age_ns = now_ns - tenant->connected_ns;
    if (tenant->over_capacity && age_ns > SPARE_CONNECTION_NS) {
        return "max-clients is reached";
    }
    if (!tenant->authenticated && age_ns > AUTHENTICATE_NS) {
        return "it gave no token";
    }
    if (tenant->peer.kind == QENC_PEER_REMOTE && LIST_EMPTY(&tenant->requests) &&
        now_ns - tenant->heard_ns > tenant->engine->client_timeout_ms * QENC_NS_PER_MS) {
        return "it was silent for client-timeout";
    }
    return NULL;
}

static bool has_died(const qenc_tenant *tenant) {
    struct pollfd signs[] = {{tenant->process_fd, POLLIN, 0},
                             {tenant->account.notice_fd, POLLRDHUP, 0}};
    return poll(signs, QENC_COUNT(signs), 0) > 0;
}

void qenc_engine_watch(qenc_engine *engine) {
    uint32_t doomed[256]; /* any more wait for the next call */
    size_t count = 0;
    pthread_mutex_lock(&engine->lock);
    const uint64_t now_ns = qenc_now_ns();
    for (qenc_tenant *tenant = LIST_FIRST(&engine->tenants); tenant && count < QENC_COUNT(doomed);
         tenant = LIST_NEXT(tenant, in_engine)) {
        const char *reason = reason_to_hang_up(tenant, now_ns);
        if (reason) {
            qenc_log(QENC_LOG_INFO, &(qenc_log_subject){.client = tenant->id}, "dropped: %s",
                     reason);
        }
        if (reason || has_died(tenant)) {
            doomed[count++] = tenant->peer.connection;
        }
    }
    pthread_mutex_unlock(&engine->lock);
    for (size_t i = 0; i < count; i++) {
        engine->hooks.hang_up(engine->hooks.context, doomed[i]);
    }
    qenc_scheduler_recheck(engine->scheduler);
}
