/* Each request has an nng context of its own, from its arrival until its reply has been sent. */
#include "transport.h"

#include "clock.h"
#include "ipc_listener.h"
#include "log.h"

#include <arpa/inet.h>
#include <nng/protocol/reqrep0/rep.h>
#include <nng/protocol/reqrep0/req.h>
#include <nng/supplemental/tls/tls.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

/* nng cuts the connection of a larger frame. Up to here, one over the limit gets a message. */
#define MAX_RECEIVE_BYTES (4 * QENC_MAX_PAYLOAD_BYTES)

/* A client that asks and never reads is cut off at either of these. */
#define MAX_UNANSWERED (8 * QENC_MAX_REQUESTS_IN_FLIGHT)
#define MAX_UNSENT_BYTES (2 * QENC_MAX_REQUESTS_IN_FLIGHT * QENC_MAX_PAYLOAD_BYTES)

/* nng calls a reply sent when it starts to write it, and never says when it has finished. So a
 * reply is taken to need this long, and to move at 10 MB/s. */
#define LINGER_NS (50 * QENC_NS_PER_MS)
#define LINGER_NS_PER_BYTE 100

#define RECEIVERS 4
#define CONNECTION_BUCKETS 256

typedef struct connection {
    uint32_t id;
    qenc_tenant *tenant; /* NULL once the pipe has gone */
    uint32_t unanswered;
    uint64_t unsent_bytes;
    uint64_t delivered_by_ns;
    LIST_ENTRY(connection) in_bucket;
} connection;

typedef struct slot {
    qenc_exchange exchange; /* first, so that the exchange is the slot */
    qenc_transport *transport;
    nng_ctx context;
    nng_aio *aio;
    connection *from; /* NULL while it waits for a request */
    nng_msg *request, *reply;
    size_t reply_bytes;
    SLIST_ENTRY(slot) in_all, in_idle;
} slot;

struct qenc_transport {
    qenc_engine *engine;
    uv_loop_t *loop;
    nng_socket socket;

    /* Never held over a call to nng, whose pipe callbacks take it under the socket's lock. */
    pthread_mutex_t lock;
    pthread_cond_t quiet;
    bool closing;
    uint64_t busy_slots, receiving_slots;
    qenc_ipc_listener *ipc_listeners[QENC_MAX_LISTENERS];
    size_t ipc_listener_count;
    LIST_HEAD(, connection) connections[CONNECTION_BUCKETS];
    SLIST_HEAD(, slot) all_slots, idle_slots;
};

static qenc_status nng_error(int result, const char *what, const char *url, qenc_error *error) {
    return result == 0 ? QENC_OK
                       : qenc_fail(error, QENC_FAILED_PRECONDITION, "cannot %s %s: %s", what, url,
                                   nng_strerror(result));
}

static connection *find_connection(qenc_transport *transport, uint32_t id) {
    connection *found = LIST_FIRST(&transport->connections[id % CONNECTION_BUCKETS]);
    while (found && found->id != id) {
        found = LIST_NEXT(found, in_bucket);
    }
    return found;
}

static void name_tls_peer(nng_pipe pipe, qenc_peer *peer) {
    bool verified = false;
    if (nng_pipe_get_bool(pipe, NNG_OPT_TLS_VERIFIED, &verified) != 0 || !verified) {
        return;
    }
    *peer->user = '\0';
#ifdef NNG_OPT_TLS_PEER_CN
    char *name = NULL;
    if (nng_pipe_get_string(pipe, NNG_OPT_TLS_PEER_CN, &name) == 0 && name) {
        snprintf(peer->user, sizeof peer->user, "certificate:%s", name);
        qenc_text_clean(peer->user);
        nng_strfree(name);
    }
#endif
}

static bool identify(nng_pipe pipe, qenc_peer *peer) {
    *peer = (qenc_peer){.user = "anonymous", .connection = (uint32_t)nng_pipe_id(pipe)};
    nng_sockaddr address;
    if (nng_pipe_get_addr(pipe, NNG_OPT_LOCADDR, &address) != 0) {
        return false;
    }
    if (address.s_family == NNG_AF_INPROC) {
        peer->kind = QENC_PEER_SELF_TEST;
        return true;
    }
    if (address.s_family != NNG_AF_IPC) {
        name_tls_peer(pipe, peer);
        return true;
    }
    uint64_t uid = 0;
    uint64_t pid = 0;
    if (nng_pipe_get_uint64(pipe, NNG_OPT_IPC_PEER_UID, &uid) != 0) {
        return false;
    }
    nng_pipe_get_uint64(pipe, NNG_OPT_IPC_PEER_PID, &pid);
    peer->kind = (pid_t)pid == getpid() ? QENC_PEER_SELF_TEST : QENC_PEER_LOCAL;
    peer->uid = (uint32_t)uid;
    peer->pid = (int)pid;
    snprintf(peer->user, sizeof peer->user, "uid:%u", peer->uid);
    return true;
}

static void add_connection(qenc_transport *transport, nng_pipe pipe) {
    qenc_peer peer;
    connection *added = calloc(1, sizeof *added);
    if (!added || !identify(pipe, &peer) ||
        !(added->tenant = qenc_engine_connect(transport->engine, &peer))) {
        free(added);
        nng_pipe_close(pipe);
        return;
    }
    added->id = peer.connection;
    pthread_mutex_lock(&transport->lock);
    LIST_INSERT_HEAD(&transport->connections[added->id % CONNECTION_BUCKETS], added, in_bucket);
    pthread_mutex_unlock(&transport->lock);
}

/* With the lock held. */
static void remove_connection(connection *gone) {
    LIST_REMOVE(gone, in_bucket);
    qenc_engine_disconnect(gone->tenant);
    gone->tenant = NULL;
    if (gone->unanswered == 0) {
        free(gone);
    }
}

static void on_pipe(nng_pipe pipe, nng_pipe_ev event, void *argument) {
    qenc_transport *transport = argument;
    const bool added = event == NNG_PIPE_EV_ADD_PRE;
    if (added) {
        add_connection(transport, pipe);
    }
    const nng_listener listener = nng_pipe_listener(pipe);
    pthread_mutex_lock(&transport->lock);
    connection *found = find_connection(transport, (uint32_t)nng_pipe_id(pipe));
    for (size_t i = 0; found && i < transport->ipc_listener_count; i++) {
        qenc_ipc_listener_count_pipe(transport->ipc_listeners[i], listener, added);
    }
    if (found && !added) {
        remove_connection(found);
    }
    pthread_mutex_unlock(&transport->lock);
}

void qenc_transport_hang_up(uint32_t id) {
    nng_pipe_close((nng_pipe){id});
}

static void on_aio(void *argument);

static slot *new_slot(qenc_transport *transport) {
    slot *made = calloc(1, sizeof *made);
    if (!made || nng_aio_alloc(&made->aio, on_aio, made) != 0) {
        free(made);
        return NULL;
    }
    made->transport = transport;
    const bool opened = nng_ctx_open(&made->context, transport->socket) == 0;
    pthread_mutex_lock(&transport->lock);
    SLIST_INSERT_HEAD(&transport->all_slots, made, in_all);
    pthread_mutex_unlock(&transport->lock);
    return opened ? made : NULL;
}

/* nng sees that a client has died only while a receive is posted, so some always are. */
static void keep_receiving(qenc_transport *transport) {
    pthread_mutex_lock(&transport->lock);
    const bool wanted = !transport->closing && transport->receiving_slots < RECEIVERS;
    slot *next = wanted ? SLIST_FIRST(&transport->idle_slots) : NULL;
    if (next) {
        SLIST_REMOVE_HEAD(&transport->idle_slots, in_idle);
    }
    transport->receiving_slots += wanted;
    pthread_mutex_unlock(&transport->lock);
    if (wanted && (next || (next = new_slot(transport)))) {
        nng_ctx_recv(next->context, next->aio);
    } else if (wanted) {
        pthread_mutex_lock(&transport->lock);
        transport->receiving_slots--;
        pthread_cond_signal(&transport->quiet);
        pthread_mutex_unlock(&transport->lock);
    }
}

static void recycle(slot *used) {
    qenc_transport *transport = used->transport;
    connection *from = used->from;
    used->from = NULL;
    pthread_mutex_lock(&transport->lock);
    from->unsent_bytes -= used->reply_bytes;
    from->delivered_by_ns = qenc_now_ns() + LINGER_NS + LINGER_NS_PER_BYTE * used->reply_bytes;
    if (--from->unanswered == 0 && !from->tenant) {
        free(from);
    }
    used->reply_bytes = 0;
    SLIST_INSERT_HEAD(&transport->idle_slots, used, in_idle);
    transport->busy_slots--;
    pthread_cond_signal(&transport->quiet);
    pthread_mutex_unlock(&transport->lock);
}

static uint8_t *reply_buffer(qenc_exchange *exchange, size_t bytes) {
    slot *busy = (slot *)exchange;
    if (nng_msg_alloc(&busy->reply, bytes) != 0) {
        qenc_log(QENC_LOG_WARNING, NULL, "dropped a client: there is no memory for its reply");
        qenc_transport_hang_up(busy->from->id);
        return NULL;
    }
    return nng_msg_body(busy->reply);
}

static void send_reply(qenc_exchange *exchange) {
    slot *busy = (slot *)exchange;
    nng_msg_free(busy->request);
    if (!busy->reply) {
        recycle(busy);
        return;
    }
    busy->reply_bytes = nng_msg_len(busy->reply);
    pthread_mutex_lock(&busy->transport->lock);
    busy->from->unsent_bytes += busy->reply_bytes;
    pthread_mutex_unlock(&busy->transport->lock);
    nng_aio_set_msg(busy->aio, busy->reply);
    nng_ctx_send(busy->context, busy->aio);
}

static void on_request(slot *receiver) {
    qenc_transport *transport = receiver->transport;
    nng_msg *message = nng_aio_result(receiver->aio) == 0 ? nng_aio_get_msg(receiver->aio) : NULL;
    const uint32_t id = message ? (uint32_t)nng_pipe_id(nng_msg_get_pipe(message)) : 0;
    pthread_mutex_lock(&transport->lock);
    transport->receiving_slots--;
    connection *from = message ? find_connection(transport, id) : NULL;
    const bool flooding =
        from && (from->unanswered >= MAX_UNANSWERED || from->unsent_bytes > MAX_UNSENT_BYTES);
    bool started = false;
    if (from && !flooding) {
        from->unanswered++;
        transport->busy_slots++;
        receiver->from = from;
        receiver->request = message;
        receiver->reply = NULL;
        receiver->exchange = (qenc_exchange){nng_msg_body(message), nng_msg_len(message), false,
                                             reply_buffer, send_reply};
        /* Under the lock, so that the tenant cannot be disconnected meanwhile. */
        started = qenc_engine_start(from->tenant, &receiver->exchange, false);
    } else {
        SLIST_INSERT_HEAD(&transport->idle_slots, receiver, in_idle);
    }
    pthread_mutex_unlock(&transport->lock);
    if (flooding) {
        qenc_log(QENC_LOG_WARNING, NULL, "dropped a client that does not read its replies");
        qenc_transport_hang_up(id);
    }
    if (from && !flooding && !started) {
        send_reply(&receiver->exchange);
    } else if (!started && message) {
        nng_msg_free(message);
    }
    keep_receiving(transport);
}

static void on_aio(void *argument) {
    slot *ready = argument;
    if (!ready->from) {
        on_request(ready);
        return;
    }
    if (nng_aio_result(ready->aio) != 0) {
        nng_msg_free(ready->reply);
    }
    recycle(ready);
}

uint64_t qenc_transport_idle_at_ns(qenc_transport *transport) {
    pthread_mutex_lock(&transport->lock);
    uint64_t at_ns = transport->busy_slots == 0 ? 0 : QENC_NEVER;
    for (size_t bucket = 0; bucket < CONNECTION_BUCKETS; bucket++) {
        const connection *each = NULL;
        LIST_FOREACH(each, &transport->connections[bucket], in_bucket) {
            at_ns = QENC_MAX(at_ns, each->delivered_by_ns);
        }
    }
    pthread_mutex_unlock(&transport->lock);
    return at_ns;
}

qenc_status qenc_transport_open(qenc_engine *engine, uv_loop_t *loop, qenc_transport **opened,
                                qenc_error *error) {
    qenc_transport *transport = malloc(sizeof *transport);
    if (!transport) {
        return qenc_no_memory(error);
    }
    *transport = (qenc_transport){.engine = engine,
                                  .loop = loop,
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .quiet = PTHREAD_COND_INITIALIZER};
    const qenc_status status = nng_error(nng_rep0_open(&transport->socket), "open", "nng", error);
    if (status != QENC_OK) {
        free(transport);
        return status;
    }
    nng_socket_set_size(transport->socket, NNG_OPT_RECVMAXSZ, MAX_RECEIVE_BYTES);
    nng_pipe_notify(transport->socket, NNG_PIPE_EV_ADD_PRE, on_pipe, transport);
    nng_pipe_notify(transport->socket, NNG_PIPE_EV_REM_POST, on_pipe, transport);
    for (int i = 0; i < RECEIVERS; i++) {
        keep_receiving(transport);
    }
    *opened = transport;
    return QENC_OK;
}

void qenc_transport_close(qenc_transport *transport) {
    pthread_mutex_lock(&transport->lock);
    transport->closing = true;
    const size_t listener_count = transport->ipc_listener_count;
    transport->ipc_listener_count = 0;
    pthread_mutex_unlock(&transport->lock);
    for (size_t i = 0; i < listener_count; i++) {
        qenc_ipc_listener_stop(transport->ipc_listeners[i]);
    }
    nng_close(transport->socket);

    pthread_mutex_lock(&transport->lock);
    for (size_t bucket = 0; bucket < CONNECTION_BUCKETS; bucket++) {
        for (connection *left = LIST_FIRST(&transport->connections[bucket]), *next; left;
             left = next) {
            next = LIST_NEXT(left, in_bucket);
            remove_connection(left);
        }
    }
    while (transport->busy_slots > 0) {
        pthread_cond_wait(&transport->quiet, &transport->lock);
    }
    slot *first = SLIST_FIRST(&transport->all_slots);
    pthread_mutex_unlock(&transport->lock);
    /* A callback that is still running may add one more slot, so stop them all first. */
    for (slot *each = first; each; each = SLIST_NEXT(each, in_all)) {
        nng_aio_stop(each->aio);
    }
    for (slot *each = SLIST_FIRST(&transport->all_slots), *next; each; each = next) {
        next = SLIST_NEXT(each, in_all);
        nng_aio_free(each->aio);
        free(each);
    }
    free(transport);
}

static bool is_loopback(const char *host) {
    struct in_addr v4;
    struct in6_addr v6;
    return strcmp(host, "localhost") == 0 ||
           (inet_pton(AF_INET, host, &v4) == 1 && ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET) ||
           (inet_pton(AF_INET6, host, &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6));
}

static qenc_status check_url(const char *text, const qenc_config *config, qenc_error *error) {
    nng_url *url = NULL;
    const bool parsed = nng_url_parse(&url, text) == 0;
    const bool tls = parsed && strcmp(url->u_scheme, "tls+tcp") == 0;
    qenc_status status = QENC_OK;
    if (!parsed || (!tls && strcmp(url->u_scheme, "tcp") != 0) || !*url->u_port) {
        status = qenc_invalid(
            error,
            "listen is \"%s\"; it must be ipc://PATH, tcp://HOST:PORT or tls+tcp://HOST:PORT",
            text);
    } else if (tls && !config->tls_cert_file) {
        status = qenc_invalid(error, "listen is %s, which needs --tls-cert-file", text);
    } else if (!is_loopback(url->u_hostname) && !config->token_file && !config->insecure &&
               !(tls && config->tls_client_ca_file)) {
        status = qenc_invalid(error,
                              "listen is %s, which reaches beyond loopback; give --token-file, or "
                              "tls+tcp:// with --tls-client-ca-file, or accept the risk with "
                              "--insecure",
                              text);
    }
    if (parsed) {
        nng_url_free(url);
    }
    return status;
}

qenc_status qenc_transport_check_config(const qenc_config *config, qenc_error *error) {
    qenc_status status = QENC_OK;
    for (size_t i = 0; status == QENC_OK && i < config->listen.count; i++) {
        const char *url = config->listen.items[i];
        status = qenc_ipc_path(url) ? QENC_OK : check_url(url, config, error);
    }
    return status;
}

static qenc_status set_up_tls(nng_listener listener, const qenc_config *config, qenc_error *error) {
    const char *authority = config->tls_client_ca_file;
    nng_tls_config *tls = NULL;
    qenc_status status =
        nng_error(nng_tls_config_alloc(&tls, NNG_TLS_MODE_SERVER), "use", "TLS", error);
    if (status != QENC_OK) {
        return status;
    }
    status = nng_error(nng_tls_config_cert_key_file(tls, config->tls_cert_file, NULL),
                       "load tls-cert-file", config->tls_cert_file, error);
    if (status == QENC_OK && authority) {
        status = nng_error(nng_tls_config_ca_file(tls, authority), "load tls-client-ca-file",
                           authority, error);
    }
    if (status == QENC_OK) {
        const int result = nng_tls_config_auth_mode(tls, authority ? NNG_TLS_AUTH_MODE_REQUIRED
                                                                   : NNG_TLS_AUTH_MODE_NONE);
        status =
            nng_error(result ? result : nng_listener_set_ptr(listener, NNG_OPT_TLS_CONFIG, tls),
                      "use", "TLS", error);
    }
    nng_tls_config_free(tls);
    return status;
}

qenc_status qenc_transport_listen(qenc_transport *transport, const char *url,
                                  const qenc_config *config, gid_t group, qenc_error *error) {
    if (qenc_ipc_path(url)) {
        qenc_ipc_listener *made =
            qenc_ipc_listener_create(transport->socket, transport->loop, qenc_ipc_path(url), group);
        if (!made) {
            return qenc_no_memory(error);
        }
        pthread_mutex_lock(&transport->lock);
        transport->ipc_listeners[transport->ipc_listener_count++] = made;
        pthread_mutex_unlock(&transport->lock);
        return qenc_ipc_listener_start(made, error);
    }
    nng_listener listener;
    qenc_status status =
        nng_error(nng_listener_create(&listener, transport->socket, url), "listen on", url, error);
    if (status == QENC_OK && strncmp(url, "tls+", 4) == 0) {
        status = set_up_tls(listener, config, error);
    }
    return status == QENC_OK ? nng_error(nng_listener_start(listener, 0), "listen on", url, error)
                             : status;
}

qenc_status qenc_transport_self_test(const char *url, int timeout_ms, qenc_error *error) {
    nng_socket socket = NNG_SOCKET_INITIALIZER;
    nng_msg *reply = NULL;
    size_t bytes = 0;
    uint8_t *request = qenc_self_test_request(&bytes);
    int result = request ? nng_req0_open(&socket) : NNG_ENOMEM;
    if (result == 0) {
        nng_socket_set_ms(socket, NNG_OPT_SENDTIMEO, timeout_ms);
        nng_socket_set_ms(socket, NNG_OPT_RECVTIMEO, timeout_ms);
        result = nng_dial(socket, url, NULL, NNG_FLAG_NONBLOCK);
    }
    result = result ? result : nng_send(socket, request, bytes, 0);
    result = result ? result : nng_recvmsg(socket, &reply, 0);
    qenc_status status = nng_error(result, "reach", url, error);
    if (status == QENC_OK) {
        status = qenc_self_test_check(nng_msg_body(reply), nng_msg_len(reply), error);
        nng_msg_free(reply);
    }
    nng_close(socket);
    free(request);
    return status;
}
