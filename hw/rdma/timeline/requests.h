/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Recording requests: their posts, their completions, and the polls of those
 */

#ifndef HW_RDMA_TIMELINE_REQUESTS_H
#define HW_RDMA_TIMELINE_REQUESTS_H

#include "hw/rdma/timeline/books.h"

void timeline_note(RxfRecorder *hooks, uint32_t context, uint32_t doorbell,
                   uint32_t handle);
void timeline_fetch(RxfRecorder *hooks, RoceQp *qp, bool receive);
void timeline_finish(RxfRecorder *hooks, RoceQp *qp, bool receive,
                     bool signaled);
void timeline_complete(RxfRecorder *hooks, RoceQp *qp, RoceCq *cq,
                       const struct rxf_cqe *cqe);
/* For a QP that goes, whose completions a power failure may have kept back */
void timeline_forget_unwritten(TimelineRecorder *recorder, uint32_t qpn);
/* The post of the request in flight that has this PSN, if any */
TimelineLink timeline_post_at(TimelineRecorder *recorder, RoceQp *qp,
                              uint32_t psn);

#endif
