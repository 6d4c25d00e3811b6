/* The kinds of memory that a back end makes, and outputs too large for 32-bit indices. */
#include "encode_cases.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static void copy(void *to, const void *from, uint64_t bytes) {
    qenc_backend *backend = harness_backend();
    uint64_t fault = 0;
    cr_assert_eq(backend->copy(harness_stream(), to, from, bytes, NULL), QENC_OK);
    cr_assert_eq(backend->finish(harness_stream(), &fault, NULL), QENC_OK);
    cr_assert_eq(fault, QENC_NO_FAULT);
}

static void check_sealed_memfd(const qenc_memory *memory, const void *contents) {
    cr_assert_neq(ftruncate(memory->fd, 0), 0, "kind %d can be shrunk", memory->kind);
    cr_assert(fcntl(memory->fd, F_GET_SEALS) & F_SEAL_SEAL);
    void *mapped = mmap(NULL, memory->bytes, PROT_READ, MAP_SHARED, memory->fd, 0);
    cr_assert_neq(mapped, MAP_FAILED);
    cr_assert_eq(memcmp(mapped, contents, memory->bytes), 0);
    munmap(mapped, memory->bytes);
}

static void check_kind(qenc_memory_kind kind, const qenc_view *pattern) {
    qenc_backend *backend = harness_backend();
    qenc_memory memory = {.kind = kind, .bytes = qenc_view_bytes(pattern)};
    qenc_error error = {0};
    const qenc_status status = backend->memory_create(backend, &memory, &error);
    if (kind == QENC_MEMORY_DEVICE_CLASSIC && !backend->is_gpu) {
        cr_assert_eq(status, QENC_FAILED_PRECONDITION);
        return;
    }
    cr_assert_eq(status, QENC_OK, "kind %d: %s", kind, error.message);
    char *seen = memset(tensors_allocate(memory.bytes), 1, memory.bytes);
    copy(seen, memory.base, memory.bytes);
    cr_assert_eq(memcmp(seen, tensors_allocate(memory.bytes), memory.bytes), 0,
                 "kind %d is not zeroed", kind);
    copy(memory.base, pattern->data, memory.bytes);
    copy(seen, memory.base, memory.bytes);
    cr_assert_eq(memcmp(seen, pattern->data, memory.bytes), 0);

    const bool shared = kind == QENC_MEMORY_DEVICE_SHARED || kind == QENC_MEMORY_HOST_SHARED;
    cr_assert_eq(memory.fd >= 0, shared);
    if (shared && (kind == QENC_MEMORY_HOST_SHARED || !backend->is_gpu)) {
        check_sealed_memfd(&memory, pattern->data);
    }
    const int fd = memory.fd;
    cr_assert(!shared || fcntl(fd, F_GETFD) & FD_CLOEXEC, "kind %d leaks into children", kind);
    backend->memory_destroy(backend, &memory);
    cr_assert(!shared || fcntl(fd, F_GETFD) < 0, "kind %d keeps its descriptor", kind);
}

/* Twice, so that the second round may be given what the first one filled. */
KERNEL_TEST(memory, each_kind_starts_zeroed_and_holds_data) {
    const qenc_view pattern =
        tensor_random(QENC_FLOAT64, SHAPE(QENC_MEMORY_GRANULE_BYTES / sizeof(double)), 1, 2);
    for (int round = 0; round < 2; round++) {
        for (qenc_memory_kind kind = QENC_MEMORY_DEVICE; kind <= QENC_MEMORY_HOST_SHARED; kind++) {
            check_kind(kind, &pattern);
        }
    }
}

KERNEL_TEST(memory, too_much_is_refused_and_nothing_is_lost) {
    qenc_backend *backend = harness_backend();
    if (!harness_small()) { /* compute-sanitizer counts a refusal as an error */
        qenc_memory memory = {.kind = QENC_MEMORY_DEVICE, .bytes = QENC_MAX_TENSOR_BYTES};
        cr_assert_eq(backend->memory_create(backend, &memory, NULL), QENC_ABORTED);
    }
    const qenc_view x = MATRIX(QENC_FLOAT32, 1, 2, 3, 4);
    encode_checked(OPTIONS(.encoding = "amplitude"), &x, NULL);
}

#define TAIL_QUBITS 20
#define TAIL_BYTES (sizeof(float) << TAIL_QUBITS)
#define HUGE_ROWS ((1 << (32 - TAIL_QUBITS)) + 1)

/* Makes all but the last two tails of host memory views of one small file, so that writing 16 GiB
 * takes almost none. */
static void fold_onto_one_file(const qenc_memory *memory) {
    const int fd = memfd_create("fold", MFD_CLOEXEC);
    cr_assert_eq(ftruncate(fd, TAIL_BYTES), 0);
    bool mapped = true;
    for (uint64_t at = 0; at < memory->bytes - 2 * TAIL_BYTES; at += TAIL_BYTES) {
        mapped &= mmap((char *)memory->base + at, TAIL_BYTES, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_FIXED | MAP_POPULATE, fd, 0) != MAP_FAILED;
    }
    close(fd);
    cr_assert(mapped);
}

/* Encodes x as float32 into `out`, and returns the last 2^TAIL_QUBITS amplitudes. */
static qenc_view encode_tail(const char *encoding, int qubits, const qenc_view *x, char *out) {
    qenc_plan plan;
    const qenc_options *options =
        OPTIONS(.encoding = encoding, .qubits = qubits, .dtype = QENC_FLOAT32);
    cr_assert_eq(qenc_plan_init(&plan, QENC_OP_ENCODE, x, 1, options, NULL), QENC_OK);
    const qenc_view tail = tensor_zeros(QENC_FLOAT32, SHAPE(1, 1 << TAIL_QUBITS));
    char *last = out + qenc_view_bytes(&plan.results[0]) - TAIL_BYTES;
    copy(last, memset(tail.data, 0xff, TAIL_BYTES), TAIL_BYTES);
    cr_assert_eq(harness_run_into(&plan, out), QENC_NO_FAULT);
    copy(tail.data, last, TAIL_BYTES);
    return tail;
}

static void check_huge_outputs(char *out) {
    static const char *const names[] = {"amplitude", "basis", "angle"};
    static const int widths[] = {5, 1, TAIL_QUBITS};
    for (size_t e = 0; e < QENC_COUNT(names); e++) {
        const qenc_view x = tensor_random(QENC_INT32, SHAPE(HUGE_ROWS, widths[e]), 1, 1000);
        const qenc_view tail = encode_tail(names[e], TAIL_QUBITS, &x, out);
        const qenc_view last_row = qenc_view_rows(&x, HUGE_ROWS - 1, 1);
        assert_states(OPTIONS(.encoding = names[e], .qubits = TAIL_QUBITS), &last_row, &tail);
    }
    /* With the upper qubits at |1>, the tail of the largest state is that of the lower ones. */
    qenc_view x = tensor_random(QENC_FLOAT64, SHAPE(1, QENC_MAX_QUBITS), -3, 3);
    for (int k = TAIL_QUBITS; k < QENC_MAX_QUBITS; k++) {
        tensor_set(&x, k, M_PI / 2);
    }
    const qenc_view tail = encode_tail("angle", QENC_MAX_QUBITS, &x, out);
    x.shape[1] = TAIL_QUBITS;
    assert_states(OPTIONS(.encoding = "angle"), &x, &tail);
}

KERNEL_TEST(memory, more_than_2_to_the_32_amplitudes) {
#ifdef __SANITIZE_ADDRESS__
    cr_skip_test("checking each of 64 GiB of stores takes too long");
#endif
    qenc_backend *backend = harness_backend();
    qenc_memory memory = {.kind = QENC_MEMORY_DEVICE, .bytes = HUGE_ROWS * TAIL_BYTES};
    if (harness_small() || backend->memory_create(backend, &memory, NULL) != QENC_OK) {
        cr_skip_test("this needs 16 GiB of device memory, or of address space on the CPU");
    }
    if (!backend->is_gpu) {
        fold_onto_one_file(&memory);
    }
    check_huge_outputs(memory.base);
    backend->memory_destroy(backend, &memory);
}
