/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The unit of persistence: a cache line, and who wrote it
 */

#ifndef HW_RDMA_PMEM_LINE_H
#define HW_RDMA_PMEM_LINE_H

#include <stdint.h>

#define PMEM_LINE   64
#define PMEM_LINES  64          /* in a page */
#define PMEM_PAGE   (PMEM_LINE * PMEM_LINES)

typedef enum PmemWriterKind {
    PMEM_BY_QP,
    PMEM_BY_DEVICE,
    PMEM_BY_CPU,
    PMEM_BY_STREAM,             /* a CPU's non-temporal store */
} PmemWriterKind;

typedef struct PmemWriter {
    uint32_t kind:8;
    uint32_t id:24;             /* of the QP or the CPU */
    uint32_t key;
} PmemWriter;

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
