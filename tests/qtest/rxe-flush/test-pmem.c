/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * FLUSH to an NVDIMM, down to the msync() call
 *
 * The page cache outlives QEMU, so the file's contents prove nothing about
 * durability. These tests watch the call itself.
 */

#include "qemu/osdep.h"

#include "gate.h"
#include "monitor.h"
#include "msync-shim.h"
#include "tests.h"
#include "wire.h"

#define OFFSET (5 * MiB + 4000)

typedef struct Fixture {
    RxfVm *vm;
    RxfWire *wire;
    RxfGate *gate;
    RxfNic *nic;
    RxfPair pair;               /* in loopback */
    DrvQueue *cq;
} Fixture;

static void set_up(Fixture *f, const void *unused)
{
    f->vm = rxf_vm_new();
    f->wire = rxf_wire_new(f->vm, "");
    f->nic = f->wire->nic;
    rxf_vm_add_pmem(f->vm);
    f->gate = rxf_vm_start_gated(f->vm);
    f->pair = rxf_pmem_pair(f->nic, f->nic);
    f->cq = f->pair.requester->send_cq;
}

static void tear_down(Fixture *f, const void *unused)
{
    rxf_gate_free(f->gate);
    rxf_vm_free(f->vm);
    rxf_wire_free(f->wire);
}

/* Leaves a FLUSH waiting at the gate, with a fenced WRITE to offset 0 */
static void hold_flush(Fixture *f)
{
    DrvWr write = rxf_wr(&f->pair, RXF_WR_WRITE, 0, 200);

    write.flags |= RXF_SEND_FENCE;
    rxf_write(&f->pair, OFFSET, 200, 1);
    drv_post_send(f->pair.requester, rxf_flush_wr(&f->pair, OFFSET, 200));
    drv_post_send(f->pair.requester, write);
    rxf_assert_no_completion(f->pair.requester);
    rxf_gate_expect(f->gate, OFFSET, 200);
}

static int try_persistent(RxfNic *nic, uint64_t addr, uint64_t len)
{
    DrvMr mr;

    return drv_try_reg_mr(&nic->drv, 0, addr, len,
                          DRV_ACCESS_RW | DRV_ACCESS_FLUSH, &mr);
}

static void test_sync_before_response(Fixture *f, const void *unused)
{
    DrvQp *qp = rxf_wire_pair(f->wire).requester;
    RocePacket flush = rxf_request(ROCE_OP_FLUSH, 0, f->pair.remote, OFFSET,
                                   200);
    RocePacket write = rxf_request(ROCE_OP_WRITE, 1, f->pair.remote, 0, 8);

    write.payload = (const uint8_t *)"AAAAAAAA";
    rxf_wire_send(f->wire, qp, flush);
    rxf_wire_assert_idle(f->wire);
    rxf_gate_expect(f->gate, OFFSET, 200);

    /* A WRITE goes ahead, but neither it nor a retry gets an answer */
    rxf_wire_send(f->wire, qp, write);
    rxf_wire_send(f->wire, qp, flush);
    rxf_advance(f->vm, NANOSECONDS_PER_SECOND);
    rxf_wire_assert_idle(f->wire);
    g_assert_cmphex(qtest_readb(f->vm->qts, RXF_PMEM_BASE), ==, 'A');
    /* The monitor and other QPs go on */
    qtest_qmp_assert_success(f->vm->qts, "{'execute': 'stop'}");
    qtest_qmp_assert_success(f->vm->qts, "{'execute': 'cont'}");
    rxf_assert_works(f->nic);

    rxf_gate_release(f->gate, 0);
    g_assert_cmphex(rxf_wire_expect(f->wire, ROCE_OP_READ_RESPONSE, 0).syndrome,
                    ==, ROCE_ACK_NO_CREDITS);
    g_assert_false(rxf_gate_has_call(f->gate));
}

static void test_sync_fails(Fixture *f, const void *unused)
{
    RxfPair other = rxf_pmem_pair(f->nic, f->nic);
    RxfPair later = rxf_pmem_pair(f->nic, f->nic);

    hold_flush(f);
    drv_post_send(other.requester, rxf_flush_wr(&other, OFFSET, 200));
    rxf_gate_release(f->gate, EIO);
    drv_expect(f->cq, RXF_WR_FLUSH, RXF_WC_REM_OP_ERR);
    drv_expect(f->cq, RXF_WR_WRITE, RXF_WC_WR_FLUSH_ERR);
    g_assert_true(rxf_remote_holds(&f->pair, 0, 200, 0));
    rxf_expect_event(f->nic, RXF_EVENT_QP_FATAL, f->pair.responder->qpn);
    rxf_assert_logged(f->vm, "*FLUSH refused*could not sync*");

    /* The kernel would now report success for pages that it never wrote */
    drv_expect(other.requester->send_cq, RXF_WR_FLUSH, RXF_WC_REM_OP_ERR);
    rxf_run(&later, rxf_flush_wr(&later, OFFSET, 200), RXF_WC_REM_OP_ERR);
    g_assert_cmpint(try_persistent(f->nic, RXF_PMEM_BASE, 4096), ==,
                    RXF_ERR_NOT_PERSISTENT);
    rxf_assert_works(f->nic);
}

/* A sync that is under way may have missed what was written since it began */
static void test_no_stale_sync(Fixture *f, const void *unused)
{
    RxfPair other = rxf_pmem_pair(f->nic, f->nic);

    hold_flush(f);
    rxf_write(&other, OFFSET, 200, 2);
    drv_post_send(other.requester, rxf_flush_wr(&other, OFFSET, 200));
    rxf_gate_release(f->gate, 0);
    drv_expect(f->cq, RXF_WR_FLUSH, RXF_WC_SUCCESS);
    drv_expect(f->cq, RXF_WR_WRITE, RXF_WC_SUCCESS);

    rxf_gate_expect(f->gate, OFFSET, 200);
    rxf_assert_no_completion(other.requester);
    rxf_gate_release(f->gate, 0);
    drv_expect(other.requester->send_cq, RXF_WR_FLUSH, RXF_WC_SUCCESS);
}

static void test_whole_region(Fixture *f, const void *unused)
{
    DrvWr wr;

    f->pair.remote = drv_reg_mr(&f->nic->drv, 0, RXF_PMEM_BASE + OFFSET, MiB,
                                DRV_ACCESS_RW | DRV_ACCESS_FLUSH);
    wr = rxf_flush_wr(&f->pair, 0, 1);
    wr.level = RXF_FLUSH_WHOLE_MR;
    drv_post_send(f->pair.requester, wr);
    rxf_gate_expect(f->gate, OFFSET, MiB);
    rxf_gate_release(f->gate, 0);
    drv_expect(f->cq, wr.id, RXF_WC_SUCCESS);
}

static void test_global(Fixture *f, const void *unused)
{
    RxfPair ram = rxf_pair(f->nic, f->nic);
    DrvWr wr = rxf_flush_wr(&ram, 0, 200);

    wr.placement = RXF_FLUSH_GLOBAL;
    rxf_run(&ram, wr, RXF_WC_SUCCESS);
    rxf_run(&ram, rxf_flush_wr(&ram, 0, 200), RXF_WC_REM_ACCESS_ERR);
    g_assert_false(rxf_gate_has_call(f->gate));
}

/* A huge page in the page cache is synced whole */
static void test_small_pages(Fixture *f, const void *unused)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/smaps",
                                            qtest_pid(f->vm->qts));
    g_autofree char *maps = NULL;

    g_assert_true(g_file_get_contents(path, &maps, NULL, NULL));
    g_assert_nonnull(strstr(maps, "/pmem\n"));
    g_assert_false(g_regex_match_simple("/pmem\n((?!VmFlags).*\n)*VmFlags.* hg",
                                        maps, 0, 0));
}

/* What comes after must not take the old sync for its own */
static void finish_orphaned_sync(Fixture *f)
{
    RxfPair pair = rxf_pmem_pair(f->nic, f->nic);

    drv_post_send(pair.requester, rxf_flush_wr(&pair, MiB, 8));
    rxf_gate_release(f->gate, 0);
    rxf_gate_expect(f->gate, MiB, 8);
    rxf_assert_no_completion(pair.requester);
    rxf_gate_release(f->gate, 0);
    drv_expect(pair.requester->send_cq, RXF_WR_FLUSH, RXF_WC_SUCCESS);
    g_assert_true(rxf_remote_holds(&pair, 0, 200, 0));
    g_assert_true(rxf_remote_holds(&pair, OFFSET, 200, 1));
}

static void test_unplug(Fixture *f, const void *unused)
{
    hold_flush(f);
    rxf_nic_unplug(f->nic);
    rxf_nic_plug(f->nic);
    finish_orphaned_sync(f);
}

static void test_reset(Fixture *f, const void *unused)
{
    hold_flush(f);
    rxf_write_reg(f->nic, RXF_REG_RESET, 1);
    rxf_nic_start_driver(f->nic);
    finish_orphaned_sync(f);
}

static void test_destroy(Fixture *f, const void *unused)
{
    hold_flush(f);
    g_assert_cmpint(drv_command_on(&f->nic->drv, RXF_CMD_DESTROY_KEY,
                                   f->pair.remote.key), ==, RXF_OK);
    g_assert_cmpint(drv_command_on(&f->nic->drv, RXF_CMD_DESTROY_QP,
                                   f->pair.responder->qpn), ==, RXF_OK);
    finish_orphaned_sync(f);
}

/* The NVDIMM begins 2 MiB into its file */
static void test_file_offset(void)
{
    g_autoptr(RxfVm) vm = rxf_vm_new();
    g_autoptr(RxfGate) gate = NULL;
    g_autofree char *path = rxf_vm_path(vm, "pmem");
    g_autofree char *backend = g_strdup_printf(
        "memory-backend-file,share=on,offset=2M,mem-path=%s", path);
    g_autofree char *contents = NULL;
    RxfNic *nic = rxf_vm_add_nic(vm, "");
    RxfPair pair;
    DrvWr wr;

    rxf_vm_add_nvdimm(vm, backend);
    gate = rxf_vm_start_gated(vm);
    pair = rxf_pmem_pair(nic, nic);
    wr = rxf_wr(&pair, RXF_WR_WRITE, OFFSET, 0);
    wr.data = "durable";
    wr.length = 7;
    rxf_run(&pair, wr, RXF_WC_SUCCESS);
    drv_post_send(pair.requester, rxf_flush_wr(&pair, OFFSET, 7));
    rxf_gate_expect(gate, 2 * MiB + OFFSET, 7);
    g_assert_true(g_file_get_contents(path, &contents, NULL, NULL));
    g_assert_cmpstr(contents + 2 * MiB + OFFSET, ==, "durable");
}

/* As on a DAX filesystem, whose metadata no write-back of a cache saves */
static void test_cache_line_granularity(void)
{
    Fixture f;

    g_setenv("PMEM2_FORCE_GRANULARITY", "CACHE_LINE", true);
    set_up(&f, NULL);
    g_unsetenv("PMEM2_FORCE_GRANULARITY");
    hold_flush(&f);
    rxf_gate_release(f.gate, 0);
    drv_expect(f.cq, RXF_WR_FLUSH, RXF_WC_SUCCESS);
    tear_down(&f, NULL);
}

static void test_read_after_failed_sync(void)
{
    g_autoptr(RxfVm) vm = rxf_vm_new();
    g_autoptr(RxfGate) gate = NULL;
    RxfNic *nic = rxf_vm_add_nic(vm, "platform=ddio-off");
    RxfPair first, later;

    rxf_vm_add_pmem(vm);
    gate = rxf_vm_start_gated(vm);
    first = rxf_pmem_pair(nic, nic);
    later = rxf_pmem_pair(nic, nic);
    rxf_write(&first, 0, 200, 1);
    drv_post_send(first.requester, rxf_wr(&first, RXF_WR_READ, 0, 8));
    rxf_gate_expect(gate, 0, 200);
    rxf_gate_release(gate, EIO);
    drv_expect(first.requester->send_cq, RXF_WR_READ, RXF_WC_REM_OP_ERR);

    /* A READ that has nothing to persist promises nothing */
    rxf_run(&later, rxf_wr(&later, RXF_WR_READ, 0, 8), RXF_WC_SUCCESS);
    rxf_write(&later, MiB, 200, 2);
    rxf_run(&later, rxf_wr(&later, RXF_WR_READ, 0, 8), RXF_WC_REM_OP_ERR);
}

/* This sync is made in the main loop, so only the wire can be watched */
static void test_tmpfs(void)
{
    RocePacket flush;
    Fixture f;
    DrvQp *qp;

    g_setenv(RXF_SHIM_TMPFS_VARIABLE, "1", true);
    set_up(&f, NULL);
    g_unsetenv(RXF_SHIM_TMPFS_VARIABLE);
    qp = rxf_wire_pair(f.wire).requester;
    rxf_write(&f.pair, OFFSET, 200, 1);
    rxf_assert_unflushed(f.nic, 200);

    flush = rxf_request(ROCE_OP_FLUSH, 0, f.pair.remote, OFFSET, 200);
    rxf_wire_post(f.wire, qp, flush);
    rxf_gate_expect(f.gate, OFFSET, 200);
    g_assert_false(rxf_wire_has_input(f.wire));
    rxf_gate_release(f.gate, 0);
    rxf_wire_expect(f.wire, ROCE_OP_READ_RESPONSE, 0);
    rxf_assert_unflushed(f.nic, 0);

    flush.psn = 1;
    rxf_wire_post(f.wire, qp, flush);
    rxf_gate_expect(f.gate, OFFSET, 200);
    rxf_gate_release(f.gate, EIO);
    g_assert_cmphex(rxf_wire_expect(f.wire, ROCE_OP_ACK, 1).syndrome, ==,
                    ROCE_NAK_OPERATION);
    tear_down(&f, NULL);
}

static void test_not_persistent(void)
{
    g_autoptr(RxfVm) vm = rxf_vm_new();
    RxfNic *nic = rxf_vm_add_nic(vm, "");
    g_autofree char *private = g_strdup_printf(
        "memory-backend-file,share=off,mem-path=%s/private", vm->dir);
    g_autofree char *unnamed = g_strdup_printf(
        "memory-backend-file,share=on,mem-path=%s", vm->dir);
    uint64_t pmem = rxf_vm_add_pmem(vm);
    const uint64_t refused[] = {
        rxf_vm_add_nvdimm(vm, private),
        rxf_vm_add_nvdimm(vm, unnamed),
        rxf_vm_add_nvdimm(vm, "memory-backend-ram"),
        rxf_vm_add_nvdimm(vm, "memory-backend-ram,share=on"),
        rxf_vm_add_nvdimm(vm, "memory-backend-memfd"),
        rxf_alloc(vm, 8192),
        pmem - 4096,
        pmem + RXF_PMEM_SIZE - 8191,
        RXF_NOWHERE,
    };

    /* Plain RAM, even though it is a shared file */
    rxf_vm_add_args(vm, "-machine memory-backend=ram -object "
                    "memory-backend-file,id=ram,share=on,mem-path=%s/ram,"
                    "size=%" PRId64, vm->dir, RXF_RAM_SIZE);
    rxf_vm_start(vm);
    for (int i = 0; i < ARRAY_SIZE(refused); i++) {
        g_assert_cmpint(try_persistent(nic, refused[i], 8192), ==,
                        RXF_ERR_NOT_PERSISTENT);
    }
    rxf_assert_empty(nic);
    g_assert_cmpint(try_persistent(nic, pmem, RXF_PMEM_SIZE), ==, RXF_OK);
}

static void test_hot_plugged_nvdimm(void)
{
    g_autoptr(RxfVm) vm = rxf_vm_new();
    RxfNic *nic = rxf_vm_add_nic(vm, "");
    RxfPair pair;

    rxf_vm_add_args(vm, "-object memory-backend-file,id=mem,share=on,"
                    "mem-path=%s/pmem,size=%" PRId64, vm->dir, RXF_PMEM_SIZE);
    rxf_vm_start(vm);
    /* It could still be a requester */
    g_assert_true(le32_to_cpu(drv_query_device(&nic->drv).caps) &
                  RXF_CAP_FLUSH);
    qtest_qmp_device_add(vm->qts, "nvdimm", "nvdimm", "{'memdev': 'mem'}");
    pair = rxf_pmem_pair(nic, nic);
    rxf_run(&pair, rxf_flush_wr(&pair, 0, 8), RXF_WC_SUCCESS);
}

static void test_flush_off(void)
{
    g_autoptr(RxfVm) vm = rxf_vm_new();
    g_autoptr(RxfWire) wire = rxf_wire_new(vm, "flush=off");
    RxfNic *nic = wire->nic;
    RxfPair pair;

    rxf_vm_add_pmem(vm);
    rxf_vm_start(vm);
    g_assert_cmphex(le32_to_cpu(drv_query_device(&nic->drv).caps) &
                    (RXF_CAP_FLUSH | RXF_CAP_ATOMIC_WRITE), ==,
                    RXF_CAP_ATOMIC_WRITE);
    g_assert_cmpint(try_persistent(nic, RXF_PMEM_BASE, 4096), ==,
                    RXF_ERR_UNSUPPORTED);

    pair = rxf_wire_pair(wire);
    rxf_run(&pair, rxf_flush_wr(&pair, 0, 8), RXF_WC_LOC_QP_OP_ERR);
    rxf_wire_assert_idle(wire);

    pair = rxf_wire_pair(wire);
    rxf_wire_send(wire, pair.requester,
                  rxf_request(ROCE_OP_FLUSH, 0, pair.local, 0, 8));
    g_assert_cmphex(rxf_wire_expect(wire, ROCE_OP_ACK, 0).syndrome, ==,
                    ROCE_NAK_INVALID);
    rxf_assert_works(nic);
}

static void add(const char *name, void (*test)(Fixture *, const void *))
{
    g_autofree char *full = g_strconcat("rxe-flush/pmem/", name, NULL);

    qtest_add(full, Fixture, NULL, set_up, test, tear_down);
}

void rxf_add_pmem_tests(void)
{
    add("sync-before-response", test_sync_before_response);
    add("sync-fails", test_sync_fails);
    add("no-stale-sync", test_no_stale_sync);
    add("whole-region", test_whole_region);
    add("global", test_global);
    add("small-pages", test_small_pages);
    add("unplug-in-sync", test_unplug);
    add("reset-in-sync", test_reset);
    add("destroy-in-sync", test_destroy);
    qtest_add_func("rxe-flush/pmem/file-offset", test_file_offset);
    qtest_add_func("rxe-flush/pmem/cache-line", test_cache_line_granularity);
    qtest_add_func("rxe-flush/pmem/read-after-failed-sync",
                   test_read_after_failed_sync);
    qtest_add_func("rxe-flush/pmem/tmpfs", test_tmpfs);
    qtest_add_func("rxe-flush/pmem/not-persistent", test_not_persistent);
    qtest_add_func("rxe-flush/pmem/hot-plugged", test_hot_plugged_nvdimm);
    qtest_add_func("rxe-flush/pmem/flush-off", test_flush_off);
}
