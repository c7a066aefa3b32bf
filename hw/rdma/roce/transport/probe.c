/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Finding out why a peer is silent
 */

#include "hw/rdma/roce/transport/odp.h"
#include "hw/rdma/roce/transport/probe.h"
#include "hw/rdma/roce/transport/shuffle.h"

/* A question and an answer for each QP. Past this, a peer stays patient. */
#define MAX_WAITING (4 * ROCE_MAX_QP)

static void enqueue(RoceTransport *transport, const RoceProbe *probe)
{
    if (transport->probes.length < MAX_WAITING) {
        g_queue_push_tail(&transport->probes, g_memdup2(probe, sizeof(*probe)));
        roce_task_wake(&transport->sched, &transport->probe_task, true, true);
    }
}

static bool owes_answer(const RoceConn *conn)
{
    return conn->response_task.queue || roce_odp_responder_waits(conn);
}

/* An injected delay that is longer than the timeout is no excuse */
static RoceProbeKind judge(RoceTransport *transport, const RoceProbe *probe)
{
    RoceConn *conn = roce_conn_find(transport, probe->responder_qpn);
    RxfInjector *injector = &transport->port.injector;
    uint64_t limit = roce_timeout_ns(probe->timeout);

    if (rxf_injector_holds_frames(injector, limit)) {
        return ROCE_PROBE_UNSURE;
    }
    if (conn && conn->shuffled && roce_shuffle_is_delaying(conn)) {
        return ROCE_PROBE_BUSY;
    }
    if (conn && conn->reply.ticket) {
        return rxf_injector_persist_delay(injector, conn->qp.attr.av.dmac) >=
               limit ? ROCE_PROBE_SILENT : ROCE_PROBE_UNSURE;
    }
    return conn && owes_answer(conn) ? ROCE_PROBE_BUSY : ROCE_PROBE_SILENT;
}

RoceProbeKind roce_probe_peer(RoceConn *conn, uint32_t serial)
{
    RocePort *port = &conn->transport->port;
    const RoceQpAttr *attr = &conn->qp.attr;
    RoceProbe probe = {
        .vlan = le16toh(attr->av.vlan),
        .kind = ROCE_PROBE_ASK,
        .timeout = attr->timeout,
        .requester_qpn = conn->qp.obj.handle,
        .responder_qpn = attr->dest_qpn,
        .serial = serial,
    };

    if (roce_port_is_local(port, attr->av.dmac)) {
        return judge(conn->transport, &probe);
    }
    if (!port->attr.up || roce_port_is_silent(port, attr->av.dmac)) {
        return ROCE_PROBE_SILENT;
    }
    if (!rxf_injector_holds_frames(&port->injector,
                                   roce_timeout_ns(probe.timeout))) {
        memcpy(probe.dmac, attr->av.dmac, ROCE_MAC_LEN);
        memcpy(probe.smac, roce_port_source_mac(port, &attr->av), ROCE_MAC_LEN);
        enqueue(conn->transport, &probe);
    }
    return ROCE_PROBE_UNSURE;
}

/* It is judged when the wire has room, since it must follow all responses */
void roce_probe_answer(RoceTransport *transport, const RoceProbe *question)
{
    RoceProbe answer = *question;

    memcpy(answer.dmac, question->smac, ROCE_MAC_LEN);
    memcpy(answer.smac, question->dmac, ROCE_MAC_LEN);
    answer.kind = ROCE_PROBE_UNSURE;
    enqueue(transport, &answer);
}

static RoceStep send_next(void *opaque)
{
    RoceTransport *transport = opaque;
    g_autofree RoceProbe *probe = g_queue_pop_head(&transport->probes);
    uint8_t frame[ROCE_PROBE_LEN];

    if (probe->kind != ROCE_PROBE_ASK) {
        probe->kind = judge(transport, probe);
    }
    if (probe->kind != ROCE_PROBE_UNSURE) {
        roce_probe_build(frame, probe);
        roce_port_put(&transport->port, frame, sizeof(frame));
    }
    return transport->probes.length ? ROCE_STEP_MORE : ROCE_STEP_IDLE;
}

void roce_probes_init(RoceTransport *transport)
{
    roce_task_init(&transport->probe_task, send_next, transport);
}

void roce_probes_drop(RoceTransport *transport)
{
    roce_task_cancel(&transport->probe_task);
    g_queue_clear_full(&transport->probes, g_free);
}
