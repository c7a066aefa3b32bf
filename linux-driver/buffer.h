/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RXF_BUFFER_H
#define RXF_BUFFER_H

#include "verbs.h"

struct rxf_buffer {
	struct rxf_dev *dev;
	struct rdma_user_mmap_entry entry;	/* if it is a process's */
	struct page **pages;
	dma_addr_t *dma;
	u32 num_pages;
};

struct rxf_buffer *rxf_buffer_create(struct rxf_dev *dev, size_t size,
				     struct rxf_ucontext *context);
void rxf_buffer_destroy(struct rxf_buffer *buffer);
void rxf_buffer_stage(struct rxf_buffer *buffer, size_t offset, size_t size);
int rxf_buffer_mmap(struct rdma_user_mmap_entry *entry,
		    struct vm_area_struct *vma);
void rxf_buffer_mmap_free(struct rdma_user_mmap_entry *entry);

#endif
