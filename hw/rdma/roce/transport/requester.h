/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The requester: turns send requests into packets
 */

#ifndef HW_RDMA_ROCE_TRANSPORT_REQUESTER_H
#define HW_RDMA_ROCE_TRANSPORT_REQUESTER_H

#include "hw/rdma/roce/transport/conn.h"

RoceStep roce_requester_step(void *conn);

#endif
