/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A CQ's options, and what a completion tells a provider about its rings
 */

#include "harness/pair.h"

/* a's CQ holds three entries */
static Pair *with_cq(uint8_t flags)
{
    Pair *p = pair_hosts(pair_config(), pair_config());
    DrvQueue *cq = drv_create_cq_ex(p->a.drv, 2, flags, 0);

    pair_create(p, (DrvQpInit) { .send_cq = cq }, (DrvQpInit) { 0 });
    pair_start(p);
    return p;
}

static void write_once(Pair *p)
{
    pair_do(p, pair_wr(p, 1, RXF_WR_WRITE, 8), RXF_WC_SUCCESS);
}

static void test_timestamps(void)
{
    g_autoptr(Pair) p = with_cq(RXF_CQ_TIMESTAMPS);
    DrvWr wr = pair_wr(p, 1, RXF_WR_WRITE, 8);
    int64_t posted = p->world->now;

    /* It is the time of the completion: not the post's, nor the poll's */
    host_set_faults(p->b.host, (RxfFaults) { .delay_ns = 3 * MS });
    drv_post_send(p->a.qp, wr);
    world_run(p->world, 10 * MS);
    g_assert_cmpint(le64toh(drv_wait(p->a.cq).timestamp), ==, posted + 3 * MS);

    host_migrate(p->a.host);
    assert_ok(drv_resize_cq(p->a.cq, 3));
    wr.sge.key ^= 1;
    g_assert_cmpint(le64toh(pair_do(p, wr, RXF_WC_LOC_PROT_ERR).timestamp), ==,
                    rxf_nic_read_context(p->a.host->nic, RXF_CONTEXT_CLOCK));
}

static void test_ignore_overrun(void)
{
    g_autoptr(Pair) p = with_cq(RXF_CQ_IGNORE_OVERRUN);

    host_migrate(p->a.host);
    for (int id = 0; id < 10; id++) {
        drv_post_send(p->a.qp, pair_wr(p, id, RXF_WR_WRITE, 8));
    }
    assert_no_event(&p->a, RXF_RING_ASYNC_EQ);
    for (int id = 0; id < 3; id++) {
        drv_expect(p->a.cq, id, RXF_WC_SUCCESS);
    }
    assert_no_cqe(p->a.cq);
    write_once(p);
}

static void test_unknown_flag(void)
{
    g_autoptr(Pair) p = with_cq(0);
    struct rxf_command cmd = { .opcode = RXF_CMD_CREATE_CQ,
                               .cq = { .log_slots = 1, .flags = 4 } };

    g_assert_cmpint(drv_command(p->a.drv, &cmd), ==, RXF_ERR_INVALID);
    assert_logged(&p->a, "flags 0x4 are unknown");
}

static Pair *moderated(uint16_t count, uint16_t period_us)
{
    Pair *p = with_cq(0);

    assert_ok(drv_moderate_cq(p->a.cq, count, period_us));
    drv_arm_cq(p->a.cq, false);
    return p;
}

static void assert_event_in(Pair *p, int64_t wait)
{
    world_run(p->world, wait - 1);
    assert_no_event(&p->a, RXF_RING_COMPLETION_EQ);
    world_run(p->world, 1);
    assert_event(&p->a, RXF_EVENT_COMPLETION, p->a.cq->handle);
}

static void test_moderation_by_period(void)
{
    g_autoptr(Pair) p = moderated(0, 100);

    world_run(p->world, MS);
    write_once(p);
    world_run(p->world, 60 * US);
    write_once(p);
    assert_event_in(p, 40 * US);

    /* That has disarmed it */
    write_once(p);
    world_run(p->world, MS);
    assert_no_event(&p->a, RXF_RING_COMPLETION_EQ);
}

static void test_moderation_by_count(void)
{
    g_autoptr(Pair) p = moderated(3, RXF_MAX_MODERATION_US);

    write_once(p);
    write_once(p);
    host_migrate(p->a.host);
    assert_no_event(&p->a, RXF_RING_COMPLETION_EQ);
    write_once(p);
    assert_event(&p->a, RXF_EVENT_COMPLETION, p->a.cq->handle);
    world_run(p->world, SECOND);
    assert_no_event(&p->a, RXF_RING_COMPLETION_EQ);
}

static void test_moderated_event_migrates(void)
{
    g_autoptr(Pair) p = moderated(0, 100);

    write_once(p);
    host_migrate(p->a.host);
    assert_event_in(p, 100 * US);
}

static void test_moderation_off(void)
{
    g_autoptr(Pair) p = moderated(10, 0);

    g_assert_cmpint(drv_moderate_cq(p->a.cq, 0, RXF_MAX_MODERATION_US + 1), ==,
                    RXF_ERR_INVALID);
    write_once(p);
    assert_event(&p->a, RXF_EVENT_COMPLETION, p->a.cq->handle);
}

static void test_moderated_cq_goes(void)
{
    g_autoptr(Pair) p = moderated(0, 100);

    write_once(p);
    assert_ok(drv_command_on(p->a.drv, RXF_CMD_DESTROY_QP, p->a.qp->qpn));
    assert_ok(drv_command_on(p->a.drv, RXF_CMD_DESTROY_CQ, p->a.cq->handle));
    world_run(p->world, MS);
    assert_no_event(&p->a, RXF_RING_COMPLETION_EQ);
}

static void assert_frees(struct rxf_cqe cqe, enum rxf_cqe_queue queue,
                         uint16_t consumer)
{
    g_assert_cmpuint(cqe.queue, ==, queue);
    g_assert_cmpuint(le16toh(cqe.consumer), ==, consumer);
}

static void test_slots_freed(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvWr wr = pair_wr(p, 1, RXF_WR_SEND, 8);
    DrvQueue *srq = drv_create_srq(p->b.drv, 0, 2);

    for (int id = 0; id < 3; id++) {
        end_recv(&p->b, id, 8);
    }
    wr.flags = 0;
    drv_post_send(p->a.qp, wr);
    assert_frees(pair_do(p, wr, RXF_WC_SUCCESS), RXF_CQE_SQ, 2);
    assert_frees(drv_wait(p->b.cq), RXF_CQE_RQ, 1);
    assert_frees(drv_wait(p->b.cq), RXF_CQE_RQ, 2);
    assert_frees(pair_do(p, pair_wr(p, 2, RXF_WR_SEND, 9),
                         RXF_WC_REM_INV_REQ_ERR), RXF_CQE_SQ, 3);
    assert_frees(drv_expect(p->b.cq, 2, RXF_WC_LOC_LEN_ERR), RXF_CQE_RQ, 3);

    pair_create(p, (DrvQpInit) { 0 }, (DrvQpInit) { .srq = srq });
    pair_start(p);
    g_assert_true(drv_queue_recv(&srq->ring, &(DrvWr) { 0 }));
    pair_do(p, pair_wr(p, 3, RXF_WR_SEND, 0), RXF_WC_SUCCESS);
    assert_frees(drv_wait(p->b.cq), RXF_CQE_SRQ, 0);
}

static void test_flushing(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    const struct rxf_ring_header *header =
        (void *)host_memory(p->a.host, p->a.qp->rq.base, sizeof(*header));

    g_assert_false(header->flushing);
    assert_ok(drv_set_state(p->a.qp, RXF_QPS_ERR));
    g_assert_true(header->flushing);
    assert_ok(drv_set_state(p->a.qp, RXF_QPS_RESET));
    g_assert_false(header->flushing);
}

static void test_inline_fetch(void)
{
    g_autoptr(Pair) p = pair_hosts(pair_config(), pair_config());

    for (uint32_t op = RXF_WR_READ; op <= RXF_WR_FETCH_ADD; op++) {
        DrvWr wr;

        pair_connect(p, RXF_QPT_RC);
        wr = pair_wr(p, 1, op, 8);
        wr.flags |= RXF_SEND_INLINE;
        pair_do(p, wr, RXF_WC_LOC_QP_OP_ERR);
    }
}

#define ADD(name, test) g_test_add_func("/completions/" name, test)

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    ADD("timestamps", test_timestamps);
    ADD("ignore-overrun", test_ignore_overrun);
    ADD("unknown-flag", test_unknown_flag);
    ADD("moderation/by-period", test_moderation_by_period);
    ADD("moderation/by-count", test_moderation_by_count);
    ADD("moderation/migrates", test_moderated_event_migrates);
    ADD("moderation/off", test_moderation_off);
    ADD("moderation/cq-goes", test_moderated_cq_goes);
    ADD("slots-freed", test_slots_freed);
    ADD("flushing", test_flushing);
    ADD("inline-fetch", test_inline_fetch);
    return g_test_run();
}
