/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * XRC targets, whose every request names the SRQ that it is for
 */

#include "hw/rdma/roce/verbs/xrc.h"

RoceSrq *roce_xrc_find(RoceQp *target, uint32_t number, RxfError *err)
{
    RoceSrq *srq = roce_object_find(target->obj.verbs, ROCE_KIND_SRQ, number);

    if (!srq || srq->xrcd != target->xrcd) {
        rxf_fail(err, "SRQ 0x%x %s", number,
                 srq ? "is not in the QP's XRC domain" : "does not exist");
        return NULL;
    }
    return srq;
}

bool roce_xrc_select(RoceQp *target, uint32_t number, RxfError *err)
{
    RoceSrq *srq = roce_xrc_find(target, number, err);

    if (!srq) {
        return false;
    }
    if (srq != target->srq && target->rq.present) {
        return rxf_fail(err, "its message began in SRQ 0x%x, not 0x%x",
                        target->srq->obj.handle, number);
    }
    target->srq = srq;
    target->pd = srq->pd;
    return true;
}

void roce_xrc_destroy_srq(RoceObject *obj)
{
    RoceSrq *srq = (RoceSrq *)obj;
    g_autoptr(GList) qps = srq->xrcd ? roce_objects(obj->verbs, ROCE_KIND_QP)
                                     : NULL;

    for (GList *link = qps; link; link = link->next) {
        RoceQp *qp = link->data;

        if (qp->srq == srq) {
            qp->srq = NULL;
            qp->rq.present = false;
        }
    }
    roce_srq_destroy(obj);
}
