/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Registers and doorbells
 */

#ifndef HW_RDMA_NIC_REGS_H
#define HW_RDMA_NIC_REGS_H

#include "hw/rdma/nic/device.h"

uint32_t rxf_nic_read_reg(RxfNic *nic, uint32_t offset);
void rxf_nic_write_reg(RxfNic *nic, uint32_t offset, uint32_t value);
/* Does a bounded amount of work, and schedules the rest */
void rxf_nic_doorbell(RxfNic *nic, uint32_t offset, uint32_t value);
/* Both take an offset in RXF_BAR_CONTEXTS, which any process may choose */
void rxf_nic_write_context(RxfNic *nic, uint32_t offset, uint32_t value);
/* The 64 bits from @offset on, of which the caller may want fewer */
uint64_t rxf_nic_read_context(RxfNic *nic, uint32_t offset);
/* Frames that the host still holds, and what is in pmem, are not the NIC's */
void rxf_nic_reset(RxfNic *nic);
/* Returns false, and leaves it stopped, if it cannot have that many slots */
bool rxf_start_port_ring(RxfNic *nic, enum rxf_port_ring ring, uint64_t base,
                         uint32_t log_slots);

#endif
