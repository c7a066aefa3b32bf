/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A thread that sleeps on a CQ which holds completions and owes it no event
 */

#ifndef HW_RDMA_SANITIZE_WAKEUP_H
#define HW_RDMA_SANITIZE_WAKEUP_H

#include "hw/rdma/sanitize/shadow.h"

/* Completions must have waited this long, or for all of a timed sleep */
#define SAN_SLEEP_NS (400 * RXF_MS)

/* @how has RXF_SLEEP_ bits */
void san_wakeup_sleep(RoceCq *cq, uint32_t thread, uint32_t how,
                      const char *stack);
void san_wakeup_wake(RoceCq *cq, bool timed_out);
void san_wakeup_completed(SanCq *shadow, bool urgent, bool has_data);
void san_wakeup_polled(SanCq *shadow, uint32_t thread);

#endif
