/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The packets that a responder sends
 */

#include "hw/rdma/pmem/commit.h"
#include "hw/rdma/roce/transport/odp.h"
#include "hw/rdma/roce/transport/reply.h"
#include "hw/rdma/roce/verbs/event.h"
#include "hw/rdma/roce/verbs/rq.h"

#define TICKET_QPN_BITS 24

typedef struct Failure {
    uint8_t syndrome;           /* zero: the requester is not told */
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
    /* A class J error (IBTA 9.9.6.3), whose status verbs call MW_BIND_ERR */
    [ROCE_CANNOT_INVALIDATE] = { 0, RXF_WC_MW_BIND_ERR, RXF_EVENT_QP_FATAL,
                                 false },
    [ROCE_OPERATION_FAILED] = { ROCE_NAK_OPERATION, RXF_WC_LOC_QP_OP_ERR,
                                RXF_EVENT_QP_FATAL, false },
};

void roce_reply_ack(RoceConn *conn, uint32_t psn, uint8_t syndrome)
{
    conn->ack = (RoceAck) { true, syndrome, psn };
    roce_conn_wake(conn, &conn->response_task);
}

void roce_reply_withdraw_ack(RoceConn *conn)
{
    conn->ack.pending = false;
}

void roce_reply_start(RoceConn *conn, RoceReply reply)
{
    conn->reply = reply;
    roce_conn_wake(conn, &conn->response_task);
}

void roce_reply_refuse(RoceConn *conn, RoceOp op, uint32_t psn,
                       RoceVerdict verdict, const char *why)
{
    const Failure *failure = &failures[verdict];
    RoceQp *qp = &conn->qp;
    bool receiving = qp->rq.present;

    roce_qp_report(qp, "incoming %s refused: %s", roce_op_name(op), why);
    roce_qp_set_error(qp, RXF_QPS_ERR);
    if (roce_qp_is_reliable(qp) && failure->syndrome) {
        roce_reply_ack(conn, psn, failure->syndrome);
    }
    if (receiving) {
        roce_rq_fail(qp, failure->recv_status);
    }
    if (!receiving || failure->always_event) {
        roce_event_raise(&qp->obj, failure->event);
    }
}

void roce_reply_drop(RoceConn *conn, const RocePacket *pkt, RoceVerdict verdict,
                     const char *why)
{
    if (verdict > ROCE_ACCESS_VIOLATION) {
        roce_reply_refuse(conn, pkt->op, pkt->psn, verdict, why);
        return;
    }
    roce_qp_report(&conn->qp, "incoming %s dropped: %s", roce_op_name(pkt->op),
                   verdict == ROCE_NO_RECEIVE ? "no receive is posted" : why);
    roce_conn_count(conn, RXF_CNT_RX_DROPPED);
}

/* The ticket is never used twice, so it cannot wake a later QP or request */
void roce_reply_when_durable(RoceConn *conn, RoceReply reply)
{
    RoceTransport *transport = conn->transport;

    reply.ticket = ++transport->tickets << TICKET_QPN_BITS |
                   conn->qp.obj.handle;
    roce_reply_start(conn, reply);
    pmem_client_commit(transport->verbs.pmem, reply.ticket,
                       rxf_injector_persist_delay(&transport->port.injector,
                                                  conn->qp.attr.av.dmac));
}

void roce_reply_persisted(RoceTransport *transport, uint64_t ticket,
                          bool durable)
{
    RoceConn *conn = roce_conn_find(transport, ticket & ROCE_24_BITS);

    if (!conn || conn->reply.ticket != ticket) {
        return;
    }
    if (durable) {
        conn->reply.ticket = 0;
        roce_conn_wake(conn, &conn->response_task);
    } else {
        roce_reply_refuse(conn, conn->reply.request, conn->reply.first_psn,
                          ROCE_OPERATION_FAILED,
                          "the host could not sync the backing file");
    }
}

static void build_response(RoceConn *conn, RocePacket *pkt)
{
    pkt->service = roce_qp_service(&conn->qp);
    pkt->dest_qpn = conn->qp.attr.dest_qpn;
    pkt->msn = conn->responder.msn;
    roce_conn_build(conn, &conn->qp.attr.av, pkt);
}

static void send_ack(RoceConn *conn, RoceAck *ack)
{
    RocePacket pkt = {
        .op = ROCE_OP_ACK,
        .flags = ROCE_ONLY,
        .psn = ack->psn,
        .syndrome = ack->syndrome,
    };

    if (ack->syndrome & ROCE_AETH_KIND) {
        roce_conn_count(conn, roce_nak_counter(ack->syndrome,
                                               RXF_CNT_TX_NAK_RNR));
    }
    ack->pending = false;
    build_response(conn, &pkt);
}

static RoceVerdict find_payload(RoceConn *conn, RocePacket *pkt, RxfError *err)
{
    RoceTransport *transport = conn->transport;
    const RoceReply *reply = &conn->reply;
    RoceVerdict verdict;
    RoceSpan span;

    if (!roce_access_remote(&conn->qp, reply->pd, reply->rkey,
                            reply->addr + reply->sent,
                            reply->length - reply->sent, RXF_ACCESS_REMOTE_READ,
                            &span, err)) {
        return ROCE_ACCESS_VIOLATION;
    }
    verdict = roce_odp_reply(conn, &span, pkt->payload_len, err);
    if (verdict != ROCE_DONE) {
        return verdict;
    }
    span.length = pkt->payload_len;
    pkt->payload = roce_span_view(&transport->verbs, &span,
                                  transport->port.tx.payload, err);
    return pkt->payload ? ROCE_DONE : ROCE_OPERATION_FAILED;
}

/* A stray duplicate may outlive its key; its sender alone knows if it counts */
static void abandon_read(RoceConn *conn, uint32_t psn, RoceVerdict verdict,
                         const char *why)
{
    if (!conn->reply.duplicate) {
        roce_reply_refuse(conn, ROCE_OP_READ, psn, verdict, why);
        return;
    }
    conn->reply = (RoceReply) { 0 };
    /* At once, or the ACK of a later duplicate would take its place */
    send_ack(conn, &(RoceAck) { true, ROCE_NAK_ACCESS, psn });
}

static RoceStep send_reply(RoceConn *conn)
{
    RoceReply *reply = &conn->reply;
    uint32_t index = reply->sent / roce_conn_mtu(conn);
    RocePacket pkt = {
        .op = reply->op,
        .flags = index ? 0 : ROCE_FIRST,
        .psn = roce_psn_add(reply->first_psn, index),
        .syndrome = ROCE_ACK_NO_CREDITS,
        .original = reply->original,
        .answers = reply->request,
        .payload_len = MIN(reply->length - reply->sent, roce_conn_mtu(conn)),
    };
    RxfError err;
    RoceVerdict verdict = find_payload(conn, &pkt, &err);

    if (verdict == ROCE_PAGE_FAULT) {
        return ROCE_STEP_IDLE;
    }
    if (verdict != ROCE_DONE) {
        abandon_read(conn, pkt.psn, verdict, err.text);
        return ROCE_STEP_MORE;
    }
    /* It acknowledges what came before it */
    if (roce_psn_before(conn->ack.psn, pkt.psn) && !reply->duplicate) {
        conn->ack.pending = false;
    }
    reply->sent += pkt.payload_len;
    if (reply->sent == reply->length) {
        pkt.flags |= ROCE_LAST;
        *reply = (RoceReply) { 0 };
    }
    build_response(conn, &pkt);
    return pkt.flags & ROCE_LAST || index % ROCE_BURST == ROCE_BURST - 1
           ? ROCE_STEP_YIELD : ROCE_STEP_MORE;
}

/* Soft-RoCE would take such an ACK for the answer to a FLUSH */
static bool ack_is_behind_reply(const RoceConn *conn)
{
    return conn->reply.op &&
           !roce_psn_before(conn->ack.psn, conn->reply.first_psn);
}

RoceStep roce_reply_step(RoceConn *conn)
{
    RoceStep result = ROCE_STEP_IDLE;

    /* Not sooner, so that what came with the request can overtake it */
    if (conn->reply.ticket) {
        pmem_commit_start(conn->transport->verbs.pmem->domain);
    }
    if (conn->reply.op && !conn->reply.ticket) {
        result = send_reply(conn);
    }
    if (result == ROCE_STEP_IDLE && conn->ack.pending &&
        !ack_is_behind_reply(conn)) {
        send_ack(conn, &conn->ack);
    }
    return result;
}

void roce_reply_cancel(RoceConn *conn, bool all)
{
    if (all || conn->reply.ticket || conn->reply.length) {
        conn->ack.pending &= !all && !ack_is_behind_reply(conn);
        conn->reply = (RoceReply) { 0 };
    }
}

void roce_reply_send_now(RoceConn *conn)
{
    while (conn->reply.op || conn->ack.pending) {
        roce_reply_step(conn);
        roce_port_transmit(&conn->transport->port);
    }
}
