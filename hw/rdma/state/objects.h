/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Saving and loading the objects of verbs
 */

#ifndef HW_RDMA_STATE_OBJECTS_H
#define HW_RDMA_STATE_OBJECTS_H

#include "hw/rdma/base/stream.h"
#include "hw/rdma/roce/verbs/ring.h"

void rxf_state_ring(RoceRing *ring, RxfStream *stream);
/* With their groups, their events and the staged pages */
void rxf_state_objects(RoceVerbs *verbs, RxfStream *stream);

#endif
