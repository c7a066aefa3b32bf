/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The six transport rules
 */

#include "harness/pair.h"

static DrvWr unsignaled(DrvWr wr)
{
    wr.flags = 0;
    return wr;
}

static DrvWr with_bad_lkey(DrvWr wr)
{
    wr.sge.key ^= 1;
    return wr;
}

static void test_1_later_requests_are_flushed(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvWr bad = with_bad_lkey(unsignaled(pair_wr(p, 0, RXF_WR_WRITE, 8)));

    g_assert_true(drv_queue_send(p->a.qp, &bad));
    for (int id = 1; id <= 10; id++) {
        DrvWr wr = pair_wr(p, id, RXF_WR_WRITE, 8);

        drv_post_send(p->a.qp, id % 2 ? unsignaled(wr) : wr);
    }
    drv_expect(p->a.cq, 0, RXF_WC_LOC_PROT_ERR);
    for (int id = 1; id <= 10; id++) {
        struct rxf_cqe cqe = drv_expect(p->a.cq, id, RXF_WC_WR_FLUSH_ERR);

        g_assert_cmpuint(cqe.qpn, ==, p->a.qp->qpn);
    }
    assert_no_cqe(p->a.cq);
    assert_untouched(&p->b);
}

static void test_1_receives_are_flushed_without_a_doorbell(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    end_recv(&p->b, 1, 8);
    assert_ok(drv_set_state(p->b.qp, RXF_QPS_ERR));
    drv_expect(p->b.cq, 1, RXF_WC_WR_FLUSH_ERR);
    world_run(p->world, 10 * SECOND);
    end_recv(&p->b, 2, 8);
    end_recv(&p->b, 3, 8);
    drv_expect(p->b.cq, 2, RXF_WC_WR_FLUSH_ERR);
    drv_expect(p->b.cq, 3, RXF_WC_WR_FLUSH_ERR);
    assert_no_cqe(p->b.cq);
}

static void test_2_flushing_survives_ring_wraps(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    assert_ok(drv_set_state(p->a.qp, RXF_QPS_ERR));
    for (int batch = 1, id = 0; batch < 64; batch++, id += batch) {
        for (int i = 0; i < batch; i++) {
            drv_post_send(p->a.qp,
                          unsignaled(pair_wr(p, id + i, RXF_WR_SEND, 8)));
        }
        for (int i = 0; i < batch; i++) {
            drv_expect(p->a.cq, id + i, RXF_WC_WR_FLUSH_ERR);
            end_recv(&p->a, id + i, 8);
        }
        for (int i = 0; i < batch; i++) {
            drv_expect(p->a.cq, id + i, RXF_WC_WR_FLUSH_ERR);
        }
        g_assert_cmpuint(drv_ring_consumer(&p->a.qp->sq), ==,
                         p->a.qp->sq.index);
        g_assert_cmpuint(drv_ring_consumer(&p->a.qp->rq), ==,
                         p->a.qp->rq.index);
    }
    assert_no_cqe(p->a.cq);
}

/* A good WRITE, then @bad, then a WRITE that must not happen */
static void check_own_cause(Pair *p, DrvWr bad, enum rxf_wc_status status)
{
    drv_post_send(p->a.qp, pair_pmem_write(p, 1, 0, 3000));
    drv_post_send(p->a.qp, bad);
    drv_post_send(p->a.qp, pair_wr(p, 3, RXF_WR_WRITE, 8));
    drv_expect(p->a.cq, 1, RXF_WC_SUCCESS);
    drv_expect(p->a.cq, 2, status);
    drv_expect(p->a.cq, 3, RXF_WC_WR_FLUSH_ERR);
    g_assert_cmpmem(p->b.host->pmem, 3000, p->a.buf, 3000);
    assert_untouched(&p->b);
    assert_state(p->a.qp, RXF_QPS_ERR);
}

static void test_3_bad_lkey_reports_its_own_cause(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    check_own_cause(p, with_bad_lkey(pair_wr(p, 2, RXF_WR_WRITE, 8)),
                    RXF_WC_LOC_PROT_ERR);
    assert_logged(&p->a, "does not exist");
    assert_state(p->b.qp, RXF_QPS_RTS);
}

static void test_3_bad_rkey_reports_its_own_cause(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvWr bad = pair_wr(p, 2, RXF_WR_WRITE, 8);

    bad.rkey ^= 1;
    check_own_cause(p, bad, RXF_WC_REM_ACCESS_ERR);
    assert_event(&p->b, RXF_EVENT_QP_ACCESS_ERR, p->b.qp->qpn);
    assert_counter(&p->b, TX_NAK_ACCESS, 1);
    assert_counter(&p->a, RX_NAK_ACCESS, 1);
}

static void test_3_short_receive_reports_its_own_cause(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    end_recv(&p->b, 7, 99);
    end_recv(&p->b, 8, 100);
    check_own_cause(p, pair_wr(p, 2, RXF_WR_SEND, 100), RXF_WC_REM_INV_REQ_ERR);
    drv_expect(p->b.cq, 7, RXF_WC_LOC_LEN_ERR);
    drv_expect(p->b.cq, 8, RXF_WC_WR_FLUSH_ERR);
}

static void test_3_bad_receive_key_reports_its_own_cause(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    drv_post_recv(p->b.qp, 7, (DrvSge) { p->b.mr.addr, 100, p->b.mr.key ^ 1 });
    check_own_cause(p, pair_wr(p, 2, RXF_WR_SEND, 100), RXF_WC_REM_OP_ERR);
    drv_expect(p->b.cq, 7, RXF_WC_LOC_PROT_ERR);
}

static void test_4_flush_needs_rights_on_qp_and_mr(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    for (unsigned i = 0; i < 3 * 4 * 4; i++) {
        unsigned wanted = i / 16 + 1, on_qp = i / 4 % 4, on_mr = i % 4;
        DrvWr wr = pair_flush(p, i, 0, 64);

        pair_create(p, (DrvQpInit) { 0 }, (DrvQpInit) { 0 });
        p->b.attr.access = htole32(DRV_ACCESS_RW |
                                   on_qp * RXF_ACCESS_FLUSH_GLOBAL);
        pair_start(p);
        wr.placement = wanted;
        wr.rkey = drv_reg_mr(p->b.drv, 0, HOST_PMEM, 64, DRV_ACCESS_RW |
                             on_mr * RXF_ACCESS_FLUSH_GLOBAL).key;
        pair_do(p, wr, wanted & ~on_qp ? RXF_WC_REM_INV_REQ_ERR :
                       wanted & ~on_mr ? RXF_WC_REM_ACCESS_ERR
                                       : RXF_WC_SUCCESS);
    }
}

static void test_5_capabilities_are_true(void)
{
    const uint32_t others = RXF_CAP_ATOMIC_WRITE | RXF_CAP_PAGING |
                            RXF_CAP_RELAXED_ORDERING | RXF_CAP_NET_OFFLOADS |
                            RXF_CAP_CONTEXTS | RXF_CAP_TIMESTAMPS |
                            RXF_CAP_IGNORE_OVERRUN | RXF_CAP_MODERATION |
                            RXF_CAP_MODIFY_KEY | RXF_CAP_XRC;
    HostConfig off = pair_config();
    g_autoptr(Pair) p = NULL;
    DrvMr mr;

    off.nic.flush = false;
    p = pair_hosts(pair_config(), off);
    g_assert_cmphex(le32toh(drv_query_device(p->a.drv).caps), ==,
                    others | RXF_CAP_FLUSH);
    g_assert_cmphex(le32toh(drv_query_device(p->b.drv).caps), ==, others);
    for (unsigned rights = 1; rights < 4; rights++) {
        g_assert_cmpint(drv_try_reg_mr(p->b.drv, 0, HOST_PMEM, 64,
                                       rights * RXF_ACCESS_FLUSH_GLOBAL, &mr),
                        ==, RXF_ERR_UNSUPPORTED);
    }

    pair_connect(p, RXF_QPT_RC);
    pair_do(p, pair_wr(p, 1, RXF_WR_ATOMIC_WRITE, 8), RXF_WC_SUCCESS);
    pair_do(p, pair_flush(p, 2, 0, 64), RXF_WC_REM_INV_REQ_ERR);
    assert_logged(&p->b, "flush=off");

    pair_connect(p, RXF_QPT_RC);
    drv_post_send(p->b.qp, pair_flush(p, 3, 0, 64));
    drv_expect(p->b.cq, 3, RXF_WC_LOC_QP_OP_ERR);
}

static void test_6_flush_waits_until_durable(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    static const uint8_t zeros[3000];

    p->b.host->hold_syncs = true;
    drv_post_send(p->a.qp, pair_pmem_write(p, 1, 0, 3000));
    drv_post_send(p->a.qp, pair_flush(p, 2, 1, 2000));
    drv_post_send(p->a.qp, pair_wr(p, 3, RXF_WR_ATOMIC_WRITE, 8));
    drv_post_send(p->a.qp, pair_wr(p, 4, RXF_WR_WRITE, 8));
    drv_expect(p->a.cq, 1, RXF_WC_SUCCESS);

    /* Long enough for retransmissions, which must not be answered either */
    world_run(p->world, 300 * MS);
    assert_counter(&p->a, TIMEOUTS, 4);
    assert_no_cqe(p->a.cq);
    assert_untouched(&p->b);
    g_assert_cmpmem(p->b.host->durable, 3000, zeros, 3000);

    host_finish_sync(p->b.host, true);
    g_assert_cmpuint(drv_expect(p->a.cq, 2, RXF_WC_SUCCESS).opcode, ==,
                     RXF_WC_FLUSH);
    drv_expect(p->a.cq, 3, RXF_WC_SUCCESS);
    drv_expect(p->a.cq, 4, RXF_WC_SUCCESS);
    g_assert_cmpmem(p->b.host->durable + 1, 2000, p->a.buf + 1, 2000);
    g_assert_cmpuint(p->b.host->durable[0] | p->b.host->durable[2001], ==, 0);
    assert_counter(&p->b, PERSISTENT_FLUSHES, 1);
    assert_counter(&p->b, ATOMIC_WRITES, 1);
}

static void test_6_failed_sync_is_an_error(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    p->b.host->hold_syncs = true;
    drv_post_send(p->a.qp, pair_flush(p, 1, 0, 64));
    drv_post_send(p->a.qp, pair_wr(p, 2, RXF_WR_ATOMIC_WRITE, 8));
    world_run(p->world, 0);
    host_finish_sync(p->b.host, false);
    drv_expect(p->a.cq, 1, RXF_WC_REM_OP_ERR);
    drv_expect(p->a.cq, 2, RXF_WC_WR_FLUSH_ERR);
    assert_untouched(&p->b);
    assert_event(&p->b, RXF_EVENT_QP_FATAL, p->b.qp->qpn);
}

static void test_6_only_pmem_can_be_persistent(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    uint32_t right = RXF_ACCESS_FLUSH_PERSISTENT;
    DrvMr mr;

    g_assert_cmpint(drv_try_reg_mr(p->b.drv, 0, p->b.mr.addr, 64, right, &mr),
                    ==, RXF_ERR_NOT_PERSISTENT);
    g_assert_cmpint(drv_try_reg_mr(p->b.drv, 0, HOST_PMEM, PMEM_SIZE + 1, right,
                                   &mr), ==, RXF_ERR_NOT_PERSISTENT);
    g_assert_cmpint(drv_create_key(p->b.drv, (struct rxf_key_attr) {
                        .type = RXF_KEY_DMA, .access = htole32(right)
                    }, &mr.key), ==, RXF_ERR_NOT_PERSISTENT);
    p->b.host->pmem_is_gone = true;
    pair_do(p, pair_flush(p, 1, 0, 64), RXF_WC_REM_OP_ERR);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/rules/1-later-requests-are-flushed",
                    test_1_later_requests_are_flushed);
    g_test_add_func("/rules/1-receives-are-flushed-without-a-doorbell",
                    test_1_receives_are_flushed_without_a_doorbell);
    g_test_add_func("/rules/2-flushing-survives-ring-wraps",
                    test_2_flushing_survives_ring_wraps);
    g_test_add_func("/rules/3-bad-lkey-reports-its-own-cause",
                    test_3_bad_lkey_reports_its_own_cause);
    g_test_add_func("/rules/3-bad-rkey-reports-its-own-cause",
                    test_3_bad_rkey_reports_its_own_cause);
    g_test_add_func("/rules/3-short-receive-reports-its-own-cause",
                    test_3_short_receive_reports_its_own_cause);
    g_test_add_func("/rules/3-bad-receive-key-reports-its-own-cause",
                    test_3_bad_receive_key_reports_its_own_cause);
    g_test_add_func("/rules/4-flush-needs-rights-on-qp-and-mr",
                    test_4_flush_needs_rights_on_qp_and_mr);
    g_test_add_func("/rules/5-capabilities-are-true",
                    test_5_capabilities_are_true);
    g_test_add_func("/rules/6-flush-waits-until-durable",
                    test_6_flush_waits_until_durable);
    g_test_add_func("/rules/6-failed-sync-is-an-error",
                    test_6_failed_sync_is_an_error);
    g_test_add_func("/rules/6-only-pmem-can-be-persistent",
                    test_6_only_pmem_can_be_persistent);
    return g_test_run();
}
