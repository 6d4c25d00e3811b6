/* qencd's flags, its configuration file, its default socket and its exit. */
#include "service.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void assert_refused(const char *const *flags, const char *message) {
    int status = 0;
    cr_assert(!daemon_launch(flags, &status), "it started, despite: %s", message);
    cr_assert(status == 2 && strstr(daemon_log(), message), "wanted \"%s\", got %d: %s", message,
              status, daemon_log());
}

CPU_TEST(settings, bad_ones_are_named) {
    assert_refused(FLAGS("--pool-size", "8 gallons"), "pool-size is \"8 gallons\"");
    assert_refused(FLAGS("--pool-size", "-1"), "pool-size is \"-1\"");
    assert_refused(FLAGS("--device", "1.5"), "device is \"1.5\"; it must be a whole number");
    assert_refused(FLAGS("--backend", "tpu"), "it must be one of auto, cuda, cpu");
    assert_refused(FLAGS("--log-format", "xml"), "it must be one of text, json");
    assert_refused(FLAGS("--frobnicate"), "--frobnicate is no option");
    assert_refused(FLAGS("--listen"), "--listen needs a value");
    assert_refused(FLAGS("stray"), "stray is no option");
    assert_refused(FLAGS("--listen", "ws://127.0.0.1:1"), "it must be ipc://PATH");
    assert_refused(FLAGS("--config", daemon_file("missing", NULL)), "No such file");
    assert_refused(FLAGS("--config", daemon_file("a", "{\n\"device\": ,}")), "line 2");
    assert_refused(FLAGS("--config", daemon_file("a", "{\"pool\": 1}")), "\"pool\" is no option");
    assert_refused(FLAGS("--config", daemon_file("a", "{\"device\": []}")), "device must be");
}

CPU_TEST(settings, a_file_at_the_socket_path_is_left_alone) {
    const char *path = daemon_file("qenc.sock", "precious");
    assert_refused(FLAGS("--listen", the_daemon.url), "is not a socket");
    cr_assert(access(path, F_OK) == 0);
}

CPU_TEST(settings, flags_win_over_the_file) {
    char json[512];
    daemon_file("config.json", NULL);
    snprintf(json, sizeof json,
             "{\"listen\": [\"%s\"], \"backend\": \"cpu\", \"pool-size\": \"1.5 GiB\",\n"
             " \"client_quota\": 67108864, \"host-pool-size\": \"1GiB\", \"insecure\": false}",
             the_daemon.url);
    int status = 0;
    cr_assert(
        daemon_launch(FLAGS("--host-pool-size=32m", "--config", daemon_file("config.json", json)),
                      &status),
        "%s", daemon_log());
    qenc_client *client = connect_by(IPC, backend);
    cr_assert(info_number(client, "pool_size_bytes") == 1536 * QENC_MIB);
    cr_assert(info_number(client, "client_quota_bytes") == 64 * QENC_MIB);
    cr_assert(info_number(client, "host_pool_size_bytes") == 32 * QENC_MIB);
    qenc_client_close(client);
}

CPU_TEST(settings, cuda_without_a_gpu_is_an_error_and_auto_says_what_it_took) {
    int status = 0;
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    cr_assert(!daemon_launch(FLAGS("--backend", "cuda"), &status) && status == 1);
    cr_assert(strstr(daemon_log(), "cuda"), "%s", daemon_log());
    cr_assert(daemon_launch(FLAGS("--backend", "auto"), &status));
    cr_assert(strstr(daemon_log(), "back end cpu"));
}

/* A device number that no real daemon has keeps the search away from the system's sockets. */
CPU_TEST(settings, the_default_socket_is_found_and_else_the_engine_is_embedded) {
    const qenc_client_options options = {.size = sizeof options, .device = 1000};
    qenc_client *client = NULL;
    int status = 0;
    unsetenv("QENC_URL");
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    cr_assert(daemon_launch(FLAGS("--backend", "cpu", "--device", "1000"), &status));
    cr_assert(!strstr(daemon_log(), "tcp://"));
    assert_ok(qenc_client_open(NULL, &options, &client, &error));
    cr_assert_str_eq(qenc_client_url(client) + strlen("ipc://"),
                     daemon_file("qenc/qenc1000.sock", NULL));
    qenc_client_close(client);
    daemon_stop(SIGKILL); /* leaves the socket's file behind */
    assert_ok(qenc_client_open(NULL, &options, &client, &error));
    cr_assert_str_eq(qenc_client_url(client), "embedded");
    qenc_client_close(client);
}

static int is_socket_file(const struct dirent *entry) {
    return strstr(entry->d_name, "sock") != NULL;
}

SERVICE_TEST(settings, sigterm_ends_it_cleanly_while_clients_hold_tensors) {
    daemon_start(backend, NULL);
    const qenc_view x = random_matrix(QENC_FLOAT32, 3, 3);
    const qenc_options *options = OPTIONS(.encoding = "iqp");
    qenc_client *client = connect_by(IPC, backend);
    qenc_tensor *states = encode_ok(client, &x, options);
    cr_assert(daemon_stop(SIGTERM) == 0, "%s", daemon_log());
    struct dirent **left = NULL;
    cr_assert(scandir(the_daemon.folder, &left, is_socket_file, NULL) == 0);
    free(left);
    assert_encoded(options, &x, states);
    qenc_client_close(client);
}

CPU_TEST(settings, without_the_descriptor_socket_everything_goes_through_frames) {
    daemon_start(backend, NULL);
    cr_assert(unlink(daemon_file("qenc.sock.fd", NULL)) == 0);
    qenc_client *client = connect_by(IPC, backend);
    const qenc_view x = random_matrix(QENC_FLOAT32, 100, 1000);
    const qenc_options *options = OPTIONS(.encoding = "amplitude");
    assert_encoded(options, &x, encode_ok(client, &x, options));
    cr_assert(info_number(client, "mappings_total") == 0);
    qenc_client_close(client);
}
