/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What one sync or one fence is to settle
 *
 * Claims are a GArray of PmemExtent. All but the first function need the lock.
 */

#ifndef HW_RDMA_PMEM_CLAIMS_H
#define HW_RDMA_PMEM_CLAIMS_H

#include "hw/rdma/pmem/domain.h"

#define PMEM_MAX_CLAIMS 4096

#define PMEM_FOREACH(type, item, array) \
    for (type *item = (type *)(array)->data; \
         item && item < (type *)(array)->data + (array)->len; item++)

GArray *pmem_claims_new(void);
/* Lists an extent whose lines have been claimed already */
void pmem_claims_add(GArray *claims, PmemExtent extent);
void pmem_claim(GArray *claims, PmemExtent extent, PmemWait wait);
void pmem_claims_settle(GArray *claims, PmemWait wait, bool durable);

#endif
