// SPDX-License-Identifier: GPL-2.0-or-later
/* Posting receives. Those of QPs and of SRQs go through rxf_post_recvs(). */

#include <config.h>

#include "rxe_flush.h"

static int rxf_build_recv(struct rxf_wq *wq, uint32_t pending,
			  const struct ibv_recv_wr *wr)
{
	struct rxf_recv_wqe *wqe = rxf_wq_slot(wq, pending);

	if (!wqe)
		return ENOMEM;
	if ((uint32_t)wr->num_sge > wq->max_sge)
		return EINVAL;

	wqe->wr_id = htole64(wr->wr_id);
	wqe->num_sge = rxf_copy_sges((void *)(wqe + 1), wr->sg_list,
				     wr->num_sge);
	return 0;
}

/* @doorbell and @handle name the queue, for a trace */
static int rxf_post_recvs(struct ibv_context *context, struct rxf_wq *wq,
			  uint32_t doorbell, uint32_t handle,
			  struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	uint32_t count = 0;
	int err = 0;

	rxf_preempt_post(context, RXF_BEFORE_POST_RECV);
	rxf_lock(&wq->lock);
	for (; wr; wr = wr->next, count++) {
		err = rxf_wq_fails(wq, context) ? ENOMEM :
		      rxf_build_recv(wq, count, wr);
		if (err) {
			*bad_wr = wr;
			break;
		}
	}
	if (unlikely(wq->ring.sites) && count)
		rxf_trace_receives(context, wq, doorbell, handle, count);
	rxf_wq_push(wq, count);
	rxf_unlock(&wq->lock);
	rxf_preempt_post(context, RXF_AFTER_POST_RECV);
	return err;
}

static int rxf_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr,
			 struct ibv_recv_wr **bad_wr)
{
	struct rxf_wq *rq = &to_rxf_qp(qp)->rq;
	int err;

	if (!rq->ring.header || qp->state == IBV_QPS_RESET) {
		*bad_wr = wr;
		return EINVAL;
	}

	err = rxf_post_recvs(qp->context, rq, RXF_DB_TRACE_RQ, qp->qp_num, wr,
			     bad_wr);

	/* Only a QP in the Error state has work to do before a message comes */
	if (rxf_ring_load(&rq->ring.header->flushing))
		rxf_ring_doorbell(qp);
	return err;
}

static int rxf_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr,
			     struct ibv_recv_wr **bad_wr)
{
	return rxf_post_recvs(srq->context, &to_rxf_srq(srq)->wq,
			      RXF_DB_TRACE_SRQ, to_rxf_srq(srq)->vsrq.srq_num,
			      wr, bad_wr);
}

const struct verbs_context_ops rxf_post_recv_ops = {
	.post_recv = rxf_post_recv,
	.post_srq_recv = rxf_post_srq_recv,
};
