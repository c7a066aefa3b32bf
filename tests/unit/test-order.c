/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What may take effect before an earlier READ or FLUSH, and what may not
 */

#include "harness/pair.h"

static Pair *behind_a_slow_flush(uint32_t opcode, uint32_t flags)
{
    Pair *p = pair_new(RXF_QPT_RC);
    DrvWr wr = pair_wr(p, 2, opcode, 8);

    wr.flags |= flags;
    p->b.host->hold_syncs = true;
    end_recv(&p->b, 7, 8);
    drv_post_send(p->a.qp, pair_flush(p, 1, 0, 8));
    drv_post_send(p->a.qp, wr);
    assert_no_cqe(p->a.cq);
    return p;
}

static void finish_in_order(Pair *p)
{
    host_finish_sync(p->b.host, true);
    drv_expect(p->a.cq, 1, RXF_WC_SUCCESS);
    drv_expect(p->a.cq, 2, RXF_WC_SUCCESS);
    assert_counter(&p->a, RETRANSMISSIONS, 0);
}

static void test_write_and_send_overtake_a_flush(void)
{
    for (uint32_t op = RXF_WR_WRITE; op <= RXF_WR_SEND_IMM; op++) {
        g_autoptr(Pair) p = behind_a_slow_flush(op, 0);

        g_assert_cmpmem(p->b.buf, 8, p->a.buf, 8);
        /* Soft-RoCE would take an ACK for the FLUSH's answer */
        assert_counter(&p->b, TX_PACKETS, 0);
        finish_in_order(p);
    }
}

static void test_the_rest_wait_for_a_flush(void)
{
    static const uint32_t cases[][2] = {
        { RXF_WR_WRITE, RXF_SEND_FENCE }, { RXF_WR_SEND, RXF_SEND_FENCE },
        { RXF_WR_ATOMIC_WRITE, 0 }, { RXF_WR_FETCH_ADD, 0 },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Pair) p = behind_a_slow_flush(cases[i][0], cases[i][1]);

        assert_untouched(&p->b);
        finish_in_order(p);
    }
}

static void test_a_flush_leaves_out_what_overtakes_it(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    drv_post_send(p->a.qp, pair_flush(p, 1, 0, 8));
    drv_post_send(p->a.qp, pair_pmem_write(p, 2, 0, 8));
    drv_expect(p->a.cq, 1, RXF_WC_SUCCESS);
    g_assert_cmpuint(host_cut_power(p->b.host, 0), ==, 8);
}

/* Returns what a READ brings back, with a WRITE of the same word behind it */
static uint64_t read_then_write(Pair *p, End *target, uint32_t flags)
{
    DrvWr read = pair_wr(p, 1, RXF_WR_READ, 8);
    DrvWr write = pair_wr(p, 2, RXF_WR_WRITE, 8);

    read.addr = write.addr = target->mr.addr + 8;
    read.rkey = write.rkey = target->mr.key;
    write.data = "\1\0\0\0\0\0\0";
    write.flags |= flags;
    memset(target->buf + 8, 0, 8);
    g_assert_true(drv_queue_send(p->a.qp, &read));
    drv_post_send(p->a.qp, write);
    while (host_deliver(p->b.host)) {
        continue;
    }
    drv_expect(p->a.cq, 1, RXF_WC_SUCCESS);
    drv_expect(p->a.cq, 2, RXF_WC_SUCCESS);
    return end_word(&p->a, 0);
}

static void test_write_overtakes_a_read(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    g_assert_cmpuint(read_then_write(p, &p->b, 0), ==, 1);
    g_assert_cmpuint(read_then_write(p, &p->b, RXF_SEND_FENCE), ==, 0);

    p->a.qp = drv_create_qp(p->a.drv, (DrvQpInit) { .send_cq = p->a.cq });
    drv_bring_up(p->a.qp, drv_default_attr(drv_av(p->a.drv, p->a.drv),
                                           p->a.qp->qpn));
    g_assert_cmpuint(read_then_write(p, &p->a, 0), ==, 1);
    g_assert_cmpuint(read_then_write(p, &p->a, RXF_SEND_FENCE), ==, 0);
}

static void test_an_overtaker_fails_in_its_turn(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvWr bad = pair_wr(p, 2, RXF_WR_WRITE, 8);

    bad.rkey ^= 1;
    p->b.host->hold_syncs = true;
    drv_post_send(p->a.qp, pair_flush(p, 1, 0, 8));
    drv_post_send(p->a.qp, bad);
    drv_post_send(p->a.qp, pair_wr(p, 3, RXF_WR_WRITE, 8));
    assert_no_cqe(p->a.cq);
    host_finish_sync(p->b.host, true);
    drv_expect(p->a.cq, 1, RXF_WC_SUCCESS);
    drv_expect(p->a.cq, 2, RXF_WC_REM_ACCESS_ERR);
    drv_expect(p->a.cq, 3, RXF_WC_WR_FLUSH_ERR);
    assert_logged(&p->b, "does not exist");
    assert_untouched(&p->b);
}

static void test_a_dying_qp_does_not_acknowledge_a_flush(void)
{
    g_autoptr(Pair) p = behind_a_slow_flush(RXF_WR_WRITE, 0);

    assert_ok(drv_command_on(p->b.drv, RXF_CMD_DESTROY_QP, p->b.qp->qpn));
    assert_counter(&p->b, TX_PACKETS, 0);
}

static void test_migration_between_the_two(void)
{
    g_autoptr(Pair) p = behind_a_slow_flush(RXF_WR_SEND, 0);

    host_migrate(p->b.host);
    drv_expect(p->a.cq, 1, RXF_WC_SUCCESS);
    drv_expect(p->a.cq, 2, RXF_WC_SUCCESS);
    drv_expect(p->b.cq, 7, RXF_WC_SUCCESS);
    assert_no_cqe(p->b.cq);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/order/write-and-send-overtake-a-flush",
                    test_write_and_send_overtake_a_flush);
    g_test_add_func("/order/the-rest-wait-for-a-flush",
                    test_the_rest_wait_for_a_flush);
    g_test_add_func("/order/a-flush-leaves-out-what-overtakes-it",
                    test_a_flush_leaves_out_what_overtakes_it);
    g_test_add_func("/order/write-overtakes-a-read",
                    test_write_overtakes_a_read);
    g_test_add_func("/order/an-overtaker-fails-in-its-turn",
                    test_an_overtaker_fails_in_its_turn);
    g_test_add_func("/order/a-dying-qp-does-not-acknowledge-a-flush",
                    test_a_dying_qp_does_not_acknowledge_a_flush);
    g_test_add_func("/order/migration-between-the-two",
                    test_migration_between_the_two);
    return g_test_run();
}
