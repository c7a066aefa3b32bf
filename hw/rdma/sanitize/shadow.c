/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Shadow state
 */

#include "hw/rdma/sanitize/shadow.h"

#define MAX_REQUESTS 262144

void san_move(SanLink *link, GQueue *list)
{
    if (link->list) {
        g_queue_unlink(link->list, &link->link);
    }
    link->list = list;
    if (list) {
        g_queue_push_tail_link(list, &link->link);
    }
}

static void open_queue(SanQueue *queue, RoceObject *owner, const RoceRing *ring,
                       uint32_t pd, bool is_receive)
{
    GHashTable *domains = san_of(owner->verbs)->domains;
    SanDomain *domain = g_hash_table_lookup(domains, GUINT_TO_POINTER(pd));

    if (!domain) {
        domain = g_new0(SanDomain, 1);
        domain->pd = pd;
        g_hash_table_insert(domains, GUINT_TO_POINTER(pd), domain);
    }
    domain->users++;
    *queue = (SanQueue) { .owner = owner, .ring = ring, .domain = domain,
                          .is_receive = is_receive };
    if (owner->privileged) {
        strcpy(queue->process.name, "kernel");
    }
}

static void free_all(GQueue *list)
{
    while (list->length) {
        san_request_free(san_first(list));
    }
}

static void close_queue(SanQueue *queue)
{
    free_all(&queue->waiting);
    if (!--queue->domain->users) {
        g_hash_table_remove(san_of(queue->owner->verbs)->domains,
                            GUINT_TO_POINTER(queue->domain->pd));
    }
}

SanQp *san_qp(RoceQp *qp)
{
    SanQp *shadow = qp->obj.observed;

    if (!shadow) {
        shadow = qp->obj.observed = g_new0(SanQp, 1);
        shadow->in_senders.link.data = shadow;
        open_queue(&shadow->sq, &qp->obj, &qp->sq.ring, qp->pd, false);
        open_queue(&shadow->rq, &qp->obj, &qp->rq.ring, qp->pd, true);
    }
    return shadow;
}

SanQueue *san_srq(RoceSrq *srq)
{
    if (!srq->obj.observed) {
        srq->obj.observed = g_new(SanQueue, 1);
        open_queue(srq->obj.observed, &srq->obj, &srq->ring, srq->pd, true);
    }
    return srq->obj.observed;
}

SanCq *san_cq(RoceCq *cq)
{
    SanCq *shadow = cq->obj.observed;

    if (!shadow) {
        shadow = cq->obj.observed = g_new0(SanCq, 1);
        shadow->cq = cq;
        shadow->polled = INT32_MIN;
        roce_timer_init(&shadow->timer, NULL, shadow);
    }
    return shadow;
}

SanDomain *san_domain(const RoceKey *key)
{
    return g_hash_table_lookup(san_of(key->obj.verbs)->domains,
                               GUINT_TO_POINTER(key->pd));
}

uint32_t san_cq_entries(const RoceCq *cq)
{
    RoceRing ring = cq->ring;
    uint32_t count;

    return roce_ring_unconsumed(&ring, &count) ? count : 0;
}

void san_forget_sends(RoceQp *qp)
{
    free_all(&san_qp(qp)->sq.waiting);
    free_all(&san_qp(qp)->finished);
}

void san_forget_receives(RoceQp *qp)
{
    free_all(&san_qp(qp)->rq.waiting);
    free_all(&san_qp(qp)->taken);
}

/* An XRC SRQ can go before the targets that have taken from it */
static void forget_taken(SanQueue *srq)
{
    g_autoptr(GList) qps = roce_objects(srq->owner->verbs, ROCE_KIND_QP);

    for (GList *qp = qps; qp; qp = qp->next) {
        SanQp *shadow = ((RoceObject *)qp->data)->observed;
        GList *next;

        for (GList *link = shadow ? shadow->taken.head : NULL; link;
             link = next) {
            next = link->next;
            if (((SanRequest *)link->data)->queue == srq) {
                san_request_free(link->data);
            }
        }
    }
}

void san_forget_object(RoceObject *obj)
{
    void *shadow = obj->observed;

    if (!shadow) {
        return;
    }
    if (obj->kind == ROCE_KIND_QP) {
        san_forget_sends((RoceQp *)obj);
        san_forget_receives((RoceQp *)obj);
        san_move(&((SanQp *)shadow)->in_senders, NULL);
        close_queue(&((SanQp *)shadow)->sq);
        close_queue(&((SanQp *)shadow)->rq);
    } else if (obj->kind == ROCE_KIND_SRQ) {
        if (((RoceSrq *)obj)->xrcd) {
            forget_taken(shadow);
        }
        close_queue(shadow);
    } else if (obj->kind == ROCE_KIND_CQ) {
        roce_timer_set(san_of(obj->verbs)->sched, &((SanCq *)shadow)->timer,
                       RXF_NEVER);
    }
    g_clear_pointer(&obj->observed, g_free);
}

/* Requests are matched by their places, so after a gap none can be */
static void abandon(SanQueue *queue)
{
    san_gap(queue, SAN_GAP_REQUESTS);
    queue->abandoned = true;
    free_all(&queue->waiting);
}

SanRequest *san_request_new(SanQueue *queue, const struct rxf_sge *sge,
                            uint32_t count)
{
    Sanitizer *san = san_of(queue->owner->verbs);
    SanRequest *request;

    if (san->requests == MAX_REQUESTS) {
        abandon(queue);
        return NULL;
    }
    san->requests++;
    queue->used++;
    request = g_malloc0(sizeof(*request) + count * sizeof(*sge));
    request->in_queue.link.data = request->in_cq.link.data = request;
    request->in_domain.link.data = request->in_answer.link.data = request;
    request->in_unfenced.link.data = request;
    request->queue = queue;
    request->qp = queue->owner->kind == ROCE_KIND_QP ? (RoceQp *)queue->owner
                                                     : NULL;
    request->stack = queue->stack;
    request->time = ++san->machine->clock;
    request->buffer.sgl = (RoceSgl) { request->sge, count, queue->domain->pd };
    memcpy(request->sge, sge, count * sizeof(*sge));
    san_move(&request->in_queue, &queue->waiting);
    san_move(&request->in_domain, queue->is_receive ? &queue->domain->receives
                                                    : &queue->domain->sends);
    return request;
}

void san_request_disown(SanRequest *request)
{
    request->owner = SAN_OWNER_PROGRAM;
    san_buffer_drop(&san_of_queue(request->queue)->buffers, &request->buffer);
    san_move(&request->in_answer, NULL);
    san_move(&request->in_unfenced, NULL);
}

void san_request_release(SanRequest *request)
{
    san_request_disown(request);
    san_move(&request->in_domain, NULL);
}

void san_request_free(SanRequest *request)
{
    san_request_release(request);
    san_move(&request->in_queue, NULL);
    san_move(&request->in_cq, NULL);
    request->queue->used--;
    san_of(request->queue->owner->verbs)->requests--;
    g_free(request);
}

SanSubject san_subject(const SanRequest *request)
{
    return (SanSubject) {
        .process = request->queue->process,
        .qpn = request->qp ? request->qp->obj.handle : 0,
        .opcode = request->kind ? request->kind->name : "receive",
        .wr_id = request->wr_id,
        .addr = request->buffer.sgl.count ? le64toh(request->sge[0].addr) : 0,
        .stack = request->stack,
    };
}

bool san_uses(const SanRequest *request, uint32_t key)
{
    for (uint32_t i = 0; i < request->buffer.sgl.count; i++) {
        if (request->sge[i].length && le32toh(request->sge[i].lkey) == key) {
            return true;
        }
    }
    return false;
}

void san_gap(const SanQueue *queue, SanGap gap)
{
    san_report_gap(&san_of_queue(queue)->findings, gap, queue->process);
}

void san_request_gap(const SanRequest *request, SanGap gap)
{
    san_report_gap_of(&san_of_queue(request->queue)->findings, gap,
                      san_subject(request));
}

static void report_unless_ok(const SanRequest *request, SanResult result)
{
    if (result != SAN_OK) {
        san_gap(request->queue, result == SAN_ABSENT ? SAN_GAP_ABSENT :
                result == SAN_NO_ROOM ? SAN_GAP_COPIES : SAN_GAP_LOG);
    }
}

void san_snapshot_buffer(SanRequest *request)
{
    SanBuffers *buffers = &san_of_queue(request->queue)->buffers;

    report_unless_ok(request, san_buffer_snapshot(buffers, &request->buffer));
}

/*
 * A program aims results that it does not need at one word. A fenced request
 * may send what a READ has brought since the post.
 */
static bool must_keep_data(const SanRequest *request)
{
    return request->owner == SAN_OWNER_NIC &&
           (request->filled || (request->refused && !request->fenced)) &&
           roce_sgl_length(&request->buffer.sgl) > sizeof(uint64_t);
}

static void report_change(SanRequest *request, const SanChange *change)
{
    SanSubject subject = san_subject(request);

    if (request->owner == SAN_OWNER_UNCERTAIN) {
        san_request_gap(request, SAN_GAP_ANSWER);
        return;
    }
    if (request->repeated && !request->filled) {
        san_request_gap(request, SAN_GAP_REPEATED);
        return;
    }
    subject.addr = change->addr;
    san_report(&san_of_queue(request->queue)->findings,
               !request->kind || san_is_fetch(request)
               ? SAN_RECEIVE_BUFFER : SAN_SEND_BUFFER, subject,
               "byte %" PRIu64 " of its %" PRIu64 " changed from 0x%02x to "
               "0x%02x between the post and the completion", change->offset,
               roce_sgl_length(&request->buffer.sgl), change->was, change->is);
}

/* Returns whether the NIC has written other data there */
static bool check(SanRequest *request, uint64_t start, uint64_t end)
{
    SanChange change = { 0 };
    SanResult result = request->owner == SAN_OWNER_PROGRAM ? SAN_OK :
        san_buffer_compare(&san_of_queue(request->queue)->buffers,
                           &request->buffer, start, end, &change);

    if (result == SAN_CHANGED) {
        report_change(request, &change);
    } else {
        report_unless_ok(request, result);
    }
    return change.by_nic;
}

void san_check_buffer(SanRequest *request)
{
    if (check(request, 0, UINT64_MAX) && must_keep_data(request)) {
        san_request_gap(request, SAN_GAP_OVERWRITTEN);
    }
}

void san_check_part(SanRequest *request, uint64_t start, uint64_t end)
{
    check(request, start, end);
}
