/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The memory that the ports of a link share
 *
 * It starts as zeroes: a LinkPort for each port, and a LinkChannel from each
 * port to each. Any peer can write anything to any of it.
 */

#ifndef HW_RDMA_LINK_SHARED_H
#define HW_RDMA_LINK_SHARED_H

#include <stdatomic.h>

#include "hw/rdma/base/host.h"

#define LINK_MAX_PORTS      (RXF_MAX_LANES - 1)
/* QEMU's NET_BUFSIZE */
#define LINK_MAX_FRAME      (68 * 1024)
/* Small enough to stay in a cache */
#define LINK_CHANNEL_SIZE   (512 * 1024)
#define LINK_LINE           64
#define LINK_OWN_LINE       __attribute__((aligned(LINK_LINE)))

/* What a peer must do besides setting its bit in pending */
typedef enum LinkAttention {
    LINK_ASLEEP,                /* wake the port's process */
    LINK_POLLING,              /* set kick */
    LINK_AWAKE,                 /* nothing */
} LinkAttention;

/* One direction of a port's cable. Times are those of CLOCK_MONOTONIC. */
typedef struct LinkCable {
    _Atomic uint64_t rate;      /* in bits a second; zero is no limit */
    _Atomic int64_t busy_until;
} LinkCable;

typedef struct LinkPort {
    _Atomic uint32_t pending;   /* a bit for each port that has news */
    _Atomic uint32_t kick;
    _Atomic uint32_t attention;
    /* Odd while the port is up. Frames do not outlast a change. */
    _Atomic uint32_t epoch LINK_OWN_LINE;
    /* Frames that it lost by taking none; the launcher reads this */
    _Atomic uint64_t overflows;
    LinkCable inbound;
    /* A bit for each port whose channels with this one await a commit */
    _Atomic uint32_t staged;
} __attribute__((aligned(256))) LinkPort;

/* The launcher also takes down the port of a process that it has killed */
G_STATIC_ASSERT(offsetof(LinkPort, epoch) == 64);
G_STATIC_ASSERT(offsetof(LinkPort, overflows) == 72);

/*
 * A record is this and the frame's data, then from the next line on the payload
 * of an open frame. It never wraps: it runs on past the end of the channel.
 */
typedef struct LinkRecord {
    uint32_t len;
    uint32_t payload_len;
} LinkRecord;

#define LINK_SEALED UINT32_MAX

/* The indices count bytes, in whole lines, and run freely */
typedef struct LinkChannel {
    _Atomic uint32_t head;
    _Atomic uint32_t staged_head;
    _Atomic uint32_t tail __attribute__((aligned(2 * LINK_LINE)));
    _Atomic uint32_t staged_tail;
    _Atomic uint32_t wants_room;
    uint8_t bytes[LINK_CHANNEL_SIZE + LINK_MAX_FRAME + LINK_LINE]
        __attribute__((aligned(2 * LINK_LINE)));
} LinkChannel;

typedef struct LinkMemory {
    LinkPort ports[LINK_MAX_PORTS];
    LinkChannel channels[];
} LinkMemory;

static inline size_t link_memory_size(unsigned ports)
{
    return sizeof(LinkMemory) + sizeof(LinkChannel) * ports * ports;
}

#endif
