/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RXF_MR_H
#define RXF_MR_H

#include "odp.h"

struct rxf_mr {
	struct ib_mr ibmr;
	struct ib_umem *umem;
	struct rxf_mapping *mapping;
	struct rxf_odp *odp;
	int access;

	/* Fast registration */
	__le64 *pages;
	dma_addr_t pages_dma;
	u32 max_pages;
	u32 num_pages;
	u32 offset;
};

#define to_rxf_mr(ptr)	container_of(ptr, struct rxf_mr, ibmr)

extern const struct ib_device_ops rxf_mr_ops;

#endif
