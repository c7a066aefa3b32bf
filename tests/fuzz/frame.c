/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The step that plays the peer
 *
 * opcode is a RoceOp, delta is added to the PSN that the QP expects, and extra
 * is the syndrome, or a FLUSH's placement and level. STEP_OTHER sends a
 * datagram to the group, and elsewhere asks for no ACK. STEP_ODD leaves the
 * checksums as the patches made them, and cuts extra bytes off the end. lkey
 * fills the payload, and picks an XRC request's SRQ.
 */

#include <linux/if_ether.h>

#include "fuzz.h"

enum { IPV4_LEN = 20, IPV6_LEN = 40, VLAN_LEN = 4, UDP_BTH_ICRC_LEN = 24 };

static uint16_t be16_at(const uint8_t *p)
{
    return p[0] << 8 | p[1];
}

static void seal_ipv4(uint8_t *ip)
{
    uint32_t sum = 0;

    ip[10] = ip[11] = 0;
    for (int i = 0; i < IPV4_LEN; i += 2) {
        sum += be16_at(ip + i);
    }
    sum = ~(sum % 0xffff ?: 0xffff);
    ip[10] = sum >> 8;
    ip[11] = sum;
}

/* Makes both checksums right for whatever the headers now say */
static void seal(RoceFrame *frame)
{
    bool tagged = be16_at(frame->start + 2 * ROCE_MAC_LEN) == ETH_P_8021Q;
    size_t link_len = ROCE_ETH_LEN + (tagged ? VLAN_LEN : 0);
    uint8_t *ip = frame->start + link_len;
    bool ipv4 = ip[0] >> 4 == 4;
    size_t len = ipv4 ? be16_at(ip + 2) : IPV6_LEN + be16_at(ip + 4);
    uint32_t icrc;

    if (ipv4) {
        seal_ipv4(ip);
    }
    if (len >= (ipv4 ? IPV4_LEN : IPV6_LEN) + UDP_BTH_ICRC_LEN &&
        link_len + len <= frame->len) {
        icrc = htole32(roce_icrc(ip, len - sizeof(icrc)));
        memcpy(ip + len - sizeof(icrc), &icrc, sizeof(icrc));
    }
}

/* The nearest that has an opcode. A patch can reach the reserved ones. */
static unsigned packet_flags(RoceOp op, unsigned wanted)
{
    unsigned place = wanted & ROCE_ONLY;

    if (op == ROCE_OP_READ_RESPONSE) {
        return place;
    }
    if (op > ROCE_OP_WRITE) {
        return ROCE_ONLY;
    }
    if (place & ROCE_LAST && wanted & ROCE_IMM) {
        return place | ROCE_IMM;
    }
    return place & ROCE_LAST && op == ROCE_OP_SEND ? place | (wanted & ROCE_INV)
                                                   : place;
}

static RocePacket describe(Rig *rig, const RoceQp *qp, const Step *step)
{
    const RoceConn *conn = (const RoceConn *)qp;
    RoceOp op = step->opcode % ROCE_NUM_OPS ?: ROCE_OP_SEND;
    DrvSge target = rig_locate(rig, step->rkey, step->offset, step->length);
    RocePacket pkt = {
        .service = roce_qp_service(qp),
        .op = op,
        .flags = packet_flags(op, step->flags),
        .solicited = step->extra & 1,
        .soft_roce = step->lkey & 0x80,
        .ack_request = !(step->flags & STEP_OTHER),
        .dest_qpn = qp->obj.handle,
        .psn = roce_psn_add(roce_op_is_response(op) ? conn->window.oldest_psn
                                                    : conn->responder.psn,
                            step->delta),
        .qkey = qp->attr.qkey,
        .srq = rig_handle(rig, ROCE_KIND_SRQ, SRQ_XRC + step->lkey / 2 % 4),
        .placement = step->extra & 0xf,
        .level = step->extra >> 4 & 0x3,
        .addr = target.addr,
        .rkey = target.key,
        .length = target.length,
        .swap_add = 1,
        .syndrome = step->extra,
        .imm = target.key,
    };

    if (op <= ROCE_OP_WRITE || op == ROCE_OP_ATOMIC_WRITE ||
        op == ROCE_OP_READ_RESPONSE) {
        pkt.payload_len = pkt.flags & ROCE_LAST
                          ? MIN(step->length, ROCE_MAX_PAYLOAD)
                          : roce_conn_mtu(conn);
    }
    return pkt;
}

void step_frame(Rig *rig, const Step *step)
{
    const RoceQp *qp = rig_pick(rig, ROCE_KIND_QP, step->object);
    struct rxf_av av = drv_av(&rig->peer, &rig->host->drv);
    g_autofree uint8_t *exact = NULL;
    static RoceFrame frame;
    RocePacket pkt;

    if (!qp) {
        return;
    }
    pkt = describe(rig, qp, step);
    if (pkt.service != ROCE_UD) {
        memcpy(av.sgid, qp->attr.av.dgid, ROCE_GID_LEN);
        memcpy(av.dgid, qp->attr.av.sgid, ROCE_GID_LEN);
        av.vlan = qp->attr.av.vlan;
    } else if (step->flags & STEP_OTHER) {
        memcpy(av.dgid, rig_group, ROCE_GID_LEN);
        pkt.dest_qpn = ROCE_MULTICAST_QPN;
    }
    memset(frame.payload, step->lkey, pkt.payload_len);
    roce_packet_build(&frame, rig->peer.mac, &av, &pkt);
    roce_frame_seal(&frame);
    step_patch(step, frame.start, frame.len);
    if (step->flags & STEP_ODD) {
        frame.len -= step->extra % frame.len;
    } else {
        seal(&frame);
    }
    /* So that ASan sees a read of one byte too many */
    exact = g_memdup2(frame.start, frame.len);
    rxf_nic_receive(rig->nic, exact, frame.len);
}

/* opcode is the kind, and delta is added to the serial that the QP expects */
void step_probe(Rig *rig, const Step *step)
{
    const RoceConn *conn = rig_pick(rig, ROCE_KIND_QP, step->object);
    RoceProbe probe = { .vlan = RXF_NO_VLAN, .kind = step->opcode % 4,
                        .timeout = step->extra };
    bool asks = probe.kind == ROCE_PROBE_ASK;
    uint8_t frame[ROCE_PROBE_LEN];

    if (!conn) {
        return;
    }
    memcpy(probe.dmac, rig->host->drv.mac, ROCE_MAC_LEN);
    memcpy(probe.smac, rig->peer.mac, ROCE_MAC_LEN);
    probe.requester_qpn = conn->qp.obj.handle;
    probe.responder_qpn = asks ? conn->qp.obj.handle : conn->qp.attr.dest_qpn;
    probe.serial = conn->completer.serial + step->delta;
    roce_probe_build(frame, &probe);
    step_patch(step, frame, sizeof(frame));
    rxf_nic_receive(rig->nic, frame, sizeof(frame));
}
