/* Opens and closes links. */
#include "connection.h"

#include "dial.h"
#include "embedded_channel.h"
#include "fork.h"
#include "keeper.h"
#include "rpc.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define CONNECT_TIMEOUT_MS 10000

/* scanf's format for a word of at most that many bytes. */
#define TEXT_OF(number) #number
#define WORD_OF(bytes) "%" TEXT_OF(bytes) "s"

static qenc_status read_token(const char *path, char token[static QENC_MAX_TOKEN_BYTES + 1],
                              qenc_error *error) {
    FILE *file = fopen(path, "re");
    if (!file) {
        return qenc_invalid(error, "cannot read token_file %s: %s", path, strerror(errno));
    }
    const int found = fscanf(file, WORD_OF(QENC_MAX_TOKEN_BYTES), token);
    fclose(file);
    return found == 1 ? QENC_OK : qenc_invalid(error, "token_file %s holds no token", path);
}

/* Without this socket, as where only the first one was mounted, all goes through frames. */
static int attach(qenc_link *link, ProtobufCBinaryData key, uint64_t deadline_ns) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s" QENC_DESCRIPTOR_SUFFIX,
             qenc_ipc_path(link->url));
    const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    struct pollfd answer = {fd, POLLIN, 0};
    qenc_notice notice = {0};
    int mailbox_fd = -1;
    if (fd >= 0 && (connect(fd, (struct sockaddr *)&address, sizeof address) != 0 ||
                    send(fd, key.data, key.len, MSG_NOSIGNAL) <= 0 ||
                    TEMP_FAILURE_RETRY(poll(&answer, 1, (int)qenc_left_ms(deadline_ns))) != 1 ||
                    qenc_notice_receive(fd, &notice, &mailbox_fd) != 1 ||
                    notice.kind != QENC_NOTICE_ATTACHED)) {
        close(fd);
        return -1;
    }
    if (mailbox_fd >= 0) {
        qenc_dial_add_mailbox(link->channel, mailbox_fd);
        close(mailbox_fd);
    }
    return fd;
}

static void note_gpu(qenc_link *link, const Qenc__V1__HelloReply *reply) {
    link->is_gpu = reply->device_uuid.len == QENC_UUID_BYTES;
    link->has_private_gpu = !link->is_gpu && reply->private_device_uuid.len == QENC_UUID_BYTES;
    if (link->is_gpu || link->has_private_gpu) {
        memcpy(link->gpu_uuid,
               (link->is_gpu ? reply->device_uuid : reply->private_device_uuid).data,
               QENC_UUID_BYTES);
    }
    link->unused_gpu = *reply->unused_gpu ? strdup(reply->unused_gpu) : NULL;
}

static qenc_status greet(qenc_link *link, const qenc_client_options *options, uint64_t deadline_ns,
                         qenc_error *error) {
    char token[QENC_MAX_TOKEN_BYTES + 1] = "";
    const bool remote = !link->is_embedded && !link->is_ipc;
    qenc_status status =
        remote && options->token_file ? read_token(options->token_file, token, error) : QENC_OK;
    if (status != QENC_OK) {
        return status;
    }
    Qenc__V1__HelloRequest request = QENC__V1__HELLO_REQUEST__INIT;
    request.protocol_version = QENC_PROTOCOL_VERSION;
    request.token = token;
    request.info_only = options->info_only;
    request.wants_mailbox = link->may_spin;
    qenc_patience patience = link->is_embedded
                                 ? qenc_patience_of(0)
                                 : qenc_patience_from(options, qenc_left_ms(deadline_ns));
    qenc_rpc *rpc = NULL;
    Qenc__V1__HelloReply *reply = NULL;
    status =
        qenc_rpc_call(link, QENC_METHOD(HELLO), &request, &patience, &rpc, (void **)&reply, error);
    if (status == QENC_OK) {
        note_gpu(link, reply);
        int notice_fd = -1;
        if (link->is_ipc && reply->descriptor_key.len > 0) {
            notice_fd = attach(link, reply->descriptor_key, deadline_ns);
        }
        pthread_mutex_lock(&link->lock);
        link->notice_fd = notice_fd;
        link->revision = (int)QENC_MIN(reply->revision, INT32_MAX);
        link->quota_bytes = reply->client_quota_bytes;
        link->host_quota_bytes = reply->client_host_quota_bytes;
        link->can_map = link->is_embedded || notice_fd >= 0;
        link->silence_limit_ns = reply->silence_limit_ms * QENC_NS_PER_MS;
        link->heard_ns = qenc_now_ns();
        qenc_link_wake_keeper(link);
        pthread_mutex_unlock(&link->lock);
    }
    qenc_rpc_free(rpc);
    const bool late = !link->is_embedded && qenc_now_ns() >= deadline_ns;
    return late ? qenc_fail(error, QENC_UNAVAILABLE, "the daemon at %s does not answer", link->url)
                : status;
}

static void destroy(qenc_link *link) {
    qenc_keeper_stop(link);
    atomic_store(&link->dead, true);
    if (link->channel) {
        link->channel->shut_down(link->channel);
        pthread_mutex_lock(&link->lock);
        while (link->requests_in_flight > 0) {
            pthread_cond_wait(&link->changed, &link->lock);
        }
        pthread_mutex_unlock(&link->lock);
        qenc_rpc_reap_abandoned(link);
        qenc_held_leases_destroy(link);
        qenc_mapped_regions_drop_all(link);
        link->channel->destroy(link->channel);
    }
    qenc_fork_unregister(link);
    if (link->notice_fd >= 0) {
        close(link->notice_fd);
    }
    if (link->wake_fd >= 0) {
        close(link->wake_fd);
    }
    pthread_cond_destroy(&link->changed);
    free(link->unused_gpu);
    free(link->url);
    free(link);
}

/* The daemon takes the end of the descriptor socket as the client's death, in any namespace. */
static void let_go_in_child(qenc_link *link) {
    if (link->notice_fd >= 0) {
        close(link->notice_fd);
    }
    if (link->is_held_for_fork) {
        qenc_mapped_regions_let_go_in_child(link);
    }
}

static qenc_link *allocate(const char *url, const qenc_client_options *options) {
    qenc_link *link = malloc(sizeof *link);
    if (!link) {
        return NULL;
    }
    *link = (qenc_link){.references = 1,
                        .url = strdup(url),
                        .defaults = {.timeout_ms = options->timeout_ms,
                                     .should_stop = options->should_stop,
                                     .should_stop_context = options->should_stop_context,
                                     .on_warning = options->on_warning,
                                     .on_warning_context = options->on_warning_context},
                        .is_embedded = qenc_embedded_query(url),
                        .is_ipc = qenc_ipc_path(url),
                        .let_go_in_child = let_go_in_child,
                        .may_spin = qenc_may_spin(),
                        .notice_fd = -1,
                        .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                        .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP};
    qenc_cond_init(&link->changed);
    TAILQ_INIT(&link->releases);
    TAILQ_INIT(&link->spare_staging);
    TAILQ_INIT(&link->inherited);
    qenc_fork_register(link);
    if (!link->url || link->wake_fd < 0) {
        destroy(link);
        return NULL;
    }
    return link;
}

qenc_status qenc_link_open(const char *url, const qenc_client_options *options,
                           uint64_t deadline_ns, qenc_link **opened, bool *absent,
                           qenc_error *error) {
    qenc_link *link = allocate(url, options);
    if (!link) {
        return qenc_fail(error, QENC_RESOURCE_EXHAUSTED, "out of memory or file descriptors");
    }
    deadline_ns = QENC_MIN(deadline_ns, qenc_deadline_ns(qenc_now_ns(), CONNECT_TIMEOUT_MS));
    const qenc_dial_options dial = {qenc_left_ms(deadline_ns), options->tls_ca_file,
                                    options->tls_cert_file,    options->tls_server_name,
                                    qenc_link_mark_dead,       link};
    qenc_status status = link->is_embedded
                             ? qenc_embedded_channel_open(qenc_embedded_query(url), options->device,
                                                          &link->channel, error)
                             : qenc_dial(url, &dial, &link->channel, absent, error);
    if (status == QENC_OK) {
        status = qenc_keeper_start(link, error);
    }
    if (status == QENC_OK) {
        status = greet(link, options, deadline_ns, error);
    }
    if (status != QENC_OK) {
        destroy(link);
        return status;
    }
    *opened = link;
    return QENC_OK;
}

qenc_link *qenc_link_retain(qenc_link *link) {
    atomic_fetch_add(&link->references, 1);
    return link;
}

void qenc_link_release(qenc_link *link) {
    if (link && atomic_fetch_sub(&link->references, 1) == 1) {
        destroy(link);
    }
}

/* The embedded engine stays up while tensors do, since their memory is its own. */
void qenc_link_close(qenc_link *link) {
    pthread_mutex_lock(&link->lock);
    link->closed_by_client = true;
    pthread_mutex_unlock(&link->lock);
    if (link->is_embedded) {
        qenc_rpc_cancel_submitted(link);
    } else {
        qenc_link_mark_dead(link);
    }
    qenc_link_release(link);
}
