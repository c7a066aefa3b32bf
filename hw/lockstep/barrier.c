/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * lockstep: where the processes of a cluster wait for each other
 */

#include "qemu/osdep.h"
#include <linux/futex.h>
#include <sys/syscall.h>
#include "qemu/host-utils.h"
#include "qemu/processor.h"
#include "qemu/timer.h"

#include "hw/lockstep/barrier.h"

/* Most windows take less than this, and sleeping would double them */
#define SPIN_NS         (100 * SCALE_US)
/* The waits that do not spin, after spins in vain on a busy host */
#define MAX_BACKOFF     256
/* Nobody wakes those who wait for a process that has died */
#define LOOK_NS         (100 * SCALE_MS)

typedef bool Condition(const LockstepBarrier *barrier);

static LockstepWaiter *own_waiter(const LockstepBarrier *barrier)
{
    return &barrier->memory->waiters[barrier->node];
}

static void wake(LockstepWaiter *waiter)
{
    if (atomic_load(&waiter->asleep) && atomic_exchange(&waiter->asleep, 0)) {
        syscall(SYS_futex, &waiter->asleep, FUTEX_WAKE, 1, NULL, NULL, 0);
    }
}

static bool spin(LockstepBarrier *barrier, Condition *holds)
{
    int64_t end;

    if (!barrier->may_spin) {
        return false;
    }
    if (barrier->spin_debt) {
        barrier->spin_debt--;
        return false;
    }
    for (end = get_clock() + SPIN_NS; !holds(barrier);) {
        cpu_relax();
        if (get_clock() > end) {
            barrier->spin_debt = barrier->spin_backoff;
            barrier->spin_backoff = MIN(2 * barrier->spin_backoff + 1,
                                        MAX_BACKOFF);
            return false;
        }
    }
    barrier->spin_backoff /= 2;
    return true;
}

/* Returns false if the cluster is broken */
static bool wait_until(LockstepBarrier *barrier, Condition *holds)
{
    static const struct timespec look = { .tv_nsec = LOOK_NS };
    LockstepWaiter *waiter = own_waiter(barrier);

    if (holds(barrier) || spin(barrier, holds)) {
        return true;
    }
    do {
        atomic_store(&waiter->asleep, true);
        if (!holds(barrier)) {
            syscall(SYS_futex, &waiter->asleep, FUTEX_WAIT, true, &look, NULL,
                    0);
        }
        atomic_store(&waiter->asleep, false);
    } while (!holds(barrier) && !atomic_load(&barrier->memory->broken));
    return holds(barrier);
}

void lockstep_barrier_begin_step(LockstepBarrier *barrier,
                                 const LockstepStep *step)
{
    cpu_set_t cores;

    barrier->step = *step;
    barrier->expected = step->members;
    barrier->may_spin = !sched_getaffinity(0, sizeof(cores), &cores) &&
                        CPU_COUNT(&cores) >= ctpop32(step->members);
}

static void plan(LockstepBarrier *barrier)
{
    LockstepMemory *memory = barrier->memory;
    LockstepWindow *window = &memory->window;
    uint32_t news = lockstep_window_staged(window, &barrier->step)
                    ? barrier->commit(barrier->opaque) : 0;
    uint32_t released;

    lockstep_window_plan(window, &barrier->step, news);
    atomic_store(&memory->arrived, 0);
    released = window->active ?: barrier->step.members;
    for (; released; released &= released - 1) {
        LockstepWaiter *waiter = &memory->waiters[ctz32(released)];

        atomic_store(&waiter->released, true);
        wake(waiter);
    }
}

static bool is_released(const LockstepBarrier *barrier)
{
    return atomic_load(&own_waiter(barrier)->released);
}

bool lockstep_barrier_meet(LockstepBarrier *barrier,
                           const LockstepReport *report)
{
    LockstepMemory *memory = barrier->memory;
    uint32_t bit = 1u << barrier->node, late;

    memory->window.reports[barrier->node] = *report;
    atomic_store(&own_waiter(barrier)->released, false);
    late = barrier->expected & ~(atomic_fetch_or(&memory->arrived, bit) | bit);
    if (!late) {
        plan(barrier);
    } else {
        /* It may be waiting in lockstep_barrier_order() */
        wake(&memory->waiters[ctz32(late)]);
    }
    if (!wait_until(barrier, is_released)) {
        return false;
    }
    barrier->expected = memory->window.active;
    return barrier->expected;
}

static bool is_first(const LockstepBarrier *barrier)
{
    uint32_t lower = barrier->expected & ((1u << barrier->node) - 1);

    return (atomic_load(&barrier->memory->arrived) & lower) == lower;
}

void lockstep_barrier_order(LockstepBarrier *barrier)
{
    wait_until(barrier, is_first);
}
