// SPDX-License-Identifier: GPL-2.0-only
/* The memory behind rings: allocation, DMA mapping and mmap() */

#include <linux/dma-mapping.h>
#include <linux/mm.h>
#include <linux/vmalloc.h>
#include <rdma/uverbs_ioctl.h>

#include "note.h"
#include "ring.h"

/* Pages that a process still has mapped live on until it unmaps them */
static void rxf_ring_free(struct rxf_ring *ring)
{
	u32 i;

	vunmap(ring->q.header);
	for (i = 0; i < ring->num_pages; i++) {
		dma_unmap_page(&ring->dev->hw.pdev->dev, ring->dma[i], PAGE_SIZE,
			       DMA_BIDIRECTIONAL);
		put_page(ring->pages[i]);
	}
	kvfree(ring->dma);
	kvfree(ring->pages);
	kfree(ring);
}

static int rxf_ring_populate(struct rxf_ring *ring, gfp_t gfp)
{
	u32 count = DIV_ROUND_UP(rxf_queue_bytes(&ring->q), PAGE_SIZE);
	struct device *dma_dev = &ring->dev->hw.pdev->dev;
	struct page *page;
	dma_addr_t dma;

	ring->pages = kvcalloc(count, sizeof(*ring->pages), gfp);
	ring->dma = kvcalloc(count, sizeof(*ring->dma), gfp);
	if (!ring->pages || !ring->dma)
		return -ENOMEM;

	while (ring->num_pages < count) {
		page = alloc_page(gfp | __GFP_ZERO);
		if (!page)
			return -ENOMEM;

		dma = dma_map_page(dma_dev, page, 0, PAGE_SIZE, DMA_BIDIRECTIONAL);
		if (dma_mapping_error(dma_dev, dma)) {
			put_page(page);
			return -ENOMEM;
		}
		ring->pages[ring->num_pages] = page;
		ring->dma[ring->num_pages++] = dma;

		/* Both sides poll a ring, so a bounce buffer will not do */
		if (dma_need_sync(dma_dev, dma))
			return -EOPNOTSUPP;
	}
	return 0;
}

static int rxf_ring_map(struct rxf_ring *ring, struct ib_udata *udata,
			struct mminfo *info)
{
	struct rxf_ring_header *header = rxf_ring_header(ring);
	struct rxf_ucontext *context;
	int err;

	if (!udata) {
		ring->q.header = vmap(ring->pages, ring->num_pages, VM_MAP,
				      PAGE_KERNEL);
		return ring->q.header ? 0 : -ENOMEM;
	}

	header->log_slot_size = cpu_to_le32(ring->q.log_slot_size);
	header->index_mask = cpu_to_le32(rxf_queue_capacity(&ring->q));

	context = rdma_udata_to_drv_context(udata, struct rxf_ucontext,
					    ibucontext);
	info->size = ring->num_pages * PAGE_SIZE;
	err = rdma_user_mmap_entry_insert(&context->ibucontext, &ring->entry,
					  info->size);
	info->offset = rdma_user_mmap_get_offset(&ring->entry);
	return err;
}

/*
 * Makes a ring for at least @entries. With @udata the ring is the calling
 * process's, and @info tells the provider how to map it.
 */
int rxf_ring_create(struct rxf_dev *dev, struct rxf_ring **result, u32 entries,
		    size_t entry_size, struct ib_udata *udata,
		    struct mminfo *info)
{
	gfp_t gfp = udata ? GFP_KERNEL_ACCOUNT : GFP_KERNEL;
	struct rxf_ring *ring;
	int err;

	ring = kzalloc(sizeof(*ring), gfp);
	if (!ring)
		return -ENOMEM;

	ring->dev = dev;
	/* One slot stays unused */
	ring->q.log_slots = max(fls(entries), 1);
	ring->q.log_slot_size = order_base_2(entry_size);

	/* A ring too large for the machine is an error, not a reason to kill */
	err = rxf_ring_populate(ring, gfp | __GFP_RETRY_MAYFAIL | __GFP_NOWARN) ?:
	      rxf_ring_map(ring, udata, info);
	if (err)
		rxf_ring_free(ring);
	else
		*result = ring;
	return err;
}

void rxf_ring_destroy(struct rxf_ring *ring)
{
	if (ring && ring->q.header)
		rxf_ring_free(ring);
	else if (ring)
		rdma_user_mmap_entry_remove(&ring->entry);
}

static void rxf_ring_stage(struct rxf_ring *ring)
{
	size_t size = ring ? rxf_queue_bytes(&ring->q) : 0;
	size_t at;

	for (at = 0; at < size; at += BIT(RXF_PAGE_SHIFT))
		rxf_stage_page(&ring->dev->admin,
			       ring->dma[at / PAGE_SIZE] + offset_in_page(at));
}

/* Runs a command that takes the pages of @ring, then of @second if there is one */
int rxf_ring_exec(struct rxf_ring *ring, struct rxf_ring *second,
		  struct rxf_command *cmd)
{
	guard(rxf_stage)(&ring->dev->admin);
	rxf_ring_stage(ring);
	rxf_ring_stage(second);
	return rxf_exec_staged(&ring->dev->admin, cmd);
}

/*
 * Has the device move from the ring in @slot to @ring, while @lock keeps
 * kernel users off both. Whichever is left over ends up in @ring.
 */
int rxf_ring_replace(struct rxf_ring **slot, spinlock_t *lock,
		     struct rxf_ring **ring, struct rxf_command *cmd)
{
	struct rxf_admin *admin = &(*ring)->dev->admin;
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
		struct ib_udata *udata, struct mminfo *info)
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

static int rxf_mmap(struct ib_ucontext *context, struct vm_area_struct *vma)
{
	struct rdma_user_mmap_entry *entry;
	struct rxf_ring *ring;
	unsigned long count;
	int err;

	entry = rdma_user_mmap_entry_get(context, vma);
	if (!entry)
		return -EINVAL;

	ring = container_of(entry, struct rxf_ring, entry);
	count = ring->num_pages;
	vm_flags_set(vma, VM_DONTEXPAND);
	err = vm_insert_pages(vma, vma->vm_start, ring->pages, &count);
	rdma_user_mmap_entry_put(entry);
	return err;
}

static void rxf_mmap_free(struct rdma_user_mmap_entry *entry)
{
	rxf_ring_free(container_of(entry, struct rxf_ring, entry));
}

const struct ib_device_ops rxf_ring_ops = {
	.mmap = rxf_mmap,
	.mmap_free = rxf_mmap_free,
};
