/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * When a frame may cross a link that has a speed
 *
 * A sender books each frame's time on its own cable and on the receiver's, and
 * holds the frame until then. It books one at a time, so the senders to one
 * port take turns, and no queue builds up between them.
 */

#include "hw/rdma/link/pace.h"

/* The preamble, the FCS and the gap between frames */
#define OVERHEAD    24
/* A peer may have written any rate, and this is the least that users can set */
#define MIN_RATE    100000
/* No timer is finer than this */
#define SLACK       (50 * RXF_US)
/* How much of the time that a slow host loses is made up for */
#define MAX_LAG     (50 * RXF_MS)
/* More than all ports can book. */
#define MAX_BOOKED  (200000 * RXF_MS)

static int64_t book(LinkCable *cable, size_t len, int64_t earliest)
{
    uint64_t rate = cable ? atomic_load(&cable->rate) : 0;
    int64_t busy, end;

    if (!rate) {
        return earliest;
    }
    busy = atomic_load(&cable->busy_until);
    do {
        end = busy > earliest + MAX_BOOKED ? earliest : MAX(busy, earliest);
        end += (len + OVERHEAD) * 8 * 1000 * RXF_MS / MAX(rate, MIN_RATE);
    } while (!atomic_compare_exchange_weak(&cable->busy_until, &busy, end));
    return end;
}

int64_t link_pace_wait(LinkPace *pace, LinkCable *from, LinkCable *to,
                       size_t len, int64_t now)
{
    if (!pace->due) {
        int64_t earliest = now < pace->lag_until ? now - pace->lag : now;
        int64_t sent = book(from, len, earliest);
        int64_t received = book(to, len, earliest);

        pace->due = MAX(sent, received);
    }
    if (pace->due > now + SLACK) {
        pace->waiting = true;
        return pace->due;
    }
    /* The frames behind it may catch up, if they come at once */
    if (pace->waiting) {
        pace->waiting = false;
        pace->lag = CLAMP(now - pace->due, 0, MAX_LAG);
        pace->lag_until = now + 2 * pace->lag;
    }
    return 0;
}
