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

    *region = (PmemRegion) {
        domain->regions, name, memory, size, medium, opaque,
        pmem_tracker_new(memory, size), false,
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
}

void pmem_listen(PmemDomain *domain, PmemListener *listener, bool listens)
{
    domain->listeners = listens ? g_list_append(domain->listeners, listener)
                                : g_list_remove(domain->listeners, listener);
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

uint64_t pmem_counter(const PmemDomain *domain, enum rxf_counter counter)
{
    uint64_t sum = 0;

    PMEM_FOREACH_REGION(region, domain) {
        if (counter == RXF_CNT_UNFLUSHED_BYTES) {
            sum += pmem_tracker_unflushed(region->tracker);
        } else if (counter == RXF_CNT_EVICTED_BYTES) {
            sum += pmem_tracker_evicted(region->tracker);
        }
    }
    return sum;
}
