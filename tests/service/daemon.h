/* A real qencd in another process, on sockets of its own. It dies with the test. */
#ifndef QENC_TEST_DAEMON_H
#define QENC_TEST_DAEMON_H

#include <stdbool.h>
#include <sys/types.h>

#define FLAGS(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef struct test_daemon {
    pid_t pid;
    char folder[64], path[96], url[128], tcp_url[64];
} test_daemon;

/* This test's one daemon. Its paths are set by the first call of any function here. */
extern test_daemon the_daemon;

/* Skips the test if `backend` is cuda and there is no GPU. */
void require_backend(const char *backend);

/* Listens on the_daemon's two URLs, and waits until it is ready. `flags` may be NULL. */
void daemon_start(const char *backend, const char *const *flags);

/* Runs qencd with these flags alone. Returns true once it is ready, or false once it has exited. */
bool daemon_launch(const char *const *flags, int *exit_status);

/* Returns the exit status, or 128 plus the signal that killed it. */
int daemon_stop(int signal_number);

/* Ends a test: a daemon that is still up must stop cleanly, which is where leaks show. */
void daemon_finish(void);

/* These strings last until the next call. */
const char *daemon_log(void);
const char *daemon_file(const char *name, const char *text); /* writes `text` unless NULL */
const char *beside_program(const char *name);

void sleep_ms(int ms);

/* Polls for up to ten seconds. */
#define assert_eventually(condition)                                                               \
    do {                                                                                           \
        bool met = false;                                                                          \
        for (int tries = 0; tries < 2000 && !(met = (condition)); tries++) {                       \
            sleep_ms(5);                                                                           \
        }                                                                                          \
        cr_assert(met, "never true: %s", #condition);                                              \
    } while (0)

#endif
