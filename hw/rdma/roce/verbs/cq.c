/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Completion queues
 */

#include "hw/rdma/roce/verbs/cq.h"
#include "hw/rdma/roce/verbs/event.h"

#define LOG_CQE_SIZE 6

G_STATIC_ASSERT(sizeof(struct rxf_cqe) == 1 << LOG_CQE_SIZE);

RoceStatus roce_cq_create(RoceVerbs *verbs, struct rxf_command *cmd,
                          RxfError *err)
{
    RoceStatus status;
    RoceRing ring;
    RoceCq *cq;

    if (!roce_ring_shape(verbs->host, &ring, cmd->cq.log_slots,
                         ROCE_MAX_LOG_CQE, LOG_CQE_SIZE, 0, err)) {
        return RXF_ERR_INVALID;
    }
    if (!roce_object_fits(verbs, ROCE_KIND_CQ, cmd, err)) {
        return RXF_ERR_LIMIT;
    }
    status = roce_ring_take_pages(verbs, &ring, err);
    if (status == RXF_OK) {
        cq = roce_object_new(verbs, ROCE_KIND_CQ, sizeof(*cq), cmd, 0);
        cq->ring = ring;
    }
    return status;
}

RoceStatus roce_cq_resize(RoceObject *obj, struct rxf_command *cmd,
                          RxfError *err)
{
    return roce_ring_resize(obj->verbs, &((RoceCq *)obj)->ring,
                            cmd->cq.log_slots, ROCE_MAX_LOG_CQE, true, err);
}

void roce_cq_destroy(RoceObject *obj)
{
    roce_pages_free(obj->verbs->host, &((RoceCq *)obj)->ring.pages);
    roce_events_cancel(obj);
    roce_object_free(obj);
}

void roce_cq_arm(RoceCq *cq, RoceArm arm)
{
    cq->arm = MAX(cq->arm, arm);
}

/* Hardware leaves the other fields undefined, so none may look right here */
static void keep_promised_fields(struct rxf_cqe *cqe)
{
    struct rxf_cqe whole = *cqe;

    memset(cqe, 0xff, sizeof(*cqe));
    cqe->wr_id = whole.wr_id;
    cqe->status = whole.status;
    cqe->vendor_err = whole.vendor_err;
    cqe->qpn = whole.qpn;
}

bool roce_cq_notifies(const RoceCq *cq, bool urgent)
{
    return cq->arm == ROCE_ARM_ALL || (cq->arm == ROCE_ARM_SOLICITED && urgent);
}

bool roce_cq_add(RoceCq *cq, struct rxf_cqe *cqe, bool solicited, RxfError *err)
{
    if (cqe->status) {
        keep_promised_fields(cqe);
    }
    if (!cq->failed && roce_ring_produce(&cq->ring, cqe) != ROCE_RING_OK) {
        cq->failed = true;
        roce_event_raise(&cq->obj, RXF_EVENT_CQ_ERR);
    }
    if (cq->failed) {
        return rxf_fail(err, "CQ 0x%x, of %u entries, has overflowed or cannot "
                        "be reached", cq->obj.handle,
                        roce_ring_mask(&cq->ring));
    }
    if (roce_cq_notifies(cq, solicited || cqe->status)) {
        cq->arm = ROCE_ARM_NONE;
        roce_event_raise(&cq->obj, RXF_EVENT_COMPLETION);
    }
    return true;
}

const char *roce_wc_status_name(RoceWcStatus status)
{
    static const char *const names[] = {
        [RXF_WC_SUCCESS] = "SUCCESS",
        [RXF_WC_LOC_LEN_ERR] = "LOC_LEN_ERR",
        [RXF_WC_LOC_QP_OP_ERR] = "LOC_QP_OP_ERR",
        [RXF_WC_LOC_PROT_ERR] = "LOC_PROT_ERR",
        [RXF_WC_WR_FLUSH_ERR] = "WR_FLUSH_ERR",
        [RXF_WC_MW_BIND_ERR] = "MW_BIND_ERR",
        [RXF_WC_BAD_RESP_ERR] = "BAD_RESP_ERR",
        [RXF_WC_LOC_ACCESS_ERR] = "LOC_ACCESS_ERR",
        [RXF_WC_REM_INV_REQ_ERR] = "REM_INV_REQ_ERR",
        [RXF_WC_REM_ACCESS_ERR] = "REM_ACCESS_ERR",
        [RXF_WC_REM_OP_ERR] = "REM_OP_ERR",
        [RXF_WC_RETRY_EXC_ERR] = "RETRY_EXC_ERR",
        [RXF_WC_RNR_RETRY_EXC_ERR] = "RNR_RETRY_EXC_ERR",
    };

    return names[status];
}
