/* The start of a result, for people. It is gathered as rows pass, and printed only on success. */
#ifndef QENC_CLI_SUMMARY_H
#define QENC_CLI_SUMMARY_H

#include "view.h"

#define SUMMARY_LINES 10
#define SUMMARY_COLUMNS 8

typedef struct summary {
    /* Of states: the first one's largest amplitudes. Otherwise the first runs along the last
     * axis, or of a 1-D result the first elements. */
    bool of_states;
    int line_count;
    struct summary_line {
        int64_t index;
        _Alignas(16) char values[SUMMARY_COLUMNS * 16];
    } lines[SUMMARY_LINES];
    int64_t nonzero_amplitudes;
} summary;

void summary_add(summary *s, const qenc_view *rows);
void summary_print(const summary *s, const qenc_view *whole);

#endif
