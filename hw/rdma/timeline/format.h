/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * One node's record, in memory that outlasts its QEMU
 *
 * QEMU writes it, and tools/trace reads it. It is never stored, so its layout
 * is free to change. scripts/rxe_flush/vm/timeline.py knows all but the ring's.
 */

#ifndef HW_RDMA_TIMELINE_FORMAT_H
#define HW_RDMA_TIMELINE_FORMAT_H

#include <stdatomic.h>
#include <stdint.h>

#define TIMELINE_RING_OFFSET    (8 << 20)
#define TIMELINE_TEXT           40
#define TIMELINE_MAX_TEXT       (6 * TIMELINE_TEXT)

/* An offset in the strings, at which zero is the empty one */
typedef uint32_t TimelineString;
/* The low bits of an earlier record's number, plus one. Zero is none. */
typedef uint32_t TimelineLink;

typedef enum TimelineType {
    TIMELINE_POST,              /* request */
    TIMELINE_POLL,              /* poll */
    TIMELINE_COMPLETION,        /* completion */
    TIMELINE_TRANSMIT,          /* these six have packet */
    TIMELINE_RECEIVE,
    TIMELINE_EFFECT,
    TIMELINE_DROP,
    TIMELINE_MISTREAT,
    TIMELINE_PMEM,
    TIMELINE_STATE,             /* these four have object */
    TIMELINE_EVENT,
    TIMELINE_TIMEOUT,
    TIMELINE_INJECT,
    TIMELINE_ERROR,             /* these two have text_len */
    TIMELINE_NOTE,
    TIMELINE_PART,              /* text, for the next that is no part */
    TIMELINE_NUM_TYPES,
} TimelineType;

enum {
    TIMELINE_FIRST = 1 << 0,    /* of a message's packets */
    TIMELINE_LAST = 1 << 1,
    TIMELINE_AGAIN = 1 << 2,
    TIMELINE_SIGNALED = 1 << 3,
    TIMELINE_FENCE = 1 << 4,
    TIMELINE_INLINE = 1 << 5,
    TIMELINE_IMM = 1 << 6,
    TIMELINE_REMOTE = 1 << 7,   /* it has an address and a key */
    TIMELINE_SRQ = 1 << 8,      /* qpn is an SRQ's number */
    TIMELINE_OUTGOING = 1 << 9, /* a drop, whose packet tells its QP */
    TIMELINE_PSN = 1 << 10,
    TIMELINE_QP_STATE = 1 << 11,
};

typedef struct TimelineThread {
    uint32_t pid, tid;          /* zero: it is not known */
    TimelineString names;       /* the process's, a tab, and the thread's */
} TimelineThread;

typedef struct TimelineRecord {
    int64_t time;
    TimelineLink post;
    uint32_t qpn;
    TimelineString name;
    uint8_t type;
    uint8_t rail;
    uint16_t flags;
    union {
        struct {
            uint64_t wr_id, addr;
            uint32_t length, key;
            TimelineThread thread;
            TimelineString stack;
        } request;
        struct {
            TimelineThread thread;
            TimelineLink completion;    /* unless the provider has moved it */
            uint32_t cq;
            uint64_t wr_id;
        } poll;
        struct {
            uint64_t wr_id;
            TimelineString status;
            uint32_t length, imm, cq;
            TimelineLink effect;
        } completion;
        struct {
            uint64_t id;        /* the same at both ends, and in each try */
            uint64_t peer;      /* a MAC address */
            uint64_t addr;
            uint32_t peer_qpn, psn, length;
            union {
                uint32_t key;
                TimelineString why;
            };
        } packet;
        struct {
            uint64_t peer, addr, length;
            uint32_t peer_qpn, cq, srq, key;
        } object;
        uint32_t text_len;
        char text[TIMELINE_TEXT];
    };
} TimelineRecord;

/* All zero at first. Record n is at n modulo the ring's size. */
typedef struct TimelineMemory {
    _Atomic uint64_t end;       /* the number of the next record */
    uint64_t start;             /* the launcher's: the first that counts */
    /* Each ends with a NUL. Those that end with a newline are stacks. */
    char strings[TIMELINE_RING_OFFSET - 2 * sizeof(uint64_t)];
    TimelineRecord ring[];
} TimelineMemory;

_Static_assert(sizeof(TimelineRecord) == 64, "a record is a cache line");

#endif
