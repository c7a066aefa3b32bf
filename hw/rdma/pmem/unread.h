/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * With DDIO off: the lines that each QP has written since its last READ
 */

#ifndef HW_RDMA_PMEM_UNREAD_H
#define HW_RDMA_PMEM_UNREAD_H

#include "hw/rdma/pmem/domain.h"

typedef struct PmemUnread {
    PmemDomain *domain;
    GTree *qps;
    uint64_t pages;
} PmemUnread;

typedef struct PmemUnreadPage {
    uint32_t qpn;
    PmemRegion *region;
    uint64_t index;
    uint64_t lines;
} PmemUnreadPage;

/* Returns whether to go on */
typedef bool PmemUnreadVisit(void *opaque, PmemUnreadPage *page);

void pmem_unread_init(PmemUnread *unread, PmemDomain *domain);
void pmem_unread_cleanup(PmemUnread *unread);
/* Returns false if there are too many */
bool pmem_unread_add(PmemUnread *unread, const PmemUnreadPage *page);
/* For both, QP zero is every QP. The first goes in order. */
bool pmem_unread_visit(PmemUnread *unread, uint32_t qpn, PmemUnreadVisit *visit,
                       void *opaque);
void pmem_unread_forget(PmemUnread *unread, uint32_t qpn);

#endif
