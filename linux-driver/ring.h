/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RXF_RING_H
#define RXF_RING_H

#include "buffer.h"

/* The ring of a QP, CQ or SRQ. A user's is not mapped, so has no q.header. */
struct rxf_ring {
	struct rxf_queue q;
	struct rxf_buffer *buffer;
};

/* A send queue, a receive queue or the queue of an SRQ */
struct rxf_wq {
	spinlock_t lock;		/* kernel posts, and resizing */
	struct rxf_ring *ring;		/* NULL if the QP lacks this queue */
	u32 max_wr;
	u32 max_sge;
};

static inline struct rxf_ring_header *rxf_ring_header(struct rxf_ring *ring)
{
	return page_address(ring->buffer->pages[0]);
}

int rxf_ring_create(struct rxf_dev *dev, struct rxf_ring **result, u32 entries,
		    size_t entry_size, struct ib_udata *udata,
		    struct rxf_mmap_info *info);
void rxf_ring_destroy(struct rxf_ring *ring);
int rxf_ring_exec(struct rxf_ring *ring, struct rxf_ring *second,
		  struct rxf_command *cmd);
int rxf_ring_replace(struct rxf_ring **slot, spinlock_t *lock,
		     struct rxf_ring **ring, struct rxf_command *cmd);
int rxf_wq_init(struct rxf_dev *dev, struct rxf_wq *wq, u32 max_wr,
		size_t header_size, size_t payload_size,
		u32 wr_limit, u32 sge_limit,
		struct ib_udata *udata, struct rxf_mmap_info *info);

#endif
