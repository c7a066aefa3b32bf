// SPDX-License-Identifier: GPL-2.0-only
/* Memory regions and windows */

#include <linux/dma-mapping.h>

#include "verbs.h"

static struct rxf_command rxf_key_command(struct ib_pd *pd, u8 type, int access,
					  struct ib_udata *udata)
{
	return (struct rxf_command) {
		.opcode = RXF_CMD_CREATE_KEY,
		.flags = rxf_create_flags(udata),
		.key.type = type,
		.key.pd = rxf_pd_number(pd),
		/* What the core lets through beyond these is only a hint */
		.key.access = cpu_to_le32(access & RXF_ACCESS_ALL),
	};
}

static size_t rxf_page_list_bytes(const struct rxf_mr *mr)
{
	return mr->max_pages * sizeof(*mr->pages);
}

static void rxf_mr_free(struct rxf_dev *dev, struct rxf_mr *mr)
{
	if (mr->pages)
		dma_unmap_single(&dev->pdev->dev, mr->pages_dma,
				 rxf_page_list_bytes(mr), DMA_TO_DEVICE);
	kfree(mr->pages);
	ib_umem_release(mr->umem);
	kfree(mr);
}

/* Ends the making of a region, given what became of its command */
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

static struct ib_mr *rxf_get_dma_mr(struct ib_pd *pd, int access)
{
	struct rxf_command cmd = rxf_key_command(pd, RXF_KEY_DMA, access, NULL);
	struct rxf_dev *dev = to_rxf_dev(pd->device);
	struct rxf_mr *mr;

	mr = kzalloc(sizeof(*mr), GFP_KERNEL);
	if (!mr)
		return ERR_PTR(-ENOMEM);

	return rxf_mr_finish(dev, mr, &cmd, rxf_exec(dev, &cmd));
}

static int rxf_register_umem(struct rxf_dev *dev, struct rxf_mr *mr, u64 iova,
			     struct rxf_command *cmd)
{
	struct ib_block_iter block;
	unsigned long page_size;
	int err;

	page_size = ib_umem_find_best_pgsz(mr->umem, dev->attr.page_size_cap,
					   iova);
	if (!page_size)
		return -EINVAL;

	mr->ibmr.page_size = page_size;
	cmd->key.iova = cpu_to_le64(iova);
	cmd->key.length = cpu_to_le64(mr->umem->length);
	cmd->key.offset = cpu_to_le32(ib_umem_dma_offset(mr->umem, page_size));
	cmd->key.page_shift = ilog2(page_size);

	rxf_stage_begin(dev);
	rdma_umem_for_each_dma_block(mr->umem, &block, page_size)
		rxf_stage_page(dev, rdma_block_iter_dma_address(&block));
	err = rxf_exec_staged(dev, cmd);
	rxf_stage_end(dev);
	return err;
}

static struct ib_mr *rxf_reg_user_mr(struct ib_pd *pd, u64 start, u64 length,
				     u64 iova, int access,
				     RXF_DMAH_PARAM struct ib_udata *udata)
{
	struct rxf_command cmd = rxf_key_command(pd, RXF_KEY_REGION, access,
						 udata);
	struct rxf_dev *dev = to_rxf_dev(pd->device);
	struct ib_umem *umem;
	struct rxf_mr *mr;

	if (!length || length > dev->attr.max_mr_size)
		return ERR_PTR(-EINVAL);

	umem = ib_umem_get_va(pd->device, start, length, access);
	if (IS_ERR(umem))
		return ERR_CAST(umem);

	mr = kzalloc(sizeof(*mr), GFP_KERNEL_ACCOUNT);
	if (!mr) {
		ib_umem_release(umem);
		return ERR_PTR(-ENOMEM);
	}

	mr->umem = umem;
	return rxf_mr_finish(dev, mr, &cmd,
			     rxf_register_umem(dev, mr, iova, &cmd));
}

static int rxf_alloc_page_list(struct rxf_dev *dev, struct rxf_mr *mr)
{
	size_t size = rxf_page_list_bytes(mr);
	__le64 *pages;

	pages = kzalloc(size, GFP_KERNEL);
	if (!pages)
		return -ENOMEM;

	mr->pages_dma = dma_map_single(&dev->pdev->dev, pages, size,
				       DMA_TO_DEVICE);
	if (dma_mapping_error(&dev->pdev->dev, mr->pages_dma)) {
		kfree(pages);
		return -ENOMEM;
	}
	mr->pages = pages;
	return 0;
}

static struct ib_mr *rxf_alloc_mr(struct ib_pd *pd, enum ib_mr_type type,
				  u32 max_pages)
{
	struct rxf_command cmd = rxf_key_command(pd, RXF_KEY_FAST_REG, 0, NULL);
	struct rxf_dev *dev = to_rxf_dev(pd->device);
	struct rxf_mr *mr;
	int err;

	if (type != IB_MR_TYPE_MEM_REG)
		return ERR_PTR(-EOPNOTSUPP);
	if (!max_pages || max_pages > dev->attr.max_fast_reg_page_list_len)
		return ERR_PTR(-EINVAL);

	mr = kzalloc(sizeof(*mr), GFP_KERNEL);
	if (!mr)
		return ERR_PTR(-ENOMEM);

	mr->max_pages = max_pages;
	cmd.key.max_pages = cpu_to_le32(max_pages);
	err = rxf_alloc_page_list(dev, mr) ?: rxf_exec(dev, &cmd);
	return rxf_mr_finish(dev, mr, &cmd, err);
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
	struct device *dma_dev = &to_rxf_dev(ibmr->device)->pdev->dev;
	struct rxf_mr *mr = to_rxf_mr(ibmr);
	size_t size = rxf_page_list_bytes(mr);
	int mapped;

	dma_sync_single_for_cpu(dma_dev, mr->pages_dma, size, DMA_TO_DEVICE);
	mr->num_pages = 0;
	mapped = ib_sg_to_pages(ibmr, sg, nents, sg_offset, rxf_set_page);
	dma_sync_single_for_device(dma_dev, mr->pages_dma, size, DMA_TO_DEVICE);

	/* Noted now, because the caller may choose another IOVA before posting */
	mr->offset = ibmr->iova & (ibmr->page_size - 1);
	return mapped;
}

static int rxf_dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata)
{
	struct rxf_dev *dev = to_rxf_dev(ibmr->device);
	struct rxf_command cmd = {
		.opcode = RXF_CMD_DESTROY_KEY,
		.handle = cpu_to_le32(ibmr->lkey),
	};
	int err;

	/* Refused while a window is bound to the region */
	err = rxf_exec(dev, &cmd);
	if (err && err != -EIO)
		return err;

	rxf_mr_free(dev, to_rxf_mr(ibmr));
	return 0;
}

static int rxf_alloc_mw(struct ib_mw *ibmw, struct ib_udata *udata)
{
	u8 type = ibmw->type == IB_MW_TYPE_1 ? RXF_KEY_WINDOW_1 :
					       RXF_KEY_WINDOW_2;
	struct rxf_command cmd = rxf_key_command(ibmw->pd, type, 0, udata);
	int err;

	err = rxf_exec(to_rxf_dev(ibmw->device), &cmd);
	if (!err)
		ibmw->rkey = le32_to_cpu(cmd.handle);
	return err;
}

static int rxf_dealloc_mw(struct ib_mw *ibmw)
{
	rxf_destroy(to_rxf_dev(ibmw->device), RXF_CMD_DESTROY_KEY, ibmw->rkey);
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
