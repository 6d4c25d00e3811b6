/* Buffered reading from a descriptor, with a look ahead that can be taken back. */
#include "source.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Reads start small, for small files, and double. */
#define FIRST_BLOCK_BYTES 1024
#define MAX_BLOCK_BYTES (256 * QENC_KIB)

qenc_status qenc_source_errno(const char *name, const char *action, qenc_error *error) {
    const qenc_status status = errno == ENOENT   ? QENC_NOT_FOUND
                               : errno == EACCES ? QENC_PERMISSION_DENIED
                               : errno == ENOSPC ? QENC_RESOURCE_EXHAUSTED
                                                 : QENC_INVALID_ARGUMENT;
    return qenc_fail(error, status, "%.300s: cannot %s: %m", name, action);
}

void qenc_source_init(qenc_source *source, int fd, const char *name, bool keyword_messages) {
    *source = (qenc_source){.fd = fd, .keyword_messages = keyword_messages, .size = -1};
    /* The end of a long path says more than its start. */
    const size_t length = strlen(name), room = sizeof source->name - sizeof "...";
    snprintf(source->name, sizeof source->name, "%s%s", length > room ? "..." : "",
             length > room ? name + length - room : name);
    struct stat file;
    if (fstat(fd, &file) == 0 && S_ISREG(file.st_mode)) {
        source->size = file.st_size;
        source->position = lseek(fd, 0, SEEK_CUR);
    }
}

void qenc_source_close(qenc_source *source) {
    close(source->fd);
    free(source->buffer);
}

static qenc_status read_some(qenc_source *source, void *data, size_t room, size_t *got,
                             qenc_error *error) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(source->fd, data, room));
    if (count < 0) {
        return qenc_source_errno(source->name, "read it", error);
    }
    source->at_end = count == 0;
    source->position += count;
    *got += (size_t)count;
    return QENC_OK;
}

qenc_status qenc_source_fill(qenc_source *source, size_t bytes, qenc_error *error) {
    qenc_status status = QENC_OK;
    while (status == QENC_OK && source->end - source->start < bytes && !source->at_end) {
        if (!source->keep && source->start > 0) {
            source->end -= source->start;
            memmove(source->buffer, source->buffer + source->start, source->end);
            source->start = 0;
        }
        const size_t block =
            QENC_MIN(FIRST_BLOCK_BYTES + (size_t)source->position, MAX_BLOCK_BYTES);
        if (source->capacity <= source->end + block) {
            const size_t capacity = 2 * (source->end + block);
            char *buffer = realloc(source->buffer, capacity);
            if (!buffer) {
                return qenc_no_memory(error);
            }
            source->buffer = buffer;
            source->capacity = capacity;
        }
        status = read_some(source, source->buffer + source->end, block, &source->end, error);
        source->buffer[source->end] = '\0';
    }
    return status;
}

qenc_status qenc_source_read(qenc_source *source, void *data, size_t bytes, size_t *got,
                             qenc_error *error) {
    *got = QENC_MIN(bytes, source->end - source->start);
    memcpy(data, source->buffer + source->start, *got);
    source->start += *got;
    qenc_status status = QENC_OK;
    while (status == QENC_OK && *got < bytes && !source->at_end) {
        status = read_some(source, (char *)data + *got, bytes - *got, got, error);
    }
    return status;
}

qenc_status qenc_source_read_at(qenc_source *source, void *data, size_t bytes, int64_t offset,
                                qenc_error *error) {
    for (size_t done = 0; done < bytes;) {
        const ssize_t count = TEMP_FAILURE_RETRY(
            pread(source->fd, (char *)data + done, bytes - done, offset + (int64_t)done));
        if (count <= 0) {
            return count < 0 ? qenc_source_errno(source->name, "read it", error)
                             : qenc_refuse(source, error, "it shrank while it was being read");
        }
        done += (size_t)count;
    }
    return QENC_OK;
}

qenc_status qenc_source_spool(qenc_source *source, uint64_t max_bytes, qenc_error *error) {
    static const char action[] = "copy it to a temporary file";
    FILE *file = tmpfile();
    if (!file) {
        return qenc_source_errno(source->name, action, error);
    }
    uint64_t copied = 0;
    qenc_status status = QENC_OK;
    while (status == QENC_OK && copied < max_bytes && !source->at_end) {
        const size_t bytes = source->end - source->start;
        if (fwrite(source->buffer + source->start, 1, bytes, file) != bytes) {
            status = qenc_source_errno(source->name, action, error);
            goto done;
        }
        copied += bytes;
        source->start = source->end;
        status = qenc_source_fill(source, 1, error);
    }
    if (status == QENC_OK && (fflush(file) != 0 || dup2(fileno(file), source->fd) < 0 ||
                              lseek(source->fd, 0, SEEK_SET) < 0)) {
        status = qenc_source_errno(source->name, action, error);
    }
    source->size = (int64_t)copied;
    source->position = 0;
    source->start = source->end;
    source->at_end = false;
done:
    fclose(file);
    return status;
}
