/* 64-bit keys that order complex numbers by magnitude, with no overflow or underflow. Compiled as
 * both C and CUDA, to the same bits, and without branches, so that loops over them vectorise.
 * As for hypot, an infinite part makes the magnitude infinite even beside a NaN. */
#ifndef QENC_COMPLEX_KEY_H
#define QENC_COMPLEX_KEY_H

#include "element.h"

QENC_INLINE int64_t qenc_double_bits(double value) {
    int64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

QENC_INLINE double qenc_bits_double(int64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* `finite` is the key if both parts are. No other key is 0 or all ones, so NaN wins whether keys
 * are flipped or not. */
QENC_INLINE uint64_t qenc_complex_key(uint64_t finite, double re, double im, uint64_t flip) {
    const uint64_t infinite = -(uint64_t)((fabs(re) == INFINITY) | (fabs(im) == INFINITY));
    const uint64_t nan = -(uint64_t)((re != re) | (im != im)) & ~infinite;
    return ((((finite + 1) | infinite) + infinite) ^ flip) | nan;
}

/* In double, the squares are exact. */
QENC_INLINE uint64_t qenc_complex64_key(float re, float im, uint64_t flip) {
    const double x = re;
    const double y = im;
    return qenc_complex_key((uint64_t)qenc_double_bits(x * x + y * y), x, y, flip);
}

/* The magnitude as a double whose exponent has one more bit. Parts are scaled by 2^600 or 2^-600
 * where their squares would be out of range. */
QENC_INLINE uint64_t qenc_complex128_key(double re, double im, uint64_t flip) {
    const int64_t octave = INT64_C(1) << 52;
    const int64_t one = 1023 * octave;
    const int64_t x = qenc_double_bits(re) & INT64_MAX;
    const int64_t y = qenc_double_bits(im) & INT64_MAX;
    const int64_t larger = x > y ? x : y;
    const int64_t shift = (-(int64_t)(larger < one - 400 * octave) & 600 * octave) -
                          (-(int64_t)(larger > one + 400 * octave) & 600 * octave);
    const double a = qenc_bits_double(larger) * qenc_bits_double(one + shift);
    const double b = qenc_bits_double(x ^ y ^ larger) * qenc_bits_double(one + shift);
    const uint64_t root = (uint64_t)qenc_double_bits(sqrt(fma(a, a, b * b)));
    const uint64_t key = (root + (uint64_t)(64 * octave - shift)) & -(uint64_t)(larger != 0);
    return qenc_complex_key(key, re, im, flip);
}

#endif
