/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The rules about regions: unmapped, deregistered, or left unflushed
 */

#ifndef HW_RDMA_SANITIZE_MEMORY_H
#define HW_RDMA_SANITIZE_MEMORY_H

#include "hw/rdma/sanitize/ledger.h"

/* The program no longer has these pages, counted from the region's start */
void san_memory_unmapped(RoceKey *region, uint64_t offset, uint64_t len);
void san_memory_check_local(const SanRequest *request);
void san_memory_check_remote(RoceQp *qp, const RoceKey *key,
                             const RoceSpan *span, uint32_t rights);
void san_memory_deregistering(const RoceKey *region);
/* The QP's connection ends */
void san_memory_check_flushed(RoceQp *qp);

#endif
