/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Visible is not durable: what the device has written to one piece of
 * persistent memory, and nothing has persisted yet
 */

#ifndef HW_RDMA_PMEM_TRACKER_H
#define HW_RDMA_PMEM_TRACKER_H

#include "hw/rdma/base/stream.h"

/* Memory is tracked, limited and evicted in pieces of this size */
#define PMEM_TRACKER_CHUNK      512
#define PMEM_TRACKER_MAX_LIMIT  (UINT64_C(4) << 30)

typedef struct PmemTracker PmemTracker;

typedef struct PmemWrite {
    uint64_t offset;
    size_t len;
    const void *before;         /* may point into the tracked memory */
    const void *after;
    uint32_t qpn;
    uint32_t key;
    /* Set if QPs persist their own writes: no word can then wait for two */
    bool by_qp;
    uint64_t limit;             /* in bytes of whole chunks */
} PmemWrite;

/* Bytes that one QP wrote with one key, and what they go back to */
typedef struct PmemLoss {
    uint64_t offset;
    size_t len;
    const void *durable;
    uint32_t qpn;
    uint32_t key;
} PmemLoss;

/* @memory is only read. @size is a multiple of 8. */
PmemTracker *pmem_tracker_new(const void *memory, uint64_t size);
void pmem_tracker_free(PmemTracker *tracker);

void pmem_tracker_write(PmemTracker *tracker, const PmemWrite *write);
/* A CPU has written these bytes back from its cache, so they are durable */
void pmem_tracker_write_back(PmemTracker *tracker, uint64_t offset,
                             uint64_t len);

/*
 * A flush claims what has been written so far for the next sync to start.
 * Writes after it are not claimed. One sync runs at a time, and if it fails,
 * all that is claimed, even for the next, is volatile again.
 */
void pmem_tracker_flush(PmemTracker *tracker, uint64_t offset, uint64_t len);
/* Claims one QP's writes. Returns false if none, or else their bounds. */
bool pmem_tracker_flush_qp(PmemTracker *tracker, uint32_t qpn, uint64_t *offset,
                           uint64_t *len);
bool pmem_tracker_has_writes_of(PmemTracker *tracker, uint32_t qpn);
void pmem_tracker_sync_start(PmemTracker *tracker);
void pmem_tracker_sync_done(PmemTracker *tracker, bool durable);

/*
 * The power fails. @lose is to put each loss into memory; it is called in order
 * of offset, for at most one aligned 8-byte word at a time. A word that a CPU
 * has changed since is kept. So are about half of the others, unless @seed is
 * zero. Nothing is tracked afterwards.
 */
void pmem_tracker_cut(PmemTracker *tracker, uint64_t seed,
                      void (*lose)(void *opaque, const PmemLoss *loss),
                      void *opaque);

uint64_t pmem_tracker_unflushed(const PmemTracker *tracker);
uint64_t pmem_tracker_evicted(const PmemTracker *tracker);

/*
 * Saves it, or replaces its state. After a failure to load it is empty. After
 * a success, a sync of all that was claimed is under way.
 */
bool pmem_tracker_migrate(PmemTracker *tracker, RxfStream *stream);

#endif
