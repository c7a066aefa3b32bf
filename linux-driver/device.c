// SPDX-License-Identifier: GPL-2.0-only
/* Registering the RDMA device */

#include <linux/iopoll.h>
#include <linux/module.h>
#include <linux/rtnetlink.h>

#include "ah.h"
#include "context.h"
#include "device.h"
#include "dm.h"
#include "mr.h"
#include "poll.h"
#include "port.h"
#include "post.h"
#include "qp.h"
#include "srq.h"
#include "sysfs.h"
#include "witness.h"

#define RXF_NAME_PATTERN	"rxe_flush%d"
#define RXF_UVERBS_ABI_VERSION	2

/* Ends every unregistration, also one by rdma_rxe: see rxf_module_event() */
static void rxf_dealloc_driver(struct ib_device *ibdev)
{
	WRITE_ONCE(to_rxf_dev(ibdev)->ibdev_lost, true);
}

static const struct ib_device_ops rxf_device_ops = {
	.owner = THIS_MODULE,
	/* These two make rdma-core's rxe provider ours */
	.driver_id = RDMA_DRIVER_RXE,
	.uverbs_abi_ver = RXF_UVERBS_ABI_VERSION,

	.dealloc_driver = rxf_dealloc_driver,
};

static const struct ib_device_ops *const rxf_ops[] = {
	&rxf_device_ops, &rxf_verbs_ops, &rxf_context_ops, &rxf_port_ops,
	&rxf_sysfs_ops, &rxf_ah_ops, &rxf_dm_ops, &rxf_mr_ops, &rxf_cq_ops,
	&rxf_srq_ops, &rxf_qp_ops, &rxf_odp_ops, &rxf_poll_ops, &rxf_post_ops,
};

static const struct uapi_definition rxf_defs[] = {
	UAPI_DEF_CHAIN(rxf_context_defs),
	UAPI_DEF_CHAIN(rxf_dm_defs),
	{}
};

static const struct uapi_definition rxf_defs_with_notes[] = {
	UAPI_DEF_CHAIN(rxf_defs),
	UAPI_DEF_CHAIN(rxf_witness_defs),
	{}
};

static int rxf_client_add(struct ib_device *ibdev)
{
	return ibdev->ops.owner == THIS_MODULE ? 0 : -EOPNOTSUPP;
}

static void rxf_client_remove(struct ib_device *ibdev, void *data)
{
	rxf_flush_user_qps(to_rxf_dev(ibdev));
}

/*
 * A program that polls a CQ would never notice that its device has gone, so
 * its requests are flushed first. Clients leave newest first and we depend
 * on uverbs, so this one runs before uverbs destroys the QPs, whoever it is
 * that unregisters the device.
 */
struct ib_client rxf_ib_client = {
	.name = KBUILD_MODNAME,
	.add = rxf_client_add,
	.remove = rxf_client_remove,
};

static struct ib_device *rxf_ib_alloc(struct rxf_dev *dev)
{
	struct rxf_ib_dev *ib = ib_alloc_device(rxf_ib_dev, ibdev);
	struct ib_device *ibdev;
	int i;

	if (!ib)
		return NULL;

	ib->dev = dev;
	ibdev = &ib->ibdev;
	ibdev->dev.parent = &dev->hw.pdev->dev;
	ibdev->node_type = RDMA_NODE_IB_CA;
	ibdev->node_guid = dev->attr.sys_image_guid;
	ibdev->phys_port_cnt = 1;
	ibdev->num_comp_vectors = 1;
	strscpy(ibdev->node_desc, "QEMU rxe-flush");
	ibdev->driver_def = dev->takes_notes ? rxf_defs_with_notes : rxf_defs;

	/* The doorbells of a context that has no page of them */
	ibdev->uverbs_cmd_mask |= BIT_ULL(IB_USER_VERBS_CMD_POST_SEND) |
				  BIT_ULL(IB_USER_VERBS_CMD_REQ_NOTIFY_CQ);

	for (i = 0; i < ARRAY_SIZE(rxf_ops); i++)
		ib_set_device_ops(ibdev, rxf_ops[i]);
	return ibdev;
}

int rxf_ib_register(struct rxf_dev *dev)
{
	struct ib_device *ibdev = rxf_ib_alloc(dev);
	int err;

	if (!ibdev)
		return -ENOMEM;

	/* Unregistration drops the first reference, and may come at any time */
	get_device(&ibdev->dev);
	WRITE_ONCE(dev->ibdev_lost, false);
	/* A device that comes back takes its old name, if that is still free */
	err = ib_register_device(ibdev, dev->ibdev_name, ibdev->dev.parent);
	if (err == -ENFILE)
		err = ib_register_device(ibdev, RXF_NAME_PATTERN,
					 ibdev->dev.parent);
	if (err) {
		ib_dealloc_device(ibdev);
		put_device(&ibdev->dev);
		return err;
	}

	/* The link may have changed since the core asked */
	rtnl_lock();
	rcu_assign_pointer(dev->ibdev, ibdev);
	rxf_report_port_state(dev);
	rtnl_unlock();
	return 0;
}

/* The caller keeps this apart from rxf_ib_register() */
void rxf_ib_unregister(struct rxf_dev *dev)
{
	struct ib_device *ibdev = rcu_dereference_protected(dev->ibdev, true);
	bool done;

	if (!ibdev)
		return;

	/* NVMe, once told to leave, ignores errors and waits out its timeouts */
	if (rxf_is_dead(&dev->admin))
		read_poll_timeout(rxf_flush_cqs, done, done, 10 * USEC_PER_MSEC,
				  5 * USEC_PER_SEC, false, dev);

	ib_unregister_device(ibdev);
	strscpy(dev->ibdev_name, dev_name(&ibdev->dev));
	RCU_INIT_POINTER(dev->ibdev, NULL);
	/* The core frees it after a grace period */
	put_device(&ibdev->dev);
}

void rxf_ib_init(struct rxf_dev *dev)
{
	strscpy(dev->ibdev_name, RXF_NAME_PATTERN);
	ida_init(&dev->pds);
	ida_init(&dev->xrcds);
	mutex_init(&dev->dm_lock);
	spin_lock_init(&dev->suspects_lock);
	INIT_LIST_HEAD(&dev->suspects);
	mutex_init(&dev->gid_lock);
	xa_init_flags(&dev->cqs, XA_FLAGS_LOCK_IRQ);
	xa_init_flags(&dev->srqs, XA_FLAGS_LOCK_IRQ);
	xa_init_flags(&dev->qps, XA_FLAGS_LOCK_IRQ);
	INIT_WORK(&dev->flush_work, rxf_flush_work);
}
