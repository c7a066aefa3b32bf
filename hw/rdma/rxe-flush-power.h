/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: the properties of power failure
 */

#ifndef HW_RDMA_RXE_FLUSH_POWER_H
#define HW_RDMA_RXE_FLUSH_POWER_H

#include "hw/rdma/rxe-flush.h"

void rxf_power_class_init(ObjectClass *klass);

#endif
