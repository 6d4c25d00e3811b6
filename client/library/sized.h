/* Option structs begin with their size, so that programs built for any version keep working. */
#ifndef QENC_SIZED_H
#define QENC_SIZED_H

#include "status.h"

#include <string.h>

/* Fields that the caller's version lacks are zero. It may have more, if it has set none of them. */
static inline qenc_status qenc_sized_copy(void *ours, size_t our_bytes, const void *theirs,
                                          qenc_error *error) {
    memset(ours, 0, our_bytes);
    if (!theirs) {
        return QENC_OK;
    }
    const size_t their_bytes = *(const size_t *)theirs;
    if (their_bytes < sizeof(size_t) || their_bytes > 4096) {
        return qenc_invalid(error, "the options' size is %zu; set it to the struct's sizeof",
                            their_bytes);
    }
    for (size_t i = our_bytes; i < their_bytes; i++) {
        if (((const uint8_t *)theirs)[i]) {
            return qenc_fail(error, QENC_UNIMPLEMENTED, "an option is set that libqenc %s lacks",
                             qenc_version());
        }
    }
    memcpy(ours, theirs, QENC_MIN(our_bytes, their_bytes));
    return QENC_OK;
}

#endif
