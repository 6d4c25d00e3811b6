/* Who holds which memory, and for how long. */
#include "service.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define AMPLITUDE OPTIONS(.encoding = "amplitude")

static int shared_mappings(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    int count = 0;
    for (char line[512]; maps && fgets(line, sizeof line, maps);) {
        count += strstr(line, "memfd:qenc-region") != NULL;
    }
    if (maps) {
        fclose(maps);
    }
    return count;
}

static uint64_t allocations(qenc_client *client) {
    return info_number(client, "device_allocations_total") +
           info_number(client, "host_allocations_total") + info_number(client, "mappings_total");
}

SERVICE_TEST(lifetimes, a_warm_request_allocates_and_maps_nothing) {
    daemon_start(backend, NULL);
    const qenc_view x = random_matrix(QENC_FLOAT32, 64, 1 << 13);
    for (int route = EMBEDDED; route <= IPC; route++) {
        qenc_client *client = connect_by(route, backend);
        uint64_t before = 0;
        int mappings = 0;
        for (int round = 0; round < 40; round++) {
            qenc_tensor *states =
                encode_ok(client, &x, OPTIONS(.encoding = "amplitude", .placement = round % 2));
            DLTensor view;
            assert_ok(qenc_tensor_map(states, &view, &error));
            qenc_tensor_release(states);
            const uint64_t now = allocations(client);
            if (round == 1) {
                before = now;
                mappings = shared_mappings();
            }
        }
        cr_assert(before > 0 && allocations(client) == before);
        cr_assert(shared_mappings() == mappings);
        qenc_client_close(client);
    }
}

SERVICE_TEST(lifetimes, a_client_that_goes_gives_everything_back) {
    daemon_start(backend, NULL);
    qenc_client *observer = connect_by(IPC, backend);
    const qenc_view x = random_matrix(QENC_FLOAT32, 100, 1000);
    for (int route = IPC; route <= TCP; route++) {
        qenc_client *client = connect_by(route, backend);
        qenc_tensor *kept = encode_ok(client, &x, AMPLITUDE);
        qenc_tensor *dropped = encode_ok(client, &x, AMPLITUDE);
        cr_assert(info_number(observer, "pool_used_bytes") == UINT64_C(2) * 100 * 1024 * 8);
        qenc_tensor_release(dropped); /* no later request carries this release */
        assert_eventually(info_number(observer, "lease_count") <= 2 &&
                          info_number(observer, "pool_used_bytes") == UINT64_C(100) * 1024 * 8);
        qenc_client_close(client);
        assert_eventually(info_number(observer, "pool_reserved_bytes") == 0 &&
                          info_number(observer, "host_pool_reserved_bytes") == 0);
        cr_assert(info_number(observer, "client_count") == 1);
        qenc_tensor_release(kept);
    }
    cr_assert(shared_mappings() == 0);
    qenc_client_close(observer);
}

SERVICE_TEST(lifetimes, a_view_outlives_its_tensor_its_client_and_the_daemon) {
    daemon_start(backend, NULL);
    const qenc_view x = random_matrix(QENC_FLOAT32, 4, 100);
    const qenc_view other = random_matrix(QENC_FLOAT32, 4, 100);
    DLManagedTensor *views[2 * ROUTE_COUNT];
    for (int way = 0; way < 2 * ROUTE_COUNT; way++) {
        const qenc_options *options = OPTIONS(.encoding = "amplitude", .placement = way % 2);
        qenc_client *client = connect_by(way / 2, backend);
        qenc_tensor *states = encode_ok(client, &x, options);
        assert_ok(qenc_tensor_export(states, &views[way], &error));
        qenc_tensor_release(states);
        qenc_tensor_release(encode_ok(client, &other, options));
        qenc_client_close(client);
        client = connect_by(way / 2, backend);
        assert_encoded(options, &other, encode_ok(client, &other, options));
        qenc_client_close(client);
    }
    cr_assert(daemon_stop(SIGKILL) == 128 + SIGKILL);
    for (int way = 0; way < 2 * ROUTE_COUNT; way++) {
        const DLTensor *view = &views[way]->dl_tensor;
        qenc_view states =
            qenc_view_matrix(view->data, QENC_COMPLEX64, view->shape[0], view->shape[1]);
        if (view->device.device_type == kDLCUDA) {
            states.data = test_allocate(qenc_view_bytes(&states));
            driver_call("cuMemcpyDtoH_v2", (uintptr_t)states.data, (uintptr_t)view->data,
                        qenc_view_bytes(&states), 0);
        }
        assert_states(AMPLITUDE, &x, &states);
        views[way]->deleter(views[way]);
    }
}

SERVICE_TEST(lifetimes, idle_regions_go_back_under_pressure) {
    daemon_start(backend, FLAGS("--pool-size", "32MiB"));
    const qenc_view x = random_matrix(QENC_FLOAT32, 3, 20); /* 24 MiB of states */
    const qenc_options *options = OPTIONS(.encoding = "angle", .timeout_ms = 5000);
    qenc_client *clients[] = {connect_by(IPC, backend), connect_by(IPC, backend)};
    qenc_tensor *held = encode_ok(clients[0], &x, options);
    qenc_tensor *refused = NULL;
    assert_fails(qenc_encode(clients[0], operand_of(&x), NULL, options, &refused, &error),
                 QENC_RESOURCE_EXHAUSTED, "release tensors first");
    assert_fails(qenc_encode(clients[1], operand_of(&x), NULL,
                             OPTIONS(.encoding = "angle", .timeout_ms = 300), &refused, &error),
                 QENC_ABORTED, "busy");
    assert_encoded(options, &x, held);
    assert_encoded(options, &x, encode_ok(clients[1], &x, options));
    assert_eventually(shared_mappings() == (strcmp(backend, "cpu") == 0));
    qenc_client_close(clients[0]);
    qenc_client_close(clients[1]);
}

CPU_TEST(lifetimes, blocks_never_overlap_however_they_come_and_go) {
    qenc_client *client = connect_to("embedded?backend=cpu&pool-size=256MiB");
    qenc_tensor *live[64] = {NULL};
    qenc_view views[64];
    unsigned seed = 7;
    for (int step = 0; step < 3000; step++) {
        const int slot = rand_r(&seed) % 64;
        if (live[slot]) {
            const uint8_t *bytes = views[slot].data;
            cr_assert(bytes[0] == slot && memcmp(bytes, bytes + 1, views[slot].shape[0] - 1) == 0);
            qenc_tensor_release(live[slot]);
        }
        const int64_t length = 1 + rand_r(&seed) % (1 << (rand_r(&seed) % 22));
        assert_ok(
            qenc_empty(client, QENC_UINT8, 1, &length, QENC_PLACE_DEVICE, &live[slot], &error));
        views[slot] = read_mapped(live[slot]);
        memset(views[slot].data, slot, (size_t)length);
    }
    for (int slot = 0; slot < 64; slot++) {
        qenc_tensor_release(live[slot]);
    }
    const int64_t all = 256 << 20; /* only if every region has become whole again */
    assert_ok(qenc_empty(client, QENC_UINT8, 1, &all, QENC_PLACE_DEVICE, &live[0], &error));
    qenc_tensor_release(live[0]);
    qenc_client_close(client);
}

SERVICE_TEST(lifetimes, a_data_set_outlives_its_maker_and_a_lease_outlives_the_data_set) {
    daemon_start(backend, NULL);
    const qenc_view x = random_matrix(QENC_FLOAT32, 10, 7);
    qenc_client *client = connect_by(IPC, backend);
    qenc_operand data = {0};
    assert_ok(qenc_put(client, operand_of(&x), OPTIONS(.name = "tr\"ain"), &data.tensor, &error));
    qenc_tensor_release(data.tensor);
    assert_fails(qenc_put(client, operand_of(&x), OPTIONS(.name = "tr\"ain"), &data.tensor, &error),
                 QENC_ALREADY_EXISTS, "delete it first");
    qenc_client_close(client);

    client = connect_by(IPC, backend);
    char *json = NULL;
    assert_ok(qenc_dataset_list(client, &json, &error));
    cr_assert_str_eq(json, "[{\"name\":\"tr\\\"ain\",\"dtype\":\"float32\",\"shape\":[10,7],"
                           "\"size_bytes\":280}]");
    free(json);
    assert_ok(qenc_dataset_get(client, "tr\"ain", &data.tensor, &error));
    assert_ok(qenc_dataset_delete(client, "tr\"ain", &error));
    assert_fails(qenc_dataset_delete(client, "tr\"ain", &error), QENC_NOT_FOUND,
                 "no such data set");
    qenc_tensor *states = NULL;
    assert_ok(qenc_encode(client, &data, NULL, AMPLITUDE, &states, &error));
    assert_encoded(AMPLITUDE, &x, states);
    cr_assert(memcmp(read_mapped(data.tensor).data, x.data, 280) == 0);
    qenc_tensor_release(data.tensor);
    cr_assert(info_number(client, "pool_used_bytes") == 0);
    qenc_client_close(client);
}

CPU_TEST(lifetimes, the_next_call_after_a_restart_reconnects) {
    daemon_start(backend, NULL);
    const qenc_view x = random_matrix(QENC_FLOAT32, 2, 4);
    for (int route = IPC; route <= TCP; route++) {
        qenc_client *client = connect_by(route, backend);
        qenc_operand old = {.tensor = encode_ok(client, &x, AMPLITUDE)};
        qenc_call *call = NULL;
        qenc_tensor *results[QENC_MAX_RESULTS];
        kill(the_daemon.pid, SIGSTOP);
        waitpid(the_daemon.pid, NULL, WUNTRACED);
        assert_ok(qenc_submit(client, QENC_OP_ENCODE, operand_of(&x), 1, AMPLITUDE, &call, &error));
        daemon_stop(SIGKILL);
        assert_fails(qenc_call_wait(call, results, &error), QENC_UNAVAILABLE, "has ended");
        assert_fails(qenc_encode(client, operand_of(&x), NULL, AMPLITUDE, results, &error),
                     QENC_UNAVAILABLE, "cannot connect");
        daemon_start(backend, NULL);
        assert_encoded(AMPLITUDE, &x, encode_ok(client, &x, AMPLITUDE));
        assert_fails(qenc_inv_norm(client, &old, NULL, results, &error), QENC_NOT_FOUND,
                     "a connection that has ended");
        qenc_tensor_release(old.tensor);
        qenc_client_close(client);
    }
}

SERVICE_TEST(lifetimes, a_forked_child_gets_an_error_and_harms_nothing) {
    daemon_start(backend, NULL);
    const qenc_view x = random_matrix(QENC_FLOAT32, 2, 4);
    const qenc_operand *operand = operand_of(&x);
    for (int route = 0; route < ROUTE_COUNT; route++) {
        qenc_client *client = connect_by(route, backend);
        qenc_tensor *before = encode_ok(client, &x, AMPLITUDE);
        const pid_t child = fork();
        if (child == 0) {
            qenc_error error;
            qenc_client *another = NULL;
            qenc_tensor *states = NULL;
            const bool refused = qenc_client_open(the_daemon.url, NULL, &another, NULL) ==
                                     QENC_FAILED_PRECONDITION &&
                                 qenc_encode(client, operand, NULL, AMPLITUDE, &states, &error) ==
                                     QENC_FAILED_PRECONDITION &&
                                 strstr(error.message, "spawn");
            qenc_tensor_release(before);
            qenc_client_close(client);
            _exit(!refused);
        }
        int status = -1;
        cr_assert(waitpid(child, &status, 0) == child && status == 0);
        assert_encoded(AMPLITUDE, &x, encode_ok(client, &x, AMPLITUDE));
        assert_encoded(AMPLITUDE, &x, before);
        qenc_client_close(client);
    }
}
