/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * UD, QP 1, multicast, and what UC does about loss
 */

#include "harness/pair.h"

static void test_ud_header(void)
{
    /* The kernel gets the VLAN's priority, and programs the packet's type */
    static const uint8_t sl[] = { 2, 1, 0, 3 };

    for (int i = 0; i < 4; i++) {
        bool ipv6 = i & 1;
        g_autoptr(Pair) p = pair_new(i & 2 ? RXF_QPT_GSI : RXF_QPT_UD);
        struct rxf_av av = drv_av(p->a.drv, p->b.drv);
        DrvWr wr = pair_wr(p, 1, RXF_WR_SEND, 8);
        size_t size = ipv6 ? 16 : 4;
        struct rxf_cqe cqe;

        av.sgid[0] = av.dgid[0] = ipv6 ? 0xfd : 0;
        av.vlan = htole16(ipv6 ? 0x6005 : RXF_NO_VLAN);
        wr.ah = drv_create_ah(p->a.drv, 0, av);
        end_recv(&p->b, 7, DRV_GRH_LEN + 8);
        pair_do(p, wr, RXF_WC_SUCCESS);
        cqe = drv_expect(p->b.cq, 7, RXF_WC_SUCCESS);
        g_assert_cmpuint(cqe.ip_version, ==, ipv6 ? 6 : 4);
        g_assert_cmphex(cqe.vlan, ==, le16toh(av.vlan));
        g_assert_cmpuint(cqe.sl, ==, sl[i]);
        g_assert_cmpmem(cqe.smac, 6, p->a.drv->mac, 6);
        g_assert_cmphex(p->b.buf[ipv6 ? 0 : 20], ==, ipv6 ? 0x60 : 0x45);
        g_assert_cmpmem(p->b.buf + 40 - 2 * size, size, av.sgid + 16 - size,
                        size);
        g_assert_cmpmem(p->b.buf + 40 - size, size, av.dgid + 16 - size, size);
        g_assert_cmpmem(p->b.buf + 40, 8, p->a.buf, 8);
    }
}

static void test_ud_drops(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_UD);
    DrvWr wr = pair_wr(p, 1, RXF_WR_SEND, 8);

    pair_do(p, wr, RXF_WC_SUCCESS);
    pair_do(p, wr, RXF_WC_SUCCESS);
    assert_logged(&p->b, "no receive");
    g_assert_cmpuint(p->b.host->logs, ==, 1);

    end_recv(&p->b, 7, 100);
    wr.qkey++;
    pair_do(p, wr, RXF_WC_SUCCESS);
    assert_logged(&p->b, "Q_Key");
    assert_no_cqe(p->b.cq);
    assert_counter(&p->b, RX_DROPPED, 3);

    /* The top bit asks for the sender's own */
    wr.qkey = 0x80000000;
    pair_do(p, wr, RXF_WC_SUCCESS);
    drv_expect(p->b.cq, 7, RXF_WC_SUCCESS);
}

static void test_ud_errors(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_UD);
    DrvWr wr = pair_wr(p, 1, RXF_WR_SEND, 8);

    end_recv(&p->b, 7, DRV_GRH_LEN + 7);
    pair_do(p, wr, RXF_WC_SUCCESS);
    assert_no_cqe(p->b.cq);
    assert_untouched(&p->b);
    assert_logged(&p->b, "dropped: the receive (wr_id 7) holds only 47 bytes");
    pair_do(p, pair_wr(p, 1, RXF_WR_SEND, 7), RXF_WC_SUCCESS);
    drv_expect(p->b.cq, 7, RXF_WC_SUCCESS);

    wr.ah = drv_create_ah(p->a.drv, 1, drv_av(p->a.drv, p->b.drv));
    pair_do(p, wr, RXF_WC_LOC_QP_OP_ERR);
    assert_ok(drv_set_state(p->a.qp, RXF_QPS_RTS));
    wr.ah = 0xbad;
    pair_do(p, wr, RXF_WC_LOC_QP_OP_ERR);

    assert_ok(drv_set_state(p->a.qp, RXF_QPS_RTS));
    end_set_port(&p->a, true, 1500);
    pair_do(p, pair_wr(p, 2, RXF_WR_SEND, 1024), RXF_WC_SUCCESS);
    pair_do(p, pair_wr(p, 3, RXF_WR_SEND, 1025), RXF_WC_LOC_LEN_ERR);
}

static void test_gsi(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_GSI);
    struct rxf_command second = {
        .opcode = RXF_CMD_CREATE_QP, .flags = RXF_CMD_PRIVILEGED,
        .qp.type = RXF_QPT_GSI,
    };

    g_assert_cmpuint(p->b.qp->qpn, ==, 1);
    g_assert_cmpint(drv_command(p->b.drv, &second), ==, RXF_ERR_INVALID);
    end_recv(&p->b, 7, DRV_GRH_LEN + 256);
    pair_do(p, pair_wr(p, 1, RXF_WR_SEND, 257), RXF_WC_SUCCESS);
    assert_no_cqe(p->b.cq);
    host_migrate(p->b.host);
    host_cut_power(p->b.host, 0);
    pair_do(p, pair_wr(p, 2, RXF_WR_SEND, 256), RXF_WC_SUCCESS);
    drv_expect(p->b.cq, 7, RXF_WC_SUCCESS);
}

static void check_multicast(const uint8_t *gid)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_UD);
    DrvQp *third = drv_create_qp(p->b.drv, (DrvQpInit) { .type = RXF_QPT_UD });
    DrvQp *members[] = { p->a.qp, p->b.qp, third };
    struct rxf_av av = drv_av(p->a.drv, p->b.drv);
    DrvWr wr = pair_wr(p, 1, RXF_WR_SEND, 8);

    drv_bring_up(third, p->b.attr);
    av.sgid[0] = gid[0] ? 0xfd : 0;
    memcpy(av.dgid, gid, sizeof(av.dgid));
    av.dmac[0] |= 1;
    wr.ah = drv_create_ah(p->a.drv, 0, av);
    wr.qpn = ROCE_MULTICAST_QPN;
    wr.flags = 0;
    for (int i = 0; i < 6; i++) {
        assert_ok(drv_mcast(members[i / 2], RXF_CMD_ATTACH_MCAST, gid));
        drv_post_recv(members[i / 2], i,
                      drv_sge(i < 2 ? p->a.pmem : p->b.pmem, 0, 100));
    }
    host_migrate(p->b.host);
    g_assert_cmpint(drv_command_on(p->b.drv, RXF_CMD_DESTROY_QP, third->qpn),
                    ==, RXF_ERR_BUSY);
    drv_post_send(p->a.qp, wr);
    for (int i = 0; i < 3; i++) {
        drv_expect(members[i]->recv_cq, 2 * i, RXF_WC_SUCCESS);
        assert_no_cqe(members[i]->recv_cq);
        assert_ok(drv_mcast(members[i], RXF_CMD_DETACH_MCAST, gid));
        g_assert_cmpint(drv_mcast(members[i], RXF_CMD_DETACH_MCAST, gid), ==,
                        RXF_ERR_INVALID);
    }
    drv_post_send(p->a.qp, wr);
    for (int i = 0; i < 3; i++) {
        assert_no_cqe(members[i]->recv_cq);
    }
    assert_ok(drv_command_on(p->b.drv, RXF_CMD_DESTROY_QP, third->qpn));
}

static void test_multicast(void)
{
    const uint8_t ipv4[16] = { [10] = 0xff, 0xff, 239, 1, 2, 3 };
    const uint8_t ipv6[16] = { 0xff, 0x0e, [15] = 1 };
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    check_multicast(ipv4);
    check_multicast(ipv6);
    g_assert_cmpint(drv_mcast(p->a.qp, RXF_CMD_ATTACH_MCAST, ipv6), ==,
                    RXF_ERR_INVALID);
    pair_connect(p, RXF_QPT_UD);
    g_assert_cmpint(drv_mcast(p->a.qp, RXF_CMD_ATTACH_MCAST, p->a.drv->gid), ==,
                    RXF_ERR_INVALID);
}

static void test_uc_loses_whole_messages(void)
{
    for (int nth = 1; nth <= 3; nth++) {
        g_autoptr(Pair) p = pair_new(RXF_QPT_UC);

        host_set_faults(p->a.host,
                        (RxfFaults) { .drop = RXF_CERTAIN, .nth = nth });
        end_recv(&p->b, 7, 3 * MTU);
        pair_do(p, pair_wr(p, 1, RXF_WR_SEND, 3 * MTU), RXF_WC_SUCCESS);
        assert_no_cqe(p->b.cq);
        pair_do(p, pair_wr(p, 2, RXF_WR_SEND, MTU + 1), RXF_WC_SUCCESS);
        g_assert_cmpuint(drv_expect(p->b.cq, 7, RXF_WC_SUCCESS).byte_len, ==,
                         MTU + 1);
        assert_counter(&p->b, TX_PACKETS, 0);
    }
}

static void test_senders_faults_do_no_harm(void)
{
    for (int type = RXF_QPT_UC; type <= RXF_QPT_UD; type++) {
        g_autoptr(Pair) p = peer_new(type);
        RocePacket bad_key = peer_request(p, ROCE_OP_WRITE, 0, 8);
        RocePacket invalidate = peer_request(p, ROCE_OP_SEND, 3, 8);

        bad_key.rkey ^= 1;
        invalidate.flags |= ROCE_INV;
        end_recv(&p->b, 7, 100);
        peer_send(p, bad_key);
        peer_send(p, peer_request(p, ROCE_OP_READ, 1, 8));
        peer_send(p, peer_request(p, ROCE_OP_FETCH_ADD, 2, 8));
        peer_send(p, invalidate);
        assert_untouched(&p->b);
        assert_counter(&p->b, RX_DROPPED, 4);
        peer_send(p, peer_request(p, ROCE_OP_SEND, 4, 8));
        drv_expect(p->b.cq, 7, RXF_WC_SUCCESS);
        g_assert_cmpuint(peer_discard(p), ==, 0);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/unreliable/ud-header", test_ud_header);
    g_test_add_func("/unreliable/ud-drops", test_ud_drops);
    g_test_add_func("/unreliable/ud-errors", test_ud_errors);
    g_test_add_func("/unreliable/gsi", test_gsi);
    g_test_add_func("/unreliable/multicast", test_multicast);
    g_test_add_func("/unreliable/uc-loses-whole-messages",
                    test_uc_loses_whole_messages);
    g_test_add_func("/unreliable/senders-faults-do-no-harm",
                    test_senders_faults_do_no_harm);
    return g_test_run();
}
