/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What a power failure leaves of the volatile lines
 *
 * Each line comes back in a state that it really had. Only non-temporal stores
 * tear, at 8 bytes. The choice depends on the seed and the offset alone.
 */

#ifndef HW_RDMA_PMEM_OUTCOME_H
#define HW_RDMA_PMEM_OUTCOME_H

#include "hw/rdma/pmem/tracker.h"

typedef void PmemLose(void *opaque, const PmemLoss *loss);

/*
 * Takes back what page number @index loses, in @data, which is a copy of it.
 * With seed zero that is all. @lose hears of it in order of offset.
 */
void pmem_outcome(PmemTracker *tracker, uint64_t index, const PmemPage *page,
                  uint64_t seed, uint8_t *data, PmemLose *lose, void *opaque);

#endif
