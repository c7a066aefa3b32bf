/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * XRC: one connection, and an SRQ chosen for each request
 */

#include <fcntl.h>
#include <stdatomic.h>

#include "cases.h"

/* An SRQ with a buffer, to post receives to. It has the target's QP. */
static End *new_receiver(struct ibv_xrcd *xrcd, struct ibv_qp *target)
{
    End *end = new_end(OPTIONS(.type = IBV_QPT_XRC_RECV, .xrcd = xrcd,
                               .pd = MADE(ibv_alloc_pd(context))));

    OK(ibv_destroy_qp(end->qp));
    end->qp = target;
    return end;
}

static struct ibv_qp *open_target(struct ibv_xrcd *xrcd, uint32_t qpn)
{
    return ibv_open_qp(context, &(struct ibv_qp_open_attr) {
        .comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD |
                     IBV_QP_OPEN_ATTR_TYPE,
        .qp_num = qpn, .xrcd = xrcd, .qp_type = IBV_QPT_XRC_RECV,
    });
}

CASE(xrc_has_every_rc_operation)
{
    End *a = XRC_PAIR(new_xrcd(-1)), *b = a->peer;
    uint64_t *word = (uint64_t *)(b->buf + 3 * PAGE);

    CHECK(device.orig_attr.device_cap_flags & IBV_DEVICE_XRC);
    RECEIVE(b, .id = 1);
    RUN(a, SEND, SUCCESS, .length = 3000);
    EQUAL(EXPECT(b, 1, SUCCESS).byte_len, 3000);
    SAME(b->buf, noise(), 3000);
    RECEIVE(b, .id = 2);
    RUN(a, RDMA_WRITE_WITH_IMM, SUCCESS, .length = 2 * PAGE, .imm = 7);
    EQUAL(EXPECT(b, 2, SUCCESS).imm_data, 7);
    RUN(a, RDMA_READ, SUCCESS, .local = a->buf + 2 * PAGE, .length = 2 * PAGE);
    SAME(a->buf + 2 * PAGE, noise(), 2 * PAGE);
    RUN(a, ATOMIC_WRITE, SUCCESS, .remote = (uintptr_t)word);
    SAME(word, noise(), 8);
    *word = 5;
    RUN(a, ATOMIC_FETCH_AND_ADD, SUCCESS, .remote = (uintptr_t)word,
        .operand = 2);
    RUN(a, ATOMIC_CMP_AND_SWP, SUCCESS, .remote = (uintptr_t)word, .operand = 7,
        .swap = 9);
    EQUAL(*(uint64_t *)a->buf, 7);
    EQUAL(*word, 9);
}

CASE(xrc_request_chooses_the_srq_its_cq_and_its_pd)
{
    struct ibv_xrcd *xrcd = new_xrcd(-1);
    End *a = XRC_PAIR(xrcd), *b = a->peer, *c = new_receiver(xrcd, b->qp);
    Address to = address_of(c);

    RECEIVE(b, .id = 1);
    RECEIVE(c, .id = 2);
    RUN(a, SEND, SUCCESS, .srqn = to.srqn);
    EXPECT(c, 2, SUCCESS);
    CHECK(is_quiet(b->cq) && is_zero(b->buf, PAGE));
    RUN(a, RDMA_WRITE, SUCCESS, .srqn = to.srqn, .rkey = to.rkey,
        .remote = to.addr, .length = PAGE);
    SAME(c->buf, noise(), PAGE);
    RUN(a, RDMA_WRITE, REM_ACCESS_ERR, .rkey = to.rkey, .remote = to.addr);
    EVENT(QP_ACCESS_ERR, b->qp);
}

CASE(xrc_reaches_no_srq_outside_its_domain)
{
    End *a = XRC_PAIR(new_xrcd(-1)), *b = a->peer;
    End *foreign = new_receiver(new_xrcd(-1), b->qp);
    Address to = address_of(foreign);

    RECEIVE(foreign);
    RUN(a, SEND, REM_INV_REQ_ERR, .srqn = to.srqn);
    join(a, b);
    RUN(a, RDMA_WRITE, REM_INV_REQ_ERR, .srqn = to.srqn, .rkey = to.rkey,
        .remote = to.addr);
    CHECK(is_quiet(foreign->cq) && is_zero(foreign->buf, PAGE));
    CHECK(!open_target(foreign->options.xrcd, b->qp->qp_num));

    join(a, b);
    OK(ibv_destroy_srq(b->options.srq));
    RUN(a, SEND, REM_INV_REQ_ERR);
}

CASE(xrc_target_outlives_the_process_that_made_it)
{
    struct { uint32_t qpn; atomic_bool made, opened; } *shared = MADE(
        mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
             0));
    int file = memfd_create("domain", 0);
    End *a = new_end(OPTIONS(.type = IBV_QPT_XRC_SEND)), *b;
    struct ibv_xrcd *xrcd = new_xrcd(file);

    if (!fork()) {
        use_context(ibv_open_device(context->device));
        b = new_end(OPTIONS(.type = IBV_QPT_XRC_RECV, .xrcd = new_xrcd(file)));
        connect_to(b, address_of(a));
        shared->qpn = b->qp->qp_num;
        shared->made = true;
        UNTIL(shared->opened);
        _exit(0);
    }
    UNTIL(shared->made);
    b = new_receiver(xrcd, MADE(open_target(xrcd, shared->qpn)));
    shared->opened = true;
    reap();

    connect_to(a, address_of(b));
    RECEIVE(b);
    RUN(a, SEND, SUCCESS);
    EXPECT(b, 0, SUCCESS);
    OK(ibv_destroy_qp(b->qp));
    CHECK(!open_target(xrcd, shared->qpn));
}

CASE(xrc_objects_in_use_cannot_be_destroyed)
{
    struct ibv_xrcd *xrcd = new_xrcd(-1);
    End *b = XRC_PAIR(xrcd)->peer;

    EQUAL(ibv_destroy_cq(b->cq), EBUSY);
    OK(ibv_destroy_srq(b->options.srq));
    OK(ibv_destroy_cq(b->cq));
    EQUAL(ibv_close_xrcd(xrcd), EBUSY);
    OK(ibv_destroy_qp(b->qp));
    OK(ibv_close_xrcd(xrcd));
}

CASE(xrc_has_no_queue_on_the_wrong_side)
{
    End *a = XRC_PAIR(new_xrcd(-1));
    struct ibv_recv_wr *bad, wr = { 0 };

    EQUAL(ibv_post_recv(a->qp, &wr, &bad), EINVAL);
    EQUAL(ibv_post_recv(a->peer->qp, &wr, &bad), EINVAL);
    EQUAL(TRY_POST(a->peer, SEND), EINVAL);
    EQUAL(ring_by_system_call(a->peer), EINVAL);
    RUN(a, RDMA_WRITE, SUCCESS);
}

CASE(xrc_pages_on_demand)
{
    End *a;

    OK(setenv("ON_DEMAND", "1", true));
    a = XRC_PAIR(new_xrcd(-1));
    CHECK(device.xrc_odp_caps & IBV_ODP_SUPPORT_SRQ_RECV);
    RECEIVE(a->peer);
    RUN(a, SEND, SUCCESS, .length = 2 * PAGE);
    EXPECT(a->peer, 0, SUCCESS);
    RUN(a, RDMA_WRITE, SUCCESS, .local = a->buf + 2 * PAGE, .length = 2 * PAGE,
        .remote = a->remote.addr + 2 * PAGE);
    SAME(a->peer->buf, noise(), 4 * PAGE);
}
