/* Arithmetic on 32-byte vectors of floats (`single`) or doubles; a complex number takes two lanes.
 * Everything is inlined, so `single` costs nothing where the caller passes a constant, and each of
 * QENC_CPU_CLONES gets its own instructions. No pointer needs alignment. */
#ifndef QENC_CPU_LANES_H
#define QENC_CPU_LANES_H

#include "element.h"
#include "status.h"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#define QENC_ALWAYS_INLINE static inline __attribute__((always_inline))
#define LANES_BYTES 32

typedef double lanes __attribute__((vector_size(LANES_BYTES)));
typedef float float_lanes __attribute__((vector_size(LANES_BYTES)));
typedef uint64_t bit_lanes __attribute__((vector_size(LANES_BYTES)));
typedef double half_lanes __attribute__((vector_size(LANES_BYTES / 2)));
typedef float four_floats __attribute__((vector_size(LANES_BYTES / 2)));

#define LANES_APPLY(a, operator, b, single)                                                        \
    ((single) ? (lanes)((float_lanes)(a) operator(float_lanes)(b)) : (a) operator(b))
#define lanes_add(a, b, single) LANES_APPLY(a, +, b, single)
#define lanes_sub(a, b, single) LANES_APPLY(a, -, b, single)

QENC_ALWAYS_INLINE lanes lanes_load(const void *from) {
    lanes v;
    memcpy(&v, from, sizeof v);
    return v;
}

QENC_ALWAYS_INLINE void lanes_store(void *to, lanes v) {
    memcpy(to, &v, sizeof v);
}

/* Four numbers, as doubles. */
QENC_ALWAYS_INLINE lanes lanes_load_wide(const void *from, bool single) {
    const float *x = from;
    return single ? (lanes){x[0], x[1], x[2], x[3]} : lanes_load(from);
}

/* Eight doubles as floats, or else four as they are. */
QENC_ALWAYS_INLINE lanes lanes_load_narrow(const void *from, bool single) {
    if (!single) {
        return lanes_load(from);
    }
    const four_floats low = __builtin_convertvector(lanes_load(from), four_floats);
    const four_floats high =
        __builtin_convertvector(lanes_load((const char *)from + LANES_BYTES), four_floats);
    return (lanes)__builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7);
}

/* Whether to write `bytes` at `data` past the caches: they would not stay there, and an ordinary
 * store first reads the line that it replaces. */
static inline bool lanes_should_bypass(const void *data, uint64_t bytes) {
    return bytes >= 16 * QENC_MIB && (uintptr_t)data % sizeof(half_lanes) == 0;
}

QENC_ALWAYS_INLINE void lanes_write_half(void *to, half_lanes v, bool bypass) {
#ifdef __x86_64__
    if (bypass) {
        _mm_stream_pd(to, v);
        return;
    }
#endif
    (void)bypass;
    memcpy(to, &v, sizeof v);
}

/* With `bypass`, the thread must end with lanes_flush. */
QENC_ALWAYS_INLINE void lanes_write(void *to, lanes v, bool bypass) {
    if (bypass) {
        lanes_write_half(to, __builtin_shufflevector(v, v, 0, 1), true);
        lanes_write_half((char *)to + sizeof(half_lanes), __builtin_shufflevector(v, v, 2, 3),
                         true);
    } else {
        lanes_store(to, v);
    }
}

static inline void lanes_flush(void) {
#ifdef __x86_64__
    _mm_sfence();
#endif
}

QENC_ALWAYS_INLINE lanes lanes_times_i(lanes v, bool single) {
    if (single) {
        const float_lanes f = (float_lanes)v;
        return (lanes)(__builtin_shufflevector(f, f, 1, 0, 3, 2, 5, 4, 7, 6) *
                       (float_lanes){-1, 1, -1, 1, -1, 1, -1, 1});
    }
    return __builtin_shufflevector(v, v, 1, 0, 3, 2) * (lanes){-1, 1, -1, 1};
}

/* A complex factor for each number in a vector: (re, re) and (-im, im). */
typedef struct rotor {
    lanes re, im;
} rotor;

QENC_ALWAYS_INLINE rotor rotor_of(lanes v, bool single) {
    if (single) {
        const float_lanes f = (float_lanes)v;
        return (rotor){(lanes)__builtin_shufflevector(f, f, 0, 0, 2, 2, 4, 4, 6, 6),
                       (lanes)(__builtin_shufflevector(f, f, 1, 1, 3, 3, 5, 5, 7, 7) *
                               (float_lanes){-1, 1, -1, 1, -1, 1, -1, 1})};
    }
    return (rotor){__builtin_shufflevector(v, v, 0, 0, 2, 2),
                   __builtin_shufflevector(v, v, 1, 1, 3, 3) * (lanes){-1, 1, -1, 1}};
}

/* The same factor everywhere. A real one also scales a vector of real numbers. */
QENC_ALWAYS_INLINE rotor rotor_repeat(qenc_complex z, bool single) {
    if (single) {
        return (rotor){(lanes)((float)z.re * (float_lanes){1, 1, 1, 1, 1, 1, 1, 1}),
                       (lanes)((float)z.im * (float_lanes){-1, 1, -1, 1, -1, 1, -1, 1})};
    }
    return (rotor){z.re * (lanes){1, 1, 1, 1}, z.im * (lanes){-1, 1, -1, 1}};
}

QENC_ALWAYS_INLINE lanes lanes_rotate(lanes v, rotor by, bool single) {
    if (single) {
        const float_lanes f = (float_lanes)v;
        return (lanes)(f * (float_lanes)by.re +
                       __builtin_shufflevector(f, f, 1, 0, 3, 2, 5, 4, 7, 6) * (float_lanes)by.im);
    }
    return v * by.re + __builtin_shufflevector(v, v, 1, 0, 3, 2) * by.im;
}

QENC_ALWAYS_INLINE lanes lanes_complex_mul(lanes a, lanes b, bool single) {
    return lanes_rotate(a, rotor_of(b, single), single);
}

#endif
