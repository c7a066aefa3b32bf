/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A region's shadow: the parts that its program no longer has
 */

#include "hw/rdma/sanitize/holes.h"

#define MAX_HOLES       (1 << 20)
/* The driver may look only after several calls */
#define MAX_EXPECTED    8

typedef struct Shadow {
    GArray *holes[SAN_NUM_HOLE_KINDS];  /* in order, and none overlap */
    bool follows_heap, strict;
    SanHole expected[MAX_EXPECTED];
    uint32_t calls;
} Shadow;

static Shadow *shadow_of(RoceKey *region)
{
    Shadow *shadow = region->obj.observed;

    if (!shadow) {
        shadow = region->obj.observed = g_new0(Shadow, 1);
        for (SanHoleKind kind = 0; kind < SAN_NUM_HOLE_KINDS; kind++) {
            shadow->holes[kind] = g_array_new(false, false, sizeof(SanHole));
        }
    }
    return shadow;
}

void san_holes_forget(RoceKey *region)
{
    Shadow *shadow = region->obj.observed;

    for (SanHoleKind kind = 0; kind < SAN_NUM_HOLE_KINDS; kind++) {
        san_of(region->obj.verbs)->holes -= shadow->holes[kind]->len;
        g_array_unref(shadow->holes[kind]);
    }
}

void san_holes_follow_heap(RoceKey *region, bool strict)
{
    shadow_of(region)->follows_heap = true;
    shadow_of(region)->strict = strict;
}

bool san_holes_are_strict(const RoceKey *region)
{
    return region->obj.observed && ((Shadow *)region->obj.observed)->strict;
}

void san_holes_expect(RoceKey *region, uint64_t offset, uint64_t len,
                      SanCause cause)
{
    Shadow *shadow = shadow_of(region);

    shadow->expected[shadow->calls++ % MAX_EXPECTED] =
        (SanHole) { offset, offset + len, cause };
}

SanCause san_holes_caller(const RoceKey *region, uint64_t offset, uint64_t len)
{
    const Shadow *shadow = region->obj.observed;

    for (uint32_t age = 1; shadow && age <= MAX_EXPECTED; age++) {
        const SanHole *it =
            &shadow->expected[(shadow->calls - age) % MAX_EXPECTED];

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

static void insert(Sanitizer *san, GArray *holes, uint32_t index, SanHole hole)
{
    if (hole.start >= hole.end) {
        return;
    }
    if (san->holes == MAX_HOLES) {
        san_report_gap(&san->findings, SAN_GAP_HOLES, (SanProcess) { 0 });
        return;
    }
    san->holes++;
    g_array_insert_val(holes, index, hole);
}

/* Takes out those that overlap a range. The outer two go to @ends, if any. */
static uint32_t take_out(Sanitizer *san, GArray *holes, uint64_t start,
                         uint64_t end, SanHole ends[2])
{
    uint32_t first = search(holes, start), next = first;

    for (; next < holes->len && hole_at(holes, next)->start < end; next++) {
        ends[0] = *hole_at(holes, first);
        ends[1] = *hole_at(holes, next);
    }
    san->holes -= next - first;
    g_array_remove_range(holes, first, next - first);
    return first;
}

/* It takes in those that it overlaps, and the earlier cause is kept */
void san_holes_add(RoceKey *region, SanHoleKind kind, uint64_t offset,
                   uint64_t len, SanCause cause)
{
    Sanitizer *san = san_of(region->obj.verbs);
    Shadow *shadow = shadow_of(region);
    uint64_t start = region->offset + offset, end = start + len;
    SanHole old[2] = { { start, end, cause }, { start, end, cause } };
    uint32_t index;

    if (len && (kind != SAN_FREE || shadow->follows_heap)) {
        index = take_out(san, shadow->holes[kind], start, end, old);
        insert(san, shadow->holes[kind], index, (SanHole) {
            MIN(start, old[0].start), MAX(end, old[1].end),
            old[0].cause.stack ? old[0].cause : cause,
        });
    }
}

void san_holes_allocated(RoceKey *region, uint64_t offset, uint64_t len)
{
    Sanitizer *san = san_of(region->obj.verbs);
    GArray *holes = shadow_of(region)->holes[SAN_FREE];
    uint64_t start = region->offset + offset, end = start + len;
    SanHole old[2] = { { .start = start }, { .end = end } };
    uint32_t index = take_out(san, holes, start, end, old);

    insert(san, holes, index, (SanHole) { end, old[1].end, old[1].cause });
    insert(san, holes, index, (SanHole) { old[0].start, start, old[0].cause });
}

const SanHole *san_holes_find(const RoceKey *region, SanHoleKind kind,
                              const RoceSpan *span)
{
    const Shadow *shadow = region->obj.observed;
    const GArray *holes = shadow ? shadow->holes[kind] : NULL;
    uint32_t index = holes ? search(holes, span->offset) : 0;

    return holes && span->length && index < holes->len &&
           hole_at(holes, index)->start < span->offset + span->length
           ? hole_at(holes, index) : NULL;
}
