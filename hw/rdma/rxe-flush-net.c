/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: the netdev
 */

#include "qemu/osdep.h"
#include "qemu/defer-call.h"
#include "qemu/main-loop.h"
#include "qemu/rcu.h"

#include "hw/rdma/rxe-flush-loop.h"
#include "hw/rdma/rxe-flush-net.h"
#include "trace.h"

void rxf_net_update(RxfState *s)
{
    NetClientState *nc = qemu_get_queue(s->net);

    RXF_ACCESS_GUARD(s);
    qemu_format_nic_info_str(nc, (uint8_t *)rxf_nic_mac(s->nic));
    rxf_nic_set_carrier(s->nic, !nc->link_down && !s->fault_link_down);
}

static void rxf_net_sent(NetClientState *nc, ssize_t len)
{
    RxfState *s = qemu_get_nic_opaque(nc);

    RXF_LOCK_GUARD();
    if (!--s->tx_queued) {
        rxf_nic_wire_ready(s->nic, 0);
    }
}

/* A NIC on the same hub may answer, or interrupt, before this returns */
static bool rxf_netdev_send(RxfState *s, const uint8_t *frame, size_t len)
{
    MemReentrancyGuard *guard = &s->parent_obj.qdev.mem_reentrancy_guard;
    bool was_engaged = guard->engaged_in_io;
    bool queued;

    guard->engaged_in_io = true;
    rxf_loop_set_sending(s, true);
    queued = !qemu_send_packet_async(qemu_get_queue(s->net), frame, len,
                                     rxf_net_sent);
    guard->engaged_in_io = was_engaged;
    rxf_loop_set_sending(s, false);
    trace_rxf_net_send(s, len, queued);
    s->tx_queued += queued;
    return !s->tx_queued;
}

static void rxf_net_send_held(void *opaque)
{
    RxfState *s = opaque;

    RXF_LOCK_GUARD();
    defer_call_begin();
    while (s->tx_held.length) {
        g_autoptr(GByteArray) frame = g_queue_pop_head(&s->tx_held);

        rxf_netdev_send(s, frame->data, frame->len);
        rxf_net_sent(qemu_get_queue(s->net), frame->len);
    }
    defer_call_end();
}

/* QEMU's net layer needs the BQL, but a link that has room does not */
static bool rxf_net_send_or_hold(RxfState *s, const RxfFrame *frame)
{
    if (!s->tx_queued && s->link &&
        rxf_link_forward(s->link, frame->data, frame->len)) {
        return true;
    }
    g_queue_push_tail(&s->tx_held, g_byte_array_append(g_byte_array_new(),
                                                       frame->data,
                                                       frame->len));
    s->tx_queued++;
    qemu_bh_schedule(s->tx_bh);
    return false;
}

bool rxf_net_send(void *opaque, unsigned lane, const RxfFrame *frame)
{
    RxfState *s = opaque;

    if (lane) {
        return rxf_link_send(s->link, lane, frame);
    }
    return rxf_in_thread() || s->tx_held.length
           ? rxf_net_send_or_hold(s, frame)
           : rxf_netdev_send(s, frame->data, frame->len);
}

unsigned rxf_net_find_lane(void *opaque, const uint8_t *mac)
{
    RxfState *s = opaque;

    return s->link ? rxf_link_find_lane(s->link, mac) : 0;
}

bool rxf_net_is_silent(void *opaque, const uint8_t *mac)
{
    RxfState *s = opaque;

    return s->link && rxf_link_is_silent(s->link, mac);
}

const char *rxf_net_why_lost(void *opaque, unsigned lane)
{
    return lane ? rxf_link_why_lost(((RxfState *)opaque)->link, lane) : NULL;
}

bool rxf_net_set_rate(RxfState *s, const RxfFaults *faults, Error **errp)
{
    if (s->link) {
        rxf_link_set_rate(s->link, faults->rate, faults->peer);
    } else if (faults->rate && s->conf.peers.ncs[0]) {
        error_setg(errp, "fault-rate needs an rxe-flush-link as the netdev");
        return false;
    }
    return true;
}

static void rxf_net_receive_frame(void *opaque, const RxfFrame *frame)
{
    rxf_nic_receive_frame(((RxfState *)opaque)->nic, frame);
}

static void rxf_net_lane_ready(void *opaque, unsigned lane)
{
    rxf_nic_wire_ready(((RxfState *)opaque)->nic, lane);
}

static const RxfLinkClient rxf_link_client = {
    .begin = rxf_loop_begin_batch,
    .end = rxf_loop_end_batch,
    .receive = rxf_net_receive_frame,
    .lane_ready = rxf_net_lane_ready,
    .suits_thread = rxf_loop_suits_thread,
};

static ssize_t rxf_net_receive(NetClientState *nc, const uint8_t *frame,
                               size_t len)
{
    RxfState *s = qemu_get_nic_opaque(nc);

    RXF_LOCK_GUARD();
    RCU_READ_LOCK_GUARD();
    trace_rxf_net_receive(s, len);
    rxf_loop_received(s);
    rxf_nic_receive(s->nic, frame, len);
    return MAX(len, 1);
}

static void rxf_net_link_changed(NetClientState *nc)
{
    rxf_net_update(qemu_get_nic_opaque(nc));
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
    s->net = qemu_new_nic(&rxf_net_info, &s->conf, TYPE_RXE_FLUSH_PCI, dev->id,
                          &dev->mem_reentrancy_guard, s);
    /* Or whether a short frame is padded would depend on the QEMU release */
    qemu_get_queue(s->net)->do_not_pad = true;
    s->tx_bh = qemu_bh_new(rxf_net_send_held, s);
    s->link = rxf_link_attach(s->conf.peers.ncs[0], &rxf_link_client, s);
}

void rxf_net_cleanup(RxfState *s)
{
    rxf_link_attach(qemu_get_queue(s->net)->peer, NULL, NULL);
    s->link = NULL;
    qemu_bh_delete(s->tx_bh);
    g_queue_clear_full(&s->tx_held, (GDestroyNotify)g_byte_array_unref);
    /* qemu_del_nic() leaves these with the backend, pointing at the NIC */
    qemu_purge_queued_packets(qemu_get_queue(s->net));
    qemu_del_nic(s->net);
}
