// SPDX-License-Identifier: GPL-2.0-or-later
/* Completion queues */

#include <config.h>

#include <time.h>

#include "rxe_flush.h"

#define RXF_WC_TIMESTAMPS	(IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | \
				 IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK)
#define RXF_WC_LIDS		(IBV_WC_EX_WITH_SLID | \
				 IBV_WC_EX_WITH_DLID_PATH_BITS)

/*
 * Removes a QP's completions. The others move towards the newest, since the
 * device may be adding more behind them.
 */
void rxf_cq_clean(struct rxf_cq *cq, uint32_t qpn)
{
	struct rxf_ring *ring = &cq->ring;
	uint32_t left, removed = 0;

	rxf_lock(&cq->lock);
	left = (rxf_ring_load(&ring->header->producer) - ring->index) &
	       ring->mask;
	while (left--) {
		struct rxf_cqe *cqe = rxf_ring_slot(ring, ring->index + left);

		if (le32toh(cqe->qpn) == qpn)
			removed++;
		else if (removed)
			memcpy(rxf_ring_slot(ring, ring->index + left + removed),
			       cqe, sizeof(*cqe));
	}
	ring->index += removed;
	rxf_ring_publish(ring, &ring->header->consumer);
	rxf_unlock(&cq->lock);
}

static int rxf_check_cq_attr(const struct rxf_context *ctx,
			     const struct ibv_cq_init_attr_ex *attr,
			     uint32_t flags)
{
	uint64_t wc_flags = IBV_WC_STANDARD_FLAGS;

	if (!check_comp_mask(attr->comp_mask, IBV_CQ_INIT_ATTR_MASK_FLAGS |
					      IBV_CQ_INIT_ATTR_MASK_PD) ||
	    !check_comp_mask(flags, IBV_CREATE_CQ_ATTR_SINGLE_THREADED |
				    IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN))
		return EINVAL;
	if (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD &&
	    !(attr->parent_domain && to_rxf_pd(attr->parent_domain)->inner))
		return EINVAL;

	if (rxf_has_cap(ctx, RXF_CAP_TIMESTAMPS))
		wc_flags |= RXF_WC_TIMESTAMPS;
	if (rxf_has_cap(ctx, RXF_CAP_NO_WC_LIDS))
		wc_flags &= ~RXF_WC_LIDS;
	return check_comp_mask(attr->wc_flags, wc_flags) ? 0 : EOPNOTSUPP;
}

static uint64_t rxf_wallclock_offset(const struct rxf_context *ctx)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec - rxf_read_clock(ctx);
}

static int rxf_create_kernel_cq(struct ibv_context *context, struct rxf_cq *cq,
				const struct ibv_cq_init_attr_ex *attr)
{
	struct ibv_create_cq_ex cmd = {};
	struct {
		struct ib_uverbs_ex_create_cq_resp ibv_resp;
		struct rxf_create_cq_resp drv;
	} resp = {};
	int err;

	err = ibv_cmd_create_cq_ex(context, attr, NULL, &cq->vcq, &cmd,
				   sizeof(cmd), &resp.ibv_resp, sizeof(resp),
				   0);
	if (err)
		return err;

	cq->number = resp.drv.cq_num;
	err = rxf_ring_map(&cq->ring, context, &resp.drv.ring);
	if (err)
		ibv_cmd_destroy_cq(&cq->vcq.cq);
	return err;
}

static struct ibv_cq_ex *rxf_create_cq_ex(struct ibv_context *context,
					  struct ibv_cq_init_attr_ex *attr)
{
	struct rxf_context *ctx = to_rxf_context(context);
	struct rxf_cq *cq = calloc(1, sizeof(*cq));
	uint32_t flags = 0;
	int err;

	if (!cq)
		return NULL;

	if (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS)
		flags = attr->flags;
	err = rxf_check_cq_attr(ctx, attr, flags) ?:
	      rxf_create_kernel_cq(context, cq, attr);
	if (err)
		return rxf_fail(cq, err);

	if (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD)
		cq->parent_domain = attr->parent_domain;
	if (attr->wc_flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK)
		cq->wallclock_offset = rxf_wallclock_offset(ctx);
	cq->ignores_overrun = flags & IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN;
	rxf_pd_get(cq->parent_domain);
	rxf_lock_init(&cq->lock, !(flags & IBV_CREATE_CQ_ATTR_SINGLE_THREADED));
	rxf_set_poll_ops(&cq->vcq.cq_ex, attr->wc_flags);
	return &cq->vcq.cq_ex;
}

static struct ibv_cq *rxf_create_cq(struct ibv_context *context, int cqe,
				    struct ibv_comp_channel *channel,
				    int comp_vector)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = cqe,
		.channel = channel,
		.comp_vector = comp_vector,
	};

	return ibv_cq_ex_to_cq(rxf_create_cq_ex(context, &attr));
}

static int rxf_resize_cq(struct ibv_cq *ibcq, int cqe)
{
	struct rxf_cq *cq = to_rxf_cq(ibcq);
	struct ibv_resize_cq cmd;
	struct {
		struct ib_uverbs_resize_cq_resp ibv_resp;
		struct rxf_create_cq_resp drv;
	} resp = {};
	int err;

	/* The device moves the completions to the start of the new ring */
	rxf_lock(&cq->lock);
	rxf_ring_publish(&cq->ring, &cq->ring.header->consumer);
	err = ibv_cmd_resize_cq(ibcq, cqe, &cmd, sizeof(cmd), &resp.ibv_resp,
				sizeof(resp)) ?:
	      rxf_ring_map(&cq->ring, ibcq->context, &resp.drv.ring);
	rxf_unlock(&cq->lock);
	return err;
}

static int rxf_modify_cq(struct ibv_cq *cq, struct ibv_modify_cq_attr *attr)
{
	struct ibv_modify_cq cmd = {};

	return ibv_cmd_modify_cq(cq, attr, &cmd, sizeof(cmd));
}

static int rxf_destroy_cq(struct ibv_cq *ibcq)
{
	struct rxf_cq *cq = to_rxf_cq(ibcq);
	int err;

	rxf_preempt(ibcq->context, RXF_BEFORE_DESTROY_CQ);
	err = ibv_cmd_destroy_cq(ibcq);
	if (err)
		return err;

	rxf_pd_put(cq->parent_domain);
	rxf_ring_unmap(&cq->ring);
	free(cq);
	return 0;
}

const struct verbs_context_ops rxf_cq_ops = {
	.create_cq = rxf_create_cq,
	.create_cq_ex = rxf_create_cq_ex,
	.destroy_cq = rxf_destroy_cq,
	.modify_cq = rxf_modify_cq,
	.resize_cq = rxf_resize_cq,
};
