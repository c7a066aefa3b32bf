/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The test driver's data path
 */

#include <string.h>

#include "driver.h"

typedef union Slot {
    struct rxf_send_wqe send;
    struct rxf_recv_wqe recv;
    uint8_t bytes[1 << RXF_MAX_LOG_SLOT_SIZE];
} Slot;

/* Returns how many SGEs it has put at @out */
static uint32_t encode_sges(const DrvWr *wr, void *out)
{
    uint32_t count = wr->sgl ? wr->num_sge : wr->sge.length != 0;
    const DrvSge *in = wr->sgl ?: &wr->sge;
    struct rxf_sge *sge = out;

    g_assert_cmpuint(count, <=, DRV_MAX_SGE);
    for (uint32_t i = 0; i < count; i++) {
        sge[i].addr = GUINT64_TO_LE(in[i].addr);
        sge[i].length = GUINT32_TO_LE(in[i].length);
        sge[i].lkey = GUINT32_TO_LE(in[i].key);
    }
    return count;
}

static void encode_target(const DrvWr *wr, struct rxf_send_wqe *wqe)
{
    bool adds = wr->opcode == RXF_WR_FETCH_ADD;

    switch (wr->opcode) {
    case RXF_WR_COMPARE_SWAP:
    case RXF_WR_FETCH_ADD:
        wqe->atomic.addr = GUINT64_TO_LE(wr->addr);
        wqe->atomic.rkey = GUINT32_TO_LE(wr->rkey);
        wqe->atomic.compare_add = GUINT64_TO_LE(adds ? wr->value : wr->compare);
        wqe->atomic.swap = GUINT64_TO_LE(adds ? 0 : wr->value);
        break;
    case RXF_WR_FLUSH:
        wqe->flush.addr = GUINT64_TO_LE(wr->addr);
        wqe->flush.rkey = GUINT32_TO_LE(wr->rkey);
        wqe->flush.placement = wr->placement;
        wqe->flush.level = wr->level;
        wqe->length = GUINT32_TO_LE(wr->length);
        break;
    case RXF_WR_BIND_MW:
        wqe->bind.addr = GUINT64_TO_LE(wr->addr);
        wqe->bind.length = GUINT64_TO_LE(wr->length);
        wqe->bind.mr_lkey = GUINT32_TO_LE(wr->mr_key);
        wqe->bind.old_rkey = GUINT32_TO_LE(wr->rkey);
        wqe->bind.new_rkey = GUINT32_TO_LE(wr->new_rkey);
        wqe->bind.access = GUINT32_TO_LE(wr->access);
        break;
    case RXF_WR_FAST_REG:
        wqe->fast_reg.iova = GUINT64_TO_LE(wr->addr);
        wqe->fast_reg.length = GUINT64_TO_LE(wr->length);
        wqe->fast_reg.page_list = GUINT64_TO_LE(wr->page_list);
        wqe->fast_reg.num_pages = GUINT32_TO_LE(wr->num_pages);
        wqe->fast_reg.page_shift = GUINT32_TO_LE(wr->page_shift);
        wqe->fast_reg.offset = GUINT32_TO_LE(wr->offset);
        wqe->fast_reg.key = GUINT32_TO_LE(wr->rkey);
        wqe->fast_reg.access = GUINT32_TO_LE(wr->access);
        break;
    default:
        wqe->rdma.addr = GUINT64_TO_LE(wr->addr);
        wqe->rdma.rkey = GUINT32_TO_LE(wr->rkey);
    }
}

bool drv_queue_send(DrvQp *qp, const DrvWr *wr)
{
    Slot slot = { .bytes = { 0 } };
    struct rxf_send_wqe *wqe = &slot.send;
    uint8_t *tail = slot.bytes + sizeof(*wqe);

    wqe->wr_id = GUINT64_TO_LE(wr->id);
    wqe->xrc_srq = GUINT32_TO_LE(wr->srq);
    wqe->opcode = GUINT32_TO_LE(wr->opcode);
    wqe->flags = GUINT32_TO_LE(wr->flags | (wr->data ? RXF_SEND_INLINE : 0));
    wqe->imm = GUINT32_TO_BE(wr->imm);
    if (wr->opcode == RXF_WR_LOCAL_INV || wr->opcode == RXF_WR_SEND_INV) {
        wqe->invalidate_key = GUINT32_TO_LE(wr->rkey);
    }
    if (wr->ah) {
        wqe->ud.qpn = GUINT32_TO_LE(wr->qpn);
        wqe->ud.qkey = GUINT32_TO_LE(wr->qkey);
        wqe->ud.ah = GUINT32_TO_LE(wr->ah);
    } else {
        encode_target(wr, wqe);
    }
    if (wr->opcode == RXF_WR_ATOMIC_WRITE) {
        uint64_t value = GUINT64_TO_LE(wr->value);

        memcpy(tail, &value, sizeof(value));
        wqe->length = GUINT32_TO_LE(sizeof(value));
    } else if (wr->data) {
        g_assert_cmpuint(wr->length, <=, sizeof(slot) - sizeof(*wqe));
        memcpy(tail, wr->data, wr->length);
        wqe->length = GUINT32_TO_LE(wr->length);
    } else {
        wqe->num_sge = GUINT32_TO_LE(encode_sges(wr, tail));
    }
    return drv_ring_push(&qp->sq, &slot, 1u << qp->sq.log_slot_size);
}

bool drv_queue_recv(DrvRing *ring, const DrvWr *wr)
{
    Slot slot = { .bytes = { 0 } };
    uint32_t count = encode_sges(wr, slot.bytes + sizeof(slot.recv));

    slot.recv.wr_id = GUINT64_TO_LE(wr->id);
    slot.recv.num_sge = GUINT32_TO_LE(count);
    return drv_ring_push(ring, &slot, 1u << ring->log_slot_size);
}

void drv_ring_qp(DrvQp *qp)
{
    drv_doorbell(qp->drv, qp->context, RXF_DB_QP, qp->qpn);
}

void drv_post_send(DrvQp *qp, DrvWr wr)
{
    g_assert_true(drv_queue_send(qp, &wr));
    drv_ring_qp(qp);
}

void drv_post_recv(DrvQp *qp, uint64_t id, DrvSge sge)
{
    g_assert_true(drv_queue_recv(&qp->rq, &(DrvWr) { .id = id, .sge = sge }));
}

bool drv_poll(DrvQueue *cq, struct rxf_cqe *cqe)
{
    if (!drv_ring_pop(&cq->ring, cqe, sizeof(*cqe))) {
        return false;
    }
    cqe->wr_id = GUINT64_FROM_LE(cqe->wr_id);
    cqe->status = GUINT32_FROM_LE(cqe->status);
    cqe->opcode = GUINT32_FROM_LE(cqe->opcode);
    cqe->vendor_err = GUINT32_FROM_LE(cqe->vendor_err);
    cqe->byte_len = GUINT32_FROM_LE(cqe->byte_len);
    cqe->qpn = GUINT32_FROM_LE(cqe->qpn);
    cqe->src_qpn = GUINT32_FROM_LE(cqe->src_qpn);
    cqe->flags = GUINT32_FROM_LE(cqe->flags);
    cqe->vlan = GUINT16_FROM_LE(cqe->vlan);
    if (cqe->flags & RXF_WC_WITH_IMM) {
        cqe->imm = GUINT32_FROM_BE(cqe->imm);
    } else {
        cqe->invalidated_key = GUINT32_FROM_LE(cqe->invalidated_key);
    }
    return true;
}

struct rxf_cqe drv_wait(DrvQueue *cq)
{
    Drv *drv = cq->ring.drv;
    struct rxf_cqe cqe;

    while (!drv_poll(cq, &cqe)) {
        if (!drv->bus->wait(drv->opaque)) {
            g_error("CQ 0x%x stays empty", cq->handle);
        }
    }
    return cqe;
}

struct rxf_cqe drv_expect(DrvQueue *cq, uint64_t id, enum rxf_wc_status status)
{
    struct rxf_cqe cqe = drv_wait(cq);

    g_assert_cmpuint(cqe.wr_id, ==, id);
    g_assert_cmpuint(cqe.status, ==, status);
    if (status != RXF_WC_SUCCESS) {
        g_assert_cmphex(cqe.opcode & cqe.byte_len & cqe.flags & cqe.imm &
                        cqe.src_qpn, ==, UINT32_MAX);
    }
    return cqe;
}
