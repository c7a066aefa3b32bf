/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The sanitizer's books: each request, from its post until the program can know
 * that it has completed
 *
 * The NIC is done with a request much sooner than hardware need be, so its own
 * progress proves nothing. The books begin empty after a migration, and may be
 * short of a request at any time. That hides mistakes, but never invents one.
 */

#ifndef HW_RDMA_SANITIZE_LEDGER_H
#define HW_RDMA_SANITIZE_LEDGER_H

#include "hw/rdma/roce/transport/sched.h"
#include "hw/rdma/roce/verbs/sq.h"
#include "hw/rdma/sanitize/buffer.h"
#include "hw/rdma/sanitize/finding.h"

typedef struct Sanitizer {
    RoceObserver observer;
    RoceVerbs *verbs;
    RoceScheduler *sched;
    SanFindings findings;
    SanBuffers buffers;
    GHashTable *domains;
    uint64_t clock;             /* puts posts and arrivals in order */
    uint32_t requests;
} Sanitizer;

/* A protection domain, which stands for one program */
typedef struct SanDomain {
    uint32_t pd, users;
    GQueue sends, receives;     /* whose buffers are the NIC's */
} SanDomain;

/* A send queue, a receive queue or an SRQ */
typedef struct SanQueue {
    RoceObject *owner;
    const RoceRing *ring;
    SanDomain *domain;
    bool is_receive;
    bool abandoned;             /* there were too many requests to follow */
    SanProcess process;
    const char *stack;          /* of the post that is under way */
    uint32_t depth;             /* what the program was granted, if known */
    uint32_t used;
    int64_t credit;
    GQueue waiting;             /* sends not finished; receives not taken */
} SanQueue;

typedef struct SanQp {
    SanQueue sq, rq;
    GQueue finished;            /* sends */
    GQueue taken;               /* receives, from an SRQ too */
    GQueue unwritten;           /* their completions are yet to be */
    GQueue owned;               /* its part of its domain's sends */
    GQueue unfenced;            /* those that are READs or atomics */
    bool was_written;           /* by its peer */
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
    bool was_armed;
    bool announced;             /* by an event, since the last poll */
    bool held;                  /* completions, at the last look */
    uint32_t poller, sleeper;   /* threads */
    bool alone;                 /* on its channel */
    const char *stack;
} SanCq;

typedef struct SanLink {
    GList link;
    GQueue *list;
} SanLink;

typedef struct SanRequest {
    SanLink in_queue;           /* waiting, finished or taken */
    SanLink in_cq;              /* unwritten or unpolled */
    SanLink in_domain, in_owned, in_unfenced;
    SanQueue *queue;
    RoceQp *qp;                 /* NULL while it is in an SRQ */
    const RoceSendKind *kind;   /* NULL for a receive */
    const char *stack;
    uint64_t wr_id;
    uint64_t time;              /* of a send's post, or a message's arrival */
    int64_t completion;
    bool filled;
    uint32_t lost_key;          /* deregistered under a receive */
    uint64_t remote_addr, length;
    uint32_t rkey;
    SanBuffer buffer;
    struct rxf_sge sge[];
} SanRequest;

/* These three open an object's books if need be */
SanQp *san_qp(RoceQp *qp);
SanQueue *san_srq(RoceSrq *srq);
SanCq *san_cq(RoceCq *cq);
void san_forget_sends(RoceQp *qp);
void san_forget_receives(RoceQp *qp);
void san_forget_object(RoceObject *obj);

/* Returns NULL if there are too many, and then the queue is abandoned */
SanRequest *san_request_new(SanQueue *queue, const struct rxf_sge *sge,
                            uint32_t count);
/* Its buffer is the program's again, though it may still hold a slot */
void san_request_release(SanRequest *request);
void san_request_free(SanRequest *request);
SanSubject san_subject(const SanRequest *request);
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

static inline SanRequest *san_first(const GQueue *list)
{
    return list->head ? list->head->data : NULL;
}

static inline SanRequest *san_last(const GQueue *list)
{
    return list->tail ? list->tail->data : NULL;
}

#endif
