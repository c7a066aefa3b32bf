/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: running the NIC on QEMU's threads, clock and interrupts
 */

#ifndef HW_RDMA_RXE_FLUSH_LOOP_H
#define HW_RDMA_RXE_FLUSH_LOOP_H

#include "hw/rdma/rxe-flush.h"

void rxf_loop_init(RxfState *s);
/* Once the NIC has been made, and the thread started */
void rxf_loop_use_thread(RxfState *s);
void rxf_loop_cleanup(RxfState *s);
/* Passes on the doorbells that the guest has rung or left out until now */
void rxf_loop_catch_up(RxfState *s);
/* The same, and the guest has to ring again. Interrupts lose their irqfds. */
void rxf_loop_settle(RxfState *s);
/* With a reset of the NIC, which those doorbells were for */
void rxf_loop_reset(RxfState *s);
void rxf_loop_doorbell(RxfState *s, RxfDoorbell doorbell);
/* Whether the NIC's work can be done with no BQL, as things are */
bool rxf_loop_suits_thread(void *opaque);

/* An access, by the guest or the monitor, must not overtake a doorbell */
static inline RxfLock *rxf_lock_for_access(RxfState *s)
{
    RxfLock *lock = rxf_lock();

    rxf_loop_catch_up(s);
    return lock;
}

#define RXF_ACCESS_GUARD(s) \
    G_GNUC_UNUSED g_autoptr(RxfLock) rxf_guard = rxf_lock_for_access(s)

/* A net filter that has to wait runs bottom halves from within a send */
void rxf_loop_set_sending(RxfState *s, bool sending);
/* Frames that come together are answered together, with no further pass */
/* For a link, in whichever thread serves it */
void rxf_loop_begin_batch(void *opaque);
void rxf_loop_end_batch(void *opaque);
void rxf_loop_received(RxfState *s);

/* These are the RxfHostOps of the same names */
int64_t rxf_now_ns(void *opaque);
void rxf_set_timer(void *opaque, int64_t deadline);
void rxf_schedule(void *opaque);
void rxf_interrupt(void *opaque);

#endif
