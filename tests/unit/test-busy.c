/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A send ring that says it is busy needs no doorbell
 */

#include <stdatomic.h>

#include "harness/pair.h"

#define BUSY_PACKETS 16

static DrvWr write_from_b(Pair *p, uint64_t id, uint32_t packets)
{
    return peer_wr(p, id, RXF_WR_WRITE, packets * MTU);
}

static void post_silently(Pair *p, uint64_t id)
{
    DrvWr wr = write_from_b(p, id, 1);

    g_assert_true(drv_queue_send(p->b.qp, &wr));
    g_assert_true(drv_ring_is_busy(&p->b.qp->sq));
}

static Pair *busy_pair(void)
{
    Pair *p = peer_new(RXF_QPT_RC);

    drv_post_send(p->b.qp, write_from_b(p, 1, BUSY_PACKETS - 1));
    g_assert_false(drv_ring_is_busy(&p->b.qp->sq));
    drv_post_send(p->b.qp, write_from_b(p, 2, 1));
    g_assert_true(drv_ring_is_busy(&p->b.qp->sq));
    g_assert_cmpuint(peer_discard(p), ==, BUSY_PACKETS);
    return p;
}

static void test_ack_sends_what_waits(void)
{
    g_autoptr(Pair) p = busy_pair();

    post_silently(p, 3);
    peer_ack(p, BUSY_PACKETS - 2, ROCE_ACK_NO_CREDITS);
    peer_expect(p, ROCE_OP_WRITE, BUSY_PACKETS);
    g_assert_false(drv_ring_is_busy(&p->b.qp->sq));
}

static void post_as_it_goes_idle(Host *host, uint64_t addr)
{
    Pair *p = host->world->opaque;

    if (addr == p->b.qp->sq.base + offsetof(struct rxf_ring_header, busy)) {
        post_silently(p, 3);
    }
}

static void test_last_moment(void)
{
    g_autoptr(Pair) p = busy_pair();

    p->world->opaque = p;
    p->world->on_ring_write = post_as_it_goes_idle;
    peer_ack(p, BUSY_PACKETS - 1, ROCE_ACK_NO_CREDITS);
    peer_expect(p, ROCE_OP_WRITE, BUSY_PACKETS);
}

static void test_error(void)
{
    g_autoptr(Pair) p = busy_pair();

    post_silently(p, 3);
    peer_ack(p, 0, ROCE_NAK_ACCESS);
    drv_expect(p->b.cq, 1, RXF_WC_REM_ACCESS_ERR);
    drv_expect(p->b.cq, 2, RXF_WC_WR_FLUSH_ERR);
    drv_expect(p->b.cq, 3, RXF_WC_WR_FLUSH_ERR);
    g_assert_false(drv_ring_is_busy(&p->b.qp->sq));
}

static void test_leaving_rts(void)
{
    static const enum rxf_qp_state states[] = { RXF_QPS_RESET, RXF_QPS_ERR };

    for (size_t i = 0; i < G_N_ELEMENTS(states); i++) {
        g_autoptr(Pair) p = busy_pair();

        assert_ok(drv_set_state(p->b.qp, states[i]));
        g_assert_false(drv_ring_is_busy(&p->b.qp->sq));
    }
}

/* After a lost ACK, only a new request could draw another */
static void test_no_retries(void)
{
    for (int timeout = 0; timeout <= 1; timeout++) {
        g_autoptr(Pair) p = pair_idle(RXF_QPT_RC);

        p->b.attr.timeout = timeout;
        p->b.attr.retry_cnt = !timeout;
        peer_start(p);
        drv_post_send(p->b.qp, write_from_b(p, 1, BUSY_PACKETS));
        g_assert_cmpuint(peer_discard(p), ==, BUSY_PACKETS);
        g_assert_false(drv_ring_is_busy(&p->b.qp->sq));
    }
}

static void test_migration(void)
{
    g_autoptr(Pair) p = busy_pair();

    host_migrate(p->b.host);
    peer_ack(p, BUSY_PACKETS - 1, ROCE_ACK_NO_CREDITS);
    world_run(p->world, 0);
    g_assert_false(drv_ring_is_busy(&p->b.qp->sq));
}

static bool expect_doorbell(Pair *p)
{
    return rxf_nic_expect(p->b.host->nic, RXF_BAR_DOORBELLS, RXF_DB_QP,
                          p->b.qp->qpn);
}

static Pair *polled_pair(void)
{
    Pair *p = peer_new(RXF_QPT_RC);

    g_assert_true(expect_doorbell(p));
    return p;
}

static void test_polled_ring(void)
{
    g_autoptr(Pair) p = polled_pair();
    RxfNic *nic = p->b.host->nic;

    for (int psn = 0; psn < 3; psn++) {
        g_assert_false(rxf_nic_poll_rings(nic, false));
        post_silently(p, psn);
        g_assert_true(rxf_nic_poll_rings(nic, false));
        peer_expect(p, ROCE_OP_WRITE, psn);
        peer_ack(p, psn, ROCE_ACK_NO_CREDITS);
    }
    g_assert_cmpuint(rxf_nic_requests(nic), ==, 3);
}

static void test_polling_stops_at_the_last_moment(void)
{
    g_autoptr(Pair) p = polled_pair();

    p->world->opaque = p;
    p->world->on_ring_write = post_as_it_goes_idle;
    g_assert_true(rxf_nic_poll_rings(p->b.host->nic, true));
    peer_expect(p, ROCE_OP_WRITE, 0);
    g_assert_false(drv_ring_is_busy(&p->b.qp->sq));
}

static void test_quiet_ring_is_not_polled(void)
{
    g_autoptr(Pair) p = polled_pair();

    world_run(p->world, 11 * RXF_MS);
    g_assert_false(rxf_nic_poll_rings(p->b.host->nic, false));
    g_assert_false(drv_ring_is_busy(&p->b.qp->sq));
}

static void test_polled_qp_goes_away(void)
{
    g_autoptr(Pair) p = polled_pair();

    post_silently(p, 1);
    assert_ok(drv_set_state(p->b.qp, RXF_QPS_ERR));
    drv_expect(p->b.cq, 1, RXF_WC_WR_FLUSH_ERR);
    g_assert_false(drv_ring_is_busy(&p->b.qp->sq));
    assert_ok(drv_command_on(p->b.drv, RXF_CMD_DESTROY_QP, p->b.qp->qpn));
    g_assert_false(rxf_nic_poll_rings(p->b.host->nic, false));
    g_assert_false(expect_doorbell(p));
}

static void test_other_context_starts_no_polling(void)
{
    g_autoptr(Pair) p = peer_new(RXF_QPT_RC);

    for (int context = 0; context < 2; context++) {
        g_assert_false(rxf_nic_expect(p->b.host->nic, RXF_BAR_CONTEXTS,
                                      context * RXF_CONTEXT_SIZE + RXF_DB_QP,
                                      p->b.qp->qpn));
    }
    g_assert_false(drv_ring_is_busy(&p->b.qp->sq));
}

#define RACES 4000

/* The lock stands for the host's, which a guest takes only for a doorbell */
typedef struct Race {
    Pair *p;
    GMutex lock;
    atomic_int started, posted;
} Race;

static void wait_for(atomic_int *counter, int value)
{
    for (int spins = 0; *counter < value; spins++) {
        if (spins > 2000) {
            g_thread_yield();
        }
    }
}

/* It aims at the moment in which the ring stops being busy */
static void *post_as_a_driver_does(void *opaque)
{
    Race *race = opaque;
    DrvQp *qp = race->p->b.qp;
    DrvWr wr = write_from_b(race->p, 3, 1);
    int delay = 0;

    for (int round = 1; round <= RACES; round++) {
        wait_for(&race->started, round);
        for (int i = 0; i < delay; i++) {
            atomic_thread_fence(memory_order_seq_cst);
        }
        g_assert_true(drv_queue_send(qp, &wr));
        atomic_thread_fence(memory_order_seq_cst);
        if (drv_ring_is_busy(&qp->sq)) {
            delay += 1 + delay / 64;
        } else {
            delay -= MIN(delay, 1 + delay / 64);
            g_mutex_lock(&race->lock);
            drv_ring_qp(qp);
            g_mutex_unlock(&race->lock);
        }
        race->posted = round;
    }
    return NULL;
}

static void test_two_threads(void)
{
    g_autoptr(Pair) p = peer_new(RXF_QPT_RC);
    Race race = { .p = p };
    GThread *guest = g_thread_new("guest", post_as_a_driver_does, &race);

    for (int round = 1, psn = 0; round <= RACES; round++, psn++) {
        drv_post_send(p->b.qp, write_from_b(p, 2, BUSY_PACKETS));
        g_assert_cmpuint(peer_discard(p), ==, BUSY_PACKETS);
        psn += BUSY_PACKETS;
        peer_ack(p, psn - 1, ROCE_ACK_NO_CREDITS);

        race.started = round;
        g_mutex_lock(&race.lock);
        host_run(p->b.host);
        g_mutex_unlock(&race.lock);
        wait_for(&race.posted, round);

        peer_expect(p, ROCE_OP_WRITE, psn);
        peer_ack(p, psn, ROCE_ACK_NO_CREDITS);
        drv_expect(p->b.cq, 2, RXF_WC_SUCCESS);
        drv_expect(p->b.cq, 3, RXF_WC_SUCCESS);
    }
    g_thread_join(guest);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/busy/ack-sends-what-waits", test_ack_sends_what_waits);
    g_test_add_func("/busy/last-moment", test_last_moment);
    g_test_add_func("/busy/error", test_error);
    g_test_add_func("/busy/leaving-rts", test_leaving_rts);
    g_test_add_func("/busy/no-retries", test_no_retries);
    g_test_add_func("/busy/migration", test_migration);
    g_test_add_func("/busy/polled-ring", test_polled_ring);
    g_test_add_func("/busy/polling-stops-at-the-last-moment",
                    test_polling_stops_at_the_last_moment);
    g_test_add_func("/busy/quiet-ring-is-not-polled",
                    test_quiet_ring_is_not_polled);
    g_test_add_func("/busy/polled-qp-goes-away", test_polled_qp_goes_away);
    g_test_add_func("/busy/other-context-starts-no-polling",
                    test_other_context_starts_no_polling);
    g_test_add_func("/busy/two-threads", test_two_threads);
    return g_test_run();
}
