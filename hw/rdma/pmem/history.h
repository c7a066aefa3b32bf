/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * States that volatile lines have had, and that a cache may have evicted
 *
 * Only the latest are kept. A line without them still has its durable state and
 * its newest, so none is made up and nothing durable is lost.
 */

#ifndef HW_RDMA_PMEM_HISTORY_H
#define HW_RDMA_PMEM_HISTORY_H

#include <stddef.h>
#include <string.h>

#include "hw/rdma/pmem/line.h"

#define PMEM_HISTORY 8192

/* What a write replaced. Versions are numbered from 1. */
typedef struct PmemVersion {
    uint8_t data[PMEM_LINE];
    PmemWriter writer;          /* the last before that write */
    uint64_t bytes;             /* those of that write */
    uint64_t offset;
    uint64_t earlier;           /* the line's version before it, or zero */
} PmemVersion;

typedef struct PmemHistory {
    uint64_t count;
    PmemVersion ring[PMEM_HISTORY];
} PmemHistory;

/* The version that is to be filled in has the number history->count */
static inline PmemVersion *pmem_history_add(PmemHistory *history)
{
    return &history->ring[history->count++ % PMEM_HISTORY];
}

/* Returns NULL if it is no longer kept */
static inline const PmemVersion *pmem_history_find(const PmemHistory *history,
                                                   uint64_t offset,
                                                   uint64_t number)
{
    const PmemVersion *version = &history->ring[(number - 1) % PMEM_HISTORY];

    return number && history->count - number < PMEM_HISTORY &&
           version->offset == offset && version->earlier < number ? version
                                                                  : NULL;
}

#endif
