/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The persistence domain's NVDIMMs and listeners
 */

#include "hw/rdma/pmem/domain.h"

PmemRegion *pmem_add_region(PmemDomain *domain, const char *name,
                            const void *memory, uint64_t size,
                            PmemMedium medium, void *opaque)
{
    PmemRegion *region = g_new(PmemRegion, 1);
    PMEM_LOCK_GUARD(domain);

    *region = (PmemRegion) {
        domain->regions, domain->regions ? domain->regions->number + 1 : 0,
        name, memory, size, medium, opaque, pmem_tracker_new(memory, size),
        false,
    };
    domain->regions = region;
    return region;
}

void pmem_free_regions(PmemDomain *domain)
{
    while (domain->regions) {
        g_autofree PmemRegion *region = domain->regions;

        domain->regions = region->next;
        pmem_tracker_free(region->tracker);
    }
    g_free(domain->trouble);
}

void pmem_listen(PmemDomain *domain, PmemListener *listener, bool listens)
{
    domain->listeners = listens ? g_list_append(domain->listeners, listener)
                                : g_list_remove(domain->listeners, listener);
}

void pmem_write_back_all(PmemDomain *domain)
{
    PMEM_FOREACH_REGION(region, domain) {
        pmem_tracker_clear(region->tracker);
    }
    g_clear_pointer(&domain->trouble, g_free);
}

void pmem_give_up(PmemDomain *domain, const char *why)
{
    pmem_write_back_all(domain);
    domain->trouble = g_strdup_printf("unflushed writes are not being tracked, "
                                      "so the power cannot fail: %s", why);
    domain->ops->complain(domain->opaque, domain->trouble);
}

void pmem_track(PmemDomain *domain, PmemExtent extent, PmemWriter writer)
{
    PmemTracker *tracker = extent.region->tracker;
    uint64_t start = MAX(extent.start, domain->untracked);
    RxfError err;

    if (domain->blind || domain->trouble || start >= extent.end) {
        return;
    }
    domain->activity++;
    /* eADR does not save what waits in a write-combining buffer */
    if (domain->eadr && writer.kind != PMEM_BY_STREAM) {
        pmem_tracker_write_back(tracker, start, extent.end);
    } else if (!pmem_tracker_write(tracker, start, extent.end, writer, &err)) {
        pmem_give_up(domain, err.text);
    }
}

bool pmem_atomic_result(PmemExtent word, RxfAtomic *atomic, uint64_t *bytes)
{
    bool writes;

    memcpy(bytes, word.region->memory + word.start, sizeof(*bytes));
    atomic->original = le64toh(*bytes);
    writes = rxf_atomic_result(atomic, bytes);
    *bytes = htole64(*bytes);
    return writes;
}

void pmem_set_untracked(PmemDomain *domain, uint64_t bytes)
{
    PMEM_LOCK_GUARD(domain);

    domain->untracked = bytes;
    PMEM_FOREACH_REGION(region, domain) {
        pmem_tracker_write_back(region->tracker, 0, MIN(bytes, region->size));
    }
}

void pmem_region_fail(PmemRegion *region)
{
    region->failed = true;
}

int pmem_persist_all(PmemDomain *domain)
{
    int result = 0;

    PMEM_FOREACH_REGION(region, domain) {
        PmemExtent all = { region, 0, region->size };
        int ret = pmem_region_is_durable(region)
                  ? domain->ops->persist(domain->opaque, &all) : 0;

        region->failed |= ret;
        result = result ?: ret;
    }
    return result;
}

uint64_t pmem_unflushed(PmemDomain *domain)
{
    uint64_t sum = 0;
    PMEM_LOCK_GUARD(domain);

    PMEM_FOREACH_REGION(region, domain) {
        sum += pmem_tracker_bytes(region->tracker);
    }
    return sum;
}
