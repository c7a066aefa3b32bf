/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: interrupts that go straight to KVM, from any thread
 *
 * A vector gets an irqfd when it is raised the ordinary way, and loses it when
 * masked. So only QEMU's own MSI-X code deals with masks and pending bits.
 */

#include "qemu/osdep.h"
#include "hw/pci/msi.h"
#include "hw/pci/msix.h"
#include "qemu/units.h"
#include "system/kvm.h"

#include "hw/rdma/rxe-flush-compat.h"
#include "hw/rdma/rxe-flush-irqfd.h"
#include "trace.h"

/* x86's. KVM would take a message to any other address for an interrupt too. */
#define MSI_BASE    0xfee00000u
#define MSI_SIZE    (1 * MiB)

bool rxf_vector_is_for_cpu(RxfState *s, unsigned vector)
{
    return msix_get_message(PCI_DEVICE(s), vector).address - MSI_BASE <
           MSI_SIZE;
}

static bool rxf_can_route(RxfState *s, unsigned vector)
{
    PCIDevice *pdev = PCI_DEVICE(s);

    return s->threaded && kvm_msi_via_irqfd_enabled() && msix_enabled(pdev) &&
           !msix_is_masked(pdev, vector) &&
           pci_get_word(pdev->config + PCI_COMMAND) & PCI_COMMAND_MASTER &&
           rxf_vector_is_for_cpu(s, vector);
}

static void rxf_release(RxfIrqfd *it)
{
    if (it->virq >= 0) {
        kvm_irqchip_release_virq(kvm_state, it->virq);
    }
    event_notifier_cleanup(&it->notifier);
}

void rxf_irqfd_route(RxfState *s, unsigned vector)
{
    RxfIrqfd *it = &s->irqfds[vector];
    RxfRouteChange change;

    if (it->routed || !rxf_can_route(s, vector) ||
        event_notifier_init(&it->notifier, false)) {
        return;
    }
    change = rxf_begin_route_changes();
    it->virq = kvm_irqchip_add_msi_route(&change, vector, PCI_DEVICE(s));
    if (it->virq >= 0) {
        kvm_irqchip_commit_routes(kvm_state);
        it->routed = !kvm_irqchip_add_irqfd_notifier_gsi(kvm_state,
                                                         &it->notifier, NULL,
                                                         it->virq);
    }
    if (!it->routed) {
        rxf_release(it);
    }
}

/* KVM first delivers what it has been given */
static void rxf_unroute(PCIDevice *pdev, unsigned vector)
{
    RxfIrqfd *it = &RXE_FLUSH_PCI(pdev)->irqfds[vector];

    RXF_LOCK_GUARD();
    if (it->routed) {
        it->routed = false;
        kvm_irqchip_remove_irqfd_notifier_gsi(kvm_state, &it->notifier,
                                              it->virq);
        rxf_release(it);
    }
}

void rxf_irqfd_unroute_all(RxfState *s)
{
    for (int vector = 0; vector < RXF_NUM_VECTORS; vector++) {
        rxf_unroute(PCI_DEVICE(s), vector);
    }
}

void rxf_irqfd_raise(RxfState *s)
{
    for (int vector = 0; vector < RXF_NUM_VECTORS; vector++) {
        RxfIrqfd *it = &s->irqfds[vector];

        if (it->routed && rxf_nic_take_interrupt(s->nic, vector)) {
            trace_rxf_irqfd(s, vector);
            event_notifier_set(&it->notifier);
        }
    }
}

static int rxf_unmasked(PCIDevice *pdev, unsigned vector, MSIMessage message)
{
    return 0;
}

void rxf_irqfd_init(RxfState *s)
{
    msix_set_vector_notifiers(PCI_DEVICE(s), rxf_unmasked, rxf_unroute, NULL);
}

void rxf_irqfd_cleanup(RxfState *s)
{
    msix_unset_vector_notifiers(PCI_DEVICE(s));
}
