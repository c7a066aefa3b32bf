/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * QP states, and the events of QPs and of the port
 */

#include "cases.h"

static int drain(End *end)
{
    struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD,
                                .en_sqd_async_notify = 1 };

    return ibv_modify_qp(end->qp, &attr,
                         IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY);
}

static void bring_to(End *end, int state)
{
    for (int next = IBV_QPS_RESET; next <= MIN(state, IBV_QPS_RTS); next++) {
        advance(end, next);
    }
    if (state > IBV_QPS_RTS) {
        OK(set_state(end, state));
    }
}

/* IBTA 10.3.1. Only the device may move a QP to SQE. */
static bool may_move(int from, int to)
{
    switch (to) {
    case IBV_QPS_INIT:
        return from == IBV_QPS_RESET || from == IBV_QPS_INIT;
    case IBV_QPS_RTR:
        return from == IBV_QPS_INIT;
    case IBV_QPS_RTS:
        return from >= IBV_QPS_RTR && from <= IBV_QPS_SQD;
    case IBV_QPS_SQD:
        return from == IBV_QPS_RTS || from == IBV_QPS_SQD;
    case IBV_QPS_ERR:
        return from != IBV_QPS_RESET;
    default:
        return to == IBV_QPS_RESET;
    }
}

static void try_transition(End *end, int from, int to)
{
    bool allowed = may_move(from, to);
    struct ibv_qp_attr attr;
    int mask = transition_attr(end, to, &attr), result;

    bring_to(end, from);
    if (to == IBV_QPS_RTS && from != IBV_QPS_RTR) {
        mask = IBV_QP_STATE;
    }
    result = ibv_modify_qp(end->qp, &attr, mask);
    if (result != (allowed ? 0 : EINVAL) ||
        (int)STATE(end) != (allowed ? to : from)) {
        FAIL("type %d from %d to %d gave %d and state %d", end->options.type,
             from, to, result, STATE(end));
    }
}

CASE(every_transition_is_allowed_or_refused)
{
    for (int type = IBV_QPT_RC; type <= IBV_QPT_UD; type++) {
        End *a = PAIR(.type = type);

        for (int from = IBV_QPS_RESET; from <= IBV_QPS_ERR; from++) {
            for (int to = IBV_QPS_RESET; to <= IBV_QPS_ERR; to++) {
                /* Linux's table, which all drivers use, differs in the last */
                if (from != IBV_QPS_SQE &&
                    !(from == IBV_QPS_RESET && to == IBV_QPS_ERR)) {
                    try_transition(a, from, to);
                }
            }
        }
    }
}

CASE(query_returns_what_was_set)
{
    End *a = PAIR(.timeout = 19, .retry = 5, .rnr_retry = 4, .rd_atomic = 8,
                  .psn = 1234, .mtu = IBV_MTU_512);
    struct ibv_qp_attr attr = query(a);

    EQUAL(attr.timeout, 19);
    EQUAL(attr.retry_cnt, 5);
    EQUAL(attr.rnr_retry, 4);
    EQUAL(attr.max_rd_atomic, 8);
    EQUAL(attr.max_dest_rd_atomic, 8);
    EQUAL(attr.sq_psn, 1234);
    EQUAL(attr.rq_psn, 1234);
    EQUAL(attr.path_mtu, IBV_MTU_512);
    EQUAL(attr.dest_qp_num, a->remote.qpn);
    EQUAL(attr.qp_access_flags, REMOTE_RIGHTS);
    EQUAL(attr.port_num, 1);
    EQUAL(attr.ah_attr.grh.sgid_index, gid_index);
    SAME(&attr.ah_attr.grh.dgid, &gid, sizeof(gid));
    SAME(&attr.cap, &a->cap, sizeof(a->cap));
}

/* The provider has put the request in the ring by the time it is refused */
CASE(send_refused_before_rts_is_never_run)
{
    End *a = PAIR();

    for (int state = IBV_QPS_RESET; state < IBV_QPS_RTS; state++) {
        advance(a, state);
        EQUAL(TRY_POST(a, RDMA_WRITE, .id = 1), EINVAL);
    }
    advance(a, IBV_QPS_RTS);
    RUN(a, RDMA_READ, SUCCESS);
    CHECK(is_zero(a->buf, 8));
}

CASE(init_keeps_receives_and_rtr_takes_messages)
{
    End *a = PAIR(), *b = a->peer;

    bring_to(b, IBV_QPS_INIT);
    RECEIVE(b, .id = 1);
    RECEIVE(b, .id = 2);
    a->options.timeout = 8;
    a->options.retry = 0;
    bring_to(a, IBV_QPS_RTS);
    RUN(a, SEND, RETRY_EXC_ERR);
    a->options = b->options;
    bring_to(a, IBV_QPS_RTS);
    advance(b, IBV_QPS_RTR);
    RUN(a, SEND, SUCCESS);
    RUN(a, SEND, SUCCESS);
    EXPECT(b, 1, SUCCESS);
    EXPECT(b, 2, SUCCESS);
}

CASE(first_packet_in_rtr_raises_comm_est)
{
    End *a = PAIR(), *b = a->peer;

    bring_to(b, IBV_QPS_RTR);
    RUN(a, RDMA_WRITE, SUCCESS);
    RUN(a, RDMA_READ, SUCCESS);
    EVENT(COMM_EST, b->qp);
    NO_EVENT();
}

CASE(reset_drops_requests_without_completions)
{
    End *a = PAIR(), *b = a->peer;

    RECEIVE(a, .id = 1);
    POST(a, SEND, .id = 2);
    POST(a, SEND, .id = 3);
    OK(set_state(a, IBV_QPS_RESET));
    CHECK(is_quiet(a->cq));
    join(a, b);
    RECEIVE(a, .id = 4);
    RUN(b, SEND, SUCCESS);
    EXPECT(a, 4, SUCCESS);
    RUN(a, RDMA_WRITE, SUCCESS);
}

CASE(sqd_finishes_what_was_started_and_holds_the_rest)
{
    End *a = PAIR(), *b = a->peer;

    POST(a, SEND, .id = 1, .length = 0);
    settle();
    OK(drain(a));
    POST(a, RDMA_WRITE, .id = 2);
    NO_EVENT();
    EQUAL(query(a).sq_draining, 1);
    RECEIVE(b);
    EVENT(SQ_DRAINED, a->qp);
    EQUAL(query(a).sq_draining, 0);
    EXPECT(a, 1, SUCCESS);
    EXPECT(b, 0, SUCCESS);
    RUN(b, RDMA_READ, SUCCESS, .local = b->buf + 8);
    CHECK(is_quiet(a->cq) && is_zero(b->buf, 8));

    OK(ibv_modify_qp(a->qp, &(struct ibv_qp_attr) { .qp_state = IBV_QPS_SQD,
                                                    .timeout = 20 },
                     IBV_QP_STATE | IBV_QP_TIMEOUT));
    OK(set_state(a, IBV_QPS_RTS));
    EXPECT(a, 2, SUCCESS);
    EQUAL(query(a).timeout, 20);
}

CASE(sqd_raises_its_event_only_when_asked)
{
    for (int type = IBV_QPT_RC; type <= IBV_QPT_UD; type++) {
        End *a = PAIR(.type = type);

        OK(drain(a));
        EVENT(SQ_DRAINED, a->qp);
        OK(set_state(a, IBV_QPS_RTS));
        OK(set_state(a, IBV_QPS_SQD));
        NO_EVENT();
    }
}

CASE(sqe_stops_sending_only_and_can_be_left)
{
    for (int type = IBV_QPT_UC; type <= IBV_QPT_UD; type++) {
        End *a = PAIR(.type = type), *b = a->peer;

        RECEIVE(a, .id = 1);
        RECEIVE(b, .id = 2);
        RUN(a, SEND, LOC_PROT_ERR, .lkey = BAD_KEY);
        EQUAL(STATE(a), IBV_QPS_SQE);
        RUN(a, SEND, WR_FLUSH_ERR, .flags = 0);
        RUN(b, SEND, SUCCESS);
        EXPECT(a, 1, SUCCESS);
        OK(set_state(a, IBV_QPS_RTS));
        RUN(a, SEND_WITH_IMM, SUCCESS, .imm = 5);
        EQUAL(EXPECT(b, 2, SUCCESS).imm_data, 5);
    }
}

CASE(error_with_128_pending_completes_each_once)
{
    struct ibv_cq *cq = new_cq(512);
    End *ends[] = { PAIR(.depth = 128, .cq = cq),
                    PAIR(.depth = 128, .cq = cq) };

    for (int id = 0; id < 256; id++) {
        POST(ends[id / 128], SEND, .id = id, .flags = 0);
    }
    for (int id = 0; id < 256; id++) {
        if (id % 128 == 0) {
            OK(set_state(ends[id / 128], IBV_QPS_ERR));
        }
        EXPECT(ends[id / 128], id, WR_FLUSH_ERR);
    }
    CHECK(is_quiet(cq));
}

CASE(access_violation_raises_an_event_at_the_responder)
{
    End *a = PAIR();

    RUN(a, RDMA_WRITE, REM_ACCESS_ERR, .rkey = BAD_KEY);
    EVENT(QP_ACCESS_ERR, a->peer->qp);
    EQUAL(STATE(a->peer), IBV_QPS_ERR);
    NO_EVENT();
}

CASE(invalid_request_raises_an_event_at_the_responder)
{
    End *a = PAIR(.rights = IBV_ACCESS_REMOTE_WRITE);

    RUN(a, RDMA_READ, REM_INV_REQ_ERR);
    EVENT(QP_REQ_ERR, a->peer->qp);
    EQUAL(STATE(a->peer), IBV_QPS_ERR);
    NO_EVENT();
}

CASE(qp_destroyed_in_the_middle_of_a_message)
{
    for (int i = 0; i < 4; i++) {
        End *a = PAIR(.size = MIB, .timeout = 8);

        for (int id = 0; id < 15; id++) {
            OK(post_send(a, REQUEST(a, .length = MIB, .opcode = i % 2
                                    ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE)));
        }
        OK(ibv_destroy_qp(i / 2 ? a->qp : a->peer->qp));
        OK(ibv_dereg_mr(i / 2 ? a->mr : a->peer->mr));
        memset(i / 2 ? a->buf : a->peer->buf, 0, MIB);
        settle();
        CHECK(is_zero(i / 2 ? a->buf : a->peer->buf, MIB));
    }
}

static struct ibv_port_attr query_port(void)
{
    OK(ibv_query_port(context, 1, &port));
    return port;
}

static void shell(const char *command)
{
    OK(system(command));
}

PART(link_events)
{
    hand_over();
    EVENT(PORT_ERR, NULL);
    EQUAL(query_port().state, IBV_PORT_DOWN);
    hand_over();
    EVENT(PORT_ACTIVE, NULL);
    EQUAL(query_port().state, IBV_PORT_ACTIVE);
}

PART(address_raises_gid_change)
{
    shell("ip address add 192.0.2.1/32 dev $RXF_NETDEV");
    EVENT(GID_CHANGE, NULL);
    shell("ip address del 192.0.2.1/32 dev $RXF_NETDEV");
    EVENT(GID_CHANGE, NULL);
}

PART(active_mtu_follows_the_netdev)
{
    End *a = PAIR(.type = IBV_QPT_UD);

    shell("ip link set $RXF_NETDEV mtu 1500");
    EQUAL(query_port().active_mtu, IBV_MTU_1024);
    RUN(a, SEND, SUCCESS, .length = 1024);
    RUN(a, SEND, LOC_LEN_ERR, .length = 1025);
    OK(set_state(a, IBV_QPS_RTS));
    shell("ip link set $RXF_NETDEV mtu 9000");
    EQUAL(query_port().active_mtu, IBV_MTU_4096);
    RUN(a, SEND, SUCCESS, .length = 4096);
}

PART(unbinding_raises_device_fatal)
{
    struct ibv_async_event event;
    End *a = PAIR();

    POST(a, SEND);
    puts("ready");
    do {
        CHECK(readable(context->async_fd, PATIENCE));
        OK(ibv_get_async_event(context, &event));
        ibv_ack_async_event(&event);
    } while (event.event_type != IBV_EVENT_DEVICE_FATAL);
}
