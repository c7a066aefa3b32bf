/* SPDX-License-Identifier: GPL-2.0-only */
/* The RDMA device and its objects */

#ifndef RXF_VERBS_H
#define RXF_VERBS_H

#include <uapi/rdma/rdma_user_rxe.h>

#include "rxe_flush.h"

#define RXF_PORT	1

struct rxf_ib_dev {
	struct ib_device ibdev;
	struct rxf_dev *dev;
};

struct rxf_ucontext {
	struct ib_ucontext ibucontext;
};

/* The ring of a QP, CQ or SRQ. A user's is not mapped, so has no q.header. */
struct rxf_ring {
	struct rxf_queue q;
	struct rxf_dev *dev;
	struct rdma_user_mmap_entry entry;
	struct page **pages;
	dma_addr_t *dma;
	u32 num_pages;
};

static inline struct rxf_ring_header *rxf_ring_header(struct rxf_ring *ring)
{
	return page_address(ring->pages[0]);
}

struct rxf_pd {
	struct ib_pd ibpd;
	u32 number;
};

struct rxf_ah {
	struct ib_ah ibah;
	struct rdma_ah_attr attr;
	u32 handle;
};

struct rxf_cq {
	struct ib_cq ibcq;
	u32 handle;
	bool user;
	bool armed;
	spinlock_t lock;		/* ring and work_queues */
	struct rxf_ring *ring;
	struct list_head work_queues;	/* of kernel QPs that complete here */
};

/* A send queue, a receive queue or the queue of an SRQ */
struct rxf_wq {
	spinlock_t lock;		/* kernel posts, and resizing */
	u32 max_wr;
	u32 max_sge;
	struct rxf_ring *ring;		/* NULL if an SRQ takes its place */
	struct ib_qp *ibqp;
	struct list_head cq_entry;
};

struct rxf_srq {
	struct ib_srq ibsrq;
	u32 handle;
	struct rxf_wq wq;
};

struct rxf_qp {
	struct ib_qp ibqp;
	struct rxf_wq sq;
	struct rxf_wq rq;
	u32 max_inline;
	bool user;
	bool signal_all;
	struct mutex lock;		/* modifying and querying */
	/* As last set. The device goes to SQE and ERR by itself. */
	enum ib_qp_state state;
	struct rdma_ah_attr ah_attr;
};

struct rxf_mr {
	struct ib_mr ibmr;
	struct ib_umem *umem;

	/* Fast registration */
	__le64 *pages;
	dma_addr_t pages_dma;
	u32 max_pages;
	u32 num_pages;
	u32 offset;
};

struct rxf_mw {
	struct ib_mw ibmw;
};

static inline struct rxf_dev *to_rxf_dev(struct ib_device *ibdev)
{
	return container_of(ibdev, struct rxf_ib_dev, ibdev)->dev;
}

static inline struct rxf_pd *to_rxf_pd(struct ib_pd *ibpd)
{
	return container_of(ibpd, struct rxf_pd, ibpd);
}

static inline struct rxf_ah *to_rxf_ah(struct ib_ah *ibah)
{
	return container_of(ibah, struct rxf_ah, ibah);
}

static inline struct rxf_cq *to_rxf_cq(struct ib_cq *ibcq)
{
	return container_of(ibcq, struct rxf_cq, ibcq);
}

static inline struct rxf_srq *to_rxf_srq(struct ib_srq *ibsrq)
{
	return container_of(ibsrq, struct rxf_srq, ibsrq);
}

static inline struct rxf_qp *to_rxf_qp(struct ib_qp *ibqp)
{
	return container_of(ibqp, struct rxf_qp, ibqp);
}

static inline struct rxf_mr *to_rxf_mr(struct ib_mr *ibmr)
{
	return container_of(ibmr, struct rxf_mr, ibmr);
}

static inline __le32 rxf_pd_number(struct ib_pd *ibpd)
{
	return cpu_to_le32(to_rxf_pd(ibpd)->number);
}

static inline u8 rxf_create_flags(struct ib_udata *udata)
{
	return udata ? 0 : RXF_CMD_PRIVILEGED;
}

/* Gives the provider, if there is one, all of a response */
static inline int rxf_respond(struct ib_udata *udata, void *resp, size_t size)
{
	if (!udata)
		return 0;
	if (udata->outlen < size)
		return -EINVAL;
	return ib_copy_to_udata(udata, resp, size);
}

/* ring.c */
struct rxf_ring *rxf_ring_create(struct rxf_dev *dev, u32 entries,
				 size_t entry_size, struct ib_udata *udata,
				 struct mminfo *info);
void rxf_ring_destroy(struct rxf_ring *ring);
int rxf_ring_exec(struct rxf_ring *ring, struct rxf_ring *second,
		  struct rxf_command *cmd);
int rxf_ring_replace(struct rxf_ring **slot, spinlock_t *lock,
		     struct rxf_ring *ring, struct rxf_command *cmd);
int rxf_wq_init(struct rxf_dev *dev, struct rxf_wq *wq, u32 max_wr,
		size_t header_size, size_t payload_size,
		struct ib_udata *udata, struct mminfo *info);
int rxf_mmap(struct ib_ucontext *context, struct vm_area_struct *vma);
void rxf_mmap_free(struct rdma_user_mmap_entry *entry);

/* ah.c */
int rxf_resolve_dmac(struct rdma_ah_attr *attr);
int rxf_fill_av(struct rxf_av *av, const struct rdma_ah_attr *attr, u32 qpn,
		u32 dest_qpn);
void rxf_save_ah_attr(struct rdma_ah_attr *to, const struct rdma_ah_attr *from);

/* cq.c */
void rxf_cq_add_wq(struct ib_cq *ibcq, struct rxf_wq *wq);
void rxf_cq_remove_wq(struct ib_cq *ibcq, struct rxf_wq *wq);
void rxf_cq_notify(struct rxf_cq *cq);

/* qp.c */
int rxf_qp_query_device(struct rxf_qp *qp, struct rxf_qp_attr *attr);
void rxf_flush_user_qps(struct rxf_dev *dev);

/* event.c */
void rxf_qp_event(struct rxf_dev *dev, u32 qpn, enum ib_event_type type);

extern const struct ib_device_ops rxf_ah_ops;
extern const struct ib_device_ops rxf_cq_ops;
extern const struct ib_device_ops rxf_gid_ops;
extern const struct ib_device_ops rxf_mr_ops;
extern const struct ib_device_ops rxf_post_ops;
extern const struct ib_device_ops rxf_qp_ops;
extern const struct ib_device_ops rxf_srq_ops;
extern const struct ib_device_ops rxf_stats_ops;

#endif
