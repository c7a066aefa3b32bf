/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Send requests: from the ring, through validation, to a completion
 */

#ifndef HW_RDMA_ROCE_VERBS_SQ_H
#define HW_RDMA_ROCE_VERBS_SQ_H

#include "hw/rdma/roce/verbs/key.h"

/* What the engine knows about one send opcode */
typedef struct RoceSendKind {
    const char *name;
    unsigned services;          /* a bit for each RoceService */
    RoceOp op;                  /* ROCE_OP_RESERVED: it stays in the device */
    unsigned last_flags;        /* ROCE_IMM or ROCE_INV */
    enum rxf_wc_opcode wc_opcode;
    RoceOp response;            /* ROCE_OP_ACK, unless it needs its own */
} RoceSendKind;

/* A send request, from when it is fetched until it completes */
typedef struct RoceSend {
    GList link;
    const RoceSendKind *kind;
    uint32_t length;
    RoceSgl sgl;
    bool is_inline;
    /* The transport's. Once it has PSNs it is started. */
    uint32_t first_psn;
    uint32_t num_psns;
    uint64_t paged_in;          /* bytes, while it waits to be started */
    bool soft_icrc;             /* what a FLUSH was last sent with */
    bool judged;                /* by the injector, which gave it this */
    RoceWcStatus injected;
    bool planned;               /* shuffle.c has made its choices */
    /* The ring's whole slot */
    struct rxf_send_wqe wqe;
    uint8_t data[];
} RoceSend;

/* A copy of a slot, which the second also queues */
RoceSend *roce_send_new(const RoceQp *qp, const void *slot);
RoceSend *roce_sq_add(RoceQp *qp, const void *slot);
RoceSend *roce_sq_fetch(RoceQp *qp);
/* Checks the request's form. Its keys are checked when they are used. */
RoceWcStatus roce_send_decode(RoceQp *qp, RoceSend *send, RxfError *err);
/* Finishes and frees the oldest */
void roce_sq_finish(RoceQp *qp, RoceWcStatus status);
/* Forgets what has been fetched, with no completions */
void roce_sq_clear(RoceQp *qp);
/* Returns whether that was news to the guest */
bool roce_sq_set_busy(RoceQp *qp, bool busy);
/* Until the ring is next not busy, the caller must poll it for news */
void roce_sq_start_polling(RoceQp *qp);
/* Whether there are requests that nobody has seen, or the ring has gone */
bool roce_sq_has_news(RoceQp *qp);

static inline RoceSend *roce_sq_oldest(const RoceQp *qp)
{
    return qp->sq.sends.head ? qp->sq.sends.head->data : NULL;
}

static inline bool roce_send_needs_response(const RoceSend *send)
{
    return send->kind->response != ROCE_OP_ACK;
}

#endif
