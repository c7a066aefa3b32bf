// SPDX-License-Identifier: GPL-2.0-or-later
/* Shared receive queues */

#include <config.h>

#include "rxe_flush.h"

/* Its requests complete in any order, so a slot is free once it is fetched */
static int rxf_map_srq(struct rxf_srq *srq, const struct rxf_mmap_info *info)
{
	struct rxf_wq *wq = &srq->wq;
	int err = rxf_ring_map(&wq->ring, srq->vsrq.srq.context, info);

	if (err)
		return err;

	wq->ring.index = rxf_ring_load(&wq->ring.header->producer);
	wq->tail = &wq->ring.header->consumer;
	return 0;
}

static struct ibv_srq *rxf_create_srq_ex(struct ibv_context *context,
					 struct ibv_srq_init_attr_ex *attr)
{
	struct ibv_create_xsrq cmd = {};
	struct {
		struct ib_uverbs_create_srq_resp ibv_resp;
		struct rxf_create_srq_resp drv;
	} resp = {};
	struct rxf_srq *srq = calloc(1, sizeof(*srq));
	int err;

	if (!srq)
		return NULL;

	err = ibv_cmd_create_srq_ex(context, &srq->vsrq, attr, &cmd,
				    sizeof(cmd), &resp.ibv_resp, sizeof(resp));
	if (err)
		return rxf_fail(srq, err);

	err = rxf_map_srq(srq, &resp.drv.ring);
	if (err) {
		ibv_cmd_destroy_srq(&srq->vsrq.srq);
		return rxf_fail(srq, err);
	}

	srq->vsrq.srq.pd = attr->pd;
	srq->vsrq.srq.srq_context = attr->srq_context;
	srq->vsrq.srq_num = resp.drv.srq_num;
	srq->wq.max_wr = attr->attr.max_wr;
	srq->wq.max_sge = attr->attr.max_sge;
	rxf_pd_get(attr->pd);
	rxf_lock_init(&srq->wq.lock, rxf_pd_needs_locks(attr->pd));
	return &srq->vsrq.srq;
}

static struct ibv_srq *rxf_create_srq(struct ibv_pd *pd,
				      struct ibv_srq_init_attr *attr)
{
	struct ibv_srq_init_attr_ex attr_ex = {
		.srq_context = attr->srq_context,
		.attr = attr->attr,
		.comp_mask = IBV_SRQ_INIT_ATTR_PD,
		.pd = pd,
	};
	struct ibv_srq *srq = rxf_create_srq_ex(pd->context, &attr_ex);

	if (srq)
		attr->attr = attr_ex.attr;
	return srq;
}

static int rxf_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
	struct ibv_query_srq cmd;

	return ibv_cmd_query_srq(srq, attr, &cmd, sizeof(cmd));
}

/* The device has moved the requests to a new ring */
static int rxf_follow_resize(struct rxf_srq *srq,
			     const struct rxf_mmap_info *info)
{
	struct ibv_srq_attr granted;
	int err;

	err = rxf_map_srq(srq, info) ?: rxf_query_srq(&srq->vsrq.srq, &granted);
	if (!err)
		srq->wq.max_wr = granted.max_wr;
	return err;
}

static int rxf_modify_srq(struct ibv_srq *ibsrq, struct ibv_srq_attr *attr,
			  int attr_mask)
{
	struct rxf_srq *srq = to_rxf_srq(ibsrq);
	struct rxf_mmap_info info = {};
	struct {
		struct ibv_modify_srq ibv_cmd;
		struct rxf_modify_srq_req drv;
	} cmd = { .drv.mmap_info_addr = (uintptr_t)&info };
	int err;

	if (!(attr_mask & IBV_SRQ_MAX_WR))
		return ibv_cmd_modify_srq(ibsrq, attr, attr_mask, &cmd.ibv_cmd,
					  sizeof(cmd));

	rxf_lock(&srq->wq.lock);
	err = ibv_cmd_modify_srq(ibsrq, attr, attr_mask, &cmd.ibv_cmd,
				 sizeof(cmd)) ?: rxf_follow_resize(srq, &info);
	rxf_unlock(&srq->wq.lock);
	return err;
}

static int rxf_get_srq_num(struct ibv_srq *srq, uint32_t *srq_num)
{
	*srq_num = to_rxf_srq(srq)->vsrq.srq_num;
	return 0;
}

static int rxf_destroy_srq(struct ibv_srq *ibsrq)
{
	struct rxf_srq *srq = to_rxf_srq(ibsrq);
	int err = ibv_cmd_destroy_srq(ibsrq);

	if (err)
		return err;

	rxf_pd_put(ibsrq->pd);
	rxf_ring_unmap(&srq->wq.ring);
	free(srq);
	return 0;
}

const struct verbs_context_ops rxf_srq_ops = {
	.create_srq = rxf_create_srq,
	.create_srq_ex = rxf_create_srq_ex,
	.destroy_srq = rxf_destroy_srq,
	.get_srq_num = rxf_get_srq_num,
	.modify_srq = rxf_modify_srq,
	.query_srq = rxf_query_srq,
};
