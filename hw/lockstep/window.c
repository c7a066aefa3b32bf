/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * lockstep: the windows of virtual time in which nodes run independently
 */

#include <glib.h>

#include "hw/lockstep/window.h"

/*
 * Nodes that compute would meet too often, so windows grow with the time that
 * the network has been silent. Only the first frame after that is late.
 */
#define SILENCE_PER_WINDOW  16
#define MAX_WINDOW_NS       50000
/* A node that runs alone ends its window itself when it sends */
#define MAX_ALONE_NS        5000000

/* The launcher gets a turn after about a tenth of a second of the host's */
#define MAX_WORK            20000000
#define WORK_PER_WINDOW     2000

#define FOREACH_NODE(node, mask) \
    for (unsigned node = 0; node < LOCKSTEP_MAX_NODES && (mask) >> node; \
         node++) \
        if ((mask) >> node & 1)

/* At the start of a step, all members have made a report */
static uint32_t reporters(const LockstepWindow *window,
                          const LockstepStep *step)
{
    return window->active ?: step->members;
}

bool lockstep_window_staged(const LockstepWindow *window,
                            const LockstepStep *step)
{
    FOREACH_NODE(node, reporters(window, step)) {
        if (window->reports[node].staged) {
            return true;
        }
    }
    return false;
}

static void account(LockstepWindow *window, const LockstepStep *step,
                    uint32_t news)
{
    if (lockstep_window_staged(window, step)) {
        window->last_staged = window->end;
    }
    window->work = window->active ? window->work + WORK_PER_WINDOW : 0;
    FOREACH_NODE(node, window->active) {
        window->work += window->reports[node].instructions;
    }
    FOREACH_NODE(node, step->members) {
        LockstepReport *report = &window->reports[node];

        if (report->stopped) {
            report->next = LOCKSTEP_NEVER;
        } else if (news >> node & 1 || report->next < window->end) {
            report->next = window->end;
        }
    }
}

void lockstep_window_plan(LockstepWindow *window, const LockstepStep *step,
                          uint32_t news)
{
    int64_t first = LOCKSTEP_NEVER, second = LOCKSTEP_NEVER;
    int64_t limit = step->until, length;

    account(window, step, news);
    FOREACH_NODE(node, step->members) {
        const LockstepReport *report = &window->reports[node];

        second = MIN(second, MAX(first, report->next));
        first = MIN(first, report->next);
        limit = MIN(limit, report->stand_by);
    }
    window->active = 0;
    if (first >= limit) {
        window->end = MAX(window->end, limit);
        return;
    }
    if (window->work >= MAX_WORK) {
        return;
    }
    length = CLAMP((first - window->last_staged) / SILENCE_PER_WINDOW,
                   LOCKSTEP_LATENCY_NS, MAX_WINDOW_NS);
    window->end = MIN(CLAMP(second, first + length, first + MAX_ALONE_NS),
                      limit);
    FOREACH_NODE(node, step->members) {
        if (window->reports[node].next < window->end) {
            window->active |= 1u << node;
        }
    }
}

void lockstep_window_shorten(LockstepWindow *window, unsigned node, int64_t end)
{
    if (window->active == 1u << node) {
        window->end = MIN(window->end, end);
    }
}
