/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The Ethernet rings, for all frames but RoCE
 */

#ifndef HW_RDMA_NIC_ETHERNET_H
#define HW_RDMA_NIC_ETHERNET_H

#include "hw/rdma/nic/device.h"

void rxf_ethernet_transmit(RxfNic *nic);
void rxf_ethernet_receive(RxfNic *nic, const uint8_t *frame, size_t len);
void rxf_ethernet_arm(RxfNic *nic);
void rxf_ethernet_reset(RxfNic *nic);

#endif
