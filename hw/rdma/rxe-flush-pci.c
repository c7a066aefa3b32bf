/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: the PCI Express function
 */

#include "qemu/osdep.h"
#include "hw/pci/msix.h"
#include "hw/pci/pcie.h"
#include "qapi/error.h"
#include "qapi/visitor.h"
#include "qemu/cutils.h"
#include "qemu/log.h"
#include "qemu/module.h"
#include "qemu/timer.h"
#include "system/kvm.h"
#include "system/runstate.h"

#include "hw/rdma/rxe-flush-compat.h"
#include "hw/rdma/rxe-flush-config.h"
#include "hw/rdma/rxe-flush-dma.h"
#include "hw/rdma/rxe-flush-loop.h"
#include "hw/rdma/rxe-flush-migrate.h"
#include "hw/rdma/rxe-flush-monitor.h"
#include "hw/rdma/rxe-flush-net.h"
#include "hw/rdma/rxe-flush-pmem.h"
#include "hw/rdma/rxe-flush-power.h"
#include "hw/rdma/rxe-flush-seeded.h"
#include "hw/rdma/rxe-flush-stores.h"
#include "trace.h"

#define MAX_MIN_TIMEOUT_MS (60 * 60 * 1000)

static void rxf_log_line(void *opaque, const char *line)
{
    trace_rxf_err_guest(opaque, line);
    qemu_log_mask(LOG_GUEST_ERROR, "%s: %s\n",
                  DEVICE(opaque)->id ?: TYPE_RXE_FLUSH_PCI, line);
}

static void rxf_command_done(void *opaque, const struct rxf_command *cmd)
{
    trace_rxf_command(opaque, cmd->opcode, le32_to_cpu(cmd->handle),
                      le16_to_cpu(cmd->status));
}

static const RxfHostOps rxf_host_ops = {
    .dma_read = rxf_dma_read,
    .dma_lend = rxf_dma_lend,
    .dma_write = rxf_dma_write,
    .dma_atomic = rxf_dma_atomic,
    .find_pmem = rxf_find_pmem,
    .send = rxf_net_send,
    .find_lane = rxf_net_find_lane,
    .is_silent = rxf_net_is_silent,
    .why_lost = rxf_net_why_lost,
    .now_ns = rxf_now_ns,
    .set_timer = rxf_set_timer,
    .schedule = rxf_schedule,
    .interrupt = rxf_interrupt,
    .log = rxf_log_line,
    .command_done = rxf_command_done,
};

static uint64_t rxf_reg_read(void *opaque, hwaddr offset, unsigned size)
{
    RxfState *s = opaque;
    uint32_t value;

    RXF_ACCESS_GUARD(s);
    value = rxf_nic_read_reg(s->nic, offset);
    trace_rxf_reg_read(s, offset, value);
    return value;
}

static void rxf_reg_write(void *opaque, hwaddr offset, uint64_t value,
                          unsigned size)
{
    RxfState *s = opaque;

    RXF_ACCESS_GUARD(s);
    trace_rxf_reg_write(s, offset, value);
    rxf_nic_write_reg(s->nic, offset, value);
    rxf_net_update(s);
}

static uint64_t rxf_doorbell_read(void *opaque, hwaddr offset, unsigned size)
{
    rxf_log_line(opaque, "doorbells cannot be read");
    return 0;
}

static void rxf_doorbell_write(void *opaque, hwaddr offset, uint64_t value,
                               unsigned size)
{
    RxfState *s = opaque;

    RXF_ACCESS_GUARD(s);
    rxf_loop_doorbell(s, (RxfDoorbell) { RXF_BAR_DOORBELLS, offset, value });
    if (lockstep_enabled()) {
        lockstep_device_event();
    }
}

static uint64_t rxf_context_read(void *opaque, hwaddr offset, unsigned size)
{
    RxfState *s = opaque;
    uint64_t value = lockstep_enabled() ? rxf_seeded_read(offset) : 0;

    RXF_ACCESS_GUARD(s);
    return extract64(value ?: rxf_nic_read_context(s->nic, offset), 0,
                     8 * size);
}

static void rxf_context_write(void *opaque, hwaddr offset, uint64_t value,
                              unsigned size)
{
    RxfState *s = opaque;

    if (size == 4 && offset % 4 == 0) {
        RXF_ACCESS_GUARD(s);
        rxf_loop_doorbell(s, (RxfDoorbell) { RXF_BAR_CONTEXTS, offset, value });
    }
    if (lockstep_enabled()) {
        rxf_seeded_write(offset, value);
    }
}

/* A CPU may have found the BAR just before another unplugged the device */
static bool rxf_accepts(void *opaque, hwaddr offset, unsigned size,
                        bool is_write, MemTxAttrs attrs)
{
    RxfState *s = opaque;

    return s->nic;
}

static const MemoryRegionOps rxf_reg_ops = {
    .read = rxf_reg_read,
    .write = rxf_reg_write,
    .endianness = DEVICE_LITTLE_ENDIAN,
    .valid = { .min_access_size = 4, .max_access_size = 4,
               .accepts = rxf_accepts },
};

static const MemoryRegionOps rxf_doorbell_ops = {
    .read = rxf_doorbell_read,
    .write = rxf_doorbell_write,
    .endianness = DEVICE_LITTLE_ENDIAN,
    .valid = { .min_access_size = 4, .max_access_size = 4,
               .accepts = rxf_accepts },
};

/* Any access is taken, since a process must not make the bus fail one */
static const MemoryRegionOps rxf_context_ops = {
    .read = rxf_context_read,
    .write = rxf_context_write,
    .endianness = DEVICE_LITTLE_ENDIAN,
    .valid = { .min_access_size = 1, .max_access_size = 8, .unaligned = true,
               .accepts = rxf_accepts },
    .impl = { .min_access_size = 1, .max_access_size = 8, .unaligned = true },
};

/* In the first phase, or the thread's DMA could follow the reloading of ROMs */
static void rxf_reset_enter(Object *obj, ResetType type)
{
    RxfState *s = RXE_FLUSH_PCI(obj);

    RXF_LOCK_GUARD();
    trace_rxf_reset(s);
    rxf_loop_reset(s);
    rxf_nic_reset(s->nic);
    rxf_net_update(s);
}

static bool rxf_parse_platform(RxfState *s, Error **errp)
{
    static const char *const names[PMEM_NUM_PLATFORMS] = {
        [PMEM_STRICT] = "strict",
        [PMEM_DDIO_OFF] = "ddio-off",
        [PMEM_EADR] = "eadr",
    };

    for (int i = 0; i < PMEM_NUM_PLATFORMS; i++) {
        if (!s->platform_name ||
            !g_ascii_strcasecmp(s->platform_name, names[i])) {
            s->config.platform = i;
            return true;
        }
    }
    error_setg(errp, "platform is '%s', and must be strict, ddio-off or eadr",
               s->platform_name);
    return false;
}

static bool rxf_parse_strictness(RxfState *s, Error **errp)
{
    RxfError err;

    s->config.limits = s->limits;
    if (!rxf_nic_check_limits(s->limits, &err)) {
        error_setg(errp, "limits: %s", err.text);
        return false;
    }
    s->config.shuffle = s->shuffle;
    if (s->shuffle &&
        parse_uint_full(s->shuffle, 0, &s->config.shuffle_seed)) {
        error_setg(errp, "shuffle is '%s', and must be a seed: a whole number "
                   "below 2^64", s->shuffle);
        return false;
    }
    return true;
}

/* Any netdev but a link needs the BQL for each frame */
static bool rxf_netdev_suits_thread(RxfState *s)
{
    return !s->conf.peers.ncs[0] || rxf_is_link(s->conf.peers.ncs[0]);
}

static bool rxf_wants_thread(RxfState *s)
{
    return s->thread == ON_OFF_AUTO_AUTO
           ? kvm_enabled() && rxf_netdev_suits_thread(s)
           : s->thread == ON_OFF_AUTO_ON;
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
    if (s->thread == ON_OFF_AUTO_ON && lockstep_enabled()) {
        error_setg(errp, "thread=on would make a seeded run differ each time");
        return false;
    }
    if (s->thread == ON_OFF_AUTO_ON && !rxf_netdev_suits_thread(s)) {
        error_setg(errp, "thread=on needs an rxe-flush-link as the netdev");
        return false;
    }
    if (!rxf_parse_platform(s, errp) || !rxf_parse_strictness(s, errp)) {
        return false;
    }
    if (!pmem_admits(rxf_pmem_domain(), s->config.platform)) {
        error_setg(errp, "platform=eadr describes the whole VM, so all its "
                   "devices must have it, or none");
        return false;
    }
    return true;
}

static void rxf_init_bar(RxfState *s, int bar, MemoryRegion *mr,
                         const MemoryRegionOps *ops, const char *name,
                         uint64_t size)
{
    memory_region_init_io(mr, OBJECT(s), ops, s, name, size);
    pci_register_bar(PCI_DEVICE(s), bar, PCI_BASE_ADDRESS_SPACE_MEMORY, mr);
}

/*
 * Enough for the port's 100 Gb/s. A VM that was saved with a slower link must
 * load, so these registers are not compared then, and it keeps what it had.
 */
static void rxf_init_pcie_speed(PCIDevice *pdev)
{
    uint8_t *cmask = pdev->cmask + pdev->exp.exp_cap;

    rxf_pcie_fill_link(pdev, QEMU_PCI_EXP_LNK_X16, QEMU_PCI_EXP_LNK_16GT);
    pci_set_long(cmask + PCI_EXP_LNKCAP, 0);
    pci_set_long(cmask + PCI_EXP_LNKCAP2, 0);
    pci_set_word(cmask + PCI_EXP_LNKCTL2, 0);
}

static bool rxf_init_pci(RxfState *s, Error **errp)
{
    PCIDevice *pdev = PCI_DEVICE(s);

    if (pcie_endpoint_cap_init(pdev, 0x80) < 0) {
        error_setg(errp, "cannot add the PCI Express capability");
        return false;
    }
    pcie_cap_flr_init(pdev);
    rxf_init_pcie_speed(pdev);
    if (msix_init_exclusive_bar(pdev, RXF_NUM_VECTORS, RXF_BAR_MSIX, errp)) {
        pcie_cap_exit(pdev);
        return false;
    }
    for (int vector = 0; vector < RXF_NUM_VECTORS; vector++) {
        msix_vector_use(pdev, vector);
    }
    rxf_init_bar(s, RXF_BAR_REGS, &s->regs, &rxf_reg_ops, "rxe-flush-regs",
                 RXF_BAR_SIZE);
    rxf_init_bar(s, RXF_BAR_DOORBELLS, &s->doorbells, &rxf_doorbell_ops,
                 "rxe-flush-doorbells", RXF_BAR_SIZE);
    rxf_init_bar(s, RXF_BAR_CONTEXTS, &s->contexts, &rxf_context_ops,
                 "rxe-flush-contexts", RXF_NUM_CONTEXTS * RXF_CONTEXT_SIZE);
#ifdef RXF_HAVE_IO_WITHIN_TB
    s->doorbells.io_within_tb = s->contexts.io_within_tb = true;
#endif
    return true;
}

static void rxf_exit(PCIDevice *pdev)
{
    RxfState *s = RXE_FLUSH_PCI(pdev);

    RXF_LOCK_GUARD();
    rxf_net_cleanup(s);
    g_clear_pointer(&s->nic, rxf_nic_free);
    rxf_loop_cleanup(s);
    rxf_dma_cleanup(s);
    msix_uninit_exclusive_bar(pdev);
    pcie_cap_exit(pdev);
}

static void rxf_start_nic(RxfState *s, const RxfConfig *config)
{
    s->nic = rxf_nic_new(config, rxf_pmem_domain(), &rxf_host_ops, s);
    rxf_nic_set_faults(s->nic, &s->faults);
    rxf_nic_set_paused(s->nic, !runstate_is_running());
    rxf_net_update(s);
}

/* A reset leaves what the NIC has learned, which a load does not replace */
static void rxf_renew(Object *obj, Visitor *v, const char *name, void *opaque,
                      Error **errp)
{
    RxfState *s = RXE_FLUSH_PCI(obj);
    RxfConfig config = s->config;
    uint64_t seed;

    if (!rxf_check_realized(obj, errp) ||
        !visit_type_uint64(v, name, &seed, errp)) {
        return;
    }
    if (runstate_is_running()) {
        error_setg(errp, "the VM must be stopped");
        return;
    }
    if (seed && !config.shuffle) {
        config.shuffle = true;
        config.shuffle_seed = seed;
    }
    RXF_LOCK_GUARD();
    rxf_nic_free(s->nic);
    rxf_start_nic(s, &config);
}

static void rxf_realize(PCIDevice *pdev, Error **errp)
{
    RxfState *s = RXE_FLUSH_PCI(pdev);
    bool threaded = rxf_wants_thread(s);

    s->pmem = rxf_pmem();
    if (!rxf_check_properties(s, errp) ||
        (threaded && !rxf_thread_start(errp)) || !rxf_init_pci(s, errp)) {
        return;
    }
    RXF_LOCK_GUARD();
    rxf_dma_init(s);
    rxf_net_init(s);
    rxf_loop_init(s);
    memcpy(s->config.mac, s->conf.macaddr.a, sizeof(s->config.mac));
    s->config.patience_ns = (int64_t)s->min_timeout_ms * SCALE_MS;
    s->config.log = s->trace ? rxf_trace_log(s->trace) : NULL;
    rxf_start_nic(s, &s->config);
    if (!rxf_net_set_rate(s, &s->faults, errp)) {
        rxf_exit(pdev);
    } else if (threaded) {
        rxf_loop_use_thread(s);
    }
}

static void rxf_write_config(PCIDevice *pdev, uint32_t addr, uint32_t value,
                             int len)
{
    /* This may take away the BARs, DMA or interrupts */
    rxf_loop_settle(RXE_FLUSH_PCI(pdev));
    pci_default_write_config(pdev, addr, value, len);
    pcie_cap_flr_write_config(pdev, addr, value, len);
}

static const Property rxf_properties[] = {
    DEFINE_NIC_PROPERTIES(RxfState, conf),
    DEFINE_PROP_BOOL("flush", RxfState, config.flush, true),
    DEFINE_PROP_UINT32("min-timeout-ms", RxfState, min_timeout_ms, 4000),
    DEFINE_PROP_STRING("platform", RxfState, platform_name),
    DEFINE_PROP_BOOL("mirror-loopback", RxfState, config.mirror_loopback,
                     false),
    DEFINE_PROP_BOOL("sanitize", RxfState, config.sanitize, false),
    DEFINE_PROP_STRING("limits", RxfState, limits),
    DEFINE_PROP_STRING("shuffle", RxfState, shuffle),
    DEFINE_PROP_ON_OFF_AUTO("thread", RxfState, thread, ON_OFF_AUTO_AUTO),
    DEFINE_PROP_LINK("trace", RxfState, trace, TYPE_RXF_TRACE, RxfTrace *),
    DEFINE_PROP_UINT8("trace-rail", RxfState, config.rail, 0),
};

static void rxf_describe_properties(ObjectClass *klass)
{
    object_class_property_set_description(klass, "flush",
        "Offer and execute RDMA FLUSH");
    object_class_property_set_description(klass, "min-timeout-ms",
        "How long a QP waits for a peer that may not be running");
    object_class_property_set_description(klass, "platform",
        "What makes a write durable: strict (the default), ddio-off or eadr");
    object_class_property_set_description(klass, "mirror-loopback",
        "Copy looped-back frames to the netdev, for a capture");
    object_class_property_set_description(klass, "sanitize",
        "Look for misuse of verbs, and list it in findings");
    object_class_property_set_description(klass, "limits",
        "Lower limits, such as 'max_sge=6 max_srq=0'");
    object_class_property_set_description(klass, "shuffle",
        "A seed: do what hardware may do and seldom does");
    object_class_property_set_description(klass, "thread",
        "Run in a thread of its own; auto does so under KVM");
    object_class_property_set_description(klass, "trace",
        "The rxe-flush-trace that records what it does");
    object_class_property_set_description(klass, "trace-rail",
        "Its number among the NICs of that record");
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

    RESETTABLE_CLASS(klass)->phases.enter = rxf_reset_enter;
    dc->desc = "RoCEv2 RDMA NIC with FLUSH to persistent memory";
    dc->vmsd = &rxf_vmstate;
    set_bit(DEVICE_CATEGORY_NETWORK, dc->categories);
    device_class_set_props(dc, rxf_properties);
    rxf_describe_properties(klass);
    object_class_property_add(klass, "renew", "uint64", NULL, rxf_renew, NULL,
                              NULL);
    object_class_property_set_description(klass, "renew",
        "Before a load: start anew, shuffling with this seed if it is not 0 "
        "(QMP only)");
    rxf_monitor_class_init(klass);
    rxf_power_class_init(klass);
    rxf_stores_class_init(klass);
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
