/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Group commit
 */

#include "hw/rdma/pmem/claims.h"
#include "hw/rdma/pmem/commit.h"

/* Extents are joined across a gap, and past a number of them at any distance */
static const struct {
    uint64_t gap;
    unsigned extents;
} joining[] = {
    [PMEM_TMPFS] = { 0, 0 },
    [PMEM_FILE] = { 16 << 20, 8 },
    [PMEM_DEVICE] = { 0, 1024 },
};

typedef struct Waiter {
    PmemListener *listener;
    uint64_t ticket;
} Waiter;

struct PmemCommit {
    GArray *claims;
    GArray *extents;            /* to sync: they cover the claims */
    GArray *waiters;
    bool may_block;
    int64_t delay_ns;
};

static PmemCommit *gathering(PmemDomain *domain)
{
    if (!domain->gathering) {
        domain->gathering = g_new0(PmemCommit, 1);
        domain->gathering->claims = pmem_claims_new();
        domain->gathering->extents = g_array_new(0, 0, sizeof(PmemExtent));
        domain->gathering->waiters = g_array_new(0, 0, sizeof(Waiter));
    }
    return domain->gathering;
}

static void free_batch(PmemCommit *batch)
{
    g_array_unref(batch->claims);
    g_array_unref(batch->extents);
    g_array_unref(batch->waiters);
    g_free(batch);
}

void pmem_commit_cleanup(PmemDomain *domain)
{
    g_clear_pointer(&domain->gathering, free_batch);
    g_clear_pointer(&domain->syncing, free_batch);
}

void pmem_commit_add(PmemDomain *domain, PmemExtent extent)
{
    PmemCommit *batch = gathering(domain);
    PmemMedium medium = extent.region->medium;

    g_mutex_lock(&domain->lock);
    pmem_claim(batch->claims, extent, PMEM_SYNC);
    g_mutex_unlock(&domain->lock);
    /* Memory that has no medium is durable in the model alone */
    if (!medium) {
        return;
    }
    batch->may_block |= medium != PMEM_TMPFS;
    PMEM_FOREACH(PmemExtent, other, batch->extents) {
        if (other->region == extent.region &&
            (batch->extents->len >= joining[medium].extents ||
             MAX(other->start, extent.start) <=
             MIN(other->end, extent.end) + joining[medium].gap)) {
            other->start = MIN(other->start, extent.start);
            other->end = MAX(other->end, extent.end);
            return;
        }
    }
    g_array_append_val(batch->extents, extent);
}

void pmem_commit_wait(PmemDomain *domain, PmemListener *listener,
                      uint64_t ticket, int64_t delay_ns)
{
    PmemCommit *batch = gathering(domain);
    Waiter waiter = { listener, ticket };

    g_array_append_val(batch->waiters, waiter);
    batch->delay_ns = MAX(batch->delay_ns, delay_ns);
}

void pmem_commit_start(PmemDomain *domain)
{
    PmemCommit *batch = domain->gathering;

    if (domain->syncing || !batch || !batch->waiters->len) {
        return;
    }
    domain->syncing = g_steal_pointer(&domain->gathering);
    domain->ops->submit(domain->opaque, batch->may_block, batch->delay_ns);
}

int pmem_commit_work(PmemDomain *domain)
{
    PMEM_FOREACH(PmemExtent, extent, domain->syncing->extents) {
        int ret = domain->ops->persist(domain->opaque, extent);

        if (ret) {
            return ret;
        }
    }
    return 0;
}

static void finish(PmemCommit *batch, bool durable)
{
    PMEM_FOREACH(Waiter, waiter, batch->waiters) {
        if (waiter->listener) {
            waiter->listener->persisted(waiter->listener, waiter->ticket,
                                        durable);
        }
    }
    free_batch(batch);
}

static void settle(PmemDomain *domain, PmemCommit *batch, bool durable)
{
    PMEM_LOCK_GUARD(domain);

    if (batch) {
        pmem_claims_settle(batch->claims, PMEM_SYNC, durable);
    }
}

void pmem_commit_void(PmemDomain *domain)
{
    domain->generation++;
    settle(domain, domain->syncing, false);
    settle(domain, domain->gathering, false);
}

void pmem_commit_done(PmemDomain *domain, int ret)
{
    if (ret) {
        pmem_commit_void(domain);
    } else {
        settle(domain, domain->syncing, true);
    }
    PMEM_FOREACH(PmemExtent, extent, domain->syncing->extents) {
        if (ret) {
            pmem_region_fail(extent->region);
        }
    }
    finish(g_steal_pointer(&domain->syncing), !ret);
    /* The next batch may count on pages that this one has just lost */
    if (ret && domain->gathering) {
        finish(g_steal_pointer(&domain->gathering), false);
    }
    pmem_commit_start(domain);
}

static void forget(PmemCommit *batch, PmemListener *listener)
{
    if (batch) {
        PMEM_FOREACH(Waiter, waiter, batch->waiters) {
            if (waiter->listener == listener) {
                waiter->listener = NULL;
            }
        }
    }
}

void pmem_commit_forget(PmemDomain *domain, PmemListener *listener)
{
    forget(domain->gathering, listener);
    forget(domain->syncing, listener);
}

static bool overlaps(const PmemCommit *batch, PmemExtent extent)
{
    PMEM_FOREACH(PmemExtent, other, batch->extents) {
        if (other->region == extent.region && other->start < extent.end &&
            extent.start < other->end) {
            return true;
        }
    }
    return false;
}

bool pmem_commit_awaits(const PmemDomain *domain, PmemExtent extent)
{
    return (domain->gathering && overlaps(domain->gathering, extent)) ||
           (domain->syncing && overlaps(domain->syncing, extent));
}

GArray *pmem_commit_claims(const PmemDomain *domain)
{
    const PmemCommit *batches[] = { domain->syncing, domain->gathering };
    GArray *claims = pmem_claims_new();

    for (size_t i = 0; i < G_N_ELEMENTS(batches); i++) {
        if (batches[i]) {
            PMEM_FOREACH(PmemExtent, extent, batches[i]->claims) {
                pmem_claims_add(claims, *extent);
            }
        }
    }
    return claims;
}
