/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A fake host: RxfHostOps below the engine, and DrvBus above it
 */

#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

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

static const void *dma_lend(void *host, uint64_t addr, size_t len)
{
    return dma_map(host, addr, len);
}

static bool dma_write(void *opaque, uint64_t addr, const void *buf, size_t len,
                      const RxfOrigin *origin)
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
    memmove(memory, buf, len);
    return true;
}

static bool dma_atomic(void *host, uint64_t addr, RxfAtomic *atomic,
                       const RxfOrigin *origin)
{
    uint64_t word;

    g_assert_cmpuint(addr % sizeof(word), ==, 0);
    if (!dma_read(host, addr, &word, sizeof(word))) {
        return false;
    }
    atomic->original = le64toh(word);
    if (!rxf_atomic_result(atomic, &word)) {
        return true;
    }
    word = htole64(word);
    return dma_write(host, addr, &word, sizeof(word), origin);
}

/* Each host is at the end of a lane of its own, if the world has lanes */
static unsigned find_lane(void *opaque, const uint8_t *mac)
{
    Host *host = opaque;

    return host->world->has_lanes && !(mac[0] & 1) &&
           mac[5] != host->drv.mac[5] ? mac[5] % RXF_MAX_LANES : 0;
}

static bool send_frame(void *opaque, unsigned lane, const RxfFrame *frame)
{
    uint8_t sealed[RXF_MAX_HEADERS + ROCE_MAX_PAYLOAD + 8];
    Host *host = opaque;

    if (frame->payload) {
        g_assert_cmpuint(lane, !=, 0);
        roce_frame_write(frame, sealed);
    }
    world_send(host, frame->payload ? sealed : frame->data,
               rxf_frame_len(frame));
    return !host->wire_full && !(host->full_lanes >> lane & 1);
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

static void interrupt(void *opaque)
{
    Host *host = opaque;

    for (int i = 0; i < RXF_NUM_VECTORS; i++) {
        host->interrupts[i] += rxf_nic_take_interrupt(host->nic, i);
    }
}

static void log_line(void *opaque, const char *line)
{
    Host *host = opaque;

    host->logs++;
    g_strlcpy(host->last_log, line, sizeof(host->last_log));
    if (host->world->verbose) {
        g_print("# %" PRId64 " host %u: %s\n", host->world->now,
                host->drv.mac[5], line);
    }
}

static const RxfHostOps ops = {
    .dma_read = dma_read,
    .dma_lend = dma_lend,
    .dma_write = dma_write,
    .dma_atomic = dma_atomic,
    .find_pmem = host_find_pmem,
    .send = send_frame,
    .find_lane = find_lane,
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

static void bus_write_reg(void *host, uint32_t reg, uint32_t value)
{
    rxf_nic_write_reg(((Host *)host)->nic, reg, value);
}

static void bus_doorbell(void *host, uint32_t doorbell, uint32_t value)
{
    rxf_nic_doorbell(((Host *)host)->nic, doorbell, value);
}

static void bus_write_context(void *host, uint32_t offset, uint32_t value)
{
    rxf_nic_write_context(((Host *)host)->nic, offset, value);
}

static bool bus_wait(void *host)
{
    return world_step(((Host *)host)->world, GIVE_UP);
}

static const DrvBus bus = {
    bus_read, bus_write, bus_alloc, bus_write_reg, bus_doorbell,
    bus_write_context, bus_wait,
};

static void new_nic(Host *host)
{
    host->timer = RXF_NEVER;
    host->scheduled = false;
    host->nic = rxf_nic_new(&host->config.nic, &host->domain, &ops, host);
    rxf_nic_set_carrier(host->nic, true);
    rxf_nic_set_faults(host->nic, &host->faults);
}

/* A test has one world at a time */
static const World *recorded_world;

/* Frames take no time here, and yet each must arrive after it has left */
static int64_t record_now(void)
{
    static int64_t readings;

    return recorded_world->now + 10 * readings++;
}

static size_t record_size(const Host *host)
{
    return TIMELINE_RING_OFFSET +
           host->config.record_slots * sizeof(TimelineRecord);
}

static void open_record(Host *host)
{
    recorded_world = host->world;
    host->record_fd = memfd_create("record", 0);
    g_assert_no_errno(ftruncate(host->record_fd, record_size(host)));
    host->record = mmap(NULL, record_size(host), PROT_READ | PROT_WRITE,
                        MAP_SHARED, host->record_fd, 0);
    g_assert_true(host->record != MAP_FAILED);
    host->config.nic.log = timeline_log_new(host->record, record_size(host),
                                            record_now);
}

static void close_record(Host *host)
{
    timeline_log_free(host->config.nic.log);
    munmap(host->record, record_size(host));
    close(host->record_fd);
}

Host *host_new(World *world, HostConfig config)
{
    Host *host = g_new0(Host, 1);

    g_ptr_array_add(world->hosts, host);
    host->world = world;
    host->config = config;
    host->ram = g_malloc(config.ram_size);
    host_pmem_init(host);
    if (config.record_slots) {
        open_record(host);
    }

    world_address(&host->drv, world->hosts->len);
    memcpy(host->config.nic.mac, host->drv.mac, ROCE_MAC_LEN);
    new_nic(host);
    drv_init(&host->drv, &bus, host);
    rxf_nic_write_reg(host->nic, RXF_REG_MTU, RXF_MAX_MTU);
    world_address(&host->drv, world->hosts->len);
    return host;
}

/* Whatever a test leaves behind, a reset must account for it */
void host_free(Host *host)
{
    rxf_nic_reset(host->nic);
    for (int i = RXF_CNT_QPS; i <= RXF_CNT_PAGES; i++) {
        g_assert_cmpuint(rxf_nic_counter(host->nic, i), ==, 0);
    }
    rxf_nic_free(host->nic);
    if (host->record) {
        close_record(host);
    }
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
        rxf_nic_receive(host->nic, frame->data, frame->len);
    }
    return frame;
}

bool host_run(Host *host)
{
    if (host->timer <= host->world->now) {
        host->timer = RXF_NEVER;
    } else if (host->scheduled) {
        host->scheduled = false;
    } else {
        return false;
    }
    rxf_nic_run(host->nic);
    return true;
}

void host_set_wire_full(Host *host, bool full)
{
    host->wire_full = full;
    for (unsigned lane = 0; !full && lane < RXF_MAX_LANES; lane++) {
        rxf_nic_wire_ready(host->nic, lane);
    }
}

void host_set_faults(Host *host, RxfFaults faults)
{
    host->faults = faults;
    rxf_nic_set_faults(host->nic, &faults);
}

GByteArray *host_save(Host *host)
{
    return stream_save(migrate_nic, host->nic);
}

const char *host_load(Host *host, const uint8_t *data, size_t len)
{
    return stream_load(migrate_nic, host->nic, data, len);
}

void host_migrate(Host *host)
{
    g_autoptr(GByteArray) state = NULL;

    rxf_nic_set_paused(host->nic, true);
    state = host_save(host);
    rxf_nic_free(host->nic);
    host_pmem_replace(host);
    new_nic(host);
    g_assert_cmpstr(host_load(host, state->data, state->len), ==, NULL);
}
