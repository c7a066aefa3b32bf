/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * RDMA over each kind of link, and what depends on QEMU's clock and run state
 */

#include "qemu/osdep.h"

#include "tests.h"
#include "wire.h"

#define TIMEOUT_NS  (4096LL << 14)      /* of drv_default_attr() */
#define RETRIES     7

static void run_send(const RxfPair *pair)
{
    DrvWr wr = rxf_wr(pair, RXF_WR_SEND_IMM, 0, 5000);
    struct rxf_cqe cqe;

    wr.imm = 0x01020304;
    rxf_fill(pair->from->vm, pair->local.addr, 5000, 2);
    drv_post_recv(pair->responder, 9, drv_sge(pair->remote, 3, 6000));
    g_assert_cmpuint(rxf_run(pair, wr, RXF_WC_SUCCESS).opcode, ==, RXF_WC_SEND);
    cqe = drv_expect(pair->responder->recv_cq, 9, RXF_WC_SUCCESS);
    g_assert_cmpuint(cqe.opcode, ==, RXF_WC_RECV);
    g_assert_cmpuint(cqe.byte_len, ==, 5000);
    g_assert_cmphex(cqe.imm, ==, wr.imm);
    g_assert_true(rxf_remote_holds(pair, 3, 5000, 2));
}

static void run_atomic(const RxfPair *pair, enum rxf_wr_opcode opcode,
                       uint64_t compare, uint64_t value, uint64_t result)
{
    uint64_t before = qtest_readq(pair->to->vm->qts, pair->remote.addr + 8);
    DrvWr wr = rxf_wr(pair, opcode, 8, 8);

    wr.compare = compare;
    wr.value = value;
    rxf_run(pair, wr, RXF_WC_SUCCESS);
    g_assert_cmphex(qtest_readq(pair->to->vm->qts, wr.addr), ==, result);
    if (opcode != RXF_WR_ATOMIC_WRITE) {
        g_assert_cmphex(qtest_readq(pair->from->vm->qts, pair->local.addr), ==,
                        before);
    }
}

/* The big transfers are more than one doorbell's worth of work */
static void run_every_operation(RxfNic *from, RxfNic *to)
{
    RxfPair pair = rxf_pmem_pair(from, to);

    rxf_write(&pair, 1, RXF_BUFFER_SIZE, 1);
    rxf_fill(from->vm, pair.local.addr, RXF_BUFFER_SIZE, 0);
    rxf_run(&pair, rxf_wr(&pair, RXF_WR_READ, 1, RXF_BUFFER_SIZE),
            RXF_WC_SUCCESS);
    g_assert_true(rxf_holds(from->vm, pair.local.addr, RXF_BUFFER_SIZE, 1));
    run_send(&pair);
    run_atomic(&pair, RXF_WR_ATOMIC_WRITE, 0, 0x1ffffffff, 0x1ffffffff);
    run_atomic(&pair, RXF_WR_FETCH_ADD, 0, 2, 0x200000001);
    run_atomic(&pair, RXF_WR_COMPARE_SWAP, 1, 5, 0x200000001);
    run_atomic(&pair, RXF_WR_COMPARE_SWAP, 0x200000001, 5, 5);
    g_assert_cmpuint(rxf_run(&pair, rxf_flush_wr(&pair, 0, 4096),
                             RXF_WC_SUCCESS).opcode, ==, RXF_WC_FLUSH);
    g_assert_cmpuint(drv_counter(&from->drv, RXF_CNT_RETRANSMISSIONS), ==, 0);
}

static void test_loopback(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);

    run_every_operation(nic, nic);
}

static void test_hub(void)
{
    g_autoptr(RxfVm) vm = rxf_vm_new();
    RxfNic *a, *b;

    rxf_vm_add_hub(vm, &a, &b);
    rxf_vm_add_pmem(vm);
    rxf_vm_start(vm);
    run_every_operation(a, b);
    run_every_operation(b, a);
}

/* Each end is open in its own QEMU alone, so that a death is an end of file */
static RxfNic *start_on_socket(RxfVm *vm, int fd, const char *props)
{
    RxfNic *nic = rxf_vm_add_socket_nic(vm, fd, props);

    g_assert_no_errno(fcntl(fd, F_SETFD, 0));
    rxf_vm_add_pmem(vm);
    rxf_vm_start(vm);
    close(fd);
    return nic;
}

static RxfPair start_two(RxfVm *a, RxfVm *b)
{
    RxfNic *from, *to;
    int fds[2];

    g_assert_no_errno(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds));
    from = start_on_socket(a, fds[0], "mac=52:54:00:00:00:0a");
    to = start_on_socket(b, fds[1], "mac=52:54:00:00:00:0b");
    return rxf_pair(from, to);
}

static void test_two_machines(void)
{
    g_autoptr(RxfVm) a = rxf_vm_new();
    g_autoptr(RxfVm) b = rxf_vm_new();
    RxfPair pair = start_two(a, b);

    run_every_operation(pair.from, pair.to);
}

typedef enum Fate {
    PEER_PAUSED,                /* its VM, by QMP */
    PEER_FROZEN,                /* its process, so that the socket fills */
    PEER_DEAD,
} Fate;

static void stop_peer(RxfVm *vm, Fate fate)
{
    siginfo_t info;

    if (fate == PEER_PAUSED) {
        qtest_qmp_assert_success(vm->qts, "{'execute': 'stop'}");
    } else if (fate == PEER_FROZEN) {
        g_assert_no_errno(kill(qtest_pid(vm->qts), SIGSTOP));
        g_assert_no_errno(waitid(P_PID, qtest_pid(vm->qts), &info, WSTOPPED));
    } else {
        qtest_kill_qemu(vm->qts);
    }
}

static void thaw(void *vm)
{
    kill(qtest_pid(((RxfVm *)vm)->qts), SIGCONT);
}

static void resume_peer(RxfVm *vm, Fate fate)
{
    if (fate == PEER_PAUSED) {
        qtest_qmp_assert_success(vm->qts, "{'execute': 'cont'}");
    } else {
        thaw(vm);
    }
}

/* Each step of the clock is also a question to the monitor */
static void test_silent_peer(const void *data)
{
    Fate fate = GPOINTER_TO_INT(data);
    g_autoptr(RxfVm) a = rxf_vm_new();
    g_autoptr(RxfVm) b = rxf_vm_new();
    RxfPair pairs[4] = { start_two(a, b) };

    for (int i = 1; i < ARRAY_SIZE(pairs); i++) {
        pairs[i] = rxf_pair(pairs[0].from, pairs[0].to);
    }
    if (fate == PEER_FROZEN) {
        qtest_add_abrt_handler(thaw, b);
    }
    stop_peer(b, fate);
    for (int i = 0; i < 2 * ARRAY_SIZE(pairs); i++) {
        drv_post_send(pairs[i / 2].requester,
                      rxf_wr(&pairs[i / 2], RXF_WR_WRITE, 0, RXF_BUFFER_SIZE));
    }
    rxf_assert_works(pairs[0].from);
    for (int i = 0; i < ARRAY_SIZE(pairs); i++) {
        DrvQp *qp = pairs[i].requester;

        g_assert_cmpuint(rxf_wait_with_time(qp, NANOSECONDS_PER_SECOND).status,
                         ==, RXF_WC_RETRY_EXC_ERR);
        drv_expect(qp->send_cq, RXF_WR_WRITE, RXF_WC_WR_FLUSH_ERR);
    }
    if (fate == PEER_DEAD) {
        return;
    }

    resume_peer(b, fate);
    pairs[0] = rxf_pair(pairs[0].from, pairs[0].to);
    drv_post_send(pairs[0].requester, rxf_wr(&pairs[0], RXF_WR_WRITE, 0, 8));
    g_assert_cmpuint(rxf_wait_with_time(pairs[0].requester, SCALE_MS).status,
                     ==, RXF_WC_SUCCESS);
    if (fate == PEER_FROZEN) {
        qtest_remove_abrt_handler(b);
    }
}

/* The socket fills, as its other end is never read */
static void test_deaf_peer(void)
{
    g_autoptr(RxfVm) vm = rxf_vm_new();
    g_autoptr(RxfWire) wire = rxf_wire_new(vm, "");
    RxfPair pair;

    rxf_vm_start(vm);
    for (int i = 0; i < 8; i++) {
        pair = rxf_wire_pair(wire);
        drv_post_send(pair.requester,
                      rxf_wr(&pair, RXF_WR_WRITE, 0, RXF_BUFFER_SIZE));
    }
    g_assert_cmpuint(rxf_wait_with_time(pair.requester,
                                        NANOSECONDS_PER_SECOND).status,
                     ==, RXF_WC_RETRY_EXC_ERR);
    g_assert_cmpuint(drv_counter(&wire->nic->drv, RXF_CNT_TX_DROPPED), >, 0);
}

static void test_wire(void)
{
    g_autoptr(RxfVm) vm = rxf_vm_new();
    g_autoptr(RxfWire) wire = rxf_wire_new(vm, "");
    RocePacket pkt;
    RxfPair pair;
    DrvWr wr;

    rxf_vm_start(vm);
    pair = rxf_wire_pair(wire);
    wr = rxf_wr(&pair, RXF_WR_WRITE, 16, 0);
    wr.data = "hello";
    wr.length = 5;
    g_assert_true(drv_queue_send(pair.requester, &wr));
    rxf_wire_assert_idle(wire);
    drv_ring_qp(pair.requester);
    pkt = rxf_wire_expect(wire, ROCE_OP_WRITE, 0);
    g_assert_cmphex(pkt.addr, ==, wr.addr);
    g_assert_cmphex(pkt.rkey, ==, wr.rkey);
    g_assert_cmpmem(pkt.payload, pkt.payload_len, "hello", 5);
    rxf_assert_no_completion(pair.requester);
    rxf_wire_ack(wire, pair.requester, 0, ROCE_ACK_NO_CREDITS);
    drv_expect(pair.requester->send_cq, wr.id, RXF_WC_SUCCESS);

    qtest_memwrite(vm->qts, pair.local.addr, "world", 5);
    rxf_wire_send(wire, pair.requester,
                  rxf_request(ROCE_OP_READ, 0, pair.local, 0, 5));
    pkt = rxf_wire_expect(wire, ROCE_OP_READ_RESPONSE, 0);
    g_assert_cmpmem(pkt.payload, pkt.payload_len, "world", 5);
}

/* Each wait is the QP's timeout, or longer to spread over min-timeout-ms */
static void test_timeout(const void *data)
{
    int64_t min_ms = GPOINTER_TO_INT(data), now = 0;
    g_autofree char *props = g_strdup_printf("min-timeout-ms=%" PRId64, min_ms);
    g_autoptr(RxfVm) vm = rxf_vm_new();
    g_autoptr(RxfWire) wire = rxf_wire_new(vm, props);
    RxfPair pair;

    rxf_vm_start(vm);
    pair = rxf_wire_pair(wire);
    drv_post_send(pair.requester, rxf_wr(&pair, RXF_WR_WRITE, 0, 8));
    for (int left = RETRIES; left >= 0; left--) {
        int64_t wait = MAX(TIMEOUT_NS, (min_ms * SCALE_MS >> left) - now);

        rxf_wire_expect(wire, ROCE_OP_WRITE, 0);
        rxf_advance(vm, wait - 1);
        rxf_wire_assert_idle(wire);
        rxf_assert_no_completion(pair.requester);
        rxf_advance(vm, 1);
        now += wait;
    }
    drv_expect(pair.requester->send_cq, RXF_WR_WRITE, RXF_WC_RETRY_EXC_ERR);
    rxf_wire_assert_idle(wire);
}

static void test_rnr_timer(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    RxfPair pair = rxf_pair(nic, nic);

    drv_post_send(pair.requester, rxf_wr(&pair, RXF_WR_SEND, 0, 8));
    drv_post_recv(pair.responder, 1, drv_sge(pair.remote, 0, 8));
    /* A min_rnr_timer of 12 is 640 us */
    rxf_advance(vm, 639 * SCALE_US);
    rxf_assert_no_completion(pair.requester);
    rxf_advance(vm, 200 * SCALE_US);
    drv_expect(pair.requester->send_cq, RXF_WR_SEND, RXF_WC_SUCCESS);
}

static void test_receive_posted_in_error(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    RxfPair pair = rxf_pair(nic, nic);

    g_assert_cmpint(drv_set_state(pair.responder, RXF_QPS_ERR), ==, RXF_OK);
    rxf_advance(vm, NANOSECONDS_PER_SECOND);
    drv_post_recv(pair.responder, 1, drv_sge(pair.remote, 0, 8));
    rxf_advance(vm, 32 * SCALE_MS);
    drv_expect(pair.responder->recv_cq, 1, RXF_WC_WR_FLUSH_ERR);
}

static void test_stopped_vm(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    RxfPair pair = rxf_pair(nic, nic);

    rxf_fill(vm, pair.local.addr, 100, 1);
    qtest_qmp_assert_success(vm->qts, "{'execute': 'stop'}");
    drv_post_send(pair.requester, rxf_wr(&pair, RXF_WR_WRITE, 0, 100));
    rxf_assert_no_completion(pair.requester);
    g_assert_true(rxf_remote_holds(&pair, 0, 100, 0));
    qtest_qmp_assert_success(vm->qts, "{'execute': 'cont'}");
    drv_expect(pair.requester->send_cq, RXF_WR_WRITE, RXF_WC_SUCCESS);
    g_assert_true(rxf_remote_holds(&pair, 0, 100, 1));
}

void rxf_add_rdma_tests(void)
{
    qtest_add_func("rxe-flush/rdma/loopback", test_loopback);
    qtest_add_func("rxe-flush/rdma/hub", test_hub);
    qtest_add_func("rxe-flush/rdma/two-machines", test_two_machines);
    qtest_add_func("rxe-flush/rdma/wire", test_wire);
    qtest_add_func("rxe-flush/rdma/stopped-vm", test_stopped_vm);
    qtest_add_data_func("rxe-flush/peer/paused", GINT_TO_POINTER(PEER_PAUSED),
                        test_silent_peer);
    qtest_add_data_func("rxe-flush/peer/frozen", GINT_TO_POINTER(PEER_FROZEN),
                        test_silent_peer);
    qtest_add_data_func("rxe-flush/peer/dead", GINT_TO_POINTER(PEER_DEAD),
                        test_silent_peer);
    qtest_add_func("rxe-flush/peer/deaf", test_deaf_peer);
    qtest_add_data_func("rxe-flush/timer/exact", GINT_TO_POINTER(0),
                        test_timeout);
    qtest_add_data_func("rxe-flush/timer/patient", GINT_TO_POINTER(4000),
                        test_timeout);
    qtest_add_func("rxe-flush/timer/rnr", test_rnr_timer);
    qtest_add_func("rxe-flush/timer/receive-in-error",
                   test_receive_posted_in_error);
}
