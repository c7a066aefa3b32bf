/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Who runs next, and when
 *
 * Only tasks with work are on a queue and only QPs with a deadline are on the
 * timer list, so idle QPs cost nothing.
 */

#include "qp.h"

/* Steps in one run, which bounds how long the host is kept from other work */
#define BUDGET      160
/* Staggered deadlines share a scan of the timer list */
#define TIMER_SLACK (200 * ROCE_US)

void roce_task_init(RoceTask *task, RoceQp *qp, RoceStep (*step)(RoceQp *))
{
    *task = (RoceTask) { .link.data = task, .qp = qp, .step = step };
}

void roce_task_wake(RoceTask *task)
{
    RoceQp *qp = task->qp;
    RoceDevice *dev = qp->obj.dev;
    bool remote;

    if (task->queue) {
        return;
    }
    remote = !roce_port_is_local(dev, qp->attr.av.dmac);
    task->queue = task != &qp->purge && (remote || dev->config.mirror_loopback)
                  ? &dev->sched.wire : &dev->sched.local;
    /* A remote peer's timer runs while a response waits */
    if (remote && task == &qp->resp.task) {
        g_queue_push_head_link(task->queue, &task->link);
    } else {
        g_queue_push_tail_link(task->queue, &task->link);
    }
}

void roce_task_cancel(RoceTask *task)
{
    if (task->queue) {
        g_queue_unlink(task->queue, &task->link);
        task->queue = NULL;
    }
}

static bool is_runnable(const RoceDevice *dev, const GQueue *queue)
{
    return queue->length && !dev->paused &&
           (queue == &dev->sched.local || dev->wire != ROCE_WIRE_FULL);
}

static bool run_step(RoceDevice *dev, GQueue *queue)
{
    RoceTask *task;
    RoceStep result;

    if (!is_runnable(dev, queue)) {
        return false;
    }
    task = g_queue_peek_head(queue);
    result = task->step(task->qp);
    if (result != ROCE_STEP_MORE) {
        roce_task_cancel(task);
    }
    if (result == ROCE_STEP_YIELD) {
        task->queue = queue;
        g_queue_push_tail_link(queue, &task->link);
    }
    dev->sched.budget--;
    /* Last, because the answer can arrive before this returns */
    roce_port_transmit(dev);
    return true;
}

static bool send_probe(RoceDevice *dev)
{
    if (!is_runnable(dev, &dev->probes)) {
        return false;
    }
    dev->sched.budget--;
    roce_probe_send_next(dev);
    return true;
}

void roce_sched_run(RoceDevice *dev)
{
    RoceScheduler *sched = &dev->sched;
    bool ran = true;

    for (sched->budget = BUDGET; ran && sched->budget > 0;) {
        ran = send_probe(dev) || run_step(dev, &sched->wire);
        ran |= run_step(dev, &sched->local);
    }
}

/* A deadline that moves later, as most do, leaves the host's timer alone */
void roce_timer_set(RoceQp *qp, int64_t deadline)
{
    RoceScheduler *sched = &qp->obj.dev->sched;

    if (qp->deadline == ROCE_NEVER && deadline != ROCE_NEVER) {
        g_queue_push_tail_link(&sched->timers, &qp->timer_link);
    } else if (qp->deadline != ROCE_NEVER && deadline == ROCE_NEVER) {
        g_queue_unlink(&sched->timers, &qp->timer_link);
    }
    qp->deadline = deadline;
    sched->next_expiry = MIN(sched->next_expiry, deadline);
}

void roce_sched_expire(RoceDevice *dev)
{
    RoceScheduler *sched = &dev->sched;
    int64_t earliest = ROCE_NEVER;
    GList *next;

    if (dev->now < sched->next_expiry) {
        return;
    }
    for (GList *link = sched->timers.head; link; link = next) {
        RoceQp *qp = link->data;

        next = link->next;
        if (qp->deadline <= dev->now) {
            roce_timer_set(qp, ROCE_NEVER);
            roce_qp_expire(qp);
        }
        earliest = MIN(earliest, qp->deadline);
    }
    sched->next_expiry = MAX(earliest, dev->now + TIMER_SLACK);
}

void roce_sched_notify_host(RoceDevice *dev)
{
    RoceScheduler *sched = &dev->sched;
    int64_t deadline = MIN(roce_port_deadline(dev), roce_fault_deadline(dev));

    deadline = MIN(deadline, sched->next_expiry);
    if (deadline < sched->host_deadline && !dev->paused) {
        sched->host_deadline = deadline;
        dev->ops->set_timer(dev->host, deadline);
    }
    if (is_runnable(dev, &sched->wire) || is_runnable(dev, &sched->local) ||
        is_runnable(dev, &dev->probes)) {
        dev->ops->schedule(dev->host);
    }
}
