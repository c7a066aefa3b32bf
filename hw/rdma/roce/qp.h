/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Queue pairs and the queues around them
 */

#ifndef HW_RDMA_ROCE_QP_H
#define HW_RDMA_ROCE_QP_H

#include "key.h"

#define ROCE_GSI_QPN        1
/* Packets that one task sends before the next has its turn */
#define ROCE_TURN           32

typedef enum rxf_wc_status RoceWcStatus;

typedef enum RoceArm {
    ROCE_ARM_NONE,
    ROCE_ARM_SOLICITED,
    ROCE_ARM_ALL,
} RoceArm;

typedef struct RoceCq {
    RoceObject obj;
    RoceRing ring;
    RoceArm arm;
    bool failed;
} RoceCq;

typedef struct RoceSrq {
    RoceObject obj;
    RoceRing ring;
    uint32_t pd;
    uint32_t limit;
    bool failed;
} RoceSrq;

typedef struct RoceAh {
    RoceObject obj;
    uint32_t pd;
    struct rxf_av av;
} RoceAh;

typedef struct RoceGroup {
    uint8_t gid[ROCE_GID_LEN];
    GPtrArray *qps;
} RoceGroup;

/* What the engine knows about one send opcode */
typedef struct RoceSendKind {
    const char *name;
    unsigned transports;        /* a bit for each RoceTransport */
    RoceOp op;                  /* ROCE_OP_RESERVED: it stays in the device */
    unsigned last_flags;        /* ROCE_IMM or ROCE_INV */
    enum rxf_wc_opcode wc_opcode;
    RoceOp response;            /* ROCE_OP_ACK, unless it needs its own */
} RoceSendKind;

/* A send request, from when it is fetched until it completes */
typedef struct RoceSend {
    GList link;
    /* From roce_send_decode() */
    const RoceSendKind *kind;
    uint32_t length;
    RoceSgl sgl;
    bool is_inline;
    /* Once it has PSNs it is started */
    uint32_t first_psn;
    uint32_t num_psns;
    bool soft_icrc;             /* what a FLUSH was last sent with */
    /* The ring's whole slot */
    struct rxf_send_wqe wqe;
    uint8_t data[];
} RoceSend;

/* The receive request that the message now arriving fills */
typedef struct RoceRecv {
    bool present;
    uint64_t wr_id;
    uint32_t num_sge;
    struct rxf_sge sge[ROCE_MAX_SGE];
} RoceRecv;

/* oldest_psn <= psn <= end_psn, in sequence order */
typedef struct RoceRequester {
    RoceTask task;
    GQueue sends;               /* all started, except perhaps the last */
    GList *cursor;              /* the one that psn lies in; NULL: fetch more */
    uint32_t oldest_psn;        /* not yet acknowledged */
    uint32_t psn;               /* the next to send */
    uint32_t end_psn;           /* the first that has never been sent */
    uint32_t unreported;        /* finished with no completion, so in the ring */
    uint32_t awaiting;          /* started requests that need a response */
    bool draining;
    bool busy;                  /* the send ring's header may say so */

    uint8_t retries;            /* used since the last progress */
    uint8_t rnr_retries;
    bool rnr_wait;
    bool recovering;            /* went back, and there is no progress yet */
    bool peer_is_standard;      /* it has been heard, and is not Soft-RoCE */
    int64_t heard_at;           /* silence is measured from here */

    /* The try that is being timed */
    int64_t timed_from;
    uint32_t serial;
    uint32_t due;               /* PSNs up to the last that asked for an ACK */
    uint32_t lost;              /* and up to the last that the device lost */
} RoceRequester;

/* The response to a READ, an atomic or a FLUSH, until it is all sent */
typedef struct RoceReply {
    RoceOp op;                  /* ROCE_OP_RESERVED: there is none */
    RoceOp request;
    uint64_t ticket;            /* nonzero while it waits for the host */
    uint32_t first_psn;
    uint32_t sent;              /* bytes */
    bool duplicate;
    uint64_t addr;
    uint32_t rkey;
    uint32_t length;
    uint64_t original;
} RoceReply;

typedef struct RoceAck {
    bool pending;
    uint8_t syndrome;
    uint32_t psn;
} RoceAck;

/* The latest atomic results, so that a duplicate is not executed again */
typedef struct RoceReplay {
    uint32_t count;
    uint32_t next;
    uint32_t psn[ROCE_MAX_RD_ATOMIC];
    uint64_t original[ROCE_MAX_RD_ATOMIC];
} RoceReplay;

/* The SEND or WRITE that is arriving */
typedef struct RoceMessage {
    RoceOp op;                  /* ROCE_OP_RESERVED between messages */
    uint32_t received;
    uint64_t addr;
    uint32_t rkey;
    uint32_t length;
} RoceMessage;

typedef struct RoceResponder {
    RoceTask task;
    uint32_t psn;               /* expected */
    uint32_t msn;
    bool established;
    bool nak_sent;              /* for this PSN, so later ones go unanswered */
    RoceMessage message;
    RoceRecv recv;
    RoceAck ack;
    RoceReply reply;
    RoceReplay *replay;
    GQueue held;                /* requests that wait behind the reply */
} RoceResponder;

/* What MODIFY_QP sets */
typedef struct RoceQpAttr {
    uint32_t access;
    uint32_t qkey;
    uint32_t dest_qpn;
    uint8_t path_mtu;
    uint8_t timeout;
    uint8_t retry_cnt;
    uint8_t rnr_retry;
    uint8_t min_rnr_timer;
    uint8_t max_rd_atomic;
    uint8_t max_dest_rd_atomic;
    bool sqd_notify;
    struct rxf_av av;
} RoceQpAttr;

/* obj.users counts the multicast groups that it has joined */
struct RoceQp {
    RoceObject obj;
    enum rxf_qp_type type;
    uint32_t pd;
    bool signal_all;
    RoceCq *send_cq;
    RoceCq *recv_cq;
    RoceSrq *srq;
    RoceRing sq;
    RoceRing rq;

    enum rxf_qp_state state;
    RoceQpAttr attr;
    char *last_error;

    RoceRequester req;
    RoceResponder resp;
    RoceTask purge;
    int64_t purge_interval;     /* zero until the queues were first empty */

    /* Retry, RNR or purge: no two apply at the same time */
    int64_t deadline;
    GList timer_link;
};

/* How the responder's attempt at one request ended */
typedef enum RoceVerdict {
    ROCE_DONE,
    ROCE_NO_RECEIVE,
    ROCE_INVALID_REQUEST,
    ROCE_ACCESS_VIOLATION,
    /* From here on the fault is the responder's own */
    ROCE_RECEIVE_TOO_SHORT,
    ROCE_RECEIVE_BAD_KEY,
    ROCE_OPERATION_FAILED,
} RoceVerdict;

/* cq.c */
RoceStatus roce_cq_create(RoceDevice *dev, struct rxf_command *cmd);
RoceStatus roce_cq_resize(RoceObject *obj, struct rxf_command *cmd);
RoceStatus roce_cq_destroy(RoceObject *obj);
void roce_cq_complete(RoceQp *qp, RoceCq *cq, struct rxf_cqe *cqe,
                      bool solicited);
const char *roce_wc_status_name(RoceWcStatus status);

/* srq.c */
RoceStatus roce_srq_create(RoceDevice *dev, struct rxf_command *cmd);
RoceStatus roce_srq_resize(RoceObject *obj, struct rxf_command *cmd);
RoceStatus roce_srq_arm(RoceObject *obj, struct rxf_command *cmd);
RoceStatus roce_srq_query(RoceObject *obj, struct rxf_command *cmd);
RoceStatus roce_srq_destroy(RoceObject *obj);
void roce_srq_consumed(RoceSrq *srq);
void roce_srq_fail(RoceSrq *srq);

/* qp.c */
RoceStatus roce_qp_create(RoceDevice *dev, struct rxf_command *cmd);
RoceStatus roce_qp_destroy(RoceObject *obj);
void roce_qp_reset(RoceQp *qp);
void roce_qp_set_error(RoceQp *qp, enum rxf_qp_state state);
/* For what no completion can report: logs dev->why and raises an event */
void roce_qp_fatal(RoceQp *qp);
/* Logs "what: dev->why", and keeps it as the QP's last error */
void roce_qp_report(RoceQp *qp, const char *fmt, ...) G_GNUC_PRINTF(2, 3);
void roce_qp_doorbell(RoceQp *qp);
void roce_qp_expire(RoceQp *qp);
const char *roce_qp_state_name(enum rxf_qp_state state);

/* modify.c */
RoceStatus roce_qp_modify(RoceObject *obj, struct rxf_command *cmd);
RoceStatus roce_qp_query(RoceObject *obj, struct rxf_command *cmd);
bool roce_qp_restore(RoceQp *qp, const struct rxf_qp_attr *attr);

/* send.c */
RoceSend *roce_send_add(RoceQp *qp, const void *slot);
RoceSend *roce_send_fetch(RoceQp *qp);
RoceWcStatus roce_send_decode(RoceQp *qp, RoceSend *send);
void roce_send_complete(RoceQp *qp, RoceWcStatus status);
void roce_send_fail(RoceQp *qp, RoceWcStatus status);
void roce_send_free_all(RoceQp *qp);

/* recv.c */
RoceVerdict roce_recv_fetch(RoceQp *qp);
RoceVerdict roce_recv_place(RoceQp *qp, uint32_t offset, const void *buf,
                            size_t len, bool last);
void roce_recv_complete(RoceQp *qp, const RocePacket *pkt, struct rxf_cqe *cqe);
void roce_recv_fail(RoceQp *qp, RoceWcStatus status);

/* requester.c */
RoceStep roce_requester_step(RoceQp *qp);
bool roce_requester_set_busy(RoceQp *qp, bool busy);
void roce_requester_check_drained(RoceQp *qp);

/* completer.c */
void roce_completer_sent(RoceQp *qp, uint32_t psns, bool asks, bool arrives);
void roce_completer_probed(RoceQp *qp, uint32_t serial, RoceProbeKind answer);
void roce_completer_receive(RoceQp *qp, const RocePacket *pkt);
void roce_completer_expire(RoceQp *qp);

/* probe.c */
/* If it is unsure, roce_completer_probed() may follow */
RoceProbeKind roce_probe_peer(RoceQp *qp, uint32_t serial);
void roce_probe_receive(RoceDevice *dev, const RoceProbe *probe);
void roce_probe_send_next(RoceDevice *dev);

/* responder.c */
void roce_responder_receive(RoceQp *qp, const RocePacket *pkt);
RoceStep roce_responder_step(RoceQp *qp);
void roce_responder_refuse(RoceQp *qp, RoceOp op, uint32_t psn,
                           RoceVerdict verdict);
void roce_responder_drop(RoceQp *qp, const RocePacket *pkt,
                         RoceVerdict verdict);
void roce_responder_stop(RoceQp *qp);

/* execute.c */
RoceVerdict roce_execute(RoceQp *qp, const RocePacket *pkt);
void roce_execute_again(RoceQp *qp, const RocePacket *pkt);

/* reply.c */
void roce_reply_ack(RoceQp *qp, uint32_t psn, uint8_t syndrome);
void roce_reply_start(RoceQp *qp, RoceReply reply);
void roce_reply_when_durable(RoceQp *qp, RoceReply reply);
RoceStep roce_reply_step(RoceQp *qp);
void roce_reply_cancel(RoceQp *qp);
void roce_reply_send_now(RoceQp *qp);
enum rxf_counter roce_nak_counter(uint8_t syndrome, enum rxf_counter rnr);

/* datagram.c */
RoceStatus roce_ah_create(RoceDevice *dev, struct rxf_command *cmd);
RoceStatus roce_ah_destroy(RoceObject *obj);
const struct rxf_av *roce_datagram_address(RoceQp *qp, const RoceSend *send,
                                           RocePacket *pkt);
void roce_datagram_receive(RoceQp *qp, const RoceRoute *route,
                           const RocePacket *pkt);

/* mcast.c */
GTree *roce_groups_new(void);
RoceStatus roce_mcast_attach(RoceObject *obj, struct rxf_command *cmd);
RoceStatus roce_mcast_detach(RoceObject *obj, struct rxf_command *cmd);
bool roce_mcast_receive(RoceDevice *dev, const RoceRoute *route,
                        const RocePacket *pkt);

/* purge.c */
RoceStep roce_purge_step(RoceQp *qp);

static inline RoceTransport roce_qp_transport(const RoceQp *qp)
{
    return qp->type == RXF_QPT_RC ? ROCE_RC :
           qp->type == RXF_QPT_UC ? ROCE_UC : ROCE_UD;
}

static inline uint32_t roce_qp_mtu(const RoceQp *qp)
{
    return roce_qp_transport(qp) == ROCE_UD ? roce_port_active_mtu(qp->obj.dev)
                                            : 128u << qp->attr.path_mtu;
}

static inline uint32_t roce_qp_packets(const RoceQp *qp, uint32_t length)
{
    return length ? (length - 1) / roce_qp_mtu(qp) + 1 : 1;
}

static inline bool roce_qp_can_send(const RoceQp *qp)
{
    return qp->state == RXF_QPS_RTS || qp->state == RXF_QPS_SQD;
}

static inline bool roce_qp_can_receive(const RoceQp *qp)
{
    return qp->state >= RXF_QPS_RTR && qp->state != RXF_QPS_ERR;
}

/* PSNs that have been sent and not acknowledged */
static inline uint32_t roce_outstanding(const RoceRequester *req)
{
    return roce_psn_sub(req->end_psn, req->oldest_psn);
}

static inline RoceSend *roce_send_oldest(RoceQp *qp)
{
    return g_queue_peek_head(&qp->req.sends);
}

static inline uint32_t roce_send_num_psns(const RoceQp *qp,
                                          const RoceSend *send)
{
    return send->kind->response == ROCE_OP_ATOMIC_ACK
           ? 1 : roce_qp_packets(qp, send->length);
}

static inline bool roce_send_needs_response(const RoceSend *send)
{
    return send->kind->response != ROCE_OP_ACK;
}

#endif
