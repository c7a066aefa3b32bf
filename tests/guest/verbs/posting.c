/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What our provider decides by itself: what it refuses at the post, when a slot
 * is free, and when a poller yields
 */

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "cases.h"

static void expect_all(End *end, uint32_t count, enum ibv_wc_status status)
{
    for (uint32_t i = 0; i < count; i++) {
        expect_at(HERE, end, 0, status);
    }
}

CASE(send_slot_is_free_only_when_its_completion_is_polled)
{
    End *a = PAIR();

    for (int round = 0; round < 3; round++) {
        for (uint32_t i = 0; i < a->cap.max_send_wr; i++) {
            POST(a, RDMA_WRITE, .flags = i % 3 == 2 ? IBV_SEND_SIGNALED : 0);
        }
        settle();
        EQUAL(TRY_POST(a, RDMA_WRITE), ENOMEM);
        EXPECT(a, 0, SUCCESS);
        for (int i = 0; i < 3; i++) {
            POST(a, RDMA_WRITE);
        }
        EQUAL(TRY_POST(a, RDMA_WRITE), ENOMEM);
        expect_all(a, a->cap.max_send_wr / 3 + 2, IBV_WC_SUCCESS);
    }
}

CASE(receive_slot_is_free_only_when_its_completion_is_polled)
{
    End *a = PAIR();

    for (uint32_t i = 0; i < a->cap.max_recv_wr; i++) {
        RECEIVE(a);
        RUN(a->peer, SEND, SUCCESS);
    }
    EQUAL(TRY_RECEIVE(a), ENOMEM);
    EXPECT(a, 0, SUCCESS);
    RECEIVE(a);
    EQUAL(TRY_RECEIVE(a), ENOMEM);
}

CASE(flushed_requests_and_a_reset_free_their_slots)
{
    End *a = PAIR();

    OK(set_state(a, IBV_QPS_ERR));
    for (int round = 0; round < 3; round++) {
        for (uint32_t i = 0; i < a->cap.max_send_wr; i++) {
            POST(a, SEND, .flags = 0);
            RECEIVE(a);
        }
        expect_all(a, round < 2 ? 2 * a->cap.max_send_wr : 1,
                   IBV_WC_WR_FLUSH_ERR);
    }
    join(a, a->peer);
    CHECK(is_quiet(a->cq));
    for (uint32_t i = 0; i < a->cap.max_send_wr; i++) {
        POST(a, RDMA_WRITE);
        RECEIVE(a);
    }
    expect_all(a, a->cap.max_send_wr, IBV_WC_SUCCESS);
}

CASE(each_qp_of_a_shared_cq_gets_its_own_slots_back)
{
    struct ibv_cq *cq = new_cq(100);
    End *ends[20];

    for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
        ends[i] = PAIR(.cq = cq, .depth = 1, .size = PAGE);
        OK(ibv_destroy_qp(new_end(OPTIONS(.cq = cq, .size = PAGE))->qp));
    }
    for (int round = 0; round < 3; round++) {
        for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
            RUN(ends[i], RDMA_WRITE, SUCCESS);
        }
    }
}

CASE(qp_can_be_destroyed_in_the_middle_of_a_poll_with_no_lock)
{
    struct ibv_cq_init_attr_ex attr = {
        .cqe = 7,
        .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
        .flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED,
    };
    struct ibv_cq_ex *cq = MADE(ibv_create_cq_ex(context, &attr));
    End *a = PAIR(.cq = ibv_cq_ex_to_cq(cq));

    for (int id = 0; id < 4; id++) {
        POST(id % 2 ? a->peer : a, RDMA_WRITE, .id = id);
        settle();
    }
    OK(ibv_start_poll(cq, &(struct ibv_poll_cq_attr) {}));
    OK(ibv_destroy_qp(a->qp));
    for (int id = 1; id < 4; id += 2) {
        OK(ibv_next_poll(cq));
        EQUAL(cq->wr_id, id);
    }
    EQUAL(ibv_next_poll(cq), ENOENT);
    ibv_end_poll(cq);
}

CASE(qp_can_be_made_in_the_middle_of_a_poll)
{
    struct ibv_cq_init_attr_ex attr = { .cqe = 7 };
    struct ibv_cq_ex *cq = MADE(ibv_create_cq_ex(context, &attr));
    End *a = PAIR(.cq = ibv_cq_ex_to_cq(cq)), *b;

    alarm(PATIENCE);
    POST(a, RDMA_WRITE);
    UNTIL(!ibv_start_poll(cq, &(struct ibv_poll_cq_attr) {}));
    b = new_end(OPTIONS(.cq = a->cq, .depth = 1));
    ibv_end_poll(cq);
    join(b, b);
    RUN(b, RDMA_WRITE, SUCCESS);
    RUN(b, RDMA_WRITE, SUCCESS);
}

CASE(list_is_posted_up_to_its_bad_request)
{
    End *a = PAIR();
    struct ibv_sge sges[64] = {};
    struct ibv_send_wr *bad, list[3];
    const struct {
        struct ibv_send_wr wr;
        int error;
    } wrong[] = {
        { { .opcode = 13 }, EINVAL },
        { { .opcode = 32 }, EINVAL },
        { { .opcode = -1 }, EINVAL },
        { { .sg_list = sges, .num_sge = a->cap.max_send_sge + 1 }, ENOMEM },
        { { .sg_list = sges, .num_sge = -1 }, ENOMEM },
        { { .sg_list = &(struct ibv_sge) { (uintptr_t)a->buf,
                                           a->cap.max_inline_data + 1, 0 },
            .num_sge = 1, .send_flags = IBV_SEND_INLINE }, ENOMEM },
    };

    for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
        list[0] = list[2] = (struct ibv_send_wr) {
            .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED,
        };
        list[1] = wrong[i].wr;
        list[0].next = &list[1];
        list[1].next = &list[2];
        EQUAL(ibv_post_send(a->qp, list, &bad), wrong[i].error);
        CHECK(bad == &list[1]);
        EXPECT(a, 0, SUCCESS);
        CHECK(is_quiet(a->cq));
    }
}

CASE(batch_with_a_bad_request_posts_nothing)
{
    End *a = PAIR();
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a->qp);

    ibv_wr_start(qp);
    qp->wr_flags = IBV_SEND_SIGNALED;
    for (uint32_t i = 0; i <= a->cap.max_send_wr; i++) {
        ibv_wr_rdma_write(qp, a->remote.rkey, a->remote.addr);
        ibv_wr_set_sge(qp, a->mr->lkey, (uintptr_t)a->buf, 8);
    }
    EQUAL(ibv_wr_complete(qp), ENOMEM);
    CHECK(is_quiet(a->cq) && is_zero(a->peer->buf, 8));
    RUN(a, RDMA_WRITE, SUCCESS);
}

CASE(empty_sges_need_no_key)
{
    End *a = PAIR(.sge = 3);
    struct ibv_sge from[] = {
        { 1, 0, BAD_KEY }, { (uintptr_t)a->buf, 8, a->mr->lkey }, { 1, 0, 0 },
    }, to[] = {
        { 1, 0, BAD_KEY }, { (uintptr_t)a->peer->buf, 8, a->peer->mr->lkey },
    };

    RECEIVE(a->peer, .sgl = to, .num_sge = 2);
    RUN(a, SEND, SUCCESS, .sgl = from, .num_sge = 3);
    EQUAL(EXPECT(a->peer, 0, SUCCESS).byte_len, 8);
    SAME(a->peer->buf, a->buf, 8);
}

CASE(read_cannot_be_inline)
{
    End *a = PAIR(.inline_size = 8);

    RUN(a, RDMA_READ, LOC_QP_OP_ERR, .flags = IBV_SEND_INLINE);
}

CASE(qp_is_refused_operations_that_its_type_lacks)
{
    struct ibv_qp_init_attr_ex init =
        qp_init_attr(OPTIONS(.type = IBV_QPT_UD, .cq = new_cq(1)));

    init.send_ops_flags |= IBV_QP_EX_WITH_RDMA_WRITE;
    REFUSED(ibv_create_qp_ex(context, &init), EOPNOTSUPP);
    init.qp_type = IBV_QPT_UC;
    MADE(ibv_create_qp_ex(context, &init));
    init.send_ops_flags |= IBV_QP_EX_WITH_RDMA_READ;
    REFUSED(ibv_create_qp_ex(context, &init), EOPNOTSUPP);
}

CASE(domains_in_use_cannot_be_freed)
{
    struct ibv_td *td =
        MADE(ibv_alloc_td(context, &(struct ibv_td_init_attr) {}));
    struct ibv_pd *inner = MADE(ibv_alloc_pd(context));
    struct ibv_parent_domain_init_attr attr = { .pd = inner, .td = td };
    struct ibv_pd *parent = MADE(ibv_alloc_parent_domain(context, &attr));
    End *a = new_end(OPTIONS(.pd = parent));

    join(a, a);
    RUN(a, RDMA_WRITE, SUCCESS);
    OK(ibv_dereg_mr(a->mr));
    EQUAL(ibv_dealloc_pd(parent), EBUSY);
    OK(ibv_destroy_qp(a->qp));
    EQUAL(ibv_dealloc_pd(inner), EBUSY);
    EQUAL(ibv_dealloc_td(td), EBUSY);
    OK(ibv_dealloc_pd(parent));
    OK(ibv_dealloc_pd(inner));
    OK(ibv_dealloc_td(td));
}

#define THREADS 4
#define ADDITIONS 3000

static atomic_int completed;

static void *add_and_poll(void *opaque)
{
    End *a = opaque;
    struct ibv_wc wc;

    for (int posted = 0; completed < THREADS * ADDITIONS;) {
        if (posted < ADDITIONS) {
            posted += !TRY_POST(a, ATOMIC_FETCH_AND_ADD, .operand = 1);
        }
        if (ibv_poll_cq(a->cq, 1, &wc)) {
            OK(wc.status);
            completed++;
        }
    }
    return NULL;
}

CASE(threads_share_a_qp_and_its_cq)
{
    End *a = PAIR();
    pthread_t threads[THREADS];

    alarm(PATIENCE);
    for (int i = 0; i < THREADS; i++) {
        OK(pthread_create(&threads[i], NULL, add_and_poll, a));
    }
    for (int i = 0; i < THREADS; i++) {
        OK(pthread_join(threads[i], NULL));
    }
    EQUAL(*(uint64_t *)a->peer->buf, THREADS * ADDITIONS);
    CHECK(is_quiet(a->cq));
}

static void keep_to_one_cpu(void)
{
    cpu_set_t cpus = {};

    CPU_SET(sched_getcpu(), &cpus);
    OK(sched_setaffinity(0, sizeof(cpus), &cpus));
}

static void *compute(void *turns)
{
    for (;;) {
        atomic_fetch_add((atomic_long *)turns, 1);
    }
    return NULL;
}

CASE(poller_never_yields_to_a_thread_that_computes)
{
    struct sock_filter no_yield[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sched_yield, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = { ARRAY_SIZE(no_yield), no_yield };
    struct ibv_cq *cq = new_cq(1);
    static atomic_long turns;
    pthread_t thread;
    struct ibv_wc wc;

    keep_to_one_cpu();
    OK(pthread_create(&thread, NULL, compute, &turns));
    OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
    for (int slice = 0; slice < 20; slice++) {
        for (long seen = turns; turns == seen;) {
            OK(ibv_poll_cq(cq, 1, &wc));
        }
    }
}

#define EXCHANGES 400
/* A time slice has tens of thousands, even on an emulated CPU */
#define FEW_POLLS 5000

/* Returns how many of its waits were long */
static void *exchange(void *opaque)
{
    End *end = opaque;
    uintptr_t long_waits = 0;
    struct ibv_wc wc;

    for (int i = 0; i < EXCHANGES; i++) {
        long polls = 0;

        do {
            while (!ibv_poll_cq(end->cq, 1, &wc)) {
                polls++;
            }
            OK(wc.status);
        } while (wc.opcode != IBV_WC_RECV);
        long_waits += polls > FEW_POLLS;
        RECEIVE(end);
        POST(end, SEND);
    }
    return (void *)long_waits;
}

CASE(pollers_on_one_cpu_take_turns)
{
    End *a = PAIR();
    pthread_t thread;
    void *ours, *theirs;

    alarm(PATIENCE);
    keep_to_one_cpu();
    RECEIVE(a);
    RECEIVE(a->peer);
    POST(a->peer, SEND);
    OK(pthread_create(&thread, NULL, exchange, a->peer));
    ours = exchange(a);
    OK(pthread_join(thread, &theirs));
    CHECK((uintptr_t)ours + (uintptr_t)theirs < EXCHANGES / 2);
}
