/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Finding out why a peer is silent
 *
 * A VM that is not running says nothing, and that is no fault of a program's.
 * So a QP whose time is up first asks the peer's device. The question follows
 * the QP's requests on the wire, and the answer follows the peer's responses:
 * if it comes alone, the peer has had its chance.
 */

#include "qp.h"

/* A question and an answer for each QP. Past this, a peer stays patient. */
#define MAX_WAITING (4 * ROCE_MAX_QP)

static void enqueue(RoceDevice *dev, const RoceProbe *probe)
{
    if (dev->probes.length < MAX_WAITING) {
        g_queue_push_tail(&dev->probes, g_memdup2(probe, sizeof(*probe)));
    }
}

/* An injected delay that is longer than the timeout is no excuse */
static RoceProbeKind judge(RoceDevice *dev, uint32_t qpn, uint8_t timeout)
{
    RoceQp *qp = roce_object_find(dev, ROCE_KIND_QP, qpn);
    uint64_t limit = roce_timeout_ns(timeout);

    if (roce_fault_holds_frames(dev, limit)) {
        return ROCE_PROBE_UNSURE;
    }
    if (qp && qp->resp.reply.ticket) {
        return dev->injector.faults.persist_delay_ns >= limit
               ? ROCE_PROBE_SILENT : ROCE_PROBE_UNSURE;
    }
    return qp && qp->resp.task.queue ? ROCE_PROBE_BUSY : ROCE_PROBE_SILENT;
}

RoceProbeKind roce_probe_peer(RoceQp *qp, uint32_t serial)
{
    RoceDevice *dev = qp->obj.dev;
    const struct rxf_av *av = &qp->attr.av;
    RoceProbe probe = {
        .vlan = le16toh(av->vlan),
        .kind = ROCE_PROBE_ASK,
        .timeout = qp->attr.timeout,
        .requester_qpn = qp->obj.handle,
        .responder_qpn = qp->attr.dest_qpn,
        .serial = serial,
    };

    if (roce_port_is_local(dev, av->dmac)) {
        return judge(dev, probe.responder_qpn, probe.timeout);
    }
    if (!dev->port.link_up) {
        return ROCE_PROBE_SILENT;
    }
    if (!roce_fault_holds_frames(dev, roce_timeout_ns(probe.timeout))) {
        memcpy(probe.dmac, av->dmac, ROCE_MAC_LEN);
        memcpy(probe.smac, roce_port_source_mac(dev, av), ROCE_MAC_LEN);
        enqueue(dev, &probe);
    }
    return ROCE_PROBE_UNSURE;
}

void roce_probe_receive(RoceDevice *dev, const RoceProbe *probe)
{
    RoceQp *qp = roce_object_find(dev, ROCE_KIND_QP, probe->requester_qpn);
    RoceProbe answer = *probe;

    if (probe->kind == ROCE_PROBE_ASK) {
        memcpy(answer.dmac, probe->smac, ROCE_MAC_LEN);
        memcpy(answer.smac, probe->dmac, ROCE_MAC_LEN);
        answer.kind = ROCE_PROBE_UNSURE;
        enqueue(dev, &answer);
    } else if (qp && qp->attr.dest_qpn == probe->responder_qpn &&
               !memcmp(qp->attr.av.dmac, probe->smac, ROCE_MAC_LEN)) {
        roce_completer_probed(qp, probe->serial, probe->kind);
    }
}

void roce_probe_send_next(RoceDevice *dev)
{
    g_autofree RoceProbe *probe = g_queue_pop_head(&dev->probes);
    uint8_t frame[ROCE_PROBE_LEN];

    if (probe->kind != ROCE_PROBE_ASK) {
        probe->kind = judge(dev, probe->responder_qpn, probe->timeout);
    }
    if (probe->kind != ROCE_PROBE_UNSURE) {
        roce_probe_build(frame, probe);
        roce_port_put(dev, frame, sizeof(frame));
    }
}
