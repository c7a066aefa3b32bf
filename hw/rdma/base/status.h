/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The names of completions' statuses
 */

#ifndef HW_RDMA_BASE_STATUS_H
#define HW_RDMA_BASE_STATUS_H

#include "hw/rdma/rxe-flush-abi.h"

#define RXF_NUM_WC_STATUSES (RXF_WC_RNR_RETRY_EXC_ERR + 1)

/* NULL for a number that is none */
extern const char *const rxf_wc_status_names[RXF_NUM_WC_STATUSES];

#endif
