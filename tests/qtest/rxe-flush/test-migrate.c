/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Migration
 */

#include "qemu/osdep.h"

#include "gate.h"
#include "monitor.h"
#include "tests.h"
#include "wire.h"

#define MAC "mac=52:54:00:ab:cd:ef"
/* In the stream, from the MAC address to the end of the registers */
#define REGISTERS (6 + 4 + 4 + RXF_NUM_PORT_RINGS * 12 + 1 + 4)

/* The NVDIMM's contents must travel too, so its file is left behind */
static void migrate(RxfVm *vm)
{
    g_autofree char *pmem = rxf_vm_path(vm, "pmem");

    rxf_vm_save(vm);
    unlink(pmem);
    g_assert_true(rxf_vm_load(vm));
}

static void test_in_flight(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    RxfPair pair = rxf_pmem_pair(nic, nic);
    DrvQueue *cq = pair.requester->send_cq;

    rxf_write_reg(nic, RXF_REG_MTU, 4200);
    rxf_fill(vm, pair.local.addr, RXF_BUFFER_SIZE, 1);
    drv_arm_cq(cq, false);
    drv_post_send(pair.requester, rxf_wr(&pair, RXF_WR_SEND, 0, 8));
    drv_post_send(pair.requester,
                  rxf_wr(&pair, RXF_WR_WRITE, MiB, RXF_BUFFER_SIZE));
    drv_post_send(pair.requester, rxf_flush_wr(&pair, MiB, RXF_BUFFER_SIZE));
    migrate(vm);
    migrate(vm);

    g_assert_cmpuint(rxf_read_reg(nic, RXF_REG_MTU), ==, 4200);
    rxf_assert_no_completion(pair.requester);
    drv_post_recv(pair.responder, 1, drv_sge(pair.remote, 0, 8));
    g_assert_cmpuint(rxf_wait_with_time(pair.requester, SCALE_MS).status, ==,
                     RXF_WC_SUCCESS);
    drv_expect(cq, RXF_WR_WRITE, RXF_WC_SUCCESS);
    drv_expect(cq, RXF_WR_FLUSH, RXF_WC_SUCCESS);
    g_assert_true(rxf_remote_holds(&pair, MiB, RXF_BUFFER_SIZE, 1));
    RXF_WAIT_FOR(rxf_take_interrupt(nic, RXF_VECTOR_COMPLETION));
    rxf_expect_event(nic, RXF_EVENT_COMPLETION, cq->handle);
    rxf_assert_works(nic);
}

/* The peer stays put: half a message in, and a request out */
static void test_wire(void)
{
    g_autoptr(RxfVm) vm = rxf_vm_new();
    g_autoptr(RxfWire) wire = rxf_wire_new(vm, "");
    RocePacket add, write;
    uint8_t data[1024];
    RxfPair pair;
    DrvQp *qp;

    rxf_vm_start(vm);
    pair = rxf_wire_pair(wire);
    qp = pair.requester;
    add = rxf_request(ROCE_OP_FETCH_ADD, 0, pair.local, 0, 0);
    add.swap_add = 1;
    qtest_writeq(vm->qts, pair.local.addr, 41);
    rxf_wire_send(wire, qp, add);
    rxf_wire_expect(wire, ROCE_OP_ATOMIC_ACK, 0);
    write = rxf_request(ROCE_OP_WRITE, 1, pair.local, 4096, 2 * sizeof(data));
    write.flags = ROCE_FIRST;
    write.payload = memset(data, 0xff, sizeof(data));
    write.payload_len = sizeof(data);
    rxf_wire_send(wire, qp, write);
    rxf_wire_expect(wire, ROCE_OP_ACK, 1);
    drv_post_send(qp, rxf_wr(&pair, RXF_WR_WRITE, 0, 8));
    rxf_wire_expect(wire, ROCE_OP_WRITE, 0);
    migrate(vm);

    rxf_wire_expect(wire, ROCE_OP_WRITE, 0);
    rxf_wire_ack(wire, qp, 0, ROCE_ACK_NO_CREDITS);
    drv_expect(qp->send_cq, RXF_WR_WRITE, RXF_WC_SUCCESS);

    rxf_wire_send(wire, qp, add);
    g_assert_cmpuint(rxf_wire_expect(wire, ROCE_OP_ATOMIC_ACK, 0).original, ==,
                     41);
    g_assert_cmpuint(qtest_readq(vm->qts, pair.local.addr), ==, 42);
    write.flags = ROCE_LAST;
    write.psn = 2;
    rxf_wire_send(wire, qp, write);
    g_assert_cmphex(rxf_wire_expect(wire, ROCE_OP_ACK, 2).syndrome, ==,
                    ROCE_ACK_NO_CREDITS);
    g_assert_cmphex(qtest_readb(vm->qts, write.addr + 2047), ==, 0xff);
}

/* The sync stays behind, and the one that loading makes stands in for it */
static void test_during_sync(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("fault-persist-delay=1s", &nic);
    RxfPair pair = rxf_pmem_pair(nic, nic);

    rxf_write(&pair, 0, 64, 1);
    drv_post_send(pair.requester, rxf_flush_wr(&pair, 0, 64));
    drv_post_send(pair.requester, rxf_wr(&pair, RXF_WR_WRITE, 4096, 32));
    migrate(vm);
    drv_expect(pair.requester->send_cq, RXF_WR_FLUSH, RXF_WC_SUCCESS);
    drv_expect(pair.requester->send_cq, RXF_WR_WRITE, RXF_WC_SUCCESS);
    rxf_assert_unflushed(nic, 32);
}

/* Returns the report, with what the NVDIMM then holds in @contents */
static QDict *write_and_fail(bool migrating, int seed, void *contents)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    RxfPair pair = rxf_pmem_pair(nic, nic);
    QDict *report;

    rxf_write(&pair, 0, 3000, 1);
    rxf_run(&pair, rxf_flush_wr(&pair, 0, 2048), RXF_WC_SUCCESS);
    rxf_write(&pair, 1001, 500, 2);
    if (migrating) {
        migrate(vm);
    }
    rxf_set(nic, "power-fail-seed", "%d", seed);
    report = rxf_power_fail(nic);
    qtest_bufread(vm->qts, RXF_PMEM_BASE, contents, DRV_PAGE_SIZE);
    return report;
}

static void test_unflushed(const void *seed)
{
    uint8_t stayed[DRV_PAGE_SIZE], moved[DRV_PAGE_SIZE];
    g_autoptr(QDict) a = write_and_fail(false, GPOINTER_TO_INT(seed), stayed);
    g_autoptr(QDict) b = write_and_fail(true, GPOINTER_TO_INT(seed), moved);

    g_assert_cmpint(qdict_get_int(a, "lost-bytes"), >, 0);
    g_assert_true(qobject_is_equal(QOBJECT(a), QOBJECT(b)));
    g_assert_cmpmem(stayed, sizeof(stayed), moved, sizeof(moved));
}

/* What was durable at the source must be so before the VM runs again */
static void test_destination_syncs(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    g_autofree char *uri = g_strdup_printf("file:%s/stream", vm->dir);
    g_autoptr(RxfGate) gate = NULL;

    rxf_vm_save(vm);
    rxf_vm_add_args(vm, "-incoming defer");
    gate = rxf_vm_start_gated(vm);
    qtest_qmp_send(vm->qts, "{'execute': 'migrate-incoming', "
                   "'arguments': {'uri': %s}}", uri);
    rxf_gate_expect(gate, 0, RXF_PMEM_SIZE);
    rxf_gate_release(gate, 0);
    qobject_unref(qtest_qmp_receive(vm->qts));
    qtest_qmp_eventwait(vm->qts, "RESUME");
}

typedef struct Stream {
    RxfVm *vm;
    RxfNic *nic;
    char *path;
    char *bytes;
    size_t len;
    size_t section, mac, engine, end;   /* offsets */
} Stream;

static size_t find(const Stream *s, size_t from, const void *what, size_t len)
{
    char *found = memmem(s->bytes + from, s->len - from, what, len);

    g_assert_nonnull(found);
    return found - s->bytes;
}

static void save_stream(Stream *s, const void *unused)
{
    static const char name[] = "/rxe-flush-pci";
    uint8_t footer[5] = { 0x7e };
    RxfPair pair;

    s->vm = rxf_vm_start_simple(MAC, &s->nic);
    pair = rxf_pmem_pair(s->nic, s->nic);
    rxf_write(&pair, 0, 8, 1);
    drv_post_send(pair.requester, rxf_wr(&pair, RXF_WR_SEND, 0, 8));
    rxf_vm_save(s->vm);
    s->path = rxf_vm_path(s->vm, "stream");
    g_assert_true(g_file_get_contents(s->path, &s->bytes, &s->len, NULL));

    /* The id and the name's length precede the name, and the id recurs last */
    s->section = find(s, 0, name, strlen(name)) + strlen(name);
    memcpy(footer + 1, s->bytes + s->section - strlen(name) -
           strlen("0000:00:04.0") - 5, 4);
    s->mac = find(s, s->section, s->nic->drv.mac, ROCE_MAC_LEN);
    s->engine = s->mac + REGISTERS;
    s->end = find(s, s->engine, footer, sizeof(footer));
}

static void free_stream(Stream *s, const void *unused)
{
    rxf_vm_free(s->vm);
    g_free(s->path);
    g_free(s->bytes);
}

static bool loads(Stream *s, size_t len, size_t offset, uint8_t flip)
{
    s->bytes[offset] ^= flip;
    unlink(s->path);
    g_assert_true(g_file_set_contents(s->path, s->bytes, len, NULL));
    s->bytes[offset] ^= flip;
    return rxf_vm_load(s->vm);
}

static void test_damaged(Stream *s, const void *unused)
{
    /* Later versions of the section and the NIC; an MTU that is too large */
    g_assert_false(loads(s, s->len, s->section + 7, 0x40));
    g_assert_false(loads(s, s->len, s->mac - 4, 0x40));
    g_assert_false(loads(s, s->len, s->mac + ROCE_MAC_LEN + 1, 1));
    g_assert_false(loads(s, s->len, s->engine, 0x40));
    for (int part = 0; part < 4; part++) {
        g_assert_false(loads(s, s->end - 1 - (s->end - s->engine) * part / 4, 0,
                             0));
    }
    g_assert_true(loads(s, s->len, 0, 0));
    rxf_assert_works(s->nic);
}

/* Some of these streams are still valid. A reset recovers from any. */
static void test_flipped_bits(Stream *s, const void *unused)
{
    static const int seed = 1;
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    int refused = 0;

    g_test_message("seed %d", seed);
    for (int i = 0; i < 12; i++) {
        /* The objects come first, and page lists make up most of the rest */
        if (!loads(s, s->len, s->engine + g_rand_int_range(random, 0, 1024),
                   1 << g_rand_int_range(random, 0, 8))) {
            refused++;
            continue;
        }
        rxf_advance(s->vm, 10 * SCALE_MS);
        rxf_write_reg(s->nic, RXF_REG_RESET, 1);
        rxf_nic_start_driver(s->nic);
        rxf_assert_empty(s->nic);
    }
    g_assert_cmpint(refused, >, 0);
}

static void test_flush_differs(Stream *s, const void *unused)
{
    rxf_vm_add_args(s->vm, "-global rxe-flush-pci.flush=off");
    g_assert_false(rxf_vm_load(s->vm));
}

void rxf_add_migrate_tests(void)
{
    qtest_add_func("rxe-flush/migrate/in-flight", test_in_flight);
    qtest_add_func("rxe-flush/migrate/wire", test_wire);
    qtest_add_func("rxe-flush/migrate/during-sync", test_during_sync);
    qtest_add_func("rxe-flush/migrate/syncs", test_destination_syncs);
    if (RXF_TRACKS_PMEM) {
        qtest_add_data_func("rxe-flush/migrate/unflushed/all",
                            GINT_TO_POINTER(0), test_unflushed);
        qtest_add_data_func("rxe-flush/migrate/unflushed/seeded",
                            GINT_TO_POINTER(7), test_unflushed);
    }
    qtest_add("rxe-flush/migrate/damaged", Stream, NULL, save_stream,
              test_damaged, free_stream);
    qtest_add("rxe-flush/migrate/flipped-bits", Stream, NULL, save_stream,
              test_flipped_bits, free_stream);
    qtest_add("rxe-flush/migrate/flush-differs", Stream, NULL, save_stream,
              test_flush_differs, free_stream);
}
