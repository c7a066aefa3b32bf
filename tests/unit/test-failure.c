/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Verbs that fail on demand, and requests that complete with a chosen error
 */

#include "harness/pair.h"

static void test_nth_call(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    uint64_t regions = drv_counter(p->a.drv, RXF_CNT_MRS);
    uint32_t window;
    DrvMr mr;

    host_set_faults(p->a.host, (RxfFaults) { .fail = RXF_VERB_REG_MR,
                                             .nth = 3 });
    for (int n = 1; n <= 5; n++) {
        g_assert_cmpint(drv_try_reg_mr(p->a.drv, 0, HOST_RAM, 8, 0, &mr), ==,
                        n == 3 ? RXF_ERR_LIMIT : RXF_OK);
        assert_ok(drv_create_key(p->a.drv, (struct rxf_key_attr) {
            .type = RXF_KEY_WINDOW_1
        }, &window));
    }
    assert_logged(&p->a, "CREATE_KEY failed: injected");
    assert_counter(&p->a, MRS, regions + 4);
    assert_counter(&p->a, INJECTED_FAULTS, 1);
}

static void test_each_verb(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_UD);
    const struct {
        uint8_t opcode;
        uint32_t handle;
    } commands[RXF_VERB_POST_SEND] = {
        [RXF_VERB_REG_MR] = { RXF_CMD_CREATE_KEY, 0 },
        [RXF_VERB_REREG_MR] = { RXF_CMD_MODIFY_KEY, p->a.mr.key },
        [RXF_VERB_ALLOC_MW] = { RXF_CMD_CREATE_KEY, 0 },
        [RXF_VERB_CREATE_CQ] = { RXF_CMD_CREATE_CQ, 0 },
        [RXF_VERB_RESIZE_CQ] = { RXF_CMD_RESIZE_CQ, p->a.cq->handle },
        [RXF_VERB_CREATE_SRQ] = { RXF_CMD_CREATE_SRQ, 0 },
        [RXF_VERB_CREATE_QP] = { RXF_CMD_CREATE_QP, 0 },
        [RXF_VERB_MODIFY_QP] = { RXF_CMD_MODIFY_QP, p->a.qp->qpn },
        [RXF_VERB_CREATE_AH] = { RXF_CMD_CREATE_AH, 0 },
        [RXF_VERB_ATTACH_MCAST] = { RXF_CMD_ATTACH_MCAST, p->a.qp->qpn },
    };

    for (RxfVerb fail = RXF_VERB_NONE; fail < RXF_NUM_VERBS; fail++) {
        host_set_faults(p->a.host, (RxfFaults) { .fail = fail });
        for (RxfVerb verb = 1; verb < RXF_VERB_POST_SEND; verb++) {
            struct rxf_command cmd = { .opcode = commands[verb].opcode };

            cmd.handle = htole32(commands[verb].handle);
            cmd.key.type = verb == RXF_VERB_ALLOC_MW ? RXF_KEY_WINDOW_2 : 0;
            p->a.host->last_log[0] = '\0';
            drv_command(p->a.drv, &cmd);
            g_assert_cmpint(g_str_has_suffix(p->a.host->last_log, "injected"),
                            ==, verb == fail);
        }
    }
}

static unsigned failures_of_1000(Pair *p, uint64_t seed)
{
    unsigned count = 0;

    host_set_faults(p->a.host, (RxfFaults) {
        .fail = RXF_VERB_MODIFY_QP, .miss_chance = RXF_CERTAIN / 10 * 9,
        .seed = seed,
    });
    for (int i = 0; i < 1000; i++) {
        count += drv_set_state(p->a.qp, RXF_QPS_RTS) == RXF_ERR_INVALID;
    }
    return count;
}

static void test_share(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    unsigned count = failures_of_1000(p, 1);

    p->world->verbose = false;
    g_assert_cmpuint(count, >, 70);
    g_assert_cmpuint(count, <, 130);
    g_assert_cmpuint(failures_of_1000(p, 1), ==, count);
    g_assert_cmpuint(failures_of_1000(p, 2), !=, count);
}

static bool may_fail(const DrvRing *ring)
{
    Host *host = ring->drv->opaque;

    return ((struct rxf_ring_header *)host_memory(host, ring->base,
                                                  1))->may_fail;
}

static void test_kernel_is_exempt(void)
{
    static const RxfVerb verbs[] = {
        RXF_VERB_CREATE_QP, RXF_VERB_MODIFY_QP, RXF_VERB_POST_SEND,
    };
    g_autoptr(Pair) p = pair_hosts(pair_config(), pair_config());

    for (size_t i = 0; i < G_N_ELEMENTS(verbs); i++) {
        host_set_faults(p->a.host, (RxfFaults) {
            .fail = verbs[i], .status = RXF_WC_LOC_PROT_ERR,
        });
        pair_create(p, (DrvQpInit) { .privileged = true }, (DrvQpInit) { 0 });
        pair_start(p);
        g_assert_false(may_fail(&p->a.qp->sq));
        pair_do(p, pair_wr(p, 1, RXF_WR_WRITE, 8), RXF_WC_SUCCESS);
    }
}

/* As the driver does when the device is removed */
static void test_kernel_fails_a_users_qp(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    struct rxf_command cmd = {
        .opcode = RXF_CMD_MODIFY_QP,
        .flags = RXF_CMD_PRIVILEGED,
        .handle = htole32(p->a.qp->qpn),
    };

    host_set_faults(p->a.host, (RxfFaults) { .fail = RXF_VERB_MODIFY_QP });
    assert_ok(drv_command(p->a.drv, &cmd));
}

static bool post_fails(End *end)
{
    return rxf_nic_read_context(end->host->nic, RXF_CONTEXT_FAIL_POST);
}

static void test_posts(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvQp *old = p->a.qp, *new;
    DrvQueue *srq;

    g_assert_false(post_fails(&p->a));
    host_set_faults(p->a.host, (RxfFaults) { .fail = RXF_VERB_POST_SEND,
                                             .nth = 2 });
    new = drv_create_qp(p->a.drv, (DrvQpInit) { 0 });
    g_assert_true(may_fail(&old->sq) && may_fail(&new->sq));
    g_assert_false(may_fail(&old->rq));
    for (int n = 1; n <= 3; n++) {
        g_assert_cmpint(post_fails(&p->a), ==, n == 2);
    }

    host_set_faults(p->a.host, (RxfFaults) { .fail = RXF_VERB_POST_RECV,
                                             .qp = new->qpn });
    g_assert_true(may_fail(&new->rq) && post_fails(&p->a));
    g_assert_false(may_fail(&old->rq) || may_fail(&new->sq));

    host_set_faults(p->a.host, (RxfFaults) { .fail = RXF_VERB_POST_SRQ_RECV });
    srq = drv_create_srq(p->a.drv, 0, 1);
    assert_ok(drv_resize_srq(srq, 2));
    g_assert_true(may_fail(&srq->ring));
    host_set_faults(p->a.host, (RxfFaults) { 0 });
    g_assert_false(may_fail(&srq->ring) || post_fails(&p->a));
}

static void test_posts_of_another_context(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvQp *qp = drv_create_qp(p->a.drv, (DrvQpInit) { .context = 2 });

    host_set_faults(p->a.host, (RxfFaults) { .fail = RXF_VERB_POST_SEND,
                                             .qp = qp->qpn, .nth = 1 });
    p->a.host->last_log[0] = '\0';
    for (uint32_t context = 0; context <= 2; context++) {
        uint32_t offset = context * RXF_CONTEXT_SIZE + RXF_CONTEXT_FAIL_POST;

        g_assert_cmpuint(rxf_nic_read_context(p->a.host->nic, offset), ==,
                         context == 2);
    }
    g_assert_cmpstr(p->a.host->last_log, ==, "");
}

/* Faults are each end's own */
static void test_posts_after_a_migration(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    p->a.host->faults.fail = RXF_VERB_POST_SEND;
    host_migrate(p->a.host);
    g_assert_true(may_fail(&p->a.qp->sq));
}

/* The second WRITE fails in its turn, and neither it nor the third is sent */
static void test_status(void)
{
    static const uint32_t opcodes[] = {
        RXF_WR_WRITE, RXF_WR_READ, RXF_WR_WRITE, RXF_WR_WRITE,
    };
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    host_set_faults(p->a.host, (RxfFaults) {
        .status = RXF_WC_RETRY_EXC_ERR, .opcode = ROCE_OP_WRITE, .nth = 2,
    });
    for (size_t id = 0; id < G_N_ELEMENTS(opcodes); id++) {
        drv_post_send(p->a.qp, pair_wr(p, id, opcodes[id], 8));
    }
    drv_expect(p->a.cq, 0, RXF_WC_SUCCESS);
    drv_expect(p->a.cq, 1, RXF_WC_SUCCESS);
    drv_expect(p->a.cq, 2, RXF_WC_RETRY_EXC_ERR);
    drv_expect(p->a.cq, 3, RXF_WC_WR_FLUSH_ERR);
    assert_logged(&p->a, "failed with RETRY_EXC_ERR: injected");
    assert_counter(&p->a, TX_PACKETS, 2);
    assert_counter(&p->a, INJECTED_FAULTS, 1);
    assert_state(p->a.qp, RXF_QPS_ERR);
}

static void test_status_of_a_datagram(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_UD);
    RxfFaults faults = { .status = RXF_WC_REM_OP_ERR };
    DrvWr wr = pair_wr(p, 1, RXF_WR_SEND, 8);

    host_set_faults(p->a.host, faults);
    pair_do(p, wr, RXF_WC_SUCCESS);
    faults = (RxfFaults) { .status = RXF_WC_LOC_PROT_ERR,
                           .peer = UINT64_C(0x020000000003) };
    host_set_faults(p->a.host, faults);
    pair_do(p, wr, RXF_WC_SUCCESS);
    faults.peer--;
    host_set_faults(p->a.host, faults);
    pair_do(p, wr, RXF_WC_LOC_PROT_ERR);
    assert_state(p->a.qp, RXF_QPS_SQE);
}

#define ADD(name, test) g_test_add_func("/failure/" name, test)

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    ADD("nth-call", test_nth_call);
    ADD("each-verb", test_each_verb);
    ADD("share", test_share);
    ADD("kernel-is-exempt", test_kernel_is_exempt);
    ADD("kernel-fails-a-users-qp", test_kernel_fails_a_users_qp);
    ADD("posts", test_posts);
    ADD("posts-of-another-context", test_posts_of_another_context);
    ADD("posts-after-a-migration", test_posts_after_a_migration);
    ADD("status", test_status);
    ADD("status-of-a-datagram", test_status_of_a_datagram);
    return g_test_run();
}
