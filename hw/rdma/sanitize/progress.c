/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Requests on their way back to the program
 *
 * A program knows that a request is done when it has polled its completion, or
 * a later one's. Only then are its slot and its key free.
 */

#include "hw/rdma/sanitize/answer.h"
#include "hw/rdma/sanitize/memory.h"
#include "hw/rdma/sanitize/post.h"
#include "hw/rdma/sanitize/progress.h"
#include "hw/rdma/sanitize/wakeup.h"

/* A queue that we did not see being made has come with a migration */
static void report_blind_spots(const SanQueue *queue, RoceQp *qp, RoceCq *cq)
{
    if (qp->obj.privileged) {
        /* Its management datagrams are no work of the user's */
        if (qp->type != RXF_QPT_GSI) {
            san_gap(queue, SAN_GAP_KERNEL);
        }
    } else if (!queue->depth) {
        san_gap(queue, SAN_GAP_MIGRATED);
    } else if (!san_cq(cq)->witnessed && san_cq(cq)->depth) {
        san_gap(queue, SAN_GAP_PROVIDER);
    }
}

void san_fetch(RoceQp *qp, bool receive)
{
    SanQueue *queue = receive ? san_receive_queue(qp) : &san_qp(qp)->sq;
    SanRequest *request;

    report_blind_spots(queue, qp,
                       !receive ? qp->send_cq : qp->recv_cq ?: qp->srq->cq);
    if (queue->waiting.length <= (receive ? 0 : qp->sq.sends.length)) {
        san_post_scan(queue);
    }
    request = san_first(&queue->waiting);
    if (receive && request) {
        request->qp = qp;
        san_move(&request->in_queue, &san_qp(qp)->taken);
    }
}

/* What the NIC is working on, if it has a shadow */
static SanRequest *current(RoceQp *qp, bool receive)
{
    SanQp *shadow = san_qp(qp);
    SanRequest *request = san_last(&shadow->taken);

    if (receive) {
        return request && !request->in_cq.list ? request : NULL;
    }
    if (!shadow->sq.waiting.length) {
        san_post_scan(&shadow->sq);
    }
    return san_first(&shadow->sq.waiting);
}

static void begin_filling(SanRequest *request)
{
    if (request->kind) {
        san_answer_by_response(request);
    } else {
        san_memory_check_arrival(request);
    }
    /* Only what changes after its message is a mistake */
    if (request->repeated) {
        san_check_buffer(request);
        san_buffer_drop(&san_of_queue(request->queue)->buffers,
                        &request->buffer);
    }
    request->filled = true;
}

/* On hardware the data could be on its way until the poll, so the copy stays */
void san_fill(RoceQp *qp, bool receive, uint64_t offset, uint64_t len)
{
    SanRequest *request = current(qp, receive);

    if (request) {
        san_memory_check_poison(request, offset + len);
        if (!request->filled) {
            begin_filling(request);
        }
        san_check_part(request, offset, offset + len);
        request->filled_to = MAX(request->filled_to, offset + len);
    }
    san_log_aim(&san_of(qp->obj.verbs)->machine->log,
                request ? &request->buffer : NULL, offset, len);
}

void san_finish(RoceQp *qp, bool receive, bool signaled)
{
    SanRequest *request = current(qp, receive);

    /* A WRITE's data needs no poll, and none is seen for an unknown receive */
    if (receive && !(request && request->filled)) {
        san_answer_deliver(qp, san_responder_psn(qp));
    }
    if (!request) {
        return;
    }
    if (receive) {
        request->known_at = ++san_of(qp->obj.verbs)->machine->clock;
        request->psn = san_responder_psn(qp);
        if (request->filled) {
            san_answer_land(qp, request);
        }
    } else {
        san_move(&request->in_queue, &san_qp(qp)->finished);
        san_answer_finish(request);
    }
    if (signaled) {
        san_move(&request->in_cq, &san_qp(qp)->unwritten);
    }
    if (request->filled && request->owner != SAN_OWNER_PROGRAM) {
        san_check_part(request, request->filled_to, UINT64_MAX);
        if (!request->buffer.copy) {
            san_snapshot_buffer(request);
        }
    } else if (receive) {
        san_request_release(request);
    }
}

static void retire_receive(SanRequest *receive)
{
    san_answer_by_poll(receive);
    san_check_buffer(receive);
    san_request_free(receive);
}

static void retire_sends(SanRequest *signaled)
{
    GQueue *finished = &san_qp(signaled->qp)->finished;
    bool last;

    do {
        SanRequest *request = san_first(finished);

        last = request == signaled;
        if (request->filled) {
            san_answer_by_poll(request);
        }
        san_check_buffer(request);
        san_request_free(request);
    } while (!last);
}

static void retire(SanCq *shadow, int64_t polled)
{
    SanRequest *request;

    while ((request = san_first(&shadow->unpolled)) &&
           request->completion <= polled) {
        (request->kind ? retire_sends : retire_receive)(request);
    }
}

static void check_room(SanCq *shadow, RoceQp *qp, const SanRequest *request)
{
    RoceCq *cq = shadow->cq;
    uint32_t depth = shadow->depth ?: roce_ring_mask(&cq->ring);

    if (!cq->failed && !(cq->flags & RXF_CQ_IGNORE_OVERRUN) &&
        san_cq_entries(cq) >= depth) {
        san_report(&san_of(cq->obj.verbs)->findings, SAN_CQ_OVERRUN,
                   request ? san_subject(request)
                           : (SanSubject) { .process = san_qp(qp)->sq.process,
                                            .qpn = qp->obj.handle },
                   "a completion came to CQ 0x%x, whose %u entries were all "
                   "waiting to be polled", cq->obj.handle, depth);
    }
}

static RoceCq *cq_of(const SanRequest *request)
{
    return request->kind ? request->qp->send_cq :
           request->qp->recv_cq ?: ((RoceSrq *)request->queue->owner)->cq;
}

/*
 * The consumer index cannot stand in for a witness: an extended CQ shows the
 * program its entries before it moves that.
 */
void san_complete(RoceQp *qp, RoceCq *cq, bool urgent)
{
    SanRequest *request = san_first(&san_qp(qp)->unwritten);
    SanCq *shadow = san_cq(cq);

    /* One that was held back may be for a request that has been forgotten */
    if (request && cq != cq_of(request)) {
        request = NULL;
    }
    check_room(shadow, qp, request);
    shadow->written++;
    san_wakeup_completed(shadow, urgent, !request || !request->kind ||
                                        san_is_fetch(request));
    if (request) {
        request->completion = shadow->written;
        san_move(&request->in_cq, &shadow->unpolled);
        /* Its event tells of it too */
        if (!request->kind && roce_cq_notifies(cq, urgent)) {
            san_answer_deliver(qp, request->psn);
        }
    }
    if (!shadow->witnessed) {
        retire(shadow, shadow->written);
    }
}

void san_polled(RoceCq *cq, uint32_t thread, bool one_more)
{
    SanCq *shadow = san_cq(cq);

    shadow->witnessed = true;
    shadow->polled = MAX(shadow->polled, shadow->written - san_cq_entries(cq));
    shadow->polled = MIN(shadow->polled + one_more, shadow->written);
    retire(shadow, shadow->polled);
    san_wakeup_polled(shadow, thread);
}

static void judge(SanRequest *request)
{
    if (request->kind || request->filled) {
        san_check_buffer(request);
    } else {
        san_memory_check_unused(request);
    }
}

static void judge_all(const GQueue *list)
{
    for (GList *link = list->head; link; link = link->next) {
        judge(link->data);
    }
}

/* Programs go on to free the buffers without polling, and come to no harm */
void san_give_up(RoceQp *qp, bool receives_too)
{
    SanQp *shadow = san_qp(qp);

    judge_all(&shadow->finished);
    judge_all(&shadow->sq.waiting);
    san_forget_sends(qp);
    if (receives_too) {
        /* Those that have completed may still be polled, unseen */
        if (shadow->taken.length) {
            san_answer_deliver(qp, roce_psn_sub(san_responder_psn(qp), 1));
        }
        judge_all(&shadow->taken);
        judge_all(&shadow->rq.waiting);
        san_forget_receives(qp);
    }
}

static void judge_users(const GQueue *list, const RoceKey *key)
{
    for (GList *link = list->head; link; link = link->next) {
        SanRequest *request = link->data;

        if (request->buffer.copy && san_uses(request, roce_key_value(key))) {
            judge(request);
            san_buffer_drop(&san_of(key->obj.verbs)->buffers, &request->buffer);
        }
    }
}

/* When a process exits, its regions may go before its QPs */
void san_lose_pages(RoceKey *key)
{
    SanDomain *domain = san_domain(key);

    if (domain) {
        judge_users(&domain->sends, key);
        judge_users(&domain->receives, key);
    }
}
