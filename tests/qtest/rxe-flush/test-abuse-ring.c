/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A hostile program's rings and work requests
 */

#include "qemu/osdep.h"

#include "pair.h"
#include "tests.h"

#define PRODUCER offsetof(struct rxf_ring_header, producer)
#define CONSUMER offsetof(struct rxf_ring_header, consumer)
#define SEND_FIELD(name) offsetof(struct rxf_send_wqe, name)

/* Posts a request on a new pair, with one 32-bit field overwritten */
static void run_tampered(RxfNic *nic, enum rxf_wr_opcode opcode, size_t field,
                         uint32_t value, enum rxf_wc_status status)
{
    RxfPair pair = rxf_pair(nic, nic);
    DrvWr wr = rxf_wr(&pair, opcode, 0, 0);

    g_assert_true(drv_queue_send(pair.requester, &wr));
    qtest_writel(nic->vm->qts, drv_ring_slot(&pair.requester->sq, 0) + field,
                 value);
    drv_ring_qp(pair.requester);
    drv_expect(pair.requester->send_cq, wr.id, status);
}

static void test_send_counts(void)
{
    static const uint32_t counts[] = { 33, 1 << 28, 1u << 31, UINT32_MAX };
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);

    run_tampered(nic, RXF_WR_WRITE, SEND_FIELD(num_sge), 32, RXF_WC_SUCCESS);
    run_tampered(nic, RXF_WR_WRITE, SEND_FIELD(length), 512, RXF_WC_SUCCESS);
    for (int i = 0; i < ARRAY_SIZE(counts); i++) {
        run_tampered(nic, RXF_WR_WRITE, SEND_FIELD(num_sge), counts[i],
                     RXF_WC_LOC_QP_OP_ERR);
        run_tampered(nic, RXF_WR_READ, SEND_FIELD(num_sge), counts[i],
                     RXF_WC_LOC_QP_OP_ERR);
        run_tampered(nic, RXF_WR_WRITE, SEND_FIELD(opcode), counts[i],
                     RXF_WC_LOC_QP_OP_ERR);
        run_tampered(nic, RXF_WR_WRITE, SEND_FIELD(length), MAX(counts[i], 513),
                     RXF_WC_LOC_LEN_ERR);
    }
}

/* The smallest send slot has room for three SGEs, or 48 bytes */
static void test_small_slots(void)
{
    static const DrvSge none[4];
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);

    for (int is_inline = 0; is_inline < 2; is_inline++) {
        DrvQp *qp = drv_create_qp(&nic->drv,
                                  (DrvQpInit) { .log_slot_size = 8 });
        DrvWr wr = { .opcode = RXF_WR_WRITE, .sgl = none, .num_sge = 4 };

        if (is_inline) {
            wr.data = none;
            wr.length = 49;
        }
        drv_connect(qp, rxf_create_qp(nic));
        drv_post_send(qp, wr);
        drv_expect(qp->send_cq, 0, is_inline ? RXF_WC_LOC_LEN_ERR
                                             : RXF_WC_LOC_QP_OP_ERR);
    }
}

static void test_receive_counts(void)
{
    static const uint32_t counts[] = { 33, 1 << 28, UINT32_MAX };
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);

    for (int i = 0; i < ARRAY_SIZE(counts); i++) {
        RxfPair pair = rxf_pair(nic, nic);

        drv_post_recv(pair.responder, 1, drv_sge(pair.remote, 0, 8));
        qtest_writel(vm->qts, drv_ring_slot(&pair.responder->rq, 0) +
                     offsetof(struct rxf_recv_wqe, num_sge), counts[i]);
        rxf_run(&pair, rxf_wr(&pair, RXF_WR_SEND, 0, 8), RXF_WC_REM_OP_ERR);
        drv_expect(pair.responder->recv_cq, 1, RXF_WC_LOC_QP_OP_ERR);
    }
}

static void test_fast_reg_counts(void)
{
    static const struct {
        uint64_t length;
        uint32_t num_pages;
        bool privileged;
        enum rxf_wc_status status;
    } cases[] = {
        { 8192, 2, true, RXF_WC_SUCCESS },
        { 8192, 2, false, RXF_WC_MW_BIND_ERR },
        { 8192, 1, true, RXF_WC_MW_BIND_ERR },
        { 8193, 3, true, RXF_WC_MW_BIND_ERR },
        { 1ULL << 36, UINT32_MAX, true, RXF_WC_MW_BIND_ERR },
        { (1ULL << 44) + 1, 1, true, RXF_WC_MW_BIND_ERR },
    };
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);

    for (int i = 0; i < ARRAY_SIZE(cases); i++) {
        DrvQp *qp = drv_create_qp(&nic->drv, (DrvQpInit) {
            .privileged = cases[i].privileged, .signal_all = true,
        });
        DrvWr wr = {
            .opcode = RXF_WR_FAST_REG, .page_list = rxf_alloc(vm, 1),
            .page_shift = RXF_PAGE_SHIFT, .length = cases[i].length,
            .num_pages = cases[i].num_pages,
        };

        g_assert_cmpint(drv_create_key(&nic->drv, (struct rxf_key_attr) {
            .type = RXF_KEY_FAST_REG, .max_pages = cpu_to_le32(2),
        }, &wr.rkey), ==, RXF_OK);
        drv_connect(qp, rxf_create_qp(nic));
        drv_post_send(qp, wr);
        drv_expect(qp->send_cq, 0, cases[i].status);
    }
}

static void test_wrapping_addresses(void)
{
    static const enum rxf_wr_opcode opcodes[] = {
        RXF_WR_WRITE, RXF_WR_READ, RXF_WR_FLUSH,
    };
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    DrvSge sgl[2];
    RxfPair pair;
    DrvWr wr;

    for (int i = 0; i < ARRAY_SIZE(opcodes); i++) {
        pair = rxf_pair(nic, nic);
        wr = rxf_wr(&pair, opcodes[i], 0, 16);
        wr.placement = RXF_FLUSH_GLOBAL;
        wr.length = 16;
        wr.addr = UINT64_MAX - 7;
        rxf_run(&pair, wr, RXF_WC_REM_ACCESS_ERR);
    }

    pair = rxf_pair(nic, nic);
    wr = rxf_wr(&pair, RXF_WR_WRITE, 0, 16);
    wr.sge.addr = UINT64_MAX - 7;
    rxf_run(&pair, wr, RXF_WC_LOC_PROT_ERR);

    /* Lengths that add up to 8, in 32 bits */
    pair = rxf_pair(nic, nic);
    sgl[0] = drv_sge(pair.local, 0, 16);
    sgl[1] = drv_sge(pair.local, 0, UINT32_MAX - 7);
    wr = rxf_wr(&pair, RXF_WR_WRITE, 0, 0);
    wr.sgl = sgl;
    wr.num_sge = ARRAY_SIZE(sgl);
    rxf_run(&pair, wr, RXF_WC_LOC_LEN_ERR);
}

static void test_port_ring_sizes(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);

    for (int ring = 0; ring < RXF_NUM_PORT_RINGS; ring++) {
        uint32_t reg = RXF_REG_RING(ring) + RXF_RING_LOG_SLOTS;
        uint32_t max = ring == RXF_RING_ADMIN ? RXF_ADMIN_MAX_LOG_SLOTS
                                              : RXF_PORT_RING_MAX_LOG_SLOTS;
        const uint32_t bad[] = { max + 1, 32, 33, 257, UINT32_MAX };

        for (int i = 0; i < ARRAY_SIZE(bad); i++) {
            drv_start_port_ring(&nic->drv, ring, max);
            g_assert_cmpuint(rxf_read_reg(nic, reg), ==, max);
            rxf_write_reg(nic, reg, bad[i]);
            g_assert_cmpuint(rxf_read_reg(nic, reg), ==, 0);
            qtest_writel(vm->qts, nic->drv.rings[ring].base + PRODUCER, 1);
            rxf_doorbell(nic, RXF_DB_PORT_RING, ring);
            g_assert_cmpuint(drv_ring_consumer(&nic->drv.rings[ring]), ==, 0);
        }
    }
    rxf_nic_start_driver(nic);
    rxf_assert_works(nic);
}

/* Every bit of the header is set, and what follows the ring is marked */
static uint64_t scribble(RxfVm *vm, const DrvRing *ring)
{
    uint64_t end = ring->base + drv_ring_size(ring);

    qtest_memset(vm->qts, ring->base, 0xff, sizeof(struct rxf_ring_header));
    rxf_fill(vm, end, 64, 1);
    return end;
}

/* An index is reduced, so the worst is a ring full of zeroed requests */
static void test_indices(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    RxfPair pair = rxf_pair(nic, nic), bystander = rxf_pair(nic, nic);
    DrvQp *qp = pair.requester;
    DrvRing *admin = &nic->drv.rings[RXF_RING_ADMIN];
    uint64_t end = scribble(vm, &qp->send_cq->ring);

    scribble(vm, &qp->sq);
    drv_ring_qp(qp);
    RXF_WAIT_FOR(drv_ring_consumer(&qp->sq) == 63);
    g_assert_cmpuint(drv_ring_producer(&qp->send_cq->ring), ==, 63);

    /* Backwards, which is once more round the ring */
    qtest_writel(vm->qts, qp->sq.base + PRODUCER, 62);
    drv_ring_qp(qp);
    RXF_WAIT_FOR(drv_ring_consumer(&qp->sq) == 62);
    g_assert_true(rxf_holds(vm, end, 64, 1));

    scribble(vm, &pair.responder->rq);
    rxf_run(&bystander, rxf_wr(&bystander, RXF_WR_WRITE, 0, 8), RXF_WC_SUCCESS);
    g_assert_cmpint(drv_set_state(pair.responder, RXF_QPS_ERR), ==, RXF_OK);
    RXF_WAIT_FOR(drv_ring_consumer(&pair.responder->rq) == 63);

    drv_start_port_ring(&nic->drv, RXF_RING_ADMIN, 2);
    end = scribble(vm, admin);
    rxf_doorbell(nic, RXF_DB_PORT_RING, RXF_RING_ADMIN);
    g_assert_cmpuint(drv_ring_consumer(admin), ==, 3);
    g_assert_true(rxf_holds(vm, end, 64, 1));
    rxf_write(&bystander, 0, 3000, 1);
}

static void test_cq_overflow(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    DrvQueue *cq = drv_create_cq(&nic->drv, 1);
    DrvQp *qp = drv_create_qp(&nic->drv, (DrvQpInit) {
        .send_cq = cq, .signal_all = true,
    });

    drv_connect(qp, rxf_create_qp(nic));
    drv_post_send(qp, (DrvWr) { .id = 1, .opcode = RXF_WR_WRITE });
    drv_post_send(qp, (DrvWr) { .id = 2, .opcode = RXF_WR_WRITE });
    rxf_expect_event(nic, RXF_EVENT_CQ_ERR, cq->handle);
    rxf_expect_event(nic, RXF_EVENT_QP_FATAL, qp->qpn);
    drv_expect(cq, 1, RXF_WC_SUCCESS);
    rxf_assert_no_completion(qp);
    rxf_assert_works(nic);
}

/*
 * The requests take turns to fill their own ring and to empty their CQ, so the
 * work never ends. The device must still give the main loop its turns.
 */
static void test_endless_work(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    Drv *drv = &nic->drv;
    DrvQueue *cq = drv_create_cq(drv, 1);
    DrvQp *qp = drv_create_qp(drv, (DrvQpInit) { .log_slots = 2,
                                                 .send_cq = cq });
    DrvMr ram = drv_reg_mr(drv, 0, 0, RXF_RAM_SIZE, DRV_ACCESS_RW);

    drv_connect(qp, rxf_create_qp(nic));
    for (int i = 0; i < 4; i++) {
        DrvWr wr = {
            .opcode = RXF_WR_ATOMIC_WRITE,
            .flags = RXF_SEND_FENCE | (i % 2 ? RXF_SEND_SIGNALED : 0),
            .addr = i % 2 ? cq->ring.base + CONSUMER : qp->sq.base + PRODUCER,
            .rkey = ram.key,
            .value = i % 2 ? i / 2 : 3 - i,
        };

        qtest_writel(vm->qts, qp->sq.base + CONSUMER, i);
        g_assert_true(drv_queue_send(qp, &wr));
    }
    qtest_writel(vm->qts, qp->sq.base + PRODUCER, 1);
    drv_ring_qp(qp);
    RXF_WAIT_FOR(drv_counter(drv, RXF_CNT_ATOMIC_WRITES) > 2000);
    rxf_settle(vm);
    rxf_assert_works(nic);
    g_assert_cmpint(drv_command_on(drv, RXF_CMD_DESTROY_QP, qp->qpn), ==,
                    RXF_OK);
}

void rxf_add_abuse_ring_tests(void)
{
    qtest_add_func("rxe-flush/ring/send-counts", test_send_counts);
    qtest_add_func("rxe-flush/ring/small-slots", test_small_slots);
    qtest_add_func("rxe-flush/ring/receive-counts", test_receive_counts);
    qtest_add_func("rxe-flush/ring/fast-reg-counts", test_fast_reg_counts);
    qtest_add_func("rxe-flush/ring/wrapping", test_wrapping_addresses);
    qtest_add_func("rxe-flush/ring/port-sizes", test_port_ring_sizes);
    qtest_add_func("rxe-flush/ring/indices", test_indices);
    qtest_add_func("rxe-flush/ring/cq-overflow", test_cq_overflow);
    qtest_add_func("rxe-flush/ring/endless-work", test_endless_work);
}
