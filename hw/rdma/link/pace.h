/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * When a frame may cross a link that has a speed
 */

#ifndef HW_RDMA_LINK_PACE_H
#define HW_RDMA_LINK_PACE_H

#include "hw/rdma/link/shared.h"

/* Of the frames from one port to another */
typedef struct LinkPace {
    int64_t due;                /* of the next, once it has its place */
    bool waiting;               /* for that time */
    int64_t lag, lag_until;     /* how late the host sent the last that did */
} LinkPace;

/*
 * Returns when a frame of @len bytes will have crossed both cables, or zero if
 * it may go now. It keeps its place until link_pace_sent().
 */
int64_t link_pace_wait(LinkPace *pace, LinkCable *from, LinkCable *to,
                       size_t len, int64_t now);

static inline void link_pace_sent(LinkPace *pace)
{
    pace->due = 0;
}

static inline bool link_cable_has_rate(LinkCable *cable)
{
    return cable && atomic_load_explicit(&cable->rate, memory_order_relaxed);
}

#endif
