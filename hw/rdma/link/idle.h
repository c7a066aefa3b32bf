/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Whether the thread that serves NICs and links should spin, nap or sleep
 *
 * While it spins or naps, guests post with no doorbells. It spins if that finds
 * work, which takes a core to spare. Without one, each doorbell would switch
 * from the guest to the thread and back. So it tries a nap now and then, and
 * goes on with naps while they make requests come at least twice as fast.
 */

#ifndef HW_RDMA_LINK_IDLE_H
#define HW_RDMA_LINK_IDLE_H

#include "hw/rdma/link/poll.h"

#define LINK_IDLE_SPIN      0
#define LINK_IDLE_SLEEP     (-1)
#define LINK_IDLE_MAX_NAP   (1 * RXF_MS)

typedef struct LinkIdle {
    bool may_spin;              /* the caller's to fill in */
    bool spinning;
    LinkPoll poll;

    uint64_t requests;
    int64_t since;              /* when that count began */
    int64_t nap_ns;
    unsigned naps_left;         /* that may be in vain */
    unsigned failed_trials;
} LinkIdle;

/*
 * After a turn that has taken so many send @requests, or has done other work or
 * none. Returns one of the first two above, or the nanoseconds of a nap.
 */
int64_t link_idle_after(LinkIdle *idle, int64_t now, bool worked,
                        uint32_t requests);

#endif
