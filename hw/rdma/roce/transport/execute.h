/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the responder does for each request: validate, then execute
 */

#ifndef HW_RDMA_ROCE_TRANSPORT_EXECUTE_H
#define HW_RDMA_ROCE_TRANSPORT_EXECUTE_H

#include "hw/rdma/roce/transport/conn.h"

RoceVerdict roce_execute(RoceConn *conn, const RocePacket *pkt, RxfError *err);
/* Answers a duplicate */
void roce_execute_again(RoceConn *conn, const RocePacket *pkt);
/* Forgets the message that was arriving */
void roce_execute_abandon(RoceConn *conn);
void roce_execute_clear(RoceConn *conn);
/* Makes sure of a receive, and of its room and pages for one packet */
RoceVerdict roce_execute_prepare(RoceConn *conn, uint32_t offset, size_t len,
                                 bool last, RxfError *err);
/* Then puts the packet, or a part of it, there */
RoceVerdict roce_execute_place(RoceConn *conn, uint32_t offset, const void *buf,
                               size_t len, bool last, RxfError *err);

#endif
