/* Prints the median round trip, in microseconds, of a bare nng echo between two processes.
 * With a pause, the server works that long before each reply, which is then not counted: what is
 * left shows the cost of waking threads that have had time to fall asleep. */
#include "clock.h"

#include <nng/nng.h>
#include <nng/protocol/reqrep0/rep.h>
#include <nng/protocol/reqrep0/req.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define TRIPS 2000
#define MESSAGE_BYTES 128

static void serve(const char *url, uint64_t pause_ns) {
    nng_socket socket;
    nng_msg *message = NULL;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (nng_rep0_open(&socket) == 0 && nng_listen(socket, url, NULL, 0) == 0) {
        while (nng_recvmsg(socket, &message, 0) == 0) {
            for (const uint64_t until_ns = qenc_now_ns() + pause_ns; qenc_now_ns() < until_ns;) {
            }
            nng_sendmsg(socket, message, 0);
        }
    }
    _exit(EXIT_FAILURE);
}

static int compare(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: bench_echo ipc://PATH PAUSE_US\n", stderr);
        return EXIT_FAILURE;
    }
    const uint64_t pause_ns = 1000 * strtoull(argv[2], NULL, 10);
    const pid_t server = fork();
    if (server == 0) {
        serve(argv[1], pause_ns);
    }
    static uint64_t times_ns[TRIPS];
    nng_socket socket;
    nng_msg *message = NULL;
    bool ok = server > 0 && nng_req0_open(&socket) == 0 &&
              nng_socket_set_ms(socket, NNG_OPT_SENDTIMEO, 5000) == 0 &&
              nng_socket_set_ms(socket, NNG_OPT_REQ_RESENDTIME, NNG_DURATION_INFINITE) == 0 &&
              nng_dial(socket, argv[1], NULL, NNG_FLAG_NONBLOCK) == 0 &&
              nng_msg_alloc(&message, MESSAGE_BYTES) == 0;
    for (int trip = 0; ok && trip < TRIPS; trip++) {
        const uint64_t start_ns = qenc_now_ns();
        ok = nng_sendmsg(socket, message, 0) == 0 && nng_recvmsg(socket, &message, 0) == 0;
        times_ns[trip] = qenc_now_ns() - start_ns - pause_ns;
    }
    if (server > 0) {
        kill(server, SIGKILL);
        waitpid(server, NULL, 0);
    }
    if (!ok) {
        fputs("bench_echo: no echo\n", stderr);
        return EXIT_FAILURE;
    }
    qsort(times_ns, TRIPS, sizeof *times_ns, compare);
    const uint64_t median_ns = times_ns[TRIPS / 2];
    printf("%.1f\n", (double)median_ns / 1000);
    return EXIT_SUCCESS;
}
