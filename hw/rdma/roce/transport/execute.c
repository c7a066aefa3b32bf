/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the responder does for each request: validate, then execute
 */

#include "hw/rdma/roce/transport/execute.h"
#include "hw/rdma/roce/transport/flush.h"
#include "hw/rdma/roce/transport/odp.h"
#include "hw/rdma/roce/transport/reply.h"
#include "hw/rdma/roce/transport/shuffle.h"
#include "hw/rdma/roce/verbs/limits.h"
#include "hw/rdma/roce/verbs/mr.h"
#include "hw/rdma/roce/verbs/rq.h"
#include "hw/rdma/roce/verbs/xrc.h"

static bool has_resources(RoceConn *conn, RxfError *err)
{
    return conn->qp.attr.max_dest_rd_atomic ||
           rxf_fail(err, "the QP's max_dest_rd_atomic is 0");
}

static bool check_framing(RoceConn *conn, const RocePacket *pkt,
                          RxfError *err)
{
    bool first = pkt->flags & ROCE_FIRST;
    uint32_t mtu = roce_conn_mtu(conn);
    uint32_t min = pkt->flags & ROCE_LAST ? !first : mtu;

    if (!pkt->op || (conn->qp.type == RXF_QPT_UC &&
                     (pkt->op > ROCE_OP_WRITE || pkt->flags & ROCE_INV))) {
        return rxf_fail(err, "this type of QP has no such opcode");
    }
    if (conn->execute.op != (first ? ROCE_OP_RESERVED : pkt->op)) {
        return rxf_fail(err, "the packet is out of place in its message");
    }
    if (pkt->payload_len < min || pkt->payload_len > mtu) {
        return rxf_fail(err, "a packet has %u bytes, and the QP's path MTU "
                        "is %u", pkt->payload_len, mtu);
    }
    if (pkt->length > ROCE_MAX_MESSAGE && pkt->op != ROCE_OP_FLUSH) {
        return rxf_fail(err, "%u bytes are too many", pkt->length);
    }
    return true;
}

static RoceVerdict take_receive(RoceConn *conn, RxfError *err)
{
    static const RoceVerdict verdicts[] = {
        [ROCE_RING_OK] = ROCE_DONE,
        [ROCE_RING_NO_SLOT] = ROCE_NO_RECEIVE,
        [ROCE_RING_FAULT] = ROCE_OPERATION_FAILED,
    };

    if (!conn->qp.rq.present && conn->qp.type != RXF_QPT_GSI &&
        roce_conn_fault_strikes(conn, RXF_OCCASION_RECEIVE)) {
        return ROCE_NO_RECEIVE;
    }
    return verdicts[roce_rq_fetch(&conn->qp, err)];
}

RoceVerdict roce_execute_prepare(RoceConn *conn, uint32_t offset, size_t len,
                                 bool last, RxfError *err)
{
    RoceVerdict verdict = take_receive(conn, err);

    if (verdict != ROCE_DONE) {
        return verdict;
    }
    if (!roce_rq_holds(&conn->qp, (uint64_t)offset + len, err)) {
        return ROCE_RECEIVE_TOO_SHORT;
    }
    return roce_odp_receive(conn, offset, len, last, err);
}

RoceVerdict roce_execute_place(RoceConn *conn, uint32_t offset, const void *buf,
                               size_t len, bool last, RxfError *err)
{
    return roce_rq_place(&conn->qp, offset, buf, len, last, err)
           ? ROCE_DONE : ROCE_RECEIVE_BAD_KEY;
}

static RoceExecute *begin_message(RoceConn *conn, const RocePacket *pkt)
{
    RoceExecute *message = &conn->execute;

    if (pkt->flags & ROCE_FIRST) {
        message->received = 0;
        message->addr = pkt->addr;
        message->rkey = pkt->rkey;
        message->length = pkt->length;
    }
    return message;
}

static RoceVerdict continue_message(RoceConn *conn, const RocePacket *pkt)
{
    RoceExecute *message = &conn->execute;
    bool last = pkt->flags & ROCE_LAST;

    message->received += pkt->payload_len;
    message->op = last ? ROCE_OP_RESERVED : pkt->op;
    if (last) {
        RXF_RECORD(roce_conn_host(conn), executed, &conn->qp, pkt);
    }
    if (last && (pkt->op == ROCE_OP_SEND || pkt->flags & ROCE_IMM)) {
        struct rxf_cqe cqe = {
            .byte_len = htole32(message->received),
            .src_qpn = htole32(conn->qp.attr.dest_qpn),
        };

        roce_rq_complete(&conn->qp, pkt, &cqe);
    }
    return ROCE_DONE;
}

static RoceVerdict execute_send(RoceConn *conn, const RocePacket *pkt,
                                RxfError *err)
{
    uint32_t offset = begin_message(conn, pkt)->received;
    bool last = pkt->flags & ROCE_LAST;
    RoceVerdict verdict =
        roce_execute_prepare(conn, offset, pkt->payload_len, last, err) ?:
        roce_execute_place(conn, offset, pkt->payload, pkt->payload_len, last,
                           err);

    if (verdict != ROCE_DONE) {
        return verdict;
    }
    if (pkt->flags & ROCE_INV &&
        !roce_key_invalidate(&conn->qp, pkt->imm, err)) {
        return ROCE_CANNOT_INVALIDATE;
    }
    return continue_message(conn, pkt);
}

static RoceVerdict execute_write(RoceConn *conn, const RocePacket *pkt,
                                 RxfError *err)
{
    RoceQp *qp = &conn->qp;
    RoceExecute *message = begin_message(conn, pkt);
    uint32_t left = message->length - message->received;
    RxfOrigin origin = { qp->obj.handle, message->rkey,
                         pkt->flags & ROCE_LAST };
    RoceVerdict verdict;
    RoceSpan span;

    if (!roce_qp_allows(&conn->qp, RXF_ACCESS_REMOTE_WRITE, err)) {
        return ROCE_INVALID_REQUEST;
    }
    if (origin.last ? pkt->payload_len != left : pkt->payload_len >= left) {
        return rxf_reject(err, ROCE_INVALID_REQUEST, "its packets do not add "
                          "up to %u bytes", message->length);
    }
    /* All that is left, so that a WRITE which overruns changes nothing */
    verdict = roce_access_remote(qp, qp->pd, message->rkey,
                                 message->addr + message->received, left,
                                 RXF_ACCESS_REMOTE_WRITE, &span, err)
              ? roce_odp_request(conn, &span, pkt->payload_len, true, err)
              : ROCE_ACCESS_VIOLATION;
    if (pkt->flags & ROCE_IMM && verdict == ROCE_DONE) {
        verdict = take_receive(conn, err);
    } else if (pkt->flags & ROCE_IMM && verdict == ROCE_ACCESS_VIOLATION &&
               roce_qp_is_reliable(qp)) {
        /* The receive that it was meant for tells of it, if there is one */
        roce_rq_fetch(qp, &(RxfError) { 0 });
    }
    if (verdict != ROCE_DONE) {
        return verdict;
    }
    span.length = pkt->payload_len;
    return (conn->shuffled
            ? roce_shuffle_write(conn, pkt, span, origin, err)
            : roce_span_write(qp->obj.verbs, &span, pkt->payload, origin, err))
           ? continue_message(conn, pkt) : ROCE_OPERATION_FAILED;
}

static RoceReply read_reply(const RocePacket *pkt, uint32_t pd)
{
    return (RoceReply) {
        .op = ROCE_OP_READ_RESPONSE,
        .request = pkt->op,
        .first_psn = pkt->psn,
        .addr = pkt->addr,
        .pd = pd,
        .rkey = pkt->rkey,
        .length = pkt->length,
    };
}

static RoceReply atomic_reply(const RocePacket *pkt, uint64_t original)
{
    return (RoceReply) {
        .op = ROCE_OP_ATOMIC_ACK,
        .request = pkt->op,
        .first_psn = pkt->psn,
        .original = original,
    };
}

static RoceVerdict execute_read(RoceConn *conn, const RocePacket *pkt,
                                RxfError *err)
{
    PmemClient *pmem = conn->transport->verbs.pmem;
    uint32_t pd = conn->qp.pd;
    RoceVerdict verdict;
    RoceSpan span;

    if (!roce_qp_allows(&conn->qp, RXF_ACCESS_REMOTE_READ, err) ||
        !has_resources(conn, err)) {
        return ROCE_INVALID_REQUEST;
    }
    if (!roce_access_remote(&conn->qp, pd, pkt->rkey, pkt->addr, pkt->length,
                            RXF_ACCESS_REMOTE_READ, &span, err)) {
        return ROCE_ACCESS_VIOLATION;
    }
    verdict = roce_odp_request(conn, &span, 1, false, err);
    if (verdict != ROCE_DONE) {
        return verdict;
    }
    if (pmem->platform != PMEM_DDIO_OFF) {
        roce_reply_start(conn, read_reply(pkt, pd));
    } else if (pmem_client_flush_qp(pmem, conn->qp.obj.handle)) {
        roce_reply_when_durable(conn, read_reply(pkt, pd));
    } else {
        return rxf_reject(err, ROCE_OPERATION_FAILED,
                          "the QP's writes can no longer be made durable");
    }
    return ROCE_DONE;
}

static RoceVerdict apply_atomic(RoceConn *conn, const RocePacket *pkt,
                                uint32_t right, RxfAtomic *atomic,
                                RxfError *err)
{
    RoceQp *qp = &conn->qp;
    RxfOrigin origin = { qp->obj.handle, pkt->rkey, true };
    uint64_t addr = pkt->addr;
    RoceVerdict verdict;
    RoceSpan span;

    if (!roce_qp_allows(&conn->qp, right, err)) {
        return ROCE_INVALID_REQUEST;
    }
    if (!(addr % sizeof(uint64_t))) {
        if (!roce_access_remote(qp, qp->pd, pkt->rkey, addr, sizeof(uint64_t),
                                right, &span, err)) {
            return ROCE_ACCESS_VIOLATION;
        }
        verdict = roce_odp_request(conn, &span, span.length, true, err);
        if (verdict != ROCE_DONE) {
            return verdict;
        }
        /* A window can put an aligned address on memory that is not */
        roce_pages_run(span.pages, span.offset, 1, &addr);
    }
    if (addr % sizeof(uint64_t)) {
        return rxf_reject(err, ROCE_INVALID_REQUEST,
                          "0x%" PRIx64 " is not aligned to 8 bytes", pkt->addr);
    }
    if (!pmem_client_atomic(qp->obj.verbs->pmem, addr, atomic, &origin)) {
        return rxf_reject(err, ROCE_OPERATION_FAILED,
                          "bus address 0x%" PRIx64 " is not RAM", addr);
    }
    return ROCE_DONE;
}

static void remember(RoceExecute *execute, uint32_t psn, uint64_t original)
{
    struct RoceReplay *replay = execute->replay ?: g_new0(struct RoceReplay, 1);

    replay->psn[replay->next] = psn;
    replay->original[replay->next] = original;
    replay->next = (replay->next + 1) % ROCE_MAX_RD_ATOMIC;
    replay->count = MIN(replay->count + 1, ROCE_MAX_RD_ATOMIC);
    execute->replay = replay;
}

/* Newest first, since a PSN comes round again */
static bool recall(const struct RoceReplay *replay, uint32_t psn,
                   uint64_t *original)
{
    for (uint32_t age = 1; replay && age <= replay->count; age++) {
        uint32_t i = (replay->next - age) % ROCE_MAX_RD_ATOMIC;

        if (replay->psn[i] == psn) {
            *original = replay->original[i];
            return true;
        }
    }
    return false;
}

static RoceVerdict execute_atomic(RoceConn *conn, const RocePacket *pkt,
                                  RxfError *err)
{
    RxfAtomic atomic = {
        .op = pkt->op == ROCE_OP_FETCH_ADD ? RXF_ATOMIC_ADD
                                           : RXF_ATOMIC_COMPARE_SWAP,
        .value = pkt->swap_add,
        .compare = pkt->compare,
    };
    RoceVerdict verdict;

    if (!has_resources(conn, err)) {
        return ROCE_INVALID_REQUEST;
    }
    verdict = apply_atomic(conn, pkt, RXF_ACCESS_REMOTE_ATOMIC, &atomic, err);
    if (verdict == ROCE_DONE) {
        remember(&conn->execute, pkt->psn, atomic.original);
        roce_reply_start(conn, atomic_reply(pkt, atomic.original));
    }
    return verdict;
}

static RoceVerdict execute_atomic_write(RoceConn *conn, const RocePacket *pkt,
                                        RxfError *err)
{
    RxfAtomic atomic = { .op = RXF_ATOMIC_STORE };
    RoceVerdict verdict;

    if (pkt->length != sizeof(uint64_t) || pkt->payload_len != pkt->length) {
        return rxf_reject(err, ROCE_INVALID_REQUEST, "its length is not 8");
    }
    memcpy(&atomic.value, pkt->payload, sizeof(atomic.value));
    atomic.value = le64toh(atomic.value);
    verdict = apply_atomic(conn, pkt, RXF_ACCESS_REMOTE_WRITE, &atomic, err);
    if (verdict == ROCE_DONE) {
        roce_conn_count(conn, RXF_CNT_ATOMIC_WRITES);
        roce_reply_start(conn, roce_empty_reply(pkt));
    }
    return verdict;
}

static bool select_srq(RoceConn *conn, const RocePacket *pkt, RxfError *err)
{
    const RoceSrq *before = conn->qp.srq;

    if (conn->execute.op && !(before && before->obj.handle == pkt->srq)) {
        return rxf_fail(err, "its message did not begin in SRQ 0x%x, or that "
                        "has been destroyed", pkt->srq);
    }
    return roce_xrc_select(&conn->qp, pkt->srq, err);
}

/* Returns false if it is to go unanswered */
static bool read_again(RoceConn *conn, const RocePacket *pkt, RoceReply *reply)
{
    RoceQp *qp = &conn->qp;
    RxfError ignored;
    RoceSrq *srq = qp->xrcd ? roce_xrc_find(qp, pkt->srq, &ignored) : NULL;

    *reply = read_reply(pkt, srq ? srq->pd : qp->pd);
    return (srq || !qp->xrcd) && qp->attr.access & RXF_ACCESS_REMOTE_READ &&
           pkt->length <= ROCE_MAX_MESSAGE &&
           roce_conn_packets(conn, pkt->length) <=
           roce_psn_sub(conn->responder.psn, pkt->psn);
}

RoceVerdict roce_execute(RoceConn *conn, const RocePacket *pkt, RxfError *err)
{
    /* Even a NAK of this would acknowledge a WRITE that has just failed */
    if (conn->shuffled && pkt->flags & ROCE_FIRST &&
        !roce_shuffle_make_way(conn, pkt)) {
        return ROCE_DONE;
    }
    RXF_RECORD(roce_conn_host(conn), execute, &conn->qp, NULL, pkt);
    if (!check_framing(conn, pkt, err) ||
        !roce_limit_allows_op(conn->qp.obj.verbs, pkt->op, err) ||
        (conn->qp.xrcd && !select_srq(conn, pkt, err))) {
        return ROCE_INVALID_REQUEST;
    }
    switch (pkt->op) {
    case ROCE_OP_SEND:
        return execute_send(conn, pkt, err);
    case ROCE_OP_WRITE:
        return execute_write(conn, pkt, err);
    case ROCE_OP_READ:
        return execute_read(conn, pkt, err);
    case ROCE_OP_FLUSH:
        return roce_execute_flush(conn, pkt, err);
    case ROCE_OP_ATOMIC_WRITE:
        return execute_atomic_write(conn, pkt, err);
    default:
        return execute_atomic(conn, pkt, err);
    }
}

/*
 * Only a READ touches memory again. The RETH of any other is not looked at:
 * Soft-RoCE retransmits FLUSH and ATOMIC WRITE without it.
 */
void roce_execute_again(RoceConn *conn, const RocePacket *pkt)
{
    RoceReply reply;
    uint64_t original;

    switch (pkt->op) {
    case ROCE_OP_READ:
        if (!read_again(conn, pkt, &reply)) {
            return;
        }
        break;
    case ROCE_OP_COMPARE_SWAP:
    case ROCE_OP_FETCH_ADD:
        if (!recall(conn->execute.replay, pkt->psn, &original)) {
            return;
        }
        reply = atomic_reply(pkt, original);
        break;
    case ROCE_OP_FLUSH:
    case ROCE_OP_ATOMIC_WRITE:
        reply = roce_empty_reply(pkt);
        break;
    default:
        /*
         * With its own PSN: a later one could pass a READ that the requester
         * is about to repeat, and would look like the loss of its response.
         */
        if (pkt->ack_request &&
            (!conn->ack.pending || roce_psn_before(conn->ack.psn, pkt->psn))) {
            roce_reply_ack(conn, pkt->psn, ROCE_ACK_NO_CREDITS);
        }
        return;
    }
    /* A READ that starts again before its end has yet to succeed or fail */
    reply.duplicate = !conn->reply.op || conn->reply.duplicate;
    roce_reply_start(conn, reply);
}

void roce_execute_abandon(RoceConn *conn)
{
    conn->execute.op = ROCE_OP_RESERVED;
}

void roce_execute_clear(RoceConn *conn)
{
    g_free(conn->execute.replay);
    conn->execute = (RoceExecute) { 0 };
    roce_flush_clear(conn);
}
