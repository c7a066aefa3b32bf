/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What rdma-core's rxe provider gets wrong, and ours must get right
 */

#include <pthread.h>
#include <stdatomic.h>

#include "cases.h"

static struct ibv_poll_cq_attr no_attr;

static struct ibv_cq_ex *new_extended_cq(void)
{
    return MADE(ibv_create_cq_ex(context,
                                 &(struct ibv_cq_init_attr_ex) { .cqe = 7 }));
}

static void complete_receive(End *end, uint64_t id)
{
    RECEIVE(end, .id = id);
    RUN(end->peer, SEND, SUCCESS);
}

/* Batches end both at the last entry and past it, all around the ring */
CASE(extended_polling_gives_each_completion_once)
{
    struct ibv_cq_ex *cq = new_extended_cq();
    End *a = pair_with_cq(ibv_cq_ex_to_cq(cq));
    uint64_t made = 0, seen = 0;

    for (int round = 0; round < 24; round++) {
        for (int i = 0; i <= round % 5; i++) {
            complete_receive(a, made++);
        }
        OK(ibv_start_poll(cq, &no_attr));
        EQUAL(cq->wr_id, seen++);
        while (seen < made) {
            OK(ibv_next_poll(cq));
            EQUAL(cq->wr_id, seen++);
        }
        if (round % 2) {
            EQUAL(ibv_next_poll(cq), ENOENT);
        }
        ibv_end_poll(cq);
        EQUAL(ibv_start_poll(cq, &no_attr), ENOENT);
    }
}

static atomic_bool polling, polled;

static void *poll_once(void *cq)
{
    polling = true;
    EQUAL(next_wc(HERE, cq).wr_id, 2);
    polled = true;
    return NULL;
}

CASE(cq_stays_locked_until_the_end_of_a_poll)
{
    struct ibv_cq_ex *cq = new_extended_cq();
    End *a = pair_with_cq(ibv_cq_ex_to_cq(cq));
    pthread_t thread;

    complete_receive(a, 1);
    OK(ibv_start_poll(cq, &no_attr));
    EQUAL(ibv_next_poll(cq), ENOENT);
    complete_receive(a, 2);
    OK(pthread_create(&thread, NULL, poll_once, a->cq));
    UNTIL(polling);
    settle();
    CHECK(!polled);
    ibv_end_poll(cq);
    OK(pthread_join(thread, NULL));
    CHECK(is_quiet(a->cq));
}

CASE(inline_list_arrives_whole)
{
    End *a = PAIR(.inline_size = 64);
    struct ibv_data_buf list[] = { { noise(), 5 }, { noise() + 5, 40 } };
    struct ibv_qp_ex *qp = start_write(a);

    ibv_wr_set_inline_data_list(qp, 2, list);
    OK(ibv_wr_complete(qp));
    EXPECT(a, 0, SUCCESS);
    SAME(a->peer->buf, noise(), 45);
    CHECK(is_zero(a->peer->buf + 45, 64));
}

/* A struct ibv_send_wr has no place for a FLUSH's placement type */
CASE(post_send_does_atomic_write_and_refuses_flush)
{
    End *a = PAIR(.rights = REMOTE_RIGHTS | IBV_ACCESS_FLUSH_GLOBAL);

    OK(post_classic(a, REQUEST(a, .opcode = IBV_WR_ATOMIC_WRITE)));
    EXPECT(a, 0, SUCCESS);
    SAME(a->peer->buf, noise(), 8);
    EQUAL(post_classic(a, REQUEST(a, .opcode = IBV_WR_FLUSH)), EINVAL);
    RUN(a, FLUSH, SUCCESS);
}

CASE(flush_is_never_cut_to_32_bits)
{
    End *a = PAIR(.rights = REMOTE_RIGHTS | IBV_ACCESS_FLUSH_GLOBAL);
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a->qp);

    ibv_wr_start(qp);
    qp->wr_flags = IBV_SEND_SIGNALED;
    ibv_wr_flush(qp, a->remote.rkey, a->remote.addr, 4 * KIB * MIB + 8,
                 IBV_FLUSH_GLOBAL, IBV_FLUSH_RANGE);
    EQUAL(ibv_wr_complete(qp), EINVAL);
    CHECK(is_quiet(a->cq));
}

CASE(bind_with_no_region_unbinds_a_window)
{
    struct ibv_mw *mw = MADE(ibv_alloc_mw(pd, IBV_MW_TYPE_1));
    End *a = PAIR(), *b = a->peer;
    uint32_t key = post_bind(b, mw, (struct ibv_mw_bind_info) {
        b->mr, a->remote.addr, PAGE, REMOTE_RIGHTS });

    EXPECT(b, 0, SUCCESS);
    RUN(a, RDMA_WRITE, SUCCESS, .rkey = key);
    post_bind(b, mw, (struct ibv_mw_bind_info) { 0 });
    EXPECT(b, 0, SUCCESS);
    RUN(a, RDMA_WRITE, REM_ACCESS_ERR, .rkey = key);
    OK(ibv_dereg_mr(b->mr));
}

CASE(destroyed_qp_takes_its_completions_along)
{
    struct ibv_cq *cq = new_cq(15);
    End *goes = pair_with_cq(cq), *stays = pair_with_cq(cq);

    for (int id = 0; id < 4; id++) {
        complete_receive(goes, 100);
        complete_receive(stays, id);
    }
    OK(ibv_destroy_qp(goes->qp));
    for (int id = 0; id < 4; id++) {
        EXPECT(stays, id, SUCCESS);
    }
    CHECK(is_quiet(cq));
}

/* With no doorbell, the device would look only after a millisecond or more */
CASE(receive_posted_in_error_is_flushed_at_once)
{
    End *a = PAIR();
    struct ibv_wc wc;

    OK(set_state(a, IBV_QPS_ERR));
    for (int id = 0; id < 20; id++) {
        RECEIVE(a, .id = id);
        /* A command cannot overtake a doorbell that waits for the thread */
        EQUAL(STATE(a), IBV_QPS_ERR);
        EQUAL(ibv_poll_cq(a->cq, 1, &wc), 1);
        EQUAL(wc.wr_id, id);
        EQUAL(wc.status, IBV_WC_WR_FLUSH_ERR);
    }
}

/* As on a ConnectX, where only the kernel looks at it */
CASE(post_needs_no_valid_handle)
{
    End *end = PAIR();

    end->qp->handle ^= 1u << 30;
    POST(end, RDMA_WRITE, .id = 1);
    EXPECT(end, 1, SUCCESS);
    end->qp->handle ^= 1u << 30;
}

static void *destroy_qp(void *qp)
{
    OK(ibv_destroy_qp(qp));
    return NULL;
}

/* The destruction waits for an event, when the device has freed the number */
PART(shuffled_number_of_a_qp_that_is_being_destroyed)
{
    struct ibv_qp_attr drain = { .qp_state = IBV_QPS_SQD,
                                 .en_sqd_async_notify = 1 };
    End *old = PAIR(), *new;
    uint32_t number = old->qp->qp_num;
    struct ibv_async_event event;
    pthread_t thread;

    POST(old, RDMA_WRITE, .id = 1);
    settle();
    OK(ibv_modify_qp(old->qp, &drain,
                     IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
    OK(ibv_get_async_event(context, &event));
    UNTIL(counter("qps") == 5);
    OK(pthread_create(&thread, NULL, destroy_qp, old->qp));
    UNTIL(counter("qps") == 4);

    new = pair_with_cq(old->cq);
    POST(new, RDMA_WRITE, .id = 2);
    settle();
    ibv_ack_async_event(&event);
    OK(pthread_join(thread, NULL));
    EXPECT(new, 2, SUCCESS);
    CHECK(is_quiet(new->cq));
    EQUAL(new_end(OPTIONS())->qp->qp_num, number);
}
