/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The rules about memory: freed, unmapped, deregistered, or left unflushed
 */

#include "hw/rdma/sanitize/holes.h"
#include "hw/rdma/sanitize/memory.h"

/* Returns whether @span reaches into a hole of this kind */
static bool check_holes(const RoceKey *key, const RoceSpan *span,
                        SanHoleKind kind, SanSubject subject, const char *what)
{
    const SanHole *hole = san_holes_find(key->region ?: key, kind, span);

    if (!hole) {
        return false;
    }
    subject.addr = key->iova + MAX(span->offset, hole->start) - key->offset;
    subject.cause = hole->cause;
    san_report(&san_of(key->obj.verbs)->findings,
               kind == SAN_FREE ? SAN_FREED : SAN_STALE_KEY, subject,
               "%s key 0x%x at 0x%" PRIx64 ", which was %s", what,
               roce_key_value(key), subject.addr, kind == SAN_FREE
               ? "freed and has not been allocated again"
               : "unmapped or replaced after its registration; the NIC still "
                 "has the old pages");
    return true;
}

void san_memory_check_local(const SanRequest *request)
{
    const RoceSgl *sgl = &request->buffer.sgl;
    SanSubject subject = san_subject(request);
    RoceSpan span;

    for (uint32_t i = 0; i < sgl->count; i++) {
        const RoceKey *key = san_sge_region(request->queue->owner->verbs,
                                            sgl->pd, &sgl->sge[i], &span);

        if (!key) {
            continue;
        }
        if (check_holes(key, &span, SAN_UNMAPPED, subject, "it uses")) {
            return;
        }
        /* A message may be too short to reach the end of a receive */
        if (!request->kind) {
            span.length = !i && span.length;
        }
        if (check_holes(key, &span, SAN_FREE, subject, "it uses")) {
            return;
        }
    }
}

/* A peer may read what could have been freed, if it then checks a version */
void san_memory_check_remote(RoceQp *qp, const RoceKey *key,
                             const RoceSpan *span, uint32_t rights)
{
    SanSubject subject = { .process = san_qp(qp)->sq.process,
                           .qpn = qp->obj.handle };
    bool reads = rights & RXF_ACCESS_REMOTE_READ;
    const char *what = reads ? "the peer reads through"
                             : "the peer writes through";

    if (!check_holes(key, span, SAN_UNMAPPED, subject, what) &&
        (!reads || san_holes_are_strict(key->region ?: key))) {
        check_holes(key, span, SAN_FREE, subject, what);
    }
}

static bool find_poison(SanRequest *request, uint64_t addr)
{
    uint64_t before = 0;

    for (uint32_t i = 0; addr && i < request->buffer.sgl.count; i++) {
        uint64_t at = addr - le64toh(request->sge[i].addr);

        if (at < le32toh(request->sge[i].length)) {
            request->poisoned = before + at + 1;
            return true;
        }
        before += le32toh(request->sge[i].length);
    }
    return false;
}

void san_memory_find_poison(SanRequest *request)
{
    uint64_t addr = request->queue->poison;

    if (find_poison(request, addr)) {
        san_memory_check_poison(request, request->kind ? UINT64_MAX : 0);
    } else if (addr && request->kind && request->kind->op != ROCE_OP_SEND &&
               san_overlap(addr, 1, request->remote_addr, request->length)) {
        SanSubject subject = san_subject(request);

        subject.addr = addr;
        san_report(&san_of_queue(request->queue)->findings, SAN_POISONED,
                   subject, "its remote memory is this process's own, and "
                   "has a byte that AddressSanitizer or Valgrind forbids");
    }
}

void san_memory_check_poison(SanRequest *request, uint64_t end)
{
    if (request->poisoned && end >= request->poisoned) {
        san_report(&san_of_queue(request->queue)->findings, SAN_POISONED,
                   san_subject(request), "byte %" PRIu64 " of its %" PRIu64
                   " is one that AddressSanitizer or Valgrind forbids",
                   request->poisoned - 1,
                   roce_sgl_length(&request->buffer.sgl));
        request->poisoned = 0;
        san_request_disown(request);
    }
}

static void check_late_poison(SanRequest *request, uint64_t addr)
{
    if (request->owner == SAN_OWNER_PROGRAM || !find_poison(request, addr)) {
        return;
    }
    if (request->owner == SAN_OWNER_NIC) {
        san_memory_check_poison(request, UINT64_MAX);
    } else {
        san_request_gap(request, SAN_GAP_ANSWER);
        san_request_disown(request);
    }
}

/* A send's completion is also that of the unsignalled ones before it */
void san_memory_poisoned(SanCq *shadow, uint64_t addr)
{
    for (GList *link = shadow->unpolled.head; link; link = link->next) {
        SanRequest *request = link->data;
        GList *earlier = request->in_queue.link.prev;

        check_late_poison(request, addr);
        for (; request->kind && earlier &&
               !((SanRequest *)earlier->data)->in_cq.list;
             earlier = earlier->prev) {
            check_late_poison(earlier->data, addr);
        }
    }
}

static SanSubject caused(const SanRequest *request, SanCause cause)
{
    SanSubject subject = san_subject(request);

    subject.cause = cause;
    return subject;
}

void san_memory_check_arrival(SanRequest *receive)
{
    SanFindings *findings = &san_of_queue(receive->queue)->findings;

    if (receive->lost_key) {
        san_report(findings, SAN_DEREGISTERED, caused(receive, receive->cause),
                   "a message came for this receive after key 0x%x was "
                   "deregistered", receive->lost_key);
    } else if (receive->freed) {
        san_report(findings, SAN_FREED, caused(receive, receive->cause),
                   "a message came for this receive after its buffer was "
                   "freed");
        san_request_disown(receive);
    } else if (receive->owner != SAN_OWNER_PROGRAM) {
        san_memory_check_local(receive);
    }
}

/* With its key gone the NIC can do no harm, unless a message comes */
static void orphan(SanRequest *receive, uint32_t key, SanCause cause)
{
    SanFindings *findings = &san_of_queue(receive->queue)->findings;
    SanSubject subject = san_subject(receive);

    receive->lost_key = key;
    receive->cause = cause;
    if (receive->filled) {
        san_report(findings, SAN_DEREGISTERED, caused(receive, cause),
                   "key 0x%x was deregistered before the completion of a "
                   "message to it was polled", key);
    } else if (receive->qp && roce_qp_can_receive(receive->qp)) {
        /* One note for the program, wherever it posted them all */
        subject.stack = NULL;
        san_report(findings, SAN_ORPHANED_RECEIVE, subject, "key 0x%x was "
                   "deregistered while this receive was posted; a message "
                   "would now be lost", key);
    }
}

/* A retry needs the key, even if the peer has the message and has answered */
static void take_key(const SanRequest *send, uint32_t key, SanCause cause)
{
    if (roce_qp_is_reliable(send->qp) || send->owner == SAN_OWNER_NIC) {
        san_report(&san_of_queue(send->queue)->findings, SAN_DEREGISTERED,
                   caused(send, cause), "key 0x%x was deregistered before "
                   "this request was known to have completed", key);
    } else if (send->owner == SAN_OWNER_UNCERTAIN) {
        san_request_gap(send, SAN_GAP_ANSWER);
    }
}

void san_memory_deregistering(RoceKey *region, bool again)
{
    SanCause cause = { "deregistered", san_holes_caller(region, 0, 0).stack };
    SanDomain *domain = san_domain(region);
    uint32_t key = roce_key_value(region);

    if (!domain || region->obj.users) {
        return;
    }
    for (GList *link = domain->sends.head; link; link = link->next) {
        if (san_uses(link->data, key)) {
            take_key(link->data, key, cause);
        }
    }
    for (GList *link = domain->receives.head; link; link = link->next) {
        if (!again && san_uses(link->data, key)) {
            orphan(link->data, key, cause);
        }
    }
}

static bool reaches(const SanRequest *request, const RoceKey *region,
                    uint64_t offset, uint64_t len)
{
    for (uint32_t i = 0; i < request->buffer.sgl.count; i++) {
        const struct rxf_sge *sge = &request->sge[i];

        if (le32toh(sge->lkey) == roce_key_value(region) &&
            san_overlap(le64toh(sge->addr), le32toh(sge->length),
                        region->iova + offset, len)) {
            return true;
        }
    }
    return false;
}

static bool can_receive(const SanQueue *queue)
{
    g_autoptr(GList) qps = NULL;

    if (queue->owner->kind == ROCE_KIND_QP) {
        return roce_qp_can_receive((RoceQp *)queue->owner);
    }
    qps = roce_objects(queue->owner->verbs, ROCE_KIND_QP);
    for (GList *link = qps; link; link = link->next) {
        const RoceQp *qp = link->data;

        if (qp->srq == (RoceSrq *)queue->owner && roce_qp_can_receive(qp)) {
            return true;
        }
    }
    return false;
}

/* No message has come for it, so a change has done no harm */
void san_memory_check_unused(SanRequest *receive)
{
    Sanitizer *san = san_of_queue(receive->queue);
    SanChange change = { 0 };

    if (!receive->repeated &&
        san_buffer_compare(&san->buffers, &receive->buffer, 0, UINT64_MAX,
                           &change) == SAN_CHANGED &&
        can_receive(receive->queue)) {
        san_report(&san->findings, SAN_ORPHANED_RECEIVE, san_subject(receive),
                   "byte %" PRIu64 " of its buffer was written while this "
                   "receive was posted; a message would have overwritten it",
                   change.offset);
    }
}

static void report_gone(SanRequest *request, SanCause cause)
{
    if (request->owner == SAN_OWNER_UNCERTAIN) {
        san_request_gap(request, SAN_GAP_ANSWER);
    } else {
        san_report(&san_of_queue(request->queue)->findings, SAN_FREED,
                   caused(request, cause), "its buffer was %s %s", cause.what,
                   request->kind || request->filled
                   ? "before this request was known to have completed"
                   : "while it was registered, and a message could come");
    }
    san_request_disown(request);
}

/*
 * A receive that no message can come for yet is judged if one does. On demand,
 * it will get whatever is mapped by then.
 */
static void take_away(const GQueue *list, const RoceKey *region,
                      uint64_t offset, uint64_t len, SanCause cause, bool freed)
{
    const SanQueue *queue = NULL;
    bool is_open = false;

    for (GList *link = list->head; link; link = link->next) {
        SanRequest *request = link->data;

        if (request->owner == SAN_OWNER_PROGRAM ||
            !reaches(request, region, offset, len)) {
            continue;
        }
        if (request->queue != queue) {
            queue = request->queue;
            is_open = (freed || !region->pages.table) && can_receive(queue);
        }
        if (request->kind || request->filled || is_open) {
            report_gone(request, cause);
        } else if (freed) {
            request->freed = true;
            request->cause = cause;
            san_buffer_drop(&san_of_queue(queue)->buffers, &request->buffer);
        }
    }
}

void san_memory_gone(RoceKey *region, uint64_t offset, uint64_t len, bool freed)
{
    SanCause cause = san_holes_caller(region, offset, len);
    SanDomain *domain = san_domain(region);

    cause.what = cause.what ?: "unmapped";
    if (domain) {
        take_away(&domain->sends, region, offset, len, cause, freed);
        take_away(&domain->receives, region, offset, len, cause, freed);
    }
    /* An on-demand region follows whatever is mapped there next */
    if (!region->pages.table) {
        san_holes_add(region, freed ? SAN_FREE : SAN_UNMAPPED, offset, len,
                      cause);
    }
}

/* Adds up what @qpn was the last to write, and finds the first of it */
static uint64_t count_volatile(PmemRegion *region, uint32_t qpn,
                               uint64_t *first)
{
    const PmemPage *page;
    uint64_t bytes = 0;

    for (uint64_t index = 0;
         (page = pmem_tracker_next(region->tracker, &index)); index++) {
        const PmemUndo *undo = pmem_tracker_undo(region->tracker, page);

        PMEM_FOREACH_BIT(i, page->dirty & ~page->claimed[PMEM_SYNC]) {
            const PmemLine *line = &undo->lines[i];

            if (line->writer.kind == PMEM_BY_QP && line->writer.id == qpn) {
                *first = MIN(*first, index * PMEM_PAGE + i * PMEM_LINE +
                                     __builtin_ctzll(line->dirty));
                bytes += __builtin_popcountll(line->dirty);
            }
        }
    }
    return bytes;
}

void san_memory_check_flushed(RoceQp *qp)
{
    PmemDomain *domain = qp->obj.verbs->pmem->domain;

    /* A NIC is paused to be reset or loaded, and when the power fails */
    if (domain->eadr || qp->obj.verbs->host->paused) {
        return;
    }
    PMEM_FOREACH_REGION(region, domain) {
        uint64_t first = UINT64_MAX, bytes;

        g_mutex_lock(&domain->lock);
        bytes = count_volatile(region, qp->obj.handle, &first);
        g_mutex_unlock(&domain->lock);
        if (bytes) {
            san_report(&san_of(qp->obj.verbs)->findings, SAN_UNFLUSHED_PMEM,
                       (SanSubject) { .process = san_qp(qp)->sq.process,
                                      .qpn = qp->obj.handle },
                       "the connection closed with %" PRIu64 " bytes that it "
                       "wrote not yet durable, from offset 0x%" PRIx64
                       " of the NVDIMM %s", bytes, first, region->name);
        }
    }
}
