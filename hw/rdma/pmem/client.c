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

bool pmem_client_has_halted(const PmemClient *client)
{
    return client->domain->power->nics_halted;
}

static void await_read(PmemClient *client, uint32_t qpn, PmemExtent extent)
{
    for (uint64_t at = extent.start, end; at < extent.end; at = end) {
        PmemUnreadPage page = { qpn, extent.region, at / PMEM_PAGE, 0 };

        end = MIN(extent.end, (page.index + 1) * PMEM_PAGE);
        page.lines = pmem_mask(at % PMEM_PAGE / PMEM_LINE,
                               (end - 1) % PMEM_PAGE / PMEM_LINE + 1);
        if (!pmem_unread_add(&client->unread, &page) &&
            !client->domain->trouble) {
            pmem_give_up(client->domain, "too many QPs share the same pages");
        }
    }
}

/* Returns false if the power is failing, and has kept the write for later */
static bool track(PmemClient *client, uint64_t addr, const void *buf,
                  size_t len, const RxfOrigin *origin)
{
    PmemWriter writer = { PMEM_BY_QP, origin->qpn, origin->key };
    PmemDomain *domain = client->domain;
    bool fails = false, kept = false;

    for (uint64_t done = 0, run, offset; done < len; done += run) {
        PmemExtent extent;
        bool last;

        run = len - done;
        extent.region = find(client, addr + done, &run, &offset, true);
        if (!extent.region) {
            continue;
        }
        extent.start = offset;
        extent.end = offset + run;
        last = origin->last && done + run == len;

        g_mutex_lock(&domain->lock);
        kept = last && !done &&
               pmem_power_keeps_write(domain, extent, writer, buf);
        if (!kept) {
            pmem_track(domain, extent, writer);
            if (client->platform == PMEM_DDIO_OFF) {
                await_read(client, origin->qpn, extent);
            }
            fails = last && pmem_power_pass(domain, PMEM_AT_WRITE);
        }
        g_mutex_unlock(&domain->lock);
    }
    if (fails || kept) {
        pmem_power_fade(domain);
    }
    return !kept;
}

/*
 * Programs poll the end of a message to learn that all of it is there, and
 * expect an aligned word not to tear. So the last word goes alone, and last.
 */
bool pmem_client_write(PmemClient *client, uint64_t addr, const void *buf,
                       size_t len, const RxfOrigin *origin)
{
    size_t tail = origin->last ? MIN(len, (addr + len - 1) % 8 + 1) : 0;
    RxfOrigin not_last = { origin->qpn, origin->key, false };
    RxfHost *host = client->host;
    size_t body = len - tail;

    if (addr + len - 1 < addr) {
        return false;
    }
    if (!track(client, addr, buf, len, origin)) {
        return true;
    }
    return (!body || host->ops->dma_write(host->opaque, addr, buf, body,
                                          &not_last)) &&
           (!tail || host->ops->dma_write(host->opaque, addr + body,
                                          (const uint8_t *)buf + body, tail,
                                          origin));
}

/* If a CPU gets in between, its own store has made the line volatile */
bool pmem_client_atomic(PmemClient *client, uint64_t addr, RxfAtomic *atomic,
                        const RxfOrigin *origin)
{
    uint64_t word, offset, len = sizeof(word);
    PmemRegion *region = find(client, addr, &len, &offset, true);
    RxfHost *host = client->host;

    if (region && len == sizeof(word)) {
        memcpy(&word, region->memory + offset, sizeof(word));
        atomic->original = le64toh(word);
        if (rxf_atomic_result(atomic, &word)) {
            word = htole64(word);
            if (!track(client, addr, &word, sizeof(word), origin)) {
                return true;
            }
        }
    }
    return host->ops->dma_atomic(host->opaque, addr, atomic, origin);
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

static bool flush_page(void *domain, PmemUnreadPage *page)
{
    if (page->region->failed) {
        return false;
    }
    for (uint64_t lines = page->lines; lines;) {
        unsigned first = __builtin_ctzll(lines);
        /* Adding the lowest bit carries through its run */
        uint64_t rest = lines & (lines + (UINT64_C(1) << first));
        uint64_t start = page->index * PMEM_PAGE + first * PMEM_LINE;

        pmem_commit_add(domain, (PmemExtent) {
            page->region, start,
            start + __builtin_popcountll(lines ^ rest) * PMEM_LINE,
        });
        lines = rest;
    }
    return true;
}

bool pmem_client_flush_qp(PmemClient *client, uint32_t qpn)
{
    PmemDomain *domain = client->domain;

    /* Then some of its writes may not have been noted */
    if (domain->trouble) {
        PMEM_FOREACH_REGION(region, domain) {
            pmem_commit_add(domain, (PmemExtent) { region, 0, region->size });
        }
    }
    if (!pmem_unread_visit(&client->unread, qpn, flush_page, domain)) {
        return false;
    }
    pmem_unread_forget(&client->unread, qpn);
    return true;
}

void pmem_client_commit(PmemClient *client, uint64_t ticket, int64_t delay_ns)
{
    PmemDomain *domain = client->domain;
    bool fails;

    g_mutex_lock(&domain->lock);
    fails = pmem_power_pass(domain, PMEM_AT_FLUSH);
    g_mutex_unlock(&domain->lock);
    if (fails) {
        pmem_power_fade(domain);
    }
    pmem_commit_wait(domain, &client->listener, ticket,
                     MAX(delay_ns, pmem_power_linger_ns(domain)));
}
