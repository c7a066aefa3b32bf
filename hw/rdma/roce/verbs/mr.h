/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The life of regions and windows
 */

#ifndef HW_RDMA_ROCE_VERBS_MR_H
#define HW_RDMA_ROCE_VERBS_MR_H

#include "hw/rdma/roce/verbs/key.h"

RoceStatus roce_key_create(RoceVerbs *verbs, struct rxf_command *cmd,
                           RxfError *err);
RoceStatus roce_key_modify(RoceObject *obj, struct rxf_command *cmd,
                           RxfError *err);
void roce_key_destroy(RoceObject *obj);

/* The work requests that change keys */
bool roce_key_fast_register(RoceQp *qp, const struct rxf_send_wqe *wqe,
                            RxfError *err);
bool roce_key_bind(RoceQp *qp, const struct rxf_send_wqe *wqe, RxfError *err);
bool roce_key_invalidate(RoceQp *qp, uint32_t key, RxfError *err);

#endif
