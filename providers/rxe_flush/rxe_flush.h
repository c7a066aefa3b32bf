/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The provider's objects */

#ifndef RXE_FLUSH_H
#define RXE_FLUSH_H

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <infiniband/driver.h>
#include <util/mmio.h>

#include <uapi/rdma/rxe_flush-abi.h>

#include "compat.h"
#include "ring.h"

struct rxf_qp_table {
	void *entries[UINT8_MAX + 1];
};

struct rxf_context {
	struct verbs_context vctx;
	struct rxf_alloc_ucontext_resp info;
	char *doorbells;
	uint64_t *pollers;
	pid_t pid;
	bool seeded;
	struct rxf_qp_table qps;
};

struct rxf_td {
	struct ibv_td td;
	atomic_int users;
};

/* Also a parent domain, which has the handle of the PD inside it */
struct rxf_pd {
	struct ibv_pd pd;
	struct rxf_pd *inner;
	struct rxf_td *td;
	atomic_int users;		/* those that the kernel cannot count */
};

struct rxf_ah {
	struct ibv_ah ah;
	uint32_t number;
};

/* A send queue, a receive queue or an SRQ */
struct rxf_wq {
	struct rxf_lock lock;
	struct rxf_ring ring;
	uint32_t max_wr;
	uint32_t max_sge;
	/* The index of the oldest slot that is not free: polled or consumer */
	const __le32 *tail;
	__le32 polled;

	/* note.c's */
	pthread_mutex_t posting;	/* keeps a post with its notes */
	const char *stack;		/* that the device was last told */
	uint8_t repeats;
	uint32_t inspected;		/* inspect.c's index in a send queue */
};

/* From the start of a post to its end, under the send queue's lock */
struct rxf_post {
	const struct ibv_send_wr *wr;	/* NULL in the extended interface */
	struct rxf_send_wqe *wqe;	/* the request that setters fill in */
	uint32_t count;
	int err;
	bool full;			/* there was no room for wr_id */
	uint64_t wr_id;
};

struct rxf_qp {
	struct verbs_qp vqp;
	struct rxf_wq sq;
	struct rxf_wq rq;
	uint32_t max_inline;
	struct rxf_post post;
};

struct rxf_srq {
	struct verbs_srq vsrq;
	struct rxf_wq wq;
};

struct rxf_cq {
	struct verbs_cq vcq;
	struct rxf_lock lock;
	struct rxf_ring ring;
	uint32_t number;
	bool ignores_overrun;
	bool inspects;			/* for AddressSanitizer or Valgrind */
	struct ibv_pd *parent_domain;
	uint64_t wallclock_offset;
	struct rxf_cqe cqe;		/* the last one that was polled */
};

static inline struct rxf_context *to_rxf_context(struct ibv_context *context)
{
	return container_of(context, struct rxf_context, vctx.context);
}

static inline struct rxf_pd *to_rxf_pd(struct ibv_pd *pd)
{
	return container_of(pd, struct rxf_pd, pd);
}

static inline struct rxf_ah *to_rxf_ah(struct ibv_ah *ah)
{
	return container_of(ah, struct rxf_ah, ah);
}

static inline struct rxf_qp *to_rxf_qp(struct ibv_qp *qp)
{
	return container_of(qp, struct rxf_qp, vqp.qp);
}

static inline struct rxf_srq *to_rxf_srq(struct ibv_srq *srq)
{
	return container_of(srq, struct rxf_srq, vsrq.srq);
}

static inline struct rxf_cq *to_rxf_cq(struct ibv_cq *cq)
{
	return container_of(cq, struct rxf_cq, vcq.cq);
}

/* Ends a verb that could not make its object, which may be NULL */
static inline void *rxf_fail(void *object, int err)
{
	free(object);
	errno = err;
	return NULL;
}

/* Ends a verb that has tried to destroy its object */
static inline int rxf_free_unless(int err, void *object)
{
	if (!err)
		free(object);
	return err;
}

static inline bool rxf_has_cap(const struct rxf_context *ctx, uint32_t cap)
{
	return ctx->info.device_caps & cap;
}

static inline uint64_t rxf_read_clock(const struct rxf_context *ctx)
{
	return mmio_read64(ctx->doorbells + RXF_CONTEXT_CLOCK);
}

/* The slot for a request that follows @pending others, or NULL if it is full */
static inline void *rxf_wq_slot(const struct rxf_wq *wq, uint32_t pending)
{
	uint32_t used = (wq->ring.index - rxf_ring_load(wq->tail)) &
			wq->ring.mask;

	if (used + pending >= wq->max_wr)
		return NULL;
	return rxf_ring_slot(&wq->ring, wq->ring.index + pending);
}

/* Whether an injected fault refuses the next request of this queue */
static inline bool rxf_wq_fails(const struct rxf_wq *wq,
				struct ibv_context *context)
{
	const struct rxf_context *ctx = to_rxf_context(context);

	return rxf_ring_load(&wq->ring.header->may_fail) && ctx->doorbells &&
	       mmio_read32(ctx->doorbells + RXF_CONTEXT_FAIL_POST);
}

static inline void rxf_wq_push(struct rxf_wq *wq, uint32_t count)
{
	wq->ring.index += count;
	rxf_ring_publish(&wq->ring, &wq->ring.header->producer);
}

/* Like mlx5, leaves out empty SGEs, whose keys are then never checked */
static inline __le32 rxf_copy_sges(struct rxf_sge *to,
				   const struct ibv_sge *from, size_t count)
{
	uint32_t kept = 0;

	for (; count; count--, from++)
		if (from->length)
			to[kept++] = (struct rxf_sge) {
				.addr = htole64(from->addr),
				.length = htole32(from->length),
				.lkey = htole32(from->lkey),
			};
	return htole32(kept);
}

/* cq.c */
extern const struct verbs_context_ops rxf_cq_ops;
void rxf_cq_clean(struct rxf_cq *cq, uint32_t qpn);

/* dm.c */
extern const struct verbs_context_ops rxf_dm_ops;

/* domain.c */
extern const struct verbs_context_ops rxf_domain_ops;
void rxf_pd_get(struct ibv_pd *pd);
void rxf_pd_put(struct ibv_pd *pd);
bool rxf_pd_needs_locks(struct ibv_pd *pd);

/* mr.c */
extern const struct verbs_context_ops rxf_mr_ops;

/* poll.c */
extern const struct verbs_context_ops rxf_poll_ops;
void rxf_set_poll_ops(struct ibv_cq_ex *cq, uint64_t wc_flags);

/* post_recv.c */
extern const struct verbs_context_ops rxf_post_recv_ops;

/* post_send.c */
extern const struct verbs_context_ops rxf_post_send_ops;
void rxf_set_send_ops(struct ibv_qp_ex *qp, uint64_t asked);
void rxf_ring_doorbell(struct ibv_qp *qp);

/* qp.c */
extern const struct verbs_context_ops rxf_qp_ops;

/* qp_table.c */
struct rxf_qp *rxf_qp_table_find(struct rxf_qp_table *table, uint32_t qpn);
int rxf_qp_table_add(struct rxf_qp_table *table, struct rxf_qp *qp);
void rxf_qp_table_remove(struct rxf_qp_table *table, struct rxf_qp *qp);
void rxf_qp_table_destroy(struct rxf_qp_table *table);

/* rxe_flush.c */
void *rxf_map(struct ibv_context *context, const struct rxf_mmap_info *info);
int rxf_ring_map(struct rxf_ring *ring, struct ibv_context *context,
		 const struct rxf_mmap_info *info);
void rxf_ring_unmap(struct rxf_ring *ring);

/* seeded.c */
void rxf_seeded_init(struct rxf_context *ctx);
void rxf_seeded_preempt(struct rxf_context *ctx, enum rxf_preempt_point point);
void rxf_seeded_polled(struct rxf_context *ctx, bool found);

/* A seeded run may take the CPU from this thread, which must hold no lock */
static inline void rxf_preempt(struct ibv_context *context,
			       enum rxf_preempt_point point)
{
	if (unlikely(to_rxf_context(context)->seeded))
		rxf_seeded_preempt(to_rxf_context(context), point);
}

/* note.c holds a lock around a post, and so preempts outside it */
static inline void rxf_preempt_post(struct ibv_context *context,
				    enum rxf_preempt_point point)
{
	struct rxf_context *ctx = to_rxf_context(context);

	if (unlikely(ctx->seeded) && !(ctx->info.flags & RXF_CONTEXT_NOTES))
		rxf_seeded_preempt(ctx, point);
}

/* srq.c */
extern const struct verbs_context_ops rxf_srq_ops;

/* trace.c */
struct rxf_sites *rxf_trace_new_sites(struct rxf_context *ctx);
/* For a ring that has sites: under its lock, and before its index moves */
__le32 rxf_trace_send_site(struct rxf_qp *qp);
void rxf_trace_sends(struct rxf_qp *qp, uint32_t count);
void rxf_trace_receives(struct ibv_context *context, struct rxf_wq *wq,
			uint32_t doorbell, uint32_t handle, uint32_t count);
/* Returns how many completions, up to @most, the caller is now to take */
uint32_t rxf_trace_poll(struct rxf_cq *cq, uint32_t most);

/* inspect.c. For cq->cqe, under the CQ's lock, which keeps its QP alive. */
void rxf_inspect_completion(struct rxf_cq *cq);

/* note.c */
void rxf_start_notes(struct rxf_context *ctx);
void rxf_stop_notes(struct rxf_context *ctx);

/* yield.c */
void rxf_thread_progressed(void);
void rxf_thread_found_nothing(struct rxf_context *ctx);

#endif
