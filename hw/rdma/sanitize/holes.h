/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A region's shadow: the parts that its program no longer has
 */

#ifndef HW_RDMA_SANITIZE_HOLES_H
#define HW_RDMA_SANITIZE_HOLES_H

#include "hw/rdma/sanitize/shadow.h"

typedef enum SanHoleKind {
    SAN_UNMAPPED,               /* for good, as the NIC has the old pages */
    SAN_FREE,                   /* until it is allocated again */
    SAN_NUM_HOLE_KINDS,
} SanHoleKind;

/* In offsets of the region's pages, as a span is */
typedef struct SanHole {
    uint64_t start, end;
    SanCause cause;
} SanHole;

/*
 * The driver finds a hole only afterwards, so the process says beforehand who
 * may be making one. With a length of zero, that is who deregisters the region.
 * These four count from the region's start.
 */
void san_holes_expect(RoceKey *region, uint64_t offset, uint64_t len,
                      SanCause cause);
SanCause san_holes_caller(const RoceKey *region, uint64_t offset, uint64_t len);
void san_holes_add(RoceKey *region, SanHoleKind kind, uint64_t offset,
                   uint64_t len, SanCause cause);
void san_holes_allocated(RoceKey *region, uint64_t offset, uint64_t len);

/*
 * There is no SAN_FREE hole until the process promises to tell of allocations.
 * If it is @strict, a peer must not even read such a hole.
 */
void san_holes_follow_heap(RoceKey *region, bool strict);
bool san_holes_are_strict(const RoceKey *region);

/* The first that @span reaches into, or NULL */
const SanHole *san_holes_find(const RoceKey *region, SanHoleKind kind,
                              const RoceSpan *span);
void san_holes_forget(RoceKey *region);

#endif
