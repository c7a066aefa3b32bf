/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The requester, when the peer or the wire lets it down
 */

#include "harness/pair.h"

#define TIMEOUT (INT64_C(4096) << 14)

static void post_on_b(Pair *p, uint64_t id, uint32_t opcode, uint32_t length)
{
    drv_post_send(p->b.qp, peer_wr(p, id, opcode, length));
}

static void respond(Pair *p, uint32_t psn, uint32_t length)
{
    peer_send(p, peer_request(p, ROCE_OP_READ_RESPONSE, psn, length));
}

static void test_retry_count(void)
{
    for (int count = 0; count <= 7; count++) {
        g_autoptr(Pair) p = pair_idle(RXF_QPT_RC);
        int64_t start = p->world->now;

        p->b.attr.retry_cnt = count;
        peer_start(p);
        post_on_b(p, 1, RXF_WR_WRITE, 8);
        drv_expect(p->b.cq, 1, RXF_WC_RETRY_EXC_ERR);
        g_assert_cmpuint(peer_discard(p), ==, count + 1);
        g_assert_cmpint(p->world->now - start, ==, (count + 1) * TIMEOUT);
    }
}

static void test_timeout_zero_waits_for_ever(void)
{
    g_autoptr(Pair) p = pair_idle(RXF_QPT_RC);

    p->b.attr.timeout = 0;
    peer_start(p);
    post_on_b(p, 1, RXF_WR_WRITE, 8);
    world_run(p->world, 1000 * SECOND);
    g_assert_cmpuint(peer_discard(p), ==, 1);
    peer_ack(p, 0, ROCE_ACK_NO_CREDITS);
    drv_expect(p->b.cq, 1, RXF_WC_SUCCESS);
}

static void test_patience_outlasts_a_pause(void)
{
    HostConfig config = pair_config();
    g_autoptr(Pair) p = NULL;
    int64_t start;

    config.nic.patience_ns = 10 * SECOND;
    p = pair_hosts(config, config);
    pair_connect(p, RXF_QPT_RC);
    rxf_nic_set_paused(p->b.host->nic, true);
    drv_post_send(p->a.qp, pair_wr(p, 1, RXF_WR_WRITE, 8));
    world_run(p->world, 4 * SECOND);
    assert_untouched(&p->b);
    rxf_nic_set_paused(p->b.host->nic, false);
    drv_expect(p->a.cq, 1, RXF_WC_SUCCESS);

    start = p->world->now;
    rxf_nic_set_paused(p->b.host->nic, true);
    pair_do(p, pair_wr(p, 2, RXF_WR_WRITE, 8), RXF_WC_RETRY_EXC_ERR);
    g_assert_cmpint(p->world->now - start, ==, 10 * SECOND);
}

static void test_rnr_count(void)
{
    for (int count = 0; count < 7; count++) {
        g_autoptr(Pair) p = pair_idle(RXF_QPT_RC);

        p->a.attr.rnr_retry = count;
        p->a.attr.retry_cnt = 0;
        pair_start(p);
        pair_do(p, pair_wr(p, 1, count % 2 ? RXF_WR_SEND : RXF_WR_WRITE_IMM,
                           3 * MTU), RXF_WC_RNR_RETRY_EXC_ERR);
        assert_counter(&p->b, TX_NAK_RNR, count + 1);
        assert_state(p->b.qp, RXF_QPS_RTS);
    }
}

static void test_late_receive_gets_the_message_once(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    drv_post_send(p->a.qp, pair_wr(p, 1, RXF_WR_SEND, 8));
    world_run(p->world, 200 * MS);
    end_recv(&p->b, 7, 8);
    end_recv(&p->b, 8, 8);
    drv_expect(p->a.cq, 1, RXF_WC_SUCCESS);
    drv_expect(p->b.cq, 7, RXF_WC_SUCCESS);
    world_run(p->world, SECOND);
    assert_no_cqe(p->b.cq);
}

static void test_rnr_timer(void)
{
    /* IBTA table 45, in tens of microseconds */
    static const int delays[32] = {
        65536, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384,
        512, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192, 12288, 16384, 24576,
        32768, 49152,
    };
    g_autoptr(Pair) p = peer_new(RXF_QPT_RC);

    post_on_b(p, 1, RXF_WR_SEND, 8);
    for (int code = 0; code < 32; code++) {
        g_assert_cmpuint(peer_discard(p), ==, 1);
        peer_ack(p, 0, ROCE_AETH_RNR | code);
        world_run(p->world, delays[code] * 10 * US - 1);
        g_assert_cmpuint(peer_discard(p), ==, 0);
        world_run(p->world, 1);
    }
}

static void test_sequence_nak(void)
{
    g_autoptr(Pair) p = peer_new(RXF_QPT_RC);

    post_on_b(p, 1, RXF_WR_WRITE, 8);
    post_on_b(p, 2, RXF_WR_WRITE, 3 * MTU);
    peer_discard(p);
    peer_ack(p, 2, ROCE_NAK_SEQUENCE);
    drv_expect(p->b.cq, 1, RXF_WC_SUCCESS);
    g_assert_cmpuint(peer_expect(p, ROCE_OP_WRITE, 2).flags, ==, 0);
    peer_expect(p, ROCE_OP_WRITE, 3);

    /* The same NAK again, an old ACK, and one for what was never sent */
    peer_ack(p, 2, ROCE_NAK_SEQUENCE);
    peer_ack(p, 0, ROCE_ACK_NO_CREDITS);
    peer_ack(p, 4, ROCE_ACK_NO_CREDITS);
    g_assert_cmpuint(peer_discard(p), ==, 0);
    assert_no_cqe(p->b.cq);
    peer_ack(p, 3, ROCE_ACK_NO_CREDITS);
    drv_expect(p->b.cq, 2, RXF_WC_SUCCESS);
}

static void test_read_asks_for_the_rest(void)
{
    g_autoptr(Pair) p = peer_new(RXF_QPT_RC);
    RocePacket again;

    post_on_b(p, 1, RXF_WR_READ, 3 * MTU);
    peer_discard(p);
    respond(p, 0, MTU);
    respond(p, 2, MTU);
    again = peer_expect(p, ROCE_OP_READ, 1);
    g_assert_cmphex(again.addr, ==, p->b.mr.addr + MTU);
    g_assert_cmpuint(again.length, ==, 2 * MTU);
}

/* Soft-RoCE lets either stand in for the FLUSH's own response */
static void test_only_its_response_completes_a_flush(void)
{
    g_autoptr(Pair) p = peer_new(RXF_QPT_RC);

    post_on_b(p, 1, RXF_WR_FLUSH, 8);
    post_on_b(p, 2, RXF_WR_ATOMIC_WRITE, 8);
    peer_discard(p);
    peer_ack(p, 0, ROCE_ACK_NO_CREDITS);
    respond(p, 1, 0);
    assert_no_cqe(p->b.cq);
    g_assert_cmphex(peer_expect(p, ROCE_OP_FLUSH, 0).addr, ==, p->b.mr.addr);
    g_assert_cmphex(peer_expect(p, ROCE_OP_ATOMIC_WRITE, 1).addr, ==,
                    p->b.mr.addr);
    respond(p, 0, 0);
    drv_expect(p->b.cq, 1, RXF_WC_SUCCESS);
}

static void test_bad_responses(void)
{
    static const struct {
        uint32_t request;
        RoceOp op;
        uint32_t length;
        uint8_t syndrome;
    } cases[] = {
        { RXF_WR_READ, ROCE_OP_READ_RESPONSE, 7, 0 },
        { RXF_WR_READ, ROCE_OP_READ_RESPONSE, 9, 0 },
        { RXF_WR_READ, ROCE_OP_ATOMIC_ACK, 0, 0 },
        { RXF_WR_FETCH_ADD, ROCE_OP_READ_RESPONSE, 8, 0 },
        { RXF_WR_WRITE, ROCE_OP_READ_RESPONSE, 0, 0 },
        { RXF_WR_WRITE, ROCE_OP_ACK, 0, 0x64 },
        { RXF_WR_WRITE, ROCE_OP_ACK, 0, 0x40 },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Pair) p = peer_new(RXF_QPT_RC);
        RocePacket pkt = peer_request(p, cases[i].op, 0, cases[i].length);

        post_on_b(p, 1, cases[i].request, 8);
        pkt.syndrome = cases[i].syndrome;
        peer_send(p, pkt);
        drv_expect(p->b.cq, 1, RXF_WC_BAD_RESP_ERR);
        assert_untouched(&p->b);
    }
}

static void test_max_rd_atomic(void)
{
    static const uint8_t limits[] = { 0, 1, 5, 128 };

    for (size_t i = 0; i < G_N_ELEMENTS(limits); i++) {
        g_autoptr(Pair) p = pair_hosts(pair_config(), pair_config());

        pair_create(p, (DrvQpInit) { 0 }, (DrvQpInit) { .log_slots = 8 });
        p->b.attr.max_rd_atomic = limits[i];
        peer_start(p);
        for (int id = 0; id < 200; id++) {
            post_on_b(p, id, RXF_WR_READ, 8);
        }
        g_assert_cmpuint(peer_discard(p), ==, MAX(limits[i], 1));
        respond(p, 0, 8);
        g_assert_cmpuint(peer_discard(p), ==, 1);
    }
}

static void test_fence(void)
{
    g_autoptr(Pair) p = peer_new(RXF_QPT_RC);

    post_on_b(p, 1, RXF_WR_FLUSH, 8);
    drv_post_send(p->b.qp, (DrvWr) { .flags = RXF_SEND_FENCE });
    g_assert_cmpuint(peer_discard(p), ==, 1);
    respond(p, 0, 0);
    peer_expect(p, ROCE_OP_WRITE, 1);
}

static void test_full_wire(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvQp *self = drv_create_qp(p->a.drv, (DrvQpInit) { 0 });

    host_set_wire_full(p->a.host, true);
    drv_post_send(p->a.qp, pair_wr(p, 1, RXF_WR_WRITE, BUF_SIZE));
    world_run(p->world, 400 * MS);
    assert_counter(&p->a, TX_PACKETS, 1);

    drv_bring_up(self, drv_default_attr(drv_av(p->a.drv, p->a.drv), self->qpn));
    drv_post_send(self, (DrvWr) { .id = 2, .flags = RXF_SEND_SIGNALED });
    drv_expect(self->send_cq, 2, RXF_WC_SUCCESS);
    assert_counter(&p->b, RX_PACKETS, 1);

    host_set_wire_full(p->a.host, false);
    drv_expect(p->a.cq, 1, RXF_WC_SUCCESS);
    g_assert_cmpmem(p->b.buf, BUF_SIZE, p->a.buf, BUF_SIZE);
    assert_counter(&p->a, TX_DROPPED, 0);
}

static void test_stuck_wire(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    host_set_wire_full(p->a.host, true);
    pair_do(p, pair_wr(p, 1, RXF_WR_WRITE, 2 * MTU), RXF_WC_RETRY_EXC_ERR);
    assert_counter(&p->b, RX_PACKETS, 1);

    host_set_wire_full(p->a.host, false);
    pair_connect(p, RXF_QPT_RC);
    pair_do(p, pair_wr(p, 2, RXF_WR_WRITE, 2 * MTU), RXF_WC_SUCCESS);
}

/* It holds up only its own QPs, whose wait is no reason to retry */
static void test_full_lane(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvQp *other = drv_create_qp(p->a.drv, (DrvQpInit) { .type = RXF_QPT_UC });
    unsigned lane = p->b.drv->mac[5];

    p->world->has_lanes = true;
    p->a.host->full_lanes = 1 << lane;
    drv_post_send(p->a.qp, pair_wr(p, 1, RXF_WR_WRITE, BUF_SIZE));
    world_run(p->world, 400 * MS);

    drv_bring_up(other, drv_default_attr(drv_av(p->a.drv, &p->stranger), 99));
    drv_post_send(other, pair_wr(p, 2, RXF_WR_WRITE, BUF_SIZE));
    world_run(p->world, 0);
    g_assert_cmpuint(p->world->strays.length, ==, BUF_SIZE / MTU);
    assert_counter(&p->b, RX_PACKETS, 1);

    p->a.host->full_lanes = 0;
    rxf_nic_wire_ready(p->a.host->nic, lane);
    drv_expect(p->a.cq, 1, RXF_WC_SUCCESS);
    g_assert_cmpmem(p->b.buf, BUF_SIZE, p->a.buf, BUF_SIZE);
    assert_counter(&p->a, RETRANSMISSIONS, 0);
}

static void test_link_and_mtu_changes(void)
{
    for (int i = 0; i < 4; i++) {
        g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
        End *end = i & 1 ? &p->b : &p->a;

        end_set_port(end, i & 2, i & 2 ? MTU : RXF_MAX_MTU);
        drv_post_send(p->a.qp, pair_wr(p, 1, RXF_WR_WRITE, MTU));
        assert_untouched(&p->b);
        assert_counter(&p->a, TX_DROPPED, end == &p->a);
        assert_counter(&p->b, RX_DROPPED, end == &p->b);
        if (!(i & 2)) {
            assert_event(end, RXF_EVENT_LINK_CHANGE, 0);
        }
        assert_no_event(end, RXF_RING_ASYNC_EQ);
        end_set_port(end, true, RXF_MAX_MTU);
        drv_expect(p->a.cq, 1, RXF_WC_SUCCESS);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/retry/retry-count", test_retry_count);
    g_test_add_func("/retry/timeout-zero-waits-for-ever",
                    test_timeout_zero_waits_for_ever);
    g_test_add_func("/retry/patience-outlasts-a-pause",
                    test_patience_outlasts_a_pause);
    g_test_add_func("/retry/rnr-count", test_rnr_count);
    g_test_add_func("/retry/late-receive-gets-the-message-once",
                    test_late_receive_gets_the_message_once);
    g_test_add_func("/retry/rnr-timer", test_rnr_timer);
    g_test_add_func("/retry/sequence-nak", test_sequence_nak);
    g_test_add_func("/retry/read-asks-for-the-rest",
                    test_read_asks_for_the_rest);
    g_test_add_func("/retry/only-its-response-completes-a-flush",
                    test_only_its_response_completes_a_flush);
    g_test_add_func("/retry/bad-responses", test_bad_responses);
    g_test_add_func("/retry/max-rd-atomic", test_max_rd_atomic);
    g_test_add_func("/retry/fence", test_fence);
    g_test_add_func("/retry/full-wire", test_full_wire);
    g_test_add_func("/retry/stuck-wire", test_stuck_wire);
    g_test_add_func("/retry/full-lane", test_full_lane);
    g_test_add_func("/retry/link-and-mtu-changes", test_link_and_mtu_changes);
    return g_test_run();
}
