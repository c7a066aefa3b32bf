/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Receive requests, from a QP's own ring or from its SRQ
 */

#include "hw/rdma/roce/verbs/rq.h"

typedef struct RecvSlot {
    struct rxf_recv_wqe wqe;
    struct rxf_sge sge[(1 << RXF_MAX_LOG_SLOT_SIZE) / sizeof(struct rxf_sge)];
} RecvSlot;

static RoceRingResult take_slot(RoceQp *qp, RoceRing *ring, RecvSlot *slot,
                                RxfError *err)
{
    RoceRingResult result = roce_ring_peek(ring, 0, slot);

    if (result == ROCE_RING_OK) {
        ROCE_OBSERVE(qp->obj.verbs, fetch, qp, true);
        RXF_RECORD(ring->host, fetch, qp, true);
    }
    if (result == ROCE_RING_FAULT ||
        (result == ROCE_RING_OK && !roce_ring_consume(ring, 1))) {
        result = rxf_reject(err, ROCE_RING_FAULT,
                            "its receive ring cannot be reached");
    }
    if (qp->srq) {
        roce_srq_taken(qp->srq, result);
    }
    return result;
}

RoceRingResult roce_rq_fetch(RoceQp *qp, RxfError *err)
{
    RoceRecvQueue *rq = &qp->rq;
    RoceRing *ring = qp->srq ? &qp->srq->ring : &rq->ring;
    size_t room = roce_ring_slot_size(ring) - sizeof(struct rxf_recv_wqe);
    RoceRingResult result;
    RecvSlot slot;
    uint32_t count;

    if (rq->present) {
        return ROCE_RING_OK;
    }
    result = take_slot(qp, ring, &slot, err);
    if (result != ROCE_RING_OK) {
        return result;
    }
    rq->present = true;
    rq->wr_id = le64toh(slot.wqe.wr_id);
    rq->num_sge = 0;
    count = le32toh(slot.wqe.num_sge);
    if (count > MIN(room / sizeof(struct rxf_sge), ROCE_MAX_SGE)) {
        return rxf_reject(err, ROCE_RING_FAULT,
                          "a receive has %u SGEs, more than its queue", count);
    }
    rq->num_sge = count;
    memcpy(rq->sge, slot.sge, count * sizeof(struct rxf_sge));
    return ROCE_RING_OK;
}

static RoceSgl current_sgl(const RoceQp *qp)
{
    return (RoceSgl) { qp->rq.sge, qp->rq.num_sge,
                       qp->srq ? qp->srq->pd : qp->pd };
}

RocePresence roce_rq_page_in(RoceQp *qp, uint64_t offset, size_t len, bool last,
                             RxfError *err)
{
    RoceNeed need = { RXF_PAGE_FAULT_REQUEST, true, last, len };
    RoceSgl sgl = current_sgl(qp);

    return roce_sgl_page_in(qp, &sgl, &offset, need, err);
}

bool roce_rq_holds(const RoceQp *qp, uint64_t len, RxfError *err)
{
    RoceSgl sgl = current_sgl(qp);
    uint64_t room = MIN(roce_sgl_length(&sgl), ROCE_MAX_MESSAGE);

    return len <= room ||
           rxf_fail(err, "the receive (wr_id %" PRIu64 ") holds only %" PRIu64
                    " bytes", qp->rq.wr_id, room);
}

bool roce_rq_place(RoceQp *qp, uint32_t offset, const void *buf, size_t len,
                   bool last, RxfError *err)
{
    RoceSgl sgl = current_sgl(qp);

    return roce_sgl_write(qp, &sgl, offset, buf, len, last, err);
}

static void finish(RoceQp *qp, struct rxf_cqe *cqe, bool solicited)
{
    ROCE_OBSERVE(qp->obj.verbs, finish, qp, true, true);
    RXF_RECORD(qp->obj.verbs->host, finish, qp, true, true);
    cqe->wr_id = htole64(qp->rq.wr_id);
    cqe->queue = qp->srq ? RXF_CQE_SRQ : RXF_CQE_RQ;
    cqe->consumer = htole16(qp->rq.ring.index);
    qp->rq.present = false;
    roce_qp_complete(qp, qp->recv_cq ?: qp->srq->cq, cqe, solicited);
}

void roce_rq_complete(RoceQp *qp, const RocePacket *pkt, struct rxf_cqe *cqe)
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

void roce_rq_fail(RoceQp *qp, RoceWcStatus status)
{
    struct rxf_cqe cqe = { .status = htole32(status) };

    finish(qp, &cqe, false);
}

void roce_rq_clear(RoceQp *qp)
{
    qp->rq.present = false;
    roce_ring_discard(&qp->rq.ring);
    roce_ring_set_flushing(&qp->rq.ring, false);
}
