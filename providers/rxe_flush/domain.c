// SPDX-License-Identifier: GPL-2.0-or-later
/* Protection, parent, thread and XRC domains, and address handles */

#include <config.h>

#include "rxe_flush.h"

void rxf_pd_get(struct ibv_pd *pd)
{
	if (pd)
		atomic_fetch_add(&to_rxf_pd(pd)->users, 1);
}

void rxf_pd_put(struct ibv_pd *pd)
{
	if (pd)
		atomic_fetch_sub(&to_rxf_pd(pd)->users, 1);
}

bool rxf_pd_needs_locks(struct ibv_pd *pd)
{
	return !pd || !to_rxf_pd(pd)->td;
}

static struct ibv_pd *rxf_alloc_pd(struct ibv_context *context)
{
	struct rxf_pd *pd = calloc(1, sizeof(*pd));
	struct ib_uverbs_alloc_pd_resp resp;
	struct ibv_alloc_pd cmd;
	int err;

	if (!pd)
		return NULL;

	err = ibv_cmd_alloc_pd(context, &pd->pd, &cmd, sizeof(cmd), &resp,
			       sizeof(resp));
	return err ? rxf_fail(pd, err) : &pd->pd;
}

static struct ibv_pd *rxf_import_pd(struct ibv_context *context,
				    uint32_t handle)
{
	struct rxf_pd *pd = calloc(1, sizeof(*pd));

	if (!pd)
		return NULL;

	pd->pd.context = context;
	pd->pd.handle = handle;
	return &pd->pd;
}

/* The driver allocates every ring, so the program's allocators have no use */
static struct ibv_pd *
rxf_alloc_parent_domain(struct ibv_context *context,
			struct ibv_parent_domain_init_attr *attr)
{
	struct rxf_pd *parent;

	if (ibv_check_alloc_parent_domain(attr) ||
	    !check_comp_mask(attr->comp_mask,
			     IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
			     IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT))
		return rxf_fail(NULL, EINVAL);

	parent = calloc(1, sizeof(*parent));
	if (!parent)
		return NULL;

	ibv_initialize_parent_domain(&parent->pd, attr->pd);
	parent->inner = to_rxf_pd(attr->pd);
	rxf_pd_get(attr->pd);
	if (attr->td) {
		parent->td = container_of(attr->td, struct rxf_td, td);
		atomic_fetch_add(&parent->td->users, 1);
	}
	return &parent->pd;
}

static void rxf_unimport_pd(struct ibv_pd *ibpd)
{
	struct rxf_pd *pd = to_rxf_pd(ibpd);

	if (pd->inner)
		rxf_pd_put(&pd->inner->pd);
	if (pd->td)
		atomic_fetch_sub(&pd->td->users, 1);
	free(pd);
}

static int rxf_dealloc_pd(struct ibv_pd *ibpd)
{
	struct rxf_pd *pd = to_rxf_pd(ibpd);
	int err;

	if (atomic_load(&pd->users))
		return errno = EBUSY;

	err = pd->inner ? 0 : ibv_cmd_dealloc_pd(ibpd);
	if (!err)
		rxf_unimport_pd(ibpd);
	return err;
}

static struct ibv_td *rxf_alloc_td(struct ibv_context *context,
				   struct ibv_td_init_attr *attr)
{
	struct rxf_td *td;

	if (attr->comp_mask)
		return rxf_fail(NULL, EINVAL);

	td = calloc(1, sizeof(*td));
	if (!td)
		return NULL;

	td->td.context = context;
	return &td->td;
}

static int rxf_dealloc_td(struct ibv_td *ibtd)
{
	struct rxf_td *td = container_of(ibtd, struct rxf_td, td);

	return rxf_free_unless(atomic_load(&td->users) ? EBUSY : 0, td);
}

static struct ibv_xrcd *rxf_open_xrcd(struct ibv_context *context,
				      struct ibv_xrcd_init_attr *attr)
{
	struct verbs_xrcd *xrcd = calloc(1, sizeof(*xrcd));
	struct ib_uverbs_open_xrcd_resp resp;
	struct ibv_open_xrcd cmd = {};
	int err;

	if (!xrcd)
		return NULL;

	err = ibv_cmd_open_xrcd(context, xrcd, sizeof(*xrcd), attr, &cmd,
				sizeof(cmd), &resp, sizeof(resp));
	return err ? rxf_fail(xrcd, err) : &xrcd->xrcd;
}

static int rxf_close_xrcd(struct ibv_xrcd *ibxrcd)
{
	struct verbs_xrcd *xrcd = container_of(ibxrcd, struct verbs_xrcd, xrcd);

	return rxf_free_unless(ibv_cmd_close_xrcd(xrcd), xrcd);
}

static struct ibv_ah *rxf_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct rxf_ah *ah = calloc(1, sizeof(*ah));
	struct {
		struct ib_uverbs_create_ah_resp ibv_resp;
		struct rxf_create_ah_resp drv;
	} resp = {};
	int err;

	if (!ah)
		return NULL;

	err = ibv_cmd_create_ah(pd, &ah->ah, attr, &resp.ibv_resp,
				sizeof(resp));
	if (err)
		return rxf_fail(ah, err);

	ah->number = resp.drv.ah_num;
	return &ah->ah;
}

static int rxf_destroy_ah(struct ibv_ah *ah)
{
	return rxf_free_unless(ibv_cmd_destroy_ah(ah), to_rxf_ah(ah));
}

const struct verbs_context_ops rxf_domain_ops = {
	.alloc_parent_domain = rxf_alloc_parent_domain,
	.alloc_pd = rxf_alloc_pd,
	.alloc_td = rxf_alloc_td,
	.close_xrcd = rxf_close_xrcd,
	.create_ah = rxf_create_ah,
	.dealloc_pd = rxf_dealloc_pd,
	.dealloc_td = rxf_dealloc_td,
	.destroy_ah = rxf_destroy_ah,
	.import_pd = rxf_import_pd,
	.open_xrcd = rxf_open_xrcd,
	.unimport_pd = rxf_unimport_pd,
};
