/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: the VM's persistence domain
 */

#ifndef HW_RDMA_RXE_FLUSH_PMEM_H
#define HW_RDMA_RXE_FLUSH_PMEM_H

#include "hw/rdma/rxe-flush-cpu.h"

typedef struct RxfPmem RxfPmem;

/* The first call of either makes it, as a child of the machine */
RxfPmem *rxf_pmem(void);
PmemDomain *rxf_pmem_domain(void);
/* Returns NULL if @mr is not behind an NVDIMM */
PmemRegion *rxf_pmem_find(RxfPmem *pmem, MemoryRegion *mr);
/* Stops the VM, and takes back what is not durable */
void rxf_pmem_fail(RxfPmem *pmem);

#endif
