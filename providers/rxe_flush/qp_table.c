// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * A context's QPs by number, in a tree with a level for each byte
 *
 * Polls read it with no lock, while other threads make QPs. So a node stays
 * where it is until the context ends.
 */

#include <config.h>

#include "rxe_flush.h"

#define RXF_TOP_SHIFT	16	/* a QP's number has 24 bits */

/* Returns NULL if there is no such entry, or none can be made */
static void **rxf_qp_entry(struct rxf_qp_table *node, uint32_t qpn, bool make)
{
	int shift;

	for (shift = RXF_TOP_SHIFT; node && shift; shift -= 8) {
		void **entry = &node->entries[(uint8_t)(qpn >> shift)];

		node = __atomic_load_n(entry, __ATOMIC_ACQUIRE);
		if (node || !make)
			continue;

		node = calloc(1, sizeof(*node));
		if (node && !__sync_bool_compare_and_swap(entry, NULL, node)) {
			free(node);
			node = __atomic_load_n(entry, __ATOMIC_ACQUIRE);
		}
	}
	return node ? &node->entries[(uint8_t)qpn] : NULL;
}

struct rxf_qp *rxf_qp_table_find(struct rxf_qp_table *table, uint32_t qpn)
{
	void **entry = rxf_qp_entry(table, qpn, false);

	return entry ? __atomic_load_n(entry, __ATOMIC_ACQUIRE) : NULL;
}

/* Returns EEXIST while another thread is destroying a QP of that number */
int rxf_qp_table_add(struct rxf_qp_table *table, struct rxf_qp *qp)
{
	void **entry = rxf_qp_entry(table, qp->vqp.qp.qp_num, true);

	if (!entry)
		return ENOMEM;

	return __sync_bool_compare_and_swap(entry, NULL, qp) ? 0 : EEXIST;
}

void rxf_qp_table_remove(struct rxf_qp_table *table, struct rxf_qp *qp)
{
	void **entry = rxf_qp_entry(table, qp->vqp.qp.qp_num, false);

	/* The entry is another QP's if this one was refused */
	if (entry)
		__sync_bool_compare_and_swap(entry, qp, NULL);
}

static void rxf_free_children(struct rxf_qp_table *node, int shift)
{
	size_t i;

	for (i = 0; node && shift && i <= UINT8_MAX; i++) {
		rxf_free_children(node->entries[i], shift - 8);
		free(node->entries[i]);
	}
}

void rxf_qp_table_destroy(struct rxf_qp_table *table)
{
	rxf_free_children(table, RXF_TOP_SHIFT);
}
