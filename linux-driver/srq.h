/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RXF_SRQ_H
#define RXF_SRQ_H

#include "ring.h"

struct rxf_srq {
	struct ib_srq ibsrq;
	u32 handle;
	struct rxf_wq wq;
};

#define to_rxf_srq(ptr)	container_of(ptr, struct rxf_srq, ibsrq)

extern const struct ib_device_ops rxf_srq_ops;

void rxf_srq_event(struct rxf_dev *dev, u32 handle, enum ib_event_type type);

#endif
