/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Rings in guest memory
 */

#include <stdatomic.h>

#include "hw/rdma/roce/verbs/ring.h"

#define PRODUCER offsetof(struct rxf_ring_header, producer)
#define CONSUMER offsetof(struct rxf_ring_header, consumer)

static uint64_t slot_offset(const RoceRing *ring, uint32_t index)
{
    return ring->base + sizeof(struct rxf_ring_header) +
           ((uint64_t)(index & roce_ring_mask(ring)) << ring->log_slot_size);
}

static bool transfer(const RoceRing *ring, uint64_t offset, void *buf,
                     size_t len, bool writes)
{
    RxfHost *host = ring->host;

    for (size_t done = 0, run; done < len; done += run) {
        uint8_t *at = (uint8_t *)buf + done;
        uint64_t addr;

        run = roce_pages_run(&ring->pages, offset + done, len - done, &addr);
        if (!(writes ? host->ops->dma_write(host->opaque, addr, at, run, NULL)
                     : host->ops->dma_read(host->opaque, addr, at, run))) {
            return false;
        }
    }
    return true;
}

static bool load_guest_index(RoceRing *ring, size_t field)
{
    uint32_t value;

    if (!transfer(ring, ring->base + field, &value, sizeof(value), false)) {
        return false;
    }
    ring->guest_index = le32toh(value) & roce_ring_mask(ring);
    return true;
}

static bool store_index(RoceRing *ring, size_t field, uint32_t index)
{
    uint32_t value = htole32(index);

    return transfer(ring, ring->base + field, &value, sizeof(value), true);
}

bool roce_ring_read_slot(const RoceRing *ring, uint32_t index, void *entry)
{
    return transfer(ring, slot_offset(ring, index), entry,
                    roce_ring_slot_size(ring), false);
}

bool roce_ring_read_note(const RoceRing *ring, struct rxf_trace_note *note)
{
    return transfer(ring, ring->base + offsetof(struct rxf_ring_header, note),
                    note, sizeof(*note), false);
}

static bool write_slot(RoceRing *ring, uint32_t index, const void *entry)
{
    return transfer(ring, slot_offset(ring, index), (void *)entry,
                    roce_ring_slot_size(ring), true);
}

bool roce_ring_shape(RxfHost *host, RoceRing *ring, unsigned log_slots,
                     unsigned max_log_slots, unsigned log_slot_size,
                     size_t min_slot_size, RxfError *err)
{
    if (!log_slots || log_slots > max_log_slots ||
        log_slot_size > RXF_MAX_LOG_SLOT_SIZE ||
        1u << log_slot_size < min_slot_size) {
        return rxf_fail(err, "this ring cannot have 2^%u slots of 2^%u bytes",
                        log_slots, log_slot_size);
    }
    *ring = (RoceRing) {
        .host = host,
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

void roce_ring_set_base(RoceRing *ring, uint64_t base)
{
    ring->base = base;
}

RoceStatus roce_ring_take_pages(RoceVerbs *verbs, RoceRing *ring, RxfError *err)
{
    uint32_t count = roce_ring_num_pages(ring);

    if (!roce_pages_staged(verbs, count, err)) {
        return RXF_ERR_INVALID;
    }
    return roce_pages_take(verbs, &ring->pages, 0, count, RXF_PAGE_SHIFT, err);
}

static RoceStatus move_entries(RoceRing *from, RoceRing *to, bool produces,
                               RxfError *err)
{
    bool ok = load_guest_index(from, produces ? CONSUMER : PRODUCER);
    uint32_t oldest = produces ? from->guest_index : from->index;
    uint32_t count = ((produces ? from->index : from->guest_index) - oldest) &
                     roce_ring_mask(from);
    uint8_t entry[1 << RXF_MAX_LOG_SLOT_SIZE];

    if (ok && count > roce_ring_mask(to)) {
        return rxf_reject(err, RXF_ERR_INVALID, "%u pending entries do not fit",
                          count);
    }
    for (uint32_t i = 0; ok && i < count; i++) {
        ok = roce_ring_read_slot(from, oldest + i, entry) &&
             write_slot(to, i, entry);
    }
    to->index = produces ? count : 0;
    if (ok && store_index(to, CONSUMER, 0) &&
        store_index(to, PRODUCER, count)) {
        return RXF_OK;
    }
    return rxf_reject(err, RXF_ERR_DMA, "a ring cannot be reached");
}

RoceStatus roce_ring_resize(RoceVerbs *verbs, RoceRing *ring,
                            unsigned log_slots, unsigned max_log_slots,
                            bool produces, RxfError *err)
{
    RoceRing resized;
    RoceStatus status;

    if (!roce_ring_shape(ring->host, &resized, log_slots, max_log_slots,
                         ring->log_slot_size, 0, err)) {
        return RXF_ERR_INVALID;
    }
    status = roce_ring_take_pages(verbs, &resized, err) ?:
             move_entries(ring, &resized, produces, err);
    roce_pages_free(ring->host, status ? &resized.pages : &ring->pages);
    if (status == RXF_OK) {
        *ring = resized;
    }
    return status;
}

static uint32_t known_entries(const RoceRing *ring)
{
    return (ring->guest_index - ring->index) & roce_ring_mask(ring);
}

bool roce_ring_count(RoceRing *ring, uint32_t *count)
{
    bool ok = load_guest_index(ring, PRODUCER);

    *count = known_entries(ring);
    return ok;
}

RoceRingResult roce_ring_peek(RoceRing *ring, uint32_t skip, void *entry)
{
    uint32_t count = known_entries(ring);

    if (ring->log_slots && count <= skip && !roce_ring_count(ring, &count)) {
        return ROCE_RING_FAULT;
    }
    if (count <= skip) {
        return ROCE_RING_NO_SLOT;
    }
    return roce_ring_read_slot(ring, ring->index + skip, entry)
           ? ROCE_RING_OK : ROCE_RING_FAULT;
}

/* Writes into the oldest entry */
bool roce_ring_update(RoceRing *ring, size_t offset, const void *buf,
                      size_t len)
{
    return transfer(ring, slot_offset(ring, ring->index) + offset, (void *)buf,
                    len, true);
}

bool roce_ring_consume(RoceRing *ring, uint32_t count)
{
    /* A producer index that went backwards must not be overtaken */
    bool overtakes = known_entries(ring) < count;

    ring->index = (ring->index + count) & roce_ring_mask(ring);
    if (overtakes) {
        ring->guest_index = ring->index;
    }
    return store_index(ring, CONSUMER, ring->index);
}

bool roce_ring_discard(RoceRing *ring)
{
    uint32_t count;

    return !ring->log_slots || (roce_ring_count(ring, &count) &&
                                roce_ring_consume(ring, count));
}

bool roce_ring_set_busy(RoceRing *ring, bool busy)
{
    bool ok = store_index(ring, offsetof(struct rxf_ring_header, busy), busy);

    /* Either the guest sees this, or we see its producer index */
    atomic_thread_fence(memory_order_seq_cst);
    return ok;
}

static void store_hint(RoceRing *ring, size_t field, bool value)
{
    if (ring->log_slots) {
        store_index(ring, field, value);
    }
}

void roce_ring_set_flushing(RoceRing *ring, bool flushing)
{
    store_hint(ring, offsetof(struct rxf_ring_header, flushing), flushing);
}

void roce_ring_set_may_fail(RoceRing *ring, bool may_fail)
{
    store_hint(ring, offsetof(struct rxf_ring_header, may_fail), may_fail);
}

bool roce_ring_unconsumed(RoceRing *ring, uint32_t *count)
{
    bool ok = load_guest_index(ring, CONSUMER);

    *count = (ring->index - ring->guest_index) & roce_ring_mask(ring);
    return ok;
}

RoceRingResult roce_ring_produce(RoceRing *ring, const void *entry)
{
    uint32_t next = (ring->index + 1) & roce_ring_mask(ring);

    if (ring->log_slots && next == ring->guest_index &&
        !load_guest_index(ring, CONSUMER)) {
        return ROCE_RING_FAULT;
    }
    if (next == ring->guest_index) {
        return ROCE_RING_NO_SLOT;
    }
    if (!write_slot(ring, ring->index, entry) ||
        !store_index(ring, PRODUCER, next)) {
        return ROCE_RING_FAULT;
    }
    ring->index = next;
    return ROCE_RING_OK;
}
