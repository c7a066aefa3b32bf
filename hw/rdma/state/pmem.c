/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Saved state of the persistence domain
 *
 * A stream that waits lets the host's main loop run, so the lock is never held
 * across one. It is not needed while the VM is stopped.
 */

#include "hw/rdma/pmem/claims.h"
#include "hw/rdma/pmem/commit.h"
#include "hw/rdma/pmem/cpu.h"
#include "hw/rdma/state/pmem.h"

#define PIECE_PAGES 64

enum { END, PAGE, HISTORY, THREAD, FLUSHES, TROUBLE };

typedef struct Image {
    uint64_t index;
    PmemPage page;
    PmemUndo undo;
} Image;

PmemRegion *rxf_state_region(PmemDomain *domain, PmemRegion *saved,
                             RxfStream *stream)
{
    char name[UINT8_MAX + 1] = "";

    if (!stream->loading) {
        g_strlcpy(name, saved->name, sizeof(name));
    }
    rxf_stream_bytes(stream, name,
                     rxf_stream_number(stream, 1, strlen(name), UINT8_MAX));
    PMEM_FOREACH_REGION(region, domain) {
        if (!strcmp(name, region->name)) {
            return region;
        }
    }
    rxf_stream_check(stream, false, "the NVDIMMs differ");
    return NULL;
}

static bool check_lines(const PmemRegion *region, uint64_t index,
                        uint64_t lines, RxfStream *stream)
{
    uint64_t size = region->size / PMEM_LINE;

    return rxf_stream_check(stream, index <= (size - 1) / PMEM_LINES &&
                            !(lines & ~pmem_mask(0, MIN(size - index *
                                                        PMEM_LINES, 64))),
                            "an unflushed write is outside its memory");
}

static void writer(PmemWriter *writer, RxfStream *stream)
{
    RXF_STREAM(stream, 1, writer->kind, PMEM_BY_STREAM);
    RXF_STREAM(stream, 3, writer->id, 0xffffff);
    RXF_STREAM_U32(stream, writer->key);
}

static void image(const PmemRegion *region, Image *image, RxfStream *stream)
{
    PmemPage *page = &image->page;

    RXF_STREAM_U64(stream, image->index);
    RXF_STREAM_U64(stream, page->dirty);
    RXF_STREAM_U64(stream, page->claimed[PMEM_SYNC]);
    RXF_STREAM_U64(stream, page->claimed[PMEM_FENCE]);
    RXF_STREAM_U64(stream, page->partly_claimed);
    check_lines(region, image->index, page->dirty, stream);
    PMEM_FOREACH_BIT(i, page->dirty) {
        PmemLine *line = &image->undo.lines[i];
        uint8_t durable[PMEM_LINE] = { 0 };

        rxf_stream_check(stream, RXF_STREAM_U64(stream, line->dirty),
                         "an unflushed write is empty");
        if (page->partly_claimed >> i & 1) {
            RXF_STREAM_U64(stream, line->claimed);
        }
        RXF_STREAM_U64(stream, line->version);
        writer(&line->writer, stream);
        pmem_copy_bytes(durable, image->undo.durable[i], line->dirty);
        rxf_stream_bytes(stream, durable, PMEM_LINE);
        memcpy(image->undo.durable[i], durable, PMEM_LINE);
    }
}

static void history(PmemHistory *history, RxfStream *stream)
{
    RXF_STREAM(stream, 8, history->count, INT64_MAX);
    for (uint64_t i = 0; i < MIN(history->count, PMEM_HISTORY); i++) {
        PmemVersion *version = &history->ring[i];

        rxf_stream_bytes(stream, version->data, PMEM_LINE);
        writer(&version->writer, stream);
        RXF_STREAM_U64(stream, version->bytes);
        RXF_STREAM_U64(stream, version->offset);
        RXF_STREAM_U64(stream, version->earlier);
    }
}

static void claims(PmemDomain *domain, GArray *claims, RxfStream *stream)
{
    uint32_t count = rxf_stream_number(stream, 4, claims->len,
                                       2 * PMEM_MAX_CLAIMS);

    for (uint32_t i = 0; i < count && !stream->error; i++) {
        PmemExtent extent = stream->loading ? (PmemExtent) { 0 } :
                            g_array_index(claims, PmemExtent, i);

        extent.region = rxf_state_region(domain, extent.region, stream);
        if (extent.region) {
            RXF_STREAM(stream, 8, extent.start, extent.region->size);
            RXF_STREAM(stream, 8, extent.end, extent.region->size);
        }
        if (stream->loading && !stream->error) {
            pmem_claims_add(claims, extent);
        }
    }
}

void rxf_state_pmem_set_saving(PmemDomain *domain, bool saving)
{
    PMEM_LOCK_GUARD(domain);

    PMEM_FOREACH_REGION(region, domain) {
        pmem_tracker_set_sending(region->tracker, saving);
    }
}

uint64_t rxf_state_pmem_pending(PmemDomain *domain)
{
    uint64_t pages = 0;
    PMEM_LOCK_GUARD(domain);

    PMEM_FOREACH_REGION(region, domain) {
        pages += pmem_tracker_unsent(region->tracker);
    }
    return pages * sizeof(PmemUndo);
}

static bool take_unsent(PmemDomain *domain, PmemRegion *region, Image *image)
{
    PMEM_LOCK_GUARD(domain);
    const PmemPage *page = pmem_tracker_take_unsent(region->tracker,
                                                    &image->index);

    if (page) {
        image->page = *page;
        if (page->dirty) {
            image->undo = *pmem_tracker_undo(region->tracker, page);
        }
    }
    return page;
}

static void tag(RxfStream *stream, unsigned kind)
{
    rxf_stream_number(stream, 1, kind, kind);
}

static void save_rest(PmemDomain *domain, GArray *flushes, RxfStream *stream)
{
    PMEM_FOREACH_REGION(region, domain) {
        tag(stream, HISTORY);
        rxf_state_region(domain, region, stream);
        history(pmem_tracker_history(region->tracker), stream);
    }
    PMEM_FOREACH(PmemThread, thread, domain->threads) {
        tag(stream, THREAD);
        RXF_STREAM_U64(stream, thread->id);
        claims(domain, thread->claims, stream);
    }
    if (flushes->len) {
        tag(stream, FLUSHES);
        claims(domain, flushes, stream);
    }
    if (domain->trouble) {
        tag(stream, TROUBLE);
    }
}

bool rxf_state_pmem_save(PmemDomain *domain, RxfStream *stream, bool last)
{
    /* First, since a sync can end while the stream waits */
    g_autoptr(GArray) flushes = last ? pmem_commit_claims(domain) : NULL;
    uint64_t left = last ? UINT64_MAX : PIECE_PAGES;
    Image copy;

    PMEM_FOREACH_REGION(region, domain) {
        for (; left && !stream->error && take_unsent(domain, region, &copy);
             left--) {
            tag(stream, PAGE);
            rxf_state_region(domain, region, stream);
            image(region, &copy, stream);
        }
    }
    if (last) {
        save_rest(domain, flushes, stream);
    }
    tag(stream, END);
    return !stream->error;
}

static void load_page(PmemRegion *region, RxfStream *stream)
{
    Image copy = { 0 };
    RxfError err;

    image(region, &copy, stream);
    rxf_stream_check(stream, !stream->error &&
                     pmem_tracker_put(region->tracker, copy.index, &copy.page,
                                      &copy.undo, &err),
                     "unflushed writes find no room in TMPDIR or /var/tmp");
}

/* Loading a NIC syncs the NVDIMMs, which is what these were waiting for */
static void load_flushes(PmemDomain *domain, RxfStream *stream)
{
    g_autoptr(GArray) flushes = pmem_claims_new();

    claims(domain, flushes, stream);
    pmem_claims_settle(flushes, PMEM_SYNC, true);
}

static void load_record(PmemDomain *domain, unsigned kind, RxfStream *stream)
{
    PmemRegion *region = kind == PAGE || kind == HISTORY
                         ? rxf_state_region(domain, NULL, stream) : NULL;
    uint64_t id = 0;

    if (stream->error) {
        return;
    }
    if (kind == PAGE) {
        load_page(region, stream);
    } else if (kind == HISTORY) {
        history(pmem_tracker_history(region->tracker), stream);
    } else if (kind == THREAD) {
        RXF_STREAM_U64(stream, id);
        claims(domain, pmem_thread_claims(domain, id), stream);
    } else if (kind == FLUSHES) {
        load_flushes(domain, stream);
    } else {
        pmem_give_up(domain, "tracking had stopped before the VM was saved");
    }
}

bool rxf_state_pmem_load(PmemDomain *domain, RxfStream *stream)
{
    for (unsigned kind; (kind = rxf_stream_number(stream, 1, 0, TROUBLE));) {
        load_record(domain, kind, stream);
    }
    /* What is not kept up to date would later take durable data back */
    if (stream->error || domain->blind) {
        pmem_write_back_all(domain);
    }
    return !stream->error;
}

static bool unread_page(PmemDomain *domain, PmemUnreadPage *page,
                        RxfStream *stream)
{
    if (!RXF_STREAM_U24(stream, page->qpn)) {
        return false;
    }
    page->region = rxf_state_region(domain, page->region, stream);
    RXF_STREAM_U64(stream, page->index);
    RXF_STREAM_U64(stream, page->lines);
    return rxf_stream_check(stream, page->lines, "a QP's write is empty") &&
           check_lines(page->region, page->index, page->lines, stream);
}

typedef struct Saving {
    PmemDomain *domain;
    RxfStream *stream;
} Saving;

static bool save_unread(void *opaque, PmemUnreadPage *page)
{
    Saving *saving = opaque;

    return unread_page(saving->domain, page, saving->stream);
}

/* A QP number of zero ends the list */
void rxf_state_unread(PmemUnread *unread, RxfStream *stream)
{
    PmemUnreadPage page = { 0 };

    if (!stream->loading) {
        pmem_unread_visit(unread, 0, save_unread,
                          &(Saving) { unread->domain, stream });
    }
    while (unread_page(unread->domain, &page, stream)) {
        rxf_stream_check(stream, pmem_unread_add(unread, &page),
                         "too many writes await a READ");
    }
}
