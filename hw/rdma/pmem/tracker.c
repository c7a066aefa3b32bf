/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Which lines are volatile
 */

#include "hw/rdma/pmem/pool.h"
#include "hw/rdma/pmem/tracker.h"

#define LEAF_PAGES 512

typedef struct Leaf {
    unsigned dirty;             /* pages */
    PmemPage pages[LEAF_PAGES];
} Leaf;

struct PmemTracker {
    const uint8_t *memory;
    uint64_t num_pages;
    Leaf **leaves;
    PmemPool *pool;
    PmemHistory *history;
    uint64_t bytes, lines;
    GArray *unsent;             /* page numbers; NULL unless it is sending */
};

#define FOREACH_DIRTY_PAGE(page, index, t, start, end) \
    for (uint64_t index = (start) / PMEM_PAGE; (start) < (end) && \
         (page = next_page(t, &index, ((end) - 1) / PMEM_PAGE + 1)); index++)

PmemTracker *pmem_tracker_new(const void *memory, uint64_t size)
{
    PmemTracker *t = g_new0(PmemTracker, 1);

    t->memory = memory;
    t->num_pages = (size + PMEM_PAGE - 1) / PMEM_PAGE;
    t->leaves = g_new0(Leaf *, t->num_pages / LEAF_PAGES + 1);
    t->pool = pmem_pool_new(sizeof(PmemUndo));
    t->history = g_new0(PmemHistory, 1);
    return t;
}

void pmem_tracker_free(PmemTracker *t)
{
    pmem_tracker_set_sending(t, false);
    for (uint64_t i = 0; i <= t->num_pages / LEAF_PAGES; i++) {
        g_free(t->leaves[i]);
    }
    g_free(t->leaves);
    pmem_pool_free(t->pool);
    g_free(t->history);
    g_free(t);
}

static PmemPage *page_at(PmemTracker *t, uint64_t index)
{
    Leaf **leaf = &t->leaves[index / LEAF_PAGES];

    *leaf = *leaf ?: g_new0(Leaf, 1);
    return &(*leaf)->pages[index % LEAF_PAGES];
}

static PmemPage *next_page(PmemTracker *t, uint64_t *index, uint64_t end)
{
    for (; *index < end; ++*index) {
        Leaf *leaf = t->leaves[*index / LEAF_PAGES];

        if (!leaf || !leaf->dirty) {
            *index |= LEAF_PAGES - 1;
        } else if (leaf->pages[*index % LEAF_PAGES].dirty) {
            return &leaf->pages[*index % LEAF_PAGES];
        }
    }
    return NULL;
}

/* The bytes of the line at @at that are in a range which reaches it */
static uint64_t bytes_in(uint64_t at, uint64_t start, uint64_t end)
{
    return pmem_mask(MAX(start, at) - at, MIN(end - at, PMEM_LINE));
}

static uint64_t lines_in(uint64_t index, uint64_t start, uint64_t end)
{
    return bytes_in(index * PMEM_LINES, start / PMEM_LINE,
                    (end - 1) / PMEM_LINE + 1);
}

static int count(uint64_t mask)
{
    return mask == UINT64_MAX ? 64 : mask ? __builtin_popcountll(mask) : 0;
}

static void changed(PmemTracker *t, uint64_t index, PmemPage *page)
{
    if (t->unsent && !page->unsent) {
        page->unsent = true;
        g_array_append_val(t->unsent, index);
    }
}

static PmemLine uniform_line(const PmemPage *page, unsigned i)
{
    return (PmemLine) { .dirty = UINT64_MAX, .writer = page->writer,
                        .version = page->version ? page->version + i : 0 };
}

static PmemUndo *undo_of(PmemTracker *t, PmemPage *page)
{
    PmemUndo *undo = pmem_pool_at(t->pool, page->slot);

    for (unsigned i = 0; page->uniform && i < PMEM_LINES; i++) {
        undo->lines[i] = uniform_line(page, i);
    }
    page->uniform = false;
    return undo;
}

/* A page has a slot exactly while it is dirty. The caller takes it. */
static void set_dirty(PmemTracker *t, uint64_t index, PmemPage *page,
                      uint64_t lines, unsigned bytes)
{
    t->leaves[index / LEAF_PAGES]->dirty += !!lines - !!page->dirty;
    t->lines += count(lines) - count(page->dirty);
    t->bytes += (int)bytes - page->bytes;
    if (page->dirty && !lines) {
        pmem_pool_give(t->pool, page->slot);
        page->uniform = false;
    }
    page->dirty = lines;
    page->bytes = bytes;
    page->claimed[PMEM_SYNC] &= lines;
    page->claimed[PMEM_FENCE] &= lines;
    page->partly_claimed &= lines;
    changed(t, index, page);
}

/* @whole lines become durable, and the claimed bytes of @partly lines */
static void persist(PmemTracker *t, uint64_t index, PmemPage *page,
                    uint64_t whole, uint64_t partly)
{
    unsigned bytes = page->bytes;
    PmemUndo *undo;

    whole &= page->dirty;
    partly &= page->partly_claimed & ~whole;
    if (!(whole | partly)) {
        return;
    }
    if (whole == page->dirty) {
        set_dirty(t, index, page, 0, 0);
        return;
    }
    undo = undo_of(t, page);
    PMEM_FOREACH_BIT(i, whole | partly) {
        PmemLine *line = &undo->lines[i];
        uint64_t rest = whole >> i & 1 ? 0 : line->dirty & ~line->claimed;

        bytes -= count(line->dirty & ~rest);
        line->dirty = rest;
        whole |= (uint64_t)!rest << i;
    }
    page->partly_claimed &= ~partly;
    set_dirty(t, index, page, page->dirty & ~whole, bytes);
}

/*
 * Non-temporal stores to one line combine. Any other write ends the claims on
 * its line, and a non-temporal one evicts a line that is in the cache.
 */
static void evict(PmemTracker *t, uint64_t index, PmemPage *page,
                  uint64_t lines, bool streams)
{
    uint64_t evicted = page->claimed[PMEM_SYNC] | page->claimed[PMEM_FENCE];

    if (streams && lines & page->dirty) {
        const PmemUndo *undo = undo_of(t, page);

        evicted = 0;
        PMEM_FOREACH_BIT(i, lines & page->dirty) {
            evicted |= (uint64_t)(undo->lines[i].writer.kind !=
                                  PMEM_BY_STREAM) << i;
        }
    }
    persist(t, index, page, lines & evicted, lines);
}

static void remember(PmemTracker *t, PmemLine *line, uint64_t at,
                     uint64_t bytes)
{
    PmemVersion *version = pmem_history_add(t->history);

    memcpy(version->data, t->memory + at, PMEM_LINE);
    version->writer = line->writer;
    version->bytes = bytes;
    version->offset = at;
    version->earlier = line->version;
    line->version = t->history->count;
}

/* Bulk transfers need no record for each line, nor a rewrite its slot */
static void write_uniformly(PmemTracker *t, uint64_t index, PmemPage *page,
                            PmemWriter writer)
{
    uint64_t at = index * PMEM_PAGE, next = t->history->count + 1;

    if (!page->dirty) {
        PmemUndo *undo = pmem_pool_at(t->pool, page->slot);

        memcpy(undo->durable, t->memory + at, PMEM_PAGE);
    }
    for (unsigned i = 0; page->dirty && i < PMEM_LINES; i++) {
        PmemLine line = uniform_line(page, i);

        remember(t, &line, at + i * PMEM_LINE, UINT64_MAX);
    }
    page->uniform = true;
    page->writer = writer;
    page->version = page->dirty ? next : 0;
    set_dirty(t, index, page, UINT64_MAX, PMEM_PAGE);
}

static bool write_page(PmemTracker *t, uint64_t index, uint64_t start,
                       uint64_t end, PmemWriter writer, RxfError *err)
{
    bool streams = writer.kind == PMEM_BY_STREAM;
    uint64_t lines = lines_in(index, start, end);
    PmemPage *page = page_at(t, index);
    unsigned added = 0;
    PmemUndo *undo;

    evict(t, index, page, lines, streams);
    if (!page->dirty && !pmem_pool_take(t->pool, &page->slot, err)) {
        return false;
    }
    if (start <= index * PMEM_PAGE && end / PMEM_PAGE > index && !streams &&
        (page->uniform || !page->dirty)) {
        write_uniformly(t, index, page, writer);
        return true;
    }
    undo = undo_of(t, page);
    PMEM_FOREACH_BIT(i, lines) {
        uint64_t at = index * PMEM_PAGE + i * PMEM_LINE;
        uint64_t bytes = bytes_in(at, start, end);
        PmemLine *line = &undo->lines[i];

        if (page->dirty >> i & 1) {
            remember(t, line, at, bytes);
        } else {
            line->dirty = line->version = 0;
        }
        bytes &= ~line->dirty;
        pmem_copy_bytes(undo->durable[i], t->memory + at, bytes);
        added += count(bytes);
        line->dirty |= bytes;
        line->writer = writer;
    }
    page->claimed[PMEM_FENCE] |= streams ? lines : 0;
    set_dirty(t, index, page, page->dirty | lines, page->bytes + added);
    return true;
}

bool pmem_tracker_write(PmemTracker *t, uint64_t start, uint64_t end,
                        PmemWriter writer, RxfError *err)
{
    for (uint64_t index = start / PMEM_PAGE;
         start < end && index * PMEM_PAGE < end; index++) {
        if (!write_page(t, index, start, end, writer, err)) {
            return false;
        }
    }
    return true;
}

/*
 * A FLUSH promises only its range. Where a line holds a single write of a NIC,
 * losing the rest is that write torn. Otherwise it is a state that never was.
 */
static uint64_t claim_edges(PmemTracker *t, uint64_t index, PmemPage *page,
                            uint64_t start, uint64_t end)
{
    uint64_t edges[] = { start, end }, parts = 0;

    for (size_t e = 0; e < G_N_ELEMENTS(edges); e++) {
        unsigned i = edges[e] / PMEM_LINE % PMEM_LINES;
        uint64_t at = edges[e] & -PMEM_LINE, bit = UINT64_C(1) << i;
        PmemLine *line;

        if (at == edges[e] || at / PMEM_PAGE != index || !(page->dirty & bit)) {
            continue;
        }
        line = &undo_of(t, page)->lines[i];
        if (!line->version && line->writer.kind == PMEM_BY_QP) {
            line->claimed = (page->partly_claimed & bit ? line->claimed : 0) |
                            bytes_in(at, start, end);
            page->partly_claimed |= bit;
            parts |= bit;
        }
    }
    return parts;
}

void pmem_tracker_claim(PmemTracker *t, uint64_t start, uint64_t end,
                        PmemWait wait)
{
    PmemPage *page;

    FOREACH_DIRTY_PAGE(page, index, t, start, end) {
        page->claimed[wait] |= lines_in(index, start, end) & page->dirty &
                               ~claim_edges(t, index, page, start, end);
        changed(t, index, page);
    }
}

void pmem_tracker_settle(PmemTracker *t, uint64_t start, uint64_t end,
                         PmemWait wait, bool durable)
{
    PmemPage *page;

    FOREACH_DIRTY_PAGE(page, index, t, start, end) {
        uint64_t lines = lines_in(index, start, end);
        uint64_t partly = wait == PMEM_SYNC ? lines : 0;

        if (durable) {
            persist(t, index, page, lines & page->claimed[wait], partly);
        } else {
            page->claimed[wait] &= ~lines;
            page->partly_claimed &= ~partly;
            changed(t, index, page);
        }
    }
}

void pmem_tracker_write_back(PmemTracker *t, uint64_t start, uint64_t end)
{
    PmemPage *page;

    FOREACH_DIRTY_PAGE(page, index, t, start, end) {
        persist(t, index, page, lines_in(index, start, end), 0);
    }
}

/* A new pool gives the file's space back */
void pmem_tracker_clear(PmemTracker *t)
{
    pmem_tracker_write_back(t, 0, t->num_pages * PMEM_PAGE);
    pmem_pool_free(t->pool);
    t->pool = pmem_pool_new(sizeof(PmemUndo));
    t->history->count = 0;
}

uint64_t pmem_tracker_bytes(const PmemTracker *t)
{
    return t->bytes;
}

uint64_t pmem_tracker_lines(const PmemTracker *t)
{
    return t->lines;
}

const PmemPage *pmem_tracker_next(PmemTracker *t, uint64_t *index)
{
    return next_page(t, index, t->num_pages);
}

const PmemUndo *pmem_tracker_undo(PmemTracker *t, const PmemPage *page)
{
    return undo_of(t, (PmemPage *)page);
}

PmemHistory *pmem_tracker_history(PmemTracker *t)
{
    return t->history;
}

void pmem_tracker_set_sending(PmemTracker *t, bool sending)
{
    PmemPage *page;
    uint64_t index;

    while (pmem_tracker_take_unsent(t, &index)) {
        continue;
    }
    g_clear_pointer(&t->unsent, g_array_unref);
    if (sending) {
        t->unsent = g_array_new(false, false, sizeof(index));
        for (index = 0; (page = next_page(t, &index, t->num_pages)); index++) {
            changed(t, index, page);
        }
    }
}

uint64_t pmem_tracker_unsent(const PmemTracker *t)
{
    return t->unsent ? t->unsent->len : 0;
}

const PmemPage *pmem_tracker_take_unsent(PmemTracker *t, uint64_t *index)
{
    PmemPage *page;

    if (!pmem_tracker_unsent(t)) {
        return NULL;
    }
    *index = g_array_index(t->unsent, uint64_t, t->unsent->len - 1);
    g_array_set_size(t->unsent, t->unsent->len - 1);
    page = page_at(t, *index);
    page->unsent = false;
    return page;
}

bool pmem_tracker_put(PmemTracker *t, uint64_t index, const PmemPage *new,
                      const PmemUndo *undo, RxfError *err)
{
    PmemPage *page = page_at(t, index);
    unsigned bytes = 0;

    if (new->dirty) {
        if (!page->dirty && !pmem_pool_take(t->pool, &page->slot, err)) {
            return false;
        }
        *undo_of(t, page) = *undo;
    }
    PMEM_FOREACH_BIT(i, new->dirty) {
        bytes += count(undo->lines[i].dirty);
    }
    memcpy(page->claimed, new->claimed, sizeof(page->claimed));
    page->partly_claimed = new->partly_claimed;
    set_dirty(t, index, page, new->dirty, bytes);
    return true;
}
