// SPDX-License-Identifier: GPL-2.0-or-later
/* Matching the device, and its contexts */

#include <config.h>

#include <sys/mman.h>
#include <unistd.h>

#include "rxe_flush.h"

#define RXF_UVERBS_ABI_VERSION	2	/* Soft-RoCE's */

void *rxf_map(struct ibv_context *context, const struct rxf_mmap_info *info)
{
	void *addr = mmap(NULL, info->size, PROT_READ | PROT_WRITE, MAP_SHARED,
			  context->cmd_fd, info->offset);

	return addr == MAP_FAILED ? NULL : addr;
}

/* Replaces any ring that was there, unless it fails */
int rxf_ring_map(struct rxf_ring *ring, struct ibv_context *context,
		 const struct rxf_mmap_info *info)
{
	struct rxf_ring_header *header = rxf_map(context, info);
	struct rxf_sites *sites = NULL;

	if (!header)
		return errno;

	if (rxf_has_cap(to_rxf_context(context), RXF_CAP_TRACE))
		sites = rxf_trace_new_sites(to_rxf_context(context));
	rxf_ring_unmap(ring);
	*ring = (struct rxf_ring) {
		.header = header,
		.size = info->size,
		.mask = le32toh(header->index_mask),
		.log_slot_size = le32toh(header->log_slot_size),
		.sites = sites,
	};
	return 0;
}

void rxf_ring_unmap(struct rxf_ring *ring)
{
	if (ring->header)
		munmap(ring->header, ring->size);
	free(ring->sites);
}

static int rxf_query_device_ex(struct ibv_context *context,
			       const struct ibv_query_device_ex_input *input,
			       struct ibv_device_attr_ex *attr,
			       size_t attr_size)
{
	uint64_t flags = to_rxf_context(context)->info.device_cap_flags;
	int err;

	err = ibv_cmd_query_device_any(context, input, attr, attr_size, NULL,
				       NULL);
	if (err)
		return err;

	attr->orig_attr.device_cap_flags |= flags;
	if (attr_size > offsetof(typeof(*attr), device_cap_flags_ex))
		attr->device_cap_flags_ex |= flags;
	return 0;
}

static int rxf_query_port(struct ibv_context *context, uint8_t port,
			  struct ibv_port_attr *attr)
{
	struct ibv_query_port cmd;

	return ibv_cmd_query_port(context, port, attr, &cmd, sizeof(cmd));
}

static int rxf_query_rt_values(struct ibv_context *context,
			       struct ibv_values_ex *values)
{
	struct rxf_context *ctx = to_rxf_context(context);

	if (!rxf_has_cap(ctx, RXF_CAP_TIMESTAMPS))
		return EOPNOTSUPP;
	if (!check_comp_mask(values->comp_mask, IBV_VALUES_MASK_RAW_CLOCK))
		return EINVAL;

	/* Programs expect the whole count in tv_nsec, where mlx5 puts it */
	if (values->comp_mask)
		values->raw_clock = (struct timespec) {
			.tv_nsec = rxf_read_clock(ctx),
		};
	return 0;
}

static void rxf_free_context(struct ibv_context *context)
{
	struct rxf_context *ctx = to_rxf_context(context);

	rxf_stop_notes(ctx);
	if (ctx->doorbells)
		munmap(ctx->doorbells, ctx->info.doorbells.size);
	if (ctx->pollers)
		munmap(ctx->pollers, ctx->info.pollers.size);
	rxf_qp_table_destroy(&ctx->qps);
	verbs_uninit_context(&ctx->vctx);
	free(ctx);
}

static const struct verbs_context_ops rxf_context_ops = {
	.free_context = rxf_free_context,
	.query_device_ex = rxf_query_device_ex,
	.query_port = rxf_query_port,
	.query_rt_values = rxf_query_rt_values,
};

static int rxf_map_context(struct rxf_context *ctx)
{
	struct ibv_context *context = &ctx->vctx.context;

	if (ctx->info.doorbells.size) {
		ctx->doorbells = rxf_map(context, &ctx->info.doorbells);
		if (!ctx->doorbells)
			return errno;
	}
	ctx->pollers = rxf_map(context, &ctx->info.pollers);
	return ctx->pollers ? 0 : errno;
}

/* @get_info fills in the context's info, from the kernel */
static struct verbs_context *
rxf_new_context(struct ibv_device *device, int cmd_fd,
		int (*get_info)(struct rxf_context *ctx))
{
	struct rxf_context *ctx;
	int err;

	ctx = verbs_init_and_alloc_context(device, cmd_fd, ctx, vctx,
					   RDMA_DRIVER_RXE);
	if (!ctx)
		return NULL;

	err = get_info(ctx) ?: rxf_map_context(ctx);
	if (err) {
		rxf_free_context(&ctx->vctx.context);
		return rxf_fail(NULL, err);
	}

	ctx->pid = getpid();
	verbs_set_ops(&ctx->vctx, &rxf_context_ops);
	verbs_set_ops(&ctx->vctx, &rxf_cq_ops);
	verbs_set_ops(&ctx->vctx, &rxf_dm_ops);
	verbs_set_ops(&ctx->vctx, &rxf_domain_ops);
	verbs_set_ops(&ctx->vctx, &rxf_mr_ops);
	verbs_set_ops(&ctx->vctx, &rxf_poll_ops);
	verbs_set_ops(&ctx->vctx, &rxf_post_recv_ops);
	verbs_set_ops(&ctx->vctx, &rxf_post_send_ops);
	verbs_set_ops(&ctx->vctx, &rxf_qp_ops);
	verbs_set_ops(&ctx->vctx, &rxf_srq_ops);
	rxf_seeded_init(ctx);
	if (ctx->info.flags & RXF_CONTEXT_NOTES)
		rxf_start_notes(ctx);
	return &ctx->vctx;
}

static int rxf_get_context(struct rxf_context *ctx)
{
	struct {
		struct ibv_get_context ibv_cmd;
		struct rxf_alloc_ucontext_req drv;
	} cmd = { .drv.abi_version = RXF_USER_ABI_VERSION };
	struct {
		struct ib_uverbs_get_context_resp ibv_resp;
		struct rxf_alloc_ucontext_resp drv;
	} resp = {};
	int err;

	err = ibv_cmd_get_context(&ctx->vctx, &cmd.ibv_cmd, sizeof(cmd), NULL,
				  &resp.ibv_resp, sizeof(resp));
	ctx->info = resp.drv;
	return err;
}

static int rxf_query_context(struct rxf_context *ctx)
{
	DECLARE_COMMAND_BUFFER(cmd, UVERBS_OBJECT_DEVICE,
			       UVERBS_METHOD_QUERY_CONTEXT, 1);

	fill_attr_out_ptr(cmd, RXF_ATTR_QUERY_CONTEXT_RESP, &ctx->info);
	return ibv_cmd_query_context(&ctx->vctx.context, cmd);
}

static struct verbs_context *rxf_alloc_context(struct ibv_device *device,
					       int cmd_fd, void *private_data)
{
	return rxf_new_context(device, cmd_fd, rxf_get_context);
}

static struct verbs_context *rxf_import_context(struct ibv_device *device,
						int cmd_fd)
{
	return rxf_new_context(device, cmd_fd, rxf_query_context);
}

/* Soft-RoCE and our older drivers have the same id, and are left to rxe */
static bool rxf_match_device(struct verbs_sysfs_dev *sysfs_dev)
{
	char version[16];

	return sysfs_dev->match &&
	       ibv_read_ibdev_sysfs_file(version, sizeof(version), sysfs_dev,
					 RXF_USER_ABI_FILE) > 0 &&
	       !strcmp(version, stringify(RXF_USER_ABI_VERSION));
}

static struct verbs_device *rxf_alloc_device(struct verbs_sysfs_dev *sysfs_dev)
{
	return calloc(1, sizeof(struct verbs_device));
}

static void rxf_uninit_device(struct verbs_device *device)
{
	free(device);
}

static const struct verbs_match_ent rxf_match_table[] = {
	VERBS_DRIVER_ID(RDMA_DRIVER_RXE),
	/* Where netlink is closed to a process, it cannot learn the id */
	VERBS_PCI_MATCH(RXF_PCI_VENDOR_ID, RXF_PCI_DEVICE_ID, NULL),
	{},
};

static const struct verbs_device_ops rxf_device_ops = {
	.name = "rxe_flush",
	.match_min_abi_version = RXF_UVERBS_ABI_VERSION,
	.match_max_abi_version = RXF_UVERBS_ABI_VERSION,
	.match_table = rxf_match_table,
	.match_device = rxf_match_device,
	.alloc_device = rxf_alloc_device,
	.uninit_device = rxf_uninit_device,
	.alloc_context = rxf_alloc_context,
	.import_context = rxf_import_context,
};

PROVIDER_DRIVER(rxe_flush, rxf_device_ops);
