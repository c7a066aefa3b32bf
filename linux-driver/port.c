// SPDX-License-Identifier: GPL-2.0-only
/* The RDMA port: its attributes, events and GIDs */

#include <linux/etherdevice.h>
#include <linux/rtnetlink.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>

#include "port.h"

/* May be called in any context, whether or not there is an RDMA device */
void rxf_port_event(struct rxf_dev *dev, enum ib_event_type type)
{
	struct ib_event event = { .event = type, .element.port_num = RXF_PORT };

	guard(rcu)();
	event.device = rcu_dereference(dev->ibdev);
	if (event.device && ib_device_try_get(event.device)) {
		ib_dispatch_event(&event);
		ib_device_put(event.device);
	}
}

void rxf_report_port_state(struct rxf_dev *dev)
{
	ASSERT_RTNL();
	rxf_port_event(dev, netif_carrier_ok(dev->netdev) ?
			    IB_EVENT_PORT_ACTIVE : IB_EVENT_PORT_ERR);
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
	*pkey = IB_DEFAULT_PKEY_FULL;
	return index ? -EINVAL : 0;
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

/* The device is told only of stacked interfaces whose MAC is not the port's */
static int rxf_write_gid(struct rxf_dev *dev, u32 index)
{
	struct rxf_command cmd = rxf_command(RXF_CMD_SET_GID, index);
	int err;

	if (!ether_addr_equal(dev->gids[index].mac, dev->netdev->dev_addr))
		cmd.gid = dev->gids[index];

	/* A dead device gets all its GIDs anew when it comes back */
	err = rxf_exec(&dev->admin, &cmd);
	return err == -EIO || is_zero_ether_addr(cmd.gid.mac) ? 0 : err;
}

/* Follows a change of the port's MAC address */
void rxf_gids_sync(struct rxf_dev *dev)
{
	u32 index;

	guard(mutex)(&dev->gid_lock);
	for (index = 0; index < RXF_MAX_GIDS; index++)
		if (!is_zero_ether_addr(dev->gids[index].mac))
			rxf_write_gid(dev, index);
}

static int rxf_set_gid(const struct ib_gid_attr *attr, struct rxf_gid_attr entry)
{
	struct rxf_dev *dev = to_rxf_dev(attr->device);

	guard(mutex)(&dev->gid_lock);
	dev->gids[attr->index] = entry;
	return rxf_write_gid(dev, attr->index);
}

/* The core deletes and adds an interface's GIDs when its address changes */
static int rxf_add_gid(const struct ib_gid_attr *attr, void **context)
{
	struct rxf_gid_attr entry;
	u16 vlan;
	int err;

	err = rdma_read_gid_l2_fields(attr, &vlan, entry.mac);
	if (err)
		return err;

	memcpy(entry.gid, attr->gid.raw, sizeof(entry.gid));
	entry.vlan = cpu_to_le16(min_t(u16, vlan, RXF_NO_VLAN));
	return rxf_set_gid(attr, entry);
}

static int rxf_del_gid(const struct ib_gid_attr *attr, void **context)
{
	return rxf_set_gid(attr, (struct rxf_gid_attr) {});
}

const struct ib_device_ops rxf_port_ops = {
	.add_gid = rxf_add_gid,
	.del_gid = rxf_del_gid,
	.get_link_layer = rxf_get_link_layer,
	.get_netdev = rxf_get_netdev,
	.get_port_immutable = rxf_get_port_immutable,
	.query_pkey = rxf_query_pkey,
	.query_port = rxf_query_port,
};
