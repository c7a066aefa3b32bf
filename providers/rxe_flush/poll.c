// SPDX-License-Identifier: GPL-2.0-or-later
/* Polling and arming. Both poll interfaces go through rxf_next_cqe(). */

#include <config.h>

#include "rxe_flush.h"

/* As on hardware, a request keeps its slot until its completion is polled */
static void rxf_free_slots(struct rxf_cq *cq, const struct rxf_cqe *cqe)
{
	struct rxf_qp *qp;
	struct rxf_wq *wq;

	if (cqe->queue != RXF_CQE_SQ && cqe->queue != RXF_CQE_RQ)
		return;
	qp = rxf_qp_table_find(&to_rxf_context(cq->vcq.cq.context)->qps,
			       le32toh(cqe->qpn));
	if (!qp)
		return;

	wq = cqe->queue == RXF_CQE_SQ ? &qp->sq : &qp->rq;
	rxf_ring_store(&wq->polled, le16toh(cqe->consumer));
}

/* Gives the device back the entries that have been taken */
static void rxf_release_cqes(struct rxf_cq *cq)
{
	rxf_ring_publish(&cq->ring, &cq->ring.header->consumer);
}

/*
 * Takes the oldest completion, if there is one. It is copied, since a program
 * may clean or resize a CQ that has no lock in the middle of a poll.
 */
static bool rxf_next_cqe(struct rxf_cq *cq, bool release)
{
	struct rxf_ring *ring = &cq->ring;

	if (rxf_ring_load(&ring->header->producer) == (ring->index & ring->mask))
		return false;

	memcpy(&cq->cqe, rxf_ring_slot(ring, ring->index++), sizeof(cq->cqe));
	/* First, or another thread's post could find the CQ still full */
	if (release)
		rxf_release_cqes(cq);
	if (unlikely(cq->inspects))
		rxf_inspect_completion(cq);
	rxf_free_slots(cq, &cq->cqe);
	return true;
}

static void rxf_finish_poll(struct rxf_cq *cq, bool found)
{
	struct rxf_context *ctx = to_rxf_context(cq->vcq.cq.context);

	rxf_unlock(&cq->lock);
	if (found)
		rxf_thread_progressed();
	else
		rxf_thread_found_nothing(ctx);
	if (unlikely(ctx->seeded))
		rxf_seeded_polled(ctx, found);
}

/* One field holds either, and only the key is in the CPU's byte order */
static __be32 rxf_imm_or_key(const struct rxf_cqe *cqe)
{
	if (le32toh(cqe->flags) & RXF_WC_WITH_INV)
		return (__force __be32)le32toh(cqe->invalidated_key);
	return cqe->imm;
}

/* RoCE has no LIDs. Like every field, they are all ones after an error. */
static uint16_t rxf_unused_field(const struct rxf_cqe *cqe)
{
	return cqe->status ? UINT16_MAX : 0;
}

static void rxf_fill_wc(struct ibv_wc *wc, const struct rxf_cqe *cqe)
{
	wc->wr_id = le64toh(cqe->wr_id);
	wc->status = le32toh(cqe->status);
	wc->opcode = le32toh(cqe->opcode);
	wc->vendor_err = le32toh(cqe->vendor_err);
	wc->byte_len = le32toh(cqe->byte_len);
	wc->imm_data = rxf_imm_or_key(cqe);
	wc->qp_num = le32toh(cqe->qpn);
	wc->src_qp = le32toh(cqe->src_qpn);
	wc->wc_flags = le32toh(cqe->flags);
	wc->pkey_index = rxf_unused_field(cqe);
	wc->slid = rxf_unused_field(cqe);
	wc->sl = cqe->sl;
	wc->dlid_path_bits = (uint8_t)rxf_unused_field(cqe);
}

static int rxf_poll_cq(struct ibv_cq *ibcq, int num_entries, struct ibv_wc *wc)
{
	struct rxf_cq *cq = to_rxf_cq(ibcq);
	int count;

	rxf_lock(&cq->lock);
	if (unlikely(cq->ring.sites) && num_entries > 0)
		num_entries = rxf_trace_poll(cq, num_entries);
	for (count = 0; count < num_entries && rxf_next_cqe(cq, true); count++)
		rxf_fill_wc(&wc[count], &cq->cqe);
	rxf_finish_poll(cq, count);
	return count;
}

static struct rxf_cq *ex_to_rxf_cq(struct ibv_cq_ex *cq)
{
	return container_of(cq, struct rxf_cq, vcq.cq_ex);
}

/* As on mlx5, the entry that the program is reading still fills the CQ */
static int rxf_next_poll(struct ibv_cq_ex *ibcq)
{
	struct rxf_cq *cq = ex_to_rxf_cq(ibcq);

	rxf_release_cqes(cq);
	if ((unlikely(cq->ring.sites) && !rxf_trace_poll(cq, 1)) ||
	    !rxf_next_cqe(cq, false))
		return ENOENT;

	ibcq->wr_id = le64toh(cq->cqe.wr_id);
	ibcq->status = le32toh(cq->cqe.status);
	return 0;
}

static int rxf_start_poll(struct ibv_cq_ex *ibcq, struct ibv_poll_cq_attr *attr)
{
	struct rxf_cq *cq = ex_to_rxf_cq(ibcq);
	int err;

	if (attr->comp_mask)
		return EINVAL;

	rxf_lock(&cq->lock);
	err = rxf_next_poll(ibcq);
	if (err)
		rxf_finish_poll(cq, false);
	return err;
}

static void rxf_end_poll(struct ibv_cq_ex *ibcq)
{
	struct rxf_cq *cq = ex_to_rxf_cq(ibcq);

	rxf_release_cqes(cq);
	rxf_finish_poll(cq, true);
}

#define RXF_DEFINE_READ(type, name, value)				\
static type rxf_read_##name(struct ibv_cq_ex *cq)			\
{									\
	const struct rxf_cqe *cqe = &ex_to_rxf_cq(cq)->cqe;		\
									\
	return (value);							\
}

RXF_DEFINE_READ(enum ibv_wc_opcode, opcode, le32toh(cqe->opcode))
RXF_DEFINE_READ(uint32_t, vendor_err, le32toh(cqe->vendor_err))
RXF_DEFINE_READ(unsigned int, wc_flags, le32toh(cqe->flags))
RXF_DEFINE_READ(uint32_t, byte_len, le32toh(cqe->byte_len))
RXF_DEFINE_READ(__be32, imm_data, rxf_imm_or_key(cqe))
RXF_DEFINE_READ(uint32_t, qp_num, le32toh(cqe->qpn))
RXF_DEFINE_READ(uint32_t, src_qp, le32toh(cqe->src_qpn))
RXF_DEFINE_READ(uint32_t, slid, rxf_unused_field(cqe))
RXF_DEFINE_READ(uint8_t, sl, cqe->sl)
RXF_DEFINE_READ(uint8_t, dlid_path_bits, (uint8_t)rxf_unused_field(cqe))
RXF_DEFINE_READ(uint64_t, completion_ts, le64toh(cqe->timestamp))
RXF_DEFINE_READ(uint64_t, completion_wallclock_ns,
		le64toh(cqe->timestamp) + ex_to_rxf_cq(cq)->wallclock_offset)

/* As with mlx5, a field that the program did not ask for cannot be read */
void rxf_set_poll_ops(struct ibv_cq_ex *cq, uint64_t wc_flags)
{
	cq->start_poll = rxf_start_poll;
	cq->next_poll = rxf_next_poll;
	cq->end_poll = rxf_end_poll;
	cq->read_opcode = rxf_read_opcode;
	cq->read_vendor_err = rxf_read_vendor_err;
	cq->read_wc_flags = rxf_read_wc_flags;
	if (wc_flags & IBV_WC_EX_WITH_BYTE_LEN)
		cq->read_byte_len = rxf_read_byte_len;
	if (wc_flags & IBV_WC_EX_WITH_IMM)
		cq->read_imm_data = rxf_read_imm_data;
	if (wc_flags & IBV_WC_EX_WITH_QP_NUM)
		cq->read_qp_num = rxf_read_qp_num;
	if (wc_flags & IBV_WC_EX_WITH_SRC_QP)
		cq->read_src_qp = rxf_read_src_qp;
	if (wc_flags & IBV_WC_EX_WITH_SLID)
		cq->read_slid = rxf_read_slid;
	if (wc_flags & IBV_WC_EX_WITH_SL)
		cq->read_sl = rxf_read_sl;
	if (wc_flags & IBV_WC_EX_WITH_DLID_PATH_BITS)
		cq->read_dlid_path_bits = rxf_read_dlid_path_bits;
	if (wc_flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP)
		cq->read_completion_ts = rxf_read_completion_ts;
	if (wc_flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK)
		cq->read_completion_wallclock_ns =
			rxf_read_completion_wallclock_ns;
}

static int rxf_req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	struct rxf_context *ctx = to_rxf_context(cq->context);

	rxf_preempt(cq->context, RXF_BEFORE_ARM);
	rxf_thread_progressed();
	if (ctx->info.flags & RXF_CONTEXT_SYSTEM_CALLS)
		return ibv_cmd_req_notify_cq(cq, solicited_only);

	mmio_write32(ctx->doorbells + (solicited_only ? RXF_DB_CQ_ARM_SOLICITED :
							RXF_DB_CQ_ARM),
		     to_rxf_cq(cq)->number);
	/* Either the device sees the arming, or the next poll sees the CQE */
	atomic_thread_fence(memory_order_seq_cst);
	rxf_preempt(cq->context, RXF_AFTER_ARM);
	return 0;
}

const struct verbs_context_ops rxf_poll_ops = {
	.poll_cq = rxf_poll_cq,
	.req_notify_cq = rxf_req_notify_cq,
};
