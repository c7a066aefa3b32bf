// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Under the device's sanitizer, these stand before the provider's verbs, and
 * tell of what a NIC cannot see: posts of receives, polls, and who has called.
 * They decide nothing, and change no result.
 */

#include <config.h>

#include <hw/rdma/rxe-flush-witness.h>

#include "note.h"

#define RXF_TELL_WITNESS(call, ...) \
	(&RXF_WITNESS ? RXF_WITNESS.call(__VA_ARGS__) : (void)0)
#define RXF_STACK(context) \
	rxf_stack(context, __builtin_frame_address(0), \
		  __builtin_return_address(0))

/* The extended interfaces' own functions, which all objects have alike */
static struct ibv_qp_ex rxf_plain_qp;
static struct ibv_cq_ex rxf_plain_cq;

/* AddressSanitizer or Valgrind */
static bool rxf_has_checker;

void rxf_note(const struct rxf_user_note *note)
{
	DECLARE_COMMAND_BUFFER(cmd, UVERBS_OBJECT_DEVICE, RXF_METHOD_NOTE, 5);
	int saved = errno;

	if (note->about != RXF_ABOUT_PROCESS)
		fill_attr_in_obj(cmd, RXF_ATTR_OF(note->about), note->handle);
	fill_attr_in_uint64(cmd, RXF_ATTR_TYPE, note->type);
	fill_attr_in_uint64(cmd, RXF_ATTR_VALUE, note->value);
	if (note->length)
		fill_attr_in_uint64(cmd, RXF_ATTR_LENGTH, note->length);
	if (note->stack)
		fill_attr_in(cmd, RXF_ATTR_STACK, note->stack,
			     strlen(note->stack));
	execute_ioctl(note->context, cmd);
	errno = saved;
}

static void rxf_note_gap(struct ibv_context *context, enum rxf_gap gap)
{
	struct rxf_user_note note = { context, RXF_ABOUT_PROCESS,
				      .type = RXF_NOTE_GAP, .value = gap };

	rxf_note(&note);
}

static void rxf_note_cq(struct ibv_cq *cq, enum rxf_note_type type,
			uint64_t value)
{
	struct rxf_user_note note = { cq->context, RXF_ABOUT_CQ, cq->handle,
				      type, .value = value };

	rxf_note(&note);
}

static const char *rxf_stack(struct ibv_context *context, void *frame,
			     void *caller)
{
	const char *stack = &RXF_WITNESS ? RXF_WITNESS.stack(frame, caller) :
					   NULL;

	if (!stack && &RXF_WITNESS)
		rxf_note_gap(context, RXF_GAP_STACKS);
	return stack;
}

static struct rxf_user_note rxf_about_sq(struct ibv_qp *qp)
{
	return (struct rxf_user_note) { qp->context, RXF_ABOUT_SQ,
					.handle = qp->handle };
}

/*
 * The driver sees a send itself, so only a new stack needs a note. One in 256
 * repeats has one too, for a device that has migrated and forgotten it.
 */
static void rxf_note_caller(struct ibv_qp *qp, const char *stack)
{
	struct rxf_user_note note = rxf_about_sq(qp);
	struct rxf_wq *sq = &to_rxf_qp(qp)->sq;

	note.type = RXF_NOTE_CALLER;
	note.stack = stack;
	if (sq->stack != stack || !++sq->repeats)
		rxf_note(&note);
	sq->stack = stack;
}

static int rxf_end_noted_post(struct ibv_qp *ibqp, int err)
{
	struct rxf_user_note note = rxf_about_sq(ibqp);
	struct rxf_qp *qp = to_rxf_qp(ibqp);

	note.type = RXF_NOTE_FULL;
	note.value = qp->post.wr_id;
	if (qp->post.full)
		rxf_note(&note);
	pthread_mutex_unlock(&qp->sq.posting);
	rxf_preempt(ibqp->context, RXF_AFTER_POST_SEND);
	return err;
}

static bool rxf_has_sges(const struct ibv_send_wr *wr)
{
	return !(wr->send_flags & IBV_SEND_INLINE) &&
	       wr->opcode != IBV_WR_LOCAL_INV && wr->opcode != IBV_WR_BIND_MW;
}

static int rxf_noted_post_send(struct ibv_qp *qp, struct ibv_send_wr *first,
			       struct ibv_send_wr **bad_wr)
{
	const char *stack = RXF_STACK(qp->context);
	struct rxf_wq *sq = &to_rxf_qp(qp)->sq;
	struct ibv_send_wr *wr = first;
	uint32_t left;

	rxf_preempt(qp->context, RXF_BEFORE_POST_SEND);
	pthread_mutex_lock(&sq->posting);
	rxf_note_caller(qp, stack);
	for (left = sq->max_wr; wr && left; wr = wr->next, left--) {
		if (rxf_has_checker)
			rxf_inspect_target(rxf_about_sq(qp), sq, wr);
		if (rxf_has_sges(wr))
			rxf_inspect_post(rxf_about_sq(qp), sq, wr->sg_list,
					 wr->num_sge, rxf_fetches(wr->opcode));
	}
	return rxf_end_noted_post(qp, rxf_post_send_ops.post_send(qp, first,
								  bad_wr));
}

static void rxf_noted_wr_start(struct ibv_qp_ex *qp)
{
	rxf_preempt(qp->qp_base.context, RXF_BEFORE_POST_SEND);
	pthread_mutex_lock(&to_rxf_qp(&qp->qp_base)->sq.posting);
	rxf_plain_qp.wr_start(qp);
}

static void rxf_noted_wr_abort(struct ibv_qp_ex *qp)
{
	rxf_plain_qp.wr_abort(qp);
	pthread_mutex_unlock(&to_rxf_qp(&qp->qp_base)->sq.posting);
}

static int rxf_noted_wr_complete(struct ibv_qp_ex *ibqp)
{
	struct ibv_qp *qp = &ibqp->qp_base;

	rxf_note_caller(qp, RXF_STACK(qp->context));
	rxf_inspect_batch(rxf_about_sq(qp), to_rxf_qp(qp));
	return rxf_end_noted_post(qp, rxf_plain_qp.wr_complete(ibqp));
}

static void rxf_begin_receives(struct rxf_wq *wq, struct rxf_user_note note,
			       const struct ibv_recv_wr *wr)
{
	uint32_t left;

	rxf_preempt(note.context, RXF_BEFORE_POST_RECV);
	pthread_mutex_lock(&wq->posting);
	for (left = wq->max_wr; wr && left; wr = wr->next, left--)
		rxf_inspect_post(note, wq, wr->sg_list, wr->num_sge,
				 note.about == RXF_ABOUT_SRQ);
}

static int rxf_end_receives(struct rxf_wq *wq, struct rxf_user_note note,
			    int err, struct ibv_recv_wr **bad_wr)
{
	note.type = RXF_NOTE_POSTED;
	rxf_note(&note);
	if (err == ENOMEM) {
		note.type = RXF_NOTE_FULL;
		note.value = (*bad_wr)->wr_id;
		rxf_note(&note);
	}
	pthread_mutex_unlock(&wq->posting);
	rxf_preempt(note.context, RXF_AFTER_POST_RECV);
	return err;
}

static int rxf_noted_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr,
			       struct ibv_recv_wr **bad_wr)
{
	struct rxf_user_note note = { qp->context, RXF_ABOUT_RQ, qp->handle,
				      .stack = RXF_STACK(qp->context) };
	struct rxf_wq *rq = &to_rxf_qp(qp)->rq;

	rxf_begin_receives(rq, note, wr);
	return rxf_end_receives(rq, note,
				rxf_post_recv_ops.post_recv(qp, wr, bad_wr),
				bad_wr);
}

static int rxf_noted_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr,
				   struct ibv_recv_wr **bad_wr)
{
	struct rxf_user_note note = { srq->context, RXF_ABOUT_SRQ, srq->handle,
				      .stack = RXF_STACK(srq->context) };
	struct rxf_wq *wq = &to_rxf_srq(srq)->wq;

	rxf_begin_receives(wq, note, wr);
	return rxf_end_receives(wq, note,
				rxf_post_recv_ops.post_srq_recv(srq, wr, bad_wr),
				bad_wr);
}

/* Before the program can act on it, while its buffers must be as posted */
static int rxf_noted_poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wc)
{
	int count = rxf_poll_ops.poll_cq(cq, most, wc);

	if (count > 0)
		rxf_note_cq(cq, RXF_NOTE_POLLED, 0);
	return count;
}

static int rxf_note_one_more(struct ibv_cq_ex *cq, int err)
{
	if (!err)
		rxf_note_cq(ibv_cq_ex_to_cq(cq), RXF_NOTE_POLLED, 1);
	return err;
}

static int rxf_noted_start_poll(struct ibv_cq_ex *cq,
				struct ibv_poll_cq_attr *attr)
{
	return rxf_note_one_more(cq, rxf_plain_cq.start_poll(cq, attr));
}

static int rxf_noted_next_poll(struct ibv_cq_ex *cq)
{
	return rxf_note_one_more(cq, rxf_plain_cq.next_poll(cq));
}

static int rxf_noted_req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	RXF_TELL_WITNESS(arm, cq);
	return rxf_poll_ops.req_notify_cq(cq, solicited_only);
}

static struct ibv_qp *rxf_noted_create_qp_ex(struct ibv_context *context,
					     struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_qp *qp = rxf_qp_ops.create_qp_ex(context, attr);
	struct ibv_qp_ex *extended = qp ? &to_rxf_qp(qp)->vqp.qp_ex : NULL;

	if (qp && to_rxf_qp(qp)->vqp.comp_mask & VERBS_QP_EX) {
		rxf_plain_qp.wr_start = extended->wr_start;
		extended->wr_start = rxf_noted_wr_start;
		rxf_plain_qp.wr_complete = extended->wr_complete;
		extended->wr_complete = rxf_noted_wr_complete;
		rxf_plain_qp.wr_abort = extended->wr_abort;
		extended->wr_abort = rxf_noted_wr_abort;
	}
	return qp;
}

/* libibverbs fills in the channel only when we have returned */
static struct ibv_cq *rxf_adopt_cq(struct ibv_cq *cq,
				   struct ibv_comp_channel *channel)
{
	if (cq) {
		cq->channel = channel;
		to_rxf_cq(cq)->inspects = rxf_has_checker;
		rxf_note_cq(cq, RXF_NOTE_WITNESS, 0);
		RXF_TELL_WITNESS(add_cq, cq);
	}
	return cq;
}

static struct ibv_cq *rxf_noted_create_cq(struct ibv_context *context, int cqe,
					  struct ibv_comp_channel *channel,
					  int comp_vector)
{
	return rxf_adopt_cq(rxf_cq_ops.create_cq(context, cqe, channel,
						 comp_vector), channel);
}

static struct ibv_cq_ex *
rxf_noted_create_cq_ex(struct ibv_context *context,
		       struct ibv_cq_init_attr_ex *attr)
{
	struct ibv_cq_ex *cq = rxf_cq_ops.create_cq_ex(context, attr);

	if (rxf_adopt_cq(ibv_cq_ex_to_cq(cq), attr->channel)) {
		rxf_plain_cq.start_poll = cq->start_poll;
		cq->start_poll = rxf_noted_start_poll;
		rxf_plain_cq.next_poll = cq->next_poll;
		cq->next_poll = rxf_noted_next_poll;
	}
	return cq;
}

static int rxf_noted_destroy_cq(struct ibv_cq *cq)
{
	int err;

	RXF_TELL_WITNESS(remove_cq, cq);
	err = rxf_cq_ops.destroy_cq(cq);
	if (err)
		RXF_TELL_WITNESS(add_cq, cq);
	return err;
}

static struct ibv_mr *rxf_noted_reg_mr(struct ibv_pd *pd, void *addr,
				       size_t length, uint64_t iova, int access)
{
	struct ibv_mr *mr = rxf_mr_ops.reg_mr(pd, addr, length, iova, access);

	if (mr)
		RXF_TELL_WITNESS(add_region, mr, addr, length, iova, access);
	return mr;
}

/* The driver tells of the deregistration itself */
static void rxf_note_deregisterer(struct ibv_mr *mr, const char *stack)
{
	struct rxf_user_note note = { mr->context, RXF_ABOUT_REGION, mr->handle,
				      RXF_NOTE_UNMAPPING, .stack = stack };

	rxf_note(&note);
}

static int rxf_noted_rereg_mr(struct verbs_mr *vmr, int flags,
			      struct ibv_pd *pd, void *addr, size_t length,
			      int access)
{
	struct ibv_mr *mr = &vmr->ibv_mr;
	int err;

	rxf_note_deregisterer(mr, RXF_STACK(mr->context));
	err = rxf_mr_ops.rereg_mr(vmr, flags, pd, addr, length, access);
	if (!(flags & IBV_REREG_MR_CHANGE_ACCESS))
		access = vmr->access;
	if (!err && flags & IBV_REREG_MR_CHANGE_TRANSLATION) {
		RXF_TELL_WITNESS(remove_region, mr);
		RXF_TELL_WITNESS(add_region, mr, addr, length, (uintptr_t)addr,
				 access);
	}
	return err;
}

static int rxf_noted_dereg_mr(struct verbs_mr *vmr)
{
	struct ibv_mr *mr = &vmr->ibv_mr;
	int err;

	rxf_preempt(mr->context, RXF_BEFORE_DEREG_MR);
	rxf_note_deregisterer(mr, RXF_STACK(mr->context));
	err = ibv_cmd_dereg_mr(vmr);
	if (!err)
		RXF_TELL_WITNESS(remove_region, mr);
	rxf_preempt(mr->context, RXF_AFTER_DEREG_MR);
	return rxf_free_unless(err, vmr);
}

static const struct verbs_context_ops rxf_noted_ops = {
	.create_cq = rxf_noted_create_cq,
	.create_cq_ex = rxf_noted_create_cq_ex,
	.create_qp_ex = rxf_noted_create_qp_ex,
	.dereg_mr = rxf_noted_dereg_mr,
	.destroy_cq = rxf_noted_destroy_cq,
	.poll_cq = rxf_noted_poll_cq,
	.post_recv = rxf_noted_post_recv,
	.post_send = rxf_noted_post_send,
	.post_srq_recv = rxf_noted_post_srq_recv,
	.reg_mr = rxf_noted_reg_mr,
	.req_notify_cq = rxf_noted_req_notify_cq,
	.rereg_mr = rxf_noted_rereg_mr,
};

void rxf_start_notes(struct rxf_context *ctx)
{
	struct ibv_context *context = &ctx->vctx.context;

	verbs_set_ops(&ctx->vctx, &rxf_noted_ops);
	if (&RXF_WITNESS) {
		rxf_has_checker = RXF_WITNESS.has_checker();
		RXF_WITNESS.add_context(context, rxf_note);
	} else {
		rxf_note_gap(context, RXF_GAP_NO_WITNESS);
	}
}

void rxf_stop_notes(struct rxf_context *ctx)
{
	RXF_TELL_WITNESS(remove_context, &ctx->vctx.context);
}
