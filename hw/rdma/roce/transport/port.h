/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The port: its addresses, frames to and from the wire, and loopback
 */

#ifndef HW_RDMA_ROCE_TRANSPORT_PORT_H
#define HW_RDMA_ROCE_TRANSPORT_PORT_H

#include "hw/rdma/base/error.h"
#include "hw/rdma/fault/injector.h"
#include "hw/rdma/roce/wire/probe-frame.h"

typedef struct RocePortAttr {
    uint8_t mac[ROCE_MAC_LEN];
    uint32_t mtu;
    bool up;
} RocePortAttr;

typedef struct RoceGid {
    uint32_t index;
    struct rxf_gid_attr attr;
} RoceGid;

typedef struct RocePort RocePort;

/* Where frames go that are for this port. Neither may send. */
typedef struct RocePortOps {
    /* Returns whether any QP took it */
    bool (*packet)(RocePort *port, const RoceRoute *route,
                   const RocePacket *pkt);
    void (*probe)(RocePort *port, const RoceProbe *probe);
} RocePortOps;

struct RocePort {
    RxfInjector injector;
    RxfHost *host;
    const RocePortOps *ops;
    bool mirror_loopback;       /* frames to itself go on the wire as well */
    int64_t patience_ns;        /* for a peer that may not be running */

    RocePortAttr attr;
    GArray *gids;               /* of RoceGid: its other addresses */
    uint64_t full;              /* a bit for each lane */
    uint64_t stuck;             /* full for too long: frames are dropped */
    int64_t stuck_at[RXF_MAX_LANES];
    bool oversize_logged;
    RoceFrame tx;               /* len is nonzero while one is waiting */
};

/* The four fields after the injector are the caller's to fill in */
void roce_port_init(RocePort *port, uint32_t seed);
void roce_port_reset(RocePort *port);
void roce_port_cleanup(RocePort *port);
void roce_port_set_attr(RocePort *port, const RocePortAttr *attr);
bool roce_port_set_gid(RocePort *port, RoceGid gid, RxfError *err);
bool roce_port_is_local(const RocePort *port, const uint8_t *mac);
const uint8_t *roce_port_source_mac(const RocePort *port,
                                    const struct rxf_av *av);
uint32_t roce_port_active_mtu(const RocePort *port);

/* Returns false for a frame that is not the transport's, or not this port's */
bool roce_port_receive(RocePort *port, const RxfFrame *frame);
/*
 * Builds tx, whose payload must stay as it is until it has been sent. Returns
 * false if the frame is known not to arrive within @limit_ns.
 */
bool roce_port_build(RocePort *port, uint32_t qpn, const struct rxf_av *av,
                     const RocePacket *pkt, uint64_t limit_ns);
/* Sends the frame that has been built, if any */
void roce_port_transmit(RocePort *port);
/* On lane 0, past the injector, and whatever the state of the link */
void roce_port_put(RocePort *port, const uint8_t *frame, size_t len);
void roce_port_wire_ready(RocePort *port, unsigned lane);
int64_t roce_port_deadline(const RocePort *port);
void roce_port_expire(RocePort *port);

static inline unsigned roce_port_lane(const RocePort *port, const uint8_t *mac)
{
    return port->host->ops->find_lane(port->host->opaque, mac);
}

static inline bool roce_port_is_silent(const RocePort *port, const uint8_t *mac)
{
    const RxfHost *host = port->host;

    return host->ops->is_silent && host->ops->is_silent(host->opaque, mac);
}

/* Whether roce_port_put() would be neither late nor in vain */
static inline bool roce_port_has_room(const RocePort *port)
{
    return !((port->full | port->stuck) & 1);
}

static inline bool roce_port_fits_mtu(const RocePort *port, size_t len)
{
    return len <= port->attr.mtu + RXF_FRAME_OVERHEAD;
}

#endif
