/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The requester's other half: responses, timeouts and going back to resend
 */

#ifndef HW_RDMA_ROCE_TRANSPORT_COMPLETER_H
#define HW_RDMA_ROCE_TRANSPORT_COMPLETER_H

#include "hw/rdma/roce/transport/conn.h"

void roce_completer_sent(RoceConn *conn, uint32_t psns, bool asks,
                         bool arrives);
void roce_completer_receive(RoceConn *conn, const RocePacket *pkt);
void roce_completer_probed(RoceConn *conn, uint32_t serial,
                           RoceProbeKind answer);
void roce_completer_paged_in(RoceConn *conn);
void roce_completer_expire(RoceConn *conn);
void roce_completer_stop(RoceConn *conn);

#endif
