/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RXF_DM_H
#define RXF_DM_H

#include "buffer.h"

struct rxf_dm {
	struct ib_dm ibdm;
	struct rxf_buffer *buffer;
};

#define to_rxf_dm(ptr)	container_of(ptr, struct rxf_dm, ibdm)

extern const struct ib_device_ops rxf_dm_ops;
extern const struct uapi_definition rxf_dm_defs[];

#endif
