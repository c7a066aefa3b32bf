/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * lost-wakeup in io_uring. With LIBURING defined the ring is that library's,
 * and otherwise it is driven by syscall().
 */

#include <poll.h>
#include <sys/syscall.h>

#include "twins.h"

#ifdef LIBURING
#include <liburing.h>

static struct io_uring ring;

static void open_ring(void)
{
    OK(io_uring_queue_init(4, &ring, 0));
}

static void submit(struct io_uring_sqe sqe)
{
    *MADE(io_uring_get_sqe(&ring)) = sqe;
    EQUAL(io_uring_submit(&ring), 1);
}

static int wait_for_result(void)
{
    struct io_uring_cqe *cqe;
    int result;

    OK(io_uring_wait_cqe(&ring, &cqe));
    result = cqe->res;
    io_uring_cqe_seen(&ring, cqe);
    return result;
}
#else
#include <linux/io_uring.h>

#define WORD(offset) ((uint32_t *)(rings + params.offset))

static struct io_uring_params params;
static struct io_uring_sqe *sqes;
static uint8_t *rings;
static int ring;

static void open_ring(void)
{
    ring = syscall(SYS_io_uring_setup, 4, &params);
    rings = MADE(mmap(NULL, params.sq_off.array + 4 * sizeof(uint32_t),
                      PROT_READ | PROT_WRITE, MAP_SHARED, ring,
                      IORING_OFF_SQ_RING));
    sqes = MADE(mmap(NULL, 4 * sizeof(*sqes), PROT_READ | PROT_WRITE,
                     MAP_SHARED, ring, IORING_OFF_SQES));
}

/* The slots are used backwards, so that the ring's array matters */
static void submit(struct io_uring_sqe sqe)
{
    uint32_t tail = *WORD(sq_off.tail), slot = 3 - tail % 4;

    sqes[slot] = sqe;
    WORD(sq_off.array)[tail % 4] = slot;
    __atomic_store_n(WORD(sq_off.tail), tail + 1, __ATOMIC_RELEASE);
    EQUAL(syscall(SYS_io_uring_enter, ring, 1, 0, 0, NULL, 0), 1);
}

static int wait_for_result(void)
{
    struct io_uring_cqe *cqes = (void *)WORD(cq_off.cqes);

    OK(syscall(SYS_io_uring_enter, ring, 0, 1, IORING_ENTER_GETEVENTS, NULL,
               0));
    return cqes[(*WORD(cq_off.head))++ % params.cq_entries].res;
}
#endif

static void poll_for(int fd, unsigned flags)
{
    submit((struct io_uring_sqe) { .opcode = IORING_OP_POLL_ADD, .fd = fd,
                                   .poll32_events = POLLIN, .len = flags,
                                   .user_data = 1 });
}

static void sleep_until_timeout(void)
{
    struct __kernel_timespec limit = { .tv_nsec = 60000000 };

    submit((struct io_uring_sqe) { .opcode = IORING_OP_TIMEOUT, .len = 1,
                                   .addr = (uintptr_t)&limit });
    EQUAL(wait_for_result(), -ETIME);
}

static void complete_before_arming(End *a)
{
    POST(a, RDMA_WRITE);
    settle();
    OK(ibv_req_notify_cq(a->cq, 0));
}

/* Returns an end whose first event has come through the ring */
static End *after_an_event(unsigned flags)
{
    End *a = pair_with_channel();
    struct ibv_cq *cq;
    void *ignored;

    open_ring();
    poll_for(a->cq->channel->fd, flags);
    OK(ibv_req_notify_cq(a->cq, 0));
    POST(a, RDMA_WRITE);
    CHECK(wait_for_result() & POLLIN);
    OK(ibv_get_cq_event(a->cq->channel, &cq, &ignored));
    EXPECT(a, 0, SUCCESS);
    return a;
}

/* The right one has paused: its poll is over, and it has not asked again */
TWINS(uring_paused, "lost-wakeup")
{
    End *a = after_an_event(0);

    complete_before_arming(a);
    if (wrong) {
        poll_for(a->cq->channel->fd, 0);
    }
    sleep_until_timeout();
}

TWINS(uring_multishot, "lost-wakeup")
{
    End *a = after_an_event(IORING_POLL_ADD_MULTI);

    /* By then the poll's entry has been overwritten */
    for (int i = 0; i < 10; i++) {
        submit((struct io_uring_sqe) { .opcode = IORING_OP_NOP });
        OK(wait_for_result());
    }
    complete_before_arming(a);
    if (!wrong) {
        EXPECT(a, 0, SUCCESS);
    }
    sleep_until_timeout();
}

TWINS(uring_cancelled, "lost-wakeup")
{
    End *a = pair_with_channel();

    open_ring();
    poll_for(a->cq->channel->fd, 0);
    if (!wrong) {
        submit((struct io_uring_sqe) { .opcode = IORING_OP_POLL_REMOVE,
                                       .addr = 1 });
        EQUAL(wait_for_result() + wait_for_result(), -ECANCELED);
    }
    complete_before_arming(a);
    sleep_until_timeout();
}

/* Its ring is made by a system call that no library sees */
PART(unseen_ring)
{
    struct io_uring_params unused = { 0 };
    long result = __NR_io_uring_setup;

    __asm__ volatile("syscall" : "+a" (result) : "D" (4), "S" (&unused)
                     : "rcx", "r11", "memory");
    CHECK(result >= 0);
    OK(ibv_req_notify_cq(pair_with_channel()->cq, 0));
}
