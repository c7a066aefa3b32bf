/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Completion queues
 */

#ifndef HW_RDMA_ROCE_VERBS_CQ_H
#define HW_RDMA_ROCE_VERBS_CQ_H

#include "hw/rdma/roce/verbs/ring.h"

typedef enum rxf_wc_status RoceWcStatus;

typedef enum RoceArm {
    ROCE_ARM_NONE,
    ROCE_ARM_SOLICITED,
    ROCE_ARM_ALL,
} RoceArm;

typedef struct RoceCq {
    RoceObject obj;
    RoceRing ring;
    RoceArm arm;
    bool failed;
    uint8_t flags;
    uint16_t max_count;         /* moderation */
    uint16_t period_us;
    /* While an event waits, and the CQ stays armed */
    GList link;
    int64_t event_due;
    uint32_t unannounced;       /* completions; zero: no event waits */
} RoceCq;

RoceStatus roce_cq_create(RoceVerbs *verbs, struct rxf_command *cmd,
                          RxfError *err);
RoceStatus roce_cq_resize(RoceObject *obj, struct rxf_command *cmd,
                          RxfError *err);
RoceStatus roce_cq_moderate(RoceObject *obj, struct rxf_command *cmd,
                            RxfError *err);
void roce_cq_destroy(RoceObject *obj);
void roce_cq_arm(RoceCq *cq, RoceArm arm);
/* One that is solicited, or is an error, is @urgent */
bool roce_cq_notifies(const RoceCq *cq, bool urgent);
/* Fails if the CQ overflows and minds that, and from then on */
bool roce_cq_add(RoceCq *cq, struct rxf_cqe *cqe, bool solicited,
                 RxfError *err);
/* Counts @count completions towards the CQ's event, which may then be due */
void roce_cq_announce(RoceCq *cq, uint32_t count);
/* Raises the events that moderation has held for long enough */
void roce_cqs_expire(RoceVerbs *verbs);

#endif
