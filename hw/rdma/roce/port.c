/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The port: frames to and from the wire, and loopback
 */

#include "qp.h"

/* The headers that Linux allows for when it derives the active MTU */
#define HEADER_ALLOWANCE    96
/* A healthy wire can be full for this long */
#define MIN_STALL           (500 * ROCE_MS)

static const RoceGid *gid_at(const RoceDevice *dev, unsigned i)
{
    return &g_array_index(dev->gids, RoceGid, i);
}

RoceStatus roce_port_set_gid(RoceDevice *dev, struct rxf_command *cmd)
{
    static const uint8_t none[ROCE_MAC_LEN];
    RoceGid entry = { le32toh(cmd->handle), cmd->gid };

    if (entry.index >= RXF_MAX_GIDS || entry.attr.mac[0] & 1) {
        roce_refuse(dev, "it takes an index below %u and a unicast address",
                    RXF_MAX_GIDS);
        return RXF_ERR_INVALID;
    }
    for (unsigned i = dev->gids->len; i--;) {
        if (gid_at(dev, i)->index == entry.index) {
            g_array_remove_index(dev->gids, i);
        }
    }
    if (memcmp(entry.attr.mac, none, sizeof(none))) {
        g_array_append_val(dev->gids, entry);
    }
    return RXF_OK;
}

bool roce_port_is_local(const RoceDevice *dev, const uint8_t *mac)
{
    for (unsigned i = 0; i < dev->gids->len; i++) {
        if (!memcmp(mac, gid_at(dev, i)->attr.mac, ROCE_MAC_LEN)) {
            return true;
        }
    }
    return !memcmp(mac, dev->port.mac, ROCE_MAC_LEN);
}

const uint8_t *roce_port_source_mac(const RoceDevice *dev,
                                    const struct rxf_av *av)
{
    for (unsigned i = 0; i < dev->gids->len; i++) {
        const struct rxf_gid_attr *attr = &gid_at(dev, i)->attr;

        if (!memcmp(attr->gid, av->sgid, ROCE_GID_LEN) &&
            !(le16toh(attr->vlan ^ av->vlan) & RXF_NO_VLAN)) {
            return attr->mac;
        }
    }
    return dev->port.mac;
}

static bool is_multicast(const uint8_t *mac)
{
    return mac[0] & 1;
}

uint32_t roce_port_active_mtu(const RoceDevice *dev)
{
    uint32_t mtu = ROCE_MAX_PAYLOAD;

    while (mtu > 256 && mtu + HEADER_ALLOWANCE > dev->port.mtu) {
        mtu /= 2;
    }
    return mtu;
}

void roce_set_port(RoceDevice *dev, const RocePort *port)
{
    roce_enter(dev);
    /* A driver that has not started yet reads the state for itself */
    if (port->link_up != dev->port.link_up &&
        dev->rings[RXF_RING_ASYNC_EQ].log_slots) {
        roce_event_raise(&dev->self, RXF_EVENT_LINK_CHANGE);
    }
    dev->port = *port;
    roce_leave(dev);
}

/* A connected QP listens to its peer alone */
static bool accepts(const RoceQp *qp, const RoceRoute *route,
                    const RocePacket *pkt)
{
    if (pkt->transport != roce_qp_transport(qp) || !roce_qp_can_receive(qp)) {
        return false;
    }
    return pkt->transport == ROCE_UD ||
           (!memcmp(route->sgid, qp->attr.av.dgid, ROCE_GID_LEN) &&
            !memcmp(route->dgid, qp->attr.av.sgid, ROCE_GID_LEN));
}

static bool dispatch(RoceDevice *dev, const RoceRoute *route,
                     const RocePacket *pkt)
{
    RoceQp *qp;

    roce_peer_heard(dev, route->sgid, pkt->soft_roce);
    if (roce_gid_is_multicast(route->dgid)) {
        return roce_mcast_receive(dev, route, pkt);
    }
    qp = roce_object_find(dev, ROCE_KIND_QP, pkt->dest_qpn);
    if (!qp || !accepts(qp, route, pkt)) {
        return false;
    }
    qp->req.peer_is_standard = !pkt->soft_roce;
    if (pkt->transport == ROCE_UD) {
        roce_datagram_receive(qp, route, pkt);
    } else if (pkt->transport == ROCE_RC && roce_op_is_response(pkt->op)) {
        roce_completer_receive(qp, pkt);
    } else {
        roce_responder_receive(qp, pkt);
    }
    return true;
}

static bool fits_mtu(const RoceDevice *dev, size_t len)
{
    return len <= dev->port.mtu + RXF_FRAME_OVERHEAD;
}

static bool take_probe(RoceDevice *dev, const uint8_t *frame, size_t len)
{
    RoceProbe probe;

    if (is_multicast(frame) || !roce_probe_parse(frame, len, &probe)) {
        return false;
    }
    if (!dev->paused) {
        roce_probe_receive(dev, &probe);
    }
    return true;
}

static bool take_frame(RoceDevice *dev, const uint8_t *frame, size_t len,
                       bool from_wire)
{
    RoceRoute route;
    RocePacket pkt;
    RoceParseResult result = roce_packet_parse(frame, len, &route, &pkt);

    if (result == ROCE_PARSE_NOT_ROCE) {
        return take_probe(dev, frame, len);
    }
    /* Some backends echo multicast, which has been looped back already */
    if (from_wire && roce_port_is_local(dev, route.smac)) {
        return true;
    }
    dev->counters[RXF_CNT_RX_PACKETS]++;
    dev->counters[RXF_CNT_RX_BYTES] += len;
    if (result == ROCE_PARSE_BAD_ICRC) {
        dev->counters[RXF_CNT_ICRC_ERRORS]++;
    } else if (result != ROCE_PARSE_OK || dev->paused ||
               (from_wire && !(dev->port.link_up && fits_mtu(dev, len))) ||
               !dispatch(dev, &route, &pkt)) {
        dev->counters[RXF_CNT_RX_DROPPED]++;
    }
    return true;
}

bool roce_receive(RoceDevice *dev, const uint8_t *frame, size_t len)
{
    bool taken;

    if (len < ROCE_ETH_LEN ||
        !(roce_port_is_local(dev, frame) || is_multicast(frame))) {
        return false;
    }
    roce_enter(dev);
    taken = take_frame(dev, frame, len, true);
    roce_leave(dev);
    return taken;
}

bool roce_port_build(RoceQp *qp, const struct rxf_av *av, const RocePacket *pkt)
{
    RoceDevice *dev = qp->obj.dev;

    g_assert(!dev->tx.len);
    roce_packet_build(&dev->tx, roce_port_source_mac(dev, av), av, pkt);
    return !roce_fault_note_frame(qp, pkt) &&
           (dev->port.link_up || roce_port_is_local(dev, av->dmac));
}

void roce_port_put(RoceDevice *dev, const uint8_t *frame, size_t len)
{
    if (dev->wire == ROCE_WIRE_STUCK) {
        dev->counters[RXF_CNT_TX_DROPPED]++;
    } else if (!dev->ops->send(dev->host, frame, len) &&
               dev->wire == ROCE_WIRE_READY) {
        dev->wire = ROCE_WIRE_FULL;
        dev->wire_deadline = dev->now + MAX(dev->config.patience_ns, MIN_STALL);
    }
}

static void to_wire(RoceDevice *dev, const uint8_t *frame, size_t len)
{
    if (!fits_mtu(dev, len) && !dev->oversize_logged) {
        dev->oversize_logged = true;
        roce_log(dev, "dropping a frame of %zu bytes: a QP's path MTU is too "
                 "large for the interface's MTU of %u", len, dev->port.mtu);
    }
    if (dev->port.link_up && fits_mtu(dev, len)) {
        roce_port_put(dev, frame, len);
    } else {
        dev->counters[RXF_CNT_TX_DROPPED]++;
    }
}

void roce_port_route(RoceDevice *dev, const uint8_t *frame, size_t len)
{
    bool local = roce_port_is_local(dev, frame);

    if (dev->paused) {
        dev->counters[RXF_CNT_TX_DROPPED]++;
        return;
    }
    if (local && dev->config.mirror_loopback) {
        roce_port_put(dev, frame, len);
    }
    if (local || is_multicast(frame)) {
        take_frame(dev, frame, len, false);
    }
    if (!local) {
        to_wire(dev, frame, len);
    }
}

/* Sends the frame that has been built, if any. Receiving never builds one. */
void roce_port_transmit(RoceDevice *dev)
{
    size_t len = dev->tx.len;

    if (len && !dev->paused) {
        dev->counters[RXF_CNT_TX_PACKETS]++;
        dev->counters[RXF_CNT_TX_BYTES] += len;
        roce_fault_transmit(dev);
    } else if (len) {
        dev->counters[RXF_CNT_TX_DROPPED]++;
    }
    dev->tx.len = 0;
}

void roce_wire_ready(RoceDevice *dev)
{
    roce_enter(dev);
    dev->wire = ROCE_WIRE_READY;
    roce_leave(dev);
}

int64_t roce_port_deadline(const RoceDevice *dev)
{
    return dev->wire == ROCE_WIRE_FULL ? dev->wire_deadline : ROCE_NEVER;
}

/* Like a pause watchdog: behind a dead peer, requests must time out */
void roce_port_expire(RoceDevice *dev)
{
    if (dev->wire == ROCE_WIRE_FULL && dev->now >= dev->wire_deadline) {
        dev->wire = ROCE_WIRE_STUCK;
    }
}
