/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Rings in guest memory
 */

#ifndef HW_RDMA_ROCE_VERBS_RING_H
#define HW_RDMA_ROCE_VERBS_RING_H

#include "hw/rdma/roce/verbs/pages.h"

/* The guest can write anything to a ring, so its geometry is kept here */
typedef struct RoceRing {
    RxfHost *host;
    RocePages pages;
    uint64_t base;
    uint8_t log_slots;          /* zero: there is no ring */
    uint8_t log_slot_size;
    uint32_t index;             /* the one that the device owns */
    uint32_t guest_index;       /* the other one, as last read */
} RoceRing;

/* Room for any entry of a send or receive ring */
typedef union RoceSlot {
    struct rxf_send_wqe send;
    struct rxf_recv_wqe receive;
    uint8_t bytes[1 << RXF_MAX_LOG_SLOT_SIZE];
} RoceSlot;

typedef enum RoceRingResult {
    ROCE_RING_OK,
    ROCE_RING_NO_SLOT,          /* empty to its consumer, full to a producer */
    ROCE_RING_FAULT,
} RoceRingResult;

bool roce_ring_shape(RxfHost *host, RoceRing *ring, unsigned log_slots,
                     unsigned max_log_slots, unsigned log_slot_size,
                     size_t min_slot_size, RxfError *err);
uint32_t roce_ring_num_pages(const RoceRing *ring);
/* A ring that has its shape is contiguous, or gets all the staged pages */
void roce_ring_set_base(RoceRing *ring, uint64_t base);
RoceStatus roce_ring_take_pages(RoceVerbs *verbs, RoceRing *ring,
                                RxfError *err);
RoceStatus roce_ring_resize(RoceVerbs *verbs, RoceRing *ring,
                            unsigned log_slots, unsigned max_log_slots,
                            bool produces, RxfError *err);

/* For rings that the guest fills. @skip counts from the oldest entry. */
bool roce_ring_count(RoceRing *ring, uint32_t *count);
RoceRingResult roce_ring_peek(RoceRing *ring, uint32_t skip, void *entry);
bool roce_ring_update(RoceRing *ring, size_t offset, const void *buf,
                      size_t len);
bool roce_ring_consume(RoceRing *ring, uint32_t count);
bool roce_ring_discard(RoceRing *ring);
bool roce_ring_set_busy(RoceRing *ring, bool busy);
/* Only hints, so a ring that is absent or cannot be reached goes without */
void roce_ring_set_flushing(RoceRing *ring, bool flushing);
void roce_ring_set_may_fail(RoceRing *ring, bool may_fail);

/* For a trace, whatever the indices say */
bool roce_ring_read_slot(const RoceRing *ring, uint32_t index, void *entry);
bool roce_ring_read_note(const RoceRing *ring, struct rxf_trace_note *note);

/* For rings that the device fills */
bool roce_ring_unconsumed(RoceRing *ring, uint32_t *count);
RoceRingResult roce_ring_produce(RoceRing *ring, const void *entry);

static inline uint32_t roce_ring_mask(const RoceRing *ring)
{
    return (1u << ring->log_slots) - 1;
}

static inline size_t roce_ring_slot_size(const RoceRing *ring)
{
    return (size_t)1 << ring->log_slot_size;
}

#endif
