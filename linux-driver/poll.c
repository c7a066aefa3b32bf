// SPDX-License-Identifier: GPL-2.0-only
/* Polling and arming CQs, and completing requests in place of a dead device */

#include <linux/if_vlan.h>

#include "poll.h"
#include "qp.h"

static void rxf_read_network_header(const struct rxf_cqe *cqe, struct ib_wc *wc)
{
	u16 vlan_id = le16_to_cpu(cqe->vlan) & VLAN_VID_MASK;

	wc->wc_flags |= IB_WC_GRH | IB_WC_WITH_SMAC |
			IB_WC_WITH_NETWORK_HDR_TYPE;
	wc->network_hdr_type = cqe->ip_version == 4 ? RDMA_NETWORK_IPV4 :
						      RDMA_NETWORK_IPV6;
	memcpy(wc->smac, cqe->smac, sizeof(wc->smac));

	/* A tag with id 0 carries only a priority */
	if (vlan_id && vlan_id != RXF_NO_VLAN) {
		wc->wc_flags |= IB_WC_WITH_VLAN;
		wc->vlan_id = vlan_id;
	}
}

/* Only these fields of a failed completion are valid; spoil the others */
static void rxf_failed_wc(struct ib_wc *wc, struct ib_qp *ibqp, __le64 wr_id,
			  enum ib_wc_status status, u32 vendor_err)
{
	memset(wc, 0xff, sizeof(*wc));
	wc->wr_id = le64_to_cpu(wr_id);
	wc->status = status;
	wc->vendor_err = vendor_err;
	wc->qp = ibqp;
}

static void rxf_read_cqe(const struct rxf_cqe *cqe, struct ib_qp *ibqp,
			 struct ib_wc *wc)
{
	u32 opcode = le32_to_cpu(cqe->opcode);
	u32 flags = le32_to_cpu(cqe->flags);

	if (unlikely(cqe->status)) {
		rxf_failed_wc(wc, ibqp, cqe->wr_id, le32_to_cpu(cqe->status),
			      le32_to_cpu(cqe->vendor_err));
		return;
	}

	*wc = (struct ib_wc) {
		.wr_id = le64_to_cpu(cqe->wr_id),
		.opcode = opcode == RXF_WC_FAST_REG ? IB_WC_REG_MR : opcode,
		.byte_len = le32_to_cpu(cqe->byte_len),
		.qp = ibqp,
		.src_qp = le32_to_cpu(cqe->src_qpn),
		.sl = cqe->sl,
		.port_num = RXF_PORT,
	};

	if (flags & RXF_WC_WITH_IMM) {
		wc->wc_flags |= IB_WC_WITH_IMM;
		wc->ex.imm_data = cqe->imm;
	}
	if (flags & RXF_WC_WITH_INV) {
		wc->wc_flags |= IB_WC_WITH_INVALIDATE;
		wc->ex.invalidate_rkey = le32_to_cpu(cqe->invalidated_key);
	}
	if (flags & RXF_WC_GRH)
		rxf_read_network_header(cqe, wc);
}

static bool rxf_poll_one(struct rxf_dev *dev, struct rxf_cq *cq,
			 struct ib_wc *wc)
{
	struct rxf_qp *qp = NULL;
	struct rxf_cqe *cqe;

	/* A destroyed QP's completions go with it */
	while (!qp && (cqe = rxf_queue_head(&cq->ring->q))) {
		qp = xa_load(&dev->qps, le32_to_cpu(cqe->qpn));
		if (qp)
			rxf_read_cqe(cqe, &qp->ibqp, wc);
		rxf_queue_pop(&cq->ring->q);
	}
	return qp;
}

static struct rxf_cq_source *rxf_busy_source(struct rxf_cq *cq)
{
	struct rxf_cq_source *source;

	list_for_each_entry(source, &cq->sources, entry)
		if (source->ring && !rxf_queue_empty(&source->ring->q))
			return source;
	return NULL;
}

/*
 * Completes a request in place of a dead device, or draining would hang. That
 * includes unsignalled ones that still hold a slot: their fate is unknown.
 */
static bool rxf_flush_one(struct rxf_cq *cq, struct ib_wc *wc)
{
	struct rxf_cq_source *source = rxf_busy_source(cq);
	__le64 *wr_id;

	if (!source)
		return false;

	/* Both kinds of WQE begin with it */
	wr_id = rxf_queue_head(&source->ring->q);
	rxf_failed_wc(wc, source->ibqp, *wr_id, IB_WC_WR_FLUSH_ERR, 0);
	rxf_queue_pop(&source->ring->q);
	return true;
}

static int rxf_poll_cq(struct ib_cq *ibcq, int entries, struct ib_wc *wc)
{
	struct rxf_dev *dev = to_rxf_dev(ibcq->device);
	struct rxf_cq *cq = to_rxf_cq(ibcq);
	bool dead = rxf_is_dead(&dev->admin);
	unsigned long flags;
	int n = 0;

	spin_lock_irqsave(&cq->lock, flags);
	while (n < entries && rxf_poll_one(dev, cq, &wc[n]))
		n++;
	while (dead && n < entries && rxf_flush_one(cq, &wc[n]))
		n++;
	spin_unlock_irqrestore(&cq->lock, flags);
	return n;
}

static bool rxf_cq_pending(struct rxf_dev *dev, struct rxf_cq *cq)
{
	unsigned long flags;
	bool pending;

	spin_lock_irqsave(&cq->lock, flags);
	pending = !rxf_queue_empty(&cq->ring->q) ||
		  (rxf_is_dead(&dev->admin) && rxf_busy_source(cq));
	spin_unlock_irqrestore(&cq->lock, flags);
	return pending;
}

static int rxf_req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags flags)
{
	bool solicited = (flags & IB_CQ_SOLICITED_MASK) == IB_CQ_SOLICITED;
	struct rxf_dev *dev = to_rxf_dev(ibcq->device);
	struct rxf_cq *cq = to_rxf_cq(ibcq);

	WRITE_ONCE(cq->arm, RXF_ARMED);
	/* A program too polls once more, and must see what raised no event */
	rxf_arm(&dev->hw, solicited ? RXF_DB_CQ_ARM_SOLICITED : RXF_DB_CQ_ARM,
		cq->handle);
	if (cq->user)
		return 0;

	/* If the device dies now, the flush sees the arming or we the death */
	smp_mb();
	if (rxf_is_dead(&dev->admin))
		schedule_work(&dev->flush_work);
	return (flags & IB_CQ_REPORT_MISSED_EVENTS) && rxf_cq_pending(dev, cq);
}

/* Called under the lock of the CQ table */
static void rxf_cq_notify(struct rxf_cq *cq)
{
	WRITE_ONCE(cq->arm, RXF_NOTIFIED);
	if (cq->ibcq.comp_handler)
		cq->ibcq.comp_handler(&cq->ibcq, cq->ibcq.cq_context);
}

void rxf_cq_completed(struct rxf_dev *dev, u32 handle)
{
	unsigned long flags;
	struct rxf_cq *cq;

	xa_lock_irqsave(&dev->cqs, flags);
	cq = xa_load(&dev->cqs, handle);
	if (cq)
		rxf_cq_notify(cq);
	xa_unlock_irqrestore(&dev->cqs, flags);
}

/*
 * Raises the completion events that a dead device owes the kernel's CQs.
 * Returns whether all of their users have answered, by arming again.
 */
bool rxf_flush_cqs(struct rxf_dev *dev)
{
	unsigned long handle;
	struct rxf_cq *cq;
	bool done = true;

	xa_lock_irq(&dev->cqs);
	xa_for_each(&dev->cqs, handle, cq) {
		if (cq->user)
			continue;
		if (READ_ONCE(cq->arm) == RXF_ARMED && rxf_cq_pending(dev, cq))
			rxf_cq_notify(cq);
		done &= READ_ONCE(cq->arm) != RXF_NOTIFIED;
	}
	xa_unlock_irq(&dev->cqs);
	return done;
}

void rxf_flush_work(struct work_struct *work)
{
	rxf_flush_cqs(container_of(work, struct rxf_dev, flush_work));
}

const struct ib_device_ops rxf_poll_ops = {
	.poll_cq = rxf_poll_cq,
	.req_notify_cq = rxf_req_notify_cq,
};
