/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Power failure, and the points at which an armed one can strike
 */

#ifndef HW_RDMA_PMEM_POWER_H
#define HW_RDMA_PMEM_POWER_H

#include "hw/rdma/pmem/domain.h"

/* A report counts all the ranges, and lists this many */
#define PMEM_MAX_LISTED 4096

typedef enum PmemCause {
    PMEM_AT_WRITE,
    PMEM_AT_FLUSH,
    PMEM_NUM_POINTS,
    PMEM_ON_REQUEST = PMEM_NUM_POINTS,
} PmemCause;

typedef struct PmemLostRange {
    const PmemRegion *region;
    PmemLoss loss;
} PmemLostRange;

typedef struct PmemReport {
    PmemCause cause;
    uint64_t seed;
    uint64_t bytes;
    uint64_t ranges;
    GArray *listed;             /* of PmemLostRange; NULL before any failure */
} PmemReport;

struct PmemPower {
    /* The host sets these two */
    uint64_t seed;
    uint64_t left[PMEM_NUM_POINTS];     /* until it fails; zero: not armed */

    uint64_t passed[PMEM_NUM_POINTS];
    bool halted;
    PmemCause cause;
    PmemReport report;
};

void pmem_power_init(PmemDomain *domain);
void pmem_power_cleanup(PmemDomain *domain);
void pmem_power_pass(PmemDomain *domain, PmemCause point);
/* How long a sync should wait before it starts */
int64_t pmem_power_linger_ns(const PmemDomain *domain);
/* The first is the instant. The second follows when the VM has stopped. */
void pmem_power_halt(PmemDomain *domain, PmemCause cause);
void pmem_power_cut(PmemDomain *domain);

#endif
