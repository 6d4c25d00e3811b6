/* libqenc_engine.so: the engine as a channel with one tenant, for libqenc's `embedded` URL. */
#include "engine.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct embedded {
    qenc_channel channel;
    qenc_engine *engine;
    qenc_tenant *tenant;
} embedded;

static void start(qenc_channel *channel, qenc_exchange *exchange, bool may_block) {
    if (!qenc_engine_start(((embedded *)channel)->tenant, exchange, may_block)) {
        exchange->done(exchange);
    }
}

/* The tenant stays, since the caller's tensors are its memory. */
static void shut_down(qenc_channel *channel) {
    qenc_engine_drain(((embedded *)channel)->engine, true);
}

static void destroy(qenc_channel *channel) {
    embedded *self = (embedded *)channel;
    if (self->tenant) {
        qenc_engine_disconnect(self->tenant);
    }
    if (self->engine) {
        qenc_engine_destroy(self->engine);
    }
    free(self);
}

QENC_API qenc_embedded_opener qenc_embedded_open;

qenc_status qenc_embedded_open(const char *version, const char *query, int device,
                               qenc_channel **channel, qenc_error *error) {
    if (strcmp(version, qenc_version()) != 0) {
        return qenc_fail(error, QENC_FAILED_PRECONDITION,
                         "libqenc is version %s but its engine is %s; reinstall qenc", version,
                         qenc_version());
    }
    embedded *self = malloc(sizeof *self);
    if (!self) {
        return qenc_no_memory(error);
    }
    *self = (embedded){.channel = {start, shut_down, destroy, NULL}};
    qenc_config config;
    qenc_backend *backend = NULL;
    qenc_status status = qenc_config_from_query(&config, device, query, error);
    if (status == QENC_OK) {
        status = qenc_engine_open_backend(&config, &backend, error);
    }
    if (status == QENC_OK) {
        status =
            qenc_engine_create(&config, backend, &(qenc_engine_hooks){0}, &self->engine, error);
    }
    qenc_config_free(&config);
    if (status == QENC_OK) {
        const qenc_peer peer = {.kind = QENC_PEER_EMBEDDED, .user = "embedded", .pid = getpid()};
        self->tenant = qenc_engine_connect(self->engine, &peer);
        status = self->tenant ? QENC_OK : qenc_no_memory(error);
    }
    if (status != QENC_OK) {
        destroy(&self->channel);
        return status;
    }
    *channel = &self->channel;
    return QENC_OK;
}
