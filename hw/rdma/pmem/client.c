/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * One NIC's way into the domain
 */

#include "hw/rdma/pmem/client.h"
#include "hw/rdma/pmem/commit.h"
#include "hw/rdma/pmem/power.h"

static PmemRegion *find(PmemClient *client, uint64_t addr, uint64_t *len,
                        uint64_t *offset, bool to_write)
{
    RxfHost *host = client->host;

    return !client->domain->regions ? NULL :
           host->ops->find_pmem(host->opaque, addr, len, offset, to_write);
}

/* Returns whether any of it is in pmem. With no @before, memory has that. */
static bool track(PmemClient *client, uint64_t addr, const void *before,
                  const uint8_t *after, size_t len, const RxfOrigin *origin)
{
    bool in_pmem = false;

    for (uint64_t done = 0, run, offset; done < len; done += run) {
        PmemRegion *region;

        run = len - done;
        region = find(client, addr + done, &run, &offset, true);
        if (region && client->platform != PMEM_EADR) {
            pmem_tracker_write(region->tracker, &(PmemWrite) {
                offset, run, before ?: region->memory + offset, after + done,
                origin->qpn, origin->key, client->platform == PMEM_DDIO_OFF,
                client->unflushed_limit,
            });
        }
        in_pmem |= !!region;
    }
    return in_pmem;
}

bool pmem_client_write(PmemClient *client, uint64_t addr, const void *buf,
                       size_t len, const RxfOrigin *origin)
{
    RxfHost *host = client->host;
    bool in_pmem = track(client, addr, NULL, buf, len, origin);
    bool ok = host->ops->dma_write(host->opaque, addr, buf, len, origin);

    if (in_pmem && origin->last) {
        pmem_power_pass(client->domain, PMEM_AT_WRITE);
    }
    return ok;
}

bool pmem_client_atomic(PmemClient *client, uint64_t addr, RxfAtomic *atomic,
                        const RxfOrigin *origin)
{
    RxfHost *host = client->host;
    uint64_t before, after;

    if (!host->ops->dma_atomic(host->opaque, addr, atomic, origin)) {
        return false;
    }
    if (rxf_atomic_result(atomic, &after)) {
        before = htole64(atomic->original);
        after = htole64(after);
        if (track(client, addr, &before, (void *)&after, sizeof(after),
                  origin)) {
            pmem_power_pass(client->domain, PMEM_AT_WRITE);
        }
    }
    return true;
}

/* Returns false at the first byte that cannot be made durable */
static bool walk(PmemClient *client, uint64_t addr, uint64_t len, bool flush)
{
    for (uint64_t run, offset; len; addr += run, len -= run) {
        PmemRegion *region;

        run = len;
        region = find(client, addr, &run, &offset, false);
        if (!region || !pmem_region_is_durable(region)) {
            return false;
        }
        if (flush) {
            pmem_tracker_flush(region->tracker, offset, run);
            pmem_commit_add(client->domain,
                            (PmemExtent) { region, offset, offset + run });
        }
    }
    return true;
}

bool pmem_client_can_persist(PmemClient *client, uint64_t addr, uint64_t len)
{
    return walk(client, addr, len, false);
}

bool pmem_client_flush(PmemClient *client, uint64_t addr, uint64_t len)
{
    return walk(client, addr, len, true);
}

/* Memory that has no medium is durable in the model alone */
bool pmem_client_flush_qp(PmemClient *client, uint32_t qpn)
{
    PMEM_FOREACH_REGION(region, client->domain) {
        uint64_t offset, len;

        if (region->failed) {
            if (pmem_tracker_has_writes_of(region->tracker, qpn)) {
                return false;
            }
        } else if (pmem_tracker_flush_qp(region->tracker, qpn, &offset, &len) &&
                   region->medium) {
            pmem_commit_add(client->domain,
                            (PmemExtent) { region, offset, offset + len });
        }
    }
    return true;
}

void pmem_client_commit(PmemClient *client, uint64_t ticket, int64_t delay_ns)
{
    PmemDomain *domain = client->domain;

    pmem_power_pass(domain, PMEM_AT_FLUSH);
    pmem_commit_wait(domain, &client->listener, ticket,
                     MAX(delay_ns, pmem_power_linger_ns(domain)));
}
