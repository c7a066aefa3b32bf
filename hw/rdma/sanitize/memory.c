/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The rules about regions: unmapped, deregistered, or left unflushed
 */

#include "hw/rdma/sanitize/memory.h"

#define MAX_HOLES 32

/* A region's books, in offsets of its pages */
typedef struct Holes {
    uint32_t count;
    struct {
        uint64_t start, end;
    } hole[MAX_HOLES];
} Holes;

void san_memory_unmapped(RoceKey *region, uint64_t offset, uint64_t len)
{
    Holes *holes = region->obj.observed ?: g_new0(Holes, 1);
    uint64_t start = region->offset + offset, end = start + len;
    uint32_t i = 0;

    region->obj.observed = holes;
    while (i < holes->count &&
           (start > holes->hole[i].end || end < holes->hole[i].start)) {
        i++;
    }
    if (i < holes->count) {
        start = MIN(start, holes->hole[i].start);
        end = MAX(end, holes->hole[i].end);
    }
    if (i < MAX_HOLES) {
        holes->hole[i].start = start;
        holes->hole[i].end = end;
        holes->count = MAX(holes->count, i + 1);
    }
}

/* Gives the address, as @key has it, of a byte of @span that is in a hole */
static bool is_stale(const RoceKey *key, const RoceSpan *span, uint64_t *addr)
{
    const Holes *holes = (key->region ?: key)->obj.observed;

    for (uint32_t i = 0; holes && i < holes->count; i++) {
        uint64_t start = MAX(span->offset, holes->hole[i].start);

        if (start < MIN(span->offset + span->length, holes->hole[i].end)) {
            *addr = key->iova + start - key->offset;
            return true;
        }
    }
    return false;
}

static void report_stale(const RoceKey *key, SanSubject subject,
                         const char *what)
{
    san_report(&san_of(key->obj.verbs)->findings, SAN_STALE_KEY, subject,
               "%s key 0x%x at 0x%" PRIx64 ", which was unmapped or replaced "
               "after its registration; the NIC still has the old pages", what,
               roce_key_value(key), subject.addr);
}

void san_memory_check_local(const SanRequest *request)
{
    const RoceSgl *sgl = &request->buffer.sgl;
    RoceSpan span;
    uint64_t addr;

    for (uint32_t i = 0; i < sgl->count; i++) {
        const RoceKey *key = san_sge_region(request->queue->owner->verbs,
                                            sgl->pd, &sgl->sge[i], &span);

        if (key && is_stale(key, &span, &addr)) {
            SanSubject subject = san_subject(request);

            subject.addr = addr;
            report_stale(key, subject, "it uses");
            return;
        }
    }
}

void san_memory_check_remote(RoceQp *qp, const RoceKey *key,
                             const RoceSpan *span, uint32_t rights)
{
    uint64_t addr;

    if (is_stale(key, span, &addr)) {
        report_stale(key, (SanSubject) { .process = san_qp(qp)->sq.process,
                                         .qpn = qp->obj.handle, .addr = addr },
                     rights & RXF_ACCESS_REMOTE_READ ?
                     "the peer reads through" : "the peer writes through");
    }
}

static bool uses(const SanRequest *request, uint32_t key)
{
    for (uint32_t i = 0; i < request->buffer.sgl.count; i++) {
        if (request->sge[i].length && le32toh(request->sge[i].lkey) == key) {
            return true;
        }
    }
    return false;
}

/* A receive that no message ever comes for does no harm, so that is a note */
static void orphan(Sanitizer *san, SanRequest *receive, uint32_t key)
{
    receive->lost_key = key;
    if (receive->filled) {
        san_report(&san->findings, SAN_DEREGISTERED, san_subject(receive),
                   "key 0x%x was deregistered before the completion of a "
                   "message to it was polled", key);
    } else if (receive->qp && roce_qp_can_receive(receive->qp)) {
        SanSubject subject = san_subject(receive);

        /* One note for the program, wherever it posted them all */
        subject.stack = NULL;
        san_report(&san->findings, SAN_ORPHANED_RECEIVE, subject,
                   "key 0x%x was deregistered while this receive was posted; a "
                   "message would now break the QP", key);
    }
}

void san_memory_deregistering(const RoceKey *region)
{
    Sanitizer *san = san_of(region->obj.verbs);
    SanDomain *domain = g_hash_table_lookup(san->domains,
                                            GUINT_TO_POINTER(region->pd));
    uint32_t key = roce_key_value(region);

    if (!domain || region->obj.users) {
        return;
    }
    for (GList *link = domain->sends.head; link; link = link->next) {
        if (uses(link->data, key)) {
            san_report(&san->findings, SAN_DEREGISTERED,
                       san_subject(link->data), "key 0x%x was deregistered "
                       "before this request was known to have completed", key);
        }
    }
    for (GList *link = domain->receives.head; link; link = link->next) {
        if (uses(link->data, key)) {
            orphan(san, link->data, key);
        }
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
