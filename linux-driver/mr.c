// SPDX-License-Identifier: GPL-2.0-only
/* Memory regions and windows */

#include <linux/dma-mapping.h>

#include "dm.h"
#include "mapping.h"
#include "mr.h"
#include "note.h"

struct rxf_mw {
	struct ib_mw ibmw;
};

static struct rxf_command rxf_key_command(struct ib_pd *pd, u8 type, int access,
					  bool user)
{
	struct rxf_command cmd = rxf_creation(RXF_CMD_CREATE_KEY, user);

	cmd.key.type = type;
	cmd.key.pd = rxf_pd_number(pd);
	/* What the core lets through beyond these is only a hint */
	cmd.key.access = cpu_to_le32(access & RXF_ACCESS_ALL);
	return cmd;
}

static struct rxf_command rxf_region_command(struct ib_pd *pd, u64 iova,
					     u64 length, int access)
{
	struct rxf_command cmd = rxf_key_command(pd, RXF_KEY_REGION, access, true);

	if (access & IB_ACCESS_RELAXED_ORDERING &&
	    to_rxf_dev(pd->device)->caps & RXF_CAP_RELAXED_ORDERING)
		cmd.key.access |= cpu_to_le32(RXF_ACCESS_RELAXED_ORDERING);
	cmd.key.iova = cpu_to_le64(iova);
	cmd.key.length = cpu_to_le64(length);
	cmd.key.page_shift = RXF_PAGE_SHIFT;
	return cmd;
}

static bool rxf_is_too_long(struct ib_pd *pd, u64 length)
{
	return rxf_exceeds(to_rxf_dev(pd->device), RXF_LIMIT_MR_SIZE, length,
			   pd->device->attrs.max_mr_size);
}

static struct rxf_mr *rxf_mr_alloc(int access, bool user)
{
	struct rxf_mr *mr;

	mr = kzalloc(sizeof(*mr), user ? GFP_KERNEL_ACCOUNT : GFP_KERNEL);
	if (mr)
		mr->access = access;
	return mr;
}

static void rxf_mr_unpin(struct rxf_mr *mr)
{
	rxf_mapping_untrack(mr->mapping);
	ib_umem_release(mr->umem);
}

static void rxf_mr_free(struct rxf_dev *dev, struct rxf_mr *mr)
{
	if (mr->pages)
		dma_free_coherent(&dev->hw.pdev->dev,
				  mr->max_pages * sizeof(*mr->pages), mr->pages,
				  mr->pages_dma);
	rxf_mr_unpin(mr);
	kfree(mr);
}

/* Ends a creation: @cmd has made the key, or else has failed with @err */
static struct ib_mr *rxf_mr_finish(struct rxf_dev *dev, struct rxf_mr *mr,
				   const struct rxf_command *cmd, int err)
{
	if (err) {
		rxf_mr_free(dev, mr);
		return ERR_PTR(err);
	}

	mr->ibmr.lkey = le32_to_cpu(cmd->handle);
	mr->ibmr.rkey = mr->ibmr.lkey;
	return &mr->ibmr;
}

/* An import asks the core for these, which notes them only for some regions */
static void rxf_mr_describe(struct rxf_mr *mr, const struct rxf_key_attr *key)
{
	mr->ibmr.iova = le64_to_cpu(key->iova);
	mr->ibmr.length = le64_to_cpu(key->length);
	mr->ibmr.page_size = BIT(key->page_shift);
}

static int rxf_exec_with_umem(struct rxf_dev *dev, struct rxf_command *cmd,
			      struct ib_umem *umem)
{
	struct ib_block_iter block;
	unsigned long page_size;

	/* The core allows an empty region, unless it is at the start of a page */
	if (!umem->length)
		return rxf_exec(&dev->admin, cmd);

	page_size = ib_umem_find_best_pgsz(umem, dev->attr.page_size_cap,
					   le64_to_cpu(cmd->key.iova));
	if (!page_size)
		return -EINVAL;

	cmd->key.offset = cpu_to_le32(ib_umem_dma_offset(umem, page_size));
	cmd->key.page_shift = ilog2(page_size);

	guard(rxf_stage)(&dev->admin);
	rdma_umem_for_each_dma_block(umem, &block, page_size)
		rxf_stage_page(&dev->admin, rdma_block_iter_dma_address(&block));
	return rxf_exec_staged(&dev->admin, cmd);
}

/*
 * Runs a command that creates or changes @mr, and gives it @umem in place of
 * any other memory. Takes over @umem, which may be an error, even if it fails.
 */
static int rxf_mr_pin(struct rxf_dev *dev, struct rxf_mr *mr,
		      struct rxf_command *cmd, struct ib_umem *umem)
{
	int err;

	if (IS_ERR(umem))
		return PTR_ERR(umem);

	err = rxf_exec_with_umem(dev, cmd, umem);
	if (err) {
		ib_umem_release(umem);
		return err;
	}

	rxf_mr_unpin(mr);
	rxf_mr_describe(mr, &cmd->key);
	mr->umem = umem;
	/* A dma-buf is at no address of the process */
	mr->mapping = umem->is_dmabuf ? NULL :
		      rxf_mapping_track(dev, umem, le32_to_cpu(cmd->handle));
	return 0;
}

static struct ib_umem *rxf_umem_get(struct ib_pd *pd, u64 start, u64 length,
				    int access)
{
	if (rxf_is_too_long(pd, length))
		return ERR_PTR(-EINVAL);
	return ib_umem_get_va(pd->device, start, length, access);
}

static int rxf_mr_page_on_demand(struct ib_pd *pd, struct rxf_mr *mr,
				 struct rxf_command *cmd, u64 start)
{
	u64 length = le64_to_cpu(cmd->key.length);

	if (!length || (length != U64_MAX && rxf_is_too_long(pd, length)))
		return -EINVAL;

	mr->odp = rxf_odp_create(pd, cmd, start, mr->access);
	rxf_mr_describe(mr, &cmd->key);
	return PTR_ERR_OR_ZERO(mr->odp);
}

static struct ib_mr *rxf_create_region(struct ib_pd *pd, u64 start, u64 length,
				       u64 iova, int access)
{
	struct rxf_command cmd = rxf_region_command(pd, iova, length, access);
	struct rxf_mr *mr = rxf_mr_alloc(access, true);
	struct rxf_dev *dev = to_rxf_dev(pd->device);
	int err;

	if (!mr)
		return ERR_PTR(-ENOMEM);

	if (access & IB_ACCESS_ON_DEMAND)
		err = rxf_mr_page_on_demand(pd, mr, &cmd, start);
	else
		err = rxf_mr_pin(dev, mr, &cmd,
				 rxf_umem_get(pd, start, length, access));
	return rxf_mr_finish(dev, mr, &cmd, err);
}

static struct ib_mr *rxf_reg_user_mr(struct ib_pd *pd, u64 start, u64 length,
				     u64 iova, int access,
				     RXF_DMAH_PARAM struct ib_udata *udata)
{
	return rxf_create_region(pd, start, length, iova, access);
}

static struct ib_mr *rxf_reg_dmabuf_mr(struct ib_pd *pd, u64 offset, u64 length,
				       u64 iova, int fd, int access,
				       RXF_DMAH_PARAM struct uverbs_attr_bundle *attrs)
{
	struct rxf_command cmd = rxf_region_command(pd, iova, length, access);
	struct rxf_dev *dev = to_rxf_dev(pd->device);
	struct ib_umem_dmabuf *dmabuf;
	struct rxf_mr *mr;
	int err;

	if (rxf_exceeds(dev, RXF_LIMIT_DMABUF, 1, !(dev->caps & RXF_CAP_NO_DMABUF)))
		return ERR_PTR(-EOPNOTSUPP);
	if (rxf_is_too_long(pd, length))
		return ERR_PTR(-EINVAL);

	mr = rxf_mr_alloc(access, true);
	if (!mr)
		return ERR_PTR(-ENOMEM);

	dmabuf = ib_umem_dmabuf_get_pinned(pd->device, offset, length, fd, access);
	err = PTR_ERR_OR_ZERO(dmabuf) ?: rxf_mr_pin(dev, mr, &cmd, &dmabuf->umem);
	return rxf_mr_finish(dev, mr, &cmd, err);
}

/* The core has checked the range, and that the region is zero-based */
static struct ib_mr *rxf_reg_dm_mr(struct ib_pd *pd, struct ib_dm *ibdm,
				   struct ib_dm_mr_attr *attr,
				   struct uverbs_attr_bundle *attrs)
{
	struct rxf_command cmd = rxf_region_command(pd, 0, attr->length,
						    attr->access_flags);
	struct rxf_dev *dev = to_rxf_dev(pd->device);
	struct rxf_mr *mr;

	if (attr->access_flags & IB_ACCESS_ON_DEMAND)
		return ERR_PTR(-EINVAL);

	mr = rxf_mr_alloc(attr->access_flags, true);
	if (!mr)
		return ERR_PTR(-ENOMEM);

	rxf_mr_describe(mr, &cmd.key);
	if (!attr->length)
		return rxf_mr_finish(dev, mr, &cmd, rxf_exec(&dev->admin, &cmd));

	cmd.key.offset = cpu_to_le32(attr->offset & (BIT(RXF_PAGE_SHIFT) - 1));
	guard(rxf_stage)(&dev->admin);
	rxf_buffer_stage(to_rxf_dm(ibdm)->buffer, attr->offset, attr->length);
	return rxf_mr_finish(dev, mr, &cmd, rxf_exec_staged(&dev->admin, &cmd));
}

/* Memory that stays is not pinned anew, nor moved to other addresses */
static int rxf_check_new_access(struct rxf_mr *mr, int access)
{
	if ((access ^ mr->access) & (IB_ACCESS_ON_DEMAND | IB_ZERO_BASED))
		return -EOPNOTSUPP;
	if (mr->umem && !mr->umem->writable && ib_access_writable(access))
		return -EACCES;
	return 0;
}

/*
 * An on-demand key is tied to its mirror, so such memory gets a new key, as on
 * a ConnectX. The core then destroys the old one, and ignores a failure. So
 * first a change that changes nothing shows whether a window is bound to it.
 */
static struct ib_mr *rxf_replace_region(struct rxf_mr *mr, struct ib_pd *pd,
					u64 start, u64 length, u64 iova,
					int access)
{
	struct rxf_command cmd = rxf_command(RXF_CMD_MODIFY_KEY, mr->ibmr.lkey);
	int err;

	cmd.key.change = RXF_CHANGE_PD;
	cmd.key.pd = rxf_pd_number(mr->ibmr.pd);
	err = rxf_exec(&to_rxf_dev(pd->device)->admin, &cmd);
	return err ? ERR_PTR(err) :
		     rxf_create_region(pd, start, length, iova, access);
}

/* Returns NULL if the region keeps its key. A failure changes nothing. */
static struct ib_mr *rxf_rereg_user_mr(struct ib_mr *ibmr, int flags, u64 start,
				       u64 length, u64 iova, int access,
				       struct ib_pd *pd, struct ib_udata *udata)
{
	struct rxf_dev *dev = to_rxf_dev(ibmr->device);
	struct rxf_mr *mr = to_rxf_mr(ibmr);
	struct rxf_command cmd;
	int err;

	if (rxf_lacks(dev, RXF_LIMIT_MODIFY_KEY, RXF_CAP_MODIFY_KEY))
		return ERR_PTR(-EOPNOTSUPP);
	if (!(flags & IB_MR_REREG_ACCESS))
		access = mr->access;
	if (flags & (IB_MR_REREG_TRANS | IB_MR_REREG_PD))
		rxf_note(dev, RXF_ABOUT_REGION, ibmr->lkey, RXF_NOTE_DEREGISTER,
			 true);
	if (flags & IB_MR_REREG_TRANS &&
	    (access | mr->access) & IB_ACCESS_ON_DEMAND)
		return rxf_replace_region(mr, pd, start, length, iova, access);

	cmd = rxf_region_command(pd, iova, length, access);
	cmd.opcode = RXF_CMD_MODIFY_KEY;
	cmd.handle = cpu_to_le32(ibmr->lkey);
	/* The core drops the flag if the PD is the same, and may leave none */
	cmd.key.change = flags | RXF_CHANGE_PD;
	if (flags & IB_MR_REREG_TRANS) {
		/* Holes in the old memory must not be taken for the new one's */
		rxf_mappings_settle(dev);
		err = rxf_mr_pin(dev, mr, &cmd,
				 rxf_umem_get(pd, start, length, access));
	} else {
		err = flags & IB_MR_REREG_ACCESS ? rxf_check_new_access(mr, access) : 0;
		err = err ?: rxf_exec(&dev->admin, &cmd);
	}
	if (err)
		return ERR_PTR(err);

	mr->access = access;
	if (mr->odp)
		rxf_odp_change(mr->odp, pd, access);
	return NULL;
}

static struct ib_mr *rxf_get_dma_mr(struct ib_pd *pd, int access)
{
	struct rxf_command cmd = rxf_key_command(pd, RXF_KEY_DMA, access, false);
	struct rxf_mr *mr = rxf_mr_alloc(access, false);
	struct rxf_dev *dev = to_rxf_dev(pd->device);

	if (!mr)
		return ERR_PTR(-ENOMEM);
	return rxf_mr_finish(dev, mr, &cmd, rxf_exec(&dev->admin, &cmd));
}

static struct ib_mr *rxf_alloc_mr(struct ib_pd *pd, enum ib_mr_type type,
				  u32 max_pages)
{
	struct rxf_command cmd = rxf_key_command(pd, RXF_KEY_FAST_REG, 0, false);
	struct rxf_dev *dev = to_rxf_dev(pd->device);
	struct rxf_mr *mr;

	if (type != IB_MR_TYPE_MEM_REG)
		return ERR_PTR(-EOPNOTSUPP);
	if (!max_pages || max_pages > pd->device->attrs.max_fast_reg_page_list_len)
		return ERR_PTR(-EINVAL);

	mr = rxf_mr_alloc(0, false);
	if (!mr)
		return ERR_PTR(-ENOMEM);

	cmd.key.max_pages = cpu_to_le32(max_pages);
	mr->max_pages = max_pages;
	mr->pages = dma_alloc_coherent(&dev->hw.pdev->dev,
				       max_pages * sizeof(*mr->pages),
				       &mr->pages_dma, GFP_KERNEL);
	return rxf_mr_finish(dev, mr, &cmd,
			     mr->pages ? rxf_exec(&dev->admin, &cmd) : -ENOMEM);
}

static int rxf_set_page(struct ib_mr *ibmr, u64 addr)
{
	struct rxf_mr *mr = to_rxf_mr(ibmr);

	if (mr->num_pages == mr->max_pages)
		return -ENOMEM;

	mr->pages[mr->num_pages++] = cpu_to_le64(addr);
	return 0;
}

static int rxf_map_mr_sg(struct ib_mr *ibmr, struct scatterlist *sg, int nents,
			 unsigned int *sg_offset)
{
	struct rxf_mr *mr = to_rxf_mr(ibmr);
	int mapped;

	mr->num_pages = 0;
	mapped = ib_sg_to_pages(ibmr, sg, nents, sg_offset, rxf_set_page);

	/* Noted now, because the caller may choose another IOVA before posting */
	mr->offset = ibmr->iova & (ibmr->page_size - 1);
	return mapped;
}

/* What a closed context leaves is destroyed in any order, with no attributes */
static bool rxf_is_asked_for(struct ib_udata *udata)
{
	struct uverbs_attr_bundle *attrs;

	if (!udata)
		return false;

	attrs = rdma_udata_to_uverbs_attr_bundle(udata);
	return !bitmap_empty(attrs->attr_present, UVERBS_API_ATTR_BKEY_LEN);
}

static int rxf_dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata)
{
	struct rxf_dev *dev = to_rxf_dev(ibmr->device);
	struct rxf_mr *mr = to_rxf_mr(ibmr);
	int err;

	if (rxf_is_asked_for(udata))
		rxf_note(dev, RXF_ABOUT_REGION, ibmr->lkey, RXF_NOTE_DEREGISTER, 0);

	err = mr->odp ? rxf_odp_destroy(mr->odp) :
			rxf_destroy_key(dev, ibmr->lkey);
	if (!err)
		rxf_mr_free(dev, mr);
	return err;
}

static int rxf_alloc_mw(struct ib_mw *ibmw, struct ib_udata *udata)
{
	u8 type = ibmw->type == IB_MW_TYPE_1 ? RXF_KEY_WINDOW_1 :
					       RXF_KEY_WINDOW_2;
	struct rxf_command cmd = rxf_key_command(ibmw->pd, type, 0, udata);
	int err = rxf_exec(&to_rxf_dev(ibmw->device)->admin, &cmd);

	ibmw->rkey = le32_to_cpu(cmd.handle);
	return err;
}

static int rxf_dealloc_mw(struct ib_mw *ibmw)
{
	rxf_destroy(&to_rxf_dev(ibmw->device)->admin, RXF_CMD_DESTROY_KEY,
		    ibmw->rkey);
	return 0;
}

const struct ib_device_ops rxf_mr_ops = {
	.alloc_mr = rxf_alloc_mr,
	.alloc_mw = rxf_alloc_mw,
	.dealloc_mw = rxf_dealloc_mw,
	.dereg_mr = rxf_dereg_mr,
	.get_dma_mr = rxf_get_dma_mr,
	.map_mr_sg = rxf_map_mr_sg,
	.reg_dm_mr = rxf_reg_dm_mr,
	.reg_user_mr = rxf_reg_user_mr,
	.reg_user_mr_dmabuf = rxf_reg_dmabuf_mr,
	.rereg_user_mr = rxf_rereg_user_mr,

	INIT_RDMA_OBJ_SIZE(ib_mw, rxf_mw, ibmw),
};
