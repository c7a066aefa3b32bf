/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The test driver's rings, admin queue and event queues
 */

#include <string.h>

#include "driver.h"

#define PRODUCER offsetof(struct rxf_ring_header, producer)
#define CONSUMER offsetof(struct rxf_ring_header, consumer)

static uint32_t load_index(const DrvRing *ring, size_t field)
{
    uint32_t value;

    ring->drv->bus->read(ring->drv->opaque, ring->base + field, &value,
                         sizeof(value));
    return GUINT32_FROM_LE(value);
}

static uint32_t next_index(const DrvRing *ring)
{
    return (ring->index + 1) & ((1u << ring->log_slots) - 1);
}

static void advance(DrvRing *ring, size_t field)
{
    uint32_t value;

    ring->index = next_index(ring);
    value = GUINT32_TO_LE(ring->index);
    ring->drv->bus->write(ring->drv->opaque, ring->base + field, &value,
                          sizeof(value));
}

size_t drv_ring_size(const DrvRing *ring)
{
    return sizeof(struct rxf_ring_header) +
           ((size_t)1 << (ring->log_slots + ring->log_slot_size));
}

void drv_ring_init(Drv *drv, DrvRing *ring, unsigned log_slots,
                   unsigned log_slot_size)
{
    static const struct rxf_ring_header empty;

    *ring = (DrvRing) { drv, 0, log_slots, log_slot_size, 0 };
    ring->base = drv->bus->alloc(drv->opaque, drv_ring_size(ring));
    drv->bus->write(drv->opaque, ring->base, &empty, sizeof(empty));
}

uint64_t drv_ring_slot(const DrvRing *ring, uint32_t index)
{
    return ring->base + sizeof(struct rxf_ring_header) +
           ((uint64_t)index << ring->log_slot_size);
}

uint32_t drv_ring_producer(const DrvRing *ring)
{
    return load_index(ring, PRODUCER);
}

uint32_t drv_ring_consumer(const DrvRing *ring)
{
    return load_index(ring, CONSUMER);
}

bool drv_ring_is_busy(const DrvRing *ring)
{
    return load_index(ring, offsetof(struct rxf_ring_header, busy));
}

bool drv_ring_push(DrvRing *ring, const void *entry, size_t len)
{
    g_assert_cmpuint(len, <=, 1u << ring->log_slot_size);
    if (next_index(ring) == drv_ring_consumer(ring)) {
        return false;
    }
    ring->drv->bus->write(ring->drv->opaque, drv_ring_slot(ring, ring->index),
                          entry, len);
    advance(ring, PRODUCER);
    return true;
}

bool drv_ring_pop(DrvRing *ring, void *entry, size_t len)
{
    if (ring->index == drv_ring_producer(ring)) {
        return false;
    }
    ring->drv->bus->read(ring->drv->opaque, drv_ring_slot(ring, ring->index),
                         entry, len);
    advance(ring, CONSUMER);
    return true;
}

void drv_start_port_ring(Drv *drv, enum rxf_port_ring index, unsigned log_slots)
{
    size_t slot_size = index == RXF_RING_ADMIN ? sizeof(struct rxf_command) :
                       index < RXF_RING_ADMIN ? sizeof(struct rxf_event) :
                       sizeof(struct rxf_net_desc);
    DrvRing *ring = &drv->rings[index];
    uint32_t reg = RXF_REG_RING(index);

    drv_ring_init(drv, ring, log_slots, g_bit_nth_msf(slot_size, -1));
    drv->bus->write_reg(drv->opaque, reg + RXF_RING_LOG_SLOTS, 0);
    drv->bus->write_reg(drv->opaque, reg + RXF_RING_BASE_LO, ring->base);
    drv->bus->write_reg(drv->opaque, reg + RXF_RING_BASE_HI, ring->base >> 32);
    drv->bus->write_reg(drv->opaque, reg + RXF_RING_LOG_SLOTS, log_slots);
}

void drv_init(Drv *drv, const DrvBus *bus, void *opaque)
{
    *drv = (Drv) {
        .bus = bus,
        .opaque = opaque,
        .page_list = bus->alloc(opaque, RXF_MAX_STAGE_PAGES * sizeof(uint64_t)),
        .objects = g_ptr_array_new_with_free_func(g_free),
    };
    drv_start_port_ring(drv, RXF_RING_ASYNC_EQ, 8);
    drv_start_port_ring(drv, RXF_RING_COMPLETION_EQ, 8);
    drv_start_port_ring(drv, RXF_RING_ADMIN, 2);
}

void drv_cleanup(Drv *drv)
{
    g_clear_pointer(&drv->objects, g_ptr_array_unref);
}

void drv_doorbell(Drv *drv, uint16_t context, uint32_t doorbell, uint32_t value)
{
    if (context) {
        drv->bus->write_context(drv->opaque,
                                context * RXF_CONTEXT_SIZE + doorbell, value);
    } else {
        drv->bus->doorbell(drv->opaque, doorbell, value);
    }
}

int drv_command(Drv *drv, struct rxf_command *cmd)
{
    DrvRing *ring = &drv->rings[RXF_RING_ADMIN];
    uint64_t slot = drv_ring_slot(ring, ring->index);

    g_assert_true(drv_ring_push(ring, cmd, sizeof(*cmd)));
    drv->bus->doorbell(drv->opaque, RXF_DB_PORT_RING, RXF_RING_ADMIN);
    g_assert_cmpuint(drv_ring_consumer(ring), ==, ring->index);
    drv->bus->read(drv->opaque, slot, cmd, sizeof(*cmd));
    return GUINT16_FROM_LE(cmd->status);
}

int drv_command_on(Drv *drv, enum rxf_command_opcode opcode, uint32_t handle)
{
    struct rxf_command cmd = {
        .opcode = opcode,
        .handle = GUINT32_TO_LE(handle),
    };

    return drv_command(drv, &cmd);
}

uint32_t drv_stage(Drv *drv, uint32_t first, const uint64_t *pages,
                   uint32_t count)
{
    for (uint32_t done = 0, n; done < count; done += n) {
        struct rxf_command cmd = { .opcode = RXF_CMD_STAGE_PAGES };
        g_autofree uint64_t *list = NULL;

        n = MIN(count - done, RXF_MAX_STAGE_PAGES);
        list = g_new(uint64_t, n);
        for (uint32_t i = 0; i < n; i++) {
            list[i] = GUINT64_TO_LE(pages[done + i]);
        }
        drv->bus->write(drv->opaque, drv->page_list, list, n * sizeof(*list));
        cmd.stage.page_list = GUINT64_TO_LE(drv->page_list);
        cmd.stage.first = GUINT32_TO_LE(first + done);
        cmd.stage.num_pages = GUINT32_TO_LE(n);
        g_assert_cmpint(drv_command(drv, &cmd), ==, RXF_OK);
    }
    return first + count;
}

uint32_t drv_stage_range(Drv *drv, uint32_t first, uint64_t addr, uint64_t len)
{
    uint64_t page = addr >> RXF_PAGE_SHIFT;
    uint32_t count = len ? ((addr + len - 1) >> RXF_PAGE_SHIFT) - page + 1 : 0;
    g_autofree uint64_t *pages = g_new(uint64_t, count);

    for (uint32_t i = 0; i < count; i++) {
        pages[i] = (page + i) << RXF_PAGE_SHIFT;
    }
    return drv_stage(drv, first, pages, count);
}

struct rxf_device_attr drv_query_device(Drv *drv)
{
    struct rxf_command cmd = { .opcode = RXF_CMD_QUERY_DEVICE };

    g_assert_cmpint(drv_command(drv, &cmd), ==, RXF_OK);
    return cmd.device;
}

uint64_t drv_counter(Drv *drv, enum rxf_counter counter)
{
    struct rxf_command cmd = {
        .opcode = RXF_CMD_QUERY_COUNTER,
        .handle = GUINT32_TO_LE(counter),
    };

    g_assert_cmpint(drv_command(drv, &cmd), ==, RXF_OK);
    return GUINT64_FROM_LE(cmd.counter);
}

bool drv_next_event(Drv *drv, enum rxf_port_ring eq, struct rxf_event *event)
{
    if (!drv_ring_pop(&drv->rings[eq], event, sizeof(*event))) {
        return false;
    }
    drv->bus->doorbell(drv->opaque, RXF_DB_PORT_RING, eq);
    return true;
}

void drv_note(Drv *drv, uint32_t handle, struct rxf_note note)
{
    struct rxf_command cmd = { .opcode = RXF_CMD_NOTE, .note = note };

    cmd.handle = htole32(handle);
    cmd.note.value = htole64(note.value);
    cmd.note.length = htole64(note.length);
    cmd.note.stack = htole64(note.stack);
    cmd.note.stack_len = htole16(note.stack_len);
    cmd.note.pid = htole32(note.pid);
    cmd.note.tid = htole32(note.tid);
    g_assert_cmpint(drv_command(drv, &cmd), ==, RXF_OK);
}
