/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: migration and snapshots
 */

#ifndef HW_RDMA_RXE_FLUSH_MIGRATE_H
#define HW_RDMA_RXE_FLUSH_MIGRATE_H

#include "hw/rdma/rxe-flush.h"

extern const VMStateDescription rxf_vmstate;

void rxf_migrate_domain(const char *name, PmemDomain *domain);

#endif
