/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The engine's device: objects, events, scheduling and the port
 */

#ifndef HW_RDMA_ROCE_DEVICE_H
#define HW_RDMA_ROCE_DEVICE_H

#include <endian.h>
#include <inttypes.h>
#include <string.h>

#include "fault.h"
#include "packet.h"
#include "ring.h"

#define ROCE_US             1000LL
#define ROCE_MS             1000000LL

/* Limits that the guest is told */
#define ROCE_MAX_QP         16384
#define ROCE_MAX_CQ         16384
#define ROCE_MAX_SRQ        4096
#define ROCE_MAX_MR         65536
#define ROCE_MAX_MW         65536
#define ROCE_MAX_AH         65536
#define ROCE_MAX_LOG_WR     15
#define ROCE_MAX_LOG_CQE    20
#define ROCE_MAX_SGE        32
#define ROCE_MAX_INLINE     512
#define ROCE_MAX_RD_ATOMIC  128
#define ROCE_MAX_MESSAGE    0x80000000u
#define ROCE_MAX_MR_SIZE    (UINT64_C(1) << 36)
#define ROCE_MAX_FAST_PAGES 512
#define ROCE_MAX_GROUPS     1024
#define ROCE_MAX_GROUP_QPS  64

#define ROCE_NUM_EQS        (RXF_RING_COMPLETION_EQ + 1)

typedef enum rxf_command_status RoceStatus;
typedef struct RoceQp RoceQp;

/* In the order of their counters */
typedef enum RoceKind {
    ROCE_KIND_QP,
    ROCE_KIND_CQ,
    ROCE_KIND_SRQ,
    ROCE_KIND_MR,
    ROCE_KIND_MW,
    ROCE_KIND_AH,
    ROCE_NUM_KINDS,
} RoceKind;

/* The first member of everything that has a handle */
typedef struct RoceObject {
    RoceDevice *dev;
    RoceKind kind;
    uint32_t handle;
    bool privileged;
    uint32_t users;             /* objects that point here */
    uint32_t held_events;       /* a bit for each type that awaits a slot */
} RoceObject;

typedef struct RoceTable {
    GHashTable *objects;
    uint32_t next_handle;
    uint32_t count[2];          /* indexed by RoceObject.privileged */
} RoceTable;

typedef struct RoceEvent {
    RoceObject *object;
    enum rxf_event_type type;
} RoceEvent;

typedef enum RoceStep {
    ROCE_STEP_IDLE,             /* nothing to do until woken */
    ROCE_STEP_MORE,
    ROCE_STEP_YIELD,            /* more, after the others have had a turn */
} RoceStep;

/* One activity of one QP. A step builds at most one frame. */
typedef struct RoceTask {
    GList link;
    GQueue *queue;              /* NULL while idle */
    RoceQp *qp;
    RoceStep (*step)(RoceQp *qp);
} RoceTask;

typedef struct RoceScheduler {
    GQueue local;               /* tasks that never need the wire */
    GQueue wire;
    GQueue timers;              /* QPs that have a deadline, unsorted */
    int64_t next_expiry;        /* no QP's deadline needs a look sooner */
    int64_t host_deadline;      /* what set_timer() was last told */
    int budget;                 /* steps left in this run */
} RoceScheduler;

typedef enum RoceWireState {
    ROCE_WIRE_READY,
    ROCE_WIRE_FULL,
    ROCE_WIRE_STUCK,            /* full for too long: frames are dropped */
} RoceWireState;

/* RoceFaults.opcode is a RoceOp, or one of these */
enum {
    ROCE_AIM_FLUSH_RESPONSE = ROCE_NUM_OPS,
    ROCE_AIM_ATOMIC_WRITE_RESPONSE,
    ROCE_NUM_AIMS,
};

/* When a fault can strike. Each kind is counted apart. */
typedef enum RoceOccasion {
    ROCE_OCCASION_FRAME,
    ROCE_OCCASION_RECEIVE,
    ROCE_OCCASION_PERSIST,
    ROCE_NUM_OCCASIONS,
} RoceOccasion;

typedef struct RoceLateFrame RoceLateFrame;

typedef struct RoceInjector {
    RoceFaults faults;
    uint64_t occasions[ROCE_NUM_OCCASIONS];
    bool frame_is_hit;          /* the one that has been built */
    uint64_t frame_seed;
    GQueue delayed;
    size_t delayed_bytes;
    RoceLateFrame *overtaken;
    unsigned overtakers;        /* still to pass it */
} RoceInjector;

typedef struct RoceGid {
    uint32_t index;
    struct rxf_gid_attr attr;
} RoceGid;

struct RoceDevice {
    RoceConfig config;
    const RoceOps *ops;
    void *host;

    unsigned depth;             /* of calls from the host */
    int64_t now;                /* read once, at the outermost call */
    bool paused;
    bool fatal;

    RoceObject self;            /* the subject of port and device events */
    RoceTable tables[ROCE_NUM_KINDS];
    GTree *groups;              /* multicast GID to RoceGroup */
    GArray *staged;             /* page addresses for the next command */

    RoceRing rings[RXF_NUM_PORT_RINGS];
    GQueue held_events[ROCE_NUM_EQS];

    RoceScheduler sched;
    RocePort port;
    GArray *gids;               /* of RoceGid: the port's other addresses */
    GTree *peers;
    GQueue probes;              /* of RoceProbe, which wait for the wire */
    RoceWireState wire;
    int64_t wire_deadline;      /* when full becomes stuck */
    bool oversize_logged;
    RoceInjector injector;

    uint32_t fetched_sends;     /* send WQEs in host memory */
    size_t held_bytes;          /* requests waiting behind a response */
    uint64_t persists;          /* ever started, to make tickets unique */
    uint64_t counters[RXF_NUM_COUNTERS];
    char why[160];              /* from the check that failed last */

    RoceFrame tx;               /* len is nonzero while one is waiting */
};

/* device.c */
void roce_enter(RoceDevice *dev);
void roce_leave(RoceDevice *dev);
void roce_device_fail(RoceDevice *dev, const char *cause);
void roce_log(RoceDevice *dev, const char *fmt, ...) G_GNUC_PRINTF(2, 3);
/* Leaves the reason in dev->why for whoever reports it, and returns false */
bool roce_refuse(RoceDevice *dev, const char *fmt, ...) G_GNUC_PRINTF(2, 3);

/* admin.c */
void roce_admin_process(RoceDevice *dev);

/* object.c */
void roce_tables_init(RoceDevice *dev);
void roce_tables_destroy(RoceDevice *dev);
RoceTable *roce_handle_table(RoceDevice *dev, RoceKind kind);
bool roce_object_fits(RoceDevice *dev, RoceKind kind, bool privileged);
/* A @handle of zero takes the next free one */
void *roce_object_new(RoceDevice *dev, RoceKind kind, size_t size,
                      bool privileged, uint32_t handle);
void roce_object_free(RoceObject *obj);
void *roce_object_find(RoceDevice *dev, RoceKind kind, uint32_t handle);
/* In handle order, which keeps runs repeatable. The caller frees the list. */
GList *roce_objects(RoceDevice *dev, RoceKind kind);

/* event.c */
void roce_event_raise(RoceObject *obj, enum rxf_event_type type);
void roce_events_deliver(RoceDevice *dev, enum rxf_port_ring eq);
void roce_events_cancel(RoceObject *obj);
void roce_events_drop(RoceDevice *dev);

/* sched.c */
void roce_task_init(RoceTask *task, RoceQp *qp, RoceStep (*step)(RoceQp *));
void roce_task_wake(RoceTask *task);
void roce_task_cancel(RoceTask *task);
void roce_timer_set(RoceQp *qp, int64_t deadline);
void roce_sched_run(RoceDevice *dev);
void roce_sched_expire(RoceDevice *dev);
void roce_sched_notify_host(RoceDevice *dev);

/* fault.c */
bool roce_fault_strikes(RoceQp *qp, RoceOccasion kind);
/* Returns whether a fault will keep the frame from arriving in time */
bool roce_fault_note_frame(RoceQp *qp, const RocePacket *pkt);
/* Whether any are on their way, and less than @limit_ns late */
bool roce_fault_holds_frames(const RoceDevice *dev, uint64_t limit_ns);
void roce_fault_transmit(RoceDevice *dev);
int64_t roce_fault_deadline(const RoceDevice *dev);
void roce_fault_expire(RoceDevice *dev);
void roce_fault_drop_frames(RoceDevice *dev);

/* peer.c */
GTree *roce_peers_new(void);
void roce_peer_heard(RoceDevice *dev, const uint8_t *gid, bool soft_roce);
bool roce_peer_wants_soft_icrc(RoceDevice *dev, const uint8_t *gid,
                               unsigned retries);
void roce_peer_flushed(RoceDevice *dev, const uint8_t *gid, bool soft_icrc);

/* port.c */
RoceStatus roce_port_set_gid(RoceDevice *dev, struct rxf_command *cmd);
/* Returns false if the frame is known not to arrive in time */
bool roce_port_build(RoceQp *qp, const struct rxf_av *av,
                     const RocePacket *pkt);
const uint8_t *roce_port_source_mac(const RoceDevice *dev,
                                    const struct rxf_av *av);
/* Whatever the state of the link */
void roce_port_put(RoceDevice *dev, const uint8_t *frame, size_t len);
void roce_port_route(RoceDevice *dev, const uint8_t *frame, size_t len);
void roce_port_transmit(RoceDevice *dev);
int64_t roce_port_deadline(const RoceDevice *dev);
void roce_port_expire(RoceDevice *dev);
bool roce_port_is_local(const RoceDevice *dev, const uint8_t *mac);
uint32_t roce_port_active_mtu(const RoceDevice *dev);

#endif
