/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Going on after a page fault
 */

#ifndef HW_RDMA_ROCE_TRANSPORT_RESUME_H
#define HW_RDMA_ROCE_TRANSPORT_RESUME_H

#include "hw/rdma/roce/transport/conn.h"

RoceStatus roce_conn_end_fault(RoceObject *obj, struct rxf_command *cmd,
                               RxfError *err);

#endif
