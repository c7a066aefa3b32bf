/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Shared receive queues
 */

#ifndef HW_RDMA_ROCE_VERBS_SRQ_H
#define HW_RDMA_ROCE_VERBS_SRQ_H

#include "hw/rdma/roce/verbs/cq.h"

typedef struct RoceSrq {
    RoceObject obj;
    RoceRing ring;
    uint32_t pd;
    uint32_t limit;
    bool failed;
    uint32_t xrcd;              /* zero, and no CQ, unless it is for XRC */
    RoceCq *cq;
} RoceSrq;

RoceStatus roce_srq_create(RoceVerbs *verbs, struct rxf_command *cmd,
                           RxfError *err);
RoceStatus roce_srq_resize(RoceObject *obj, struct rxf_command *cmd,
                           RxfError *err);
RoceStatus roce_srq_arm(RoceObject *obj, struct rxf_command *cmd,
                        RxfError *err);
RoceStatus roce_srq_query(RoceObject *obj, struct rxf_command *cmd,
                          RxfError *err);
void roce_srq_destroy(RoceObject *obj);
/* Raises the events that are due after an attempt to take a receive */
void roce_srq_taken(RoceSrq *srq, RoceRingResult result);

#endif
