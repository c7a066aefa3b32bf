/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What a program sees of faults and of losing its device. Each part waits in
 * hand_over() for the host to cause the trouble.
 */

#include <signal.h>
#include <sys/prctl.h>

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

/* XRC, timestamps, moderation, a dma-buf, device memory and re-registration */
typedef struct Newer {
    End *end, *lossy;
    struct ibv_cq_ex *cq;
    uint8_t *source, *sinks;
    struct ibv_mr *dmabuf, *dm, *sink, *paged;
    uint64_t rounds, time;
} Newer;

static Newer new_newer(void)
{
    Newer n = { .cq = new_timestamp_cq(15), .sinks = map_memory(4 * PAGE) };
    int fd = new_dmabuf(2 * PAGE, &n.source);
    struct ibv_td *td = MADE(ibv_alloc_td(context,
                                          &(struct ibv_td_init_attr) { 0 }));
    struct ibv_pd *parent = MADE(ibv_alloc_parent_domain(context,
        &(struct ibv_parent_domain_init_attr) { .pd = pd, .td = td }));

    n.end = XRC_PAIR(new_xrcd(-1), .cq = ibv_cq_ex_to_cq(n.cq), .timeout = 12);
    n.lossy = join(new_end(OPTIONS(.pd = parent, .timeout = 12)),
                   new_end(OPTIONS(.cq = new_lossy_cq(1))));
    OK(ibv_modify_cq(n.end->cq, &(struct ibv_modify_cq_attr) {
        IBV_CQ_ATTR_MODERATE, { 3, 100 } }));
    n.dmabuf = MADE(ibv_reg_dmabuf_mr(pd, 0, 2 * PAGE, 0, fd, 0));
    n.dm = MADE(ibv_reg_dm_mr(pd, new_dm(2 * PAGE), 0, 2 * PAGE,
                              MR_RIGHTS | IBV_ACCESS_ZERO_BASED));
    n.sink = region(n.sinks, PAGE, MR_RIGHTS);
    n.paged = region(map_memory(PAGE), PAGE, MR_RIGHTS | IBV_ACCESS_ON_DEMAND);
    return n;
}

/* A thread domain sends to a prefetched page, and its CQ is never polled */
static void overrun(Newer *n)
{
    struct ibv_sge page = { (uintptr_t)n->paged->addr, PAGE, n->paged->lkey };
    End *a = n->lossy;

    OK(madvise(n->paged->addr, PAGE, MADV_DONTNEED));
    OK(ibv_advise_mr(pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
                     IBV_ADVISE_MR_FLAG_FLUSH, &page, 1));
    RECEIVE(a->peer, .sgl = &page, .num_sge = 1);
    RUN(a, SEND, SUCCESS, .length = PAGE);
    SAME(n->paged->addr, a->buf, PAGE);
    EQUAL(STATE(a->peer), IBV_QPS_RTS);
}

/* New data goes from the dma-buf to device memory, and on to a moved region */
static void use_newer(Newer *n)
{
    uint8_t *sink = n->sinks + n->rounds % 2 * 2 * PAGE;
    End *a = n->end;

    memcpy(n->source, noise() + n->rounds % PAGE, 2 * PAGE);
    OK(ibv_rereg_mr(n->sink, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, sink,
                    2 * PAGE, 0));
    RECEIVE(a->peer, .id = n->rounds);
    POST(a, RDMA_WRITE_WITH_IMM, .lkey = n->dmabuf->lkey, .local = NULL,
         .rkey = n->dm->rkey, .remote = 0, .length = 2 * PAGE);
    POST(a, RDMA_READ, .lkey = n->sink->lkey, .local = sink,
         .rkey = n->dm->rkey, .remote = 0, .length = 2 * PAGE);
    POST(a, ATOMIC_FETCH_AND_ADD, .operand = 1);
    for (int i = 0; i < 3; i++) {
        uint64_t time = next_timestamp(n->cq);

        CHECK(n->time <= time && time <= device_clock());
        n->time = time;
    }
    EXPECT(a->peer, n->rounds, SUCCESS);
    SAME(sink, n->source, 2 * PAGE);
    EQUAL(*(uint64_t *)a->buf, n->rounds++);
    overrun(n);
    overrun(n);
}

/* It does not wait for the host, but works on until each line comes */
PART(newer_verbs)
{
    Newer n;

    import_context();
    n = new_newer();
    for (int step = 0; step < 3; step++) {
        use_newer(&n);
        printf("step %d\n", step);
        while (!readable(STDIN_FILENO, 0)) {
            use_newer(&n);
        }
        EQUAL(getchar(), '\n');
    }
    use_newer(&n);
}

static void wait_for_device_fatal(void)
{
    struct ibv_async_event event;

    do {
        OK(ibv_get_async_event(context, &event));
        ibv_ack_async_event(&event);
    } while (event.event_type != IBV_EVENT_DEVICE_FATAL);
}

/* A child inherits the page of doorbells, and ends when it has lost it */
static void fork_clock_watcher(void)
{
    if (!fork()) {
        OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
        while (device_clock()) {
            usleep(100000);
        }
        _exit(0);
    }
}

/* Holds every kind of object, and goes on using them when they are dead */
PART(hold_everything)
{
    static const union ibv_gid group = { .raw = { 0xff, 0x0e, [15] = 7 } };
    End *rc = pmem_pair(), *ud = PAIR(.type = IBV_QPT_UD);
    End *shared = PAIR(.srq = new_srq(15, 1));
    Newer newer = new_newer();
    struct ibv_wc wc;

    use_newer(&newer);
    OK(ibv_attach_mcast(ud->qp, &group, 0));
    post_bind(rc, MADE(ibv_alloc_mw(pd, IBV_MW_TYPE_2)),
              (struct ibv_mw_bind_info) { rc->mr, (uintptr_t)rc->buf, PAGE,
                                          IBV_ACCESS_REMOTE_WRITE });
    EXPECT(rc, 0, SUCCESS);
    RECEIVE(shared);
    /* With no receive for it, this stays in flight */
    POST(rc, SEND);
    fork_clock_watcher();
    puts("holding");
    wait_for_device_fatal();
    hand_over();

    /* The old doorbells and clock must not lead to the new device */
    reap();
    EQUAL(device_clock(), 0);
    ibv_req_notify_cq(rc->cq, 0);
    TRY_POST(newer.end, SEND);
    TRY_POST(ud, SEND);
    TRY_RECEIVE(shared);
    CHECK(ibv_poll_cq(rc->cq, 1, &wc) <= 0 || wc.status != IBV_WC_SUCCESS);
    CHECK(!ibv_alloc_pd(context));
    ibv_destroy_qp(rc->qp);
    ibv_close_device(context);
}
