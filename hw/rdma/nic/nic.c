/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The whole PCI function, as its host sees it
 */

#include "hw/rdma/nic/ethernet.h"
#include "hw/rdma/nic/failure.h"
#include "hw/rdma/pmem/commit.h"
#include "hw/rdma/roce/transport/reply.h"
#include "hw/rdma/roce/transport/shuffle.h"
#include "hw/rdma/roce/transport/transport.h"
#include "hw/rdma/roce/verbs/event.h"
#include "hw/rdma/roce/verbs/limits.h"
#include "hw/rdma/sanitize/sanitizer.h"
#include "hw/rdma/timeline/recorder.h"

static RxfNic *nic_of(PmemListener *listener)
{
    return RXF_CONTAINER_OF(listener, RxfNic, pmem.listener);
}

static void persisted(PmemListener *listener, uint64_t ticket, bool durable)
{
    RxfNic *nic = nic_of(listener);

    rxf_enter(nic);
    roce_reply_persisted(&nic->transport, ticket, durable);
    rxf_leave(nic);
}

static void halted(PmemListener *listener)
{
    rxf_nic_set_paused(nic_of(listener), true);
}

static void lost_power(PmemListener *listener)
{
    RxfNic *nic = nic_of(listener);

    rxf_enter(nic);
    roce_transport_lose_power(&nic->transport);
    rxf_leave(nic);
}

bool rxf_nic_check_limits(const char *limits, RxfError *err)
{
    return roce_limits_parse(&(RoceLimits) { 0 }, limits ?: "", err);
}

static void apply_limits(RoceVerbs *verbs, const char *text)
{
    RoceLimits limits;
    RxfError err;

    if (!roce_limits_parse(&limits, text ?: "", &err)) {
        g_assert_not_reached();
    }
    roce_limits_apply(verbs, &limits);
}

RxfNic *rxf_nic_new(const RxfConfig *config, PmemDomain *domain,
                    const RxfHostOps *ops, void *opaque)
{
    RxfNic *nic = g_new0(RxfNic, 1);
    RoceTransport *transport = &nic->transport;

    nic->host = (RxfHost) { .ops = ops, .opaque = opaque };
    nic->timer = RXF_NEVER;
    memcpy(nic->own_mac, config->mac, ROCE_MAC_LEN);
    nic->pmem = (PmemClient) {
        .listener = { persisted, halted, lost_power },
        .domain = domain,
        .host = &nic->host,
        .platform = config->platform,
    };
    pmem_unread_init(&nic->pmem.unread, domain);
    domain->eadr = config->platform == PMEM_EADR;
    pmem_listen(domain, &nic->pmem.listener, true);

    transport->verbs.host = transport->port.host = &nic->host;
    transport->verbs.pmem = &nic->pmem;
    transport->verbs.flush = config->flush;
    transport->port.mirror_loopback = config->mirror_loopback;
    transport->port.patience_ns = config->patience_ns;
    roce_transport_init(transport, config->mac);
    apply_limits(&transport->verbs, config->limits);
    if (config->sanitize) {
        san_start(&transport->verbs, &transport->sched);
    }
    if (config->log) {
        timeline_start(transport, config->log, config->rail);
    }
    if (config->shuffle) {
        roce_shuffle_start(transport, config->shuffle_seed);
    }
    rxf_nic_reset(nic);
    return nic;
}

void rxf_nic_free(RxfNic *nic)
{
    rxf_nic_reset(nic);
    pmem_commit_forget(nic->pmem.domain, &nic->pmem.listener);
    pmem_listen(nic->pmem.domain, &nic->pmem.listener, false);
    if (nic->transport.verbs.observer) {
        san_stop(&nic->transport.verbs);
    }
    timeline_stop(&nic->transport);
    roce_shuffle_stop(&nic->transport);
    roce_transport_cleanup(&nic->transport);
    pmem_unread_cleanup(&nic->pmem.unread);
    g_free(nic);
}

void rxf_nic_set_carrier(RxfNic *nic, bool up)
{
    RocePortAttr attr = nic->transport.port.attr;

    rxf_enter(nic);
    /* A driver that has not started yet reads the state for itself */
    if (up != attr.up && nic->rings[RXF_RING_ASYNC_EQ].log_slots) {
        roce_event_raise(&nic->transport.verbs.self, RXF_EVENT_LINK_CHANGE);
    }
    attr.up = up;
    roce_port_set_attr(&nic->transport.port, &attr);
    rxf_leave(nic);
}

void rxf_nic_receive(RxfNic *nic, const uint8_t *frame, size_t len)
{
    rxf_nic_receive_frame(nic, &(RxfFrame) { .data = frame, .len = len });
}

void rxf_nic_receive_frame(RxfNic *nic, const RxfFrame *frame)
{
    rxf_enter(nic);
    if (!roce_port_receive(&nic->transport.port, frame) && !frame->payload) {
        rxf_ethernet_receive(nic, frame->data, frame->len);
    }
    rxf_leave(nic);
}

void rxf_nic_begin_batch(RxfNic *nic)
{
    rxf_enter(nic);
}

void rxf_nic_end_batch(RxfNic *nic)
{
    rxf_leave(nic);
}

void rxf_nic_wire_ready(RxfNic *nic, unsigned lane)
{
    rxf_enter(nic);
    roce_port_wire_ready(&nic->transport.port, lane);
    rxf_leave(nic);
}

void rxf_nic_run(RxfNic *nic)
{
    if (nic->host.paused) {
        return;
    }
    rxf_enter(nic);
    /* First, so that a busy QP cannot keep ARP off the wire */
    if (nic->tx_waiting) {
        rxf_ethernet_transmit(nic);
    }
    roce_port_expire(&nic->transport.port);
    roce_sched_expire(&nic->transport.sched);
    roce_sched_run(&nic->transport.sched);
    roce_cqs_expire(&nic->transport.verbs);
    rxf_leave(nic);
}

void rxf_nic_set_faults(RxfNic *nic, const RxfFaults *faults)
{
    rxf_enter(nic);
    nic->marks_due |= rxf_failure_is_for_posts(&nic->transport);
    rxf_injector_set(&nic->transport.port.injector, faults);
    nic->marks_due |= rxf_failure_is_for_posts(&nic->transport);
    rxf_leave(nic);
}

bool rxf_nic_inject_qp_fatal(RxfNic *nic, uint32_t qpn)
{
    RoceConn *conn = roce_conn_find(&nic->transport, qpn);

    if (conn) {
        rxf_enter(nic);
        rxf_count(&nic->host, RXF_CNT_INJECTED_FAULTS, 1);
        RXF_RECORD(&nic->host, inject, qpn, "fatal-qp");
        roce_qp_fatal(&conn->qp, "injected");
        rxf_leave(nic);
    }
    return conn;
}

void rxf_nic_inject_device_fatal(RxfNic *nic)
{
    rxf_enter(nic);
    rxf_count(&nic->host, RXF_CNT_INJECTED_FAULTS, 1);
    RXF_RECORD(&nic->host, inject, 0, "fatal-device");
    rxf_device_fail(nic, "injected");
    rxf_leave(nic);
}
