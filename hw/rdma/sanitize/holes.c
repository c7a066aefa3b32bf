/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A region's books: the parts that its program no longer has
 */

#include "hw/rdma/sanitize/holes.h"

#define MAX_HOLES       (1 << 20)
/* The driver may look only after several calls */
#define MAX_EXPECTED    8

typedef struct Books {
    GArray *holes;              /* in order, and none overlaps another */
    SanHole expected[MAX_EXPECTED];
    uint32_t calls;
} Books;

static Books *open_books(RoceKey *region)
{
    Books *books = region->obj.observed;

    if (!books) {
        books = region->obj.observed = g_new0(Books, 1);
        books->holes = g_array_new(false, false, sizeof(SanHole));
    }
    return books;
}

void san_holes_forget(RoceKey *region)
{
    Books *books = region->obj.observed;

    san_of(region->obj.verbs)->holes -= books->holes->len;
    g_array_unref(books->holes);
}

void san_holes_expect(RoceKey *region, uint64_t offset, uint64_t len,
                      SanCause cause)
{
    Books *books = open_books(region);

    books->expected[books->calls++ % MAX_EXPECTED] =
        (SanHole) { offset, offset + len, cause };
}

SanCause san_holes_caller(const RoceKey *region, uint64_t offset, uint64_t len)
{
    const Books *books = region->obj.observed;

    for (uint32_t age = 1; books && age <= MAX_EXPECTED; age++) {
        const SanHole *it =
            &books->expected[(books->calls - age) % MAX_EXPECTED];

        if (len ? san_overlap(offset, len, it->start, it->end - it->start)
                : it->start == it->end) {
            return it->cause;
        }
    }
    return (SanCause) { 0 };
}

static SanHole *hole_at(const GArray *holes, uint32_t index)
{
    return &g_array_index(holes, SanHole, index);
}

/* The index of the first that ends after @offset */
static uint32_t search(const GArray *holes, uint64_t offset)
{
    uint32_t low = 0, high = holes->len;

    while (low < high) {
        uint32_t middle = (low + high) / 2;

        if (hole_at(holes, middle)->end <= offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

/* It takes in those that it overlaps, and the earliest cause is kept */
void san_holes_add(RoceKey *region, uint64_t offset, uint64_t len,
                   SanCause cause)
{
    Sanitizer *san = san_of(region->obj.verbs);
    GArray *holes = open_books(region)->holes;
    SanHole hole = { region->offset + offset, region->offset + offset + len,
                     cause };
    uint32_t first = search(holes, hole.start), end = first;

    if (!len) {
        return;
    }
    for (; end < holes->len && hole_at(holes, end)->start < hole.end; end++) {
        const SanHole *old = hole_at(holes, end);

        hole = (SanHole) { MIN(hole.start, old->start), MAX(hole.end, old->end),
                           old->cause.stack ? old->cause : hole.cause };
    }
    if (end == first && san->holes == MAX_HOLES) {
        san_report_gap(&san->findings, SAN_GAP_HOLES, (SanProcess) { 0 });
        return;
    }
    san->holes += 1 - (end - first);
    g_array_remove_range(holes, first, end - first);
    g_array_insert_val(holes, first, hole);
}

const SanHole *san_holes_find(const RoceKey *region, const RoceSpan *span)
{
    const Books *books = region->obj.observed;
    uint32_t index = books ? search(books->holes, span->offset) : 0;

    return books && span->length && index < books->holes->len &&
           hole_at(books->holes, index)->start < span->offset + span->length
           ? hole_at(books->holes, index) : NULL;
}
