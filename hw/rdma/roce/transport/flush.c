/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the responder does for a FLUSH
 */

#include "hw/rdma/roce/transport/flush.h"
#include "hw/rdma/roce/transport/odp.h"
#include "hw/rdma/roce/transport/reply.h"
#include "hw/rdma/roce/verbs/paging.h"

static uint32_t flush_rights(const RocePacket *pkt)
{
    return (pkt->placement & RXF_FLUSH_GLOBAL ? RXF_ACCESS_FLUSH_GLOBAL : 0) |
           (pkt->placement & RXF_FLUSH_PERSISTENT ? RXF_ACCESS_FLUSH_PERSISTENT
                                                  : 0);
}

static bool check_flush(RoceConn *conn, const RocePacket *pkt, RxfError *err)
{
    if (!conn->transport->verbs.flush) {
        return rxf_fail(err, "the device has flush=off");
    }
    if (!pkt->placement || pkt->level > RXF_FLUSH_WHOLE_MR ||
        pkt->placement & ~(RXF_FLUSH_GLOBAL | RXF_FLUSH_PERSISTENT)) {
        return rxf_fail(err, "placement %u or level %u is reserved",
                        pkt->placement, pkt->level);
    }
    return roce_qp_allows(&conn->qp, flush_rights(pkt), err);
}

/* Read faults would bring the zero page for the holes of a file */
static bool flush_writes(const RoceKey *key)
{
    return (key->region ?: key)->access & RXF_ACCESS_LOCAL_WRITE;
}

static RoceVerdict flush_span(RoceConn *conn, const RoceSpan *span,
                              RxfError *err)
{
    roce_sched_charge(&conn->transport->sched, span->length >> 20);
    return roce_span_visit(&conn->transport->verbs, span, pmem_client_flush)
           ? ROCE_DONE
           : rxf_reject(err, ROCE_OPERATION_FAILED,
                        "the memory to flush is not persistent");
}

static void skip(RoceSpan *span, uint64_t length)
{
    span->offset += MIN(length, span->length);
    span->length -= MIN(length, span->length);
}

/*
 * A long range may never be present all at once. So each try flushes up to the
 * first absent page, and the next goes on from there. Leaves the rest in @span.
 */
static RoceVerdict flush_to_fault(RoceConn *conn, RoceSpan *span, bool write,
                                  RxfError *err)
{
    uint64_t generation = conn->transport->verbs.pmem->domain->generation;
    RoceFlushed *flushed = &conn->flushed;
    RoceSpan head;

    if (flushed->generation != generation) {
        *flushed = (RoceFlushed) { generation, 0 };
    }
    skip(span, flushed->length);
    head = *span;
    head.length = roce_span_reach(span, write);
    if (head.length == span->length) {
        flushed->length = 0;
    } else if (flush_span(conn, &head, err) == ROCE_DONE) {
        flushed->length += head.length;
        skip(span, head.length);
    } else {
        return ROCE_OPERATION_FAILED;
    }
    return roce_odp_request(conn, span, 1, write, err);
}

RoceVerdict roce_execute_flush(RoceConn *conn, const RocePacket *pkt,
                               RxfError *err)
{
    bool whole = pkt->level == RXF_FLUSH_WHOLE_MR;
    RoceVerdict verdict;
    RoceSpan span;
    RoceKey *key;

    if (!check_flush(conn, pkt, err)) {
        return ROCE_INVALID_REQUEST;
    }
    key = roce_key_lookup(&conn->qp, conn->qp.pd, pkt->rkey, err);
    if (!key || !roce_key_allows(key, flush_rights(pkt), err) ||
        !roce_key_span(key, whole ? key->iova : pkt->addr,
                       whole ? key->length : pkt->length, &span, err)) {
        return ROCE_ACCESS_VIOLATION;
    }
    /* Earlier writes are visible already, since DMA is synchronous */
    if (!(pkt->placement & RXF_FLUSH_PERSISTENT)) {
        roce_conn_count(conn, RXF_CNT_GLOBAL_FLUSHES);
        roce_reply_start(conn, roce_empty_reply(pkt));
        return ROCE_DONE;
    }
    if (span.length > ROCE_MAX_MR_SIZE) {
        return rxf_reject(err, ROCE_OPERATION_FAILED, "a FLUSH of %" PRIu64
                          " bytes is too long", span.length);
    }
    verdict = flush_to_fault(conn, &span, flush_writes(key), err);
    if (verdict != ROCE_DONE) {
        return verdict;
    }
    roce_conn_count(conn, RXF_CNT_PERSISTENT_FLUSHES);
    if (roce_conn_fault_strikes(conn, RXF_OCCASION_PERSIST)) {
        return rxf_reject(err, ROCE_OPERATION_FAILED,
                          "injected failure to persist");
    }
    verdict = flush_span(conn, &span, err);
    if (verdict == ROCE_DONE) {
        roce_reply_when_durable(conn, roce_empty_reply(pkt));
    }
    return verdict;
}

void roce_flush_clear(RoceConn *conn)
{
    conn->flushed = (RoceFlushed) { 0 };
}
