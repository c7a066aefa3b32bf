/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * DMA and MSI-X aimed at the device's own BARs, at ROM, or at nothing
 */

#include "qemu/osdep.h"
#include "hw/pci/pci_regs.h"

#include "pair.h"
#include "tests.h"

#define MARK_MTU 1234

typedef enum Target {
    AT_NOTHING,
    AT_LAST_PAGE,
    AT_REGISTERS,
    AT_DOORBELLS,
    AT_MSIX_TABLE,
    NUM_TARGETS,
} Target;

static uint64_t target_page(RxfNic *nic, Target target)
{
    const uint64_t pages[NUM_TARGETS] = {
        RXF_NOWHERE, -(uint64_t)DRV_PAGE_SIZE, nic->regs.addr,
        nic->doorbells.addr, nic->pdev->msix_table_bar.addr,
    };

    return pages[target];
}

static DrvMr reg_target(RxfNic *nic, Target target)
{
    return drv_reg_mr(&nic->drv, 0, target_page(nic, target), DRV_PAGE_SIZE,
                      DRV_ACCESS_RW);
}

/* Each write would put a 1 in RXF_REG_RESET, if it got there */
static void run_at(RxfNic *nic, Target target, enum rxf_wr_opcode opcode,
                   bool remote, uint32_t len)
{
    RxfPair pair = rxf_pair(nic, nic);
    DrvWr wr;

    qtest_writeq(nic->vm->qts, pair.local.addr + RXF_REG_RESET, 1);
    qtest_writeq(nic->vm->qts, pair.remote.addr + RXF_REG_RESET, 1);
    *(remote ? &pair.remote : &pair.local) = reg_target(nic, target);
    wr = rxf_wr(&pair, opcode, RXF_REG_RESET, len);
    wr.sge.addr += RXF_REG_RESET;
    wr.value = 1;
    drv_post_recv(pair.responder, 1, drv_sge(pair.remote, RXF_REG_RESET, len));
    rxf_run(&pair, wr, remote ? RXF_WC_REM_OP_ERR : RXF_WC_LOC_PROT_ERR);
}

static void test_data(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);

    rxf_write_reg(nic, RXF_REG_MTU, MARK_MTU);
    for (Target target = 0; target < NUM_TARGETS; target++) {
        for (int remote = 0; remote < 2; remote++) {
            run_at(nic, target, RXF_WR_WRITE, remote, 4);
            run_at(nic, target, RXF_WR_READ, remote, 4);
            run_at(nic, target, RXF_WR_SEND, remote, 4);
            run_at(nic, target, RXF_WR_FETCH_ADD, remote, 8);
        }
        run_at(nic, target, RXF_WR_ATOMIC_WRITE, true, 8);
    }
    g_assert_cmpuint(rxf_read_reg(nic, RXF_REG_MTU), ==, MARK_MTU);
    rxf_assert_works(nic);
}

/* An atomic maps its word, and ROM must not be mapped for writing */
static void test_rom(void)
{
    const uint64_t bios = 4 * GiB - DRV_PAGE_SIZE;
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    uint64_t before = qtest_readq(vm->qts, bios);
    RxfPair pair = rxf_pair(nic, nic);
    DrvWr wr;

    pair.remote = drv_reg_mr(&nic->drv, 0, bios, 8, DRV_ACCESS_RW);
    wr = rxf_wr(&pair, RXF_WR_ATOMIC_WRITE, 0, 8);
    wr.value = ~before;
    rxf_run(&pair, wr, RXF_WC_REM_OP_ERR);
    g_assert_cmphex(qtest_readq(vm->qts, bios), ==, before);
}

typedef enum Ring {
    SEND_RING,
    RECEIVE_RING,
    CQ_RING,
    NUM_RINGS,
} Ring;

static uint32_t create(RxfNic *nic, struct rxf_command cmd,
                       const uint64_t *pages, uint32_t count)
{
    drv_stage(&nic->drv, 0, pages, count);
    g_assert_cmpint(drv_command(&nic->drv, &cmd), ==, RXF_OK);
    return le32_to_cpu(cmd.handle);
}

static void use_unreachable_ring(RxfNic *nic, Target target, Ring bad)
{
    DrvQp qp = { .drv = &nic->drv, .type = RXF_QPT_RC };
    struct rxf_command cmd = { .opcode = RXF_CMD_CREATE_CQ, .cq.log_slots = 1 };
    DrvQp *peer = rxf_create_qp(nic);
    uint64_t pages[NUM_RINGS];
    uint32_t cq;

    drv_ring_init(qp.drv, &qp.sq, 1, 8);
    pages[SEND_RING] = qp.sq.base;
    pages[RECEIVE_RING] = rxf_alloc(nic->vm, 1);
    pages[CQ_RING] = rxf_alloc(nic->vm, 1);
    pages[bad] = target_page(nic, target);
    cq = create(nic, cmd, &pages[CQ_RING], 1);
    cmd.opcode = RXF_CMD_CREATE_QP;
    cmd.qp = (struct rxf_qp_init_attr) {
        .send_cq = cpu_to_le32(cq), .recv_cq = cpu_to_le32(cq),
        .type = RXF_QPT_RC, .signal_all = true,
        .sq_log_slots = 1, .sq_log_slot_size = 8,
        .rq_log_slots = 1, .rq_log_slot_size = 6,
    };
    qp.qpn = create(nic, cmd, pages, 2);
    drv_connect(&qp, peer);

    if (bad == RECEIVE_RING) {
        drv_post_send(peer, (DrvWr) { .opcode = RXF_WR_SEND });
        drv_expect(peer->send_cq, 0, RXF_WC_REM_OP_ERR);
    } else {
        drv_post_send(&qp, (DrvWr) { .opcode = RXF_WR_WRITE });
    }
    if (bad == CQ_RING) {
        rxf_expect_event(nic, RXF_EVENT_CQ_ERR, cq);
    }
    rxf_expect_event(nic, RXF_EVENT_QP_FATAL, qp.qpn);
    g_assert_cmpuint(drv_query_qp(&qp).state, ==, RXF_QPS_ERR);
}

static void test_queue_rings(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);

    for (Target target = 0; target < NUM_TARGETS; target++) {
        for (Ring ring = 0; ring < NUM_RINGS; ring++) {
            use_unreachable_ring(nic, target, ring);
        }
    }
    rxf_advance(vm, 100 * SCALE_MS);
    g_assert_cmphex(rxf_read_reg(nic, RXF_REG_STATUS), ==, RXF_STATUS_LINK_UP);
    rxf_assert_works(nic);
}

static void move_port_ring(RxfNic *nic, enum rxf_port_ring ring, uint64_t base)
{
    rxf_write_reg(nic, RXF_REG_RING(ring) + RXF_RING_BASE_LO, base);
    rxf_write_reg(nic, RXF_REG_RING(ring) + RXF_RING_BASE_HI, base >> 32);
    rxf_write_reg(nic, RXF_REG_RING(ring) + RXF_RING_LOG_SLOTS, 2);
}

static void assert_fatal_until_reset(RxfNic *nic)
{
    RXF_WAIT_FOR(rxf_read_reg(nic, RXF_REG_STATUS) & RXF_STATUS_FATAL);
    rxf_write_reg(nic, RXF_REG_RESET, 1);
    g_assert_cmphex(rxf_read_reg(nic, RXF_REG_STATUS), ==, RXF_STATUS_LINK_UP);
    rxf_nic_start_driver(nic);
}

/* The second NIC provides a frame to receive */
static void use_port_ring(RxfNic *nic, RxfNic *other, enum rxf_port_ring ring)
{
    struct rxf_net_desc desc = {
        .addr = cpu_to_le64(rxf_alloc(nic->vm, 60)),
        .length = cpu_to_le32(60),
    };
    RxfPair pair;

    if (ring == RXF_RING_ASYNC_EQ) {
        rxf_set_link(nic, false);
        rxf_set_link(nic, true);
    } else if (ring == RXF_RING_COMPLETION_EQ) {
        pair = rxf_pair(nic, nic);
        drv_arm_cq(pair.requester->send_cq, false);
        rxf_write(&pair, 0, 8, 1);
    } else if (ring == RXF_RING_NET_RX) {
        rxf_write_reg(nic, RXF_REG_RX_MODE, RXF_RX_MODE_PROMISC);
        drv_start_port_ring(&other->drv, RXF_RING_NET_TX, 1);
        drv_ring_push(&other->drv.rings[RXF_RING_NET_TX], &desc, sizeof(desc));
        rxf_doorbell(other, RXF_DB_PORT_RING, RXF_RING_NET_TX);
    } else {
        rxf_doorbell(nic, RXF_DB_PORT_RING, ring);
    }
}

static void test_port_rings(void)
{
    g_autoptr(RxfVm) vm = rxf_vm_new();
    RxfNic *nic, *other;

    rxf_vm_add_hub(vm, &nic, &other);
    rxf_vm_start(vm);
    for (int ring = 0; ring < RXF_NUM_PORT_RINGS; ring++) {
        for (Target target = 0; target < NUM_TARGETS; target++) {
            /* So that the header of a ring in the last page wraps */
            move_port_ring(nic, ring, target_page(nic, target) +
                           (target == AT_LAST_PAGE ? DRV_PAGE_SIZE - 130 : 0));
            use_port_ring(nic, other, ring);
            assert_fatal_until_reset(nic);
        }
    }
    rxf_assert_works(nic);
}

static void test_fatal_state(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    RxfPair pair = rxf_pair(nic, nic);

    drv_post_send(pair.requester, rxf_wr(&pair, RXF_WR_SEND, 0, 8));
    move_port_ring(nic, RXF_RING_NET_TX, RXF_NOWHERE);
    rxf_doorbell(nic, RXF_DB_PORT_RING, RXF_RING_NET_TX);
    rxf_expect_event(nic, RXF_EVENT_DEVICE_FATAL, 0);
    drv_expect(pair.requester->send_cq, RXF_WR_SEND, RXF_WC_WR_FLUSH_ERR);
    g_assert_cmpint(drv_command_on(&nic->drv, RXF_CMD_CREATE_AH, 0), ==,
                    RXF_ERR_FATAL);
    g_assert_cmpint(drv_command_on(&nic->drv, RXF_CMD_DESTROY_QP,
                                   pair.requester->qpn), ==, RXF_OK);
    assert_fatal_until_reset(nic);
    rxf_assert_works(nic);
}

static void test_bus_master_off(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    RxfPair pair = rxf_pair(nic, nic);

    rxf_fill(vm, pair.local.addr, 8, 1);
    qpci_config_writew(nic->pdev, PCI_COMMAND, PCI_COMMAND_MEMORY);
    drv_post_send(pair.requester, rxf_wr(&pair, RXF_WR_WRITE, 0, 8));
    rxf_assert_no_completion(pair.requester);
    g_assert_true(rxf_remote_holds(&pair, 0, 8, 0));
    qpci_device_enable(nic->pdev);
    assert_fatal_until_reset(nic);
    rxf_assert_works(nic);
}

static void interrupt_at(RxfNic *nic, uint64_t addr, uint32_t data)
{
    RxfPair pair = rxf_pair(nic, nic);

    rxf_aim_vector(nic, RXF_VECTOR_COMPLETION, addr, data);
    drv_arm_cq(pair.requester->send_cq, false);
    rxf_write(&pair, 0, 8, 1);
    rxf_settle(nic->vm);
}

static void test_msix(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    uint64_t table = nic->pdev->msix_table_bar.addr;

    interrupt_at(nic, RXF_NOWHERE, 1);
    interrupt_at(nic, UINT64_MAX, 1);
    interrupt_at(nic, nic->doorbells.addr + RXF_DB_PORT_RING, RXF_RING_ADMIN);
    interrupt_at(nic, nic->regs.addr + RXF_REG_RING(RXF_RING_NET_TX) +
                 RXF_RING_LOG_SLOTS, 1);
    /* At its own mask bit */
    for (int masked = 0; masked < 2; masked++) {
        interrupt_at(nic, table + RXF_VECTOR_COMPLETION * PCI_MSIX_ENTRY_SIZE +
                     PCI_MSIX_ENTRY_VECTOR_CTRL, masked);
    }
    rxf_assert_works(nic);

    interrupt_at(nic, nic->regs.addr + RXF_REG_RESET, 1);
    RXF_WAIT_FOR(!rxf_read_reg(nic, RXF_REG_RING(0) + RXF_RING_LOG_SLOTS));
    rxf_nic_start_driver(nic);
    rxf_assert_empty(nic);
    rxf_assert_works(nic);
}

/* One NIC's interrupt resets the other, whose send has just caused it */
static void test_msix_at_peer(void)
{
    g_autoptr(RxfVm) vm = rxf_vm_new();
    RxfNic *a, *b;
    RxfPair pair;

    rxf_vm_add_hub(vm, &a, &b);
    rxf_vm_start(vm);
    pair = rxf_pair(a, b);
    rxf_aim_vector(b, RXF_VECTOR_COMPLETION, a->regs.addr + RXF_REG_RESET, 1);
    drv_arm_cq(pair.responder->recv_cq, false);
    drv_post_recv(pair.responder, 1, drv_sge(pair.remote, 0, 8));
    drv_post_send(pair.requester, rxf_wr(&pair, RXF_WR_SEND, 0, 8));
    RXF_WAIT_FOR(!rxf_read_reg(a, RXF_REG_RING(0) + RXF_RING_LOG_SLOTS));
    rxf_nic_start_driver(a);
    rxf_assert_empty(a);
    pair = rxf_pair(a, b);
    rxf_write(&pair, 0, 3000, 1);
}

void rxf_add_abuse_dma_tests(void)
{
    qtest_add_func("rxe-flush/dma/data", test_data);
    qtest_add_func("rxe-flush/dma/rom", test_rom);
    qtest_add_func("rxe-flush/dma/queue-rings", test_queue_rings);
    qtest_add_func("rxe-flush/dma/port-rings", test_port_rings);
    qtest_add_func("rxe-flush/dma/fatal-state", test_fatal_state);
    qtest_add_func("rxe-flush/dma/bus-master-off", test_bus_master_off);
    qtest_add_func("rxe-flush/dma/msix-at-self", test_msix);
    qtest_add_func("rxe-flush/dma/msix-at-peer", test_msix_at_peer);
}
