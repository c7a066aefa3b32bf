/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Power failure
 */

#include "qemu/osdep.h"

#include "gate.h"
#include "monitor.h"
#include "pair.h"
#include "tests.h"

#define WORDS 8192

static void assert_power_fail_loses(RxfNic *nic, uint64_t bytes)
{
    g_autoptr(QDict) report = rxf_power_fail(nic);

    g_assert_cmpuint(qdict_get_int(report, "lost-bytes"), ==, bytes);
}

static void resume(RxfVm *vm)
{
    qtest_qmp_assert_success(vm->qts, "{'execute': 'cont'}");
}

static void test_default(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    RxfPair pair = rxf_pmem_pair(nic, nic), ram = rxf_pair(nic, nic);
    QObject *before = rxf_get(nic, "power-fail-report");
    g_autoptr(QDict) report = NULL;

    rxf_assert_json(before, "null");
    qobject_unref(before);
    rxf_write(&pair, 4096, 3000, 1);
    rxf_run(&pair, rxf_flush_wr(&pair, 4096, 3000), RXF_WC_SUCCESS);
    rxf_write(&pair, 4096, 1000, 2);
    rxf_write(&pair, 4096, 1000, 3);
    rxf_write(&pair, MiB, 16, 4);
    rxf_write(&ram, 0, 100, 5);
    g_assert_cmpuint(rxf_counter(nic, "unflushed_bytes"), ==, 1016);

    report = rxf_power_fail(nic);
    rxf_assert_json(QOBJECT(report),
        "{'cause': 'request', 'seed': 0, 'lost-bytes': 1016, 'lost-ranges': 2,"
        " 'ranges': [{'memdev': 'mem0', 'offset': 4096, 'length': 1000,"
        "             'writer': 'qp', 'qp': %u, 'key': %u, 'lacks': 'flush'},"
        "            {'memdev': 'mem0', 'offset': 1048576, 'length': 16,"
        "             'writer': 'qp', 'qp': %u, 'key': %u, 'lacks': 'flush'}]}",
        pair.responder->qpn, pair.remote.key, pair.responder->qpn,
        pair.remote.key);
    g_assert_true(rxf_remote_holds(&pair, 4096, 3000, 1));
    g_assert_true(rxf_remote_holds(&pair, MiB, 16, 0));
    g_assert_true(rxf_remote_holds(&ram, 0, 100, 5));
    g_assert_cmpuint(rxf_counter(nic, "unflushed_bytes"), ==, 0);

    resume(vm);
    g_assert_cmpuint(drv_query_qp(ram.responder).state, ==, RXF_QPS_ERR);
    rxf_assert_works(nic);
}

/* The file keeps the rollback, and a plain exit takes nothing back */
static void test_next_boot(const void *fail)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    RxfPair pair = rxf_pmem_pair(nic, nic);

    rxf_write(&pair, 0, 100, 1);
    rxf_run(&pair, rxf_flush_wr(&pair, 0, 100), RXF_WC_SUCCESS);
    rxf_write(&pair, 0, 100, 2);
    if (fail) {
        assert_power_fail_loses(nic, 100);
    }
    rxf_vm_start(vm);
    g_assert_true(rxf_remote_holds(&pair, 0, 100, fail ? 1 : 2));
}

static void find_survivors(int seed, uint32_t message, bool *survived)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    g_autofree uint64_t *words = g_new(uint64_t, WORDS);
    RxfPair pair = rxf_pmem_pair(nic, nic);
    g_autoptr(QDict) report = NULL;
    int lost = 0;

    qtest_memset(vm->qts, pair.local.addr, 0xff, message);
    for (int end = WORDS * 8; end; end -= message) {
        rxf_run(&pair, rxf_wr(&pair, RXF_WR_WRITE, end - message, message),
                RXF_WC_SUCCESS);
    }
    rxf_set(nic, "power-fail-seed", "%d", seed);
    report = rxf_power_fail(nic);
    qtest_bufread(vm->qts, RXF_PMEM_BASE, words, WORDS * 8);
    for (int i = 0; i < WORDS; i++) {
        g_assert_true(words[i] == 0 || words[i] == UINT64_MAX);
        g_assert_true(words[i] == words[i & -8]);
        survived[i] = words[i];
        lost += !words[i];
    }
    g_assert_cmpint(abs(lost - WORDS / 2), <, WORDS / 8);
    g_assert_cmpint(qdict_get_int(report, "lost-bytes"), ==, 8 * lost);
    g_assert_cmpint(qdict_get_int(report, "seed"), ==, seed);
}

/* The choice does not depend on how the data arrived */
static void test_seeded(void)
{
    bool first[WORDS], again[WORDS], other[WORDS];

    find_survivors(7, WORDS * 8, first);
    find_survivors(7, 1024, again);
    find_survivors(8, WORDS * 8, other);
    g_assert_cmpmem(first, sizeof(first), again, sizeof(again));
    g_assert_cmpint(memcmp(first, other, sizeof(first)), !=, 0);
}

/* @wr is the one at which the power fails */
static void expect_failure_at(const RxfPair *pair, DrvWr wr, const char *cause,
                              int lost)
{
    g_autoptr(QDict) report = NULL;

    drv_post_send(pair->requester, wr);
    qtest_qmp_eventwait(pair->to->vm->qts, "STOP");
    report = rxf_get_dict(pair->to, "power-fail-report");
    g_assert_cmpstr(qdict_get_str(report, "cause"), ==, cause);
    g_assert_cmpint(qdict_get_int(report, "lost-bytes"), ==, lost);
    resume(pair->to->vm);
    drv_expect(pair->requester->send_cq, wr.id, RXF_WC_WR_FLUSH_ERR);
}

static void test_at_write(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    RxfPair pair = rxf_pmem_pair(nic, nic);
    g_autoptr(QDict) points = NULL;
    g_autoptr(QDict) history = NULL;

    rxf_set(nic, "power-fail-at-write", "1");
    rxf_set(nic, "power-fail-at-write", "0");
    rxf_write(&pair, 0, 3000, 1);
    rxf_run(&pair, rxf_flush_wr(&pair, 0, 3000), RXF_WC_SUCCESS);

    /* Neither a write to RAM nor a message's first packets count */
    rxf_set(nic, "power-fail-at-write", "2");
    rxf_assert_works(nic);
    rxf_write(&pair, 4096, 3000, 2);
    expect_failure_at(&pair, rxf_wr(&pair, RXF_WR_WRITE, 8192, 3000), "write",
                      6000);
    g_assert_true(rxf_remote_holds(&pair, 0, 3000, 1));
    g_assert_true(rxf_remote_holds(&pair, 4096, 8192, 0));
    points = rxf_get_dict(nic, "power-fail-points");
    rxf_assert_json(QOBJECT(points), "{'write': 3, 'flush': 1, 'fence': 0}");
    history = rxf_get_dict(nic, "power-fail-history");
    rxf_assert_json(QOBJECT(history),
                    "{'write': [47, 47, 79], 'flush': [47], 'fence': []}");
}

static void test_at_flush(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    RxfPair pair = rxf_pmem_pair(nic, nic);

    rxf_set(nic, "power-fail-at-flush", "2");
    rxf_write(&pair, 0, 104, 1);
    rxf_run(&pair, rxf_flush_wr(&pair, 0, 104), RXF_WC_SUCCESS);
    rxf_write(&pair, 0, 104, 2);
    expect_failure_at(&pair, rxf_flush_wr(&pair, 0, 104), "flush", 104);
    g_assert_true(rxf_remote_holds(&pair, 0, 104, 1));
}

/* A FLUSH that was still syncing has promised nothing */
static void test_during_sync(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("fault-persist-delay=1s", &nic);
    RxfPair pair = rxf_pmem_pair(nic, nic);

    rxf_write(&pair, 0, 104, 1);
    drv_post_send(pair.requester, rxf_flush_wr(&pair, 0, 104));
    assert_power_fail_loses(nic, 104);
    resume(vm);
    drv_expect(pair.requester->send_cq, RXF_WR_FLUSH, RXF_WC_WR_FLUSH_ERR);
}

/* A FLUSH covers neither the rest of its page, nor what arrives meanwhile */
static void test_beside_sync(void)
{
    g_autoptr(RxfVm) vm = rxf_vm_new();
    RxfNic *nic = rxf_vm_add_nic(vm, "");
    RxfPair pair, other;
    RxfGate *gate;

    rxf_vm_add_pmem(vm);
    gate = rxf_vm_start_gated(vm);
    pair = rxf_pmem_pair(nic, nic);
    other = rxf_pmem_pair(nic, nic);
    rxf_write(&pair, 0, 128, 1);
    rxf_write(&pair, 2048, 64, 2);
    drv_post_send(pair.requester, rxf_flush_wr(&pair, 0, 128));
    rxf_gate_expect(gate, 0, 128);
    rxf_write(&other, 0, 64, 3);
    rxf_gate_free(gate);
    drv_expect(pair.requester->send_cq, RXF_WR_FLUSH, RXF_WC_SUCCESS);

    assert_power_fail_loses(nic, 128);
    g_assert_true(rxf_remote_holds(&pair, 0, 128, 1));
    g_assert_true(rxf_remote_holds(&pair, 2048, 64, 0));
}

typedef struct Platform {
    const char *props;
    bool read_persists;
    bool write_persists;
} Platform;

static void test_platform(const void *data)
{
    const Platform *platform = data;
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple(platform->props, &nic);
    RxfPair pair = rxf_pmem_pair(nic, nic);

    rxf_write(&pair, 0, 64, 1);
    rxf_run(&pair, rxf_wr(&pair, RXF_WR_READ, 0, 8), RXF_WC_SUCCESS);
    rxf_write(&pair, 4096, 64, 1);
    assert_power_fail_loses(nic, 64 * (!platform->read_persists +
                                       !platform->write_persists));
    g_assert_true(rxf_remote_holds(&pair, 0, 64, platform->read_persists));
    g_assert_true(rxf_remote_holds(&pair, 4096, 64, platform->write_persists));
}

static void test_two_nics(void)
{
    g_autoptr(RxfVm) vm = rxf_vm_new();
    RxfPair to_a, to_b;
    RxfNic *a, *b;

    rxf_vm_add_hub(vm, &a, &b);
    rxf_vm_add_pmem(vm);
    rxf_vm_start(vm);
    to_a = rxf_pmem_pair(b, a);
    to_b = rxf_pmem_pair(a, b);
    rxf_write(&to_b, 0, 64, 1);
    rxf_run(&to_a, rxf_flush_wr(&to_a, 0, 64), RXF_WC_SUCCESS);
    rxf_write(&to_a, 0, 64, 2);
    rxf_write(&to_b, 0, 64, 3);
    rxf_write(&to_b, 64, 64, 4);
    g_assert_cmpuint(rxf_counter(a, "unflushed_bytes"), ==, 128);

    assert_power_fail_loses(a, 128);
    g_assert_true(rxf_remote_holds(&to_a, 0, 64, 1));
    g_assert_true(rxf_remote_holds(&to_a, 64, 64, 0));
    g_assert_cmpuint(drv_query_qp(to_b.responder).state, ==, RXF_QPS_ERR);
}

static void test_outlives_driver(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    RxfPair pair = rxf_pmem_pair(nic, nic);

    rxf_write(&pair, 0, 64, 1);
    rxf_write_reg(nic, RXF_REG_RESET, 1);
    rxf_nic_start_driver(nic);
    g_assert_true(rxf_remote_holds(&pair, 0, 64, 1));
    assert_power_fail_loses(nic, 64);
    g_assert_true(rxf_remote_holds(&pair, 0, 64, 0));
}

/* What can be read after a reset is not in a cache */
static void test_reset_persists(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    RxfPair pair = rxf_pmem_pair(nic, nic);

    rxf_write(&pair, 0, 64, 1);
    qtest_system_reset(vm->qts);
    assert_power_fail_loses(nic, 0);
    g_assert_true(rxf_remote_holds(&pair, 0, 64, 1));
}

/* The test's own writes are DMA, as any other device's are */
static void test_other_devices(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    RxfPair pair = rxf_pmem_pair(nic, nic);
    g_autoptr(QDict) report = NULL;

    rxf_set(nic, "power-fail-spare", "4096");
    qtest_memset(vm->qts, RXF_PMEM_BASE, 0xff, 3 * 4096);
    rxf_run(&pair, rxf_flush_wr(&pair, 8192, 4096), RXF_WC_SUCCESS);
    report = rxf_power_fail(nic);
    rxf_assert_json(qdict_get(report, "ranges"),
                    "[{'memdev': 'mem0', 'offset': 4096, 'length': 4096,"
                    "  'writer': 'device', 'lacks': 'write-back'}]");
    for (int page = 0; page < 3; page++) {
        g_assert_cmphex(qtest_readb(vm->qts, RXF_PMEM_BASE + page * 4096), ==,
                        page == 1 ? 0 : 0xff);
    }
}

static void test_refused(void)
{
    static const char *const settings[][2] = {
        { "power-fail", "true" }, { "power-fail-seed", "1" },
        { "power-fail-at-write", "1" }, { "power-fail-at-flush", "1" },
        { "power-fail-at-fence", "1" },
    };
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    RxfPair pair = rxf_pmem_pair(nic, nic);

    rxf_write(&pair, 0, 64, 1);
    for (int i = 0; i < ARRAY_SIZE(settings); i++) {
        rxf_assert_set_fails(nic, settings[i][0], settings[i][1],
                             "build it with the patch");
    }
    rxf_run(&pair, rxf_flush_wr(&pair, 0, 64), RXF_WC_SUCCESS);
    g_assert_true(rxf_remote_holds(&pair, 0, 64, 1));
}

void rxf_add_power_tests(void)
{
    static const Platform strict = { "platform=strict", false, false };
    static const Platform ddio_off = { "platform=ddio-off", true, false };
    static const Platform eadr = { "platform=eadr", true, true };

    /* Where no store can be lost, none has to be seen */
    qtest_add_data_func("rxe-flush/power/platform/eadr", &eadr, test_platform);
    if (!RXF_TRACKS_PMEM) {
        qtest_add_func("rxe-flush/power/refused", test_refused);
        return;
    }
    qtest_add_func("rxe-flush/power/default", test_default);
    qtest_add_func("rxe-flush/power/seeded", test_seeded);
    qtest_add_func("rxe-flush/power/at-write", test_at_write);
    qtest_add_func("rxe-flush/power/at-flush", test_at_flush);
    qtest_add_func("rxe-flush/power/during-sync", test_during_sync);
    qtest_add_func("rxe-flush/power/beside-sync", test_beside_sync);
    qtest_add_func("rxe-flush/power/two-nics", test_two_nics);
    qtest_add_func("rxe-flush/power/outlives-driver", test_outlives_driver);
    qtest_add_func("rxe-flush/power/reset-persists", test_reset_persists);
    qtest_add_func("rxe-flush/power/other-devices", test_other_devices);
    qtest_add_data_func("rxe-flush/power/next-boot/after-failure",
                        GINT_TO_POINTER(true), test_next_boot);
    qtest_add_data_func("rxe-flush/power/next-boot/after-exit",
                        GINT_TO_POINTER(false), test_next_boot);
    qtest_add_data_func("rxe-flush/power/platform/strict", &strict,
                        test_platform);
    qtest_add_data_func("rxe-flush/power/platform/ddio-off", &ddio_off,
                        test_platform);
}
