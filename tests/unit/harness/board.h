/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A persistence domain with CPUs and a NIC's client, and no transport
 */

#ifndef TESTS_UNIT_HARNESS_BOARD_H
#define TESTS_UNIT_HARNESS_BOARD_H

#include "host.h"
#include "hw/rdma/pmem/cpu.h"
#include "hw/rdma/pmem/power.h"

/* A bus address is an offset in the one NVDIMM */
typedef struct Board {
    uint8_t *memory;
    uint64_t size;
    PmemDomain domain;
    PmemRegion *region;
    RxfHost host;
    PmemClient client;
    bool syncing;
    unsigned halts, complaints;
    GByteArray *stream;         /* of a migration that has begun */
} Board;

Board *board_new(uint64_t size, PmemPlatform platform);
void board_free(Board *b);

/* Its key is 100 more than its QP number */
void board_write(Board *b, uint32_t qpn, uint64_t offset, const void *buf,
                 size_t len);
/* Both ask for a sync, which starts unless one is under way */
void board_flush(Board *b, uint64_t offset, uint64_t len);
void board_read(Board *b, uint32_t qpn);
void board_end_sync(Board *b, bool durable);

/* Both return false if the CPU has halted */
bool board_store(Board *b, PmemCpu cpu, uint64_t offset, const void *buf,
                 size_t len, bool non_temporal);
bool board_write_back(Board *b, PmemCpu cpu, uint64_t offset);
PmemExtent board_line(Board *b, uint64_t offset);

/* Saves a piece while the board runs. The second ends on a new domain. */
void board_save_some(Board *b);
void board_migrate(Board *b);
const PmemReport *board_cut_power(Board *b, uint64_t seed);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Board, board_free)

#endif
