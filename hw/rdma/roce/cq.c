/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Completion queues
 */

#include "qp.h"

#define LOG_CQE_SIZE 6

G_STATIC_ASSERT(sizeof(struct rxf_cqe) == 1 << LOG_CQE_SIZE);

RoceStatus roce_cq_create(RoceDevice *dev, struct rxf_command *cmd)
{
    bool privileged = cmd->flags & RXF_CMD_PRIVILEGED;
    RoceStatus status;
    RoceRing ring;
    RoceCq *cq;

    if (!roce_ring_shape(dev, &ring, cmd->cq.log_slots, ROCE_MAX_LOG_CQE,
                         LOG_CQE_SIZE, 0)) {
        return RXF_ERR_INVALID;
    }
    if (!roce_object_fits(dev, ROCE_KIND_CQ, privileged)) {
        return RXF_ERR_LIMIT;
    }
    status = roce_ring_take_pages(dev, &ring);
    if (status != RXF_OK) {
        return status;
    }
    cq = roce_object_new(dev, ROCE_KIND_CQ, sizeof(*cq), privileged, 0);
    cq->ring = ring;
    cmd->handle = htole32(cq->obj.handle);
    return RXF_OK;
}

RoceStatus roce_cq_resize(RoceObject *obj, struct rxf_command *cmd)
{
    return roce_ring_resize(obj->dev, &((RoceCq *)obj)->ring, cmd->cq.log_slots,
                            ROCE_MAX_LOG_CQE, true);
}

RoceStatus roce_cq_destroy(RoceObject *obj)
{
    roce_pages_free(obj->dev, &((RoceCq *)obj)->ring.pages);
    roce_object_free(obj);
    return RXF_OK;
}

void roce_arm_cq(RoceDevice *dev, uint32_t handle, bool solicited_only)
{
    RoceCq *cq = roce_object_find(dev, ROCE_KIND_CQ, handle);
    RoceArm arm = solicited_only ? ROCE_ARM_SOLICITED : ROCE_ARM_ALL;

    if (!cq) {
        roce_log(dev, "doorbell for CQ 0x%x, which does not exist", handle);
        return;
    }
    cq->arm = MAX(cq->arm, arm);
}

static bool produce(RoceCq *cq, const struct rxf_cqe *cqe)
{
    RoceRingResult result;

    if (cq->failed) {
        return false;
    }
    result = roce_ring_produce(cq->obj.dev, &cq->ring, cqe);
    if (result != ROCE_RING_OK) {
        cq->failed = true;
        roce_event_raise(&cq->obj, RXF_EVENT_CQ_ERR);
    }
    return result == ROCE_RING_OK;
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

/* A CQ that overflows stays broken, and takes its QPs with it */
void roce_cq_complete(RoceQp *qp, RoceCq *cq, struct rxf_cqe *cqe,
                      bool solicited)
{
    cqe->qpn = htole32(qp->obj.handle);
    cqe->port = 1;
    if (cqe->status) {
        keep_promised_fields(cqe);
    }
    if (!produce(cq, cqe)) {
        roce_refuse(cq->obj.dev, "CQ 0x%x, of %u entries, has overflowed or "
                    "cannot be reached", cq->obj.handle,
                    roce_ring_mask(&cq->ring));
        roce_qp_fatal(qp);
        return;
    }
    if (cq->arm == ROCE_ARM_ALL ||
        (cq->arm == ROCE_ARM_SOLICITED && (solicited || cqe->status))) {
        cq->arm = ROCE_ARM_NONE;
        roce_event_raise(&cq->obj, RXF_EVENT_COMPLETION);
    }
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
