/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * XRC: one connection, and the SRQs of two programs behind it
 */

#include "harness/pair.h"

#define DOMAIN  5
#define HALF    (BUF_SIZE / 2)

/* Its number is its protection domain, and it has a half of b's buffer */
typedef struct Program {
    DrvQueue *cq, *srq;
    DrvMr mr;
} Program;

typedef struct Scene {
    Pair *p;
    Program programs[2];
} Scene;

static void connect_xrc(Pair *p)
{
    pair_create(p, (DrvQpInit) { .type = RXF_QPT_XRC_INI },
                (DrvQpInit) { .type = RXF_QPT_XRC_TGT, .xrcd = DOMAIN });
    p->b.attr.state = RXF_QPS_RTR;
    pair_start(p);
}

static Scene *scene_with(HostConfig config)
{
    Scene *s = g_new0(Scene, 1);
    Pair *p;

    config.nic.sanitize = true;
    s->p = p = pair_hosts(config, config);
    for (int pd = 0; pd < 2; pd++) {
        Program *it = &s->programs[pd];

        it->cq = drv_create_cq(p->b.drv, 4);
        it->srq = drv_create_xrc_srq(p->b.drv, pd, 3, DOMAIN, it->cq);
        it->mr = drv_reg_mr(p->b.drv, pd, p->b.mr.addr + pd * HALF, HALF,
                            DRV_ACCESS_RW);
    }
    connect_xrc(p);
    return s;
}

static Scene *scene_new(void)
{
    return scene_with(pair_config());
}

static void scene_free(Scene *s)
{
    pair_free(s->p);
    g_free(s);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scene, scene_free)

static DrvWr request(Scene *s, int program, uint32_t opcode, uint32_t length)
{
    DrvWr wr = pair_wr(s->p, opcode, opcode, length);

    wr.srq = s->programs[program].srq->handle;
    wr.addr = s->programs[program].mr.addr;
    wr.rkey = s->programs[program].mr.key;
    return wr;
}

static void receive(Program *program, uint64_t id, uint32_t length)
{
    DrvWr wr = { .id = id, .sge = drv_sge(program->mr, 0, length) };

    g_assert_true(drv_queue_recv(&program->srq->ring, &wr));
}

static void test_sends_find_their_srq(void)
{
    g_autoptr(Scene) s = scene_new();
    Pair *p = s->p;

    for (int i = 0; i < 2; i++) {
        receive(&s->programs[i], 10 + i, 3 * MTU);
    }
    for (int i = 1; i >= 0; i--) {
        struct rxf_cqe cqe;

        pair_do(p, request(s, i, RXF_WR_SEND_IMM, 3 * MTU), RXF_WC_SUCCESS);
        cqe = drv_expect(s->programs[i].cq, 10 + i, RXF_WC_SUCCESS);
        g_assert_cmphex(cqe.qpn, ==, p->b.qp->qpn);
        g_assert_cmpuint(cqe.byte_len, ==, 3 * MTU);
        g_assert_cmpmem(p->b.buf + i * HALF, 3 * MTU, p->a.buf, 3 * MTU);
        assert_no_cqe(s->programs[!i].cq);
    }
    assert_event(&p->b, RXF_EVENT_COMM_EST, p->b.qp->qpn);
}

static void test_rkeys_are_the_srqs(void)
{
    static const uint32_t opcodes[] = {
        RXF_WR_WRITE, RXF_WR_READ, RXF_WR_FETCH_ADD, RXF_WR_COMPARE_SWAP,
        RXF_WR_ATOMIC_WRITE,
    };
    g_autoptr(Scene) s = scene_new();

    for (size_t i = 0; i < G_N_ELEMENTS(opcodes); i++) {
        DrvWr wr = request(s, 1, opcodes[i], 8);

        pair_do(s->p, wr, RXF_WC_SUCCESS);
        wr.srq = s->programs[0].srq->handle;
        pair_do(s->p, wr, RXF_WC_REM_ACCESS_ERR);
        assert_logged(&s->p->b, "another protection domain");
        connect_xrc(s->p);
    }
}

static void test_flush(void)
{
    g_autoptr(Scene) s = scene_new();
    DrvWr write = pair_pmem_write(s->p, 1, 0, 100);
    DrvWr flush = pair_flush(s->p, 2, 0, 100);

    write.srq = flush.srq = s->programs[0].srq->handle;
    pair_do(s->p, write, RXF_WC_SUCCESS);
    pair_do(s->p, flush, RXF_WC_SUCCESS);
    g_assert_cmpmem(s->p->b.host->durable, 100, s->p->a.buf, 100);
}

static void test_foreign_srq(void)
{
    g_autoptr(Scene) s = scene_new();
    Pair *p = s->p;
    const uint32_t numbers[] = {
        0, drv_create_srq(p->b.drv, 0, 1)->handle,
        drv_create_xrc_srq(p->b.drv, 0, 1, DOMAIN + 1,
                           s->programs[0].cq)->handle,
    };

    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
        DrvWr wr = request(s, 0, RXF_WR_WRITE, 8);

        connect_xrc(p);
        wr.srq = numbers[i];
        pair_do(p, wr, RXF_WC_REM_INV_REQ_ERR);
        assert_logged(&p->b, i ? "not in the QP's XRC domain" : "not exist");
        assert_state(p->b.qp, RXF_QPS_ERR);
    }
    assert_untouched(&p->b);
}

static void test_receive_errors(void)
{
    g_autoptr(Scene) s = scene_new();
    Program *program = &s->programs[1];

    drv_post_send(s->p->a.qp, request(s, 1, RXF_WR_SEND, 9));
    assert_no_cqe(s->p->a.cq);
    assert_counter(&s->p->b, TX_NAK_RNR, 1);
    receive(program, 1, 8);
    receive(program, 2, 8);
    drv_expect(s->p->a.cq, RXF_WR_SEND, RXF_WC_REM_INV_REQ_ERR);
    drv_expect(program->cq, 1, RXF_WC_LOC_LEN_ERR);

    /* The other is left for another connection */
    connect_xrc(s->p);
    pair_do(s->p, request(s, 1, RXF_WR_SEND, 8), RXF_WC_SUCCESS);
    drv_expect(program->cq, 2, RXF_WC_SUCCESS);
}

/* A WRITE for one program overtakes a READ from the other, which runs twice */
static void test_reply_keeps_its_domain(void)
{
    g_autoptr(Scene) s = scene_new();
    DrvWr read = request(s, 1, RXF_WR_READ, 3 * MTU);
    Pair *p = s->p;

    read.sge.addr += HALF;
    drv_post_send(p->a.qp, read);
    drv_post_send(p->a.qp, request(s, 0, RXF_WR_WRITE, 8));
    while (host_deliver(p->b.host)) {
        continue;
    }
    g_assert_cmphex(end_word(&p->b, 0), ==, end_word(&p->a, 0));
    host_migrate(p->b.host);
    host_run(p->b.host);
    g_assert_cmpuint(p->a.host->inbox.length, ==, 4);
    g_queue_clear_full(&p->a.host->inbox, g_free);
    drv_expect(p->a.cq, RXF_WR_READ, RXF_WC_SUCCESS);
    drv_expect(p->a.cq, RXF_WR_WRITE, RXF_WC_SUCCESS);
    g_assert_cmpmem(p->a.buf + HALF, 3 * MTU, p->b.buf + HALF, 3 * MTU);
}

static void begin_message(Scene *s)
{
    receive(&s->programs[1], 7, 2 * MTU);
    drv_post_send(s->p->a.qp, request(s, 1, RXF_WR_SEND, 2 * MTU));
    g_assert_true(host_deliver(s->p->b.host));
}

static void test_message_migrates(void)
{
    g_autoptr(Scene) s = scene_new();

    begin_message(s);
    host_migrate(s->p->a.host);
    host_migrate(s->p->b.host);
    drv_expect(s->programs[1].cq, 7, RXF_WC_SUCCESS);
    drv_expect(s->p->a.cq, RXF_WR_SEND, RXF_WC_SUCCESS);
    g_assert_cmpmem(s->p->b.buf + HALF, 2 * MTU, s->p->a.buf, 2 * MTU);
}

static void test_target_fails_in_a_message(void)
{
    g_autoptr(Scene) s = scene_new();

    begin_message(s);
    assert_ok(drv_set_state(s->p->b.qp, RXF_QPS_ERR));
    drv_expect(s->programs[1].cq, 7, RXF_WC_WR_FLUSH_ERR);
    drv_expect(s->p->a.cq, RXF_WR_SEND, RXF_WC_RETRY_EXC_ERR);
}

static void test_srq_goes_in_a_message(void)
{
    g_autoptr(Scene) s = scene_new();
    Program *program = &s->programs[1];
    Drv *drv = s->p->b.drv;

    begin_message(s);
    g_assert_cmpint(drv_command_on(drv, RXF_CMD_DESTROY_CQ,
                                   program->cq->handle), ==, RXF_ERR_BUSY);
    assert_ok(drv_command_on(drv, RXF_CMD_DESTROY_SRQ, program->srq->handle));
    assert_ok(drv_command_on(drv, RXF_CMD_DESTROY_CQ, program->cq->handle));
    drv_expect(s->p->a.cq, RXF_WR_SEND, RXF_WC_REM_INV_REQ_ERR);
    assert_logged(&s->p->b, "has been destroyed");
}

static void test_srq_goes_with_a_completion_held(void)
{
    HostConfig config = pair_config();

    config.nic.shuffle = true;
    for (int seed = 0; seed < 32; seed++) {
        g_autoptr(Scene) s = NULL;
        Program *program;

        config.nic.shuffle_seed = seed;
        s = scene_with(config);
        program = &s->programs[0];
        receive(program, 1, 8);
        drv_post_send(s->p->a.qp, request(s, 0, RXF_WR_SEND, 8));
        while (!rxf_nic_counter(s->p->b.host->nic, RXF_CNT_RX_PACKETS)) {
            world_run(s->p->world, US);
        }
        assert_ok(drv_command_on(s->p->b.drv, RXF_CMD_DESTROY_SRQ,
                                 program->srq->handle));
        g_assert_true(drv_poll(program->cq, &(struct rxf_cqe) { 0 }));
    }
}

/* Two senders, or a sender and an RC QP, do not understand each other */
static void test_wrong_peer(void)
{
    static const enum rxf_qp_type types[] = { RXF_QPT_XRC_INI, RXF_QPT_RC };
    g_autoptr(Scene) s = scene_new();

    for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
        pair_create(s->p, (DrvQpInit) { .type = RXF_QPT_XRC_INI },
                    (DrvQpInit) { .type = types[i] });
        pair_start(s->p);
        pair_do(s->p, request(s, 0, RXF_WR_WRITE, 8), RXF_WC_RETRY_EXC_ERR);
    }
    assert_untouched(&s->p->b);
}

static void test_refused_objects(void)
{
    g_autoptr(Scene) s = scene_new();
    uint32_t cq = htole32(s->programs[0].cq->handle);
    struct rxf_command target = { .opcode = RXF_CMD_CREATE_QP,
                                  .qp.type = RXF_QPT_XRC_TGT };
    struct rxf_command rc = {
        .opcode = RXF_CMD_CREATE_QP,
        .qp = { .type = RXF_QPT_RC, .send_cq = cq, .recv_cq = cq,
                .srq = htole32(s->programs[0].srq->handle) },
    };
    struct rxf_command srq = {
        .opcode = RXF_CMD_CREATE_SRQ,
        .srq = { .log_slots = 1, .log_slot_size = 6, .xrcd = htole32(DOMAIN) },
    };
    End *b = &s->p->b;

    g_assert_cmpint(drv_command(b->drv, &target), ==, RXF_ERR_INVALID);
    assert_logged(b, "needs a domain");
    g_assert_cmpint(drv_command(b->drv, &rc), ==, RXF_ERR_INVALID);
    assert_logged(b, "its SRQ is for XRC");
    g_assert_cmpint(drv_command(b->drv, &srq), ==, RXF_ERR_NO_OBJECT);
}

/* IBTA annex A14: opcodes from 0xa0, and an XRCETH in requests only */
static void test_wire(void)
{
    enum { BTH = 14 + 20 + 8, AFTER = BTH + 12 };
    g_autoptr(Scene) s = scene_new();
    DrvWr wr = request(s, 0, RXF_WR_READ, 4);
    uint32_t number = htobe32(wr.srq);
    uint64_t addr = htobe64(wr.addr);
    const Frame *frame;

    drv_post_send(s->p->a.qp, wr);
    frame = g_queue_peek_head(&s->p->b.host->inbox);
    g_assert_cmphex(frame->data[BTH], ==, 0xac);
    g_assert_cmpmem(frame->data + AFTER, 4, &number, 4);
    g_assert_cmpmem(frame->data + AFTER + 4, 8, &addr, 8);
    g_assert_cmpuint(frame->len, ==, AFTER + 4 + 16 + 4);

    host_deliver(s->p->b.host);
    host_run(s->p->b.host);
    frame = g_queue_peek_head(&s->p->a.host->inbox);
    g_assert_cmphex(frame->data[BTH], ==, 0xb0);
    g_assert_cmpuint(frame->len, ==, AFTER + 4 + 4 + 4);
}

#define ADD(name, test) g_test_add_func("/xrc/" name, test)

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    ADD("sends-find-their-srq", test_sends_find_their_srq);
    ADD("rkeys-are-the-srqs", test_rkeys_are_the_srqs);
    ADD("flush", test_flush);
    ADD("foreign-srq", test_foreign_srq);
    ADD("receive-errors", test_receive_errors);
    ADD("reply-keeps-its-domain", test_reply_keeps_its_domain);
    ADD("message-migrates", test_message_migrates);
    ADD("target-fails-in-a-message", test_target_fails_in_a_message);
    ADD("srq-goes-in-a-message", test_srq_goes_in_a_message);
    ADD("srq-goes-with-a-completion-held",
        test_srq_goes_with_a_completion_held);
    ADD("wrong-peer", test_wrong_peer);
    ADD("refused-objects", test_refused_objects);
    ADD("wire", test_wire);
    return g_test_run();
}
