/* Picks and prints the values that a summary shows. */
#include "summary.h"

#include "element.h"

#include <inttypes.h>
#include <stdio.h>

static qenc_complex load(const void *data, qenc_dtype dtype, int64_t index) {
    return qenc_dtype_is_complex(dtype)
               ? qenc_complex_of(qenc_element_load(data, dtype, 2 * index),
                                 qenc_element_load(data, dtype, 2 * index + 1))
               : qenc_complex_of(qenc_element_load(data, dtype, index), 0);
}

static double probability(const void *data, qenc_dtype dtype, int64_t index) {
    const qenc_complex z = load(data, dtype, index);
    return z.re * z.re + z.im * z.im;
}

static int64_t line_length(const qenc_view *view) {
    return view->ndim < 2 ? 1 : view->shape[view->ndim - 1];
}

static void keep_largest(summary *s, const qenc_view *states) {
    const size_t item = qenc_dtype_bytes(states->dtype);
    for (int64_t i = 0; i < states->shape[1]; i++) {
        const double p = probability(states->data, states->dtype, i);
        s->nonzero_amplitudes += p > 0;
        int place = s->line_count;
        while (place > 0 && p > probability(s->lines[place - 1].values, states->dtype, 0)) {
            place--;
        }
        if (p > 0 && place < SUMMARY_LINES) {
            s->line_count += s->line_count < SUMMARY_LINES;
            memmove(&s->lines[place + 1], &s->lines[place],
                    (size_t)(s->line_count - 1 - place) * sizeof *s->lines);
            s->lines[place].index = i;
            memcpy(s->lines[place].values, (char *)states->data + (size_t)i * item, item);
        }
    }
}

void summary_add(summary *s, const qenc_view *rows) {
    if (s->of_states) {
        if (s->line_count == 0) {
            keep_largest(s, rows);
        }
        return;
    }
    const int64_t length = line_length(rows), item = (int64_t)qenc_dtype_bytes(rows->dtype);
    for (int64_t i = 0; i < qenc_view_elements(rows) && s->line_count < SUMMARY_LINES;
         i += length) {
        memcpy(s->lines[s->line_count++].values, (char *)rows->data + i * item,
               (size_t)(QENC_MIN(length, SUMMARY_COLUMNS) * item));
    }
}

static qenc_short_text value_text(const void *data, qenc_dtype dtype, int64_t index) {
    qenc_short_text out;
    const qenc_complex z = load(data, dtype, index);
    if (dtype == QENC_INT64) {
        snprintf(out.text, sizeof out.text, "%" PRId64, ((const int64_t *)data)[index]);
    } else if (qenc_dtype_is_complex(dtype)) {
        snprintf(out.text, sizeof out.text, "%.6g%+.6gi", z.re + 0, z.im + 0); /* no -0 */
    } else {
        snprintf(out.text, sizeof out.text, "%.6g", z.re + 0);
    }
    return out;
}

static void print_amplitudes(const summary *s, const qenc_view *states) {
    const int qubits = __builtin_ctzll((uint64_t)states->shape[1]);
    printf("State 0 has %" PRId64 " nonzero amplitude%s%s:\n", s->nonzero_amplitudes,
           s->nonzero_amplitudes == 1 ? "" : "s",
           s->nonzero_amplitudes > s->line_count ? "; the largest" : "");
    const int bits_width = QENC_MAX(qubits + 2, 4);
    printf("%10s  %-*s  %-11s  %s\n", "index", bits_width, "bits", "probability", "amplitude");
    for (int i = 0; i < s->line_count; i++) {
        char ket[QENC_MAX_QUBITS + 3] = "|";
        for (int bit = 0; bit < qubits; bit++) {
            ket[qubits - bit] = (char)('0' + (s->lines[i].index >> bit & 1));
        }
        ket[qubits + 1] = '>';
        printf("%10" PRId64 "  %-*s  %-11.6g  %s\n", s->lines[i].index, bits_width, ket,
               probability(s->lines[i].values, states->dtype, 0),
               value_text(s->lines[i].values, states->dtype, 0).text);
    }
}

/* The index of a line, such as [0, 3]. */
static qenc_short_text line_label(const qenc_view *whole, int64_t line) {
    qenc_view index = {.ndim = QENC_MAX(whole->ndim - 1, 1)};
    for (int axis = index.ndim - 1; axis >= 0; axis--) {
        index.shape[axis] = line % whole->shape[axis];
        line /= whole->shape[axis];
    }
    return qenc_view_shape_text(&index);
}

void summary_print(const summary *s, const qenc_view *whole) {
    if (s->of_states) {
        print_amplitudes(s, whole);
        return;
    }
    const int64_t length = line_length(whole);
    const int64_t shown =
        QENC_MIN(length, qenc_dtype_is_complex(whole->dtype) ? 4 : SUMMARY_COLUMNS);
    int width = 0;
    for (int64_t i = 0; i < s->line_count * shown; i++) {
        const qenc_short_text value =
            value_text(s->lines[i / shown].values, whole->dtype, i % shown);
        width = QENC_MAX(width, (int)strlen(value.text));
    }
    for (int i = 0; i < s->line_count; i++) {
        printf("%s", whole->ndim ? line_label(whole, i).text : "");
        for (int64_t j = 0; j < shown; j++) {
            printf("%s%*s", whole->ndim ? "  " : "", width,
                   value_text(s->lines[i].values, whole->dtype, j).text);
        }
        puts(shown < length ? "  ..." : "");
    }
    if (s->line_count * length < qenc_view_elements(whole)) {
        puts("...");
    }
}
