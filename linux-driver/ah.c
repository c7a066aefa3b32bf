// SPDX-License-Identifier: GPL-2.0-only
/* Address vectors and address handles */

#include <linux/etherdevice.h>
#include <linux/if_vlan.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>

#include "ah.h"

/* As long as the core waits for a program's neighbour */
#define RXF_RESOLVE_MS	1000

static void rxf_resolved(int err, struct sockaddr *src,
			 struct rdma_dev_addr *addr, void *done)
{
	complete(done);
}

/*
 * The core finds the destination's MAC address only for programs. Kernel users
 * should bring it, but SMC-R's server has none unless its client also has a
 * RoCEv1 port.
 */
static int rxf_resolve_dmac(struct rdma_ah_attr *attr)
{
	struct rdma_dev_addr addr = {
		.net = &init_net,
		.sgid_attr = attr->grh.sgid_attr,
	};
	struct sockaddr_storage src, dst;
	DECLARE_COMPLETION_ONSTACK(done);
	int err;

	rdma_gid2ip((struct sockaddr *)&src, &addr.sgid_attr->gid);
	rdma_gid2ip((struct sockaddr *)&dst, &attr->grh.dgid);
	err = rdma_resolve_ip((struct sockaddr *)&src, (struct sockaddr *)&dst,
			      &addr, RXF_RESOLVE_MS, rxf_resolved, true, &done);
	if (!err)
		wait_for_completion(&done);
	memcpy(attr->roce.dmac, addr.dst_dev_addr, ETH_ALEN);
	return is_zero_ether_addr(attr->roce.dmac) ? -EHOSTUNREACH : 0;
}

/* The QP numbers choose the UDP source port when there is no flow label */
int rxf_fill_av(struct rxf_av *av, struct rdma_ah_attr *attr, u32 qpn,
		u32 dest_qpn, bool may_sleep)
{
	const struct ib_global_route *grh = rdma_ah_read_grh(attr);
	u32 flow_label = grh->flow_label & IB_GRH_FLOWLABEL_MASK;
	u16 vlan;
	int err;

	if (is_zero_ether_addr(attr->roce.dmac)) {
		err = may_sleep ? rxf_resolve_dmac(attr) : -EINVAL;
		if (err)
			return err;
	}

	err = rdma_read_gid_l2_fields(grh->sgid_attr, &vlan, NULL);
	if (err)
		return err;

	if (vlan < VLAN_N_VID)
		vlan |= (rdma_ah_get_sl(attr) << VLAN_PRIO_SHIFT) &
			VLAN_PRIO_MASK;
	else
		vlan = RXF_NO_VLAN;

	memcpy(av->dgid, grh->dgid.raw, sizeof(av->dgid));
	memcpy(av->sgid, grh->sgid_attr->gid.raw, sizeof(av->sgid));
	memcpy(av->dmac, attr->roce.dmac, sizeof(av->dmac));
	av->vlan = cpu_to_le16(vlan);
	av->flow_label = cpu_to_le32(flow_label);
	av->udp_sport = cpu_to_le16(rdma_get_udp_sport(flow_label, qpn,
						       dest_qpn));
	av->hop_limit = grh->hop_limit;
	av->traffic_class = grh->traffic_class;
	return 0;
}

/* A copy to answer queries with, which holds no reference to the GID */
void rxf_save_ah_attr(struct rdma_ah_attr *to, const struct rdma_ah_attr *from)
{
	*to = *from;
	to->grh.sgid_attr = NULL;
}

static int rxf_destroy_ah(struct ib_ah *ibah, u32 flags)
{
	rxf_destroy(&to_rxf_dev(ibah->device)->admin, RXF_CMD_DESTROY_AH,
		    to_rxf_ah(ibah)->handle);
	return 0;
}

static int rxf_create_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *init,
			 struct ib_udata *udata)
{
	struct rxf_command cmd = rxf_creation(RXF_CMD_CREATE_AH, udata);
	struct rxf_create_ah_resp resp = {};
	struct rxf_ah *ah = to_rxf_ah(ibah);
	int err;

	cmd.ah.pd = rxf_pd_number(ibah->pd);
	rxf_save_ah_attr(&ah->attr, init->ah_attr);
	err = rxf_fill_av(&cmd.ah.av, init->ah_attr, 0, 0,
			  init->flags & RDMA_CREATE_AH_SLEEPABLE) ?:
	      rxf_exec(&to_rxf_dev(ibah->device)->admin, &cmd);
	ah->handle = le32_to_cpu(cmd.handle);
	resp.ah_num = ah->handle;
	err = err ?: rxf_respond(udata, &resp, sizeof(resp));
	if (err)
		rxf_destroy_ah(ibah, 0);
	return err;
}

static int rxf_query_ah(struct ib_ah *ibah, struct rdma_ah_attr *attr)
{
	*attr = to_rxf_ah(ibah)->attr;
	return 0;
}

const struct ib_device_ops rxf_ah_ops = {
	.create_ah = rxf_create_ah,
	.create_user_ah = rxf_create_ah,
	.destroy_ah = rxf_destroy_ah,
	.query_ah = rxf_query_ah,

	INIT_RDMA_OBJ_SIZE(ib_ah, rxf_ah, ibah),
};
