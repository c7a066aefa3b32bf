/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Group commit
 *
 * One batch is being synced while the next one gathers, so that flushes which
 * arrive together share a sync.
 */

#ifndef HW_RDMA_PMEM_COMMIT_H
#define HW_RDMA_PMEM_COMMIT_H

#include "hw/rdma/pmem/domain.h"

void pmem_commit_add(PmemDomain *domain, PmemExtent extent);
/* @listener hears when all that has been added is durable */
void pmem_commit_wait(PmemDomain *domain, PmemListener *listener,
                      uint64_t ticket, int64_t delay_ns);
void pmem_commit_start(PmemDomain *domain);
/* @listener is going away and must not be called */
void pmem_commit_forget(PmemDomain *domain, PmemListener *listener);
/* Whether a batch has any part of @extent */
bool pmem_commit_awaits(const PmemDomain *domain, PmemExtent extent);
void pmem_commit_cleanup(PmemDomain *domain);

/* For the host. The second takes what the first returns. */
int pmem_commit_work(PmemDomain *domain);
void pmem_commit_done(PmemDomain *domain, int ret);

#endif
