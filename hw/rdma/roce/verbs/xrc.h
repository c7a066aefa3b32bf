/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * XRC targets, whose every request names the SRQ that it is for
 */

#ifndef HW_RDMA_ROCE_VERBS_XRC_H
#define HW_RDMA_ROCE_VERBS_XRC_H

#include "hw/rdma/roce/verbs/qp.h"

/* Returns NULL unless SRQ @number is in the target's domain */
RoceSrq *roce_xrc_find(RoceQp *target, uint32_t number, RxfError *err);
/* Gives the target that SRQ's receives and protection domain, until the next */
bool roce_xrc_select(RoceQp *target, uint32_t number, RxfError *err);
/* Any SRQ. A target that was filling one of its receives forgets that. */
void roce_xrc_destroy_srq(RoceObject *obj);

#endif
