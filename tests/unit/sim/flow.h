/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The programs in a simulation, and the model that they are held to
 *
 * The model knows no packets. A flow's requests run one at a time, as they are
 * posted, on a plain copy of its target. The engines must do the same, except
 * that a WRITE with no fence may take effect before an earlier READ or FLUSH.
 */

#ifndef TESTS_UNIT_SIM_FLOW_H
#define TESTS_UNIT_SIM_FLOW_H

#include "sim.h"

#define MAX_OPS         160     /* in one flow */
#define MAX_FLOWS       6
#define MAX_PIECES      3
#define RECORD_SLOTS    (1 << 16)
#define NODE_RAM        (512 * DRV_PAGE_SIZE)   /* one fast region's worth */
/* What one flow's buffers may take of it, besides one last message */
#define FLOW_BUDGET     (48 << 10)
#define GUARD           0xa5
#define NOBODY          0xff

typedef struct PagedRegion {
    DrvMr mr;
    uint8_t rights[NODE_RAM / DRV_PAGE_SIZE];   /* that the device was given */
} PagedRegion;

typedef struct Pager {
    bool enabled;
    PagedRegion regions[MAX_FLOWS + 2];
    unsigned num_regions;
    DrvFault fault;
    int64_t fault_ends;         /* zero while it has none */
} Pager;

typedef struct Node {
    Host *host;
    Pager pager;
    DrvMr ram;
    uint64_t page_list;         /* of all its RAM */
    int64_t paused_until;       /* these three are zero when not in force */
    int64_t wire_full_until;
    int64_t sync_ends;
    /* A word of pmem that every flow adds one to */
    DrvMr counter;
    unsigned additions;
    bool has_dared;             /* to post a request that lacks its fence */
    bool has_migrated;
    bool seen[MAX_FLOWS * MAX_OPS];
} Node;

/* Pieces of RAM, each followed by a guard byte */
typedef struct Buffer {
    DrvSge sge[MAX_PIECES];
    uint32_t count;
} Buffer;

typedef struct Op {
    uint32_t opcode;
    uint32_t offset;            /* in the target */
    uint32_t length;
    uint32_t imm;               /* or the key that it invalidates */
    bool signaled;
    bool fenced;
    bool races;                 /* an unfenced WRITE changes what it reads */
    bool persistent;
    bool on_counter;
    Buffer local;
    Buffer receive;
    uint8_t *data;              /* what it sends, or must bring back */
    enum rxf_wc_status status, receive_status;
} Op;

/* How a flow's last useful request is spoiled */
typedef enum Doom {
    DOOM_NONE,
    DOOM_LKEY,
    DOOM_RKEY,
    DOOM_RANGE,
    DOOM_SHORT_RECEIVE,
    NUM_DOOMS,
} Doom;

/* The requests that one QP makes of its peer */
typedef struct Flow {
    unsigned number;
    Node *from, *to;
    DrvQp *qp, *peer;
    DrvQueue *srq;
    bool privileged;
    bool lossless;              /* so unreliable messages must all arrive */
    uint32_t ah;
    uint32_t first_psn;
    uint8_t depth;              /* of READs and atomics, at both ends */
    Doom doom;
    unsigned doomed_op;         /* the first that may be spoiled */

    DrvMr target;
    uint32_t target_window;     /* zero once it has been invalidated */
    uint32_t own_key;           /* a fast region if privileged, or a window */
    bool own_key_valid;

    uint8_t *shadow;            /* the target after all posted requests */
    uint8_t *flushed;           /* and what those have made durable */
    bool *rounded;              /* a FLUSH's line may have taken it along */
    uint8_t *writer;            /* of each byte: the last op, or NOBODY */
    Op ops[MAX_OPS];
    unsigned planned, posted, completed;
    size_t spent;
    const Op *spoiled;
    bool failed;                /* an error has completed */

    /* The ops that take a receive, and how far those have come */
    uint8_t receivers[MAX_OPS];
    unsigned num_receivers, receives_posted, receives_completed;
    uint32_t max_message;

    int64_t next_post, next_receive;
    int64_t progress_at;
    uint32_t acknowledged;      /* its PSN, as last seen */
    bool drained;               /* in SQD */

    /* events.c: its send CQ, which is armed again after each event */
    uint16_t max_count, period_us;
    unsigned unannounced;       /* completions since then */
    int64_t first_unannounced, last_timestamp;
} Flow;

/* setup.c */
typedef struct Cluster {
    World *world;
    Node nodes[3];
    Flow *flows[MAX_FLOWS];
    unsigned num_nodes, num_flows;
    bool lossless;
} Cluster;

/* A stretch without progress may last this long before QPs give up */
#define PATIENCE (256 * MS)

void cluster_init(Cluster *cluster, bool verbose);
void cluster_free(Cluster *cluster);

/* pager.c */
/* On demand, or not */
DrvMr pager_register(Node *node, uint64_t addr, uint64_t length,
                     uint32_t access);
/* With the same memory, so that requests in flight must not notice */
bool pager_reregister(Node *node, DrvMr mr);
void pager_resolve(Node *node);
void pager_invalidate(Node *node);
void pager_check_write(Node *node, uint32_t key, uint64_t addr, size_t len);

/* workload.c */
bool flow_can_post(const Flow *flow);
void flow_post(Flow *flow);
void flow_post_receive(Flow *flow);

/* model.c */
void buffer_copy(Node *node, const Buffer *buffer, uint8_t *bytes, size_t len,
                 bool into_buffer);
void model_execute(Flow *flow, Op *op, const DrvWr *wr);
void model_poll(Flow *flow, SimTally *tally);
void model_check_overtaker(const Flow *flow, uint32_t offset, size_t len);
void model_check_end(Flow *flow);
void model_check_cut(Flow *flow);
void model_check_counter(Node *node);

/* events.c */
void events_start(Flow *flow);
void events_completed(Flow *flow, const struct rxf_cqe *cqe);
/* After every CQ has been polled */
void events_poll(Cluster *cluster, SimTally *tally);

/* sanitized.c */
void sanitized_post(Flow *flow, const Op *op);
void sanitized_post_receive(Flow *flow);
void sanitized_poll(Node *node, DrvQueue *cq);
void sanitized_check(Node *node, SimTally *tally);

/* traced.c */
void traced_check(const Node *node, SimTally *tally);

static inline bool ops_overlap(const Op *a, const Op *b)
{
    return a->offset < b->offset + b->length &&
           b->offset < a->offset + a->length;
}

static inline bool flow_is_reliable(const Flow *flow)
{
    return flow->qp->type == RXF_QPT_RC || flow->qp->type == RXF_QPT_XRC_INI;
}

static inline uint32_t flow_header(const Flow *flow)
{
    return flow->qp->type == RXF_QPT_UD ? DRV_GRH_LEN : 0;
}

static inline bool op_is_send(const Op *op)
{
    return op->opcode == RXF_WR_SEND || op->opcode == RXF_WR_SEND_IMM ||
           op->opcode == RXF_WR_SEND_INV;
}

static inline bool op_fetches(const Op *op)
{
    return op->opcode >= RXF_WR_READ && op->opcode <= RXF_WR_FETCH_ADD;
}

static inline bool op_modifies(const Op *op)
{
    return op->opcode == RXF_WR_WRITE || op->opcode == RXF_WR_WRITE_IMM ||
           op->opcode == RXF_WR_ATOMIC_WRITE ||
           op->opcode == RXF_WR_COMPARE_SWAP ||
           (op->opcode == RXF_WR_FETCH_ADD && !op->on_counter);
}

#endif
