/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Power failure
 */

#include "hw/rdma/pmem/power.h"

#define LINGER_WRITES   4
#define LINGER_NS       (2 * RXF_MS)

typedef struct Cut {
    PmemDomain *domain;
    PmemRegion *region;
    PmemLoss range;             /* the one that may still grow */
} Cut;

void pmem_power_init(PmemDomain *domain)
{
    domain->power = g_new0(PmemPower, 1);
}

void pmem_power_cleanup(PmemDomain *domain)
{
    g_clear_pointer(&domain->power->report.listed, g_array_unref);
    g_free(domain->power);
}

void pmem_power_halt(PmemDomain *domain, PmemCause cause)
{
    PmemPower *power = domain->power;

    if (power->halted) {
        return;
    }
    power->halted = true;
    power->cause = cause;
    memset(power->left, 0, sizeof(power->left));
    for (GList *link = domain->listeners; link; link = link->next) {
        ((PmemListener *)link->data)->halted(link->data);
    }
    PMEM_FOREACH_REGION(region, domain) {
        pmem_tracker_sync_done(region->tracker, false);
    }
}

void pmem_power_pass(PmemDomain *domain, PmemCause point)
{
    PmemPower *power = domain->power;

    power->passed[point]++;
    if (power->left[point] && !--power->left[point]) {
        pmem_power_halt(domain, point);
        domain->ops->halt(domain->opaque);
    }
}

/* Just before the power fails, what may overtake a FLUSH gets the time to */
int64_t pmem_power_linger_ns(const PmemDomain *domain)
{
    uint64_t left = domain->power->left[PMEM_AT_WRITE];

    return left && left <= LINGER_WRITES ? LINGER_NS : 0;
}

static void end_range(Cut *cut)
{
    PmemReport *report = &cut->domain->power->report;
    PmemLostRange range = { cut->region, cut->range };

    if (cut->range.len && report->ranges++ < PMEM_MAX_LISTED) {
        g_array_append_val(report->listed, range);
    }
    cut->range.len = 0;
}

static void lose(void *opaque, const PmemLoss *loss)
{
    Cut *cut = opaque;
    PmemDomain *domain = cut->domain;
    PmemLoss *range = &cut->range;

    domain->ops->restore(domain->opaque, cut->region, loss->offset,
                         loss->durable, loss->len);
    domain->power->report.bytes += loss->len;
    if (range->offset + range->len == loss->offset &&
        range->qpn == loss->qpn && range->key == loss->key) {
        range->len += loss->len;
    } else {
        end_range(cut);
        *range = *loss;
    }
}

void pmem_power_cut(PmemDomain *domain)
{
    PmemPower *power = domain->power;

    g_clear_pointer(&power->report.listed, g_array_unref);
    power->report = (PmemReport) {
        .cause = power->cause,
        .seed = power->seed,
        .listed = g_array_new(false, false, sizeof(PmemLostRange)),
    };
    PMEM_FOREACH_REGION(region, domain) {
        Cut cut = { .domain = domain, .region = region };

        pmem_tracker_cut(region->tracker, power->seed, lose, &cut);
        end_range(&cut);
    }
    pmem_persist_all(domain);
    for (GList *link = domain->listeners; link; link = link->next) {
        ((PmemListener *)link->data)->lost_power(link->data);
    }
    power->halted = false;
}
