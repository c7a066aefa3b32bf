// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Polling threads that share a CPU
 *
 * Such a thread would poll for the rest of its time slice, for an answer from
 * one that cannot run. Yielding mends that. But beside a thread that computes,
 * each yield would cost the poller a whole slice, and a poller that is alone
 * should make no system call. So a thread that has spun for a while signs its
 * CPU's word, in a page that all contexts share, and yields only if it finds
 * that another spinning thread has signed there since it last did.
 */

#include <config.h>

#include <sched.h>
#include <sys/resource.h>

#include "rxe_flush.h"

/* More empty polls than an answer from another node usually takes */
#define RXF_SPIN_POLLS		256U
/*
 * A thread may be computing between its polls. So each yield that brings no
 * completion doubles the polls before the next, this many times at most.
 */
#define RXF_MAX_DOUBLINGS	4
/* The scheduler runs the same thread again, until it has had its share */
#define RXF_MAX_TRIES		255
/* The other thread may be preempted before it signs, so it gets two turns */
#define RXF_MAX_SWITCHES	2

#define RXF_WORDS_PER_CPU	8	/* a cache line */
#define RXF_PID_SHIFT		42	/* a process id has up to 22 bits */

/* With any other model, a thread's first use could allocate memory */
static __thread struct {
	uint32_t empty_polls;
	uint8_t doublings;
	uint8_t tries_left;
	uint8_t switches_left;
	bool has_signed;
} rxf_thread __attribute__((tls_model("initial-exec")));

void rxf_thread_progressed(void)
{
	rxf_thread.empty_polls = 0;
	rxf_thread.doublings = 0;
}

static bool rxf_sign_and_see_another(struct rxf_context *ctx)
{
	uint64_t me = (uintptr_t)&rxf_thread ^
		      (uint64_t)ctx->pid << RXF_PID_SHIFT;
	size_t words = ctx->info.pollers.size / sizeof(*ctx->pollers);
	size_t word = (size_t)sched_getcpu() * RXF_WORDS_PER_CPU % words;
	uint64_t last = __atomic_exchange_n(&ctx->pollers[word], me,
					    __ATOMIC_RELAXED);
	bool had_signed = rxf_thread.has_signed;

	rxf_thread.has_signed = true;
	return had_signed && last && last != me;
}

/* Returns whether another thread ran */
static bool rxf_yield(void)
{
	struct rusage before = {}, after = {};

	getrusage(RUSAGE_THREAD, &before);
	sched_yield();
	getrusage(RUSAGE_THREAD, &after);
	return after.ru_nivcsw != before.ru_nivcsw;
}

void rxf_thread_found_nothing(struct rxf_context *ctx)
{
	if (++rxf_thread.empty_polls < RXF_SPIN_POLLS << rxf_thread.doublings)
		return;

	rxf_thread.empty_polls = 0;
	if (rxf_sign_and_see_another(ctx)) {
		rxf_thread.tries_left = RXF_MAX_TRIES;
		rxf_thread.switches_left = RXF_MAX_SWITCHES;
	}
	if (!rxf_thread.tries_left || !rxf_thread.switches_left)
		return;

	rxf_thread.tries_left--;
	if (rxf_yield()) {
		rxf_thread.switches_left--;
		if (rxf_thread.doublings < RXF_MAX_DOUBLINGS)
			rxf_thread.doublings++;
	}
}
