/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Buffers that the NIC writes to, and requests that are given up
 */

#include "transports.h"

TWINS(erpc_early_repost, "A receive buffer is posted again, and then the "
      "request in it is decoded in place.")
{
    End *a = PAIR(), *server = a->peer;

    RECEIVE(server);
    for (int i = 1; i <= 2; i++) {
        memset(a->buf, i, MESSAGE);
        RUN(a, SEND, SUCCESS, .length = MESSAGE);
        REAP(server->cq);
        if (wrong) {
            RECEIVE(server);
        }
        memfrob(server->buf, MESSAGE);
        INTACT(is_filled(server->buf, i ^ 42, MESSAGE));
        if (!wrong) {
            RECEIVE(server);
        }
    }
}

TWINS(pool_double_put, "A buffer is put in its pool twice, so two posted "
      "receives share it.")
{
    End *a = PAIR(), *b = a->peer;
    uint8_t *buffers[] = { b->buf, b->buf + (wrong ? 0 : MESSAGE) };

    for (int i = 0; i < 2; i++) {
        RECEIVE(b, .local = buffers[i], .length = MESSAGE);
    }
    for (int i = 0; i < 2; i++) {
        memset(a->buf, i + 1, MESSAGE);
        RUN(a, SEND, SUCCESS, .length = MESSAGE);
    }
    for (int i = 0; i < 2; i++) {
        REAP(b->cq);
        INTACT(is_filled(buffers[i], i + 1, MESSAGE));
    }
}

TWINS(hedged_read, "READs from two replicas, on two QPs, land in one buffer.")
{
    End *a = PAIR(), *b = PAIR();
    uint8_t *second = a->buf + (wrong ? 0 : PAGE);

    memset(a->peer->buf, 1, PAGE);
    memset(b->peer->buf, 2, PAGE);
    POST(a, RDMA_READ, .length = PAGE);
    POST(b, RDMA_READ, .length = PAGE, .local = second, .lkey = a->mr->lkey);
    REAP(a->cq);
    REAP(b->cq);
    INTACT(is_filled(a->buf, 1, PAGE) && is_filled(second, 2, PAGE));
}

/* The READ waits behind a SEND for which the peer has no receive */
static End *stuck_read(void)
{
    End *a = PAIR();

    POST(a, SEND, .local = a->buf + PAGE, .flags = 0);
    POST(a, RDMA_READ, .id = 1, .length = PAGE);
    return a;
}

TWINS(timeout_then_destroy, "A READ is given up, and its buffer is used again "
      "before the QP is destroyed.")
{
    End *a = stuck_read();

    if (wrong) {
        memset(a->buf, 5, PAGE);
    }
    OK(ibv_destroy_qp(a->qp));
    memset(a->buf, 5, PAGE);
    RECEIVE(a->peer);
    settle();
    INTACT(is_filled(a->buf, 5, PAGE));
}

TWINS(timeout_then_reset, "A READ is given up, and its buffer is used again "
      "before the QP is reset.")
{
    End *a = stuck_read();

    if (wrong) {
        memset(a->buf, 5, PAGE);
    }
    OK(set_state(a, IBV_QPS_RESET));
    memset(a->buf, 5, PAGE);
    RECEIVE(a->peer);
    settle();
    INTACT(is_filled(a->buf, 5, PAGE));
}

TWINS(timeout_then_exit, "A READ is given up without flushing the QP, its "
      "buffer is used again, and the program exits.")
{
    End *a = stuck_read();

    if (!wrong) {
        OK(set_state(a, IBV_QPS_ERR));
        UNTIL(next_wc(HERE, a->cq).wr_id == 1);
    }
    memset(a->buf, 5, PAGE);
    settle();
    INTACT(is_filled(a->buf, 5, PAGE));
}

TWINS(spdk_srq_disconnect, "A buffer that is still posted to an SRQ is taken "
      "back because a QP of that SRQ was destroyed.")
{
    struct ibv_srq *srq = new_srq(4, 1);
    End *gone = new_end(OPTIONS(.srq = srq));
    End *stays = new_end(OPTIONS(.srq = srq));
    End *client = join(new_end(OPTIONS()), stays);

    RECEIVE(gone);
    OK(ibv_destroy_qp(gone->qp));
    if (wrong) {
        memset(gone->buf, 0xdd, PAGE);
    }
    RUN(client, SEND, SUCCESS, .length = MESSAGE);
    REAP(stays->cq);
    INTACT(!memcmp(gone->buf, noise(), MESSAGE));
    memset(gone->buf, 0xdd, PAGE);
}

TWINS(lock_result_cleared, "The result of an atomic is cleared after the "
      "request was posted.")
{
    End *a = PAIR();
    uint64_t *ticket = (uint64_t *)a->buf;

    memset(a->peer->buf, 3, sizeof(*ticket));
    POST(a, SEND, .local = a->buf + PAGE, .flags = 0);
    if (!wrong) {
        *ticket = 0;
    }
    POST(a, ATOMIC_FETCH_AND_ADD, .operand = 1);
    if (wrong) {
        *ticket = 0;
    }
    RECEIVE(a->peer, .local = a->peer->buf + PAGE, .length = MESSAGE);
    REAP(a->cq);
    INTACT(is_filled(ticket, 3, sizeof(*ticket)));
}
