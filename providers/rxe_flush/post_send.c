// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Posting sends. ibv_post_send() is written in terms of the extended
 * interface's builders and setters, and every post ends in rxf_submit().
 *
 * What mlx5 refuses at the post is refused here, with its error number. All
 * else is left to the device, and so to an error completion.
 */

#include <config.h>

#include "rxe_flush.h"

#define RXF_SEND_FLAGS	(RXF_SEND_FENCE | RXF_SEND_SIGNALED | \
			 RXF_SEND_SOLICITED)
#define RXF_MAX_WINDOW	(1ULL << 31)	/* a ConnectX's */

static struct rxf_qp *ex_to_rxf_qp(struct ibv_qp_ex *qp)
{
	return to_rxf_qp(&qp->qp_base);
}

/* With no requests, this command has the driver ring, and tell the sanitizer */
static int rxf_ring_by_system_call(struct ibv_qp *qp)
{
	struct ibv_send_wr *bad_wr;

	return ibv_cmd_post_send(qp, NULL, &bad_wr);
}

void rxf_ring_doorbell(struct ibv_qp *qp)
{
	struct rxf_context *ctx = to_rxf_context(qp->context);

	/* The request is in the ring, so a refused call must not strand it */
	if (ctx->info.flags & (RXF_CONTEXT_SYSTEM_CALLS | RXF_CONTEXT_NOTES) &&
	    (!rxf_ring_by_system_call(qp) || !ctx->doorbells))
		return;

	/* Either the device sees the producer index, or we see it is not busy */
	atomic_thread_fence(memory_order_seq_cst);
	if (!rxf_ring_load(&to_rxf_qp(qp)->sq.ring.header->busy))
		mmio_write32(ctx->doorbells + RXF_DB_QP, qp->qp_num);
}

/* The first error stands, and the rest of the post builds nothing */
static void rxf_refuse(struct rxf_qp *qp, int err)
{
	qp->post.err = qp->post.err ?: err;
	qp->post.wqe = NULL;
}

static void rxf_wr_start(struct ibv_qp_ex *ibqp)
{
	struct rxf_qp *qp = ex_to_rxf_qp(ibqp);

	rxf_preempt_post(ibqp->qp_base.context, RXF_BEFORE_POST_SEND);
	rxf_lock(&qp->sq.lock);
	qp->post = (struct rxf_post) {};
	if (ibqp->qp_base.state < IBV_QPS_RTS || !qp->sq.ring.header)
		rxf_refuse(qp, EINVAL);
}

/* Gives the device the first @count requests, and ends the post */
static int rxf_submit(struct rxf_qp *qp, uint32_t count)
{
	struct ibv_qp *ibqp = &qp->vqp.qp;
	int err = qp->post.err;

	if (unlikely(qp->sq.ring.sites) && count)
		rxf_trace_sends(qp, count);
	if (count)
		rxf_wq_push(&qp->sq, count);
	rxf_unlock(&qp->sq.lock);

	if (count) {
		rxf_thread_progressed();
		rxf_ring_doorbell(ibqp);
		rxf_preempt_post(ibqp->context, RXF_AFTER_POST_SEND);
	}
	return err;
}

static int rxf_wr_complete(struct ibv_qp_ex *ibqp)
{
	struct rxf_qp *qp = ex_to_rxf_qp(ibqp);

	return rxf_submit(qp, qp->post.err ? 0 : qp->post.count);
}

static void rxf_wr_abort(struct ibv_qp_ex *ibqp)
{
	rxf_unlock(&ex_to_rxf_qp(ibqp)->sq.lock);
}

/* Begins a request, or returns NULL if the post has failed */
static struct rxf_send_wqe *rxf_begin(struct ibv_qp_ex *ibqp, uint32_t opcode)
{
	struct rxf_qp *qp = ex_to_rxf_qp(ibqp);
	const struct ibv_send_wr *wr = qp->post.wr;
	uint32_t flags = wr ? wr->send_flags : ibqp->wr_flags;
	uint64_t wr_id = wr ? wr->wr_id : ibqp->wr_id;
	struct rxf_send_wqe *wqe;

	if (qp->post.err)
		return NULL;

	if (rxf_wq_fails(&qp->sq, ibqp->qp_base.context)) {
		rxf_refuse(qp, ENOMEM);
		return NULL;
	}

	wqe = rxf_wq_slot(&qp->sq, qp->post.count);
	if (!wqe) {
		qp->post.full = true;
		qp->post.wr_id = wr_id;
		rxf_refuse(qp, ENOMEM);
		return NULL;
	}

	wqe->wr_id = htole64(wr_id);
	wqe->opcode = htole32(opcode);
	wqe->flags = htole32(flags & RXF_SEND_FLAGS);
	/* A setter that the program leaves out must not repeat an old request */
	wqe->xrc_srq = 0;
	wqe->ud.ah = 0;
	wqe->length = 0;
	wqe->num_sge = 0;
	if (unlikely(qp->sq.ring.sites))
		wqe->site = rxf_trace_send_site(qp);
	qp->post.wqe = wqe;
	qp->post.count++;
	return wqe;
}

static struct rxf_send_wqe *rxf_begin_rdma(struct ibv_qp_ex *qp,
					   uint32_t opcode, uint32_t rkey,
					   uint64_t remote_addr)
{
	struct rxf_send_wqe *wqe = rxf_begin(qp, opcode);

	if (wqe) {
		wqe->rdma.addr = htole64(remote_addr);
		wqe->rdma.rkey = htole32(rkey);
	}
	return wqe;
}

static void rxf_begin_invalidate(struct ibv_qp_ex *qp, uint32_t opcode,
				 uint32_t rkey)
{
	struct rxf_send_wqe *wqe = rxf_begin(qp, opcode);

	if (wqe)
		wqe->invalidate_key = htole32(rkey);
}

static void rxf_begin_atomic(struct ibv_qp_ex *qp, uint32_t opcode,
			     uint32_t rkey, uint64_t remote_addr,
			     uint64_t compare_add, uint64_t swap)
{
	struct rxf_send_wqe *wqe = rxf_begin(qp, opcode);

	if (wqe) {
		wqe->atomic.addr = htole64(remote_addr);
		wqe->atomic.compare_add = htole64(compare_add);
		wqe->atomic.swap = htole64(swap);
		wqe->atomic.rkey = htole32(rkey);
	}
}

static void rxf_wr_send(struct ibv_qp_ex *qp)
{
	rxf_begin(qp, RXF_WR_SEND);
}

static void rxf_wr_send_imm(struct ibv_qp_ex *qp, __be32 imm)
{
	struct rxf_send_wqe *wqe = rxf_begin(qp, RXF_WR_SEND_IMM);

	if (wqe)
		wqe->imm = imm;
}

static void rxf_wr_send_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
	rxf_begin_invalidate(qp, RXF_WR_SEND_INV, rkey);
}

static void rxf_wr_local_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
	rxf_begin_invalidate(qp, RXF_WR_LOCAL_INV, rkey);
}

static void rxf_wr_rdma_read(struct ibv_qp_ex *qp, uint32_t rkey,
			     uint64_t remote_addr)
{
	rxf_begin_rdma(qp, RXF_WR_READ, rkey, remote_addr);
}

static void rxf_wr_rdma_write(struct ibv_qp_ex *qp, uint32_t rkey,
			      uint64_t remote_addr)
{
	rxf_begin_rdma(qp, RXF_WR_WRITE, rkey, remote_addr);
}

static void rxf_wr_rdma_write_imm(struct ibv_qp_ex *qp, uint32_t rkey,
				  uint64_t remote_addr, __be32 imm)
{
	struct rxf_send_wqe *wqe = rxf_begin_rdma(qp, RXF_WR_WRITE_IMM, rkey,
						  remote_addr);

	if (wqe)
		wqe->imm = imm;
}

static void rxf_wr_atomic_cmp_swp(struct ibv_qp_ex *qp, uint32_t rkey,
				  uint64_t remote_addr, uint64_t compare,
				  uint64_t swap)
{
	rxf_begin_atomic(qp, RXF_WR_COMPARE_SWAP, rkey, remote_addr, compare,
			 swap);
}

static void rxf_wr_atomic_fetch_add(struct ibv_qp_ex *qp, uint32_t rkey,
				    uint64_t remote_addr, uint64_t add)
{
	rxf_begin_atomic(qp, RXF_WR_FETCH_ADD, rkey, remote_addr, add, 0);
}

static void rxf_wr_atomic_write(struct ibv_qp_ex *qp, uint32_t rkey,
				uint64_t remote_addr, const void *value)
{
	struct rxf_send_wqe *wqe = rxf_begin_rdma(qp, RXF_WR_ATOMIC_WRITE, rkey,
						  remote_addr);

	if (wqe)
		memcpy(wqe + 1, value, sizeof(uint64_t));
}

#if RXF_HAVE_FLUSH
static void rxf_wr_flush(struct ibv_qp_ex *qp, uint32_t rkey,
			 uint64_t remote_addr, size_t length, uint8_t placement,
			 uint8_t level)
{
	struct rxf_send_wqe *wqe;

	/* The wire has 32 bits for it, and flushing less would lose data */
	if (length > UINT32_MAX && level != IBV_FLUSH_MR)
		rxf_refuse(ex_to_rxf_qp(qp), EINVAL);

	wqe = rxf_begin(qp, RXF_WR_FLUSH);
	if (wqe) {
		wqe->flush.addr = htole64(remote_addr);
		wqe->flush.rkey = htole32(rkey);
		wqe->flush.placement = placement;
		wqe->flush.level = level;
		wqe->length = htole32(length);
	}
}
#endif

static void rxf_wr_bind_mw(struct ibv_qp_ex *qp, struct ibv_mw *mw,
			   uint32_t rkey, const struct ibv_mw_bind_info *info)
{
	struct rxf_send_wqe *wqe;

	if (info->length > RXF_MAX_WINDOW)
		rxf_refuse(ex_to_rxf_qp(qp), EOPNOTSUPP);

	wqe = rxf_begin(qp, RXF_WR_BIND_MW);
	if (wqe) {
		wqe->bind.addr = htole64(info->addr);
		wqe->bind.length = htole64(info->length);
		wqe->bind.mr_lkey = htole32(info->mr ? info->mr->lkey : 0);
		wqe->bind.old_rkey = htole32(mw->rkey);
		wqe->bind.new_rkey = htole32(rkey);
		wqe->bind.access = htole32(info->mw_access_flags);
	}
}

static void rxf_wr_set_ud_addr(struct ibv_qp_ex *ibqp, struct ibv_ah *ah,
			       uint32_t remote_qpn, uint32_t remote_qkey)
{
	struct rxf_qp *qp = ex_to_rxf_qp(ibqp);

	if (!ah)
		rxf_refuse(qp, EINVAL);
	if (!qp->post.wqe)
		return;

	qp->post.wqe->ud.ah = htole32(to_rxf_ah(ah)->number);
	qp->post.wqe->ud.qpn = htole32(remote_qpn);
	qp->post.wqe->ud.qkey = htole32(remote_qkey);
}

static void rxf_wr_set_xrc_srqn(struct ibv_qp_ex *qp, uint32_t remote_srqn)
{
	struct rxf_send_wqe *wqe = ex_to_rxf_qp(qp)->post.wqe;

	if (wqe)
		wqe->xrc_srq = htole32(remote_srqn);
}

static void rxf_wr_set_sge_list(struct ibv_qp_ex *ibqp, size_t num_sge,
				const struct ibv_sge *sg_list)
{
	struct rxf_qp *qp = ex_to_rxf_qp(ibqp);
	struct rxf_send_wqe *wqe = qp->post.wqe;

	if (num_sge > qp->sq.max_sge)
		rxf_refuse(qp, ENOMEM);
	else if (wqe)
		wqe->num_sge = rxf_copy_sges((void *)(wqe + 1), sg_list,
					     num_sge);
}

static void rxf_wr_set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t addr,
			   uint32_t length)
{
	struct rxf_send_wqe *wqe = ex_to_rxf_qp(qp)->post.wqe;
	struct ibv_sge sge = { .addr = addr, .length = length, .lkey = lkey };

	/* Every slot has room for one */
	if (wqe)
		wqe->num_sge = rxf_copy_sges((void *)(wqe + 1), &sge, 1);
}

/* Adds to any inline data that the request has */
static void rxf_wr_set_inline_data(struct ibv_qp_ex *ibqp, void *addr,
				   size_t length)
{
	struct rxf_qp *qp = ex_to_rxf_qp(ibqp);
	struct rxf_send_wqe *wqe = qp->post.wqe;
	uint32_t before;

	if (!wqe || !length)
		return;

	before = le32toh(wqe->length);
	if (before > qp->max_inline || length > qp->max_inline - before) {
		rxf_refuse(qp, ENOMEM);
		return;
	}
	memcpy((char *)(wqe + 1) + before, addr, length);
	wqe->length = htole32(before + length);
	wqe->flags |= htole32(RXF_SEND_INLINE);
}

static void rxf_wr_set_inline_data_list(struct ibv_qp_ex *qp, size_t num_buf,
					const struct ibv_data_buf *bufs)
{
	size_t i;

	for (i = 0; i < num_buf; i++)
		rxf_wr_set_inline_data(qp, bufs[i].addr, bufs[i].length);
}

/* librpma takes wr_flush and wr_atomic_write for signs that the QP has them */
void rxf_set_send_ops(struct ibv_qp_ex *qp, uint64_t asked)
{
	qp->wr_start = rxf_wr_start;
	qp->wr_complete = rxf_wr_complete;
	qp->wr_abort = rxf_wr_abort;
	qp->wr_atomic_cmp_swp = rxf_wr_atomic_cmp_swp;
	qp->wr_atomic_fetch_add = rxf_wr_atomic_fetch_add;
#if RXF_HAVE_ATOMIC_WRITE
	if (asked & IBV_QP_EX_WITH_ATOMIC_WRITE)
		qp->wr_atomic_write = rxf_wr_atomic_write;
#endif
	qp->wr_bind_mw = rxf_wr_bind_mw;
#if RXF_HAVE_FLUSH
	if (asked & IBV_QP_EX_WITH_FLUSH)
		qp->wr_flush = rxf_wr_flush;
#endif
	qp->wr_local_inv = rxf_wr_local_inv;
	qp->wr_rdma_read = rxf_wr_rdma_read;
	qp->wr_rdma_write = rxf_wr_rdma_write;
	qp->wr_rdma_write_imm = rxf_wr_rdma_write_imm;
	qp->wr_send = rxf_wr_send;
	qp->wr_send_imm = rxf_wr_send_imm;
	qp->wr_send_inv = rxf_wr_send_inv;
	qp->wr_set_inline_data = rxf_wr_set_inline_data;
	qp->wr_set_inline_data_list = rxf_wr_set_inline_data_list;
	qp->wr_set_sge = rxf_wr_set_sge;
	qp->wr_set_sge_list = rxf_wr_set_sge_list;
	qp->wr_set_ud_addr = rxf_wr_set_ud_addr;
	qp->wr_set_xrc_srqn = rxf_wr_set_xrc_srqn;
}

/* Returns whether the request takes its SGEs as data */
static bool rxf_build_operation(struct ibv_qp_ex *qp,
				const struct ibv_send_wr *wr)
{
	uint32_t opcode = wr->opcode;

	switch (opcode) {
	case RXF_WR_SEND:
	case IBV_WR_TSO:
	case IBV_WR_DRIVER1:
		rxf_begin(qp, opcode);
		return true;
	case RXF_WR_SEND_IMM:
		rxf_wr_send_imm(qp, wr->imm_data);
		return true;
	case RXF_WR_SEND_INV:
		rxf_wr_send_inv(qp, wr->invalidate_rkey);
		return true;
	case RXF_WR_READ:
	case RXF_WR_WRITE:
		rxf_begin_rdma(qp, opcode, wr->wr.rdma.rkey,
			       wr->wr.rdma.remote_addr);
		return true;
	case RXF_WR_WRITE_IMM:
		rxf_wr_rdma_write_imm(qp, wr->wr.rdma.rkey,
				      wr->wr.rdma.remote_addr, wr->imm_data);
		return true;
	case RXF_WR_COMPARE_SWAP:
	case RXF_WR_FETCH_ADD:
		if (rxf_has_cap(to_rxf_context(qp->qp_base.context),
				RXF_CAP_NO_ATOMICS))
			rxf_refuse(ex_to_rxf_qp(qp), EOPNOTSUPP);
		rxf_begin_atomic(qp, opcode, wr->wr.atomic.rkey,
				 wr->wr.atomic.remote_addr,
				 wr->wr.atomic.compare_add, wr->wr.atomic.swap);
		return true;
	case RXF_WR_LOCAL_INV:
		rxf_wr_local_inv(qp, wr->invalidate_rkey);
		return false;
	case RXF_WR_BIND_MW:
		rxf_wr_bind_mw(qp, wr->bind_mw.mw, wr->bind_mw.rkey,
			       &wr->bind_mw.bind_info);
		return false;
	case RXF_WR_ATOMIC_WRITE:
		if (wr->num_sge != 1 || wr->sg_list->length != sizeof(uint64_t))
			break;
		rxf_wr_atomic_write(qp, wr->wr.rdma.rkey,
				    wr->wr.rdma.remote_addr,
				    (void *)(uintptr_t)wr->sg_list->addr);
		return false;
	}

	/* That includes FLUSH, for which ibv_send_wr has no placement type */
	rxf_refuse(ex_to_rxf_qp(qp), EINVAL);
	return false;
}

static void rxf_build_send(struct rxf_qp *qp, const struct ibv_send_wr *wr)
{
	struct ibv_qp_ex *ibqp = &qp->vqp.qp_ex;
	enum ibv_qp_type type = ibqp->qp_base.qp_type;
	int i;

	qp->post.wr = wr;
	if (!rxf_build_operation(ibqp, wr))
		return;

	if (!(wr->send_flags & IBV_SEND_INLINE))
		rxf_wr_set_sge_list(ibqp, wr->num_sge, wr->sg_list);
	else if ((uint32_t)wr->num_sge > qp->sq.max_sge)
		rxf_refuse(qp, ENOMEM);
	else
		for (i = 0; i < wr->num_sge; i++)
			rxf_wr_set_inline_data(ibqp, (void *)(uintptr_t)
					       wr->sg_list[i].addr,
					       wr->sg_list[i].length);

	/* For other opcodes, wr.ud holds something else */
	if (type == IBV_QPT_UD && (wr->opcode == IBV_WR_SEND ||
				   wr->opcode == IBV_WR_SEND_WITH_IMM))
		rxf_wr_set_ud_addr(ibqp, wr->wr.ud.ah, wr->wr.ud.remote_qpn,
				   wr->wr.ud.remote_qkey);
}

static int rxf_post_send(struct ibv_qp *ibqp, struct ibv_send_wr *wr,
			 struct ibv_send_wr **bad_wr)
{
	struct rxf_qp *qp = to_rxf_qp(ibqp);
	uint32_t count = 0;

	rxf_wr_start(&qp->vqp.qp_ex);
	for (; wr; wr = wr->next, count++) {
		rxf_build_send(qp, wr);
		if (qp->post.err)
			break;
		if (ibqp->qp_type == IBV_QPT_XRC_SEND)
			rxf_wr_set_xrc_srqn(&qp->vqp.qp_ex,
					    wr->qp_type.xrc.remote_srqn);
	}
	if (qp->post.err)
		*bad_wr = wr;
	return rxf_submit(qp, count);
}

static int rxf_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw,
		       struct ibv_mw_bind *bind)
{
	struct ibv_mr *mr = bind->bind_info.mr;
	struct ibv_send_wr *bad_wr, wr = {
		.wr_id = bind->wr_id,
		.opcode = IBV_WR_BIND_MW,
		.send_flags = bind->send_flags,
		.bind_mw = {
			.mw = mw,
			.rkey = ibv_inc_rkey(mw->rkey),
			.bind_info = bind->bind_info,
		},
	};
	int err;

	if (bind->bind_info.mw_access_flags & IBV_ACCESS_ZERO_BASED ||
	    (mr && verbs_get_mr(mr)->access & IBV_ACCESS_ZERO_BASED))
		return EINVAL;
	if (mr && verbs_get_mr(mr)->mr_type != IBV_MR_TYPE_MR)
		return EOPNOTSUPP;

	/* Through the context, where note.c sees the post */
	err = ibv_post_send(qp, &wr, &bad_wr);
	if (!err)
		mw->rkey = wr.bind_mw.rkey;
	return err;
}

const struct verbs_context_ops rxf_post_send_ops = {
	.bind_mw = rxf_bind_mw,
	.post_send = rxf_post_send,
};
