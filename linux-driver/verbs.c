// SPDX-License-Identifier: GPL-2.0-only
/* What all objects share: limits, protection domains and XRC domains */

#include <net/addrconf.h>

#include "verbs.h"

#define RXF_MAX_PD	65536
#define RXF_MAX_XRCD	65536
/* 4.096 us << 15, or 134 ms: the host may not be running us */
#define RXF_ACK_DELAY	15
#define RXF_DEVICE_CAPS	(IB_DEVICE_PORT_ACTIVE_EVENT | IB_DEVICE_SYS_IMAGE_GUID | \
			 IB_DEVICE_RC_RNR_NAK_GEN | IB_DEVICE_MEM_MGT_EXTENSIONS)

/* Gives the provider, if there is one, all of a response */
int rxf_respond(struct ib_udata *udata, void *resp, size_t size)
{
	if (!udata)
		return 0;
	if (udata->outlen < size)
		return -EINVAL;
	return ib_copy_to_udata(udata, resp, size);
}

/* The device is told, so that its log says why the program was refused */
bool rxf_exceeds(struct rxf_dev *dev, enum rxf_limit name, u64 asked, u64 limit)
{
	struct rxf_command cmd;

	if (asked <= limit)
		return false;

	cmd = rxf_command(RXF_CMD_REFUSE, name);
	cmd.asked = cpu_to_le64(asked);
	rxf_exec(&dev->admin, &cmd);
	return true;
}

bool rxf_lacks(struct rxf_dev *dev, enum rxf_limit name, u32 cap)
{
	return rxf_exceeds(dev, name, 1, !!(dev->caps & cap));
}

/* Refused while a window is bound to it */
int rxf_destroy_key(struct rxf_dev *dev, u32 key)
{
	struct rxf_command cmd = rxf_command(RXF_CMD_DESTROY_KEY, key);
	int err = rxf_exec(&dev->admin, &cmd);

	return err == -EIO ? 0 : err;
}

static void rxf_set_odp_caps(struct ib_device_attr *attr, u32 caps)
{
	u32 ud = IB_ODP_SUPPORT_SEND | IB_ODP_SUPPORT_RECV |
		 IB_ODP_SUPPORT_SRQ_RECV;
	u32 uc = ud | IB_ODP_SUPPORT_WRITE;
	u32 rc = uc | IB_ODP_SUPPORT_READ;

	if (attr->atomic_cap != IB_ATOMIC_NONE)
		rc |= IB_ODP_SUPPORT_ATOMIC;
	if (attr->device_cap_flags & IB_DEVICE_FLUSH_GLOBAL)
		rc |= IB_ODP_SUPPORT_FLUSH;
	if (attr->device_cap_flags & IB_DEVICE_ATOMIC_WRITE)
		rc |= IB_ODP_SUPPORT_ATOMIC_WRITE;

	if (caps & RXF_CAP_NO_UC_PAGING)
		uc = 0;
	if (caps & RXF_CAP_NO_UD_RQ_PAGING)
		ud &= ~IB_ODP_SUPPORT_RECV;

	attr->kernel_cap_flags |= IBK_ON_DEMAND_PAGING;
	attr->odp_caps.general_caps = IB_ODP_SUPPORT | IB_ODP_SUPPORT_IMPLICIT;
	attr->odp_caps.per_transport_caps.rc_odp_caps = rc;
	attr->odp_caps.per_transport_caps.uc_odp_caps = uc;
	attr->odp_caps.per_transport_caps.ud_odp_caps = ud;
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
	attr->max_send_sge = le32_to_cpu(hw->max_sge);
	attr->max_recv_sge = le32_to_cpu(hw->max_recv_sge) ?: attr->max_send_sge;
	attr->max_sge_rd = min_not_zero(le32_to_cpu(hw->max_read_sge),
					le32_to_cpu(hw->max_sge));
	if (attr->max_srq) {
		attr->max_srq_wr = le32_to_cpu(hw->max_srq_wr) ?: attr->max_qp_wr;
		attr->max_srq_sge = le32_to_cpu(hw->max_srq_sge) ?:
				    attr->max_send_sge;
	}
	attr->max_qp_rd_atom = le32_to_cpu(hw->max_rd_atomic);
	attr->max_qp_init_rd_atom = le32_to_cpu(hw->max_init_rd_atomic) ?:
				    attr->max_qp_rd_atom;
	attr->max_res_rd_atom = attr->max_qp_rd_atom * attr->max_qp;
	attr->max_fast_reg_page_list_len = le32_to_cpu(hw->max_fast_reg_pages);
	attr->max_mcast_grp = le32_to_cpu(hw->max_mcast_groups);
	attr->max_mcast_qp_attach = le32_to_cpu(hw->max_mcast_qps);
	attr->max_total_mcast_qp_attach =
		attr->max_mcast_grp * attr->max_mcast_qp_attach;
}

int rxf_read_attr(struct rxf_dev *dev)
{
	struct rxf_command cmd = { .opcode = RXF_CMD_QUERY_DEVICE };
	struct ib_device_attr *attr = &dev->attr;
	int err = rxf_exec(&dev->admin, &cmd);

	if (err)
		return err;

	rxf_set_limits(attr, &cmd.device);
	dev->caps = le32_to_cpu(cmd.device.caps);
	/* The clock is in the same pages as the doorbells */
	if (!dev->hw.contexts)
		dev->caps &= ~(RXF_CAP_CONTEXTS | RXF_CAP_TIMESTAMPS);
	dev->max_dm_size = le32_to_cpu(cmd.device.max_dm_size);
	dev->max_inline = le32_to_cpu(cmd.device.max_inline);
	dev->max_message = le32_to_cpu(cmd.device.max_message);
	dev->takes_notes = dev->caps & RXF_CAP_NOTES;

	attr->device_cap_flags = RXF_DEVICE_CAPS;
	if (attr->max_srq)
		attr->device_cap_flags |= IB_DEVICE_SRQ_RESIZE;
	if (attr->max_mw)
		attr->device_cap_flags |= IB_DEVICE_MEM_WINDOW |
					  IB_DEVICE_MEM_WINDOW_TYPE_2B;
	if (dev->caps & RXF_CAP_FLUSH)
		attr->device_cap_flags |= IB_DEVICE_FLUSH_GLOBAL |
					  IB_DEVICE_FLUSH_PERSISTENT;
	if (dev->caps & RXF_CAP_ATOMIC_WRITE)
		attr->device_cap_flags |= IB_DEVICE_ATOMIC_WRITE;
	attr->page_size_cap = GENMASK_ULL(RXF_MAX_PAGE_SHIFT, RXF_PAGE_SHIFT);
	attr->atomic_cap = dev->caps & RXF_CAP_NO_ATOMICS ? IB_ATOMIC_NONE :
							    IB_ATOMIC_HCA;
	if (IS_ENABLED(CONFIG_INFINIBAND_ON_DEMAND_PAGING) &&
	    dev->caps & RXF_CAP_PAGING)
		rxf_set_odp_caps(attr, dev->caps);
	attr->local_ca_ack_delay = RXF_ACK_DELAY;
	attr->fw_ver = (u64)RXF_ABI_VERSION << 32;
	attr->vendor_id = dev->hw.pdev->vendor;
	attr->vendor_part_id = dev->hw.pdev->device;
	attr->hw_ver = dev->hw.pdev->revision;
	if (!attr->sys_image_guid)
		addrconf_addr_eui48((u8 *)&attr->sys_image_guid,
				    dev->netdev->dev_addr);
	return 0;
}

/* The rxe provider would pass these on to programs, but lacks their verbs */
static void rxf_add_own_attr(struct rxf_dev *dev, struct ib_device_attr *attr)
{
	u32 rc = attr->odp_caps.per_transport_caps.rc_odp_caps;

	attr->device_cap_flags |= rxf_own_cap_flags(dev);
	attr->max_dm_size = dev->max_dm_size;
	if (dev->caps & RXF_CAP_XRC)
		attr->odp_caps.per_transport_caps.xrc_odp_caps =
			rc & ~IB_ODP_SUPPORT_RECV;
	if (dev->caps & RXF_CAP_TIMESTAMPS) {
		attr->timestamp_mask = U64_MAX;
		attr->hca_core_clock = RXF_CLOCK_KHZ;
	}
	if (dev->caps & RXF_CAP_MODERATION) {
		attr->cq_caps.max_cq_moderation_count = RXF_MAX_MODERATION_COUNT;
		attr->cq_caps.max_cq_moderation_period = RXF_MAX_MODERATION_US;
	}
}

/* A command that names no object has not been given its context */
static bool rxf_is_own_provider(struct ib_udata *udata)
{
	struct ib_ucontext *context =
		ib_uverbs_get_ucontext(rdma_udata_to_uverbs_attr_bundle(udata));

	return !IS_ERR(context) && to_rxf_ucontext(context)->own_provider;
}

static int rxf_query_device(struct ib_device *ibdev,
			    struct ib_device_attr *attr, struct ib_udata *udata)
{
	if (udata && udata->inlen && !ib_is_udata_cleared(udata, 0, udata->inlen))
		return -EOPNOTSUPP;

	*attr = to_rxf_dev(ibdev)->attr;
	/* The core's query for itself has a udata too, but no command around it */
	if (attr != &ibdev->attrs && rxf_is_own_provider(udata))
		rxf_add_own_attr(to_rxf_dev(ibdev), attr);
	return 0;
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

static int rxf_alloc_xrcd(struct ib_xrcd *ibxrcd, struct ib_udata *udata)
{
	struct rxf_dev *dev = to_rxf_dev(ibxrcd->device);
	int number;

	if (rxf_lacks(dev, RXF_LIMIT_XRC, RXF_CAP_XRC))
		return -EOPNOTSUPP;

	number = ida_alloc_range(&dev->xrcds, 1, RXF_MAX_XRCD, GFP_KERNEL);
	if (number < 0)
		return -ENOMEM;

	to_rxf_xrcd(ibxrcd)->number = number;
	return 0;
}

static int rxf_dealloc_xrcd(struct ib_xrcd *ibxrcd, struct ib_udata *udata)
{
	ida_free(&to_rxf_dev(ibxrcd->device)->xrcds, to_rxf_xrcd(ibxrcd)->number);
	return 0;
}

const struct ib_device_ops rxf_verbs_ops = {
	.alloc_pd = rxf_alloc_pd,
	.alloc_xrcd = rxf_alloc_xrcd,
	.dealloc_pd = rxf_dealloc_pd,
	.dealloc_xrcd = rxf_dealloc_xrcd,
	.query_device = rxf_query_device,

	INIT_RDMA_OBJ_SIZE(ib_pd, rxf_pd, ibpd),
	INIT_RDMA_OBJ_SIZE(ib_xrcd, rxf_xrcd, ibxrcd),
};
