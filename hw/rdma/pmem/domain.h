/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The persistence domain: a VM's NVDIMMs, which all its NICs share
 */

#ifndef HW_RDMA_PMEM_DOMAIN_H
#define HW_RDMA_PMEM_DOMAIN_H

#include "hw/rdma/base/host.h"
#include "hw/rdma/pmem/tracker.h"

typedef struct PmemCommit PmemCommit;
typedef struct PmemPower PmemPower;

/* What keeps an NVDIMM's contents when QEMU has gone */
typedef enum PmemMedium {
    PMEM_NO_MEDIUM,
    PMEM_TMPFS,                 /* a sync has nothing to write */
    PMEM_FILE,                  /* it skips clean pages, so one wide is best */
    PMEM_DEVICE,                /* it costs by the byte */
} PmemMedium;

/* One NVDIMM. Those cannot be unplugged. */
struct PmemRegion {
    PmemRegion *next;
    const char *name;
    const uint8_t *memory;
    uint64_t size;
    PmemMedium medium;
    void *opaque;               /* the host's */
    PmemTracker *tracker;
    bool failed;
};

typedef struct PmemExtent {
    PmemRegion *region;
    uint64_t start, end;
} PmemExtent;

typedef struct PmemHostOps {
    /* Blocks until it is on the medium, in any thread. Returns -errno. */
    int (*persist)(void *opaque, const PmemExtent *extent);
    /*
     * Asks for pmem_commit_work() after @delay_ns, in a thread if it may block,
     * and then for pmem_commit_done(). It may call them itself.
     */
    void (*submit)(void *opaque, bool may_block, int64_t delay_ns);
    /* Asks to stop the VM, and then for pmem_power_cut() */
    void (*halt)(void *opaque);
    void (*restore)(void *opaque, PmemRegion *region, uint64_t offset,
                    const void *buf, size_t len);
} PmemHostOps;

/* What the domain tells a NIC */
typedef struct PmemListener PmemListener;

struct PmemListener {
    void (*persisted)(PmemListener *listener, uint64_t ticket, bool durable);
    /* From the first on, nothing may be sent, placed or made durable */
    void (*halted)(PmemListener *listener);
    void (*lost_power)(PmemListener *listener);
};

typedef struct PmemDomain {
    const PmemHostOps *ops;
    void *opaque;
    PmemRegion *regions;
    GList *listeners;

    /* commit.c */
    PmemCommit *gathering;
    PmemCommit *syncing;
    /* power.c */
    PmemPower *power;
} PmemDomain;

#define PMEM_FOREACH_REGION(region, domain) \
    for (PmemRegion *region = (domain)->regions; region; region = region->next)

/* @memory is only read, and it and @name must last */
PmemRegion *pmem_add_region(PmemDomain *domain, const char *name,
                            const void *memory, uint64_t size,
                            PmemMedium medium, void *opaque);
void pmem_free_regions(PmemDomain *domain);
void pmem_listen(PmemDomain *domain, PmemListener *listener, bool listens);

/* After a failure, the kernel counts lost pages as clean: a retry would lie */
void pmem_region_fail(PmemRegion *region);
/* Blocks. It is for contents that the host itself has replaced. */
int pmem_persist_all(PmemDomain *domain);
uint64_t pmem_counter(const PmemDomain *domain, enum rxf_counter counter);

static inline bool pmem_region_is_durable(const PmemRegion *region)
{
    return region->medium && !region->failed;
}

#endif
