/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The names of completions' statuses
 */

#include "hw/rdma/base/status.h"

const char *const rxf_wc_status_names[RXF_NUM_WC_STATUSES] = {
    [RXF_WC_SUCCESS] = "SUCCESS",
    [RXF_WC_LOC_LEN_ERR] = "LOC_LEN_ERR",
    [RXF_WC_LOC_QP_OP_ERR] = "LOC_QP_OP_ERR",
    [RXF_WC_LOC_PROT_ERR] = "LOC_PROT_ERR",
    [RXF_WC_WR_FLUSH_ERR] = "WR_FLUSH_ERR",
    [RXF_WC_MW_BIND_ERR] = "MW_BIND_ERR",
    [RXF_WC_BAD_RESP_ERR] = "BAD_RESP_ERR",
    [RXF_WC_LOC_ACCESS_ERR] = "LOC_ACCESS_ERR",
    [RXF_WC_REM_INV_REQ_ERR] = "REM_INV_REQ_ERR",
    [RXF_WC_REM_ACCESS_ERR] = "REM_ACCESS_ERR",
    [RXF_WC_REM_OP_ERR] = "REM_OP_ERR",
    [RXF_WC_RETRY_EXC_ERR] = "RETRY_EXC_ERR",
    [RXF_WC_RNR_RETRY_EXC_ERR] = "RNR_RETRY_EXC_ERR",
};
