/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Regions, windows and the checks that guard them
 */

#include "harness/pair.h"

static const struct {
    uint32_t opcode, right;
} remote_ops[] = {
    { RXF_WR_WRITE, RXF_ACCESS_REMOTE_WRITE },
    { RXF_WR_READ, RXF_ACCESS_REMOTE_READ },
    { RXF_WR_COMPARE_SWAP, RXF_ACCESS_REMOTE_ATOMIC },
    { RXF_WR_FETCH_ADD, RXF_ACCESS_REMOTE_ATOMIC },
    { RXF_WR_ATOMIC_WRITE, RXF_ACCESS_REMOTE_WRITE },
    { RXF_WR_FLUSH, RXF_ACCESS_FLUSH_GLOBAL },
};

#define ALL_RIGHTS (DRV_ACCESS_RW | RXF_ACCESS_FLUSH_GLOBAL)

/* Eight bytes on the current connection; a refusal changes no memory */
static void access_remote(Pair *p, uint32_t opcode, uint32_t key, uint64_t addr,
                          enum rxf_wc_status status)
{
    DrvWr wr = pair_wr(p, 1, opcode, 8);

    memcpy(p->a.buf, p->a.original, BUF_SIZE);
    memcpy(p->b.buf, p->b.original, BUF_SIZE);
    wr.rkey = key;
    wr.addr = addr;
    pair_do(p, wr, status);
    if (status != RXF_WC_SUCCESS) {
        assert_untouched(&p->a);
        assert_untouched(&p->b);
    }
}

static void try_all_ops(Pair *p, uint32_t key, uint64_t addr,
                        enum rxf_wc_status status)
{
    for (size_t i = 0; i < G_N_ELEMENTS(remote_ops); i++) {
        pair_connect(p, RXF_QPT_RC);
        access_remote(p, remote_ops[i].opcode, key, addr, status);
    }
}

static uint32_t new_key(End *end, enum rxf_key_type type, uint32_t pd)
{
    uint32_t key;

    assert_ok(drv_create_key(end->drv, (struct rxf_key_attr) {
        .type = type,
        .pd = htole32(pd),
        .access = htole32(type == RXF_KEY_DMA ? ALL_RIGHTS : 0),
        .max_pages = htole32(2),
    }, &key));
    return key;
}

static void test_remote_bounds(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvMr mr = drv_reg_mr(p->b.drv, 0, p->b.mr.addr + 64, 64, ALL_RIGHTS);
    DrvMr odd = drv_reg_mr(p->b.drv, 0, mr.addr + 1, 62, ALL_RIGHTS);

    try_all_ops(p, mr.key, mr.addr, RXF_WC_SUCCESS);
    try_all_ops(p, mr.key, mr.addr + 56, RXF_WC_SUCCESS);
    try_all_ops(p, odd.key, mr.addr, RXF_WC_REM_ACCESS_ERR);
    try_all_ops(p, odd.key, mr.addr + 56, RXF_WC_REM_ACCESS_ERR);
    try_all_ops(p, mr.key, mr.addr + 72, RXF_WC_REM_ACCESS_ERR);
    try_all_ops(p, mr.key, -8, RXF_WC_REM_ACCESS_ERR);
}

static void test_overrun_writes_nothing(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvWr wr = pair_wr(p, 1, RXF_WR_WRITE, 3 * MTU);

    wr.addr += BUF_SIZE - 3 * MTU + 1;
    pair_do(p, wr, RXF_WC_REM_ACCESS_ERR);
    assert_untouched(&p->b);
}

static void test_remote_rights(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    uint64_t addr = p->b.mr.addr;

    for (size_t i = 0; i < G_N_ELEMENTS(remote_ops); i++) {
        uint32_t opcode = remote_ops[i].opcode, right = remote_ops[i].right;
        DrvMr just = drv_reg_mr(p->b.drv, 0, addr, 8,
                                right | RXF_ACCESS_LOCAL_WRITE);
        DrvMr others = drv_reg_mr(p->b.drv, 0, addr, 8, ALL_RIGHTS & ~right);

        pair_connect(p, RXF_QPT_RC);
        access_remote(p, opcode, just.key, addr, RXF_WC_SUCCESS);
        access_remote(p, opcode, others.key, addr, RXF_WC_REM_ACCESS_ERR);
        assert_event(&p->b, RXF_EVENT_QP_ACCESS_ERR, p->b.qp->qpn);

        pair_create(p, (DrvQpInit) { 0 }, (DrvQpInit) { 0 });
        p->b.attr.access = htole32(ALL_RIGHTS & ~right);
        pair_start(p);
        access_remote(p, opcode, just.key, addr, RXF_WC_REM_INV_REQ_ERR);
        assert_event(&p->b, RXF_EVENT_QP_REQ_ERR, p->b.qp->qpn);
    }
}

static void test_foreign_and_dead_rkeys(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvMr foreign = drv_reg_mr(p->b.drv, 1, p->b.mr.addr, 8, ALL_RIGHTS);

    try_all_ops(p, foreign.key, foreign.addr, RXF_WC_REM_ACCESS_ERR);
    assert_logged(&p->b, "another protection domain");
    try_all_ops(p, p->a.mr.key, p->b.mr.addr, RXF_WC_REM_ACCESS_ERR);
    assert_ok(drv_command_on(p->b.drv, RXF_CMD_DESTROY_KEY, p->b.mr.key));
    try_all_ops(p, p->b.mr.key, p->b.mr.addr, RXF_WC_REM_ACCESS_ERR);
}

static void test_misaligned_atomics(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvMr shifted = drv_reg_mr(p->b.drv, 0, p->b.mr.addr + 4, 64,
                               ALL_RIGHTS | RXF_ACCESS_ZERO_BASED);

    for (int i = 2; i <= 4; i++) {
        pair_connect(p, RXF_QPT_RC);
        access_remote(p, remote_ops[i].opcode, p->b.mr.key, p->b.mr.addr + 4,
                      RXF_WC_REM_INV_REQ_ERR);
        pair_connect(p, RXF_QPT_RC);
        access_remote(p, remote_ops[i].opcode, shifted.key, 0,
                      RXF_WC_REM_INV_REQ_ERR);
    }
}

/* The bad SGE comes last, and still nothing is sent */
static void test_local_checks(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    uint64_t addr = p->a.mr.addr;
    const struct {
        uint32_t opcode;
        DrvSge sge;
    } cases[] = {
        { RXF_WR_WRITE, drv_sge(p->a.mr, BUF_SIZE - 7, 8) },
        { RXF_WR_WRITE, drv_sge(p->a.mr, -1, 8) },
        { RXF_WR_SEND, drv_sge(drv_reg_mr(p->a.drv, 1, addr, 8, 0), 0, 8) },
        { RXF_WR_SEND, { addr, 8, new_key(&p->a, RXF_KEY_DMA, 0) } },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        DrvWr wr = pair_wr(p, i, cases[i].opcode, 0);
        DrvSge sgl[] = { drv_sge(p->a.mr, 0, 2 * MTU), cases[i].sge };

        pair_connect(p, RXF_QPT_RC);
        wr.sgl = sgl;
        wr.num_sge = 2;
        pair_do(p, wr, RXF_WC_LOC_PROT_ERR);
    }
    assert_counter(&p->a, TX_PACKETS, 0);
}

/* A local error does not mean that nothing was done */
static void test_fetch_with_bad_lkey(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvMr read_only = drv_reg_mr(p->a.drv, 0, p->a.mr.addr, 8, 0);
    DrvWr add = pair_wr(p, 1, RXF_WR_FETCH_ADD, 8);
    DrvWr read = pair_wr(p, 2, RXF_WR_READ, 8);
    uint64_t word = end_word(&p->b, 0);

    add.sge.key ^= 1;
    add.value = 5;
    pair_do(p, add, RXF_WC_LOC_PROT_ERR);
    g_assert_cmphex(end_word(&p->b, 0), ==, word + 5);
    assert_state(p->b.qp, RXF_QPS_RTS);

    pair_connect(p, RXF_QPT_RC);
    read.sge.key = read_only.key;
    pair_do(p, read, RXF_WC_LOC_PROT_ERR);
    assert_counter(&p->b, TX_PACKETS, 2);

    pair_connect(p, RXF_QPT_RC);
    read.rkey ^= 1;
    pair_do(p, read, RXF_WC_REM_ACCESS_ERR);
    pair_connect(p, RXF_QPT_RC);
    add.addr++;
    pair_do(p, add, RXF_WC_REM_INV_REQ_ERR);
    assert_untouched(&p->a);
}

static void test_immediate_with_bad_rkey(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvWr wr = pair_wr(p, 1, RXF_WR_WRITE_IMM, 8);

    wr.rkey ^= 1;
    end_recv(&p->b, 7, 0);
    end_recv(&p->b, 8, 0);
    pair_do(p, wr, RXF_WC_REM_ACCESS_ERR);
    drv_expect(p->b.cq, 7, RXF_WC_LOC_ACCESS_ERR);
    drv_expect(p->b.cq, 8, RXF_WC_WR_FLUSH_ERR);

    pair_connect(p, RXF_QPT_RC);
    pair_do(p, wr, RXF_WC_REM_ACCESS_ERR);
    assert_no_cqe(p->b.cq);
}

static void test_key_destroyed_in_flight(void)
{
    for (int i = 0; i < 4; i++) {
        g_autoptr(Pair) p = pair_idle(RXF_QPT_RC);
        End *owner = i & 1 ? &p->b : &p->a;

        p->a.attr.path_mtu = p->b.attr.path_mtu = 1;
        pair_start(p);
        drv_post_send(p->a.qp, pair_wr(p, 1, i & 2 ? RXF_WR_READ : RXF_WR_WRITE,
                                       BUF_SIZE));
        host_deliver(p->b.host);
        assert_ok(drv_command_on(owner->drv, RXF_CMD_DESTROY_KEY,
                                 owner->mr.key));
        drv_expect(p->a.cq, 1, i & 1 ? RXF_WC_REM_ACCESS_ERR
                                     : RXF_WC_LOC_PROT_ERR);
    }
}

static void test_unreachable_memory(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvMr remote = drv_reg_mr(p->b.drv, 0, HOST_UNMAPPED, 8, ALL_RIGHTS);
    DrvWr wr = pair_wr(p, 1, RXF_WR_WRITE, 8);

    wr.sge = drv_sge(drv_reg_mr(p->a.drv, 0, HOST_UNMAPPED, 8, 0), 0, 8);
    pair_do(p, wr, RXF_WC_LOC_PROT_ERR);
    pair_connect(p, RXF_QPT_RC);
    drv_post_recv(p->b.qp, 7, drv_sge(remote, 0, 8));
    pair_do(p, pair_wr(p, 1, RXF_WR_SEND, 8), RXF_WC_REM_OP_ERR);
    drv_expect(p->b.cq, 7, RXF_WC_LOC_PROT_ERR);
    for (int i = 0; remote_ops[i].opcode != RXF_WR_FLUSH; i++) {
        pair_connect(p, RXF_QPT_RC);
        access_remote(p, remote_ops[i].opcode, remote.key, remote.addr,
                      RXF_WC_REM_OP_ERR);
    }
}

static void test_scattered_and_huge_pages(void)
{
    for (int shift = 12; shift <= 14; shift += 2) {
        g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
        uint32_t size = 1 << shift;
        uint64_t pages[] = {
            HOST_PMEM + 2 * size, HOST_PMEM + 3 * size, HOST_PMEM,
        };
        DrvWr wr = pair_wr(p, 1, RXF_WR_WRITE, 2 * size);

        wr.addr = 0x7000000000000123;
        drv_stage(p->b.drv, 0, pages, 3);
        assert_ok(drv_create_key(p->b.drv, (struct rxf_key_attr) {
            .type = RXF_KEY_REGION, .page_shift = shift,
            .iova = htole64(wr.addr), .length = htole64(2 * size),
            .offset = htole32(100), .access = htole32(DRV_ACCESS_RW),
        }, &wr.rkey));
        pair_do(p, wr, RXF_WC_SUCCESS);
        g_assert_cmpmem(p->b.host->pmem + 2 * size + 100, 2 * size - 100,
                        p->a.buf, 2 * size - 100);
        g_assert_cmpmem(p->b.host->pmem, 100, p->a.buf + 2 * size - 100, 100);
    }
}

static void test_invalid_registrations(void)
{
    static const struct {
        uint64_t iova, length, page;
        uint32_t access, offset;
        uint8_t type, shift;
    } cases[] = {
        { 0, 8, 0, RXF_ACCESS_REMOTE_WRITE, 0, RXF_KEY_REGION, 12 },
        { 0, 8, 0, RXF_ACCESS_REMOTE_ATOMIC, 0, RXF_KEY_REGION, 12 },
        { 0, 8, 0, 1 << 6, 0, RXF_KEY_REGION, 12 },
        { 0, 8, 0, 0, 0, RXF_KEY_REGION, 11 },
        { 0, 8, 0, 0, 0, RXF_KEY_REGION, 31 },
        { 0, 8, 0, 0, 4096, RXF_KEY_REGION, 12 },
        { 0, 8, 0, 0, 4089, RXF_KEY_REGION, 12 },       /* a page is missing */
        { 0, 8, 4096, 0, 0, RXF_KEY_REGION, 13 },       /* it is misaligned */
        { -7, 8, 0, 0, 0, RXF_KEY_REGION, 12 },
        { 0, 8, 0, 0, 0, RXF_KEY_FAST_REG, 12 },        /* of no pages */
        { 0, 8, 0, 0, 0, 0, 12 },
        { 0, 8, 0, 0, 0, RXF_KEY_WINDOW_2 + 1, 12 },
    };
    g_autoptr(Pair) p = pair_hosts(pair_config(), pair_config());
    uint32_t key;

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        drv_stage(p->a.drv, 0, &cases[i].page, 1);
        g_assert_cmpint(drv_create_key(p->a.drv, (struct rxf_key_attr) {
            .type = cases[i].type, .page_shift = cases[i].shift,
            .iova = htole64(cases[i].iova), .length = htole64(cases[i].length),
            .offset = htole32(cases[i].offset),
            .access = htole32(cases[i].access),
        }, &key), ==, RXF_ERR_INVALID);
    }
    assert_counter(&p->a, MRS, 2);
    assert_counter(&p->a, MWS, 0);
}

static void run_on_b(Pair *p, DrvWr wr, enum rxf_wc_status status)
{
    wr.flags = RXF_SEND_SIGNALED;
    drv_post_send(p->b.qp, wr);
    drv_expect(p->b.cq, wr.id, status);
}

/* Over bytes 64 to 127 of b's buffer */
static DrvWr bind_wr(Pair *p, uint32_t window)
{
    return (DrvWr) {
        .opcode = RXF_WR_BIND_MW,
        .rkey = window,
        .new_rkey = window ^ 0x55,
        .mr_key = p->b.mr.key,
        .addr = p->b.mr.addr + 64,
        .length = 64,
        .access = RXF_ACCESS_REMOTE_WRITE,
    };
}

static DrvWr invalidate_wr(uint32_t key)
{
    return (DrvWr) { .opcode = RXF_WR_LOCAL_INV, .rkey = key };
}

static void test_window_type_1(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvWr bind = bind_wr(p, new_key(&p->b, RXF_KEY_WINDOW_1, 0));
    const struct {
        uint32_t opcode, key, offset;
    } refused[] = {
        { RXF_WR_WRITE, bind.rkey, 0 },
        { RXF_WR_WRITE, bind.new_rkey, 57 },
        { RXF_WR_READ, bind.new_rkey, 0 },
    };

    run_on_b(p, bind, RXF_WC_SUCCESS);
    g_assert_cmpint(drv_command_on(p->b.drv, RXF_CMD_DESTROY_KEY, p->b.mr.key),
                    ==, RXF_ERR_BUSY);
    for (size_t i = 0; i < G_N_ELEMENTS(refused); i++) {
        pair_connect(p, RXF_QPT_RC);
        access_remote(p, RXF_WR_WRITE, bind.new_rkey, bind.addr + 56,
                      RXF_WC_SUCCESS);
        g_assert_cmpmem(p->b.buf + 120, 8, p->a.buf, 8);
        access_remote(p, refused[i].opcode, refused[i].key,
                      bind.addr + refused[i].offset, RXF_WC_REM_ACCESS_ERR);
    }
    pair_connect(p, RXF_QPT_RC);
    run_on_b(p, invalidate_wr(bind.new_rkey), RXF_WC_MW_BIND_ERR);

    pair_connect(p, RXF_QPT_RC);
    run_on_b(p, (DrvWr) { .opcode = RXF_WR_SEND,
                          .sge = { bind.addr, 8, bind.new_rkey } },
             RXF_WC_LOC_PROT_ERR);

    pair_connect(p, RXF_QPT_RC);
    bind.length = 0;
    run_on_b(p, bind, RXF_WC_SUCCESS);
    access_remote(p, RXF_WR_WRITE, bind.new_rkey, bind.addr,
                  RXF_WC_REM_ACCESS_ERR);
    assert_ok(drv_command_on(p->b.drv, RXF_CMD_DESTROY_KEY, p->b.mr.key));
}

static void test_window_type_2(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvWr bind = bind_wr(p, new_key(&p->b, RXF_KEY_WINDOW_2, 0));
    DrvWr send = pair_wr(p, 1, RXF_WR_SEND_INV, 3 * MTU);
    struct rxf_cqe cqe;

    bind.access |= RXF_ACCESS_ZERO_BASED;
    run_on_b(p, bind, RXF_WC_SUCCESS);
    access_remote(p, RXF_WR_WRITE, bind.new_rkey, 8, RXF_WC_SUCCESS);
    g_assert_cmpmem(p->b.buf + 72, 8, p->a.buf, 8);
    run_on_b(p, invalidate_wr(bind.new_rkey), RXF_WC_SUCCESS);
    access_remote(p, RXF_WR_WRITE, bind.new_rkey, 8, RXF_WC_REM_ACCESS_ERR);

    pair_connect(p, RXF_QPT_RC);
    run_on_b(p, bind, RXF_WC_SUCCESS);
    end_recv(&p->b, 2, 3 * MTU);
    send.rkey = bind.new_rkey;
    pair_do(p, send, RXF_WC_SUCCESS);
    cqe = drv_expect(p->b.cq, 2, RXF_WC_SUCCESS);
    g_assert_cmphex(cqe.flags, ==, RXF_WC_WITH_INV);
    g_assert_cmphex(cqe.invalidated_key, ==, bind.new_rkey);
    access_remote(p, RXF_WR_WRITE, bind.new_rkey, 8, RXF_WC_REM_ACCESS_ERR);
}

static void test_window_type_2_belongs_to_its_qp(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvWr bind = bind_wr(p, new_key(&p->b, RXF_KEY_WINDOW_2, 0));
    const uint32_t keys[] = { bind.new_rkey, bind.rkey, p->b.mr.key, 0xbad };

    run_on_b(p, bind, RXF_WC_SUCCESS);
    run_on_b(p, bind, RXF_WC_MW_BIND_ERR);
    pair_connect(p, RXF_QPT_RC);
    access_remote(p, RXF_WR_WRITE, bind.new_rkey, bind.addr,
                  RXF_WC_REM_ACCESS_ERR);
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        pair_connect(p, RXF_QPT_RC);
        end_recv(&p->b, 2, 0);
        /* The peer sends no NAK for it */
        pair_do(p, (DrvWr) { .opcode = RXF_WR_SEND_INV, .rkey = keys[i] },
                RXF_WC_RETRY_EXC_ERR);
        drv_expect(p->b.cq, 2, RXF_WC_MW_BIND_ERR);
    }
    pair_connect(p, RXF_QPT_RC);
    run_on_b(p, (DrvWr) { .opcode = RXF_WR_LOCAL_INV, .rkey = bind.new_rkey },
             RXF_WC_MW_BIND_ERR);
    assert_logged(&p->b, "belongs to QP");
}

static void test_invalid_binds(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    uint32_t window = new_key(&p->b, RXF_KEY_WINDOW_2, 0);
    const uint32_t rights[] = {
        DRV_ACCESS_RW, RXF_ACCESS_MW_BIND,
        DRV_ACCESS_RW | RXF_ACCESS_MW_BIND | RXF_ACCESS_ZERO_BASED,
    };
    DrvWr binds[11];

    for (size_t i = 0; i < G_N_ELEMENTS(binds); i++) {
        binds[i] = bind_wr(p, window);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(rights); i++) {
        binds[i].mr_key = drv_reg_mr(p->b.drv, 0, p->b.mr.addr, 128,
                                     rights[i]).key;
    }
    binds[2].addr = 0;
    binds[3].rkey = p->b.pmem.key;
    binds[4].rkey = new_key(&p->b, RXF_KEY_WINDOW_2, 1);
    binds[5].length = 0;
    binds[6].length = BUF_SIZE - 63;
    binds[7].access |= RXF_ACCESS_FLUSH_PERSISTENT;
    binds[8].access |= 1 << 6;
    binds[9].mr_key ^= 1;
    binds[10].rkey = new_key(&p->b, RXF_KEY_WINDOW_1, 0);
    binds[10].access |= RXF_ACCESS_ZERO_BASED;
    for (size_t i = 0; i < G_N_ELEMENTS(binds); i++) {
        pair_connect(p, RXF_QPT_RC);
        run_on_b(p, binds[i], RXF_WC_MW_BIND_ERR);
    }
    assert_ok(drv_command_on(p->b.drv, RXF_CMD_DESTROY_KEY, p->b.mr.key));
}

static void connect_kernel(Pair *p)
{
    DrvQpInit init = { .privileged = true };

    pair_create(p, init, init);
    pair_start(p);
}

static void test_dma_keys(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvWr wr = pair_wr(p, 1, RXF_WR_WRITE, 5000);

    wr.sge.key = new_key(&p->a, RXF_KEY_DMA, 0);
    wr.rkey = new_key(&p->b, RXF_KEY_DMA, 0);
    try_all_ops(p, wr.rkey, wr.addr, RXF_WC_REM_ACCESS_ERR);
    assert_logged(&p->b, "privileged");

    pair_connect(p, RXF_QPT_RC);
    drv_post_recv(p->b.qp, 2, (DrvSge) { wr.addr, 8, wr.rkey });
    pair_do(p, pair_wr(p, 1, RXF_WR_SEND, 8), RXF_WC_REM_OP_ERR);
    assert_untouched(&p->b);

    connect_kernel(p);
    pair_do(p, wr, RXF_WC_SUCCESS);
    g_assert_cmpmem(p->b.buf, 5000, p->a.buf, 5000);
}

/* Eight bytes at address 0x1000, across pages 3 and 1 of b's pmem */
static DrvWr fast_reg_wr(Pair *p)
{
    uint64_t pages[] = {
        htole64(HOST_PMEM + 0x3000), htole64(HOST_PMEM + 0x1000),
    };
    uint64_t list = host_alloc(p->b.host, sizeof(pages), 8);

    memcpy(host_memory(p->b.host, list, 1), pages, sizeof(pages));
    return (DrvWr) {
        .opcode = RXF_WR_FAST_REG, .access = DRV_ACCESS_RW | DRV_ACCESS_FLUSH,
        .rkey = new_key(&p->b, RXF_KEY_FAST_REG, 0) ^ 0x55,
        .addr = 0x1000, .length = 8, .offset = 4093,
        .page_list = list, .num_pages = 2, .page_shift = 12,
    };
}

static void test_fast_registration(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvWr reg = fast_reg_wr(p);

    run_on_b(p, reg, RXF_WC_MW_BIND_ERR);
    connect_kernel(p);
    run_on_b(p, reg, RXF_WC_SUCCESS);
    host_migrate(p->b.host);
    access_remote(p, RXF_WR_WRITE, reg.rkey, reg.addr, RXF_WC_SUCCESS);
    g_assert_cmpmem(p->b.host->pmem + 0x3ffd, 3, p->a.buf, 3);
    g_assert_cmpmem(p->b.host->pmem + 0x1000, 5, p->a.buf + 3, 5);
    run_on_b(p, reg, RXF_WC_MW_BIND_ERR);

    pair_connect(p, RXF_QPT_RC);
    access_remote(p, RXF_WR_WRITE, reg.rkey, reg.addr, RXF_WC_REM_ACCESS_ERR);
    pair_connect(p, RXF_QPT_RC);
    run_on_b(p, invalidate_wr(reg.rkey), RXF_WC_MW_BIND_ERR);

    connect_kernel(p);
    end_recv(&p->b, 2, 0);
    pair_do(p, (DrvWr) { .opcode = RXF_WR_SEND_INV, .rkey = reg.rkey },
            RXF_WC_SUCCESS);
    access_remote(p, RXF_WR_WRITE, reg.rkey, reg.addr, RXF_WC_REM_ACCESS_ERR);
}

static void test_invalid_fast_registrations(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvWr regs[8];

    for (size_t i = 0; i < G_N_ELEMENTS(regs); i++) {
        regs[i] = fast_reg_wr(p);
    }
    regs[0].num_pages = 1;
    regs[1].num_pages = 3;
    regs[1].length = 8192;
    regs[2].page_list = HOST_UNMAPPED;
    regs[3].page_shift = 13;
    regs[4].page_shift = 64;
    regs[5].access = RXF_ACCESS_REMOTE_WRITE;
    regs[6].rkey = p->b.mr.key;
    regs[7].rkey = new_key(&p->b, RXF_KEY_FAST_REG, 1);
    for (size_t i = 0; i < G_N_ELEMENTS(regs); i++) {
        connect_kernel(p);
        run_on_b(p, regs[i], RXF_WC_MW_BIND_ERR);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/keys/remote-bounds", test_remote_bounds);
    g_test_add_func("/keys/overrun-writes-nothing",
                    test_overrun_writes_nothing);
    g_test_add_func("/keys/remote-rights", test_remote_rights);
    g_test_add_func("/keys/foreign-and-dead-rkeys",
                    test_foreign_and_dead_rkeys);
    g_test_add_func("/keys/misaligned-atomics", test_misaligned_atomics);
    g_test_add_func("/keys/local-checks", test_local_checks);
    g_test_add_func("/keys/fetch-with-bad-lkey", test_fetch_with_bad_lkey);
    g_test_add_func("/keys/immediate-with-bad-rkey",
                    test_immediate_with_bad_rkey);
    g_test_add_func("/keys/key-destroyed-in-flight",
                    test_key_destroyed_in_flight);
    g_test_add_func("/keys/unreachable-memory", test_unreachable_memory);
    g_test_add_func("/keys/scattered-and-huge-pages",
                    test_scattered_and_huge_pages);
    g_test_add_func("/keys/invalid-registrations", test_invalid_registrations);
    g_test_add_func("/keys/window-type-1", test_window_type_1);
    g_test_add_func("/keys/window-type-2", test_window_type_2);
    g_test_add_func("/keys/window-type-2-belongs-to-its-qp",
                    test_window_type_2_belongs_to_its_qp);
    g_test_add_func("/keys/invalid-binds", test_invalid_binds);
    g_test_add_func("/keys/dma-keys", test_dma_keys);
    g_test_add_func("/keys/fast-registration", test_fast_registration);
    g_test_add_func("/keys/invalid-fast-registrations",
                    test_invalid_fast_registrations);
    return g_test_run();
}
