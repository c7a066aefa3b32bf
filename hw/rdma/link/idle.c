/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Whether the thread that serves NICs and links should spin, nap or sleep
 */

#include "hw/rdma/link/idle.h"

/* A nap lasts as long as this many requests took when each had its doorbell */
#define NAP_REQUESTS    8
#define MIN_NAP_NS      (20 * RXF_US)
/* A stream outlasts a few naps in which the host did not run its guest */
#define MAX_NAPS_LEFT   8
/* A trial delays a request, so each that fails doubles the wait for the next */
#define TRIAL_REQUESTS  16u
#define MAX_DOUBLINGS   6

static void count_anew(LinkIdle *idle, int64_t now)
{
    idle->requests = 0;
    idle->since = now;
}

static bool spins(LinkIdle *idle, int64_t now, bool worked)
{
    LinkPollVerdict verdict;

    if (!idle->spinning) {
        return worked && idle->may_spin && link_poll_begin(&idle->poll, now);
    }
    verdict = link_poll_turn(&idle->poll, now, worked);
    /* Those requests had no doorbells, so a trial cannot be based on them */
    if (verdict == LINK_POLL_IDLE) {
        count_anew(idle, now);
    }
    return verdict == LINK_POLL_GO_ON;
}

static void begin_trial(LinkIdle *idle, int64_t now)
{
    int64_t each = (now - idle->since) / idle->requests;

    idle->nap_ns = CLAMP(NAP_REQUESTS * each, MIN_NAP_NS, LINK_IDLE_MAX_NAP);
    idle->naps_left = 1;
    idle->failed_trials = MIN(idle->failed_trials + 1, MAX_DOUBLINGS);
    count_anew(idle, now);
}

static void judge_nap(LinkIdle *idle, int64_t now)
{
    if (idle->requests >= 2 * NAP_REQUESTS) {
        idle->naps_left = MIN(idle->naps_left + 2, MAX_NAPS_LEFT);
        idle->failed_trials = 0;
    } else {
        idle->naps_left--;
    }
    count_anew(idle, now);
}

int64_t link_idle_after(LinkIdle *idle, int64_t now, bool worked,
                        uint32_t requests)
{
    idle->requests += requests;
    idle->spinning = spins(idle, now, worked);
    if (idle->spinning || worked) {
        return LINK_IDLE_SPIN;
    }
    if (!idle->naps_left) {
        if (idle->requests >= TRIAL_REQUESTS << idle->failed_trials) {
            begin_trial(idle, now);
        }
    } else if (now - idle->since >= idle->nap_ns) {
        judge_nap(idle, now);
    }
    return idle->naps_left ? idle->nap_ns : LINK_IDLE_SLEEP;
}
