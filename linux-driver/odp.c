// SPDX-License-Identifier: GPL-2.0-only
/* On-demand regions: their life, their page faults, and prefetching */

#include <linux/dma-mapping.h>

#include "mirror.h"
#include "odp.h"

struct rxf_odp {
	struct rxf_mirror mirror;
	struct ib_pd *pd;
	u64 iova;
	u64 length;
	u32 offset;			/* of the first byte, in page 0 */
	refcount_t users;
	struct completion unused;
};

static struct rxf_odp *rxf_odp_get(struct rxf_dev *dev, u32 key)
{
	struct xarray *regions = &dev->paging.regions;
	struct rxf_odp *odp;

	xa_lock(regions);
	odp = xa_load(regions, key);
	if (odp)
		refcount_inc(&odp->users);
	xa_unlock(regions);
	return odp;
}

static void rxf_odp_put(struct rxf_odp *odp)
{
	if (refcount_dec_and_test(&odp->users))
		complete(&odp->unused);
}

/* Makes the key that @cmd describes, for the memory at @start */
struct rxf_odp *rxf_odp_create(struct ib_pd *pd, struct rxf_command *cmd,
			       u64 start, int access)
{
	struct rxf_dev *dev = to_rxf_dev(pd->device);
	u64 length = le64_to_cpu(cmd->key.length);
	struct rxf_odp *odp;
	u32 key;
	int err;

	/* An implicit region is all of the address space */
	if (length == U64_MAX) {
		if (start || cmd->key.iova)
			return ERR_PTR(-EINVAL);
		length = TASK_SIZE_MAX;
	}
	if (start >= TASK_SIZE_MAX || length > TASK_SIZE_MAX - start)
		return ERR_PTR(-EFAULT);

	odp = kzalloc(sizeof(*odp), GFP_KERNEL_ACCOUNT);
	if (!odp)
		return ERR_PTR(-ENOMEM);

	odp->pd = pd;
	odp->iova = access & IB_ZERO_BASED ? 0 : le64_to_cpu(cmd->key.iova);
	odp->length = length;
	odp->offset = offset_in_page(start);
	refcount_set(&odp->users, 1);
	init_completion(&odp->unused);

	cmd->key.on_demand = true;
	cmd->key.offset = cpu_to_le32(odp->offset);
	cmd->key.page_shift = PAGE_SHIFT;
	err = rxf_exec(&dev->admin, cmd);
	if (err)
		goto free;

	key = le32_to_cpu(cmd->handle);
	err = rxf_mirror_init(&odp->mirror, dev, key, start, length,
			      access & IB_ACCESS_LOCAL_WRITE);
	if (err)
		goto destroy_key;

	/* The key may be that of a region which is still being destroyed */
	err = xa_err(xa_store(&dev->paging.regions, key, odp, GFP_KERNEL_ACCOUNT));
	if (!err)
		return odp;

	rxf_mirror_cleanup(&odp->mirror);
destroy_key:
	rxf_destroy_key(dev, key);
free:
	kfree(odp);
	return ERR_PTR(err);
}

int rxf_odp_destroy(struct rxf_odp *odp)
{
	u32 key = odp->mirror.key;
	int err = rxf_mirror_destroy_key(&odp->mirror);

	if (err)
		return err;

	xa_cmpxchg(&odp->mirror.dev->paging.regions, key, odp, NULL, 0);
	rxf_odp_put(odp);
	wait_for_completion(&odp->unused);
	rxf_mirror_cleanup(&odp->mirror);
	kfree(odp);
	return 0;
}

/* Follows a re-registration. Pages that are read-only so far fault again. */
void rxf_odp_change(struct rxf_odp *odp, struct ib_pd *pd, int access)
{
	WRITE_ONCE(odp->pd, pd);
	WRITE_ONCE(odp->mirror.writable, access & IB_ACCESS_LOCAL_WRITE);
}

/* Returns false if the program has no such memory */
static bool rxf_odp_resolve(struct rxf_dev *dev,
			    const struct rxf_page_fault_attr *fault)
{
	struct rxf_odp *odp = rxf_odp_get(dev, le32_to_cpu(fault->key));
	long result;

	if (!odp)
		return false;

	result = rxf_mirror_fill(&odp->mirror, le64_to_cpu(fault->first),
				 le64_to_cpu(fault->num_pages),
				 fault->write ? RXF_DEMAND_WRITE : RXF_DEMAND_READ);
	rxf_odp_put(odp);
	/* After bad luck the device just faults again */
	return result > 0 || result == -EBUSY || result == -ENOMEM;
}

/* Serves one of a QP's page faults, which may take any time */
void rxf_odp_serve(struct rxf_dev *dev, u32 qpn)
{
	struct rxf_command cmd = rxf_command(RXF_CMD_TAKE_FAULT, qpn);

	if (rxf_exec(&dev->admin, &cmd) || !cmd.fault.num_pages)
		return;

	cmd.opcode = RXF_CMD_END_FAULT;
	cmd.fault.failed = !rxf_odp_resolve(dev, &cmd.fault);
	rxf_exec(&dev->admin, &cmd);
}

static int rxf_odp_prefetch(struct rxf_odp *odp, struct ib_pd *pd,
			    const struct ib_sge *sge, enum rxf_demand demand,
			    u32 flags)
{
	u64 start = sge->addr - odp->iova, first, end;
	long result = 0;

	if (READ_ONCE(odp->pd) != pd ||
	    (demand == RXF_DEMAND_WRITE && !READ_ONCE(odp->mirror.writable)))
		return -EPERM;
	if (sge->addr < odp->iova || start > odp->length ||
	    sge->length > odp->length - start)
		return -EFAULT;
	if (!sge->length)
		return 0;

	first = PFN_DOWN(odp->offset + start);
	end = PFN_UP(odp->offset + start + sge->length);
	for (; first < end && result >= 0; first += result)
		result = rxf_mirror_fill(&odp->mirror, first, end - first, demand);

	/* A caller who does not ask to wait would not learn of it on hardware */
	return result < 0 && flags & IB_UVERBS_ADVISE_MR_FLAG_FLUSH ? result : 0;
}

static int rxf_advise_mr(struct ib_pd *pd, enum ib_uverbs_advise_mr_advice advice,
			 u32 flags, struct ib_sge *sgl, u32 num_sge,
			 struct uverbs_attr_bundle *attrs)
{
	static const enum rxf_demand demands[] = {
		[IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH] = RXF_DEMAND_READ,
		[IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE] = RXF_DEMAND_WRITE,
		[IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT] = RXF_DEMAND_NONE,
	};
	int err = 0;
	u32 i;

	if (advice >= ARRAY_SIZE(demands))
		return -EOPNOTSUPP;

	for (i = 0; i < num_sge && !err; i++) {
		struct rxf_odp *odp = rxf_odp_get(to_rxf_dev(pd->device),
						  sgl[i].lkey);

		if (!odp)
			return -ENOENT;

		err = rxf_odp_prefetch(odp, pd, &sgl[i], demands[advice], flags);
		rxf_odp_put(odp);
		if (fatal_signal_pending(current))
			return -EINTR;
	}
	return err;
}

static void rxf_odp_release(void *workers)
{
	destroy_workqueue(workers);
}

int rxf_odp_init(struct rxf_dev *dev)
{
	struct device *device = &dev->hw.pdev->dev;
	struct rxf_paging *paging = &dev->paging;

	xa_init(&paging->regions);
	mutex_init(&paging->list_lock);
	paging->list = dmam_alloc_coherent(device,
					   RXF_MAX_MAP_PAGES * sizeof(__le64),
					   &paging->list_dma, GFP_KERNEL);
	if (!paging->list)
		return -ENOMEM;

	/* The program that waits for a page may be polling on the only CPU */
	paging->workers = alloc_workqueue("rxe_flush_odp", WQ_UNBOUND | WQ_HIGHPRI,
					  WQ_MAX_ACTIVE);
	if (!paging->workers)
		return -ENOMEM;

	return devm_add_action_or_reset(device, rxf_odp_release, paging->workers);
}

const struct ib_device_ops rxf_odp_ops = {
	.advise_mr = rxf_advise_mr,
};
