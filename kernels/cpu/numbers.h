/* Runs of features as doubles, and their cosines and sines. */
#ifndef QENC_CPU_NUMBERS_H
#define QENC_CPU_NUMBERS_H

#include "element.h"

/* As qenc_element_load, for `count` numbers from `first`. */
void qenc_cpu_widen(const void *data, qenc_dtype dtype, int64_t first, int64_t count, double *to);

/* exp(i angle) for each angle, to about an ulp. Both arrays need room for a multiple of 4 entries,
 * and the spare ones are overwritten. Returns whether every angle is finite. */
bool qenc_cpu_cis(double *angles, int count, qenc_complex *to);

#endif
