/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RXF_WITNESS_H
#define RXF_WITNESS_H

#include <rdma/uverbs_ioctl.h>

extern const struct uapi_definition rxf_witness_defs[];

#endif
