/* No thread survives a fork, and nng and CUDA both abort or hang in a child that uses them.
 *
 * To learn when a child has gone, each fork gets a token: an empty memfd, of which the child
 * inherits a writable mapping and the parent keeps only the descriptor. The kernel refuses to seal
 * a file against writing while such a mapping exists. So the token lasts exactly as long as the
 * inherited memory does: it passes to grandchildren, goes with exit, exec or a kill, and survives
 * a child that closes all its descriptors, as a pipe would not. */
#include "fork.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define TOKEN_BYTES 1

typedef struct token {
    uint64_t fork_number;
    int fd;
    void *mapping; /* in the parent, only during the fork */
    LIST_ENTRY(token) in_process;
} token;

static pthread_once_t handlers_installed = PTHREAD_ONCE_INIT;
static bool is_forked_child;
static _Atomic uint64_t forks_begun, forks_returned, forks_ended;

/* A fork holds these throughout, in this order, and between them each link's own. */
static pthread_mutex_t links_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, qenc_link) links;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, token) tokens; /* the latest first */
static uint64_t last_fork_without_token;

static bool add_token(uint64_t fork_number) {
    token *added = malloc(sizeof *added);
    const int fd = added ? memfd_create("qenc-fork", MFD_CLOEXEC | MFD_ALLOW_SEALING) : -1;
    void *mapping =
        fd < 0 ? MAP_FAILED : mmap(NULL, TOKEN_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapping == MAP_FAILED) {
        if (fd >= 0) {
            close(fd);
        }
        free(added);
        return false;
    }
    *added = (token){.fork_number = fork_number, .fd = fd, .mapping = mapping};
    LIST_INSERT_HEAD(&tokens, added, in_process);
    return true;
}

/* Those of forks that have ended, or else all. */
static void drop_tokens(bool all) {
    for (token *each = LIST_FIRST(&tokens), *next; each; each = next) {
        next = LIST_NEXT(each, in_process);
        if (all || fcntl(each->fd, F_ADD_SEALS, F_SEAL_WRITE) == 0) {
            LIST_REMOVE(each, in_process);
            close(each->fd);
            free(each);
            atomic_fetch_add(&forks_ended, 1);
        }
    }
}

static bool may_share_memory(void) {
    const qenc_link *link = LIST_FIRST(&links);
    while (link && !link->is_ipc) {
        link = LIST_NEXT(link, in_process);
    }
    return link != NULL;
}

/* So that the child finds none half changed. The wait is limited, since a link's holder may be in
 * a library whose own fork handler has stopped it. */
static void hold_links(void) {
    pthread_mutex_lock(&links_lock);
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec++;
    for (qenc_link *link = LIST_FIRST(&links); link; link = LIST_NEXT(link, in_process)) {
        link->is_held_for_fork = pthread_mutex_timedlock(&link->lock, &until) == 0;
    }
}

static void release_links(void) {
    for (qenc_link *link = LIST_FIRST(&links); link; link = LIST_NEXT(link, in_process)) {
        if (link->is_held_for_fork) {
            pthread_mutex_unlock(&link->lock);
        }
    }
    pthread_mutex_unlock(&links_lock);
}

static void before_fork(void) {
    const int saved_errno = errno;
    hold_links();
    pthread_mutex_lock(&lock);
    const uint64_t fork_number = atomic_fetch_add(&forks_begun, 1) + 1;
    drop_tokens(false);
    /* A child that cannot be watched counts as living for ever, which costs only memory. */
    if (may_share_memory() && !add_token(fork_number)) {
        last_fork_without_token = fork_number;
    }
    errno = saved_errno;
}

static void in_parent(void) {
    const token *latest = LIST_FIRST(&tokens);
    if (latest && latest->fork_number == atomic_load(&forks_begun)) {
        munmap(latest->mapping, TOKEN_BYTES);
    }
    atomic_fetch_add(&forks_returned, 1);
    pthread_mutex_unlock(&lock);
    release_links();
}

static void in_child(void) {
    is_forked_child = true;
    for (qenc_link *link = LIST_FIRST(&links); link; link = LIST_NEXT(link, in_process)) {
        link->let_go_in_child(link);
    }
    drop_tokens(true);
    pthread_mutex_unlock(&lock);
    release_links();
    LIST_INIT(&links);
}

static void install_handlers(void) {
    pthread_atfork(before_fork, in_parent, in_child);
}

qenc_status qenc_fork_check(qenc_error *error) {
    return is_forked_child
               ? qenc_fail(error, QENC_FAILED_PRECONDITION,
                           "this process was forked after its parent used qenc, and cannot use "
                           "it; start it with exec (in Python, multiprocessing's \"spawn\" or "
                           "\"forkserver\"), or fork before the first qenc call")
               : QENC_OK;
}

void qenc_fork_register(qenc_link *link) {
    pthread_once(&handlers_installed, install_handlers);
    pthread_mutex_lock(&links_lock);
    LIST_INSERT_HEAD(&links, link, in_process);
    pthread_mutex_unlock(&links_lock);
}

void qenc_fork_unregister(qenc_link *link) {
    pthread_mutex_lock(&links_lock);
    LIST_REMOVE(link, in_process);
    if (!may_share_memory()) {
        pthread_mutex_lock(&lock);
        drop_tokens(true);
        pthread_mutex_unlock(&lock);
    }
    pthread_mutex_unlock(&links_lock);
}

uint64_t qenc_fork_next(void) {
    return atomic_load(&forks_returned) + 1;
}

uint64_t qenc_fork_latest(void) {
    return atomic_load(&forks_begun);
}

void qenc_forks_poll(void) {
    pthread_mutex_lock(&lock);
    drop_tokens(false);
    pthread_mutex_unlock(&lock);
}

uint64_t qenc_forks_ended(void) {
    return atomic_load(&forks_ended);
}

bool qenc_forks_any_alive(uint64_t first, uint64_t last) {
    pthread_mutex_lock(&lock);
    const token *each = LIST_FIRST(&tokens);
    while (each && each->fork_number > last) {
        each = LIST_NEXT(each, in_process);
    }
    const bool alive = (each && each->fork_number >= first) || last_fork_without_token >= first;
    pthread_mutex_unlock(&lock);
    return alive;
}
