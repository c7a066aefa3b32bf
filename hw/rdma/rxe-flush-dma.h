/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: guest memory, by bus address
 */

#ifndef HW_RDMA_RXE_FLUSH_DMA_H
#define HW_RDMA_RXE_FLUSH_DMA_H

#include "hw/rdma/rxe-flush.h"

void rxf_dma_init(RxfState *s);
void rxf_dma_cleanup(RxfState *s);

/* These are the RxfHostOps of the same names */
bool rxf_dma_read(void *opaque, uint64_t addr, void *buf, size_t len);
const void *rxf_dma_lend(void *opaque, uint64_t addr, size_t len);
bool rxf_dma_write(void *opaque, uint64_t addr, const void *buf, size_t len,
                   const RxfOrigin *origin);
bool rxf_dma_atomic(void *opaque, uint64_t addr, RxfAtomic *atomic,
                    const RxfOrigin *origin);
PmemRegion *rxf_find_pmem(void *opaque, uint64_t addr, uint64_t *len,
                          uint64_t *offset, bool to_write);

#endif
