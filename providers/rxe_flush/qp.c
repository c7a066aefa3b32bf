// SPDX-License-Identifier: GPL-2.0-or-later
/* Queue pairs */

#include <config.h>

#include "rxe_flush.h"

#define RXF_UD_OPS	(IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM)
#define RXF_UC_OPS	(RXF_UD_OPS | IBV_QP_EX_WITH_RDMA_WRITE | \
			 IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | \
			 IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_BIND_MW)
#define RXF_RC_OPS	(RXF_UC_OPS | IBV_QP_EX_WITH_RDMA_READ | \
			 IBV_QP_EX_WITH_SEND_WITH_INV)

static uint64_t rxf_send_ops(const struct rxf_context *ctx,
			     enum ibv_qp_type type)
{
	uint64_t ops = RXF_RC_OPS;

	if (type == IBV_QPT_UD)
		return RXF_UD_OPS;
	/* mlx5 lets a program ask for this one, though UC cannot carry it */
	if (type == IBV_QPT_UC)
		return RXF_UC_OPS | IBV_QP_EX_WITH_SEND_WITH_INV;

	if (!rxf_has_cap(ctx, RXF_CAP_NO_ATOMICS))
		ops |= IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
		       IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
#if RXF_HAVE_ATOMIC_WRITE
	if (rxf_has_cap(ctx, RXF_CAP_ATOMIC_WRITE))
		ops |= IBV_QP_EX_WITH_ATOMIC_WRITE;
#endif
#if RXF_HAVE_FLUSH
	if (rxf_has_cap(ctx, RXF_CAP_FLUSH))
		ops |= IBV_QP_EX_WITH_FLUSH;
#endif
	return ops;
}

static int rxf_check_qp_attr(const struct rxf_context *ctx,
			     const struct ibv_qp_init_attr_ex *attr)
{
	uint32_t mask = attr->comp_mask;

	if (!check_comp_mask(mask, IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD |
				   IBV_QP_INIT_ATTR_CREATE_FLAGS |
				   IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) ||
	    (mask & IBV_QP_INIT_ATTR_CREATE_FLAGS && attr->create_flags) ||
	    (mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS &&
	     !check_comp_mask(attr->send_ops_flags,
			      rxf_send_ops(ctx, attr->qp_type))))
		return EOPNOTSUPP;

	/* libibverbs would follow a null pointer */
	if (attr->qp_type == IBV_QPT_XRC_RECV)
		return 0;
	if (!attr->send_cq ||
	    (!attr->recv_cq && attr->qp_type != IBV_QPT_XRC_SEND))
		return EINVAL;
	return 0;
}

static int rxf_open_wq(struct rxf_qp *qp, struct rxf_wq *wq,
		       struct ibv_cq *ibcq, const struct rxf_mmap_info *info)
{
	struct ibv_qp *ibqp = &qp->vqp.qp;
	struct rxf_cq *cq;
	int err;

	if (!info->size)
		return 0;

	err = rxf_ring_map(&wq->ring, ibqp->context, info);
	if (err)
		return err;

	/* A completion that is dropped is never polled */
	cq = to_rxf_cq(ibcq);
	wq->tail = cq->ignores_overrun ? &wq->ring.header->consumer :
					 &wq->polled;
	rxf_lock_init(&wq->lock, rxf_pd_needs_locks(ibqp->pd));
	return 0;
}

/* Only an XRC target has no send queue, and it has no CQ or PD either */
static bool rxf_is_xrc_target(const struct ibv_qp *qp)
{
	return qp->qp_type == IBV_QPT_XRC_RECV;
}

/* A program expects no completion from a QP that it has reset or destroyed */
static void rxf_clean_cqs(struct ibv_qp *qp)
{
	if (rxf_is_xrc_target(qp))
		return;

	rxf_cq_clean(to_rxf_cq(qp->send_cq), qp->qp_num);
	if (qp->qp_type != IBV_QPT_XRC_SEND && qp->recv_cq != qp->send_cq)
		rxf_cq_clean(to_rxf_cq(qp->recv_cq), qp->qp_num);
}

static int rxf_destroy_qp(struct ibv_qp *ibqp)
{
	struct ibv_context *context = ibqp->context;
	struct rxf_qp *qp = to_rxf_qp(ibqp);
	int err;

	rxf_preempt(context, RXF_BEFORE_DESTROY_QP);
	err = ibv_cmd_destroy_qp(ibqp);
	if (err)
		return err;

	/* After the cleaning no poll can find the QP, and its number is free */
	rxf_clean_cqs(ibqp);
	rxf_qp_table_remove(&to_rxf_context(context)->qps, qp);
	rxf_ring_unmap(&qp->sq.ring);
	rxf_ring_unmap(&qp->rq.ring);
	if (!rxf_is_xrc_target(ibqp))
		rxf_pd_put(ibqp->pd);
	free(qp);
	rxf_preempt(context, RXF_AFTER_DESTROY_QP);
	return 0;
}

static int rxf_open_queues(struct rxf_qp *qp, const struct ibv_qp_cap *cap,
			   const struct rxf_create_qp_resp *resp)
{
	struct ibv_qp *ibqp = &qp->vqp.qp;

	rxf_pd_get(ibqp->pd);
	qp->sq.max_wr = cap->max_send_wr;
	qp->sq.max_sge = cap->max_send_sge;
	qp->rq.max_wr = cap->max_recv_wr;
	qp->rq.max_sge = cap->max_recv_sge;
	qp->max_inline = cap->max_inline_data;
	return rxf_open_wq(qp, &qp->sq, ibqp->send_cq, &resp->sq) ?:
	       rxf_open_wq(qp, &qp->rq, ibqp->recv_cq, &resp->rq) ?:
	       rxf_qp_table_add(&to_rxf_context(ibqp->context)->qps, qp);
}

static struct ibv_qp *rxf_create_qp_ex(struct ibv_context *context,
				       struct ibv_qp_init_attr_ex *attr)
{
	struct rxf_qp *qp = calloc(1, sizeof(*qp));
	struct ibv_qp_cap asked = attr->cap;
	uint32_t mask = attr->comp_mask;
	struct ibv_qp *other = NULL;
	struct ibv_create_qp cmd = {};
	struct {
		struct ib_uverbs_create_qp_resp ibv_resp;
		struct rxf_create_qp_resp drv;
	} resp = {};
	int err;

	if (!qp)
		return NULL;

	err = rxf_check_qp_attr(to_rxf_context(context), attr);
	if (err)
		return rxf_fail(qp, err);

	/* There are none, and this command refuses even that */
	attr->comp_mask &= ~IBV_QP_INIT_ATTR_CREATE_FLAGS;
	err = ibv_cmd_create_qp_ex(context, &qp->vqp, attr, &cmd, sizeof(cmd),
				   &resp.ibv_resp, sizeof(resp));
	attr->comp_mask = mask;
	if (err)
		return rxf_fail(qp, err);
	if (rxf_is_xrc_target(&qp->vqp.qp))
		return &qp->vqp.qp;

	err = rxf_open_queues(qp, &attr->cap, &resp.drv);
	/*
	 * Completions name only a number, so the QP that had this one would
	 * take ours with it. To wait could deadlock, as its destruction waits
	 * for events to be acknowledged. So hold the number, and get another.
	 */
	if (err == EEXIST) {
		attr->cap = asked;
		other = rxf_create_qp_ex(context, attr);
		err = errno;
	}
	if (err || other) {
		rxf_destroy_qp(&qp->vqp.qp);
		return other ?: rxf_fail(NULL, err);
	}
	if (mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) {
		rxf_set_send_ops(&qp->vqp.qp_ex, attr->send_ops_flags);
		qp->vqp.comp_mask |= VERBS_QP_EX;
	}
	rxf_preempt(context, RXF_AFTER_CREATE_QP);
	return &qp->vqp.qp;
}

static struct ibv_qp *rxf_create_qp(struct ibv_pd *pd,
				    struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_init_attr_ex attr_ex = {
		.qp_context = attr->qp_context,
		.send_cq = attr->send_cq,
		.recv_cq = attr->recv_cq,
		.srq = attr->srq,
		.cap = attr->cap,
		.qp_type = attr->qp_type,
		.sq_sig_all = attr->sq_sig_all,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = pd,
	};
	struct ibv_qp *qp = rxf_create_qp_ex(pd->context, &attr_ex);

	if (qp)
		attr->cap = attr_ex.cap;
	return qp;
}

static struct ibv_qp *rxf_open_qp(struct ibv_context *context,
				  struct ibv_qp_open_attr *attr)
{
	struct rxf_qp *qp = calloc(1, sizeof(*qp));
	struct ib_uverbs_create_qp_resp resp;
	struct ibv_open_qp cmd = {};
	int err;

	if (!qp)
		return NULL;

	err = ibv_cmd_open_qp(context, &qp->vqp, sizeof(qp->vqp), attr, &cmd,
			      sizeof(cmd), &resp, sizeof(resp));
	return err ? rxf_fail(qp, err) : &qp->vqp.qp;
}

/* The device has dropped the requests, and carries on from the same index */
static void rxf_reset_wq(struct rxf_wq *wq)
{
	rxf_ring_publish(&wq->ring, &wq->polled);
}

static int rxf_modify_qp(struct ibv_qp *ibqp, struct ibv_qp_attr *attr,
			 int attr_mask)
{
	struct rxf_qp *qp = to_rxf_qp(ibqp);
	struct ibv_modify_qp cmd = {};
	int err;

	rxf_preempt(ibqp->context, RXF_BEFORE_MODIFY_QP);
	err = ibv_cmd_modify_qp(ibqp, attr, attr_mask, &cmd, sizeof(cmd));
	if (!err && attr_mask & IBV_QP_STATE &&
	    attr->qp_state == IBV_QPS_RESET) {
		rxf_clean_cqs(ibqp);
		rxf_reset_wq(&qp->sq);
		rxf_reset_wq(&qp->rq);
	}
	rxf_preempt(ibqp->context, RXF_AFTER_MODIFY_QP);
	return err;
}

static int rxf_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr,
			int attr_mask, struct ibv_qp_init_attr *init_attr)
{
	struct ibv_query_qp cmd;

	return ibv_cmd_query_qp(qp, attr, attr_mask, init_attr, &cmd,
				sizeof(cmd));
}

/*
 * There is no query_qp_data_in_order, so libibverbs answers that data is in no
 * promised order. That is right: a shuffling device places it in any.
 */
const struct verbs_context_ops rxf_qp_ops = {
	.attach_mcast = ibv_cmd_attach_mcast,
	.create_qp = rxf_create_qp,
	.create_qp_ex = rxf_create_qp_ex,
	.destroy_qp = rxf_destroy_qp,
	.detach_mcast = ibv_cmd_detach_mcast,
	.modify_qp = rxf_modify_qp,
	.open_qp = rxf_open_qp,
	.query_qp = rxf_query_qp,
};
