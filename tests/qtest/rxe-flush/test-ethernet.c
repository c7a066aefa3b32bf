/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The Ethernet rings and the link
 */

#include "qemu/osdep.h"

#include "tests.h"
#include "wire.h"

#define MAX_FRAME (RXF_MAX_MTU + RXF_FRAME_OVERHEAD)

typedef struct Fixture {
    RxfVm *vm;
    RxfWire *wire;
    RxfNic *nic;
    DrvRing *tx, *rx;
    uint64_t buffer;
} Fixture;

static void start(Fixture *f)
{
    rxf_vm_start(f->vm);
    drv_start_port_ring(&f->nic->drv, RXF_RING_NET_TX, 8);
    drv_start_port_ring(&f->nic->drv, RXF_RING_NET_RX, 2);
    f->tx = &f->nic->drv.rings[RXF_RING_NET_TX];
    f->rx = &f->nic->drv.rings[RXF_RING_NET_RX];
    f->buffer = rxf_alloc(f->vm, MAX_FRAME + 1);
}

static void set_up(Fixture *f, const void *unused)
{
    f->vm = rxf_vm_new();
    f->wire = rxf_wire_new(f->vm, "");
    f->nic = f->wire->nic;
    start(f);
}

static void tear_down(Fixture *f, const void *unused)
{
    rxf_vm_free(f->vm);
    rxf_wire_free(f->wire);
}

static void push(DrvRing *ring, uint64_t addr, uint32_t len)
{
    struct rxf_net_desc desc = {
        .addr = cpu_to_le64(addr),
        .length = cpu_to_le32(len),
    };

    g_assert_true(drv_ring_push(ring, &desc, sizeof(desc)));
}

/* Waits for the newest descriptor, and returns the length stored in it */
static uint32_t wait_done(Fixture *f, DrvRing *ring)
{
    uint32_t newest = (ring->index - 1) & ((1 << ring->log_slots) - 1);

    RXF_WAIT_FOR(drv_ring_consumer(ring) == ring->index);
    return qtest_readl(f->vm->qts, drv_ring_slot(ring, newest) +
                       offsetof(struct rxf_net_desc, length));
}

static uint32_t transmit(Fixture *f, uint64_t addr, uint32_t len)
{
    push(f->tx, addr, len);
    rxf_doorbell(f->nic, RXF_DB_PORT_RING, RXF_RING_NET_TX);
    return wait_done(f, f->tx);
}

static void send_to(Fixture *f, const uint8_t *mac, size_t len)
{
    g_autofree uint8_t *frame = memset(g_malloc(len), 0xa5, len);

    memcpy(frame, mac, ROCE_MAC_LEN);
    rxf_wire_send_frame(f->wire, frame, len);
}

/* A short frame follows, so that a drop can be told from a delay */
static bool is_delivered(Fixture *f, const uint8_t *mac, size_t len,
                         uint32_t room)
{
    static const uint8_t broadcast[] = { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff };
    uint32_t stored;

    push(f->rx, f->buffer, room);
    send_to(f, mac, len);
    send_to(f, broadcast, 60);
    stored = wait_done(f, f->rx);
    g_assert_true(stored == len || stored == 60);
    g_assert_cmphex(qtest_readb(f->vm->qts, f->buffer + stored - 1), ==, 0xa5);
    rxf_settle(f->vm);
    return stored == len;
}

static void test_transmit(Fixture *f, const void *unused)
{
    static const uint32_t lengths[] = { 14, 1514, MAX_FRAME };
    g_autofree uint8_t *sent = g_malloc(MAX_FRAME);

    rxf_fill(f->vm, f->buffer, MAX_FRAME, 1);
    qtest_bufread(f->vm->qts, f->buffer, sent, MAX_FRAME);
    for (int i = 0; i < ARRAY_SIZE(lengths); i++) {
        g_assert_cmpuint(transmit(f, f->buffer, lengths[i]), ==, lengths[i]);
        g_assert_cmpuint(rxf_wire_receive_frame(f->wire), ==, lengths[i]);
        g_assert_cmpmem(f->wire->frame, lengths[i], sent, lengths[i]);
    }
}

/* More than the socket holds, and more than one doorbell sends */
static void test_back_pressure(Fixture *f, const void *unused)
{
    for (int i = 0; i < 255; i++) {
        push(f->tx, f->buffer, MAX_FRAME - i);
    }
    rxf_doorbell(f->nic, RXF_DB_PORT_RING, RXF_RING_NET_TX);
    rxf_settle(f->vm);
    g_assert_cmpuint(drv_ring_consumer(f->tx), <, 255);
    g_assert_true(is_delivered(f, f->nic->drv.mac, 100, 100));
    for (int i = 0; i < 255; i++) {
        g_assert_cmpuint(rxf_wire_receive_frame(f->wire), ==, MAX_FRAME - i);
    }
    rxf_wire_assert_idle(f->wire);
}

static void test_filter(Fixture *f, const void *unused)
{
    static const uint8_t multicast[] = { 0x01, 0, 0x5e, 0, 0, 1 };
    static const uint8_t other[] = { 0x02, 0, 0, 0, 0, 9 };
    const uint8_t *own = f->nic->drv.mac;

    g_assert_true(is_delivered(f, own, 100, 100));
    g_assert_false(is_delivered(f, own, 101, 100));
    g_assert_true(is_delivered(f, multicast, 100, MAX_FRAME));
    g_assert_false(is_delivered(f, other, 100, MAX_FRAME));
    g_assert_false(is_delivered(f, own, 13, MAX_FRAME));
    g_assert_true(is_delivered(f, own, 1518, MAX_FRAME));
    g_assert_false(is_delivered(f, own, 1519, MAX_FRAME));

    rxf_write_reg(f->nic, RXF_REG_MTU, RXF_MAX_MTU);
    g_assert_true(is_delivered(f, own, MAX_FRAME, MAX_FRAME));
    g_assert_false(is_delivered(f, own, 65536, UINT32_MAX));

    rxf_write_reg(f->nic, RXF_REG_RX_MODE, RXF_RX_MODE_PROMISC);
    g_assert_true(is_delivered(f, other, 100, MAX_FRAME));
    rxf_write_reg(f->nic, RXF_REG_RX_MODE, 0);
    rxf_write_reg(f->nic, RXF_REG_MAC_LO, ldl_le_p(other));
    rxf_write_reg(f->nic, RXF_REG_MAC_HI, lduw_le_p(other + 4));
    g_assert_true(is_delivered(f, other, 100, MAX_FRAME));
    g_assert_false(is_delivered(f, own, 100, MAX_FRAME));
}

static void test_no_buffer(Fixture *f, const void *unused)
{
    RxfPair pair = rxf_wire_pair(f->wire);

    /* RoCE does not wait behind the frame, and the frame does not wait */
    send_to(f, f->nic->drv.mac, 200);
    rxf_wire_send(f->wire, pair.requester,
                  rxf_request(ROCE_OP_WRITE, 0, pair.local, 0, 8));
    rxf_wire_expect(f->wire, ROCE_OP_ACK, 0);
    g_assert_true(is_delivered(f, f->nic->drv.mac, 100, MAX_FRAME));
}

static void test_interrupt(Fixture *f, const void *unused)
{
    transmit(f, f->buffer, 60);
    rxf_doorbell(f->nic, RXF_DB_NET_ARM, 0);
    g_assert_false(rxf_take_interrupt(f->nic, RXF_VECTOR_NET));
    transmit(f, f->buffer, 60);
    RXF_WAIT_FOR(rxf_take_interrupt(f->nic, RXF_VECTOR_NET));
    transmit(f, f->buffer, 60);
    g_assert_false(rxf_take_interrupt(f->nic, RXF_VECTOR_NET));

    rxf_doorbell(f->nic, RXF_DB_NET_ARM, 0);
    g_assert_true(is_delivered(f, f->nic->drv.mac, 100, 100));
    RXF_WAIT_FOR(rxf_take_interrupt(f->nic, RXF_VECTOR_NET));
}

static void test_link(Fixture *f, const void *unused)
{
    RxfPair pair = rxf_wire_pair(f->wire);

    rxf_set_link(f->nic, false);
    RXF_WAIT_FOR(rxf_take_interrupt(f->nic, RXF_VECTOR_ASYNC));
    rxf_expect_event(f->nic, RXF_EVENT_LINK_CHANGE, 0);
    g_assert_cmphex(rxf_read_reg(f->nic, RXF_REG_STATUS), ==, 0);
    transmit(f, f->buffer, 60);
    drv_post_send(pair.requester, rxf_wr(&pair, RXF_WR_WRITE, 0, 8));
    rxf_wire_assert_idle(f->wire);
    rxf_assert_works(f->nic);

    rxf_set_link(f->nic, true);
    rxf_expect_event(f->nic, RXF_EVENT_LINK_CHANGE, 0);
    g_assert_cmphex(rxf_read_reg(f->nic, RXF_REG_STATUS), ==,
                    RXF_STATUS_LINK_UP);
    rxf_advance(f->vm, 100 * SCALE_MS);
    rxf_wire_expect(f->wire, ROCE_OP_WRITE, 0);
}

static void test_bad_descriptors(Fixture *f, const void *unused)
{
    static const uint32_t lengths[] = { 0, 13, MAX_FRAME + 1, UINT32_MAX };
    const uint64_t addrs[] = {
        RXF_NOWHERE, RXF_RAM_SIZE - 8, UINT64_MAX - 8, f->nic->regs.addr,
        f->nic->doorbells.addr,
    };

    for (int i = 0; i < ARRAY_SIZE(lengths); i++) {
        g_assert_cmpuint(transmit(f, f->buffer, lengths[i]), ==, 0);
    }
    for (int i = 0; i < ARRAY_SIZE(addrs); i++) {
        g_assert_cmpuint(transmit(f, addrs[i], 60), ==, 0);
        push(f->rx, addrs[i], 60);
        send_to(f, f->nic->drv.mac, 60);
        g_assert_cmpuint(wait_done(f, f->rx), ==, 0);
    }
    rxf_wire_assert_idle(f->wire);
    g_assert_cmpuint(transmit(f, f->buffer, 60), ==, 60);
    g_assert_true(is_delivered(f, f->nic->drv.mac, 100, 100));
}

/* The backend still holds a frame, whose completion must find no device */
static void test_unplug_while_full(Fixture *f, const void *unused)
{
    for (int i = 0; i < 255; i++) {
        push(f->tx, f->buffer, MAX_FRAME);
    }
    rxf_doorbell(f->nic, RXF_DB_PORT_RING, RXF_RING_NET_TX);
    rxf_settle(f->vm);
    g_assert_cmpuint(drv_ring_consumer(f->tx), <, 255);
    rxf_nic_unplug(f->nic);
    for (uint32_t i = 1; i < drv_ring_consumer(f->tx); i++) {
        g_assert_cmpuint(rxf_wire_receive_frame(f->wire), ==, MAX_FRAME);
    }
    rxf_nic_plug(f->nic);
    rxf_assert_works(f->nic);
}

/* QEMU's own network stack answers before the send returns */
static void test_user_network(void)
{
    static const uint8_t gateway[] = { 10, 0, 2, 2 };
    uint8_t arp[60] = {
        0xff, 0xff, 0xff, 0xff, 0xff, 0xff, [12] = 0x08, 0x06,
        0, 1, 0x08, 0, 6, 4, 0, 1, [28] = 10, 0, 2, 15, [38] = 10, 0, 2, 2,
    };
    g_autoptr(RxfVm) vm = rxf_vm_new();
    Fixture f = { .vm = vm, .nic = rxf_vm_add_nic(vm, "netdev=user") };

    rxf_vm_add_args(vm, "-netdev user,id=user,restrict=on,ipv6=off");
    start(&f);
    memcpy(arp + 6, f.nic->drv.mac, ROCE_MAC_LEN);
    memcpy(arp + 22, f.nic->drv.mac, ROCE_MAC_LEN);
    qtest_bufwrite(vm->qts, f.buffer, arp, sizeof(arp));
    push(f.rx, f.buffer, MAX_FRAME);
    transmit(&f, f.buffer, sizeof(arp));
    g_assert_cmpuint(wait_done(&f, f.rx), >=, 42);
    qtest_bufread(vm->qts, f.buffer, arp, sizeof(arp));
    g_assert_cmpuint(lduw_be_p(arp + 20), ==, 2);
    g_assert_cmpmem(arp + 28, sizeof(gateway), gateway, sizeof(gateway));
}

static void add(const char *name, void (*test)(Fixture *, const void *))
{
    g_autofree char *full = g_strconcat("rxe-flush/ethernet/", name, NULL);

    qtest_add(full, Fixture, NULL, set_up, test, tear_down);
}

void rxf_add_ethernet_tests(void)
{
    add("transmit", test_transmit);
    add("back-pressure", test_back_pressure);
    add("filter", test_filter);
    add("no-buffer", test_no_buffer);
    add("interrupt", test_interrupt);
    add("link", test_link);
    add("bad-descriptors", test_bad_descriptors);
    add("unplug-while-full", test_unplug_while_full);
    qtest_add_func("rxe-flush/ethernet/user-network", test_user_network);
}
