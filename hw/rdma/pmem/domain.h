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

#include "hw/rdma/base/host.h"
#include "hw/rdma/pmem/tracker.h"

typedef struct PmemCommit PmemCommit;
typedef struct PmemPower PmemPower;

/* What keeps an NVDIMM's contents when QEMU has gone */
typedef enum PmemMedium {
    PMEM_NO_MEDIUM,
    PMEM_TMPFS,                 /* a sync has nothing to write */
    PMEM_FILE,                  /* each sync costs, and so do dirty pages */
    PMEM_DEVICE,                /* it costs by the byte */
} PmemMedium;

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
    /*
     * The NICs have halted, or else the CPUs are to. When the other side has
     * come to rest too, the host stops the VM and calls pmem_power_cut().
     */
    void (*halt)(void *opaque, bool cpus);
    /* These two are called with the lock held. The first is not tracked. */
    void (*store)(void *opaque, PmemRegion *region, uint64_t offset,
                  const void *buf, size_t len);
    void (*complain)(void *opaque, const char *trouble);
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
} PmemDomain;

#define PMEM_FOREACH_REGION(region, domain) \
    for (PmemRegion *region = (domain)->regions; region; region = region->next)

#define PMEM_LOCK_GUARD(domain) \
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = \
        g_mutex_locker_new(&(domain)->lock)

/* @memory is only read, and it and @name must last */
PmemRegion *pmem_add_region(PmemDomain *domain, const char *name,
                            const void *memory, uint64_t size,
                            PmemMedium medium, void *opaque);
void pmem_free_regions(PmemDomain *domain);
void pmem_listen(PmemDomain *domain, PmemListener *listener, bool listens);

/* These three need the lock. The first comes before the write. */
void pmem_track(PmemDomain *domain, PmemExtent extent, PmemWriter writer);
/* Rather than lie, it tracks nothing until all has been written back */
void pmem_give_up(PmemDomain *domain, const char *why);
void pmem_write_back_all(PmemDomain *domain);

/* What @atomic would leave in @word, as it is now. False: it writes nothing. */
bool pmem_atomic_result(PmemExtent word, RxfAtomic *atomic, uint64_t *bytes);
void pmem_set_untracked(PmemDomain *domain, uint64_t bytes);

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
