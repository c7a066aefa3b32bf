/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Power failure, and the points at which an armed one can strike
 *
 * A failure has to leave the same state each time that it is replayed, however
 * the host schedules CPUs and NICs. So the side that reaches the point halts
 * there, as hardware might stall, while the other side does what it has left to
 * do. Only then does the power fail.
 */

#ifndef HW_RDMA_PMEM_POWER_H
#define HW_RDMA_PMEM_POWER_H

#include "hw/rdma/pmem/domain.h"
#include "hw/rdma/pmem/outcome.h"

/* A report counts all the ranges, and lists this many */
#define PMEM_MAX_LISTED     4096
#define PMEM_MAX_SURVEYED   65536

typedef struct PmemWrite {
    PmemExtent extent;
    PmemWriter writer;
    const void *data;
    bool is_atomic;             /* then the data is an RxfAtomic */
} PmemWrite;

/* The domain's lock guards it */
struct PmemPower {
    /* The host sets these two */
    uint64_t seed;
    uint64_t left[PMEM_NUM_POINTS];     /* until it fails; zero: not armed */

    uint64_t passed[PMEM_NUM_POINTS];
    GArray *survey[PMEM_NUM_POINTS];    /* volatile lines at each; uint64_t */
    bool failing, nics_halted, cpus_halted;
    PmemCause cause;
    int64_t quiescing_ns, quiet_ns;
    uint64_t activity;                  /* the domain's, when last looked at */
    PmemWrite last_write;               /* it owns the data */
    PmemReport report;
};

void pmem_power_init(PmemDomain *domain);
void pmem_power_cleanup(PmemDomain *domain);

/* Both need the lock. After true, drop it and call pmem_power_quiesce(). */
bool pmem_power_pass(PmemDomain *domain, PmemCause point);
/* If this write is the one, it lands when the CPUs can no longer act on it */
bool pmem_power_keeps_write(PmemDomain *domain, PmemWrite write);
void pmem_power_quiesce(PmemDomain *domain);
/* How long a sync should wait before it starts */
int64_t pmem_power_linger_ns(const PmemDomain *domain);

#endif
