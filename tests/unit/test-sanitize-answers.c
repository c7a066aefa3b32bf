/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The sanitizer's rule for when a buffer is free before its completion
 */

#include "harness/sanitize.h"

/* The peer is on another node */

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
    p->a.process = wrong;
    note(&p->a, RXF_ABOUT_PROCESS, 0, RXF_NOTE_INPUT, false);
    p->a.process = 0;
    p->a.buf[0]++;
    take(&p->a, 1);
}

/* It comes to a second NIC of the VM, where one process or another gets it */
static void credit_on_another_device(Pair *p, bool wrong)
{
    g_autoptr(Pair) other = sanitized_pair();
    RoceVerbs *verbs = verbs_of(&other->a);
    PmemDomain *own = verbs->pmem->domain;

    g_assert_cmpuint(g_hash_table_size(san_of(verbs)->domains), ==, 0);
    san_stop(verbs);
    verbs->pmem->domain = &p->a.host->domain;
    san_start(verbs, &other->a.host->nic->transport.sched);
    verbs->pmem->domain = own;
    other->a.process = wrong;
    note(&other->a, RXF_ABOUT_SQ, other->a.qp->qpn, RXF_NOTE_DEPTH, 8);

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

static void input_from_this_node(Pair *p, bool wrong)
{
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    note(&p->a, RXF_ABOUT_PROCESS, 0, RXF_NOTE_INPUT, wrong);
    p->a.buf[0]++;
    take(&p->a, 1);
}

/* Another process gets the answer, and may pass it on */
static void relayed_by_shared_memory(Pair *p, bool wrong)
{
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    note(&p->a, RXF_ABOUT_SQ, p->a.qp->qpn, RXF_NOTE_POSTED,
         wrong ? 0 : RXF_POSTED_SHARES_MEMORY);
    p->a.process = 1;
    note(&p->a, RXF_ABOUT_PROCESS, 0, RXF_NOTE_INPUT, false);
    p->a.buf[0]++;
    take(&p->a, 1);
}

/* Both ends are on a's device. b is in @process, with a domain of its own. */
static Pair loopback(Pair *p, uint32_t process)
{
    Pair loop = { .world = p->world, .a = p->a, .b = p->a };

    loop.b.process = process;
    loop.b.buf += BUF_SIZE / 2;
    loop.b.mr = drv_reg_mr(p->a.drv, process, p->a.mr.addr + BUF_SIZE / 2,
                           BUF_SIZE / 2, DRV_ACCESS_RW);
    pair_create(&loop, (DrvQpInit) { 0 }, (DrvQpInit) { .pd = process });
    pair_start(&loop);
    report_polls(&loop);
    note(&loop.a, RXF_ABOUT_SQ, loop.a.qp->qpn, RXF_NOTE_DEPTH, 8);
    note(&loop.b, RXF_ABOUT_SQ, loop.b.qp->qpn, RXF_NOTE_DEPTH, 8);
    return loop;
}

static void heard_only_from_itself(Pair *p, bool wrong)
{
    Pair loop = loopback(p, !wrong);

    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    post(&loop.b, from_b(&loop, 2, RXF_WR_WRITE, 8));
    p->a.buf[0]++;
    take(&p->a, 1);
}

/* The peer is on the same device */

static void send_to(Pair *loop)
{
    receive(&loop->b, 2, 0, 8);
    post(&loop->a, pair_wr(loop, 1, RXF_WR_SEND, 8));
}

static void reuse(Pair *loop)
{
    loop->a.buf[0]++;
    take(&loop->a, 1);
}

/* The peer's NIC has the message, but its program does not know that yet */
static void heartbeat_before_the_poll(Pair *p, bool wrong)
{
    Pair data = loopback(p, 1), control = loopback(p, 1);

    send_to(&data);
    if (!wrong) {
        take(&data.b, 2);
    }
    post(&control.b, from_b(&control, 3, RXF_WR_WRITE, 8));
    reuse(&data);
}

static void own_peer_looks_at_its_buffer(Pair *p, bool wrong)
{
    Pair loop = loopback(p, 0);

    send_to(&loop);
    loop.a.buf[1] += wrong;
    post(&loop.b, from_b(&loop, 3, RXF_WR_WRITE, 8));
    reuse(&loop);
}

/* The heartbeat is polled after the message has landed, but came before */
static void heartbeat_before_the_landing(Pair *p, bool wrong)
{
    Pair loop = loopback(p, 1);

    receive(&loop.a, 3, 64, 8);
    if (!wrong) {
        receive(&loop.b, 2, 0, 8);
    }
    post(&loop.a, pair_wr(&loop, 1, RXF_WR_SEND, 8));
    post(&loop.b, from_b(&loop, 4, RXF_WR_SEND, 8));
    receive(&loop.b, 5, 8, 8);
    world_run(p->world, SECOND);
    if (wrong) {
        take(&loop.a, 3);
        reuse(&loop);
        return;
    }
    take(&loop.a, 1);
    take(&loop.a, 3);
    loop.a.buf[0]++;
}

/* It came before the peer's poll, though it is polled after that */
static void stale_heartbeat(Pair *p, bool wrong)
{
    Pair data = loopback(p, 1), control = loopback(p, 1);

    send_to(&data);
    receive(&control.a, 3, 64, 8);
    if (!wrong) {
        take(&data.b, 2);
    }
    post(&control.b, from_b(&control, 4, RXF_WR_SEND, 8));
    if (wrong) {
        take(&data.b, 2);
    }
    take(&control.a, 3);
    reuse(&data);
}

static void polled_by_its_sender(Pair *p, bool wrong)
{
    Pair loop = loopback(p, wrong);

    send_to(&loop);
    take(&loop.b, 2);
    reuse(&loop);
}

static void only_the_first_is_polled(Pair *p, bool wrong)
{
    Pair loop = loopback(p, 0);
    DrvWr second = pair_wr(&loop, 3, RXF_WR_SEND, 8);

    second.sge.addr += 8;
    send_to(&loop);
    receive(&loop.b, 4, 8, 8);
    post(&loop.a, second);
    take(&loop.b, 2);
    loop.a.buf[8] += wrong;
    reuse(&loop);
    take(&loop.a, 3);
}

/* The peer sees a WRITE, and so knows of the SEND before it */
static void known_by_a_later_write(Pair *p, bool wrong)
{
    Pair loop = loopback(p, 1);
    DrvWr flag = pair_wr(&loop, 3, RXF_WR_WRITE, 8);

    flag.sge.addr += 64;
    flag.addr += 64;
    send_to(&loop);
    if (!wrong) {
        post(&loop.a, flag);
    }
    post(&loop.b, from_b(&loop, 4, RXF_WR_WRITE, 8));
    reuse(&loop);
}

static void known_by_an_event(Pair *p, bool wrong)
{
    Pair loop = loopback(p, 1);

    if (!wrong) {
        drv_arm_cq(loop.b.cq, false);
    }
    send_to(&loop);
    post(&loop.b, from_b(&loop, 3, RXF_WR_WRITE, 8));
    reuse(&loop);
}

/* Its data may have landed, but its last packet has found no receive */
static void immediate_held_by_rnr(Pair *p, bool wrong)
{
    Pair loop = loopback(p, 1);

    if (!wrong) {
        receive(&loop.b, 2, 0, 0);
    }
    post(&loop.a, pair_wr(&loop, 1, RXF_WR_WRITE_IMM, 8));
    post(&loop.b, from_b(&loop, 3, RXF_WR_WRITE, 8));
    loop.a.buf[0]++;
    receive(&loop.b, 2, 0, 0);
    take(&loop.a, 1);
}

static void polled_credit_by_read(Pair *p, bool wrong)
{
    Pair data = loopback(p, 0), control = loopback(p, 0);
    DrvWr read = pair_wr(&control, 2, RXF_WR_READ, 8);

    read.sge.addr += 64;
    post(&data.a, pair_wr(&data, 1, RXF_WR_WRITE, 8));
    data.a.buf[1] += wrong;
    post(&control.a, read);
    take(&control.a, 2);
    reuse(&data);
}

static void told_by_shared_memory(Pair *p, bool wrong)
{
    Pair loop = loopback(p, 1);

    send_to(&loop);
    note(&loop.a, RXF_ABOUT_SQ, loop.a.qp->qpn, RXF_NOTE_POSTED,
         RXF_POSTED_SHARES_MEMORY);
    if (!wrong) {
        take(&loop.b, 2);
    }
    reuse(&loop);
}

/* The peer can still poll what came before its QP failed */
static void peer_has_failed(Pair *p, bool wrong)
{
    Pair loop = loopback(p, 1);

    send_to(&loop);
    if (!wrong) {
        assert_ok(drv_set_state(loop.b.qp, RXF_QPS_ERR));
    }
    note(&loop.a, RXF_ABOUT_PROCESS, 0, RXF_NOTE_INPUT, true);
    reuse(&loop);
}

static const Twins all_twins[] = {
    ON_A(before_the_reply, SEND_BUFFER, SAN_GAP_ANSWER),
    ON_A(before_a_written_reply, SEND_BUFFER, SAN_GAP_ANSWER),
    ON_A(held_by_rnr, SEND_BUFFER, SAN_GAP_ANSWER),
    ON_A(refused_after_an_arrival, SEND_BUFFER, SAN_GAP_ANSWER),
    ON_A(credit_by_write, SEND_BUFFER, SAN_GAP_ANSWER),
    ON_A(credit_by_read, SEND_BUFFER, SAN_GAP_ANSWER),
    ON_A(credit_by_socket, SEND_BUFFER, SAN_GAP_ANSWER),
    ON_A(credit_on_another_device, SEND_BUFFER, SAN_GAP_ANSWER),
    ON_A(read_and_an_arrival, RECEIVE_BUFFER, SAN_GAP_ANSWER),
    ON_A(freed_before_the_answer, FREED, SAN_GAP_ANSWER),
    ON_A(before_an_xrc_reply, SEND_BUFFER, SAN_GAP_ANSWER),
    ON_A(input_from_this_node, SEND_BUFFER, SAN_GAP_ANSWER),
    ON_A(relayed_by_shared_memory, SEND_BUFFER, SAN_GAP_ANSWER),
    ON_A(heard_only_from_itself, SEND_BUFFER, SAN_GAP_ANSWER),
    ON_A(heartbeat_before_the_poll, UNCHECKED),
    ON_A(heartbeat_before_the_landing, SEND_BUFFER),
    ON_A(own_peer_looks_at_its_buffer, SEND_BUFFER, SAN_GAP_ANSWER),
    ON_A(stale_heartbeat, UNCHECKED),
    ON_A(polled_by_its_sender, SEND_BUFFER),
    ON_A(only_the_first_is_polled, SEND_BUFFER),
    ON_A(known_by_a_later_write, UNCHECKED),
    ON_A(known_by_an_event, UNCHECKED),
    ON_A(immediate_held_by_rnr, SEND_BUFFER),
    ON_A(polled_credit_by_read, SEND_BUFFER),
    ON_A(told_by_shared_memory, SEND_BUFFER, SAN_GAP_ANSWER),
    ON_A(peer_has_failed, UNCHECKED),
};

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add_twins("/sanitize-answers/", all_twins, G_N_ELEMENTS(all_twins));
    return g_test_run();
}
