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

void roce_task_init(RoceTask *task, RoceStep (*step)(void *), void *opaque)
{
    *task = (RoceTask) { .link.data = task, .step = step, .opaque = opaque };
}

void roce_task_wake(RoceScheduler *sched, RoceTask *task, bool needs_wire,
                    bool urgent)
{
    if (!task->queue) {
        task->queue = needs_wire ? &sched->wire : &sched->local;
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

static bool is_runnable(const RoceScheduler *sched, const GQueue *queue)
{
    return queue->length && !sched->port->host->paused &&
           (queue == &sched->local || sched->port->wire != ROCE_WIRE_FULL);
}

bool roce_sched_has_work(const RoceScheduler *sched)
{
    return is_runnable(sched, &sched->wire) ||
           is_runnable(sched, &sched->local);
}

static bool run_step(RoceScheduler *sched, GQueue *queue)
{
    RoceTask *task;
    RoceStep result;

    if (!is_runnable(sched, queue)) {
        return false;
    }
    task = g_queue_peek_head(queue);
    result = task->step(task->opaque);
    if (result != ROCE_STEP_MORE) {
        roce_task_cancel(task);
    }
    if (result == ROCE_STEP_YIELD) {
        task->queue = queue;
        g_queue_push_tail_link(queue, &task->link);
    }
    sched->budget--;
    /* Last, because the answer can arrive before this returns */
    roce_port_transmit(sched->port);
    return true;
}

void roce_sched_run(RoceScheduler *sched)
{
    bool ran = true;

    for (sched->budget = BUDGET; ran && sched->budget > 0;) {
        ran = run_step(sched, &sched->wire);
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
