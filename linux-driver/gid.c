// SPDX-License-Identifier: GPL-2.0-only
/* The GIDs of stacked interfaces, whose MAC addresses may not be the port's */

#include <linux/etherdevice.h>
#include <linux/if_vlan.h>
#include <rdma/ib_cache.h>

#include "verbs.h"

/* The device needs an entry only for an address that is not the port's */
static int rxf_gid_sync(struct rxf_dev *dev, u32 index)
{
	struct rxf_gids *gids = &dev->gids;
	struct rxf_command cmd = {
		.opcode = RXF_CMD_SET_GID,
		.handle = cpu_to_le32(index),
	};
	const u8 *mac = gids->table[index].mac;
	int err;

	if (!is_zero_ether_addr(mac) &&
	    !ether_addr_equal(mac, dev->netdev->dev_addr)) {
		cmd.gid = gids->table[index];
		__set_bit(index, gids->in_device);
	} else if (!__test_and_clear_bit(index, gids->in_device)) {
		return 0;
	}

	/* The core gives all GIDs anew once a dead device is back */
	err = rxf_exec(dev, &cmd);
	return err == -EIO ? 0 : err;
}

/* Follows a change of the port's MAC address */
void rxf_gids_sync(struct rxf_dev *dev)
{
	u32 index;

	guard(mutex)(&dev->gids.lock);
	for (index = 0; index < RXF_MAX_GIDS; index++)
		rxf_gid_sync(dev, index);
}

static int rxf_gid_set(const struct ib_gid_attr *attr,
		       const struct rxf_gid_attr *entry)
{
	struct rxf_dev *dev = to_rxf_dev(attr->device);

	guard(mutex)(&dev->gids.lock);
	dev->gids.table[attr->index] = *entry;
	return rxf_gid_sync(dev, attr->index);
}

static int rxf_del_gid(const struct ib_gid_attr *attr, void **context)
{
	return rxf_gid_set(attr, &(struct rxf_gid_attr) {});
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
	entry.vlan = cpu_to_le16(vlan < VLAN_N_VID ? vlan : RXF_NO_VLAN);
	err = rxf_gid_set(attr, &entry);
	if (err)
		rxf_del_gid(attr, context);
	return err;
}

const struct ib_device_ops rxf_gid_ops = {
	.add_gid = rxf_add_gid,
	.del_gid = rxf_del_gid,
};
