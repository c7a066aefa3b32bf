/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Queue pairs, as far as they need no wire: creation, states and errors
 */

#ifndef HW_RDMA_ROCE_VERBS_QP_H
#define HW_RDMA_ROCE_VERBS_QP_H

#include "hw/rdma/roce/verbs/cq.h"
#include "hw/rdma/roce/verbs/srq.h"

#define ROCE_GSI_QPN 1

/* What MODIFY_QP sets. It is modify.c's. */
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

/* sq.c's */
typedef struct RoceSendQueue {
    RoceRing ring;
    GQueue sends;               /* that have been fetched, and not finished */
    uint32_t unreported;        /* finished with no completion: in the ring */
    bool busy;                  /* the ring's header may say so */
    bool polled;                /* it stays busy, as the ring is being polled */
} RoceSendQueue;

/* rq.c's, with the request that the message now arriving fills */
typedef struct RoceRecvQueue {
    RoceRing ring;
    bool present;
    uint64_t wr_id;
    uint32_t num_sge;
    struct rxf_sge sge[ROCE_MAX_SGE];
} RoceRecvQueue;

/* paging.c's */
typedef struct RocePageFault {
    enum {
        ROCE_PAGE_FAULT_NONE,
        ROCE_PAGE_FAULT_RAISED,
        ROCE_PAGE_FAULT_TAKEN,  /* by the driver */
        ROCE_PAGE_FAULT_FAILED,
    } state;
    bool write;
    uint32_t key;
    uint64_t first, last;       /* pages */
} RocePageFault;

/* obj.users counts the multicast groups that it has joined */
typedef struct RoceQp {
    RoceObject obj;
    enum rxf_qp_type type;
    bool signal_all;
    uint32_t xrcd;
    RoceCq *send_cq;            /* an XRC QP lacks one or both */
    RoceCq *recv_cq;
    /* In an XRC target these two follow the requests, and are xrc.c's */
    uint32_t pd;
    RoceSrq *srq;
    enum rxf_qp_state state;
    bool draining;
    char *last_error;

    RoceQpAttr attr;
    RoceSendQueue sq;
    RoceRecvQueue rq;
    RocePageFault page_faults[RXF_NUM_PAGE_FAULT_CAUSES];
    uint8_t last_page_fault;    /* the cause that the driver took last */
} RoceQp;

/* The QP is the start of @size bytes, the rest of which are the transport's */
RoceStatus roce_qp_create(RoceVerbs *verbs, struct rxf_command *cmd,
                          size_t size, RxfError *err);
void roce_qp_destroy(RoceQp *qp);
/* Any state but SQE and ERR, and then those */
void roce_qp_set_state(RoceQp *qp, enum rxf_qp_state state);
void roce_qp_set_error(RoceQp *qp, enum rxf_qp_state state);
/* No request is under way */
void roce_qp_drained(RoceQp *qp);
/* For what no completion can report: logs @why and raises an event */
void roce_qp_fatal(RoceQp *qp, const char *why);
/* Logs a line, and keeps it as the QP's last error */
void roce_qp_report(RoceQp *qp, const char *fmt, ...) G_GNUC_PRINTF(2, 3);
void roce_qp_complete(RoceQp *qp, RoceCq *cq, struct rxf_cqe *cqe,
                      bool solicited);
/* Without delay. A CQ that overflows takes its QPs with it. */
void roce_qp_write_completion(RoceQp *qp, RoceCq *cq, struct rxf_cqe *cqe,
                              bool solicited);
const char *roce_qp_state_name(enum rxf_qp_state state);

static inline RoceService roce_qp_service(const RoceQp *qp)
{
    return qp->type == RXF_QPT_RC ? ROCE_RC :
           qp->type == RXF_QPT_UC ? ROCE_UC :
           qp->type >= RXF_QPT_XRC_INI ? ROCE_XRC : ROCE_UD;
}

static inline bool roce_qp_is_reliable(const RoceQp *qp)
{
    return qp->type == RXF_QPT_RC || qp->type >= RXF_QPT_XRC_INI;
}

static inline bool roce_qp_can_send(const RoceQp *qp)
{
    return qp->state == RXF_QPS_RTS || qp->state == RXF_QPS_SQD;
}

static inline bool roce_qp_can_receive(const RoceQp *qp)
{
    return qp->state >= RXF_QPS_RTR && qp->state != RXF_QPS_ERR;
}

#endif
