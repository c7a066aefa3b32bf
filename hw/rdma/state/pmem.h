/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Saved state of the persistence domain
 *
 * Volatile pages can be many, so they go in pieces while the VM runs, like RAM.
 */

#ifndef HW_RDMA_STATE_PMEM_H
#define HW_RDMA_STATE_PMEM_H

#include "hw/rdma/pmem/unread.h"
#include "hw/rdma/state/state.h"

/* For a NIC's state. NVDIMMs can be found in any order, so they go by name. */
PmemRegion *rxf_state_region(PmemDomain *domain, PmemRegion *region,
                             RxfStream *stream);
void rxf_state_unread(PmemUnread *unread, RxfStream *stream);

#endif
