/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The RoCEv2 transport engine, as its host sees it
 *
 * The engine is plain C and glib, and reaches the world only through RoceOps.
 * It has no locks: the host makes one call at a time. An operation may not
 * call back into the engine, except where it says so.
 */

#ifndef HW_RDMA_ROCE_ROCE_H
#define HW_RDMA_ROCE_ROCE_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "hw/rdma/rxe-flush-abi.h"

#define ROCE_NEVER      INT64_MAX
#define ROCE_MAC_LEN    6

typedef struct RoceDevice RoceDevice;

/* Which request a write to guest memory belongs to */
typedef struct RoceOrigin {
    uint32_t qpn;
    uint32_t key;
    bool last;                  /* this write completes its message */
} RoceOrigin;

typedef enum RoceAtomicOp {
    ROCE_ATOMIC_STORE,
    ROCE_ATOMIC_ADD,
    ROCE_ATOMIC_COMPARE_SWAP,
} RoceAtomicOp;

/* The operands are numbers; guest memory holds them in little-endian order */
typedef struct RoceAtomic {
    RoceAtomicOp op;
    uint64_t value;
    uint64_t compare;
    uint64_t original;          /* the result */
} RoceAtomic;

typedef struct RoceOps {
    /* DMA takes effect in call order. @origin is NULL for a ring. */
    bool (*dma_read)(void *host, uint64_t addr, void *buf, size_t len);
    bool (*dma_write)(void *host, uint64_t addr, const void *buf, size_t len,
                      const RoceOrigin *origin);
    bool (*dma_atomic)(void *host, uint64_t addr, RoceAtomic *atomic,
                       const RoceOrigin *origin);

    bool (*can_persist)(void *host, uint64_t addr, uint64_t len);
    /*
     * persist_range() and persist_writes_of() say what is to become durable,
     * or return false if it cannot. persist_commit() asks for that, and
     * persist_start() starts the work. The host ends it by passing @ticket to
     * roce_persist_done(), from within the call if it likes.
     */
    bool (*persist_range)(void *host, uint64_t addr, uint64_t len);
    bool (*persist_writes_of)(void *host, uint32_t qpn);
    void (*persist_commit)(void *host, uint64_t ticket);
    void (*persist_start)(void *host);

    /*
     * Always takes the frame. False means that the wire is now full, until
     * roce_wire_ready(). It may call that, and roce_receive().
     */
    bool (*send)(void *host, const uint8_t *frame, size_t len);

    int64_t (*now_ns)(void *host);
    /* Both ask for roce_run(): at @deadline_ns, replacing the last; and soon */
    void (*set_timer)(void *host, int64_t deadline_ns);
    void (*schedule)(void *host);

    void (*interrupt)(void *host, enum rxf_vector vector);
    /* One line on why something that the guest or a peer asked for failed */
    void (*log)(void *host, const char *line);
    /* Optional: sees each admin command, with its result */
    void (*command_done)(void *host, const struct rxf_command *cmd);
    /* Optional: what the host has to add to a counter */
    uint64_t (*counter)(void *host, enum rxf_counter counter);
} RoceOps;

typedef struct RoceConfig {
    bool flush;                 /* offer and execute FLUSH */
    bool read_persists;         /* a READ persists its QP's earlier writes */
    bool mirror_loopback;       /* frames to itself go on the wire as well */
    int64_t patience_ns;        /* for a peer that may not be running */
    uint32_t handle_seed;       /* where QP numbers and keys begin */
} RoceConfig;

typedef struct RocePort {
    uint8_t mac[ROCE_MAC_LEN];
    uint32_t mtu;
    bool link_up;
} RocePort;

typedef struct RoceQpInfo {
    uint32_t qpn;
    const char *type;
    const char *state;
    uint32_t dest_qpn;
    uint32_t send_psn;
    uint32_t unacked_psn;
    uint32_t expected_psn;
    uint32_t in_flight;
    const char *last_error;     /* or NULL */
} RoceQpInfo;

RoceDevice *roce_new(const RoceConfig *config, const RoceOps *ops, void *host);
void roce_free(RoceDevice *dev);
/* Destroys every object and stops the port rings */
void roce_reset(RoceDevice *dev);
/* A paused engine starts no work and drops the frames that it is given */
void roce_set_paused(RoceDevice *dev, bool paused);

void roce_set_port(RoceDevice *dev, const RocePort *port);
bool roce_setup_port_ring(RoceDevice *dev, enum rxf_port_ring ring,
                          uint64_t base, uint32_t log_slots);
bool roce_is_fatal(const RoceDevice *dev);
uint64_t roce_counter(const RoceDevice *dev, enum rxf_counter counter);
void roce_count(RoceDevice *dev, enum rxf_counter counter);
/* Of RoceQpInfo, which lasts until the next call into the engine */
GArray *roce_list_qps(RoceDevice *dev);
bool roce_describe_qp(RoceDevice *dev, uint32_t qpn, RoceQpInfo *info);

/* Doorbells. Each does a bounded amount of work and schedules the rest. */
void roce_ring_qp(RoceDevice *dev, uint32_t qpn);
void roce_ring_port(RoceDevice *dev, enum rxf_port_ring ring);
void roce_arm_cq(RoceDevice *dev, uint32_t handle, bool solicited_only);

/* Returns false for a frame that is not RoCEv2 or is for another port */
bool roce_receive(RoceDevice *dev, const uint8_t *frame, size_t len);
void roce_wire_ready(RoceDevice *dev);
void roce_persist_done(RoceDevice *dev, uint64_t ticket, bool durable);
void roce_run(RoceDevice *dev);

/*
 * The Ethernet rings, whose frames are the host's business. Peek gives the
 * oldest descriptor, if any; done stores its length and consumes it.
 */
bool roce_net_peek(RoceDevice *dev, enum rxf_port_ring ring,
                   struct rxf_net_desc *desc);
void roce_net_done(RoceDevice *dev, enum rxf_port_ring ring, uint32_t length);

#endif
