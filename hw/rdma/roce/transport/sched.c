/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Who runs next, and when
 */

#include "hw/rdma/roce/transport/sched.h"

/* Steps in one run, which bounds how long the host is kept from other work */
#define BUDGET      160
/* Staggered deadlines share a scan of the timer list */
#define TIMER_SLACK (200 * RXF_US)

void roce_sched_init(RoceScheduler *sched, RocePort *port)
{
    *sched = (RoceScheduler) { .port = port, .next_expiry = RXF_NEVER };
}

/* A scan left over from cancelled timers would delay new ones by the slack */
void roce_sched_reset(RoceScheduler *sched)
{
    if (!sched->timers.length) {
        sched->next_expiry = RXF_NEVER;
    }
}

void roce_task_init(RoceTask *task, RoceStep (*step)(void *), void *opaque)
{
    *task = (RoceTask) { .link.data = task, .step = step, .opaque = opaque };
}

void roce_task_wake(RoceScheduler *sched, RoceTask *task, bool needs_wire,
                    bool urgent)
{
    if (!task->queue) {
        task->queue = needs_wire ? &sched->wire[task->lane] : &sched->local;
        sched->lanes |= (uint64_t)needs_wire << task->lane;
        (urgent ? g_queue_push_head_link : g_queue_push_tail_link)
            (task->queue, &task->link);
    }
}

void roce_task_cancel(RoceTask *task)
{
    if (task->queue) {
        g_queue_unlink(task->queue, &task->link);
        task->queue = NULL;
    }
}

static uint64_t open_lanes(const RoceScheduler *sched)
{
    return sched->lanes & ~sched->port->full;
}

bool roce_sched_has_work(const RoceScheduler *sched)
{
    bool found = sched->local.length;

    RXF_FOREACH_BIT(lane, open_lanes(sched)) {
        found |= sched->wire[lane].length;
    }
    return found && !sched->port->host->paused;
}

static bool run_step(RoceScheduler *sched, GQueue *queue)
{
    RoceTask *task = g_queue_peek_head(queue);
    bool needs_wire = queue != &sched->local;
    RocePort *port = sched->port;
    RoceStep result;

    if (!task || port->host->paused) {
        return false;
    }
    result = task->step(task->opaque);
    if (needs_wire && port->tx.len) {
        task->lane = roce_port_lane(port, port->tx.start);
    }
    if (result != ROCE_STEP_MORE ||
        (needs_wire && queue != &sched->wire[task->lane])) {
        roce_task_cancel(task);
        if (result != ROCE_STEP_IDLE) {
            roce_task_wake(sched, task, needs_wire, result == ROCE_STEP_MORE);
        }
    }
    sched->budget--;
    /* Last, because the answer can arrive before this returns */
    roce_port_transmit(port);
    return true;
}

void roce_sched_run(RoceScheduler *sched)
{
    bool ran = true;

    for (sched->budget = BUDGET; ran && sched->budget > 0;) {
        ran = false;
        RXF_FOREACH_BIT(lane, open_lanes(sched)) {
            ran |= run_step(sched, &sched->wire[lane]);
            sched->lanes &= ~((uint64_t)!sched->wire[lane].length << lane);
        }
        ran |= run_step(sched, &sched->local);
    }
}

void roce_sched_charge(RoceScheduler *sched, int steps)
{
    sched->budget -= steps;
}

void roce_timer_init(RoceTimer *timer, void (*expire)(void *), void *opaque)
{
    *timer = (RoceTimer) { { .data = timer }, RXF_NEVER, expire, opaque };
}

/* A deadline that moves later, as most do, leaves the host's timer alone */
void roce_timer_set(RoceScheduler *sched, RoceTimer *timer, int64_t deadline)
{
    if (timer->deadline == RXF_NEVER && deadline != RXF_NEVER) {
        g_queue_push_tail_link(&sched->timers, &timer->link);
    } else if (timer->deadline != RXF_NEVER && deadline == RXF_NEVER) {
        g_queue_unlink(&sched->timers, &timer->link);
    }
    timer->deadline = deadline;
    sched->next_expiry = MIN(sched->next_expiry, deadline);
}

void roce_sched_expire(RoceScheduler *sched)
{
    int64_t now = sched->port->host->now, earliest = RXF_NEVER;
    GList *next;

    if (now < sched->next_expiry) {
        return;
    }
    for (GList *link = sched->timers.head; link; link = next) {
        RoceTimer *timer = link->data;

        next = link->next;
        if (timer->deadline <= now) {
            roce_timer_set(sched, timer, RXF_NEVER);
            timer->expire(timer->opaque);
        }
        earliest = MIN(earliest, timer->deadline);
    }
    sched->next_expiry = MAX(earliest, now + TIMER_SLACK);
}
