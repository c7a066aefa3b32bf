/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Recording packets: their way, their loss, and their effects
 */

#ifndef HW_RDMA_TIMELINE_PACKETS_H
#define HW_RDMA_TIMELINE_PACKETS_H

#include "hw/rdma/timeline/books.h"

void timeline_hook_packets(RxfRecorder *hooks);

#endif
