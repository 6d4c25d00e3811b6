/* The log, on standard error: one line an event, as text or JSON. It is off until configured, so
 * the embedded engine stays silent. Thread-safe once configured. */
#ifndef QENC_LOG_H
#define QENC_LOG_H

#include "status.h"

typedef enum qenc_log_level {
    QENC_LOG_DEBUG,
    QENC_LOG_INFO,
    QENC_LOG_WARNING,
    QENC_LOG_ERROR,
    QENC_LOG_OFF
} qenc_log_level;

/* What an event is about. Zero and NULL fields are left out. */
typedef struct qenc_log_subject {
    uint64_t client, request;
    const char *method, *status;
} qenc_log_subject;

void qenc_log_configure(qenc_log_level level, bool json);

/* `subject` may be NULL. */
void qenc_log(qenc_log_level level, const qenc_log_subject *subject, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
