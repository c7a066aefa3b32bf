/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * UC and UD packets that wait for a page, since nobody would send them again
 */

#ifndef HW_RDMA_ROCE_TRANSPORT_BACKLOG_H
#define HW_RDMA_ROCE_TRANSPORT_BACKLOG_H

#include "hw/rdma/roce/transport/conn.h"

/* Returns false if it met a page fault, and is to be called again */
typedef bool RoceDeliver(RoceConn *conn, const RoceRoute *route,
                         const RocePacket *pkt);

/* Delivers the packet now if it can, and in any case in its turn */
void roce_backlog_offer(RoceConn *conn, const RoceRoute *route,
                        const RocePacket *pkt, RoceDeliver *deliver);
RoceStep roce_backlog_step(void *opaque);
void roce_backlog_drop(RoceConn *conn);

#endif
