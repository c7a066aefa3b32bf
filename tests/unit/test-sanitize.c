/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The sanitizer. Most tests run twice: as a wrong program, which must be caught
 * by one rule and no other, and as the nearest right one.
 */

#include "harness/pair.h"
#include "hw/rdma/sanitize/sanitizer.h"
#include "hw/rdma/sanitize/wakeup.h"

#define PID     42
#define THREAD  43

static uint32_t pid = PID;

static void note(End *end, enum rxf_note_about about, uint32_t handle,
                 enum rxf_note_type type, uint64_t value)
{
    drv_note(end->drv, handle, (struct rxf_note) {
        .about = about, .type = type, .value = value, .pid = pid,
        .tid = THREAD, .name = "program",
    });
}

static void note_cq(End *end, enum rxf_note_type type, uint64_t value)
{
    note(end, RXF_ABOUT_CQ, end->cq->handle, type, value);
}

static Pair *unwitnessed(void)
{
    HostConfig config = pair_config();
    Pair *p;

    config.nic.sanitize = true;
    p = pair_hosts(config, config);
    pair_connect(p, RXF_QPT_RC);
    return p;
}

static void witness(Pair *p)
{
    note_cq(&p->a, RXF_NOTE_WITNESS, 0);
    note_cq(&p->b, RXF_NOTE_WITNESS, 0);
}

/* The NIC has done all that it can by the time that the program goes on */
static void post(End *end, DrvWr wr)
{
    g_assert_true(drv_queue_send(end->qp, &wr));
    note(end, RXF_ABOUT_SQ, end->qp->qpn, RXF_NOTE_POSTED, 0);
    drv_ring_qp(end->qp);
    world_run(end->host->world, 0);
}

static void receive(End *end, uint64_t id, uint32_t offset, uint32_t length)
{
    drv_post_recv(end->qp, id, drv_sge(end->mr, offset, length));
    note(end, RXF_ABOUT_RQ, end->qp->qpn, RXF_NOTE_POSTED, 0);
}

static void take(End *end, uint64_t id)
{
    drv_expect(end->cq, id, RXF_WC_SUCCESS);
    note_cq(end, RXF_NOTE_POLLED, 0);
}

static DrvWr from_b(Pair *p, uint64_t id, uint32_t opcode, uint32_t length)
{
    DrvWr wr = pair_wr(p, id, opcode, length);

    wr.sge = drv_sge(p->b.mr, 0x8000, length);
    wr.addr = p->a.mr.addr + 0x8000;
    wr.rkey = p->a.mr.key;
    return wr;
}

static RoceVerbs *verbs_of(End *end)
{
    return &end->host->nic->transport.verbs;
}

/* Without the gaps, of which a test that makes few notes has some */
static const GPtrArray *findings(End *end)
{
    static GPtrArray *list;
    const GPtrArray *all = san_findings(verbs_of(end));

    g_clear_pointer(&list, g_ptr_array_unref);
    list = all ? g_ptr_array_new() : NULL;
    for (unsigned i = 0; all && i < all->len; i++) {
        if (((SanFinding *)all->pdata[i])->rule != SAN_UNCHECKED) {
            g_ptr_array_add(list, all->pdata[i]);
        }
    }
    return list;
}

static bool has_gap(End *end, unsigned gap)
{
    const GPtrArray *all = san_findings(verbs_of(end));

    for (unsigned i = 0; i < all->len; i++) {
        const SanFinding *it = all->pdata[i];

        if (it->rule == SAN_UNCHECKED && it->gap == gap) {
            return true;
        }
    }
    return false;
}

static const SanFinding *only(End *end, SanRule rule)
{
    const SanFinding *finding;

    g_assert_cmpuint(findings(end)->len, ==, 1);
    finding = findings(end)->pdata[0];
    g_assert_cmpstr(san_rules[finding->rule].name, ==, san_rules[rule].name);
    return finding;
}

static void assert_clean(Pair *p)
{
    g_assert_cmpuint(findings(&p->a)->len, ==, 0);
    g_assert_cmpuint(findings(&p->b)->len, ==, 0);
}

/* Buffers */

static void send_buffer(Pair *p, bool wrong)
{
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 3000));
    p->a.buf[2999] ^= wrong;
    take(&p->a, 1);
    p->a.buf[0]++;
    post(&p->a, pair_wr(p, 2, RXF_WR_WRITE, 3000));
    take(&p->a, 2);
}

static void not_inline(Pair *p, bool wrong)
{
    DrvWr wr = pair_wr(p, 1, RXF_WR_WRITE, 8);

    wr.data = wrong ? NULL : p->a.buf;
    post(&p->a, wr);
    p->a.buf[0]++;
    take(&p->a, 1);
}

static void unsignaled(Pair *p, bool wrong)
{
    DrvWr wr = pair_wr(p, 1, RXF_WR_WRITE, 8);

    wr.flags = 0;
    post(&p->a, wr);
    p->a.buf[0] += wrong;
    post(&p->a, pair_wr(p, 2, RXF_WR_WRITE, 0));
    take(&p->a, 2);
    p->a.buf[0]++;
}

static void never_polled(Pair *p, bool wrong)
{
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    p->a.buf[wrong ? 7 : 8]++;
    post(&p->a, pair_wr(p, 2, RXF_WR_WRITE, 8));
}

/* The reply shows that the request has arrived, but only once it is polled */
static void before_the_reply(Pair *p, bool wrong)
{
    DrvWr wr = pair_wr(p, 1, RXF_WR_SEND, 8);

    wr.flags = 0;
    receive(&p->a, 2, 100, 8);
    receive(&p->b, 3, 0, 8);
    post(&p->a, wr);
    post(&p->b, from_b(p, 4, RXF_WR_SEND, 8));
    p->a.buf[0] += wrong;
    take(&p->a, 2);
    p->a.buf[0]++;
    post(&p->a, pair_wr(p, 5, RXF_WR_WRITE, 8));
    take(&p->a, 5);
}

static void before_a_written_reply(Pair *p, bool wrong)
{
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    p->a.buf[0] += wrong;
    post(&p->b, from_b(p, 2, RXF_WR_WRITE, 8));
    p->a.buf[0]++;
    take(&p->a, 1);
}

/* A copy of the pair, with QPs of its own */
static Pair second_qps(Pair *p)
{
    Pair other = *p;

    pair_connect(&other, RXF_QPT_RC);
    witness(&other);
    note(&other.a, RXF_ABOUT_SQ, other.a.qp->qpn, RXF_NOTE_DEPTH, 8);
    return other;
}

static void held_by_rnr(Pair *p, bool wrong)
{
    if (!wrong) {
        receive(&p->b, 3, 0, 8);
    }
    post(&p->a, pair_wr(p, 1, RXF_WR_SEND, 8));
    post(&p->b, from_b(p, 2, RXF_WR_WRITE, 8));
    p->a.buf[0]++;
    receive(&p->b, 4, 8, 8);
    take(&p->a, 1);
    g_assert_cmpint(p->b.buf[8 * wrong] == p->a.buf[0], ==, wrong);
}

/* The answer seems to free it, and the NAK comes only afterwards */
static void refused_after_an_arrival(Pair *p, bool wrong)
{
    host_set_faults(p->a.host, (RxfFaults) { .delay_ns = MS });
    if (!wrong) {
        receive(&p->b, 3, 0, 8);
    }
    post(&p->a, pair_wr(p, 1, RXF_WR_SEND, 8));
    post(&p->b, from_b(p, 2, RXF_WR_WRITE, 8));
    p->a.buf[0]++;
    world_run(p->world, MS);
    receive(&p->b, 4, 8, 8);
    take(&p->a, 1);
}

static void credit_by_write(Pair *p, bool wrong)
{
    Pair other = second_qps(p);

    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    p->a.buf[0] += wrong;
    post(&other.b, from_b(p, 2, RXF_WR_WRITE, 8));
    p->a.buf[1]++;
    take(&p->a, 1);
}

static void credit_by_read(Pair *p, bool wrong)
{
    Pair other = second_qps(p);
    DrvWr read = pair_wr(p, 2, RXF_WR_READ, 8);

    read.sge.addr += 64;
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    p->a.buf[0] += wrong;
    post(&other.a, read);
    p->a.buf[1]++;
    take(&p->a, 1);
}

static void credit_by_socket(Pair *p, bool wrong)
{
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    pid += wrong;
    note(&p->a, RXF_ABOUT_PROCESS, 0, RXF_NOTE_INPUT, 0);
    pid = PID;
    p->a.buf[0]++;
    take(&p->a, 1);
}

/* It comes to a second NIC of the VM, where one process or another gets it */
static void credit_on_another_device(Pair *p, bool wrong)
{
    g_autoptr(Pair) other = unwitnessed();
    RoceVerbs *verbs = verbs_of(&other->a);
    PmemDomain *own = verbs->pmem->domain;

    g_assert_cmpuint(g_hash_table_size(san_of(verbs)->domains), ==, 0);
    san_stop(verbs);
    verbs->pmem->domain = &p->a.host->domain;
    san_start(verbs, &other->a.host->nic->transport.sched);
    verbs->pmem->domain = own;
    pid += wrong;
    note(&other->a, RXF_ABOUT_SQ, other->a.qp->qpn, RXF_NOTE_DEPTH, 8);
    pid = PID;

    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    post(&other->b, from_b(other, 2, RXF_WR_WRITE, 8));
    p->a.buf[0]++;
    take(&p->a, 1);
}

/* What the peer sends says nothing of its response, unless it is a reply */
static void read_and_an_arrival(Pair *p, bool wrong)
{
    DrvWr done = pair_wr(p, 2, RXF_WR_WRITE, 0);

    done.flags |= RXF_SEND_FENCE;
    post(&p->a, pair_wr(p, 1, RXF_WR_READ, 8));
    if (!wrong) {
        post(&p->a, done);
    }
    post(&p->b, from_b(p, 3, RXF_WR_WRITE, 8));
    p->a.buf[0]++;
    take(&p->a, 1);
}

static void given_up(Pair *p, bool wrong, void (*end)(End *))
{
    post(&p->a, pair_wr(p, 1, RXF_WR_READ, 8));
    p->a.buf[0] += wrong;
    end(&p->a);
    p->a.buf[1]++;
}

static void reset_qp(End *end)
{
    assert_ok(drv_set_state(end->qp, RXF_QPS_RESET));
}

static void destroy_qp(End *end)
{
    assert_ok(drv_command_on(end->drv, RXF_CMD_DESTROY_QP, end->qp->qpn));
}

static void destroy_key(End *end)
{
    assert_ok(drv_command_on(end->drv, RXF_CMD_DESTROY_KEY, end->mr.key));
}

static void given_up_at_reset(Pair *p, bool wrong)
{
    given_up(p, wrong, reset_qp);
}

static void given_up_at_destruction(Pair *p, bool wrong)
{
    given_up(p, wrong, destroy_qp);
}

static void given_up_at_exit(Pair *p, bool wrong)
{
    given_up(p, wrong, destroy_key);
}

/* The byte that the NIC has written must not hide the one behind it */
static void behind_the_nics_write(Pair *p, bool wrong)
{
    receive(&p->b, 1, 0, 64);
    post(&p->a, pair_wr(p, 2, RXF_WR_WRITE, 8));
    p->b.buf[32] += wrong;
    post(&p->a, pair_wr(p, 3, RXF_WR_SEND, 8));
}

static void on_demand(Pair *p, bool wrong)
{
    uint64_t entry = p->a.mr.addr | RXF_PAGE_READ;

    p->a.mr = drv_reg_on_demand(p->a.drv, 0, p->a.mr.addr, 4096, 0);
    assert_ok(drv_map_pages(p->a.drv, p->a.mr.key, 0, &entry, 1));
    send_buffer(p, wrong);
}

/* An extended CQ shows an entry before it is consumed */
static void one_at_a_time(Pair *p, bool wrong)
{
    DrvWr second = pair_wr(p, 2, RXF_WR_WRITE, 8);

    second.sge.addr += 8;
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    post(&p->a, second);
    note_cq(&p->a, RXF_NOTE_POLLED, 1);
    p->a.buf[wrong ? 8 : 0]++;
    note_cq(&p->a, RXF_NOTE_POLLED, 1);
}

/* The READ changes the WRITE's buffer after that was posted */
static void filled_by_a_read(Pair *p, bool wrong)
{
    DrvWr read = pair_wr(p, 1, RXF_WR_READ, 64);
    DrvWr write = pair_wr(p, 2, RXF_WR_WRITE, 128);

    write.flags |= RXF_SEND_FENCE;
    write.sge.addr += wrong ? 64 : 0;
    drv_queue_send(p->a.qp, &read);
    post(&p->a, write);
    p->a.buf[64] += wrong;
    take(&p->a, 1);
    take(&p->a, 2);
}

static void receive_buffer(Pair *p, bool wrong)
{
    receive(&p->b, 1, 0, 64);
    p->b.buf[wrong ? 63 : 64]++;
    post(&p->a, pair_wr(p, 2, RXF_WR_SEND, 64));
    take(&p->b, 1);
}

static void receive_buffer_after_arrival(Pair *p, bool wrong)
{
    receive(&p->b, 1, 0, 64);
    post(&p->a, pair_wr(p, 2, RXF_WR_SEND, 64));
    p->b.buf[0] += wrong;
    take(&p->b, 1);
    p->b.buf[0]++;
}

/* The question is sent from where the answer will land, or from elsewhere */
static void answer_over_question(Pair *p, bool wrong)
{
    DrvWr question = from_b(p, 2, RXF_WR_SEND, 64);

    receive(&p->a, 1, 0x4000, 64);
    receive(&p->b, 3, wrong ? 0 : 0x8000, 64);
    p->b.buf[0]++;
    p->b.buf[0x8000]++;
    post(&p->b, question);
    take(&p->b, 2);
    take(&p->a, 1);
    post(&p->a, pair_wr(p, 4, RXF_WR_SEND, 64));
    take(&p->b, 3);
}

static void read_buffer(Pair *p, bool wrong)
{
    post(&p->a, pair_wr(p, 1, RXF_WR_READ, 4 * MTU));
    p->a.buf[4 * MTU - wrong]++;
    take(&p->a, 1);
}

static void overlapping_receives(Pair *p, bool wrong)
{
    receive(&p->b, 1, 0, 64);
    receive(&p->b, 2, 32, 64);
    p->b.buf[16] += wrong;
    post(&p->a, pair_wr(p, 3, RXF_WR_SEND, 64));
    post(&p->a, pair_wr(p, 4, RXF_WR_SEND, 64));
    take(&p->b, 1);
    take(&p->b, 2);
}

/* As ibv_rc_pingpong and perftest do */
static void one_buffer_for_all_receives(Pair *p, bool wrong)
{
    receive(&p->b, 1, 0, 64);
    receive(&p->b, 2, wrong ? 64 : 0, 64);
    p->b.buf[0]++;
    post(&p->a, pair_wr(p, 3, RXF_WR_SEND, 64));
}

/* Queues */

static void send_queue(Pair *p, bool wrong)
{
    note(&p->a, RXF_ABOUT_SQ, p->a.qp->qpn, RXF_NOTE_DEPTH, 4);
    for (int id = 0; id < 4; id++) {
        post(&p->a, pair_wr(p, id, RXF_WR_WRITE, 8));
    }
    if (!wrong) {
        take(&p->a, 0);
    }
    post(&p->a, pair_wr(p, 4, RXF_WR_WRITE, 8));
}

static void receive_queue(Pair *p, bool wrong)
{
    note(&p->b, RXF_ABOUT_RQ, p->b.qp->qpn, RXF_NOTE_DEPTH, 1);
    receive(&p->b, 1, 0, 8);
    post(&p->a, pair_wr(p, 2, RXF_WR_SEND, 8));
    if (!wrong) {
        take(&p->b, 1);
    }
    receive(&p->b, 3, 8, 8);
}

static void shared_queue(Pair *p, bool wrong)
{
    DrvQueue *srq = drv_create_srq(p->b.drv, 0, 1);
    DrvWr wr = { .id = 1, .sge = drv_sge(p->b.mr, 0, 8) };

    pair_create(p, (DrvQpInit) { 0 }, (DrvQpInit) { .srq = srq });
    pair_start(p);
    witness(p);
    drv_queue_recv(&srq->ring, &wr);
    post(&p->a, pair_wr(p, 2, RXF_WR_SEND, 8));
    /* That takes its completions away, and so frees their slots */
    if (!wrong) {
        assert_ok(drv_command_on(p->b.drv, RXF_CMD_DESTROY_QP, p->b.qp->qpn));
    }
    drv_queue_recv(&srq->ring, &wr);
    note(&p->b, RXF_ABOUT_SRQ, srq->handle, RXF_NOTE_POSTED, 0);
}

static void refused(Pair *p, bool wrong)
{
    note(&p->a, RXF_ABOUT_SQ, p->a.qp->qpn, RXF_NOTE_DEPTH, wrong ? 1 : 2);
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    note(&p->a, RXF_ABOUT_SQ, p->a.qp->qpn, RXF_NOTE_FULL, 2);
}

static void small_cq(Pair *p, bool wrong)
{
    note_cq(&p->a, RXF_NOTE_DEPTH, wrong ? 2 : 3);
    for (int id = 0; id < 3; id++) {
        post(&p->a, pair_wr(p, id, RXF_WR_WRITE, 8));
    }
}

/* Regions */

static void deregister(End *end)
{
    note(end, RXF_ABOUT_REGION, end->mr.key, RXF_NOTE_DEREGISTER, 0);
    assert_ok(drv_command_on(end->drv, RXF_CMD_DESTROY_KEY, end->mr.key));
}

static void under_a_send(Pair *p, bool wrong)
{
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    if (!wrong) {
        take(&p->a, 1);
    }
    deregister(&p->a);
}

/* The bytes are free by then, but a retry would still need the key */
static void after_the_reply(Pair *p, bool wrong)
{
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    post(&p->b, from_b(p, 2, RXF_WR_WRITE, 8));
    if (!wrong) {
        take(&p->a, 1);
    }
    deregister(&p->a);
}

static void under_a_live_qp(Pair *p, bool wrong)
{
    receive(&p->b, 1, 0, 8);
    if (!wrong) {
        assert_ok(drv_set_state(p->b.qp, RXF_QPS_ERR));
    }
    deregister(&p->b);
}

static void note_range(End *end, enum rxf_note_type type, uint64_t offset,
                       uint64_t length)
{
    drv_note(end->drv, end->mr.key, (struct rxf_note) {
        .about = RXF_ABOUT_REGION, .type = type, .value = offset,
        .length = length,
    });
}

static void unmap(End *end, uint64_t offset, uint64_t length)
{
    note_range(end, RXF_NOTE_UNMAPPED, offset, length);
}

static void unmapped_under_a_read(Pair *p, bool wrong)
{
    post(&p->a, pair_wr(p, 1, RXF_WR_READ, 4096 + wrong));
    unmap(&p->a, 4096, 4096);
}

static void unmapped_under_a_receive(Pair *p, bool wrong)
{
    receive(&p->b, 1, 0, 4096 + wrong);
    unmap(&p->b, 4096, 4096);
}

static void freed_before_the_answer(Pair *p, bool wrong)
{
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    if (!wrong) {
        post(&p->b, from_b(p, 2, RXF_WR_WRITE, 8));
    }
    note_range(&p->a, RXF_NOTE_FREED, 0, 16);
    p->a.buf[0]++;
    take(&p->a, 1);
    send_buffer(p, false);
}

static void freed_under_a_receive(Pair *p, bool wrong)
{
    receive(&p->b, 1, 0, 8);
    note_range(&p->b, RXF_NOTE_FREED, 0, 16);
    p->b.buf[0]++;
    post(&p->a, pair_wr(p, 2, wrong ? RXF_WR_SEND : RXF_WR_WRITE, 8));
}

static void poisoned_send(Pair *p, bool wrong)
{
    note(&p->a, RXF_ABOUT_SQ, p->a.qp->qpn, RXF_NOTE_POISONED,
         p->a.mr.addr + 8);
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8 + wrong));
    post(&p->a, pair_wr(p, 2, RXF_WR_WRITE, 64));
}

static void poisoned_receive(Pair *p, bool wrong)
{
    note(&p->b, RXF_ABOUT_RQ, p->b.qp->qpn, RXF_NOTE_POISONED,
         p->b.mr.addr + 2 * MTU);
    receive(&p->b, 1, 0, 4 * MTU);
    post(&p->a, pair_wr(p, 2, RXF_WR_SEND, 2 * MTU + wrong));
}

static void many_holes(Pair *p, bool wrong)
{
    DrvWr wr = pair_wr(p, 1, RXF_WR_WRITE, 32 + wrong);

    for (int i = 0; i < 200; i++) {
        unmap(&p->a, i * 37 % 100 * 64 + i / 100 * 8, 24);
    }
    wr.sge.addr += 62 * 64 + 32;
    post(&p->a, wr);
}

static void stale_lkey(Pair *p, bool wrong)
{
    unmap(&p->a, 4096, 4096);
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 4096 + wrong));
}

static void stale_rkey(Pair *p, bool wrong)
{
    DrvWr wr = pair_wr(p, 1, RXF_WR_WRITE, 8);

    unmap(&p->b, 0, 4096);
    unmap(&p->b, 4096, 4096);
    wr.addr += 8192 - wrong;
    post(&p->a, wr);
}

static void unflushed(Pair *p, bool wrong)
{
    post(&p->a, pair_pmem_write(p, 1, 128, 100));
    post(&p->a, pair_flush(p, 2, 128, wrong ? 64 : 100));
    assert_ok(drv_command_on(p->b.drv, RXF_CMD_DESTROY_QP, p->b.qp->qpn));
    if (wrong) {
        assert_logged(&p->b, "36 bytes that it wrote not yet durable, from "
                      "offset 0xc0");
    }
}

/* Fences */

static void forward(Pair *p, bool wrong)
{
    DrvWr write = pair_wr(p, 2, RXF_WR_WRITE, 8);

    write.addr += 64;
    write.flags |= wrong ? 0 : RXF_SEND_FENCE;
    post(&p->a, pair_wr(p, 1, RXF_WR_READ, 8));
    post(&p->a, write);
}

static void overwrite(Pair *p, bool wrong)
{
    DrvWr write = pair_wr(p, 2, RXF_WR_WRITE, 8);

    write.sge.addr += 64;
    post(&p->a, pair_wr(p, 1, RXF_WR_FETCH_ADD, 8));
    if (!wrong) {
        take(&p->a, 1);
    }
    post(&p->a, write);
}

static void atomic_after(Pair *p, bool wrong)
{
    post(&p->a, pair_wr(p, 1, wrong ? RXF_WR_READ : RXF_WR_FETCH_ADD, 8));
    post(&p->a, pair_wr(p, 2, RXF_WR_FETCH_ADD, 8));
}

static void fence_between(Pair *p, bool wrong)
{
    DrvWr empty = pair_wr(p, 2, RXF_WR_WRITE, 0);

    empty.flags |= wrong ? 0 : RXF_SEND_FENCE;
    post(&p->a, pair_wr(p, 1, RXF_WR_READ, 8));
    post(&p->a, empty);
    post(&p->a, pair_wr(p, 3, RXF_WR_WRITE, 8));
}

/* Sleep */

static void sleep_on(End *end, bool alone)
{
    note_cq(end, RXF_NOTE_SLEEP, alone);
    world_run(end->host->world, 3 * SAN_SLEEP_NS);
}

static void armed_too_late(Pair *p, bool wrong)
{
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    drv_arm_cq(p->a.cq, false);
    if (!wrong) {
        take(&p->a, 1);
    }
    sleep_on(&p->a, true);
}

static void not_armed_again(Pair *p, bool wrong)
{
    drv_arm_cq(p->a.cq, false);
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    take(&p->a, 1);
    if (!wrong) {
        drv_arm_cq(p->a.cq, false);
    }
    sleep_on(&p->a, false);
    post(&p->a, pair_wr(p, 2, RXF_WR_READ, 8));
    world_run(p->world, 3 * SAN_SLEEP_NS);
}

static void sends_are_reaped_lazily(Pair *p, bool wrong)
{
    drv_arm_cq(p->a.cq, false);
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    take(&p->a, 1);
    post(&p->a, pair_wr(p, 2, RXF_WR_WRITE, 8));
    sleep_on(&p->a, wrong);
}

static void event_is_left_unread(Pair *p, bool wrong)
{
    drv_arm_cq(p->a.cq, false);
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    note_cq(&p->a, RXF_NOTE_SLEEP,
            RXF_SLEEP_ALONE | (wrong ? RXF_SLEEP_PAST_EVENTS : 0));
    world_run(p->world, 3 * SAN_SLEEP_NS);
}

static void never_armed(Pair *p, bool wrong)
{
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    sleep_on(&p->a, wrong);
}

static void solicited(Pair *p, bool wrong)
{
    DrvWr wr = pair_wr(p, 1, RXF_WR_SEND, 8);

    wr.flags |= wrong ? RXF_SEND_SOLICITED : 0;
    receive(&p->b, 2, 0, 8);
    post(&p->a, wr);
    drv_arm_cq(p->b.cq, true);
    sleep_on(&p->b, true);
}

static void short_sleep(Pair *p, bool wrong)
{
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    note_cq(&p->a, RXF_NOTE_SLEEP, true);
    note_cq(&p->a, RXF_NOTE_WAKE, wrong);
    world_run(p->world, 3 * SAN_SLEEP_NS);
}

static void reregistered(Pair *p, bool wrong)
{
    unmap(&p->a, 0, 4096);
    assert_ok(drv_modify_mr(p->a.drv, p->a.mr,
                            wrong ? RXF_CHANGE_ACCESS : RXF_CHANGE_MEMORY, 0, 0,
                            false));
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
}

static void overrun_is_ignored(Pair *p, bool wrong)
{
    uint8_t flags = wrong ? 0 : RXF_CQ_IGNORE_OVERRUN;
    DrvQpInit init = { .send_cq = drv_create_cq_ex(p->a.drv, 1, flags, 0) };

    pair_create(p, init, (DrvQpInit) { 0 });
    pair_start(p);
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    post(&p->a, pair_wr(p, 2, RXF_WR_WRITE, 8));
}

/* Returns the SRQ behind @to's target, to which @from's QP is now connected */
static DrvQueue *connect_xrc(End *from, End *to)
{
    DrvQpInit init = { .type = RXF_QPT_XRC_TGT, .xrcd = 1 };
    DrvQp *target = drv_create_qp(to->drv, init);

    init = (DrvQpInit) { .type = RXF_QPT_XRC_INI, .send_cq = from->cq };
    from->qp = drv_create_qp(from->drv, init);
    drv_connect(from->qp, target);
    return drv_create_xrc_srq(to->drv, 0, 2, 1, to->cq);
}

/* The answer comes on another QP than the question went */
static void before_an_xrc_reply(Pair *p, bool wrong)
{
    DrvWr question = pair_wr(p, 1, RXF_WR_WRITE, 8);
    DrvWr answer = from_b(p, 2, RXF_WR_WRITE, 8);

    question.srq = connect_xrc(&p->a, &p->b)->handle;
    answer.srq = connect_xrc(&p->b, &p->a)->handle;
    post(&p->a, question);
    p->a.buf[0] ^= wrong;
    post(&p->b, answer);
    p->a.buf[1]++;
    take(&p->a, 1);
}

static void xrc_receive_buffer(Pair *p, bool wrong)
{
    DrvQueue *srq = connect_xrc(&p->a, &p->b);
    DrvWr receive = { .id = 1, .sge = drv_sge(p->b.mr, 0, 8) };
    DrvWr send = pair_wr(p, 2, RXF_WR_SEND, 8);

    send.srq = srq->handle;
    g_assert_true(drv_queue_recv(&srq->ring, &receive));
    note(&p->b, RXF_ABOUT_SRQ, srq->handle, RXF_NOTE_POSTED, 0);
    post(&p->a, send);
    p->b.buf[0] ^= wrong;
    take(&p->b, 1);
    p->b.buf[1]++;
}

typedef struct Twins {
    const char *name;
    void (*run)(Pair *p, bool wrong);
    SanRule rule;
    bool on_b;
} Twins;

#define ON_A(run, rule) { #run, run, SAN_##rule, false }
#define ON_B(run, rule) { #run, run, SAN_##rule, true }

static const Twins all_twins[] = {
    ON_A(send_buffer, SEND_BUFFER),
    ON_A(not_inline, SEND_BUFFER),
    ON_A(unsignaled, SEND_BUFFER),
    ON_A(never_polled, SEND_BUFFER),
    ON_A(before_the_reply, SEND_BUFFER),
    ON_A(before_a_written_reply, SEND_BUFFER),
    ON_A(one_at_a_time, SEND_BUFFER),
    ON_A(filled_by_a_read, SEND_BUFFER),
    ON_B(receive_buffer, RECEIVE_BUFFER),
    ON_B(receive_buffer_after_arrival, RECEIVE_BUFFER),
    ON_B(answer_over_question, RECEIVE_BUFFER),
    ON_A(read_buffer, RECEIVE_BUFFER),
    ON_B(overlapping_receives, RECEIVE_BUFFER),
    ON_B(one_buffer_for_all_receives, RECEIVE_BUFFER),
    ON_A(send_queue, QUEUE_OVERFLOW),
    ON_B(receive_queue, QUEUE_OVERFLOW),
    ON_B(shared_queue, QUEUE_OVERFLOW),
    ON_A(refused, QUEUE_OVERFLOW),
    ON_A(small_cq, CQ_OVERRUN),
    ON_A(under_a_send, DEREGISTERED),
    ON_B(under_a_live_qp, ORPHANED_RECEIVE),
    ON_A(stale_lkey, STALE_KEY),
    ON_B(stale_rkey, STALE_KEY),
    ON_B(unflushed, UNFLUSHED_PMEM),
    ON_A(forward, MISSING_FENCE),
    ON_A(overwrite, MISSING_FENCE),
    ON_A(atomic_after, MISSING_FENCE),
    ON_A(fence_between, MISSING_FENCE),
    ON_A(armed_too_late, LOST_WAKEUP),
    ON_A(not_armed_again, LOST_WAKEUP),
    ON_A(never_armed, LOST_WAKEUP),
    ON_B(solicited, LOST_WAKEUP),
    ON_A(short_sleep, LOST_WAKEUP),
    ON_A(reregistered, STALE_KEY),
    ON_A(overrun_is_ignored, CQ_OVERRUN),
    ON_A(before_an_xrc_reply, SEND_BUFFER),
    ON_B(xrc_receive_buffer, RECEIVE_BUFFER),
    ON_A(held_by_rnr, SEND_BUFFER),
    ON_A(refused_after_an_arrival, SEND_BUFFER),
    ON_A(credit_by_write, SEND_BUFFER),
    ON_A(credit_by_read, SEND_BUFFER),
    ON_A(credit_by_socket, SEND_BUFFER),
    ON_A(credit_on_another_device, SEND_BUFFER),
    ON_A(read_and_an_arrival, RECEIVE_BUFFER),
    ON_A(given_up_at_reset, RECEIVE_BUFFER),
    ON_A(given_up_at_destruction, RECEIVE_BUFFER),
    ON_A(given_up_at_exit, RECEIVE_BUFFER),
    ON_B(behind_the_nics_write, RECEIVE_BUFFER),
    ON_A(on_demand, SEND_BUFFER),
    ON_A(after_the_reply, DEREGISTERED),
    ON_A(unmapped_under_a_read, FREED),
    ON_B(unmapped_under_a_receive, ORPHANED_RECEIVE),
    ON_A(freed_before_the_answer, FREED),
    ON_B(freed_under_a_receive, FREED),
    ON_A(poisoned_send, POISONED),
    ON_B(poisoned_receive, POISONED),
    ON_A(many_holes, STALE_KEY),
    ON_A(sends_are_reaped_lazily, LOST_WAKEUP),
    ON_A(event_is_left_unread, LOST_WAKEUP),
};

static void test_twins(const void *data)
{
    const Twins *twins = data;
    g_autoptr(Pair) right = unwitnessed(), wrong = unwitnessed();

    witness(right);
    twins->run(right, false);
    assert_clean(right);

    witness(wrong);
    twins->run(wrong, true);
    g_assert_cmpuint(only(twins->on_b ? &wrong->b : &wrong->a,
                          twins->rule)->count, ==, 1);
    g_assert_cmpuint(findings(twins->on_b ? &wrong->a : &wrong->b)->len, ==, 0);
}

static void set_stack(End *end, const char *text)
{
    uint64_t addr = host_alloc(end->host, strlen(text), 1);

    memcpy(host_memory(end->host, addr, 1), text, strlen(text));
    drv_note(end->drv, end->qp->qpn, (struct rxf_note) {
        .about = RXF_ABOUT_SQ, .type = RXF_NOTE_CALLER, .stack = addr,
        .stack_len = strlen(text),
    });
}

static void test_report_and_folding(void)
{
    g_autoptr(Pair) p = unwitnessed();
    const SanFinding *finding;

    witness(p);
    set_stack(&p->a, "/bin/x+0x10\n");
    p->a.buf[2999] = 0x40;
    send_buffer(p, true);
    send_buffer(p, true);
    finding = only(&p->a, SAN_SEND_BUFFER);
    g_assert_cmpuint(finding->count, ==, 2);
    g_assert_cmpstr(finding->subject.process.name, ==, "program");
    g_assert_cmpuint(finding->subject.process.pid, ==, PID);
    g_assert_cmpuint(finding->subject.qpn, ==, p->a.qp->qpn);
    g_assert_cmpuint(finding->subject.wr_id, ==, 1);
    g_assert_cmpstr(finding->subject.opcode, ==, "WRITE");
    g_assert_cmphex(finding->subject.addr, ==, p->a.mr.addr + 2999);
    g_assert_cmpstr(finding->subject.stack, ==, "/bin/x+0x10\n");
    assert_logged(&p->a, "byte 2999 of its 3000 changed from 0x40 to 0x41");

    /* Other lines are other findings, up to the limit */
    p->world->verbose = false;
    for (int line = 0; line < SAN_MAX_FINDINGS + 10; line++) {
        g_autofree char *stack = g_strdup_printf("/bin/\xff+0x%x\n", line);

        set_stack(&p->a, stack);
        not_inline(p, true);
    }
    g_assert_true(has_gap(&p->a, SAN_GAP_FINDINGS));
    finding = findings(&p->a)->pdata[1];
    g_assert_true(g_utf8_validate(finding->subject.stack, -1, NULL));
    /* One place has gone to the gap that a queue of no known depth leaves */
    g_assert_cmpuint(findings(&p->a)->len, ==, SAN_MAX_FINDINGS);
    finding = findings(&p->a)->pdata[SAN_MAX_FINDINGS - 1];
    g_assert_cmpuint(finding->count, ==, 12);
}

static void test_message_for_an_orphan(void)
{
    g_autoptr(Pair) p = unwitnessed();
    const SanFinding *finding;

    under_a_live_qp(p, true);
    post(&p->a, pair_wr(p, 2, RXF_WR_SEND, 8));
    g_assert_cmpuint(findings(&p->b)->len, ==, 2);
    finding = findings(&p->b)->pdata[1];
    g_assert_cmpint(finding->rule, ==, SAN_DEREGISTERED);
}

/* With no notes at all, a request is the program's once its CQE is written */
static void test_no_witness(void)
{
    g_autoptr(Pair) p = unwitnessed();

    drv_post_send(p->a.qp, pair_wr(p, 1, RXF_WR_WRITE, 8));
    world_run(p->world, 0);
    p->a.buf[0]++;
    drv_post_send(p->a.qp, pair_wr(p, 2, RXF_WR_WRITE, 8));
    assert_clean(p);
    p->a.buf[0]++;
    world_run(p->world, 0);
    g_assert_cmpuint(only(&p->a, SAN_SEND_BUFFER)->subject.wr_id, ==, 2);
}

/* However much has gone before, and wherever the byte is */
static void test_every_byte(void)
{
    g_autoptr(Pair) p = unwitnessed();
    const int rounds = 600;

    witness(p);
    for (int id = 0; id < rounds; id++) {
        post(&p->a, pair_wr(p, id, RXF_WR_WRITE, BUF_SIZE));
        p->a.buf[id * 7919 % BUF_SIZE]++;
        take(&p->a, id);
    }
    g_assert_cmpuint(only(&p->a, SAN_SEND_BUFFER)->count, ==, rounds);
}

static void test_gaps(void)
{
    g_autoptr(Pair) p = unwitnessed();
    SanBuffers *buffers = &san_of(verbs_of(&p->a))->buffers;

    note(&p->a, RXF_ABOUT_SQ, p->a.qp->qpn, RXF_NOTE_DEPTH, 8);
    note_cq(&p->a, RXF_NOTE_DEPTH, 8);
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    g_assert_true(has_gap(&p->a, SAN_GAP_PROVIDER));
    take(&p->a, 1);
    send_buffer(p, false);
    g_assert_cmpuint(san_findings(verbs_of(&p->a))->len, ==, 1);

    buffers->bytes += SAN_MAX_COPIES;
    send_buffer(p, true);
    buffers->bytes -= SAN_MAX_COPIES;
    g_assert_true(has_gap(&p->a, SAN_GAP_COPIES));

    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    buffers->log->writes += SAN_LOG_LEN + 1;
    p->a.buf[0]++;
    take(&p->a, 1);
    g_assert_true(has_gap(&p->a, SAN_GAP_LOG));

    note(&p->a, RXF_ABOUT_PROCESS, 0, RXF_NOTE_GAP, RXF_GAP_IO_URING);
    g_assert_true(has_gap(&p->a, RXF_GAP_IO_URING));

    p->a.mr = drv_reg_on_demand(p->a.drv, 0, p->a.mr.addr, 4096, 0);
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    g_assert_true(has_gap(&p->a, SAN_GAP_ABSENT));
    assert_clean(p);
}

static void test_migration(void)
{
    g_autoptr(Pair) p = unwitnessed();

    witness(p);
    post(&p->a, pair_wr(p, 1, RXF_WR_READ, 8));
    post(&p->a, pair_wr(p, 2, RXF_WR_READ, 8));
    host_migrate(p->a.host);
    take(&p->a, 1);
    take(&p->a, 2);
    send_buffer(p, false);
    assert_clean(p);
    g_assert_true(has_gap(&p->a, SAN_GAP_MIGRATED));
    send_buffer(p, true);
    only(&p->a, SAN_SEND_BUFFER);

    /* A guest goes on with its notes where nobody listens */
    p->a.host->config.nic.sanitize = false;
    host_migrate(p->a.host);
    send_buffer(p, true);
    g_assert_null(findings(&p->a));
}

static void test_migration_forgets_sends(void)
{
    g_autoptr(Pair) p = unwitnessed();
    DrvWr wr = pair_wr(p, 1, RXF_WR_WRITE, 8);

    witness(p);
    g_assert_true(drv_queue_send(p->a.qp, &wr));
    drv_ring_qp(p->a.qp);
    host_migrate(p->a.host);
    witness(p);
    world_run(p->a.host->world, 0);
    p->a.buf[0]++;
    take(&p->a, 1);
    assert_clean(p);
}

static void test_bad_notes(void)
{
    g_autoptr(Pair) p = unwitnessed();
    const struct {
        uint8_t about, type;
        uint32_t handle;
    } notes[] = {
        { RXF_ABOUT_SQ, RXF_NOTE_POSTED, 7 },
        { RXF_ABOUT_SQ, RXF_NOTE_POLLED, p->a.qp->qpn },
        { RXF_ABOUT_CQ, RXF_NOTE_POSTED, p->a.cq->handle },
        { RXF_ABOUT_REGION, 200, p->a.mr.key },
        { RXF_ABOUT_PROCESS, RXF_NOTE_POSTED, 0 },
        { 200, RXF_NOTE_POSTED, p->a.qp->qpn },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(notes); i++) {
        struct rxf_command cmd = {
            .opcode = RXF_CMD_NOTE,
            .handle = htole32(notes[i].handle),
            .note = { .about = notes[i].about, .type = notes[i].type },
        };

        g_assert_cmpint(drv_command(p->a.drv, &cmd), ==, RXF_ERR_INVALID);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(all_twins); i++) {
        g_autofree char *path = g_strconcat("/sanitize/", all_twins[i].name,
                                            NULL);

        g_test_add_data_func(g_strdelimit(path, "_", '-'), &all_twins[i],
                             test_twins);
    }
    g_test_add_func("/sanitize/report-and-folding", test_report_and_folding);
    g_test_add_func("/sanitize/message-for-an-orphan",
                    test_message_for_an_orphan);
    g_test_add_func("/sanitize/no-witness", test_no_witness);
    g_test_add_func("/sanitize/every-byte", test_every_byte);
    g_test_add_func("/sanitize/gaps", test_gaps);
    g_test_add_func("/sanitize/migration", test_migration);
    g_test_add_func("/sanitize/migration-forgets-sends",
                    test_migration_forgets_sends);
    g_test_add_func("/sanitize/bad-notes", test_bad_notes);
    return g_test_run();
}
