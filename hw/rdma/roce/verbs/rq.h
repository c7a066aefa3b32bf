/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Receive requests, from a QP's own ring or from its SRQ
 */

#ifndef HW_RDMA_ROCE_VERBS_RQ_H
#define HW_RDMA_ROCE_VERBS_RQ_H

#include "hw/rdma/roce/verbs/paging.h"

/* Makes sure of a current request. One that is malformed still becomes it. */
RoceRingResult roce_rq_fetch(RoceQp *qp, RxfError *err);
RocePresence roce_rq_page_in(RoceQp *qp, uint64_t offset, size_t len, bool last,
                             RxfError *err);
bool roce_rq_holds(const RoceQp *qp, uint64_t len, RxfError *err);
/* Within what it holds */
bool roce_rq_place(RoceQp *qp, uint32_t offset, const void *buf, size_t len,
                   bool last, RxfError *err);
/* Adds to @cqe what @pkt, the message's last, tells */
void roce_rq_complete(RoceQp *qp, const RocePacket *pkt, struct rxf_cqe *cqe);
void roce_rq_fail(RoceQp *qp, RoceWcStatus status);
/* Forgets the current request and those in the QP's own ring */
void roce_rq_clear(RoceQp *qp);

#endif
