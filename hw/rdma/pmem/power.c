/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Power failure
 */

#include "hw/rdma/pmem/commit.h"
#include "hw/rdma/pmem/power.h"

#define LINGER_WRITES   4
#define LINGER_NS       (2 * RXF_MS)
/* Enough for an emulated CPU to take page faults and other tasks' turns */
#define QUIET_NS        (25 * RXF_MS)
#define MAX_QUIESCE_NS  (200 * RXF_MS)

typedef struct Cut {
    PmemReport *report;
    PmemRegion *region;
    PmemLoss range;             /* the one that may still grow */
} Cut;

void pmem_power_init(PmemDomain *domain)
{
    domain->power = g_new0(PmemPower, 1);
    for (int point = 0; point < PMEM_NUM_POINTS; point++) {
        domain->power->survey[point] = g_array_new(0, 0, sizeof(uint64_t));
    }
}

static void clear_report(PmemReport *report)
{
    g_clear_pointer(&report->listed, g_array_unref);
    g_free(report->trouble);
}

void pmem_power_cleanup(PmemDomain *domain)
{
    for (int point = 0; point < PMEM_NUM_POINTS; point++) {
        g_array_unref(domain->power->survey[point]);
    }
    clear_report(&domain->power->report);
    g_free((void *)domain->power->last_write.data);
    g_free(domain->power);
}

void pmem_power_restart(PmemDomain *domain)
{
    PMEM_LOCK_GUARD(domain);

    pmem_power_cleanup(domain);
    pmem_power_init(domain);
}

static void begin_to_fail(PmemDomain *domain, PmemCause cause)
{
    PmemPower *power = domain->power;

    power->failing = true;
    power->cpus_halted = cause == PMEM_AT_FENCE;
    power->cause = cause;
    power->quiescing_ns = power->quiet_ns = 0;
    power->activity = domain->activity;
    memset(power->left, 0, sizeof(power->left));
}

bool pmem_power_pass(PmemDomain *domain, PmemCause point)
{
    PmemPower *power = domain->power;
    uint64_t lines = 0;

    domain->activity++;
    if (power->passed[point]++ < PMEM_MAX_SURVEYED) {
        PMEM_FOREACH_REGION(region, domain) {
            lines += pmem_tracker_lines(region->tracker);
        }
        g_array_append_val(power->survey[point], lines);
    }
    if (power->failing || !power->left[point] || --power->left[point]) {
        return false;
    }
    begin_to_fail(domain, point);
    return true;
}

bool pmem_power_keeps_write(PmemDomain *domain, PmemWrite write)
{
    PmemPower *power = domain->power;

    if (power->failing || power->left[PMEM_AT_WRITE] != 1) {
        return false;
    }
    write.data = g_memdup2(write.data, write.is_atomic ? sizeof(RxfAtomic) :
                           write.extent.end - write.extent.start);
    power->last_write = write;
    return pmem_power_pass(domain, PMEM_AT_WRITE);
}

static void halt_nics(PmemDomain *domain)
{
    domain->power->nics_halted = true;
    for (GList *link = domain->listeners; link; link = link->next) {
        ((PmemListener *)link->data)->halted(link->data);
    }
    pmem_commit_void(domain);
}

void pmem_power_quiesce(PmemDomain *domain)
{
    bool cpus = domain->power->cause == PMEM_AT_FENCE;

    if (!cpus) {
        halt_nics(domain);
    }
    domain->ops->halt(domain->opaque, cpus);
}

/* Just before the power fails, what may overtake a FLUSH gets the time to */
int64_t pmem_power_linger_ns(const PmemDomain *domain)
{
    uint64_t left = domain->power->left[PMEM_AT_WRITE];

    return left && left <= LINGER_WRITES ? LINGER_NS : 0;
}

bool pmem_power_is_at_rest(PmemDomain *domain, int64_t ns)
{
    PmemPower *power = domain->power;
    PMEM_LOCK_GUARD(domain);

    power->quiescing_ns += ns;
    power->quiet_ns = power->activity == domain->activity ? power->quiet_ns + ns
                                                          : 0;
    power->activity = domain->activity;
    return power->quiet_ns >= QUIET_NS || power->quiescing_ns >= MAX_QUIESCE_NS;
}

void pmem_power_halt(PmemDomain *domain)
{
    g_mutex_lock(&domain->lock);
    if (!domain->power->failing) {
        begin_to_fail(domain, PMEM_ON_REQUEST);
    }
    domain->power->cpus_halted = true;
    g_mutex_unlock(&domain->lock);
    halt_nics(domain);
}

/* An atomic acts on what the CPUs have left meanwhile */
static void land_last_write(PmemDomain *domain)
{
    PmemWrite *write = &domain->power->last_write;
    g_autofree void *data = (void *)g_steal_pointer(&write->data);
    PmemExtent extent = write->extent;
    uint64_t word;

    if (data && (!write->is_atomic ||
                 pmem_atomic_result(extent, data, &word))) {
        pmem_track(domain, extent, write->writer);
        domain->ops->store(domain->opaque, extent.region, extent.start,
                           write->is_atomic ? &word : data,
                           extent.end - extent.start);
    }
}

static void end_range(Cut *cut)
{
    PmemLostRange range = { cut->region->name, cut->range };

    if (cut->range.len && cut->report->ranges++ < PMEM_MAX_LISTED) {
        g_array_append_val(cut->report->listed, range);
    }
    cut->range.len = 0;
}

static void lose(void *opaque, const PmemLoss *loss)
{
    Cut *cut = opaque;
    PmemLoss *range = &cut->range;

    cut->report->bytes += loss->len;
    if (range->offset + range->len == loss->offset &&
        range->lack == loss->lack &&
        !memcmp(&range->writer, &loss->writer, sizeof(loss->writer))) {
        range->len += loss->len;
    } else {
        end_range(cut);
        *range = *loss;
    }
}

static void take_back(PmemDomain *domain, PmemRegion *region)
{
    Cut cut = { .report = &domain->power->report, .region = region };
    uint8_t data[PMEM_PAGE];
    const PmemPage *page;

    for (uint64_t i = 0; (page = pmem_tracker_next(region->tracker, &i)); i++) {
        size_t len = MIN(PMEM_PAGE, region->size - i * PMEM_PAGE);

        memcpy(data, region->memory + i * PMEM_PAGE, len);
        pmem_outcome(region->tracker, i, page, cut.report->seed, data, lose,
                     &cut);
        domain->ops->store(domain->opaque, region, i * PMEM_PAGE, data, len);
    }
    end_range(&cut);
}

void pmem_power_cut(PmemDomain *domain)
{
    PmemPower *power = domain->power;

    g_mutex_lock(&domain->lock);
    land_last_write(domain);
    clear_report(&power->report);
    power->report = (PmemReport) {
        .cause = power->cause,
        .seed = power->seed,
        .listed = g_array_new(false, false, sizeof(PmemLostRange)),
        .trouble = g_strdup(domain->trouble),
    };
    PMEM_FOREACH_REGION(region, domain) {
        take_back(domain, region);
    }
    pmem_write_back_all(domain);
    power->failing = power->nics_halted = power->cpus_halted = false;
    g_mutex_unlock(&domain->lock);

    pmem_persist_all(domain);
    for (GList *link = domain->listeners; link; link = link->next) {
        ((PmemListener *)link->data)->lost_power(link->data);
    }
}
