// SPDX-License-Identifier: GPL-2.0-only
/* The device's counters, for "rdma statistic" and sysfs */

#include "verbs.h"

#define RXF_STAT_DESC(id, label) \
	[RXF_CNT_##id] = { .name = #label },

static const struct rdma_stat_desc rxf_stat_descs[] = {
	RXF_COUNTERS(RXF_STAT_DESC)
};

static struct rdma_hw_stats *rxf_alloc_hw_port_stats(struct ib_device *ibdev,
						     u32 port)
{
	return rdma_alloc_hw_stats_struct(rxf_stat_descs, RXF_NUM_COUNTERS,
					  RDMA_HW_STATS_DEFAULT_LIFESPAN);
}

/* Values are stored, never accumulated: some are gauges and go down */
static int rxf_get_hw_stats(struct ib_device *ibdev,
			    struct rdma_hw_stats *stats, u32 port, int index)
{
	int i, err;

	for (i = 0; i < RXF_NUM_COUNTERS; i++) {
		struct rxf_command cmd = {
			.opcode = RXF_CMD_QUERY_COUNTER,
			.handle = cpu_to_le32(i),
		};

		err = rxf_exec(to_rxf_dev(ibdev), &cmd);
		if (err)
			return err;
		stats->value[i] = le64_to_cpu(cmd.counter);
	}
	return RXF_NUM_COUNTERS;
}

const struct ib_device_ops rxf_stats_ops = {
	.alloc_hw_port_stats = rxf_alloc_hw_port_stats,
	.get_hw_stats = rxf_get_hw_stats,
};
