/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Requests on their way back to the program
 *
 * A program knows that a request is done when it has polled its completion, or
 * a later one's. It also knows when the peer has answered: hardware may yet
 * read the buffer for a retry, but the peer will drop that as a duplicate.
 */

#include "hw/rdma/sanitize/memory.h"
#include "hw/rdma/sanitize/post.h"
#include "hw/rdma/sanitize/progress.h"
#include "hw/rdma/sanitize/wakeup.h"

void san_fetch(RoceQp *qp, bool receive)
{
    SanQueue *queue = receive ? san_receive_queue(qp) : &san_qp(qp)->sq;
    SanRequest *request;

    if (queue->waiting.length <= (receive ? 0 : qp->sq.sends.length)) {
        san_post_scan(queue);
    }
    request = san_first(&queue->waiting);
    if (receive && request) {
        request->qp = qp;
        san_move(&request->in_queue, &san_qp(qp)->taken);
    }
}

/* What the NIC is working on, if it is in the books */
static SanRequest *current(RoceQp *qp, bool receive)
{
    SanQp *books = san_qp(qp);
    SanRequest *request = san_last(&books->taken);

    if (receive) {
        return request && !request->in_cq.list ? request : NULL;
    }
    if (!books->sq.waiting.length) {
        san_post_scan(&books->sq);
    }
    return san_first(&books->sq.waiting);
}

void san_fill(RoceQp *qp, bool receive)
{
    Sanitizer *san = san_of(qp->obj.verbs);
    SanRequest *request = current(qp, receive);

    if (!request || request->filled) {
        return;
    }
    request->filled = true;
    if (request->lost_key) {
        san_report(&san->findings, SAN_DEREGISTERED, san_subject(request),
                   "a message came for this receive after key 0x%x was "
                   "deregistered", request->lost_key);
    }
    if (receive) {
        san_memory_check_local(request);
    }
    san_check_buffer(request);
    san_buffer_drop(&san->buffers, &request->buffer);
}

void san_finish(RoceQp *qp, bool receive, bool signaled)
{
    Sanitizer *san = san_of(qp->obj.verbs);
    SanRequest *request = current(qp, receive);

    if (!request) {
        return;
    }
    if (receive) {
        request->time = ++san->clock;
    } else {
        san_move(&request->in_queue, &san_qp(qp)->finished);
    }
    if (signaled) {
        san_move(&request->in_cq, &san_qp(qp)->unwritten);
    }
    /* On hardware the data could still be on its way, over what is written */
    if (request->filled && request->in_domain.list) {
        san_buffer_watch(&san->buffers, &request->buffer,
                         &request->queue->credit);
    } else if (receive) {
        san_request_release(request);
    }
}

static void give_back(SanRequest *request)
{
    san_check_buffer(request);
    san_request_release(request);
}

/* An XRC target takes the answers to all that its SRQ's program has sent */
void san_answered(RoceQp *qp)
{
    GQueue *owned = qp->xrcd ? &san_srq(qp->srq)->domain->sends
                             : &san_qp(qp)->owned;

    while (owned->length) {
        give_back(san_first(owned));
    }
}

/* The answer may come on another QP than the question went */
static void retire_receive(SanRequest *receive)
{
    GQueue *sends = receive->qp->xrcd ? &receive->queue->domain->sends
                                      : &san_qp(receive->qp)->sq.domain->sends;

    while (sends->length && san_first(sends)->time < receive->time) {
        give_back(san_first(sends));
    }
    give_back(receive);
    san_request_free(receive);
}

static void retire_sends(SanRequest *signaled)
{
    GQueue *finished = &san_qp(signaled->qp)->finished;
    bool last;

    do {
        SanRequest *request = san_first(finished);

        last = request == signaled;
        give_back(request);
        san_request_free(request);
    } while (!last);
}

static void retire(SanCq *books, int64_t polled)
{
    SanRequest *request;

    while ((request = san_first(&books->unpolled)) &&
           request->completion <= polled) {
        (request->kind ? retire_sends : retire_receive)(request);
    }
}

static void check_room(SanCq *books, RoceQp *qp, const SanRequest *request)
{
    RoceCq *cq = books->cq;
    uint32_t depth = books->depth ?: roce_ring_mask(&cq->ring);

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
    SanCq *books = san_cq(cq);

    /* One that was held back may be for a request that has been forgotten */
    if (request && cq != cq_of(request)) {
        request = NULL;
    }
    check_room(books, qp, request);
    books->written++;
    san_wakeup_completed(books, urgent);
    if (request) {
        request->completion = books->written;
        san_move(&request->in_cq, &books->unpolled);
    }
    if (!books->witnessed) {
        retire(books, books->written);
    }
}

void san_polled(RoceCq *cq, uint32_t thread, bool one_more)
{
    SanCq *books = san_cq(cq);

    books->witnessed = true;
    books->polled = MAX(books->polled, books->written - san_cq_entries(cq));
    books->polled = MIN(books->polled + one_more, books->written);
    retire(books, books->polled);
    san_wakeup_polled(books, thread);
}
