// SPDX-License-Identifier: GPL-2.0-only
/* The pages behind rings and device memory: allocation, DMA and mmap() */

#include <linux/dma-mapping.h>
#include <linux/mm.h>

#include "buffer.h"

/* Pages that a process still has mapped live on until it unmaps them */
static void rxf_buffer_free(struct rxf_buffer *buffer)
{
	u32 i;

	for (i = 0; i < buffer->num_pages; i++) {
		dma_unmap_page(&buffer->dev->hw.pdev->dev, buffer->dma[i],
			       PAGE_SIZE, DMA_BIDIRECTIONAL);
		put_page(buffer->pages[i]);
	}
	kvfree(buffer->dma);
	kvfree(buffer->pages);
	kfree(buffer);
}

static int rxf_buffer_populate(struct rxf_buffer *buffer, u32 count, gfp_t gfp)
{
	struct device *dma_dev = &buffer->dev->hw.pdev->dev;
	struct page *page;
	dma_addr_t dma;

	buffer->pages = kvcalloc(count, sizeof(*buffer->pages), gfp);
	buffer->dma = kvcalloc(count, sizeof(*buffer->dma), gfp);
	if (!buffer->pages || !buffer->dma)
		return -ENOMEM;

	while (buffer->num_pages < count) {
		page = alloc_page(gfp | __GFP_ZERO);
		if (!page)
			return -ENOMEM;

		dma = dma_map_page(dma_dev, page, 0, PAGE_SIZE, DMA_BIDIRECTIONAL);
		if (dma_mapping_error(dma_dev, dma)) {
			put_page(page);
			return -ENOMEM;
		}
		buffer->pages[buffer->num_pages] = page;
		buffer->dma[buffer->num_pages++] = dma;

		/* Both sides use it at any time, so a bounce buffer will not do */
		if (dma_need_sync(dma_dev, dma))
			return -EOPNOTSUPP;
	}
	return 0;
}

/* It is zeroed. With a @context it is a process's, which may map it. */
struct rxf_buffer *rxf_buffer_create(struct rxf_dev *dev, size_t size,
				     struct rxf_ucontext *context)
{
	gfp_t gfp = context ? GFP_KERNEL_ACCOUNT : GFP_KERNEL;
	struct rxf_buffer *buffer = kzalloc(sizeof(*buffer), gfp);
	int err;

	if (!buffer)
		return ERR_PTR(-ENOMEM);

	buffer->dev = dev;
	/* One that is too large for the machine is an error, not a reason to kill */
	err = rxf_buffer_populate(buffer, PFN_UP(size),
				  gfp | __GFP_RETRY_MAYFAIL | __GFP_NOWARN);
	if (!err && context)
		err = rdma_user_mmap_entry_insert(&context->ibucontext,
						  &buffer->entry, size);
	if (!err)
		return buffer;

	rxf_buffer_free(buffer);
	return ERR_PTR(err);
}

void rxf_buffer_destroy(struct rxf_buffer *buffer)
{
	if (buffer->entry.ucontext)
		rdma_user_mmap_entry_remove(&buffer->entry);
	else
		rxf_buffer_free(buffer);
}

/* Stages each of the device's pages that holds a byte of the range */
void rxf_buffer_stage(struct rxf_buffer *buffer, size_t offset, size_t size)
{
	size_t at = round_down(offset, BIT(RXF_PAGE_SHIFT));

	for (; at < offset + size; at += BIT(RXF_PAGE_SHIFT))
		rxf_stage_page(&buffer->dev->admin,
			       buffer->dma[at / PAGE_SIZE] + offset_in_page(at));
}

int rxf_buffer_mmap(struct rdma_user_mmap_entry *entry,
		    struct vm_area_struct *vma)
{
	struct rxf_buffer *buffer = container_of(entry, struct rxf_buffer, entry);
	unsigned long count = buffer->num_pages;

	vm_flags_set(vma, VM_DONTEXPAND);
	return vm_insert_pages(vma, vma->vm_start, buffer->pages, &count);
}

void rxf_buffer_mmap_free(struct rdma_user_mmap_entry *entry)
{
	rxf_buffer_free(container_of(entry, struct rxf_buffer, entry));
}
