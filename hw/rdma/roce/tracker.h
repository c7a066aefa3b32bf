/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Visible is not durable: what the device has written to one piece of
 * persistent memory, and nothing has persisted yet
 */

#ifndef HW_RDMA_ROCE_TRACKER_H
#define HW_RDMA_ROCE_TRACKER_H

#include "stream.h"

/* Memory is tracked, limited and evicted in pieces of this size */
#define ROCE_TRACKER_CHUNK      512
#define ROCE_TRACKER_MAX_LIMIT  (UINT64_C(4) << 30)

typedef struct RoceTracker RoceTracker;

typedef struct RoceWrite {
    uint64_t offset;
    size_t len;
    const void *before;         /* may point into the tracked memory */
    const void *after;
    uint32_t qpn;
    uint32_t key;
    /* Set if QPs persist their own writes: no word can then wait for two */
    bool by_qp;
    uint64_t limit;             /* in bytes of whole chunks */
} RoceWrite;

/* Bytes that one QP wrote with one key, and what they go back to */
typedef struct RoceLoss {
    uint64_t offset;
    size_t len;
    const void *durable;
    uint32_t qpn;
    uint32_t key;
} RoceLoss;

/* @memory is only read. @size is a multiple of 8. */
RoceTracker *roce_tracker_new(const void *memory, uint64_t size);
void roce_tracker_free(RoceTracker *tracker);

void roce_tracker_write(RoceTracker *tracker, const RoceWrite *write);
/* A CPU has written these bytes back from its cache, so they are durable */
void roce_tracker_write_back(RoceTracker *tracker, uint64_t offset,
                             uint64_t len);

/*
 * A flush claims what has been written so far for the next sync to start.
 * Writes after it are not claimed. One sync runs at a time, and if it fails,
 * all that is claimed, even for the next, is volatile again.
 */
void roce_tracker_flush(RoceTracker *tracker, uint64_t offset, uint64_t len);
/* Claims one QP's writes. Returns false if none, or else their bounds. */
bool roce_tracker_flush_qp(RoceTracker *tracker, uint32_t qpn, uint64_t *offset,
                           uint64_t *len);
bool roce_tracker_has_writes_of(RoceTracker *tracker, uint32_t qpn);
void roce_tracker_sync_start(RoceTracker *tracker);
void roce_tracker_sync_done(RoceTracker *tracker, bool durable);

/*
 * The power fails. @lose is to put each loss into memory; it is called in order
 * of offset, for at most one aligned 8-byte word at a time. A word that a CPU
 * has changed since is kept. So are about half of the others, unless @seed is
 * zero. Nothing is tracked afterwards.
 */
void roce_tracker_cut(RoceTracker *tracker, uint64_t seed,
                      void (*lose)(void *opaque, const RoceLoss *loss),
                      void *opaque);

uint64_t roce_tracker_unflushed(const RoceTracker *tracker);
uint64_t roce_tracker_evicted(const RoceTracker *tracker);

/*
 * Saves it, or replaces its state. After a failure to load it is empty. After
 * a success, a sync of all that was claimed is under way.
 */
bool roce_tracker_migrate(RoceTracker *tracker, RoceStream *stream);

#endif
