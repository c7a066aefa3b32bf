/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Multicast groups
 */

#ifndef HW_RDMA_ROCE_VERBS_MCAST_H
#define HW_RDMA_ROCE_VERBS_MCAST_H

#include "hw/rdma/roce/verbs/qp.h"

typedef struct RoceGroup {
    uint8_t gid[ROCE_GID_LEN];
    GPtrArray *qps;
} RoceGroup;

void roce_groups_init(RoceVerbs *verbs);
void roce_groups_clear(RoceVerbs *verbs);
RoceStatus roce_mcast_attach(RoceObject *obj, struct rxf_command *cmd,
                             RxfError *err);
RoceStatus roce_mcast_detach(RoceObject *obj, struct rxf_command *cmd,
                             RxfError *err);

#endif
