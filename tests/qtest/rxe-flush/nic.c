/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The test driver's bus: one NIC's BARs and interrupts
 */

#include "qemu/osdep.h"
#include "hw/pci/pci_regs.h"
#include "qemu/bswap.h"

#include "machine.h"

#define MESSAGE_DATA 0x1234

uint32_t rxf_read_reg(RxfNic *nic, uint32_t reg)
{
    return qpci_io_readl(nic->pdev, nic->regs, reg);
}

void rxf_write_reg(RxfNic *nic, uint32_t reg, uint32_t value)
{
    qpci_io_writel(nic->pdev, nic->regs, reg, value);
}

void rxf_doorbell(RxfNic *nic, uint32_t doorbell, uint32_t value)
{
    qpci_io_writel(nic->pdev, nic->doorbells, doorbell, value);
}

static void bus_read(void *nic, uint64_t addr, void *buf, size_t len)
{
    qtest_bufread(((RxfNic *)nic)->vm->qts, addr, buf, len);
}

static void bus_write(void *nic, uint64_t addr, const void *buf, size_t len)
{
    qtest_bufwrite(((RxfNic *)nic)->vm->qts, addr, buf, len);
}

static uint64_t bus_alloc(void *nic, size_t len)
{
    return rxf_alloc(((RxfNic *)nic)->vm, len);
}

static void bus_write_reg(void *nic, uint32_t reg, uint32_t value)
{
    rxf_write_reg(nic, reg, value);
}

static void bus_doorbell(void *nic, uint32_t doorbell, uint32_t value)
{
    rxf_doorbell(nic, doorbell, value);
}

static void bus_write_context(void *opaque, uint32_t offset, uint32_t value)
{
    RxfNic *nic = opaque;

    qpci_io_writel(nic->pdev, nic->contexts, offset, value);
}

static bool bus_wait(void *nic)
{
    return rxf_keep_waiting();
}

static const DrvBus bus = {
    .read = bus_read,
    .write = bus_write,
    .alloc = bus_alloc,
    .write_reg = bus_write_reg,
    .doorbell = bus_doorbell,
    .write_context = bus_write_context,
    .wait = bus_wait,
};

void rxf_nic_start_driver(RxfNic *nic)
{
    static const uint8_t gid[16] = { [10] = 0xff, 0xff, 192, 0, 2 };
    Drv *drv = &nic->drv;

    drv_cleanup(drv);
    drv_init(drv, &bus, nic);
    stl_le_p(drv->mac, rxf_read_reg(nic, RXF_REG_MAC_LO));
    stw_le_p(drv->mac + 4, rxf_read_reg(nic, RXF_REG_MAC_HI));
    memcpy(drv->gid, gid, sizeof(gid));
    drv->gid[15] = drv->mac[5];
}

void rxf_aim_vector(RxfNic *nic, enum rxf_vector vector, uint64_t addr,
                    uint32_t data)
{
    QPCIDevice *pdev = nic->pdev;
    QPCIBar bar = pdev->msix_table_bar;
    uint64_t entry = pdev->msix_table_off + vector * PCI_MSIX_ENTRY_SIZE;

    qpci_io_writel(pdev, bar, entry + PCI_MSIX_ENTRY_LOWER_ADDR, addr);
    qpci_io_writel(pdev, bar, entry + PCI_MSIX_ENTRY_UPPER_ADDR, addr >> 32);
    qpci_io_writel(pdev, bar, entry + PCI_MSIX_ENTRY_DATA, data);
    qpci_io_writel(pdev, bar, entry + PCI_MSIX_ENTRY_VECTOR_CTRL, 0);
}

void rxf_nic_open(RxfNic *nic)
{
    g_free(nic->pdev);
    nic->pdev = qpci_device_find(nic->vm->bus, QPCI_DEVFN(nic->slot, 0));
    g_assert_nonnull(nic->pdev);
    nic->regs = qpci_iomap(nic->pdev, RXF_BAR_REGS, NULL);
    nic->doorbells = qpci_iomap(nic->pdev, RXF_BAR_DOORBELLS, NULL);
    qpci_msix_enable(nic->pdev);
    nic->contexts = qpci_iomap(nic->pdev, RXF_BAR_CONTEXTS, NULL);
    qpci_device_enable(nic->pdev);
    nic->messages = rxf_alloc(nic->vm, RXF_NUM_VECTORS * sizeof(uint32_t));
    for (int vector = 0; vector < RXF_NUM_VECTORS; vector++) {
        rxf_aim_vector(nic, vector, nic->messages + vector * sizeof(uint32_t),
                       MESSAGE_DATA + vector);
    }
    rxf_nic_start_driver(nic);
}

void rxf_nic_unplug(RxfNic *nic)
{
    qpci_unplug_acpi_device_test(nic->vm->qts, nic->id, nic->slot);
}

void rxf_nic_plug(RxfNic *nic)
{
    g_autofree char *addr = g_strdup_printf("%x", nic->slot);

    qtest_qmp_device_add(nic->vm->qts, "rxe-flush-pci", nic->id,
                         "{'addr': %s}", addr);
    rxf_nic_open(nic);
}

void rxf_set_link(RxfNic *nic, bool up)
{
    qtest_qmp_assert_success(nic->vm->qts, "{'execute': 'set_link', "
                             "'arguments': {'name': %s, 'up': %i}}",
                             nic->id, up);
}

bool rxf_take_interrupt(RxfNic *nic, enum rxf_vector vector)
{
    uint64_t addr = nic->messages + vector * sizeof(uint32_t);
    uint32_t data;

    rxf_settle(nic->vm);
    data = qtest_readl(nic->vm->qts, addr);
    if (data) {
        g_assert_cmphex(data, ==, MESSAGE_DATA + vector);
        qtest_writel(nic->vm->qts, addr, 0);
    }
    return data;
}

void rxf_expect_event(RxfNic *nic, enum rxf_event_type type, uint32_t handle)
{
    enum rxf_port_ring eq = type == RXF_EVENT_COMPLETION
                            ? RXF_RING_COMPLETION_EQ : RXF_RING_ASYNC_EQ;
    struct rxf_event event;

    RXF_WAIT_FOR(drv_next_event(&nic->drv, eq, &event));
    g_assert_cmpuint(le32_to_cpu(event.type), ==, type);
    g_assert_cmphex(le32_to_cpu(event.handle), ==, handle);
}

void rxf_assert_empty(RxfNic *nic)
{
    for (int counter = RXF_CNT_QPS; counter <= RXF_CNT_PAGES; counter++) {
        g_assert_cmpuint(drv_counter(&nic->drv, counter), ==, 0);
    }
}
