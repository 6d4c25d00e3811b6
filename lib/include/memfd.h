/* Host memory that can be handed to a client. */
#ifndef QENC_MEMFD_H
#define QENC_MEMFD_H

#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

/* Sealed, so that a client cannot shrink the file and make the daemon's next access fault. */
static inline int qenc_memfd_create(const char *name, uint64_t bytes) {
    const int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 && (ftruncate(fd, (off_t)bytes) != 0 ||
                    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)) {
        close(fd);
        return -1;
    }
    return fd;
}

#endif
