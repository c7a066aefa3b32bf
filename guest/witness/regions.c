/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The process's registered memory
 */

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "intervals.h"
#include "witness.h"

/* What regions are looked up by */
typedef enum Index { BY_ADDRESS, BY_KEY, BY_MR, INDEXES } Index;

typedef struct Region {
    Interval in[INDEXES];
    struct ibv_context *context;
    struct ibv_mr *mr;
    uintptr_t start, end;
    uint64_t iova;
    bool on_demand;
    bool can_follow;            /* allocations in it can be told of */
    bool is_followed;           /* and they are, since a part was freed */
} Region;

static Interval *regions[INDEXES];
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

/* The next after @last in the range, or with NULL the first */
static Region *next_in(Index index, const Region *last, uintptr_t start,
                       uintptr_t end)
{
    Interval *found = intervals_next(regions[index],
                                     last ? &last->in[index] : NULL,
                                     start, end);

    return found ? (Region *)(found - index) : NULL;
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
    Region *it;

    if (!count && !sees_every_free() && !has_checker()) {
        note_process(RXF_NOTE_GAP, RXF_GAP_ALLOCATOR);
    }
    allow_remote_writes(start, length, access);
    iova = access & IBV_ACCESS_ZERO_BASED ? 0 : iova;
    if (!take_lock()) {
        return;
    }
    it = malloc(sizeof(*it));
    if (it) {
        *it = (Region) {
            .in[BY_ADDRESS] = { start, start + length },
            .in[BY_KEY] = { mr->lkey, (uintptr_t)mr->lkey + 1 },
            .in[BY_MR] = { (uintptr_t)mr, (uintptr_t)mr + 1 },
            .context = mr->context, .mr = mr, .start = start,
            .end = start + length, .iova = iova, .on_demand = on_demand,
            .can_follow = can_follow,
        };
        for (Index i = 0; i < INDEXES; i++) {
            intervals_add(&regions[i], &it->in[i]);
        }
        count++;
        has_on_demand |= on_demand;
    }
    drop_lock();
}

/* Those of @context whose struct ibv_mr is in the range */
static void take_out(const struct ibv_context *context, uintptr_t start,
                     uintptr_t end)
{
    if (!take_lock()) {
        return;
    }
    for (Region *it = next_in(BY_MR, NULL, start, end), *next; it; it = next) {
        next = next_in(BY_MR, it, start, end);
        if (it->context == context) {
            for (Index i = 0; i < INDEXES; i++) {
                intervals_remove(&regions[i], &it->in[i]);
            }
            count--;
            free(it);
        }
    }
    drop_lock();
}

void remove_region(struct ibv_mr *mr)
{
    take_out(mr->context, (uintptr_t)mr, (uintptr_t)mr + 1);
}

void forget_regions(const struct ibv_context *context)
{
    if (context) {
        take_out(context, 0, UINTPTR_MAX);
    } else {
        count = 0;
        memset(regions, 0, sizeof(regions));
    }
}

static bool contains(const Region *it, const struct ibv_sge *sge)
{
    uint64_t offset = sge->addr - it->iova, length = it->end - it->start;

    return offset <= length && sge->length <= length - offset;
}

/* A region's rkey is its lkey. With no @context, any device's will do. */
static bool find_region(struct ibv_context *context, const struct ibv_sge *sge,
                        Region *found)
{
    Region *it = NULL;

    if (!sge->length || !take_lock()) {
        return false;
    }
    do {
        it = next_in(BY_KEY, it, sge->lkey, (uintptr_t)sge->lkey + 1);
    } while (it && ((context && it->context != context) || !contains(it, sge)));
    if (it) {
        *found = *it;
    }
    drop_lock();
    return it;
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
    found = next_in(BY_ADDRESS, NULL, start, end);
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
    for (Region *it = NULL; (it = next_in(BY_ADDRESS, it, start, end));) {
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
    for (Region *it = NULL; (it = next_in(BY_ADDRESS, it, start, end));) {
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
