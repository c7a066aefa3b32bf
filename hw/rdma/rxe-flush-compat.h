/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: the differences between the QEMU releases that it builds with
 */

#ifndef HW_RDMA_RXE_FLUSH_COMPAT_H
#define HW_RDMA_RXE_FLUSH_COMPAT_H

#if QEMU_VERSION_MAJOR == 10 && QEMU_VERSION_MINOR == 0

#include "exec/address-spaces.h"
#include "exec/memory.h"
#include "exec/ramblock.h"
#include "hw/qdev-properties.h"

typedef void RxfClassData;

#define rxf_add_vm_state_handler qdev_add_vm_change_state_handler
#define rxf_pcie_fill_link pcie_cap_fill_link_ep_usp
#define RxfRouteChange KVMRouteChange
#define rxf_begin_route_changes() kvm_irqchip_begin_route_changes(kvm_state)

#define RXF_DEFINE_PENDING(name, count) \
    static void name(void *opaque, uint64_t *precopy, uint64_t *postcopy) \
    { \
        *precopy += count(opaque); \
    }
#define RXF_LIVE_HANDLERS(pending, complete) \
    .state_pending_estimate = pending, \
    .state_pending_exact = pending, \
    .save_live_complete_precopy = complete

#elif QEMU_VERSION_MAJOR >= 11

#include "accel/tcg/cpu-loop.h"
#include "hw/core/qdev-properties.h"
#include "system/accel-irq.h"
#include "system/address-spaces.h"
#include "system/memory.h"
#include "system/memory_cached.h"
#include "system/ramblock.h"

typedef const void RxfClassData;

#define rxf_add_vm_state_handler(dev, cb, opaque) \
    qdev_add_vm_change_state_handler(dev, cb, NULL, opaque)
#define rxf_pcie_fill_link(dev, width, speed) \
    pcie_cap_fill_link_ep_usp(dev, width, speed, false)
#define RxfRouteChange AccelRouteChange
#define rxf_begin_route_changes accel_irqchip_begin_route_changes

#define RXF_DEFINE_PENDING(name, count) \
    static void name(void *opaque, MigPendingData *pending, bool exact, \
                     bool final) \
    { \
        pending->precopy_bytes += count(opaque); \
    }
#define RXF_LIVE_HANDLERS(pending, complete) \
    .save_query_pending = pending, \
    .save_complete = complete

#else
#error "rxe-flush does not support this release of QEMU"
#endif

#endif
