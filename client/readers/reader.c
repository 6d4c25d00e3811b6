/* Opens a file as whichever format it has. */
#include "formats.h"
#include "npy_header.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct qenc_reader {
    qenc_source source;
    const qenc_format *format;
    void *state;
    qenc_read_layout layout;
    int64_t rows_given;
};

qenc_status qenc_reader_open(const char *path, const qenc_read_options *options,
                             qenc_reader **reader, qenc_error *error) {
    const bool piped = strcmp(path, "-") == 0;
    const char *name = piped ? "standard input" : path;
    const int fd =
        piped ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    *reader = NULL;
    return fd < 0 ? qenc_source_errno(name, "open it", error)
                  : qenc_reader_open_fd(fd, name, options, reader, error);
}

qenc_status qenc_reader_open_fd(int fd, const char *name, const qenc_read_options *options,
                                qenc_reader **reader, qenc_error *error) {
    static const qenc_read_options defaults = {0};
    options = options ? options : &defaults;
    *reader = NULL;
    qenc_reader *opened = calloc(1, sizeof *opened);
    if (!opened) {
        close(fd);
        return qenc_no_memory(error);
    }
    qenc_source *source = &opened->source;
    qenc_source_init(source, fd, name, options->keyword_messages);
    const size_t magic_bytes = strlen(QENC_NPY_MAGIC);
    qenc_status status = qenc_source_fill(source, magic_bytes, error);
    if (status == QENC_OK) {
        const bool is_npy = strncmp(source->buffer, QENC_NPY_MAGIC, magic_bytes) == 0;
        opened->format = is_npy ? &qenc_npy_format : &qenc_csv_format;
        status = opened->format->open(source, options, &opened->state, &opened->layout, error);
    }
    if (status != QENC_OK) {
        qenc_reader_close(opened);
        return status;
    }
    *reader = opened;
    return QENC_OK;
}

void qenc_reader_close(qenc_reader *reader) {
    if (!reader) {
        return;
    }
    if (reader->state) {
        reader->format->close(reader->state);
    }
    qenc_source_close(&reader->source);
    free(reader);
}

const qenc_read_layout *qenc_reader_layout(const qenc_reader *reader) {
    return &reader->layout;
}

const char *qenc_reader_name(const qenc_reader *reader) {
    return reader->source.name;
}

qenc_status qenc_reader_read(qenc_reader *reader, void *data, int64_t max_rows, int64_t *rows,
                             int64_t *lines, qenc_error *error) {
    const qenc_status status =
        reader->format->read(reader->state, data, max_rows, rows, lines, error);
    reader->rows_given += *rows;
    return status;
}

static bool resize(void **array, int64_t count, uint64_t item_bytes) {
    void *resized = reallocarray(*array, (size_t)QENC_MAX(count, 1), QENC_MAX(item_bytes, 1));
    *array = resized ? resized : *array;
    return resized != NULL;
}

qenc_status qenc_reader_read_all(qenc_reader *reader, qenc_view *all, int64_t **lines,
                                 qenc_error *error) {
    qenc_read_layout layout = reader->layout;
    const int64_t declared = layout.ndim ? layout.shape[0] : 1;
    const bool with_lines = lines && declared < 0;
    char *data = NULL;
    int64_t *starts = NULL, total = 0;
    qenc_status status = QENC_OK;
    if (declared >= 0 && (declared == 0 || layout.row_bytes == 0)) {
        total = declared;
        status = resize((void **)&data, 1, 1) ? QENC_OK : qenc_no_memory(error);
    }
    /* Only a regular file's header has been checked against its size, so a pipe's memory doubles
     * as its rows arrive. */
    for (int64_t room = 0; status == QENC_OK && total == room && total != declared;) {
        room = QENC_MAX(2 * room, (int64_t)(QENC_KIB / QENC_MAX(layout.row_bytes, 1)) + 1);
        if (declared >= 0 && (room > declared || reader->source.size >= 0)) {
            room = declared;
        }
        if (!resize((void **)&data, room, layout.row_bytes) ||
            (with_lines && !resize((void **)&starts, room, sizeof *starts))) {
            status = qenc_no_memory(error);
            break;
        }
        int64_t rows = 0;
        status = qenc_reader_read(reader, data + (size_t)total * layout.row_bytes, room - total,
                                  &rows, starts ? starts + total : NULL, error);
        total += rows;
    }
    layout.shape[0] = total;
    if (status == QENC_OK) {
        status = qenc_view_init(all, reader->source.name, layout.dtype, (size_t)layout.ndim,
                                layout.shape, NULL, error);
    }
    if (status != QENC_OK) {
        free(data);
        free(starts);
        return status;
    }
    all->data = data;
    if (lines) {
        *lines = starts;
    }
    return QENC_OK;
}

double qenc_reader_progress(const qenc_reader *reader) {
    const qenc_source *source = &reader->source;
    if (reader->layout.ndim > 0 && reader->layout.shape[0] > 0) {
        return (double)reader->rows_given / (double)reader->layout.shape[0];
    }
    return source->size > 0 ? (double)qenc_source_offset(source) / (double)source->size : -1;
}
