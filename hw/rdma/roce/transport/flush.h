/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the responder does for a FLUSH
 */

#ifndef HW_RDMA_ROCE_TRANSPORT_FLUSH_H
#define HW_RDMA_ROCE_TRANSPORT_FLUSH_H

#include "hw/rdma/roce/transport/conn.h"

RoceVerdict roce_execute_flush(RoceConn *conn, const RocePacket *pkt,
                               RxfError *err);
/* Forgets how far one had come */
void roce_flush_clear(RoceConn *conn);

#endif
