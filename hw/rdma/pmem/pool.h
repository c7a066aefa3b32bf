/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Room for old contents, of any amount
 *
 * The first slots are in memory. The rest are in a temporary file, of which
 * only a little stays mapped in.
 */

#ifndef HW_RDMA_PMEM_POOL_H
#define HW_RDMA_PMEM_POOL_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "hw/rdma/base/error.h"

typedef struct PmemPool PmemPool;

/* A slot's size is a multiple of 4 */
PmemPool *pmem_pool_new(size_t slot_size);
void pmem_pool_free(PmemPool *pool);

bool pmem_pool_take(PmemPool *pool, uint32_t *slot, RxfError *err);
void pmem_pool_give(PmemPool *pool, uint32_t slot);
void *pmem_pool_at(PmemPool *pool, uint32_t slot);

#endif
