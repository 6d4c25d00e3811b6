/* Turns the options `columns` and `exclude` into positions. */
#ifndef QENC_COLUMNS_H
#define QENC_COLUMNS_H

#include "source.h"

/* Whether some entry can only be a name. */
bool qenc_columns_need_names(const qenc_read_options *options);

/* Chooses among `width` columns, at most QENC_CSV_MAX_COLUMNS. `names` is NULL without a header.
 * With no `columns`, the choice starts at `first`. The caller frees *positions, even on failure. */
qenc_status qenc_columns_choose(const qenc_source *source, const qenc_read_options *options,
                                char *const *names, int64_t width, int64_t first,
                                int32_t **positions, int64_t *count, qenc_error *error);

#endif
