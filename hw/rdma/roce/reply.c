/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The packets that a responder sends
 *
 * They are noted here and sent by the responder's task, so that one ACK covers
 * all that arrived in between, and receiving never has to wait for the wire.
 */

#include "qp.h"

#define TICKET_QPN_BITS 24

/* @rnr is the first of five counters in the order of the NAK codes */
enum rxf_counter roce_nak_counter(uint8_t syndrome, enum rxf_counter rnr)
{
    if ((syndrome & ROCE_AETH_KIND) == ROCE_AETH_RNR) {
        return rnr;
    }
    if (syndrome < ROCE_NAK_SEQUENCE || syndrome > ROCE_NAK_OPERATION) {
        return RXF_CNT_RX_DROPPED;
    }
    return rnr + 1 + syndrome - ROCE_NAK_SEQUENCE;
}

void roce_reply_ack(RoceQp *qp, uint32_t psn, uint8_t syndrome)
{
    qp->resp.ack = (RoceAck) { true, syndrome, psn };
    roce_task_wake(&qp->resp.task);
}

void roce_reply_start(RoceQp *qp, RoceReply reply)
{
    qp->resp.reply = reply;
    roce_task_wake(&qp->resp.task);
}

/* The ticket is never used twice, so it cannot wake a later QP or request */
void roce_reply_when_durable(RoceQp *qp, RoceReply reply)
{
    RoceDevice *dev = qp->obj.dev;

    reply.ticket = ++dev->persists << TICKET_QPN_BITS | qp->obj.handle;
    roce_reply_start(qp, reply);
    dev->ops->persist_commit(dev->host, reply.ticket);
}

void roce_persist_done(RoceDevice *dev, uint64_t ticket, bool durable)
{
    RoceQp *qp = roce_object_find(dev, ROCE_KIND_QP, ticket & ROCE_24_BITS);

    if (!qp || qp->resp.reply.ticket != ticket) {
        return;
    }
    roce_enter(dev);
    if (durable) {
        qp->resp.reply.ticket = 0;
        roce_task_wake(&qp->resp.task);
    } else {
        roce_refuse(dev, "the host could not sync the backing file");
        roce_responder_refuse(qp, qp->resp.reply.request,
                              qp->resp.reply.first_psn, ROCE_OPERATION_FAILED);
    }
    roce_leave(dev);
}

static void build_response(RoceQp *qp, RocePacket *pkt)
{
    pkt->transport = ROCE_RC;
    pkt->dest_qpn = qp->attr.dest_qpn;
    pkt->msn = qp->resp.msn;
    roce_port_build(qp, &qp->attr.av, pkt);
}

static void send_ack(RoceQp *qp)
{
    RoceAck *ack = &qp->resp.ack;
    RocePacket pkt = {
        .op = ROCE_OP_ACK,
        .flags = ROCE_ONLY,
        .psn = ack->psn,
        .syndrome = ack->syndrome,
    };

    if (ack->syndrome & ROCE_AETH_KIND) {
        qp->obj.dev->counters[roce_nak_counter(ack->syndrome,
                                               RXF_CNT_TX_NAK_RNR)]++;
    }
    ack->pending = false;
    build_response(qp, &pkt);
}

static RoceVerdict load_payload(RoceQp *qp, const RoceReply *reply,
                                uint32_t len)
{
    RoceDevice *dev = qp->obj.dev;
    RoceSpan span;

    if (!roce_access_remote(qp, reply->rkey, reply->addr + reply->sent, len,
                            RXF_ACCESS_REMOTE_READ, &span)) {
        return ROCE_ACCESS_VIOLATION;
    }
    return roce_span_read(dev, &span, dev->tx.payload) ? ROCE_DONE
                                                       : ROCE_OPERATION_FAILED;
}

/* A stray duplicate may outlive its key; its sender alone knows if it counts */
static void abandon_read(RoceQp *qp, uint32_t psn, RoceVerdict verdict)
{
    if (!qp->resp.reply.duplicate) {
        roce_responder_refuse(qp, ROCE_OP_READ, psn, verdict);
        return;
    }
    qp->resp.reply = (RoceReply) { 0 };
    if (!qp->resp.ack.pending) {
        roce_reply_ack(qp, psn, ROCE_NAK_ACCESS);
    }
}

static RoceStep send_reply(RoceQp *qp)
{
    RoceReply *reply = &qp->resp.reply;
    uint32_t index = reply->sent / roce_qp_mtu(qp);
    RocePacket pkt = {
        .op = reply->op,
        .flags = index ? 0 : ROCE_FIRST,
        .psn = roce_psn_add(reply->first_psn, index),
        .syndrome = ROCE_ACK_NO_CREDITS,
        .original = reply->original,
        .answers = reply->request,
        .payload_len = MIN(reply->length - reply->sent, roce_qp_mtu(qp)),
    };
    RoceVerdict verdict = load_payload(qp, reply, pkt.payload_len);

    if (verdict != ROCE_DONE) {
        abandon_read(qp, pkt.psn, verdict);
        return ROCE_STEP_MORE;
    }
    /* It acknowledges what came before it */
    if (roce_psn_before(qp->resp.ack.psn, pkt.psn) && !reply->duplicate) {
        qp->resp.ack.pending = false;
    }
    reply->sent += pkt.payload_len;
    if (reply->sent == reply->length) {
        pkt.flags |= ROCE_LAST;
        *reply = (RoceReply) { 0 };
    }
    build_response(qp, &pkt);
    return pkt.flags & ROCE_LAST || index % ROCE_TURN == ROCE_TURN - 1
           ? ROCE_STEP_YIELD : ROCE_STEP_MORE;
}

/* Soft-RoCE would take such an ACK for the answer to a FLUSH */
static bool ack_is_behind_reply(const RoceResponder *resp)
{
    return resp->reply.op &&
           !roce_psn_before(resp->ack.psn, resp->reply.first_psn);
}

RoceStep roce_reply_step(RoceQp *qp)
{
    RoceResponder *resp = &qp->resp;

    /* Not sooner, so that what came with the request can overtake it */
    if (resp->reply.ticket) {
        qp->obj.dev->ops->persist_start(qp->obj.dev->host);
    }
    if (resp->reply.op && !resp->reply.ticket) {
        return send_reply(qp);
    }
    if (resp->ack.pending && !ack_is_behind_reply(resp)) {
        send_ack(qp);
    }
    return ROCE_STEP_IDLE;
}

/* A reply to something that has been executed may still go out */
void roce_reply_cancel(RoceQp *qp)
{
    RoceResponder *resp = &qp->resp;

    if (resp->reply.ticket || resp->reply.length) {
        resp->ack.pending &= !ack_is_behind_reply(resp);
        resp->reply = (RoceReply) { 0 };
    }
}

/* For a responder that has been stopped, which has two packets left at most */
void roce_reply_send_now(RoceQp *qp)
{
    while (qp->resp.reply.op || qp->resp.ack.pending) {
        roce_reply_step(qp);
        roce_port_transmit(qp->obj.dev);
    }
}
