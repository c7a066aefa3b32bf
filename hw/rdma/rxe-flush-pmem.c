/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: the VM's persistence domain, on QEMU's NVDIMMs and threads
 */

#include "qemu/osdep.h"
#include <libpmem2.h>

#include "block/thread-pool.h"
#include "qemu/error-report.h"
#include "qemu/madvise.h"
#include "qemu/main-loop.h"
#include "qemu/mmap-alloc.h"
#include "qemu/timer.h"
#include "system/qtest.h"
#include "system/reset.h"
#include "system/runstate.h"

#include "hw/lockstep/lockstep.h"
#include "hw/rdma/rxe-flush-compat.h"
#include "hw/rdma/rxe-flush-migrate.h"
#include "hw/rdma/rxe-flush-pmem.h"
#include "hw/rdma/rxe-flush-thread.h"
#include "trace.h"

/* How often to ask whether a power failure may go ahead */
#define QUIESCE_STEP_NS (2 * SCALE_MS)

#define TYPE_RXF_PMEM "rxe-flush-pmem"
OBJECT_DECLARE_SIMPLE_TYPE(RxfPmem, RXF_PMEM)

struct RxfPmem {
    Object parent_obj;

    PmemDomain *domain;
    GSList *backends;
    MemoryListener listener;
    RxfCpus cpus;
    QEMUBH *halted_bh;
    QEMUTimer *quiesce_timer;
    QEMUTimer *delay_timer;
    /* Of the sync that the timer is for */
    int64_t delay_ns;
    bool may_block;
    int sync_result;
};

/* The opaque of a PmemRegion */
typedef struct RxfBackend {
    MemoryRegion *mr;
    const char *name;
    uint8_t *host;
    PmemRegion *region;
    AddressSpace as;            /* made for the first power failure */
    struct pmem2_map *map;      /* of a DAX device, only to persist through */
} RxfBackend;

PmemRegion *rxf_pmem_find(RxfPmem *pmem, MemoryRegion *mr)
{
    for (GSList *it = pmem->backends; it; it = it->next) {
        RxfBackend *backend = it->data;

        if (backend->mr == mr) {
            return backend->region;
        }
    }
    return NULL;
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

/*
 * Syncing a private mapping saves nothing, and an unnamed file is lost. A file
 * needs msync() even on real pmem, as QEMU's mapping may lack MAP_SYNC.
 */
static PmemMedium rxf_pmem_examine(RxfBackend *backend)
{
    RAMBlock *block = backend->mr->ram_block;
    struct stat st;

    if (!qemu_ram_is_shared(block) || !qemu_ram_is_named_file(block) ||
        fstat(block->fd, &st) || !st.st_nlink) {
        return PMEM_NO_MEDIUM;
    }
    if (!S_ISREG(st.st_mode)) {
        backend->map = rxf_pmem_map(backend->mr);
        return backend->map ? PMEM_DEVICE : PMEM_NO_MEDIUM;
    }
    /* A seeded run must not depend on where its file is */
    if (qemu_fd_getfs(block->fd) == QEMU_FS_TYPE_TMPFS && !lockstep_enabled()) {
        return PMEM_TMPFS;
    }
    /* In a page cache one byte dirties a whole huge page, all to be written */
    if (!(block->flags & RAM_PMEM)) {
        qemu_madvise(block->host, block->max_length, QEMU_MADV_NOHUGEPAGE);
    }
    return PMEM_FILE;
}

/* Only the section is marked nonvolatile: the mark is on an alias */
static void rxf_pmem_region_add(MemoryListener *listener,
                                MemoryRegionSection *section)
{
    RxfPmem *pmem = container_of(listener, RxfPmem, listener);
    MemoryRegion *mr = section->mr;
    RxfBackend *backend;

    RXF_LOCK_GUARD();
    if (section->nonvolatile && memory_region_is_ram(mr) &&
        !rxf_pmem_find(pmem, mr)) {
        backend = g_new0(RxfBackend, 1);
        backend->mr = mr;
        backend->name = memory_region_name(mr);
        backend->host = memory_region_get_ram_ptr(mr);
        memory_region_ref(mr);
        backend->region = pmem_add_region(pmem->domain, backend->name,
                                          backend->host, memory_region_size(mr),
                                          rxf_pmem_examine(backend), backend);
        pmem->backends = g_slist_prepend(pmem->backends, backend);
        rxf_cpus_track(mr, backend->region);
    }
}

static int rxf_pmem_persist(void *opaque, const PmemExtent *extent)
{
    RxfBackend *backend = pmem_region_opaque(extent->region);
    struct pmem2_map *map = backend->map;
    size_t len = extent->end - extent->start;
    int ret = 0;

    trace_rxf_persist_range(backend->name, extent->start, len);
    if (map) {
        pmem2_get_persist_fn(map)(pmem2_map_get_address(map) + extent->start,
                                  len);
    } else if (qemu_msync(backend->host + extent->start, len, -1)) {
        ret = -errno;
        error_report("rxe-flush: cannot sync persistent memory: %s",
                     strerror(-ret));
    }
    return ret;
}

static int rxf_pmem_work(void *opaque)
{
    RxfPmem *pmem = opaque;

    /* ThreadSanitizer follows this, but not the thread pool's own barriers */
    qatomic_store_release(&pmem->sync_result, pmem_commit_work(pmem->domain));
    return 0;
}

/* This may come while the VM is stopped: a paused NIC only takes a note */
static void rxf_pmem_done(void *opaque, int ret)
{
    RxfPmem *pmem = opaque;

    RXF_LOCK_GUARD();
    ret = qatomic_load_acquire(&pmem->sync_result);
    trace_rxf_persist_done(ret);
    pmem_commit_done(pmem->domain, ret);
}

static void rxf_pmem_sync(void *opaque)
{
    RxfPmem *pmem = opaque;

    RXF_LOCK_GUARD();
    /* The workers are the main loop's */
    if (pmem->may_block && rxf_in_thread()) {
        aio_bh_schedule_oneshot(qemu_get_aio_context(), rxf_pmem_sync, pmem);
        return;
    }
    trace_rxf_persist_start(pmem->may_block);
    if (pmem->may_block) {
        thread_pool_submit_aio(rxf_pmem_work, pmem, rxf_pmem_done, pmem);
    } else {
        rxf_pmem_done(pmem, rxf_pmem_work(pmem));
    }
}

static void rxf_pmem_submit(void *opaque, bool may_block, int64_t delay_ns)
{
    RxfPmem *pmem = opaque;

    pmem->may_block = may_block;
    pmem->delay_ns = delay_ns;
    if (delay_ns) {
        timer_mod_ns(pmem->delay_timer,
                     qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) + delay_ns);
    } else {
        rxf_pmem_sync(pmem);
    }
}

/* Loading a snapshot takes the clock back, but not the sync that is waiting */
static void rxf_pmem_vm_state_changed(void *opaque, bool running,
                                      RunState state)
{
    RxfPmem *pmem = opaque;

    RXF_LOCK_GUARD();
    if (running && timer_pending(pmem->delay_timer)) {
        timer_mod_anticipate_ns(pmem->delay_timer, pmem->delay_ns +
                                qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL));
    }
}

static void rxf_pmem_halt_nics(PmemDomain *domain)
{
    RXF_LOCK_GUARD();
    pmem_power_halt(domain);
}

static void rxf_pmem_cut(PmemDomain *domain)
{
    const PmemReport *report;

    RXF_LOCK_GUARD();
    pmem_power_cut(domain);
    report = pmem_power_report(domain);
    trace_rxf_power_fail(report->cause, report->seed, report->bytes);
}

/* The armed failure that was under way keeps its cause */
void rxf_pmem_fail(RxfPmem *pmem)
{
    rxf_pmem_halt_nics(pmem->domain);
    /* With no lock, since this drops the BQL */
    vm_stop(RUN_STATE_PAUSED);
    if (lockstep_enabled()) {
        lockstep_machine_stops();
    }
    /* Not sooner: a CPU that had reached its fence sets it as it stops */
    timer_del(pmem->quiesce_timer);
    qemu_bh_cancel(pmem->halted_bh);
    rxf_pmem_cut(pmem->domain);
}

static void rxf_pmem_quiesce(void *opaque)
{
    RxfPmem *pmem = opaque;

    if (qtest_enabled() ||
        pmem_power_is_at_rest(pmem->domain,
                              rxf_cpus_progress_ns(&pmem->cpus))) {
        rxf_pmem_fail(pmem);
    } else {
        timer_mod_ns(pmem->quiesce_timer,
                     qemu_clock_get_ns(lockstep_clock()) + QUIESCE_STEP_NS);
    }
}

static void rxf_pmem_halted(void *opaque)
{
    RxfPmem *pmem = opaque;

    rxf_cpus_progress_ns(&pmem->cpus);
    timer_mod_ns(pmem->quiesce_timer, 0);
}

static void rxf_pmem_halt(void *opaque, bool cpus)
{
    RxfPmem *pmem = opaque;

    if (rxf_in_thread()) {
        qemu_bh_schedule(pmem->halted_bh);
        return;
    }
    BQL_LOCK_GUARD();
    if (cpus) {
        rxf_cpus_pause();
    }
    rxf_pmem_halted(pmem);
}

/* Through an address space, so that migration and TCG notice the change */
static void rxf_pmem_store(void *opaque, PmemRegion *region, uint64_t offset,
                           const void *buf, size_t len)
{
    RxfBackend *backend = pmem_region_opaque(region);

    if (!backend->as.root) {
        address_space_init(&backend->as, backend->mr, TYPE_RXF_PMEM);
    }
    address_space_write(&backend->as, offset, MEMTXATTRS_UNSPECIFIED, buf, len);
}

static void rxf_pmem_complain(void *opaque, const char *trouble)
{
    error_report("rxe-flush: %s", trouble);
}

static void rxf_pmem_reset(void *domain)
{
    RXF_LOCK_GUARD();
    pmem_reset(domain);
}

static void rxf_pmem_start(RxfPmem *pmem)
{
    static const PmemHostOps ops = {
        rxf_pmem_persist, rxf_pmem_submit, rxf_pmem_halt, rxf_pmem_store,
        rxf_pmem_complain,
    };

    pmem->domain = pmem_domain_new(&ops, pmem, rxf_cpus_blindness());
    rxf_cpus_init(&pmem->cpus, pmem->domain);
    pmem->halted_bh = qemu_bh_new(rxf_pmem_halted, pmem);
    pmem->quiesce_timer = timer_new_ns(lockstep_clock(), rxf_pmem_quiesce,
                                       pmem);
    pmem->delay_timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, rxf_pmem_sync, pmem);
    pmem->listener.name = TYPE_RXF_PMEM;
    pmem->listener.region_add = rxf_pmem_region_add;
    memory_listener_register(&pmem->listener, &address_space_memory);
    qemu_add_vm_change_state_handler(rxf_pmem_vm_state_changed, pmem);
    qemu_register_reset(rxf_pmem_reset, pmem->domain);
    rxf_migrate_domain(TYPE_RXF_PMEM, pmem->domain);
}

RxfPmem *rxf_pmem(void)
{
    Object *machine = qdev_get_machine();
    Object *obj = object_resolve_path_component(machine, TYPE_RXF_PMEM);

    if (!obj) {
        obj = object_new(TYPE_RXF_PMEM);
        object_property_add_child(machine, TYPE_RXF_PMEM, obj);
        object_unref(obj);
        rxf_pmem_start(RXF_PMEM(obj));
    }
    return RXF_PMEM(obj);
}

PmemDomain *rxf_pmem_domain(void)
{
    return rxf_pmem()->domain;
}

static const TypeInfo rxf_pmem_types[] = {
    {
        .name = TYPE_RXF_PMEM,
        .parent = TYPE_OBJECT,
        .instance_size = sizeof(RxfPmem),
    },
};

DEFINE_TYPES(rxf_pmem_types)
