/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * CQs, SRQs, event queues, the admin queue and the Ethernet rings
 */

#include "harness/pair.h"

static void write_some(Pair *p, int first, int count)
{
    for (int id = first; id < first + count; id++) {
        drv_post_send(p->a.qp, pair_wr(p, id, RXF_WR_WRITE, 8));
    }
    world_run(p->world, 0);
}

static void expect_some(DrvQueue *cq, int first, int count)
{
    for (int id = first; id < first + count; id++) {
        drv_expect(cq, id, RXF_WC_SUCCESS);
    }
}

static Pair *pair_with_small_cq(void)
{
    Pair *p = pair_hosts(pair_config(), pair_config());

    pair_create(p, (DrvQpInit) { .send_cq = drv_create_cq(p->a.drv, 3) },
                (DrvQpInit) { 0 });
    pair_start(p);
    return p;
}

static void test_cq_resize(void)
{
    g_autoptr(Pair) p = pair_with_small_cq();

    /* The entries wrap around the end of the ring */
    write_some(p, 0, 6);
    expect_some(p->a.cq, 0, 6);
    write_some(p, 6, 4);
    g_assert_cmpint(drv_resize_cq(p->a.cq, 2), ==, RXF_ERR_INVALID);
    assert_ok(drv_resize_cq(p->a.cq, 7));
    write_some(p, 10, 60);
    expect_some(p->a.cq, 6, 61);
    assert_ok(drv_resize_cq(p->a.cq, 2));
    expect_some(p->a.cq, 67, 3);
    assert_no_cqe(p->a.cq);

    p->a.host->hole = p->a.cq->ring.base;
    g_assert_cmpint(drv_resize_cq(p->a.cq, 3), ==, RXF_ERR_DMA);
}

static void test_cq_overflow(void)
{
    g_autoptr(Pair) p = pair_with_small_cq();

    write_some(p, 0, 7);
    assert_no_event(&p->a, RXF_RING_ASYNC_EQ);
    write_some(p, 7, 3);
    assert_event(&p->a, RXF_EVENT_CQ_ERR, p->a.cq->handle);
    assert_event(&p->a, RXF_EVENT_QP_FATAL, p->a.qp->qpn);
    assert_state(p->a.qp, RXF_QPS_ERR);
    expect_some(p->a.cq, 0, 7);
    write_some(p, 10, 1);
    assert_no_cqe(p->a.cq);
    assert_no_event(&p->a, RXF_RING_ASYNC_EQ);
}

static void test_lost_receive_completion_is_not_acknowledged(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    end_recv(&p->b, 7, 8);
    p->b.host->hole = p->b.cq->ring.base;
    pair_do(p, pair_wr(p, 1, RXF_WR_SEND, 8), RXF_WC_RETRY_EXC_ERR);
    assert_event(&p->b, RXF_EVENT_CQ_ERR, p->b.cq->handle);
}

static bool send_notifies(Pair *p, uint32_t opcode, uint32_t flags)
{
    unsigned *count = &p->b.host->interrupts[RXF_VECTOR_COMPLETION];
    DrvWr wr = pair_wr(p, 1, opcode, 2 * MTU);

    *count = 0;
    wr.flags = flags;
    end_recv(&p->b, 7, 2 * MTU);
    pair_do(p, wr, RXF_WC_SUCCESS);
    if (*count) {
        assert_event(&p->b, RXF_EVENT_COMPLETION, p->b.cq->handle);
    }
    assert_no_event(&p->b, RXF_RING_COMPLETION_EQ);
    return *count;
}

static void test_cq_arming(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    g_assert_false(send_notifies(p, RXF_WR_SEND, RXF_SEND_SOLICITED));
    drv_arm_cq(p->b.cq, false);
    assert_no_event(&p->b, RXF_RING_COMPLETION_EQ);
    drv_arm_cq(p->b.cq, true);
    g_assert_true(send_notifies(p, RXF_WR_SEND, 0));
    g_assert_false(send_notifies(p, RXF_WR_SEND, RXF_SEND_SOLICITED));

    drv_arm_cq(p->b.cq, true);
    g_assert_false(send_notifies(p, RXF_WR_SEND, 0));
    g_assert_true(send_notifies(p, RXF_WR_WRITE_IMM, RXF_SEND_SOLICITED));

    /* An error counts as solicited */
    drv_arm_cq(p->b.cq, true);
    end_recv(&p->b, 8, 8);
    assert_ok(drv_set_state(p->b.qp, RXF_QPS_ERR));
    assert_event(&p->b, RXF_EVENT_COMPLETION, p->b.cq->handle);
}

static void fill_srq(Pair *p, DrvQueue *srq, int first, int count)
{
    for (int id = first; id < first + count; id++) {
        DrvWr wr = { .id = id, .sge = drv_sge(p->b.mr, 0, 4 * MTU) };

        g_assert_true(drv_queue_recv(&srq->ring, &wr));
    }
}

static void connect_to_srq(Pair *p, DrvQueue *srq)
{
    /* The receives' keys are checked in the SRQ's domain, not in this one */
    pair_create(p, (DrvQpInit) { 0 }, (DrvQpInit) { .srq = srq, .pd = 9 });
    pair_start(p);
}

static void take_from_srq(Pair *p, int first, int count)
{
    for (int id = first; id < first + count; id++) {
        pair_do(p, pair_wr(p, 1, RXF_WR_SEND, 8), RXF_WC_SUCCESS);
        drv_expect(p->b.cq, id, RXF_WC_SUCCESS);
    }
}

static void test_srq_limit(void)
{
    g_autoptr(Pair) p = pair_hosts(pair_config(), pair_config());
    DrvQueue *srq = drv_create_srq(p->b.drv, 0, 3);
    struct rxf_command query = { .opcode = RXF_CMD_QUERY_SRQ };

    connect_to_srq(p, srq);
    fill_srq(p, srq, 0, 7);
    g_assert_cmpint(drv_arm_srq(srq, 8), ==, RXF_ERR_INVALID);
    assert_ok(drv_arm_srq(srq, 4));
    take_from_srq(p, 0, 3);
    assert_no_event(&p->b, RXF_RING_ASYNC_EQ);
    query.handle = htole32(srq->handle);
    assert_ok(drv_command(p->b.drv, &query));
    g_assert_cmpuint(le32toh(query.srq.limit), ==, 4);

    take_from_srq(p, 3, 1);
    assert_event(&p->b, RXF_EVENT_SRQ_LIMIT_REACHED, srq->handle);
    take_from_srq(p, 4, 3);
    assert_no_event(&p->b, RXF_RING_ASYNC_EQ);
    assert_ok(drv_command(p->b.drv, &query));
    g_assert_cmpuint(le32toh(query.srq.limit), ==, 0);
}

static void test_srq_resize(void)
{
    g_autoptr(Pair) p = pair_hosts(pair_config(), pair_config());
    DrvQueue *srq = drv_create_srq(p->b.drv, 0, 3);

    connect_to_srq(p, srq);
    fill_srq(p, srq, 0, 6);
    take_from_srq(p, 0, 5);
    fill_srq(p, srq, 6, 5);
    g_assert_cmpint(drv_resize_srq(srq, 2), ==, RXF_ERR_INVALID);
    assert_ok(drv_resize_srq(srq, 5));
    fill_srq(p, srq, 11, 25);
    take_from_srq(p, 5, 31);
}

static void test_srq_outlives_a_failed_qp(void)
{
    g_autoptr(Pair) p = pair_hosts(pair_config(), pair_config());
    DrvQueue *srq = drv_create_srq(p->b.drv, 0, 3);

    connect_to_srq(p, srq);
    fill_srq(p, srq, 0, 3);
    drv_post_send(p->a.qp, pair_wr(p, 1, RXF_WR_SEND, 2 * MTU));
    host_deliver(p->b.host);
    assert_ok(drv_set_state(p->b.qp, RXF_QPS_ERR));
    drv_expect(p->b.cq, 0, RXF_WC_WR_FLUSH_ERR);
    assert_event(&p->b, RXF_EVENT_LAST_WQE_REACHED, p->b.qp->qpn);
    drv_ring_qp(p->b.qp);
    host_migrate(p->b.host);
    assert_no_event(&p->b, RXF_RING_ASYNC_EQ);

    connect_to_srq(p, srq);
    take_from_srq(p, 1, 2);
    p->b.host->hole = srq->ring.base;
    pair_do(p, pair_wr(p, 1, RXF_WR_SEND, 8), RXF_WC_REM_OP_ERR);
    assert_event(&p->b, RXF_EVENT_SRQ_ERR, srq->handle);
}

static void test_full_event_queues(void)
{
    g_autoptr(Pair) p = pair_hosts(pair_config(), pair_config());
    DrvQp *qps[10];

    drv_start_port_ring(p->a.drv, RXF_RING_ASYNC_EQ, 1);
    drv_start_port_ring(p->a.drv, RXF_RING_COMPLETION_EQ, 1);
    for (size_t i = 0; i < G_N_ELEMENTS(qps); i++) {
        qps[i] = drv_create_qp(p->a.drv, (DrvQpInit) { 0 });
        rxf_nic_inject_qp_fatal(p->a.host->nic, qps[i]->qpn);
        drv_arm_cq(qps[i]->send_cq, false);
        drv_post_send(qps[i], (DrvWr) { 0 });
    }
    /* Events that wait are saved, and go with their object */
    host_migrate(p->a.host);
    assert_ok(drv_command_on(p->a.drv, RXF_CMD_DESTROY_QP, qps[5]->qpn));
    for (size_t i = 0; i < G_N_ELEMENTS(qps); i++) {
        assert_event(&p->a, RXF_EVENT_COMPLETION, qps[i]->send_cq->handle);
        if (i != 5) {
            assert_event(&p->a, RXF_EVENT_QP_FATAL, qps[i]->qpn);
        }
    }
    assert_no_event(&p->a, RXF_RING_ASYNC_EQ);
    assert_no_event(&p->a, RXF_RING_COMPLETION_EQ);
}

static const uint8_t broadcast[70] = { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 2 };

static void test_unreachable_port_rings(void)
{
    for (int ring = 0; ring < RXF_NUM_PORT_RINGS; ring++) {
        g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
        RxfNic *nic = p->a.host->nic;

        g_assert_false(rxf_start_port_ring(nic, ring, HOST_RAM, 11));
        g_assert_true(rxf_start_port_ring(nic, ring, HOST_UNMAPPED, 2));
        g_assert_false(nic->fatal);
        drv_arm_cq(p->a.cq, false);
        end_recv(&p->a, 1, 8);
        rxf_nic_inject_qp_fatal(nic, p->a.qp->qpn);
        rxf_nic_doorbell(nic, RXF_DB_PORT_RING, RXF_RING_ADMIN);
        rxf_nic_doorbell(nic, RXF_DB_PORT_RING, RXF_RING_NET_TX);
        rxf_nic_receive(nic, broadcast, sizeof(broadcast));
        g_assert_true(nic->fatal);
    }
}

static void push_buffer(End *end, enum rxf_port_ring ring, uint32_t length)
{
    struct rxf_net_desc desc = { .addr = htole64(end->mr.addr),
                                 .length = htole32(length) };

    g_assert_true(drv_ring_push(&end->drv->rings[ring], &desc, sizeof(desc)));
    rxf_nic_doorbell(end->host->nic, RXF_DB_PORT_RING, ring);
    world_run(end->host->world, 0);
}

static void test_ethernet_ring(void)
{
    g_autoptr(Pair) p = pair_hosts(pair_config(), pair_config());
    DrvRing *ring = &p->b.drv->rings[RXF_RING_NET_RX];

    drv_start_port_ring(p->a.drv, RXF_RING_NET_TX, 2);
    drv_start_port_ring(p->b.drv, RXF_RING_NET_RX, 2);
    memcpy(p->a.buf, p->b.drv->mac, ROCE_MAC_LEN);
    for (uint32_t len = 60; len < 70; len++) {
        const struct rxf_net_desc *slot =
            (void *)host_memory(p->b.host, drv_ring_slot(ring, ring->index), 1);

        push_buffer(&p->b, RXF_RING_NET_RX, 1500);
        push_buffer(&p->a, RXF_RING_NET_TX, len);
        g_assert_cmpmem(p->b.buf, le32toh(slot->length), p->a.buf, len);
    }

    /* No buffer, and then no link */
    push_buffer(&p->a, RXF_RING_NET_TX, 60);
    end_set_port(&p->a, false, RXF_MAX_MTU);
    push_buffer(&p->a, RXF_RING_NET_TX, 60);
    assert_counter(&p->b, NET_RX_DROPPED, 1);
    assert_counter(&p->a, NET_TX_DROPPED, 1);
}

static void test_ethernet_packet_in_pieces(void)
{
    g_autoptr(Pair) p = pair_hosts(pair_config(), pair_config());
    DrvRing *tx = &p->a.drv->rings[RXF_RING_NET_TX];
    struct rxf_net_desc piece = { .addr = htole64(p->a.mr.addr),
                                  .length = htole32(30),
                                  .flags = RXF_NET_MORE };

    drv_start_port_ring(p->a.drv, RXF_RING_NET_TX, 7);
    drv_start_port_ring(p->b.drv, RXF_RING_NET_RX, 2);
    memcpy(p->a.buf, p->b.drv->mac, ROCE_MAC_LEN);
    push_buffer(&p->b, RXF_RING_NET_RX, 1500);

    /* Nothing is taken until the last piece is there */
    drv_ring_push(tx, &piece, sizeof(piece));
    rxf_nic_doorbell(p->a.host->nic, RXF_DB_PORT_RING, RXF_RING_NET_TX);
    g_assert_cmpuint(drv_ring_consumer(tx), ==, 0);
    push_buffer(&p->a, RXF_RING_NET_TX, 40);
    g_assert_cmpmem(p->b.buf, 30, p->a.buf, 30);
    g_assert_cmpmem(p->b.buf + 30, 40, p->a.buf, 40);

    /* An empty piece spoils its packet, and so do too many */
    drv_ring_push(tx, &piece, sizeof(piece));
    push_buffer(&p->a, RXF_RING_NET_TX, 0);
    for (int i = 0; i < RXF_NET_MAX_BUFFERS; i++) {
        drv_ring_push(tx, &piece, sizeof(piece));
    }
    rxf_nic_doorbell(p->a.host->nic, RXF_DB_PORT_RING, RXF_RING_NET_TX);
    g_assert_cmpuint(drv_ring_consumer(tx), ==, tx->index);
    assert_counter(&p->a, NET_TX_DROPPED, 2);
}

static DrvRing *scribble(Pair *p)
{
    DrvRing *sq = &p->a.qp->sq;

    memset(host_memory(p->a.host, sq->base, 1), 0xff, drv_ring_size(sq));
    return sq;
}

static void clear_header(Pair *p, DrvRing *ring)
{
    memset(host_memory(p->a.host, ring->base, 1), 0,
           sizeof(struct rxf_ring_header));
}

static void expect_a_ringful_of_errors(Pair *p)
{
    drv_expect(p->a.cq, UINT64_MAX, RXF_WC_LOC_QP_OP_ERR);
    for (int i = 1; i < 63; i++) {
        drv_expect(p->a.cq, UINT64_MAX, RXF_WC_WR_FLUSH_ERR);
    }
    assert_no_cqe(p->a.cq);
}

/* A program owns its rings, and can put anything there */
static void test_scribbled_ring(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    scribble(p);
    drv_ring_qp(p->a.qp);
    expect_a_ringful_of_errors(p);

    /* A producer that goes backwards reads as a full ring, and only once */
    pair_connect(p, RXF_QPT_RC);
    clear_header(p, scribble(p));
    drv_post_send(p->a.qp, pair_wr(p, 1, RXF_WR_WRITE, 8));
    clear_header(p, &p->a.qp->sq);
    drv_ring_qp(p->a.qp);
    drv_expect(p->a.cq, 1, RXF_WC_SUCCESS);
    expect_a_ringful_of_errors(p);
}

static void test_invalid_commands(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    uint32_t cq = htole32(p->a.cq->handle), one = htole32(1);
    const struct {
        struct rxf_command cmd;
        int status;
    } cases[] = {
        { { .opcode = 0 }, RXF_ERR_OPCODE },
        { { .opcode = RXF_NUM_COMMANDS }, RXF_ERR_OPCODE },
        { { .opcode = RXF_CMD_QUERY_COUNTER,
            .handle = htole32(RXF_NUM_COUNTERS) }, RXF_ERR_NO_OBJECT },
        { { .opcode = RXF_CMD_QUERY_QP, .handle = one }, RXF_ERR_NO_OBJECT },
        { { .opcode = RXF_CMD_DESTROY_KEY }, RXF_ERR_NO_OBJECT },
        { { .opcode = RXF_CMD_DESTROY_CQ, .handle = cq }, RXF_ERR_BUSY },
        { { .opcode = RXF_CMD_RESIZE_CQ, .handle = cq, .cq = { 21 } },
          RXF_ERR_INVALID },
        { { .opcode = RXF_CMD_STAGE_PAGES }, RXF_ERR_INVALID },
        { { .opcode = RXF_CMD_STAGE_PAGES, .stage = { 0, one, one } },
          RXF_ERR_INVALID },
        { { .opcode = RXF_CMD_STAGE_PAGES,
            .stage.num_pages = htole32(RXF_MAX_STAGE_PAGES + 1) },
          RXF_ERR_INVALID },
        { { .opcode = RXF_CMD_STAGE_PAGES, .stage.num_pages = one },
          RXF_ERR_DMA },
        { { .opcode = RXF_CMD_CREATE_CQ }, RXF_ERR_INVALID },
        { { .opcode = RXF_CMD_CREATE_CQ, .cq = { 1 } }, RXF_ERR_INVALID },
        { { .opcode = RXF_CMD_CREATE_SRQ, .srq = { 0, 0, 1, 5 } },
          RXF_ERR_INVALID },
        { { .opcode = RXF_CMD_CREATE_SRQ, .srq = { 0, 0, 1, 11 } },
          RXF_ERR_INVALID },
        { { .opcode = RXF_CMD_CREATE_QP, .qp.type = 5 }, RXF_ERR_INVALID },
        { { .opcode = RXF_CMD_CREATE_QP, .qp.type = RXF_QPT_GSI },
          RXF_ERR_INVALID },
        { { .opcode = RXF_CMD_CREATE_QP, .qp.type = RXF_QPT_RC },
          RXF_ERR_NO_OBJECT },
        { { .opcode = RXF_CMD_CREATE_QP,
            .qp = { 0, cq, cq, one, RXF_QPT_RC, 0, 1, 8, 1, 6 } },
          RXF_ERR_NO_OBJECT },
        { { .opcode = RXF_CMD_CREATE_QP,
            .qp = { 0, cq, cq, 0, RXF_QPT_RC, 0, 1, 7, 1, 6 } },
          RXF_ERR_INVALID },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct rxf_command cmd = cases[i].cmd;

        g_assert_cmpint(drv_command(p->a.drv, &cmd), ==, cases[i].status);
        g_assert_cmpuint(p->a.host->logs, ==, i + 1);
    }
    rxf_nic_doorbell(p->a.host->nic, RXF_DB_QP, 5);
    assert_logged(&p->a, "QP 0x5, which does not exist");
    rxf_nic_doorbell(p->a.host->nic, RXF_DB_CQ_ARM, 5);
    assert_logged(&p->a, "CQ 0x5, which does not exist");
}

static void test_counters_return_to_zero(void)
{
    g_autoptr(World) world = world_new();
    Drv *drv = &host_new(world, pair_config())->drv;
    DrvQueue *srq = drv_create_srq(drv, 0, 4);
    DrvQp *qp = drv_create_qp(drv, (DrvQpInit) { .srq = srq });
    uint32_t ah = drv_create_ah(drv, 0, drv_av(drv, drv));
    uint32_t mr = drv_reg_mr(drv, 0, HOST_RAM, 5000, 0).key, mw;

    assert_ok(drv_create_key(drv, (struct rxf_key_attr) {
        .type = RXF_KEY_WINDOW_1 }, &mw));
    assert_ok(drv_resize_cq(qp->send_cq, 9));
    for (int i = RXF_CNT_QPS; i <= RXF_CNT_AHS; i++) {
        g_assert_cmpuint(drv_counter(drv, i), ==, 1);
    }
    g_assert_cmpuint(drv_counter(drv, RXF_CNT_PAGES), ==, 5 + 17 + 9 + 2);
    g_assert_cmpint(drv_command_on(drv, RXF_CMD_DESTROY_SRQ, srq->handle), ==,
                    RXF_ERR_BUSY);

    assert_ok(drv_command_on(drv, RXF_CMD_DESTROY_QP, qp->qpn));
    assert_ok(drv_command_on(drv, RXF_CMD_DESTROY_SRQ, srq->handle));
    assert_ok(drv_command_on(drv, RXF_CMD_DESTROY_CQ, qp->send_cq->handle));
    assert_ok(drv_command_on(drv, RXF_CMD_DESTROY_AH, ah));
    assert_ok(drv_command_on(drv, RXF_CMD_DESTROY_KEY, mr));
    assert_ok(drv_command_on(drv, RXF_CMD_DESTROY_KEY, mw));
    for (int i = RXF_CNT_QPS; i <= RXF_CNT_PAGES; i++) {
        g_assert_cmpuint(drv_counter(drv, i), ==, 0);
    }
    g_assert_cmpuint(drv_create_ah(drv, 0, drv_av(drv, drv)), !=, ah);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/queues/cq-resize", test_cq_resize);
    g_test_add_func("/queues/cq-overflow", test_cq_overflow);
    g_test_add_func("/queues/lost-receive-completion-is-not-acknowledged",
                    test_lost_receive_completion_is_not_acknowledged);
    g_test_add_func("/queues/cq-arming", test_cq_arming);
    g_test_add_func("/queues/srq-limit", test_srq_limit);
    g_test_add_func("/queues/srq-resize", test_srq_resize);
    g_test_add_func("/queues/srq-outlives-a-failed-qp",
                    test_srq_outlives_a_failed_qp);
    g_test_add_func("/queues/full-event-queues", test_full_event_queues);
    g_test_add_func("/queues/unreachable-port-rings",
                    test_unreachable_port_rings);
    g_test_add_func("/queues/ethernet-ring", test_ethernet_ring);
    g_test_add_func("/queues/ethernet-packet-in-pieces",
                    test_ethernet_packet_in_pieces);
    g_test_add_func("/queues/scribbled-ring", test_scribbled_ring);
    g_test_add_func("/queues/invalid-commands", test_invalid_commands);
    g_test_add_func("/queues/counters-return-to-zero",
                    test_counters_return_to_zero);
    return g_test_run();
}
