/* Starts and stops the daemon under test. */
#include "daemon.h"

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

test_daemon the_daemon;

void sleep_ms(int ms) {
    usleep((useconds_t)ms * 1000);
}

void require_backend(const char *backend) {
    if (strcmp(backend, "cuda") != 0) {
        return;
    }
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int (*init)(unsigned) = NULL;
    *(void **)&init = driver ? dlsym(driver, "cuInit") : NULL;
    if (!init || init(0) != 0) {
        cr_skip_test("no GPU");
    }
}

static int free_port(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    cr_assert(fd >= 0 && bind(fd, (struct sockaddr *)&address, size) == 0 &&
              getsockname(fd, (struct sockaddr *)&address, &size) == 0);
    close(fd);
    return ntohs(address.sin_port);
}

static void choose_paths(void) {
    test_daemon *d = &the_daemon;
    if (*d->folder) {
        return;
    }
    snprintf(d->folder, sizeof d->folder, "/tmp/qenc-test-XXXXXX");
    cr_assert(mkdtemp(d->folder));
    snprintf(d->path, sizeof d->path, "%.63s/qenc.sock", d->folder);
    snprintf(d->url, sizeof d->url, "ipc://%.95s", d->path);
    snprintf(d->tcp_url, sizeof d->tcp_url, "tcp://127.0.0.1:%d", free_port());
    setenv("XDG_RUNTIME_DIR", d->folder, 1);
}

const char *beside_program(const char *name) {
    static char path[2 * PATH_MAX];
    char self[PATH_MAX] = "";
    cr_assert(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
    snprintf(path, sizeof path, "%s/%s", dirname(self), name);
    return path;
}

const char *daemon_file(const char *name, const char *text) {
    static char path[128];
    choose_paths();
    snprintf(path, sizeof path, "%s/%s", the_daemon.folder, name);
    FILE *file = text ? fopen(path, "w") : NULL;
    if (file) {
        fputs(text, file);
        fclose(file);
    }
    return path;
}

const char *daemon_log(void) {
    static char text[16384];
    char path[128];
    snprintf(path, sizeof path, "%s/log", the_daemon.folder);
    FILE *file = fopen(path, "r");
    text[file ? fread(text, 1, sizeof text - 1, file) : 0] = '\0';
    if (file) {
        fclose(file);
    }
    return text;
}

static int decode(int status) {
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

bool daemon_launch(const char *const *flags, int *exit_status) {
    choose_paths();
    const char *arguments[32] = {beside_program("../bin/qencd")};
    for (int i = 0; flags[i]; i++) {
        arguments[i + 1] = flags[i];
    }
    char log_path[128];
    snprintf(log_path, sizeof log_path, "%s/log", the_daemon.folder);
    const int log = open(log_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    cr_assert(log >= 0);
    const pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(log, STDOUT_FILENO);
        dup2(log, STDERR_FILENO);
        execv(arguments[0], (char *const *)arguments);
        _exit(127);
    }
    close(log);
    for (int status = 0; !strstr(daemon_log(), "ready after"); sleep_ms(2)) {
        if (waitpid(pid, &status, WNOHANG) == pid) {
            *exit_status = decode(status);
            return false;
        }
    }
    the_daemon.pid = pid;
    return true;
}

void daemon_start(const char *backend, const char *const *flags) {
    require_backend(backend);
    choose_paths();
    const char *all[31] = {"--backend",    backend,    "--listen",
                           the_daemon.url, "--listen", the_daemon.tcp_url};
    for (int i = 0; flags && flags[i]; i++) {
        all[i + 6] = flags[i];
    }
    int status = 0;
    cr_assert(daemon_launch(all, &status), "qencd exited with %d: %s", status, daemon_log());
}

int daemon_stop(int signal_number) {
    int status = 0;
    kill(the_daemon.pid, signal_number);
    waitpid(the_daemon.pid, &status, 0);
    the_daemon.pid = 0;
    return decode(status);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status;
    (void)type;
    (void)walk;
    return remove(path);
}

void daemon_finish(void) {
    const int status = the_daemon.pid ? daemon_stop(SIGTERM) : 0;
    if (status != 0) {
        fprintf(stderr, "qencd exited with %d:\n%s", status, daemon_log());
    }
    if (*the_daemon.folder) {
        nftw(the_daemon.folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    }
    the_daemon = (test_daemon){0};
    cr_assert(status == 0);
}
