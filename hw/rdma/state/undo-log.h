/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Loading the unflushed writes that version 1 kept in each NIC's state
 */

#ifndef HW_RDMA_STATE_UNDO_LOG_H
#define HW_RDMA_STATE_UNDO_LOG_H

#include "hw/rdma/base/stream.h"
#include "hw/rdma/pmem/client.h"

void rxf_state_load_undo_log(PmemClient *client, PmemRegion *region,
                             RxfStream *stream);

#endif
