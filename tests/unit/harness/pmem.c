/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A fake host's persistent memory
 *
 * Its durable image is the medium: a sync sees its extents as they are when it
 * starts, and they are there when it ends.
 */

#include <errno.h>

#include "host.h"
#include "hw/rdma/pmem/commit.h"
#include "hw/rdma/pmem/cpu.h"

typedef struct Seen {
    uint64_t offset;
    size_t len;
    uint8_t data[];
} Seen;

static int persist(void *opaque, const PmemExtent *extent)
{
    Host *host = opaque;
    size_t len = extent->end - extent->start;
    Seen *seen;

    if (!host->starts_sync) {
        memcpy(host->durable + extent->start, host->pmem + extent->start, len);
        return 0;
    }
    seen = g_malloc(sizeof(*seen) + len);
    *seen = (Seen) { extent->start, len };
    memcpy(seen->data, host->pmem + seen->offset, len);
    g_ptr_array_add(host->sync, seen);
    return 0;
}

static void submit(void *opaque, bool may_block, int64_t delay_ns)
{
    Host *host = opaque;

    host->sync = g_ptr_array_new_with_free_func(g_free);
    host->starts_sync = true;
    pmem_commit_work(&host->domain);
    host->starts_sync = false;
}

static void halt(void *opaque, bool cpus)
{
}

static void complain(void *opaque, const char *trouble)
{
}

static void store(void *host, PmemRegion *region, uint64_t offset,
                  const void *buf, size_t len)
{
    memcpy(((Host *)host)->pmem + offset, buf, len);
}

PmemRegion *domain_start(PmemDomain *domain, const void *memory, uint64_t size,
                         PmemMedium medium)
{
    pmem_power_init(domain);
    pmem_cpus_init(domain);
    return pmem_add_region(domain, "pmem", memory, size, medium, NULL);
}

void domain_stop(PmemDomain *domain)
{
    pmem_commit_cleanup(domain);
    pmem_cpus_cleanup(domain);
    pmem_power_cleanup(domain);
    pmem_free_regions(domain);
}

const PmemReport *domain_cut_power(PmemDomain *domain, uint64_t seed)
{
    domain->power->seed = seed;
    pmem_power_halt(domain);
    pmem_power_cut(domain);
    return &domain->power->report;
}

static void new_domain(Host *host)
{
    static const PmemHostOps ops = { persist, submit, halt, store, complain };

    host->domain = (PmemDomain) { .ops = &ops, .opaque = host };
    host->region = domain_start(&host->domain, host->pmem,
                                host->config.pmem_size,
                                host->config.pmem_in_file ? PMEM_FILE
                                                          : PMEM_DEVICE);
}

static void free_domain(Host *host)
{
    g_clear_pointer(&host->sync, g_ptr_array_unref);
    domain_stop(&host->domain);
}

void host_pmem_init(Host *host)
{
    host->pmem = g_malloc0(host->config.pmem_size);
    host->durable = g_malloc0(host->config.pmem_size);
    new_domain(host);
}

void host_pmem_free(Host *host)
{
    free_domain(host);
    g_free(host->durable);
    g_free(host->pmem);
}

void host_pmem_replace(Host *host)
{
    GList *listeners = host->domain.listeners;

    for (GList *link = listeners; link; link = link->next) {
        pmem_unread_forget(&((PmemClient *)link->data)->unread, 0);
    }
    free_domain(host);
    new_domain(host);
    host->domain.listeners = listeners;
    host->domain.eadr = host->config.nic.platform == PMEM_EADR;
}

PmemRegion *host_find_pmem(void *opaque, uint64_t addr, uint64_t *len,
                           uint64_t *offset, bool to_write)
{
    Host *host = opaque;

    *offset = addr - HOST_PMEM;
    return !host->pmem_is_gone && addr >= HOST_PMEM &&
           host_memory(host, addr, *len) ? host->region : NULL;
}

bool host_is_syncing(const Host *host)
{
    return host->sync;
}

bool host_is_flushing(const Host *host, uint64_t addr, uint64_t len)
{
    return pmem_commit_awaits(&host->domain, (PmemExtent) {
        host->region, addr - HOST_PMEM, addr - HOST_PMEM + len });
}

void host_finish_sync(Host *host, bool durable)
{
    g_autoptr(GPtrArray) sync = g_steal_pointer(&host->sync);

    g_assert_nonnull(sync);
    for (unsigned i = 0; durable && i < sync->len; i++) {
        const Seen *seen = sync->pdata[i];

        memcpy(host->durable + seen->offset, seen->data, seen->len);
    }
    pmem_commit_done(&host->domain, durable ? 0 : -EIO);
}

size_t host_cut_power(Host *host, uint64_t seed)
{
    bool was_paused = host->nic->host.paused;

    domain_cut_power(&host->domain, seed);
    rxf_nic_set_paused(host->nic, was_paused);
    return host->domain.power->report.bytes;
}
