/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * lockstep: the differences between the QEMU trees that it builds with
 */

#ifndef HW_LOCKSTEP_COMPAT_H
#define HW_LOCKSTEP_COMPAT_H

#include "hw/rdma/rxe-flush-compat.h"
#include "hw/rdma/rxe-flush-config.h"

#if QEMU_VERSION_MAJOR == 10
#include "hw/boards.h"
#include "system/cpu-timers.h"
#define lockstep_process_cpu_events qemu_wait_io_event_common
#else
#include "exec/icount.h"
#include "hw/core/boards.h"
#define lockstep_process_cpu_events qemu_process_cpu_events_common
#endif

#ifdef RXF_HAVE_ICOUNT_DRIVER
#include "system/icount-driver.h"
#define LOCKSTEP_CAN_DRIVE true
#else
/* The device refuses to start */
#define LOCKSTEP_CAN_DRIVE false
#define icount_set_driver(driver) g_assert_not_reached()
#define icount_run_cpu(cpu, budget) (abort(), 0)
#define icount_skip(ns) g_assert_not_reached()
#define qemu_guest_random_reseed_thread(seed) g_assert_not_reached()
#endif

#endif
