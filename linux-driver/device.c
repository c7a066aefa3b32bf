// SPDX-License-Identifier: GPL-2.0-only
/* The RDMA device: registration, attributes, contexts and protection domains */

#include <linux/module.h>
#include <linux/rtnetlink.h>
#include <net/addrconf.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_mad.h>

#include "verbs.h"

#define RXF_NAME_PATTERN	"rxe_flush%d"
#define RXF_NODE_DESC		"QEMU rxe-flush"
#define RXF_UVERBS_ABI_VERSION	2
#define RXF_MAX_PD		65536
/* 4.096 us << 15, or 134 ms: the host may not be running us */
#define RXF_ACK_DELAY		15

static u64 rxf_cap_flags(u32 caps)
{
	u64 flags = IB_DEVICE_PORT_ACTIVE_EVENT | IB_DEVICE_SYS_IMAGE_GUID |
		    IB_DEVICE_RC_RNR_NAK_GEN | IB_DEVICE_SRQ_RESIZE |
		    IB_DEVICE_MEM_MGT_EXTENSIONS | IB_DEVICE_MEM_WINDOW |
		    IB_DEVICE_MEM_WINDOW_TYPE_2B;

	if (caps & RXF_CAP_FLUSH)
		flags |= IB_DEVICE_FLUSH_GLOBAL | IB_DEVICE_FLUSH_PERSISTENT;
	if (caps & RXF_CAP_ATOMIC_WRITE)
		flags |= IB_DEVICE_ATOMIC_WRITE;
	return flags;
}

static void rxf_set_limits(struct ib_device_attr *attr,
			   const struct rxf_device_attr *hw)
{
	attr->max_mr_size = le64_to_cpu(hw->max_mr_size);
	attr->max_qp = le32_to_cpu(hw->max_qp);
	attr->max_cq = le32_to_cpu(hw->max_cq);
	attr->max_srq = le32_to_cpu(hw->max_srq);
	attr->max_mr = le32_to_cpu(hw->max_mr);
	attr->max_mw = le32_to_cpu(hw->max_mw);
	attr->max_ah = le32_to_cpu(hw->max_ah);
	attr->max_pd = RXF_MAX_PD;
	attr->max_pkeys = 1;
	attr->max_cqe = le32_to_cpu(hw->max_cqe);
	attr->max_qp_wr = le32_to_cpu(hw->max_wr);
	attr->max_srq_wr = attr->max_qp_wr;
	attr->max_send_sge = le32_to_cpu(hw->max_sge);
	attr->max_recv_sge = attr->max_send_sge;
	attr->max_srq_sge = attr->max_send_sge;
	attr->max_sge_rd = attr->max_send_sge;
	attr->max_qp_rd_atom = le32_to_cpu(hw->max_rd_atomic);
	attr->max_qp_init_rd_atom = attr->max_qp_rd_atom;
	attr->max_res_rd_atom = attr->max_qp_rd_atom * attr->max_qp;
	attr->max_fast_reg_page_list_len = le32_to_cpu(hw->max_fast_reg_pages);
	attr->max_mcast_grp = le32_to_cpu(hw->max_mcast_groups);
	attr->max_mcast_qp_attach = le32_to_cpu(hw->max_mcast_qps);
	attr->max_total_mcast_qp_attach =
		attr->max_mcast_grp * attr->max_mcast_qp_attach;
}

static int rxf_read_attr(struct rxf_dev *dev)
{
	struct rxf_command cmd = { .opcode = RXF_CMD_QUERY_DEVICE };
	struct ib_device_attr *attr = &dev->attr;
	int err;

	err = rxf_exec(dev, &cmd);
	if (err)
		return err;

	rxf_set_limits(attr, &cmd.device);
	dev->max_inline = le32_to_cpu(cmd.device.max_inline);
	dev->max_message = le32_to_cpu(cmd.device.max_message);

	attr->device_cap_flags = rxf_cap_flags(le32_to_cpu(cmd.device.caps));
	attr->page_size_cap = GENMASK_ULL(RXF_MAX_PAGE_SHIFT, RXF_PAGE_SHIFT);
	attr->atomic_cap = IB_ATOMIC_HCA;
	attr->local_ca_ack_delay = RXF_ACK_DELAY;
	attr->fw_ver = (u64)RXF_ABI_VERSION << 32;
	attr->vendor_id = dev->pdev->vendor;
	attr->vendor_part_id = dev->pdev->device;
	attr->hw_ver = dev->pdev->revision;
	if (!attr->sys_image_guid)
		addrconf_addr_eui48((u8 *)&attr->sys_image_guid,
				    dev->netdev->dev_addr);
	return 0;
}

static int rxf_query_device(struct ib_device *ibdev,
			    struct ib_device_attr *attr, struct ib_udata *udata)
{
	if (udata && udata->inlen &&
	    !ib_is_udata_cleared(udata, 0, udata->inlen))
		return -EOPNOTSUPP;

	*attr = to_rxf_dev(ibdev)->attr;
	return 0;
}

static int rxf_query_port(struct ib_device *ibdev, u32 port,
			  struct ib_port_attr *attr)
{
	struct rxf_dev *dev = to_rxf_dev(ibdev);

	if (netif_carrier_ok(dev->netdev)) {
		attr->state = IB_PORT_ACTIVE;
		attr->phys_state = IB_PORT_PHYS_STATE_LINK_UP;
	} else {
		attr->state = IB_PORT_DOWN;
		attr->phys_state = netif_running(dev->netdev) ?
					   IB_PORT_PHYS_STATE_POLLING :
					   IB_PORT_PHYS_STATE_DISABLED;
	}

	attr->phys_mtu = READ_ONCE(dev->netdev->mtu);
	attr->max_mtu = IB_MTU_4096;
	attr->active_mtu = iboe_get_mtu(attr->phys_mtu) ?: IB_MTU_256;
	attr->active_speed = IB_SPEED_EDR;
	attr->active_width = IB_WIDTH_4X;
	attr->max_msg_sz = dev->max_message;
	attr->port_cap_flags = IB_PORT_CM_SUP;
	attr->ip_gids = true;
	attr->gid_tbl_len = RXF_MAX_GIDS;
	attr->pkey_tbl_len = 1;
	attr->max_vl_num = 1;
	return 0;
}

static int rxf_get_port_immutable(struct ib_device *ibdev, u32 port,
				  struct ib_port_immutable *immutable)
{
	immutable->core_cap_flags = RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP;
	immutable->max_mad_size = IB_MGMT_MAD_SIZE;
	immutable->gid_tbl_len = RXF_MAX_GIDS;
	immutable->pkey_tbl_len = 1;
	return 0;
}

static int rxf_query_pkey(struct ib_device *ibdev, u32 port, u16 index,
			  u16 *pkey)
{
	if (index)
		return -EINVAL;

	*pkey = IB_DEFAULT_PKEY_FULL;
	return 0;
}

static enum rdma_link_layer rxf_get_link_layer(struct ib_device *ibdev,
					       u32 port)
{
	return IB_LINK_LAYER_ETHERNET;
}

/*
 * Not ib_device_set_netdev(): rdma_rxe finds its devices by netdev and
 * driver id, and would take ours for one of them.
 */
static struct net_device *rxf_get_netdev(struct ib_device *ibdev, u32 port)
{
	struct net_device *netdev = to_rxf_dev(ibdev)->netdev;

	dev_hold(netdev);
	return netdev;
}

static int rxf_alloc_ucontext(struct ib_ucontext *context,
			      struct ib_udata *udata)
{
	return 0;
}

/* A context holds nothing, and its mappings are of ordinary counted pages */
static void rxf_release_ucontext(struct ib_ucontext *context)
{
}

static int rxf_alloc_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	struct ida *pds = &to_rxf_dev(ibpd->device)->pds;
	int number;

	/* The kernel's are numbered apart, so that programs get all of max_pd */
	if (udata)
		number = ida_alloc_range(pds, 1, RXF_MAX_PD, GFP_KERNEL);
	else
		number = ida_alloc_min(pds, RXF_MAX_PD + 1, GFP_KERNEL);
	if (number < 0)
		return -ENOMEM;

	to_rxf_pd(ibpd)->number = number;
	return 0;
}

static int rxf_dealloc_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	ida_free(&to_rxf_dev(ibpd->device)->pds, to_rxf_pd(ibpd)->number);
	return 0;
}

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

	.alloc_pd = rxf_alloc_pd,
	.alloc_ucontext = rxf_alloc_ucontext,
	.dealloc_driver = rxf_dealloc_driver,
	.dealloc_pd = rxf_dealloc_pd,
	.dealloc_ucontext = rxf_release_ucontext,
	.disassociate_ucontext = rxf_release_ucontext,
	.get_link_layer = rxf_get_link_layer,
	.get_netdev = rxf_get_netdev,
	.get_port_immutable = rxf_get_port_immutable,
	.mmap = rxf_mmap,
	.mmap_free = rxf_mmap_free,
	.query_device = rxf_query_device,
	.query_pkey = rxf_query_pkey,
	.query_port = rxf_query_port,

	INIT_RDMA_OBJ_SIZE(ib_pd, rxf_pd, ibpd),
	INIT_RDMA_OBJ_SIZE(ib_ucontext, rxf_ucontext, ibucontext),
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

	if (!ib)
		return NULL;

	ib->dev = dev;
	ibdev = &ib->ibdev;
	ibdev->dev.parent = &dev->pdev->dev;
	ibdev->node_type = RDMA_NODE_IB_CA;
	ibdev->node_guid = dev->attr.sys_image_guid;
	ibdev->phys_port_cnt = 1;
	ibdev->num_comp_vectors = 1;
	strscpy(ibdev->node_desc, RXF_NODE_DESC);

	/* The provider's two doorbells */
	ibdev->uverbs_cmd_mask |= BIT_ULL(IB_USER_VERBS_CMD_POST_SEND) |
				  BIT_ULL(IB_USER_VERBS_CMD_REQ_NOTIFY_CQ);

	ib_set_device_ops(ibdev, &rxf_device_ops);
	ib_set_device_ops(ibdev, &rxf_ah_ops);
	ib_set_device_ops(ibdev, &rxf_cq_ops);
	ib_set_device_ops(ibdev, &rxf_gid_ops);
	ib_set_device_ops(ibdev, &rxf_mr_ops);
	ib_set_device_ops(ibdev, &rxf_post_ops);
	ib_set_device_ops(ibdev, &rxf_qp_ops);
	ib_set_device_ops(ibdev, &rxf_srq_ops);
	ib_set_device_ops(ibdev, &rxf_stats_ops);
	return ibdev;
}

/* A device that comes back takes its old name, if that is still free */
static int rxf_ib_add(struct rxf_dev *dev, struct ib_device *ibdev)
{
	int err;

	if (dev->ibdev_name[0]) {
		err = ib_register_device(ibdev, dev->ibdev_name,
					 &dev->pdev->dev);
		if (err != -ENFILE)
			return err;
	}
	return ib_register_device(ibdev, RXF_NAME_PATTERN, &dev->pdev->dev);
}

int rxf_ib_register(struct rxf_dev *dev)
{
	struct ib_device *ibdev;
	int err;

	err = rxf_read_attr(dev);
	if (err)
		return err;

	ibdev = rxf_ib_alloc(dev);
	if (!ibdev)
		return -ENOMEM;

	/* Unregistration drops the first reference, and may come at any time */
	get_device(&ibdev->dev);
	WRITE_ONCE(dev->ibdev_lost, false);
	err = rxf_ib_add(dev, ibdev);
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

void rxf_ib_unregister(struct rxf_dev *dev)
{
	struct ib_device *ibdev;

	ibdev = rcu_dereference_protected(dev->ibdev,
					  lockdep_is_held(&dev->state_lock));
	if (!ibdev)
		return;

	ib_unregister_device(ibdev);
	strscpy(dev->ibdev_name, dev_name(&ibdev->dev));
	RCU_INIT_POINTER(dev->ibdev, NULL);
	/* The core frees it after a grace period */
	put_device(&ibdev->dev);
}
