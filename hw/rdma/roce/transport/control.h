/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A QP's life: creation, changes of state, doorbells and destruction
 */

#ifndef HW_RDMA_ROCE_TRANSPORT_CONTROL_H
#define HW_RDMA_ROCE_TRANSPORT_CONTROL_H

#include "hw/rdma/roce/transport/conn.h"

RoceStatus roce_conn_create(RoceVerbs *verbs, struct rxf_command *cmd,
                            RxfError *err);
RoceStatus roce_conn_modify(RoceObject *obj, struct rxf_command *cmd,
                            RxfError *err);
RoceStatus roce_conn_query(RoceObject *obj, struct rxf_command *cmd,
                           RxfError *err);
void roce_conn_destroy(RoceObject *obj);
/* RoceVerbs.qp_failed */
void roce_conn_failed(RoceObject *obj);
void roce_conn_doorbell(RoceConn *conn);

#endif
