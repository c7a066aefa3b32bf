/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: the CPUs, as the persistence domain sees them
 */

#include "qemu/osdep.h"
#include "hw/core/cpu.h"
#include "hw/lockstep/lockstep.h"
#include "qemu/timer.h"
#include "system/cpus.h"
#include "system/qtest.h"
#include "system/tcg.h"

#include "hw/rdma/rxe-flush-compat.h"
#include "hw/rdma/rxe-flush-config.h"
#include "hw/rdma/rxe-flush-cpu.h"

__thread bool rxf_own_dma;

#ifdef RXF_HAVE_NVMEM
#include "system/nvmem.h"

#include "hw/rdma/rxe-flush-stores.h"

static bool rxf_cpus_observe(void *opaque, const NvmemEvent *event)
{
    RxfCpus *cpus = opaque;
    PmemDomain *domain = cpus->domain;
    PmemCpu cpu = { event->actor.cpu_index, event->actor.thread };
    PmemExtent extent = { event->memory, event->offset,
                          event->offset + event->len };

    switch (event->action) {
    case NVMEM_DMA:
        if (!rxf_own_dma) {
            pmem_device_write(domain, extent);
        }
        return true;
    case NVMEM_STORE:
    case NVMEM_STREAM:
        if (!pmem_cpu_store(domain, cpu, extent,
                            event->action == NVMEM_STREAM)) {
            return false;
        }
        rxf_stores_note(current_cpu, event->offset, event->len);
        return true;
    case NVMEM_WRITE_BACK:
        return pmem_cpu_write_back(domain, cpu, extent);
    case NVMEM_FLUSH:
        return pmem_cpu_flush(domain, extent);
    case NVMEM_FENCE:
        return pmem_cpu_fence(domain, cpu);
    case NVMEM_FLUSH_ALL:
        return pmem_cpus_write_back_all(domain);
    }
    g_assert_not_reached();
}

const char *rxf_cpus_blindness(void)
{
    return tcg_enabled() || qtest_enabled() ? NULL :
           "KVM does not report a CPU's stores, write-backs or fences, so no "
           "verdict could be right; use TCG";
}

void rxf_cpus_track(MemoryRegion *mr, PmemRegion *region)
{
    nvmem_track(memory_region_get_ram_addr(mr), memory_region_get_ram_ptr(mr),
                memory_region_size(mr), region);
}
#else
const char *rxf_cpus_blindness(void)
{
    return "this QEMU does not report stores to an NVDIMM, so no verdict could "
           "be right; build it with the patch \"system: report what is done to "
           "non-volatile memory\"";
}

void rxf_cpus_track(MemoryRegion *mr, PmemRegion *region)
{
}
#endif

void rxf_cpus_init(RxfCpus *cpus, PmemDomain *domain)
{
    cpus->domain = domain;
    cpus->times = g_array_new(false, true, sizeof(int64_t));
#ifdef RXF_HAVE_NVMEM
    nvmem_observe(rxf_cpus_observe, cpus);
#endif
}

void rxf_cpus_pause(void)
{
    CPUState *cpu;

    CPU_FOREACH(cpu) {
        cpu_pause(cpu);
    }
}

/* A host that is busy must not make a CPU seem to have nothing left to do */
int64_t rxf_cpus_progress_ns(RxfCpus *cpus)
{
    int64_t now = qemu_clock_get_ns(lockstep_clock());
    int64_t progress = now - cpus->looked_at;
    CPUState *cpu;

    cpus->looked_at = now;
    if (lockstep_enabled()) {
        return progress;
    }
    CPU_FOREACH(cpu) {
        struct timespec ts;
        int64_t *before;
        clockid_t clock;

        if (pthread_getcpuclockid(cpu->thread->thread, &clock) ||
            clock_gettime(clock, &ts)) {
            continue;
        }
        g_array_set_size(cpus->times, MAX(cpus->times->len,
                                          cpu->cpu_index + 1));
        before = &g_array_index(cpus->times, int64_t, cpu->cpu_index);
        now = ts.tv_sec * NANOSECONDS_PER_SECOND + ts.tv_nsec;
        if (!cpu_thread_is_idle(cpu)) {
            progress = MIN(progress, now - *before);
        }
        *before = now;
    }
    return progress;
}
