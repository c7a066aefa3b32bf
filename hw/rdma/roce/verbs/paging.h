/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * On-demand paging: page faults, and the commands that answer them
 *
 * Whoever is about to touch a key's memory asks here first, in the same step.
 */

#ifndef HW_RDMA_ROCE_VERBS_PAGING_H
#define HW_RDMA_ROCE_VERBS_PAGING_H

#include "hw/rdma/roce/verbs/key.h"

typedef enum RocePresence {
    ROCE_PRESENT,
    ROCE_ABSENT,                /* ask again when the fault has ended */
    ROCE_UNMAPPED,              /* the driver has found no page there */
} RocePresence;

/* In this order it is passed in two registers, which every packet gains by */
typedef struct RoceNeed {
    enum rxf_page_fault_cause cause;
    bool write;
    bool last;                  /* or else what follows may be needed soon */
    uint64_t length;            /* needed now */
} RoceNeed;

/* How much precedes the first absent page. It raises and settles no fault. */
uint64_t roce_span_reach(const RoceSpan *span, bool write);
/* For the start of @span */
RocePresence roce_span_page_in(RoceQp *qp, const RoceSpan *span, RoceNeed need,
                               RxfError *err);
/*
 * Moves *@offset past what is present. A bad key or the end of the list ends
 * the search, and is left for the transfer to report.
 */
RocePresence roce_sgl_page_in(RoceQp *qp, const RoceSgl *sgl, uint64_t *offset,
                              RoceNeed need, RxfError *err);

RoceStatus roce_paging_map(RoceObject *key, struct rxf_command *cmd,
                           RxfError *err);
RoceStatus roce_paging_unmap(RoceObject *key, struct rxf_command *cmd,
                             RxfError *err);
RoceStatus roce_paging_take_fault(RoceObject *qp, struct rxf_command *cmd,
                                  RxfError *err);
/* Returns false if the driver has not taken such a fault */
bool roce_paging_end_fault(RoceQp *qp, enum rxf_page_fault_cause cause,
                           bool failed);
/* Whoever raised it no longer needs an answer */
void roce_paging_drop_fault(RoceQp *qp, enum rxf_page_fault_cause cause);
void roce_paging_forget(RoceQp *qp);

static inline bool roce_paging_waits(const RoceQp *qp,
                                     enum rxf_page_fault_cause cause)
{
    return qp->page_faults[cause].state == ROCE_PAGE_FAULT_RAISED ||
           qp->page_faults[cause].state == ROCE_PAGE_FAULT_TAKEN;
}

#endif
