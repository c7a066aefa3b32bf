/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The rules about memory: freed, unmapped, deregistered, or left unflushed
 */

#ifndef HW_RDMA_SANITIZE_MEMORY_H
#define HW_RDMA_SANITIZE_MEMORY_H

#include "hw/rdma/sanitize/shadow.h"

/* The program has unmapped or freed this, counted from the region's start */
void san_memory_gone(RoceKey *region, uint64_t offset, uint64_t len,
                     bool freed);
/* As it is posted, and then when the NIC has used it up to @end */
void san_memory_find_poison(SanRequest *request);
void san_memory_check_poison(SanRequest *request, uint64_t end);
/* The program is about to poll, and has poisoned @addr since it posted that */
void san_memory_poisoned(SanCq *shadow, uint64_t addr);
void san_memory_check_arrival(SanRequest *receive);
/* A receive is given up with no message */
void san_memory_check_unused(SanRequest *receive);
void san_memory_check_local(const SanRequest *request);
void san_memory_check_remote(RoceQp *qp, const RoceKey *key,
                             const RoceSpan *span, uint32_t rights);
/* If it is registered @again, its key may be good for the receives in it */
void san_memory_deregistering(RoceKey *region, bool again);
/* The QP's connection ends */
void san_memory_check_flushed(RoceQp *qp);

#endif
