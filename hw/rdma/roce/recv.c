/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Receive requests, from a QP's own ring or from its SRQ
 */

#include "qp.h"

typedef struct RecvSlot {
    struct rxf_recv_wqe wqe;
    struct rxf_sge sge[(1 << RXF_MAX_LOG_SLOT_SIZE) / sizeof(struct rxf_sge)];
} RecvSlot;

static RoceRingResult take_slot(RoceQp *qp, RoceRing *ring, RecvSlot *slot)
{
    RoceRingResult result = roce_ring_peek(qp->obj.dev, ring, 0, slot);

    if (result == ROCE_RING_OK && !roce_ring_consume(qp->obj.dev, ring, 1)) {
        return ROCE_RING_FAULT;
    }
    return result;
}

/* Makes sure of a current request. One that is malformed still becomes it. */
RoceVerdict roce_recv_fetch(RoceQp *qp)
{
    RoceRing *ring = qp->srq ? &qp->srq->ring : &qp->rq;
    size_t room = roce_ring_slot_size(ring) - sizeof(struct rxf_recv_wqe);
    RoceRecv *recv = &qp->resp.recv;
    RoceRingResult result;
    RecvSlot slot;
    uint32_t count;

    if (recv->present) {
        return ROCE_DONE;
    }
    if (qp->state != RXF_QPS_ERR && qp->type != RXF_QPT_GSI &&
        roce_fault_strikes(qp, ROCE_OCCASION_RECEIVE)) {
        return ROCE_NO_RECEIVE;
    }
    result = take_slot(qp, ring, &slot);
    if (result == ROCE_RING_NO_SLOT) {
        return ROCE_NO_RECEIVE;
    }
    if (result == ROCE_RING_FAULT) {
        if (qp->srq) {
            roce_srq_fail(qp->srq);
        }
        return ROCE_OPERATION_FAILED;
    }
    if (qp->srq) {
        roce_srq_consumed(qp->srq);
    }

    recv->present = true;
    recv->wr_id = le64toh(slot.wqe.wr_id);
    recv->num_sge = 0;
    count = le32toh(slot.wqe.num_sge);
    if (count > MIN(room / sizeof(struct rxf_sge), ROCE_MAX_SGE)) {
        roce_refuse(qp->obj.dev, "a receive has %u SGEs, more than its queue",
                    count);
        return ROCE_OPERATION_FAILED;
    }
    recv->num_sge = count;
    memcpy(recv->sge, slot.sge, count * sizeof(struct rxf_sge));
    return ROCE_DONE;
}

RoceVerdict roce_recv_place(RoceQp *qp, uint32_t offset, const void *buf,
                            size_t len, bool last)
{
    RoceRecv *recv = &qp->resp.recv;
    RoceSgl sgl = { recv->sge, recv->num_sge, qp->srq ? qp->srq->pd : qp->pd };
    uint64_t room = MIN(roce_sgl_length(&sgl), ROCE_MAX_MESSAGE);

    if ((uint64_t)offset + len > room) {
        roce_refuse(qp->obj.dev, "the receive (wr_id %" PRIu64 ") holds only %"
                    PRIu64 " bytes", recv->wr_id, room);
        return ROCE_RECEIVE_TOO_SHORT;
    }
    return roce_sgl_write(qp, &sgl, offset, buf, len, last)
           ? ROCE_DONE : ROCE_RECEIVE_BAD_KEY;
}

static void finish(RoceQp *qp, struct rxf_cqe *cqe, bool solicited)
{
    cqe->wr_id = htole64(qp->resp.recv.wr_id);
    qp->resp.recv.present = false;
    roce_cq_complete(qp, qp->recv_cq, cqe, solicited);
}

/* Adds to @cqe what @pkt, the message's last, tells */
void roce_recv_complete(RoceQp *qp, const RocePacket *pkt, struct rxf_cqe *cqe)
{
    cqe->opcode = htole32(pkt->op == ROCE_OP_WRITE ? RXF_WC_RECV_WRITE_IMM
                                                   : RXF_WC_RECV);
    if (pkt->flags & ROCE_IMM) {
        cqe->flags |= htole32(RXF_WC_WITH_IMM);
        cqe->imm = htobe32(pkt->imm);
    } else if (pkt->flags & ROCE_INV) {
        cqe->flags |= htole32(RXF_WC_WITH_INV);
        cqe->invalidated_key = htole32(pkt->imm);
    }
    finish(qp, cqe, pkt->solicited);
}

void roce_recv_fail(RoceQp *qp, RoceWcStatus status)
{
    struct rxf_cqe cqe = { .status = htole32(status) };

    finish(qp, &cqe, false);
}
