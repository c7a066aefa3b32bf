/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Saved state of the persistence domain
 *
 * Volatile pages can be many, so they go in pieces while the VM runs, like RAM.
 */

#ifndef HW_RDMA_STATE_PMEM_H
#define HW_RDMA_STATE_PMEM_H

#include "hw/rdma/base/stream.h"
#include "hw/rdma/pmem/domain.h"
#include "hw/rdma/pmem/unread.h"

/* Released streams must load for ever: a new field needs a new version */
#define RXF_STATE_PMEM_VERSION 1

void rxf_state_pmem_set_saving(PmemDomain *domain, bool saving);
/* About how many bytes are left to save */
uint64_t rxf_state_pmem_pending(PmemDomain *domain);
/* The @last has all that is left, and needs the VM to have stopped */
bool rxf_state_pmem_save(PmemDomain *domain, RxfStream *stream, bool last);
/* Loads one piece. After a failure nothing is volatile. */
bool rxf_state_pmem_load(PmemDomain *domain, RxfStream *stream);

/* For a NIC's state. NVDIMMs can be found in any order, so they go by name. */
PmemRegion *rxf_state_region(PmemDomain *domain, PmemRegion *region,
                             RxfStream *stream);
void rxf_state_unread(PmemUnread *unread, RxfStream *stream);

#endif
