/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The Ethernet rings, for all frames but RoCE
 */

#include "hw/rdma/nic/ethernet.h"
#include "hw/rdma/roce/wire/offload.h"

/* Frames that one call sends before the host has a turn */
#define TX_BURST 64

static void ring_failed(RxfNic *nic)
{
    rxf_device_fail(nic, "an Ethernet ring cannot be reached");
}

static bool peek(RxfNic *nic, enum rxf_port_ring ring, uint32_t skip,
                 struct rxf_net_desc *desc)
{
    RoceRingResult result = roce_ring_peek(&nic->rings[ring], skip, desc);

    if (result == ROCE_RING_FAULT) {
        ring_failed(nic);
    }
    return result == ROCE_RING_OK;
}

/* Stores the oldest descriptor's length, and consumes it */
static void finish(RxfNic *nic, enum rxf_port_ring ring, uint32_t length)
{
    uint32_t value = htole32(length);

    if (!roce_ring_update(&nic->rings[ring],
                          offsetof(struct rxf_net_desc, length), &value,
                          sizeof(value)) ||
        !roce_ring_consume(&nic->rings[ring], 1)) {
        ring_failed(nic);
    }
    if (nic->net_armed) {
        nic->net_armed = false;
        rxf_raise(nic, RXF_VECTOR_NET);
    }
}

/* Returns how many buffers the oldest packet has, or 0 if it is not whole */
static unsigned peek_packet(RxfNic *nic, struct rxf_net_desc *descs)
{
    for (unsigned i = 0; i < RXF_NET_MAX_BUFFERS; i++) {
        if (!peek(nic, RXF_RING_NET_TX, i, &descs[i])) {
            return 0;
        }
        if (!(descs[i].flags & RXF_NET_MORE)) {
            return i + 1;
        }
    }
    return RXF_NET_MAX_BUFFERS;
}

/* Returns the packet's length, or 0 if a buffer is bad */
static size_t gather(RxfNic *nic, const struct rxf_net_desc *descs,
                     unsigned count)
{
    RxfHost *host = &nic->host;
    size_t len = 0;

    for (unsigned i = 0; i < count; i++) {
        uint32_t part = le32toh(descs[i].length);

        if (!part || part > sizeof(nic->tx_packet) - len ||
            !host->ops->dma_read(host->opaque, le64toh(descs[i].addr),
                                 nic->tx_packet + len, part)) {
            return 0;
        }
        len += part;
    }
    return descs[count - 1].flags & RXF_NET_MORE ? 0 : len;
}

static void send_frame(void *opaque, const uint8_t *frame, size_t len)
{
    RxfNic *nic = opaque;

    if (nic->transport.port.attr.up) {
        roce_port_put(&nic->transport.port, frame, len);
    } else {
        rxf_count(&nic->host, RXF_CNT_NET_TX_DROPPED, 1);
    }
}

/* Returns how many frames it has sent or dropped */
static unsigned transmit_packet(RxfNic *nic, const struct rxf_net_desc *descs,
                                unsigned count)
{
    size_t len = gather(nic, descs, count);
    unsigned frames = rxf_offload(descs, nic->tx_packet, len, send_frame, nic);

    if (!frames) {
        rxf_log(&nic->host, "cannot send a frame of %u bytes at 0x%" PRIx64,
                le32toh(descs->length), (uint64_t)le64toh(descs->addr));
        rxf_count(&nic->host, RXF_CNT_NET_TX_DROPPED, 1);
    }
    for (unsigned i = 0; i < count; i++) {
        finish(nic, RXF_RING_NET_TX, frames ? le32toh(descs[i].length) : 0);
    }
    return MAX(frames, 1);
}

void rxf_ethernet_transmit(RxfNic *nic)
{
    struct rxf_net_desc descs[RXF_NET_MAX_BUFFERS];
    unsigned count, frames = 0;

    nic->tx_waiting = true;
    while (frames < TX_BURST && !nic->host.paused &&
           roce_port_has_room(&nic->transport.port)) {
        count = peek_packet(nic, descs);
        if (!count) {
            nic->tx_waiting = false;
            return;
        }
        frames += transmit_packet(nic, descs, count);
    }
}

static bool deliver(RxfNic *nic, const uint8_t *frame, size_t len)
{
    const RocePort *port = &nic->transport.port;
    RxfHost *host = &nic->host;
    struct rxf_net_desc desc;
    bool stored;

    if (!port->attr.up || !roce_port_fits_mtu(port, len) ||
        !peek(nic, RXF_RING_NET_RX, 0, &desc) || len > le32toh(desc.length)) {
        return false;
    }
    stored = host->ops->dma_write(host->opaque, le64toh(desc.addr), frame, len,
                                  NULL);
    if (!stored) {
        rxf_log(host, "cannot store a frame at 0x%" PRIx64,
                (uint64_t)le64toh(desc.addr));
    }
    finish(nic, RXF_RING_NET_RX, stored ? len : 0);
    return stored;
}

/* Never pushes back: RoCE would wait behind Ethernet, and peers deadlock */
void rxf_ethernet_receive(RxfNic *nic, const uint8_t *frame, size_t len)
{
    if (len >= ROCE_ETH_LEN &&
        (nic->rx_mode & RXF_RX_MODE_PROMISC || frame[0] & 1 ||
         !memcmp(frame, nic->transport.port.attr.mac, ROCE_MAC_LEN)) &&
        !deliver(nic, frame, len)) {
        rxf_count(&nic->host, RXF_CNT_NET_RX_DROPPED, 1);
    }
}

void rxf_ethernet_arm(RxfNic *nic)
{
    nic->net_armed = true;
}

void rxf_ethernet_reset(RxfNic *nic)
{
    nic->net_armed = nic->tx_waiting = false;
}
