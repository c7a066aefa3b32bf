// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * For a device that records a trace: which thread posts or polls, and from
 * where. A note goes into the ring's header, which the queue's lock guards, and
 * a doorbell has the device read it. Only a new thread or a new stack costs
 * system calls.
 */

#include <config.h>

#include <dlfcn.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ccan/minmax.h>

#include <hw/rdma/rxe-flush-preload.h>

#include "rxe_flush.h"

#define RXF_WITNESS_FILE	"/usr/lib/rxe-flush/witness.so"
/* Below this many free sites, a new post begins the table again */
#define RXF_SPARE_SITES		64

/* The stacks that the device has been told of for one ring. Site 0 has none. */
struct rxf_sites {
	uint32_t count;
	const char *stacks[RXF_TRACE_SITES];
};

struct rxf_traced {
	struct ibv_context *context;
	struct rxf_ring *ring;
	uint32_t doorbell, handle;
};

static const struct rxf_witness *_Atomic rxf_unwinder;

static __thread struct {
	pid_t pid, tid;
	char names[2][RXF_NOTE_NAME_LEN];
} rxf_self __attribute__((tls_model("initial-exec")));

/* Loaded like this, the library stands before none of the program's calls */
static void rxf_load_unwinder(void)
{
	void *library = dlopen(RXF_WITNESS_FILE, RTLD_NOW | RTLD_LOCAL);

	if (library)
		rxf_unwinder = dlsym(library, RXF_WITNESS_NAME);
	else
		dlerror();
}

struct rxf_sites *rxf_trace_new_sites(struct rxf_context *ctx)
{
	static atomic_uint tried;

	if (!atomic_fetch_or(&tried, 1))
		rxf_load_unwinder();
	return ctx->doorbells ? calloc(1, sizeof(struct rxf_sites)) : NULL;
}

/*
 * TCG allows I/O only in the last instruction of a block, and otherwise unwinds
 * and runs that instruction again. A string instruction always ends its block.
 */
static inline void rxf_write_register(void *reg, uint32_t value)
{
#ifdef __x86_64__
	unsigned long count = 1;

	asm volatile("rep stosl" : "+D"(reg), "+c"(count) : "a"(value) : "memory");
#else
	atomic_thread_fence(memory_order_release);
	mmio_write32(reg, value);
#endif
}

static inline void rxf_give_note(const struct rxf_traced *it, uint32_t index,
				 uint32_t count)
{
	it->ring->header->note.index = htole32(index);
	it->ring->header->note.count = htole32(count);
	rxf_write_register(to_rxf_context(it->context)->doorbells + it->doorbell,
			   it->handle);
}

static void rxf_tell_stack(const struct rxf_traced *it, uint32_t site,
			   const char *stack)
{
	struct rxf_trace_note *note = &it->ring->header->note;
	size_t at, size = strlen(stack) + 1;

	for (at = 0; at < size; at += sizeof(note->text)) {
		memccpy(note->text, stack + at, 0, sizeof(note->text));
		rxf_give_note(it, site, 0);
	}
}

/* For a request that follows @pending others of its post */
static __attribute__((noinline)) __le32 rxf_site(const struct rxf_traced *it,
						 uint32_t pending)
{
	const struct rxf_witness *unwinder = rxf_unwinder;
	struct rxf_sites *sites = it->ring->sites;
	const char *stack;
	uint32_t site;

	stack = unwinder ? unwinder->stack(__builtin_frame_address(0),
					   __builtin_return_address(0)) : NULL;
	if (!stack)
		return 0;

	if (!pending && sites->count > RXF_TRACE_SITES - RXF_SPARE_SITES)
		sites->count = 0;
	for (site = sites->count; site; site--)
		if (sites->stacks[site] == stack)
			return htole32(site);
	if (sites->count == RXF_TRACE_SITES - 1)
		return 0;

	sites->stacks[++sites->count] = stack;
	rxf_tell_stack(it, sites->count, stack);
	return htole32(sites->count);
}

static void rxf_note_thread(const struct rxf_traced *it, uint32_t count)
{
	struct rxf_trace_note *note = &it->ring->header->note;
	pid_t pid = to_rxf_context(it->context)->pid;
	uint32_t at;

	/* A child that has opened a context is not the thread that forked it */
	if (rxf_self.pid != pid) {
		rxf_self.pid = pid;
		rxf_self.tid = syscall(SYS_gettid);
		memccpy(rxf_self.names[0], program_invocation_short_name, 0,
			RXF_NOTE_NAME_LEN);
		prctl(PR_GET_NAME, rxf_self.names[1]);
	}
	note->pid = htole32(pid);
	note->tid = htole32(rxf_self.tid);
	memcpy(note->names, rxf_self.names, sizeof(note->names));
	for (at = 0; at < count; at += RXF_NOTE_MAX_COUNT)
		rxf_give_note(it, it->ring->index + at,
			      min_t(uint32_t, count - at, RXF_NOTE_MAX_COUNT));
}

static struct rxf_traced rxf_traced_sq(struct rxf_qp *qp)
{
	return (struct rxf_traced) { qp->vqp.qp.context, &qp->sq.ring,
				     RXF_DB_TRACE_SQ, qp->vqp.qp.qp_num };
}

__le32 rxf_trace_send_site(struct rxf_qp *qp)
{
	struct rxf_traced sq = rxf_traced_sq(qp);

	return rxf_site(&sq, qp->post.count);
}

void rxf_trace_sends(struct rxf_qp *qp, uint32_t count)
{
	struct rxf_traced sq = rxf_traced_sq(qp);

	rxf_note_thread(&sq, count);
}

void rxf_trace_receives(struct ibv_context *context, struct rxf_wq *wq,
			uint32_t doorbell, uint32_t handle, uint32_t count)
{
	struct rxf_traced rq = { context, &wq->ring, doorbell, handle };
	__le32 site = rxf_site(&rq, 0);
	struct rxf_recv_wqe *wqe;
	uint32_t i;

	for (i = 0; i < count; i++) {
		wqe = rxf_ring_slot(&wq->ring, wq->ring.index + i);
		wqe->site = site;
	}
	rxf_note_thread(&rq, count);
}

uint32_t rxf_trace_poll(struct rxf_cq *cq, uint32_t most)
{
	struct rxf_ring *ring = &cq->ring;
	struct rxf_traced it = { cq->vcq.cq.context, ring, RXF_DB_TRACE_CQ,
				 cq->number };
	uint32_t count = (rxf_ring_load(&ring->header->producer) - ring->index) &
			 ring->mask;

	if (count > most)
		count = most;
	if (count)
		rxf_note_thread(&it, count);
	return count;
}
