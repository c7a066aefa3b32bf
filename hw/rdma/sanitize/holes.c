/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A region's shadow: the parts that its program no longer has
 */

#include "hw/rdma/sanitize/holes.h"

#define MAX_HOLES       (1 << 20)
/* The driver may look only after several calls */
#define MAX_EXPECTED    8

typedef struct Shadow {
    GArray *holes;              /* in order, and none overlaps another */
    SanHole expected[MAX_EXPECTED];
    uint32_t calls;
} Shadow;

static Shadow *shadow_of(RoceKey *region)
{
    Shadow *shadow = region->obj.observed;

    if (!shadow) {
        shadow = region->obj.observed = g_new0(Shadow, 1);
        shadow->holes = g_array_new(false, false, sizeof(SanHole));
    }
    return shadow;
}

void san_holes_forget(RoceKey *region)
{
    Shadow *shadow = region->obj.observed;

    san_of(region->obj.verbs)->holes -= shadow->holes->len;
    g_array_unref(shadow->holes);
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

/* It takes in those that it overlaps, and the earliest cause is kept */
void san_holes_add(RoceKey *region, uint64_t offset, uint64_t len,
                   SanCause cause)
{
    Sanitizer *san = san_of(region->obj.verbs);
    GArray *holes = shadow_of(region)->holes;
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
    const Shadow *shadow = region->obj.observed;
    uint32_t index = shadow ? search(shadow->holes, span->offset) : 0;

    return shadow && span->length && index < shadow->holes->len &&
           hole_at(shadow->holes, index)->start < span->offset + span->length
           ? hole_at(shadow->holes, index) : NULL;
}
