/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Registered memory: who gives it away, and what is in it when it is posted
 */

#include <errno.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "witness.h"

void *__asan_region_is_poisoned(void *start, size_t size) __attribute__((weak));

typedef struct Region {
    struct ibv_context *context;
    struct ibv_mr *mr;
    uintptr_t start, end;
    uintptr_t reach;            /* the highest end of this and all before it */
    uint64_t iova;
    bool on_demand;
} Region;

/* In the order of their starts */
static Region *regions;
static atomic_size_t count;
static atomic_bool has_on_demand;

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

void add_region(struct ibv_mr *mr, void *addr, size_t length, uint64_t iova,
                bool on_demand)
{
    uintptr_t start = (uintptr_t)addr;
    Region *more;
    size_t at;

    if (!take_lock()) {
        return;
    }
    more = realloc(regions, (count + 1) * sizeof(*more));
    if (more) {
        regions = more;
        at = count_before(start);
        memmove(more + at + 1, more + at, (count++ - at) * sizeof(*more));
        more[at] = (Region) { mr->context, mr, start, start + length, 0, iova,
                              on_demand };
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

/* Only where an SGE's address is the process's own */
static bool find_region(struct ibv_context *context, const struct ibv_sge *sge,
                        Region *found)
{
    Region *it = NULL;

    if (!take_lock()) {
        return false;
    }
    do {
        it = next_overlap(it, sge->addr, sge->addr + sge->length);
    } while (it && (it->context != context || it->mr->lkey != sge->lkey ||
                    it->iova != it->start));
    if (it) {
        *found = *it;
    }
    drop_lock();
    return it;
}

/* The device can copy only pages that it has. A store would replace zeros. */
static void bring_pages(struct ibv_pd *pd, struct ibv_sge sge)
{
    int saved = errno;

    if (ibv_advise_mr(pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
                      IBV_ADVISE_MR_FLAG_FLUSH, &sge, 1)) {
        ibv_advise_mr(pd, IBV_ADVISE_MR_ADVICE_PREFETCH,
                      IBV_ADVISE_MR_FLAG_FLUSH, &sge, 1);
    }
    errno = saved;
}

uint64_t inspect(struct ibv_context *context, const struct ibv_sge *sge)
{
    Region region;

    if (!sge->length || !(has_on_demand || __asan_region_is_poisoned) ||
        !find_region(context, sge, &region)) {
        return 0;
    }
    if (region.on_demand) {
        bring_pages(region.mr->pd, *sge);
    }
    return !__asan_region_is_poisoned ? 0 :
           (uintptr_t)__asan_region_is_poisoned((void *)(uintptr_t)sge->addr,
                                                sge->length);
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

/* Taking a stack may free memory too */
static void tell(enum rxf_note_type type, void *addr, size_t length,
                 Caller caller)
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
        uintptr_t first = MAX(start, it->start);

        note(&(struct rxf_user_note) {
            it->context, RXF_ABOUT_REGION, it->mr->handle, type,
            first - it->start, MIN(end, it->end) - first, stack,
        });
    }
    drop_lock();
    telling = false;
}

INTERPOSED int munmap(void *addr, size_t length)
{
    tell(RXF_NOTE_UNMAPPING, addr, length, CALLER);
    return REAL(munmap)(addr, length);
}

INTERPOSED int madvise(void *addr, size_t length, int advice)
{
    if (advice == MADV_DONTNEED || advice == MADV_REMOVE) {
        tell(RXF_NOTE_UNMAPPING, addr, length, CALLER);
    }
    return REAL(madvise)(addr, length, advice);
}

static typeof(free) *_Atomic real_free;
static atomic_bool knows_sizes;

/* Another allocator's blocks must not be measured as glibc's */
static void __attribute__((constructor)) find_allocator(void)
{
    static THREAD_LOCAL bool finding;
    Dl_info frees, measures;

    if (!finding) {
        finding = true;
        real_free = dlsym(RTLD_NEXT, "free");
        knows_sizes = dladdr(real_free, &frees) &&
                      dladdr(malloc_usable_size, &measures) &&
                      frees.dli_fbase == measures.dli_fbase;
    }
}

/* What dlsym frees while it looks for this is lost */
INTERPOSED void free(void *block)
{
    if (!real_free) {
        find_allocator();
    }
    if (block && count && knows_sizes) {
        tell(RXF_NOTE_FREED, block, malloc_usable_size(block), CALLER);
    }
    if (real_free) {
        real_free(block);
    }
}
