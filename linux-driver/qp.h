/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RXF_QP_H
#define RXF_QP_H

#include "cq.h"
#include "note.h"

struct rxf_qp {
	struct ib_qp ibqp;
	struct rxf_wq sq;
	struct rxf_wq rq;
	struct rxf_cq_source sq_source;
	struct rxf_cq_source rq_source;
	u32 max_inline;
	bool user;
	bool signal_all;
	struct mutex lock;		/* modifying and querying */
	/* As last set. The device goes to SQE and ERR by itself. */
	enum ib_qp_state state;
	struct rdma_ah_attr ah_attr;
	struct work_struct fault_work;
	struct rxf_sharing sharing;
};

#define to_rxf_qp(ptr)	container_of(ptr, struct rxf_qp, ibqp)

extern const struct ib_device_ops rxf_qp_ops;

int rxf_qp_query_device(struct rxf_qp *qp, struct rxf_qp_attr *attr);
void rxf_qp_event(struct rxf_dev *dev, u32 qpn, enum ib_event_type type);
void rxf_qp_page_fault(struct rxf_dev *dev, u32 qpn);
void rxf_flush_user_qps(struct rxf_dev *dev);

#endif
