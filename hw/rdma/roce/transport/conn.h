/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The transport's state: the whole device's, and each QP's
 *
 * Each part is named after the one file that changes it.
 */

#ifndef HW_RDMA_ROCE_TRANSPORT_CONN_H
#define HW_RDMA_ROCE_TRANSPORT_CONN_H

#include "hw/rdma/roce/transport/sched.h"
#include "hw/rdma/roce/verbs/sq.h"

/* Packets that one task sends before the next has its turn */
#define ROCE_BURST 32

typedef struct RoceShuffle RoceShuffle;
typedef struct RoceShuffled RoceShuffled;

typedef struct RoceTransport {
    RoceVerbs verbs;
    RocePort port;
    RoceScheduler sched;
    GTree *peers;
    GQueue probes;              /* of RoceProbe, which wait for the wire */
    RoceTask probe_task;
    size_t held_bytes;          /* responder.c: requests behind a response */
    size_t backlog_bytes;       /* backlog.c */
    uint64_t tickets;           /* reply.c: how many there have been */
    RoceShuffle *shuffle;       /* or NULL */
} RoceTransport;

/* oldest_psn <= psn <= end_psn. All sends are started, but perhaps the last. */
typedef struct RoceWindow {
    GList *cursor;              /* the send that psn lies in; NULL: fetch one */
    uint32_t oldest_psn;        /* not yet acknowledged */
    uint32_t psn;               /* the next to send */
    uint32_t end_psn;           /* the first that has never been sent */
    uint32_t awaiting;          /* started requests that need a response */
    /* Of this try, and counted from oldest_psn */
    uint32_t due;               /* PSNs up to the last that asked for an ACK */
    uint32_t lost;              /* and up to the last that the device lost */
} RoceWindow;

/* Progress, which is an answer to the oldest PSN, always leads to RUNNING */
typedef enum RoceRequesterState {
    ROCE_REQ_RUNNING,
    ROCE_REQ_RECOVERING,        /* it has gone back, and ignores further NAKs */
    /* In these two it sends nothing, and goes back when the wait is over */
    ROCE_REQ_RNR_WAIT,          /* for the timer that an RNR NAK has set */
    ROCE_REQ_PAGE_WAIT,         /* for a page to put a response in; no timer */
} RoceRequesterState;

typedef struct RoceCompleter {
    RoceRequesterState state;
    uint8_t retries;            /* used since the last progress */
    uint8_t rnr_retries;
    int64_t heard_at;           /* silence is measured from here */
    int64_t timed_from;         /* and this try from here */
    uint32_t serial;            /* of the try */
} RoceCompleter;

/* The response to a READ, an atomic or a FLUSH, until it is all sent */
typedef struct RoceReply {
    RoceOp op;                  /* ROCE_OP_RESERVED: there is none */
    RoceOp request;
    uint64_t ticket;            /* nonzero while it waits for the host */
    uint32_t first_psn;
    uint32_t sent;              /* bytes */
    bool duplicate;
    uint64_t addr;
    uint32_t pd;                /* an XRC target's own may have moved on */
    uint32_t rkey;
    uint32_t length;
    uint64_t original;
} RoceReply;

/* reply.c's too */
typedef struct RoceAck {
    bool pending;
    uint8_t syndrome;
    uint32_t psn;
} RoceAck;

/* The SEND or WRITE that is arriving, and the latest atomic results */
typedef struct RoceExecute {
    RoceOp op;                  /* ROCE_OP_RESERVED between messages */
    uint32_t received;
    uint64_t addr;
    uint32_t rkey;
    uint32_t length;
    struct RoceReplay {
        uint32_t count;
        uint32_t next;
        uint32_t psn[ROCE_MAX_RD_ATOMIC];
        uint64_t original[ROCE_MAX_RD_ATOMIC];
    } *replay;
} RoceExecute;

/* flush.c's: of one that met a page fault. If this is lost, it starts again. */
typedef struct RoceFlushed {
    uint64_t generation;        /* the domain's, when it began */
    uint64_t length;
} RoceFlushed;

/* Executing the expected PSN always leads to IN_SEQUENCE */
typedef enum RoceResponderState {
    ROCE_RESP_IN_SEQUENCE,
    /* In these two, packets past the expected PSN go unanswered */
    ROCE_RESP_NAK_SENT,         /* it waits for the requester to go back */
    ROCE_RESP_PAGE_WAIT,        /* its RNR NAK waits for the page to come */
} RoceResponderState;

typedef struct RoceResponder {
    RoceResponderState state;
    uint32_t psn;               /* expected */
    uint32_t msn;
    bool established;
    GQueue held;                /* requests that wait behind the reply */
} RoceResponder;

/* A QP of any type */
typedef struct RoceConn {
    RoceQp qp;
    RoceTransport *transport;
    RoceTask request_task, response_task, purge_task, backlog_task;
    RoceTimer timer;            /* retry, RNR or purge: never two at once */
    bool peer_is_standard;      /* transport.c: it is known not to be rxe */

    RoceWindow window;
    RoceCompleter completer;
    RoceReply reply;
    RoceAck ack;
    RoceExecute execute;
    RoceFlushed flushed;
    RoceResponder responder;
    GQueue backlog;
    int64_t purge_interval;     /* zero until the queues were first empty */
    RoceShuffled *shuffled;     /* if the transport shuffles */
} RoceConn;

/* How an attempt at one request ended */
typedef enum RoceVerdict {
    ROCE_DONE,
    ROCE_PAGE_FAULT,
    ROCE_NO_RECEIVE,
    ROCE_INVALID_REQUEST,
    ROCE_ACCESS_VIOLATION,
    /* From here on the fault is the responder's own */
    ROCE_RECEIVE_TOO_SHORT,
    ROCE_RECEIVE_BAD_KEY,
    ROCE_CANNOT_INVALIDATE,
    ROCE_OPERATION_FAILED,
} RoceVerdict;

static inline RxfHost *roce_conn_host(const RoceConn *conn)
{
    return conn->transport->verbs.host;
}

static inline void roce_conn_count(RoceConn *conn, enum rxf_counter counter)
{
    rxf_count(roce_conn_host(conn), counter, 1);
    RXF_RECORD(roce_conn_host(conn), count, &conn->qp, counter);
}

static inline RoceConn *roce_conn_find(RoceTransport *transport, uint32_t qpn)
{
    return roce_object_find(&transport->verbs, ROCE_KIND_QP, qpn);
}

static inline uint32_t roce_conn_mtu(const RoceConn *conn)
{
    return roce_qp_service(&conn->qp) == ROCE_UD
           ? roce_port_active_mtu(&conn->transport->port)
           : 128u << conn->qp.attr.path_mtu;
}

static inline uint32_t roce_conn_packets(const RoceConn *conn, uint32_t length)
{
    return length ? (length - 1) / roce_conn_mtu(conn) + 1 : 1;
}

static inline void roce_conn_set_timer(RoceConn *conn, int64_t deadline)
{
    roce_timer_set(&conn->transport->sched, &conn->timer, deadline);
}

static inline bool roce_requester_waits(const RoceConn *conn)
{
    return conn->completer.state >= ROCE_REQ_RNR_WAIT;
}

void roce_conn_wake(RoceConn *conn, RoceTask *task);
/* Returns false if the frame is known not to arrive in time */
bool roce_conn_build(RoceConn *conn, const struct rxf_av *av,
                     const RocePacket *pkt);
bool roce_conn_fault_strikes(RoceConn *conn, RxfOccasion kind);

#endif
