/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The transport as a whole: its life, and where packets go
 */

#ifndef HW_RDMA_ROCE_TRANSPORT_TRANSPORT_H
#define HW_RDMA_ROCE_TRANSPORT_TRANSPORT_H

#include "hw/rdma/roce/transport/conn.h"

/* The verbs' and the port's settings are the caller's to fill in first */
void roce_transport_init(RoceTransport *transport, const uint8_t *mac);
/* Destroys every object. The host must be paused, so that nothing is sent. */
void roce_transport_reset(RoceTransport *transport);
void roce_transport_cleanup(RoceTransport *transport);
void roce_transport_fail(RoceTransport *transport);
/* Every QP fails, and nothing that was waiting to be sent ever is */
void roce_transport_lose_power(RoceTransport *transport);

#endif
