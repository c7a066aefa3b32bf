/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The calls that take pages away
 */

#include <stdarg.h>
#include <sys/mman.h>

#include "witness.h"

INTERPOSED int munmap(void *addr, size_t length)
{
    note_loss(LOSS_UNMAPPED, addr, length, CALLER);
    return REAL(munmap)(addr, length);
}

INTERPOSED int madvise(void *addr, size_t length, int advice)
{
    if (advice == MADV_DONTNEED || advice == MADV_REMOVE) {
        note_loss(LOSS_DISCARDED, addr, length, CALLER);
    }
    return REAL(madvise)(addr, length, advice);
}

#define MAPS(name) \
    INTERPOSED void *name(void *addr, size_t length, int protection, \
                          int flags, int fd, off_t offset) \
    { \
        if (flags & MAP_FIXED) { \
            note_loss(LOSS_UNMAPPED, addr, length, CALLER); \
        } \
        addr = REAL(name)(addr, length, protection, flags, fd, offset); \
        uring_mapped(fd, offset, addr); \
        return addr; \
    }

MAPS(mmap)
MAPS(mmap64)

/* Whether it moves is known only afterwards, and the driver will find out */
INTERPOSED void *mremap(void *addr, size_t length, size_t new_length, int flags,
                        ...)
{
    void *target = NULL;
    va_list ap;

    if (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) {
        va_start(ap, flags);
        target = va_arg(ap, void *);
        va_end(ap);
    }
    if (flags & MREMAP_FIXED) {
        note_loss(LOSS_UNMAPPED, target, new_length, CALLER);
    }
    note_loss(LOSS_DISCARDED, addr, length, CALLER);
    return REAL(mremap)(addr, length, new_length, flags, target);
}
