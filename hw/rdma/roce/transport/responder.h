/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The responder: puts requests in sequence
 */

#ifndef HW_RDMA_ROCE_TRANSPORT_RESPONDER_H
#define HW_RDMA_ROCE_TRANSPORT_RESPONDER_H

#include "hw/rdma/roce/transport/conn.h"

/* With nothing held */
void roce_responder_open(RoceConn *conn, uint32_t psn);
void roce_responder_receive(RoceConn *conn, const RoceRoute *route,
                            const RocePacket *pkt);
void roce_responder_paged_in(RoceConn *conn);
RoceStep roce_responder_step(void *conn);
void roce_responder_stop(RoceConn *conn);

#endif
