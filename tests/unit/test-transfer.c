/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Every opcode on every transport, when nothing goes wrong
 */

#include "harness/pair.h"

#define IMM     0x01020304
#define PIECES  5
#define SPREAD  0x3000          /* what the pieces of a message lie within */

typedef enum Source { ONE_SGE, MANY_SGES, INLINE } Source;

typedef struct Case {
    uint32_t opcode;
    uint32_t length;
    Source source;
} Case;

/* Unaligned, backwards, with gaps and with an empty one */
static uint32_t scatter(DrvMr mr, uint32_t length, Source source, DrvSge *sgl)
{
    const uint32_t lengths[PIECES] = {
        length / 3, 0, length / 2, MIN(length, 1),
        length - length / 3 - length / 2 - MIN(length, 1),
    };

    if (source != MANY_SGES) {
        sgl[0] = drv_sge(mr, 4093, length);
        return 1;
    }
    for (int i = 0; i < PIECES; i++) {
        sgl[i] = drv_sge(mr, (PIECES - i) * SPREAD - 7, lengths[i]);
    }
    return PIECES;
}

/* Copies between a message and its place in @image of @end's buffer */
static void copy(End *end, uint8_t *image, const DrvSge *sgl, uint32_t count,
                 uint8_t *message, bool into_image)
{
    for (uint32_t i = 0; i < count; message += sgl[i++].length) {
        uint8_t *place = image + (sgl[i].addr - end->mr.addr);

        memcpy(into_image ? place : message, into_image ? message : place,
               sgl[i].length);
    }
}

static void check_receive(Pair *p, Case c, uint32_t header)
{
    struct rxf_cqe cqe = drv_expect(p->b.cq, 2, RXF_WC_SUCCESS);
    bool has_imm = c.opcode != RXF_WR_SEND;

    g_assert_cmpuint(cqe.opcode, ==, c.opcode == RXF_WR_WRITE_IMM
                     ? RXF_WC_RECV_WRITE_IMM : RXF_WC_RECV);
    g_assert_cmpuint(cqe.byte_len, ==, header + c.length);
    g_assert_cmphex(cqe.flags, ==, (has_imm ? RXF_WC_WITH_IMM : 0) |
                                   (header ? RXF_WC_GRH : 0));
    g_assert_cmphex(cqe.imm, ==, has_imm ? IMM : 0);
    g_assert_cmpuint(cqe.qpn, ==, p->b.qp->qpn);
    g_assert_cmpuint(cqe.src_qpn, ==, p->a.qp->qpn);
}

/* The destination gets the message, and no other byte changes */
static void transfer(Pair *p, Case c)
{
    bool reads = c.opcode == RXF_WR_READ;
    bool sends = c.opcode == RXF_WR_SEND || c.opcode == RXF_WR_SEND_IMM;
    uint32_t header = p->a.qp->type == RXF_QPT_UD ? DRV_GRH_LEN : 0;
    DrvWr wr = pair_wr(p, 1, c.opcode, c.length);
    DrvSge local[PIECES], remote[1 + PIECES];
    DrvWr recv = { .id = 2, .sgl = remote };
    End *to = reads ? &p->a : &p->b;
    g_autofree uint8_t *expected = g_memdup2(to->original, BUF_SIZE);
    uint8_t message[SPREAD];
    uint32_t count;

    remote[0] = drv_sge(p->b.pmem, 0, header);
    count = scatter(p->b.mr, c.length, sends ? c.source : ONE_SGE, remote + 1);
    recv.num_sge = sends ? 1 + count : 0;
    wr.sgl = local;
    wr.num_sge = scatter(p->a.mr, c.length, c.source, local);
    wr.data = c.source == INLINE ? message : NULL;
    wr.addr = remote[1].addr;
    wr.imm = IMM;
    copy(&p->b, p->b.buf, remote + 1, reads ? count : 0, message, false);
    copy(&p->a, reads ? expected : p->a.buf, local, wr.num_sge, message, reads);
    copy(&p->b, expected, remote + 1, reads ? 0 : count, message, true);

    if (sends || c.opcode == RXF_WR_WRITE_IMM) {
        g_assert_true(drv_queue_recv(&p->b.qp->rq, &recv));
    }
    g_assert_cmpuint(pair_do(p, wr, RXF_WC_SUCCESS).opcode, ==,
                     reads ? RXF_WC_READ : sends ? RXF_WC_SEND : RXF_WC_WRITE);
    if (sends || c.opcode == RXF_WR_WRITE_IMM) {
        check_receive(p, c, header);
    }
    assert_no_cqe(p->b.cq);
    g_assert_cmpmem(to->buf, BUF_SIZE, expected, BUF_SIZE);
    assert_untouched(reads ? &p->b : &p->a);
    memcpy(to->buf, to->original, BUF_SIZE);
}

static void transfer_lengths(Pair *p, uint32_t opcode, uint32_t mtu)
{
    const uint32_t lengths[] = {
        0, 1, 7, mtu - 1, mtu, mtu + 1, 2 * mtu, 2 * mtu + 3,
    };

    for (size_t i = 0; i < G_N_ELEMENTS(lengths); i++) {
        if (p->a.qp->type == RXF_QPT_UD && lengths[i] > mtu) {
            break;
        }
        transfer(p, (Case) { opcode, lengths[i], ONE_SGE });
        transfer(p, (Case) { opcode, lengths[i], MANY_SGES });
        if (lengths[i] <= 512 && opcode != RXF_WR_READ) {
            transfer(p, (Case) { opcode, lengths[i], INLINE });
        }
    }
}

static void transfer_all(enum rxf_qp_type type, uint32_t first, uint32_t last)
{
    g_autoptr(Pair) p = pair_hosts(pair_config(), pair_config());
    DrvQpInit init = { .type = type };

    for (int code = 1; code <= 5; code++) {
        pair_create(p, init, init);
        p->a.attr.path_mtu = p->b.attr.path_mtu = code;
        p->a.attr.sq_psn = p->b.attr.rq_psn = htole32(0xfffff0);
        pair_start(p);
        for (uint32_t opcode = first; opcode <= last; opcode++) {
            transfer_lengths(p, opcode, 128 << code);
        }
    }
    assert_counter(&p->a, RETRANSMISSIONS, 0);
}

static void test_rc(void)
{
    transfer_all(RXF_QPT_RC, RXF_WR_WRITE, RXF_WR_READ);
}

static void test_uc(void)
{
    transfer_all(RXF_QPT_UC, RXF_WR_WRITE, RXF_WR_SEND_IMM);
}

static void test_ud(void)
{
    transfer_all(RXF_QPT_UD, RXF_WR_SEND, RXF_WR_SEND_IMM);
}

static void test_ipv6_and_vlan(void)
{
    g_autoptr(Pair) p = pair_hosts(pair_config(), pair_config());

    for (int i = 1; i < 4; i++) {
        p->a.drv->gid[0] = p->b.drv->gid[0] = i & 1 ? 0xfd : 0;
        pair_create(p, (DrvQpInit) { 0 }, (DrvQpInit) { 0 });
        p->a.attr.av.vlan = p->b.attr.av.vlan =
            htole16(i & 2 ? 5 : RXF_NO_VLAN);
        p->a.attr.path_mtu = p->b.attr.path_mtu = 5;
        pair_start(p);
        transfer_lengths(p, RXF_WR_WRITE_IMM, 4096);
        transfer_lengths(p, RXF_WR_READ, 4096);
    }
}

static void test_loopback_needs_no_link(void)
{
    g_autoptr(Pair) p = pair_idle(RXF_QPT_RC);
    DrvQp *other = drv_create_qp(p->a.drv, (DrvQpInit) { 0 });
    DrvWr wr = pair_wr(p, 1, RXF_WR_WRITE, PMEM_SIZE);

    end_set_port(&p->a, false, RXF_MAX_MTU);
    drv_connect(p->a.qp, other);
    wr.addr = HOST_PMEM;
    wr.rkey = p->a.pmem.key;
    pair_do(p, wr, RXF_WC_SUCCESS);
    g_assert_cmpmem(p->a.host->pmem, PMEM_SIZE, p->a.buf, PMEM_SIZE);
    assert_counter(&p->b, RX_PACKETS, 0);
}

static void test_no_bytes_need_no_key(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    for (uint32_t opcode = RXF_WR_WRITE; opcode <= RXF_WR_READ; opcode++) {
        end_recv(&p->b, opcode, 0);
        pair_do(p, (DrvWr) { .opcode = opcode, .addr = 1, .rkey = 0xbad },
                RXF_WC_SUCCESS);
    }
    for (int id = 0; id < 3; id++) {
        drv_expect(p->b.cq, id, RXF_WC_SUCCESS);
    }
    assert_no_cqe(p->b.cq);
}

static void check_atomic(Pair *p, uint32_t opcode, uint64_t compare,
                         uint64_t value, uint64_t result)
{
    DrvWr wr = pair_wr(p, 1, opcode, 8);
    uint64_t before = end_word(&p->b, 0);
    struct rxf_cqe cqe;

    wr.compare = compare;
    wr.value = value;
    cqe = pair_do(p, wr, RXF_WC_SUCCESS);
    g_assert_cmphex(end_word(&p->b, 0), ==, result);
    g_assert_cmpmem(p->b.buf + 8, 8, p->b.original + 8, 8);
    g_assert_cmpuint(cqe.byte_len, ==, 8);
    if (opcode == RXF_WR_ATOMIC_WRITE) {
        g_assert_cmpuint(cqe.opcode, ==, RXF_WC_ATOMIC_WRITE);
    } else {
        g_assert_cmpuint(cqe.opcode, ==, opcode == RXF_WR_FETCH_ADD
                         ? RXF_WC_FETCH_ADD : RXF_WC_COMPARE_SWAP);
        g_assert_cmphex(end_word(&p->a, 0), ==, before);
    }
}

static void test_atomics(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    const uint64_t big = 0xfffefdfcfbfaf9f8;

    check_atomic(p, RXF_WR_ATOMIC_WRITE, 0, big, big);
    check_atomic(p, RXF_WR_COMPARE_SWAP, big + 1, 5, big);
    check_atomic(p, RXF_WR_FETCH_ADD, 0, 3 - big, 3);
    check_atomic(p, RXF_WR_COMPARE_SWAP, 3, big, big);
}

static void test_flush_levels_and_placements(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvMr odd = drv_reg_mr(p->b.drv, 0, HOST_PMEM + 3, 9001, DRV_ACCESS_FLUSH);
    DrvWr wr = pair_flush(p, 2, 0, 10000);

    pair_do(p, pair_pmem_write(p, 1, 0, 10000), RXF_WC_SUCCESS);
    wr.placement = RXF_FLUSH_GLOBAL;
    pair_do(p, wr, RXF_WC_SUCCESS);
    pair_do(p, pair_flush(p, 3, 0, 0), RXF_WC_SUCCESS);
    assert_counter(&p->b, GLOBAL_FLUSHES, 1);
    g_assert_cmpuint(pmem_unflushed(&p->b.host->domain), ==, 10000);

    /* The whole region, whatever the range says */
    wr = pair_flush(p, 4, PMEM_SIZE, UINT32_MAX);
    wr.rkey = odd.key;
    wr.level = RXF_FLUSH_WHOLE_MR;
    pair_do(p, wr, RXF_WC_SUCCESS);
    g_assert_cmpmem(p->b.host->durable + 3, 9001, p->a.buf + 3, 9001);
    g_assert_cmpuint(host_cut_power(p->b.host, 0), ==, 999);
}

static void test_read_persists_when_configured(void)
{
    for (int persists = 0; persists < 2; persists++) {
        HostConfig config = pair_config();
        g_autoptr(Pair) p = NULL;

        config.nic.platform = persists ? PMEM_DDIO_OFF : PMEM_STRICT;
        p = pair_hosts(config, config);
        pair_connect(p, RXF_QPT_RC);
        pair_do(p, pair_pmem_write(p, 1, 512, 8), RXF_WC_SUCCESS);
        pair_connect(p, RXF_QPT_RC);
        pair_do(p, pair_pmem_write(p, 2, 0, 100), RXF_WC_SUCCESS);
        pair_do(p, pair_wr(p, 3, RXF_WR_READ, 1), RXF_WC_SUCCESS);
        g_assert_cmpuint(host_cut_power(p->b.host, 0), ==, persists ? 8 : 108);
    }
}

static void test_signaling(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvWr quiet = pair_wr(p, 1, RXF_WR_WRITE, 8);

    quiet.flags = 0;
    for (int i = 0; i < 62; i++) {
        drv_post_send(p->a.qp, quiet);
        assert_no_cqe(p->a.cq);
    }
    host_migrate(p->a.host);
    g_assert_cmpuint(drv_ring_consumer(&p->a.qp->sq), ==, 0);
    pair_do(p, quiet, RXF_WC_SUCCESS);
    for (int i = 0; i < 63; i++) {
        drv_post_send(p->a.qp, quiet);
        assert_no_cqe(p->a.cq);
    }
    g_assert_false(drv_queue_send(p->a.qp, &quiet));
    assert_counter(&p->b, RX_PACKETS, 2 * 63);

    pair_create(p, (DrvQpInit) { .signal_all = true }, (DrvQpInit) { 0 });
    pair_start(p);
    drv_post_send(p->a.qp, quiet);
    drv_expect(p->a.cq, 1, RXF_WC_SUCCESS);
}

/* As ibv_wr_set_inline_data() leaves it */
static void test_inline_without_its_flag(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvWr wr = pair_wr(p, 1, RXF_WR_WRITE, 5);
    struct rxf_send_wqe *wqe =
        (void *)host_memory(p->a.host, drv_ring_slot(&p->a.qp->sq, 0), 1);

    wr.data = "hello";
    g_assert_true(drv_queue_send(p->a.qp, &wr));
    wqe->flags = htole32(RXF_SEND_SIGNALED);
    drv_ring_qp(p->a.qp);
    drv_expect(p->a.cq, 1, RXF_WC_SUCCESS);
    g_assert_cmpmem(p->b.buf, 5, "hello", 5);
}

static void note_write(Host *host, uint64_t addr, size_t len,
                       const RxfOrigin *origin)
{
    g_string_append_printf(host->world->opaque, "%u+%zu%s ",
                           (unsigned)(addr - HOST_PMEM), len,
                           origin->last ? "!" : "");
}

static void test_last_word_is_written_last(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    g_autoptr(GString) writes = g_string_new("");

    p->world->on_write = note_write;
    p->world->opaque = writes;
    pair_do(p, pair_pmem_write(p, 1, 4, MTU + 20), RXF_WC_SUCCESS);
    g_assert_cmpstr(writes->str, ==, "4+1024 1028+12 1040+8! ");
}

static void test_malformed_requests(void)
{
    static const struct {
        enum rxf_qp_type type;
        uint32_t opcode, length;
        uint8_t placement, level;
        enum rxf_wc_status status;
    } cases[] = {
        { RXF_QPT_RC, 10, 8, 0, 0, RXF_WC_LOC_QP_OP_ERR },
        { RXF_QPT_RC, 1000, 8, 0, 0, RXF_WC_LOC_QP_OP_ERR },
        { RXF_QPT_RC, RXF_WR_FETCH_ADD, 7, 0, 0, RXF_WC_LOC_LEN_ERR },
        { RXF_QPT_RC, RXF_WR_FLUSH, 0, 16, 0, RXF_WC_LOC_QP_OP_ERR },
        { RXF_QPT_RC, RXF_WR_FLUSH, 0, 1, 4, RXF_WC_LOC_QP_OP_ERR },
        { RXF_QPT_RC, RXF_WR_FLUSH, 0, 0, 0, RXF_WC_REM_INV_REQ_ERR },
        { RXF_QPT_RC, RXF_WR_FLUSH, 0, 5, 0, RXF_WC_REM_INV_REQ_ERR },
        { RXF_QPT_RC, RXF_WR_FLUSH, 0, 1, 2, RXF_WC_REM_INV_REQ_ERR },
        { RXF_QPT_UC, RXF_WR_READ, 8, 0, 0, RXF_WC_LOC_QP_OP_ERR },
        { RXF_QPT_UC, RXF_WR_FETCH_ADD, 8, 0, 0, RXF_WC_LOC_QP_OP_ERR },
        { RXF_QPT_UC, RXF_WR_FLUSH, 0, 1, 0, RXF_WC_LOC_QP_OP_ERR },
        { RXF_QPT_UC, RXF_WR_ATOMIC_WRITE, 8, 0, 0, RXF_WC_LOC_QP_OP_ERR },
        { RXF_QPT_UD, RXF_WR_WRITE, 8, 0, 0, RXF_WC_LOC_QP_OP_ERR },
        { RXF_QPT_UD, RXF_WR_SEND, 4097, 0, 0, RXF_WC_LOC_LEN_ERR },
    };
    g_autoptr(Pair) p = pair_hosts(pair_config(), pair_config());

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        DrvWr wr;

        pair_connect(p, cases[i].type);
        wr = pair_wr(p, i, cases[i].opcode, cases[i].length);
        wr.placement = cases[i].placement;
        wr.level = cases[i].level;
        pair_do(p, wr, cases[i].status);
        assert_untouched(&p->b);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/transfer/rc", test_rc);
    g_test_add_func("/transfer/uc", test_uc);
    g_test_add_func("/transfer/ud", test_ud);
    g_test_add_func("/transfer/ipv6-and-vlan", test_ipv6_and_vlan);
    g_test_add_func("/transfer/loopback-needs-no-link",
                    test_loopback_needs_no_link);
    g_test_add_func("/transfer/no-bytes-need-no-key",
                    test_no_bytes_need_no_key);
    g_test_add_func("/transfer/atomics", test_atomics);
    g_test_add_func("/transfer/flush-levels-and-placements",
                    test_flush_levels_and_placements);
    g_test_add_func("/transfer/read-persists-when-configured",
                    test_read_persists_when_configured);
    g_test_add_func("/transfer/signaling", test_signaling);
    g_test_add_func("/transfer/inline-without-its-flag",
                    test_inline_without_its_flag);
    g_test_add_func("/transfer/last-word-is-written-last",
                    test_last_word_is_written_last);
    g_test_add_func("/transfer/malformed-requests", test_malformed_requests);
    return g_test_run();
}
