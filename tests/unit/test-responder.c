/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The responder, packet by packet, against a peer that is odd or wrong
 */

#include "harness/pair.h"

static void test_acks_are_coalesced(void)
{
    g_autoptr(Pair) p = peer_new(RXF_QPT_RC);

    for (int psn = 0; psn < 5; psn++) {
        peer_send(p, peer_request(p, ROCE_OP_WRITE, psn, 8));
    }
    g_assert_cmpuint(peer_expect(p, ROCE_OP_ACK, 4).msn, ==, 5);
    g_assert_cmpuint(peer_discard(p), ==, 0);
}

static void test_a_gap_gets_one_nak(void)
{
    g_autoptr(Pair) p = peer_new(RXF_QPT_RC);

    peer_send(p, peer_request(p, ROCE_OP_WRITE, 1, 8));
    peer_expect_ack(p, 0, ROCE_NAK_SEQUENCE);
    peer_send(p, peer_request(p, ROCE_OP_WRITE, 2, 8));
    g_assert_cmpuint(peer_discard(p), ==, 0);
    assert_untouched(&p->b);
    peer_send(p, peer_request(p, ROCE_OP_WRITE, 0, 8));
    peer_expect_ack(p, 0, ROCE_ACK_NO_CREDITS);
    peer_send(p, peer_request(p, ROCE_OP_WRITE, 2, 8));
    peer_expect_ack(p, 1, ROCE_NAK_SEQUENCE);
}

static void test_the_last_128_atomics_are_replayed(void)
{
    g_autoptr(Pair) p = peer_new(RXF_QPT_RC);

    memset(p->b.buf, 0, 8);
    for (int psn = 0; psn < 200; psn++) {
        peer_send(p, peer_request(p, ROCE_OP_FETCH_ADD, psn, 8));
        peer_expect(p, ROCE_OP_ATOMIC_ACK, psn);
    }
    host_migrate(p->b.host);
    for (int psn = 0; psn < 200; psn++) {
        peer_send(p, peer_request(p, ROCE_OP_FETCH_ADD, psn, 8));
    }
    for (int psn = 200 - 128; psn < 200; psn++) {
        g_assert_cmpuint(peer_expect(p, ROCE_OP_ATOMIC_ACK, psn).original, ==,
                         psn);
    }
    g_assert_cmpuint(end_word(&p->b, 0), ==, 200);
}

/* Soft-RoCE retransmits FLUSH and ATOMIC WRITE with address 0 */
static void test_soft_roce_retransmissions(void)
{
    g_autoptr(Pair) p = peer_new(RXF_QPT_RC);
    const RoceOp ops[] = { ROCE_OP_FLUSH, ROCE_OP_ATOMIC_WRITE };

    for (int psn = 0; psn < 2; psn++) {
        RocePacket pkt = peer_request(p, ops[psn], psn, 8);

        peer_send(p, pkt);
        peer_expect(p, ROCE_OP_READ_RESPONSE, psn);
        memcpy(p->b.buf, p->b.original, 8);
        pkt.addr = 0;
        peer_send(p, pkt);
        pkt = peer_expect(p, ROCE_OP_READ_RESPONSE, psn);
        g_assert_cmpuint(pkt.flags, ==, ROCE_ONLY);
        g_assert_cmpuint(pkt.payload_len, ==, 0);
    }
    assert_untouched(&p->b);
    assert_counter(&p->b, PERSISTENT_FLUSHES, 1);
    assert_state(p->b.qp, RXF_QPS_RTS);
}

/* It also counts no FLUSH against max_rd_atomic, and takes any answer as one */
static void test_soft_roce_flushes_pile_up(void)
{
    g_autoptr(Pair) p = pair_idle(RXF_QPT_RC);

    p->b.attr.max_dest_rd_atomic = 1;
    p->b.host->hold_syncs = true;
    peer_start(p);
    for (int i = 0; i < 2 * 20; i++) {
        RocePacket pkt = peer_request(p, ROCE_OP_FLUSH, i % 20, 8);

        pkt.soft_roce = true;
        pkt.addr = i < 20 ? pkt.addr : 0;
        peer_send(p, pkt);
    }
    for (int psn = 0; psn < 20; psn++) {
        g_assert_cmpuint(peer_discard(p), ==, 0);
        host_finish_sync(p->b.host, true);
        peer_expect(p, ROCE_OP_READ_RESPONSE, psn);
    }
    assert_counter(&p->b, PERSISTENT_FLUSHES, 20);
    assert_state(p->b.qp, RXF_QPS_RTS);
}

static void test_held_requests_are_limited(void)
{
    g_autoptr(Pair) p = peer_new(RXF_QPT_RC);

    peer_send(p, peer_request(p, ROCE_OP_FLUSH, 0, 8));
    peer_send(p, peer_request(p, ROCE_OP_ATOMIC_WRITE, 1, 8));
    for (int psn = 2; psn <= 1025; psn++) {
        peer_send(p, peer_request(p, ROCE_OP_WRITE, psn, 8));
    }
    assert_counter(&p->b, RX_DROPPED, 1);
    peer_expect(p, ROCE_OP_READ_RESPONSE, 0);
    peer_expect(p, ROCE_OP_READ_RESPONSE, 1);
    peer_expect_ack(p, 1024, ROCE_ACK_NO_CREDITS);
}

static void test_duplicate_reads_are_checked(void)
{
    g_autoptr(Pair) p = peer_new(RXF_QPT_RC);
    RocePacket read = peer_request(p, ROCE_OP_READ, 0, MTU);

    peer_send(p, read);
    peer_expect(p, ROCE_OP_READ_RESPONSE, 0);
    peer_send(p, peer_request(p, ROCE_OP_READ, 0, MTU + 1));
    g_assert_cmpuint(peer_discard(p), ==, 0);

    read.addr += BUF_SIZE;
    peer_send(p, read);
    peer_expect_ack(p, 0, ROCE_NAK_ACCESS);

    assert_ok(drv_modify_qp(p->b.qp, (struct rxf_qp_attr) {
        .mask = htole32(RXF_QP_ACCESS) }));
    peer_send(p, peer_request(p, ROCE_OP_READ, 0, MTU));
    g_assert_cmpuint(peer_discard(p), ==, 0);
    assert_state(p->b.qp, RXF_QPS_RTS);
}

static void test_invalid_requests(void)
{
    static const struct {
        RoceOp begun, op;
        unsigned flags;
        uint32_t length, payload_len;
    } cases[] = {
        { 0, ROCE_OP_SEND, 0, 0, MTU },
        { 0, ROCE_OP_WRITE, ROCE_LAST, 0, 8 },
        { 0, ROCE_OP_SEND, ROCE_FIRST, 0, MTU - 1 },
        { 0, ROCE_OP_SEND, ROCE_ONLY, 0, MTU + 1 },
        { 0, ROCE_OP_WRITE, ROCE_ONLY, 8, 9 },
        { 0, ROCE_OP_WRITE, ROCE_ONLY, 9, 8 },
        { 0, ROCE_OP_WRITE, ROCE_FIRST, MTU, MTU },
        { 0, ROCE_OP_READ, ROCE_ONLY, 0x80000001, 0 },
        { 0, ROCE_OP_ATOMIC_WRITE, ROCE_ONLY, 16, 16 },
        { 0, ROCE_OP_ATOMIC_WRITE, ROCE_ONLY, 8, 4 },
        { ROCE_OP_SEND, ROCE_OP_SEND, ROCE_ONLY, 0, 8 },
        { ROCE_OP_SEND, ROCE_OP_SEND, ROCE_LAST, 0, 0 },
        { ROCE_OP_SEND, ROCE_OP_WRITE, ROCE_LAST, 0, MTU },
        { ROCE_OP_WRITE, ROCE_OP_READ, ROCE_ONLY, 8, 0 },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Pair) p = peer_new(RXF_QPT_RC);
        RocePacket pkt = peer_request(p, cases[i].begun, 0, 2 * MTU);

        end_recv(&p->b, 7, 4 * MTU);
        pkt.flags = ROCE_FIRST;
        pkt.payload_len = MTU;
        if (cases[i].begun) {
            peer_send(p, pkt);
        }
        pkt = peer_request(p, cases[i].op, !!cases[i].begun, cases[i].length);
        pkt.flags = cases[i].flags;
        pkt.payload_len = cases[i].payload_len;
        peer_send(p, pkt);
        peer_expect_ack(p, pkt.psn, ROCE_NAK_INVALID);
        assert_event(&p->b, RXF_EVENT_QP_REQ_ERR, p->b.qp->qpn);
    }
}

static void test_no_responder_resources(void)
{
    for (RoceOp op = ROCE_OP_READ; op <= ROCE_OP_FETCH_ADD; op++) {
        g_autoptr(Pair) p = pair_idle(RXF_QPT_RC);

        p->b.attr.max_dest_rd_atomic = 0;
        peer_start(p);
        peer_send(p, peer_request(p, op, 0, 8));
        peer_expect_ack(p, 0, ROCE_NAK_INVALID);
    }
}

/* Those within the limit, which is rounded up, are answered first */
static void test_too_many_responses_awaited(void)
{
    static const uint8_t limits[][2] = { { 1, 1 }, { 3, 4 }, { 128, 128 } };

    for (RoceOp op = ROCE_OP_READ; op <= ROCE_OP_ATOMIC_WRITE; op++) {
        for (size_t i = 0; i < G_N_ELEMENTS(limits); i++) {
            g_autoptr(Pair) p = pair_idle(RXF_QPT_RC);
            bool atomic = op == ROCE_OP_COMPARE_SWAP || op == ROCE_OP_FETCH_ADD;
            uint32_t limit = limits[i][1];

            p->b.attr.max_dest_rd_atomic = limits[i][0];
            peer_start(p);
            for (uint32_t psn = 0; psn <= limit; psn++) {
                peer_send(p, peer_request(p, op, psn, 8));
            }
            for (uint32_t psn = 0; psn < limit; psn++) {
                peer_expect(p, atomic ? ROCE_OP_ATOMIC_ACK
                                      : ROCE_OP_READ_RESPONSE, psn);
            }
            peer_expect_ack(p, limit, ROCE_NAK_INVALID);
            assert_logged(&p->b, "max_dest_rd_atomic");
            assert_event(&p->b, RXF_EVENT_QP_REQ_ERR, p->b.qp->qpn);
        }
    }
}

static void test_retries_take_no_resources(void)
{
    g_autoptr(Pair) p = pair_idle(RXF_QPT_RC);

    p->b.attr.max_dest_rd_atomic = 2;
    peer_start(p);
    for (int i = 0; i < 8; i++) {
        peer_send(p, peer_request(p, ROCE_OP_FETCH_ADD, i % 2, 8));
    }
    peer_discard(p);
    assert_state(p->b.qp, RXF_QPS_RTS);
}

static void test_frames_for_others(void)
{
    g_autoptr(Pair) p = peer_new(RXF_QPT_RC);
    RocePacket write = peer_request(p, ROCE_OP_WRITE, 0, 8);
    RxfNic *dev = p->b.host->nic;
    RoceFrame frame;

    peer_build(p, write, &frame);
    rxf_nic_receive(p->a.host->nic, frame.start, frame.len);
    rxf_nic_receive(dev, frame.start, 13);
    rxf_nic_receive(dev, frame.start, 20);
    assert_counter(&p->a, RX_PACKETS, 0);
    assert_counter(&p->b, RX_PACKETS, 0);
    frame.payload[0] ^= 1;
    rxf_nic_receive(dev, frame.start, frame.len);
    assert_counter(&p->b, ICRC_ERRORS, 1);

    p->b.qp->type = RXF_QPT_UC;
    peer_send(p, write);
    p->b.qp->type = RXF_QPT_RC;
    p->b.drv->gid[15] ^= 1;
    peer_send(p, write);
    p->b.drv->gid[15] ^= 1;
    p->stranger.gid[15] ^= 1;
    peer_send(p, write);
    assert_counter(&p->b, RX_DROPPED, 3);
    assert_untouched(&p->b);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/responder/acks-are-coalesced", test_acks_are_coalesced);
    g_test_add_func("/responder/a-gap-gets-one-nak", test_a_gap_gets_one_nak);
    g_test_add_func("/responder/the-last-128-atomics-are-replayed",
                    test_the_last_128_atomics_are_replayed);
    g_test_add_func("/responder/soft-roce-retransmissions",
                    test_soft_roce_retransmissions);
    g_test_add_func("/responder/soft-roce-flushes-pile-up",
                    test_soft_roce_flushes_pile_up);
    g_test_add_func("/responder/held-requests-are-limited",
                    test_held_requests_are_limited);
    g_test_add_func("/responder/duplicate-reads-are-checked",
                    test_duplicate_reads_are_checked);
    g_test_add_func("/responder/invalid-requests", test_invalid_requests);
    g_test_add_func("/responder/no-responder-resources",
                    test_no_responder_resources);
    g_test_add_func("/responder/too-many-responses-awaited",
                    test_too_many_responses_awaited);
    g_test_add_func("/responder/retries-take-no-resources",
                    test_retries_take_no_resources);
    g_test_add_func("/responder/frames-for-others", test_frames_for_others);
    return g_test_run();
}
