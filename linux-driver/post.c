// SPDX-License-Identifier: GPL-2.0-only
/* Posting: a doorbell by system call, and the kernel's own work requests */

#include "ah.h"
#include "mapping.h"
#include "mr.h"
#include "note.h"
#include "post.h"
#include "qp.h"
#include "srq.h"

#define RXF_SEND_FLAGS	(RXF_SEND_FENCE | RXF_SEND_SIGNALED | \
			 RXF_SEND_SOLICITED | RXF_SEND_INLINE)

static void rxf_put_sges(struct rxf_sge *to, const struct ib_sge *from, int n)
{
	int i;

	for (i = 0; i < n; i++) {
		to[i].addr = cpu_to_le64(from[i].addr);
		to[i].length = cpu_to_le32(from[i].length);
		to[i].lkey = cpu_to_le32(from[i].lkey);
	}
}

/* The addresses of inline data are the kernel's own, not bus addresses */
static int rxf_put_inline(struct rxf_qp *qp, struct rxf_send_wqe *wqe,
			  const struct ib_send_wr *wr)
{
	void *data = wqe + 1;
	u32 length = 0;
	int i;

	for (i = 0; i < wr->num_sge; i++) {
		const struct ib_sge *sge = &wr->sg_list[i];

		if (sge->length > qp->max_inline - length)
			return -EINVAL;
		memcpy(data + length, (void *)(uintptr_t)sge->addr, sge->length);
		length += sge->length;
	}
	wqe->length = cpu_to_le32(length);
	return 0;
}

static int rxf_put_payload(struct rxf_qp *qp, struct rxf_send_wqe *wqe,
			   const struct ib_send_wr *wr)
{
	if (wr->send_flags & IB_SEND_INLINE)
		return rxf_put_inline(qp, wqe, wr);
	if (wr->num_sge > qp->sq.max_sge)
		return -EINVAL;

	wqe->num_sge = cpu_to_le32(wr->num_sge);
	rxf_put_sges((void *)(wqe + 1), wr->sg_list, wr->num_sge);
	return 0;
}

static void rxf_put_fast_reg(struct rxf_send_wqe *wqe,
			     const struct ib_reg_wr *wr)
{
	struct rxf_mr *mr = to_rxf_mr(wr->mr);

	wqe->fast_reg.iova = cpu_to_le64(wr->mr->iova);
	wqe->fast_reg.length = cpu_to_le64(wr->mr->length);
	wqe->fast_reg.page_list = cpu_to_le64(mr->pages_dma);
	wqe->fast_reg.num_pages = cpu_to_le32(mr->num_pages);
	wqe->fast_reg.page_shift = cpu_to_le32(ilog2(wr->mr->page_size));
	wqe->fast_reg.offset = cpu_to_le32(mr->offset);
	wqe->fast_reg.key = cpu_to_le32(wr->key);
	wqe->fast_reg.access = cpu_to_le32(wr->access & RXF_ACCESS_ALL);
}

/* The device judges whether the opcode suits the type of QP */
static int rxf_put_operation(struct rxf_qp *qp, struct rxf_send_wqe *wqe,
			     const struct ib_send_wr *wr)
{
	switch (wr->opcode) {
	case IB_WR_SEND:
	case IB_WR_SEND_WITH_IMM:
		wqe->imm = wr->ex.imm_data;
		if (qp->ibqp.qp_type == IB_QPT_UD ||
		    qp->ibqp.qp_type == IB_QPT_GSI) {
			wqe->ud.qpn = cpu_to_le32(ud_wr(wr)->remote_qpn);
			wqe->ud.qkey = cpu_to_le32(ud_wr(wr)->remote_qkey);
			wqe->ud.ah = cpu_to_le32(to_rxf_ah(ud_wr(wr)->ah)->handle);
		}
		break;
	case IB_WR_SEND_WITH_INV:
		wqe->invalidate_key = cpu_to_le32(wr->ex.invalidate_rkey);
		break;
	case IB_WR_RDMA_WRITE:
	case IB_WR_RDMA_WRITE_WITH_IMM:
	case IB_WR_RDMA_READ:
		wqe->imm = wr->ex.imm_data;
		wqe->rdma.addr = cpu_to_le64(rdma_wr(wr)->remote_addr);
		wqe->rdma.rkey = cpu_to_le32(rdma_wr(wr)->rkey);
		break;
	case IB_WR_ATOMIC_CMP_AND_SWP:
	case IB_WR_ATOMIC_FETCH_AND_ADD:
		wqe->atomic.addr = cpu_to_le64(atomic_wr(wr)->remote_addr);
		wqe->atomic.compare_add = cpu_to_le64(atomic_wr(wr)->compare_add);
		wqe->atomic.swap = cpu_to_le64(atomic_wr(wr)->swap);
		wqe->atomic.rkey = cpu_to_le32(atomic_wr(wr)->rkey);
		break;
	case IB_WR_LOCAL_INV:
		wqe->invalidate_key = cpu_to_le32(wr->ex.invalidate_rkey);
		return 0;
	case IB_WR_REG_MR:
		rxf_put_fast_reg(wqe, reg_wr(wr));
		return 0;
	default:
		return -EINVAL;
	}
	return rxf_put_payload(qp, wqe, wr);
}

static int rxf_push_send(struct rxf_qp *qp, const struct ib_send_wr *wr)
{
	struct rxf_send_wqe *wqe = rxf_queue_tail(&qp->sq.ring->q);
	int err;

	if (!wqe)
		return -ENOMEM;

	memset(wqe, 0, sizeof(*wqe));
	wqe->wr_id = cpu_to_le64(wr->wr_id);
	wqe->opcode = cpu_to_le32(wr->opcode);
	wqe->flags = cpu_to_le32(wr->send_flags & RXF_SEND_FLAGS);
	err = rxf_put_operation(qp, wqe, wr);
	if (!err)
		rxf_queue_push(&qp->sq.ring->q);
	return err;
}

static bool rxf_can_send(struct rxf_qp *qp)
{
	struct rxf_qp_attr now;

	if (likely(READ_ONCE(qp->state) >= IB_QPS_RTS))
		return true;

	/* It may have failed on the way there, and then posting succeeds */
	return !rxf_qp_query_device(qp, &now) && now.state >= RXF_QPS_RTS;
}

/* A busy device will come back to the ring without being told */
static void rxf_sq_doorbell(struct rxf_dev *dev, struct rxf_qp *qp)
{
	/* Either the device sees the producer index, or we see it go idle */
	mb();
	if (!READ_ONCE(rxf_ring_header(qp->sq.ring)->busy))
		rxf_doorbell(&dev->hw, RXF_DB_QP, qp->ibqp.qp_num);
}

/* The provider has filled the ring itself */
static int rxf_user_doorbell(struct rxf_dev *dev, struct rxf_qp *qp)
{
	bool can_send = rxf_can_send(qp);

	/* A doorbell may be left out, or take effect after we have returned */
	if (unlikely(dev->takes_notes)) {
		rxf_mappings_settle(dev);
		rxf_note(dev, RXF_ABOUT_SQ, qp->ibqp.qp_num, RXF_NOTE_POSTED,
			 rxf_shares_memory(&qp->sharing) ?
			 RXF_POSTED_SHARES_MEMORY : 0);
	}

	/* Before RTS, this makes the device discard what is being refused */
	rxf_sq_doorbell(dev, qp);
	if (rxf_is_dead(&dev->admin))
		return -EIO;
	return can_send ? 0 : -EINVAL;
}

static void rxf_kernel_doorbell(struct rxf_dev *dev, struct rxf_qp *qp)
{
	rxf_sq_doorbell(dev, qp);

	/* If the device dies now, the flush sees our request or we the death */
	smp_mb();
	if (rxf_is_dead(&dev->admin))
		schedule_work(&dev->flush_work);
}

static int rxf_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr,
			 const struct ib_send_wr **bad_wr)
{
	struct rxf_dev *dev = to_rxf_dev(ibqp->device);
	struct rxf_qp *qp = to_rxf_qp(ibqp);
	unsigned long flags;
	int err = 0;

	if (qp->user && qp->sq.ring && !wr)
		return rxf_user_doorbell(dev, qp);

	if (qp->user || !rxf_can_send(qp)) {
		*bad_wr = wr;
		return -EINVAL;
	}

	spin_lock_irqsave(&qp->sq.lock, flags);
	for (; wr && !err; wr = wr->next) {
		err = rxf_push_send(qp, wr);
		if (err)
			*bad_wr = wr;
	}
	spin_unlock_irqrestore(&qp->sq.lock, flags);

	rxf_kernel_doorbell(dev, qp);
	return err;
}

static int rxf_push_recv(struct rxf_wq *wq, const struct ib_recv_wr *wr)
{
	struct rxf_recv_wqe *wqe = rxf_queue_tail(&wq->ring->q);

	if (wr->num_sge > wq->max_sge)
		return -EINVAL;
	if (!wqe)
		return -ENOMEM;

	wqe->wr_id = cpu_to_le64(wr->wr_id);
	wqe->num_sge = cpu_to_le32(wr->num_sge);
	rxf_put_sges((void *)(wqe + 1), wr->sg_list, wr->num_sge);
	rxf_queue_push(&wq->ring->q);
	return 0;
}

static int rxf_push_recvs(struct rxf_wq *wq, const struct ib_recv_wr *wr,
			  const struct ib_recv_wr **bad_wr)
{
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&wq->lock, flags);
	for (; wr && !err; wr = wr->next) {
		err = rxf_push_recv(wq, wr);
		if (err)
			*bad_wr = wr;
	}
	spin_unlock_irqrestore(&wq->lock, flags);
	return err;
}

static int rxf_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr,
			 const struct ib_recv_wr **bad_wr)
{
	struct rxf_dev *dev = to_rxf_dev(ibqp->device);
	struct rxf_qp *qp = to_rxf_qp(ibqp);
	int err;

	if (ibqp->srq || READ_ONCE(qp->state) == IB_QPS_RESET) {
		*bad_wr = wr;
		return -EINVAL;
	}

	err = rxf_push_recvs(&qp->rq, wr, bad_wr);

	/* The device would find it anyway, but a drain need not wait for that */
	if (READ_ONCE(qp->state) == IB_QPS_ERR || rxf_is_dead(&dev->admin))
		rxf_kernel_doorbell(dev, qp);
	return err;
}

static int rxf_post_srq_recv(struct ib_srq *ibsrq, const struct ib_recv_wr *wr,
			     const struct ib_recv_wr **bad_wr)
{
	return rxf_push_recvs(&to_rxf_srq(ibsrq)->wq, wr, bad_wr);
}

const struct ib_device_ops rxf_post_ops = {
	.post_recv = rxf_post_recv,
	.post_send = rxf_post_send,
	.post_srq_recv = rxf_post_srq_recv,
};
