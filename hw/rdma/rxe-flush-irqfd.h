/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: interrupts that go straight to KVM, from any thread
 */

#ifndef HW_RDMA_RXE_FLUSH_IRQFD_H
#define HW_RDMA_RXE_FLUSH_IRQFD_H

#include "hw/rdma/rxe-flush.h"

/* Whether the guest has aimed it at an APIC, and not at memory or a device */
bool rxf_vector_is_for_cpu(RxfState *s, unsigned vector);
void rxf_irqfd_init(RxfState *s);
void rxf_irqfd_cleanup(RxfState *s);
/* Under the BQL: gives the vector an irqfd, if it can have one */
void rxf_irqfd_route(RxfState *s, unsigned vector);
/* Before a change that may affect where interrupts go, or whether they do */
void rxf_irqfd_unroute_all(RxfState *s);
/* Takes from the NIC the interrupts that have an irqfd, and raises them */
void rxf_irqfd_raise(RxfState *s);

#endif
