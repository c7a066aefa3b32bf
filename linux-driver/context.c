// SPDX-License-Identifier: GPL-2.0-only
/* Contexts: which provider each has, and the pages that ours maps */

#define UVERBS_MODULE_NAME rxe_flush

#include <rdma/uverbs_named_ioctl.h>

#include "buffer.h"
#include "context.h"

static struct rxf_alloc_ucontext_resp rxf_describe(struct rxf_ucontext *context)
{
	struct rxf_dev *dev = to_rxf_dev(context->ibucontext.device);

	return (struct rxf_alloc_ucontext_resp) {
		.doorbells = rxf_mmap_info(&context->doorbells),
		.device_cap_flags = rxf_own_cap_flags(dev),
		.flags = (dev->takes_notes ? RXF_CONTEXT_NOTES : 0) |
			 (context->number ? 0 : RXF_CONTEXT_SYSTEM_CALLS),
		.device_caps = dev->caps,
		.pollers = rxf_mmap_info(&context->pollers),
	};
}

/* The core has destroyed its objects and unmapped its page by now */
static void rxf_dealloc_ucontext(struct ib_ucontext *ibucontext)
{
	struct rxf_ucontext *context = to_rxf_ucontext(ibucontext);

	if (context->doorbells.npages)
		rdma_user_mmap_entry_remove(&context->doorbells);
	if (context->pollers.npages)
		rdma_user_mmap_entry_remove(&context->pollers);
	if (context->number)
		ida_free(&to_rxf_dev(ibucontext->device)->contexts,
			 context->number);
}

static int rxf_offer_page(struct rxf_ucontext *context,
			  struct rdma_user_mmap_entry *entry)
{
	int err = rdma_user_mmap_entry_insert(&context->ibucontext, entry,
					      PAGE_SIZE);

	if (err)
		entry->npages = 0;
	return err;
}

/* When the pages run out a context gets page 0, which has only the clock */
static int rxf_assign_doorbells(struct rxf_dev *dev, struct rxf_ucontext *context)
{
	int number;

	if (!(dev->caps & RXF_CAP_CONTEXTS))
		return 0;

	number = ida_alloc_range(&dev->contexts, 1, RXF_NUM_CONTEXTS - 1,
				 GFP_KERNEL);
	context->number = max(number, 0);
	return rxf_offer_page(context, &context->doorbells);
}

static int rxf_alloc_ucontext(struct ib_ucontext *ibucontext,
			      struct ib_udata *udata)
{
	struct rxf_ucontext *context = to_rxf_ucontext(ibucontext);
	struct rxf_alloc_ucontext_resp resp;
	struct rxf_alloc_ucontext_req req;
	int err;

	if (!udata->inlen)
		return 0;

	err = copy_struct_from_user(&req, sizeof(req), udata->inbuf, udata->inlen);
	if (err)
		return err;
	if (req.abi_version != RXF_USER_ABI_VERSION || req.reserved)
		return -EOPNOTSUPP;

	context->own_provider = true;
	err = rxf_assign_doorbells(to_rxf_dev(ibucontext->device), context) ?:
	      rxf_offer_page(context, &context->pollers);
	resp = rxf_describe(context);
	err = err ?: rxf_respond(udata, &resp, sizeof(resp));
	if (err)
		rxf_dealloc_ucontext(ibucontext);
	return err;
}

/* For a process that imports the context, and so shares its doorbells */
static int rxf_query_ucontext(struct ib_ucontext *ibucontext,
			      struct uverbs_attr_bundle *attrs)
{
	struct rxf_ucontext *context = to_rxf_ucontext(ibucontext);
	struct rxf_alloc_ucontext_resp resp = rxf_describe(context);

	if (!context->own_provider)
		return -EOPNOTSUPP;

	return uverbs_copy_to_struct_or_zero(attrs, RXF_ATTR_QUERY_CONTEXT_RESP,
					     &resp, sizeof(resp));
}

/* The core takes the doorbells away itself, and the rest is counted pages */
static void rxf_disassociate_ucontext(struct ib_ucontext *ibucontext)
{
}

static int rxf_mmap_doorbells(struct rxf_ucontext *context,
			      struct vm_area_struct *vma)
{
	struct rxf_dev *dev = to_rxf_dev(context->ibucontext.device);

	return rdma_user_mmap_io(&context->ibucontext, vma,
				 PHYS_PFN(dev->hw.contexts) + context->number,
				 RXF_CONTEXT_SIZE,
				 pgprot_noncached(vma->vm_page_prot),
				 &context->doorbells);
}

static int rxf_mmap_pollers(struct rxf_dev *dev, struct vm_area_struct *vma)
{
	vm_flags_set(vma, VM_DONTEXPAND);
	return vm_insert_page(vma, vma->vm_start,
			      virt_to_page((void *)dev->pollers));
}

static int rxf_mmap(struct ib_ucontext *ibucontext, struct vm_area_struct *vma)
{
	struct rxf_ucontext *context = to_rxf_ucontext(ibucontext);
	struct rdma_user_mmap_entry *entry;
	int err;

	entry = rdma_user_mmap_entry_get(ibucontext, vma);
	if (!entry)
		return -EINVAL;

	if (entry == &context->doorbells)
		err = rxf_mmap_doorbells(context, vma);
	else if (entry == &context->pollers)
		err = rxf_mmap_pollers(to_rxf_dev(ibucontext->device), vma);
	else
		err = rxf_buffer_mmap(entry, vma);
	rdma_user_mmap_entry_put(entry);
	return err;
}

static void rxf_mmap_free(struct rdma_user_mmap_entry *entry)
{
	struct rxf_ucontext *context = to_rxf_ucontext(entry->ucontext);

	if (entry != &context->doorbells && entry != &context->pollers)
		rxf_buffer_mmap_free(entry);
}

int rxf_contexts_init(struct rxf_dev *dev)
{
	ida_init(&dev->contexts);
	dev->pollers = devm_get_free_pages(&dev->hw.pdev->dev,
					   GFP_KERNEL | __GFP_ZERO, 0);
	return dev->pollers ? 0 : -ENOMEM;
}

const struct ib_device_ops rxf_context_ops = {
	.alloc_ucontext = rxf_alloc_ucontext,
	.dealloc_ucontext = rxf_dealloc_ucontext,
	.disassociate_ucontext = rxf_disassociate_ucontext,
	.mmap = rxf_mmap,
	.mmap_free = rxf_mmap_free,
	.query_ucontext = rxf_query_ucontext,

	INIT_RDMA_OBJ_SIZE(ib_ucontext, rxf_ucontext, ibucontext),
};

ADD_UVERBS_ATTRIBUTES_SIMPLE(rxf_query_context, UVERBS_OBJECT_DEVICE,
			     UVERBS_METHOD_QUERY_CONTEXT,
			     UVERBS_ATTR_PTR_OUT(RXF_ATTR_QUERY_CONTEXT_RESP,
						 UVERBS_ATTR_STRUCT(struct rxf_alloc_ucontext_resp,
								    pollers),
						 UA_MANDATORY));

const struct uapi_definition rxf_context_defs[] = {
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DEVICE, &rxf_query_context),
	{}
};
