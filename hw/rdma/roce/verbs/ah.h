/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Address handles
 */

#ifndef HW_RDMA_ROCE_VERBS_AH_H
#define HW_RDMA_ROCE_VERBS_AH_H

#include "hw/rdma/roce/verbs/object.h"

typedef struct RoceAh {
    RoceObject obj;
    uint32_t pd;
    struct rxf_av av;
} RoceAh;

RoceStatus roce_ah_create(RoceVerbs *verbs, struct rxf_command *cmd,
                          RxfError *err);
const struct rxf_av *roce_ah_lookup(RoceVerbs *verbs, uint32_t pd,
                                    uint32_t handle, RxfError *err);

#endif
