/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Unreliable datagrams, and their address handles
 */

#include "qp.h"

/* A request with this bit in its Q_Key uses the QP's own */
#define QKEY_CONTROLLED 0x80000000u
#define MAD_LEN         256
#define VLAN_PCP_SHIFT  13
#define PACKET_TYPE_IPV6 1
#define PACKET_TYPE_IPV4 2

RoceStatus roce_ah_create(RoceDevice *dev, struct rxf_command *cmd)
{
    bool privileged = cmd->flags & RXF_CMD_PRIVILEGED;
    RoceAh *ah;

    if (!roce_object_fits(dev, ROCE_KIND_AH, privileged)) {
        return RXF_ERR_LIMIT;
    }
    ah = roce_object_new(dev, ROCE_KIND_AH, sizeof(*ah), privileged, 0);
    ah->pd = le32toh(cmd->ah.pd);
    ah->av = cmd->ah.av;
    cmd->handle = htole32(ah->obj.handle);
    return RXF_OK;
}

RoceStatus roce_ah_destroy(RoceObject *obj)
{
    roce_object_free(obj);
    return RXF_OK;
}

const struct rxf_av *roce_datagram_address(RoceQp *qp, const RoceSend *send,
                                           RocePacket *pkt)
{
    uint32_t handle = le32toh(send->wqe.ud.ah);
    uint32_t qkey = le32toh(send->wqe.ud.qkey);
    RoceAh *ah = roce_object_find(qp->obj.dev, ROCE_KIND_AH, handle);

    if (!ah || ah->pd != qp->pd) {
        roce_refuse(qp->obj.dev, "address handle 0x%x is not in the QP's "
                    "protection domain", handle);
        return NULL;
    }
    pkt->dest_qpn = le32toh(send->wqe.ud.qpn) & ROCE_24_BITS;
    pkt->qkey = qkey & QKEY_CONTROLLED ? qp->attr.qkey : qkey;
    pkt->src_qpn = qp->obj.handle;
    return &ah->av;
}

static bool check_datagram(RoceQp *qp, const RocePacket *pkt)
{
    RoceDevice *dev = qp->obj.dev;

    if (pkt->op != ROCE_OP_SEND || (pkt->flags & ~ROCE_IMM) != ROCE_ONLY) {
        return roce_refuse(dev, "this type of QP has no such opcode");
    }
    if (pkt->qkey != qp->attr.qkey) {
        return roce_refuse(dev, "its Q_Key is 0x%x, and the QP's is 0x%x",
                           pkt->qkey, qp->attr.qkey);
    }
    /* Or anyone could put the QP that all connections need into error */
    if (qp->type == RXF_QPT_GSI && pkt->payload_len > MAD_LEN) {
        return roce_refuse(dev, "it is longer than a MAD");
    }
    return true;
}

/* The IP header goes at the end of the 40 bytes that precede the data */
static RoceVerdict place(RoceQp *qp, const RoceRoute *route,
                         const RocePacket *pkt)
{
    uint8_t grh[ROCE_GRH_LEN] = { 0 };
    RoceVerdict verdict = roce_recv_fetch(qp);

    memcpy(grh + sizeof(grh) - route->ip_header_len, route->ip,
           route->ip_header_len);
    if (verdict == ROCE_DONE) {
        verdict = roce_recv_place(qp, 0, grh, sizeof(grh), !pkt->payload_len);
    }
    if (verdict == ROCE_DONE) {
        verdict = roce_recv_place(qp, sizeof(grh), pkt->payload,
                                  pkt->payload_len, true);
    }
    return verdict;
}

/*
 * A program's completion has no field for the IP version, so RoCEv2 NICs put
 * it in the SL. UCX drops every IPv4 datagram that does not say so there.
 */
static uint8_t completion_sl(const RoceQp *qp, const RoceRoute *route)
{
    if (qp->obj.privileged) {
        return route->vlan >> VLAN_PCP_SHIFT;
    }
    return route->ip_version == 4 ? PACKET_TYPE_IPV4 : PACKET_TYPE_IPV6;
}

void roce_datagram_receive(RoceQp *qp, const RoceRoute *route,
                           const RocePacket *pkt)
{
    RoceVerdict verdict = check_datagram(qp, pkt) ? place(qp, route, pkt)
                                                  : ROCE_INVALID_REQUEST;
    struct rxf_cqe cqe = {
        .byte_len = htole32(ROCE_GRH_LEN + pkt->payload_len),
        .src_qpn = htole32(pkt->src_qpn),
        .flags = htole32(RXF_WC_GRH),
        .sl = completion_sl(qp, route),
        .vlan = htole16(route->vlan),
        .ip_version = route->ip_version,
    };

    if (verdict != ROCE_DONE) {
        roce_responder_drop(qp, pkt, verdict);
        return;
    }
    memcpy(cqe.smac, route->smac, ROCE_MAC_LEN);
    roce_recv_complete(qp, pkt, &cqe);
}
