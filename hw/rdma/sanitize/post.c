/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Requests as they are posted, and the rules that they can break at once
 */

#include "hw/rdma/sanitize/memory.h"
#include "hw/rdma/sanitize/post.h"

/* How many of the latest READs and atomics a new request is compared with */
#define MAX_UNFENCED 256

static uint32_t depth(const SanQueue *queue)
{
    return queue->depth ?: roce_ring_mask(queue->ring);
}

static void report_overflow(SanQueue *queue, SanSubject subject)
{
    san_report(&san_of_queue(queue)->findings, SAN_QUEUE_OVERFLOW, subject,
               "the %s holds %u requests, and that many were posted and not "
               "known to have completed",
               queue->owner->kind == ROCE_KIND_SRQ ? "SRQ" :
               queue->is_receive ? "receive queue" : "send queue",
               depth(queue));
}

/* Past the depth it has been reported, and short of it the cause is another */
void san_post_refused(SanQueue *queue, uint64_t wr_id)
{
    if (queue->used == depth(queue)) {
        report_overflow(queue, (SanSubject) {
            .process = queue->process,
            .qpn = queue->owner->kind == ROCE_KIND_QP ?
                   queue->owner->handle : 0,
            .opcode = queue->is_receive ? "receive" : "request",
            .wr_id = wr_id,
            .stack = queue->stack,
        });
    }
}

static bool share_memory(const SanRequest *a, const SanRequest *b)
{
    for (uint32_t i = 0; i < a->buffer.sgl.count; i++) {
        for (uint32_t j = 0; j < b->buffer.sgl.count; j++) {
            if (a->sge[i].lkey == b->sge[j].lkey &&
                san_overlap(le64toh(a->sge[i].addr), le32toh(a->sge[i].length),
                            le64toh(b->sge[j].addr),
                            le32toh(b->sge[j].length))) {
                return true;
            }
        }
    }
    return false;
}

/*
 * IBTA table 79. A responder executes atomics in order, but may repeat a READ
 * after whatever follows it. *@remote says on which side the two meet.
 */
static const char *conflict(const SanRequest *earlier, const SanRequest *later,
                            bool *remote)
{
    RoceOp op = later->kind->op;
    bool after_read = earlier->kind->op == ROCE_OP_READ;

    *remote = false;
    if (!san_is_fetch(later) && share_memory(earlier, later)) {
        return "sends from the buffer of";
    }
    if (later->rkey != earlier->rkey || !earlier->length) {
        return NULL;
    }
    if (later->kind->last_flags & ROCE_INV) {
        return "invalidates the key of";
    }
    *remote = true;
    return (op == ROCE_OP_WRITE ||
            (after_read && op != ROCE_OP_READ && san_is_fetch(later))) &&
           san_overlap(earlier->remote_addr, earlier->length,
                       later->remote_addr, later->length)
           ? "changes the remote memory of" : NULL;
}

static void check_fence(SanRequest *request, GQueue *unfenced)
{
    GList *link = unfenced->tail;

    for (int i = 0; link && i < MAX_UNFENCED; i++, link = link->prev) {
        const SanRequest *earlier = link->data;
        bool remote;
        const char *how = conflict(earlier, request, &remote);

        if (how) {
            SanSubject subject = san_subject(request);

            subject.addr = remote ? request->remote_addr : subject.addr;
            san_report(&san_of_queue(request->queue)->findings,
                       SAN_MISSING_FENCE, subject, "it has no fence, and %s a "
                       "%s (wr_id %" PRIu64 ") that is not known to have "
                       "completed", how, earlier->kind->name, earlier->wr_id);
            return;
        }
    }
    if (link) {
        san_gap(request->queue, SAN_GAP_FENCES);
    }
}

static void order(SanRequest *request)
{
    GQueue *unfenced = &san_qp(request->qp)->unfenced;

    while (request->fenced && unfenced->length) {
        san_move(&san_first(unfenced)->in_unfenced, NULL);
    }
    if (request->kind->op != ROCE_OP_READ) {
        check_fence(request, unfenced);
    }
    if (san_is_fetch(request)) {
        san_move(&request->in_unfenced, unfenced);
        san_move(&request->in_answer, &san_qp(request->qp)->fetches);
    }
}

static bool same_buffer(const SanRequest *a, const SanRequest *b)
{
    return a && a->buffer.sgl.count == b->buffer.sgl.count &&
           !memcmp(a->sge, b->sge, a->buffer.sgl.count * sizeof(*a->sge));
}

static void admit(SanRequest *request)
{
    SanQueue *queue = request->queue;

    if (queue->used > depth(queue)) {
        report_overflow(queue, san_subject(request));
    }
    san_memory_check_local(request);
    san_memory_find_poison(request);
}

/* A question may be written where its answer is awaited, as perftest does */
static void allow_send_from_receive(const SanRequest *send)
{
    SanRequest *answer = san_first(&san_receive_queue(send->qp)->waiting);

    if (answer && answer->buffer.copy && !san_is_fetch(send) &&
        share_memory(send, answer)) {
        san_snapshot_buffer(answer);
    }
}

static void describe_target(SanRequest *request, const RoceSend *send)
{
    const struct rxf_send_wqe *wqe = &send->wqe;
    bool atomic = send->kind->response == ROCE_OP_ATOMIC_ACK;

    request->remote_addr = le64toh(wqe->rdma.addr);
    request->length = atomic ? sizeof(uint64_t) : send->length;
    request->rkey = le32toh(atomic ? wqe->atomic.rkey :
                            send->kind->last_flags & ROCE_INV
                            ? wqe->invalidate_key : wqe->rdma.rkey);
}

/*
 * Checks it now, as it may get its old bytes back. Benchmarks post one long
 * buffer many times over, and then the latest copy will do for all.
 */
static void supersede(SanRequest *previous, const SanRequest *request)
{
    /* An RNR NAK may yet show that it is still the NIC's */
    if (previous->owner == SAN_OWNER_UNCERTAIN && !san_is_finished(previous)) {
        return;
    }
    san_check_buffer(previous);
    if (previous->kind == request->kind && request->length > SAN_RUN) {
        san_buffer_drop(&san_of_queue(previous->queue)->buffers,
                        &previous->buffer);
    }
}

/* One that is malformed still takes a slot, and the NIC will refuse it */
static void enter_send(SanQueue *queue, const RoceSlot *slot)
{
    RoceQp *qp = (RoceQp *)queue->owner;
    g_autofree RoceSend *send = roce_send_new(qp, slot);
    SanRequest *previous = san_last(&queue->waiting) ?:
                           san_last(&san_qp(qp)->finished);
    SanRequest *request;
    RxfError ignored;
    bool valid = !roce_send_decode(qp, send, &ignored);

    request = san_request_new(queue, (void *)send->data,
                              valid ? send->sgl.count : 0);
    if (!request) {
        return;
    }
    request->kind = send->kind;
    request->wr_id = le64toh(send->wqe.wr_id);
    request->fenced = le32toh(send->wqe.flags) & RXF_SEND_FENCE;
    describe_target(request, send);
    admit(request);
    /* It came with a migration, and what has freed its buffer did not */
    if (queue->waiting.length <= qp->sq.sends.length) {
        san_request_release(request);
        return;
    }
    order(request);
    if (same_buffer(previous, request)) {
        supersede(previous, request);
    }
    san_snapshot_buffer(request);
    allow_send_from_receive(request);
}

static void enter_receive(SanQueue *queue, const RoceSlot *slot)
{
    size_t room = roce_ring_slot_size(queue->ring) - sizeof(slot->receive);
    uint32_t count = le32toh(slot->receive.num_sge);
    SanRequest *request, *previous = san_last(&queue->waiting);

    request = san_request_new(queue,
                              (void *)(slot->bytes + sizeof(slot->receive)),
                              count > MIN(room / sizeof(struct rxf_sge),
                                          ROCE_MAX_SGE) ? 0 : count);
    if (!request) {
        return;
    }
    request->wr_id = le64toh(slot->receive.wr_id);
    admit(request);
    /* Who posts one buffer many times over may not care what it holds */
    if (same_buffer(previous, request)) {
        previous->repeated = request->repeated = true;
        san_check_buffer(previous);
        san_buffer_drop(&san_of_queue(queue)->buffers, &previous->buffer);
    }
    san_snapshot_buffer(request);
}

static bool is_open(const SanQueue *queue)
{
    const RoceQp *qp = (RoceQp *)queue->owner;

    if (queue->abandoned || !queue->ring->log_slots) {
        return false;
    }
    return queue->owner->kind == ROCE_KIND_SRQ ||
           (queue->is_receive ? qp->state != RXF_QPS_RESET &&
                                qp->state != RXF_QPS_ERR
                              : roce_qp_can_send(qp));
}

void san_post_scan(SanQueue *queue)
{
    /* A copy, so that the NIC reads the ring just as it would without us */
    RoceRing ring = *queue->ring;
    uint32_t done = queue->is_receive ? 0
                                      : ((RoceQp *)queue->owner)->sq.unreported;
    RoceSlot slot;

    while (is_open(queue) &&
           roce_ring_peek(&ring, done + queue->waiting.length, &slot) ==
           ROCE_RING_OK) {
        (queue->is_receive ? enter_receive : enter_send)(queue, &slot);
    }
}
