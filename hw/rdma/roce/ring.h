/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Page lists, and the rings that live in them
 */

#ifndef HW_RDMA_ROCE_RING_H
#define HW_RDMA_ROCE_RING_H

#include "roce.h"

/* All lists together, which is 256 MiB of host memory */
#define ROCE_MAX_PAGES  (1u << 25)

/* With no addresses, an offset is itself the bus address */
typedef struct RocePages {
    uint64_t *addr;
    uint32_t count;
    uint8_t shift;
} RocePages;

/* The guest can write anything to a ring, so its geometry is kept here */
typedef struct RoceRing {
    RocePages pages;
    uint64_t base;
    uint8_t log_slots;          /* zero: there is no ring */
    uint8_t log_slot_size;
    uint32_t index;             /* the one that the device owns */
    uint32_t guest_index;       /* the other one, as last read */
} RoceRing;

typedef enum RoceRingResult {
    ROCE_RING_OK,
    ROCE_RING_NO_SLOT,          /* empty to its consumer, full to a producer */
    ROCE_RING_FAULT,
} RoceRingResult;

/* pages.c */
enum rxf_command_status roce_pages_stage(RoceDevice *dev,
                                         struct rxf_command *cmd);
void roce_pages_unstage(RoceDevice *dev);
bool roce_pages_alloc(RoceDevice *dev, RocePages *pages, uint32_t count,
                      unsigned shift);
void roce_pages_free(RoceDevice *dev, RocePages *pages);
bool roce_pages_fetch(RoceDevice *dev, uint64_t list, uint64_t *addr,
                      uint32_t count);
bool roce_pages_aligned(RoceDevice *dev, const uint64_t *addr, uint32_t count,
                        unsigned shift);
/* Copies @count staged pages, starting at @first */
enum rxf_command_status roce_pages_take(RoceDevice *dev, RocePages *pages,
                                        uint32_t first, uint32_t count,
                                        unsigned shift);
bool roce_pages_staged(RoceDevice *dev, uint64_t count);
/* How much of @len at @offset is contiguous, starting at *@addr */
uint64_t roce_pages_run(const RocePages *pages, uint64_t offset, uint64_t len,
                        uint64_t *addr);
bool roce_pages_read(RoceDevice *dev, const RocePages *pages, uint64_t offset,
                     void *buf, size_t len);
bool roce_pages_write(RoceDevice *dev, const RocePages *pages, uint64_t offset,
                      const void *buf, size_t len, const RoceOrigin *origin);

/* ring.c */
bool roce_ring_shape(RoceDevice *dev, RoceRing *ring, unsigned log_slots,
                     unsigned max_log_slots, unsigned log_slot_size,
                     size_t min_slot_size);
uint32_t roce_ring_num_pages(const RoceRing *ring);
/* Gives a ring that has its shape all the staged pages */
enum rxf_command_status roce_ring_take_pages(RoceDevice *dev, RoceRing *ring);
enum rxf_command_status roce_ring_resize(RoceDevice *dev, RoceRing *ring,
                                         unsigned log_slots,
                                         unsigned max_log_slots, bool produces);

/* For rings that the guest fills. @skip counts from the oldest entry. */
bool roce_ring_count(RoceDevice *dev, RoceRing *ring, uint32_t *count);
RoceRingResult roce_ring_peek(RoceDevice *dev, RoceRing *ring, uint32_t skip,
                              void *entry);
bool roce_ring_update(RoceDevice *dev, RoceRing *ring, size_t offset,
                      const void *buf, size_t len);
bool roce_ring_consume(RoceDevice *dev, RoceRing *ring, uint32_t count);
bool roce_ring_discard(RoceDevice *dev, RoceRing *ring);
bool roce_ring_set_busy(RoceDevice *dev, RoceRing *ring, bool busy);

/* For rings that the device fills */
RoceRingResult roce_ring_produce(RoceDevice *dev, RoceRing *ring,
                                 const void *entry);

static inline uint32_t roce_ring_mask(const RoceRing *ring)
{
    return (1u << ring->log_slots) - 1;
}

static inline size_t roce_ring_slot_size(const RoceRing *ring)
{
    return (size_t)1 << ring->log_slot_size;
}

#endif
