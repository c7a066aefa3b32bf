/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: the VM's persistent memory, which all its NICs share
 */

#ifndef HW_RDMA_RXE_FLUSH_PMEM_H
#define HW_RDMA_RXE_FLUSH_PMEM_H

#include "roce/roce.h"

/* The memory backend of one NVDIMM */
typedef struct RxfBackend RxfBackend;

void rxf_pmem_init(void);
/* Returns NULL if @mr is not behind an NVDIMM */
RxfBackend *rxf_pmem_find(MemoryRegion *mr);
bool rxf_pmem_is_durable(RxfBackend *backend);

/* roce_persist_done() follows once all ranges added so far are durable */
void rxf_pmem_add_range(RxfBackend *backend, uint64_t offset, uint64_t len);
void rxf_pmem_commit(RoceDevice *roce, uint64_t ticket);
/* @roce is going away and must not be called */
void rxf_pmem_forget(RoceDevice *roce);
void rxf_pmem_drain(void);

#endif
