// SPDX-License-Identifier: GPL-2.0-only
/* Queue pairs: creation, attributes and multicast */

#include "ah.h"
#include "mapping.h"
#include "odp.h"
#include "qp.h"
#include "srq.h"

#define RXF_USER_QP	XA_MARK_1

RXF_DEFINE_EVENT(qp)

static bool rxf_has_sq(const struct ib_qp_init_attr *init)
{
	return init->qp_type != IB_QPT_XRC_TGT;
}

/* Whether it receives at all, into a queue of its own or an SRQ */
static bool rxf_has_recv_cq(const struct ib_qp_init_attr *init)
{
	return init->qp_type != IB_QPT_XRC_INI && init->qp_type != IB_QPT_XRC_TGT;
}

static bool rxf_has_rq(const struct ib_qp_init_attr *init)
{
	return rxf_has_recv_cq(init) && !init->srq;
}

static bool rxf_qp_type_is_ok(enum ib_qp_type type, bool user)
{
	switch (type) {
	case IB_QPT_RC:
	case IB_QPT_UC:
	case IB_QPT_UD:
		return true;
	case IB_QPT_XRC_INI:
	case IB_QPT_XRC_TGT:
		return user;
	case IB_QPT_GSI:
		return !user;
	default:
		return false;
	}
}

static int rxf_qp_check_init(struct rxf_dev *dev,
			     const struct ib_qp_init_attr *init, bool user)
{
	const struct ib_qp_cap *cap = &init->cap;

	if (!rxf_qp_type_is_ok(init->qp_type, user) || init->create_flags ||
	    init->rwq_ind_tbl)
		return -EOPNOTSUPP;

	if (rxf_has_recv_cq(init) && !init->recv_cq)
		return -EINVAL;
	if (rxf_has_sq(init) &&
	    (!init->send_cq ||
	     rxf_exceeds(dev, RXF_LIMIT_QP_WR, cap->max_send_wr,
			 dev->attr.max_qp_wr) ||
	     rxf_exceeds(dev, RXF_LIMIT_SEND_SGE, cap->max_send_sge,
			 dev->attr.max_send_sge) ||
	     rxf_exceeds(dev, RXF_LIMIT_INLINE, cap->max_inline_data,
			 dev->max_inline)))
		return -EINVAL;
	if (rxf_has_rq(init) &&
	    (rxf_exceeds(dev, RXF_LIMIT_QP_WR, cap->max_recv_wr,
			 dev->attr.max_qp_wr) ||
	     rxf_exceeds(dev, RXF_LIMIT_RECV_SGE, cap->max_recv_sge,
			 dev->attr.max_recv_sge)))
		return -EINVAL;
	return 0;
}

static void rxf_qp_get_cap(const struct rxf_qp *qp, struct ib_qp_cap *cap)
{
	cap->max_send_wr = qp->sq.max_wr;
	cap->max_send_sge = qp->sq.max_sge;
	cap->max_recv_wr = qp->rq.max_wr;
	cap->max_recv_sge = qp->rq.max_sge;
	cap->max_inline_data = qp->max_inline;
}

static int rxf_qp_create_rings(struct rxf_dev *dev, struct rxf_qp *qp,
			       const struct ib_qp_init_attr *init,
			       struct ib_udata *udata)
{
	const struct ib_qp_cap *cap = &init->cap;
	size_t sge_bytes = cap->max_send_sge * sizeof(struct rxf_sge);
	struct rxf_create_qp_resp resp = {};
	int err;

	if (!rxf_has_sq(init))
		return 0;

	err = rxf_wq_init(dev, &qp->sq, cap->max_send_wr,
			  sizeof(struct rxf_send_wqe),
			  max_t(size_t, sge_bytes, cap->max_inline_data),
			  dev->attr.max_qp_wr, dev->attr.max_send_sge, udata,
			  &resp.sq);
	if (err)
		return err;

	qp->max_inline = min_t(u32, dev->max_inline,
			       BIT(qp->sq.ring->q.log_slot_size) -
			       sizeof(struct rxf_send_wqe));

	if (rxf_has_rq(init))
		err = rxf_wq_init(dev, &qp->rq, cap->max_recv_wr,
				  sizeof(struct rxf_recv_wqe),
				  cap->max_recv_sge * sizeof(struct rxf_sge),
				  dev->attr.max_qp_wr, dev->attr.max_recv_sge,
				  udata, &resp.rq);
	return err ?: rxf_respond(udata, &resp, sizeof(resp));
}

static void rxf_qp_encode_init(struct rxf_qp_init_attr *hw, struct rxf_qp *qp,
			       const struct ib_qp_init_attr *init)
{
	hw->type = init->qp_type;
	if (!rxf_has_sq(init)) {
		hw->xrcd = rxf_xrcd_number(init->xrcd);
		return;
	}

	hw->pd = rxf_pd_number(qp->ibqp.pd);
	hw->send_cq = cpu_to_le32(to_rxf_cq(init->send_cq)->handle);
	hw->signal_all = qp->signal_all;
	hw->sq_log_slots = qp->sq.ring->q.log_slots;
	hw->sq_log_slot_size = qp->sq.ring->q.log_slot_size;
	if (qp->user) {
		hw->max_send_wr = cpu_to_le32(init->cap.max_send_wr);
		hw->max_send_sge = cpu_to_le16(init->cap.max_send_sge);
		hw->max_inline = cpu_to_le16(init->cap.max_inline_data);
	}
	if (!rxf_has_recv_cq(init))
		return;

	hw->recv_cq = cpu_to_le32(to_rxf_cq(init->recv_cq)->handle);
	if (init->srq) {
		hw->srq = cpu_to_le32(to_rxf_srq(init->srq)->handle);
	} else {
		hw->rq_log_slots = qp->rq.ring->q.log_slots;
		hw->rq_log_slot_size = qp->rq.ring->q.log_slot_size;
	}
}

static int rxf_qp_create_device(struct rxf_dev *dev, struct rxf_qp *qp,
				const struct ib_qp_init_attr *init,
				struct ib_udata *udata)
{
	struct rxf_command cmd = rxf_creation(RXF_CMD_CREATE_QP, qp->user);
	int err;

	rxf_qp_encode_init(&cmd.qp, qp, init);
	cmd.qp.context = rxf_context_number(udata);
	err = qp->sq.ring ? rxf_ring_exec(qp->sq.ring, qp->rq.ring, &cmd) :
			    rxf_exec(&dev->admin, &cmd);
	qp->ibqp.qp_num = le32_to_cpu(cmd.handle);
	return err;
}

/* Makes the QP known to events and to polling */
static int rxf_qp_publish(struct rxf_dev *dev, struct rxf_qp *qp)
{
	struct ib_qp *ibqp = &qp->ibqp;
	int err = xa_insert_irq(&dev->qps, ibqp->qp_num, qp, GFP_KERNEL);

	if (err)
		return err;

	if (qp->user) {
		xa_lock_irq(&dev->qps);
		__xa_set_mark(&dev->qps, ibqp->qp_num, RXF_USER_QP);
		xa_unlock_irq(&dev->qps);
		if (qp->sq.ring)
			rxf_note(dev, RXF_ABOUT_SQ, ibqp->qp_num, RXF_NOTE_DEPTH,
				 qp->sq.max_wr);
		if (qp->rq.ring)
			rxf_note(dev, RXF_ABOUT_RQ, ibqp->qp_num, RXF_NOTE_DEPTH,
				 qp->rq.max_wr);
	} else {
		rxf_cq_add_source(ibqp->send_cq, &qp->sq_source, ibqp, qp->sq.ring);
		rxf_cq_add_source(ibqp->recv_cq, &qp->rq_source, ibqp, qp->rq.ring);
	}
	return 0;
}

/* Each QP has a work item of its own, so that a slow fault holds up no other */
static void rxf_qp_fault_work(struct work_struct *work)
{
	struct rxf_qp *qp = container_of(work, struct rxf_qp, fault_work);

	rxf_odp_serve(to_rxf_dev(qp->ibqp.device), qp->ibqp.qp_num);
}

void rxf_qp_page_fault(struct rxf_dev *dev, u32 qpn)
{
	unsigned long flags;
	struct rxf_qp *qp;

	xa_lock_irqsave(&dev->qps, flags);
	qp = xa_load(&dev->qps, qpn);
	if (qp && dev->paging.workers)
		queue_work(dev->paging.workers, &qp->fault_work);
	xa_unlock_irqrestore(&dev->qps, flags);
}

/* Also undoes as much of a creation as was done */
static int rxf_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	struct rxf_dev *dev = to_rxf_dev(ibqp->device);
	struct rxf_qp *qp = to_rxf_qp(ibqp);

	/* The sanitizer must know what was unmapped while the QP lived */
	if (udata)
		rxf_mappings_settle(dev);

	if (xa_erase_irq(&dev->qps, ibqp->qp_num) && !qp->user) {
		rxf_cq_remove_source(ibqp->send_cq, &qp->sq_source);
		rxf_cq_remove_source(ibqp->recv_cq, &qp->rq_source);
	}
	rxf_destroy(&dev->admin, RXF_CMD_DESTROY_QP, ibqp->qp_num);
	cancel_work_sync(&qp->fault_work);
	rxf_ring_destroy(qp->rq.ring);
	rxf_ring_destroy(qp->sq.ring);
	mutex_destroy(&qp->lock);
	return 0;
}

static int rxf_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init,
			 struct ib_udata *udata)
{
	struct rxf_dev *dev = to_rxf_dev(ibqp->device);
	struct rxf_qp *qp = to_rxf_qp(ibqp);
	int err;

	/* A target outlives the process that makes it, so the core hides that */
	qp->user = udata || init->qp_type == IB_QPT_XRC_TGT;
	qp->signal_all = init->sq_sig_type == IB_SIGNAL_ALL_WR;
	mutex_init(&qp->lock);
	INIT_WORK(&qp->fault_work, rxf_qp_fault_work);

	err = rxf_qp_check_init(dev, init, qp->user) ?:
	      rxf_qp_create_rings(dev, qp, init, udata) ?:
	      rxf_qp_create_device(dev, qp, init, udata) ?:
	      rxf_qp_publish(dev, qp);
	if (err)
		rxf_destroy_qp(ibqp, udata);
	else
		rxf_qp_get_cap(qp, &init->cap);
	return err;
}

/* Does not sleep. The QPs of a dead device are all in the error state. */
int rxf_qp_query_device(struct rxf_qp *qp, struct rxf_qp_attr *attr)
{
	struct rxf_command cmd = rxf_command(RXF_CMD_QUERY_QP, qp->ibqp.qp_num);
	int err = rxf_exec(&to_rxf_dev(qp->ibqp.device)->admin, &cmd);

	if (err == -EIO)
		cmd.qp_attr.state = RXF_QPS_ERR;
	else if (err)
		return err;

	*attr = cmd.qp_attr;
	return attr->state > RXF_QPS_ERR ? -EPROTO : 0;
}

static int rxf_qp_check_attr(struct rxf_qp *qp, const struct ib_qp_attr *attr,
			     int mask, enum ib_qp_state from)
{
	if (mask & ~IB_QP_ATTR_STANDARD_BITS)
		return -EOPNOTSUPP;

	if (mask & IB_QP_CUR_STATE)
		from = attr->cur_qp_state;
	if (!ib_modify_qp_is_ok(from, mask & IB_QP_STATE ? attr->qp_state : from,
				qp->ibqp.qp_type, mask))
		return -EINVAL;

	if (((mask & IB_QP_PORT) && attr->port_num != RXF_PORT) ||
	    ((mask & IB_QP_PKEY_INDEX) && attr->pkey_index))
		return -EINVAL;

	/* There is one path */
	if ((mask & IB_QP_ALT_PATH) ||
	    ((mask & IB_QP_PATH_MIG_STATE) &&
	     attr->path_mig_state != IB_MIG_MIGRATED))
		return -EOPNOTSUPP;
	return 0;
}

/* The device looks only at the fields that the mask names */
static void rxf_qp_encode_attr(struct rxf_qp_attr *hw,
			       const struct ib_qp_attr *attr, int mask)
{
	hw->mask = cpu_to_le32(mask & RXF_QP_ALL);
	hw->access = cpu_to_le32(attr->qp_access_flags & RXF_ACCESS_ALL);
	hw->qkey = cpu_to_le32(attr->qkey);
	hw->dest_qpn = cpu_to_le32(attr->dest_qp_num);
	hw->sq_psn = cpu_to_le32(attr->sq_psn);
	hw->rq_psn = cpu_to_le32(attr->rq_psn);
	hw->state = attr->qp_state;
	hw->path_mtu = attr->path_mtu;
	hw->timeout = attr->timeout;
	hw->retry_cnt = attr->retry_cnt;
	hw->rnr_retry = attr->rnr_retry;
	hw->min_rnr_timer = attr->min_rnr_timer;
	hw->max_rd_atomic = attr->max_rd_atomic;
	hw->max_dest_rd_atomic = attr->max_dest_rd_atomic;
	hw->sqd_notify = attr->en_sqd_async_notify;
}

static void rxf_qp_decode_attr(struct ib_qp_attr *attr,
			       const struct rxf_qp_attr *hw)
{
	attr->qp_access_flags = le32_to_cpu(hw->access);
	attr->qkey = le32_to_cpu(hw->qkey);
	attr->dest_qp_num = le32_to_cpu(hw->dest_qpn);
	attr->sq_psn = le32_to_cpu(hw->sq_psn);
	attr->rq_psn = le32_to_cpu(hw->rq_psn);
	attr->qp_state = hw->state;
	attr->cur_qp_state = hw->state;
	attr->path_mtu = hw->path_mtu;
	attr->timeout = hw->timeout;
	attr->retry_cnt = hw->retry_cnt;
	attr->rnr_retry = hw->rnr_retry;
	attr->min_rnr_timer = hw->min_rnr_timer;
	attr->max_rd_atomic = hw->max_rd_atomic;
	attr->max_dest_rd_atomic = hw->max_dest_rd_atomic;
	attr->en_sqd_async_notify = hw->sqd_notify;
	attr->sq_draining = hw->sq_draining;
}

static int rxf_qp_modify_device(struct rxf_qp *qp, struct ib_qp_attr *attr,
				int mask, u32 dest_qpn)
{
	struct rxf_dev *dev = to_rxf_dev(qp->ibqp.device);
	u32 qpn = qp->ibqp.qp_num;
	struct rxf_command cmd = rxf_command(RXF_CMD_MODIFY_QP, qpn);
	int err = 0;

	rxf_qp_encode_attr(&cmd.qp_attr, attr, mask);
	if (mask & IB_QP_AV)
		err = rxf_fill_av(&cmd.qp_attr.av, &attr->ah_attr, qpn, dest_qpn,
				  true);
	err = err ?: rxf_exec(&dev->admin, &cmd);
	if (err != -EIO || !(mask & IB_QP_STATE) || attr->qp_state != IB_QPS_ERR)
		return err;

	/* Draining starts with this step, so it works on a dead device too */
	if (qp->ibqp.srq && qp->state != IB_QPS_ERR)
		rxf_qp_event(dev, qpn, IB_EVENT_QP_LAST_WQE_REACHED);
	return 0;
}

static int rxf_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
			 struct ib_udata *udata)
{
	struct rxf_qp *qp = to_rxf_qp(ibqp);
	struct rxf_qp_attr now;
	int err;

	if (udata)
		rxf_mappings_settle(to_rxf_dev(ibqp->device));

	guard(mutex)(&qp->lock);

	err = rxf_qp_query_device(qp, &now) ?:
	      rxf_qp_check_attr(qp, attr, mask, now.state) ?:
	      rxf_qp_modify_device(qp, attr, mask,
				   mask & IB_QP_DEST_QPN ? attr->dest_qp_num :
				   le32_to_cpu(now.dest_qpn));
	if (err)
		return err;

	if (mask & IB_QP_STATE)
		WRITE_ONCE(qp->state, attr->qp_state);
	if (mask & IB_QP_AV)
		rxf_save_ah_attr(&qp->ah_attr, &attr->ah_attr);
	return 0;
}

static int rxf_query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
			struct ib_qp_init_attr *init)
{
	struct rxf_qp *qp = to_rxf_qp(ibqp);
	struct rxf_qp_attr now;
	int err;

	guard(mutex)(&qp->lock);

	err = rxf_qp_query_device(qp, &now);
	if (err)
		return err;

	memset(attr, 0, sizeof(*attr));
	rxf_qp_decode_attr(attr, &now);
	rxf_qp_get_cap(qp, &attr->cap);
	attr->ah_attr = qp->ah_attr;
	attr->port_num = RXF_PORT;

	*init = (struct ib_qp_init_attr) {
		.event_handler = ibqp->registered_event_handler,
		.qp_context = ibqp->qp_context,
		.send_cq = ibqp->send_cq,
		.recv_cq = ibqp->recv_cq,
		.srq = ibqp->srq,
		.xrcd = ibqp->xrcd,
		.cap = attr->cap,
		.sq_sig_type = qp->signal_all ? IB_SIGNAL_ALL_WR :
						IB_SIGNAL_REQ_WR,
		.qp_type = ibqp->qp_type,
		.port_num = RXF_PORT,
	};
	return 0;
}

/* Goes by number alone, so a QP destroyed meanwhile only fails its command */
void rxf_flush_user_qps(struct rxf_dev *dev)
{
	struct rxf_command cmd;
	unsigned long qpn;
	void *entry;

	xa_for_each_marked(&dev->qps, qpn, entry, RXF_USER_QP) {
		cmd = rxf_command(RXF_CMD_MODIFY_QP, qpn);
		/* It is not the program's call, so no injected fault may fail it */
		cmd.flags = RXF_CMD_PRIVILEGED;
		cmd.qp_attr.mask = cpu_to_le32(RXF_QP_STATE);
		cmd.qp_attr.state = RXF_QPS_ERR;
		rxf_exec(&dev->admin, &cmd);
		cond_resched();
	}
}

static int rxf_mcast(struct ib_qp *ibqp, u8 opcode, const union ib_gid *gid)
{
	struct rxf_command cmd = rxf_command(opcode, ibqp->qp_num);

	memcpy(cmd.mgid, gid->raw, sizeof(cmd.mgid));
	return rxf_exec(&to_rxf_dev(ibqp->device)->admin, &cmd);
}

static int rxf_attach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	return rxf_mcast(ibqp, RXF_CMD_ATTACH_MCAST, gid);
}

static int rxf_detach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	int err = rxf_mcast(ibqp, RXF_CMD_DETACH_MCAST, gid);

	/* A QP that stayed attached could never be destroyed */
	return err == -EIO ? 0 : err;
}

const struct ib_device_ops rxf_qp_ops = {
	.attach_mcast = rxf_attach_mcast,
	.create_qp = rxf_create_qp,
	.destroy_qp = rxf_destroy_qp,
	.detach_mcast = rxf_detach_mcast,
	.modify_qp = rxf_modify_qp,
	.query_qp = rxf_query_qp,

	INIT_RDMA_OBJ_SIZE(ib_qp, rxf_qp, ibqp),
};
