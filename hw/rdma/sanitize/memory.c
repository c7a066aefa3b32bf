/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The rules about memory: freed, unmapped, deregistered, or left unflushed
 */

#include "hw/rdma/sanitize/holes.h"
#include "hw/rdma/sanitize/memory.h"

static void report_stale(const RoceKey *key, const RoceSpan *span,
                         const SanHole *hole, SanSubject subject,
                         const char *what)
{
    subject.addr = key->iova + MAX(span->offset, hole->start) - key->offset;
    subject.cause = hole->cause;
    san_report(&san_of(key->obj.verbs)->findings, SAN_STALE_KEY, subject,
               "%s key 0x%x at 0x%" PRIx64 ", which was unmapped or replaced "
               "after its registration; the NIC still has the old pages", what,
               roce_key_value(key), subject.addr);
}

void san_memory_check_local(const SanRequest *request)
{
    const RoceSgl *sgl = &request->buffer.sgl;
    RoceSpan span;

    for (uint32_t i = 0; i < sgl->count; i++) {
        const RoceKey *key = san_sge_region(request->queue->owner->verbs,
                                            sgl->pd, &sgl->sge[i], &span);
        const SanHole *hole = key ? san_holes_find(key, &span) : NULL;

        if (hole) {
            report_stale(key, &span, hole, san_subject(request), "it uses");
            return;
        }
    }
}

void san_memory_check_remote(RoceQp *qp, const RoceKey *key,
                             const RoceSpan *span, uint32_t rights)
{
    const SanHole *hole = san_holes_find(key->region ?: key, span);

    if (hole) {
        report_stale(key, span, hole,
                     (SanSubject) { .process = san_qp(qp)->sq.process,
                                    .qpn = qp->obj.handle },
                     rights & RXF_ACCESS_REMOTE_READ ?
                     "the peer reads through" : "the peer writes through");
    }
}

void san_memory_find_poison(SanRequest *request)
{
    uint64_t before = 0;

    for (uint32_t i = 0; request->queue->poison && !request->poisoned &&
                         i < request->buffer.sgl.count; i++) {
        uint64_t at = request->queue->poison - le64toh(request->sge[i].addr);

        if (at < le32toh(request->sge[i].length)) {
            request->poisoned = before + at + 1;
        }
        before += le32toh(request->sge[i].length);
    }
    if (request->kind) {
        san_memory_check_poison(request, before);
    }
}

void san_memory_check_poison(SanRequest *request, uint64_t end)
{
    if (request->poisoned && end >= request->poisoned) {
        san_report(&san_of_queue(request->queue)->findings, SAN_POISONED,
                   san_subject(request), "byte %" PRIu64 " of its %" PRIu64
                   " is one that AddressSanitizer has poisoned",
                   request->poisoned - 1,
                   roce_sgl_length(&request->buffer.sgl));
        request->poisoned = 0;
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
    } else {
        san_memory_check_local(receive);
    }
}

/* A receive that no message ever comes for does no harm, so that is a note */
static void note_orphan(const SanRequest *receive, uint32_t key,
                        const char *what)
{
    SanSubject subject = san_subject(receive);

    /* One note for the program, wherever it posted them all */
    subject.stack = NULL;
    if (receive->qp && roce_qp_can_receive(receive->qp)) {
        san_report(&san_of_queue(receive->queue)->findings,
                   SAN_ORPHANED_RECEIVE, subject, "the memory of key 0x%x was "
                   "%s while this receive was posted; a message would now be "
                   "lost", key, what);
    }
}

static void orphan(SanRequest *receive, uint32_t key, SanCause cause)
{
    receive->lost_key = key;
    receive->cause = cause;
    if (receive->filled) {
        san_report(&san_of_queue(receive->queue)->findings, SAN_DEREGISTERED,
                   caused(receive, cause), "key 0x%x was deregistered before "
                   "the completion of a message to it was polled", key);
    } else {
        note_orphan(receive, key, cause.what);
    }
}

/* A retry needs the key, even if the peer has the message and has answered */
void san_memory_deregistering(RoceKey *region)
{
    SanCause cause = { "deregistered", san_holes_caller(region, 0, 0).stack };
    SanDomain *domain = san_domain(region);
    uint32_t key = roce_key_value(region);

    if (!domain || region->obj.users) {
        return;
    }
    for (GList *link = domain->sends.head; link; link = link->next) {
        if (san_uses(link->data, key)) {
            san_report(&san_of(region->obj.verbs)->findings, SAN_DEREGISTERED,
                       caused(link->data, cause), "key 0x%x was deregistered "
                       "before this request was known to have completed", key);
        }
    }
    for (GList *link = domain->receives.head; link; link = link->next) {
        if (san_uses(link->data, key)) {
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

/* A receive that is still empty is judged if a message comes */
static void take_away(const GQueue *list, const RoceKey *region,
                      uint64_t offset, uint64_t len, SanCause cause, bool freed)
{
    Sanitizer *san = san_of(region->obj.verbs);

    for (GList *link = list->head; link; link = link->next) {
        SanRequest *request = link->data;

        if (request->answered || !reaches(request, region, offset, len)) {
            continue;
        }
        if (request->kind || request->filled) {
            san_report(&san->findings, SAN_FREED, caused(request, cause),
                       "its buffer was %s before this request was known to "
                       "have completed", cause.what);
            san_request_disown(request);
        } else if (freed) {
            request->freed = true;
            request->cause = cause;
            san_buffer_drop(&san->buffers, &request->buffer);
        } else {
            note_orphan(request, roce_key_value(region), "unmapped");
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
    /* What free() keeps mapped is as good as ever to its next owner */
    if (!freed) {
        san_holes_add(region, offset, len, cause);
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
