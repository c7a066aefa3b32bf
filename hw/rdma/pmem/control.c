/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What a host sets and asks of its persistence domain
 */

#include "hw/rdma/pmem/cpu.h"
#include "hw/rdma/pmem/power.h"

PmemDomain *pmem_domain_new(const PmemHostOps *ops, void *opaque, bool blind)
{
    PmemDomain *domain = g_new(PmemDomain, 1);

    *domain = (PmemDomain) { .ops = ops, .opaque = opaque, .blind = blind };
    pmem_power_init(domain);
    pmem_cpus_init(domain);
    return domain;
}

bool pmem_has_nics(const PmemDomain *domain)
{
    return domain->listeners;
}

bool pmem_admits(const PmemDomain *domain, PmemPlatform platform)
{
    return !domain->listeners || domain->eadr == (platform == PMEM_EADR);
}

void *pmem_region_opaque(const PmemRegion *region)
{
    return region->opaque;
}

uint64_t pmem_untracked(const PmemDomain *domain)
{
    return domain->untracked;
}

/* It must not save what a failure that is under way is about to lose */
void pmem_reset(PmemDomain *domain)
{
    if (!domain->power->failing) {
        pmem_cpus_write_back_all(domain);
    }
}

bool pmem_misses_cpus(const PmemDomain *domain)
{
    return domain->blind && !domain->eadr;
}

char *pmem_trouble(PmemDomain *domain)
{
    PMEM_LOCK_GUARD(domain);

    return g_strdup(domain->trouble);
}

bool pmem_power_is_failing(const PmemDomain *domain)
{
    return domain->power->failing;
}

void pmem_power_set_seed(PmemDomain *domain, uint64_t seed)
{
    PMEM_LOCK_GUARD(domain);

    domain->power->seed = seed;
}

uint64_t pmem_power_seed(const PmemDomain *domain)
{
    return domain->power->seed;
}

void pmem_power_arm(PmemDomain *domain, PmemCause point, uint64_t nth)
{
    PMEM_LOCK_GUARD(domain);

    domain->power->left[point] = nth;
}

uint64_t pmem_power_left(const PmemDomain *domain, PmemCause point)
{
    return domain->power->left[point];
}

uint64_t pmem_power_passed(const PmemDomain *domain, PmemCause point)
{
    return domain->power->passed[point];
}

GArray *pmem_power_survey(PmemDomain *domain, PmemCause point)
{
    PMEM_LOCK_GUARD(domain);

    return g_array_copy(domain->power->survey[point]);
}

const PmemReport *pmem_power_report(const PmemDomain *domain)
{
    return domain->power->report.listed ? &domain->power->report : NULL;
}
