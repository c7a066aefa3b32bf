/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: doorbells, and the eventfds that stand in for the busiest
 */

#ifndef HW_RDMA_RXE_FLUSH_DOORBELL_H
#define HW_RDMA_RXE_FLUSH_DOORBELL_H

#include "hw/rdma/rxe-flush.h"

/*
 * Passes a write on to the NIC. If the thread @may_poll, this returns whether
 * it now has to, and the same write may from now on go to an eventfd.
 */
bool rxf_doorbell_ring(RxfState *s, RxfDoorbell doorbell, bool may_poll);
/* These are about the eventfds, as of the last rxf_thread_collect() */
bool rxf_doorbell_any_rung(RxfState *s);
/* Passes on what they have taken, and returns whether there was any */
bool rxf_doorbell_take_up(RxfState *s, bool may_poll);
/* Sends later writes to the BAR. Only taking up and freeing may follow. */
void rxf_doorbell_detach(RxfState *s);
/* With what they have taken */
void rxf_doorbell_free(RxfState *s);

#endif
