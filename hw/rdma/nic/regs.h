/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Registers and doorbells
 */

#ifndef HW_RDMA_NIC_REGS_H
#define HW_RDMA_NIC_REGS_H

#include "hw/rdma/nic/device.h"

/* Returns false, and leaves it stopped, if it cannot have that many slots */
bool rxf_start_port_ring(RxfNic *nic, enum rxf_port_ring ring, uint64_t base,
                         uint32_t log_slots);

#endif
