/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The responder: puts requests in sequence, and decides on errors
 *
 * It does one thing at a time. While a reply is being sent, or a FLUSH is
 * waiting for the host, later requests are held: none is executed or
 * acknowledged ahead of it.
 */

#include "qp.h"

/* Requests past these limits are dropped, and their sender retries */
#define MAX_HELD        1024
#define MAX_HELD_BYTES  (64 << 20)

typedef struct Held {
    RocePacket pkt;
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
    if (pkt->ack_request && !resp->reply.op) {
        roce_reply_ack(qp, pkt->psn, ROCE_ACK_NO_CREDITS);
    }
}

static void process_reliable(RoceQp *qp, const RocePacket *pkt)
{
    RoceResponder *resp = &qp->resp;
    RoceVerdict verdict;

    if (roce_psn_before(pkt->psn, resp->psn)) {
        qp->obj.dev->counters[RXF_CNT_DUPLICATE_REQUESTS]++;
        roce_execute_again(qp, pkt);
        return;
    }
    if (pkt->psn != resp->psn) {
        if (!resp->nak_sent) {
            resp->nak_sent = true;
            roce_reply_ack(qp, resp->psn, ROCE_NAK_SEQUENCE);
        }
        return;
    }

    verdict = roce_execute(qp, pkt);
    if (verdict == ROCE_NO_RECEIVE) {
        resp->nak_sent = true;
        roce_reply_ack(qp, pkt->psn, ROCE_AETH_RNR | qp->attr.min_rnr_timer);
    } else if (verdict != ROCE_DONE) {
        roce_responder_refuse(qp, pkt->op, pkt->psn, verdict);
    } else if (roce_qp_can_receive(qp)) {
        accept_request(qp, pkt);
    }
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

static void hold(RoceQp *qp, const RocePacket *pkt)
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
    dev->held_bytes += size;
    g_queue_push_tail(&qp->resp.held, held);
}

static Held *take_held(RoceQp *qp)
{
    Held *held = g_queue_pop_head(&qp->resp.held);

    if (held) {
        qp->obj.dev->held_bytes -= sizeof(Held) + held->pkt.payload_len;
    }
    return held;
}

/* The rest of a long READ is of no use to a requester that missed a part */
static bool restarts_read(RoceQp *qp, const RocePacket *pkt)
{
    const RoceReply *reply = &qp->resp.reply;
    uint32_t end = roce_psn_add(reply->first_psn,
                                roce_qp_packets(qp, reply->length));

    return pkt->op == ROCE_OP_READ && reply->length && !reply->ticket &&
           roce_psn_add(pkt->psn, roce_qp_packets(qp, pkt->length)) == end;
}

void roce_responder_receive(RoceQp *qp, const RocePacket *pkt)
{
    RoceResponder *resp = &qp->resp;

    if (qp->state == RXF_QPS_RTR && !resp->established) {
        resp->established = true;
        roce_event_raise(&qp->obj, RXF_EVENT_COMM_EST);
    }
    if (qp->type == RXF_QPT_UC) {
        process_unreliable(qp, pkt);
    } else if (resp->reply.op ? !restarts_read(qp, pkt) : resp->held.length) {
        hold(qp, pkt);
    } else {
        process_reliable(qp, pkt);
    }
}

RoceStep roce_responder_step(RoceQp *qp)
{
    g_autofree Held *held = qp->resp.reply.op ? NULL : take_held(qp);

    if (!held) {
        return roce_reply_step(qp);
    }
    process_reliable(qp, &held->pkt);
    return ROCE_STEP_MORE;
}

/* A reply to something that has been executed may still go out */
void roce_responder_stop(RoceQp *qp)
{
    RoceReply *reply = &qp->resp.reply;

    if (reply->ticket || reply->length) {
        *reply = (RoceReply) { 0 };
    }
    while (qp->resp.held.length) {
        g_free(take_held(qp));
    }
}
