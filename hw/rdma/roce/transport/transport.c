/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The transport as a whole: its life, and where packets go
 */

#include "hw/rdma/roce/transport/completer.h"
#include "hw/rdma/roce/transport/control.h"
#include "hw/rdma/roce/transport/datagram.h"
#include "hw/rdma/roce/transport/peer.h"
#include "hw/rdma/roce/transport/probe.h"
#include "hw/rdma/roce/transport/reply.h"
#include "hw/rdma/roce/transport/responder.h"
#include "hw/rdma/roce/transport/shuffle.h"
#include "hw/rdma/roce/transport/transport.h"
#include "hw/rdma/roce/verbs/event.h"
#include "hw/rdma/roce/verbs/mcast.h"
#include "hw/rdma/roce/verbs/mr.h"

/* A connected QP listens to its peer alone */
static bool accepts(const RoceQp *qp, const RoceRoute *route,
                    const RocePacket *pkt)
{
    /* An XRC connection goes one way */
    if (pkt->service != roce_qp_service(qp) || !roce_qp_can_receive(qp) ||
        qp->type == (roce_op_is_response(pkt->op) ? RXF_QPT_XRC_TGT
                                                  : RXF_QPT_XRC_INI)) {
        return false;
    }
    return pkt->service == ROCE_UD ||
           (!memcmp(route->sgid, qp->attr.av.dgid, ROCE_GID_LEN) &&
            !memcmp(route->dgid, qp->attr.av.sgid, ROCE_GID_LEN));
}

static bool take_packet(RocePort *port, const RoceRoute *route,
                        const RocePacket *pkt)
{
    RoceTransport *transport = RXF_CONTAINER_OF(port, RoceTransport, port);
    RoceConn *conn = roce_conn_find(transport, pkt->dest_qpn);

    roce_peer_heard(transport->peers, route->sgid, pkt->soft_roce);
    if (roce_gid_is_multicast(route->dgid)) {
        return roce_datagram_multicast(transport, route, pkt);
    }
    if (!conn || !accepts(&conn->qp, route, pkt)) {
        return false;
    }
    conn->peer_is_standard = !pkt->soft_roce;
    if (pkt->service == ROCE_UD) {
        roce_datagram_receive(conn, route, pkt);
    } else if (roce_qp_is_reliable(&conn->qp) && roce_op_is_response(pkt->op)) {
        roce_completer_receive(conn, pkt);
    } else {
        roce_responder_receive(conn, route, pkt);
    }
    return true;
}

static void take_probe(RocePort *port, const RoceProbe *probe)
{
    RoceTransport *transport = RXF_CONTAINER_OF(port, RoceTransport, port);
    RoceConn *conn = roce_conn_find(transport, probe->requester_qpn);

    if (probe->kind == ROCE_PROBE_ASK) {
        roce_probe_answer(transport, probe);
    } else if (conn && conn->qp.attr.dest_qpn == probe->responder_qpn &&
               !memcmp(conn->qp.attr.av.dmac, probe->smac, ROCE_MAC_LEN)) {
        roce_completer_probed(conn, probe->serial, probe->kind);
    }
}

void roce_transport_init(RoceTransport *transport, const uint8_t *mac)
{
    static const RocePortOps port_ops = { take_packet, take_probe };

    transport->verbs.qp_failed = roce_conn_failed;
    transport->verbs.next_event = RXF_NEVER;
    roce_tables_init(&transport->verbs, mac);
    roce_groups_init(&transport->verbs);
    transport->port.ops = &port_ops;
    roce_port_init(&transport->port, mac[ROCE_MAC_LEN - 1]);
    roce_sched_init(&transport->sched, &transport->port);
    transport->peers = roce_peers_new();
    roce_probes_init(transport);
}

static void for_all(RoceTransport *transport, RoceKind kind,
                    void (*act)(RoceObject *obj))
{
    g_autoptr(GList) objects = roce_objects(&transport->verbs, kind);

    for (GList *link = objects; link; link = link->next) {
        act(link->data);
    }
}

void roce_transport_reset(RoceTransport *transport)
{
    if (transport->shuffle) {
        roce_shuffle_drop(transport);
    }
    roce_events_drop(&transport->verbs);
    roce_groups_clear(&transport->verbs);
    for_all(transport, ROCE_KIND_QP, roce_conn_destroy);
    for_all(transport, ROCE_KIND_SRQ, roce_srq_destroy);
    for_all(transport, ROCE_KIND_CQ, roce_cq_destroy);
    for_all(transport, ROCE_KIND_MW, roce_key_destroy);
    for_all(transport, ROCE_KIND_MR, roce_key_destroy);
    for_all(transport, ROCE_KIND_AH, roce_object_free);
    roce_pages_unstage(&transport->verbs);
    roce_probes_drop(transport);
    roce_sched_reset(&transport->sched);
    roce_port_reset(&transport->port);
}

void roce_transport_cleanup(RoceTransport *transport)
{
    roce_tables_destroy(&transport->verbs);
    roce_port_cleanup(&transport->port);
    g_tree_unref(transport->verbs.groups);
    g_tree_unref(transport->peers);
}

static void fail(RoceObject *obj)
{
    roce_qp_set_error((RoceQp *)obj, RXF_QPS_ERR);
}

void roce_transport_fail(RoceTransport *transport)
{
    for_all(transport, ROCE_KIND_QP, fail);
}

/* QP 1 has no connection to lose, and nothing would bring it back */
static void lose_power(RoceObject *obj)
{
    RoceConn *conn = (RoceConn *)obj;

    roce_reply_cancel(conn, true);
    if (conn->qp.type != RXF_QPT_GSI && conn->qp.state != RXF_QPS_ERR) {
        roce_event_raise(obj, RXF_EVENT_QP_FATAL);
        fail(obj);
    }
}

void roce_transport_lose_power(RoceTransport *transport)
{
    rxf_injector_drop_frames(&transport->port.injector);
    for_all(transport, ROCE_KIND_QP, lose_power);
}
