/* What the suites for encode share. */
#ifndef QENC_TEST_ENCODE_CASES_H
#define QENC_TEST_ENCODE_CASES_H

#include "harness.h"

typedef struct encoding_case {
    const char *name;
    const char *rotation;
    bool real;        /* its states may be float32 or float64 */
    bool entangles;   /* the layers form */
    double max_angle; /* up to which the error bound holds */
} encoding_case;

/* The ten encodings, pennylane-angle once for each rotation. */
#define ENCODING_CASE_COUNT 12
extern const encoding_case encoding_cases[ENCODING_CASE_COUNT];

#define FOR_EACH_ENCODING(e)                                                                       \
    for (const encoding_case *e = encoding_cases; e < encoding_cases + ENCODING_CASE_COUNT; e++)

bool case_is(const encoding_case *e, const char *name);
qenc_options case_options(const encoding_case *e, int qubits, qenc_dtype dtype);

/* Random rows of the full width for `qubits`, over the whole range that the bounds cover. */
qenc_view case_features(const encoding_case *e, int qubits, int64_t rows, qenc_dtype dtype);

/* Fails the test unless the result is within the bound of the reference. Past 64 rows or 2^15
 * amplitudes it compares a sample, always with the first row and the last, and checks every
 * row's norm. */
void assert_states(const qenc_options *options, const qenc_view *x, const qenc_view *states);

/* Encodes, calls assert_states, and returns the states. */
qenc_view encode_checked(const qenc_options *options, const qenc_view *x, const manner *how);

#endif
