/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * When emulated CPUs should poll a link, and when the main loop should serve it
 */

#include <stdatomic.h>

#include "hw/rdma/link/poll.h"

#define TICK_NS         (2 * RXF_MS)
/* A tick takes a core from a CPU, so it is rarer while they serve this often */
#define BUSY_SERVES     64
#define BUSY_TICK_NS    (16 * RXF_MS)
#define SPIN_NS         (100 * RXF_US)
/* The guest keeps one part in this many, plus one */
#define SERVING_SHARE   3
/* More than a deep queue of large messages takes to send */
#define MAX_DEBT_NS     (2 * RXF_MS)
/* A CPU that returns after so long, to so much work, was kept from running */
#define AWAY_NS         (500 * RXF_US)
#define BACKLOG_NS      (20 * RXF_US)
#define MIN_BACKOFF_NS  (250 * RXF_US)
#define MAX_BACKOFF_NS  (128 * RXF_MS)
/* After a spin in vain, as with slow traffic or a peer on the same core */
#define MAX_IN_VAIN_NS  (8 * RXF_MS)
#define USEFUL_SERVES   3
/* A thread may be keeping its own guest off the core, so it has to find more */
#define USEFUL_FINDS    16

static int64_t active_at(const LinkPoll *poll)
{
    return atomic_load_explicit(&poll->active_at, memory_order_relaxed);
}

void link_poll_expect(LinkPoll *poll, int64_t now)
{
    atomic_store_explicit(&poll->active_at, now, memory_order_relaxed);
}

static LinkPollVerdict back_off(LinkPoll *poll, int64_t now,
                                LinkPollVerdict why)
{
    /* The main loop keeps an overloaded link anyway, until it has caught up */
    int64_t most = why == LINK_POLL_OVERLOADED ? MIN_BACKOFF_NS :
                   why == LINK_POLL_IN_VAIN ? MAX_IN_VAIN_NS : MAX_BACKOFF_NS;

    poll->backoff_ns = CLAMP(2 * poll->backoff_ns, MIN_BACKOFF_NS, most);
    poll->backoff_until = now + poll->backoff_ns;
    return why;
}

bool link_poll_begin(LinkPoll *poll, int64_t now)
{
    if (now < poll->backoff_until) {
        return false;
    }
    link_poll_expect(poll, now);
    poll->debt = poll->serves = 0;
    poll->serves_at_tick = UINT64_MAX;
    poll->next_tick = now + TICK_NS;
    poll->turned_at = now;
    poll->worked = true;
    return true;
}

LinkPollVerdict link_poll_served(LinkPoll *poll, int64_t start, int64_t end,
                                 bool halted)
{
    int64_t idle = start - active_at(poll), took = end - start;

    poll->serves++;
    link_poll_expect(poll, end);
    poll->debt = halted ? 0 : MAX(poll->debt - SERVING_SHARE * idle, 0) + took;
    /* A tick is late if the main loop cannot get at the lock */
    if (halted ? end - poll->next_tick > TICK_NS : poll->debt > MAX_DEBT_NS) {
        return back_off(poll, end, LINK_POLL_OVERLOADED);
    }
    if (idle > AWAY_NS && took > BACKLOG_NS) {
        return back_off(poll, end, LINK_POLL_PREEMPTED);
    }
    return LINK_POLL_GO_ON;
}

LinkPollVerdict link_poll_tick(LinkPoll *poll, int64_t now, bool kicked)
{
    bool busy = poll->serves - poll->serves_at_tick >= BUSY_SERVES;

    if (poll->serves == poll->serves_at_tick) {
        return kicked ? back_off(poll, now, LINK_POLL_NOT_RUN) : LINK_POLL_IDLE;
    }
    poll->serves_at_tick = poll->serves;
    if (busy && now - poll->backoff_until > BUSY_TICK_NS) {
        poll->backoff_ns = 0;
    } else if (poll->serves >= USEFUL_SERVES) {
        poll->backoff_ns -= poll->backoff_ns / 4;
    }
    poll->next_tick = now + (busy ? BUSY_TICK_NS : TICK_NS);
    return LINK_POLL_GO_ON;
}

bool link_poll_may_spin(const LinkPoll *poll, int64_t now)
{
    return now - active_at(poll) <= SPIN_NS;
}

LinkPollVerdict link_poll_end_spin(LinkPoll *poll, int64_t now)
{
    return poll->serves < USEFUL_SERVES ? back_off(poll, now, LINK_POLL_IN_VAIN)
                                        : LINK_POLL_IDLE;
}

LinkPollVerdict link_poll_turn(LinkPoll *poll, int64_t now, bool worked)
{
    int64_t took = now - poll->turned_at;

    poll->serves += worked && !poll->worked;
    poll->turned_at = now;
    poll->worked = worked;
    if (worked) {
        link_poll_expect(poll, now);
        if (now - poll->next_tick > BUSY_TICK_NS) {
            poll->backoff_ns = 0;
        }
        return LINK_POLL_GO_ON;
    }
    if (took > AWAY_NS) {
        return back_off(poll, now, LINK_POLL_PREEMPTED);
    }
    if (link_poll_may_spin(poll, now)) {
        return LINK_POLL_GO_ON;
    }
    return poll->serves < USEFUL_FINDS ? back_off(poll, now, LINK_POLL_IN_VAIN)
                                       : LINK_POLL_IDLE;
}
