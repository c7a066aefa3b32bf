/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Receiving unreliable datagrams
 */

#ifndef HW_RDMA_ROCE_TRANSPORT_DATAGRAM_H
#define HW_RDMA_ROCE_TRANSPORT_DATAGRAM_H

#include "hw/rdma/roce/transport/conn.h"

void roce_datagram_receive(RoceConn *conn, const RoceRoute *route,
                           const RocePacket *pkt);
/* Returns whether any QP is in the packet's group */
bool roce_datagram_multicast(RoceTransport *transport, const RoceRoute *route,
                             const RocePacket *pkt);

#endif
