/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The persistence domain: a VM's NVDIMMs, which all its NICs share
 *
 * CPUs come here from their own threads, so a lock guards the trackers and what
 * else they touch. It is not held while a NIC is called. With the CPUs
 * stopped, it is not needed.
 */

#ifndef HW_RDMA_PMEM_DOMAIN_H
#define HW_RDMA_PMEM_DOMAIN_H

#include "hw/rdma/pmem/host.h"
#include "hw/rdma/pmem/tracker.h"

typedef struct PmemCommit PmemCommit;
typedef struct PmemPower PmemPower;

/* One NVDIMM. Those cannot be unplugged. */
struct PmemRegion {
    PmemRegion *next;
    unsigned number;
    const char *name;
    const uint8_t *memory;
    uint64_t size;
    PmemMedium medium;
    void *opaque;               /* the host's */
    PmemTracker *tracker;
    bool failed;
};

/* What the domain tells a NIC */
typedef struct PmemListener PmemListener;

struct PmemListener {
    void (*persisted)(PmemListener *listener, uint64_t ticket, bool durable);
    /* From the first on, nothing may be sent, placed or made durable */
    void (*halted)(PmemListener *listener);
    void (*lost_power)(PmemListener *listener);
};

struct PmemDomain {
    const PmemHostOps *ops;
    void *opaque;
    PmemRegion *regions;
    GList *listeners;
    GMutex lock;
    bool blind;                 /* the host cannot see what CPUs do */
    bool eadr;                  /* caches are saved when the power fails */
    uint64_t untracked;         /* where tracking begins, in each region */
    uint64_t activity;          /* grows with each write and write-back */
    char *trouble;              /* why tracking has stopped, or NULL */

    /* cpu.c */
    GArray *threads;
    /* commit.c */
    PmemCommit *gathering;
    PmemCommit *syncing;
    uint64_t generation;        /* grows whenever their claims are lost */
    /* power.c */
    PmemPower *power;
};

#define PMEM_FOREACH_REGION(region, domain) \
    for (PmemRegion *region = (domain)->regions; region; region = region->next)

#define PMEM_LOCK_GUARD(domain) \
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = \
        g_mutex_locker_new(&(domain)->lock)

void pmem_free_regions(PmemDomain *domain);
void pmem_listen(PmemDomain *domain, PmemListener *listener, bool listens);

/* These three need the lock. The first comes before the write. */
void pmem_track(PmemDomain *domain, PmemExtent extent, PmemWriter writer);
/* Rather than lie, it tracks nothing until all has been written back */
void pmem_give_up(PmemDomain *domain, const char *why);
void pmem_write_back_all(PmemDomain *domain);

/* What @atomic would leave in @word, as it is now. False: it writes nothing. */
bool pmem_atomic_result(PmemExtent word, RxfAtomic *atomic, uint64_t *bytes);

/* After a failure, the kernel counts lost pages as clean: a retry would lie */
void pmem_region_fail(PmemRegion *region);
/* Blocks. It is for contents that the host itself has replaced. */
int pmem_persist_all(PmemDomain *domain);
uint64_t pmem_unflushed(PmemDomain *domain);

static inline bool pmem_region_is_durable(const PmemRegion *region)
{
    return region->medium && !region->failed;
}

#endif
