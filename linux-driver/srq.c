// SPDX-License-Identifier: GPL-2.0-only
/* Shared receive queues */

#include <linux/uaccess.h>

#include "cq.h"
#include "note.h"
#include "srq.h"

static int rxf_destroy_srq(struct ib_srq *ibsrq, struct ib_udata *udata)
{
	struct rxf_dev *dev = to_rxf_dev(ibsrq->device);
	struct rxf_srq *srq = to_rxf_srq(ibsrq);

	xa_erase_irq(&dev->srqs, srq->handle);
	rxf_destroy(&dev->admin, RXF_CMD_DESTROY_SRQ, srq->handle);
	rxf_ring_destroy(srq->wq.ring);
	return 0;
}

static int rxf_create_srq(struct ib_srq *ibsrq, struct ib_srq_init_attr *init,
			  struct ib_udata *udata)
{
	struct rxf_dev *dev = to_rxf_dev(ibsrq->device);
	struct rxf_srq *srq = to_rxf_srq(ibsrq);
	struct ib_srq_attr *attr = &init->attr;
	struct rxf_create_srq_resp resp = {};
	struct rxf_command cmd = rxf_creation(RXF_CMD_CREATE_SRQ, udata);
	bool xrc = init->srq_type == IB_SRQT_XRC && udata;
	int err;

	if ((init->srq_type != IB_SRQT_BASIC && !xrc) ||
	    rxf_exceeds(dev, RXF_LIMIT_SRQ, 1, dev->attr.max_srq))
		return -EOPNOTSUPP;
	if (!attr->max_wr ||
	    rxf_exceeds(dev, RXF_LIMIT_SRQ_WR, attr->max_wr, dev->attr.max_srq_wr) ||
	    rxf_exceeds(dev, RXF_LIMIT_SRQ_SGE, attr->max_sge, dev->attr.max_srq_sge))
		return -EINVAL;

	err = rxf_wq_init(dev, &srq->wq, attr->max_wr,
			  sizeof(struct rxf_recv_wqe),
			  attr->max_sge * sizeof(struct rxf_sge),
			  dev->attr.max_srq_wr, dev->attr.max_srq_sge, udata,
			  &resp.ring);
	if (err)
		return err;

	attr->max_wr = srq->wq.max_wr;
	attr->max_sge = srq->wq.max_sge;
	cmd.srq.pd = rxf_pd_number(ibsrq->pd);
	cmd.srq.log_slots = srq->wq.ring->q.log_slots;
	cmd.srq.log_slot_size = srq->wq.ring->q.log_slot_size;
	if (xrc) {
		cmd.srq.xrcd = rxf_xrcd_number(init->ext.xrc.xrcd);
		cmd.srq.cq = cpu_to_le32(to_rxf_cq(init->ext.cq)->handle);
	}
	err = rxf_ring_exec(srq->wq.ring, NULL, &cmd);
	srq->handle = le32_to_cpu(cmd.handle);
	resp.srq_num = srq->handle;
	if (xrc)
		ibsrq->ext.xrc.srq_num = srq->handle;
	err = err ?: xa_insert_irq(&dev->srqs, srq->handle, srq, GFP_KERNEL) ?:
	      rxf_respond(udata, &resp, sizeof(resp));
	if (err)
		rxf_destroy_srq(ibsrq, udata);
	else if (udata)
		rxf_note(dev, RXF_ABOUT_SRQ, srq->handle, RXF_NOTE_DEPTH,
			 srq->wq.max_wr);
	return err;
}

/* Modifying an SRQ has no response, so the provider passes an address */
static int rxf_srq_tell_provider(struct ib_udata *udata,
				 struct rxf_mmap_info *info)
{
	struct rxf_modify_srq_req ucmd;

	if (!udata)
		return 0;
	if (udata->inlen < sizeof(ucmd))
		return -EINVAL;
	if (ib_copy_from_udata(&ucmd, udata, sizeof(ucmd)) ||
	    copy_to_user(u64_to_user_ptr(ucmd.mmap_info_addr), info,
			 sizeof(*info)))
		return -EFAULT;
	return 0;
}

static int rxf_resize_srq(struct rxf_dev *dev, struct rxf_srq *srq, u32 max_wr,
			  struct ib_udata *udata)
{
	struct rxf_command cmd = rxf_command(RXF_CMD_RESIZE_SRQ, srq->handle);
	struct rxf_mmap_info info = {};
	struct rxf_ring *ring;
	int err;

	if (!max_wr ||
	    rxf_exceeds(dev, RXF_LIMIT_SRQ_WR, max_wr, dev->attr.max_srq_wr))
		return -EINVAL;

	err = rxf_ring_create(dev, &ring, max_wr,
			      sizeof(struct rxf_recv_wqe) +
			      srq->wq.max_sge * sizeof(struct rxf_sge),
			      udata, &info);
	if (err)
		return err;

	max_wr = rxf_grant(dev, max_wr, rxf_queue_capacity(&ring->q),
			   dev->attr.max_srq_wr, udata);
	cmd.srq.log_slots = ring->q.log_slots;
	err = rxf_srq_tell_provider(udata, &info) ?:
	      rxf_ring_replace(&srq->wq.ring, &srq->wq.lock, &ring, &cmd);
	if (!err)
		srq->wq.max_wr = max_wr;
	if (!err && udata)
		rxf_note(dev, RXF_ABOUT_SRQ, srq->handle, RXF_NOTE_DEPTH, max_wr);
	rxf_ring_destroy(ring);
	return err;
}

static int rxf_modify_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr,
			  enum ib_srq_attr_mask mask, struct ib_udata *udata)
{
	struct rxf_dev *dev = to_rxf_dev(ibsrq->device);
	struct rxf_srq *srq = to_rxf_srq(ibsrq);
	struct rxf_command arm = rxf_command(RXF_CMD_ARM_SRQ, srq->handle);
	int err = 0;

	if (mask & ~(IB_SRQ_MAX_WR | IB_SRQ_LIMIT))
		return -EOPNOTSUPP;

	/* Failing after the resize would leave the old ring mapped */
	if (mask == (IB_SRQ_MAX_WR | IB_SRQ_LIMIT) &&
	    attr->srq_limit > attr->max_wr)
		return -EINVAL;

	if (mask & IB_SRQ_MAX_WR)
		err = rxf_resize_srq(dev, srq, attr->max_wr, udata);
	arm.srq.limit = cpu_to_le32(attr->srq_limit);
	return !err && (mask & IB_SRQ_LIMIT) ? rxf_exec(&dev->admin, &arm) : err;
}

static int rxf_query_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr)
{
	struct rxf_srq *srq = to_rxf_srq(ibsrq);
	struct rxf_command cmd = rxf_command(RXF_CMD_QUERY_SRQ, srq->handle);
	int err = rxf_exec(&to_rxf_dev(ibsrq->device)->admin, &cmd);

	attr->max_wr = srq->wq.max_wr;
	attr->max_sge = srq->wq.max_sge;
	attr->srq_limit = le32_to_cpu(cmd.srq.limit);
	return err;
}

RXF_DEFINE_EVENT(srq)

const struct ib_device_ops rxf_srq_ops = {
	.create_srq = rxf_create_srq,
	.destroy_srq = rxf_destroy_srq,
	.modify_srq = rxf_modify_srq,
	.query_srq = rxf_query_srq,

	INIT_RDMA_OBJ_SIZE(ib_srq, rxf_srq, ibsrq),
};
