/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Recording requests
 *
 * Our provider leaves a note before it gives the device a post. Any other post
 * is recorded when the NIC takes it from its ring, and has no thread.
 */

#include "hw/rdma/base/status.h"
#include "hw/rdma/timeline/requests.h"

#define RECEIVE "RECV"

/* A ring, and whose it is */
typedef struct Queue {
    RoceObject *owner;
    const RoceRing *ring;
    TimelineRing *books;
    bool is_receive;
} Queue;

static Queue send_queue(RoceQp *qp)
{
    return (Queue) { &qp->obj, &qp->sq.ring, &timeline_books(&qp->obj)->ring,
                     false };
}

static Queue own_receive_queue(RoceQp *qp)
{
    return (Queue) { &qp->obj, &qp->rq.ring,
                     &timeline_books(&qp->obj)->receives, true };
}

static Queue shared_queue(RoceSrq *srq)
{
    return (Queue) { &srq->obj, &srq->ring, &timeline_books(&srq->obj)->ring,
                     true };
}

static Queue completion_queue(RoceCq *cq)
{
    return (Queue) { &cq->obj, &cq->ring, &timeline_books(&cq->obj)->ring,
                     false };
}

static TimelineLink *slot_of(TimelineRecorder *recorder, Queue queue,
                             uint32_t index)
{
    return timeline_slot(recorder, queue.books, queue.ring, index);
}

static TimelineLink take_slot(TimelineRecorder *recorder, Queue queue,
                              uint32_t index)
{
    TimelineLink *slot = slot_of(recorder, queue, index);
    TimelineLink link = slot ? *slot : 0;

    if (slot) {
        *slot = 0;
    }
    return link;
}

/* Of the send that has @older fetched ones before it */
static uint32_t send_index(const RoceQp *qp, uint32_t older)
{
    return qp->sq.ring.index + qp->sq.unreported + older;
}

static const char *describe_send(RoceQp *qp, const RoceSlot *slot,
                                 TimelineRecord *record)
{
    g_autofree RoceSend *send = roce_send_new(qp, slot);
    const struct rxf_send_wqe *wqe = &send->wqe;
    uint32_t flags = le32toh(wqe->flags);
    RoceOp op = send->kind->op;
    RxfError ignored;

    roce_send_decode(qp, send, &ignored);
    record->flags = (flags & RXF_SEND_FENCE ? TIMELINE_FENCE : 0) |
                    (flags & RXF_SEND_INLINE ? TIMELINE_INLINE : 0) |
                    (flags & RXF_SEND_SIGNALED || qp->signal_all
                     ? TIMELINE_SIGNALED : 0) |
                    (op > ROCE_OP_SEND ? TIMELINE_REMOTE : 0);
    record->request.wr_id = le64toh(wqe->wr_id);
    record->request.length = op == ROCE_OP_FLUSH ? le32toh(wqe->length)
                                                 : send->length;
    record->request.addr = le64toh(wqe->rdma.addr);
    record->request.key = le32toh(op == ROCE_OP_FLUSH ? wqe->flush.rkey :
                                  send->kind->response == ROCE_OP_ATOMIC_ACK
                                  ? wqe->atomic.rkey : wqe->rdma.rkey);
    return send->kind->name;
}

static const char *describe_receive(Queue queue, const RoceSlot *slot,
                                    TimelineRecord *record)
{
    size_t room = roce_ring_slot_size(queue.ring) - sizeof(slot->receive);
    RoceSgl sgl = {
        .sge = (const void *)(slot->bytes + sizeof(slot->receive)),
        .count = MIN(le32toh(slot->receive.num_sge),
                     room / sizeof(struct rxf_sge)),
    };

    record->flags = queue.owner->kind == ROCE_KIND_SRQ ? TIMELINE_SRQ : 0;
    record->request.wr_id = le64toh(slot->receive.wr_id);
    record->request.length = MIN(roce_sgl_length(&sgl), UINT32_MAX);
    return RECEIVE;
}

static void record_post(TimelineRecorder *recorder, Queue queue, uint32_t index,
                        TimelineThread thread)
{
    TimelineRecord record = { .type = TIMELINE_POST, .qpn = queue.owner->handle,
                              .request.thread = thread };
    TimelineLink link, *kept = slot_of(recorder, queue, index);
    const char *name;
    uint32_t site;
    RoceSlot slot;

    /* With nowhere to keep it, it would be recorded again when it is taken */
    if ((thread.tid && !kept) ||
        !roce_ring_read_slot(queue.ring, index, &slot)) {
        return;
    }
    name = queue.is_receive
           ? describe_receive(queue, &slot, &record)
           : describe_send((RoceQp *)queue.owner, &slot, &record);
    site = le32toh(queue.is_receive ? slot.receive.site : slot.send.site);
    if (thread.tid && queue.books->sites && site < RXF_TRACE_SITES) {
        record.request.stack = queue.books->sites[site];
    }
    link = timeline_record(recorder, name, &record);
    if (kept) {
        *kept = link;
    }
}

void timeline_fetch(RxfRecorder *hooks, RoceQp *qp, bool receive)
{
    TimelineRecorder *recorder = timeline_of(hooks);
    Queue queue = !receive ? send_queue(qp) :
                  qp->srq ? shared_queue(qp->srq) : own_receive_queue(qp);
    uint32_t index = receive ? queue.ring->index
                             : send_index(qp, qp->sq.sends.length);
    TimelineLink *post = slot_of(recorder, queue, index);

    if (!post || !*post) {
        record_post(recorder, queue, index, (TimelineThread) { 0 });
    }
    if (receive) {
        timeline_books(&qp->obj)->receive = take_slot(recorder, queue, index);
    }
}

static bool has_psn(const RoceSend *send, uint32_t psn)
{
    return roce_psn_sub(psn, send->first_psn) < send->num_psns;
}

/* A packet is mostly for the newest, and an answer for one of the oldest */
TimelineLink timeline_post_at(TimelineRecorder *recorder, RoceQp *qp,
                              uint32_t psn)
{
    const GQueue *sends = &qp->sq.sends;
    const GList *link = sends->head;
    uint32_t older = 0;
    TimelineLink *post;

    if (link && has_psn(sends->tail->data, psn)) {
        link = sends->tail;
        older = sends->length - 1;
    }
    for (; link && !has_psn(link->data, psn); link = link->next) {
        older++;
    }
    post = link ? slot_of(recorder, send_queue(qp), send_index(qp, older))
                : NULL;
    return post ? *post : 0;
}

static TimelineUnwritten remove_unwritten(TimelineRecorder *recorder,
                                          uint32_t index)
{
    TimelineUnwritten *place = &recorder->unwritten[index], it = *place;

    memmove(place, place + 1, (--recorder->num_unwritten - index) * sizeof(it));
    return it;
}

void timeline_finish(RxfRecorder *hooks, RoceQp *qp, bool receive,
                     bool signaled)
{
    TimelineRecorder *recorder = timeline_of(hooks);
    TimelineBooks *books = timeline_books(&qp->obj);
    TimelineUnwritten it = { .qpn = qp->obj.handle, .receive = receive };

    if (receive) {
        it.name = RECEIVE;
        it.post = books->receive;
        it.effect = books->effect;
        books->receive = books->effect = 0;
    } else {
        it.name = roce_sq_oldest(qp)->kind->name;
        it.post = take_slot(recorder, send_queue(qp), send_index(qp, 0));
    }
    if (signaled && recorder->num_unwritten < TIMELINE_MAX_UNWRITTEN) {
        recorder->unwritten[recorder->num_unwritten++] = it;
    }
}

void timeline_forget_unwritten(TimelineRecorder *recorder, uint32_t qpn)
{
    for (uint32_t i = recorder->num_unwritten; i--;) {
        if (recorder->unwritten[i].qpn == qpn) {
            remove_unwritten(recorder, i);
        }
    }
}

/* The completions of one queue are written in order */
static TimelineUnwritten take_unwritten(TimelineRecorder *recorder,
                                        uint32_t qpn, bool receive)
{
    for (uint32_t i = 0; i < recorder->num_unwritten; i++) {
        if (recorder->unwritten[i].qpn == qpn &&
            recorder->unwritten[i].receive == receive) {
            return remove_unwritten(recorder, i);
        }
    }
    return (TimelineUnwritten) { .name = "request" };
}

void timeline_complete(RxfRecorder *hooks, RoceQp *qp, RoceCq *cq,
                       const struct rxf_cqe *cqe)
{
    TimelineRecorder *recorder = timeline_of(hooks);
    TimelineUnwritten it = take_unwritten(recorder, qp->obj.handle,
                                          cqe->queue != RXF_CQE_SQ);
    TimelineLink *kept = slot_of(recorder, completion_queue(cq),
                                 cq->ring.index);
    TimelineLink link = timeline_record(recorder, it.name, &(TimelineRecord) {
        .type = TIMELINE_COMPLETION,
        .flags = le32toh(cqe->flags) & RXF_WC_WITH_IMM ? TIMELINE_IMM : 0,
        .qpn = qp->obj.handle,
        .post = it.post,
        .completion = {
            .wr_id = le64toh(cqe->wr_id),
            .status = timeline_name(recorder->log,
                                    rxf_wc_status_names[le32toh(cqe->status)]),
            .length = cqe->status ? 0 : le32toh(cqe->byte_len),
            .imm = be32toh(cqe->imm),
            .cq = cq->obj.handle,
            .effect = it.effect,
        },
    });

    if (kept) {
        *kept = link;
    }
}

static void record_poll(TimelineRecorder *recorder, Queue queue, uint32_t index,
                        TimelineThread thread)
{
    struct rxf_cqe cqe;

    if (roce_ring_read_slot(queue.ring, index, &cqe)) {
        timeline_record(recorder, "", &(TimelineRecord) {
            .type = TIMELINE_POLL,
            .qpn = le32toh(cqe.qpn),
            .poll = { thread, take_slot(recorder, queue, index),
                      queue.owner->handle, le64toh(cqe.wr_id) },
        });
    }
}

static TimelineThread thread_of(TimelineRecorder *recorder, TimelineRing *books,
                                const struct rxf_trace_note *note)
{
    if (memcmp(books->names, note->names, sizeof(books->names))) {
        g_autofree char *text = g_strdup_printf(
            "%.*s\t%.*s", RXF_NOTE_NAME_LEN, note->names[0], RXF_NOTE_NAME_LEN,
            note->names[1]);

        memcpy(books->names, note->names, sizeof(books->names));
        books->names_string = timeline_string(recorder->log, text);
    }
    return (TimelineThread) { le32toh(note->pid), le32toh(note->tid),
                              books->names_string };
}

static void add_to_stack(TimelineRecorder *recorder, TimelineRing *books,
                         const struct rxf_trace_note *note)
{
    size_t len = strnlen(note->text, sizeof(note->text));
    uint32_t site = le32toh(note->index);

    books->sites = books->sites ?: g_new0(TimelineString, RXF_TRACE_SITES);
    books->stack = books->stack ?: g_string_new(NULL);
    if (books->stack->len + len <= RXF_NOTE_MAX_STACK) {
        g_string_append_len(books->stack, note->text, len);
    }
    if (len == sizeof(note->text)) {
        return;
    }
    if (site < RXF_TRACE_SITES) {
        books->sites[site] = timeline_string(recorder->log, books->stack->str);
    }
    g_string_free(g_steal_pointer(&books->stack), true);
}

static bool find_queue(RoceVerbs *verbs, uint32_t context, uint32_t doorbell,
                       uint32_t handle, Queue *queue)
{
    RoceKind kind = doorbell == RXF_DB_TRACE_CQ ? ROCE_KIND_CQ :
                    doorbell == RXF_DB_TRACE_SRQ ? ROCE_KIND_SRQ : ROCE_KIND_QP;
    void *obj = roce_object_find(verbs, kind, handle);

    /* An SRQ has no context */
    if (!obj || ((RoceObject *)obj)->privileged ||
        (kind != ROCE_KIND_SRQ && ((RoceObject *)obj)->context != context)) {
        return false;
    }
    *queue = kind == ROCE_KIND_CQ ? completion_queue(obj) :
             kind == ROCE_KIND_SRQ ? shared_queue(obj) :
             doorbell == RXF_DB_TRACE_RQ ? own_receive_queue(obj)
                                         : send_queue(obj);
    return queue->ring->log_slots;
}

void timeline_note(RxfRecorder *hooks, uint32_t context, uint32_t doorbell,
                   uint32_t handle)
{
    TimelineRecorder *recorder = timeline_of(hooks);
    struct rxf_trace_note note;
    uint32_t index, count;
    TimelineThread thread;
    Queue queue;

    if (!find_queue(&recorder->transport->verbs, context, doorbell, handle,
                    &queue) ||
        !roce_ring_read_note(queue.ring, &note)) {
        return;
    }
    index = le32toh(note.index);
    count = MIN(le32toh(note.count),
                MIN(roce_ring_mask(queue.ring), RXF_NOTE_MAX_COUNT));
    if (!count) {
        add_to_stack(recorder, queue.books, &note);
        return;
    }
    thread = thread_of(recorder, queue.books, &note);
    for (; count; count--, index++) {
        if (doorbell == RXF_DB_TRACE_CQ) {
            record_poll(recorder, queue, index, thread);
        } else {
            record_post(recorder, queue, index, thread);
        }
    }
}
