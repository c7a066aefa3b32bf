/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What CPUs do to the domain: x86's rules
 *
 * Hardware's fences belong to a CPU, and each interrupt brings some. Here a
 * user thread has its own, so that no verdict depends on when the timer ticked.
 *
 * These are called in any thread, before the instruction. False means that the
 * power has failed, and that it must not be executed.
 */

#ifndef HW_RDMA_PMEM_CPU_H
#define HW_RDMA_PMEM_CPU_H

#include "hw/rdma/pmem/domain.h"

/* Past this many with no fence, the oldest thread has had an interrupt */
#define PMEM_MAX_THREADS 256

typedef struct PmemCpu {
    uint32_t index;
    uint64_t thread;            /* zero in the kernel, or else above 2^32 */
} PmemCpu;

/* A user thread, or one CPU's kernel, and its write-backs that need a fence */
typedef struct PmemThread {
    uint64_t id;
    GArray *claims;
} PmemThread;

void pmem_cpus_init(PmemDomain *domain);
void pmem_cpus_cleanup(PmemDomain *domain);
/* A reset, or WBINVD */
bool pmem_cpus_write_back_all(PmemDomain *domain);
/* Finds or makes them. It needs the lock. */
GArray *pmem_thread_claims(PmemDomain *domain, uint64_t id);

bool pmem_cpu_store(PmemDomain *domain, PmemCpu cpu, PmemExtent extent,
                    bool non_temporal);
/* CLWB and CLFLUSHOPT */
bool pmem_cpu_write_back(PmemDomain *domain, PmemCpu cpu, PmemExtent line);
/* CLFLUSH */
bool pmem_cpu_flush(PmemDomain *domain, PmemExtent line);
bool pmem_cpu_fence(PmemDomain *domain, PmemCpu cpu);

/* DMA that is not an RDMA request's goes into the cache as well */
void pmem_device_write(PmemDomain *domain, PmemExtent extent);

#endif
