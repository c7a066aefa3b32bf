/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Saving and loading a QP's transport state
 *
 * Frames on their way are lost when a VM moves, so the state is saved as it
 * would be after such a loss: the requester goes back to its oldest PSN with
 * all its retries, and the responder forgets what it has not executed. A
 * reply that waits for a sync is saved as ready: loading syncs everything.
 */

#include "hw/rdma/roce/transport/control.h"
#include "hw/rdma/roce/transport/responder.h"
#include "hw/rdma/roce/transport/window.h"
#include "hw/rdma/roce/verbs/modify.h"
#include "hw/rdma/roce/verbs/xrc.h"
#include "hw/rdma/state/conn.h"

#define MAX_ERROR_LEN   512
#define QP_ATTR_LEN     84

G_STATIC_ASSERT(sizeof(struct rxf_qp_attr) == QP_ATTR_LEN);
G_STATIC_ASSERT(ROCE_OP_ATOMIC_WRITE == 7 && ROCE_OP_ATOMIC_ACK == 10);

/* Takes what a query gave, in whatever state that was */
static bool restore(RoceConn *conn, struct rxf_qp_attr attr)
{
    RoceQp *qp = &conn->qp;
    bool connected = roce_qp_service(qp) != ROCE_UD &&
                     attr.state >= RXF_QPS_RTR && attr.state != RXF_QPS_ERR;
    RxfError err;

    attr.mask = htole32(RXF_QP_ALL &
                        ~(connected || attr.path_mtu ? 0 : RXF_QP_PATH_MTU));
    if (attr.state > RXF_QPS_ERR || !roce_qp_check_values(&attr, &err)) {
        return false;
    }
    roce_qp_set_attrs(qp, RXF_QPS_SQD, &attr);
    roce_responder_open(conn, le32toh(attr.rq_psn) & ROCE_24_BITS);
    roce_window_open(conn, le32toh(attr.sq_psn) & ROCE_24_BITS);
    qp->state = attr.state;
    qp->draining = attr.sq_draining;
    return true;
}

static void attributes(RoceConn *conn, RxfStream *stream)
{
    struct rxf_command cmd;

    roce_conn_query(&conn->qp.obj, &cmd, NULL);
    rxf_stream_bytes(stream, &cmd.qp_attr, QP_ATTR_LEN);
    if (stream->loading) {
        rxf_stream_check(stream, restore(conn, cmd.qp_attr),
                         "a QP's attributes are invalid");
    }
}

static void last_error(RoceQp *qp, RxfStream *stream)
{
    char text[MAX_ERROR_LEN + 1] = "";
    size_t len;

    g_strlcpy(text, qp->last_error ?: "", sizeof(text));
    len = rxf_stream_number(stream, 4, strlen(text), MAX_ERROR_LEN);
    rxf_stream_bytes(stream, text, len);
    if (stream->loading && len &&
        rxf_stream_check(stream, g_utf8_validate_len(text, len, NULL),
                         "a QP's last error is not text")) {
        qp->last_error = g_strdup(text);
    }
}

/* Gives the first @started requests their PSNs again, if those fit */
static bool restart_sends(RoceConn *conn, uint32_t started,
                          uint32_t acknowledged)
{
    RoceQp *qp = &conn->qp;
    uint64_t sent = acknowledged + roce_window_outstanding(conn);
    uint32_t first = roce_psn_sub(conn->window.oldest_psn, acknowledged);
    uint64_t begin = 0, end = 0;
    RoceSend *send = NULL;
    RxfError err;

    for (GList *link = qp->sq.sends.head; started--; link = link->next) {
        send = link->data;
        if (roce_send_decode(qp, send, &err) || !send->kind->op) {
            return false;
        }
        roce_window_start(conn, send, roce_psn_add(first, end));
        begin = end;
        end += send->num_psns;
    }
    if (!send) {
        return !sent;
    }
    return acknowledged < roce_sq_oldest(qp)->num_psns && sent <= end &&
           (roce_send_needs_response(send) ? sent == end : sent >= begin) &&
           (roce_qp_is_reliable(qp) ||
            (sent == acknowledged && (qp->type == RXF_QPT_UC || !sent)));
}

static void sends(RoceQp *qp, uint32_t count, RxfStream *stream)
{
    size_t size = roce_ring_slot_size(&qp->sq.ring);
    uint8_t slot[1 << RXF_MAX_LOG_SLOT_SIZE];

    if (!stream->loading) {
        for (GList *link = qp->sq.sends.head; link; link = link->next) {
            rxf_stream_bytes(stream, &((RoceSend *)link->data)->wqe, size);
        }
        return;
    }
    while (count-- && !stream->error) {
        rxf_stream_bytes(stream, slot, size);
        roce_sq_add(qp, slot);
    }
}

static bool counts_fit(const RoceQp *qp, uint32_t count, uint32_t started)
{
    if (count + qp->sq.unreported >
        (qp->state < RXF_QPS_RTS ? 0 : roce_ring_mask(&qp->sq.ring))) {
        return false;
    }
    return roce_qp_can_send(qp) ? started <= count && count - started <= 1
                                : !started;
}

static void requester(RoceConn *conn, RxfStream *stream)
{
    RoceQp *qp = &conn->qp;
    RoceWindow *window = &conn->window;
    RoceSend *oldest = roce_sq_oldest(qp);
    uint32_t count = qp->sq.sends.length;
    uint32_t started = 0, acknowledged = 0, oldest_psn = window->end_psn;

    /* In an error state they are all just waiting to be flushed */
    if (roce_qp_can_send(qp) && oldest && oldest->num_psns) {
        started = count - !((RoceSend *)qp->sq.sends.tail->data)->num_psns;
        oldest_psn = window->oldest_psn;
        acknowledged = roce_psn_sub(oldest_psn, oldest->first_psn);
    }
    RXF_STREAM_U24(stream, count);
    RXF_STREAM_U24(stream, started);
    RXF_STREAM_U24(stream, acknowledged);
    RXF_STREAM_U24(stream, oldest_psn);
    if (stream->version >= 3) {
        RXF_STREAM_U24(stream, qp->sq.unreported);
    }
    if (stream->loading) {
        rxf_stream_check(stream, counts_fit(qp, count, started),
                         "a QP's count of requests is invalid");
    }
    sends(qp, count, stream);
    if (stream->loading && !stream->error) {
        window->oldest_psn = oldest_psn;
        roce_window_go_back(conn);
        rxf_stream_check(stream, restart_sends(conn, started, acknowledged),
                         "a QP's requests do not match its PSNs");
    }
}

static void selected_srq(RoceQp *target, RxfStream *stream)
{
    uint32_t number = rxf_stream_number(stream, 4, roce_object_handle(
                                        (RoceObject *)target->srq),
                                        ROCE_24_BITS);
    RxfError err;

    if (stream->loading && number) {
        rxf_stream_check(stream, roce_xrc_select(target, number, &err),
                         "an XRC target's SRQ is invalid");
    }
}

static void message(RoceConn *conn, RxfStream *stream)
{
    RoceRecvQueue *recv = &conn->qp.rq;

    if (conn->qp.xrcd) {
        selected_srq(&conn->qp, stream);
    }
    RXF_STREAM(stream, 1, conn->execute.op, ROCE_OP_WRITE);
    RXF_STREAM_U32(stream, conn->execute.received);
    RXF_STREAM_U64(stream, conn->execute.addr);
    RXF_STREAM_U32(stream, conn->execute.rkey);
    RXF_STREAM_U32(stream, conn->execute.length);
    if (RXF_STREAM_BOOL(stream, recv->present)) {
        RXF_STREAM_U64(stream, recv->wr_id);
        RXF_STREAM(stream, 1, recv->num_sge, ROCE_MAX_SGE);
        rxf_stream_bytes(stream, recv->sge,
                         recv->num_sge * sizeof(recv->sge[0]));
        recv->present = rxf_stream_check(stream, conn->qp.recv_cq ||
                                         conn->qp.srq,
                                         "a QP's receive has no queue");
    }
}

static void answers(RoceConn *conn, RxfStream *stream)
{
    RoceReply *reply = &conn->reply;

    RXF_STREAM_BOOL(stream, conn->ack.pending);
    RXF_STREAM(stream, 1, conn->ack.syndrome, UINT8_MAX);
    RXF_STREAM_U24(stream, conn->ack.psn);
    if (!RXF_STREAM(stream, 1, reply->op, ROCE_NUM_OPS - 1)) {
        return;
    }
    RXF_STREAM(stream, 1, reply->request, ROCE_OP_ATOMIC_WRITE);
    RXF_STREAM_U24(stream, reply->first_psn);
    RXF_STREAM(stream, 4, reply->sent, ROCE_MAX_MESSAGE);
    RXF_STREAM_BOOL(stream, reply->duplicate);
    RXF_STREAM_U64(stream, reply->addr);
    if (conn->qp.xrcd) {
        RXF_STREAM_U32(stream, reply->pd);
    } else {
        reply->pd = conn->qp.pd;
    }
    RXF_STREAM_U32(stream, reply->rkey);
    RXF_STREAM(stream, 4, reply->length, ROCE_MAX_MESSAGE);
    RXF_STREAM_U64(stream, reply->original);
    if (!rxf_stream_check(stream, reply->sent <= reply->length &&
                          (reply->op == ROCE_OP_READ_RESPONSE ||
                           (reply->op == ROCE_OP_ATOMIC_ACK &&
                            !reply->length)), "a QP's reply is invalid")) {
        *reply = (RoceReply) { 0 };
    }
}

static void replay(RoceConn *conn, RxfStream *stream)
{
    struct RoceReplay *kept = conn->execute.replay;
    uint32_t count = rxf_stream_number(stream, 1, kept ? kept->count : 0,
                                       ROCE_MAX_RD_ATOMIC);

    if (!count) {
        return;
    }
    if (stream->loading) {
        kept = conn->execute.replay = g_new0(struct RoceReplay, 1);
        kept->count = count;
    }
    RXF_STREAM(stream, 1, kept->next, ROCE_MAX_RD_ATOMIC - 1);
    for (uint32_t i = 0; i < count; i++) {
        RXF_STREAM_U24(stream, kept->psn[i]);
        RXF_STREAM_U64(stream, kept->original[i]);
    }
}

static void responder(RoceConn *conn, RxfStream *stream)
{
    RoceResponder *resp = &conn->responder;

    RXF_STREAM_U24(stream, resp->psn);
    RXF_STREAM_U24(stream, resp->msn);
    RXF_STREAM_BOOL(stream, resp->established);
    message(conn, stream);
    answers(conn, stream);
    if (stream->loading && (conn->reply.op || conn->ack.pending)) {
        rxf_stream_check(stream, roce_qp_is_reliable(&conn->qp) &&
                         conn->qp.state >= RXF_QPS_RTR,
                         "a QP's reply is invalid");
    }
    replay(conn, stream);
}

void rxf_state_conn(RoceConn *conn, RxfStream *stream)
{
    bool purged = conn->purge_interval;

    attributes(conn, stream);
    last_error(&conn->qp, stream);
    requester(conn, stream);
    responder(conn, stream);
    RXF_STREAM_BOOL(stream, purged);

    if (stream->loading) {
        conn->purge_interval = purged;
        /* The ring may say so, and then it has to be cleared in time */
        conn->qp.sq.busy = roce_qp_is_reliable(&conn->qp) && !conn->qp.xrcd &&
                           roce_qp_can_send(&conn->qp);
        roce_conn_wake(conn, &conn->response_task);
        roce_conn_wake(conn, &conn->purge_task);
    }
}
