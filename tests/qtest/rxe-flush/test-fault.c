/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Injected faults
 */

#include "qemu/osdep.h"
#include "qemu/host-utils.h"

#include "monitor.h"
#include "tests.h"
#include "wire.h"

typedef struct Fixture {
    RxfVm *vm;
    RxfWire *wire;
    RxfNic *nic;
    RxfPair out;                /* to the test */
    RxfPair loop;               /* to the NVDIMM */
} Fixture;

static void set_up(Fixture *f, const void *unused)
{
    f->vm = rxf_vm_new();
    f->wire = rxf_wire_new(f->vm, "");
    f->nic = f->wire->nic;
    rxf_vm_add_pmem(f->vm);
    rxf_vm_start(f->vm);
    f->out = rxf_wire_pair(f->wire);
    f->loop = rxf_pmem_pair(f->nic, f->nic);
}

static void tear_down(Fixture *f, const void *unused)
{
    rxf_vm_free(f->vm);
    rxf_wire_free(f->wire);
}

static void post_write(const RxfPair *pair, uint32_t len)
{
    drv_post_send(pair->requester, rxf_wr(pair, RXF_WR_WRITE, 0, len));
}

static void test_drop(Fixture *f, const void *unused)
{
    rxf_set(f->nic, "fault-drop", "'100%%'");
    post_write(&f->out, 8);
    rxf_wire_assert_idle(f->wire);
    g_assert_cmpuint(rxf_counter(f->nic, "injected_faults"), ==, 1);
    rxf_set(f->nic, "fault-drop", "'0'");
    rxf_advance(f->vm, 100 * SCALE_MS);
    rxf_wire_expect(f->wire, ROCE_OP_WRITE, 0);
}

static void test_duplicate(Fixture *f, const void *unused)
{
    rxf_set(f->nic, "fault-duplicate", "'100%%'");
    post_write(&f->out, 8);
    rxf_wire_expect(f->wire, ROCE_OP_WRITE, 0);
    rxf_wire_expect(f->wire, ROCE_OP_WRITE, 0);
    rxf_wire_assert_idle(f->wire);
}

static void test_reorder(Fixture *f, const void *unused)
{
    rxf_set(f->nic, "fault-nth", "'1'");
    rxf_set(f->nic, "fault-reorder", "'100%%'");
    post_write(&f->out, 2048);
    rxf_wire_expect(f->wire, ROCE_OP_WRITE, 1);
    rxf_advance(f->vm, SCALE_MS);
    rxf_wire_expect(f->wire, ROCE_OP_WRITE, 0);
    rxf_wire_assert_idle(f->wire);
}

static void test_corrupt(Fixture *f, const void *unused)
{
    RoceRoute route;
    RocePacket pkt;
    size_t len;

    rxf_set(f->nic, "fault-corrupt", "'100%%'");
    post_write(&f->out, 8);
    len = rxf_wire_receive_frame(f->wire);
    g_assert_cmpint(roce_packet_parse(f->wire->frame, len, &route, &pkt), ==,
                    ROCE_PARSE_BAD_ICRC);
    post_write(&f->loop, 8);
    g_assert_cmpuint(rxf_counter(f->nic, "icrc_errors"), ==, 1);
    rxf_assert_no_completion(f->loop.requester);
}

static void test_delay(Fixture *f, const void *unused)
{
    rxf_set(f->nic, "fault-delay", "'2ms'");
    post_write(&f->out, 8);
    rxf_advance(f->vm, 2 * SCALE_MS - 1);
    rxf_wire_assert_idle(f->wire);
    rxf_advance(f->vm, 1);
    rxf_wire_expect(f->wire, ROCE_OP_WRITE, 0);
}

static void test_rnr(Fixture *f, const void *unused)
{
    rxf_set(f->nic, "fault-nth", "'1'");
    rxf_set(f->nic, "fault-rnr", "'100%%'");
    drv_post_recv(f->loop.responder, 1, drv_sge(f->loop.remote, 0, 8));
    drv_post_send(f->loop.requester, rxf_wr(&f->loop, RXF_WR_SEND, 0, 8));
    rxf_assert_no_completion(f->loop.requester);
    rxf_advance(f->vm, SCALE_MS);
    drv_expect(f->loop.responder->recv_cq, 1, RXF_WC_SUCCESS);
    g_assert_cmpuint(rxf_counter(f->nic, "tx_nak_rnr"), ==, 1);
}

/* Unlike a real failure, it leaves the NVDIMM usable */
static void test_persist_fail(Fixture *f, const void *unused)
{
    RxfPair later = rxf_pmem_pair(f->nic, f->nic);

    rxf_set(f->nic, "fault-persist-fail", "'100%%'");
    rxf_write(&f->loop, 0, 64, 1);
    rxf_run(&f->loop, rxf_flush_wr(&f->loop, 0, 64), RXF_WC_REM_OP_ERR);
    rxf_assert_unflushed(f->nic, 64);
    rxf_set(f->nic, "fault-persist-fail", "'0'");
    rxf_run(&later, rxf_flush_wr(&later, 0, 64), RXF_WC_SUCCESS);
    rxf_assert_unflushed(f->nic, 0);
}

/* Long enough for the requester to repeat itself */
static void test_persist_delay(Fixture *f, const void *unused)
{
    rxf_set(f->nic, "fault-persist-delay", "'400ms'");
    drv_post_send(f->loop.requester, rxf_flush_wr(&f->loop, 0, 64));
    rxf_advance(f->vm, 400 * SCALE_MS - 1);
    rxf_assert_no_completion(f->loop.requester);
    rxf_advance(f->vm, 1);
    drv_expect(f->loop.requester->send_cq, RXF_WR_FLUSH, RXF_WC_SUCCESS);
    g_assert_cmpuint(rxf_counter(f->nic, "retransmissions"), >, 0);
    g_assert_cmpuint(rxf_counter(f->nic, "persistent_flushes"), ==, 1);

    /* That is longer than eight timeouts */
    rxf_set(f->nic, "fault-persist-delay", "'1s'");
    drv_post_send(f->loop.requester, rxf_flush_wr(&f->loop, 0, 64));
    g_assert_cmpuint(rxf_wait_with_time(f->loop.requester,
                                        10 * SCALE_MS).status, ==,
                     RXF_WC_RETRY_EXC_ERR);
}

/* A bit for each of 64 packets that gets through */
static uint64_t survivors(Fixture *f, int seed)
{
    RxfPair pair = rxf_wire_pair(f->wire);
    uint64_t lost = rxf_counter(f->nic, "injected_faults"), mask = 0;
    RoceRoute route;
    RocePacket pkt;

    rxf_set(f->nic, "fault-seed", "'%d'", seed);
    post_write(&pair, 64 * 1024);
    lost = rxf_counter(f->nic, "injected_faults") - lost;
    for (int i = lost; i < 64; i++) {
        size_t len = rxf_wire_receive_frame(f->wire);

        g_assert_cmpint(roce_packet_parse(f->wire->frame, len, &route, &pkt),
                        ==, ROCE_PARSE_OK);
        mask |= 1ULL << pkt.psn;
    }
    rxf_wire_assert_idle(f->wire);
    return mask;
}

static void test_seed(Fixture *f, const void *unused)
{
    uint64_t first;

    rxf_set(f->nic, "fault-drop", "'0.25'");
    first = survivors(f, 7);
    g_assert_cmpint(abs(ctpop64(first) - 48), <, 12);
    g_assert_cmphex(survivors(f, 8), !=, first);
    g_assert_cmphex(survivors(f, 7), ==, first);
}

/* The repeated FLUSH is answered, and is not executed again */
static void test_aim_at_opcode(Fixture *f, const void *unused)
{
    DrvWr flush = rxf_flush_wr(&f->loop, 0, 64);

    rxf_set(f->nic, "fault-opcode", "'flush-response'");
    rxf_set(f->nic, "fault-nth", "'3'");
    rxf_set(f->nic, "fault-drop", "'100%%'");
    for (int i = 0; i < 2; i++) {
        rxf_run(&f->loop, rxf_wr(&f->loop, RXF_WR_READ, 0, 0), RXF_WC_SUCCESS);
        rxf_run(&f->loop, flush, RXF_WC_SUCCESS);
    }
    drv_post_send(f->loop.requester, flush);
    RXF_WAIT_FOR(rxf_counter(f->nic, "injected_faults") == 1);
    rxf_assert_no_completion(f->loop.requester);
    rxf_advance(f->vm, 100 * SCALE_MS);
    drv_expect(f->loop.requester->send_cq, flush.id, RXF_WC_SUCCESS);
    g_assert_cmpuint(rxf_counter(f->nic, "persistent_flushes"), ==, 3);
}

static void test_aim_at_qp(Fixture *f, const void *unused)
{
    rxf_set(f->nic, "fault-qp", "'%u'", f->out.requester->qpn);
    rxf_set(f->nic, "fault-drop", "'100%%'");
    post_write(&f->out, 8);
    rxf_wire_assert_idle(f->wire);
    rxf_write(&f->loop, 0, 3000, 1);
}

static void test_link_down(Fixture *f, const void *unused)
{
    rxf_set(f->nic, "fault-link-down", "true");
    rxf_expect_event(f->nic, RXF_EVENT_LINK_CHANGE, 0);
    g_assert_cmphex(rxf_read_reg(f->nic, RXF_REG_STATUS), ==, 0);
    post_write(&f->out, 8);
    rxf_wire_assert_idle(f->wire);
    g_assert_cmpuint(rxf_counter(f->nic, "tx_dropped"), ==, 1);

    rxf_set(f->nic, "fault-link-down", "false");
    rxf_expect_event(f->nic, RXF_EVENT_LINK_CHANGE, 0);
    rxf_advance(f->vm, 100 * SCALE_MS);
    rxf_wire_expect(f->wire, ROCE_OP_WRITE, 0);
}

static void test_fatal(Fixture *f, const void *unused)
{
    post_write(&f->out, 8);
    rxf_set(f->nic, "fault-fatal-qp", "%u", f->out.requester->qpn);
    rxf_expect_event(f->nic, RXF_EVENT_QP_FATAL, f->out.requester->qpn);
    drv_expect(f->out.requester->send_cq, RXF_WR_WRITE, RXF_WC_WR_FLUSH_ERR);
    rxf_write(&f->loop, 0, 8, 1);

    rxf_set(f->nic, "fault-fatal-device", "true");
    rxf_expect_event(f->nic, RXF_EVENT_DEVICE_FATAL, 0);
    g_assert_true(rxf_read_reg(f->nic, RXF_REG_STATUS) & RXF_STATUS_FATAL);
    g_assert_cmpuint(drv_query_qp(f->loop.requester).state, ==, RXF_QPS_ERR);
    rxf_write_reg(f->nic, RXF_REG_RESET, 1);
    rxf_nic_start_driver(f->nic);
    rxf_assert_works(f->nic);
}

static void test_bad_values(Fixture *f, const void *unused)
{
    QObject *drop;

    rxf_set(f->nic, "fault-drop", "'0.015'");
    rxf_assert_set_fails(f->nic, "fault-drop", "'101%'", "a chance");
    rxf_assert_set_fails(f->nic, "fault-drop", "'nan'", "a chance");
    rxf_assert_set_fails(f->nic, "fault-delay", "'11s'", "up to 10s");
    rxf_assert_set_fails(f->nic, "fault-delay", "'2'", "ms");
    rxf_assert_set_fails(f->nic, "fault-nth", "'-1'", "whole number");
    rxf_assert_set_fails(f->nic, "fault-opcode", "'x'", "flush-response");
    rxf_assert_set_fails(f->nic, "fault-fatal-qp", "5", "does not exist");
    drop = rxf_get(f->nic, "fault-drop");
    rxf_assert_json(drop, "'1.5%%'");
    qobject_unref(drop);
}

static void test_all_at_once(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple(
        "fault-drop=5%,fault-duplicate=5%,fault-reorder=5%,fault-corrupt=1%,"
        "fault-delay=2ms,fault-seed=7", &nic);
    RxfPair pair = rxf_pair(nic, nic);

    rxf_fill(vm, pair.local.addr, RXF_BUFFER_SIZE, 1);
    post_write(&pair, RXF_BUFFER_SIZE);
    g_assert_cmpuint(rxf_wait_with_time(pair.requester, 20 * SCALE_MS).status,
                     ==, RXF_WC_SUCCESS);
    g_assert_true(rxf_remote_holds(&pair, 0, RXF_BUFFER_SIZE, 1));
    g_assert_cmpuint(rxf_counter(nic, "retransmissions"), >, 0);
    g_assert_cmpuint(rxf_counter(nic, "icrc_errors"), >, 0);
}

static void add(const char *name, void (*test)(Fixture *, const void *))
{
    g_autofree char *full = g_strconcat("rxe-flush/fault/", name, NULL);

    qtest_add(full, Fixture, NULL, set_up, test, tear_down);
}

void rxf_add_fault_tests(void)
{
    add("drop", test_drop);
    add("duplicate", test_duplicate);
    add("reorder", test_reorder);
    add("corrupt", test_corrupt);
    add("delay", test_delay);
    add("rnr", test_rnr);
    add("persist-fail", test_persist_fail);
    add("persist-delay", test_persist_delay);
    add("seed", test_seed);
    add("aim-at-opcode", test_aim_at_opcode);
    add("aim-at-qp", test_aim_at_qp);
    add("link-down", test_link_down);
    add("fatal", test_fatal);
    add("bad-values", test_bad_values);
    qtest_add_func("rxe-flush/fault/all-at-once", test_all_at_once);
}
