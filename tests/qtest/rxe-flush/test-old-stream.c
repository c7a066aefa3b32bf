/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Streams that releases have saved, which must load for ever
 *
 * Never replace one. To add one for a new version, set RXF_SAVE_STREAM to a
 * path, run one of these tests, and gzip the result.
 */

#include "qemu/osdep.h"
#include <zlib.h>

#include "monitor.h"
#include "tests.h"
#include "wire.h"

#define PIECE 1024

static const uint8_t stream_v1[] = {
#include "tests/qtest/rxe-flush/stream-v1.h"
};
static const uint8_t stream_v2[] = {
#include "tests/qtest/rxe-flush/stream-v2.h"
};
static const uint8_t stream_v3[] = {
#include "tests/qtest/rxe-flush/stream-v3.h"
};

static const struct iovec streams[] = {
    { (void *)stream_v1, sizeof(stream_v1) },
    { (void *)stream_v2, sizeof(stream_v2) },
    { (void *)stream_v3, sizeof(stream_v3) },
};

typedef struct Scene {
    RxfPair wire, loop;
    RocePacket add, write;
} Scene;

/* With little RAM and blank firmware, the stream is small */
static void start(RxfVm *vm)
{
    g_autofree char *bios = rxf_vm_path(vm, "bios");
    g_autofree char *zeros = g_malloc0(64 * KiB);

    g_assert_true(g_file_set_contents(bios, zeros, 64 * KiB, NULL));
    vm->machine = "pc-i440fx-10.0";
    rxf_vm_add_args(vm, "-m 8M -bios %s", bios);
    rxf_vm_add_pmem(vm);
    rxf_vm_start(vm);
}

/* This also brings the test's driver to where it stood when it was saved */
static Scene set_scene(RxfWire *wire)
{
    static uint8_t ones[PIECE];
    Scene s = { .wire = rxf_wire_pair(wire) };
    DrvQp *qp = s.wire.requester;

    /* A result that is kept for duplicates, then half a message */
    qtest_writeq(wire->nic->vm->qts, s.wire.local.addr, 41);
    s.add = rxf_request(ROCE_OP_FETCH_ADD, 0, s.wire.local, 0, 0);
    s.add.swap_add = 1;
    rxf_wire_send(wire, qp, s.add);
    rxf_wire_expect(wire, ROCE_OP_ATOMIC_ACK, 0);
    s.write = rxf_request(ROCE_OP_WRITE, 1, s.wire.local, 4096, 2 * PIECE);
    s.write.flags = ROCE_FIRST;
    s.write.payload = memset(ones, 0xff, PIECE);
    s.write.payload_len = PIECE;
    rxf_wire_send(wire, qp, s.write);
    rxf_wire_expect(wire, ROCE_OP_ACK, 1);

    /* A request with no answer */
    drv_post_send(qp, rxf_wr(&s.wire, RXF_WR_WRITE, 0, 8));
    rxf_wire_expect(wire, ROCE_OP_WRITE, 0);

    /* Unflushed data on top of durable data */
    s.loop = rxf_pmem_pair(wire->nic, wire->nic);
    rxf_write(&s.loop, 0, PIECE, 1);
    rxf_run(&s.loop, rxf_flush_wr(&s.loop, 0, PIECE), RXF_WC_SUCCESS);
    rxf_write(&s.loop, 0, PIECE / 2, 2);
    return s;
}

static void check_scene(RxfWire *wire, Scene *s)
{
    RxfVm *vm = wire->nic->vm;
    DrvQp *qp = s->wire.requester;

    rxf_wire_expect(wire, ROCE_OP_WRITE, 0);
    rxf_wire_ack(wire, qp, 0, ROCE_ACK_NO_CREDITS);
    drv_expect(qp->send_cq, RXF_WR_WRITE, RXF_WC_SUCCESS);

    rxf_wire_send(wire, qp, s->add);
    g_assert_cmpuint(rxf_wire_expect(wire, ROCE_OP_ATOMIC_ACK, 0).original, ==,
                     41);
    g_assert_cmpuint(qtest_readq(vm->qts, s->wire.local.addr), ==, 42);

    s->write.flags = ROCE_LAST;
    s->write.psn = 2;
    rxf_wire_send(wire, qp, s->write);
    rxf_wire_expect(wire, ROCE_OP_ACK, 2);
    g_assert_cmphex(qtest_readb(vm->qts, s->write.addr + 2 * PIECE - 1), ==,
                    0xff);

    g_assert_true(rxf_remote_holds(&s->loop, 0, PIECE / 2, 2));
    qobject_unref(rxf_power_fail(wire->nic));
    g_assert_true(rxf_remote_holds(&s->loop, 0, PIECE, 1));
}

static void unpack(const char *path, const struct iovec *packed)
{
    g_autofree char *bytes = g_malloc(4 * MiB);
    z_stream z = {
        .next_in = packed->iov_base, .avail_in = packed->iov_len,
        .next_out = (Bytef *)bytes, .avail_out = 4 * MiB,
    };

    /* Adding 16 asks for the gzip format */
    g_assert_cmpint(inflateInit2(&z, 16 + MAX_WBITS), ==, Z_OK);
    g_assert_cmpint(inflate(&z, Z_FINISH), ==, Z_STREAM_END);
    g_assert_true(g_file_set_contents(path, bytes, z.total_out, NULL));
    inflateEnd(&z);
}

static void test_version(const void *packed)
{
    g_autoptr(RxfVm) vm = rxf_vm_new();
    g_autoptr(RxfWire) wire = rxf_wire_new(vm, "");
    g_autofree char *stream = rxf_vm_path(vm, "stream");
    g_autofree char *pmem = rxf_vm_path(vm, "pmem");
    const char *save_as = getenv("RXF_SAVE_STREAM");
    Scene scene;

    start(vm);
    scene = set_scene(wire);
    if (save_as) {
        g_assert_no_errno(symlink(save_as, stream));
        rxf_vm_save(vm);
    } else {
        unpack(stream, packed);
    }
    unlink(pmem);
    g_assert_true(rxf_vm_load(vm));
    check_scene(wire, &scene);
}

void rxf_add_old_stream_tests(void)
{
    for (int i = 0; i < ARRAY_SIZE(streams); i++) {
        g_autofree char *name =
            g_strdup_printf("rxe-flush/migrate/old-stream/%d", i + 1);

        qtest_add_data_func(name, &streams[i], test_version);
    }
}
