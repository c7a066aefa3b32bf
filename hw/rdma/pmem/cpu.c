/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What CPUs do to the domain
 */

#include "hw/rdma/pmem/claims.h"
#include "hw/rdma/pmem/cpu.h"
#include "hw/rdma/pmem/power.h"

static void clear_thread(void *thread)
{
    g_array_unref(((PmemThread *)thread)->claims);
}

void pmem_cpus_init(PmemDomain *domain)
{
    domain->threads = g_array_new(false, false, sizeof(PmemThread));
    g_array_set_clear_func(domain->threads, clear_thread);
}

void pmem_cpus_cleanup(PmemDomain *domain)
{
    g_array_unref(domain->threads);
}

static PmemThread *find_thread(PmemDomain *domain, uint64_t id)
{
    PMEM_FOREACH(PmemThread, thread, domain->threads) {
        if (thread->id == id) {
            return thread;
        }
    }
    return NULL;
}

static void drain(PmemDomain *domain, PmemThread *thread)
{
    if (thread) {
        pmem_claims_settle(thread->claims, PMEM_FENCE, true);
        g_array_remove_index(domain->threads,
                             thread - (PmemThread *)domain->threads->data);
    }
}

GArray *pmem_thread_claims(PmemDomain *domain, uint64_t id)
{
    PmemThread *found = find_thread(domain, id), thread = { .id = id };

    if (found) {
        return found->claims;
    }
    if (domain->threads->len == PMEM_MAX_THREADS) {
        drain(domain, (PmemThread *)domain->threads->data);
    }
    thread.claims = pmem_claims_new();
    g_array_append_val(domain->threads, thread);
    return thread.claims;
}

bool pmem_cpus_write_back_all(PmemDomain *domain)
{
    PMEM_LOCK_GUARD(domain);

    if (domain->power->cpus_halted) {
        return false;
    }
    pmem_write_back_all(domain);
    g_array_set_size(domain->threads, 0);
    return true;
}

bool pmem_cpu_store(PmemDomain *domain, PmemCpu cpu, PmemExtent extent,
                    bool non_temporal)
{
    PmemWriterKind kind = non_temporal ? PMEM_BY_STREAM : PMEM_BY_CPU;
    PMEM_LOCK_GUARD(domain);

    if (domain->power->cpus_halted) {
        return false;
    }
    pmem_track(domain, extent, (PmemWriter) { kind, cpu.index, 0 });
    if (non_temporal && extent.end > domain->untracked) {
        pmem_claims_add(pmem_thread_claims(domain, cpu.thread ?: cpu.index),
                        extent);
    }
    return true;
}

bool pmem_cpu_write_back(PmemDomain *domain, PmemCpu cpu, PmemExtent line)
{
    PMEM_LOCK_GUARD(domain);

    if (domain->power->cpus_halted) {
        return false;
    }
    if (line.end > domain->untracked) {
        domain->activity++;
        pmem_claim(pmem_thread_claims(domain, cpu.thread ?: cpu.index), line,
                   PMEM_FENCE);
    }
    return true;
}

/* Takes the lock away from the caller if the power fails here */
static bool survives_fence(PmemDomain *domain, GMutexLocker **locker)
{
    if (domain->power->cpus_halted) {
        return false;
    }
    if (!pmem_power_pass(domain, PMEM_AT_FENCE)) {
        return true;
    }
    g_clear_pointer(locker, g_mutex_locker_free);
    pmem_power_quiesce(domain);
    return false;
}

bool pmem_cpu_flush(PmemDomain *domain, PmemExtent line)
{
    PMEM_LOCK_GUARD(domain);

    if (line.end > domain->untracked && !survives_fence(domain, &locker)) {
        return false;
    }
    pmem_tracker_write_back(line.region->tracker, line.start, line.end);
    return true;
}

/* What the kernel left unfenced in a system call is on the same CPU */
static bool fence(PmemDomain *domain, PmemCpu cpu)
{
    uint64_t id = cpu.thread ?: cpu.index;
    PMEM_LOCK_GUARD(domain);

    if (!find_thread(domain, id) && !find_thread(domain, cpu.index)) {
        return true;
    }
    if (!survives_fence(domain, &locker)) {
        return false;
    }
    drain(domain, find_thread(domain, id));
    drain(domain, find_thread(domain, cpu.index));
    return true;
}

/* Each locked instruction comes here. A thread sees its own claims. */
bool pmem_cpu_fence(PmemDomain *domain, PmemCpu cpu)
{
    return !__atomic_load_n(&domain->threads->len, __ATOMIC_RELAXED) ||
           fence(domain, cpu);
}

void pmem_device_write(PmemDomain *domain, PmemExtent extent)
{
    PMEM_LOCK_GUARD(domain);

    pmem_track(domain, extent, (PmemWriter) { .kind = PMEM_BY_DEVICE });
}
