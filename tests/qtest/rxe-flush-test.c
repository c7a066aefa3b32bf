/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * QTests for rxe-flush-pci
 */

#include "qemu/osdep.h"
#include "hw/rdma/rxe-flush-abi.h"
#include "libqos/pci-pc.h"

static void test_probe(void)
{
    QTestState *qts = qtest_init("-M q35 -nodefaults "
                                 "-device rxe-flush-pci,addr=4");
    QPCIBus *bus = qpci_new_pc(qts, NULL);
    g_autofree QPCIDevice *dev = qpci_device_find(bus, QPCI_DEVFN(4, 0));

    qpci_device_enable(dev);
    g_assert_cmpuint(qpci_io_readl(dev, qpci_iomap(dev, RXF_BAR_REGS, NULL),
                                   RXF_REG_VERSION), ==, RXF_ABI_VERSION);
    qpci_free_pc(bus);
    qtest_quit(qts);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    qtest_add_func("rxe-flush/pci/probe", test_probe);
    return g_test_run();
}
