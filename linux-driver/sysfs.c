// SPDX-License-Identifier: GPL-2.0-only
/* What the core shows in sysfs: who the device is, and its counters */

#include <rdma/ib_pma.h>

#include "sysfs.h"

/* Where a performance management attribute begins in a MAD's data */
#define RXF_PMA_OFFSET	40

static ssize_t provider_abi_show(struct device *device,
				 struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%d\n", RXF_USER_ABI_VERSION);
}
static DEVICE_ATTR_RO(provider_abi);

static ssize_t hw_rev_show(struct device *device, struct device_attribute *attr,
			   char *buf)
{
	return sysfs_emit(buf, "%x\n", to_pci_dev(device->parent)->revision);
}
static DEVICE_ATTR_RO(hw_rev);

static DEVICE_STRING_ATTR_RO(hca_type, 0444, "rxe-flush");
static DEVICE_STRING_ATTR_RO(board_id, 0444, "QEMU");

static struct attribute *rxf_device_attrs[] = {
	&dev_attr_board_id.attr.attr,
	&dev_attr_hca_type.attr.attr,
	&dev_attr_hw_rev.attr,
	&dev_attr_provider_abi.attr,
	NULL
};

static const struct attribute_group rxf_device_group = {
	.attrs = rxf_device_attrs,
};

static void rxf_get_dev_fw_str(struct ib_device *ibdev, char *str)
{
	snprintf(str, IB_FW_VERSION_NAME_MAX, "%d.0.0", RXF_ABI_VERSION);
}

/* An error is left in @err, so that a caller checks once after several reads */
static u64 rxf_read_counter(struct ib_device *ibdev, enum rxf_counter counter,
			    int *err)
{
	struct rxf_command cmd = rxf_command(RXF_CMD_QUERY_COUNTER, counter);

	*err = *err ?: rxf_exec(&to_rxf_dev(ibdev)->admin, &cmd);
	return le64_to_cpu(cmd.counter);
}

#define RXF_STAT_DESC(id, label) { .name = #label, .priv = (void *)RXF_CNT_##id },

static const struct rdma_stat_desc rxf_stat_descs[] = {
	RXF_COUNTERS(RXF_STAT_DESC)
};

static struct rdma_hw_stats *rxf_alloc_hw_port_stats(struct ib_device *ibdev,
						     u32 port)
{
	return rdma_alloc_hw_stats_struct(rxf_stat_descs,
					  ARRAY_SIZE(rxf_stat_descs),
					  RDMA_HW_STATS_DEFAULT_LIFESPAN);
}

/* Values are stored, never accumulated: some are gauges and go down */
static int rxf_get_hw_stats(struct ib_device *ibdev,
			    struct rdma_hw_stats *stats, u32 port, int index)
{
	int i, err = 0;

	for (i = 0; i < stats->num_counters && !err; i++)
		stats->value[i] = rxf_read_counter(ibdev,
						   (uintptr_t)stats->descs[i].priv,
						   &err);
	return err ?: stats->num_counters;
}

/* These stop at their largest value. The traffic is in the extended set. */
static int rxf_get_pma_errors(struct ib_device *ibdev,
			      struct ib_pma_portcounters *pma)
{
	int err = 0;
	u64 downed = rxf_read_counter(ibdev, RXF_CNT_LINK_DOWNED, &err);
	u64 corrupt = rxf_read_counter(ibdev, RXF_CNT_ICRC_ERRORS, &err);
	u64 dropped = rxf_read_counter(ibdev, RXF_CNT_TX_DROPPED, &err);

	pma->link_downed_counter = min_t(u64, downed, U8_MAX);
	pma->port_rcv_errors = cpu_to_be16(min_t(u64, corrupt, U16_MAX));
	pma->port_xmit_discards = cpu_to_be16(min_t(u64, dropped, U16_MAX));
	return err;
}

static int rxf_get_pma_traffic(struct ib_device *ibdev,
			       struct ib_pma_portcounters_ext *pma)
{
	int err = 0;
	/* The parts come first, so that neither can exceed its total */
	u64 tx_multicast = rxf_read_counter(ibdev, RXF_CNT_TX_MULTICAST, &err);
	u64 rx_multicast = rxf_read_counter(ibdev, RXF_CNT_RX_MULTICAST, &err);
	u64 tx = rxf_read_counter(ibdev, RXF_CNT_TX_PACKETS, &err);
	u64 rx = rxf_read_counter(ibdev, RXF_CNT_RX_PACKETS, &err);
	u64 tx_bytes = rxf_read_counter(ibdev, RXF_CNT_TX_BYTES, &err);
	u64 rx_bytes = rxf_read_counter(ibdev, RXF_CNT_RX_BYTES, &err);

	/* Data is counted in words of four bytes */
	pma->port_xmit_data = cpu_to_be64(tx_bytes / 4);
	pma->port_rcv_data = cpu_to_be64(rx_bytes / 4);
	pma->port_xmit_packets = cpu_to_be64(tx);
	pma->port_rcv_packets = cpu_to_be64(rx);
	pma->port_unicast_xmit_packets = cpu_to_be64(tx - tx_multicast);
	pma->port_unicast_rcv_packets = cpu_to_be64(rx - rx_multicast);
	pma->port_multicast_xmit_packets = cpu_to_be64(tx_multicast);
	pma->port_multicast_rcv_packets = cpu_to_be64(rx_multicast);
	return err;
}

/* The core fills ports/1/counters/ by asking the port's performance agent */
static int rxf_process_mad(struct ib_device *ibdev, int flags, u32 port,
			   const struct ib_wc *wc, const struct ib_grh *grh,
			   const struct ib_mad *in, struct ib_mad *out,
			   size_t *out_size, u16 *out_pkey_index)
{
	void *attribute = out->data + RXF_PMA_OFFSET;
	struct ib_class_port_info *info = attribute;
	__be16 id = in->mad_hdr.attr_id;
	int err = 0;

	/* What comes from the wire is left to the core's agents */
	if (wc || in->mad_hdr.mgmt_class != IB_MGMT_CLASS_PERF_MGMT ||
	    in->mad_hdr.method != IB_MGMT_METHOD_GET)
		return IB_MAD_RESULT_SUCCESS;

	if (id == IB_PMA_CLASS_PORT_INFO)
		info->capability_mask = IB_PMA_CLASS_CAP_EXT_WIDTH;
	else if (id == IB_PMA_PORT_COUNTERS)
		err = rxf_get_pma_errors(ibdev, attribute);
	else if (id == IB_PMA_PORT_COUNTERS_EXT)
		err = rxf_get_pma_traffic(ibdev, attribute);
	else
		err = -EOPNOTSUPP;
	return err ? IB_MAD_RESULT_FAILURE :
		     IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
}

const struct ib_device_ops rxf_sysfs_ops = {
	.alloc_hw_port_stats = rxf_alloc_hw_port_stats,
	.device_group = &rxf_device_group,
	.get_dev_fw_str = rxf_get_dev_fw_str,
	.get_hw_stats = rxf_get_hw_stats,
	.process_mad = rxf_process_mad,
};
