/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Order that is not promised, and room in the queues
 */

#include "transports.h"

TWINS(proxy_unfenced_send, "What a READ fetches is forwarded by the next SEND, "
      "which has no fence.")
{
    End *a = PAIR(), *b = a->peer;

    memset(b->buf, 3, PAGE);
    RECEIVE(b, .local = b->buf + PAGE, .length = PAGE);
    POST(a, RDMA_READ, .length = PAGE, .flags = 0);
    POST(a, SEND, .length = PAGE,
         .flags = IBV_SEND_SIGNALED | (wrong ? 0 : IBV_SEND_FENCE));
    REAP(a->cq);
    REAP(b->cq);
    INTACT(is_filled(b->buf + PAGE, 3, PAGE));
}

TWINS(log_unfenced_clear, "A remote log is READ and then cleared by a WRITE "
      "with no fence, so the READ may see zeros.")
{
    End *a = PAIR();

    memset(a->peer->buf, 3, PAGE);
    POST(a, RDMA_READ, .length = PAGE, .flags = 0);
    POST(a, RDMA_WRITE, .local = memset(a->buf + PAGE, 0, PAGE), .length = PAGE,
         .flags = IBV_SEND_SIGNALED | (wrong ? 0 : IBV_SEND_FENCE));
    REAP(a->cq);
    INTACT(is_filled(a->buf, 3, PAGE));
}

TWINS(rails_notice_overtakes, "Data is written on one QP and announced at once "
      "on another.")
{
    End *data = PAIR(), *other = PAIR(), *notice = wrong ? other : data;

    for (int step = 1; step <= 8; step++) {
        RECEIVE(notice->peer, .length = 0);
        POST(data, RDMA_WRITE, .local = memset(data->buf, step, 4 * PAGE),
             .length = 4 * PAGE);
        POST(notice, SEND, .length = 0);
        REAP(notice->peer->cq);
        INTACT(is_filled(data->peer->buf, step, 4 * PAGE));
        REAP(data->cq);
        REAP(notice->cq);
    }
}

TWINS(herd_last_byte, "The last byte of a long WRITE to a region with relaxed "
      "ordering is taken to mean that all of it has landed.")
{
    enum { DATA = 4 * PAGE };
    End *a = PAIR();
    uint8_t *target = map_memory(DATA);
    struct ibv_mr *mr = region(target, DATA,
                               MR_RIGHTS | IBV_ACCESS_RELAXED_ORDERING);

    for (int step = 1; step <= 8; step++) {
        RECEIVE(a->peer, .length = 0);
        POST(a, RDMA_WRITE_WITH_IMM, .local = memset(a->buf, step, DATA),
             .length = DATA, .remote = (uintptr_t)target, .rkey = mr->rkey);
        UNTIL(__atomic_load_n(target + DATA - 1, __ATOMIC_ACQUIRE) == step);
        if (!wrong) {
            REAP(a->peer->cq);
        }
        INTACT(is_filled(target, step, DATA));
        if (wrong) {
            REAP(a->peer->cq);
        }
        REAP(a->cq);
    }
}

TWINS(reconnect_same_psn, "A QP is given to a new client with the same first "
      "PSN, while the old client's packets may be on their way.")
{
    End *old = PAIR(), *server = old->peer, *client;

    POST(old, SEND, .local = memset(old->buf, 1, MESSAGE), .length = MESSAGE);
    OK(ibv_destroy_qp(old->qp));
    if (!wrong) {
        server->options.psn = 0x400000;
    }
    client = join(new_end(OPTIONS(.psn = server->options.psn)), server);
    RECEIVE(server);
    POST(client, SEND, .local = memset(client->buf, 2, MESSAGE),
         .length = MESSAGE);
    REAP(server->cq);
    INTACT(is_filled(server->buf, 2, MESSAGE));
    REAP(client->cq);
}

TWINS(send_queue_unreaped, "The slots of a full send queue are taken to be "
      "free because the peer has the messages, with no completion polled.")
{
    End *a = PAIR(.depth = 4);
    uint32_t depth = a->cap.max_send_wr;

    for (uint32_t i = 1; i <= depth; i++) {
        POST(a, SEND, .flags = i == depth ? IBV_SEND_SIGNALED : 0);
        INTACT(!memcmp(take(a->peer), noise(), DEFAULT_LENGTH));
    }
    if (!wrong) {
        REAP(a->cq);
    }
    INTACT(!TRY_POST(a, RDMA_WRITE, .length = 0));
    REAP(a->cq);
}

TWINS(cq_too_small, "More requests are signalled than their CQ holds. The "
      "right twin signals only the last.")
{
    struct ibv_cq *cq = new_cq(2);
    int count = cq->cqe + 4;
    End *a = join(new_end(OPTIONS(.cq = cq, .depth = count)),
                  new_end(OPTIONS()));

    for (int i = 1; i <= count; i++) {
        INTACT(!TRY_POST(a, RDMA_WRITE,
                         .flags = wrong || i == count ? IBV_SEND_SIGNALED : 0));
    }
    if (wrong) {
        UNTIL(readable(context->async_fd, 0));
        return;
    }
    REAP(cq);
    RUN(a, RDMA_READ, SUCCESS, .local = a->buf + PAGE);
    INTACT(!memcmp(a->buf + PAGE, noise(), DEFAULT_LENGTH));
}
