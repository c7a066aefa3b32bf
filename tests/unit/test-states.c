/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * QP states, and the events that go with them
 */

#include "harness/pair.h"

static int modify(End *end, enum rxf_qp_state state, uint32_t mask)
{
    struct rxf_qp_attr attr = end->attr;

    attr.state = state;
    attr.mask = htole32(RXF_QP_STATE | mask);
    return drv_modify_qp(end->qp, attr);
}

static void reach(Pair *p, enum rxf_qp_state state)
{
    DrvQpInit init = { .type = RXF_QPT_UD };

    pair_create(p, init, init);
    p->a.attr.state = MIN(state, RXF_QPS_RTS);
    pair_start(p);
    if (state == RXF_QPS_SQE) {
        pair_do(p, pair_wr(p, 1, RXF_WR_READ, 8), RXF_WC_LOC_QP_OP_ERR);
    } else if (state > RXF_QPS_RTS) {
        assert_ok(drv_set_state(p->a.qp, state));
    }
    assert_state(p->a.qp, state);
}

static void test_transitions(void)
{
    /* A row for each state, a column for each target, and one past the last */
    static const char *const allowed[] = {
        "yy----y-", "yyy---y-", "y--y--y-", "y--yy-y-", "y--yy-y-", "y--y--y-",
        "y-----y-",
    };
    g_autoptr(Pair) p = pair_hosts(pair_config(), pair_config());

    for (int from = RXF_QPS_RESET; from <= RXF_QPS_ERR; from++) {
        for (int to = 0; allowed[from][to]; to++) {
            bool ok = allowed[from][to] == 'y';

            reach(p, from);
            g_assert_cmpint(drv_set_state(p->a.qp, to), ==,
                            ok ? RXF_OK : RXF_ERR_INVALID);
            assert_state(p->a.qp, ok ? to : from);
        }
    }
}

static void test_attributes(void)
{
    g_autoptr(Pair) p = pair_idle(RXF_QPT_RC);
    struct rxf_qp_attr got, *attr = &p->a.attr;

    attr->sq_psn = htole32(0x123456);
    attr->rq_psn = htole32(0x654321);
    attr->qkey = 0;
    attr->retry_cnt = 5;
    attr->max_rd_atomic = 9;
    pair_start(p);
    got = drv_query_qp(p->a.qp);
    attr->mask = got.mask;
    g_assert_cmpmem(&got, sizeof(got), attr, sizeof(*attr));
    g_assert_cmpint(modify(&p->a, RXF_QPS_RTS, RXF_QP_PATH_MTU), ==,
                    RXF_ERR_INVALID);
    g_assert_cmpint(modify(&p->a, RXF_QPS_ERR, RXF_QP_ACCESS), ==,
                    RXF_ERR_INVALID);
}

static void test_attribute_ranges(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    struct rxf_qp_attr *attr = &p->a.attr;
    const struct {
        uint8_t *field, max;
        uint32_t bit;
    } ranges[] = {
        { &attr->timeout, 31, RXF_QP_TIMEOUT },
        { &attr->retry_cnt, 7, RXF_QP_RETRY_CNT },
        { &attr->rnr_retry, 7, RXF_QP_RNR_RETRY },
        { &attr->min_rnr_timer, 31, RXF_QP_MIN_RNR_TIMER },
        { &attr->max_rd_atomic, 128, RXF_QP_MAX_RD_ATOMIC },
        { &attr->max_dest_rd_atomic, 128, RXF_QP_MAX_DEST_RD_ATOMIC },
    };
    uint32_t connection = RXF_QP_AV | RXF_QP_DEST_QPN | RXF_QP_RQ_PSN;

    assert_ok(drv_set_state(p->a.qp, RXF_QPS_SQD));
    for (size_t i = 0; i < G_N_ELEMENTS(ranges); i++) {
        *ranges[i].field = ranges[i].max;
        assert_ok(modify(&p->a, RXF_QPS_SQD, ranges[i].bit));
        ++*ranges[i].field;
        g_assert_cmpint(modify(&p->a, RXF_QPS_SQD, ranges[i].bit), ==,
                        RXF_ERR_INVALID);
    }
    assert_ok(drv_set_state(p->a.qp, RXF_QPS_RESET));
    assert_ok(drv_set_state(p->a.qp, RXF_QPS_INIT));
    g_assert_cmpint(modify(&p->a, RXF_QPS_RTR, connection), ==,
                    RXF_ERR_INVALID);
    for (attr->path_mtu = 0; attr->path_mtu <= 6; attr->path_mtu += 6) {
        g_assert_cmpint(modify(&p->a, RXF_QPS_RTR,
                               connection | RXF_QP_PATH_MTU), ==,
                        RXF_ERR_INVALID);
    }
}

static void test_early_sends_never_run(void)
{
    g_autoptr(Pair) p = pair_idle(RXF_QPT_RC);

    drv_post_send(p->a.qp, pair_wr(p, 1, RXF_WR_WRITE, 8));
    pair_start(p);
    pair_do(p, pair_wr(p, 2, RXF_WR_WRITE, 0), RXF_WC_SUCCESS);
    assert_untouched(&p->b);
}

static void test_init_is_deaf_and_rtr_is_not(void)
{
    g_autoptr(Pair) p = pair_idle(RXF_QPT_RC);

    p->b.attr.state = RXF_QPS_INIT;
    pair_start(p);
    end_recv(&p->b, 7, 8);
    drv_post_send(p->a.qp, pair_wr(p, 1, RXF_WR_SEND, 8));
    assert_no_cqe(p->b.cq);
    assert_counter(&p->b, RX_DROPPED, 1);

    assert_ok(modify(&p->b, RXF_QPS_RTR, RXF_QP_AV | RXF_QP_PATH_MTU |
                     RXF_QP_DEST_QPN | RXF_QP_RQ_PSN));
    drv_expect(p->b.cq, 7, RXF_WC_SUCCESS);
    drv_expect(p->a.cq, 1, RXF_WC_SUCCESS);
    assert_event(&p->b, RXF_EVENT_COMM_EST, p->b.qp->qpn);
    pair_do(p, pair_pmem_write(p, 2, 0, 0), RXF_WC_SUCCESS);
    assert_no_event(&p->b, RXF_RING_ASYNC_EQ);
}

static void test_sqd(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    drv_post_send(p->a.qp, pair_wr(p, 1, RXF_WR_SEND, 3 * MTU));
    p->a.attr.sqd_notify = true;
    assert_ok(modify(&p->a, RXF_QPS_SQD, RXF_QP_SQD_NOTIFY));
    drv_post_send(p->a.qp, pair_wr(p, 2, RXF_WR_WRITE, 8));
    assert_no_event(&p->a, RXF_RING_ASYNC_EQ);
    g_assert_true(drv_query_qp(p->a.qp).sq_draining);
    g_assert_cmpint(modify(&p->a, RXF_QPS_SQD, RXF_QP_AV), ==, RXF_ERR_INVALID);

    end_recv(&p->b, 7, 3 * MTU);
    drv_expect(p->a.cq, 1, RXF_WC_SUCCESS);
    assert_event(&p->a, RXF_EVENT_SQ_DRAINED, p->a.qp->qpn);
    g_assert_false(drv_query_qp(p->a.qp).sq_draining);
    assert_ok(modify(&p->a, RXF_QPS_SQD, RXF_QP_AV));
    world_run(p->world, SECOND);
    assert_no_cqe(p->a.cq);

    assert_ok(drv_set_state(p->a.qp, RXF_QPS_RTS));
    drv_expect(p->a.cq, 2, RXF_WC_SUCCESS);
    assert_ok(drv_set_state(p->a.qp, RXF_QPS_SQD));
    assert_no_event(&p->a, RXF_RING_ASYNC_EQ);
}

static void test_sqe(void)
{
    for (int type = RXF_QPT_UC; type <= RXF_QPT_UD; type++) {
        g_autoptr(Pair) p = pair_new(type);
        DrvWr bad = pair_wr(p, 1, RXF_WR_SEND, 8);

        bad.sge.key ^= 1;
        end_recv(&p->a, 7, 100);
        end_recv(&p->b, 8, 100);
        pair_do(p, bad, RXF_WC_LOC_PROT_ERR);
        assert_state(p->a.qp, RXF_QPS_SQE);
        pair_do(p, pair_wr(p, 2, RXF_WR_SEND, 8), RXF_WC_WR_FLUSH_ERR);

        drv_post_send(p->b.qp, (DrvWr) {
            .opcode = RXF_WR_SEND, .ah = type == RXF_QPT_UD ? p->b.ah : 0,
            .qpn = p->a.qp->qpn, .qkey = DRV_QKEY,
        });
        drv_expect(p->a.cq, 7, RXF_WC_SUCCESS);

        bad.id = 3;
        g_assert_true(drv_queue_send(p->a.qp, &bad));
        assert_ok(drv_set_state(p->a.qp, RXF_QPS_RTS));
        drv_expect(p->a.cq, 3, RXF_WC_WR_FLUSH_ERR);
        pair_do(p, pair_wr(p, 4, RXF_WR_SEND, 8), RXF_WC_SUCCESS);
        drv_expect(p->b.cq, 8, RXF_WC_SUCCESS);
    }
}

static void test_error_flushes_pending_requests(void)
{
    g_autoptr(Pair) p = pair_hosts(pair_config(), pair_config());

    pair_create(p, (DrvQpInit) { .log_slots = 8 }, (DrvQpInit) { 0 });
    pair_start(p);
    for (int id = 0; id < 128; id++) {
        drv_post_send(p->a.qp, pair_wr(p, id, id % 2 ? RXF_WR_READ
                                                     : RXF_WR_SEND, 8));
    }
    assert_ok(drv_set_state(p->a.qp, RXF_QPS_ERR));
    for (int id = 0; id < 128; id++) {
        drv_expect(p->a.cq, id, RXF_WC_WR_FLUSH_ERR);
    }
    world_run(p->world, SECOND);
    assert_no_cqe(p->a.cq);
    assert_no_event(&p->a, RXF_RING_ASYNC_EQ);
}

static void test_reset_forgets_everything(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    p->b.host->hold_syncs = true;
    end_recv(&p->b, 7, 8);
    drv_post_send(p->a.qp, pair_flush(p, 1, 0, 8));
    drv_post_send(p->a.qp, pair_flush(p, 1, 0, 8));
    drv_post_send(p->a.qp, pair_wr(p, 2, RXF_WR_SEND, 8));
    world_run(p->world, 0);
    assert_ok(drv_set_state(p->a.qp, RXF_QPS_RESET));
    assert_ok(drv_set_state(p->b.qp, RXF_QPS_RESET));
    pair_start(p);

    /* The old FLUSH's sync must not answer a new one with the same PSN */
    drv_post_send(p->a.qp, pair_flush(p, 3, 8, 8));
    world_run(p->world, 0);
    host_finish_sync(p->b.host, true);
    assert_no_cqe(p->a.cq);
    host_finish_sync(p->b.host, true);
    drv_expect(p->a.cq, 3, RXF_WC_SUCCESS);

    end_recv(&p->b, 8, 8);
    pair_do(p, pair_wr(p, 4, RXF_WR_SEND, 8), RXF_WC_SUCCESS);
    drv_expect(p->b.cq, 8, RXF_WC_SUCCESS);
}

static void test_destroy_sends_the_last_ack(void)
{
    g_autoptr(Pair) p = peer_new(RXF_QPT_RC);

    peer_send(p, peer_request(p, ROCE_OP_WRITE, 0, 8));
    assert_ok(drv_command_on(p->b.drv, RXF_CMD_DESTROY_QP, p->b.qp->qpn));
    peer_expect_ack(p, 0, ROCE_ACK_NO_CREDITS);
}

static void answer_at_once(Host *from, const uint8_t *frame, size_t len)
{
    Pair *p = from->world->opaque;

    from->world->on_send = NULL;
    peer_send(p, peer_request(p, ROCE_OP_FLUSH, 1, 8));
}

/* The host may hand over a frame from inside send() */
static void test_request_arrives_during_destroy(void)
{
    g_autoptr(Pair) p = peer_new(RXF_QPT_RC);

    p->world->on_send = answer_at_once;
    p->world->opaque = p;
    peer_send(p, peer_request(p, ROCE_OP_WRITE, 0, 8));
    assert_ok(drv_command_on(p->b.drv, RXF_CMD_DESTROY_QP, p->b.qp->qpn));
    assert_counter(&p->b, RX_DROPPED, 1);
}

static void test_unreachable_rings(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    p->a.host->hole = p->a.qp->sq.base;
    drv_post_send(p->a.qp, pair_wr(p, 1, RXF_WR_WRITE, 8));
    assert_event(&p->a, RXF_EVENT_QP_FATAL, p->a.qp->qpn);
    assert_state(p->a.qp, RXF_QPS_ERR);

    pair_connect(p, RXF_QPT_RC);
    drv_post_send(p->a.qp, pair_wr(p, 1, RXF_WR_WRITE, 8));
    p->a.host->hole = p->a.qp->sq.base;
    assert_event(&p->a, RXF_EVENT_QP_FATAL, p->a.qp->qpn);

    pair_connect(p, RXF_QPT_RC);
    p->b.host->hole = p->b.qp->rq.base;
    pair_do(p, pair_wr(p, 1, RXF_WR_SEND, 8), RXF_WC_REM_OP_ERR);
    assert_event(&p->b, RXF_EVENT_QP_FATAL, p->b.qp->qpn);
}

static void test_device_fatal(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    end_recv(&p->a, 1, 8);
    rxf_nic_inject_device_fatal(p->a.host->nic);
    g_assert_true(p->a.host->nic->fatal);
    assert_event(&p->a, RXF_EVENT_DEVICE_FATAL, 0);
    drv_expect(p->a.cq, 1, RXF_WC_WR_FLUSH_ERR);
    g_assert_cmpint(drv_command_on(p->a.drv, RXF_CMD_CREATE_AH, 0), ==,
                    RXF_ERR_FATAL);
    g_assert_cmpint(drv_set_state(p->a.qp, RXF_QPS_RESET), ==, RXF_ERR_FATAL);
    assert_ok(drv_set_state(p->a.qp, RXF_QPS_ERR));
    assert_ok(drv_command_on(p->a.drv, RXF_CMD_DESTROY_QP, p->a.qp->qpn));

    rxf_nic_reset(p->a.host->nic);
    g_assert_false(p->a.host->nic->fatal);
    drv_start_port_ring(p->a.drv, RXF_RING_ADMIN, 2);
    assert_ok(drv_command_on(p->a.drv, RXF_CMD_CREATE_AH, 0));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/states/transitions", test_transitions);
    g_test_add_func("/states/attributes", test_attributes);
    g_test_add_func("/states/attribute-ranges", test_attribute_ranges);
    g_test_add_func("/states/early-sends-never-run",
                    test_early_sends_never_run);
    g_test_add_func("/states/init-is-deaf-and-rtr-is-not",
                    test_init_is_deaf_and_rtr_is_not);
    g_test_add_func("/states/sqd", test_sqd);
    g_test_add_func("/states/sqe", test_sqe);
    g_test_add_func("/states/error-flushes-pending-requests",
                    test_error_flushes_pending_requests);
    g_test_add_func("/states/reset-forgets-everything",
                    test_reset_forgets_everything);
    g_test_add_func("/states/destroy-sends-the-last-ack",
                    test_destroy_sends_the_last_ack);
    g_test_add_func("/states/request-arrives-during-destroy",
                    test_request_arrives_during_destroy);
    g_test_add_func("/states/unreachable-rings", test_unreachable_rings);
    g_test_add_func("/states/device-fatal", test_device_fatal);
    return g_test_run();
}
