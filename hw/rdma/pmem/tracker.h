/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Visible is not durable: which lines of one NVDIMM are volatile, and what they
 * held when they last were durable
 *
 * A line becomes durable in two steps. A FLUSH or a write-back claims it, and
 * the end of the sync or a fence settles that. A write in between settles it
 * early, as a cache may evict a line at any time. So one old state is enough.
 */

#ifndef HW_RDMA_PMEM_TRACKER_H
#define HW_RDMA_PMEM_TRACKER_H

#include "hw/rdma/base/error.h"
#include "hw/rdma/pmem/history.h"

typedef struct PmemTracker PmemTracker;

/* What a claim waits for */
typedef enum PmemWait {
    PMEM_SYNC,
    PMEM_FENCE,
    PMEM_NUM_WAITS,
} PmemWait;

/* Masks of lines. They are in memory, so that a FLUSH reads no old contents. */
typedef struct PmemPage {
    uint64_t dirty;
    uint64_t claimed[PMEM_NUM_WAITS];
    uint64_t partly_claimed;    /* for a sync */
    uint32_t slot;
    uint16_t bytes;
    bool unsent;
    /* It was only ever written whole, so these stand for its PmemLines */
    bool uniform;
    PmemWriter writer;
    uint64_t version;           /* of the first line; the others' follow it */
} PmemPage;

/* Masks of bytes */
typedef struct PmemLine {
    uint64_t dirty;
    uint64_t claimed;           /* if it is partly claimed */
    uint64_t version;           /* the latest; zero after a single write */
    PmemWriter writer;          /* the last */
} PmemLine;

/* Only what is dirty means anything */
typedef struct PmemUndo {
    uint8_t durable[PMEM_LINES][PMEM_LINE];
    PmemLine lines[PMEM_LINES];
} PmemUndo;

/* @memory is only read. @size is whole lines. */
PmemTracker *pmem_tracker_new(const void *memory, uint64_t size);
void pmem_tracker_free(PmemTracker *tracker);
/* Makes everything durable */
void pmem_tracker_clear(PmemTracker *tracker);

/* Call it before the write. A non-temporal store claims its own lines. */
bool pmem_tracker_write(PmemTracker *tracker, uint64_t start, uint64_t end,
                        PmemWriter writer, RxfError *err);
void pmem_tracker_claim(PmemTracker *tracker, uint64_t start, uint64_t end,
                        PmemWait wait);
/* Ends all claims of that kind in the range, whoever made them */
void pmem_tracker_settle(PmemTracker *tracker, uint64_t start, uint64_t end,
                         PmemWait wait, bool durable);
void pmem_tracker_write_back(PmemTracker *tracker, uint64_t start,
                             uint64_t end);

uint64_t pmem_tracker_bytes(const PmemTracker *tracker);
uint64_t pmem_tracker_lines(const PmemTracker *tracker);

/* The first dirty page from number *@index on, or NULL */
const PmemPage *pmem_tracker_next(PmemTracker *tracker, uint64_t *index);
const PmemUndo *pmem_tracker_undo(PmemTracker *tracker, const PmemPage *page);
PmemHistory *pmem_tracker_history(PmemTracker *tracker);

/* For migration. From the start on, a page that changes is unsent again. */
void pmem_tracker_set_sending(PmemTracker *tracker, bool sending);
uint64_t pmem_tracker_unsent(const PmemTracker *tracker);
/* Returns a page that may have become clean, or NULL */
const PmemPage *pmem_tracker_take_unsent(PmemTracker *tracker, uint64_t *index);
/* Replaces a page's masks and old contents */
bool pmem_tracker_put(PmemTracker *tracker, uint64_t index,
                      const PmemPage *page, const PmemUndo *undo,
                      RxfError *err);

#endif
