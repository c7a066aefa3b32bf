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
static bool track(PmemClient *client, PmemWrite write, bool last)
{
    PmemDomain *domain = client->domain;
    bool kept;

    RXF_RECORD(client->host, write_pmem, write.writer.id, write.extent.start,
               write.extent.end - write.extent.start);
    g_mutex_lock(&domain->lock);
    kept = last && pmem_power_keeps_write(domain, write);
    if (!kept) {
        pmem_track(domain, write.extent, write.writer);
        if (client->platform == PMEM_DDIO_OFF) {
            await_read(client, write.writer.id, write.extent);
        }
        if (last) {
            pmem_power_pass(domain, PMEM_AT_WRITE);
        }
    }
    g_mutex_unlock(&domain->lock);
    if (kept) {
        pmem_power_quiesce(domain);
    }
    return !kept;
}

/* Shortens *@len as find_pmem does. Returns false outside pmem. */
static bool find_write(PmemClient *client, uint64_t addr, uint64_t *len,
                       const RxfOrigin *origin, PmemWrite *write)
{
    write->writer = (PmemWriter) { PMEM_BY_QP, origin->qpn, origin->key };
    write->extent.region = find(client, addr, len, &write->extent.start, true);
    write->extent.end = write->extent.start + *len;
    return write->extent.region;
}

/*
 * Programs poll the end of a message to learn that all of it is there, and
 * expect an aligned word not to tear. So the last word goes alone, and last.
 */
static bool place(RxfHost *host, uint64_t addr, const uint8_t *buf, size_t len,
                  RxfOrigin origin)
{
    size_t tail = origin.last ? MIN(len, (addr + len - 1) % 8 + 1) : 0;
    RxfOrigin not_last = { origin.qpn, origin.key, false };
    size_t body = len - tail;

    return (!body || host->ops->dma_write(host->opaque, addr, buf, body,
                                          &not_last)) &&
           (!tail || host->ops->dma_write(host->opaque, addr + body, buf + body,
                                          tail, &origin));
}

bool pmem_client_write(PmemClient *client, uint64_t addr, const void *buf,
                       size_t len, const RxfOrigin *origin)
{
    if (addr + len - 1 < addr) {
        return false;
    }
    for (uint64_t done = 0, run; done < len; done += run) {
        RxfOrigin part = *origin;
        PmemWrite write = { .data = (const uint8_t *)buf + done };
        bool in_pmem;

        run = len - done;
        in_pmem = find_write(client, addr + done, &run, origin, &write);
        part.last &= done + run == len;
        if ((!in_pmem || track(client, write, part.last)) &&
            !place(client->host, addr + done, write.data, run, part)) {
            return false;
        }
    }
    return true;
}

/* If a CPU gets in between, its own store has made the line volatile */
bool pmem_client_atomic(PmemClient *client, uint64_t addr, RxfAtomic *atomic,
                        const RxfOrigin *origin)
{
    uint64_t word, len = sizeof(word);
    PmemWrite write = { .data = atomic, .is_atomic = true };
    RxfHost *host = client->host;

    if (find_write(client, addr, &len, origin, &write) && len == sizeof(word) &&
        pmem_atomic_result(write.extent, atomic, &word) &&
        !track(client, write, true)) {
        return true;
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
        pmem_power_quiesce(domain);
    }
    pmem_commit_wait(domain, &client->listener, ticket,
                     MAX(delay_ns, pmem_power_linger_ns(domain)));
}
