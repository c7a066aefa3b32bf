/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RXF_MIRROR_H
#define RXF_MIRROR_H

#include <linux/mmu_notifier.h>
#include <linux/rbtree.h>

#include "verbs.h"

/* A range of a process's addresses, and the pages of it that a key can reach */
struct rxf_mirror {
	struct mmu_interval_notifier notifier;
	struct rxf_dev *dev;
	unsigned long start;		/* of the key's page 0 */
	unsigned long num_pages;
	bool writable;

	/* Taken in reclaim, so nothing is allocated under it */
	struct mutex lock;
	u32 key;			/* zero once the device has none */
	struct rb_root leaves;
};

enum rxf_demand {
	RXF_DEMAND_NONE,		/* only what the CPU has */
	RXF_DEMAND_READ,
	RXF_DEMAND_WRITE,
};

int rxf_mirror_init(struct rxf_mirror *mirror, struct rxf_dev *dev, u32 key,
		    unsigned long start, unsigned long length, bool writable);
int rxf_mirror_destroy_key(struct rxf_mirror *mirror);
void rxf_mirror_cleanup(struct rxf_mirror *mirror);
long rxf_mirror_fill(struct rxf_mirror *mirror, u64 first, u64 count,
		     enum rxf_demand demand);

#endif
