/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: running the NIC on QEMU's main loop, clock and interrupts
 */

#ifndef HW_RDMA_RXE_FLUSH_LOOP_H
#define HW_RDMA_RXE_FLUSH_LOOP_H

#include "hw/rdma/rxe-flush.h"

void rxf_loop_init(RxfState *s);
void rxf_loop_cleanup(RxfState *s);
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
