/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * lockstep: running one machine's CPUs, timers and bottom halves in one thread
 *
 * The host can make a CPU leave the guest at any instruction. So nothing here
 * may happen because a CPU has returned, but only because a time has come or
 * because the guest has done something that makes it return.
 */

#include "qemu/osdep.h"
#include "exec/cpu-common.h"
#include "qapi/error.h"
#include "qemu/guest-random.h"
#include "qemu/main-loop.h"
#include "qemu/timer.h"
#include "system/cpus.h"
#include "system/runstate.h"

#include "hw/lockstep/compat.h"
#include "hw/lockstep/cpus.h"
#include "hw/lockstep/window.h"

#define SLICE_NS            (10 * SCALE_US)
#define PAUSE_NS            40

/*
 * Time is skipped for a CPU that only polls. A program may count its polls, so
 * it loses no more than a busy scheduler could take from it, and from then on a
 * share that takes millions of polls to add up.
 */
#define MAX_POLLING_NS      (32 * SCALE_US)     /* between two reports */
#define QUICK_SKIP_NS       (25 * SCALE_MS)
#define QUICK_SHARE         2
#define SLOW_SHARE          8192

static int64_t now(void)
{
    return qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);
}

bool lockstep_cpus_init(LockstepCpus *cpus, void (*thread)(void), Error **errp)
{
    if (!LOCKSTEP_CAN_DRIVE) {
        error_setg(errp, "this QEMU lacks the patch that lets a device drive "
                   "icount");
        return false;
    }
    if (icount_enabled() != ICOUNT_PRECISE || icount_to_ns(1) != 1) {
        error_setg(errp, "it needs -icount shift=0,sleep=off");
        return false;
    }
    cpus->each = g_new(LockstepCpu, current_machine->smp.max_cpus);
    lockstep_cpus_reset(cpus);
    icount_set_driver(thread);
    return true;
}

void lockstep_cpus_reset(LockstepCpus *cpus)
{
    memset(cpus->each, 0, sizeof(*cpus->each) * current_machine->smp.max_cpus);
    *cpus = (LockstepCpus) {
        .each = cpus->each, .current = first_cpu, .stall_at = LOCKSTEP_NEVER,
    };
}

static void serve_requests(void)
{
    CPUState *cpu;

    CPU_FOREACH(cpu) {
        if (cpu->stop || !cpu_work_list_empty(cpu)) {
            current_cpu = cpu;
            lockstep_process_cpu_events(cpu);
        }
    }
}

static bool has_requests(void)
{
    CPUState *cpu;

    CPU_FOREACH(cpu) {
        if (cpu->stop || !cpu_work_list_empty(cpu)) {
            return true;
        }
    }
    return false;
}

void lockstep_cpus_wait(void)
{
    if (!has_requests()) {
        qemu_cond_wait_bql(first_cpu->halt_cond);
    }
    serve_requests();
}

void lockstep_cpus_seed(uint64_t seed)
{
    qemu_guest_random_reseed_thread(seed);
}

bool lockstep_cpus_need_main_loop(const LockstepCpus *cpus)
{
    return cpus->stopping || qemu_shutdown_requested_get() ||
           qemu_reset_requested_get();
}

static int64_t ready_at(const LockstepCpus *cpus, CPUState *cpu)
{
    const LockstepCpu *own = &cpus->each[cpu->cpu_index];

    if (cpu_thread_is_idle(cpu)) {
        return LOCKSTEP_NEVER;
    }
    return MAX(own->stalled_until,
               cpu->interrupt_request ? 0 : own->idle_until);
}

static int64_t next_timer(const LockstepCpus *cpus)
{
    int64_t ns = qemu_clock_deadline_ns_all(QEMU_CLOCK_VIRTUAL,
                                            QEMU_TIMER_ATTR_ALL);

    return ns < 0 || ns > INT64_MAX / 2 ? cpus->stall_at
                                        : MIN(now() + ns, cpus->stall_at);
}

static int64_t next_event(const LockstepCpus *cpus)
{
    int64_t next = next_timer(cpus);
    CPUState *cpu;

    CPU_FOREACH(cpu) {
        next = MIN(next, ready_at(cpus, cpu));
    }
    return next;
}

int64_t lockstep_cpus_serve(LockstepCpus *cpus)
{
    if (now() >= cpus->stall_at) {
        cpus->each[cpus->current->cpu_index].stalled_until = now() +
                                                             cpus->stall_ns;
        cpus->stall_at = LOCKSTEP_NEVER;
    }
    do {
        serve_requests();
        current_cpu = cpus->current;
    } while (aio_bh_poll(qemu_get_aio_context()) || has_requests() ||
             (!cpus->stopping && qemu_clock_run_timers(QEMU_CLOCK_VIRTUAL)));
    return next_event(cpus);
}

void lockstep_cpus_skip_to(int64_t time)
{
    if (time > now()) {
        icount_skip(time - now());
    }
}

static CPUState *choose(LockstepCpus *cpus)
{
    CPUState *cpu = cpus->current;

    if (now() < cpus->slice_end && ready_at(cpus, cpu) <= now()) {
        return cpu;
    }
    do {
        cpu = CPU_NEXT(cpu) ?: first_cpu;
        if (ready_at(cpus, cpu) <= now()) {
            cpus->current = cpu;
            cpus->slice_end = CPU_NEXT(first_cpu) ? now() + SLICE_NS
                                                  : LOCKSTEP_NEVER;
            return cpu;
        }
    } while (cpu != cpus->current);
    return NULL;
}

void lockstep_cpus_advance(LockstepCpus *cpus, int64_t end)
{
    CPUState *cpu = choose(cpus);
    int64_t start = now();
    int exit;

    if (!cpu) {
        lockstep_cpus_skip_to(CLAMP(next_event(cpus), start + 1, end));
        return;
    }
    cpus->each[cpu->cpu_index].idle_until = 0;
    exit = icount_run_cpu(cpu, CLAMP(next_timer(cpus), start + 1,
                                     MIN(end, cpus->slice_end)) - start);
    cpus->instructions += now() - start;
    if (exit == EXCP_YIELD) {
        lockstep_cpus_skip_to(MIN(now() + PAUSE_NS,
                                  MIN(end, next_timer(cpus))));
        cpus->slice_end = 0;
    } else if (exit == EXCP_DEBUG) {
        cpu_handle_guest_debug(cpu);
        cpus->stopping = true;
    }
}

void lockstep_cpus_wake(LockstepCpus *cpus)
{
    CPUState *cpu;

    CPU_FOREACH(cpu) {
        cpus->each[cpu->cpu_index].idle_until = 0;
    }
}

void lockstep_cpus_stall(LockstepCpus *cpus, int64_t after_ns, int64_t ns)
{
    cpus->stall_at = now() + after_ns;
    cpus->stall_ns = ns;
    cpu_exit(cpus->current);
}

void lockstep_cpus_polled(LockstepCpus *cpus, bool first)
{
    LockstepCpu *own = &cpus->each[cpus->current->cpu_index];
    int64_t skip = 0;

    if (first) {
        own->polling_since = now();
        own->skipped_ns = 0;
    } else if (icount_get_raw() - own->polled_at < MAX_POLLING_NS) {
        skip = (now() - own->polling_since) /
               (own->skipped_ns < QUICK_SKIP_NS ? QUICK_SHARE : SLOW_SHARE);
    }
    own->polled_at = icount_get_raw();
    if (own->skipped_ns < QUICK_SKIP_NS) {
        skip = MIN(skip, QUICK_SKIP_NS - own->skipped_ns);
    }
    own->skipped_ns += skip;
    own->idle_until = now() + skip;
    cpu_exit(cpus->current);
}
