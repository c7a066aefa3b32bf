/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: finding NVDIMMs, and making ranges of them durable
 *
 * One batch is being synced by a worker thread while the next one gathers, so
 * that flushes which arrive together share a sync. A batch that cannot block
 * is spared the way to the thread and back.
 */

#include "qemu/osdep.h"
#include <libpmem2.h>

#include "block/thread-pool.h"
#include "qemu/error-report.h"
#include "qemu/madvise.h"
#include "qemu/mmap-alloc.h"
#include "qemu/range.h"
#include "qemu/timer.h"

#include "rxe-flush-compat.h"
#include "rxe-flush-pmem.h"
#include "trace.h"

/* Past this many in a batch, a range is widened instead */
#define MAX_RANGES 1024

typedef struct RxfExtent {
    RxfBackend *backend;
    Range range;
} RxfExtent;

typedef struct RxfWaiter {
    RoceDevice *roce;
    uint64_t ticket;
} RxfWaiter;

typedef struct RxfBatch {
    GArray *extents;
    GArray *waiters;
    bool may_block;
    int64_t delay_ns;           /* an injected fault */
} RxfBatch;

static RxfBackend *backends;
static RxfBatch *gathering;
static RxfBatch *syncing;
static QEMUTimer *delay_timer;

RxfBackend *rxf_pmem_first(void)
{
    return backends;
}

RxfBackend *rxf_pmem_find(MemoryRegion *mr)
{
    RXF_FOREACH_BACKEND(backend) {
        if (backend->mr == mr) {
            return backend;
        }
    }
    return NULL;
}

/*
 * QEMU asks for huge pages. In a disk's page cache one byte dirties all of
 * one, and a FLUSH of 4 KiB would then write 2 MiB.
 */
static void rxf_pmem_use_small_pages(RxfBackend *backend)
{
    RAMBlock *block = backend->mr->ram_block;

    if (qemu_ram_is_shared(block) && qemu_ram_is_named_file(block) &&
        !(block->flags & RAM_PMEM) && !backend->on_tmpfs) {
        qemu_madvise(block->host, block->max_length, QEMU_MADV_NOHUGEPAGE);
    }
}

/* Only the section is marked nonvolatile: the mark is on an alias */
static void rxf_pmem_region_add(MemoryListener *listener,
                                MemoryRegionSection *section)
{
    RxfBackend *backend;

    if (section->nonvolatile && memory_region_is_ram(section->mr) &&
        !rxf_pmem_find(section->mr)) {
        backend = g_new0(RxfBackend, 1);
        backend->mr = section->mr;
        memory_region_ref(backend->mr);
        backend->host = memory_region_get_ram_ptr(backend->mr);
        backend->tracker = roce_tracker_new(backend->host,
                                            memory_region_size(backend->mr));
        backend->on_tmpfs = qemu_fd_getfs(memory_region_get_fd(backend->mr)) ==
                            QEMU_FS_TYPE_TMPFS;
        rxf_pmem_use_small_pages(backend);
        backend->next = backends;
        backends = backend;
    }
}

static RxfBatch *rxf_batch_new(void)
{
    RxfBatch *batch = g_new0(RxfBatch, 1);

    batch->extents = g_array_new(false, false, sizeof(RxfExtent));
    batch->waiters = g_array_new(false, false, sizeof(RxfWaiter));
    return batch;
}

static void rxf_batch_submit(void *unused);

void rxf_pmem_init(void)
{
    static MemoryListener listener = {
        .name = "rxe-flush-pmem",
        .region_add = rxf_pmem_region_add,
    };

    if (!gathering) {
        gathering = rxf_batch_new();
        delay_timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, rxf_batch_submit, NULL);
        memory_listener_register(&listener, &address_space_memory);
    }
}

/* A second mapping lets libpmem2 find out how a device is made durable */
static struct pmem2_map *rxf_pmem_map(MemoryRegion *mr)
{
    struct pmem2_config *config = NULL;
    struct pmem2_source *source = NULL;
    struct pmem2_map *map = NULL;

    if (pmem2_config_new(&config) ||
        pmem2_config_set_required_store_granularity(config,
                                                    PMEM2_GRANULARITY_PAGE) ||
        pmem2_config_set_offset(config, mr->ram_block->fd_offset) ||
        pmem2_config_set_length(config, memory_region_size(mr)) ||
        pmem2_source_from_fd(&source, memory_region_get_fd(mr)) ||
        pmem2_map_new(&map, config, source)) {
        error_report("rxe-flush: cannot map memory backend %s: %s",
                     memory_region_name(mr), pmem2_errormsg());
    }
    pmem2_source_delete(&source);
    pmem2_config_delete(&config);
    return map;
}

/* Syncing a private mapping saves nothing, and an unnamed file is lost */
static bool rxf_pmem_has_medium(RxfBackend *backend)
{
    RAMBlock *block = backend->mr->ram_block;
    struct stat st;

    if (!backend->examined) {
        backend->examined = true;
        if (qemu_ram_is_shared(block) && qemu_ram_is_named_file(block) &&
            !fstat(block->fd, &st) && st.st_nlink) {
            backend->is_file = S_ISREG(st.st_mode);
            backend->map = backend->is_file ? NULL : rxf_pmem_map(backend->mr);
        }
    }
    return backend->is_file || backend->map;
}

bool rxf_pmem_is_durable(RxfBackend *backend)
{
    return rxf_pmem_has_medium(backend) &&
           !qatomic_read(&backend->sync_failed);
}

/* Even on real pmem: without MAP_SYNC, QEMU's stores leave metadata to write */
static bool rxf_pmem_needs_sync(RxfBackend *backend)
{
    return backend->is_file;
}

/* One wide msync() is cheaper than several, since it skips clean pages */
static void rxf_batch_add(RxfBackend *backend, uint64_t offset, uint64_t len)
{
    GArray *extents = gathering->extents;
    RxfExtent extent = { .backend = backend };

    trace_rxf_persist_range(memory_region_name(backend->mr), offset, len);
    range_init_nofail(&extent.range, offset, len);
    /* On tmpfs, msync() has nothing to write */
    gathering->may_block |= !backend->on_tmpfs || !rxf_pmem_needs_sync(backend);
    if (rxf_pmem_needs_sync(backend) || extents->len >= MAX_RANGES) {
        for (unsigned i = extents->len; i--;) {
            RxfExtent *other = &g_array_index(extents, RxfExtent, i);

            if (other->backend == backend) {
                range_extend(&other->range, &extent.range);
                return;
            }
        }
    }
    g_array_append_val(extents, extent);
}

void rxf_pmem_add_range(RxfBackend *backend, uint64_t offset, uint64_t len)
{
    roce_tracker_flush(backend->tracker, offset, len);
    rxf_batch_add(backend, offset, len);
}

/* Memory that is not meant to outlive QEMU is durable in the model alone */
bool rxf_pmem_add_writes_of(uint32_t qpn)
{
    RXF_FOREACH_BACKEND(backend) {
        uint64_t offset, len;

        if (qatomic_read(&backend->sync_failed)) {
            if (roce_tracker_has_writes_of(backend->tracker, qpn)) {
                return false;
            }
        } else if (roce_tracker_flush_qp(backend->tracker, qpn, &offset,
                                         &len) &&
                   rxf_pmem_has_medium(backend)) {
            rxf_batch_add(backend, offset, len);
        }
    }
    return true;
}

static int rxf_pmem_persist(RxfBackend *backend, Range *range)
{
    uint8_t *start = backend->map ? pmem2_map_get_address(backend->map)
                                  : backend->host;

    start += range_lob(range);
    if (!rxf_pmem_needs_sync(backend)) {
        pmem2_get_persist_fn(backend->map)(start, range_size(range));
        return 0;
    }
    if (qemu_msync(start, range_size(range), -1)) {
        int ret = -errno;

        /* The kernel now counts the pages as clean: a retry would lie */
        qatomic_set(&backend->sync_failed, true);
        return ret;
    }
    return 0;
}

static int rxf_batch_work(void *opaque)
{
    RxfBatch *batch = opaque;
    int ret = 0;

    for (unsigned i = 0; i < batch->extents->len && !ret; i++) {
        RxfExtent *extent = &g_array_index(batch->extents, RxfExtent, i);

        ret = rxf_pmem_persist(extent->backend, &extent->range);
    }
    return ret;
}

static void rxf_batch_finish(RxfBatch *batch, int ret)
{
    trace_rxf_persist_done(batch->waiters->len, ret);
    for (unsigned i = 0; i < batch->waiters->len; i++) {
        RxfWaiter *waiter = &g_array_index(batch->waiters, RxfWaiter, i);

        if (waiter->roce) {
            roce_persist_done(waiter->roce, waiter->ticket, !ret);
        }
    }
    g_array_unref(batch->extents);
    g_array_unref(batch->waiters);
    g_free(batch);
}

static bool rxf_pmem_check(int ret)
{
    if (ret) {
        error_report("rxe-flush: cannot sync persistent memory: %s",
                     strerror(-ret));
    }
    return !ret;
}

void rxf_pmem_start(void)
{
    if (syncing || !gathering->waiters->len) {
        return;
    }
    syncing = gathering;
    gathering = rxf_batch_new();
    RXF_FOREACH_BACKEND(backend) {
        roce_tracker_sync_start(backend->tracker);
    }
    if (syncing->delay_ns) {
        timer_mod_ns(delay_timer, qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) +
                                  syncing->delay_ns);
    } else {
        rxf_batch_submit(NULL);
    }
}

/* This may come while the VM is stopped: a paused engine only takes a note */
static void rxf_batch_done(void *unused, int ret)
{
    RXF_FOREACH_BACKEND(backend) {
        roce_tracker_sync_done(backend->tracker, !ret);
    }
    rxf_batch_finish(g_steal_pointer(&syncing), ret);
    if (!rxf_pmem_check(ret)) {
        /* The next batch may count on pages that this one has just lost */
        rxf_batch_finish(gathering, ret);
        gathering = rxf_batch_new();
    }
    rxf_pmem_start();
}

static void rxf_batch_submit(void *unused)
{
    trace_rxf_persist_start(syncing->waiters->len);
    if (syncing->may_block) {
        thread_pool_submit_aio(rxf_batch_work, syncing, rxf_batch_done, NULL);
    } else {
        rxf_batch_done(NULL, rxf_batch_work(syncing));
    }
}

void rxf_pmem_commit(RoceDevice *roce, uint64_t ticket, int64_t delay_ns)
{
    RxfWaiter waiter = { roce, ticket };

    g_array_append_val(gathering->waiters, waiter);
    gathering->delay_ns = MAX(gathering->delay_ns, delay_ns);
}

static void rxf_batch_forget(RxfBatch *batch, RoceDevice *roce)
{
    for (unsigned i = 0; batch && i < batch->waiters->len; i++) {
        RxfWaiter *waiter = &g_array_index(batch->waiters, RxfWaiter, i);

        if (waiter->roce == roce) {
            waiter->roce = NULL;
        }
    }
}

void rxf_pmem_forget(RoceDevice *roce)
{
    rxf_batch_forget(gathering, roce);
    rxf_batch_forget(syncing, roce);
}

bool rxf_pmem_sync_all(void)
{
    bool ok = true;

    RXF_FOREACH_BACKEND(backend) {
        Range all;

        range_init_nofail(&all, 0, memory_region_size(backend->mr));
        if (rxf_pmem_is_durable(backend)) {
            ok &= rxf_pmem_check(rxf_pmem_persist(backend, &all));
        }
    }
    return ok;
}
