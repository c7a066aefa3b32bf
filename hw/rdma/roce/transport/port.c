/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The port: its addresses, frames to and from the wire, and loopback
 */

#include "hw/rdma/roce/transport/port.h"

/* The headers that Linux allows for when it derives the active MTU */
#define HEADER_ALLOWANCE    96
/* A healthy wire can be full for this long */
#define MIN_STALL           (500 * RXF_MS)

#define STOPPED             "the NIC is stopped"
#define LINK_DOWN           "the link is down"
#define TOO_LONG            "it is longer than the MTU"

static bool is_multicast(const uint8_t *mac)
{
    return mac[0] & 1;
}

static const RoceGid *gid_at(const RocePort *port, unsigned i)
{
    return &g_array_index(port->gids, RoceGid, i);
}

bool roce_port_set_gid(RocePort *port, RoceGid gid, RxfError *err)
{
    static const uint8_t none[ROCE_MAC_LEN];

    if (gid.index >= RXF_MAX_GIDS || is_multicast(gid.attr.mac)) {
        return rxf_fail(err, "it takes an index below %u and a unicast address",
                        RXF_MAX_GIDS);
    }
    for (unsigned i = port->gids->len; i--;) {
        if (gid_at(port, i)->index == gid.index) {
            g_array_remove_index(port->gids, i);
        }
    }
    if (memcmp(gid.attr.mac, none, sizeof(none))) {
        g_array_append_val(port->gids, gid);
    }
    return true;
}

bool roce_port_is_local(const RocePort *port, const uint8_t *mac)
{
    for (unsigned i = 0; i < port->gids->len; i++) {
        if (!memcmp(mac, gid_at(port, i)->attr.mac, ROCE_MAC_LEN)) {
            return true;
        }
    }
    return !memcmp(mac, port->attr.mac, ROCE_MAC_LEN);
}

const uint8_t *roce_port_source_mac(const RocePort *port,
                                    const struct rxf_av *av)
{
    for (unsigned i = 0; i < port->gids->len; i++) {
        const struct rxf_gid_attr *attr = &gid_at(port, i)->attr;

        if (!memcmp(attr->gid, av->sgid, ROCE_GID_LEN) &&
            !(le16toh(attr->vlan ^ av->vlan) & RXF_NO_VLAN)) {
            return attr->mac;
        }
    }
    return port->attr.mac;
}

uint32_t roce_port_active_mtu(const RocePort *port)
{
    uint32_t mtu = ROCE_MAX_PAYLOAD;

    while (mtu > 256 && mtu + HEADER_ALLOWANCE > port->attr.mtu) {
        mtu /= 2;
    }
    return mtu;
}

void roce_port_set_attr(RocePort *port, const RocePortAttr *attr)
{
    rxf_count(port->host, RXF_CNT_LINK_DOWNED, port->attr.up && !attr->up);
    port->attr = *attr;
}

static bool take_probe(RocePort *port, const uint8_t *frame, size_t len)
{
    RoceProbe probe;

    if (is_multicast(frame) || !roce_probe_parse(frame, len, &probe)) {
        return false;
    }
    if (!port->host->paused) {
        port->ops->probe(port, &probe);
    }
    return true;
}

/* Returns why it is dropped instead, if it is */
static const char *take_packet(RocePort *port, const RoceRoute *route,
                               const RocePacket *pkt, size_t len_on_wire)
{
    if (port->host->paused) {
        return STOPPED;
    }
    if (len_on_wire && !port->attr.up) {
        return LINK_DOWN;
    }
    if (!roce_port_fits_mtu(port, len_on_wire)) {
        return TOO_LONG;
    }
    RXF_RECORD(port->host, receive, route, pkt);
    return port->ops->packet(port, route, pkt) ? NULL : "no QP accepts it";
}

static bool take_frame(RocePort *port, const RxfFrame *frame, bool from_wire)
{
    RxfHost *host = port->host;
    size_t len = rxf_frame_len(frame);
    const char *why;
    RoceRoute route;
    RocePacket pkt;
    RoceParseResult result = roce_frame_parse(frame, &route, &pkt);

    if (result == ROCE_PARSE_NOT_ROCE) {
        return take_probe(port, frame->data, len);
    }
    /* Some backends echo multicast, which has been looped back already */
    if (from_wire && roce_port_is_local(port, frame->data + ROCE_MAC_LEN)) {
        return true;
    }
    rxf_count(host, RXF_CNT_RX_PACKETS, 1);
    rxf_count(host, RXF_CNT_RX_BYTES, len);
    rxf_count(host, RXF_CNT_RX_MULTICAST, is_multicast(frame->data));
    why = result == ROCE_PARSE_BAD_ICRC ? "its ICRC is wrong" :
          result != ROCE_PARSE_OK ? "it is malformed" :
          take_packet(port, &route, &pkt, from_wire ? len : 0);
    if (why) {
        rxf_count(host, result == ROCE_PARSE_BAD_ICRC ? RXF_CNT_ICRC_ERRORS
                                                      : RXF_CNT_RX_DROPPED, 1);
        RXF_RECORD(host, drop, frame, true, why);
    }
    return true;
}

bool roce_port_receive(RocePort *port, const RxfFrame *frame)
{
    const uint8_t *dmac = frame->data;

    return frame->len >= ROCE_ETH_LEN &&
           (roce_port_is_local(port, dmac) || is_multicast(dmac)) &&
           take_frame(port, frame, true);
}

bool roce_port_build(RocePort *port, uint32_t qpn, const struct rxf_av *av,
                     const RocePacket *pkt, uint64_t limit_ns)
{
    g_assert(!port->tx.len);
    RXF_RECORD(port->host, transmit, qpn, av, pkt);
    roce_packet_build(&port->tx, roce_port_source_mac(port, av), av, pkt);
    /* Or one member's receive could overwrite what the next is to get */
    if (is_multicast(av->dmac)) {
        roce_frame_seal(&port->tx);
    }
    return rxf_injector_aim(&port->injector, qpn, av->dmac, pkt, limit_ns) &&
           (port->attr.up || roce_port_is_local(port, av->dmac));
}

static void drop(RocePort *port, const RxfFrame *frame, const char *why)
{
    rxf_count(port->host, RXF_CNT_TX_DROPPED, 1);
    RXF_RECORD(port->host, drop, frame, false, why);
}

static void put_on_lane(RocePort *port, unsigned lane, const RxfFrame *frame)
{
    uint64_t bit = UINT64_C(1) << lane;
    RxfHost *host = port->host;

    if (port->stuck & bit) {
        drop(port, frame, "the wire has been full for too long");
        return;
    }
    RXF_RECORD(host, send, lane, frame);
    if (!host->ops->send(host->opaque, lane, frame) && !(port->full & bit)) {
        port->full |= bit;
        port->stuck_at[lane] = host->now + MAX(port->patience_ns, MIN_STALL);
    }
}

void roce_port_put(RocePort *port, const uint8_t *frame, size_t len)
{
    put_on_lane(port, 0, &(RxfFrame) { .data = frame, .len = len });
}

/* The only frame that can be open is tx */
static void put_sealed(RocePort *port, const RxfFrame *frame)
{
    if (frame->payload) {
        roce_frame_seal(&port->tx);
    }
    roce_port_put(port, frame->data, rxf_frame_len(frame));
}

static void to_wire(RocePort *port, const RxfFrame *frame)
{
    unsigned lane = roce_port_lane(port, frame->data);
    size_t len = rxf_frame_len(frame);

    if (!roce_port_fits_mtu(port, len) && !port->oversize_logged) {
        port->oversize_logged = true;
        rxf_log(port->host, "dropping a frame of %zu bytes: a QP's path MTU is "
                "too large for the interface's MTU of %u", len, port->attr.mtu);
    }
    if (!port->attr.up || !roce_port_fits_mtu(port, len)) {
        drop(port, frame, port->attr.up ? TOO_LONG : LINK_DOWN);
    } else if (lane) {
        put_on_lane(port, lane, frame);
    } else {
        put_sealed(port, frame);
    }
}

static bool route_frame(RxfInjector *injector, const RxfFrame *frame)
{
    RocePort *port = RXF_CONTAINER_OF(injector, RocePort, injector);
    bool local = roce_port_is_local(port, frame->data);

    if (port->host->paused) {
        drop(port, frame, STOPPED);
        return true;
    }
    if (local && port->mirror_loopback) {
        put_sealed(port, frame);
    }
    if (local || is_multicast(frame->data)) {
        take_frame(port, frame, false);
    }
    if (!local) {
        to_wire(port, frame);
    }
    return !port->full;
}

void roce_port_transmit(RocePort *port)
{
    if (port->tx.len && port->host->paused) {
        RxfFrame frame = roce_frame_view(&port->tx);

        drop(port, &frame, STOPPED);
    } else if (port->tx.len) {
        rxf_count(port->host, RXF_CNT_TX_PACKETS, 1);
        rxf_count(port->host, RXF_CNT_TX_BYTES, port->tx.len);
        rxf_count(port->host, RXF_CNT_TX_MULTICAST,
                  is_multicast(port->tx.start));
        rxf_injector_transmit(&port->injector, &port->tx);
    }
    port->tx.len = 0;
}

void roce_port_wire_ready(RocePort *port, unsigned lane)
{
    port->full &= ~(UINT64_C(1) << lane);
    port->stuck &= ~(UINT64_C(1) << lane);
}

int64_t roce_port_deadline(const RocePort *port)
{
    int64_t deadline = rxf_injector_deadline(&port->injector, port->full);

    RXF_FOREACH_BIT(lane, port->full) {
        deadline = MIN(deadline, port->stuck_at[lane]);
    }
    return deadline;
}

/* Like a pause watchdog: behind a dead peer, requests must time out */
void roce_port_expire(RocePort *port)
{
    RXF_FOREACH_BIT(lane, port->full) {
        if (port->host->now >= port->stuck_at[lane]) {
            port->full &= ~(UINT64_C(1) << lane);
            port->stuck |= UINT64_C(1) << lane;
        }
    }
    rxf_injector_expire(&port->injector, port->full);
}

void roce_port_init(RocePort *port, uint32_t seed)
{
    rxf_injector_init(&port->injector, port->host, route_frame, seed);
    port->gids = g_array_new(false, false, sizeof(RoceGid));
}

void roce_port_reset(RocePort *port)
{
    rxf_injector_drop_frames(&port->injector);
    g_array_set_size(port->gids, 0);
    port->oversize_logged = false;
}

void roce_port_cleanup(RocePort *port)
{
    g_array_unref(port->gids);
}
