/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The responder: puts requests in sequence
 *
 * It gives one reply at a time. While that is being sent, or a FLUSH waits for
 * the host, a WRITE or a SEND goes ahead, as hardware may let it (IBTA table
 * 79). Any other request is held, with all behind it. Answers keep their order.
 */

#include "hw/rdma/roce/transport/backlog.h"
#include "hw/rdma/roce/transport/execute.h"
#include "hw/rdma/roce/transport/reply.h"
#include "hw/rdma/roce/transport/responder.h"
#include "hw/rdma/roce/transport/shuffle.h"
#include "hw/rdma/roce/verbs/event.h"

/* Requests past these limits are dropped, and their sender retries */
#define MAX_HELD        1024
#define MAX_HELD_BYTES  (64 << 20)

/* The RNR timer's code for 10 us */
#define RNR_AT_ONCE     1

typedef struct Held {
    RocePacket pkt;
    RoceVerdict verdict;        /* if it is known to fail when its turn comes */
    char *why;
    uint8_t payload[];
} Held;

void roce_responder_open(RoceConn *conn, uint32_t psn)
{
    conn->responder = (RoceResponder) { .psn = psn };
}

static bool may_overtake(const RocePacket *pkt)
{
    return pkt->op == ROCE_OP_SEND || pkt->op == ROCE_OP_WRITE;
}

static void accept_request(RoceConn *conn, const RocePacket *pkt)
{
    RoceResponder *resp = &conn->responder;

    resp->psn = roce_psn_add(pkt->psn, pkt->op == ROCE_OP_READ
                             ? roce_conn_packets(conn, pkt->length) : 1);
    resp->msn = roce_psn_add(resp->msn, !!(pkt->flags & ROCE_LAST));
    if (resp->state != ROCE_RESP_IN_SEQUENCE) {
        resp->state = ROCE_RESP_IN_SEQUENCE;
        roce_reply_withdraw_ack(conn);
    }
    if (pkt->op > ROCE_OP_WRITE) {
        RXF_RECORD(roce_conn_host(conn), executed, &conn->qp, pkt);
    } else if (pkt->ack_request) {
        roce_reply_ack(conn, pkt->psn, ROCE_ACK_NO_CREDITS);
    }
}

/*
 * A page fault costs an RNR NAK, as on hardware. An emulated CPU is slow to
 * bring the page, so the NAK waits for that, unless the requester asks again.
 */
static void not_ready(RoceConn *conn, RoceVerdict verdict)
{
    RoceResponder *resp = &conn->responder;

    if (verdict == ROCE_PAGE_FAULT && resp->state != ROCE_RESP_PAGE_WAIT) {
        resp->state = ROCE_RESP_PAGE_WAIT;
    } else {
        resp->state = ROCE_RESP_NAK_SENT;
        roce_reply_ack(conn, resp->psn,
                       ROCE_AETH_RNR | conn->qp.attr.min_rnr_timer);
    }
}

void roce_responder_paged_in(RoceConn *conn)
{
    RoceResponder *resp = &conn->responder;

    if (resp->state == ROCE_RESP_PAGE_WAIT) {
        resp->state = ROCE_RESP_NAK_SENT;
        roce_reply_ack(conn, resp->psn, ROCE_AETH_RNR | RNR_AT_ONCE);
    }
}

/*
 * A nonzero @verdict stands in for executing the request. One that overtakes
 * must let the reply finish before it fails: then its verdict is returned.
 */
static RoceVerdict process_reliable(RoceConn *conn, const RocePacket *pkt,
                                    RoceVerdict verdict, RxfError *err)
{
    RoceResponder *resp = &conn->responder;
    bool overtakes = conn->reply.op && may_overtake(pkt);

    if (roce_psn_before(pkt->psn, resp->psn)) {
        roce_conn_count(conn, RXF_CNT_DUPLICATE_REQUESTS);
        roce_execute_again(conn, pkt);
        return ROCE_DONE;
    }
    if (pkt->psn != resp->psn) {
        roce_conn_count(conn, RXF_CNT_OUT_OF_SEQUENCE);
        if (resp->state == ROCE_RESP_IN_SEQUENCE) {
            resp->state = ROCE_RESP_NAK_SENT;
            roce_reply_ack(conn, resp->psn, ROCE_NAK_SEQUENCE);
        }
        return ROCE_DONE;
    }

    verdict = verdict ?: roce_execute(conn, pkt, err);
    if (verdict == ROCE_NO_RECEIVE || verdict == ROCE_PAGE_FAULT) {
        not_ready(conn, verdict);
    } else if (verdict != ROCE_DONE && overtakes) {
        return verdict;
    } else if (verdict != ROCE_DONE) {
        roce_reply_refuse(conn, pkt->op, pkt->psn, verdict, err->text);
    } else if (roce_qp_can_receive(&conn->qp)) {
        accept_request(conn, pkt);
    }
    return ROCE_DONE;
}

/* After a gap, UC starts again with the next message and the same receive */
static bool process_unreliable(RoceConn *conn, const RoceRoute *route,
                               const RocePacket *pkt)
{
    RoceResponder *resp = &conn->responder;
    RoceVerdict verdict;
    RxfError err;

    if (pkt->flags & ROCE_FIRST || pkt->psn != resp->psn) {
        roce_execute_abandon(conn);
    }
    resp->psn = roce_psn_add(pkt->psn, 1);
    if (!(pkt->flags & ROCE_FIRST) && !conn->execute.op) {
        roce_conn_count(conn, RXF_CNT_RX_DROPPED);
        return true;
    }
    verdict = roce_execute(conn, pkt, &err);
    if (verdict == ROCE_PAGE_FAULT) {
        resp->psn = pkt->psn;
    } else if (verdict != ROCE_DONE) {
        roce_execute_abandon(conn);
        roce_reply_drop(conn, pkt, verdict, err.text);
    }
    return verdict != ROCE_PAGE_FAULT;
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
static RoceVerdict check_resources(RoceConn *conn, const RocePacket *pkt,
                                   RxfError *err)
{
    const RoceResponder *resp = &conn->responder;
    unsigned asked = conn->qp.attr.max_dest_rd_atomic;
    /* Hardware and Soft-RoCE round both ends' limits up alike */
    unsigned limit = asked > 1 ? 1u << g_bit_storage(asked - 1) : 1;
    unsigned used = !conn->reply.duplicate &&
                    takes_resource(conn->reply.request, pkt->soft_roce);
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
    return rxf_reject(err, ROCE_INVALID_REQUEST, "%u requests await their "
                      "responses, and the QP's max_dest_rd_atomic is %u",
                      used + 1, asked);
}

static void condemn(Held *held, RoceVerdict verdict, const RxfError *err)
{
    held->verdict = verdict;
    held->why = verdict ? g_strdup(err->text) : NULL;
}

static void hold(RoceConn *conn, const RocePacket *pkt, RoceVerdict verdict,
                 const RxfError *err)
{
    size_t size = sizeof(Held) + pkt->payload_len;
    Held *held;

    if (is_held(&conn->responder, pkt)) {
        roce_conn_count(conn, RXF_CNT_DUPLICATE_REQUESTS);
        return;
    }
    if (conn->responder.held.length >= MAX_HELD ||
        conn->transport->held_bytes + size > MAX_HELD_BYTES) {
        roce_conn_count(conn, RXF_CNT_RX_DROPPED);
        return;
    }
    held = g_malloc(size);
    held->pkt = *pkt;
    held->pkt.payload = memcpy(held->payload, pkt->payload, pkt->payload_len);
    condemn(held, verdict, err);
    conn->transport->held_bytes += size;
    g_queue_push_tail(&conn->responder.held, held);
}

static void release(RoceConn *conn, Held *held)
{
    conn->transport->held_bytes -= sizeof(Held) + held->pkt.payload_len;
    g_free(held->why);
    g_free(held);
}

/* The rest of a long READ is of no use to a requester that missed a part */
static bool restarts_read(RoceConn *conn, const RocePacket *pkt)
{
    const RoceReply *reply = &conn->reply;
    uint32_t end = roce_psn_add(reply->first_psn,
                                roce_conn_packets(conn, reply->length));

    return pkt->op == ROCE_OP_READ && reply->length && !reply->ticket &&
           roce_psn_before(pkt->psn, conn->responder.psn) &&
           roce_psn_add(pkt->psn, roce_conn_packets(conn, pkt->length)) == end;
}

void roce_responder_receive(RoceConn *conn, const RoceRoute *route,
                            const RocePacket *pkt)
{
    RoceResponder *resp = &conn->responder;
    RoceVerdict verdict;
    RxfError err;

    if (conn->qp.state == RXF_QPS_RTR && !resp->established) {
        resp->established = true;
        roce_event_raise(&conn->qp.obj, RXF_EVENT_COMM_EST);
    }
    if (conn->qp.type == RXF_QPT_UC) {
        roce_backlog_offer(conn, route, pkt, process_unreliable);
    } else if (!restarts_read(conn, pkt) &&
               (resp->held.length || (conn->reply.op && !may_overtake(pkt)))) {
        hold(conn, pkt, check_resources(conn, pkt, &err), &err);
    } else {
        verdict = process_reliable(conn, pkt, ROCE_DONE, &err);
        if (verdict) {
            hold(conn, pkt, verdict, &err);
        }
    }
}

static RoceStep step(RoceConn *conn)
{
    RoceResponder *resp = &conn->responder;
    Held *held = g_queue_peek_head(&resp->held);
    RoceVerdict verdict;
    RxfError err;

    if (!held ||
        (conn->reply.op && (held->verdict || !may_overtake(&held->pkt)))) {
        return roce_reply_step(conn);
    }
    g_queue_pop_head(&resp->held);
    if (held->why) {
        rxf_fail(&err, "%s", held->why);
    }
    verdict = process_reliable(conn, &held->pkt, held->verdict, &err);
    if (verdict) {
        condemn(held, verdict, &err);
        g_queue_push_head(&resp->held, held);
    } else {
        release(conn, held);
    }
    return ROCE_STEP_MORE;
}

RoceStep roce_responder_step(void *opaque)
{
    RoceConn *conn = opaque;
    RoceStep result;

    if (conn->shuffled && roce_shuffle_delays_responder(conn)) {
        return ROCE_STEP_IDLE;
    }
    result = step(conn);
    return conn->shuffled ? roce_shuffle_after_response(conn, result) : result;
}

void roce_responder_stop(RoceConn *conn)
{
    if (conn->responder.state == ROCE_RESP_PAGE_WAIT) {
        conn->responder.state = ROCE_RESP_NAK_SENT;
    }
    roce_backlog_drop(conn);
    roce_reply_cancel(conn, false);
    rxf_count(roce_conn_host(conn), RXF_CNT_RX_DROPPED,
              conn->responder.held.length);
    while (conn->responder.held.length) {
        release(conn, g_queue_pop_head(&conn->responder.held));
    }
}
