// SPDX-License-Identifier: GPL-2.0-or-later
/* Device memory */

#include <config.h>

#include <sys/mman.h>

#include "rxe_flush.h"

#define RXF_DM_ALIGNMENT	4	/* of a copy, as on a ConnectX */

struct rxf_dm {
	struct verbs_dm vdm;
	struct rxf_query_dm_resp info;
	char *memory;
};

static struct rxf_dm *to_rxf_dm(struct ibv_dm *dm)
{
	return container_of(dm, struct rxf_dm, vdm.dm);
}

static int rxf_check_dm_copy(const struct rxf_dm *dm, uint64_t offset,
			     size_t length)
{
	if (offset > dm->info.length || length > dm->info.length - offset)
		return EFAULT;
	return (offset | length) % RXF_DM_ALIGNMENT ? EINVAL : 0;
}

static int rxf_memcpy_to_dm(struct ibv_dm *ibdm, uint64_t offset,
			    const void *from, size_t length)
{
	struct rxf_dm *dm = to_rxf_dm(ibdm);
	int err = rxf_check_dm_copy(dm, offset, length);

	if (!err)
		memcpy(dm->memory + offset, from, length);
	return err;
}

static int rxf_memcpy_from_dm(void *to, struct ibv_dm *ibdm, uint64_t offset,
			      size_t length)
{
	struct rxf_dm *dm = to_rxf_dm(ibdm);
	int err = rxf_check_dm_copy(dm, offset, length);

	if (!err)
		memcpy(to, dm->memory + offset, length);
	return err;
}

static int rxf_map_dm(struct ibv_context *context, struct rxf_dm *dm)
{
	DECLARE_COMMAND_BUFFER(cmd, UVERBS_OBJECT_DM, RXF_METHOD_QUERY_DM, 2);
	int err;

	fill_attr_in_obj(cmd, RXF_ATTR_QUERY_DM_HANDLE, dm->vdm.handle);
	fill_attr_out_ptr(cmd, RXF_ATTR_QUERY_DM_RESP, &dm->info);
	err = execute_ioctl(context, cmd);
	if (err)
		return err;

	dm->vdm.dm.memcpy_to_dm = rxf_memcpy_to_dm;
	dm->vdm.dm.memcpy_from_dm = rxf_memcpy_from_dm;
	dm->memory = rxf_map(context, &dm->info.memory);
	return dm->memory ? 0 : errno;
}

static struct ibv_dm *rxf_alloc_dm(struct ibv_context *context,
				   struct ibv_alloc_dm_attr *attr)
{
	struct rxf_dm *dm;
	int err;

	if (attr->comp_mask)
		return rxf_fail(NULL, EINVAL);

	dm = calloc(1, sizeof(*dm));
	if (!dm)
		return NULL;

	err = ibv_cmd_alloc_dm(context, attr, &dm->vdm, NULL);
	if (err)
		return rxf_fail(dm, err);

	err = rxf_map_dm(context, dm);
	if (err) {
		ibv_cmd_free_dm(&dm->vdm);
		return rxf_fail(dm, err);
	}
	return &dm->vdm.dm;
}

static struct ibv_dm *rxf_import_dm(struct ibv_context *context,
				    uint32_t handle)
{
	struct rxf_dm *dm = calloc(1, sizeof(*dm));
	int err;

	if (!dm)
		return NULL;

	dm->vdm.handle = handle;
	dm->vdm.dm.context = context;
	dm->vdm.dm.comp_mask = IBV_DM_MASK_HANDLE;
	dm->vdm.dm.handle = handle;
	err = rxf_map_dm(context, dm);
	return err ? rxf_fail(dm, err) : &dm->vdm.dm;
}

static void rxf_unimport_dm(struct ibv_dm *ibdm)
{
	struct rxf_dm *dm = to_rxf_dm(ibdm);

	munmap(dm->memory, dm->info.memory.size);
	free(dm);
}

static int rxf_free_dm(struct ibv_dm *dm)
{
	int err = ibv_cmd_free_dm(&to_rxf_dm(dm)->vdm);

	if (!err)
		rxf_unimport_dm(dm);
	return err;
}

static struct ibv_mr *rxf_reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm,
				    uint64_t offset, size_t length,
				    unsigned int access)
{
	struct verbs_mr *mr = calloc(1, sizeof(*mr));
	int err;

	if (!mr)
		return NULL;

	mr->access = access;
	err = ibv_cmd_reg_dm_mr(pd, &to_rxf_dm(dm)->vdm, offset, length, access,
				mr, NULL);
	return err ? rxf_fail(mr, err) : &mr->ibv_mr;
}

const struct verbs_context_ops rxf_dm_ops = {
	.alloc_dm = rxf_alloc_dm,
	.free_dm = rxf_free_dm,
	.import_dm = rxf_import_dm,
	.reg_dm_mr = rxf_reg_dm_mr,
	.unimport_dm = rxf_unimport_dm,
};
