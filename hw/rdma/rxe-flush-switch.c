/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: the ports of a PCI Express switch that is as fast as the NIC
 *
 * QEMU's only switch says 2.5 GT/s x1, and libraries rate a NIC by the slowest
 * link on the way to it.
 */

#include "qemu/osdep.h"
#include "hw/pci/pcie.h"
#include "hw/pci/pcie_port.h"
#include "qapi/error.h"

#include "hw/rdma/rxe-flush-compat.h"

#define TYPE_UPSTREAM "x3130-upstream"

static void rxf_upstream_realize(PCIDevice *pdev, Error **errp)
{
    ERRP_GUARD();

    PCI_DEVICE_CLASS(object_class_by_name(TYPE_UPSTREAM))->realize(pdev, errp);
    if (!*errp) {
        rxf_pcie_fill_link(pdev, QEMU_PCI_EXP_LNK_X16, QEMU_PCI_EXP_LNK_16GT);
    }
}

static void rxf_upstream_class_init(ObjectClass *klass, RxfClassData *data)
{
    PCI_DEVICE_CLASS(klass)->realize = rxf_upstream_realize;
    DEVICE_CLASS(klass)->desc = "Upstream port of a switch, at 16 GT/s x16";
}

static void rxf_downstream_init(Object *obj)
{
    PCIE_SLOT(obj)->speed = QEMU_PCI_EXP_LNK_16GT;
    PCIE_SLOT(obj)->width = QEMU_PCI_EXP_LNK_X16;
}

static void rxf_downstream_class_init(ObjectClass *klass, RxfClassData *data)
{
    DEVICE_CLASS(klass)->desc = "Downstream port of a switch, at 16 GT/s x16";
}

static const TypeInfo rxf_switch_types[] = {
    {
        .name = "rxe-flush-upstream",
        .parent = TYPE_UPSTREAM,
        .class_init = rxf_upstream_class_init,
    },
    {
        .name = "rxe-flush-downstream",
        .parent = "xio3130-downstream",
        .instance_init = rxf_downstream_init,
        .class_init = rxf_downstream_class_init,
    },
};

DEFINE_TYPES(rxf_switch_types)
