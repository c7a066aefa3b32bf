/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Emptying the queues of a QP in error, with WR_FLUSH_ERR (IBTA C10-42)
 *
 * The specification calls this flushing. It is unrelated to FLUSH.
 */

#ifndef HW_RDMA_ROCE_TRANSPORT_PURGE_H
#define HW_RDMA_ROCE_TRANSPORT_PURGE_H

#include "hw/rdma/roce/transport/conn.h"

RoceStep roce_purge_step(void *conn);

#endif
