/* Sends requests, waits for replies within the caller's patience, and retries when that can help.
 */
#include "rpc.h"

#include "fork.h"

#include <stdlib.h>

#define MAX_RELEASES_PER_REQUEST 1024
#define ASK_TO_STOP_NS (50 * QENC_NS_PER_MS)
/* Most small replies come sooner than a sleeping thread would wake. */
#define SPIN_NS 300000
/* A lone call to a GPU is waited for as CUDA waits for a kernel, since nothing hides the waking.
 * After this long, waking adds about a hundredth. */
#define LONE_GPU_SPIN_NS (30 * QENC_NS_PER_MS)
/* Past this, a thread that spins lets others have its core: the daemon's may need it. */
#define YIELD_AFTER_NS 20000
/* How long a call with no timeout tries while the daemon is busy. */
#define BUSY_LIMIT_NS (10 * QENC_NS_PER_S)
/* How long closing waits for submitted operations. */
#define CLOSING_GRACE_NS (100 * QENC_NS_PER_MS)

static uint64_t next_ask_ns(const qenc_patience *patience) {
    return patience->should_stop ? patience->asked_ns + ASK_TO_STOP_NS : QENC_NEVER;
}

/* With the lock held: waits for a change, or until `until_ns`. */
static qenc_status wait_for_change(qenc_link *link, qenc_patience *patience, uint64_t until_ns,
                                   qenc_error *error) {
    const uint64_t now_ns = qenc_now_ns();
    if (now_ns >= patience->deadline_ns) {
        return qenc_fail(error, QENC_DEADLINE_EXCEEDED, "the timeout of %u ms has passed",
                         patience->timeout_ms);
    }
    const uint64_t ask_ns = next_ask_ns(patience);
    if (now_ns >= ask_ns) {
        patience->asked_ns = now_ns;
        pthread_mutex_unlock(&link->lock);
        const bool stop = patience->should_stop(patience->should_stop_context);
        pthread_mutex_lock(&link->lock);
        return stop ? qenc_fail(error, QENC_CANCELLED, "the call was interrupted") : QENC_OK;
    }
    const struct timespec until =
        qenc_timespec(QENC_MIN(QENC_MIN(until_ns, ask_ns), patience->deadline_ns));
    pthread_cond_timedwait(&link->changed, &link->lock, &until);
    return QENC_OK;
}

static void on_done(qenc_exchange *exchange) {
    qenc_rpc *rpc = (qenc_rpc *)exchange;
    qenc_link *link = rpc->link;
    pthread_mutex_lock(&link->lock);
    link->requests_in_flight--;
    link->releases_in_flight -= rpc->carries_releases;
    if (link->silence_limit_ns) {
        link->heard_ns = qenc_now_ns();
    }
    if (rpc->is_submitted) {
        LIST_REMOVE(rpc, in_submitted);
    }
    if (rpc->is_abandoned) {
        qenc_link_wake_keeper(link);
    }
    atomic_store(&rpc->done, true);
    pthread_cond_broadcast(&link->changed);
    pthread_mutex_unlock(&link->lock);
}

static qenc_status check_header(const Qenc__V1__Request *request, qenc_error *error) {
    const size_t limit = QENC_MAX_HEADER_BYTES - 12 * MAX_RELEASES_PER_REQUEST;
    const size_t bytes = protobuf_c_message_get_packed_size(&request->base);
    return bytes <= limit
               ? QENC_OK
               : qenc_invalid(error, "the options take %zu bytes; the limit is %zu", bytes, limit);
}

qenc_status qenc_rpc_create(qenc_link *link, unsigned method, void *message, size_t payload_bytes,
                            qenc_patience *patience, qenc_rpc **created, qenc_error *error) {
    uint64_t releases[MAX_RELEASES_PER_REQUEST];
    Qenc__V1__Request request = QENC__V1__REQUEST__INIT;
    qenc_request_set_method(&request, method, message);
    qenc_status status = check_header(&request, error);
    pthread_mutex_lock(&link->lock);
    while (status == QENC_OK && patience &&
           link->requests_in_flight >= QENC_MAX_REQUESTS_IN_FLIGHT) {
        status = wait_for_change(link, patience, QENC_NEVER, error);
    }
    if (status != QENC_OK || atomic_load(&link->dead)) {
        pthread_mutex_unlock(&link->lock);
        return status != QENC_OK ? status : qenc_link_gone(link, error);
    }
    request.id = ++link->last_request_id;
    request.timeout_ms = patience ? qenc_left_ms(patience->deadline_ns) : 0;
    request.release = releases;
    request.n_release = qenc_held_leases_take_ready(link, releases, QENC_COUNT(releases));
    const size_t bytes = qenc_frame_head_bytes(&request.base) + payload_bytes;
    qenc_rpc *rpc = malloc(sizeof *rpc + bytes);
    link->requests_in_flight += rpc != NULL;
    link->releases_in_flight += rpc && request.n_release > 0;
    pthread_mutex_unlock(&link->lock);
    if (!rpc) {
        return qenc_no_memory(error);
    }
    *rpc =
        (qenc_rpc){.exchange = {.request = rpc->request, .request_bytes = bytes, .done = on_done},
                   .link = link,
                   .id = request.id,
                   .method = method,
                   .carries_releases = request.n_release > 0};
    rpc->payload = qenc_frame_write_head(&request.base, rpc->request);
    *created = rpc;
    return QENC_OK;
}

void qenc_rpc_start(qenc_rpc *rpc, bool may_block) {
    rpc->link->channel->start(rpc->link->channel, &rpc->exchange, may_block);
}

void qenc_rpc_submit(qenc_rpc *rpc) {
    qenc_link *link = rpc->link;
    pthread_mutex_lock(&link->lock);
    rpc->is_submitted = true;
    LIST_INSERT_HEAD(&link->submitted, rpc, in_submitted);
    pthread_mutex_unlock(&link->lock);
    qenc_rpc_start(rpc, false);
}

/* The engine shares these exchanges, and looks at the flag between steps. */
void qenc_rpc_cancel_submitted(qenc_link *link) {
    const struct timespec until = qenc_timespec(qenc_now_ns() + CLOSING_GRACE_NS);
    pthread_mutex_lock(&link->lock);
    while (!LIST_EMPTY(&link->submitted) &&
           pthread_cond_timedwait(&link->changed, &link->lock, &until) == 0) {
    }
    qenc_rpc *rpc = NULL;
    LIST_FOREACH(rpc, &link->submitted, in_submitted) {
        atomic_store(&rpc->exchange.cancelled, true);
    }
    pthread_mutex_unlock(&link->lock);
}

static void spin(qenc_rpc *rpc, uint64_t deadline_ns) {
    qenc_link *link = rpc->link;
    pthread_mutex_lock(&link->lock);
    const bool is_lone = link->is_gpu && link->can_map && link->requests_in_flight == 1;
    pthread_mutex_unlock(&link->lock);
    const uint64_t began_ns = qenc_now_ns();
    const uint64_t until_ns =
        QENC_MIN(began_ns + (is_lone ? LONE_GPU_SPIN_NS : SPIN_NS), deadline_ns);
    const bool looks = link->channel->look && !atomic_exchange(&link->looking, true);
    for (uint64_t now_ns = began_ns; !atomic_load(&rpc->done) && now_ns < until_ns;
         now_ns = qenc_now_ns()) {
        if (now_ns - began_ns > YIELD_AFTER_NS) {
            sched_yield();
        }
        if (looks) {
            link->channel->look(link->channel, true);
        }
    }
    if (looks) {
        link->channel->look(link->channel, false);
        atomic_store(&link->looking, false);
    }
}

qenc_status qenc_rpc_linger(qenc_rpc *rpc, qenc_patience *patience, uint64_t until_ns,
                            qenc_error *error) {
    qenc_link *link = rpc->link;
    if (link->may_spin && !atomic_load(&rpc->done)) {
        /* Or a call of many quick requests would never be asked whether to stop. */
        spin(rpc, QENC_MIN(patience->deadline_ns, next_ask_ns(patience)));
    }
    qenc_status status = QENC_OK;
    pthread_mutex_lock(&link->lock);
    while (status == QENC_OK && !atomic_load(&rpc->done) && qenc_now_ns() < until_ns) {
        status = wait_for_change(link, patience, until_ns, error);
    }
    pthread_mutex_unlock(&link->lock);
    return status;
}

static qenc_status read_reply(qenc_rpc *rpc, void **message, qenc_error *error) {
    if (!rpc->exchange.reply) {
        qenc_link_mark_dead(rpc->link);
        return qenc_link_gone(rpc->link, error);
    }
    const qenc_status status = qenc_frame_parse(rpc->exchange.reply, rpc->exchange.reply_bytes,
                                                &qenc__v1__reply__descriptor, &rpc->reply, error);
    if (status != QENC_OK) {
        return status;
    }
    const Qenc__V1__Reply *reply = (const Qenc__V1__Reply *)rpc->reply.header;
    if (reply->status != QENC__V1__STATUS__OK) {
        return qenc_fail(error, (qenc_status)reply->status, "%s", reply->message);
    }
    *message = qenc_reply_method(reply);
    return *message && reply->method_case == rpc->method
               ? QENC_OK
               : qenc_fail(error, QENC_INTERNAL, "the reply is to another method");
}

qenc_status qenc_rpc_wait(qenc_rpc *rpc, qenc_patience *patience, void **message,
                          qenc_error *error) {
    qenc_status status = qenc_rpc_linger(rpc, patience, QENC_NEVER, error);
    if (status == QENC_OK) {
        status = read_reply(rpc, message, error);
    }
    /* The engine knows only what was left of the timeout. */
    return status == QENC_DEADLINE_EXCEEDED
               ? qenc_fail(error, QENC_DEADLINE_EXCEEDED, "the timeout of %u ms has passed",
                           patience->timeout_ms)
               : status;
}

qenc_status qenc_rpc_inline_data(const qenc_rpc *rpc, const Qenc__V1__Tensor *message,
                                 qenc_view *layout, const uint8_t **data, qenc_error *error) {
    const qenc_status status = qenc_reply_layout(message, layout, error);
    if (status != QENC_OK) {
        return status;
    }
    const size_t room = rpc->reply.payload_bytes;
    if (message->offset_bytes > room || qenc_view_bytes(layout) > room - message->offset_bytes) {
        return qenc_fail(error, QENC_INTERNAL, "the reply's payload is too short");
    }
    *data = rpc->reply.payload + message->offset_bytes;
    return QENC_OK;
}

/* Of an rpc that has ended. If nobody has read its reply, nobody has its leases either. */
static void destroy(qenc_rpc *rpc) {
    void *message = NULL;
    if (!rpc->reply.header && rpc->exchange.reply && read_reply(rpc, &message, NULL) == QENC_OK) {
        for (int i = 0; i < QENC_RESULT_SLOTS; i++) {
            Qenc__V1__Tensor **result = qenc_reply_result(message, i);
            qenc_view layout;
            qenc_held_lease *lease = NULL;
            if (result && *result && (*result)->id &&
                qenc_held_lease_adopt(rpc->link, *result, &layout, &lease, NULL) == QENC_OK) {
                qenc_held_lease_release(rpc->link, lease);
            }
        }
    }
    for (int i = 0; i < QENC_INPUT_SLOTS; i++) {
        qenc_held_lease_keep_spare(rpc->link, rpc->staging[i]);
    }
    protobuf_c_message_free_unpacked(rpc->reply.header, NULL);
    free(rpc->exchange.reply);
    free(rpc);
}

static void abandon(qenc_rpc *rpc) {
    qenc_link *link = rpc->link;
    pthread_mutex_lock(&link->lock);
    rpc->is_abandoned = true;
    LIST_INSERT_HEAD(&link->abandoned, rpc, in_abandoned);
    if (atomic_load(&rpc->done)) {
        qenc_link_wake_keeper(link);
    }
    pthread_mutex_unlock(&link->lock);
}

void qenc_rpc_post(qenc_link *link, unsigned method, void *message) {
    qenc_rpc *rpc = NULL;
    qenc_rpc_create(link, method, message, 0, NULL, &rpc, NULL);
    if (rpc) {
        qenc_rpc_start(rpc, true);
        abandon(rpc);
    }
}

void qenc_rpc_free(qenc_rpc *rpc) {
    if (!rpc) {
        return;
    }
    if (!atomic_load(&rpc->done)) {
        atomic_store(&rpc->exchange.cancelled, true);
        Qenc__V1__CancelRequest cancel = QENC__V1__CANCEL_REQUEST__INIT;
        cancel.request_id = rpc->id;
        qenc_rpc_post(rpc->link, QENC_METHOD(CANCEL), &cancel);
        if (!rpc->link->is_embedded) {
            abandon(rpc);
            return;
        }
        /* The engine is reading the caller's own memory. */
        qenc_patience endless = qenc_patience_of(0);
        qenc_rpc_linger(rpc, &endless, QENC_NEVER, NULL);
    }
    destroy(rpc);
}

void qenc_rpc_reap_abandoned(qenc_link *link) {
    for (;;) {
        pthread_mutex_lock(&link->lock);
        qenc_rpc *rpc = LIST_FIRST(&link->abandoned);
        while (rpc && !atomic_load(&rpc->done)) {
            rpc = LIST_NEXT(rpc, in_abandoned);
        }
        if (rpc) {
            LIST_REMOVE(rpc, in_abandoned);
        }
        pthread_mutex_unlock(&link->lock);
        if (!rpc) {
            return;
        }
        destroy(rpc);
    }
}

/* With the lock held. */
static bool has_abandoned_writer(qenc_link *link, const qenc_held_lease *lease) {
    qenc_rpc *rpc = LIST_FIRST(&link->abandoned);
    while (rpc && (rpc->overwritten_id != lease->id || atomic_load(&rpc->done))) {
        rpc = LIST_NEXT(rpc, in_abandoned);
    }
    return rpc != NULL;
}

qenc_status qenc_rpc_settle_writes(qenc_link *link, const qenc_held_lease *lease,
                                   qenc_patience *patience, qenc_error *error) {
    qenc_status status = QENC_OK;
    pthread_mutex_lock(&link->lock);
    while (status == QENC_OK && has_abandoned_writer(link, lease)) {
        status = wait_for_change(link, patience, QENC_NEVER, error);
    }
    pthread_mutex_unlock(&link->lock);
    return status;
}

qenc_status qenc_rpc_settle_releases(qenc_link *link, qenc_patience *patience, uint64_t until_ns,
                                     qenc_error *error) {
    qenc_status status = QENC_OK;
    qenc_rpc_reap_abandoned(link);
    qenc_forks_poll();
    pthread_mutex_lock(&link->lock);
    qenc_held_leases_reclaim_inherited(link);
    const uint64_t began_ns = qenc_now_ns();
    for (uint64_t now_ns = began_ns; status == QENC_OK && now_ns < until_ns;
         now_ns = qenc_now_ns()) {
        const qenc_held_lease *oldest = TAILQ_FIRST(&link->releases);
        if ((!oldest || oldest->idle_since_ns > began_ns) && link->releases_in_flight == 0) {
            break;
        }
        status = wait_for_change(link, patience, now_ns + QENC_NS_PER_MS, error);
    }
    pthread_mutex_unlock(&link->lock);
    return status;
}

/* Releases that are on their way, and spare staging, count against the quota until they arrive. */
static bool make_room(qenc_link *link, qenc_patience *patience) {
    if (patience->made_room) {
        return false;
    }
    patience->made_room = true;
    pthread_mutex_lock(&link->lock);
    qenc_held_leases_expire_staging(link, QENC_NEVER);
    pthread_mutex_unlock(&link->lock);
    return true;
}

/* The engine advises releasing tensors, which the program may have done already. */
static void mention_children(qenc_link *link, qenc_error *error) {
    const uint64_t bytes = qenc_held_leases_inherited_bytes(link);
    if (bytes > 0 && error) {
        const qenc_error refusal = *error;
        qenc_error_set(error, QENC_RESOURCE_EXHAUSTED,
                       "%s (%s of released tensors is kept for forked children that still run)",
                       refusal.message, qenc_bytes_text(bytes).text);
    }
}

static bool back_off(qenc_link *link, qenc_patience *patience, qenc_status *status,
                     qenc_error *error) {
    const uint64_t now_ns = qenc_now_ns();
    if (patience->refusals == 0) {
        patience->busy_since_ns = now_ns;
    }
    /* From 1 to 100 ms, spread by the clock so that clients do not come back together. */
    const uint64_t step_ns = QENC_NS_PER_MS << QENC_MIN(patience->refusals, 6);
    const uint64_t until_ns = now_ns + step_ns + now_ns % (step_ns / 2);
    patience->refusals++;
    if (until_ns >= (patience->deadline_ns == QENC_NEVER ? patience->busy_since_ns + BUSY_LIMIT_NS
                                                         : patience->deadline_ns)) {
        return false;
    }
    qenc_status waited = QENC_OK;
    pthread_mutex_lock(&link->lock);
    while (waited == QENC_OK && qenc_now_ns() < until_ns) {
        waited = wait_for_change(link, patience, until_ns, error);
    }
    pthread_mutex_unlock(&link->lock);
    *status = waited == QENC_OK ? *status : waited;
    return waited == QENC_OK;
}

bool qenc_rpc_should_retry(qenc_link *link, qenc_patience *patience, qenc_status *status,
                           qenc_error *error) {
    if (patience->tries_once) {
        return false;
    }
    if (*status == QENC_ABORTED) {
        return back_off(link, patience, status, error);
    }
    if (*status != QENC_RESOURCE_EXHAUSTED) {
        return false;
    }
    if (!make_room(link, patience)) {
        mention_children(link, error);
        return false;
    }
    const qenc_status settled =
        qenc_rpc_settle_releases(link, patience, qenc_now_ns() + BUSY_LIMIT_NS, error);
    *status = settled == QENC_OK ? *status : settled;
    return settled == QENC_OK;
}

qenc_status qenc_rpc_call(qenc_link *link, unsigned method, void *message, qenc_patience *patience,
                          qenc_rpc **rpc, void **reply, qenc_error *error) {
    qenc_status status = QENC_OK;
    *rpc = NULL;
    do {
        qenc_rpc_free(*rpc);
        *rpc = NULL;
        status = qenc_rpc_create(link, method, message, 0, patience, rpc, error);
        if (status == QENC_OK) {
            qenc_rpc_start(*rpc, true);
            status = qenc_rpc_wait(*rpc, patience, reply, error);
        }
    } while (status != QENC_OK && qenc_rpc_should_retry(link, patience, &status, error));
    return status;
}
