/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Races between rdma_cm's events and a connection's first and last messages
 */

#include <netdb.h>
#include <poll.h>
#include <rdma/rdma_cma.h>

#include "races.h"

#define RECORDS 3
#define RNR_FOR_EVER 7

static struct rdma_event_channel *channel;
/* The connection, once it has been asked for */
static struct rdma_cm_id *id;

static enum rdma_cm_event_type next_event(void)
{
    struct rdma_cm_event *event;
    enum rdma_cm_event_type type;

    OK(rdma_get_cm_event(channel, &event));
    type = event->event;
    id = event->id;
    OK(rdma_ack_cm_event(event));
    return type;
}

/* Returns an end in INIT, for the client to connect or the server to accept */
static End *open_end(void)
{
    struct sockaddr *server = server_address()->ai_addr;
    End *end = MADE(calloc(1, sizeof(*end)));
    struct ibv_qp_init_attr_ex init;

    channel = MADE(rdma_create_event_channel());
    OK(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
    if (node) {
        OK(rdma_bind_addr(id, server));
        OK(rdma_listen(id, 1));
        barrier();
        EQUAL(next_event(), RDMA_CM_EVENT_CONNECT_REQUEST);
    } else {
        OK(rdma_resolve_addr(id, NULL, server, PATIENCE * 1000));
        EQUAL(next_event(), RDMA_CM_EVENT_ADDR_RESOLVED);
        OK(rdma_resolve_route(id, PATIENCE * 1000));
        EQUAL(next_event(), RDMA_CM_EVENT_ROUTE_RESOLVED);
        barrier();
    }
    use_context(id->verbs);
    end->cq = event_cq();
    end->options = *OPTIONS(.cq = end->cq, .inline_size = MESSAGE);
    end->buf = map_memory(PAGE);
    end->mr = region(end->buf, PAGE, MR_RIGHTS);
    init = qp_init_attr(&end->options);
    OK(rdma_create_qp_ex(id, &init));
    end->qp = id->qp;
    return end;
}

/* The server's count of RNR retries is the one that the client's QP gets */
static void accept_client(int rnr_retries)
{
    OK(rdma_accept(id, &(struct rdma_conn_param) {
        .rnr_retry_count = rnr_retries }));
}

/* Connects, and sends the first records of a new pool */
static void upload(End *end, int records)
{
    struct ibv_mr *pool;

    OK(rdma_connect(id, &(struct rdma_conn_param) { .retry_count = 7 }));
    EQUAL(next_event(), RDMA_CM_EVENT_ESTABLISHED);
    pool = new_pool();
    for (int i = 0; i < records; i++) {
        POST(end, SEND, .local = (uint8_t *)pool->addr + i * MESSAGE,
             .length = MESSAGE, .lkey = pool->lkey);
        AWAIT(end->cq);
    }
}

RACE(receive_after_accept, 2, "The first receive is posted after rdma_accept, "
     "on a connection with no RNR retries.")
{
    End *end = open_end();

    if (!node) {
        upload(end, 1);
        return;
    }
    if (!wrong) {
        receive_in_slots(end, 1);
    }
    accept_client(0);
    if (wrong) {
        receive_in_slots(end, 1);
    }
    EQUAL(next_event(), RDMA_CM_EVENT_ESTABLISHED);
    SAME(slot(end, AWAIT(end->cq).wr_id), payload(0), MESSAGE);
}

static bool takes_logins;

static void *handle_login(void *opaque)
{
    End *end = opaque;
    struct ibv_wc wc = AWAIT(end->cq);

    if (!__atomic_load_n(&takes_logins, __ATOMIC_SEQ_CST)) {
        FAIL("a login on a connection that is not established");
    }
    SAME(slot(end, wc.wr_id), payload(0), MESSAGE);
    return NULL;
}

RACE(login_before_established, 2, "A connection takes messages only after its "
     "ESTABLISHED event, which another thread handles.")
{
    End *end = open_end();
    pthread_t progress;

    if (!node) {
        upload(end, 1);
        return;
    }
    receive_in_slots(end, 1);
    progress = spawn(handle_login, end);
    if (!wrong) {
        __atomic_store_n(&takes_logins, true, __ATOMIC_SEQ_CST);
    }
    accept_client(RNR_FOR_EVER);
    EQUAL(next_event(), RDMA_CM_EVENT_ESTABLISHED);
    if (wrong) {
        __atomic_store_n(&takes_logins, true, __ATOMIC_SEQ_CST);
    }
    finish(progress);
}

static int records_stored;

static void store(End *end, struct ibv_wc wc)
{
    SAME(slot(end, SUCCEEDED(wc).wr_id), payload(records_stored), MESSAGE);
    records_stored++;
}

static void store_until_disconnected(End *end)
{
    struct pollfd fds[] = {
        { .fd = channel->fd, .events = POLLIN },
        { .fd = end->cq->channel->fd, .events = POLLIN },
    };
    struct ibv_wc wc;

    for (;;) {
        CHECK(poll(fds, ARRAY_SIZE(fds), -1) > 0);
        if (fds[0].revents && next_event() == RDMA_CM_EVENT_DISCONNECTED) {
            return;
        }
        if (fds[1].revents) {
            take_event(end->cq);
            OK(ibv_req_notify_cq(end->cq, 0));
            while (ibv_poll_cq(end->cq, 1, &wc)) {
                store(end, wc);
            }
        }
    }
}

/* The receive that is left over is flushed after all that had a message */
static void drain(End *end)
{
    struct ibv_wc wc;

    while ((wc = await_any(end->cq)).status != IBV_WC_WR_FLUSH_ERR) {
        store(end, wc);
    }
}

RACE(disconnect_before_data, 2, "A server closes at DISCONNECTED, as if it had "
     "by then polled all that the client had sent.")
{
    End *end = open_end();

    if (!node) {
        upload(end, RECORDS);
        /* It gets ready for its next server before it leaves this one */
        new_pool();
        OK(rdma_disconnect(id));
        EQUAL(next_event(), RDMA_CM_EVENT_DISCONNECTED);
        return;
    }
    receive_in_slots(end, RECORDS + 1);
    OK(ibv_req_notify_cq(end->cq, 0));
    accept_client(RNR_FOR_EVER);
    store_until_disconnected(end);
    OK(rdma_disconnect(id));
    if (!wrong) {
        drain(end);
    }
    rdma_destroy_qp(id);
    EQUAL(records_stored, RECORDS);
}
