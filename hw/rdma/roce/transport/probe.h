/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Finding out why a peer is silent
 *
 * A VM that is not running says nothing, and that is no fault of a program's.
 * So a QP whose time is up first asks the peer's device. The question follows
 * the QP's requests on the wire, and the answer follows the peer's responses:
 * if it comes alone, the peer has had its chance.
 */

#ifndef HW_RDMA_ROCE_TRANSPORT_PROBE_H
#define HW_RDMA_ROCE_TRANSPORT_PROBE_H

#include "hw/rdma/roce/transport/conn.h"

void roce_probes_init(RoceTransport *transport);
void roce_probes_drop(RoceTransport *transport);
/* If it is unsure, the peer's answer may yet arrive with this @serial */
RoceProbeKind roce_probe_peer(RoceConn *conn, uint32_t serial);
void roce_probe_answer(RoceTransport *transport, const RoceProbe *question);

#endif
