/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Rings in guest memory
 */

#include <stdatomic.h>

#include "device.h"

#define PRODUCER offsetof(struct rxf_ring_header, producer)
#define CONSUMER offsetof(struct rxf_ring_header, consumer)

static uint64_t slot_offset(const RoceRing *ring, uint32_t index)
{
    return ring->base + sizeof(struct rxf_ring_header) +
           ((uint64_t)(index & roce_ring_mask(ring)) << ring->log_slot_size);
}

static bool load_guest_index(RoceDevice *dev, RoceRing *ring, size_t field)
{
    uint32_t value;

    if (!roce_pages_read(dev, &ring->pages, ring->base + field, &value,
                         sizeof(value))) {
        return false;
    }
    ring->guest_index = le32toh(value) & roce_ring_mask(ring);
    return true;
}

static bool store_index(RoceDevice *dev, RoceRing *ring, size_t field,
                        uint32_t index)
{
    uint32_t value = htole32(index);

    return roce_pages_write(dev, &ring->pages, ring->base + field, &value,
                            sizeof(value), NULL);
}

static bool read_slot(RoceDevice *dev, RoceRing *ring, uint32_t index,
                      void *entry)
{
    return roce_pages_read(dev, &ring->pages, slot_offset(ring, index), entry,
                           roce_ring_slot_size(ring));
}

static bool write_slot(RoceDevice *dev, RoceRing *ring, uint32_t index,
                       const void *entry)
{
    return roce_pages_write(dev, &ring->pages, slot_offset(ring, index), entry,
                            roce_ring_slot_size(ring), NULL);
}

bool roce_ring_shape(RoceDevice *dev, RoceRing *ring, unsigned log_slots,
                     unsigned max_log_slots, unsigned log_slot_size,
                     size_t min_slot_size)
{
    if (!log_slots || log_slots > max_log_slots ||
        log_slot_size > RXF_MAX_LOG_SLOT_SIZE ||
        1u << log_slot_size < min_slot_size) {
        return roce_refuse(dev, "this ring cannot have 2^%u slots of 2^%u "
                           "bytes", log_slots, log_slot_size);
    }
    *ring = (RoceRing) {
        .log_slots = log_slots,
        .log_slot_size = log_slot_size,
    };
    return true;
}

uint32_t roce_ring_num_pages(const RoceRing *ring)
{
    size_t size = sizeof(struct rxf_ring_header) +
                  (roce_ring_slot_size(ring) << ring->log_slots);

    return ring->log_slots ? ((size - 1) >> RXF_PAGE_SHIFT) + 1 : 0;
}

RoceStatus roce_ring_take_pages(RoceDevice *dev, RoceRing *ring)
{
    uint32_t count = roce_ring_num_pages(ring);

    if (!roce_pages_staged(dev, count)) {
        return RXF_ERR_INVALID;
    }
    return roce_pages_take(dev, &ring->pages, 0, count, RXF_PAGE_SHIFT);
}

static RoceStatus move_entries(RoceDevice *dev, RoceRing *from, RoceRing *to,
                               bool produces)
{
    uint8_t entry[1 << RXF_MAX_LOG_SLOT_SIZE];
    uint32_t oldest, count;

    if (!load_guest_index(dev, from, produces ? CONSUMER : PRODUCER)) {
        return RXF_ERR_DMA;
    }
    oldest = produces ? from->guest_index : from->index;
    count = ((produces ? from->index : from->guest_index) - oldest) &
            roce_ring_mask(from);
    if (count > roce_ring_mask(to)) {
        roce_refuse(dev, "%u pending entries do not fit", count);
        return RXF_ERR_INVALID;
    }
    for (uint32_t i = 0; i < count; i++) {
        if (!read_slot(dev, from, oldest + i, entry) ||
            !write_slot(dev, to, i, entry)) {
            return RXF_ERR_DMA;
        }
    }
    to->index = produces ? count : 0;
    return store_index(dev, to, CONSUMER, 0) &&
           store_index(dev, to, PRODUCER, count) ? RXF_OK : RXF_ERR_DMA;
}

RoceStatus roce_ring_resize(RoceDevice *dev, RoceRing *ring, unsigned log_slots,
                            unsigned max_log_slots, bool produces)
{
    RoceRing resized;
    RoceStatus status;

    if (!roce_ring_shape(dev, &resized, log_slots, max_log_slots,
                         ring->log_slot_size, 0)) {
        return RXF_ERR_INVALID;
    }
    status = roce_ring_take_pages(dev, &resized);
    if (status == RXF_OK) {
        status = move_entries(dev, ring, &resized, produces);
    }
    if (status != RXF_OK) {
        roce_pages_free(dev, &resized.pages);
        return status;
    }
    roce_pages_free(dev, &ring->pages);
    *ring = resized;
    return RXF_OK;
}

static uint32_t known_entries(const RoceRing *ring)
{
    return (ring->guest_index - ring->index) & roce_ring_mask(ring);
}

bool roce_ring_count(RoceDevice *dev, RoceRing *ring, uint32_t *count)
{
    bool ok = load_guest_index(dev, ring, PRODUCER);

    *count = known_entries(ring);
    return ok;
}

RoceRingResult roce_ring_peek(RoceDevice *dev, RoceRing *ring, uint32_t skip,
                              void *entry)
{
    uint32_t count = known_entries(ring);

    if (ring->log_slots && count <= skip &&
        !roce_ring_count(dev, ring, &count)) {
        return ROCE_RING_FAULT;
    }
    if (count <= skip) {
        return ROCE_RING_NO_SLOT;
    }
    return read_slot(dev, ring, ring->index + skip, entry) ? ROCE_RING_OK
                                                           : ROCE_RING_FAULT;
}

/* Writes into the oldest entry */
bool roce_ring_update(RoceDevice *dev, RoceRing *ring, size_t offset,
                      const void *buf, size_t len)
{
    return roce_pages_write(dev, &ring->pages,
                            slot_offset(ring, ring->index) + offset, buf, len,
                            NULL);
}

bool roce_ring_consume(RoceDevice *dev, RoceRing *ring, uint32_t count)
{
    /* A producer index that went backwards must not be overtaken */
    bool overtakes = known_entries(ring) < count;

    ring->index = (ring->index + count) & roce_ring_mask(ring);
    if (overtakes) {
        ring->guest_index = ring->index;
    }
    return store_index(dev, ring, CONSUMER, ring->index);
}

bool roce_ring_discard(RoceDevice *dev, RoceRing *ring)
{
    uint32_t count;

    return !ring->log_slots || (roce_ring_count(dev, ring, &count) &&
                                roce_ring_consume(dev, ring, count));
}

bool roce_ring_set_busy(RoceDevice *dev, RoceRing *ring, bool busy)
{
    bool ok = store_index(dev, ring, offsetof(struct rxf_ring_header, busy),
                          busy);

    /* Either the guest sees this, or we see its producer index */
    atomic_thread_fence(memory_order_seq_cst);
    return ok;
}

RoceRingResult roce_ring_produce(RoceDevice *dev, RoceRing *ring,
                                 const void *entry)
{
    uint32_t next = (ring->index + 1) & roce_ring_mask(ring);

    if (ring->log_slots && next == ring->guest_index &&
        !load_guest_index(dev, ring, CONSUMER)) {
        return ROCE_RING_FAULT;
    }
    if (next == ring->guest_index) {
        return ROCE_RING_NO_SLOT;
    }
    if (!write_slot(dev, ring, ring->index, entry) ||
        !store_index(dev, ring, PRODUCER, next)) {
        return ROCE_RING_FAULT;
    }
    ring->index = next;
    return ROCE_RING_OK;
}
