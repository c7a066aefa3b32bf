/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * lockstep: running one machine's CPUs, timers and bottom halves in one thread
 *
 * Times are those of QEMU_CLOCK_VIRTUAL, and an instruction takes a nanosecond.
 */

#ifndef HW_LOCKSTEP_CPUS_H
#define HW_LOCKSTEP_CPUS_H

#include "hw/core/cpu.h"

typedef struct LockstepCpu {
    int64_t stalled_until;
    int64_t idle_until;         /* it polls, and any event ends that */
    /* Of its present series of empty polls */
    int64_t polling_since, skipped_ns, polled_at;
} LockstepCpu;

typedef struct LockstepCpus {
    LockstepCpu *each;
    CPUState *current;
    int64_t slice_end;
    int64_t stall_at, stall_ns;
    uint64_t instructions;      /* in this step */
    bool stopping;              /* the main loop has been asked to stop them */
} LockstepCpus;

/* Sets the function that the CPUs' thread runs from now on */
bool lockstep_cpus_init(LockstepCpus *cpus, void (*thread)(void), Error **errp);
/* Forgets all that is not in the machine's saved state */
void lockstep_cpus_reset(LockstepCpus *cpus);

/* These are for the CPUs' thread */

/* Serves the requests of other threads, until one of them has more */
void lockstep_cpus_wait(void);
void lockstep_cpus_seed(uint64_t seed);
/* Does all that is due, and returns when there will be more */
int64_t lockstep_cpus_serve(LockstepCpus *cpus);
/* Runs a CPU, or skips time if all are idle. It may return before @end. */
void lockstep_cpus_advance(LockstepCpus *cpus, int64_t end);
void lockstep_cpus_skip_to(int64_t time);
/* Whether the main loop has to stop, reset or end the machine */
bool lockstep_cpus_need_main_loop(const LockstepCpus *cpus);

void lockstep_cpus_wake(LockstepCpus *cpus);
void lockstep_cpus_stall(LockstepCpus *cpus, int64_t after_ns, int64_t ns);
void lockstep_cpus_polled(LockstepCpus *cpus, bool first);

#endif
