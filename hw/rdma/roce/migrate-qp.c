/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Saving and loading a QP's transport state
 *
 * Frames on their way are lost when a VM moves, so the state is saved as it
 * would be after such a loss: the requester goes back to its oldest PSN with
 * all its retries, and the responder forgets what it has not executed. A
 * reply that waits for a sync is saved as ready: loading syncs everything.
 */

#include "migrate.h"

#define MAX_ERROR_LEN 512

static void attributes(RoceQp *qp, RoceStream *stream)
{
    struct rxf_command cmd;

    roce_qp_query(&qp->obj, &cmd);
    roce_stream_bytes(stream, &cmd.qp_attr, sizeof(cmd.qp_attr));
    if (stream->loading) {
        roce_stream_check(stream, roce_qp_restore(qp, &cmd.qp_attr),
                          "a QP's attributes are invalid");
    }
}

static void last_error(RoceQp *qp, RoceStream *stream)
{
    char text[MAX_ERROR_LEN + 1] = "";
    size_t len;

    g_strlcpy(text, qp->last_error ?: "", sizeof(text));
    len = roce_stream_number(stream, strlen(text), MAX_ERROR_LEN);
    roce_stream_bytes(stream, text, len);
    if (stream->loading && len &&
        roce_stream_check(stream, g_utf8_validate_len(text, len, NULL),
                          "a QP's last error is not text")) {
        qp->last_error = g_strdup(text);
    }
}

/* Gives the first @started requests their PSNs again, if those fit */
static bool restart_sends(RoceQp *qp, uint32_t started, uint32_t acknowledged)
{
    RoceRequester *req = &qp->req;
    uint64_t sent = acknowledged + roce_outstanding(req);
    uint32_t first = roce_psn_sub(req->oldest_psn, acknowledged);
    uint64_t begin = 0, end = 0;
    RoceSend *send = NULL;

    for (GList *link = req->sends.head; started--; link = link->next) {
        send = link->data;
        if (roce_send_decode(qp, send) != RXF_WC_SUCCESS || !send->kind->op) {
            return false;
        }
        send->first_psn = roce_psn_add(first, end);
        send->num_psns = roce_send_num_psns(qp, send);
        req->awaiting += roce_send_needs_response(send);
        begin = end;
        end += send->num_psns;
    }
    if (!send) {
        return !sent;
    }
    return acknowledged < roce_send_oldest(qp)->num_psns && sent <= end &&
           (roce_send_needs_response(send) ? sent == end : sent >= begin) &&
           (qp->type == RXF_QPT_RC ||
            (qp->type == RXF_QPT_UC && sent == acknowledged));
}

static void sends(RoceQp *qp, uint32_t count, RoceStream *stream)
{
    size_t size = roce_ring_slot_size(&qp->sq);
    uint8_t slot[1 << RXF_MAX_LOG_SLOT_SIZE];

    if (!stream->loading) {
        for (GList *link = qp->req.sends.head; link; link = link->next) {
            roce_stream_bytes(stream, &((RoceSend *)link->data)->wqe, size);
        }
        return;
    }
    while (count-- && !stream->error) {
        roce_stream_bytes(stream, slot, size);
        roce_send_add(qp, slot);
    }
}

static bool counts_fit(const RoceQp *qp, uint32_t count, uint32_t started)
{
    if (count + qp->req.unreported >
        (qp->state < RXF_QPS_RTS ? 0 : roce_ring_mask(&qp->sq))) {
        return false;
    }
    return roce_qp_can_send(qp) ? started <= count && count - started <= 1
                                : !started;
}

static void requester(RoceQp *qp, RoceStream *stream)
{
    RoceRequester *req = &qp->req;
    RoceSend *oldest = roce_send_oldest(qp);
    uint32_t count = req->sends.length;
    uint32_t started = 0, acknowledged = 0, oldest_psn = req->end_psn;

    /* In an error state they are all just waiting to be flushed */
    if (roce_qp_can_send(qp) && oldest && oldest->num_psns) {
        started = count - !((RoceSend *)req->sends.tail->data)->num_psns;
        oldest_psn = req->oldest_psn;
        acknowledged = roce_psn_sub(oldest_psn, oldest->first_psn);
    }
    ROCE_STREAM(stream, count, ROCE_24_BITS);
    ROCE_STREAM(stream, started, ROCE_24_BITS);
    ROCE_STREAM(stream, acknowledged, ROCE_24_BITS);
    ROCE_STREAM(stream, oldest_psn, ROCE_24_BITS);
    if (stream->version >= 2) {
        ROCE_STREAM(stream, req->unreported, ROCE_24_BITS);
    }
    if (stream->loading) {
        roce_stream_check(stream, counts_fit(qp, count, started),
                          "a QP's count of requests is invalid");
    }
    sends(qp, count, stream);
    if (stream->loading && !stream->error) {
        req->psn = req->oldest_psn = oldest_psn;
        req->cursor = req->sends.head;
        roce_stream_check(stream, restart_sends(qp, started, acknowledged),
                          "a QP's requests do not match its PSNs");
    }
}

static void message(RoceResponder *resp, RoceStream *stream)
{
    RoceRecv *recv = &resp->recv;

    ROCE_STREAM(stream, resp->message.op, ROCE_OP_WRITE);
    ROCE_STREAM(stream, resp->message.received, UINT32_MAX);
    ROCE_STREAM(stream, resp->message.addr, UINT64_MAX);
    ROCE_STREAM(stream, resp->message.rkey, UINT32_MAX);
    ROCE_STREAM(stream, resp->message.length, UINT32_MAX);
    if (ROCE_STREAM(stream, recv->present, true)) {
        ROCE_STREAM(stream, recv->wr_id, UINT64_MAX);
        ROCE_STREAM(stream, recv->num_sge, ROCE_MAX_SGE);
        roce_stream_bytes(stream, recv->sge,
                          recv->num_sge * sizeof(recv->sge[0]));
    }
}

static void answers(RoceResponder *resp, RoceStream *stream)
{
    RoceReply *reply = &resp->reply;

    ROCE_STREAM(stream, resp->ack.pending, true);
    ROCE_STREAM(stream, resp->ack.syndrome, UINT8_MAX);
    ROCE_STREAM(stream, resp->ack.psn, ROCE_24_BITS);
    if (!ROCE_STREAM(stream, reply->op, ROCE_NUM_OPS - 1)) {
        return;
    }
    ROCE_STREAM(stream, reply->request, ROCE_OP_ATOMIC_WRITE);
    ROCE_STREAM(stream, reply->first_psn, ROCE_24_BITS);
    ROCE_STREAM(stream, reply->sent, ROCE_MAX_MESSAGE);
    ROCE_STREAM(stream, reply->duplicate, true);
    ROCE_STREAM(stream, reply->addr, UINT64_MAX);
    ROCE_STREAM(stream, reply->rkey, UINT32_MAX);
    ROCE_STREAM(stream, reply->length, ROCE_MAX_MESSAGE);
    ROCE_STREAM(stream, reply->original, UINT64_MAX);
    if (!roce_stream_check(stream, reply->sent <= reply->length &&
                           (reply->op == ROCE_OP_READ_RESPONSE ||
                            (reply->op == ROCE_OP_ATOMIC_ACK &&
                             !reply->length)), "a QP's reply is invalid")) {
        *reply = (RoceReply) { 0 };
    }
}

static void replay(RoceResponder *resp, RoceStream *stream)
{
    uint32_t count = roce_stream_number(stream,
                                        resp->replay ? resp->replay->count : 0,
                                        ROCE_MAX_RD_ATOMIC);

    if (!count) {
        return;
    }
    if (stream->loading) {
        resp->replay = g_new0(RoceReplay, 1);
        resp->replay->count = count;
    }
    ROCE_STREAM(stream, resp->replay->next, ROCE_MAX_RD_ATOMIC - 1);
    for (uint32_t i = 0; i < count; i++) {
        ROCE_STREAM(stream, resp->replay->psn[i], ROCE_24_BITS);
        ROCE_STREAM(stream, resp->replay->original[i], UINT64_MAX);
    }
}

static void responder(RoceQp *qp, RoceStream *stream)
{
    RoceResponder *resp = &qp->resp;

    ROCE_STREAM(stream, resp->psn, ROCE_24_BITS);
    ROCE_STREAM(stream, resp->msn, ROCE_24_BITS);
    ROCE_STREAM(stream, resp->established, true);
    message(resp, stream);
    answers(resp, stream);
    if (stream->loading && (resp->reply.op || resp->ack.pending)) {
        roce_stream_check(stream, qp->type == RXF_QPT_RC &&
                          qp->state >= RXF_QPS_RTR, "a QP's reply is invalid");
    }
    replay(resp, stream);
}

void roce_migrate_transport(RoceQp *qp, RoceStream *stream)
{
    bool purged;

    attributes(qp, stream);
    last_error(qp, stream);
    requester(qp, stream);
    responder(qp, stream);
    purged = roce_stream_number(stream, !!qp->purge_interval, true);

    if (stream->loading) {
        qp->purge_interval = purged;
        /* The ring may say so, and then it has to be cleared in time */
        qp->req.busy = qp->type == RXF_QPT_RC && roce_qp_can_send(qp);
        roce_task_wake(&qp->req.task);
        roce_task_wake(&qp->resp.task);
        roce_task_wake(&qp->purge);
    }
}
