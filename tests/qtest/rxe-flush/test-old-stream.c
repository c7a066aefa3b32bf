/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Streams that releases have saved, which must load for ever
 *
 * Never replace one. To add one for a new version, set RXF_SAVE_STREAM to a
 * path, run that version's test, and gzip the result.
 */

#include "qemu/osdep.h"
#include <zlib.h>

#include "monitor.h"
#include "tests.h"
#include "wire.h"

#define PIECE 1024
#define XRC_DOMAIN 3
#define CONTEXT 9

static const uint8_t stream_v1[] = {
#include "tests/qtest/rxe-flush/stream-v1.h"
};
static const uint8_t stream_v3[] = {
#include "tests/qtest/rxe-flush/stream-v3.h"
};
static const uint8_t stream_v4[] = {
#include "tests/qtest/rxe-flush/stream-v4.h"
};

/* By version. No release has written version 2. */
static const struct iovec streams[] = {
    [1] = { (void *)stream_v1, sizeof(stream_v1) },
    [3] = { (void *)stream_v3, sizeof(stream_v3) },
    [4] = { (void *)stream_v4, sizeof(stream_v4) },
};

typedef struct Scene {
    RxfPair wire, loop;
    RocePacket add, write;
    /* From version 4 on */
    DrvQp *target, *mapped;
    RocePacket send;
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
}

static void cut_power(RxfWire *wire, Scene *s)
{
    g_assert_true(rxf_remote_holds(&s->loop, 0, PIECE / 2, 2));
    if (RXF_TRACKS_PMEM) {
        qobject_unref(rxf_power_fail(wire->nic));
        g_assert_true(rxf_remote_holds(&s->loop, 0, PIECE, 1));
    }
}

/* Until version 4, handles began at the address's last byte times 256 */
static void use_old_numbers(RxfWire *wire, Scene *s)
{
    uint32_t first = wire->nic->drv.mac[5] << 8;

    s->wire.requester->qpn = first;
    s->add.rkey = s->write.rkey = first << 8;
}

/* Half an XRC message, for a CQ with a context, timestamps and moderation */
static void set_scene_4(RxfWire *wire, Scene *s)
{
    Drv *drv = &wire->nic->drv;
    DrvQueue *cq = drv_create_cq_ex(drv, 2, RXF_CQ_TIMESTAMPS, CONTEXT);
    DrvQueue *srq = drv_create_xrc_srq(drv, 0, 1, XRC_DOMAIN, cq);
    DrvWr receive = { .id = 7, .sge = drv_sge(s->wire.local, 8192, 2 * PIECE) };
    DrvQpInit init = { .send_cq = cq, .log_slots = 1, .context = CONTEXT,
                       .signal_all = true };

    s->mapped = drv_create_qp(drv, init);
    drv_bring_up(s->mapped, drv_default_attr(drv_av(drv, drv), s->mapped->qpn));
    g_assert_cmpint(drv_moderate_cq(cq, 3, 100), ==, RXF_OK);
    drv_arm_cq(cq, false);
    drv_post_send(s->mapped, (DrvWr) { .id = 1, .opcode = RXF_WR_WRITE });
    drv_expect(cq, 1, RXF_WC_SUCCESS);

    init.type = RXF_QPT_XRC_TGT;
    init.xrcd = XRC_DOMAIN;
    s->target = drv_create_qp(drv, init);
    drv_bring_up(s->target, drv_default_attr(drv_av(drv, &wire->peer),
                                             RXF_PEER_QPN));
    drv_queue_recv(&srq->ring, &receive);
    s->send = s->write;
    s->send.service = ROCE_XRC;
    s->send.op = ROCE_OP_SEND;
    s->send.psn = 0;
    s->send.srq = srq->handle;
    rxf_wire_send(wire, s->target, s->send);
    rxf_wire_expect(wire, ROCE_OP_ACK, 0);
}

static void check_scene_4(RxfWire *wire, Scene *s)
{
    DrvQueue *cq = s->mapped->send_cq;
    struct rxf_event event;
    struct rxf_cqe cqe;

    s->send.flags = ROCE_LAST;
    s->send.psn = 1;
    rxf_wire_send(wire, s->target, s->send);
    rxf_wire_expect(wire, ROCE_OP_ACK, 1);
    cqe = drv_expect(cq, 7, RXF_WC_SUCCESS);
    g_assert_cmpuint(cqe.byte_len, ==, 2 * PIECE);
    g_assert_false(drv_next_event(&wire->nic->drv, RXF_RING_COMPLETION_EQ,
                                  &event));

    rxf_advance(wire->nic->vm, 1);
    drv_post_send(s->mapped, (DrvWr) { .id = 2, .opcode = RXF_WR_WRITE });
    g_assert_cmpuint(le64_to_cpu(drv_expect(cq, 2, RXF_WC_SUCCESS).timestamp),
                     ==, le64_to_cpu(cqe.timestamp) + 1);
    rxf_expect_event(wire->nic, RXF_EVENT_COMPLETION, cq->handle);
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

static void test_version(const void *data)
{
    const struct iovec *packed = data;
    int version = packed - streams;
    g_autoptr(RxfVm) vm = rxf_vm_new();
    g_autoptr(RxfWire) wire = rxf_wire_new(vm, "");
    g_autofree char *stream = rxf_vm_path(vm, "stream");
    g_autofree char *pmem = rxf_vm_path(vm, "pmem");
    const char *save_as = getenv("RXF_SAVE_STREAM");
    Scene scene;

    start(vm);
    scene = set_scene(wire);
    if (version >= 4) {
        set_scene_4(wire, &scene);
    } else {
        use_old_numbers(wire, &scene);
    }
    if (save_as) {
        g_assert_no_errno(symlink(save_as, stream));
        rxf_vm_save(vm);
    } else {
        unpack(stream, packed);
    }
    unlink(pmem);
    g_assert_true(rxf_vm_load(vm));
    check_scene(wire, &scene);
    if (version >= 4) {
        check_scene_4(wire, &scene);
    }
    cut_power(wire, &scene);
}

void rxf_add_old_stream_tests(void)
{
    for (int i = 0; i < ARRAY_SIZE(streams); i++) {
        g_autofree char *name =
            g_strdup_printf("rxe-flush/migrate/old-stream/%d", i);

        if (streams[i].iov_base) {
            qtest_add_data_func(name, &streams[i], test_version);
        }
    }
}
