/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A fake host's persistent memory
 *
 * The durable image gets exactly the bytes that were visible when a FLUSH named
 * them, and only when the sync ends. The tracker is fed too, but has no part in
 * that image, so each can be checked against the other.
 */

#include "host.h"

typedef struct Claim {
    uint64_t offset;
    size_t len;
    uint8_t data[];
} Claim;

static Sync sync_new(void)
{
    return (Sync) {
        g_ptr_array_new_with_free_func(g_free),
        g_array_new(false, false, sizeof(uint64_t)),
    };
}

static void sync_clear(Sync *sync)
{
    g_ptr_array_set_size(sync->claims, 0);
    g_array_set_size(sync->tickets, 0);
}

static void sync_free(Sync *sync)
{
    g_ptr_array_unref(sync->claims);
    g_array_unref(sync->tickets);
}

void host_pmem_init(Host *host)
{
    host->pmem = g_malloc0(host->config.pmem_size);
    host->durable = g_malloc0(host->config.pmem_size);
    host->tracker = roce_tracker_new(host->pmem, host->config.pmem_size);
    host->sync = sync_new();
    host->next_sync = sync_new();
}

void host_pmem_free(Host *host)
{
    sync_free(&host->sync);
    sync_free(&host->next_sync);
    roce_tracker_free(host->tracker);
    g_free(host->durable);
    g_free(host->pmem);
}

void host_pmem_track(Host *host, uint64_t addr, const void *buf, size_t len,
                     const RoceOrigin *origin)
{
    roce_tracker_write(host->tracker, &(RoceWrite) {
        .offset = addr - HOST_PMEM,
        .len = len,
        .before = host_memory(host, addr, len),
        .after = buf,
        .qpn = origin->qpn,
        .key = origin->key,
        .by_qp = host->config.engine.read_persists,
        .limit = ROCE_TRACKER_MAX_LIMIT,
    });
}

bool host_can_persist(void *opaque, uint64_t addr, uint64_t len)
{
    Host *host = opaque;

    return !host->pmem_is_gone && addr >= HOST_PMEM &&
           host_memory(host, addr, len);
}

bool host_persist_range(void *opaque, uint64_t addr, uint64_t len)
{
    Host *host = opaque;
    Claim *claim;

    if (!host_can_persist(host, addr, len)) {
        return false;
    }
    claim = g_malloc(sizeof(*claim) + len);
    claim->offset = addr - HOST_PMEM;
    claim->len = len;
    memcpy(claim->data, host->pmem + claim->offset, len);
    g_ptr_array_add(host->next_sync.claims, claim);
    roce_tracker_flush(host->tracker, claim->offset, len);
    return true;
}

/* Only the tracker knows which bytes these are */
bool host_persist_writes_of(void *opaque, uint32_t qpn)
{
    uint64_t offset, len;

    roce_tracker_flush_qp(((Host *)opaque)->tracker, qpn, &offset, &len);
    return true;
}

bool host_is_syncing(const Host *host)
{
    return host->sync.tickets->len;
}

void host_persist_start(void *opaque)
{
    Host *host = opaque;
    Sync idle = host->sync;

    if (!host_is_syncing(host) && host->next_sync.tickets->len) {
        host->sync = host->next_sync;
        host->next_sync = idle;
        roce_tracker_sync_start(host->tracker);
    }
}

void host_persist_commit(void *opaque, uint64_t ticket)
{
    Host *host = opaque;

    g_array_append_val(host->next_sync.tickets, ticket);
}

static bool sync_overlaps(const Sync *sync, uint64_t offset, uint64_t len)
{
    for (unsigned i = 0; i < sync->claims->len; i++) {
        const Claim *claim = sync->claims->pdata[i];

        if (claim->offset < offset + len &&
            offset < claim->offset + claim->len) {
            return true;
        }
    }
    return false;
}

bool host_is_flushing(const Host *host, uint64_t addr, uint64_t len)
{
    return sync_overlaps(&host->sync, addr - HOST_PMEM, len) ||
           sync_overlaps(&host->next_sync, addr - HOST_PMEM, len);
}

static void end_sync(Host *host, Sync *sync, bool durable)
{
    for (unsigned i = 0; durable && i < sync->claims->len; i++) {
        const Claim *claim = sync->claims->pdata[i];

        memcpy(host->durable + claim->offset, claim->data, claim->len);
    }
    for (unsigned i = 0; i < sync->tickets->len; i++) {
        roce_persist_done(host->dev, g_array_index(sync->tickets, uint64_t, i),
                          durable);
    }
    sync_clear(sync);
}

void host_finish_sync(Host *host, bool durable)
{
    g_assert_true(host_is_syncing(host));
    roce_tracker_sync_done(host->tracker, durable);
    end_sync(host, &host->sync, durable);
    if (!durable) {
        end_sync(host, &host->next_sync, false);
    }
    host_persist_start(host);
}

typedef struct Cut {
    uint8_t *pmem;
    size_t lost;
} Cut;

static void lose(void *opaque, const RoceLoss *loss)
{
    Cut *cut = opaque;

    memcpy(cut->pmem + loss->offset, loss->durable, loss->len);
    cut->lost += loss->len;
}

static void forget_syncs(Host *host)
{
    sync_clear(&host->sync);
    sync_clear(&host->next_sync);
}

size_t host_cut_power(Host *host, uint64_t seed)
{
    Cut cut = { host->pmem, 0 };

    roce_lose_power(host->dev);
    forget_syncs(host);
    roce_tracker_cut(host->tracker, seed, lose, &cut);
    return cut.lost;
}

void host_pmem_migrate(Host *host)
{
    g_array_set_size(host->sync.tickets, 0);
    g_array_set_size(host->next_sync.tickets, 0);
    end_sync(host, &host->sync, true);
    end_sync(host, &host->next_sync, true);
    stream_reload_tracker(host->tracker);
}
