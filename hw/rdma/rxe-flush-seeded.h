/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: the registers of a context's page that only a seeded run has
 */

#ifndef HW_RDMA_RXE_FLUSH_SEEDED_H
#define HW_RDMA_RXE_FLUSH_SEEDED_H

#include "exec/hwaddr.h"
#include "hw/lockstep/lockstep.h"

/* Returns zero for any other register */
uint32_t rxf_seeded_read(hwaddr offset);
void rxf_seeded_write(hwaddr offset, uint64_t value);

#endif
