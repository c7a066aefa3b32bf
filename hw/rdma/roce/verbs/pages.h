/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Page lists: the device's own copy of where a ring or a region lies
 */

#ifndef HW_RDMA_ROCE_VERBS_PAGES_H
#define HW_RDMA_ROCE_VERBS_PAGES_H

#include "hw/rdma/roce/verbs/page-table.h"

/* All lists together, which is 256 MiB of host memory */
#define ROCE_MAX_PAGES  (1u << 25)

/* With neither addresses nor a table, an offset is itself the bus address */
typedef struct RocePages {
    uint64_t *addr;
    uint32_t count;
    uint8_t shift;
    RocePageTable *table;       /* of an on-demand region */
} RocePages;

bool roce_pages_fetch(RxfHost *host, uint64_t list, uint64_t *addr,
                      uint32_t count, RxfError *err);
RoceStatus roce_pages_stage(RoceVerbs *verbs, struct rxf_command *cmd,
                            RxfError *err);
void roce_pages_unstage(RoceVerbs *verbs);
/* Whether exactly so many are staged */
bool roce_pages_staged(RoceVerbs *verbs, uint64_t count, RxfError *err);
/* Copies @count staged pages, starting at @first */
RoceStatus roce_pages_take(RoceVerbs *verbs, RocePages *pages, uint32_t first,
                           uint32_t count, unsigned shift, RxfError *err);

bool roce_pages_alloc(RxfHost *host, RocePages *pages, uint32_t count,
                      unsigned shift, RxfError *err);
/* Fills the first @count that were allocated from the guest's @list */
bool roce_pages_refill(RxfHost *host, RocePages *pages, uint64_t list,
                       uint32_t count, unsigned shift, RxfError *err);
void roce_pages_free(RxfHost *host, RocePages *pages);
bool roce_pages_aligned(const uint64_t *addr, uint32_t count, unsigned shift,
                        RxfError *err);
/* How much of @len at @offset is contiguous, starting at *@addr */
uint64_t roce_pages_run(const RocePages *pages, uint64_t offset, uint64_t len,
                        uint64_t *addr);

#endif
