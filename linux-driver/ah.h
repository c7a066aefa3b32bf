/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RXF_AH_H
#define RXF_AH_H

#include "verbs.h"

struct rxf_ah {
	struct ib_ah ibah;
	struct rdma_ah_attr attr;
	u32 handle;
};

#define to_rxf_ah(ptr)	container_of(ptr, struct rxf_ah, ibah)

extern const struct ib_device_ops rxf_ah_ops;

int rxf_fill_av(struct rxf_av *av, struct rdma_ah_attr *attr, u32 qpn,
		u32 dest_qpn, bool may_sleep);
void rxf_save_ah_attr(struct rdma_ah_attr *to, const struct rdma_ah_attr *from);

#endif
