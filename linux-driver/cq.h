/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RXF_CQ_H
#define RXF_CQ_H

#include "ring.h"

struct rxf_cq {
	struct ib_cq ibcq;
	u32 handle;
	bool user;
	enum { RXF_NEVER_ARMED, RXF_ARMED, RXF_NOTIFIED } arm;	/* poll.c */
	spinlock_t lock;		/* ring and sources */
	struct rxf_ring *ring;
	struct list_head sources;
};

/* A queue of a kernel QP, as known to the CQ where it completes */
struct rxf_cq_source {
	struct list_head entry;
	struct ib_qp *ibqp;
	struct rxf_ring *ring;
};

#define to_rxf_cq(ptr)	container_of(ptr, struct rxf_cq, ibcq)

extern const struct ib_device_ops rxf_cq_ops;

void rxf_cq_event(struct rxf_dev *dev, u32 handle, enum ib_event_type type);
void rxf_cq_add_source(struct ib_cq *ibcq, struct rxf_cq_source *source,
		       struct ib_qp *ibqp, struct rxf_ring *ring);
void rxf_cq_remove_source(struct ib_cq *ibcq, struct rxf_cq_source *source);

#endif
