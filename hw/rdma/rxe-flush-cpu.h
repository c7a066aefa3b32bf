/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: the CPUs, as the persistence domain sees them
 */

#ifndef HW_RDMA_RXE_FLUSH_CPU_H
#define HW_RDMA_RXE_FLUSH_CPU_H

#include "hw/rdma/pmem/host.h"

typedef struct RxfCpus {
    PmemDomain *domain;
    GArray *times;              /* by CPU, how long it had run; int64_t */
    int64_t looked_at;
} RxfCpus;

/* A NIC is writing in this thread, and tracks that itself */
extern __thread bool rxf_own_dma;

/* Why what CPUs do to pmem cannot be seen, and what would help; or NULL */
const char *rxf_cpus_blindness(void);
void rxf_cpus_init(RxfCpus *cpus, PmemDomain *domain);
/* From now on the domain hears what CPUs and other devices do to @mr */
void rxf_cpus_track(MemoryRegion *mr, PmemRegion *region);
void rxf_cpus_pause(void);
/* Since the last call: how long the slowest busy CPU, or the host, has run */
int64_t rxf_cpus_progress_ns(RxfCpus *cpus);

#endif
