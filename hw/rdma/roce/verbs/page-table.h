/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Page tables: where the pages of an on-demand region are, as far as is known
 *
 * They are a cache of what the driver knows. Any entry may be forgotten, at
 * the cost of a page fault, so they need no room in saved state.
 */

#ifndef HW_RDMA_ROCE_VERBS_PAGE_TABLE_H
#define HW_RDMA_ROCE_VERBS_PAGE_TABLE_H

#include "hw/rdma/roce/verbs/object.h"

#define ROCE_PAGE_SIZE  (UINT64_C(1) << RXF_PAGE_SHIFT)
#define ROCE_LEAF_PAGES 512
/* In all tables: 128 MiB of host memory, enough for the largest region */
#define ROCE_MAX_LEAVES \
    (ROCE_MAX_MR_SIZE / ROCE_PAGE_SIZE / ROCE_LEAF_PAGES + 1)

typedef struct RocePageTable {
    RoceObject *region;
    GHashTable *leaves;
} RocePageTable;

RocePageTable *roce_page_table_new(RoceObject *region);
void roce_page_table_free(RocePageTable *table);
/* An entry is a bus address and RXF_PAGE_* bits */
void roce_page_table_set(RocePageTable *table, uint64_t page, uint64_t entry);
/* Returns how many of these pages had an entry */
uint64_t roce_page_table_clear(RocePageTable *table, uint64_t first,
                               uint64_t last);
/* How much of @len at @offset precedes the first page that lacks @right */
uint64_t roce_page_table_reach(const RocePageTable *table, uint64_t offset,
                               uint64_t len, uint64_t right);
/* As roce_pages_run(). A page with no entry is where DMA must fail. */
uint64_t roce_page_table_run(const RocePageTable *table, uint64_t offset,
                             uint64_t len, uint64_t *addr);

#endif
