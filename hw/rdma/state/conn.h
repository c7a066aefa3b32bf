/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Saving and loading a QP's transport state
 */

#ifndef HW_RDMA_STATE_CONN_H
#define HW_RDMA_STATE_CONN_H

#include "hw/rdma/base/stream.h"
#include "hw/rdma/roce/transport/conn.h"

/* Everything about a QP that changes after it is created, but its rings */
void rxf_state_conn(RoceConn *conn, RxfStream *stream);

#endif
