// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * What a seeded run needs from the provider
 *
 * The device says where a thread is to be preempted, which only the guest can
 * do. And it skips the time that a thread would spend polling in vain.
 */

#include <config.h>

#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "rxe_flush.h"

static __thread uint64_t rxf_empty_polls
	__attribute__((tls_model("initial-exec")));

void rxf_seeded_preempt(struct rxf_context *ctx, enum rxf_preempt_point point)
{
	struct timespec time = {
		.tv_nsec = mmio_read32(ctx->doorbells + RXF_CONTEXT_PREEMPT(point)),
	};
	int saved = errno;

	if (point != RXF_AFTER_EMPTY_POLL)
		rxf_empty_polls = 0;
	/* Not the C library's, where the thread could be cancelled */
	if (time.tv_nsec)
		syscall(SYS_nanosleep, &time, NULL);
	errno = saved;
}

void rxf_seeded_polled(struct rxf_context *ctx, bool found)
{
	if (found)
		rxf_seeded_preempt(ctx, RXF_AFTER_POLL);
	else if (++rxf_empty_polls == 1)
		rxf_seeded_preempt(ctx, RXF_AFTER_EMPTY_POLL);
	else if (!(rxf_empty_polls % RXF_POLLS_PER_REPORT))
		mmio_write32(ctx->doorbells + RXF_CONTEXT_POLLING,
			     rxf_empty_polls == RXF_POLLS_PER_REPORT);
}

static void rxf_cq_event(struct ibv_cq *cq)
{
	rxf_preempt(cq->context, RXF_AFTER_CQ_EVENT);
}

static void rxf_async_event(struct ibv_context *context,
			    struct ibv_async_event *event)
{
	rxf_preempt(context, RXF_AFTER_ASYNC_EVENT);
}

static const struct verbs_context_ops rxf_seeded_ops = {
	.async_event = rxf_async_event,
	.cq_event = rxf_cq_event,
};

void rxf_seeded_init(struct rxf_context *ctx)
{
	ctx->seeded = ctx->doorbells &&
		      mmio_read32(ctx->doorbells + RXF_CONTEXT_SEEDED);
	if (ctx->seeded)
		verbs_set_ops(&ctx->vctx, &rxf_seeded_ops);
}
