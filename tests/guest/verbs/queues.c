/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * CQs, completion channels, SRQs and multicast
 */

#include "cases.h"

/* Makes @count completions, and knows that they are there without polling */
static void complete_receives(End *end, int first, int count)
{
    for (int id = first; id < first + count; id++) {
        RECEIVE(end, .id = id);
        RUN(end->peer, SEND, SUCCESS);
    }
}

CASE(cq_resize_keeps_entries_in_order)
{
    End *a = join(new_end(OPTIONS(.cq = new_cq(7), .depth = 31)),
                  new_end(OPTIONS()));

    complete_receives(a, 0, 5);
    for (int id = 0; id < 4; id++) {
        EXPECT(a, id, SUCCESS);
    }
    complete_receives(a, 5, 6);
    OK(ibv_resize_cq(a->cq, 200));
    CHECK(a->cq->cqe >= 200);
    complete_receives(a, 11, 20);
    EQUAL(ibv_resize_cq(a->cq, 3), EINVAL);
    OK(ibv_resize_cq(a->cq, 27));
    for (int id = 4; id < 31; id++) {
        EXPECT(a, id, SUCCESS);
    }
    CHECK(is_quiet(a->cq));
}

CASE(cq_resize_under_traffic_loses_nothing)
{
    End *a = PAIR(.depth = 63, .size = 64 * KIB);

    for (int round = 0; round < 10; round++) {
        for (int id = 0; id < 60; id++) {
            POST(a, RDMA_READ, .id = id, .length = 16 * KIB);
        }
        OK(ibv_resize_cq(a->cq, round % 2 ? 63 : 1000));
        for (int id = 0; id < 60; id++) {
            EXPECT(a, id, SUCCESS);
        }
    }
}

CASE(cq_overflow_is_fatal_to_its_qps_only)
{
    End *a = pair_with_cq(new_cq(3));

    complete_receives(a, 0, a->cq->cqe);
    NO_EVENT();
    POST(a, RDMA_WRITE);
    EVENT(CQ_ERR, a->cq);
    EVENT(QP_FATAL, a->qp);
    EQUAL(STATE(a), IBV_QPS_ERR);
    NO_EVENT();
    for (int id = 0; id < a->cq->cqe; id++) {
        EXPECT(a, id, SUCCESS);
    }
    OK(ibv_destroy_qp(a->qp));
    OK(ibv_destroy_cq(a->cq));
}

CASE(extended_cq_reports_every_field)
{
    struct ibv_cq_init_attr_ex init = { .cqe = 8,
                                        .wc_flags = IBV_WC_STANDARD_FLAGS };
    struct ibv_cq_ex *cq = MADE(ibv_create_cq_ex(context, &init));
    struct ibv_poll_cq_attr attr = { 0 };
    End *a = join(new_end(OPTIONS(.type = IBV_QPT_UD)),
                  new_end(OPTIONS(.type = IBV_QPT_UD,
                                  .cq = ibv_cq_ex_to_cq(cq))));

    EQUAL(ibv_start_poll(cq, &attr), ENOENT);
    RECEIVE(a->peer, .id = 7);
    RUN(a, SEND_WITH_IMM, SUCCESS, .imm = 99);
    UNTIL(ibv_start_poll(cq, &attr) == 0);
    EQUAL(cq->wr_id, 7);
    EQUAL(cq->status, IBV_WC_SUCCESS);
    EQUAL(ibv_wc_read_opcode(cq), IBV_WC_RECV);
    EQUAL(ibv_wc_read_byte_len(cq), GRH + DEFAULT_LENGTH);
    EQUAL(ibv_wc_read_imm_data(cq), 99);
    EQUAL(ibv_wc_read_qp_num(cq), a->peer->qp->qp_num);
    EQUAL(ibv_wc_read_src_qp(cq), a->qp->qp_num);
    EQUAL(ibv_wc_read_wc_flags(cq), IBV_WC_GRH | IBV_WC_WITH_IMM);
    ibv_end_poll(cq);
}

static bool notified(End *end, int seconds)
{
    struct ibv_cq *cq;
    void *cq_context;

    settle();
    if (!readable(end->cq->channel->fd, seconds)) {
        return false;
    }
    OK(ibv_get_cq_event(end->cq->channel, &cq, &cq_context));
    CHECK(cq == end->cq);
    ibv_ack_cq_events(cq, 1);
    return true;
}

CASE(channel_notifies_once_for_each_arming)
{
    End *a = pair_with_channel();

    complete_receives(a, 0, 1);
    EXPECT(a, 0, SUCCESS);
    CHECK(!notified(a, 0));
    for (int round = 0; round < 3; round++) {
        OK(ibv_req_notify_cq(a->cq, 0));
        OK(ibv_req_notify_cq(a->cq, 0));
        CHECK(!notified(a, 0));
        complete_receives(a, 0, 2);
        CHECK(notified(a, PATIENCE));
        CHECK(!notified(a, 0));
        EXPECT(a, 0, SUCCESS);
        EXPECT(a, 1, SUCCESS);
    }
}

CASE(solicited_arming_waits_for_the_flag_or_an_error)
{
    unsigned flags = IBV_SEND_SIGNALED | IBV_SEND_SOLICITED;
    End *a = pair_with_channel();

    OK(ibv_req_notify_cq(a->cq, 1));
    complete_receives(a, 0, 1);
    POST(a, RDMA_WRITE, .flags = flags);
    CHECK(!notified(a, 0));
    RECEIVE(a);
    RUN(a->peer, SEND, SUCCESS, .flags = flags, .length = 3000);
    CHECK(notified(a, PATIENCE));

    OK(ibv_req_notify_cq(a->cq, 1));
    RECEIVE(a);
    RUN(a->peer, RDMA_WRITE_WITH_IMM, SUCCESS, .flags = flags);
    CHECK(notified(a, PATIENCE));

    OK(ibv_req_notify_cq(a->cq, 1));
    POST(a, SEND, .lkey = BAD_KEY);
    CHECK(notified(a, PATIENCE));
}

CASE(channel_wakes_for_a_receive_posted_in_error)
{
    End *a = pair_with_channel();

    OK(set_state(a, IBV_QPS_ERR));
    OK(ibv_req_notify_cq(a->cq, 0));
    CHECK(!notified(a, 0));
    RECEIVE(a);
    CHECK(notified(a, PATIENCE));
    EXPECT(a, 0, WR_FLUSH_ERR);
}

CASE(arming_survives_a_resize)
{
    End *a = pair_with_channel();

    OK(ibv_req_notify_cq(a->cq, 0));
    OK(ibv_resize_cq(a->cq, 500));
    complete_receives(a, 0, 1);
    CHECK(notified(a, PATIENCE));
}

CASE(objects_in_use_cannot_be_destroyed)
{
    End *a = new_end(OPTIONS(.srq = new_srq(7, 1)));

    EQUAL(ibv_destroy_cq(a->cq), EBUSY);
    EQUAL(ibv_destroy_srq(a->options.srq), EBUSY);
    EQUAL(ibv_dealloc_pd(pd), EBUSY);
    OK(ibv_destroy_qp(a->qp));
    OK(ibv_destroy_cq(a->cq));
    OK(ibv_destroy_srq(a->options.srq));
    OK(ibv_dereg_mr(a->mr));
    OK(ibv_dealloc_pd(pd));
}

/* Returns the end that is on the SRQ */
static End *pair_on(struct ibv_srq *srq, enum ibv_qp_type type)
{
    return join(new_end(OPTIONS(.type = type)),
                new_end(OPTIONS(.type = type, .srq = srq)))->peer;
}

static void deliver(End *end, uint64_t id)
{
    RUN(end->peer, SEND, SUCCESS);
    EXPECT(end, id, SUCCESS);
}

static struct ibv_srq_attr query_srq(struct ibv_srq *srq)
{
    struct ibv_srq_attr attr;

    OK(ibv_query_srq(srq, &attr));
    return attr;
}

CASE(srq_serves_every_transport_in_order)
{
    struct ibv_srq *srq = new_srq(7, 1);
    End *ends[] = { pair_on(srq, IBV_QPT_RC), pair_on(srq, IBV_QPT_UC),
                    pair_on(srq, IBV_QPT_UD) };

    for (int id = 0; id < 21; id++) {
        RECEIVE(ends[0], .id = id);
        deliver(ends[id % 3], id);
    }
    SAME(ends[0]->buf + GRH, noise(), DEFAULT_LENGTH);
}

CASE(srq_limit_fires_once_below_the_limit)
{
    struct ibv_srq *srq = new_srq(7, 1);
    End *b = pair_on(srq, IBV_QPT_RC);

    for (int round = 0; round < 2; round++) {
        for (int id = 0; id < 5; id++) {
            RECEIVE(b, .id = id);
        }
        OK(ibv_modify_srq(srq, &(struct ibv_srq_attr) { .srq_limit = 3 },
                          IBV_SRQ_LIMIT));
        deliver(b, 0);
        deliver(b, 1);
        NO_EVENT();
        EQUAL(query_srq(srq).srq_limit, 3);
        deliver(b, 2);
        EVENT(SRQ_LIMIT_REACHED, srq);
        EQUAL(query_srq(srq).srq_limit, 0);
        deliver(b, 3);
        deliver(b, 4);
        NO_EVENT();
    }
    EQUAL(ibv_modify_srq(srq, &(struct ibv_srq_attr) { .srq_limit = 8 },
                         IBV_SRQ_LIMIT), EINVAL);
}

static int resize_srq(struct ibv_srq *srq, uint32_t depth)
{
    return ibv_modify_srq(srq, &(struct ibv_srq_attr) { .max_wr = depth },
                          IBV_SRQ_MAX_WR);
}

CASE(srq_resize_keeps_receives_in_order)
{
    struct ibv_srq *srq = new_srq(7, 1);
    End *b = pair_on(srq, IBV_QPT_RC);

    for (int id = 0; id < 12; id++) {
        RECEIVE(b, .id = id);
        if (id < 5) {
            deliver(b, id);
        }
    }
    EQUAL(TRY_RECEIVE(b), ENOMEM);
    OK(resize_srq(srq, 100));
    CHECK(query_srq(srq).max_wr >= 100);
    for (int id = 12; id < 30; id++) {
        RECEIVE(b, .id = id);
    }
    EQUAL(resize_srq(srq, 7), EINVAL);
    OK(resize_srq(srq, 25));
    for (int id = 5; id < 30; id++) {
        deliver(b, id);
    }
}

CASE(srq_outlives_a_qp_in_error)
{
    struct ibv_srq *srq = new_srq(7, 1);
    End *failed = pair_on(srq, IBV_QPT_RC), *other = pair_on(srq, IBV_QPT_RC);

    RECEIVE(other, .id = 1);
    RECEIVE(other, .id = 2);
    OK(set_state(failed, IBV_QPS_ERR));
    EVENT(QP_LAST_WQE_REACHED, failed->qp);
    OK(set_state(failed, IBV_QPS_ERR));
    NO_EVENT();
    CHECK(is_quiet(failed->cq));
    deliver(other, 1);

    join(failed->peer, failed);
    deliver(failed, 2);
    OK(set_state(failed, IBV_QPS_ERR));
    EVENT(QP_LAST_WQE_REACHED, failed->qp);
}

static const union ibv_gid ipv4_group = {
    .raw = { [10] = 0xff, 0xff, 239, 1, 2, 3 }
};

static End *new_member(void)
{
    End *end = new_end(OPTIONS(.type = IBV_QPT_UD));

    connect_to(end, (Address) { .gid = ipv4_group, .qpn = 0xffffff });
    OK(ibv_attach_mcast(end->qp, &ipv4_group, 0));
    RECEIVE(end);
    RECEIVE(end);
    return end;
}

CASE(multicast_reaches_each_member_once)
{
    End *sender = new_member(), *stays = new_member(), *leaves = new_member();

    OK(ibv_attach_mcast(stays->qp, &ipv4_group, 0));
    RUN(sender, SEND, SUCCESS, .length = 1);
    EQUAL(EXPECT(stays, 0, SUCCESS).byte_len, GRH + 1);
    EQUAL(EXPECT(leaves, 0, SUCCESS).src_qp, sender->qp->qp_num);
    CHECK(next_wc(HERE, sender->cq).status == IBV_WC_SUCCESS);
    OK(ibv_detach_mcast(sender->qp, &ipv4_group, 0));
    EQUAL(ibv_destroy_qp(leaves->qp), EBUSY);
    OK(ibv_detach_mcast(leaves->qp, &ipv4_group, 0));
    EQUAL(ibv_detach_mcast(leaves->qp, &ipv4_group, 0), EINVAL);
    RUN(sender, SEND, SUCCESS, .length = 2);
    EQUAL(EXPECT(stays, 0, SUCCESS).byte_len, GRH + 2);
    CHECK(is_quiet(leaves->cq) && is_quiet(sender->cq));
    EQUAL(ibv_attach_mcast(PAIR()->qp, &ipv4_group, 0), EINVAL);
}

PART(multicast_member)
{
    End *end = new_member();

    puts("ready");
    EQUAL(EXPECT(end, 0, SUCCESS).byte_len, GRH + 1000);
    SAME(end->buf + GRH, noise(), 1000);
}

PART(multicast_sender)
{
    End *end = new_member();

    OK(ibv_detach_mcast(end->qp, &ipv4_group, 0));
    memcpy(end->buf, noise(), 1000);
    RUN(end, SEND, SUCCESS, .length = 1000);
}
