/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Saving and loading a NIC as a whole
 */

#include "hw/rdma/nic/regs.h"
#include "hw/rdma/pmem/commit.h"
#include "hw/rdma/pmem/power.h"
#include "hw/rdma/state/objects.h"
#include "hw/rdma/state/pmem.h"
#include "hw/rdma/state/undo-log.h"

#define V1_NUM_COUNTERS 26
#define NUM_RINGS       5

G_STATIC_ASSERT(NUM_RINGS == RXF_NUM_PORT_RINGS);

/* QEMU's own vmstate wrote these in version 1, so they are big-endian */
static uint64_t big_endian(RxfStream *stream, size_t size, uint64_t value)
{
    unsigned shift = 64 - 8 * size;

    value = rxf_stream_number(stream, size, GUINT64_SWAP_LE_BE(value << shift),
                              UINT64_MAX);
    return GUINT64_SWAP_LE_BE(value) >> shift;
}

#define BIG_ENDIAN_FIELD(stream, size, field) \
    ((field) = big_endian(stream, size, field))

static void registers(RxfNic *nic, RxfCarrier *state, RxfStream *stream)
{
    RocePortAttr attr = nic->transport.port.attr;

    rxf_stream_bytes(stream, attr.mac, ROCE_MAC_LEN);
    BIG_ENDIAN_FIELD(stream, 4, attr.mtu);
    BIG_ENDIAN_FIELD(stream, 4, nic->rx_mode);
    for (int i = 0; i < NUM_RINGS; i++) {
        BIG_ENDIAN_FIELD(stream, 8, nic->ring_regs[i].base);
        BIG_ENDIAN_FIELD(stream, 4, nic->ring_regs[i].log_slots);
    }
    RXF_STREAM_BOOL(stream, nic->net_armed);
    BIG_ENDIAN_FIELD(stream, 4, nic->irqs);
    RXF_STREAM_BOOL(stream, state->backend);
    RXF_STREAM_BOOL(stream, state->injected);
    if (rxf_stream_check(stream, attr.mtu >= RXF_MIN_MTU &&
                         attr.mtu <= RXF_MAX_MTU, "the MTU is invalid")) {
        attr.up = !state->backend && !state->injected;
        roce_port_set_attr(&nic->transport.port, &attr);
    }
}

/* The counts of objects and pages follow from the objects */
static void counters(RxfHost *host, RxfStream *stream)
{
    uint32_t count = stream->version == 1 ? V1_NUM_COUNTERS :
                     rxf_stream_number(stream, 4, RXF_NUM_COUNTERS,
                                       RXF_NUM_COUNTERS);

    for (uint32_t i = 0; i < RXF_NUM_COUNTERS; i++) {
        if (i < RXF_CNT_QPS || i > RXF_CNT_PAGES) {
            host->counters[i] = i >= count ? 0 :
                rxf_stream_number(stream, 8, host->counters[i], UINT64_MAX);
        }
    }
}

static void port_rings(RxfNic *nic, RxfStream *stream)
{
    for (int i = 0; i < NUM_RINGS; i++) {
        RoceRing *ring = &nic->rings[i];
        uint64_t base = rxf_stream_number(stream, 8, ring->base, UINT64_MAX);
        unsigned log = rxf_stream_number(stream, 1, ring->log_slots, UINT8_MAX);

        if (stream->loading) {
            rxf_stream_check(stream, rxf_start_port_ring(nic, i, base, log),
                             "a port ring is invalid");
        }
        rxf_state_ring(ring, stream);
    }
}

static void gids(RocePort *port, RxfStream *stream)
{
    uint32_t count = rxf_stream_number(stream, 4, port->gids->len,
                                       RXF_MAX_GIDS);

    for (uint32_t i = 0; i < count; i++) {
        RoceGid gid = stream->loading ? (RoceGid) { 0 }
                                      : g_array_index(port->gids, RoceGid, i);
        RxfError err;

        RXF_STREAM_U32(stream, gid.index);
        rxf_stream_bytes(stream, &gid.attr, sizeof(gid.attr));
        if (stream->loading) {
            rxf_stream_check(stream, roce_port_set_gid(port, gid, &err),
                             "a GID is invalid");
        }
    }
}

static void nvdimm(PmemClient *client, PmemRegion *region, RxfStream *stream)
{
    PmemExtent all = { region, 0, region->size };
    bool awaited = !stream->loading && pmem_commit_awaits(client->domain, all);

    if (stream->version == 1) {
        rxf_state_load_undo_log(client, region, stream);
    } else if (RXF_STREAM_BOOL(stream, awaited) && stream->loading) {
        rxf_stream_check(stream, pmem_region_is_durable(region),
                         "a FLUSH awaits an NVDIMM that is not persistent");
    }
}

static void nvdimms(PmemClient *client, RxfStream *stream)
{
    PmemDomain *domain = client->domain;
    uint32_t count = 0;

    PMEM_FOREACH_REGION(region, domain) {
        count++;
    }
    rxf_stream_check(stream, rxf_stream_number(stream, 4, count, UINT32_MAX) ==
                             count, "the NVDIMMs differ");
    PMEM_FOREACH_REGION(region, domain) {
        PmemRegion *named = rxf_state_region(domain, region, stream);

        if (!stream->error) {
            nvdimm(client, named, stream);
        }
    }
    if (stream->version >= 3) {
        rxf_state_unread(&client->unread, stream);
    }
    /* What was durable there must be so here, and migration skips NVDIMMs */
    if (stream->loading && !stream->error) {
        rxf_stream_check(stream, !pmem_persist_all(domain),
                         "the NVDIMMs cannot be synced");
    }
}

static void version(RxfStream *stream, uint32_t oldest, uint32_t newest)
{
    stream->version = rxf_stream_number(stream, 4, newest, UINT32_MAX);
    rxf_stream_check(stream, stream->version >= oldest &&
                     stream->version <= newest,
                     "it is in a format that this release does not know");
}

static void walk(RxfNic *nic, RxfCarrier *carrier, RxfStream *stream)
{
    bool flush = nic->transport.verbs.flush;

    if (stream->version == 1) {
        registers(nic, carrier, stream);
        version(stream, 1, 1);
    } else {
        /* No release has written version 2 */
        version(stream, 3, RXF_STATE_VERSION);
        registers(nic, carrier, stream);
    }
    rxf_stream_check(stream, rxf_stream_number(stream, 1, flush, true) == flush,
                     "the flush property differs");
    RXF_STREAM_BOOL(stream, nic->fatal);
    counters(&nic->host, stream);
    port_rings(nic, stream);
    rxf_state_objects(&nic->transport.verbs, stream);
    if (stream->version >= 3) {
        gids(&nic->transport.port, stream);
    }
    nvdimms(&nic->pmem, stream);
}

bool rxf_state_migrate(RxfNic *nic, RxfCarrier *carrier, RxfStream *stream)
{
    if (!stream->loading) {
        rxf_stream_check(stream, !nic->pmem.domain->power->failing,
                         "the power is failing");
        walk(nic, carrier, stream);
        return !stream->error;
    }
    rxf_enter(nic);
    rxf_nic_reset(nic);
    walk(nic, carrier, stream);
    nic->tx_waiting = true;
    nic->marks_due = true;
    if (stream->error) {
        rxf_nic_reset(nic);
    }
    rxf_leave(nic);
    return !stream->error;
}
