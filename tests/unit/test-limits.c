/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Each limit that the device advertises, at its value and one above
 */

#include "harness/pair.h"

#define LIMIT(p, name) le32toh(drv_query_device((p)->a.drv).name)

/* Rings and regions here are never used, or their contents do not matter */
static void stage_alias(Drv *drv, uint64_t page, uint32_t count)
{
    g_autofree uint64_t *pages = g_new(uint64_t, count);

    for (uint32_t i = 0; i < count; i++) {
        pages[i] = page;
    }
    drv_stage(drv, 0, pages, count);
}

static int create(Drv *drv, struct rxf_command cmd, uint32_t pages)
{
    stage_alias(drv, HOST_RAM, pages);
    return drv_command(drv, &cmd);
}

static void check_count(Pair *p, struct rxf_command cmd, uint32_t pages,
                        enum rxf_counter counter, uint32_t limit)
{
    for (uint64_t n = drv_counter(p->a.drv, counter); n < limit; n++) {
        assert_ok(create(p->a.drv, cmd, pages));
    }
    g_assert_cmpuint(drv_counter(p->a.drv, counter), ==, limit);
    g_assert_cmpint(create(p->a.drv, cmd, pages), ==, RXF_ERR_LIMIT);
    /* The kernel's are counted apart */
    cmd.flags = RXF_CMD_PRIVILEGED;
    assert_ok(create(p->a.drv, cmd, pages));
}

static void test_object_counts(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    uint32_t cq = htole32(p->a.cq->handle);

    g_assert_cmpuint(MIN(LIMIT(p, max_qp), LIMIT(p, max_cq)), >=, 16384);
    g_assert_cmpuint(LIMIT(p, max_mr), >=, 65536);
    check_count(p, (struct rxf_command) {
        .opcode = RXF_CMD_CREATE_QP,
        .qp = { 0, cq, cq, 0, RXF_QPT_RC, 0, 1, 8, 1, 6 },
    }, 2, RXF_CNT_QPS, LIMIT(p, max_qp));
    check_count(p, (struct rxf_command) {
        .opcode = RXF_CMD_CREATE_CQ, .cq.log_slots = 1,
    }, 1, RXF_CNT_CQS, LIMIT(p, max_cq));
    check_count(p, (struct rxf_command) {
        .opcode = RXF_CMD_CREATE_SRQ, .srq = { 0, 0, 1, 6 },
    }, 1, RXF_CNT_SRQS, LIMIT(p, max_srq));
    check_count(p, (struct rxf_command) {
        .opcode = RXF_CMD_CREATE_KEY,
        .key = { .type = RXF_KEY_REGION, .length = htole64(1),
                 .page_shift = 12 },
    }, 1, RXF_CNT_MRS, LIMIT(p, max_mr));
    check_count(p, (struct rxf_command) {
        .opcode = RXF_CMD_CREATE_KEY, .key.type = RXF_KEY_WINDOW_1,
    }, 0, RXF_CNT_MWS, LIMIT(p, max_mw));
    check_count(p, (struct rxf_command) { .opcode = RXF_CMD_CREATE_AH },
                0, RXF_CNT_AHS, LIMIT(p, max_ah));
    host_migrate(p->a.host);
    pair_do(p, pair_wr(p, 1, RXF_WR_WRITE, 8), RXF_WC_SUCCESS);
}

static uint32_t ring_pages(unsigned log_slots, unsigned log_slot_size)
{
    return (1u << (log_slots + log_slot_size - RXF_PAGE_SHIFT)) + 1;
}

static Pair *pair_with_ram(size_t size)
{
    HostConfig config = pair_config();
    Pair *p;

    config.ram_size = size;
    p = pair_hosts(config, config);
    pair_connect(p, RXF_QPT_RC);
    return p;
}

static void test_work_requests(void)
{
    g_autoptr(Pair) p = pair_with_ram(32 << 20);
    uint32_t max = LIMIT(p, max_wr), cq = htole32(p->a.cq->handle);
    uint8_t log = g_bit_storage(max), over = log + 1;
    DrvQpInit init = { .log_slots = log, .log_slot_size = 8 };
    struct rxf_command qp = {
        .opcode = RXF_CMD_CREATE_QP,
        .qp = { 0, cq, cq, 0, RXF_QPT_RC, 0, over, 8, 1, 6 },
    };

    g_assert_cmpint(create(p->a.drv, qp, ring_pages(over, 8) + 1), ==,
                    RXF_ERR_INVALID);
    qp.qp.sq_log_slots = 1;
    qp.qp.rq_log_slots = over;
    g_assert_cmpint(create(p->a.drv, qp, ring_pages(over, 6) + 1), ==,
                    RXF_ERR_INVALID);
    g_assert_cmpint(create(p->a.drv, (struct rxf_command) {
        .opcode = RXF_CMD_CREATE_SRQ, .srq = { 0, 0, over, 6 },
    }, ring_pages(over, 6)), ==, RXF_ERR_INVALID);

    pair_create(p, init, init);
    pair_start(p);
    for (uint32_t id = 0; id <= max; id++) {
        DrvWr wr = pair_wr(p, id, RXF_WR_SEND, 0);

        g_assert_cmpint(drv_queue_recv(&p->b.qp->rq, &wr), ==, id < max);
        g_assert_cmpint(drv_queue_send(p->a.qp, &wr), ==, id < max);
    }
    drv_ring_qp(p->a.qp);
    for (uint32_t id = 0; id < max; id++) {
        drv_expect(p->a.cq, id, RXF_WC_SUCCESS);
        drv_expect(p->b.cq, id, RXF_WC_SUCCESS);
    }
}

/* Host memory for requests is bounded, and no QP starves for it */
static void test_requests_in_flight(void)
{
    g_autoptr(Pair) p = pair_with_ram(48 << 20);
    DrvQpInit init = {
        .log_slots = 9, .log_slot_size = 8, .send_cq = p->a.cq,
        .srq = drv_create_srq(p->a.drv, 0, 1),
    };

    for (int i = 0; i < 256; i++) {
        DrvQp *qp = drv_create_qp(p->a.drv, init);

        drv_bring_up(qp, drv_default_attr(drv_av(p->a.drv, &p->stranger), 9));
        for (int n = 0; n < 256; n++) {
            drv_post_send(qp, (DrvWr) { .opcode = RXF_WR_WRITE });
        }
    }
    g_assert_cmpuint(peer_discard(p), ==, 65536);
    for (int id = 0; id < 3; id++) {
        drv_post_send(p->a.qp, pair_wr(p, id, RXF_WR_WRITE, 8));
    }
    g_assert_cmpuint(p->b.host->inbox.length, ==, 1);
    for (int id = 0; id < 3; id++) {
        drv_expect(p->a.cq, id, RXF_WC_SUCCESS);
    }
}

static void test_completions(void)
{
    g_autoptr(Pair) p = pair_with_ram(80 << 20);
    uint32_t max = LIMIT(p, max_cqe), log = g_bit_storage(max);

    g_assert_cmpint(create(p->a.drv, (struct rxf_command) {
        .opcode = RXF_CMD_CREATE_CQ, .cq.log_slots = log + 1,
    }, ring_pages(log + 1, 6)), ==, RXF_ERR_INVALID);

    pair_create(p, (DrvQpInit) {
        .send_cq = drv_create_cq(p->a.drv, log), .log_slot_size = 8,
    }, (DrvQpInit) { 0 });
    assert_ok(drv_set_state(p->a.qp, RXF_QPS_ERR));
    for (uint32_t id = 0; id < max; id++) {
        drv_post_send(p->a.qp, (DrvWr) { .id = id });
    }
    assert_no_event(&p->a, RXF_RING_ASYNC_EQ);
    g_assert_cmpuint(drv_ring_producer(&p->a.cq->ring), ==, max);
    drv_post_send(p->a.qp, (DrvWr) { 0 });
    assert_event(&p->a, RXF_EVENT_CQ_ERR, p->a.cq->handle);
}

static void send_pieces(Pair *p, uint32_t gather, uint32_t scatter,
                        enum rxf_wc_status status)
{
    DrvSge from[DRV_MAX_SGE], to[DRV_MAX_SGE];
    DrvWr recv = { .sgl = to, .num_sge = scatter };

    for (int i = 0; i < DRV_MAX_SGE; i++) {
        from[i] = drv_sge(p->a.mr, 100 * i, 100);
        to[i] = drv_sge(p->b.mr, 100 * i, 100);
    }
    pair_connect(p, RXF_QPT_RC);
    g_assert_true(drv_queue_recv(&p->b.qp->rq, &recv));
    pair_do(p, (DrvWr) { .opcode = RXF_WR_SEND, .sgl = from,
                         .num_sge = gather }, status);
}

static void test_sges(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    uint32_t max = LIMIT(p, max_sge);

    g_assert_cmpuint(max, >=, 32);
    send_pieces(p, max + 1, max, RXF_WC_LOC_QP_OP_ERR);
    send_pieces(p, max, max + 1, RXF_WC_REM_OP_ERR);
    drv_expect(p->b.cq, 0, RXF_WC_LOC_QP_OP_ERR);
    assert_untouched(&p->b);
    send_pieces(p, max, max, RXF_WC_SUCCESS);
    g_assert_cmpmem(p->b.buf, 100 * max, p->a.buf, 100 * max);
}

/* The device's limit, and that of a QP with small slots */
static void test_inline_data(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);

    for (int small = 1; small >= 0; small--) {
        uint32_t max = small ? 256 - sizeof(struct rxf_send_wqe)
                             : LIMIT(p, max_inline);
        DrvWr wr = pair_wr(p, 1, RXF_WR_WRITE, max);

        pair_create(p, (DrvQpInit) { .log_slot_size = small ? 8 : 0 },
                    (DrvQpInit) { 0 });
        pair_start(p);
        wr.data = p->a.buf;
        pair_do(p, wr, RXF_WC_SUCCESS);
        g_assert_cmpmem(p->b.buf, max, p->a.buf, max);
        wr.length++;
        pair_do(p, wr, RXF_WC_LOC_LEN_ERR);
    }
}

static void test_fast_registration_pages(void)
{
    g_autoptr(Pair) p = pair_hosts(pair_config(), pair_config());
    uint32_t max = LIMIT(p, max_fast_reg_pages);
    struct rxf_key_attr attr = { .type = RXF_KEY_FAST_REG };
    DrvWr wr = {
        .opcode = RXF_WR_FAST_REG, .length = max * DRV_PAGE_SIZE,
        .page_list = HOST_PMEM, .num_pages = max, .page_shift = 12,
    };

    attr.max_pages = htole32(max + 1);
    g_assert_cmpint(drv_create_key(p->a.drv, attr, &wr.rkey), ==,
                    RXF_ERR_INVALID);
    attr.max_pages = htole32(max);
    assert_ok(drv_create_key(p->a.drv, attr, &wr.rkey));
    pair_create(p, (DrvQpInit) { .privileged = true }, (DrvQpInit) { 0 });
    pair_start(p);
    pair_do(p, wr, RXF_WC_SUCCESS);
}

static void test_multicast(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_UD);
    uint32_t groups = LIMIT(p, max_mcast_groups), qps = LIMIT(p, max_mcast_qps);

    for (uint32_t i = 0; i <= groups; i++) {
        const uint8_t gid[16] = { 0xff, i >> 8, i };

        g_assert_cmpint(drv_mcast(p->a.qp, RXF_CMD_ATTACH_MCAST, gid), ==,
                        i < groups ? RXF_OK : RXF_ERR_LIMIT);
    }
    for (uint32_t i = 0; i <= qps; i++) {
        DrvQp *qp = drv_create_qp(p->b.drv, (DrvQpInit) { .type = RXF_QPT_UD });
        const uint8_t gid[16] = { 0xff };

        g_assert_cmpint(drv_mcast(qp, RXF_CMD_ATTACH_MCAST, gid), ==,
                        i < qps ? RXF_OK : RXF_ERR_LIMIT);
    }
}

/* At address 0, with every page the first of @end's buffer */
static int register_alias(End *end, uint64_t length, uint32_t offset,
                          uint32_t *key)
{
    stage_alias(end->drv, end->mr.addr,
                (offset + length - 1) / DRV_PAGE_SIZE + 1);
    return drv_create_key(end->drv, (struct rxf_key_attr) {
        .type = RXF_KEY_REGION, .page_shift = RXF_PAGE_SHIFT,
        .length = htole64(length), .offset = htole32(offset),
        .access = htole32(DRV_ACCESS_RW),
    }, key);
}

static void test_region_size(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    uint64_t max = le64toh(drv_query_device(p->b.drv).max_mr_size);
    DrvWr wr = pair_wr(p, 1, RXF_WR_WRITE, 8);
    uint32_t key;

    g_assert_cmpint(register_alias(&p->b, max + 1, 0, &key), ==,
                    RXF_ERR_INVALID);
    assert_ok(register_alias(&p->b, max, 8, &wr.rkey));
    wr.addr = max - 8;
    pair_do(p, wr, RXF_WC_SUCCESS);
    g_assert_cmpmem(p->b.buf, 8, p->a.buf, 8);
    wr.addr++;
    pair_do(p, wr, RXF_WC_REM_ACCESS_ERR);

    /* Page lists together have a limit too, which bounds the host's memory */
    g_assert_cmpint(register_alias(&p->b, max, 0, &key), ==, RXF_ERR_LIMIT);
}

static void count_bytes(Host *host, uint64_t addr, size_t len,
                        const RxfOrigin *origin)
{
    *(uint64_t *)host->world->opaque += len;
}

static void check_longest_message(uint32_t opcode)
{
    g_autoptr(Pair) p = pair_idle(RXF_QPT_RC);
    uint32_t max = LIMIT(p, max_message);
    DrvWr wr = pair_wr(p, 1, opcode, max);
    uint64_t arrived = 0;

    g_assert_cmpuint(max, ==, UINT32_C(1) << 31);
    p->a.attr.path_mtu = p->b.attr.path_mtu = 5;
    pair_start(p);
    p->world->on_write = count_bytes;
    p->world->opaque = &arrived;
    wr.addr = wr.sge.addr = 0;
    assert_ok(register_alias(&p->a, max + 1, 0, &wr.sge.key));
    assert_ok(register_alias(&p->b, max + 1, 0, &wr.rkey));
    drv_post_recv(p->b.qp, 7, (DrvSge) { 0, max, wr.rkey });
    g_assert_cmpuint(pair_do(p, wr, RXF_WC_SUCCESS).byte_len, ==, max);
    g_assert_cmpuint(arrived, ==, max);
    g_assert_cmpmem(p->a.buf, DRV_PAGE_SIZE, p->b.buf, DRV_PAGE_SIZE);
    if (opcode != RXF_WR_READ) {
        g_assert_cmpuint(drv_expect(p->b.cq, 7, RXF_WC_SUCCESS).byte_len, ==,
                         max);
    }
    wr.sge.length++;
    pair_do(p, wr, RXF_WC_LOC_LEN_ERR);
}

static void test_longest_send(void)
{
    check_longest_message(RXF_WR_SEND);
}

static void test_longest_write(void)
{
    check_longest_message(RXF_WR_WRITE_IMM);
}

static void test_longest_read(void)
{
    check_longest_message(RXF_WR_READ);
}

/* At MTU 256 it takes half of all PSNs, so it has to go alone */
static void test_longest_read_waits_for_psns(void)
{
    g_autoptr(Pair) p = pair_idle(RXF_QPT_RC);
    DrvWr read = { .opcode = RXF_WR_READ, .sge.length = 1u << 31 };

    p->b.attr.path_mtu = 1;
    peer_start(p);
    assert_ok(register_alias(&p->b, read.sge.length, 0, &read.sge.key));
    drv_post_send(p->b.qp, (DrvWr) { .opcode = RXF_WR_WRITE });
    drv_post_send(p->b.qp, read);
    drv_post_send(p->b.qp, (DrvWr) { .opcode = RXF_WR_WRITE });
    g_assert_cmpuint(peer_discard(p), ==, 1);
    peer_ack(p, 0, ROCE_ACK_NO_CREDITS);
    peer_expect(p, ROCE_OP_READ, 1);
    g_assert_cmpuint(peer_discard(p), ==, 0);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/limits/object-counts", test_object_counts);
    g_test_add_func("/limits/work-requests", test_work_requests);
    g_test_add_func("/limits/requests-in-flight", test_requests_in_flight);
    g_test_add_func("/limits/completions", test_completions);
    g_test_add_func("/limits/sges", test_sges);
    g_test_add_func("/limits/inline-data", test_inline_data);
    g_test_add_func("/limits/fast-registration-pages",
                    test_fast_registration_pages);
    g_test_add_func("/limits/multicast", test_multicast);
    g_test_add_func("/limits/region-size", test_region_size);
    g_test_add_func("/limits/longest-send", test_longest_send);
    g_test_add_func("/limits/longest-write", test_longest_write);
    g_test_add_func("/limits/longest-read", test_longest_read);
    g_test_add_func("/limits/longest-read-waits-for-psns",
                    test_longest_read_waits_for_psns);
    return g_test_run();
}
