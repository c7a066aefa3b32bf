/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * How long a QP waits for a peer that says nothing
 */

#include "harness/pair.h"

#define TIMEOUT     (INT64_C(4096) << 10)
#define AS_ASKED    (8 * TIMEOUT)
#define PATIENCE    (4 * SECOND)

static Pair *patient_pair(void)
{
    HostConfig config = pair_config();
    Pair *p;

    config.nic.patience_ns = PATIENCE;
    p = pair_hosts(config, config);
    pair_create(p, (DrvQpInit) { 0 }, (DrvQpInit) { 0 });
    p->a.attr.timeout = 10;
    return p;
}

static void assert_gives_up(Pair *p, DrvWr wr, int64_t after)
{
    int64_t start = p->world->now;

    pair_do(p, wr, RXF_WC_RETRY_EXC_ERR);
    g_assert_cmpint(p->world->now - start, ==, after);
    assert_counter(&p->a, TIMEOUTS, 8);
}

static void assert_write_gives_up(Pair *p, int64_t after)
{
    pair_start(p);
    assert_gives_up(p, pair_wr(p, 1, RXF_WR_WRITE, 3 * MTU), after);
}

static const RxfFaults fatal_faults[] = {
    { .drop = RXF_CERTAIN }, { .corrupt = RXF_CERTAIN },
    { .delay_ns = SECOND },
};

/* Even if the peer cannot be asked */
static void test_faults_at_the_requester(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(fatal_faults); i++) {
        g_autoptr(Pair) p = patient_pair();

        p->a.attr.av = drv_av(p->a.drv, &p->stranger);
        host_set_faults(p->a.host, fatal_faults[i]);
        assert_write_gives_up(p, AS_ASKED);
    }
}

static void test_faults_at_the_responder(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(fatal_faults); i++) {
        g_autoptr(Pair) p = patient_pair();

        host_set_faults(p->b.host, fatal_faults[i]);
        assert_write_gives_up(p, AS_ASKED);
    }
}

static void test_link_down_at_either_end(void)
{
    for (int i = 0; i < 2; i++) {
        g_autoptr(Pair) p = patient_pair();

        end_set_port(i ? &p->a : &p->b, false, RXF_MAX_MTU);
        assert_write_gives_up(p, AS_ASKED);
    }
}

static void test_no_such_qp(void)
{
    for (int loopback = 0; loopback < 2; loopback++) {
        g_autoptr(Pair) p = patient_pair();

        p->a.attr.av = drv_av(p->a.drv, loopback ? p->a.drv : p->b.drv);
        p->a.attr.dest_qpn = htole32(0x999);
        assert_write_gives_up(p, AS_ASKED);
    }
}

static void test_peer_that_is_not_running(void)
{
    g_autoptr(Pair) p = patient_pair();

    rxf_nic_set_paused(p->b.host->nic, true);
    assert_write_gives_up(p, PATIENCE);
}

/* As behind thousands of other QPs */
static void test_late_peer_on_a_lane(void)
{
    g_autoptr(Pair) p = patient_pair();

    p->world->has_lanes = true;
    pair_start(p);
    rxf_nic_set_paused(p->b.host->nic, true);
    drv_post_send(p->a.qp, pair_wr(p, 1, RXF_WR_READ, 8));
    world_run(p->world, PATIENCE / 2 - 1);
    assert_counter(&p->a, RETRANSMISSIONS, 0);
    world_run(p->world, PATIENCE / 2 + 1);
    drv_expect(p->a.cq, 1, RXF_WC_RETRY_EXC_ERR);
    assert_counter(&p->a, RETRANSMISSIONS, 7);
}

/* Soft-RoCE can take that long over the retries that have piled up */
static void test_peer_that_answers_duplicates(void)
{
    g_autoptr(Pair) p = patient_pair();

    peer_start(p);
    drv_post_send(p->b.qp, peer_wr(p, 1, RXF_WR_WRITE, 8));
    for (int i = 0; i < 8; i++) {
        world_run(p->world, PATIENCE - 1);
        peer_ack(p, ROCE_24_BITS, ROCE_ACK_NO_CREDITS);
    }
    peer_ack(p, 0, ROCE_ACK_NO_CREDITS);
    drv_expect(p->b.cq, 1, RXF_WC_SUCCESS);
}

/* The host's disk is no fault of the program's, unless it was asked for */
static void test_slow_sync(void)
{
    for (int injected = 0; injected < 2; injected++) {
        g_autoptr(Pair) p = patient_pair();

        p->b.host->hold_syncs = true;
        host_set_faults(p->b.host,
                        (RxfFaults) { .persist_delay_ns = injected * SECOND });
        pair_start(p);
        assert_gives_up(p, pair_flush(p, 1, 0, 8),
                        injected ? AS_ASKED : PATIENCE);
    }
}

static void test_short_delay_of_a_late_peer(void)
{
    g_autoptr(Pair) p = patient_pair();

    p->a.attr.retry_cnt = 0;
    pair_start(p);
    host_set_faults(p->b.host, (RxfFaults) { .delay_ns = TIMEOUT * 3 / 4 });
    host_set_faults(p->a.host, (RxfFaults) { .delay_ns = TIMEOUT * 3 / 4 });
    pair_do(p, pair_wr(p, 1, RXF_WR_WRITE, 8), RXF_WC_SUCCESS);
}

static void fill_wire(Host *from, const uint8_t *frame, size_t len)
{
    from->wire_full = from->world->opaque == from;
}

/* As under incast: the response is far back in a queue that does move */
static void test_busy_peer(void)
{
    g_autoptr(Pair) p = patient_pair();
    struct rxf_cqe cqe;
    int64_t start = p->world->now;

    p->a.attr.retry_cnt = 0;
    p->a.attr.timeout = 14;
    pair_start(p);
    for (int i = 0; i < 8; i++) {
        DrvQp *qp = drv_create_qp(p->b.drv, (DrvQpInit) { .type = RXF_QPT_UC });

        drv_bring_up(qp, drv_default_attr(drv_av(p->b.drv, &p->stranger), 1));
        host_set_wire_full(p->b.host, true);
        drv_post_send(qp, peer_wr(p, 1, RXF_WR_WRITE, BUF_SIZE));
    }
    p->world->on_send = fill_wire;
    p->world->opaque = p->b.host;
    drv_post_send(p->a.qp, pair_wr(p, 1, RXF_WR_READ, 64 * MTU));
    while (!drv_poll(p->a.cq, &cqe)) {
        world_run(p->world, 50 * MS);
        host_set_wire_full(p->b.host, false);
    }
    g_assert_cmpuint(cqe.status, ==, RXF_WC_SUCCESS);
    g_assert_cmpint(p->world->now - start, >, 2 * PATIENCE);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/silence/faults-at-the-requester",
                    test_faults_at_the_requester);
    g_test_add_func("/silence/faults-at-the-responder",
                    test_faults_at_the_responder);
    g_test_add_func("/silence/link-down-at-either-end",
                    test_link_down_at_either_end);
    g_test_add_func("/silence/no-such-qp", test_no_such_qp);
    g_test_add_func("/silence/peer-that-is-not-running",
                    test_peer_that_is_not_running);
    g_test_add_func("/silence/late-peer-on-a-lane", test_late_peer_on_a_lane);
    g_test_add_func("/silence/peer-that-answers-duplicates",
                    test_peer_that_answers_duplicates);
    g_test_add_func("/silence/slow-sync", test_slow_sync);
    g_test_add_func("/silence/short-delay-of-a-late-peer",
                    test_short_delay_of_a_late_peer);
    g_test_add_func("/silence/busy-peer", test_busy_peer);
    return g_test_run();
}
