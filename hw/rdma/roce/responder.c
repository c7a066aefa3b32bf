/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The responder: puts requests in sequence, and decides on errors
 *
 * It gives one reply at a time. While that is being sent, or a FLUSH waits for
 * the host, a WRITE or a SEND goes ahead, as hardware may let it (IBTA table
 * 79). Any other request is held, with all behind it. Answers keep their order.
 */

#include "qp.h"

/* Requests past these limits are dropped, and their sender retries */
#define MAX_HELD        1024
#define MAX_HELD_BYTES  (64 << 20)

typedef struct Held {
    RocePacket pkt;
    RoceVerdict verdict;        /* if it is known to fail when its turn comes */
    char *why;
    uint8_t payload[];
} Held;

typedef struct Failure {
    uint8_t syndrome;
    RoceWcStatus recv_status;   /* for a receive that was being filled */
    enum rxf_event_type event;
    bool always_event;          /* even if that completion tells of it */
} Failure;

static const Failure failures[] = {
    [ROCE_INVALID_REQUEST] = { ROCE_NAK_INVALID, RXF_WC_REM_INV_REQ_ERR,
                               RXF_EVENT_QP_REQ_ERR, true },
    [ROCE_ACCESS_VIOLATION] = { ROCE_NAK_ACCESS, RXF_WC_LOC_ACCESS_ERR,
                                RXF_EVENT_QP_ACCESS_ERR, true },
    [ROCE_RECEIVE_TOO_SHORT] = { ROCE_NAK_INVALID, RXF_WC_LOC_LEN_ERR,
                                 RXF_EVENT_QP_FATAL, false },
    [ROCE_RECEIVE_BAD_KEY] = { ROCE_NAK_OPERATION, RXF_WC_LOC_PROT_ERR,
                               RXF_EVENT_QP_FATAL, false },
    [ROCE_OPERATION_FAILED] = { ROCE_NAK_OPERATION, RXF_WC_LOC_QP_OP_ERR,
                                RXF_EVENT_QP_FATAL, false },
};

/* Ends the QP's life for the reason in dev->why */
void roce_responder_refuse(RoceQp *qp, RoceOp op, uint32_t psn,
                           RoceVerdict verdict)
{
    const Failure *failure = &failures[verdict];
    bool receiving = qp->resp.recv.present;

    roce_qp_report(qp, "incoming %s refused", roce_op_name(op));
    roce_qp_set_error(qp, RXF_QPS_ERR);
    if (qp->type == RXF_QPT_RC) {
        roce_reply_ack(qp, psn, failure->syndrome);
    }
    if (receiving) {
        roce_recv_fail(qp, failure->recv_status);
    }
    if (!receiving || failure->always_event) {
        roce_event_raise(&qp->obj, failure->event);
    }
}

static bool may_overtake(const RocePacket *pkt)
{
    return pkt->op == ROCE_OP_SEND || pkt->op == ROCE_OP_WRITE;
}

static void accept_request(RoceQp *qp, const RocePacket *pkt)
{
    RoceResponder *resp = &qp->resp;

    resp->psn = roce_psn_add(pkt->psn, pkt->op == ROCE_OP_READ
                             ? roce_qp_packets(qp, pkt->length) : 1);
    resp->msn = roce_psn_add(resp->msn, !!(pkt->flags & ROCE_LAST));
    if (resp->nak_sent) {
        resp->nak_sent = false;
        resp->ack.pending = false;
    }
    if (pkt->ack_request && may_overtake(pkt)) {
        roce_reply_ack(qp, pkt->psn, ROCE_ACK_NO_CREDITS);
    }
}

/*
 * A nonzero @verdict stands in for executing the request. One that overtakes
 * must let the reply finish before it fails: then its verdict is returned.
 */
static RoceVerdict process_reliable(RoceQp *qp, const RocePacket *pkt,
                                    RoceVerdict verdict)
{
    RoceResponder *resp = &qp->resp;
    bool overtakes = resp->reply.op && may_overtake(pkt);

    if (roce_psn_before(pkt->psn, resp->psn)) {
        qp->obj.dev->counters[RXF_CNT_DUPLICATE_REQUESTS]++;
        roce_execute_again(qp, pkt);
        return ROCE_DONE;
    }
    if (pkt->psn != resp->psn) {
        qp->obj.dev->counters[RXF_CNT_OUT_OF_SEQUENCE]++;
        if (!resp->nak_sent) {
            resp->nak_sent = true;
            roce_reply_ack(qp, resp->psn, ROCE_NAK_SEQUENCE);
        }
        return ROCE_DONE;
    }

    verdict = verdict ?: roce_execute(qp, pkt);
    if (verdict == ROCE_NO_RECEIVE) {
        resp->nak_sent = true;
        roce_reply_ack(qp, pkt->psn, ROCE_AETH_RNR | qp->attr.min_rnr_timer);
    } else if (verdict != ROCE_DONE && overtakes) {
        return verdict;
    } else if (verdict != ROCE_DONE) {
        roce_responder_refuse(qp, pkt->op, pkt->psn, verdict);
    } else if (roce_qp_can_receive(qp)) {
        accept_request(qp, pkt);
    }
    return ROCE_DONE;
}

/* The sender's faults cost it the message; only the receiver's are errors */
void roce_responder_drop(RoceQp *qp, const RocePacket *pkt, RoceVerdict verdict)
{
    if (verdict > ROCE_ACCESS_VIOLATION) {
        roce_responder_refuse(qp, pkt->op, pkt->psn, verdict);
        return;
    }
    if (verdict == ROCE_NO_RECEIVE) {
        roce_refuse(qp->obj.dev, "no receive is posted");
    }
    roce_qp_report(qp, "incoming %s dropped", roce_op_name(pkt->op));
    qp->obj.dev->counters[RXF_CNT_RX_DROPPED]++;
}

/* After a gap, UC starts again with the next message and the same receive */
static void process_unreliable(RoceQp *qp, const RocePacket *pkt)
{
    RoceResponder *resp = &qp->resp;
    RoceVerdict verdict;

    if (pkt->flags & ROCE_FIRST || pkt->psn != resp->psn) {
        resp->message.op = ROCE_OP_RESERVED;
    }
    resp->psn = roce_psn_add(pkt->psn, 1);
    if (!(pkt->flags & ROCE_FIRST) && !resp->message.op) {
        qp->obj.dev->counters[RXF_CNT_RX_DROPPED]++;
        return;
    }
    verdict = roce_execute(qp, pkt);
    if (verdict != ROCE_DONE) {
        resp->message.op = ROCE_OP_RESERVED;
        roce_responder_drop(qp, pkt, verdict);
    }
}

/* A requester that grew impatient must not be given each answer twice */
static bool is_held(RoceResponder *resp, const RocePacket *pkt)
{
    for (GList *link = resp->held.tail; link; link = link->prev) {
        uint32_t psn = ((Held *)link->data)->pkt.psn;

        if (!roce_psn_before(pkt->psn, psn)) {
            return pkt->psn == psn && !roce_psn_before(psn, resp->psn);
        }
    }
    return false;
}

/* Soft-RoCE sends any number of FLUSHes and ATOMIC WRITEs */
static bool takes_resource(RoceOp op, bool soft_roce)
{
    return op >= ROCE_OP_READ &&
           op <= (soft_roce ? ROCE_OP_FETCH_ADD : ROCE_OP_ATOMIC_WRITE);
}

/* Whether a requester that keeps to max_dest_rd_atomic can have sent @pkt */
static RoceVerdict check_resources(RoceQp *qp, const RocePacket *pkt)
{
    const RoceResponder *resp = &qp->resp;
    unsigned asked = qp->attr.max_dest_rd_atomic;
    /* Hardware and Soft-RoCE round both ends' limits up alike */
    unsigned limit = asked > 1 ? 1u << g_bit_storage(asked - 1) : 1;
    unsigned used = !resp->reply.duplicate &&
                    takes_resource(resp->reply.request, pkt->soft_roce);
    uint32_t unseen = resp->psn;

    if (!takes_resource(pkt->op, pkt->soft_roce) ||
        used + resp->held.length < limit) {
        return ROCE_DONE;
    }
    for (GList *link = resp->held.head; link; link = link->next) {
        const RocePacket *other = &((Held *)link->data)->pkt;

        if (takes_resource(other->op, pkt->soft_roce) &&
            !roce_psn_before(other->psn, unseen)) {
            unseen = roce_psn_add(other->psn, 1);
            used++;
        }
    }
    if (used < limit || roce_psn_before(pkt->psn, unseen)) {
        return ROCE_DONE;
    }
    roce_refuse(qp->obj.dev, "%u requests await their responses, and the QP's "
                "max_dest_rd_atomic is %u", used + 1, asked);
    return ROCE_INVALID_REQUEST;
}

static void condemn(RoceQp *qp, Held *held, RoceVerdict verdict)
{
    held->verdict = verdict;
    held->why = verdict ? g_strdup(qp->obj.dev->why) : NULL;
}

static void hold(RoceQp *qp, const RocePacket *pkt, RoceVerdict verdict)
{
    RoceDevice *dev = qp->obj.dev;
    size_t size = sizeof(Held) + pkt->payload_len;
    Held *held;

    if (is_held(&qp->resp, pkt)) {
        dev->counters[RXF_CNT_DUPLICATE_REQUESTS]++;
        return;
    }
    if (qp->resp.held.length >= MAX_HELD ||
        dev->held_bytes + size > MAX_HELD_BYTES) {
        dev->counters[RXF_CNT_RX_DROPPED]++;
        return;
    }
    held = g_malloc(size);
    held->pkt = *pkt;
    held->pkt.payload = memcpy(held->payload, pkt->payload, pkt->payload_len);
    condemn(qp, held, verdict);
    dev->held_bytes += size;
    g_queue_push_tail(&qp->resp.held, held);
}

static void release(RoceQp *qp, Held *held)
{
    qp->obj.dev->held_bytes -= sizeof(Held) + held->pkt.payload_len;
    g_free(held->why);
    g_free(held);
}

/* The rest of a long READ is of no use to a requester that missed a part */
static bool restarts_read(RoceQp *qp, const RocePacket *pkt)
{
    const RoceReply *reply = &qp->resp.reply;
    uint32_t end = roce_psn_add(reply->first_psn,
                                roce_qp_packets(qp, reply->length));

    return pkt->op == ROCE_OP_READ && reply->length && !reply->ticket &&
           roce_psn_before(pkt->psn, qp->resp.psn) &&
           roce_psn_add(pkt->psn, roce_qp_packets(qp, pkt->length)) == end;
}

void roce_responder_receive(RoceQp *qp, const RocePacket *pkt)
{
    RoceResponder *resp = &qp->resp;
    RoceVerdict verdict;

    if (qp->state == RXF_QPS_RTR && !resp->established) {
        resp->established = true;
        roce_event_raise(&qp->obj, RXF_EVENT_COMM_EST);
    }
    if (qp->type == RXF_QPT_UC) {
        process_unreliable(qp, pkt);
    } else if (!restarts_read(qp, pkt) &&
               (resp->held.length || (resp->reply.op && !may_overtake(pkt)))) {
        hold(qp, pkt, check_resources(qp, pkt));
    } else if ((verdict = process_reliable(qp, pkt, ROCE_DONE))) {
        hold(qp, pkt, verdict);
    }
}

RoceStep roce_responder_step(RoceQp *qp)
{
    RoceResponder *resp = &qp->resp;
    Held *held = g_queue_peek_head(&resp->held);
    RoceVerdict verdict;

    if (!held ||
        (resp->reply.op && (held->verdict || !may_overtake(&held->pkt)))) {
        return roce_reply_step(qp);
    }
    g_queue_pop_head(&resp->held);
    if (held->why) {
        roce_refuse(qp->obj.dev, "%s", held->why);
    }
    verdict = process_reliable(qp, &held->pkt, held->verdict);
    if (verdict) {
        condemn(qp, held, verdict);
        g_queue_push_head(&resp->held, held);
    } else {
        release(qp, held);
    }
    return ROCE_STEP_MORE;
}

void roce_responder_stop(RoceQp *qp)
{
    roce_reply_cancel(qp);
    qp->obj.dev->counters[RXF_CNT_RX_DROPPED] += qp->resp.held.length;
    while (qp->resp.held.length) {
        release(qp, g_queue_pop_head(&qp->resp.held));
    }
}
