/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The sanitizer's rules, each with a wrong program and the nearest right one
 */

#include "harness/sanitize.h"
#include "hw/rdma/sanitize/wakeup.h"

/* Buffers */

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

typedef struct Store {
    uint64_t trigger;           /* a bus address */
    uint8_t *byte;
} Store;

static void store_on_write(Host *host, uint64_t addr, size_t len,
                           const RxfOrigin *origin)
{
    Store *store = host->world->opaque;

    *store->byte += addr == store->trigger;
}

/* The program stores a byte as the second of three packets lands */
static void change_while_filling(Pair *p, bool wrong, uint32_t offset)
{
    Store store = { p->a.mr.addr + MTU, p->a.buf + (wrong ? offset : 3 * MTU) };

    p->world->on_write = store_on_write;
    p->world->opaque = &store;
    post(&p->a, pair_wr(p, 1, RXF_WR_READ, 3 * MTU));
    take(&p->a, 1);
    p->world->on_write = NULL;
}

static void behind_the_arriving_data(Pair *p, bool wrong)
{
    change_while_filling(p, wrong, 9);
}

static void ahead_of_the_arriving_data(Pair *p, bool wrong)
{
    change_while_filling(p, wrong, 3 * MTU - 1);
}

/* A program may scatter what it does not need to one place */
static void overlapping_sges(Pair *p, bool wrong)
{
    DrvSge sgl[] = { drv_sge(p->b.mr, 0, 32), drv_sge(p->b.mr, 0, 32) };

    drv_queue_recv(&p->b.qp->rq, &(DrvWr) { .id = 1, .sgl = sgl,
                                            .num_sge = 2 });
    note(&p->b, RXF_ABOUT_RQ, p->b.qp->qpn, RXF_NOTE_POSTED, 0);
    p->b.buf[5] += wrong;
    post(&p->a, pair_wr(p, 2, RXF_WR_SEND, 64));
    take(&p->b, 1);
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
    p->b.buf[0]++;
    receive(&p->b, 2, wrong ? 64 : 0, 64);
    post(&p->a, pair_wr(p, 3, RXF_WR_SEND, 64));
}

static void receive_is_given_up(Pair *p, bool wrong)
{
    receive(&p->b, 1, 0, 64);
    p->b.buf[0] += wrong;
    destroy_qp(&p->b);
    p->b.buf[1]++;
}

/* An echo server posts the receive again while its reply waits for the peer */
static void overwritten_by_a_message(Pair *p, bool wrong)
{
    post(&p->b, from_b(p, 1, RXF_WR_SEND, 64));
    receive(&p->b, 2, 0x8000, 64);
    post(&p->a, pair_wr(p, 3, RXF_WR_SEND, 64));
    world_run(p->world, 10 * MS);
    p->b.buf[0x8000] += wrong;
    take(&p->b, 2);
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
    report_polls(p);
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

static void with_no_retries(Pair *p, bool wrong)
{
    pair_connect(p, RXF_QPT_UC);
    report_polls(p);
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    if (!wrong) {
        post(&p->b, from_b(p, 2, RXF_WR_WRITE, 8));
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

static void freed_under_a_receive(Pair *p, bool wrong)
{
    receive(&p->b, 1, 0, 8);
    if (!wrong) {
        assert_ok(drv_set_state(p->b.qp, RXF_QPS_ERR));
    }
    note_range(&p->b, RXF_NOTE_FREED, 0, 16);
}

/* No QP uses the SRQ when the buffer is freed, but then one does */
static void freed_before_connecting(Pair *p, bool wrong)
{
    DrvQueue *srq = drv_create_srq(p->b.drv, 0, 1);

    drv_queue_recv(&srq->ring, &(DrvWr) { .sge = drv_sge(p->b.mr, 0, 8) });
    note(&p->b, RXF_ABOUT_SRQ, srq->handle, RXF_NOTE_POSTED, 0);
    note_range(&p->b, RXF_NOTE_FREED, 0, 16);
    p->b.buf[0]++;
    pair_create(p, (DrvQpInit) { 0 }, (DrvQpInit) { .srq = srq });
    pair_start(p);
    post(&p->a, pair_wr(p, 2, wrong ? RXF_WR_SEND : RXF_WR_WRITE, 8));
}

/* The middle of the block is allocated again */
static void use_part_of_freed(Pair *p, End *end, uint32_t start, uint32_t len)
{
    DrvWr wr = pair_wr(p, 1, RXF_WR_WRITE, len);

    note_range(end, RXF_NOTE_WITNESS, 0, 0);
    note_range(end, RXF_NOTE_FREED, 0, 256);
    note_range(end, RXF_NOTE_ALLOCATED, 64, 64);
    wr.sge.addr += start;
    wr.addr += start;
    post(&p->a, wr);
}

static void sent_after_free(Pair *p, bool wrong)
{
    use_part_of_freed(p, &p->a, 64 - wrong, 64);
}

static void written_after_free(Pair *p, bool wrong)
{
    use_part_of_freed(p, &p->b, 64, 64 + wrong);
}

/* With no word of allocations, it may have been given out again */
static void another_allocator(Pair *p, bool wrong)
{
    if (wrong) {
        note_range(&p->b, RXF_NOTE_WITNESS, 0, 0);
    }
    note_range(&p->b, RXF_NOTE_FREED, 0, 256);
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
}

/* Only the process tells of that, and a receive may wait for new pages */
static void unmapped_on_demand(Pair *p, bool wrong)
{
    uint64_t entry = p->a.mr.addr | RXF_PAGE_READ;

    p->a.mr = drv_reg_on_demand(p->a.drv, 0, p->a.mr.addr, 4096, 0);
    assert_ok(drv_map_pages(p->a.drv, p->a.mr.key, 0, &entry, 1));
    receive(&p->a, 2, 64, 8);
    post(&p->a, pair_wr(p, 1, RXF_WR_WRITE, 8));
    if (!wrong) {
        take(&p->a, 1);
    }
    note_range(&p->a, RXF_NOTE_UNMAPPING, 0, 4096);
    post(&p->a, pair_wr(p, 3, RXF_WR_WRITE, 8));
}

static void poisoned_after_the_post(Pair *p, bool wrong)
{
    DrvWr wr = pair_wr(p, 1, RXF_WR_WRITE, 8 + wrong);

    wr.flags = 0;
    post(&p->a, wr);
    post(&p->a, pair_wr(p, 2, RXF_WR_WRITE, 0));
    note_cq(&p->a, RXF_NOTE_POISONED, p->a.mr.addr + 8);
    take(&p->a, 2);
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

static void left_to_another_thread(Pair *p, bool wrong)
{
    send_buffer(p, false);
    post(&p->a, pair_wr(p, 3, RXF_WR_WRITE, 8));
    p->a.process = !wrong;
    sleep_on(&p->a, true);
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

static const Twins all_twins[] = {
    ON_A(send_buffer, SEND_BUFFER),
    ON_A(not_inline, SEND_BUFFER),
    ON_A(unsignaled, SEND_BUFFER),
    ON_A(never_polled, SEND_BUFFER),
    ON_A(given_up_at_reset, RECEIVE_BUFFER),
    ON_A(given_up_at_destruction, RECEIVE_BUFFER),
    ON_A(given_up_at_exit, RECEIVE_BUFFER),
    ON_B(behind_the_nics_write, RECEIVE_BUFFER),
    ON_A(on_demand, SEND_BUFFER),
    ON_A(one_at_a_time, SEND_BUFFER),
    ON_A(filled_by_a_read, SEND_BUFFER),
    ON_B(receive_buffer, RECEIVE_BUFFER),
    ON_B(receive_buffer_after_arrival, RECEIVE_BUFFER),
    ON_B(answer_over_question, RECEIVE_BUFFER),
    ON_A(read_buffer, RECEIVE_BUFFER),
    ON_A(behind_the_arriving_data, RECEIVE_BUFFER),
    ON_A(ahead_of_the_arriving_data, RECEIVE_BUFFER),
    ON_B(overlapping_sges, RECEIVE_BUFFER, SAN_GAP_OVERWRITTEN),
    ON_B(overlapping_receives, RECEIVE_BUFFER, SAN_GAP_OVERWRITTEN),
    ON_B(one_buffer_for_all_receives, RECEIVE_BUFFER, SAN_GAP_REPEATED),
    ON_B(receive_is_given_up, ORPHANED_RECEIVE),
    ON_B(overwritten_by_a_message, RECEIVE_BUFFER, SAN_GAP_OVERWRITTEN),
    ON_A(send_queue, QUEUE_OVERFLOW),
    ON_B(receive_queue, QUEUE_OVERFLOW),
    ON_B(shared_queue, QUEUE_OVERFLOW),
    ON_A(refused, QUEUE_OVERFLOW),
    ON_A(small_cq, CQ_OVERRUN),
    ON_A(under_a_send, DEREGISTERED),
    ON_A(after_the_reply, DEREGISTERED),
    ON_A(with_no_retries, DEREGISTERED, SAN_GAP_ANSWER),
    ON_B(under_a_live_qp, ORPHANED_RECEIVE),
    ON_A(unmapped_under_a_read, FREED),
    ON_B(unmapped_under_a_receive, FREED),
    ON_B(freed_under_a_receive, FREED),
    ON_B(freed_before_connecting, FREED),
    ON_A(sent_after_free, FREED),
    ON_B(written_after_free, FREED),
    ON_B(another_allocator, FREED),
    ON_A(unmapped_on_demand, FREED),
    ON_A(poisoned_after_the_post, POISONED),
    ON_A(poisoned_send, POISONED),
    ON_B(poisoned_receive, POISONED),
    ON_A(many_holes, STALE_KEY),
    ON_A(stale_lkey, STALE_KEY),
    ON_B(stale_rkey, STALE_KEY),
    ON_B(unflushed, UNFLUSHED_PMEM),
    ON_A(forward, MISSING_FENCE),
    ON_A(overwrite, MISSING_FENCE),
    ON_A(atomic_after, MISSING_FENCE),
    ON_A(fence_between, MISSING_FENCE),
    ON_A(armed_too_late, LOST_WAKEUP),
    ON_A(not_armed_again, LOST_WAKEUP),
    ON_A(sends_are_reaped_lazily, LOST_WAKEUP),
    ON_A(event_is_left_unread, LOST_WAKEUP),
    ON_A(never_armed, LOST_WAKEUP),
    ON_B(solicited, LOST_WAKEUP, SAN_GAP_UNSOLICITED),
    ON_A(left_to_another_thread, LOST_WAKEUP, SAN_GAP_OTHER_POLLER),
    ON_A(short_sleep, LOST_WAKEUP),
    ON_A(reregistered, STALE_KEY),
    ON_A(overrun_is_ignored, CQ_OVERRUN),
    ON_B(xrc_receive_buffer, RECEIVE_BUFFER),
};

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add_twins("/sanitize/", all_twins, G_N_ELEMENTS(all_twins));
    return g_test_run();
}
