/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: the VM's persistent memory, which all its NICs share
 */

#ifndef HW_RDMA_RXE_FLUSH_PMEM_H
#define HW_RDMA_RXE_FLUSH_PMEM_H

#include "roce/tracker.h"

/* The memory backend of one NVDIMM. Those cannot be unplugged. */
typedef struct RxfBackend RxfBackend;

struct RxfBackend {
    RxfBackend *next;
    MemoryRegion *mr;
    uint8_t *host;
    bool on_tmpfs;
    RoceTracker *tracker;
    AddressSpace *as;           /* made for the first power failure */

    bool examined;
    bool is_file;
    struct pmem2_map *map;      /* of a DAX device, only to persist through */
    bool sync_failed;
};

#define RXF_FOREACH_BACKEND(backend) \
    for (RxfBackend *backend = rxf_pmem_first(); backend; \
         backend = backend->next)

void rxf_pmem_init(void);
RxfBackend *rxf_pmem_first(void);
/* Returns NULL if @mr is not behind an NVDIMM */
RxfBackend *rxf_pmem_find(MemoryRegion *mr);
bool rxf_pmem_is_durable(RxfBackend *backend);

/* roce_persist_done() follows once all that has been added is durable */
void rxf_pmem_add_range(RxfBackend *backend, uint64_t offset, uint64_t len);
bool rxf_pmem_add_writes_of(uint32_t qpn);
void rxf_pmem_commit(RoceDevice *roce, uint64_t ticket, int64_t delay_ns);
void rxf_pmem_start(void);
/* @roce is going away and must not be called */
void rxf_pmem_forget(RoceDevice *roce);
/* Blocks. It is for contents that QEMU itself has replaced. */
bool rxf_pmem_sync_all(void);

#endif
