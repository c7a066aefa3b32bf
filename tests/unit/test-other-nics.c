/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Lower limits and fewer features
 */

#include "harness/pair.h"

/* Only a has them */
static Pair *limited(const char *text)
{
    HostConfig config = pair_config();

    config.nic.limits = text;
    return pair_hosts(config, pair_config());
}

static Pair *connected(const char *text)
{
    Pair *p = limited(text);

    pair_connect(p, RXF_QPT_RC);
    return p;
}

static void test_grammar(void)
{
    static const char *const wrong[][2] = {
        { "max_sge", "'max_sge' is not NAME=NUMBER" },
        { "max_sge=-1", "'max_sge=-1' is not NAME=NUMBER" },
        { "uc=0 sge=3", "there is no limit named 'sge'" },
        { "max_sge=1", "max_sge is 1, and must be at least 2" },
    };
    RxfError err;

    for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++) {
        g_assert_false(rxf_nic_check_limits(wrong[i][0], &err));
        g_assert_cmpstr(err.text, ==, wrong[i][1]);
    }
}

static void test_advertised(void)
{
    g_autoptr(Pair) p = limited(" max_sge=6,max_recv_sge=1  max_qp=999999 "
                                "max_inline_data=0 atomic_cap=0 "
                                "max_dm_size=64");
    struct rxf_device_attr attr = drv_query_device(p->a.drv);

    g_assert_cmpuint(le32toh(attr.max_sge), ==, 6);
    g_assert_cmpuint(le32toh(attr.max_recv_sge), ==, 1);
    g_assert_cmpuint(le32toh(attr.max_qp), ==, ROCE_MAX_QP);
    g_assert_cmpuint(le32toh(attr.max_inline), ==, 0);
    g_assert_cmpuint(le32toh(attr.max_dm_size), ==, 64);
    g_assert_true(le32toh(attr.caps) & RXF_CAP_NO_ATOMICS);
    g_assert_false(le32toh(attr.caps) & RXF_CAP_NOTES);
}

static void assert_refused(End *end, struct rxf_command cmd, int status,
                           const char *text)
{
    g_assert_cmpint(drv_command(end->drv, &cmd), ==, status);
    assert_logged(end, text);
}

static void test_commands(void)
{
    g_autoptr(Pair) p = limited("max_srq=0 max_mw=0 uc=0 max_ah=1 max_sge=6");

    assert_refused(&p->a, (struct rxf_command) { .opcode = RXF_CMD_CREATE_SRQ },
                   RXF_ERR_UNSUPPORTED, "the limit max_srq is 0");
    assert_refused(&p->a, (struct rxf_command) {
        .opcode = RXF_CMD_CREATE_KEY, .key.type = RXF_KEY_WINDOW_2,
    }, RXF_ERR_UNSUPPORTED, "the limit max_mw is 0");
    assert_refused(&p->a, (struct rxf_command) {
        .opcode = RXF_CMD_CREATE_QP, .qp.type = RXF_QPT_UC,
    }, RXF_ERR_UNSUPPORTED, "the limit uc is 0");
    assert_refused(&p->a, (struct rxf_command) { .opcode = RXF_CMD_CREATE_AH },
                   RXF_ERR_LIMIT, "1 address handles (max_ah)");
    assert_refused(&p->a, (struct rxf_command) {
        .opcode = RXF_CMD_REFUSE, .handle = htole32(RXF_LIMIT_SEND_SGE),
        .asked = htole64(7),
    }, RXF_ERR_INVALID, "7 is more than the limit max_sge, which is 6");
    assert_refused(&p->a, (struct rxf_command) {
        .opcode = RXF_CMD_REFUSE, .handle = htole32(RXF_NUM_LIMITS),
    }, RXF_ERR_NO_OBJECT, "does not exist");
}

static void test_features(void)
{
    static const struct {
        const char *limit;
        uint32_t cap;
        struct rxf_command cmd;
    } cases[] = {
        { "timestamps", RXF_CAP_TIMESTAMPS,
          { .opcode = RXF_CMD_CREATE_CQ, .cq.flags = RXF_CQ_TIMESTAMPS } },
        { "ignore_overrun", RXF_CAP_IGNORE_OVERRUN,
          { .opcode = RXF_CMD_CREATE_CQ, .cq.flags = RXF_CQ_IGNORE_OVERRUN } },
        { "cq_moderation", RXF_CAP_MODERATION,
          { .opcode = RXF_CMD_MODERATE_CQ } },
        { "rereg_mr", RXF_CAP_MODIFY_KEY, { .opcode = RXF_CMD_MODIFY_KEY } },
        { "xrc", RXF_CAP_XRC, { .opcode = RXF_CMD_CREATE_SRQ, .srq.xrcd = 1 } },
        { "xrc", RXF_CAP_XRC,
          { .opcode = RXF_CMD_CREATE_QP, .qp.type = RXF_QPT_XRC_INI } },
        { "xrc", RXF_CAP_XRC,
          { .opcode = RXF_CMD_CREATE_QP, .qp.type = RXF_QPT_XRC_TGT } },
        { "odp_uc", RXF_CAP_NO_UC_PAGING, { 0 } },
        { "odp_ud_recv", RXF_CAP_NO_UD_RQ_PAGING, { 0 } },
        { "dmabuf", RXF_CAP_NO_DMABUF, { 0 } },
        { "wc_lids", RXF_CAP_NO_WC_LIDS, { 0 } },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = g_strconcat(cases[i].limit, "=0", NULL);
        g_autoptr(Pair) p = limited(text);

        g_assert_cmphex(le32toh(drv_query_device(p->a.drv).caps ^
                                drv_query_device(p->b.drv).caps), ==,
                        cases[i].cap);
        if (cases[i].cmd.opcode) {
            assert_refused(&p->a, cases[i].cmd, RXF_ERR_UNSUPPORTED,
                           cases[i].limit);
        }
    }
}

/* A ConnectX's figures, from mlx5_calc_sq_size() */
static void test_send_queue_size(void)
{
    static const struct {
        uint8_t type;
        uint16_t sges, inlined;
        uint32_t most;
    } cases[] = {
        { RXF_QPT_RC, 4, 60, 8192 },
        { RXF_QPT_RC, 5, 0, 6553 },
        { RXF_QPT_RC, 1, 61, 6553 },
        { RXF_QPT_RC, 1, 512, 2730 },
        { RXF_QPT_XRC_INI, 4, 0, 6553 },
        { RXF_QPT_UD, 1, 0, 16384 },
    };
    g_autoptr(Pair) p = limited("max_sq_size=2097152");

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct rxf_command cmd = {
            .opcode = RXF_CMD_CREATE_QP,
            .qp = { .type = cases[i].type,
                    .max_send_wr = htole32(cases[i].most),
                    .max_send_sge = htole16(cases[i].sges),
                    .max_inline = htole16(cases[i].inlined) },
        };

        /* It gets as far as looking for its CQ */
        assert_refused(&p->a, cmd, RXF_ERR_NO_OBJECT, "does not exist");
        cmd.qp.max_send_wr = htole32(cases[i].most + 1);
        assert_refused(&p->a, cmd, RXF_ERR_INVALID, "limit max_sq_size");
    }
}

static void test_paging_by_transport(void)
{
    g_autoptr(Pair) p = limited("odp_uc=0 odp_ud_recv=0");
    DrvMr mr = drv_reg_on_demand(p->a.drv, 0, p->a.mr.addr, BUF_SIZE,
                                 DRV_ACCESS_RW);
    DrvWr wr = { .opcode = RXF_WR_SEND, .sge = drv_sge(mr, 0, 8) };

    pair_connect(p, RXF_QPT_UC);
    pair_do(p, wr, RXF_WC_LOC_PROT_ERR);
    assert_logged(&p->a, "the limit odp_uc is 0");

    pair_connect(p, RXF_QPT_UD);
    drv_post_recv(p->a.qp, 1, drv_sge(mr, 0, 100));
    drv_post_send(p->b.qp, (DrvWr) { .opcode = RXF_WR_SEND, .ah = p->b.ah,
                                     .qpn = p->a.qp->qpn, .qkey = DRV_QKEY });
    drv_expect(p->a.cq, 1, RXF_WC_LOC_PROT_ERR);
    assert_logged(&p->a, "the limit odp_ud_recv is 0");
    assert_counter(&p->a, PAGE_FAULTS, 0);

    pair_connect(p, RXF_QPT_UD);
    wr.ah = p->a.ah;
    drv_post_send(p->a.qp, wr);
    assert_counter(&p->a, PAGE_FAULTS, 1);
}

static void test_depths(void)
{
    g_autoptr(Pair) p = limited("max_qp_rd_atom=8 max_qp_init_rd_atom=4");
    struct rxf_qp_attr attr = {
        .mask = htole32(RXF_QP_STATE | RXF_QP_MAX_RD_ATOMIC),
        .state = RXF_QPS_RTS,
        .max_rd_atomic = 5,
    };

    pair_create(p, (DrvQpInit) { 0 }, (DrvQpInit) { 0 });
    p->a.attr.state = RXF_QPS_RTR;
    p->a.attr.max_dest_rd_atomic = 8;
    pair_start(p);
    g_assert_cmpint(drv_modify_qp(p->a.qp, attr), ==, RXF_ERR_INVALID);
    assert_logged(&p->a, "limit max_qp_init_rd_atom, which is 4");
    attr.max_rd_atomic = 4;
    assert_ok(drv_modify_qp(p->a.qp, attr));
}

static void test_requests(void)
{
    static const struct {
        const char *limit;
        uint32_t opcode;
        enum rxf_wc_status status;
        const char *name;
    } cases[] = {
        { "atomic_cap=0", RXF_WR_FETCH_ADD, RXF_WC_LOC_QP_OP_ERR,
          "atomic_cap" },
        { "atomic_write=0", RXF_WR_ATOMIC_WRITE, RXF_WC_LOC_QP_OP_ERR,
          "atomic_write" },
        { "max_sge_rd=1", RXF_WR_READ, RXF_WC_LOC_QP_OP_ERR, "max_sge_rd" },
        { "max_msg_sz=4096", RXF_WR_WRITE, RXF_WC_LOC_LEN_ERR, "max_msg_sz" },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Pair) p = connected(cases[i].limit);
        DrvSge sgl[] = { drv_sge(p->a.mr, 0, 4096), drv_sge(p->a.mr, 0, 1) };
        DrvWr wr = pair_wr(p, 2, cases[i].opcode, 8);

        pair_do(p, pair_wr(p, 1, RXF_WR_READ, 4096), RXF_WC_SUCCESS);
        if (wr.opcode != RXF_WR_ATOMIC_WRITE) {
            wr.sgl = sgl;
            wr.num_sge = 2;
        }
        pair_do(p, wr, cases[i].status);
        assert_logged(&p->a, cases[i].name);
    }
}

static void test_responder(void)
{
    g_autoptr(Pair) p = connected("atomic_cap=0");
    DrvWr wr = pair_wr(p, 1, RXF_WR_FETCH_ADD, 8);

    wr.sge = drv_sge(p->b.mr, 0, 8);
    wr.addr = p->a.mr.addr;
    wr.rkey = p->a.mr.key;
    drv_post_send(p->b.qp, wr);
    drv_expect(p->b.cq, 1, RXF_WC_REM_INV_REQ_ERR);
    assert_logged(&p->a, "the limit atomic_cap is 0");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/other-nics/grammar", test_grammar);
    g_test_add_func("/other-nics/advertised", test_advertised);
    g_test_add_func("/other-nics/commands", test_commands);
    g_test_add_func("/other-nics/features", test_features);
    g_test_add_func("/other-nics/send-queue-size", test_send_queue_size);
    g_test_add_func("/other-nics/paging", test_paging_by_transport);
    g_test_add_func("/other-nics/depths", test_depths);
    g_test_add_func("/other-nics/requests", test_requests);
    g_test_add_func("/other-nics/responder", test_responder);
    return g_test_run();
}
