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

#elif QEMU_VERSION_MAJOR >= 11

#include "hw/core/qdev-properties.h"
#include "system/address-spaces.h"
#include "system/memory.h"
#include "system/ramblock.h"

typedef const void RxfClassData;

#define rxf_add_vm_state_handler(dev, cb, opaque) \
    qdev_add_vm_change_state_handler(dev, cb, NULL, opaque)

#else
#error "rxe-flush does not support this release of QEMU"
#endif

#endif
