/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The process's registered memory
 */

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "witness.h"

typedef struct Region {
    struct ibv_context *context;
    struct ibv_mr *mr;
    uintptr_t start, end;
    uintptr_t reach;            /* the highest end of this and all before it */
    uint64_t iova;
    bool on_demand;
    bool can_follow;            /* allocations in it can be told of */
    bool is_followed;           /* and they are, since a part was freed */
} Region;

/* In the order of their starts */
static Region *regions;
static atomic_size_t count;
static atomic_bool has_on_demand, has_followed;

bool has_regions(void)
{
    return count;
}

bool follows_heap(void)
{
    return has_followed && count;
}

static void update_reaches(size_t first)
{
    for (size_t i = first; i < count; i++) {
        regions[i].reach = MAX(regions[i].end, i ? regions[i - 1].reach : 0);
    }
}

static size_t count_before(uintptr_t addr)
{
    size_t low = 0, high = count;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (regions[middle].start < addr) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

/* Goes down from @it, or with NULL finds the last that overlaps the range */
static Region *next_overlap(Region *it, uintptr_t start, uintptr_t end)
{
    for (size_t i = it ? (size_t)(it - regions) : count_before(end);
         i-- && regions[i].reach > start;) {
        if (regions[i].end > start) {
            return &regions[i];
        }
    }
    return NULL;
}

/* No completion tells of a peer's WRITE, so it may come at any time */
static void allow_remote_writes(uintptr_t start, size_t length, unsigned access)
{
    if (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC |
                  IBV_ACCESS_MW_BIND) && length != SIZE_MAX) {
        mark_defined(start, length);
    }
}

void add_region(struct ibv_mr *mr, void *addr, size_t length, uint64_t iova,
                unsigned access)
{
    bool on_demand = access & IBV_ACCESS_ON_DEMAND;
    bool can_follow = !on_demand && can_follow_heap();
    uintptr_t start = (uintptr_t)addr;
    Region *more;
    size_t at;

    if (!count && !sees_every_free() && !has_checker()) {
        note_process(RXF_NOTE_GAP, RXF_GAP_ALLOCATOR);
    }
    allow_remote_writes(start, length, access);
    iova = access & IBV_ACCESS_ZERO_BASED ? 0 : iova;
    if (!take_lock()) {
        return;
    }
    more = realloc(regions, (count + 1) * sizeof(*more));
    if (more) {
        regions = more;
        at = count_before(start);
        memmove(more + at + 1, more + at, (count++ - at) * sizeof(*more));
        more[at] = (Region) { mr->context, mr, start, start + length, 0, iova,
                              on_demand, can_follow, false };
        update_reaches(at);
        has_on_demand |= on_demand;
    }
    drop_lock();
}

static void take_out(const struct ibv_context *context, const struct ibv_mr *mr)
{
    size_t kept = 0;

    if (!take_lock()) {
        return;
    }
    for (size_t i = 0; i < count; i++) {
        if (regions[i].mr != mr && regions[i].context != context) {
            regions[kept++] = regions[i];
        }
    }
    count = kept;
    update_reaches(0);
    drop_lock();
}

void remove_region(struct ibv_mr *mr)
{
    take_out(NULL, mr);
}

void forget_regions(const struct ibv_context *context)
{
    if (context) {
        take_out(context, NULL);
    } else {
        count = 0;
        regions = NULL;
    }
}

static bool has_key(const Region *it, const struct ibv_context *context,
                    const struct ibv_sge *sge)
{
    return context ? it->context == context && it->mr->lkey == sge->lkey
                   : it->mr->rkey == sge->lkey;
}

/* Most regions have the process's own addresses, and are found by those */
static bool find_region(struct ibv_context *context, const struct ibv_sge *sge,
                        Region *found)
{
    Region *it = NULL;

    if (!sge->length || !take_lock()) {
        return false;
    }
    do {
        it = next_overlap(it, sge->addr, sge->addr + sge->length);
    } while (it && !has_key(it, context, sge));
    for (size_t i = 0; !it && i < count; i++) {
        it = has_key(&regions[i], context, sge) ? &regions[i] : NULL;
    }
    if (it) {
        *found = *it;
    }
    drop_lock();
    return it && sge->addr - found->iova <= found->end - found->start &&
           sge->length <= found->end - found->start - (sge->addr - found->iova);
}

/* The device can copy only pages that it has. A store would replace zeros. */
void prefetch(struct ibv_context *context, const struct ibv_sge *sge)
{
    struct ibv_sge copy = *sge;
    int saved = errno;
    Region region;

    if (has_on_demand && find_region(context, sge, &region) &&
        region.on_demand &&
        ibv_advise_mr(region.mr->pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
                      IBV_ADVISE_MR_FLAG_FLUSH, &copy, 1)) {
        ibv_advise_mr(region.mr->pd, IBV_ADVISE_MR_ADVICE_PREFETCH,
                      IBV_ADVISE_MR_FLAG_FLUSH, &copy, 1);
    }
    errno = saved;
}

uint64_t find_poison(struct ibv_context *context, const struct ibv_sge *sge)
{
    uintptr_t found;
    Region region;

    if (!has_checker() || !find_region(context, sge, &region)) {
        return 0;
    }
    found = first_poisoned(sge->addr - region.iova + region.start, sge->length);
    return found ? found - region.start + region.iova : 0;
}

void define(struct ibv_context *context, const struct ibv_sge *sge)
{
    Region region;

    if (has_checker() && find_region(context, sge, &region)) {
        mark_defined(sge->addr - region.iova + region.start, sge->length);
    }
}

static bool is_registered(uintptr_t start, uintptr_t end)
{
    bool found;

    if (!count || start >= end || !take_lock()) {
        return false;
    }
    found = next_overlap(NULL, start, end);
    drop_lock();
    return found;
}

static void note_part(const Region *it, enum rxf_note_type type,
                      uintptr_t start, uintptr_t end, const char *stack)
{
    start = MAX(start, it->start);
    note(&(struct rxf_user_note) {
        it->context, RXF_ABOUT_REGION, it->mr->handle, type, start - it->start,
        MIN(end, it->end) - start, stack,
    });
}

static void follow(Region *it)
{
    if (it->can_follow && !it->is_followed) {
        has_followed = it->is_followed = true;
        note(&(struct rxf_user_note) { it->context, RXF_ABOUT_REGION,
                                       it->mr->handle, RXF_NOTE_WITNESS,
                                       .value = has_checker() });
    }
}

void note_allocation(const void *block, size_t length)
{
    uintptr_t start = (uintptr_t)block, end = start + length;

    if (!take_lock()) {
        return;
    }
    for (Region *it = NULL; (it = next_overlap(it, start, end));) {
        if (it->is_followed) {
            note_part(it, RXF_NOTE_ALLOCATED, start, end, NULL);
        }
    }
    drop_lock();
}

/* Taking a stack may free memory too */
void note_loss(Loss loss, void *addr, size_t length, Caller caller)
{
    uintptr_t start = (uintptr_t)addr, end = start + length;
    static THREAD_LOCAL bool telling;
    const char *stack;

    if (telling || !is_registered(start, end)) {
        return;
    }
    telling = true;
    stack = stack_at(caller.frame, caller.address);
    take_lock();
    for (Region *it = NULL; (it = next_overlap(it, start, end));) {
        if (loss == LOSS_FREED) {
            follow(it);
            note_part(it, RXF_NOTE_FREED, start, end, stack);
        } else if (loss == LOSS_UNMAPPED || !it->on_demand) {
            /* Discarding is how an on-demand region is made to fault again */
            note_part(it, RXF_NOTE_UNMAPPING, start, end, stack);
        }
    }
    drop_lock();
    telling = false;
}
