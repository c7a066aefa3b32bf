/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the host can see of the QPs
 */

#include "qp.h"

static RoceQpInfo describe(const RoceQp *qp)
{
    static const char *const types[] = {
        [RXF_QPT_GSI] = "GSI", [RXF_QPT_RC] = "RC", [RXF_QPT_UC] = "UC",
        [RXF_QPT_UD] = "UD",
    };

    return (RoceQpInfo) {
        .qpn = qp->obj.handle,
        .type = types[qp->type],
        .state = roce_qp_state_name(qp->state),
        .dest_qpn = qp->attr.dest_qpn,
        .send_psn = qp->req.end_psn,
        .unacked_psn = qp->req.oldest_psn,
        .expected_psn = qp->resp.psn,
        .in_flight = qp->req.sends.length,
        .last_error = qp->last_error,
    };
}

bool roce_describe_qp(RoceDevice *dev, uint32_t qpn, RoceQpInfo *info)
{
    RoceQp *qp = roce_object_find(dev, ROCE_KIND_QP, qpn);

    if (qp) {
        *info = describe(qp);
    }
    return qp;
}

GArray *roce_list_qps(RoceDevice *dev)
{
    g_autoptr(GList) qps = roce_objects(dev, ROCE_KIND_QP);
    GArray *list = g_array_new(false, false, sizeof(RoceQpInfo));

    for (GList *link = qps; link; link = link->next) {
        RoceQpInfo info = describe(link->data);

        g_array_append_val(list, info);
    }
    return list;
}
