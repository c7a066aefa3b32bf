/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Receiving unreliable datagrams
 */

#include "hw/rdma/roce/transport/backlog.h"
#include "hw/rdma/roce/transport/datagram.h"
#include "hw/rdma/roce/transport/execute.h"
#include "hw/rdma/roce/transport/reply.h"
#include "hw/rdma/roce/verbs/mcast.h"
#include "hw/rdma/roce/verbs/rq.h"

#define MAD_LEN         256
#define VLAN_PCP_SHIFT  13
#define PACKET_TYPE_IPV6 1
#define PACKET_TYPE_IPV4 2

static bool check_datagram(RoceQp *qp, const RocePacket *pkt, RxfError *err)
{
    if (pkt->op != ROCE_OP_SEND || (pkt->flags & ~ROCE_IMM) != ROCE_ONLY) {
        return rxf_fail(err, "this type of QP has no such opcode");
    }
    if (pkt->qkey != qp->attr.qkey) {
        return rxf_fail(err, "its Q_Key is 0x%x, and the QP's is 0x%x",
                        pkt->qkey, qp->attr.qkey);
    }
    /* Or anyone could put the QP that all connections need into error */
    if (qp->type == RXF_QPT_GSI && pkt->payload_len > MAD_LEN) {
        return rxf_fail(err, "it is longer than a MAD");
    }
    return true;
}

/* The IP header goes at the end of the 40 bytes that precede the data */
static RoceVerdict place(RoceConn *conn, const RoceRoute *route,
                         const RocePacket *pkt, RxfError *err)
{
    uint8_t grh[ROCE_GRH_LEN] = { 0 };
    RoceVerdict verdict;

    RXF_RECORD(roce_conn_host(conn), execute, &conn->qp, route, pkt);
    memcpy(grh + sizeof(grh) - route->ip_header_len, route->ip,
           route->ip_header_len);
    verdict = roce_execute_prepare(conn, 0, sizeof(grh) + pkt->payload_len,
                                   true, err);
    /* Anyone can send one that is too long, so the receive is kept */
    if (verdict == ROCE_RECEIVE_TOO_SHORT) {
        return ROCE_INVALID_REQUEST;
    }
    return verdict ?:
           roce_execute_place(conn, 0, grh, sizeof(grh), !pkt->payload_len,
                              err) ?:
           roce_execute_place(conn, sizeof(grh), pkt->payload, pkt->payload_len,
                              true, err);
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

static bool deliver(RoceConn *conn, const RoceRoute *route,
                    const RocePacket *pkt)
{
    RoceQp *qp = &conn->qp;
    RxfError err;
    RoceVerdict verdict = check_datagram(qp, pkt, &err)
                          ? place(conn, route, pkt, &err)
                          : ROCE_INVALID_REQUEST;
    struct rxf_cqe cqe = {
        .byte_len = htole32(ROCE_GRH_LEN + pkt->payload_len),
        .src_qpn = htole32(pkt->src_qpn),
        .flags = htole32(RXF_WC_GRH),
        .sl = completion_sl(qp, route),
        .vlan = htole16(route->vlan),
        .ip_version = route->ip_version,
    };

    if (verdict == ROCE_DONE) {
        memcpy(cqe.smac, route->smac, ROCE_MAC_LEN);
        RXF_RECORD(roce_conn_host(conn), executed, qp, pkt);
        roce_rq_complete(qp, pkt, &cqe);
    } else if (verdict != ROCE_PAGE_FAULT) {
        roce_reply_drop(conn, pkt, verdict, err.text);
    }
    return verdict != ROCE_PAGE_FAULT;
}

void roce_datagram_receive(RoceConn *conn, const RoceRoute *route,
                           const RocePacket *pkt)
{
    roce_backlog_offer(conn, route, pkt, deliver);
}

bool roce_datagram_multicast(RoceTransport *transport, const RoceRoute *route,
                             const RocePacket *pkt)
{
    RoceGroup *group = g_tree_lookup(transport->verbs.groups, route->dgid);

    if (!group || pkt->service != ROCE_UD ||
        pkt->dest_qpn != ROCE_MULTICAST_QPN) {
        return false;
    }
    for (unsigned i = 0; i < group->qps->len; i++) {
        RoceConn *conn = g_ptr_array_index(group->qps, i);

        if (roce_qp_can_receive(&conn->qp)) {
            roce_datagram_receive(conn, route, pkt);
        }
    }
    return true;
}
