/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The Ethernet rings, for all frames but RoCE
 */

#include "hw/rdma/nic/ethernet.h"

/* Frames that one call sends before the host has a turn */
#define TX_BURST 64

static void ring_failed(RxfNic *nic)
{
    rxf_device_fail(nic, "an Ethernet ring cannot be reached");
}

static bool peek(RxfNic *nic, enum rxf_port_ring ring,
                 struct rxf_net_desc *desc)
{
    RoceRingResult result = roce_ring_peek(&nic->rings[ring], 0, desc);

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

static void transmit_one(RxfNic *nic, const struct rxf_net_desc *desc)
{
    RxfHost *host = &nic->host;
    uint64_t addr = le64toh(desc->addr);
    uint32_t len = le32toh(desc->length);

    if (len < ROCE_ETH_LEN || len > sizeof(nic->tx_frame) ||
        !host->ops->dma_read(host->opaque, addr, nic->tx_frame, len)) {
        rxf_log(host, "cannot send a frame of %u bytes at 0x%" PRIx64, len,
                addr);
        len = 0;
    }
    finish(nic, RXF_RING_NET_TX, len);
    if (len && nic->transport.port.attr.up) {
        roce_port_put(&nic->transport.port, nic->tx_frame, len);
    } else {
        rxf_count(host, RXF_CNT_NET_TX_DROPPED, 1);
    }
}

void rxf_ethernet_transmit(RxfNic *nic)
{
    struct rxf_net_desc desc;

    nic->tx_waiting = true;
    for (int i = 0; i < TX_BURST && !nic->host.paused &&
         roce_port_has_room(&nic->transport.port); i++) {
        if (!peek(nic, RXF_RING_NET_TX, &desc)) {
            nic->tx_waiting = false;
            return;
        }
        transmit_one(nic, &desc);
    }
}

static bool deliver(RxfNic *nic, const uint8_t *frame, size_t len)
{
    const RocePort *port = &nic->transport.port;
    RxfHost *host = &nic->host;
    struct rxf_net_desc desc;
    bool stored;

    if (!port->attr.up || !roce_port_fits_mtu(port, len) ||
        !peek(nic, RXF_RING_NET_RX, &desc) || len > le32toh(desc.length)) {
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
