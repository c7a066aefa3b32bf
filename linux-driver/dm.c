// SPDX-License-Identifier: GPL-2.0-only
/* Device memory. RAM stands in for it, and is as scarce as a NIC's own. */

#define UVERBS_MODULE_NAME rxe_flush

#include <rdma/uverbs_named_ioctl.h>

#include "dm.h"

/* As on a ConnectX. It also bounds the pages that small pieces can take. */
#define RXF_DM_UNIT	64

static int rxf_dm_charge(struct rxf_dev *dev, u64 length)
{
	u64 size = round_up(length, RXF_DM_UNIT);

	if (rxf_exceeds(dev, RXF_LIMIT_DM_SIZE, length, dev->max_dm_size))
		return dev->max_dm_size ? -ENOMEM : -EOPNOTSUPP;

	guard(mutex)(&dev->dm_lock);
	if (rxf_exceeds(dev, RXF_LIMIT_DM_SIZE, dev->dm_used + size,
			dev->max_dm_size))
		return -ENOMEM;

	dev->dm_used += size;
	return 0;
}

static void rxf_dm_uncharge(struct rxf_dev *dev, u64 length)
{
	guard(mutex)(&dev->dm_lock);
	dev->dm_used -= round_up(length, RXF_DM_UNIT);
}

static struct ib_dm *rxf_alloc_dm(struct ib_device *ibdev,
				  struct ib_ucontext *ibucontext,
				  struct ib_dm_alloc_attr *attr,
				  struct uverbs_attr_bundle *attrs)
{
	struct rxf_dm *dm __free(kfree) = kzalloc(sizeof(*dm), GFP_KERNEL_ACCOUNT);
	struct rxf_dev *dev = to_rxf_dev(ibdev);
	int err;

	if (!dm)
		return ERR_PTR(-ENOMEM);
	if (!attr->length || attr->alignment > RXF_PAGE_SHIFT)
		return ERR_PTR(-EINVAL);

	err = rxf_dm_charge(dev, attr->length);
	if (err)
		return ERR_PTR(err);

	dm->buffer = rxf_buffer_create(dev, attr->length,
				       to_rxf_ucontext(ibucontext));
	if (IS_ERR(dm->buffer)) {
		rxf_dm_uncharge(dev, attr->length);
		return ERR_CAST(dm->buffer);
	}
	return &no_free_ptr(dm)->ibdm;
}

static int rxf_dealloc_dm(struct ib_dm *ibdm, struct uverbs_attr_bundle *attrs)
{
	struct rxf_dm *dm = to_rxf_dm(ibdm);

	rxf_buffer_destroy(dm->buffer);
	rxf_dm_uncharge(to_rxf_dev(ibdm->device), ibdm->length);
	kfree(dm);
	return 0;
}

static int UVERBS_HANDLER(RXF_METHOD_QUERY_DM)(struct uverbs_attr_bundle *attrs)
{
	struct ib_dm *ibdm = uverbs_attr_get_obj(attrs, RXF_ATTR_QUERY_DM_HANDLE);
	struct rxf_query_dm_resp resp = {
		.memory = rxf_mmap_info(&to_rxf_dm(ibdm)->buffer->entry),
		.length = ibdm->length,
	};

	return uverbs_copy_to_struct_or_zero(attrs, RXF_ATTR_QUERY_DM_RESP, &resp,
					     sizeof(resp));
}

const struct ib_device_ops rxf_dm_ops = {
	.alloc_dm = rxf_alloc_dm,
	.dealloc_dm = rxf_dealloc_dm,
};

DECLARE_UVERBS_NAMED_METHOD(RXF_METHOD_QUERY_DM,
			    UVERBS_ATTR_IDR(RXF_ATTR_QUERY_DM_HANDLE,
					    UVERBS_OBJECT_DM, UVERBS_ACCESS_READ,
					    UA_MANDATORY),
			    UVERBS_ATTR_PTR_OUT(RXF_ATTR_QUERY_DM_RESP,
						UVERBS_ATTR_STRUCT(struct rxf_query_dm_resp,
								   length),
						UA_MANDATORY));

ADD_UVERBS_METHODS(rxf_query_dm, UVERBS_OBJECT_DM,
		   &UVERBS_METHOD(RXF_METHOD_QUERY_DM));

const struct uapi_definition rxf_dm_defs[] = {
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DM, &rxf_query_dm),
	{}
};
