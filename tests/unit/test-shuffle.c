/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Shuffling: that each thing happens for some seeds, and the same for one seed.
 * The simulator checks that all of it is legal.
 */

#include "harness/pair.h"

#define SEEDS 48

typedef bool Trial(Pair *p);

static bool happens(Trial *trial, bool shuffle, uint64_t seed)
{
    HostConfig config = pair_config();
    g_autoptr(Pair) p = NULL;

    config.ram_size = 2 << 20;
    config.nic.shuffle = shuffle;
    config.nic.shuffle_seed = seed;
    p = pair_hosts(config, config);
    pair_connect(p, RXF_QPT_RC);
    return trial(p);
}

static void test_sometimes(const void *trial)
{
    unsigned count = 0;

    g_assert_false(happens(trial, false, 0));
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        bool happened = happens(trial, true, seed);

        g_assert_cmpint(happens(trial, true, seed), ==, happened);
        count += happened;
    }
    g_test_message("in %u of %u seeds", count, SEEDS);
    g_assert_cmpuint(count, >, 0);
    g_assert_cmpuint(count, <, SEEDS);
}

/* Though the WRITE comes a while after the READ */
static bool write_overtakes_read(Pair *p)
{
    DrvWr write = pair_wr(p, 2, RXF_WR_WRITE, 8);

    write.sge.addr += 8;
    drv_post_send(p->a.qp, pair_wr(p, 1, RXF_WR_READ, 8));
    world_run(p->world, 20 * US);
    drv_post_send(p->a.qp, write);
    drv_expect(p->a.cq, 1, RXF_WC_SUCCESS);
    return !memcmp(p->a.buf, p->a.buf + 8, 8);
}

static bool buffer_is_read_late(Pair *p)
{
    drv_post_send(p->a.qp, pair_wr(p, 1, RXF_WR_WRITE, 8));
    world_run(p->world, 20 * US);
    p->a.buf[0]++;
    drv_expect(p->a.cq, 1, RXF_WC_SUCCESS);
    return p->b.buf[0] == p->a.buf[0];
}

static bool buffer_is_read_again(Pair *p)
{
    for (int id = 0; id < 8; id++) {
        pair_do(p, pair_wr(p, id, RXF_WR_WRITE, 8), RXF_WC_SUCCESS);
    }
    assert_counter(&p->a, TIMEOUTS, 0);
    return rxf_nic_counter(p->a.host->nic, RXF_CNT_RETRANSMISSIONS);
}

/* For long enough that a program could see it */
static bool end_lands_first(Pair *p, uint32_t length)
{
    bool torn;

    p->b.buf[0] = ~p->a.buf[0];
    p->b.buf[length - 1] = ~p->a.buf[length - 1];
    drv_post_send(p->a.qp, pair_wr(p, 1, RXF_WR_WRITE, length));
    while (p->b.buf[length - 1] != p->a.buf[length - 1]) {
        g_assert_true(world_step(p->world, RXF_NEVER - 1));
    }
    world_run(p->world, 20 * US);
    torn = p->b.buf[0] != p->a.buf[0];
    drv_expect(p->a.cq, 1, RXF_WC_SUCCESS);
    g_assert_cmpmem(p->b.buf, length, p->a.buf, length);
    return torn;
}

static bool packet_lands_out_of_order(Pair *p)
{
    return end_lands_first(p, 65);
}

static bool message_lands_out_of_order(Pair *p)
{
    return end_lands_first(p, 3 * MTU);
}

static bool flag_is_first(Pair *p, uint32_t data_key, uint32_t flag_key)
{
    DrvWr data = pair_wr(p, 1, RXF_WR_WRITE, 64);
    DrvWr flag = pair_wr(p, 2, RXF_WR_WRITE, 8);
    bool first;

    p->b.buf[63] = ~p->a.buf[63];
    p->b.buf[4096] = ~p->a.buf[0];
    data.rkey = data_key;
    flag.rkey = flag_key;
    flag.addr += 4096;
    drv_post_send(p->a.qp, data);
    drv_post_send(p->a.qp, flag);
    while (p->b.buf[4096] != p->a.buf[0]) {
        g_assert_true(world_step(p->world, RXF_NEVER - 1));
    }
    first = p->b.buf[63] != p->a.buf[63];
    drv_expect(p->a.cq, 1, RXF_WC_SUCCESS);
    g_assert_cmpmem(p->b.buf, 64, p->a.buf, 64);
    drv_expect(p->a.cq, 2, RXF_WC_SUCCESS);
    return first;
}

/* As NCCL knows, a flag in an ordered region is safe */
static bool flag_passes_relaxed_data(Pair *p)
{
    uint32_t ordered = p->b.mr.key;
    uint32_t relaxed = drv_reg_mr(p->b.drv, 0, p->b.mr.addr, BUF_SIZE,
                                  DRV_ACCESS_RW |
                                  RXF_ACCESS_RELAXED_ORDERING).key;

    g_assert_false(flag_is_first(p, ordered, ordered));
    g_assert_false(flag_is_first(p, relaxed, ordered));
    return flag_is_first(p, relaxed, relaxed);
}

/* A WRITE for the old QP and key is still on its way */
static bool old_packet_meets_new_qp(Pair *p)
{
    host_set_faults(p->a.host, (RxfFaults) { .delay_ns = MS });
    drv_post_send(p->a.qp, pair_wr(p, 1, RXF_WR_WRITE, 8));
    world_run(p->world, 20 * US);
    assert_ok(drv_command_on(p->a.drv, RXF_CMD_DESTROY_QP, p->a.qp->qpn));
    assert_ok(drv_command_on(p->b.drv, RXF_CMD_DESTROY_QP, p->b.qp->qpn));
    assert_ok(drv_command_on(p->b.drv, RXF_CMD_DESTROY_KEY, p->b.mr.key));
    drv_reg_mr(p->b.drv, 0, p->b.mr.addr, BUF_SIZE, DRV_ACCESS_RW);
    pair_connect(p, RXF_QPT_RC);
    world_run(p->world, SECOND);
    return !memcmp(p->b.buf, p->a.buf, 8);
}

typedef enum Reconnect { SAME_PSN, NEW_PSN, LATER, NEW_PROGRAM } Reconnect;

/* The old SEND found no receive, and both QPs are made again */
static bool gets_old_message(Pair *p, Reconnect how)
{
    DrvWr second = pair_wr(p, 2, RXF_WR_SEND, 8);
    DrvQueue *old_cq = p->a.cq;

    drv_post_send(p->a.qp, pair_wr(p, 1, RXF_WR_SEND, 8));
    world_run(p->world, 3 * MS);
    assert_ok(drv_command_on(p->a.drv, RXF_CMD_DESTROY_QP, p->a.qp->qpn));
    assert_ok(drv_command_on(p->b.drv, RXF_CMD_DESTROY_QP, p->b.qp->qpn));
    world_run(p->world, how == LATER ? 10 * SECOND : 0);
    if (how == NEW_PROGRAM) {
        assert_ok(drv_command_on(p->a.drv, RXF_CMD_DESTROY_CQ, old_cq->handle));
    }
    pair_create(p, (DrvQpInit) { 0 }, (DrvQpInit) { 0 });
    if (how == NEW_PSN) {
        p->a.attr.sq_psn = p->b.attr.rq_psn = htole32(0x400000);
    }
    pair_start(p);
    end_recv(&p->b, 3, 8);
    second.sge.addr += 8;
    pair_do(p, second, RXF_WC_SUCCESS);
    drv_expect(p->b.cq, 3, RXF_WC_SUCCESS);
    return !memcmp(p->b.buf, p->a.buf, 8);
}

static bool stray_packet_needs_the_same_psn(Pair *p)
{
    bool met = gets_old_message(p, SAME_PSN);

    for (Reconnect how = NEW_PSN; how <= NEW_PROGRAM; how++) {
        world_run(p->world, 10 * SECOND);
        pair_connect(p, RXF_QPT_RC);
        g_assert_false(gets_old_message(p, how));
    }
    return met;
}

/* The first has its data, and waits for the second */
static bool completions_come_in_a_burst(Pair *p)
{
    bool late;

    end_recv(&p->b, 1, 8);
    end_recv(&p->b, 2, 8);
    drv_post_send(p->a.qp, pair_wr(p, 3, RXF_WR_SEND, 8));
    drv_post_send(p->a.qp, pair_wr(p, 4, RXF_WR_SEND, 8));
    world_run(p->world, 20 * US);
    late = !memcmp(p->b.buf, p->a.buf, 8) &&
           !drv_ring_producer(&p->b.cq->ring);
    drv_expect(p->b.cq, 1, RXF_WC_SUCCESS);
    return late && drv_ring_producer(&p->b.cq->ring) == 2;
}

static void count_turn(Host *host, uint64_t addr, size_t len,
                       const RxfOrigin *origin)
{
    uint32_t *state = host->world->opaque;

    state[1] += state[0] != origin->qpn;
    state[0] = origin->qpn;
}

static bool qps_interleave(Pair *p)
{
    DrvQp *first = p->a.qp;
    uint32_t state[2] = { 0 };

    pair_connect(p, RXF_QPT_RC);
    p->world->on_write = count_turn;
    p->world->opaque = state;
    rxf_nic_set_paused(p->a.host->nic, true);
    drv_post_send(first, pair_wr(p, 1, RXF_WR_WRITE, 16 * MTU));
    drv_post_send(p->a.qp, pair_wr(p, 2, RXF_WR_WRITE, 16 * MTU));
    rxf_nic_set_paused(p->a.host->nic, false);
    drv_expect(first->send_cq, 1, RXF_WC_SUCCESS);
    drv_expect(p->a.cq, 2, RXF_WC_SUCCESS);
    return state[1] > 4;
}

/* None of this has anything to do with what is put off for the end's QP */
static void keep_busy(End *end)
{
    DrvQp *other = drv_create_qp(end->drv, (DrvQpInit) { .log_slots = 1 });
    DrvMr mr = drv_reg_on_demand(end->drv, 0, end->mr.addr, 8, 0);
    DrvFault fault;

    drv_query_qp(end->qp);
    g_assert_false(drv_take_fault(end->drv, end->qp->qpn, &fault));
    assert_ok(drv_moderate_cq(end->cq, 0, 0));
    assert_ok(drv_unmap_pages(end->drv, mr.key, 0, 1));
    assert_ok(drv_command_on(end->drv, RXF_CMD_DESTROY_KEY, mr.key));
    g_assert_true(rxf_nic_inject_qp_fatal(end->host->nic, other->qpn));
    assert_ok(drv_set_state(other, RXF_QPS_RESET));
    assert_ok(drv_command_on(end->drv, RXF_CMD_DESTROY_QP, other->qpn));
    assert_ok(drv_command_on(end->drv, RXF_CMD_DESTROY_CQ,
                             other->send_cq->handle));
}

static bool is_torn(Pair *p)
{
    return !memcmp(p->b.buf + 248, p->a.buf + 248, 8) &&
           memcmp(p->b.buf, p->a.buf, 8);
}

static bool immediate_is_torn_until_its_completion(Pair *p)
{
    bool torn;

    end_recv(&p->b, 1, 0);
    drv_post_send(p->a.qp, pair_wr(p, 2, RXF_WR_WRITE_IMM, 256));
    world_run(p->world, 0);
    torn = is_torn(p);
    while (!drv_ring_producer(&p->b.cq->ring)) {
        world_step(p->world, p->world->now + SECOND);
    }
    g_assert_cmpmem(p->b.buf, 256, p->a.buf, 256);
    return torn;
}

static bool data_waits_for_its_key(Pair *p)
{
    bool torn;

    drv_post_send(p->a.qp, pair_wr(p, 1, RXF_WR_WRITE, 256));
    world_run(p->world, 0);
    torn = is_torn(p);
    keep_busy(&p->b);
    g_assert_cmpint(is_torn(p), ==, torn);
    assert_ok(drv_command_on(p->b.drv, RXF_CMD_DESTROY_KEY, p->b.mr.key));
    g_assert_false(is_torn(p));
    return torn;
}

/* It must not come after an event that tells of the QP's failure */
static bool completion_waits_for_its_qp(Pair *p)
{
    bool late;

    end_recv(&p->b, 1, 8);
    drv_post_send(p->a.qp, pair_wr(p, 2, RXF_WR_SEND, 8));
    world_run(p->world, 0);
    late = !memcmp(p->b.buf, p->a.buf, 8) && !drv_ring_producer(&p->b.cq->ring);
    if (late) {
        keep_busy(&p->b);
        g_assert_cmpuint(drv_ring_producer(&p->b.cq->ring), ==, 0);
        g_assert_true(rxf_nic_inject_qp_fatal(p->b.host->nic, p->b.qp->qpn));
        g_assert_cmpuint(drv_ring_producer(&p->b.cq->ring), ==, 1);
    }
    return late;
}

/* What was put off must not be lost, nor come after its QP has gone */
static bool is_settled_by_migration(Pair *p)
{
    bool was_kept;

    drv_post_send(p->a.qp, pair_wr(p, 1, RXF_WR_WRITE, 256));
    world_run(p->world, 0);
    was_kept = is_torn(p);
    host_migrate(p->a.host);
    host_migrate(p->b.host);
    drv_expect(p->a.cq, 1, RXF_WC_SUCCESS);
    g_assert_cmpmem(p->b.buf, 256, p->a.buf, 256);

    drv_post_send(p->a.qp, pair_wr(p, 2, RXF_WR_WRITE, 256));
    world_run(p->world, 0);
    assert_ok(drv_command_on(p->a.drv, RXF_CMD_DESTROY_QP, p->a.qp->qpn));
    assert_ok(drv_command_on(p->b.drv, RXF_CMD_DESTROY_QP, p->b.qp->qpn));
    world_run(p->world, SECOND);
    return was_kept;
}

#define ADD(path, trial) g_test_add_data_func(path, trial, test_sometimes)

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    ADD("/shuffle/write-overtakes-read", write_overtakes_read);
    ADD("/shuffle/buffer-is-read-late", buffer_is_read_late);
    ADD("/shuffle/buffer-is-read-again", buffer_is_read_again);
    ADD("/shuffle/packet-lands-out-of-order", packet_lands_out_of_order);
    ADD("/shuffle/message-lands-out-of-order", message_lands_out_of_order);
    ADD("/shuffle/flag-passes-relaxed-data", flag_passes_relaxed_data);
    ADD("/shuffle/old-packet-meets-new-qp", old_packet_meets_new_qp);
    ADD("/shuffle/stray-packet", stray_packet_needs_the_same_psn);
    ADD("/shuffle/completions-come-in-a-burst", completions_come_in_a_burst);
    ADD("/shuffle/qps-interleave", qps_interleave);
    ADD("/shuffle/immediate-is-torn", immediate_is_torn_until_its_completion);
    ADD("/shuffle/data-waits-for-its-key", data_waits_for_its_key);
    ADD("/shuffle/completion-waits-for-its-qp", completion_waits_for_its_qp);
    ADD("/shuffle/is-settled-by-migration", is_settled_by_migration);
    return g_test_run();
}
