/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The PCI function: probing, registers, resets and hot plug
 */

#include "qemu/osdep.h"
#include "hw/pci/pci_ids.h"
#include "hw/pci/pci_regs.h"

#include "pair.h"
#include "tests.h"

#define MAC "mac=52:54:00:ab:cd:ef"

static void test_probe(void)
{
    g_autoptr(RxfVm) vm = rxf_vm_new();
    RxfNic *nic = rxf_vm_add_nic(vm, "");
    QPCIDevice *pdev;
    uint64_t size;

    vm->machine = "q35";
    rxf_vm_start(vm);
    pdev = nic->pdev;
    g_assert_cmphex(qpci_config_readw(pdev, PCI_VENDOR_ID), ==, 0x1af4);
    g_assert_cmphex(qpci_config_readw(pdev, PCI_DEVICE_ID), ==, 0x10f0);
    g_assert_cmphex(qpci_config_readb(pdev, PCI_REVISION_ID), ==, 1);
    g_assert_cmphex(qpci_config_readw(pdev, PCI_CLASS_DEVICE), ==,
                    PCI_CLASS_NETWORK_ETHERNET);
    g_assert_cmphex(qpci_config_readb(pdev, PCI_INTERRUPT_PIN), ==, 0);
    g_assert_cmphex(qpci_find_capability(pdev, PCI_CAP_ID_EXP, 0), !=, 0);
    g_assert_cmpuint(qpci_msix_table_size(pdev), ==, RXF_NUM_VECTORS);
    rxf_assert_works(nic);
    for (int bar = RXF_BAR_REGS; bar <= RXF_BAR_MSIX; bar++) {
        g_assert_false(qpci_iomap(pdev, bar, &size).is_io);
        g_assert_cmpuint(size, ==, RXF_BAR_SIZE);
    }
    qpci_iomap(pdev, RXF_BAR_CONTEXTS, &size);
    g_assert_cmpuint(size, ==, 1 * MiB);
}

/* 16 GT/s and 16 lanes, which is what a 100 Gb/s port needs */
static void test_link(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    uint8_t cap = qpci_find_capability(nic->pdev, PCI_CAP_ID_EXP, 0);

    g_assert_cmphex(qpci_config_readw(nic->pdev, cap + PCI_EXP_LNKCAP) &
                    (PCI_EXP_LNKCAP_SLS | PCI_EXP_LNKCAP_MLW), ==,
                    PCI_EXP_LNKCAP_SLS_16_0GB | 16 << 4);
    g_assert_cmphex(qpci_config_readw(nic->pdev, cap + PCI_EXP_LNKSTA) &
                    (PCI_EXP_LNKSTA_CLS | PCI_EXP_LNKSTA_NLW), ==,
                    PCI_EXP_LNKSTA_CLS_16_0GB | 16 << PCI_EXP_LNKSTA_NLW_SHIFT);
}

static void test_context_page(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    DrvQp *qp = drv_create_qp(&nic->drv, (DrvQpInit) { .context = 255 });
    uint64_t page = nic->contexts.addr + 255 * RXF_CONTEXT_SIZE;
    DrvWr wr = { .id = 1, .opcode = RXF_WR_WRITE, .flags = RXF_SEND_SIGNALED };

    drv_bring_up(qp, drv_default_attr(drv_av(&nic->drv, &nic->drv), qp->qpn));
    drv_queue_send(qp, &wr);
    qtest_writel(vm->qts, page - RXF_CONTEXT_SIZE + RXF_DB_QP, qp->qpn);
    qtest_writeq(vm->qts, page + RXF_DB_QP, qp->qpn);
    qtest_writew(vm->qts, page + RXF_DB_QP, qp->qpn);
    qtest_writel(vm->qts, page + RXF_DB_QP + 1, qp->qpn);
    rxf_assert_no_completion(qp);
    drv_arm_cq(qp->send_cq, false);
    drv_ring_qp(qp);
    drv_expect(qp->send_cq, 1, RXF_WC_SUCCESS);
    rxf_expect_event(nic, RXF_EVENT_COMPLETION, qp->send_cq->handle);
}

static void test_clock(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    uint64_t clock = nic->contexts.addr + RXF_CONTEXT_CLOCK;
    uint64_t now = qtest_readq(vm->qts, clock) + 10 * NANOSECONDS_PER_SECOND;

    rxf_advance(vm, 10 * NANOSECONDS_PER_SECOND);
    g_assert_cmpuint(qtest_readq(vm->qts, clock + RXF_CONTEXT_SIZE), ==, now);
    g_assert_cmpuint(qtest_readl(vm->qts, clock), ==, (uint32_t)now);
    g_assert_cmpuint(qtest_readl(vm->qts, clock + 4), ==, now >> 32);
    g_assert_cmpuint(qtest_readq(vm->qts, clock - 8), ==, 0);
}

static void assert_defaults(RxfNic *nic)
{
    g_assert_cmpuint(rxf_read_reg(nic, RXF_REG_VERSION), ==, RXF_ABI_VERSION);
    g_assert_cmphex(rxf_read_reg(nic, RXF_REG_STATUS), ==, RXF_STATUS_LINK_UP);
    g_assert_cmphex(rxf_read_reg(nic, RXF_REG_RX_MODE), ==, 0);
    g_assert_cmphex(rxf_read_reg(nic, RXF_REG_MAC_LO), ==, 0xab005452);
    g_assert_cmphex(rxf_read_reg(nic, RXF_REG_MAC_HI), ==, 0xefcd);
    g_assert_cmpuint(rxf_read_reg(nic, RXF_REG_MTU), ==, RXF_DEFAULT_MTU);
    for (int ring = RXF_RING_NET_TX; ring <= RXF_RING_NET_RX; ring++) {
        for (int reg = 0; reg <= RXF_RING_LOG_SLOTS; reg += 4) {
            g_assert_cmphex(rxf_read_reg(nic, RXF_REG_RING(ring) + reg), ==, 0);
        }
    }
}

static void change_registers(RxfNic *nic)
{
    static const struct {
        uint32_t reg, written, read;
    } writes[] = {
        { RXF_REG_VERSION, 7, RXF_ABI_VERSION },
        { RXF_REG_STATUS, ~0u, RXF_STATUS_LINK_UP },
        { RXF_REG_RX_MODE, ~0u, RXF_RX_MODE_PROMISC },
        { RXF_REG_MAC_LO, 0x44332202, 0x44332202 },
        { RXF_REG_MAC_HI, 0xffff6655, 0x6655 },
        { RXF_REG_MTU, RXF_MIN_MTU, RXF_MIN_MTU },
        { RXF_REG_MTU, RXF_MAX_MTU, RXF_MAX_MTU },
        { RXF_REG_MTU, RXF_MIN_MTU - 1, RXF_MAX_MTU },
        { RXF_REG_MTU, RXF_MAX_MTU + 1, RXF_MAX_MTU },
        { RXF_REG_RING(RXF_RING_NET_RX) + RXF_RING_BASE_HI, 0x12, 0x12 },
        { RXF_REG_RING(RXF_RING_NET_RX) + RXF_RING_BASE_LO, 0x3400, 0x3400 },
        { RXF_REG_RING(RXF_RING_NET_RX) + RXF_RING_LOG_SLOTS, 10, 10 },
    };

    for (int i = 0; i < ARRAY_SIZE(writes); i++) {
        rxf_write_reg(nic, writes[i].reg, writes[i].written);
        g_assert_cmphex(rxf_read_reg(nic, writes[i].reg), ==, writes[i].read);
    }
}

static void reset_by_register(RxfNic *nic)
{
    rxf_write_reg(nic, RXF_REG_RESET, 1);
    rxf_nic_start_driver(nic);
}

static void reset_function(RxfNic *nic)
{
    uint8_t cap = qpci_find_capability(nic->pdev, PCI_CAP_ID_EXP, 0);

    g_assert_true(qpci_config_readl(nic->pdev, cap + PCI_EXP_DEVCAP) &
                  PCI_EXP_DEVCAP_FLR);
    qpci_config_writew(nic->pdev, cap + PCI_EXP_DEVCTL, PCI_EXP_DEVCTL_BCR_FLR);
    g_assert_cmphex(qpci_config_readw(nic->pdev, PCI_COMMAND), ==, 0);
    rxf_nic_open(nic);
}

static void reset_system(RxfNic *nic)
{
    qtest_system_reset(nic->vm->qts);
    rxf_nic_open(nic);
}

/* With a request that waits on a timer, which must not outlive the reset */
static void test_reset(const void *data)
{
    void (*reset)(RxfNic *nic) = data;
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple(MAC, &nic);
    RxfPair pair = rxf_pmem_pair(nic, nic);
    uint64_t cq_ring = pair.requester->send_cq->ring.base;

    assert_defaults(nic);
    rxf_write(&pair, 0, 100, 1);
    drv_post_send(pair.requester, rxf_wr(&pair, RXF_WR_SEND, 0, 8));
    drv_create_srq(&nic->drv, 0, 2);
    drv_create_ah(&nic->drv, 0, drv_av(&nic->drv, &nic->drv));
    change_registers(nic);
    rxf_fill(vm, cq_ring, DRV_PAGE_SIZE, 2);

    reset(nic);
    rxf_advance(vm, 10 * NANOSECONDS_PER_SECOND);
    assert_defaults(nic);
    rxf_assert_empty(nic);
    g_assert_true(rxf_holds(vm, cq_ring, DRV_PAGE_SIZE, 2));
    g_assert_true(rxf_remote_holds(&pair, 0, 100, 1));
    rxf_assert_works(nic);
}

/* Accesses of less than 32 bits are ignored */
static void poke_narrow(RxfNic *nic, QPCIBar bar, unsigned offset)
{
    QTestState *qts = nic->vm->qts;

    qtest_writeb(qts, bar.addr + offset, 1);
    g_assert_cmphex(qtest_readb(qts, bar.addr + offset), ==, 0);
    if (offset % 2 == 0) {
        qtest_writew(qts, bar.addr + offset, 1);
        g_assert_cmphex(qtest_readw(qts, bar.addr + offset), ==, 0);
    }
}

/* Aligned or not. QEMU splits these, so they may reach a register. */
static void poke_wide(RxfNic *nic, QPCIBar bar, unsigned offset)
{
    static const uint64_t values[] = { 0, 1, 0x80000000, UINT64_MAX };
    QTestState *qts = nic->vm->qts;
    uint64_t addr = bar.addr + offset;

    for (int i = 0; i < ARRAY_SIZE(values); i++) {
        qtest_writel(qts, addr, values[i]);
        qtest_writeq(qts, addr, values[i]);
    }
    qtest_readl(qts, addr);
    qtest_readq(qts, addr);
}

/* Every byte up to just past the last register, and the end of the BAR */
static void poke_bar(RxfNic *nic, QPCIBar bar, unsigned used,
                     void (*poke)(RxfNic *nic, QPCIBar bar, unsigned offset))
{
    for (unsigned offset = 0; offset < RXF_BAR_SIZE; offset++) {
        if (offset < used + 8 || offset >= RXF_BAR_SIZE - 8) {
            poke(nic, bar, offset);
        }
    }
}

static void test_every_width(void)
{
    unsigned regs_end = RXF_REG_RING(RXF_NUM_PORT_RINGS);
    unsigned doorbells_end = RXF_DB_NET_ARM + 4;
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple(MAC, &nic);
    RxfPair pair = rxf_pair(nic, nic);

    poke_bar(nic, nic->regs, regs_end, poke_narrow);
    poke_bar(nic, nic->doorbells, doorbells_end, poke_narrow);
    assert_defaults(nic);
    poke_bar(nic, nic->doorbells, doorbells_end, poke_wide);
    poke_bar(nic, nic->contexts, doorbells_end, poke_narrow);
    poke_bar(nic, nic->contexts, doorbells_end, poke_wide);
    rxf_write(&pair, 0, 100, 1);

    poke_bar(nic, nic->regs, regs_end, poke_wide);
    poke_bar(nic, nic->doorbells, doorbells_end, poke_wide);
    poke_bar(nic, nic->pdev->msix_table_bar,
             RXF_NUM_VECTORS * PCI_MSIX_ENTRY_SIZE, poke_wide);
    reset_function(nic);
    assert_defaults(nic);
    rxf_assert_works(nic);
}

static void test_hot_plug(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);

    for (int i = 0; i < 3; i++) {
        RxfPair pair = rxf_pair(nic, nic);

        drv_arm_cq(pair.requester->send_cq, false);
        for (int n = 0; n < 60; n++) {
            DrvWr wr = rxf_wr(&pair, RXF_WR_WRITE, 0, RXF_BUFFER_SIZE);

            drv_queue_send(pair.requester, &wr);
        }
        /* With no receive, this one is still there however slow we are */
        drv_post_send(pair.requester, rxf_wr(&pair, RXF_WR_SEND, 0, 8));
        rxf_nic_unplug(nic);

        rxf_fill(vm, pair.remote.addr, RXF_BUFFER_SIZE, 1);
        rxf_advance(vm, 10 * NANOSECONDS_PER_SECOND);
        g_assert_true(rxf_remote_holds(&pair, 0, RXF_BUFFER_SIZE, 1));
        rxf_nic_plug(nic);
        rxf_assert_empty(nic);
    }
    rxf_assert_works(nic);
}

static void assert_add_fails(RxfVm *vm, const char *props, const char *cause)
{
    g_autofree char *reply = qtest_hmp(vm->qts, "device_add rxe-flush-pci,%s",
                                       props);

    g_assert_nonnull(strstr(reply, cause));
}

static void test_bad_properties(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);

    assert_add_fails(vm, "mac=01:00:00:00:00:01", "multicast");
    assert_add_fails(vm, "min-timeout-ms=3600001", "at most 3600000");
    qtest_qmp_assert_success(vm->qts, "{'execute': 'netdev_add', 'arguments': "
                             "{'type': 'hubport', 'id': 'hub', 'hubid': 0}}");
    assert_add_fails(vm, "thread=on,netdev=hub", "needs an rxe-flush-link");
    rxf_assert_works(nic);
}

void rxf_add_pci_tests(void)
{
    qtest_add_func("rxe-flush/pci/probe", test_probe);
    qtest_add_func("rxe-flush/pci/link", test_link);
    qtest_add_func("rxe-flush/pci/context-page", test_context_page);
    qtest_add_func("rxe-flush/pci/clock", test_clock);
    qtest_add_data_func("rxe-flush/pci/reset/register", reset_by_register,
                        test_reset);
    qtest_add_data_func("rxe-flush/pci/reset/function", reset_function,
                        test_reset);
    qtest_add_data_func("rxe-flush/pci/reset/system", reset_system, test_reset);
    qtest_add_func("rxe-flush/pci/every-width", test_every_width);
    qtest_add_func("rxe-flush/pci/hot-plug", test_hot_plug);
    qtest_add_func("rxe-flush/pci/bad-properties", test_bad_properties);
}
