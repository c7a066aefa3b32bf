/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Engines without QEMU: fake hosts on one network and one virtual clock
 */

#ifndef TESTS_UNIT_HARNESS_HOST_H
#define TESTS_UNIT_HARNESS_HOST_H

#include <endian.h>
#include <string.h>

#include "hw/rdma/nic/regs.h"
#include "hw/rdma/pmem/power.h"
#include "hw/rdma/state/state.h"
#include "tests/lib/driver.h"

#define US              INT64_C(1000)
#define MS              (1000 * US)
#define SECOND          (1000 * MS)

/* Above 4 GiB, so that a truncated address shows */
#define HOST_RAM        (UINT64_C(1) << 32)
#define HOST_PMEM       (UINT64_C(1) << 40)
#define HOST_UNMAPPED   (UINT64_C(1) << 44)

typedef struct Host Host;

typedef struct Frame {
    size_t len;
    uint8_t data[];
} Frame;

typedef struct World {
    int64_t now;
    GPtrArray *hosts;
    GQueue strays;              /* frames for a MAC that no host has */
    bool verbose;               /* print what the engines log */
    /* Optional, and for tests to set */
    bool has_lanes;
    void (*on_send)(Host *from, const uint8_t *frame, size_t len);
    void (*on_write)(Host *host, uint64_t addr, size_t len,
                     const RxfOrigin *origin);
    void (*on_ring_write)(Host *host, uint64_t addr);
    void *opaque;
} World;

typedef struct HostConfig {
    RxfConfig nic;          /* the address and the limit are filled in */
    size_t ram_size;
    size_t pmem_size;
    bool pmem_in_file;          /* or else a sync has exact extents */
    size_t record_slots;        /* zero: it records no trace */
} HostConfig;

struct Host {
    World *world;
    HostConfig config;
    RxfNic *nic;
    RxfFaults faults;
    Drv drv;

    uint8_t *ram;
    size_t ram_used;
    uint64_t hole;              /* DMA to this page fails */

    uint8_t *pmem;              /* what is visible */
    uint8_t *durable;           /* what FLUSHes have persisted */
    PmemDomain domain;
    PmemRegion *region;
    GPtrArray *sync;            /* what the one that is under way has seen */
    bool starts_sync;
    bool hold_syncs;            /* world_step() leaves them to the test */
    bool pmem_is_gone;

    TimelineMemory *record;
    int record_fd;

    GQueue inbox;
    bool wire_full;             /* every lane */
    uint64_t full_lanes;
    bool scheduled;
    int64_t timer;
    unsigned interrupts[RXF_NUM_VECTORS];
    unsigned logs;
    char last_log[256];
};

/* world.c */
World *world_new(void);
void world_free(World *world);
void world_send(Host *from, const uint8_t *data, size_t len);
/* Does some work, or moves the clock to a timer. False: none by @deadline. */
bool world_step(World *world, int64_t deadline);
void world_run(World *world, int64_t duration);
/* Host @number has the MAC 02:00:00:00:00:NN and the address 192.0.2.N */
void world_address(Drv *drv, uint8_t number);

/* host.c */
/* With its driver started, and its link up at MTU 9000 */
Host *host_new(World *world, HostConfig config);
void host_free(Host *host);
/* NULL if the range is not all in RAM or all in pmem */
uint8_t *host_memory(Host *host, uint64_t addr, size_t len);
/* The memory is not initialized */
uint64_t host_alloc(Host *host, size_t len, size_t align);
/* Each returns whether there was anything to do */
bool host_deliver(Host *host);
bool host_run(Host *host);
void host_set_wire_full(Host *host, bool full);
void host_set_faults(Host *host, RxfFaults faults);
GByteArray *host_save(Host *host);
/* Returns NULL, or why the engine refused */
const char *host_load(Host *host, const uint8_t *data, size_t len);
/* Moves the state to a new engine, as migration does */
void host_migrate(Host *host);

/* pmem.c */
void host_pmem_init(Host *host);
void host_pmem_free(Host *host);
PmemRegion *host_find_pmem(void *host, uint64_t addr, uint64_t *len,
                           uint64_t *offset, bool to_write);
bool host_is_syncing(const Host *host);
/* Whether a FLUSH of some of this range is unfinished */
bool host_is_flushing(const Host *host, uint64_t addr, uint64_t len);
void host_finish_sync(Host *host, bool durable);
/* Takes back what the tracker says is lost, and returns how many bytes */
size_t host_cut_power(Host *host, uint64_t seed);
/* Gives the host a new domain, as on another machine */
void host_pmem_replace(Host *host);
PmemRegion *domain_start(PmemDomain *domain, const void *memory, uint64_t size,
                         PmemMedium medium);
void domain_stop(PmemDomain *domain);
const PmemReport *domain_cut_power(PmemDomain *domain, uint64_t seed);

/* stream.c */
typedef bool MigrateFunc(void *object, RxfStream *stream);
/* The first takes its domain along */
MigrateFunc migrate_nic, migrate_domain;
GByteArray *stream_save(MigrateFunc *migrate, void *object);
const char *stream_load(MigrateFunc *migrate, void *object, const uint8_t *data,
                        size_t len);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(World, world_free)

#endif
