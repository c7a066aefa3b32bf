/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: the link, and the Ethernet rings
 */

#include "qemu/osdep.h"
#include "net/eth.h"
#include "qemu/rcu.h"

#include "rxe-flush.h"
#include "trace.h"

/* Frames that one doorbell sends before the main loop has a turn */
#define TX_BURST 64

bool rxf_net_link_up(RxfState *s)
{
    return !qemu_get_queue(s->nic)->link_down && !s->fault_link_down;
}

void rxf_net_update_port(RxfState *s)
{
    RocePort port = { .mtu = s->mtu, .link_up = rxf_net_link_up(s) };

    memcpy(port.mac, s->mac.a, sizeof(port.mac));
    qemu_format_nic_info_str(qemu_get_queue(s->nic), s->mac.a);
    roce_set_port(s->roce, &port);
}

static void rxf_net_sent(NetClientState *nc, ssize_t len)
{
    RxfState *s = qemu_get_nic_opaque(nc);

    if (!--s->tx_queued) {
        roce_wire_ready(s->roce);
        if (s->tx_waiting) {
            rxf_schedule(s);
        }
    }
}

/* A NIC on the same hub may answer, or interrupt, before this returns */
bool rxf_net_send(void *opaque, const uint8_t *frame, size_t len)
{
    RxfState *s = opaque;
    MemReentrancyGuard *guard = &s->parent_obj.qdev.mem_reentrancy_guard;
    bool was_engaged = guard->engaged_in_io;
    bool queued;

    guard->engaged_in_io = s->sending = true;
    queued = !qemu_send_packet_async(qemu_get_queue(s->nic), frame, len,
                                     rxf_net_sent);
    guard->engaged_in_io = was_engaged;
    s->sending = false;
    if (s->bh_put_off) {
        rxf_resume(s);
    }
    trace_rxf_net_send(s, len, queued);
    s->tx_queued += queued;
    return !s->tx_queued;
}

static void rxf_net_done(RxfState *s, enum rxf_port_ring ring, uint32_t length)
{
    roce_net_done(s->roce, ring, length);
    if (s->net_armed) {
        s->net_armed = false;
        rxf_interrupt(s, RXF_VECTOR_NET);
    }
}

static void rxf_net_transmit_one(RxfState *s, const struct rxf_net_desc *desc)
{
    uint64_t addr = le64_to_cpu(desc->addr);
    uint32_t len = le32_to_cpu(desc->length);

    if (len < ETH_HLEN || len > sizeof(s->tx_frame) ||
        !rxf_dma_read(s, addr, s->tx_frame, len)) {
        rxf_guest_error(s, "cannot send a frame of %u bytes at 0x%" PRIx64,
                        len, addr);
        len = 0;
    }
    rxf_net_done(s, RXF_RING_NET_TX, len);
    if (len && rxf_net_link_up(s)) {
        rxf_net_send(s, s->tx_frame, len);
    } else {
        roce_count(s->roce, RXF_CNT_NET_TX_DROPPED);
    }
}

void rxf_net_transmit(RxfState *s)
{
    struct rxf_net_desc desc;

    s->tx_waiting = true;
    for (int i = 0; i < TX_BURST; i++) {
        if (s->tx_queued) {
            return;
        }
        if (!roce_net_peek(s->roce, RXF_RING_NET_TX, &desc)) {
            s->tx_waiting = false;
            return;
        }
        rxf_net_transmit_one(s, &desc);
    }
    rxf_schedule(s);
}

static bool rxf_net_accepts(RxfState *s, const uint8_t *frame, size_t len)
{
    return len >= ETH_HLEN &&
           (s->rx_mode & RXF_RX_MODE_PROMISC ||
            is_multicast_ether_addr(frame) ||
            !memcmp(frame, s->mac.a, ETH_ALEN));
}

static void rxf_net_deliver(RxfState *s, const uint8_t *frame, size_t len)
{
    struct rxf_net_desc desc;

    if (!rxf_net_link_up(s) || len > s->mtu + RXF_FRAME_OVERHEAD ||
        !roce_net_peek(s->roce, RXF_RING_NET_RX, &desc) ||
        len > le32_to_cpu(desc.length)) {
        trace_rxf_err_net_no_buffer(s, len);
        roce_count(s->roce, RXF_CNT_NET_RX_DROPPED);
        return;
    }
    if (!rxf_dma_write(s, le64_to_cpu(desc.addr), frame, len, NULL)) {
        rxf_guest_error(s, "cannot store a frame at 0x%" PRIx64,
                        le64_to_cpu(desc.addr));
        roce_count(s->roce, RXF_CNT_NET_RX_DROPPED);
        len = 0;
    }
    rxf_net_done(s, RXF_RING_NET_RX, len);
}

/* Never pushes back: RoCE would wait behind Ethernet, and peers deadlock */
static ssize_t rxf_net_receive(NetClientState *nc, const uint8_t *frame,
                               size_t len)
{
    RxfState *s = qemu_get_nic_opaque(nc);
    bool roce;

    RCU_READ_LOCK_GUARD();
    s->received = true;
    roce = roce_receive(s->roce, frame, len);
    trace_rxf_net_receive(s, len, roce);
    if (!roce && rxf_net_accepts(s, frame, len)) {
        rxf_net_deliver(s, frame, len);
    }
    return MAX(len, 1);
}

static void rxf_net_link_changed(NetClientState *nc)
{
    rxf_net_update_port(qemu_get_nic_opaque(nc));
}

static NetClientInfo rxf_net_info = {
    .type = NET_CLIENT_DRIVER_NIC,
    .size = sizeof(NICState),
    .receive = rxf_net_receive,
    .link_status_changed = rxf_net_link_changed,
};

void rxf_net_init(RxfState *s)
{
    DeviceState *dev = DEVICE(s);

    qemu_macaddr_default_if_unset(&s->conf.macaddr);
    s->nic = qemu_new_nic(&rxf_net_info, &s->conf, TYPE_RXE_FLUSH_PCI, dev->id,
                          &dev->mem_reentrancy_guard, s);
    /* Or whether a short frame is padded would depend on the QEMU release */
    qemu_get_queue(s->nic)->do_not_pad = true;
}

void rxf_net_cleanup(RxfState *s)
{
    /* qemu_del_nic() leaves these with the backend, pointing at the NIC */
    qemu_purge_queued_packets(qemu_get_queue(s->nic));
    qemu_del_nic(s->nic);
}
