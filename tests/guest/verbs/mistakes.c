/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Each rule of the sanitizer, through the real provider, witness and driver
 */

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/wait.h>

#include "twins.h"

TWINS(send_buffer, "send-buffer-changed")
{
    End *a = PAIR();

    POST(a, RDMA_WRITE, .id = 77, .length = 8 * KIB);
    UNTIL(!memcmp(a->peer->buf, a->buf, 8 * KIB));
    a->buf[5000] += wrong;
    EXPECT(a, 77, SUCCESS);
    a->buf[5000]++;
}

TWINS(not_inline, "send-buffer-changed")
{
    End *a = PAIR(.inline_size = 64);

    RECEIVE(a->peer);
    POST(a, SEND, .flags = IBV_SEND_SIGNALED | (wrong ? 0 : IBV_SEND_INLINE));
    a->buf[0]++;
    EXPECT(a, 0, SUCCESS);
}

/* It posts again before ibv_end_poll, when the entry is still in the ring */
TWINS(extended_verbs, "send-buffer-changed")
{
    struct ibv_cq_ex *cq = MADE(ibv_create_cq_ex(
        context, &(struct ibv_cq_init_attr_ex) { .cqe = 4 }));
    End *a = pair_with_cq(ibv_cq_ex_to_cq(cq));
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a->qp);

    ibv_wr_start(qp);
    qp->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_rdma_write(qp, a->remote.rkey, a->remote.addr);
    ibv_wr_set_sge(qp, a->mr->lkey, (uintptr_t)a->buf, 8);
    OK(ibv_wr_complete(qp));
    a->buf[0] += wrong;
    UNTIL(!ibv_start_poll(cq, &(struct ibv_poll_cq_attr) { 0 }));
    a->buf[0]++;
    POST(a, RDMA_WRITE);
    ibv_end_poll(cq);
    EXPECT(a, 0, SUCCESS);
}

TWINS(receive_buffer, "receive-buffer-written")
{
    End *a = PAIR(), *b = a->peer;

    b->buf[3]++;
    RECEIVE(b);
    b->buf[3] += wrong;
    RUN(a, SEND, SUCCESS);
    EXPECT(b, 0, SUCCESS);
}

TWINS(srq_buffer, "receive-buffer-written")
{
    End *b = new_end(OPTIONS(.srq = new_srq(4, 1)));
    End *a = join(new_end(OPTIONS()), b);

    RECEIVE(b, .length = 64);
    b->buf[64 - wrong]++;
    RUN(a, SEND, SUCCESS);
    EXPECT(b, 0, SUCCESS);
}

TWINS(read_buffer, "receive-buffer-written")
{
    End *a = PAIR();

    POST(a, RDMA_READ);
    a->buf[0] += wrong;
    EXPECT(a, 0, SUCCESS);
    a->buf[0]++;
}

/* The ring has room for 31, and the NIC empties it at once */
TWINS(send_queue, "queue-overflow")
{
    End *a = PAIR(.depth = 16);

    EQUAL(a->cap.max_send_wr, 16);
    for (int i = 0; i < 16; i++) {
        POST(a, RDMA_WRITE);
    }
    if (!wrong) {
        EXPECT(a, 0, SUCCESS);
    }
    EQUAL(TRY_POST(a, RDMA_WRITE), wrong ? ENOMEM : 0);
}

TWINS(receive_queue, "queue-overflow")
{
    End *b = PAIR(.depth = 3)->peer;

    for (int i = 0; i < 3 + wrong; i++) {
        EQUAL(TRY_RECEIVE(b), i < 3 ? 0 : ENOMEM);
    }
}

TWINS(small_cq, "cq-overrun")
{
    End *a = pair_with_cq(new_cq(4));

    if (!wrong) {
        OK(ibv_resize_cq(a->cq, 5));
    }
    for (int i = 0; i < 5; i++) {
        POST(a, RDMA_WRITE);
    }
    settle();
}

TWINS(deregistered, "deregistered-in-flight")
{
    End *a = PAIR();

    POST(a, RDMA_WRITE);
    if (!wrong) {
        EXPECT(a, 0, SUCCESS);
    }
    OK(ibv_dereg_mr(a->mr));
}

/* If the kernel destroys the region first, that is not the program's doing */
TWINS(closed_device, "deregistered-in-flight")
{
    End *a = PAIR();

    POST(a, SEND);
    if (wrong) {
        OK(ibv_dereg_mr(a->mr));
    }
    OK(ibv_close_device(context));
}

TWINS(orphan, "orphaned-receive")
{
    End *b = PAIR()->peer;

    RECEIVE(b);
    if (!wrong) {
        OK(ibv_destroy_qp(b->qp));
    }
    OK(ibv_dereg_mr(b->mr));
}

TWINS(remapped, "stale-key")
{
    End *a = PAIR();

    replace_memory(a->buf, a->options.size);
    if (!wrong) {
        a->mr = region(a->buf, a->options.size, MR_RIGHTS);
    }
    RUN(a, RDMA_WRITE, SUCCESS);
}

TWINS(partly_unmapped, "stale-key")
{
    End *a = PAIR();

    OK(munmap(a->peer->buf + PAGE, PAGE));
    RUN(a, RDMA_WRITE, SUCCESS, .remote = a->remote.addr + 2 * PAGE - wrong);
}

/* What malloc does to free memory, and what leaves the pages where they are */
TWINS(discarded, "stale-key")
{
    End *a = PAIR();

    OK(madvise(a->buf, PAGE, wrong ? MADV_DONTNEED : MADV_PAGEOUT));
    if (!fork()) {
        _exit(0);
    }
    CHECK(wait(NULL) > 0);
    a->buf[0]++;
    OK(mprotect(a->buf, PAGE, PROT_NONE));
    RUN(a, RDMA_WRITE, SUCCESS);
}

TWINS(shared_memory, "stale-key")
{
    End *a = PAIR();
    void *memory = MADE(mmap(NULL, PAGE, PROT_READ | PROT_WRITE,
                             MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    struct ibv_mr *mr = region(memory, PAGE, MR_RIGHTS);

    OK(madvise(memory, PAGE, wrong ? MADV_REMOVE : MADV_DONTNEED));
    RECEIVE(a, .local = memory, .length = PAGE, .lkey = mr->lkey);
}

TWINS(forwarded_read, "missing-fence")
{
    End *a = PAIR();

    POST(a, RDMA_READ);
    POST(a, RDMA_WRITE, .remote = a->remote.addr + 64,
         .flags = IBV_SEND_SIGNALED | (wrong ? 0 : IBV_SEND_FENCE));
    EXPECT(a, 0, SUCCESS);
    EXPECT(a, 0, SUCCESS);
}

/* The completion has come before the CQ is armed */
static End *armed_late(bool polls_again)
{
    End *a = pair_with_cq(cq_on(ibv_create_comp_channel(context)));

    POST(a, RDMA_WRITE);
    settle();
    OK(ibv_req_notify_cq(a->cq, 0));
    if (polls_again) {
        EXPECT(a, 0, SUCCESS);
    }
    return a;
}

static void *wait_for_event(void *channel)
{
    struct ibv_cq *cq;
    void *ignored;

    ibv_get_cq_event(channel, &cq, &ignored);
    return NULL;
}

static void ignore(int signal)
{
    (void)signal;
}

/* The time is what is being tested */
TWINS(blocked, "lost-wakeup")
{
    End *a = armed_late(!wrong);
    pthread_t thread;

    if (wrong) {
        OK(sigaction(SIGALRM, &(struct sigaction) { .sa_handler = ignore },
                     NULL));
        alarm(2);
        wait_for_event(a->cq->channel);
        return;
    }
    /* A thread that has been cancelled sleeps no more */
    a = pair_with_cq(cq_on(ibv_create_comp_channel(context)));
    OK(pthread_create(&thread, NULL, wait_for_event, a->cq->channel));
    OK(pthread_cancel(thread));
    OK(pthread_join(thread, NULL));
    POST(a, RDMA_WRITE);
    sleep(1);
}

TWINS(in_epoll, "lost-wakeup")
{
    End *a = armed_late(!wrong);
    struct epoll_event event = { .events = EPOLLIN };
    int epoll = epoll_create1(0);

    OK(epoll_ctl(epoll, EPOLL_CTL_ADD, a->cq->channel->fd, &event));
    EQUAL(epoll_wait(epoll, &event, 1, 60), 0);
}

/* Event libraries that own their descriptors are given a copy */
TWINS(duplicated, "lost-wakeup")
{
    End *a = armed_late(!wrong);
    struct pollfd copy = { dup(a->cq->channel->fd), POLLIN, 0 };

    EQUAL(poll(&copy, 1, 60), 0);
}

/* It could be sleeping by a system call of its own */
PART(never_waits)
{
    armed_late(true);
    OK(ibv_close_device(context));
}

TWINS(unflushed, "unflushed-pmem")
{
    End *a = PAIR(.rights = REMOTE_RIGHTS | FLUSH_RIGHTS);
    struct ibv_mr *mr = region(map_file(DAX, 0, HUGE_PAGE), PAGE,
                               MR_RIGHTS | FLUSH_RIGHTS);

    a->remote.addr = (uintptr_t)mr->addr;
    a->remote.rkey = mr->rkey;
    RUN(a, RDMA_WRITE, SUCCESS);
    RUN(a, FLUSH, SUCCESS,
        .placement = wrong ? IBV_FLUSH_GLOBAL : IBV_FLUSH_PERSISTENT);
}

/* What a program meets on a device with --limits portable */
PART(portable_limits)
{
    const struct ibv_device_attr *limits = &device.orig_attr;
    End *a = PAIR(.rd_atomic = 8, .size = PAGE);
    struct ibv_qp_init_attr init = {
        .send_cq = a->cq, .recv_cq = a->cq, .qp_type = IBV_QPT_RC,
    };
    const struct ibv_qp_cap most = { 4063, 4063, 6, 1, 96 };
    struct ibv_sge sgl[2] = { { (uintptr_t)a->buf, 8, a->mr->lkey } };

    EQUAL(limits->max_qp_wr, most.max_send_wr);
    EQUAL(limits->max_sge_rd, 1);
    EQUAL(limits->max_qp_rd_atom, 8);
    EQUAL(limits->atomic_cap, IBV_ATOMIC_NONE);
    EQUAL(limits->max_srq + limits->max_mw, 0);
    EQUAL(device.device_cap_flags_ex & (CAP_FLUSH | CAP_ATOMIC_WRITE), 0);
    EQUAL(port.max_msg_sz, KIB * MIB);

    for (size_t i = 0; i < sizeof(most) / sizeof(uint32_t); i++) {
        init.cap = most;
        ((uint32_t *)&init.cap)[i]++;
        REFUSED(ibv_create_qp(pd, &init), EINVAL);
    }
    init.cap = most;
    MADE(ibv_create_qp(pd, &init));
    SAME(&init.cap, &most, sizeof(most));
    init.qp_type = IBV_QPT_UC;
    REFUSED(ibv_create_qp(pd, &init), EOPNOTSUPP);
    REFUSED(ibv_create_srq(pd, &(struct ibv_srq_init_attr) {
        .attr = { 1, 1, 0 }
    }), EOPNOTSUPP);
    REFUSED(ibv_alloc_mw(pd, IBV_MW_TYPE_2), EOPNOTSUPP);
    REFUSED(ibv_create_cq(context, 1048575, NULL, NULL, 0), EINVAL);
    REFUSED(ibv_reg_mr(pd, a->buf, 8, IBV_ACCESS_FLUSH_GLOBAL), EOPNOTSUPP);

    sgl[1] = sgl[0];
    RUN(a, RDMA_WRITE, SUCCESS, .sgl = sgl, .num_sge = 2);
    RUN(a, RDMA_READ, LOC_QP_OP_ERR, .sgl = sgl, .num_sge = 2);
    a = PAIR(.rd_atomic = 8);
    EQUAL(TRY_POST(a, ATOMIC_FETCH_AND_ADD), EOPNOTSUPP);
}
