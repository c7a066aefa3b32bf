/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Event queues
 *
 * An event waits here until its ring has a slot. An object has at most one of
 * each type waiting, so none is lost and the wait costs bounded memory.
 */

#ifndef HW_RDMA_ROCE_VERBS_EVENT_H
#define HW_RDMA_ROCE_VERBS_EVENT_H

#include "hw/rdma/roce/verbs/ring.h"

typedef struct RoceEvent {
    RoceObject *object;
    enum rxf_event_type type;
} RoceEvent;

void roce_event_raise(RoceObject *obj, enum rxf_event_type type);
/* Moves the oldest event for @eq into @ring. NO_SLOT also if there is none. */
RoceRingResult roce_event_deliver(RoceVerbs *verbs, enum rxf_port_ring eq,
                                  RoceRing *ring);
void roce_events_cancel(RoceObject *obj);
void roce_events_drop(RoceVerbs *verbs);

#endif
