/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What CPUs do to the domain: x86's rules
 *
 * Hardware's fences belong to a CPU, and each interrupt brings some. Here a
 * user thread has its own, so that no verdict depends on when the timer ticked.
 */

#ifndef HW_RDMA_PMEM_CPU_H
#define HW_RDMA_PMEM_CPU_H

#include "hw/rdma/pmem/domain.h"

/* Past this many with no fence, the oldest thread has had an interrupt */
#define PMEM_MAX_THREADS 256

/* A user thread, or one CPU's kernel, and its write-backs that need a fence */
typedef struct PmemThread {
    uint64_t id;
    GArray *claims;
} PmemThread;

void pmem_cpus_init(PmemDomain *domain);
void pmem_cpus_cleanup(PmemDomain *domain);
/* Finds or makes them. It needs the lock. */
GArray *pmem_thread_claims(PmemDomain *domain, uint64_t id);

#endif
