/* systemd's notification protocol, as sd_notify(3) describes it. */
#ifndef QENC_NOTIFY_H
#define QENC_NOTIFY_H

#include <stdint.h>

/* Does nothing unless systemd is listening. */
void qenc_notify(const char *state);

/* How soon systemd wants each WATCHDOG=1, or 0 if it wants none. */
uint64_t qenc_notify_watchdog_ms(void);

#endif
