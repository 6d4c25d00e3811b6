/* A channel on nng's REQ socket, with one context for each request in flight.
 *
 * No request is ever cancelled in nng: a caller that gives up leaves it running, so that a late
 * reply's leases can be released. A receive is posted only once its send is done, since cancelling
 * it earlier, as closing does, can crash nng before 1.6. */
#include "channels.h"

#include "frame.h"
#include "threading.h"

#include <nng/nng.h>
#include <nng/protocol/reqrep0/req.h>
#include <nng/supplemental/tls/tls.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#define MAX_REPLY_BYTES (QENC_MAX_HEADER_BYTES + 2 * QENC_FRAME_ALIGN + QENC_MAX_PAYLOAD_BYTES)

typedef struct slot {
    struct nng_channel *channel;
    nng_ctx context;
    nng_aio *aio;
    qenc_exchange *exchange;
    bool sending;
    SLIST_ENTRY(slot) in_all, in_idle;
} slot;

typedef struct nng_channel {
    qenc_channel base;
    nng_socket socket;
    nng_dialer dialer;
    int dial_result;
    void (*on_closed)(void *);
    void *context;
    pthread_mutex_t lock;
    pthread_cond_t quiet;
    unsigned busy_slots;
    SLIST_HEAD(, slot) all_slots, idle_slots;
} nng_channel;

static void finish(slot *used) {
    nng_channel *channel = used->channel;
    used->exchange->done(used->exchange);
    pthread_mutex_lock(&channel->lock);
    SLIST_INSERT_HEAD(&channel->idle_slots, used, in_idle);
    channel->busy_slots--;
    pthread_cond_signal(&channel->quiet);
    pthread_mutex_unlock(&channel->lock);
}

static void on_aio(void *argument) {
    slot *busy = argument;
    const bool succeeded = nng_aio_result(busy->aio) == 0;
    if (busy->sending && succeeded) {
        busy->sending = false;
        nng_ctx_recv(busy->context, busy->aio);
        return;
    }
    /* What is left is the request of a failed send, or the reply. */
    nng_msg *message = busy->sending || succeeded ? nng_aio_get_msg(busy->aio) : NULL;
    uint8_t *reply =
        succeeded ? busy->exchange->reply_buffer(busy->exchange, nng_msg_len(message)) : NULL;
    if (reply) {
        memcpy(reply, nng_msg_body(message), nng_msg_len(message));
    }
    if (message) {
        nng_msg_free(message);
    }
    finish(busy);
}

static slot *take_slot(nng_channel *channel) {
    pthread_mutex_lock(&channel->lock);
    slot *taken = SLIST_FIRST(&channel->idle_slots);
    if (taken) {
        SLIST_REMOVE_HEAD(&channel->idle_slots, in_idle);
    } else if ((taken = calloc(1, sizeof *taken))) {
        taken->channel = channel;
        if (nng_ctx_open(&taken->context, channel->socket) == 0 &&
            nng_aio_alloc(&taken->aio, on_aio, taken) == 0) {
            SLIST_INSERT_HEAD(&channel->all_slots, taken, in_all);
        } else {
            free(taken);
            taken = NULL;
        }
    }
    channel->busy_slots += taken != NULL;
    pthread_mutex_unlock(&channel->lock);
    return taken;
}

static void start(qenc_channel *base, qenc_exchange *exchange, bool may_block) {
    (void)may_block;
    nng_msg *message = NULL;
    slot *taken = take_slot((nng_channel *)base);
    if (!taken) {
        exchange->done(exchange);
        return;
    }
    taken->exchange = exchange;
    if (nng_msg_alloc(&message, exchange->request_bytes) != 0) {
        finish(taken);
        return;
    }
    memcpy(nng_msg_body(message), exchange->request, exchange->request_bytes);
    taken->sending = true;
    nng_aio_set_msg(taken->aio, message);
    nng_ctx_send(taken->context, taken->aio);
}

static void shut_down(qenc_channel *base) {
    nng_close(((nng_channel *)base)->socket);
}

static void destroy(qenc_channel *base) {
    nng_channel *channel = (nng_channel *)base;
    shut_down(base);
    pthread_mutex_lock(&channel->lock);
    while (channel->busy_slots > 0) {
        pthread_cond_wait(&channel->quiet, &channel->lock);
    }
    pthread_mutex_unlock(&channel->lock);
    for (slot *each = SLIST_FIRST(&channel->all_slots), *next; each; each = next) {
        next = SLIST_NEXT(each, in_all);
        nng_aio_free(each->aio);
        free(each);
    }
    free(channel);
}

static void on_pipe_removed(nng_pipe pipe, nng_pipe_ev event, void *argument) {
    (void)pipe;
    (void)event;
    nng_channel *channel = argument;
    channel->on_closed(channel->context);
}

static qenc_status tls_error(int result, const char *what, const char *file, qenc_error *error) {
    return result == 0
               ? QENC_OK
               : qenc_invalid(error, "cannot use %s %s: %s", what, file, nng_strerror(result));
}

/* Without a server name, nng would accept any certificate that the authority has signed. */
static qenc_status set_up_tls(nng_dialer dialer, const char *host,
                              const qenc_client_options *options, qenc_error *error) {
    if (!options->tls_ca_file) {
        return qenc_invalid(error, "tls+tcp:// needs the authority that signed the daemon's "
                                   "certificate; set QENC_TLS_CA_FILE");
    }
    const char *name = options->tls_server_name ? options->tls_server_name : host;
    nng_tls_config *tls = NULL;
    if (nng_tls_config_alloc(&tls, NNG_TLS_MODE_CLIENT) != 0) {
        return qenc_fail(error, QENC_FAILED_PRECONDITION, "this nng was built without TLS");
    }
    qenc_status status = tls_error(nng_tls_config_ca_file(tls, options->tls_ca_file), "tls_ca_file",
                                   options->tls_ca_file, error);
    if (status == QENC_OK && options->tls_cert_file) {
        status = tls_error(nng_tls_config_cert_key_file(tls, options->tls_cert_file, NULL),
                           "tls_cert_file", options->tls_cert_file, error);
    }
    if (status == QENC_OK) {
        int result = nng_tls_config_server_name(tls, name);
        result = result ? result : nng_tls_config_auth_mode(tls, NNG_TLS_AUTH_MODE_REQUIRED);
        result = result ? result : nng_dialer_set_ptr(dialer, NNG_OPT_TLS_CONFIG, tls);
        status = tls_error(result, "tls_server_name", name, error);
    }
    nng_tls_config_free(tls);
    return status;
}

static qenc_status create_dialer(nng_channel *channel, const char *text,
                                 const qenc_client_options *options, qenc_error *error) {
    nng_url *url = NULL;
    const bool parsed = nng_url_parse(&url, text) == 0;
    const bool tls = parsed && strcmp(url->u_scheme, "tls+tcp") == 0;
    qenc_status status = QENC_OK;
    if (!parsed || !(tls || qenc_ipc_path(text) || strcmp(url->u_scheme, "tcp") == 0) ||
        nng_dialer_create(&channel->dialer, channel->socket, text) != 0) {
        status = qenc_invalid(error,
                              "url is \"%s\"; it must be ipc://PATH, tcp://HOST:PORT, "
                              "tls+tcp://HOST:PORT or embedded",
                              text);
    } else if (tls) {
        status = set_up_tls(channel->dialer, url->u_hostname, options, error);
    }
    if (parsed) {
        nng_url_free(url);
    }
    return status;
}

static void *dial(void *argument) {
    nng_channel *channel = argument;
    channel->dial_result = nng_dialer_start(channel->dialer, 0);
    return NULL;
}

/* Only a blocking dial says why it failed, and it has no timeout, so it gets a thread. */
static int dial_by(nng_channel *channel, uint64_t deadline_ns) {
    pthread_t dialer;
    if (pthread_create(&dialer, NULL, dial, channel) != 0) {
        return NNG_ENOMEM;
    }
    const struct timespec until = qenc_wall_timespec(deadline_ns);
    if (pthread_timedjoin_np(dialer, NULL, &until) == 0) {
        return channel->dial_result;
    }
    nng_close(channel->socket);
    pthread_join(dialer, NULL);
    return NNG_ETIMEDOUT;
}

static qenc_status explain_dial(int result, const char *url, bool *absent, qenc_error *error) {
    *absent = result == NNG_ECONNREFUSED || result == NNG_ENOENT || result == NNG_EPERM;
    qenc_status status = QENC_UNAVAILABLE;
    const char *hint = *absent ? "; is qencd running?" : "";
    if (result == NNG_EPERM) {
        status = QENC_PERMISSION_DENIED;
        hint = "; is this user in qencd's socket-group?";
    } else if (result == NNG_ECRYPTO || result == NNG_EPEERAUTH) {
        status = QENC_UNAUTHENTICATED;
        hint = "; check the name and the authority of the daemon's certificate, and the client's";
    } else if (strncmp(url, "tls+", 4) == 0 && !*absent && result != NNG_ETIMEDOUT) {
        hint = "; the daemon may want a client certificate (QENC_TLS_CERT_FILE) that it trusts";
    }
    return qenc_fail(error, status, "cannot connect to %s: %s%s", url, nng_strerror(result), hint);
}

qenc_status qenc_nng_channel_open(const char *url, const qenc_client_options *options,
                                  uint64_t deadline_ns, void (*on_closed)(void *), void *context,
                                  qenc_channel **opened, bool *absent, qenc_error *error) {
    nng_channel *channel = malloc(sizeof *channel);
    if (!channel) {
        return qenc_no_memory(error);
    }
    *channel = (nng_channel){.base = {start, shut_down, destroy},
                             .on_closed = on_closed,
                             .context = context,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .quiet = PTHREAD_COND_INITIALIZER};
    if (nng_req0_open(&channel->socket) != 0) {
        free(channel);
        return qenc_no_memory(error);
    }
    /* A new pipe would be a new client to the daemon, with none of this one's tensors. */
    nng_socket_set_ms(channel->socket, NNG_OPT_REQ_RESENDTIME, NNG_DURATION_INFINITE);
    nng_socket_set_ms(channel->socket, NNG_OPT_RECONNMINT, INT32_MAX / 2);
    nng_socket_set_size(channel->socket, NNG_OPT_RECVMAXSZ, MAX_REPLY_BYTES);
    nng_pipe_notify(channel->socket, NNG_PIPE_EV_REM_POST, on_pipe_removed, channel);
    qenc_status status = create_dialer(channel, url, options, error);
    const int result = status == QENC_OK ? dial_by(channel, deadline_ns) : 0;
    if (result != 0) {
        status = explain_dial(result, url, absent, error);
    }
    if (status != QENC_OK) {
        destroy(&channel->base);
        return status;
    }
    *opened = &channel->base;
    return QENC_OK;
}
