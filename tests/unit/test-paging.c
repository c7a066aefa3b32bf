/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * On-demand paging
 */

#include "harness/pair.h"
#include "hw/rdma/pmem/commit.h"
#include "hw/rdma/roce/verbs/limits.h"
#include "hw/rdma/roce/verbs/page-table.h"

#define PAGE        DRV_PAGE_SIZE
#define PAGES       (BUF_SIZE / PAGE)
#define IOVA        UINT64_C(0x7f00001fe000)
#define RW          (RXF_PAGE_READ | RXF_PAGE_WRITE)
#define RIGHTS      (DRV_ACCESS_RW | DRV_ACCESS_FLUSH | RXF_ACCESS_MW_BIND)

/* An end's buffer as a process sees it, with its pages in reverse order */
typedef struct Space {
    End *end;
    DrvMr mr;
    uint64_t rights[PAGES];
} Space;

typedef struct Scene {
    Pair *p;
    Space a, b;
} Scene;

static void space_init(Space *space, End *end)
{
    space->end = end;
    space->mr = drv_reg_on_demand(end->drv, 0, IOVA, BUF_SIZE, RIGHTS);
    for (size_t i = 0; i < PAGES; i++) {
        space->rights[i] = RW;
    }
}

static Scene *scene_of(enum rxf_qp_type type, HostConfig config)
{
    Scene *s = g_new0(Scene, 1);

    config.nic.patience_ns = SECOND;
    s->p = pair_hosts(config, config);
    pair_create(s->p, (DrvQpInit) { .type = type },
                (DrvQpInit) { .type = type });
    /* Nothing here may cost a retry, or a wait of 655 ms */
    s->p->a.attr.retry_cnt = 0;
    s->p->b.attr.min_rnr_timer = 0;
    space_init(&s->a, &s->p->a);
    space_init(&s->b, &s->p->b);
    return s;
}

static Scene *scene_idle(enum rxf_qp_type type)
{
    return scene_of(type, pair_config());
}

static Scene *scene_new(enum rxf_qp_type type)
{
    Scene *s = scene_idle(type);

    pair_start(s->p);
    return s;
}

static void scene_free(Scene *s)
{
    pair_free(s->p);
    g_free(s);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scene, scene_free)

static size_t place(size_t offset)
{
    return (PAGES - 1 - offset / PAGE) * PAGE + offset % PAGE;
}

static uint8_t *at(Space *space, size_t offset)
{
    return space->end->buf + place(offset);
}

/* @to has, at @there, what @from began with at @here */
static void assert_copied(Space *to, size_t there, Space *from, size_t here,
                          size_t length)
{
    for (size_t i = 0; i < length; i++) {
        g_assert_cmphex(*at(to, there + i), ==,
                        from->end->original[place(here + i)]);
    }
}

static void map(Space *space, uint64_t page, uint64_t rights)
{
    uint64_t entry = (space->end->mr.addr + place(page * PAGE)) | rights;

    assert_ok(drv_map_pages(space->end->drv, space->mr.key, page, &entry, 1));
}

static void unmap(Space *space, uint64_t first, uint64_t count)
{
    assert_ok(drv_unmap_pages(space->end->drv, space->mr.key, first, count));
}

/* With no more than was asked for */
static void resolve(Space *space, const DrvFault *fault)
{
    uint64_t rights = fault->write ? RW : RXF_PAGE_READ, done = 0;

    g_assert_cmphex(fault->key, ==, space->mr.key);
    while (done < fault->count &&
           (space->rights[fault->first + done] & rights) == rights) {
        map(space, fault->first + done++, rights);
    }
    drv_end_fault(space->end->drv, fault, !done);
}

static bool serve(Space *space)
{
    DrvFault fault;

    if (!drv_next_fault(space->end->drv, &fault)) {
        return false;
    }
    resolve(space, &fault);
    return true;
}

static void run(Scene *s)
{
    for (int rounds = 0; rounds < 100; rounds++) {
        world_run(s->p->world, MS);
        if (!serve(&s->a) && !serve(&s->b)) {
            return;
        }
    }
    g_error("the page faults do not end");
}

static DrvFault expect_fault(Space *space, enum rxf_page_fault_cause cause,
                             uint64_t first, uint64_t count)
{
    DrvFault fault;

    world_run(space->end->host->world, MS);
    g_assert_true(drv_next_fault(space->end->drv, &fault));
    g_assert_cmpuint(fault.cause, ==, cause);
    g_assert_cmpuint(fault.first, ==, first);
    g_assert_cmpuint(fault.count, ==, count);
    return fault;
}

/* At once, with no more time passing */
static void expect(End *end, uint64_t id, enum rxf_wc_status status)
{
    struct rxf_cqe cqe;

    g_assert_true(drv_poll(end->cq, &cqe));
    g_assert_cmpuint(cqe.wr_id, ==, id);
    g_assert_cmpuint(cqe.status, ==, status);
}

static DrvWr request(Scene *s, uint32_t opcode, size_t here, size_t there,
                     uint32_t length)
{
    DrvWr wr = pair_wr(s->p, 1, opcode, length);

    wr.sge = drv_sge(s->a.mr, here, opcode == RXF_WR_FLUSH ? 0 : length);
    wr.addr = IOVA + there;
    wr.rkey = s->b.mr.key;
    return wr;
}

static void perform(Scene *s, DrvWr wr, enum rxf_wc_status status)
{
    drv_post_send(s->p->a.qp, wr);
    run(s);
    expect(&s->p->a, wr.id, status);
}

static void test_write(void)
{
    g_autoptr(Scene) s = scene_new(RXF_QPT_RC);
    DrvWr wr = request(s, RXF_WR_WRITE, 100, PAGE + 7, 3 * PAGE);

    perform(s, wr, RXF_WC_SUCCESS);
    assert_copied(&s->b, PAGE + 7, &s->a, 100, 3 * PAGE);
    assert_copied(&s->b, 0, &s->b, 0, PAGE + 7);
    assert_copied(&s->b, 4 * PAGE + 7, &s->b, 4 * PAGE + 7, PAGE);
    perform(s, wr, RXF_WC_SUCCESS);
    assert_counter(&s->p->a, PAGE_FAULTS, 1);
    assert_counter(&s->p->b, PAGE_FAULTS, 1);
    assert_counter(&s->p->b, TX_NAK_RNR, 1);
}

static void test_read_and_atomics(void)
{
    g_autoptr(Scene) s = scene_new(RXF_QPT_RC);
    DrvWr wr = request(s, RXF_WR_FETCH_ADD, 9 * PAGE, PAGE, 8);
    uint64_t before = end_word(&s->p->b, place(PAGE));

    perform(s, request(s, RXF_WR_READ, 5, 1, 2 * PAGE), RXF_WC_SUCCESS);
    assert_copied(&s->a, 5, &s->b, 1, 2 * PAGE);

    /* The READ has left that page read-only */
    wr.value = 3;
    perform(s, wr, RXF_WC_SUCCESS);
    assert_counter(&s->p->b, PAGE_FAULTS, 2);
    g_assert_cmphex(end_word(&s->p->a, place(9 * PAGE)), ==, before);
    g_assert_cmphex(end_word(&s->p->b, place(PAGE)), ==, before + 3);

    wr = request(s, RXF_WR_ATOMIC_WRITE, 0, 7 * PAGE, 8);
    wr.value = 42;
    perform(s, wr, RXF_WC_SUCCESS);
    g_assert_cmpuint(end_word(&s->p->b, place(7 * PAGE)), ==, 42);
}

static void test_send(const void *type)
{
    g_autoptr(Scene) s = scene_new(GPOINTER_TO_INT(type));
    bool ud = s->p->a.qp->type == RXF_QPT_UD;
    size_t length = ud ? 3000 : 2 * PAGE, header = ud ? DRV_GRH_LEN : 0;

    /* All wait behind the first one's fault, and keep their order */
    for (int i = 0; i < 4; i++) {
        drv_post_recv(s->p->b.qp, i, drv_sge(s->b.mr, (3 * i + 1) * PAGE - 50,
                                             length + header));
        drv_post_send(s->p->a.qp, request(s, RXF_WR_SEND, i, 0, length));
    }
    run(s);
    for (int i = 0; i < 4; i++) {
        expect(&s->p->a, 1, RXF_WC_SUCCESS);
        expect(&s->p->b, i, RXF_WC_SUCCESS);
        assert_copied(&s->b, (3 * i + 1) * PAGE - 50 + header, &s->a, i,
                      length);
    }
    assert_counter(&s->p->b, RX_DROPPED, 0);
}

static void test_short_message_leaves_its_receive_alone(void)
{
    g_autoptr(Scene) s = scene_new(RXF_QPT_RC);

    drv_post_recv(s->p->b.qp, 1, drv_sge(s->b.mr, 0, BUF_SIZE));
    drv_post_send(s->p->a.qp, pair_wr(s->p, 1, RXF_WR_SEND, 10));
    expect_fault(&s->b, RXF_PAGE_FAULT_REQUEST, 0, 1);
}

static void test_datagram_without_memory(void)
{
    g_autoptr(Scene) s = scene_new(RXF_QPT_UD);

    /* Its header has a page, and its payload has none */
    s->b.rights[1] = 0;
    for (int i = 0; i < 2; i++) {
        drv_post_recv(s->p->b.qp, i, drv_sge(s->b.mr, PAGE - 64, 200));
        drv_post_send(s->p->a.qp, pair_wr(s->p, 1, RXF_WR_SEND, 100));
    }
    run(s);
    expect(&s->p->b, 0, RXF_WC_LOC_PROT_ERR);
    expect(&s->p->b, 1, RXF_WC_WR_FLUSH_ERR);
    assert_counter(&s->p->b, RX_DROPPED, 1);
}

/* As with a bad lkey, the peer has executed it by the time that it fails */
static void test_atomic_result_has_no_memory(void)
{
    g_autoptr(Scene) s = scene_new(RXF_QPT_RC);
    DrvWr wr = pair_wr(s->p, 1, RXF_WR_FETCH_ADD, 8);
    uint64_t word = end_word(&s->p->b, 0);

    s->a.rights[0] = RXF_PAGE_READ;
    wr.sge = drv_sge(s->a.mr, 0, 8);
    wr.value = 1;
    perform(s, wr, RXF_WC_LOC_PROT_ERR);
    g_assert_cmphex(end_word(&s->p->b, 0), ==, word + 1);
}

static void test_long_datagram_spares_a_read_only_page(void)
{
    g_autoptr(Scene) s = scene_new(RXF_QPT_UD);

    s->b.rights[0] = RXF_PAGE_READ;
    map(&s->b, 0, RXF_PAGE_READ);
    drv_post_recv(s->p->b.qp, 1, drv_sge(s->b.mr, 0, 50));
    perform(s, pair_wr(s->p, 1, RXF_WR_SEND, 100), RXF_WC_SUCCESS);
    assert_logged(&s->p->b, "holds only 50 bytes");
    assert_untouched(&s->p->b);
}

static void test_no_memory(void)
{
    static const struct {
        uint32_t opcode;
        bool remote;
        uint64_t rights;
        enum rxf_wc_status status;
    } cases[] = {
        { RXF_WR_WRITE, false, 0, RXF_WC_LOC_PROT_ERR },
        { RXF_WR_READ, false, RXF_PAGE_READ, RXF_WC_LOC_PROT_ERR },
        { RXF_WR_WRITE, true, RXF_PAGE_READ, RXF_WC_REM_ACCESS_ERR },
        { RXF_WR_READ, true, 0, RXF_WC_REM_ACCESS_ERR },
        { RXF_WR_SEND, true, RXF_PAGE_READ, RXF_WC_REM_OP_ERR },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Scene) s = scene_new(RXF_QPT_RC);
        Space *spaces[] = { &s->a, &s->b }, *space = spaces[cases[i].remote];

        space->rights[2] = cases[i].rights;
        if (cases[i].rights) {
            map(space, 2, cases[i].rights);
        }
        drv_post_recv(s->p->b.qp, 1, drv_sge(s->b.mr, 0, BUF_SIZE));
        drv_post_send(s->p->a.qp, request(s, RXF_WR_READ, 0, 0, 8));
        drv_post_send(s->p->a.qp, request(s, cases[i].opcode, 0, 0, 3 * PAGE));
        run(s);
        expect(&s->p->a, 1, RXF_WC_SUCCESS);
        expect(&s->p->a, 1, cases[i].status);
        assert_logged(space->end, "memory at 0x7f0000200000");
        assert_copied(space, 2 * PAGE, space, 2 * PAGE, PAGE);
        g_assert_cmpuint(drv_counter(space->end->drv,
                                     RXF_CNT_FAILED_PAGE_FAULTS), >, 0);
    }
}

static void test_failure_is_not_remembered(void)
{
    g_autoptr(Scene) s = scene_new(RXF_QPT_UC);

    s->b.rights[0] = 0;
    perform(s, request(s, RXF_WR_WRITE, 0, 0, 8), RXF_WC_SUCCESS);
    assert_untouched(&s->p->b);
    s->b.rights[0] = RW;
    perform(s, request(s, RXF_WR_WRITE, 0, 0, 8), RXF_WC_SUCCESS);
    assert_copied(&s->b, 0, &s->a, 0, 8);
}

/* Steps until b has handled the next packets */
static void deliver(Scene *s, uint64_t packets)
{
    while (rxf_nic_counter(s->p->b.host->nic, RXF_CNT_RX_PACKETS) < packets) {
        g_assert_true(host_deliver(s->p->b.host) || host_run(s->p->a.host));
    }
}

/* Each cause in turn has to wait for much longer than the QP's patience */
static void test_slow_fault(const void *which)
{
    enum rxf_page_fault_cause cause = GPOINTER_TO_INT(which);
    bool reads = cause == RXF_PAGE_FAULT_RESPONSE ||
                 cause == RXF_PAGE_FAULT_REPLY;
    g_autoptr(Scene) s = scene_new(RXF_QPT_RC);
    Space *space = cause <= RXF_PAGE_FAULT_RESPONSE ? &s->a : &s->b;
    DrvQp *other = drv_create_qp(s->p->a.drv, (DrvQpInit) { 0 });
    DrvFault fault;

    drv_connect(other, drv_create_qp(s->p->b.drv, (DrvQpInit) { 0 }));
    for (size_t i = 0; i < PAGES; i++) {
        map(&s->a, i, RW);
        map(&s->b, i, RW);
    }
    host_set_wire_full(s->p->a.host, true);
    drv_post_send(s->p->a.qp, request(s, reads ? RXF_WR_READ : RXF_WR_WRITE,
                                      0, 0, 4 * PAGE));
    unmap(space, 2, 1);
    host_set_wire_full(s->p->a.host, false);
    fault = expect_fault(space, cause, 2, 2);

    drv_post_send(other, pair_wr(s->p, 2, RXF_WR_WRITE, 8));
    drv_expect(other->send_cq, 2, RXF_WC_SUCCESS);
    world_run(s->p->world, 10 * SECOND);
    assert_no_cqe(s->p->a.cq);
    assert_copied(space, 2 * PAGE, space, 2 * PAGE, PAGE);

    resolve(space, &fault);
    run(s);
    expect(&s->p->a, 1, RXF_WC_SUCCESS);
    assert_copied(reads ? &s->a : &s->b, 0, reads ? &s->b : &s->a, 0, 4 * PAGE);
    assert_counter(&s->p->a, TIMEOUTS, 0);
    assert_counter(space->end, PAGE_FAULTS, 1);
    assert_counter(space->end, INVALIDATED_PAGES, 1);
}

static void test_atomic_is_not_repeated_for_its_result(void)
{
    g_autoptr(Scene) s = scene_new(RXF_QPT_RC);
    DrvWr wr = request(s, RXF_WR_FETCH_ADD, 0, 0, 8);
    uint64_t before = end_word(&s->p->b, place(0));

    map(&s->a, 0, RW);
    map(&s->b, 0, RW);
    wr.value = 1;
    drv_post_send(s->p->a.qp, wr);
    deliver(s, 1);
    unmap(&s->a, 0, 1);
    run(s);
    expect(&s->p->a, 1, RXF_WC_SUCCESS);
    assert_counter(&s->p->b, DUPLICATE_REQUESTS, 1);
    g_assert_cmphex(end_word(&s->p->a, place(0)), ==, before);
    g_assert_cmphex(end_word(&s->p->b, place(0)), ==, before + 1);
}

static void test_fault_costs_an_rnr_retry(void)
{
    for (int retries = 0; retries < 2; retries++) {
        g_autoptr(Scene) s = scene_idle(RXF_QPT_RC);

        s->p->a.attr.rnr_retry = retries;
        pair_start(s->p);
        perform(s, request(s, RXF_WR_WRITE, 0, 0, 8 * PAGE),
                retries ? RXF_WC_SUCCESS : RXF_WC_RNR_RETRY_EXC_ERR);
    }
}

/* As Soft-RoCE does, since it sends no probes */
/* A repeated response finds the page, so the fault's end comes late */
static void test_end_of_a_fault_does_not_end_an_rnr_wait(void)
{
    g_autoptr(Scene) s = scene_idle(RXF_QPT_RC);
    Pair *p = s->p;
    DrvWr read = peer_wr(p, 1, RXF_WR_READ, 8);
    RocePacket response = { .op = ROCE_OP_READ_RESPONSE, .flags = ROCE_ONLY,
                            .syndrome = ROCE_ACK_NO_CREDITS, .payload_len = 8 };
    DrvFault fault;

    peer_start(p);
    read.sge = drv_sge(s->b.mr, 0, 8);
    map(&s->b, 0, RW);
    drv_post_send(p->b.qp, read);
    drv_post_send(p->b.qp, peer_wr(p, 2, RXF_WR_SEND, 8));
    peer_expect(p, ROCE_OP_READ, 0);
    peer_expect(p, ROCE_OP_SEND, 1);
    unmap(&s->b, 0, 1);
    peer_send(p, response);
    fault = expect_fault(&s->b, RXF_PAGE_FAULT_RESPONSE, 0, 1);
    map(&s->b, 0, RW);
    peer_send(p, response);
    expect(&p->b, 1, RXF_WC_SUCCESS);

    peer_ack(p, 1, ROCE_AETH_RNR);
    resolve(&s->b, &fault);
    world_run(p->world, 655 * MS);
    g_assert_cmpuint(peer_discard(p), ==, 0);
    world_run(p->world, MS);
    peer_expect(p, ROCE_OP_SEND, 1);
}

static void test_peer_that_asks_again_is_answered(void)
{
    g_autoptr(Pair) p = peer_new(RXF_QPT_RC);
    RocePacket pkt = peer_request(p, ROCE_OP_WRITE, 0, 8);

    pkt.rkey = drv_reg_on_demand(p->b.drv, 0, pkt.addr, 8, RIGHTS).key;
    peer_send(p, pkt);
    g_assert_cmpuint(peer_discard(p), ==, 0);
    peer_send(p, pkt);
    peer_expect_ack(p, 0, ROCE_AETH_RNR | p->b.attr.min_rnr_timer);
    assert_counter(&p->b, PAGE_FAULTS, 1);
}

/*
 * The peer repeats a READ, and the WRITE behind it, while the READ's second
 * page is being refused. If it has had its @answer once, the QP lives on.
 */
static void repeat_read_of_a_hole(bool answer)
{
    g_autoptr(Pair) p = peer_new(RXF_QPT_RC);
    const uint64_t entries[] = { p->b.mr.addr | RW, p->b.mr.addr | RW };
    RocePacket read = peer_request(p, ROCE_OP_READ, 0, 2 * MTU);
    RocePacket write = peer_request(p, ROCE_OP_WRITE, 2, 8);
    DrvFault fault;

    read.addr = IOVA + PAGE - MTU;
    read.rkey = drv_reg_on_demand(p->b.drv, 0, IOVA, 2 * PAGE, RIGHTS).key;
    assert_ok(drv_map_pages(p->b.drv, read.rkey, 0, entries, 1 + answer));
    peer_send(p, read);
    peer_send(p, write);
    peer_discard(p);
    assert_ok(drv_unmap_pages(p->b.drv, read.rkey, 1, 1));
    peer_send(p, read);
    peer_send(p, write);
    peer_discard(p);

    g_assert_true(drv_next_fault(p->b.drv, &fault));
    drv_end_fault(p->b.drv, &fault, true);
    peer_expect_ack(p, 1, ROCE_NAK_ACCESS);
    g_assert_cmpuint(drv_query_qp(p->b.qp).state, ==,
                     answer ? RXF_QPS_RTS : RXF_QPS_ERR);
}

static void test_repeated_read_of_a_hole_is_refused(void)
{
    repeat_read_of_a_hole(false);
    repeat_read_of_a_hole(true);
}

/* A retransmission faults, but then the first try is acknowledged */
static void test_needless_fault_fails_no_later_request(void)
{
    g_autoptr(Pair) p = peer_new(RXF_QPT_RC);
    DrvMr mr = drv_reg_on_demand(p->b.drv, 0, IOVA, PAGE, RIGHTS);
    const uint64_t entry = p->b.mr.addr | RW;
    DrvWr wr = peer_wr(p, 1, RXF_WR_WRITE, 8);
    DrvFault fault;

    wr.sge = drv_sge(mr, 0, 8);
    assert_ok(drv_map_pages(p->b.drv, mr.key, 0, &entry, 1));
    drv_post_send(p->b.qp, wr);
    peer_expect(p, ROCE_OP_WRITE, 0);
    assert_ok(drv_unmap_pages(p->b.drv, mr.key, 0, 1));
    peer_ack(p, 0, ROCE_NAK_SEQUENCE);
    peer_discard(p);
    g_assert_true(drv_next_fault(p->b.drv, &fault));
    peer_ack(p, 0, ROCE_ACK_NO_CREDITS);
    drv_expect(p->b.cq, 1, RXF_WC_SUCCESS);
    drv_end_fault(p->b.drv, &fault, true);

    drv_post_send(p->b.qp, wr);
    assert_no_cqe(p->b.cq);
    g_assert_true(drv_next_fault(p->b.drv, &fault));
}

static void write_two_and_unmap_one(Scene *s, const uint64_t *entries)
{
    assert_ok(drv_map_pages(s->p->b.drv, s->b.mr.key, 0, entries, 2));
    perform(s, request(s, RXF_WR_WRITE, 0, 0, 2 * PAGE), RXF_WC_SUCCESS);
    unmap(&s->b, 1, 1);
}

static void test_flush_finds_pages_that_were_invalidated(void)
{
    g_autoptr(Scene) s = scene_new(RXF_QPT_RC);
    const uint64_t entries[] = { (HOST_PMEM + PAGE) | RW, HOST_PMEM | RW };
    DrvWr flush = request(s, RXF_WR_FLUSH, 0, 0, 2 * PAGE);
    End *b = &s->p->b;
    DrvFault fault;

    write_two_and_unmap_one(s, entries);
    perform(s, flush, RXF_WC_SUCCESS);
    assert_counter(b, UNFLUSHED_BYTES, 2 * PAGE);

    flush.placement = RXF_FLUSH_PERSISTENT;
    drv_post_send(s->p->a.qp, flush);
    fault = expect_fault(&s->b, RXF_PAGE_FAULT_REQUEST, 1, 1);
    g_assert_true(fault.write);
    assert_ok(drv_map_pages(b->drv, s->b.mr.key, 1, entries + 1, 1));
    drv_end_fault(b->drv, &fault, false);
    drv_expect(s->p->a.cq, 1, RXF_WC_SUCCESS);
    assert_counter(b, UNFLUSHED_BYTES, 0);
    assert_counter(b, PERSISTENT_FLUSHES, 1);

    /* The next page turns out to be RAM */
    flush.length += 1;
    perform(s, flush, RXF_WC_REM_OP_ERR);
    assert_logged(b, "is not persistent");
}

/* Between its two faults its first page goes, and perhaps a sync fails */
static void flush_in_two_parts(bool sync_fails)
{
    g_autoptr(Scene) s = scene_new(RXF_QPT_RC);
    const uint64_t entries[] = { HOST_PMEM | RW, (HOST_PMEM + PAGE) | RW };
    DrvWr flush = request(s, RXF_WR_FLUSH, 0, 0, 2 * PAGE);
    End *b = &s->p->b;
    DrvFault fault;

    write_two_and_unmap_one(s, entries);
    flush.placement = RXF_FLUSH_PERSISTENT;
    drv_post_send(s->p->a.qp, flush);
    fault = expect_fault(&s->b, RXF_PAGE_FAULT_REQUEST, 1, 1);
    unmap(&s->b, 0, 1);
    if (sync_fails) {
        pmem_commit_void(&b->host->domain);
    }
    assert_ok(drv_map_pages(b->drv, s->b.mr.key, 1, entries + 1, 1));
    drv_end_fault(b->drv, &fault, false);
    if (sync_fails) {
        fault = expect_fault(&s->b, RXF_PAGE_FAULT_REQUEST, 0, 2);
        assert_ok(drv_map_pages(b->drv, s->b.mr.key, 0, entries, 1));
        drv_end_fault(b->drv, &fault, false);
    }
    drv_expect(s->p->a.cq, 1, RXF_WC_SUCCESS);
    assert_counter(b, UNFLUSHED_BYTES, 0);
}

static void test_flush_needs_each_page_only_once(void)
{
    flush_in_two_parts(false);
}

static void test_flush_starts_again_if_its_first_part_is_lost(void)
{
    flush_in_two_parts(true);
}

/* Neither may bring in all that it covers */
static void test_endless_flush(void)
{
    for (int whole = 0; whole < 2; whole++) {
        g_autoptr(Scene) s = scene_new(RXF_QPT_RC);
        Drv *drv = s->p->b.drv;
        DrvWr flush = request(s, RXF_WR_FLUSH, 0, 0, 0);
        const uint64_t entry = HOST_RAM | RW;

        flush.placement = RXF_FLUSH_PERSISTENT;
        flush.level = RXF_FLUSH_WHOLE_MR;
        flush.rkey = drv_reg_on_demand(drv, 0, IOVA, ROCE_MAX_MR_SIZE + whole,
                                       RIGHTS).key;
        for (int page = 0; page < 1024; page++) {
            assert_ok(drv_map_pages(drv, flush.rkey, page, &entry, 1));
        }
        drv_post_send(s->p->a.qp, flush);
        drv_expect(s->p->a.cq, 1, RXF_WC_REM_OP_ERR);
        assert_logged(&s->p->b, whole ? "too long" : "is not persistent");
    }
}

static void test_long_flush_ends_at_a_hole(void)
{
    g_autoptr(Scene) s = scene_new(RXF_QPT_RC);
    Drv *drv = s->p->b.drv;
    DrvWr flush = request(s, RXF_WR_FLUSH, 0, 0, 0);
    const uint64_t entry = s->p->b.pmem.addr | RW;
    DrvFault fault;

    flush.placement = RXF_FLUSH_PERSISTENT;
    flush.level = RXF_FLUSH_WHOLE_MR;
    flush.rkey = drv_reg_on_demand(drv, 0, IOVA, 1025 * PAGE, RIGHTS).key;
    for (int page = 0; page < 1024; page++) {
        assert_ok(drv_map_pages(drv, flush.rkey, page, &entry, 1));
    }
    drv_post_send(s->p->a.qp, flush);
    fault = expect_fault(&s->b, RXF_PAGE_FAULT_REQUEST, 1024, 1);
    drv_end_fault(drv, &fault, true);
    world_run(s->p->world, MS);
    expect(&s->p->a, 1, RXF_WC_REM_ACCESS_ERR);
}

static void bind_window(Scene *s, uint32_t key, size_t offset)
{
    drv_post_send(s->p->b.qp, (DrvWr) {
        .opcode = RXF_WR_BIND_MW, .rkey = key, .new_rkey = key,
        .mr_key = s->b.mr.key, .addr = IOVA + offset, .length = PAGE,
        .access = RXF_ACCESS_REMOTE_WRITE | RXF_ACCESS_ZERO_BASED,
    });
}

/* Makes a window at @offset, and returns a WRITE to its start */
static DrvWr write_to_window(Scene *s, size_t offset)
{
    DrvWr wr = request(s, RXF_WR_WRITE, 0, 0, PAGE);

    assert_ok(drv_create_key(s->p->b.drv, (struct rxf_key_attr) {
        .type = RXF_KEY_WINDOW_2 }, &wr.rkey));
    bind_window(s, wr.rkey, offset);
    wr.addr = 0;
    return wr;
}

static void test_window(void)
{
    g_autoptr(Scene) s = scene_new(RXF_QPT_RC);

    perform(s, write_to_window(s, 5000), RXF_WC_SUCCESS);
    assert_copied(&s->b, 5000, &s->a, 0, PAGE);
}

/* Returns whether the window moved while the WRITE's start was put off */
static bool move_window_under_write(uint64_t seed)
{
    HostConfig config = pair_config();
    g_autoptr(Scene) s = NULL;
    DrvWr wr;

    config.nic.shuffle = true;
    config.nic.shuffle_seed = seed;
    s = scene_of(RXF_QPT_RC, config);
    pair_start(s->p);
    map(&s->a, 0, RW);
    map(&s->b, 0, RW);
    map(&s->b, 1, RXF_PAGE_READ);
    s->b.rights[1] = RXF_PAGE_READ;
    wr = write_to_window(s, 0);
    world_run(s->p->world, 10 * MS);

    drv_post_send(s->p->a.qp, wr);
    world_run(s->p->world, 0);
    drv_post_send(s->p->b.qp, (DrvWr) {
        .opcode = RXF_WR_LOCAL_INV, .rkey = wr.rkey,
    });
    bind_window(s, wr.rkey, PAGE);
    run(s);
    world_run(s->p->world, 10 * MS);
    assert_copied(&s->b, PAGE, &s->b, PAGE, PAGE);
    return strstr(s->p->b.host->last_log, "absent or read-only");
}

static void test_shuffled_write_spares_a_read_only_page(void)
{
    unsigned moved = 0;

    for (uint64_t seed = 0; seed < 48; seed++) {
        moved += move_window_under_write(seed);
    }
    g_assert_cmpuint(moved, >, 0);
}

static void test_whole_address_space(void)
{
    g_autoptr(Scene) s = scene_new(RXF_QPT_RC);
    DrvMr all = drv_reg_on_demand(s->p->b.drv, 0, 0, UINT64_MAX, RIGHTS);
    const uint64_t last = UINT64_MAX / PAGE, entry = s->p->b.mr.addr | RW;
    DrvWr wr = pair_wr(s->p, 1, RXF_WR_WRITE, PAGE - 1);
    DrvFault fault;

    wr.rkey = all.key;
    wr.addr = last * PAGE;
    drv_post_send(s->p->a.qp, wr);
    fault = expect_fault(&s->b, RXF_PAGE_FAULT_REQUEST, last, 1);
    assert_ok(drv_map_pages(s->p->b.drv, all.key, last, &entry, 1));
    drv_end_fault(s->p->b.drv, &fault, false);
    drv_expect(s->p->a.cq, 1, RXF_WC_SUCCESS);
    g_assert_cmpmem(s->p->b.buf, PAGE - 1, s->p->a.buf, PAGE - 1);

    assert_ok(drv_unmap_pages(s->p->b.drv, all.key, 0, last + 1));
    assert_counter(&s->p->b, INVALIDATED_PAGES, 1);
    g_assert_cmpuint(s->p->b.host->nic->transport.verbs.leaves.length, ==, 0);
}

static void test_full_tables_forget_the_oldest(void)
{
    g_autoptr(Scene) s = scene_new(RXF_QPT_RC);
    DrvMr all = drv_reg_on_demand(s->p->b.drv, 0, 0, UINT64_MAX, RIGHTS);
    const uint64_t entry = HOST_RAM | RW;

    map(&s->b, 0, RW);
    for (uint64_t i = 0; i < ROCE_MAX_LEAVES; i++) {
        assert_ok(drv_map_pages(s->p->b.drv, all.key, i << 20, &entry, 1));
    }
    perform(s, request(s, RXF_WR_WRITE, 0, 0, 8), RXF_WC_SUCCESS);
    assert_counter(&s->p->b, PAGE_FAULTS, 1);
    g_assert_cmpuint(s->p->b.host->nic->transport.verbs.leaves.length, ==,
                     ROCE_MAX_LEAVES);
}

static void test_stale_answer_fails_nothing(void)
{
    g_autoptr(Scene) s = scene_new(RXF_QPT_RC);
    DrvWr wr = request(s, RXF_WR_WRITE, 0, 0, 8);
    DrvFault fault;

    drv_post_send(s->p->a.qp, wr);
    fault = expect_fault(&s->a, RXF_PAGE_FAULT_SEND, 0, 1);
    assert_ok(drv_set_state(s->p->a.qp, RXF_QPS_RESET));
    drv_bring_up(s->p->a.qp, s->p->a.attr);
    drv_post_send(s->p->a.qp, wr);
    drv_end_fault(s->p->a.drv, &fault, true);
    run(s);
    expect(&s->p->a, 1, RXF_WC_SUCCESS);
}

static void test_region_goes_during_a_fault(void)
{
    g_autoptr(Scene) s = scene_new(RXF_QPT_RC);
    DrvFault fault;

    map(&s->a, 0, RW);
    drv_post_send(s->p->a.qp, request(s, RXF_WR_WRITE, 0, 0, 8));
    fault = expect_fault(&s->b, RXF_PAGE_FAULT_REQUEST, 0, 1);
    assert_ok(drv_command_on(s->p->b.drv, RXF_CMD_DESTROY_KEY, s->b.mr.key));
    drv_end_fault(s->p->b.drv, &fault, true);
    drv_expect(s->p->a.cq, 1, RXF_WC_REM_ACCESS_ERR);
}

static void test_migration(void)
{
    g_autoptr(Scene) s = scene_new(RXF_QPT_RC);
    DrvFault fault;

    map(&s->a, 0, RW);
    drv_post_send(s->p->a.qp, request(s, RXF_WR_WRITE, 0, 0, 2 * PAGE));
    fault = expect_fault(&s->a, RXF_PAGE_FAULT_SEND, 1, 1);
    host_migrate(s->p->a.host);
    resolve(&s->a, &fault);
    run(s);
    expect(&s->p->a, 1, RXF_WC_SUCCESS);
    assert_copied(&s->b, 0, &s->a, 0, 2 * PAGE);
}

/* It is stopped after its first page has gone, and before anything is sent */
static void test_migration_of_a_begun_datagram(void)
{
    g_autoptr(Scene) s = scene_new(RXF_QPT_UD);
    DrvWr wr = pair_wr(s->p, 1, RXF_WR_SEND, 100);
    DrvFault fault;

    wr.sge = drv_sge(s->a.mr, PAGE - 50, 100);
    map(&s->a, 0, RW);
    drv_post_recv(s->p->b.qp, 1, drv_sge(s->p->b.mr, 0, PAGE));
    drv_post_send(s->p->a.qp, wr);
    fault = expect_fault(&s->a, RXF_PAGE_FAULT_SEND, 1, 1);
    unmap(&s->a, 0, 1);
    resolve(&s->a, &fault);
    world_run(s->p->a.host->world, 0);
    host_migrate(s->p->a.host);
    run(s);
    expect(&s->p->a, 1, RXF_WC_SUCCESS);
    expect(&s->p->b, 1, RXF_WC_SUCCESS);
}

static void test_bad_commands(void)
{
    g_autoptr(Scene) s = scene_new(RXF_QPT_RC);
    static const uint64_t none[RXF_MAX_MAP_PAGES + 1];
    const uint64_t bad[] = { HOST_RAM, HOST_RAM | RXF_PAGE_WRITE,
                             HOST_RAM | RW | 4 };
    const struct rxf_key_attr regions[] = {
        { .length = 0 },
        { .length = htole64(2), .iova = UINT64_MAX },
        { .length = UINT64_MAX, .offset = htole32(2) },
        { .length = htole64(1), .offset = htole32(PAGE) },
    };
    struct rxf_command end = { .opcode = RXF_CMD_END_FAULT };
    Drv *drv = s->p->a.drv;
    uint32_t key = s->a.mr.key;

#define assert_invalid(call) g_assert_cmpint(call, ==, RXF_ERR_INVALID)
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
        assert_invalid(drv_map_pages(drv, key, 0, &bad[i], 1));
    }
    assert_invalid(drv_map_pages(drv, key, 0, none, 0));
    assert_invalid(drv_map_pages(drv, key, PAGES - 1, none, 2));
    assert_invalid(drv_map_pages(drv, s->p->a.mr.key, 0, none, 1));
    assert_invalid(drv_unmap_pages(drv, key, PAGES, 1));
    assert_invalid(drv_unmap_pages(drv, key, 2, UINT64_MAX));
    key = drv_reg_on_demand(drv, 0, 0, UINT64_MAX, RIGHTS).key;
    assert_invalid(drv_map_pages(drv, key, 0, none, G_N_ELEMENTS(none)));
    assert_ok(drv_map_pages(drv, key, 0, none, RXF_MAX_MAP_PAGES));
    g_assert_cmpuint(s->p->a.host->nic->transport.verbs.leaves.length, ==, 0);

    for (size_t i = 0; i < G_N_ELEMENTS(regions); i++) {
        struct rxf_key_attr attr = regions[i];

        attr.type = RXF_KEY_REGION;
        attr.on_demand = true;
        attr.page_shift = RXF_PAGE_SHIFT;
        assert_invalid(drv_create_key(drv, attr, &key));
    }
    end.handle = htole32(s->p->a.qp->qpn);
    end.fault.cause = RXF_NUM_PAGE_FAULT_CAUSES;
    assert_invalid(drv_command(drv, &end));
}

static void test_nic_without_it(void)
{
    struct rxf_key_attr attr = { .type = RXF_KEY_REGION, .on_demand = true };
    HostConfig config = pair_config();
    g_autoptr(Pair) p = NULL;
    uint32_t key;

    config.nic.limits = "odp=0";
    p = pair_hosts(config, config);
    g_assert_false(le32toh(drv_query_device(p->a.drv).caps) & RXF_CAP_PAGING);
    g_assert_cmpint(drv_create_key(p->a.drv, attr, &key), ==,
                    RXF_ERR_UNSUPPORTED);
}

/* The driver does not take turns with those who stage pages */
static void test_staged_pages_stay(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    drv_stage_range(p->a.drv, 0, HOST_RAM, PAGE);
    drv_reg_on_demand(p->a.drv, 0, 0, PAGE, RIGHTS);
    drv_stage_range(p->a.drv, 1, HOST_RAM, PAGE);
}

#define ADD(name) g_test_add_func("/paging/" #name, test_##name)
#define ADD_WITH(name, value) \
    g_test_add_data_func("/paging/" #name "/" #value, \
                         GINT_TO_POINTER(RXF_##value), test_##name)

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    ADD(write);
    ADD(read_and_atomics);
    ADD_WITH(send, QPT_RC);
    ADD_WITH(send, QPT_UC);
    ADD_WITH(send, QPT_UD);
    ADD(short_message_leaves_its_receive_alone);
    ADD(datagram_without_memory);
    ADD(atomic_result_has_no_memory);
    ADD(long_datagram_spares_a_read_only_page);
    ADD(no_memory);
    ADD(failure_is_not_remembered);
    ADD_WITH(slow_fault, PAGE_FAULT_SEND);
    ADD_WITH(slow_fault, PAGE_FAULT_RESPONSE);
    ADD_WITH(slow_fault, PAGE_FAULT_REQUEST);
    ADD_WITH(slow_fault, PAGE_FAULT_REPLY);
    ADD(atomic_is_not_repeated_for_its_result);
    ADD(fault_costs_an_rnr_retry);
    ADD(end_of_a_fault_does_not_end_an_rnr_wait);
    ADD(peer_that_asks_again_is_answered);
    ADD(repeated_read_of_a_hole_is_refused);
    ADD(needless_fault_fails_no_later_request);
    ADD(flush_finds_pages_that_were_invalidated);
    ADD(flush_needs_each_page_only_once);
    ADD(flush_starts_again_if_its_first_part_is_lost);
    ADD(endless_flush);
    ADD(long_flush_ends_at_a_hole);
    ADD(window);
    ADD(shuffled_write_spares_a_read_only_page);
    ADD(whole_address_space);
    ADD(full_tables_forget_the_oldest);
    ADD(stale_answer_fails_nothing);
    ADD(region_goes_during_a_fault);
    ADD(migration);
    ADD(migration_of_a_begun_datagram);
    ADD(bad_commands);
    ADD(nic_without_it);
    ADD(staged_pages_stay);
    return g_test_run();
}
