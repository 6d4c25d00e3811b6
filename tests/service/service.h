/* What the service tests share. SERVICE_TEST(suite, name) makes cpu_suite/name and cuda_suite/name,
 * whose body has `backend`; CPU_TEST is for what no back end affects. */
#ifndef QENC_TEST_SERVICE_H
#define QENC_TEST_SERVICE_H

#include "daemon.h"
#include "qenc.h"
#include "reference.h"

#include <criterion/criterion.h>

#define TEST_ON(which, suite, name)                                                                \
    Test(which##_##suite, name, .timeout = 240) {                                                  \
        require_backend(#which);                                                                   \
        suite##_##name##_body(#which);                                                             \
        service_finish();                                                                          \
    }

#define TEST_BODY(suite, name)                                                                     \
    static void suite##_##name##_body(__attribute__((unused)) const char *backend)

#define SERVICE_TEST(suite, name)                                                                  \
    TEST_BODY(suite, name);                                                                        \
    TEST_ON(cpu, suite, name) TEST_ON(cuda, suite, name) TEST_BODY(suite, name)

#define CPU_TEST(suite, name)                                                                      \
    TEST_BODY(suite, name);                                                                        \
    TEST_ON(cpu, suite, name) TEST_BODY(suite, name)

#define OPTIONS(...) (&(qenc_options){.size = sizeof(qenc_options), __VA_ARGS__})

/* `call` is given &error. */
#define assert_ok(call)                                                                            \
    do {                                                                                           \
        qenc_error error;                                                                          \
        cr_assert((call) == QENC_OK, "%s: %s", #call, error.message);                              \
    } while (0)

#define assert_fails(call, expected, text)                                                         \
    do {                                                                                           \
        qenc_error error = {0};                                                                    \
        const qenc_status got = (call);                                                            \
        cr_assert(got == (expected) && strstr(error.message, text),                                \
                  "wanted %s \"%s\", got %s \"%s\"", #expected, text, qenc_status_name(got),       \
                  error.message);                                                                  \
    } while (0)

enum { EMBEDDED, IPC, TCP, ROUTE_COUNT };

/* The daemon must be up, except for EMBEDDED. */
qenc_client *connect_by(int route, const char *backend);
qenc_client *connect_to(const char *url);

uint64_t info_number(qenc_client *client, const char *name);

/* Memory from these three lasts until the end of the test. */
void *test_allocate(size_t bytes);
qenc_view random_matrix(qenc_dtype dtype, int64_t rows, int64_t width); /* float32 or float64 */
const qenc_operand *operand_of(const qenc_view *view);

qenc_tensor *encode_ok(qenc_client *client, const qenc_view *x, const qenc_options *options);

/* The tensor's mapped memory: itself on the host, else a copy made by the CUDA driver. */
qenc_view read_mapped(qenc_tensor *tensor);

/* Every row against the gate-by-gate reference. */
void assert_states(const qenc_options *options, const qenc_view *x, const qenc_view *states);

/* Checks the tensor through its mapping, and releases it. */
void assert_encoded(const qenc_options *options, const qenc_view *x, qenc_tensor *states);

/* Calls a function of the CUDA driver that takes up to four integers or pointers. */
void driver_call(const char *name, uint64_t a, uint64_t b, uint64_t c, uint64_t d);
void use_primary_context(void);

void service_finish(void);

#endif
