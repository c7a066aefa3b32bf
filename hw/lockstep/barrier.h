/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * lockstep: where the processes of a cluster wait for each other
 */

#ifndef HW_LOCKSTEP_BARRIER_H
#define HW_LOCKSTEP_BARRIER_H

#include "hw/lockstep/window.h"

typedef struct LockstepWaiter {
    _Atomic uint32_t released;
    _Atomic uint32_t asleep;    /* a futex */
} QEMU_ALIGNED(64) LockstepWaiter;

/* Zeroes at first. The launcher saves and restores it while all stand. */
typedef struct LockstepMemory {
    _Atomic uint32_t broken;    /* the launcher sets it if a member dies */
    _Atomic uint32_t arrived;
    LockstepWindow window;
    LockstepWaiter waiters[LOCKSTEP_MAX_NODES];
} LockstepMemory;

/* The launcher reads the time here */
QEMU_BUILD_BUG_ON(offsetof(LockstepMemory, window.end) != 8);

typedef struct LockstepBarrier {
    /* The caller's to fill in */
    LockstepMemory *memory;
    uint32_t node;
    uint32_t (*commit)(void *opaque);
    void *opaque;

    LockstepStep step;
    uint32_t expected;          /* the nodes that the last one waits for */
    bool may_spin;
    unsigned spin_debt, spin_backoff;
} LockstepBarrier;

void lockstep_barrier_begin_step(LockstepBarrier *barrier,
                                 const LockstepStep *step);
/* Returns true for a window that has work for this node, false for a stand */
bool lockstep_barrier_meet(LockstepBarrier *barrier,
                           const LockstepReport *report);
/* Returns once the nodes of a lower number have finished this window */
void lockstep_barrier_order(LockstepBarrier *barrier);

#endif
