/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Counters, the QP listing, the log and captures
 */

#include "qemu/osdep.h"

#include "monitor.h"
#include "tests.h"
#include "wire.h"

/* Ethernet, IPv4, UDP, BTH and ICRC */
#define FRAMING (14 + 20 + 8 + 12 + 4)
#define RETH    16
#define AETH    4

#define COUNTER(id, text) { .index = RXF_CNT_##id, .name = #text },

static void test_counters(void)
{
    static const struct {
        enum rxf_counter index;
        const char *name;
    } all[] = { RXF_COUNTERS(COUNTER) };
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    RxfPair pair = rxf_pmem_pair(nic, nic);
    DrvWr global = rxf_flush_wr(&pair, 0, 8);
    g_autoptr(QDict) counters = NULL;

    rxf_write(&pair, 0, 2048, 1);
    g_assert_cmpuint(rxf_counter(nic, "tx_packets"), ==, 3);
    g_assert_cmpuint(rxf_counter(nic, "rx_packets"), ==, 3);
    g_assert_cmpuint(rxf_counter(nic, "tx_bytes"), ==,
                     2048 + 3 * FRAMING + RETH + AETH);
    global.placement = RXF_FLUSH_GLOBAL;
    rxf_run(&pair, global, RXF_WC_SUCCESS);
    rxf_run(&pair, global, RXF_WC_SUCCESS);
    rxf_run(&pair, rxf_flush_wr(&pair, 0, 512), RXF_WC_SUCCESS);
    rxf_run(&pair, rxf_wr(&pair, RXF_WR_ATOMIC_WRITE, 0, 8), RXF_WC_SUCCESS);
    rxf_run(&pair, rxf_wr(&pair, RXF_WR_READ, RXF_PMEM_SIZE, 8),
            RXF_WC_REM_ACCESS_ERR);

    counters = rxf_get_dict(nic, "counters");
    g_assert_cmpint(qdict_get_int(counters, "global_flushes"), ==, 2);
    g_assert_cmpint(qdict_get_int(counters, "persistent_flushes"), ==, 1);
    g_assert_cmpint(qdict_get_int(counters, "atomic_writes"), ==, 1);
    g_assert_cmpint(qdict_get_int(counters, "unflushed_bytes"), ==,
                    RXF_TRACKS_PMEM ? 1536 + 8 : 0);
    g_assert_cmpint(qdict_get_int(counters, "tx_nak_access"), ==, 1);
    g_assert_cmpint(qdict_get_int(counters, "rx_nak_access"), ==, 1);
    g_assert_cmpint(qdict_get_int(counters, "qps"), ==, 2);
    g_assert_cmpint(qdict_get_int(counters, "mrs"), ==, 2);
    /* The guest sees the same */
    g_assert_cmpuint(qdict_size(counters), ==, RXF_NUM_COUNTERS - 1);
    g_assert_cmpuint(drv_counter(&nic->drv, RXF_CNT_RESERVED), ==, 0);
    for (int i = 0; i < ARRAY_SIZE(all); i++) {
        g_assert_cmpuint(drv_counter(&nic->drv, all[i].index), ==,
                         qdict_get_int(counters, all[i].name));
    }
}

static void test_qps(void)
{
    g_autoptr(RxfVm) vm = rxf_vm_new();
    g_autoptr(RxfWire) wire = rxf_wire_new(vm, "");
    RxfPair pair;
    QObject *qps;
    DrvQp *qp;

    rxf_vm_start(vm);
    pair = rxf_wire_pair(wire);
    qp = pair.requester;
    for (int i = 0; i < 3; i++) {
        drv_post_send(qp, rxf_wr(&pair, RXF_WR_WRITE, 0, 2048));
    }
    rxf_wire_ack(wire, qp, 1, ROCE_ACK_NO_CREDITS);
    rxf_wire_send(wire, qp, rxf_request(ROCE_OP_WRITE, 0, pair.local, 0, 8));
    qps = rxf_get(wire->nic, "qps");
    rxf_assert_json(qps, "[{'qp': %u, 'type': 'RC', 'state': 'RTS', "
                    "'dest-qp': %u, 'in-flight': 2, 'send-psn': 6, "
                    "'unacked-psn': 2, 'expected-psn': 1, 'timeout': 14, "
                    "'rnr-wait': false}]", qp->qpn, RXF_PEER_QPN);
    qobject_unref(qps);
}

/* One line says which key, which range or which right */
static void test_reasons(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    RxfPair pair = rxf_pair(nic, nic);
    g_autofree char *reason = g_strdup_printf(
        "incoming FLUSH refused: key 0x%x lacks the FLUSH_PERSISTENT right",
        pair.remote.key);
    g_autoptr(QList) qps = NULL;
    QDict *responder;
    DrvWr wr;

    rxf_run(&pair, rxf_flush_wr(&pair, 0, 8), RXF_WC_REM_ACCESS_ERR);
    rxf_assert_logged(vm, "nic0: QP 0x%x: %s", pair.responder->qpn, reason);
    qps = qobject_to(QList, rxf_get(nic, "qps"));
    responder = qobject_to(QDict, qlist_next(qlist_first(qps))->value);
    g_assert_cmpstr(qdict_get_str(responder, "state"), ==, "ERR");
    g_assert_cmpstr(qdict_get_str(responder, "last-error"), ==, reason);

    pair = rxf_pair(nic, nic);
    wr = rxf_wr(&pair, RXF_WR_WRITE, RXF_BUFFER_SIZE - 7, 8);
    rxf_run(&pair, wr, RXF_WC_REM_ACCESS_ERR);
    rxf_assert_logged(vm, "*WRITE refused: 8 bytes at 0x%" PRIx64 " are "
                      "outside key 0x%x*", wr.addr, wr.rkey);

    pair = rxf_pair(nic, nic);
    pair.local.key ^= 1;
    rxf_run(&pair, rxf_wr(&pair, RXF_WR_SEND, 0, 8), RXF_WC_LOC_PROT_ERR);
    rxf_assert_logged(vm, "*SEND (wr_id 2) failed with LOC_PROT_ERR: key 0x%x "
                      "does not exist", pair.local.key);

    drv_command_on(&nic->drv, RXF_CMD_DESTROY_CQ,
                   pair.requester->send_cq->handle);
    rxf_assert_logged(vm, "nic0: DESTROY_CQ failed: 0x%x is still in use",
                      pair.requester->send_cq->handle);
}

static void test_mirror_loopback(void)
{
    g_autoptr(RxfVm) vm = rxf_vm_new();
    g_autoptr(RxfWire) plain = rxf_wire_new(vm, "");
    g_autoptr(RxfWire) mirror = rxf_wire_new(vm, "mirror-loopback=on");
    RxfPair pair;

    rxf_vm_start(vm);
    rxf_assert_works(plain->nic);
    rxf_wire_assert_idle(plain);
    pair = rxf_pair(mirror->nic, mirror->nic);
    rxf_write(&pair, 0, 8, 1);
    g_assert_cmpuint(rxf_wire_receive_frame(mirror), ==, FRAMING + RETH + 8);
    g_assert_cmpuint(rxf_wire_receive_frame(mirror), ==, FRAMING + AETH);
}

static void *read_slowly(void *fd)
{
    char bytes[16];

    while (read(GPOINTER_TO_INT(fd), bytes, sizeof(bytes)) > 0) {
        g_thread_yield();
    }
    return NULL;
}

/* While its reader lags, the filter runs bottom halves from within a send */
static void test_slow_filter(void)
{
    enum { WRITES = 4 };
    RxfVm *vm = rxf_vm_new();
    RxfNic *nic = rxf_vm_add_nic(vm, "netdev=net");
    Drv peer = { .mac = { 2 }, .gid = { [10] = 0xff, 0xff, 192, 0, 2, 1 } };
    RxfPair pair = { 0 };
    int fds[2], least = 1;
    GThread *reader;
    DrvQp *qp;

    g_assert_no_errno(socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
    g_assert_no_errno(setsockopt(fds[1], SOL_SOCKET, SO_SNDBUF, &least,
                                 sizeof(least)));
    rxf_vm_add_args(vm, "-netdev hubport,id=net,hubid=0 "
                    "-netdev hubport,id=sink,hubid=0 "
                    "-chardev socket,id=copy,fd=%d -object filter-mirror,"
                    "id=mirror,netdev=net,outdev=copy", fds[1]);
    rxf_vm_start(vm);
    close(fds[1]);
    reader = g_thread_new("reader", read_slowly, GINT_TO_POINTER(fds[0]));

    pair.local = rxf_reg_ram(nic, RXF_BUFFER_SIZE);
    qp = drv_create_qp(&nic->drv, (DrvQpInit) { .type = RXF_QPT_UC,
                                                .signal_all = true });
    drv_bring_up(qp, drv_default_attr(drv_av(&nic->drv, &peer), RXF_PEER_QPN));
    for (int i = 0; i < WRITES; i++) {
        DrvWr wr = rxf_wr(&pair, RXF_WR_WRITE, 0, RXF_BUFFER_SIZE);

        g_assert_true(drv_queue_send(qp, &wr));
    }
    /* The second finds a bottom half waiting to go on with the first */
    drv_ring_qp(qp);
    drv_ring_qp(qp);
    for (int i = 0; i < WRITES; i++) {
        drv_expect(qp->send_cq, RXF_WR_WRITE, RXF_WC_SUCCESS);
    }
    rxf_vm_free(vm);
    g_thread_join(reader);
    close(fds[0]);
}

/* QEMU makes and drops a device that is never realized, to list these */
static void test_introspection(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    g_autofree char *help = qtest_hmp(vm->qts, "device_add rxe-flush-pci,help");
    g_autofree char *early = qtest_hmp(vm->qts,
                                       "device_add rxe-flush-pci,power-fail=on");

    g_assert_nonnull(strstr(help, "fault-drop"));
    g_assert_nonnull(strstr(early, "use qom-set"));
    rxf_assert_works(nic);
}

void rxf_add_monitor_tests(void)
{
    qtest_add_func("rxe-flush/monitor/counters", test_counters);
    qtest_add_func("rxe-flush/monitor/qps", test_qps);
    qtest_add_func("rxe-flush/monitor/reasons", test_reasons);
    qtest_add_func("rxe-flush/monitor/mirror-loopback", test_mirror_loopback);
    qtest_add_func("rxe-flush/monitor/slow-filter", test_slow_filter);
    qtest_add_func("rxe-flush/monitor/introspection", test_introspection);
}
