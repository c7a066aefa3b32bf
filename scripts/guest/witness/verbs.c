/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Posts and polls. Programs reach the provider's functions through pointers in
 * its objects, which are replaced with ours.
 */

#include <errno.h>

#include "witness.h"

#define CALLERS 64

/* Only one provider's devices take notes, so these are the same for all */
static struct {
    struct ibv_context_ops ops;
    typeof(((struct verbs_context *)0)->create_qp_ex) create_qp_ex;
    typeof(((struct verbs_context *)0)->create_cq_ex) create_cq_ex;
    typeof(((struct ibv_qp_ex *)0)->wr_complete) wr_complete;
    typeof(((struct ibv_cq_ex *)0)->start_poll) start_poll;
    typeof(((struct ibv_cq_ex *)0)->next_poll) next_poll;
} provider;

/*
 * The driver sees a send itself, so only a new stack needs a note. One in 256
 * repeats has one too, for a device that has migrated and forgotten it.
 */
static void note_caller(struct ibv_qp *qp, const char *stack)
{
    static struct {
        _Atomic uintptr_t digest;
        _Atomic uint8_t repeats;
    } last[CALLERS];
    typeof(*last) *it = &last[qp->qp_num % CALLERS];
    uintptr_t digest = (uintptr_t)stack * 0x9e3779b97f4a7c15 +
                       ((uintptr_t)qp << 24) + qp->qp_num;

    if (it->digest != digest || !++it->repeats) {
        it->digest = digest;
        note(qp->context, RXF_ABOUT_SQ, qp->handle, RXF_NOTE_CALLER, 0, stack);
    }
}

/* Our own provider tells of it itself, and has ENOMEM for other causes too */
static void note_full_sq(struct ibv_qp *qp, uint64_t wr_id)
{
    if (!is_own_provider(qp->context)) {
        note(qp->context, RXF_ABOUT_SQ, qp->handle, RXF_NOTE_FULL, wr_id, NULL);
    }
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr,
                     struct ibv_send_wr **bad)
{
    int result;

    note_caller(qp, STACK());
    result = provider.ops.post_send(qp, wr, bad);
    if (result == ENOMEM && *bad) {
        note_full_sq(qp, (*bad)->wr_id);
    }
    return result;
}

static int wr_complete(struct ibv_qp_ex *extended)
{
    struct ibv_qp *qp = &extended->qp_base;
    uint64_t wr_id = extended->wr_id;
    int result;

    note_caller(qp, STACK());
    result = provider.wr_complete(extended);
    if (result == ENOSPC) {
        note_full_sq(qp, wr_id);
    }
    return result;
}

static int note_receives(struct ibv_context *context, enum rxf_note_about about,
                         uint32_t handle, const char *stack, int result,
                         struct ibv_recv_wr **bad)
{
    note(context, about, handle, RXF_NOTE_POSTED, 0, stack);
    if (result == ENOMEM) {
        note(context, about, handle, RXF_NOTE_FULL, (*bad)->wr_id, stack);
    }
    return result;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr,
                     struct ibv_recv_wr **bad)
{
    const char *stack = STACK();

    return note_receives(qp->context, RXF_ABOUT_RQ, qp->handle, stack,
                         provider.ops.post_recv(qp, wr, bad), bad);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr,
                         struct ibv_recv_wr **bad)
{
    const char *stack = STACK();

    return note_receives(srq->context, RXF_ABOUT_SRQ, srq->handle, stack,
                         provider.ops.post_srq_recv(srq, wr, bad), bad);
}

/* Before the program can act on it, while its buffers must be as posted */
static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wc)
{
    int count = provider.ops.poll_cq(cq, most, wc);

    if (count > 0) {
        note(cq->context, RXF_ABOUT_CQ, cq->handle, RXF_NOTE_POLLED, 0, NULL);
    }
    return count;
}

static int note_one_more(struct ibv_cq_ex *cq, int result)
{
    if (!result) {
        note(cq->context, RXF_ABOUT_CQ, cq->handle, RXF_NOTE_POLLED, 1, NULL);
    }
    return result;
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
    return note_one_more(cq, provider.start_poll(cq, attr));
}

static int next_poll(struct ibv_cq_ex *cq)
{
    return note_one_more(cq, provider.next_poll(cq));
}

/* Keeps the provider's function in @saved, and puts ours in its place */
#define REPLACE(saved, object, name) \
    ((saved).name = (object)->name, (object)->name = name)

static struct ibv_qp *create_qp_ex(struct ibv_context *context,
                                   struct ibv_qp_init_attr_ex *attr)
{
    struct ibv_qp *qp = provider.create_qp_ex(context, attr);

    if (qp && attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) {
        REPLACE(provider, (struct ibv_qp_ex *)qp, wr_complete);
    }
    return qp;
}

static struct ibv_cq *adopt(struct ibv_cq *cq)
{
    if (cq && cq->context->ops.poll_cq == poll_cq) {
        note(cq->context, RXF_ABOUT_CQ, cq->handle, RXF_NOTE_WITNESS, 0, NULL);
        watch_cq(cq);
    }
    return cq;
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context,
                                      struct ibv_cq_init_attr_ex *attr)
{
    struct ibv_cq_ex *cq = provider.create_cq_ex(context, attr);

    if (cq) {
        REPLACE(provider, cq, start_poll);
        REPLACE(provider, cq, next_poll);
        adopt(ibv_cq_ex_to_cq(cq));
    }
    return cq;
}

INTERPOSED struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe,
                                        void *cq_context,
                                        struct ibv_comp_channel *channel,
                                        int comp_vector)
{
    return adopt(REAL(ibv_create_cq, find_verb)(context, cqe, cq_context,
                                                channel, comp_vector));
}

INTERPOSED struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context = REAL(ibv_open_device, find_verb)(device);

    if (context && context->ops.poll_cq != poll_cq && takes_notes(context)) {
        REPLACE(provider.ops, &context->ops, post_send);
        REPLACE(provider.ops, &context->ops, post_recv);
        REPLACE(provider.ops, &context->ops, post_srq_recv);
        REPLACE(provider.ops, &context->ops, poll_cq);
        REPLACE(provider, verbs_get_ctx(context), create_qp_ex);
        REPLACE(provider, verbs_get_ctx(context), create_cq_ex);
    }
    return context;
}

/* AddressSanitizer would not start behind a library that is preloaded */
INTERPOSED const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
