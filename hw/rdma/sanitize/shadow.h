/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Shadow state: each request, from its post until the program can know that it
 * has completed
 *
 * The NIC is done with a request much sooner than hardware need be, so its own
 * progress proves nothing. The shadow is empty after a migration, and may lack
 * a request at any time. That can hide a mistake, and is then reported as
 * unchecked, but it never invents one.
 */

#ifndef HW_RDMA_SANITIZE_SHADOW_H
#define HW_RDMA_SANITIZE_SHADOW_H

#include "hw/rdma/roce/transport/sched.h"
#include "hw/rdma/roce/verbs/sq.h"
#include "hw/rdma/sanitize/buffer.h"
#include "hw/rdma/sanitize/finding.h"

/* What a VM's devices share, since a program may use several */
typedef struct SanMachine {
    const void *id;
    uint32_t users;
    uint64_t clock;             /* puts posts, packets and arrivals in order */
    GQueue senders;             /* SanQps that may await an answer */
    SanLog log;
} SanMachine;

typedef struct Sanitizer {
    RoceObserver observer;
    RoceVerbs *verbs;
    RoceScheduler *sched;
    SanMachine *machine;
    SanFindings findings;
    SanBuffers buffers;
    GHashTable *domains;
    uint32_t requests, holes;
} Sanitizer;

/* A protection domain */
typedef struct SanDomain {
    uint32_t pd, users;
    GQueue sends, receives;     /* whose keys the NIC needs */
} SanDomain;

typedef struct SanLink {
    GList link;
    GQueue *list;
} SanLink;

/* A send queue, a receive queue or an SRQ */
typedef struct SanQueue {
    RoceObject *owner;
    const RoceRing *ring;
    SanDomain *domain;
    bool is_receive;
    bool abandoned;             /* there were too many requests to follow */
    SanProcess process;
    bool shares_memory;         /* with another process, at its last post */
    const char *stack;          /* of the post that is under way */
    uint64_t poison;            /* an address in that post, or zero */
    uint32_t depth;             /* what the program was granted, if known */
    uint32_t used;
    GQueue waiting;             /* sends not finished; receives not taken */
} SanQueue;

typedef struct SanQp {
    SanQueue sq, rq;
    GQueue finished;            /* sends */
    GQueue taken;               /* receives, from an SRQ too */
    GQueue unwritten;           /* their completions are yet to be */
    GQueue unfenced;            /* READs and atomics that own their buffers */
    bool was_written;           /* by its peer */

    /* answer.c */
    GQueue fetches;             /* as unfenced, whatever has followed them */
    GQueue sent;                /* other requests that the peer may have */
    GQueue delivered;           /* those that a local peer can know of */
    bool peer_is_own;           /* a local peer is of the same program */
    SanLink in_senders;
} SanQp;

/* Completions are numbered as they are written */
typedef struct SanCq {
    RoceCq *cq;
    SanProcess process;
    uint32_t depth;
    bool witnessed;             /* we are told of each poll */
    int64_t written, polled;
    GQueue unpolled;

    /* wakeup.c */
    RoceTimer timer;
    int64_t last_urgent;
    int64_t last_news;          /* any but that of a send that succeeded */
    bool was_armed;
    bool announced;             /* by an event, since the last poll */
    unsigned last_verdict;      /* of this sleep, unless it was reported */
    uint32_t poller, sleeper;   /* threads */
    uint32_t how;               /* RXF_SLEEP_ bits */
    const char *stack;
} SanCq;

/* Whose a request's bytes are. Its key is the NIC's until the completion. */
typedef enum SanOwner {
    SAN_OWNER_NIC,
    SAN_OWNER_UNCERTAIN,        /* something came that may be an answer */
    SAN_OWNER_PROGRAM,
} SanOwner;

typedef struct SanRequest {
    SanLink in_queue;           /* waiting, finished or taken */
    SanLink in_cq;              /* unwritten or unpolled */
    SanLink in_answer;          /* fetches, sent or delivered */
    SanLink in_domain, in_unfenced;
    SanQueue *queue;
    RoceQp *qp;                 /* NULL while it is in an SRQ */
    const RoceSendKind *kind;   /* NULL for a receive */
    const char *stack;
    uint64_t wr_id;
    uint64_t time;              /* of its post */
    int64_t completion;
    bool filled, fenced;
    uint64_t filled_to;
    bool repeated;              /* receives next to it have the same buffer */
    SanOwner owner;
    /* answer.c */
    uint64_t known_at;          /* its message came, or the peer can have it */
    uint64_t landed_at;         /* a local peer took it, or zero */
    uint32_t psn;               /* of its message's last packet */
    uint32_t tries;             /* that the peer is not known to have refused */
    bool refused;
    /* What is wrong with a receive, and is an error if a message comes */
    uint32_t lost_key;
    bool freed;
    SanCause cause;
    uint64_t poisoned;          /* how many bytes reach poison, or zero */

    uint64_t remote_addr, length;
    uint32_t rkey;
    SanBuffer buffer;
    struct rxf_sge sge[];
} SanRequest;

/* These three make an object's shadow if need be */
SanQp *san_qp(RoceQp *qp);
SanQueue *san_srq(RoceSrq *srq);
SanCq *san_cq(RoceCq *cq);
/* The shadow of its protection domain, or NULL if that has no queues */
SanDomain *san_domain(const RoceKey *key);
void san_forget_sends(RoceQp *qp);
void san_forget_receives(RoceQp *qp);
void san_forget_object(RoceObject *obj);

/* Returns NULL if there are too many, and then the queue is abandoned */
SanRequest *san_request_new(SanQueue *queue, const struct rxf_sge *sge,
                            uint32_t count);
/* Its bytes are the program's again */
void san_request_disown(SanRequest *request);
/* And its key, though it may still hold a slot */
void san_request_release(SanRequest *request);
void san_request_free(SanRequest *request);
SanSubject san_subject(const SanRequest *request);
bool san_uses(const SanRequest *request, uint32_t key);
void san_gap(const SanQueue *queue, SanGap gap);
/* The same, with the request's own stack */
void san_request_gap(const SanRequest *request, SanGap gap);
void san_snapshot_buffer(SanRequest *request);
/* Reports it if the program has changed a buffer that is not its own */
void san_check_buffer(SanRequest *request);
/* Only these bytes, and only for the program's writes */
void san_check_part(SanRequest *request, uint64_t start, uint64_t end);
/* To the end of @list, or with NULL out of any */
void san_move(SanLink *link, GQueue *list);
/* How many completions are in the ring; none if it cannot be read */
uint32_t san_cq_entries(const RoceCq *cq);

static inline Sanitizer *san_of(const RoceVerbs *verbs)
{
    return RXF_CONTAINER_OF(verbs->observer, Sanitizer, observer);
}

static inline SanQueue *san_receive_queue(RoceQp *qp)
{
    return qp->srq ? san_srq(qp->srq) : &san_qp(qp)->rq;
}

static inline Sanitizer *san_of_queue(const SanQueue *queue)
{
    return san_of(queue->owner->verbs);
}

static inline bool san_overlap(uint64_t a, uint64_t a_len, uint64_t b,
                               uint64_t b_len)
{
    return a_len && b_len && (a - b < b_len || b - a < a_len);
}

/* A READ or an atomic */
static inline bool san_is_fetch(const SanRequest *request)
{
    return request->kind && request->kind->op >= ROCE_OP_READ &&
           request->kind->op <= ROCE_OP_FETCH_ADD;
}

static inline bool san_is_finished(const SanRequest *request)
{
    return request->in_queue.list != &request->queue->waiting;
}

static inline SanRequest *san_first(const GQueue *list)
{
    return list->head ? list->head->data : NULL;
}

static inline SanRequest *san_last(const GQueue *list)
{
    return list->tail ? list->tail->data : NULL;
}

#endif
