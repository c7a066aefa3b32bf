/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A fake host: RoceOps below the engine, and DrvBus above it
 */

#include <inttypes.h>

#include "host.h"

/* How long the driver waits for a completion */
#define GIVE_UP (3600 * SECOND)

static uint8_t *inside(uint8_t *memory, size_t size, uint64_t offset,
                       size_t len)
{
    return offset < size && len <= size - offset ? memory + offset : NULL;
}

uint8_t *host_memory(Host *host, uint64_t addr, size_t len)
{
    return inside(host->ram, host->config.ram_size, addr - HOST_RAM, len) ?:
           inside(host->pmem, host->config.pmem_size, addr - HOST_PMEM, len);
}

uint64_t host_alloc(Host *host, size_t len, size_t align)
{
    size_t start = (host->ram_used + align - 1) / align * align;

    host->ram_used = start + len;
    g_assert_cmpuint(host->ram_used, <=, host->config.ram_size);
    return HOST_RAM + start;
}

static uint8_t *dma_map(Host *host, uint64_t addr, size_t len)
{
    bool in_hole = addr < host->hole + DRV_PAGE_SIZE && host->hole < addr + len;

    return in_hole ? NULL : host_memory(host, addr, len);
}

static bool dma_read(void *host, uint64_t addr, void *buf, size_t len)
{
    const uint8_t *memory = dma_map(host, addr, len);

    if (memory) {
        memcpy(buf, memory, len);
    }
    return memory;
}

static bool dma_write(void *opaque, uint64_t addr, const void *buf, size_t len,
                      const RoceOrigin *origin)
{
    Host *host = opaque;
    uint8_t *memory = dma_map(host, addr, len);

    if (!memory) {
        return false;
    }
    if (origin && host->world->on_write) {
        host->world->on_write(host, addr, len, origin);
    }
    if (!origin && host->world->on_ring_write) {
        host->world->on_ring_write(host, addr);
    }
    if (origin && addr >= HOST_PMEM) {
        host_pmem_track(host, addr, buf, len, origin);
    }
    memcpy(memory, buf, len);
    return true;
}

static bool dma_atomic(void *host, uint64_t addr, RoceAtomic *atomic,
                       const RoceOrigin *origin)
{
    uint64_t word;

    g_assert_cmpuint(addr % sizeof(word), ==, 0);
    if (!dma_read(host, addr, &word, sizeof(word))) {
        return false;
    }
    atomic->original = le64toh(word);
    if (atomic->op == ROCE_ATOMIC_COMPARE_SWAP &&
        atomic->original != atomic->compare) {
        return true;
    }
    word = htole64(atomic->value +
                   (atomic->op == ROCE_ATOMIC_ADD ? atomic->original : 0));
    return dma_write(host, addr, &word, sizeof(word), origin);
}

static bool send_frame(void *opaque, const uint8_t *frame, size_t len)
{
    Host *host = opaque;

    world_send(host, frame, len);
    return !host->wire_full;
}

static int64_t now_ns(void *host)
{
    return ((Host *)host)->world->now;
}

static void set_timer(void *host, int64_t deadline_ns)
{
    ((Host *)host)->timer = deadline_ns;
}

static void schedule(void *host)
{
    ((Host *)host)->scheduled = true;
}

static void interrupt(void *host, enum rxf_vector vector)
{
    ((Host *)host)->interrupts[vector]++;
}

static void log_line(void *opaque, const char *line)
{
    Host *host = opaque;

    host->logs++;
    g_strlcpy(host->last_log, line, sizeof(host->last_log));
    if (host->world->verbose) {
        g_print("# %" PRId64 " host %u: %s\n", host->world->now,
                host->port.mac[5], line);
    }
}

static const RoceOps ops = {
    .dma_read = dma_read,
    .dma_write = dma_write,
    .dma_atomic = dma_atomic,
    .can_persist = host_can_persist,
    .persist_range = host_persist_range,
    .persist_writes_of = host_persist_writes_of,
    .persist_commit = host_persist_commit,
    .persist_start = host_persist_start,
    .send = send_frame,
    .now_ns = now_ns,
    .set_timer = set_timer,
    .schedule = schedule,
    .interrupt = interrupt,
    .log = log_line,
};

static void bus_read(void *host, uint64_t addr, void *buf, size_t len)
{
    memcpy(buf, host_memory(host, addr, len), len);
}

static void bus_write(void *host, uint64_t addr, const void *buf, size_t len)
{
    memcpy(host_memory(host, addr, len), buf, len);
}

static uint64_t bus_alloc(void *host, size_t len)
{
    return host_alloc(host, len, DRV_PAGE_SIZE);
}

/* Only the registers of the port rings */
static void bus_write_reg(void *opaque, uint32_t reg, uint32_t value)
{
    const uint32_t stride = RXF_REG_RING(1) - RXF_REG_RING(0);
    uint32_t ring = (reg - RXF_REG_RING(0)) / stride;
    Host *host = opaque;

    g_assert_cmpuint(ring, <, RXF_NUM_PORT_RINGS);
    if (reg % stride == RXF_RING_BASE_LO) {
        host->ring_bases[ring] = value;
    } else if (reg % stride == RXF_RING_BASE_HI) {
        host->ring_bases[ring] |= (uint64_t)value << 32;
    } else {
        g_assert_true(roce_setup_port_ring(host->dev, ring,
                                           host->ring_bases[ring], value));
    }
}

static void bus_doorbell(void *opaque, uint32_t doorbell, uint32_t value)
{
    Host *host = opaque;

    if (doorbell == RXF_DB_QP) {
        roce_ring_qp(host->dev, value);
    } else if (doorbell == RXF_DB_PORT_RING) {
        roce_ring_port(host->dev, value);
    } else {
        roce_arm_cq(host->dev, value, doorbell == RXF_DB_CQ_ARM_SOLICITED);
    }
}

static bool bus_wait(void *host)
{
    return world_step(((Host *)host)->world, GIVE_UP);
}

static const DrvBus bus = {
    bus_read, bus_write, bus_alloc, bus_write_reg, bus_doorbell, bus_wait,
};

static void new_engine(Host *host)
{
    host->timer = ROCE_NEVER;
    host->scheduled = false;
    host->dev = roce_new(&host->config.engine, &ops, host);
    roce_set_port(host->dev, &host->port);
    roce_set_faults(host->dev, &host->faults);
}

Host *host_new(World *world, HostConfig config)
{
    Host *host = g_new0(Host, 1);
    uint8_t number = world->hosts->len + 1;

    g_ptr_array_add(world->hosts, host);
    host->world = world;
    host->config = config;
    host->config.engine.handle_seed = number;
    host->ram = g_malloc(config.ram_size);
    host_pmem_init(host);

    world_address(&host->drv, number);
    host->port = (RocePort) { .mtu = RXF_MAX_MTU, .link_up = true };
    memcpy(host->port.mac, host->drv.mac, ROCE_MAC_LEN);
    new_engine(host);
    drv_init(&host->drv, &bus, host);
    world_address(&host->drv, number);
    return host;
}

/* Whatever a test leaves behind, a reset must account for it */
void host_free(Host *host)
{
    roce_reset(host->dev);
    for (int i = RXF_CNT_QPS; i <= RXF_CNT_PAGES; i++) {
        g_assert_cmpuint(roce_counter(host->dev, i), ==, 0);
    }
    roce_free(host->dev);
    drv_cleanup(&host->drv);
    host_pmem_free(host);
    g_queue_clear_full(&host->inbox, g_free);
    g_free(host->ram);
    g_free(host);
}

bool host_deliver(Host *host)
{
    g_autofree Frame *frame = g_queue_pop_head(&host->inbox);

    if (frame) {
        g_assert_true(roce_receive(host->dev, frame->data, frame->len));
    }
    return frame;
}

bool host_run(Host *host)
{
    if (host->timer <= host->world->now) {
        host->timer = ROCE_NEVER;
    } else if (host->scheduled) {
        host->scheduled = false;
    } else {
        return false;
    }
    roce_run(host->dev);
    return true;
}

void host_set_wire_full(Host *host, bool full)
{
    host->wire_full = full;
    if (!full) {
        roce_wire_ready(host->dev);
    }
}

void host_set_faults(Host *host, RoceFaults faults)
{
    host->faults = faults;
    roce_set_faults(host->dev, &faults);
}

GByteArray *host_save(Host *host)
{
    return stream_save(migrate_engine, host->dev);
}

const char *host_load(Host *host, const uint8_t *data, size_t len)
{
    return stream_load(migrate_engine, host->dev, data, len);
}

void host_migrate(Host *host)
{
    g_autoptr(GByteArray) state = host_save(host);

    roce_free(host->dev);
    host_pmem_migrate(host);
    new_engine(host);
    g_assert_cmpstr(host_load(host, state->data, state->len), ==, NULL);
}
