/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Handles, and the limits on how many there can be
 */

#ifndef HW_RDMA_ROCE_VERBS_OBJECT_H
#define HW_RDMA_ROCE_VERBS_OBJECT_H

#include "hw/rdma/base/error.h"
#include "hw/rdma/pmem/client.h"
#include "hw/rdma/roce/verbs/observer.h"
#include "hw/rdma/roce/wire/packet.h"

/* The device's own limits, which limits.c can lower */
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
#define ROCE_MAX_DM_SIZE    (256 << 10)
#define ROCE_MAX_FAST_PAGES 512
#define ROCE_MAX_GROUPS     1024
#define ROCE_MAX_GROUP_QPS  64

#define ROCE_NUM_EQS        (RXF_RING_COMPLETION_EQ + 1)

typedef enum rxf_command_status RoceStatus;
typedef struct RoceVerbs RoceVerbs;

/* In the order of their counters. Saved state has these numbers. */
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
    RoceVerbs *verbs;
    RoceKind kind;
    uint32_t handle;
    bool privileged;
    uint16_t context;           /* whose doorbell page may ring it, or zero */
    uint32_t users;             /* objects that point here */
    uint32_t held_events;       /* event.c: a bit for each type that waits */
    void *observed;             /* the observer's */
    void *recorded;             /* and the recorder's */
} RoceObject;

typedef struct RoceTable {
    GHashTable *objects;
    RoceObject *recent[2];      /* by the handle's lowest bit */
    uint32_t next_handle;
    uint32_t count[2];          /* indexed by RoceObject.privileged */
} RoceTable;

/* All of one device's objects. Each field says which file changes it. */
struct RoceVerbs {
    RxfHost *host;
    PmemClient *pmem;
    bool flush;                 /* offer and execute FLUSH */
    /* Tells the transport that a QP has gone to SQE or ERR */
    void (*qp_failed)(RoceObject *qp);
    /* Optional: takes a completion, for roce_qp_write_completion() */
    bool (*keep_completion)(struct RoceQp *qp, struct RoceCq *cq,
                            const struct rxf_cqe *cqe, bool solicited);
    bool reuses_handles;        /* of programs' QPs and keys, lowest first */
    RoceObserver *observer;     /* or NULL */
    uint64_t limits[RXF_NUM_LIMITS];    /* limits.c */

    RoceObject self;            /* the subject of port and device events */
    RoceTable tables[ROCE_NUM_KINDS];
    uint32_t first_handle;      /* where each table began */
    GArray *staged;             /* pages.c: addresses for the next command */
    GQueue events[ROCE_NUM_EQS];    /* event.c */
    GQueue moderated;           /* cq.c: CQs whose event waits */
    int64_t next_event;         /* and none of those is due sooner */
    GTree *groups;              /* mcast.c */
    uint32_t fetched_sends;     /* sq.c */
    uint32_t all_sends;         /* ever fetched; it wraps */
    uint32_t page_tables;       /* page-table.c: how many there are */
    GQueue leaves;              /* and the leaves of all, oldest first */
};

/* Handles begin at a number that follows from the device's address */
void roce_tables_init(RoceVerbs *verbs, const uint8_t *mac);
void roce_tables_destroy(RoceVerbs *verbs);
RoceTable *roce_handle_table(RoceVerbs *verbs, RoceKind kind);
bool roce_object_fits(RoceVerbs *verbs, RoceKind kind,
                      const struct rxf_command *cmd, RxfError *err);
bool roce_context_exists(uint32_t context, RxfError *err);
/* Gives @cmd its handle. A @handle of zero takes the next free one. */
void *roce_object_new(RoceVerbs *verbs, RoceKind kind, size_t size,
                      struct rxf_command *cmd, uint32_t handle);
void roce_object_free(RoceObject *obj);
void *roce_object_find(RoceVerbs *verbs, RoceKind kind, uint32_t handle);
/* In handle order, which keeps runs repeatable. The caller frees the list. */
GList *roce_objects(RoceVerbs *verbs, RoceKind kind);

/* Another object comes to point at @obj, if any, or with -1 no longer does */
static inline void roce_object_use(RoceObject *obj, int change)
{
    if (obj) {
        obj->users += change;
    }
}

/* Zero if there is none */
static inline uint32_t roce_object_handle(const RoceObject *obj)
{
    return obj ? obj->handle : 0;
}

#endif
