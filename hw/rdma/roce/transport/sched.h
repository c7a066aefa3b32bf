/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Who runs next, and when
 *
 * Only tasks with work are on a queue and only QPs with a deadline are on the
 * timer list, so idle QPs cost nothing.
 */

#ifndef HW_RDMA_ROCE_TRANSPORT_SCHED_H
#define HW_RDMA_ROCE_TRANSPORT_SCHED_H

#include "hw/rdma/roce/transport/port.h"

typedef enum RoceStep {
    ROCE_STEP_IDLE,             /* nothing to do until woken */
    ROCE_STEP_MORE,
    ROCE_STEP_YIELD,            /* more, after the others have had a turn */
} RoceStep;

/* One activity of one QP. A step builds at most one frame. */
typedef struct RoceTask {
    GList link;
    GQueue *queue;              /* NULL while idle */
    unsigned lane;              /* that it last sent on */
    RoceStep (*step)(void *opaque);
    void *opaque;
} RoceTask;

typedef struct RoceTimer {
    GList link;
    int64_t deadline;
    void (*expire)(void *opaque);
    void *opaque;
} RoceTimer;

typedef struct RoceScheduler {
    RocePort *port;
    GQueue local;               /* tasks that never need the wire */
    GQueue wire[RXF_MAX_LANES]; /* so that a full lane holds up no other */
    uint64_t lanes;             /* whose queues may hold tasks */
    GQueue timers;              /* those that have a deadline, unsorted */
    int64_t next_expiry;        /* no deadline needs a look sooner */
    int budget;                 /* steps left in this run */
} RoceScheduler;

void roce_sched_init(RoceScheduler *sched, RocePort *port);
void roce_sched_reset(RoceScheduler *sched);
void roce_task_init(RoceTask *task, RoceStep (*step)(void *), void *opaque);
void roce_task_wake(RoceScheduler *sched, RoceTask *task, bool needs_wire,
                    bool urgent);
void roce_task_cancel(RoceTask *task);
void roce_timer_init(RoceTimer *timer, void (*expire)(void *), void *opaque);
void roce_timer_set(RoceScheduler *sched, RoceTimer *timer, int64_t deadline);

/* Does a bounded amount of work */
void roce_sched_run(RoceScheduler *sched);
/* For a step that was worth several */
void roce_sched_charge(RoceScheduler *sched, int steps);
bool roce_sched_has_work(const RoceScheduler *sched);
void roce_sched_expire(RoceScheduler *sched);

#endif
