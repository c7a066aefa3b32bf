/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Races in connections that are made by ibv_modify_qp()
 */

#include "races.h"

RACE(send_before_rtr, 2, "The passive side sends once its own QP is ready. The "
     "other may not be in RTR, and with a timeout of 0 nothing is sent again.")
{
    End *end = END(.timeout = 0);
    Address own = address_of(end), remote;

    if (!node) {
        tell(&own, sizeof(own));
    }
    hear(&remote, sizeof(remote));
    connect_to(end, remote);
    if (node) {
        tell(&own, sizeof(own));
    } else {
        receive_in_slots(end, 1);
    }
    if (!wrong) {
        barrier();
    }
    if (node) {
        struct ibv_mr *pool = new_pool();

        POST(end, SEND, .local = pool->addr, .length = MESSAGE,
             .lkey = pool->lkey);
        AWAIT(end->cq);
    } else {
        SAME(slot(end, AWAIT(end->cq).wr_id), payload(0), MESSAGE);
    }
}

static pthread_barrier_t both_can_receive;

static void bring_up(End *end)
{
    end->remote = address_of(end->peer);
    advance(end, IBV_QPS_INIT);
    receive_in_slots(end, 1);
    advance(end, IBV_QPS_RTR);
    if (!wrong) {
        advance(end, IBV_QPS_RTS);
    }
    pthread_barrier_wait(&both_can_receive);
    if (wrong) {
        advance(end, IBV_QPS_RTS);
    }
}

static void *answer_greeting(void *end)
{
    echo(end, 1);
    return NULL;
}

static void *serve_connection(void *end)
{
    pthread_t progress = spawn(answer_greeting, end);

    bring_up(end);
    finish(progress);
    return NULL;
}

RACE(reply_before_rts, 1, "Both sides meet between RTR and RTS, and a progress "
     "thread may answer the first message before its QP can send.")
{
    End *end = END();
    struct ibv_mr *pool;
    pthread_t server;

    end->peer = END();
    end->peer->peer = end;
    OK(pthread_barrier_init(&both_can_receive, NULL, 2));
    server = spawn(serve_connection, end->peer);
    bring_up(end);
    pool = new_pool();
    POST(end, SEND, .local = pool->addr, .length = MESSAGE, .lkey = pool->lkey,
         .flags = 0);
    SAME(slot(end, AWAIT(end->cq).wr_id), payload(0), MESSAGE);
    finish(server);
}

static void store_record(End *end, int number)
{
    POST(end, RDMA_WRITE, .local = (void *)payload(number), .length = MESSAGE,
         .flags = IBV_SEND_INLINE);
}

RACE(reconnect_same_psn, 2, "A QP is reset and connected again with the same "
     "PSN, so a packet of the old session can pass for the new one's first.")
{
    enum { CANCELLED, WANTED };
    End *end;

    use_rail(1);
    end = across(END());
    if (!node) {
        /* Its caller cancels it, and only a reset takes a request back */
        store_record(end, CANCELLED);
        OK(set_state(end, IBV_QPS_RESET));
    }
    if (!wrong) {
        end->options.psn = 0x1000;
    }
    across(end);
    if (node) {
        RECEIVE(end, .length = 0);
        AWAIT(end->cq);
        SAME(end->buf, payload(WANTED), MESSAGE);
    } else {
        store_record(end, WANTED);
        POST(end, SEND, .length = 0);
        AWAIT(end->cq);
    }
}
