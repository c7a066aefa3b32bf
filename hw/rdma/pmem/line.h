/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The unit of persistence: a cache line
 */

#ifndef HW_RDMA_PMEM_LINE_H
#define HW_RDMA_PMEM_LINE_H

#include "hw/rdma/pmem/host.h"

#define PMEM_LINE   64
#define PMEM_LINES  64          /* in a page */
#define PMEM_PAGE   (PMEM_LINE * PMEM_LINES)

/* A mask of bytes in a line, or of lines in a page. It must not be empty. */
static inline uint64_t pmem_mask(unsigned start, unsigned end)
{
    return UINT64_MAX >> (64 - (end - start)) << start;
}

#define PMEM_FOREACH_BIT(i, mask) \
    for (uint64_t i##_left = (mask), i; \
         i##_left && (i = __builtin_ctzll(i##_left), 1); \
         i##_left &= i##_left - 1)

static inline void pmem_copy_bytes(uint8_t *to, const uint8_t *from,
                                   uint64_t bytes)
{
    if (bytes == UINT64_MAX) {
        __builtin_memcpy(to, from, PMEM_LINE);
        return;
    }
    PMEM_FOREACH_BIT(i, bytes) {
        to[i] = from[i];
    }
}

#endif
