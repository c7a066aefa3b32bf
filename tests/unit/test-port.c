/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The port: its other addresses, its mirror, and Soft-RoCE as its peer
 */

#include "harness/pair.h"

static int set_gid(End *end, uint32_t index, const Drv *address)
{
    struct rxf_command cmd = { .opcode = RXF_CMD_SET_GID };

    cmd.handle = htole32(index);
    cmd.gid.vlan = htole16(RXF_NO_VLAN);
    memcpy(cmd.gid.gid, address->gid, sizeof(cmd.gid.gid));
    memcpy(cmd.gid.mac, address->mac, sizeof(cmd.gid.mac));
    return drv_command(end->drv, &cmd);
}

/* Two QPs of b's, between two addresses. Returns the first. */
static DrvQp *connect_within_b(Pair *p, const Drv *from, const Drv *to)
{
    DrvQp *x = drv_create_qp(p->b.drv, (DrvQpInit) { 0 });
    DrvQp *y = drv_create_qp(p->b.drv, (DrvQpInit) { 0 });

    drv_bring_up(x, drv_default_attr(drv_av(from, to), y->qpn));
    drv_bring_up(y, drv_default_attr(drv_av(to, from), x->qpn));
    return x;
}

static void test_gid_with_its_own_mac(void)
{
    g_autoptr(Pair) p = pair_idle(RXF_QPT_RC);
    g_autofree Frame *frame = NULL;
    RocePort *port;
    Drv macvlan, none = { 0 };
    DrvQp *qp;
    RxfFrame view;

    world_address(&macvlan, 50);
    g_assert_cmpint(set_gid(&p->b, RXF_MAX_GIDS, &macvlan), ==,
                    RXF_ERR_INVALID);
    assert_ok(set_gid(&p->b, RXF_MAX_GIDS - 1, &macvlan));
    host_migrate(p->b.host);
    port = &p->b.host->nic->transport.port;

    qp = connect_within_b(p, p->b.drv, &macvlan);
    drv_post_send(qp, peer_wr(p, 1, RXF_WR_WRITE, 8));
    drv_expect(qp->send_cq, 1, RXF_WC_SUCCESS);
    g_assert_cmpuint(peer_discard(p), ==, 0);

    drv_post_send(connect_within_b(p, &macvlan, &p->stranger), (DrvWr) { 0 });
    frame = g_queue_pop_head(&p->world->strays);
    g_assert_cmpmem(frame->data + ROCE_MAC_LEN, ROCE_MAC_LEN, macvlan.mac,
                    ROCE_MAC_LEN);

    memcpy(frame->data, macvlan.mac, ROCE_MAC_LEN);
    view = (RxfFrame) { .data = frame->data, .len = frame->len };
    g_assert_true(roce_port_receive(port, &view));
    assert_ok(set_gid(&p->b, RXF_MAX_GIDS - 1, &none));
    g_assert_false(roce_port_receive(port, &view));
}

static void count_frame(Host *from, const uint8_t *frame, size_t len)
{
    ++*(unsigned *)from->world->opaque;
}

static void test_mirrored_loopback_waits_for_the_wire(void)
{
    HostConfig config = pair_config();
    g_autoptr(Pair) p = NULL;
    unsigned mirrored = 0;
    DrvWr wr;
    DrvQp *qp;

    config.nic.mirror_loopback = true;
    p = pair_hosts(config, config);
    pair_connect(p, RXF_QPT_RC);
    p->world->on_send = count_frame;
    p->world->opaque = &mirrored;
    end_set_port(&p->b, false, RXF_MIN_MTU);
    qp = connect_within_b(p, p->b.drv, p->b.drv);
    wr = peer_wr(p, 1, RXF_WR_WRITE, BUF_SIZE);

    host_set_wire_full(p->b.host, true);
    drv_post_send(qp, wr);
    assert_no_cqe(qp->send_cq);
    assert_counter(&p->b, TX_PACKETS, 1);
    host_set_wire_full(p->b.host, false);
    drv_expect(qp->send_cq, 1, RXF_WC_SUCCESS);
    g_assert_cmpuint(mirrored, >, BUF_SIZE / MTU);
    assert_counter(&p->b, TX_PACKETS, mirrored);
}

/* Of the next frame that b sends, which is a FLUSH */
static bool has_soft_icrc(Pair *p)
{
    g_autofree Frame *frame = NULL;
    uint32_t icrc;

    while (!p->world->strays.length) {
        g_assert_true(world_step(p->world, RXF_NEVER - 1));
    }
    frame = g_queue_pop_head(&p->world->strays);
    memcpy(&icrc, frame->data + frame->len - 4, 4);
    return le32toh(icrc) != roce_icrc(frame->data + ROCE_ETH_LEN,
                                      frame->len - ROCE_ETH_LEN - 4);
}

static void flush_on_new_qp(Pair *p, uint8_t retry_cnt)
{
    pair_create(p, (DrvQpInit) { 0 }, (DrvQpInit) { 0 });
    p->b.attr.retry_cnt = retry_cnt;
    peer_start(p);
    drv_post_send(p->b.qp, peer_wr(p, 1, RXF_WR_FLUSH, 8));
}

static void answer_flush(Pair *p, bool soft_roce)
{
    RocePacket response = peer_request(p, ROCE_OP_READ_RESPONSE, 0, 0);

    response.soft_roce = soft_roce;
    peer_send(p, response);
    drv_expect(p->b.cq, 1, RXF_WC_SUCCESS);
}

static void test_soft_roce_is_remembered(void)
{
    g_autoptr(Pair) p = pair_hosts(pair_config(), pair_config());

    flush_on_new_qp(p, 1);
    g_assert_false(has_soft_icrc(p));
    g_assert_true(has_soft_icrc(p));
    answer_flush(p, true);

    /* The first try is lost */
    flush_on_new_qp(p, 1);
    g_assert_true(has_soft_icrc(p));
    g_assert_true(has_soft_icrc(p));

    /* Another NIC has taken the address */
    answer_flush(p, false);
    flush_on_new_qp(p, 1);
    g_assert_false(has_soft_icrc(p));
}

static void test_mended_soft_roce_is_remembered(void)
{
    g_autoptr(Pair) p = peer_new(RXF_QPT_UD);
    RocePacket datagram = peer_request(p, ROCE_OP_SEND, 0, 8);

    datagram.soft_roce = true;
    peer_send(p, datagram);
    flush_on_new_qp(p, 2);
    g_assert_true(has_soft_icrc(p));
    g_assert_true(has_soft_icrc(p));
    g_assert_false(has_soft_icrc(p));
    answer_flush(p, true);
    flush_on_new_qp(p, 2);
    g_assert_false(has_soft_icrc(p));
}

static void test_port_counters(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_UD);
    struct rxf_av group = drv_av(p->a.drv, p->b.drv);
    DrvWr wr = pair_wr(p, 1, RXF_WR_SEND, 8);

    pair_do(p, wr, RXF_WC_SUCCESS);
    group.dmac[0] |= 1;
    wr.ah = drv_create_ah(p->a.drv, 0, group);
    pair_do(p, wr, RXF_WC_SUCCESS);
    world_run(p->world, 0);
    assert_counter(&p->a, TX_MULTICAST, 1);
    assert_counter(&p->b, RX_MULTICAST, 1);
    assert_counter(&p->b, RX_PACKETS, 2);

    end_set_port(&p->a, false, RXF_MAX_MTU);
    end_set_port(&p->a, true, RXF_MAX_MTU);
    host_migrate(p->a.host);
    assert_counter(&p->a, LINK_DOWNED, 1);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/port/gid-with-its-own-mac", test_gid_with_its_own_mac);
    g_test_add_func("/port/mirrored-loopback-waits-for-the-wire",
                    test_mirrored_loopback_waits_for_the_wire);
    g_test_add_func("/port/soft-roce-is-remembered",
                    test_soft_roce_is_remembered);
    g_test_add_func("/port/mended-soft-roce-is-remembered",
                    test_mended_soft_roce_is_remembered);
    g_test_add_func("/port/counters", test_port_counters);
    return g_test_run();
}
