/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * When a buffer is free before its completion has been polled
 */

#include "hw/rdma/sanitize/answer.h"

static bool is_finished(const SanRequest *request)
{
    return request->in_queue.list != &request->queue->waiting;
}

void san_answer_transmit(RoceQp *qp, RoceSend *send)
{
    SanMachine *machine = san_of(qp->obj.verbs)->machine;
    SanQp *shadow = san_qp(qp);
    SanRequest *request = g_queue_peek_nth(
        &shadow->sq.waiting, g_queue_link_index(&qp->sq.sends, &send->link));

    if (!request || request->tries++ || request->answered ||
        san_is_fetch(request)) {
        return;
    }
    /* The peer has just been sent these bytes, whatever they are later */
    if (request->refused) {
        san_check_buffer(request);
    }
    request->sent_at = ++machine->clock;
    san_move(&request->in_answer, &shadow->sent);
    san_move(&shadow->in_senders, &machine->senders);
}

/* While a try is unaccounted for, the peer may have taken that one */
void san_answer_refuse(RoceQp *qp)
{
    GList *link = san_qp(qp)->sq.waiting.head;
    SanRequest *request = link ? link->data : NULL;

    if (!request || !request->tries || --request->tries) {
        return;
    }
    do {
        request->tries = 0;
        if (!san_is_fetch(request)) {
            request->refused = true;
            request->answered &= !request->buffer.copy;
            san_move(&request->in_answer, NULL);
        }
        link = link->next;
        request = link ? link->data : NULL;
    } while (request && request->tries);
}

/* With no try left, the network has duplicated one and the peer took that */
void san_answer_finish(SanRequest *request)
{
    if (request->answered || (request->refused && !request->tries)) {
        san_request_disown(request);
    }
}

/* No peer knows that its response has landed, but by a later request */
static void free_fetches_before(SanQp *shadow, const SanRequest *later)
{
    SanRequest *fetch;

    while ((fetch = san_first(&shadow->fetches)) && fetch->time < later->time &&
           is_finished(fetch)) {
        san_check_buffer(fetch);
        san_request_disown(fetch);
    }
}

static void free_sent(SanQp *shadow, uint64_t time)
{
    SanRequest *request;

    while ((request = san_first(&shadow->sent)) && request->sent_at < time) {
        free_fetches_before(shadow, request);
        san_check_buffer(request);
        if (is_finished(request)) {
            san_request_disown(request);
        } else {
            /* Its copy stays, in case the peer turns out to have refused it */
            request->answered = true;
            san_move(&request->in_answer, NULL);
        }
    }
    if (!request) {
        san_move(&shadow->in_senders, NULL);
    }
}

/* Where a process is not known, it may be any */
static bool is_its_own(const SanQueue *sq, bool privileged, uint32_t pid)
{
    return sq->owner->privileged == privileged &&
           (sq->process.pid == pid || !sq->process.pid || !pid);
}

/* Processes that share a protection domain are one program */
static void learn(SanMachine *machine, const SanQueue *queue, uint32_t pid,
                  uint64_t time, const RoceQp *source)
{
    bool privileged = queue && queue->owner->privileged;
    GList *next;

    for (GList *link = machine->senders.head; link; link = next) {
        SanQp *shadow = link->data;

        next = link->next;
        if ((RoceQp *)shadow->sq.owner != source &&
            (is_its_own(&shadow->sq, privileged, pid) ||
             (queue && queue->domain == shadow->sq.domain))) {
            free_sent(shadow, time);
        }
    }
}

void san_answer(const SanQueue *queue, uint64_t time)
{
    learn(san_of_queue(queue)->machine, queue, queue->process.pid, time, NULL);
}

void san_answer_by_socket(Sanitizer *san, uint32_t pid)
{
    learn(san->machine, NULL, pid, UINT64_MAX, NULL);
}

/* In loopback, a program's own WRITE is no answer to itself */
void san_answer_by_write(RoceQp *qp)
{
    const RoceQp *peer = roce_object_find(qp->obj.verbs, ROCE_KIND_QP,
                                          qp->attr.dest_qpn);
    bool loops = peer && peer != qp && peer->attr.dest_qpn == qp->obj.handle;
    const SanQueue *queue = qp->srq ? san_srq(qp->srq) : &san_qp(qp)->sq;

    learn(san_of_queue(queue)->machine, queue, queue->process.pid, UINT64_MAX,
          loops ? peer : NULL);
}
