/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What a host may ask about a NIC, which changes nothing
 */

#include "hw/rdma/nic/device.h"
#include "hw/rdma/sanitize/sanitizer.h"

const uint8_t *rxf_nic_mac(const RxfNic *nic)
{
    return nic->transport.port.attr.mac;
}

uint64_t rxf_nic_counter(const RxfNic *nic, enum rxf_counter counter)
{
    return counter == RXF_CNT_UNFLUSHED_BYTES ? pmem_unflushed(nic->pmem.domain)
                                              : nic->host.counters[counter];
}

bool rxf_nic_has_interrupt(const RxfNic *nic)
{
    return nic->irqs;
}

uint32_t rxf_nic_requests(const RxfNic *nic)
{
    return nic->transport.verbs.all_sends;
}

static RxfQpInfo query_qp(const RoceConn *conn)
{
    static const char *const types[] = {
        [RXF_QPT_GSI] = "GSI", [RXF_QPT_RC] = "RC", [RXF_QPT_UC] = "UC",
        [RXF_QPT_UD] = "UD", [RXF_QPT_XRC_INI] = "XRC_SEND",
        [RXF_QPT_XRC_TGT] = "XRC_RECV",
    };
    const RoceQp *qp = &conn->qp;

    return (RxfQpInfo) {
        .qpn = qp->obj.handle,
        .dest_qpn = qp->attr.dest_qpn,
        .type = types[qp->type],
        .state = roce_qp_state_name(qp->state),
        .send_psn = conn->window.end_psn,
        .unacked_psn = conn->window.oldest_psn,
        .expected_psn = conn->responder.psn,
        .in_flight = qp->sq.sends.length,
        .timeout = qp->attr.timeout,
        .rnr_wait = roce_requester_waits(conn),
        .last_error = qp->last_error,
    };
}

GArray *rxf_nic_query_qps(RxfNic *nic)
{
    g_autoptr(GList) qps = roce_objects(&nic->transport.verbs, ROCE_KIND_QP);
    GArray *infos = g_array_new(false, false, sizeof(RxfQpInfo));

    for (GList *it = qps; it; it = it->next) {
        RxfQpInfo info = query_qp(it->data);

        g_array_append_val(infos, info);
    }
    return infos;
}

const GPtrArray *rxf_nic_findings(const RxfNic *nic)
{
    return san_findings(&nic->transport.verbs);
}
