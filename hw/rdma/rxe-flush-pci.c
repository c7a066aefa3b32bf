/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: the PCI Express function
 */

#include "qemu/osdep.h"
#include "hw/pci/msix.h"
#include "hw/pci/pcie.h"
#include "qapi/error.h"
#include "qemu/module.h"
#include "qemu/units.h"

#include "rxe-flush.h"
#include "rxe-flush-compat.h"
#include "rxe-flush-pmem.h"
#include "trace.h"

#define MAX_MIN_TIMEOUT_MS (60 * 60 * 1000)

/* Frames that the backend still holds, and what is in pmem, are not ours */
void rxf_reset(RxfState *s)
{
    trace_rxf_reset(s);
    roce_reset(s->roce);
    s->mac = s->conf.macaddr;
    s->mtu = RXF_DEFAULT_MTU;
    s->rx_mode = 0;
    memset(s->rings, 0, sizeof(s->rings));
    s->net_armed = false;
    s->tx_waiting = false;
    s->irqs = 0;
    rxf_net_update_port(s);
}

static void rxf_reset_hold(Object *obj, ResetType type)
{
    rxf_reset(RXE_FLUSH_PCI(obj));
}

static bool rxf_parse_platform(RxfState *s, Error **errp)
{
    static const char *const names[RXF_NUM_PLATFORMS] = {
        [RXF_PLATFORM_STRICT] = "strict",
        [RXF_PLATFORM_DDIO_OFF] = "ddio-off",
        [RXF_PLATFORM_EADR] = "eadr",
    };

    for (s->platform = 0; s->platform < RXF_NUM_PLATFORMS; s->platform++) {
        if (!s->platform_name ||
            !g_ascii_strcasecmp(s->platform_name, names[s->platform])) {
            return true;
        }
    }
    error_setg(errp, "platform is '%s', and must be strict, ddio-off or eadr",
               s->platform_name);
    return false;
}

static bool rxf_check_properties(RxfState *s, Error **errp)
{
    if (s->conf.macaddr.a[0] & 1) {
        error_setg(errp, "mac must not be a multicast address");
        return false;
    }
    if (s->conf.peers.queues > 1) {
        error_setg(errp, "netdev must have a single queue");
        return false;
    }
    if (s->min_timeout_ms > MAX_MIN_TIMEOUT_MS) {
        error_setg(errp, "min-timeout-ms must be at most %d",
                   MAX_MIN_TIMEOUT_MS);
        return false;
    }
    if (s->unflushed_limit < 4 * KiB ||
        s->unflushed_limit > ROCE_TRACKER_MAX_LIMIT) {
        error_setg(errp, "unflushed-limit must be from 4K to 4G");
        return false;
    }
    return rxf_parse_platform(s, errp);
}

static void rxf_init_bar(RxfState *s, int bar, MemoryRegion *mr,
                         const MemoryRegionOps *ops, const char *name)
{
    memory_region_init_io(mr, OBJECT(s), ops, s, name, RXF_BAR_SIZE);
    pci_register_bar(PCI_DEVICE(s), bar, PCI_BASE_ADDRESS_SPACE_MEMORY, mr);
}

static bool rxf_init_pci(RxfState *s, Error **errp)
{
    PCIDevice *pdev = PCI_DEVICE(s);

    if (pcie_endpoint_cap_init(pdev, 0x80) < 0) {
        error_setg(errp, "cannot add the PCI Express capability");
        return false;
    }
    pcie_cap_flr_init(pdev);
    if (msix_init_exclusive_bar(pdev, RXF_NUM_VECTORS, RXF_BAR_MSIX, errp)) {
        pcie_cap_exit(pdev);
        return false;
    }
    for (int vector = 0; vector < RXF_NUM_VECTORS; vector++) {
        msix_vector_use(pdev, vector);
    }
    rxf_init_bar(s, RXF_BAR_REGS, &s->regs, &rxf_reg_ops, "rxe-flush-regs");
    rxf_init_bar(s, RXF_BAR_DOORBELLS, &s->doorbells, &rxf_doorbell_ops,
                 "rxe-flush-doorbells");
    return true;
}

static void rxf_realize(PCIDevice *pdev, Error **errp)
{
    RxfState *s = RXE_FLUSH_PCI(pdev);

    if (!rxf_check_properties(s, errp) || !rxf_init_pci(s, errp)) {
        return;
    }
    rxf_pmem_init();
    rxf_net_init(s);
    rxf_engine_init(s);
    rxf_power_init(s);
    rxf_reset(s);
}

static void rxf_exit(PCIDevice *pdev)
{
    RxfState *s = RXE_FLUSH_PCI(pdev);

    rxf_power_cleanup(s);
    rxf_net_cleanup(s);
    rxf_engine_cleanup(s);
    msix_uninit_exclusive_bar(pdev);
    pcie_cap_exit(pdev);
}

static void rxf_write_config(PCIDevice *pdev, uint32_t addr, uint32_t value,
                             int len)
{
    pci_default_write_config(pdev, addr, value, len);
    pcie_cap_flr_write_config(pdev, addr, value, len);
}

static const Property rxf_properties[] = {
    DEFINE_NIC_PROPERTIES(RxfState, conf),
    DEFINE_PROP_BOOL("flush", RxfState, flush, true),
    DEFINE_PROP_UINT32("min-timeout-ms", RxfState, min_timeout_ms, 4000),
    DEFINE_PROP_STRING("platform", RxfState, platform_name),
    DEFINE_PROP_SIZE("unflushed-limit", RxfState, unflushed_limit, 128 * MiB),
    DEFINE_PROP_BOOL("only-flush-persists", RxfState, only_flush_persists,
                     false),
    DEFINE_PROP_BOOL("mirror-loopback", RxfState, mirror_loopback, false),
};

static void rxf_describe_properties(ObjectClass *klass)
{
    object_class_property_set_description(klass, "flush",
        "Offer and execute RDMA FLUSH");
    object_class_property_set_description(klass, "min-timeout-ms",
        "The least time for which a QP waits for a silent peer");
    object_class_property_set_description(klass, "platform",
        "What makes a write durable: strict (the default), ddio-off or eadr");
    object_class_property_set_description(klass, "unflushed-limit",
        "How much of an NVDIMM can be unflushed before the oldest persists");
    object_class_property_set_description(klass, "only-flush-persists",
        "The guest's CPU persists no remote write, so KVM may lose power");
    object_class_property_set_description(klass, "mirror-loopback",
        "Copy looped-back frames to the netdev, for a capture");
}

static void rxf_class_init(ObjectClass *klass, RxfClassData *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);
    PCIDeviceClass *pc = PCI_DEVICE_CLASS(klass);

    pc->realize = rxf_realize;
    pc->exit = rxf_exit;
    pc->config_write = rxf_write_config;
    pc->vendor_id = RXF_PCI_VENDOR_ID;
    pc->device_id = RXF_PCI_DEVICE_ID;
    pc->revision = RXF_ABI_VERSION;
    pc->class_id = PCI_CLASS_NETWORK_ETHERNET;

    RESETTABLE_CLASS(klass)->phases.hold = rxf_reset_hold;
    dc->desc = "RoCEv2 RDMA NIC with FLUSH to persistent memory";
    dc->vmsd = &rxf_vmstate;
    set_bit(DEVICE_CATEGORY_NETWORK, dc->categories);
    device_class_set_props(dc, rxf_properties);
    rxf_describe_properties(klass);
    rxf_monitor_class_init(klass);
    rxf_power_class_init(klass);
}

static const TypeInfo rxf_types[] = {
    {
        .name = TYPE_RXE_FLUSH_PCI,
        .parent = TYPE_PCI_DEVICE,
        .instance_size = sizeof(RxfState),
        .class_init = rxf_class_init,
        .interfaces = (InterfaceInfo[]) {
            { INTERFACE_PCIE_DEVICE },
            { }
        },
    },
};

DEFINE_TYPES(rxf_types)
