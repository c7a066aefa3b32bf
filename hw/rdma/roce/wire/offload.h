/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Checksums and TCP segmentation, for the guest's own Ethernet traffic
 */

#ifndef HW_RDMA_ROCE_WIRE_OFFLOAD_H
#define HW_RDMA_ROCE_WIRE_OFFLOAD_H

#include "hw/rdma/roce/wire/ethernet.h"

typedef void RxfFrameSink(void *opaque, const uint8_t *frame, size_t len);

/*
 * Makes the frames that a packet's first descriptor asks for, and overwrites
 * the packet to do so. Returns how many, which is 0 if the request is bad.
 */
unsigned rxf_offload(const struct rxf_net_desc *desc, uint8_t *packet,
                     size_t len, RxfFrameSink *sink, void *opaque);

#endif
