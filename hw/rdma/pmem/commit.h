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

/* Claims what is in @extent now, for the next sync to start */
void pmem_commit_add(PmemDomain *domain, PmemExtent extent);
/* @listener hears when all that has been added is durable */
void pmem_commit_wait(PmemDomain *domain, PmemListener *listener,
                      uint64_t ticket, int64_t delay_ns);
void pmem_commit_start(PmemDomain *domain);
/* Whatever the syncs come to, they make nothing durable */
void pmem_commit_void(PmemDomain *domain);
/* @listener is going away and must not be called */
void pmem_commit_forget(PmemDomain *domain, PmemListener *listener);
/* Whether a batch has any part of @extent */
bool pmem_commit_awaits(const PmemDomain *domain, PmemExtent extent);
/* For saved state: a copy of what all the batches have claimed */
GArray *pmem_commit_claims(const PmemDomain *domain);
void pmem_commit_cleanup(PmemDomain *domain);

#endif
