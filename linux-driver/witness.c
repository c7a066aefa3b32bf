// SPDX-License-Identifier: GPL-2.0-only
/* Passing on a process's own notes, about objects that are its own */

#define UVERBS_MODULE_NAME rxe_flush

#include <linux/dma-mapping.h>
#include <rdma/uverbs_named_ioctl.h>
#include <rdma/uverbs_std_types.h>

#include <hw/rdma/rxe-flush-witness.h>

#include "mapping.h"
#include "note.h"
#include "qp.h"
#include "srq.h"
#include "witness.h"

static u32 rxf_handle_of(struct uverbs_attr_bundle *attrs,
			 enum rxf_note_about about)
{
	void *object;

	if (about == RXF_ABOUT_PROCESS)
		return 0;

	object = uverbs_attr_get_obj(attrs, RXF_ATTR_OF(about));
	switch (about) {
	case RXF_ABOUT_SRQ:
		return to_rxf_srq((struct ib_srq *)object)->handle;
	case RXF_ABOUT_CQ:
		return to_rxf_cq((struct ib_cq *)object)->handle;
	case RXF_ABOUT_REGION:
		return ((struct ib_mr *)object)->lkey;
	default:
		return ((struct ib_qp *)object)->qp_num;
	}
}

static int rxf_exec_with_stack(struct rxf_dev *dev, struct rxf_command *cmd,
			       struct uverbs_attr_bundle *attrs)
{
	void *text __free(kfree) = NULL;
	int len = uverbs_attr_get_len(attrs, RXF_ATTR_STACK);
	struct device *dma_dev = &dev->hw.pdev->dev;
	dma_addr_t dma;
	int err;

	if (len <= 0)
		return rxf_exec(&dev->admin, cmd);

	text = kmemdup(uverbs_attr_get_alloced_ptr(attrs, RXF_ATTR_STACK), len,
		       GFP_KERNEL);
	if (!text)
		return -ENOMEM;

	dma = dma_map_single(dma_dev, text, len, DMA_TO_DEVICE);
	if (dma_mapping_error(dma_dev, dma))
		return -ENOMEM;

	cmd->note.stack = cpu_to_le64(dma);
	cmd->note.stack_len = cpu_to_le16(len);
	err = rxf_exec(&dev->admin, cmd);
	dma_unmap_single(dma_dev, dma, len, DMA_TO_DEVICE);
	return err;
}

static int UVERBS_HANDLER(RXF_METHOD_NOTE)(struct uverbs_attr_bundle *attrs)
{
	enum rxf_note_about about = RXF_ABOUT_SQ;
	u64 type, value, length = 0;
	struct ib_ucontext *context;
	struct rxf_command cmd;
	struct rxf_dev *dev;
	int err;

	while (about < RXF_ABOUT_PROCESS &&
	       !uverbs_attr_is_valid(attrs, RXF_ATTR_OF(about)))
		about++;

	err = uverbs_copy_from(&type, attrs, RXF_ATTR_TYPE) ?:
	      uverbs_copy_from(&value, attrs, RXF_ATTR_VALUE) ?:
	      uverbs_copy_from(&length, attrs, RXF_ATTR_LENGTH);
	if (IS_UVERBS_COPY_ERR(err))
		return err;
	if (type != RXF_NOTE_POSTED &&
	    (type < RXF_NOTE_WITNESS || type >= RXF_NUM_NOTE_TYPES))
		return -EINVAL;

	/* With no object, the core has not looked for a context */
	context = ib_uverbs_get_ucontext(attrs);
	if (IS_ERR(context))
		return PTR_ERR(context);

	/* What the process has unmapped so far comes before this note */
	dev = to_rxf_dev(context->device);
	rxf_mappings_settle(dev);

	cmd = rxf_note_command(about, rxf_handle_of(attrs, about), type, value);
	cmd.note.length = cpu_to_le64(length);
	return rxf_exec_with_stack(dev, &cmd, attrs);
}

#define RXF_OBJECT_ATTR(id, type) \
	UVERBS_ATTR_IDR(id, type, UVERBS_ACCESS_READ, UA_OPTIONAL)
#define RXF_NUMBER_ATTR(id, presence) \
	UVERBS_ATTR_PTR_IN(id, UVERBS_ATTR_TYPE(u64), presence)

DECLARE_UVERBS_NAMED_METHOD(RXF_METHOD_NOTE,
			    RXF_OBJECT_ATTR(RXF_ATTR_SQ, UVERBS_OBJECT_QP),
			    RXF_OBJECT_ATTR(RXF_ATTR_RQ, UVERBS_OBJECT_QP),
			    RXF_OBJECT_ATTR(RXF_ATTR_SRQ, UVERBS_OBJECT_SRQ),
			    RXF_OBJECT_ATTR(RXF_ATTR_CQ, UVERBS_OBJECT_CQ),
			    RXF_OBJECT_ATTR(RXF_ATTR_REGION, UVERBS_OBJECT_MR),
			    RXF_NUMBER_ATTR(RXF_ATTR_TYPE, UA_MANDATORY),
			    RXF_NUMBER_ATTR(RXF_ATTR_VALUE, UA_MANDATORY),
			    RXF_NUMBER_ATTR(RXF_ATTR_LENGTH, UA_OPTIONAL),
			    UVERBS_ATTR_PTR_IN(RXF_ATTR_STACK,
					       UVERBS_ATTR_SIZE(0, RXF_NOTE_MAX_STACK),
					       UA_OPTIONAL, UA_ALLOC_AND_COPY));

ADD_UVERBS_METHODS(rxf_witness, UVERBS_OBJECT_DEVICE,
		   &UVERBS_METHOD(RXF_METHOD_NOTE));

const struct uapi_definition rxf_witness_defs[] = {
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DEVICE, &rxf_witness),
	{}
};
