/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Recording what one NIC does, for a trace
 */

#ifndef HW_RDMA_TIMELINE_RECORDER_H
#define HW_RDMA_TIMELINE_RECORDER_H

#include "hw/rdma/timeline/books.h"

/* The NIC must have no objects at either time */
void timeline_start(RoceTransport *transport, TimelineLog *log, uint8_t rail);
void timeline_stop(RoceTransport *transport);

#endif
