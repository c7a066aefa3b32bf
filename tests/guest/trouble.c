/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What a program sees of faults and of losing its device. Each part waits in
 * hand_over() for the host to cause the trouble.
 */

#include "verbs/cases.h"

#define PENDING 12

static End *pmem_pair(void)
{
    End *a = PAIR(.rights = REMOTE_RIGHTS | FLUSH_RIGHTS);
    uint8_t *pmem = map_file(DAX, 0, HUGE_PAGE);

    a->peer->buf = pmem;
    a->remote.addr = (uintptr_t)pmem;
    a->remote.rkey = region(pmem, HUGE_PAGE, MR_RIGHTS | FLUSH_RIGHTS)->rkey;
    return a;
}

static void post_commit(End *a, uint64_t id)
{
    POST(a, RDMA_WRITE, .length = PAGE, .flags = 0);
    POST(a, FLUSH, .id = id, .length = PAGE, .placement = IBV_FLUSH_PERSISTENT);
}

static void expect_flushed(End *end, int first)
{
    for (int id = first; id < PENDING; id++) {
        EXPECT(end, id, WR_FLUSH_ERR);
    }
    EQUAL(STATE(end), IBV_QPS_ERR);
}

PART(retries_run_out)
{
    End *a = PAIR(.timeout = 14);

    hand_over();
    for (int id = 0; id < PENDING; id++) {
        POST(a, RDMA_WRITE, .id = id);
    }
    EXPECT(a, 0, RETRY_EXC_ERR);
    expect_flushed(a, 1);
    CHECK(is_zero(a->peer->buf, PAGE));
    hand_over();
}

/* The counter behind each commit shows whether anything ran twice */
PART(three_commits)
{
    End *a = pmem_pair();
    uint64_t *count = (uint64_t *)(a->peer->buf + PAGE);

    *count = 0;
    hand_over();
    for (int id = 0; id < 3; id++) {
        post_commit(a, id);
        POST(a, ATOMIC_FETCH_AND_ADD, .id = id, .local = a->buf + PAGE,
             .remote = (uintptr_t)count, .operand = 1);
        EXPECT(a, id, SUCCESS);
        EXPECT(a, id, SUCCESS);
    }
    EQUAL(*count, 3);
    SAME(a->peer->buf, noise(), PAGE);
}

/* An ATOMIC WRITE waits for a slow FLUSH on its QP, and other QPs carry on */
PART(slow_commit)
{
    End *a = pmem_pair(), *other = PAIR();
    double start;

    hand_over();
    start = now();
    post_commit(a, 1);
    POST(a, ATOMIC_WRITE, .id = 2, .remote = a->remote.addr + PAGE);
    RUN(other, RDMA_READ, SUCCESS);
    EXPECT(a, 1, SUCCESS);
    printf("took %f\n", now() - start);
    EXPECT(a, 2, SUCCESS);
}

PART(failed_commit)
{
    End *a = pmem_pair();

    memset(a->peer->buf, 0, 2 * PAGE);
    hand_over();
    post_commit(a, 1);
    POST(a, ATOMIC_WRITE, .id = 2, .remote = a->remote.addr + PAGE);
    EXPECT(a, 1, REM_OP_ERR);
    EXPECT(a, 2, WR_FLUSH_ERR);
    CHECK(is_zero(a->peer->buf + PAGE, PAGE));
}

PART(receiver_not_ready)
{
    End *patient = PAIR(), *hasty = PAIR(.rnr_retry = 0);

    RECEIVE(patient->peer, .id = 1);
    RECEIVE(patient->peer, .id = 2);
    RECEIVE(hasty->peer);
    hand_over();
    RUN(patient, SEND, SUCCESS, .length = PAGE);
    EXPECT(patient->peer, 1, SUCCESS);
    SAME(patient->peer->buf, noise(), PAGE);
    CHECK(is_quiet(patient->peer->cq));
    hand_over();
    RUN(hasty, SEND, RNR_RETRY_EXC_ERR);
}

PART(qp_fatal)
{
    End *a = PAIR(), *other = PAIR();

    for (int id = 0; id < PENDING; id++) {
        RECEIVE(a, .id = id);
    }
    printf("qp %u\n", a->qp->qp_num);
    hand_over();
    EVENT(QP_FATAL, a->qp);
    expect_flushed(a, 0);
    RUN(other, RDMA_WRITE, SUCCESS);
    join(a, a->peer);
    RUN(a, RDMA_WRITE, SUCCESS);
}

/* Leaves the second of three pages of new data unflushed */
PART(unflushed_page)
{
    End *a = pmem_pair();

    memset(a->peer->buf, 0x55, 3 * PAGE);
    RUN(a, FLUSH, SUCCESS, .length = 3 * PAGE,
        .placement = IBV_FLUSH_PERSISTENT);
    RUN(a, RDMA_WRITE, SUCCESS, .length = 3 * PAGE);
    for (int page = 0; page < 3; page += 2) {
        RUN(a, FLUSH, SUCCESS, .remote = a->remote.addr + page * PAGE,
            .length = PAGE, .placement = IBV_FLUSH_PERSISTENT);
    }
}

static void wait_for_device_fatal(void)
{
    struct ibv_async_event event;

    do {
        OK(ibv_get_async_event(context, &event));
        ibv_ack_async_event(&event);
    } while (event.event_type != IBV_EVENT_DEVICE_FATAL);
}

/* Holds every kind of object, and goes on using them when they are dead */
PART(hold_everything)
{
    static const union ibv_gid group = { .raw = { 0xff, 0x0e, [15] = 7 } };
    End *rc = pmem_pair(), *ud = PAIR(.type = IBV_QPT_UD);
    End *shared = PAIR(.srq = new_srq(15, 1));
    struct ibv_wc wc;

    OK(ibv_attach_mcast(ud->qp, &group, 0));
    post_bind(rc, MADE(ibv_alloc_mw(pd, IBV_MW_TYPE_2)),
              (struct ibv_mw_bind_info) { rc->mr, (uintptr_t)rc->buf, PAGE,
                                          IBV_ACCESS_REMOTE_WRITE });
    EXPECT(rc, 0, SUCCESS);
    RECEIVE(shared);
    /* With no receive for it, this stays in flight */
    POST(rc, SEND);
    puts("holding");
    wait_for_device_fatal();
    hand_over();

    TRY_POST(ud, SEND);
    TRY_RECEIVE(shared);
    CHECK(ibv_poll_cq(rc->cq, 1, &wc) <= 0 || wc.status != IBV_WC_SUCCESS);
    CHECK(!ibv_alloc_pd(context));
    ibv_destroy_qp(rc->qp);
    ibv_close_device(context);
}
