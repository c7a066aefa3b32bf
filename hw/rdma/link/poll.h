/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * When emulated CPUs should poll a link, and when the main loop should serve it
 *
 * Waking the main loop takes a system call, an IPI, and a core that a polling
 * guest would rather keep. So while frames flow, the CPUs look for them
 * themselves, between blocks of code and for a moment after they halt. They
 * stop when the link is idle. They also back off for a moment when the guest is
 * left too little of their time, and for longer each time that the host does
 * not run them.
 */

#ifndef HW_RDMA_LINK_POLL_H
#define HW_RDMA_LINK_POLL_H

#include "hw/rdma/base/host.h"

/* Any but the first hands the link to the main loop */
typedef enum LinkPollVerdict {
    LINK_POLL_GO_ON,
    LINK_POLL_IDLE,
    /* These also back off */
    LINK_POLL_NOT_RUN,          /* no CPU has answered a kick */
    LINK_POLL_PREEMPTED,        /* the CPUs share their cores */
    LINK_POLL_OVERLOADED,       /* they do little else */
    LINK_POLL_IN_VAIN,          /* a halted one has waited, and nothing came */
} LinkPollVerdict;

typedef struct LinkPoll {
    uint64_t serves, serves_at_tick; /* since polling began */
    _Atomic int64_t active_at;  /* a halted CPU reads this with no lock */
    int64_t debt;               /* time taken from a running guest */
    int64_t backoff_ns, backoff_until;
    int64_t next_tick;          /* when link_poll_tick() is due */
    int64_t turned_at;          /* link_poll_turn()'s last arguments */
    bool worked;
} LinkPoll;

/* Returns false during a backoff */
bool link_poll_begin(LinkPoll *poll, int64_t now);
/* Frames have been sent, so answers may come soon */
void link_poll_expect(LinkPoll *poll, int64_t now);
/* A CPU has served the link from @start to @end */
LinkPollVerdict link_poll_served(LinkPoll *poll, int64_t start, int64_t end,
                                 bool halted);
/* @kicked: there is work that no CPU has taken */
LinkPollVerdict link_poll_tick(LinkPoll *poll, int64_t now, bool kicked);
/* Whether a halted CPU should go on waiting; and what follows if it does not */
bool link_poll_may_spin(const LinkPoll *poll, int64_t now);
LinkPollVerdict link_poll_end_spin(LinkPoll *poll, int64_t now);
/* A thread that does nothing but poll needs only this, after each turn */
LinkPollVerdict link_poll_turn(LinkPoll *poll, int64_t now, bool worked);

#endif
