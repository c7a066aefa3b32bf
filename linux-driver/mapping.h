/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RXF_MAPPING_H
#define RXF_MAPPING_H

#include "verbs.h"

struct rxf_mapping;

#ifdef CONFIG_MMU_NOTIFIER
struct rxf_mapping *rxf_mapping_track(struct rxf_dev *dev, struct ib_umem *umem,
				      u32 key);
void rxf_mapping_untrack(struct rxf_mapping *mapping);
void rxf_mappings_settle(struct rxf_dev *dev);
#else
static inline struct rxf_mapping *
rxf_mapping_track(struct rxf_dev *dev, struct ib_umem *umem, u32 key)
{
	return NULL;
}

static inline void rxf_mapping_untrack(struct rxf_mapping *mapping) {}
static inline void rxf_mappings_settle(struct rxf_dev *dev) {}
#endif

#endif
