/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RXF_ODP_H
#define RXF_ODP_H

#include "verbs.h"

struct rxf_odp;

#ifdef CONFIG_INFINIBAND_ON_DEMAND_PAGING

extern const struct ib_device_ops rxf_odp_ops;

int rxf_odp_init(struct rxf_dev *dev);
struct rxf_odp *rxf_odp_create(struct ib_pd *pd, struct rxf_command *cmd,
			       u64 start, int access);
int rxf_odp_destroy(struct rxf_odp *odp);
void rxf_odp_change(struct rxf_odp *odp, struct ib_pd *pd, int access);
void rxf_odp_serve(struct rxf_dev *dev, u32 qpn);

#else

static const struct ib_device_ops rxf_odp_ops;

static inline int rxf_odp_init(struct rxf_dev *dev)
{
	return 0;
}

static inline struct rxf_odp *rxf_odp_create(struct ib_pd *pd,
					     struct rxf_command *cmd, u64 start,
					     int access)
{
	return ERR_PTR(-EOPNOTSUPP);
}

static inline int rxf_odp_destroy(struct rxf_odp *odp)
{
	return 0;
}

static inline void rxf_odp_change(struct rxf_odp *odp, struct ib_pd *pd,
				  int access)
{
}

static inline void rxf_odp_serve(struct rxf_dev *dev, u32 qpn)
{
}

#endif

#endif
