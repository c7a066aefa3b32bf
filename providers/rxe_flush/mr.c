// SPDX-License-Identifier: GPL-2.0-or-later
/* Memory regions and windows */

#include <config.h>

#include "rxe_flush.h"

static struct ibv_mr *rxf_reg_mr(struct ibv_pd *pd, void *addr, size_t length,
				 uint64_t iova, int access)
{
	struct verbs_mr *mr = calloc(1, sizeof(*mr));
	struct ib_uverbs_reg_mr_resp resp;
	struct ibv_reg_mr cmd;
	int err;

	if (!mr)
		return NULL;

	err = ibv_cmd_reg_mr(pd, addr, length, iova, access, mr, &cmd,
			     sizeof(cmd), &resp, sizeof(resp));
	rxf_preempt(pd->context, RXF_AFTER_REG_MR);
	return err ? rxf_fail(mr, err) : &mr->ibv_mr;
}

static struct ibv_mr *rxf_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset,
					size_t length, uint64_t iova, int fd,
					int access)
{
	struct verbs_mr *mr = calloc(1, sizeof(*mr));
	int err;

	if (!mr)
		return NULL;

	err = ibv_cmd_reg_dmabuf_mr(pd, offset, length, iova, fd, access, mr,
				    NULL);
	return err ? rxf_fail(mr, err) : &mr->ibv_mr;
}

static struct ibv_mr *rxf_import_mr(struct ibv_pd *pd, uint32_t handle)
{
	struct verbs_mr *mr = calloc(1, sizeof(*mr));
	int err;

	if (!mr)
		return NULL;

	err = ibv_cmd_query_mr(pd, mr, handle);
	return err ? rxf_fail(mr, err) : &mr->ibv_mr;
}

static void rxf_unimport_mr(struct ibv_mr *mr)
{
	free(verbs_get_mr(mr));
}

static int rxf_rereg_mr(struct verbs_mr *mr, int flags, struct ibv_pd *pd,
			void *addr, size_t length, int access)
{
	struct ib_uverbs_rereg_mr_resp resp;
	struct ibv_rereg_mr cmd;

	return ibv_cmd_rereg_mr(mr, flags, addr, length, (uintptr_t)addr,
				access, pd, &cmd, sizeof(cmd), &resp,
				sizeof(resp));
}

static int rxf_dereg_mr(struct verbs_mr *mr)
{
	struct ibv_context *context = mr->ibv_mr.context;
	int err;

	rxf_preempt(context, RXF_BEFORE_DEREG_MR);
	err = rxf_free_unless(ibv_cmd_dereg_mr(mr), mr);
	rxf_preempt(context, RXF_AFTER_DEREG_MR);
	return err;
}

static struct ibv_mw *rxf_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct ibv_mw *mw = calloc(1, sizeof(*mw));
	struct ib_uverbs_alloc_mw_resp resp;
	struct ibv_alloc_mw cmd;
	int err;

	if (!mw)
		return NULL;

	err = ibv_cmd_alloc_mw(pd, type, mw, &cmd, sizeof(cmd), &resp,
			       sizeof(resp));
	return err ? rxf_fail(mw, err) : mw;
}

static int rxf_dealloc_mw(struct ibv_mw *mw)
{
	return rxf_free_unless(ibv_cmd_dealloc_mw(mw), mw);
}

const struct verbs_context_ops rxf_mr_ops = {
	.advise_mr = ibv_cmd_advise_mr,
	.alloc_mw = rxf_alloc_mw,
	.dealloc_mw = rxf_dealloc_mw,
	.dereg_mr = rxf_dereg_mr,
	.import_mr = rxf_import_mr,
	.reg_dmabuf_mr = rxf_reg_dmabuf_mr,
	.reg_mr = rxf_reg_mr,
	.rereg_mr = rxf_rereg_mr,
	.unimport_mr = rxf_unimport_mr,
};
