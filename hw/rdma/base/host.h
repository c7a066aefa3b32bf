/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The world, as one NIC sees it
 *
 * All below hw/rdma's own files is plain C and glib. A NIC has no locks: its
 * host makes one call at a time, and an operation may not call back into it,
 * except where it says so.
 */

#ifndef HW_RDMA_BASE_HOST_H
#define HW_RDMA_BASE_HOST_H

#include <endian.h>
#include <glib.h>
#include <inttypes.h>
#include <stdbool.h>
#include <string.h>

#include "hw/rdma/base/frame.h"
#include "hw/rdma/base/recorder.h"
#include "hw/rdma/rxe-flush-abi.h"

#define RXF_US      INT64_C(1000)
#define RXF_MS      INT64_C(1000000)
#define RXF_NEVER   INT64_MAX

/* Lane 0 is an ordinary wire. Each of the others leads to one receiver. */
#define RXF_MAX_LANES 33

#define RXF_FOREACH_BIT(bit, mask) \
    for (uint64_t rest_ = (mask), bit; \
         rest_ && (bit = __builtin_ctzll(rest_), true); rest_ &= rest_ - 1)

#define RXF_CONTAINER_OF(ptr, type, member) \
    ((type *)((char *)(ptr) - offsetof(type, member)))

typedef struct PmemRegion PmemRegion;

/* Which request a write to guest memory belongs to */
typedef struct RxfOrigin {
    uint32_t qpn;
    uint32_t key;
    bool last;                  /* this write completes its message */
} RxfOrigin;

typedef enum RxfAtomicOp {
    RXF_ATOMIC_STORE,
    RXF_ATOMIC_ADD,
    RXF_ATOMIC_COMPARE_SWAP,
} RxfAtomicOp;

/* The operands are numbers; guest memory holds them in little-endian order */
typedef struct RxfAtomic {
    RxfAtomicOp op;
    uint64_t value;
    uint64_t compare;
    uint64_t original;          /* the result */
} RxfAtomic;

typedef struct RxfHostOps {
    /* DMA takes effect in call order. @origin is NULL for a ring. */
    bool (*dma_read)(void *opaque, uint64_t addr, void *buf, size_t len);
    /* To read in place, until the NIC returns. NULL: use dma_read(). */
    const void *(*dma_lend)(void *opaque, uint64_t addr, size_t len);
    bool (*dma_write)(void *opaque, uint64_t addr, const void *buf, size_t len,
                      const RxfOrigin *origin);
    bool (*dma_atomic)(void *opaque, uint64_t addr, RxfAtomic *atomic,
                       const RxfOrigin *origin);
    /* Shortens *@len to what is all in one NVDIMM, or all in none */
    PmemRegion *(*find_pmem)(void *opaque, uint64_t addr, uint64_t *len,
                             uint64_t *offset, bool to_write);

    /*
     * Always takes the frame, which on lane 0 is sealed. False means that the
     * lane is now full, until rxf_nic_wire_ready(). It may call that, and
     * rxf_nic_receive().
     */
    bool (*send)(void *opaque, unsigned lane, const RxfFrame *frame);
    unsigned (*find_lane)(void *opaque, const uint8_t *mac);
    /* Optional: whether it is known that @mac cannot answer */
    bool (*is_silent)(void *opaque, const uint8_t *mac);
    /* Optional, for a trace: why frames on @lane are being lost, or NULL */
    const char *(*why_lost)(void *opaque, unsigned lane);

    int64_t (*now_ns)(void *opaque);
    /* Both ask for rxf_nic_run(): at @deadline, replacing the last; and soon */
    void (*set_timer)(void *opaque, int64_t deadline);
    void (*schedule)(void *opaque);
    /* Asks for rxf_nic_take_interrupt(), which it may call */
    void (*interrupt)(void *opaque);

    /* One line on why something that the guest or a peer asked for failed */
    void (*log)(void *opaque, const char *line);
    /* Optional: sees each admin command, with its result */
    void (*command_done)(void *opaque, const struct rxf_command *cmd);
} RxfHostOps;

/* The NIC's outermost layer keeps the first four, and all count */
typedef struct RxfHost {
    const RxfHostOps *ops;
    void *opaque;
    int64_t now;                /* read once, at the outermost call */
    bool paused;
    uint64_t counters[RXF_NUM_COUNTERS];
    RxfRecorder *recorder;      /* or NULL; timeline/ sets it */
} RxfHost;

void rxf_log(RxfHost *host, const char *fmt, ...) G_GNUC_PRINTF(2, 3);

static inline void rxf_count(RxfHost *host, enum rxf_counter counter, int64_t n)
{
    host->counters[counter] += n;
}

/* What the word becomes, given its original. False: nothing is written. */
static inline bool rxf_atomic_result(const RxfAtomic *atomic, uint64_t *result)
{
    *result = atomic->value +
              (atomic->op == RXF_ATOMIC_ADD ? atomic->original : 0);
    return atomic->op != RXF_ATOMIC_COMPARE_SWAP ||
           atomic->original == atomic->compare;
}

#endif
