/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The persistence domain, as its host sees it
 *
 * A domain is a VM's NVDIMMs, which all its NICs share. It has a lock of its
 * own, and these functions take it where they need it.
 */

#ifndef HW_RDMA_PMEM_HOST_H
#define HW_RDMA_PMEM_HOST_H

#include "hw/rdma/base/host.h"

typedef struct PmemDomain PmemDomain;

/* What makes a write durable, besides FLUSH and a CPU's write-back */
typedef enum PmemPlatform {
    PMEM_STRICT,                /* nothing */
    PMEM_DDIO_OFF,              /* a READ on the same QP */
    PMEM_EADR,                  /* being visible */
    PMEM_NUM_PLATFORMS,
} PmemPlatform;

/* What keeps an NVDIMM's contents when QEMU has gone */
typedef enum PmemMedium {
    PMEM_NO_MEDIUM,
    PMEM_TMPFS,                 /* a sync has nothing to write */
    PMEM_FILE,                  /* each sync costs, and so do dirty pages */
    PMEM_DEVICE,                /* it costs by the byte */
} PmemMedium;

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

typedef struct PmemCpu {
    uint32_t index;
    uint64_t thread;            /* zero in the kernel, or else above 2^32 */
} PmemCpu;

typedef enum PmemWriterKind {
    PMEM_BY_QP,
    PMEM_BY_DEVICE,
    PMEM_BY_CPU,
    PMEM_BY_STREAM,             /* a CPU's non-temporal store */
} PmemWriterKind;

typedef struct PmemWriter {
    uint32_t kind:8;
    uint32_t id:24;             /* of the QP or the CPU */
    uint32_t key;
} PmemWriter;

typedef enum PmemLack {
    PMEM_LACKS_FLUSH,
    PMEM_LACKS_WRITE_BACK,
    PMEM_LACKS_FENCE,
} PmemLack;

typedef struct PmemLoss {
    uint64_t offset;
    uint64_t len;
    PmemWriter writer;
    PmemLack lack;
} PmemLoss;

typedef enum PmemCause {
    PMEM_AT_WRITE,
    PMEM_AT_FLUSH,
    PMEM_AT_FENCE,
    PMEM_NUM_POINTS,
    PMEM_ON_REQUEST = PMEM_NUM_POINTS,
} PmemCause;

typedef struct PmemLostRange {
    const char *region;         /* its name */
    PmemLoss loss;
} PmemLostRange;

typedef struct PmemReport {
    PmemCause cause;
    uint64_t seed;
    uint64_t bytes;
    uint64_t ranges;
    GArray *listed;             /* of PmemLostRange; NULL before any failure */
    char *trouble;              /* why nothing could be taken back, or NULL */
} PmemReport;

/* It lasts for ever. @blind: the host cannot see what CPUs do. */
PmemDomain *pmem_domain_new(const PmemHostOps *ops, void *opaque, bool blind);
/* @memory is only read, and it and @name must last */
PmemRegion *pmem_add_region(PmemDomain *domain, const char *name,
                            const void *memory, uint64_t size,
                            PmemMedium medium, void *opaque);
void *pmem_region_opaque(const PmemRegion *region);
bool pmem_has_nics(const PmemDomain *domain);
/* Whether a NIC may join: eADR is for all the NICs of a VM, or for none */
bool pmem_admits(const PmemDomain *domain, PmemPlatform platform);
/* So many bytes at the start of each NVDIMM are never lost */
void pmem_set_untracked(PmemDomain *domain, uint64_t bytes);
uint64_t pmem_untracked(const PmemDomain *domain);
/* Of the machine. What can be read after that is in no cache. */
void pmem_reset(PmemDomain *domain);

/* For submit(). The second takes what the first returns. */
int pmem_commit_work(PmemDomain *domain);
void pmem_commit_done(PmemDomain *domain, int ret);

/*
 * These are called in any thread, before the instruction. False means that the
 * power has failed, and that it must not be executed.
 */
bool pmem_cpu_store(PmemDomain *domain, PmemCpu cpu, PmemExtent extent,
                    bool non_temporal);
/* CLWB and CLFLUSHOPT */
bool pmem_cpu_write_back(PmemDomain *domain, PmemCpu cpu, PmemExtent line);
/* CLFLUSH */
bool pmem_cpu_flush(PmemDomain *domain, PmemExtent line);
bool pmem_cpu_fence(PmemDomain *domain, PmemCpu cpu);
/* WBINVD */
bool pmem_cpus_write_back_all(PmemDomain *domain);
/* DMA that is not an RDMA request's goes into the cache as well */
void pmem_device_write(PmemDomain *domain, PmemExtent extent);

/* Either one means that no power failure could be right */
bool pmem_misses_cpus(const PmemDomain *domain);
/* Why tracking has stopped, which the caller frees; or NULL */
char *pmem_trouble(PmemDomain *domain);

/* It chooses the lines that survive. With zero none does. */
void pmem_power_set_seed(PmemDomain *domain, uint64_t seed);
uint64_t pmem_power_seed(const PmemDomain *domain);
/* Has the power fail at the @nth such point from now. Zero disarms. */
void pmem_power_arm(PmemDomain *domain, PmemCause point, uint64_t nth);
uint64_t pmem_power_left(const PmemDomain *domain, PmemCause point);
uint64_t pmem_power_passed(const PmemDomain *domain, PmemCause point);
/* A new array of uint64_t: the lines that were volatile at each of those */
GArray *pmem_power_survey(PmemDomain *domain, PmemCause point);
/* Forgets the points and the report, and disarms. None may be under way. */
void pmem_power_restart(PmemDomain *domain);

bool pmem_power_is_failing(const PmemDomain *domain);
/* After halt(): the side that has not halted has run for @ns more */
bool pmem_power_is_at_rest(PmemDomain *domain, int64_t ns);
/* The first is the instant. The second follows when the VM has stopped. */
void pmem_power_halt(PmemDomain *domain);
void pmem_power_cut(PmemDomain *domain);
/* Of the last failure, or NULL */
const PmemReport *pmem_power_report(const PmemDomain *domain);

#endif
