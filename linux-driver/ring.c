// SPDX-License-Identifier: GPL-2.0-only
/* The rings of QPs, CQs and SRQs */

#include <linux/vmalloc.h>

#include "note.h"
#include "ring.h"

static int rxf_ring_map(struct rxf_ring *ring, bool user,
			struct rxf_mmap_info *info)
{
	struct rxf_ring_header *header = rxf_ring_header(ring);
	struct rxf_buffer *buffer = ring->buffer;

	if (!user) {
		ring->q.header = vmap(buffer->pages, buffer->num_pages, VM_MAP,
				      PAGE_KERNEL);
		return ring->q.header ? 0 : -ENOMEM;
	}

	header->log_slot_size = cpu_to_le32(ring->q.log_slot_size);
	header->index_mask = cpu_to_le32(rxf_queue_capacity(&ring->q));
	*info = rxf_mmap_info(&buffer->entry);
	return 0;
}

/*
 * Makes a ring for at least @entries. With @udata the ring is the calling
 * process's, and @info tells the provider how to map it.
 */
int rxf_ring_create(struct rxf_dev *dev, struct rxf_ring **result, u32 entries,
		    size_t entry_size, struct ib_udata *udata,
		    struct rxf_mmap_info *info)
{
	struct rxf_ring *ring;
	int err;

	ring = kzalloc(sizeof(*ring), udata ? GFP_KERNEL_ACCOUNT : GFP_KERNEL);
	if (!ring)
		return -ENOMEM;

	/* One slot stays unused */
	ring->q.log_slots = max(fls(entries), 1);
	ring->q.log_slot_size = order_base_2(entry_size);
	ring->buffer = rxf_buffer_create(dev, rxf_queue_bytes(&ring->q),
					 rxf_caller(udata));
	err = PTR_ERR_OR_ZERO(ring->buffer) ?: rxf_ring_map(ring, udata, info);
	if (err)
		rxf_ring_destroy(ring);
	else
		*result = ring;
	return err;
}

void rxf_ring_destroy(struct rxf_ring *ring)
{
	if (ring && !IS_ERR(ring->buffer)) {
		vunmap(ring->q.header);
		rxf_buffer_destroy(ring->buffer);
	}
	kfree(ring);
}

static void rxf_ring_stage(struct rxf_ring *ring)
{
	if (ring)
		rxf_buffer_stage(ring->buffer, 0, rxf_queue_bytes(&ring->q));
}

/* Runs a command that takes the pages of @ring, then of @second if there is one */
int rxf_ring_exec(struct rxf_ring *ring, struct rxf_ring *second,
		  struct rxf_command *cmd)
{
	struct rxf_admin *admin = &ring->buffer->dev->admin;

	guard(rxf_stage)(admin);
	rxf_ring_stage(ring);
	rxf_ring_stage(second);
	return rxf_exec_staged(admin, cmd);
}

/*
 * Has the device move from the ring in @slot to @ring, while @lock keeps
 * kernel users off both. Whichever is left over ends up in @ring.
 */
int rxf_ring_replace(struct rxf_ring **slot, spinlock_t *lock,
		     struct rxf_ring **ring, struct rxf_command *cmd)
{
	struct rxf_admin *admin = &(*ring)->buffer->dev->admin;
	int err;

	guard(rxf_stage)(admin);
	rxf_ring_stage(*ring);

	spin_lock_irq(lock);
	err = rxf_exec_staged(admin, cmd);
	if (!err)
		swap(*slot, *ring);
	spin_unlock_irq(lock);
	return err;
}

/* Sizes round up, and the queue's owner is granted what the limits allow */
int rxf_wq_init(struct rxf_dev *dev, struct rxf_wq *wq, u32 max_wr,
		size_t header_size, size_t payload_size,
		u32 wr_limit, u32 sge_limit,
		struct ib_udata *udata, struct rxf_mmap_info *info)
{
	u32 room;
	int err;

	err = rxf_ring_create(dev, &wq->ring, max_wr, header_size + payload_size,
			      udata, info);
	if (err)
		return err;

	room = BIT(wq->ring->q.log_slot_size) - header_size;
	spin_lock_init(&wq->lock);
	wq->max_wr = rxf_grant(dev, max_wr, rxf_queue_capacity(&wq->ring->q),
			       wr_limit, udata);
	wq->max_sge = min_t(u32, room / sizeof(struct rxf_sge), sge_limit);
	return 0;
}
