/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The admin queue
 */

#ifndef HW_RDMA_NIC_ADMIN_H
#define HW_RDMA_NIC_ADMIN_H

#include "hw/rdma/nic/device.h"

void rxf_admin_process(RxfNic *nic);

#endif
