/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * One port of a lossless Ethernet between the processes of a host
 *
 * There is no switch: a port learns where addresses are from the frames that it
 * takes, and writes each frame to the channel of the port that it is for.
 */

#ifndef HW_RDMA_LINK_LINK_H
#define HW_RDMA_LINK_LINK_H

#include "hw/rdma/link/capture.h"
#include "hw/rdma/link/channel.h"
#include "hw/rdma/link/pace.h"

#define LINK_ADDRESSES 1024
/* How long link_forward() waits for a port that takes nothing */
#define LINK_STALL_NS (1000 * RXF_MS)

typedef struct LinkOps {
    /* Has link_serve() called for that port, which is another */
    void (*wake)(void *opaque, unsigned port);
    /* Returns whether it can take another. It must not send. */
    bool (*deliver)(void *opaque, const RxfFrame *frame);
    /* Nothing waits for that port any more */
    void (*room)(void *opaque, unsigned port);
    int64_t (*now_ns)(void *opaque);
    void (*capture_failed)(void *opaque, int error);
    /* Has link_serve() called by then. Only a link with a rate needs it. */
    void (*set_timer)(void *opaque, int64_t deadline);
} LinkOps;

/*
 * For ports that run in lockstep. What one does, the others see only after
 * link_commit(), so no result depends on which process the host ran first.
 */
typedef struct LinkLockstepOps {
    /* There is something for link_commit() */
    void (*staged)(void);
    /* Comes before the use of anything else that ports share */
    void (*order)(void);
    /* The nanoseconds for which the next frame is to hold up its channel */
    int64_t (*delay)(void);
    uint64_t line_rate;         /* since sending takes no time by itself */
} LinkLockstepOps;

typedef struct LinkPeer {
    LinkEnd to, from;
    uint32_t epoch;
    GQueue backlog;             /* what the channel had no room for */
    size_t backlog_bytes;
    int64_t moved_at;
    LinkPace pace;
    int64_t held_until;
} LinkPeer;

typedef struct Link {
    /* The caller's to fill in */
    const LinkOps *ops;
    void *opaque;
    LinkMemory *memory;
    unsigned num_ports, index;
    LinkCapture *capture;       /* optional */
    const LinkLockstepOps *lockstep; /* optional */

    /* The links of one process, which is woken through the first one's port */
    struct Link *first, *next;
    bool up;
    uint32_t blocked;           /* a bit for each port that gets no frames */
    uint32_t paced;             /* and for each whose frames wait for time */
    LinkCable outbound;
    uint64_t rate_aim;          /* the one MAC that it holds for, if any */
    uint32_t unpublished, unread; /* a bit for each port */
    unsigned last_read;         /* the port, for a round robin */
    uint64_t dropped;           /* as garbage, or for a port that is down */
    LinkPeer peers[LINK_MAX_PORTS];
    uint64_t addresses[LINK_ADDRESSES]; /* a MAC, above its port plus one */
    uint8_t buffer[LINK_MAX_FRAME];
} Link;

/* Either way, the frames that were waiting are lost */
void link_set_up(Link *link, bool up);
/* Before either is used. Their ports must belong to the same processes. */
void link_join(Link *link, Link *first);
/* Frames for these ports are lost from now on, and those that wait too */
void link_block(Link *link, uint32_t ports);
/* For both directions or, with a nonzero @mac, only for what is sent to it */
void link_set_rate(Link *link, uint64_t rate, uint64_t mac);
/* The port that has @mac, or -1 if that is not known to be another's */
int link_find(const Link *link, const uint8_t *mac);
/* Always takes the frame. False: it waits, and so should the next. */
bool link_send(Link *link, unsigned port, const RxfFrame *frame);
/* For any sealed frame. False: try again on room(), or after a stall. */
bool link_forward(Link *link, const uint8_t *data, size_t len);
/* Must follow those two soon */
void link_flush(Link *link);

/* For all ports, while none runs. Returns a bit for each that has news. */
uint32_t link_commit(Link *link);

/* Does a bounded amount of work, and returns whether there is more */
bool link_serve(Link *link, bool can_take);
/* For deliver(): puts a whole frame at its data. False: it was garbage. */
bool link_seal(Link *link, const RxfFrame *frame);
/* For the first link, these return whether any has news */
bool link_has_news(const Link *link);
/* News from before this call will not be told */
bool link_set_attention(Link *link, LinkAttention attention);

static inline bool link_is_down(const Link *link, unsigned port)
{
    return !(atomic_load(&link->memory->ports[port].epoch) & 1);
}

static inline LinkPort *link_own_port(const Link *link)
{
    return &link->memory->ports[link->index];
}

#endif
