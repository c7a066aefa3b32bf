// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Showing the witness the memory of each request. It brings in on-demand pages,
 * looks for what AddressSanitizer or Valgrind forbids, and tells Valgrind which
 * bytes the NIC has written.
 */

#include <config.h>

#include "note.h"

static struct ibv_sge rxf_load_sge(const struct rxf_sge *sge)
{
	return (struct ibv_sge) { le64toh(sge->addr), le32toh(sge->length),
				  le32toh(sge->lkey) };
}

/* @note says which queue or CQ the SGE is for */
static bool rxf_note_poison(struct rxf_user_note note, const struct ibv_sge *sge,
			    bool is_remote)
{
	note.type = RXF_NOTE_POISONED;
	note.value = RXF_WITNESS.find_poison(is_remote ? NULL : note.context, sge);
	if (note.value)
		rxf_note(&note);
	return note.value;
}

void rxf_inspect_post(struct rxf_user_note queue, const struct rxf_wq *wq,
		      const struct ibv_sge *sges, uint32_t count, bool define)
{
	bool poisoned = false;

	if (!&RXF_WITNESS || count > wq->max_sge)
		return;

	for (; count; count--, sges++) {
		RXF_WITNESS.prefetch(queue.context, sges);
		poisoned = poisoned || rxf_note_poison(queue, sges, false);
		if (define)
			RXF_WITNESS.define(queue.context, sges);
	}
}

static void rxf_inspect_remote(struct rxf_user_note queue, uint32_t opcode,
			       struct ibv_sge rdma, uint32_t atomic_key)
{
	if (rxf_fetches(opcode) && opcode != IBV_WR_RDMA_READ)
		rdma.lkey = atomic_key;
	if (rxf_fetches(opcode) || opcode <= IBV_WR_RDMA_WRITE_WITH_IMM)
		rxf_note_poison(queue, &rdma, true);
}

void rxf_inspect_target(struct rxf_user_note queue, const struct rxf_wq *sq,
			const struct ibv_send_wr *wr)
{
	struct ibv_sge rdma = { wr->wr.rdma.remote_addr, 0, wr->wr.rdma.rkey };
	int i;

	for (i = 0; (uint32_t)wr->num_sge <= sq->max_sge && i < wr->num_sge; i++)
		rdma.length += wr->sg_list[i].length;
	rxf_inspect_remote(queue, wr->opcode, rdma, wr->wr.atomic.rkey);
}

void rxf_inspect_batch(struct rxf_user_note queue, struct rxf_qp *qp)
{
	uint32_t i, j;

	for (i = 0; !qp->post.err && i < qp->post.count; i++) {
		const struct rxf_send_wqe *wqe = rxf_wq_slot(&qp->sq, i);
		const struct rxf_sge *sges = (const void *)(wqe + 1);
		uint32_t opcode = le32toh(wqe->opcode);
		struct ibv_sge rdma = { le64toh(wqe->rdma.addr), 0,
					le32toh(wqe->rdma.rkey) };

		for (j = 0; j < le32toh(wqe->num_sge); j++) {
			struct ibv_sge sge = rxf_load_sge(&sges[j]);

			rdma.length += sge.length;
			rxf_inspect_post(queue, &qp->sq, &sge, 1,
					 rxf_fetches(opcode));
		}
		if (&RXF_WITNESS)
			rxf_inspect_remote(queue, opcode, rdma,
					   le32toh(wqe->atomic.rkey));
	}
}

/* The first @length bytes of a slot's SGEs */
static void rxf_inspect_done(struct rxf_cq *cq, const struct rxf_wq *wq,
			     const struct rxf_sge *sges, __le32 num_sge,
			     uint64_t length, bool define)
{
	struct rxf_user_note note = { cq->vcq.cq.context, RXF_ABOUT_CQ,
				      .handle = cq->vcq.cq.handle };
	uint32_t count = min(le32toh(num_sge), wq->max_sge);

	for (; count && length; count--, sges++) {
		struct ibv_sge sge = rxf_load_sge(sges);

		sge.length = min_t(uint64_t, sge.length, length);
		length -= sge.length;
		rxf_note_poison(note, &sge, false);
		if (define)
			RXF_WITNESS.define(note.context, &sge);
	}
}

/* A slot that is stale does no harm, since the device has the last word */
static void rxf_inspect_sends(struct rxf_cq *cq, struct rxf_wq *sq)
{
	while ((le16toh(cq->cqe.consumer) - sq->inspected) & sq->ring.mask) {
		const struct rxf_send_wqe *wqe = rxf_ring_slot(&sq->ring,
							       sq->inspected++);

		rxf_inspect_done(cq, sq, (const void *)(wqe + 1), wqe->num_sge,
				 UINT64_MAX, false);
	}
}

/* An SRQ's completion does not name its slot, so that is a guess */
static void rxf_inspect_receive(struct rxf_cq *cq, const struct rxf_wq *wq,
				uint32_t consumer, bool is_srq)
{
	uint32_t age;

	for (age = 1; age <= wq->ring.mask; age++) {
		const struct rxf_recv_wqe *wqe = rxf_ring_slot(&wq->ring,
							       consumer - age);

		if (wqe->wr_id == cq->cqe.wr_id) {
			rxf_inspect_done(cq, wq, (const void *)(wqe + 1),
					 wqe->num_sge,
					 le32toh(cq->cqe.byte_len), !is_srq);
			return;
		}
	}
}

void rxf_inspect_completion(struct rxf_cq *cq)
{
	struct rxf_context *ctx = to_rxf_context(cq->vcq.cq.context);
	const struct rxf_cqe *cqe = &cq->cqe;
	struct rxf_qp *qp = rxf_qp_table_find(&ctx->qps, le32toh(cqe->qpn));
	const struct rxf_wq *srq;

	if (!qp || cqe->status)
		return;

	if (cqe->queue == RXF_CQE_SQ) {
		rxf_inspect_sends(cq, &qp->sq);
	} else if (le32toh(cqe->opcode) != RXF_WC_RECV) {
		return;
	} else if (cqe->queue == RXF_CQE_RQ) {
		rxf_inspect_receive(cq, &qp->rq, le16toh(cqe->consumer), false);
	} else if (qp->vqp.qp.srq) {
		srq = &to_rxf_srq(qp->vqp.qp.srq)->wq;
		rxf_inspect_receive(cq, srq, rxf_ring_load(srq->tail), true);
	}
}
