// SPDX-License-Identifier: GPL-2.0-only
/* Memory regions and windows */

#include <linux/dma-mapping.h>
#include <rdma/uverbs_ioctl.h>

#include "mapping.h"
#include "mr.h"
#include "note.h"

struct rxf_mw {
	struct ib_mw ibmw;
};

static struct rxf_command rxf_key_command(struct ib_pd *pd, u8 type, int access,
					  struct ib_udata *udata)
{
	struct rxf_command cmd = rxf_creation(RXF_CMD_CREATE_KEY, udata);

	cmd.key.type = type;
	cmd.key.pd = rxf_pd_number(pd);
	/* What the core lets through beyond these is only a hint */
	cmd.key.access = cpu_to_le32(access & RXF_ACCESS_ALL);
	return cmd;
}

static void rxf_mr_free(struct rxf_dev *dev, struct rxf_mr *mr)
{
	if (mr->pages)
		dma_free_coherent(&dev->hw.pdev->dev,
				  mr->max_pages * sizeof(*mr->pages), mr->pages,
				  mr->pages_dma);
	rxf_mapping_unwatch(mr->mapping);
	ib_umem_release(mr->umem);
	kfree(mr);
}

static int rxf_register_umem(struct rxf_dev *dev, struct rxf_mr *mr,
			     struct rxf_command *cmd)
{
	struct ib_block_iter block;
	unsigned long page_size;

	page_size = ib_umem_find_best_pgsz(mr->umem, dev->attr.page_size_cap,
					   le64_to_cpu(cmd->key.iova));
	if (!page_size)
		return -EINVAL;

	mr->ibmr.page_size = page_size;
	cmd->key.offset = cpu_to_le32(ib_umem_dma_offset(mr->umem, page_size));
	cmd->key.page_shift = ilog2(page_size);

	guard(rxf_stage)(&dev->admin);
	rdma_umem_for_each_dma_block(mr->umem, &block, page_size)
		rxf_stage_page(&dev->admin, rdma_block_iter_dma_address(&block));
	return rxf_exec_staged(&dev->admin, cmd);
}

/* Makes the region that @cmd describes. Takes over @umem, even if it fails. */
static struct ib_mr *rxf_mr_create(struct ib_pd *pd, struct rxf_command *cmd,
				   struct ib_umem *umem)
{
	struct rxf_dev *dev = to_rxf_dev(pd->device);
	struct rxf_mr *mr;
	int err;

	mr = kzalloc(sizeof(*mr), umem ? GFP_KERNEL_ACCOUNT : GFP_KERNEL);
	if (!mr) {
		ib_umem_release(umem);
		return ERR_PTR(-ENOMEM);
	}

	mr->umem = umem;
	mr->max_pages = le32_to_cpu(cmd->key.max_pages);
	if (mr->max_pages) {
		mr->pages = dma_alloc_coherent(&dev->hw.pdev->dev,
					       mr->max_pages * sizeof(*mr->pages),
					       &mr->pages_dma, GFP_KERNEL);
		err = mr->pages ? rxf_exec(&dev->admin, cmd) : -ENOMEM;
	} else {
		err = umem ? rxf_register_umem(dev, mr, cmd) :
			     rxf_exec(&dev->admin, cmd);
	}
	if (err) {
		rxf_mr_free(dev, mr);
		return ERR_PTR(err);
	}

	mr->ibmr.lkey = le32_to_cpu(cmd->handle);
	mr->ibmr.rkey = mr->ibmr.lkey;
	if (umem)
		mr->mapping = rxf_mapping_watch(dev, umem, mr->ibmr.lkey);
	return &mr->ibmr;
}

static struct ib_mr *rxf_mr_create_odp(struct ib_pd *pd, struct rxf_command *cmd,
				       u64 start, int access)
{
	struct rxf_mr *mr = kzalloc(sizeof(*mr), GFP_KERNEL_ACCOUNT);
	struct rxf_odp *odp;

	if (!mr)
		return ERR_PTR(-ENOMEM);

	odp = rxf_odp_create(pd, cmd, start, access);
	if (IS_ERR(odp)) {
		kfree(mr);
		return ERR_CAST(odp);
	}

	mr->odp = odp;
	mr->ibmr.page_size = PAGE_SIZE;
	mr->ibmr.lkey = le32_to_cpu(cmd->handle);
	mr->ibmr.rkey = mr->ibmr.lkey;
	return &mr->ibmr;
}

static struct ib_mr *rxf_get_dma_mr(struct ib_pd *pd, int access)
{
	struct rxf_command cmd = rxf_key_command(pd, RXF_KEY_DMA, access, NULL);

	return rxf_mr_create(pd, &cmd, NULL);
}

static struct ib_mr *rxf_reg_user_mr(struct ib_pd *pd, u64 start, u64 length,
				     u64 iova, int access,
				     RXF_DMAH_PARAM struct ib_udata *udata)
{
	struct rxf_command cmd = rxf_key_command(pd, RXF_KEY_REGION, access,
						 udata);
	bool implicit = access & IB_ACCESS_ON_DEMAND && length == U64_MAX;
	struct ib_umem *umem;

	if (!length ||
	    (!implicit && rxf_exceeds(to_rxf_dev(pd->device), RXF_LIMIT_MR_SIZE,
				      length, pd->device->attrs.max_mr_size)))
		return ERR_PTR(-EINVAL);

	cmd.key.iova = cpu_to_le64(iova);
	cmd.key.length = cpu_to_le64(length);
	if (access & IB_ACCESS_ON_DEMAND)
		return rxf_mr_create_odp(pd, &cmd, start, access);

	umem = ib_umem_get_va(pd->device, start, length, access);
	return IS_ERR(umem) ? ERR_CAST(umem) : rxf_mr_create(pd, &cmd, umem);
}

static struct ib_mr *rxf_alloc_mr(struct ib_pd *pd, enum ib_mr_type type,
				  u32 max_pages)
{
	struct rxf_command cmd = rxf_key_command(pd, RXF_KEY_FAST_REG, 0, NULL);

	if (type != IB_MR_TYPE_MEM_REG)
		return ERR_PTR(-EOPNOTSUPP);
	if (!max_pages || max_pages > pd->device->attrs.max_fast_reg_page_list_len)
		return ERR_PTR(-EINVAL);

	cmd.key.max_pages = cpu_to_le32(max_pages);
	return rxf_mr_create(pd, &cmd, NULL);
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

	attrs = container_of(udata, struct uverbs_attr_bundle, driver_udata);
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
	.reg_user_mr = rxf_reg_user_mr,

	INIT_RDMA_OBJ_SIZE(ib_mw, rxf_mw, ibmw),
};
