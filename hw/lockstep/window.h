/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * lockstep: the windows of virtual time in which nodes run independently
 *
 * What a node sends in one window arrives at the start of the next. When all
 * have finished a window, the last of them plans the next from their reports.
 * The reports alone decide it, so it does not matter who was last.
 */

#ifndef HW_LOCKSTEP_WINDOW_H
#define HW_LOCKSTEP_WINDOW_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define LOCKSTEP_MAX_NODES  32
#define LOCKSTEP_NEVER      INT64_MAX
/* The shortest window, and so the latency of a network that is in use */
#define LOCKSTEP_LATENCY_NS 2000

typedef struct LockstepReport {
    int64_t next;               /* when it has something to do */
    int64_t stand_by;           /* when the launcher must have heard from it */
    uint64_t instructions;      /* in this window */
    bool staged;
    bool stopped;               /* its VM takes no part until the next step */
} LockstepReport;

/* A step is a series of windows, between two stands of the whole cluster */
typedef struct LockstepStep {
    uint32_t members;
    int64_t until;
} LockstepStep;

typedef struct LockstepWindow {
    int64_t end;                /* while the cluster stands, its time */
    uint32_t active;            /* the nodes that run in it; none in a stand */
    int64_t last_staged;
    uint64_t work;              /* in this step */
    LockstepReport reports[LOCKSTEP_MAX_NODES];
} LockstepWindow;

/* Whether the last window has left anything to commit */
bool lockstep_window_staged(const LockstepWindow *window,
                            const LockstepStep *step);
/* @news has a bit for each node that the commit has given something to */
void lockstep_window_plan(LockstepWindow *window, const LockstepStep *step,
                          uint32_t news);
/* Ends it by then, if @node is the only one that could have got further */
void lockstep_window_shorten(LockstepWindow *window, unsigned node,
                             int64_t end);

#endif
