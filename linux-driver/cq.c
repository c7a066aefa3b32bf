// SPDX-License-Identifier: GPL-2.0-only
/* Completion queues */

#include "cq.h"
#include "note.h"

static int rxf_cq_ring(struct rxf_dev *dev, struct rxf_ring **ring, u32 entries,
		       struct ib_udata *udata, struct rxf_mmap_info *info)
{
	if (!entries || rxf_exceeds(dev, RXF_LIMIT_CQE, entries, dev->attr.max_cqe))
		return -EINVAL;

	return rxf_ring_create(dev, ring, entries, sizeof(struct rxf_cqe), udata,
			       info);
}

/* For creating and for resizing. The rxe provider has room only for the ring. */
static int rxf_cq_respond(struct rxf_cq *cq, struct ib_udata *udata,
			  struct rxf_mmap_info ring)
{
	struct rxf_create_cq_resp resp = { .ring = ring, .cq_num = cq->handle };
	bool all = udata && rxf_caller(udata)->own_provider;

	return rxf_respond(udata, &resp, all ? sizeof(resp) : sizeof(ring));
}

static int rxf_cq_encode_flags(struct rxf_dev *dev, struct rxf_cq_attr *hw,
			       u32 flags, bool user)
{
	if (flags & IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION) {
		/* An ib_wc has no place for one */
		if (!user ||
		    rxf_lacks(dev, RXF_LIMIT_TIMESTAMPS, RXF_CAP_TIMESTAMPS))
			return -EOPNOTSUPP;
		hw->flags |= RXF_CQ_TIMESTAMPS;
	}
	if (flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN) {
		if (rxf_lacks(dev, RXF_LIMIT_IGNORE_OVERRUN,
			      RXF_CAP_IGNORE_OVERRUN))
			return -EOPNOTSUPP;
		hw->flags |= RXF_CQ_IGNORE_OVERRUN;
	}
	return flags & ~(IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION |
			 IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN) ? -EOPNOTSUPP : 0;
}

static void rxf_cq_grant(struct rxf_dev *dev, struct rxf_cq *cq, u32 entries)
{
	cq->ibcq.cqe = rxf_grant(dev, entries, rxf_queue_capacity(&cq->ring->q),
				 dev->attr.max_cqe, cq->user);
	if (cq->user)
		rxf_note(dev, RXF_ABOUT_CQ, cq->handle, RXF_NOTE_DEPTH,
			 cq->ibcq.cqe);
}

static int rxf_destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata)
{
	struct rxf_dev *dev = to_rxf_dev(ibcq->device);
	struct rxf_cq *cq = to_rxf_cq(ibcq);

	xa_erase_irq(&dev->cqs, cq->handle);
	rxf_destroy(&dev->admin, RXF_CMD_DESTROY_CQ, cq->handle);
	rxf_ring_destroy(cq->ring);
	return 0;
}

static int rxf_create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr,
			 struct uverbs_attr_bundle *attrs)
{
	struct ib_udata *udata = attrs ? &attrs->driver_udata : NULL;
	struct rxf_dev *dev = to_rxf_dev(ibcq->device);
	struct rxf_command cmd = rxf_creation(RXF_CMD_CREATE_CQ, udata);
	struct rxf_cq *cq = to_rxf_cq(ibcq);
	struct rxf_mmap_info info = {};
	int err;

	cq->user = udata;
	spin_lock_init(&cq->lock);
	INIT_LIST_HEAD(&cq->sources);

	err = rxf_cq_encode_flags(dev, &cmd.cq, attr->flags, udata) ?:
	      rxf_cq_ring(dev, &cq->ring, attr->cqe, udata, &info);
	if (!err) {
		cmd.cq.context = rxf_context_number(udata);
		cmd.cq.log_slots = cq->ring->q.log_slots;
		err = rxf_ring_exec(cq->ring, NULL, &cmd);
		cq->handle = le32_to_cpu(cmd.handle);
	}
	err = err ?: xa_insert_irq(&dev->cqs, cq->handle, cq, GFP_KERNEL) ?:
	      rxf_cq_respond(cq, udata, info);
	if (err)
		rxf_destroy_cq(ibcq, udata);
	else
		rxf_cq_grant(dev, cq, attr->cqe);
	return err;
}

static int rxf_resize_cq(struct ib_cq *ibcq, RXF_CQ_ENTRIES entries,
			 struct ib_udata *udata)
{
	struct rxf_dev *dev = to_rxf_dev(ibcq->device);
	struct rxf_cq *cq = to_rxf_cq(ibcq);
	struct rxf_command cmd = rxf_command(RXF_CMD_RESIZE_CQ, cq->handle);
	struct rxf_mmap_info info = {};
	struct rxf_ring *ring = NULL;
	int err;

	err = rxf_cq_ring(dev, &ring, entries, udata, &info) ?:
	      rxf_cq_respond(cq, udata, info);
	if (!err) {
		cmd.cq.log_slots = ring->q.log_slots;
		err = rxf_ring_replace(&cq->ring, &cq->lock, &ring, &cmd);
	}
	if (!err)
		rxf_cq_grant(dev, cq, entries);
	rxf_ring_destroy(ring);
	return err;
}

static int rxf_modify_cq(struct ib_cq *ibcq, u16 count, u16 period_us)
{
	struct rxf_dev *dev = to_rxf_dev(ibcq->device);
	struct rxf_command cmd = rxf_command(RXF_CMD_MODERATE_CQ,
					     to_rxf_cq(ibcq)->handle);

	cmd.moderation.count = cpu_to_le16(count);
	cmd.moderation.period_us = cpu_to_le16(period_us);
	return rxf_exec(&dev->admin, &cmd);
}

void rxf_cq_add_source(struct ib_cq *ibcq, struct rxf_cq_source *source,
		       struct ib_qp *ibqp, struct rxf_ring *ring)
{
	*source = (struct rxf_cq_source) { .ibqp = ibqp, .ring = ring };
	spin_lock_irq(&to_rxf_cq(ibcq)->lock);
	list_add_tail(&source->entry, &to_rxf_cq(ibcq)->sources);
	spin_unlock_irq(&to_rxf_cq(ibcq)->lock);
}

/* Also waits for any poll that has already looked up the QP */
void rxf_cq_remove_source(struct ib_cq *ibcq, struct rxf_cq_source *source)
{
	spin_lock_irq(&to_rxf_cq(ibcq)->lock);
	list_del(&source->entry);
	spin_unlock_irq(&to_rxf_cq(ibcq)->lock);
}

RXF_DEFINE_EVENT(cq)

const struct ib_device_ops rxf_cq_ops = {
	.create_cq = rxf_create_cq,
	.destroy_cq = rxf_destroy_cq,
	.modify_cq = rxf_modify_cq,
	.resize_user_cq = rxf_resize_cq,

	INIT_RDMA_OBJ_SIZE(ib_cq, rxf_cq, ibcq),
};
