/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The requester's other half: responses, timeouts and going back to resend
 */

#include "hw/rdma/roce/transport/completer.h"
#include "hw/rdma/roce/transport/odp.h"
#include "hw/rdma/roce/transport/peer.h"
#include "hw/rdma/roce/transport/probe.h"
#include "hw/rdma/roce/transport/window.h"

#define RNR_RETRY_FOREVER 7

static int64_t now(const RoceConn *conn)
{
    return roce_conn_host(conn)->now;
}

static void restart_timer(RoceConn *conn)
{
    uint8_t timeout = conn->qp.attr.timeout;

    conn->completer.timed_from = now(conn);
    conn->completer.serial++;
    roce_conn_set_timer(conn, timeout && roce_window_outstanding(conn) &&
                              roce_qp_can_send(&conn->qp)
                              ? now(conn) + roce_timeout_ns(timeout)
                              : RXF_NEVER);
}

static void heard_from_peer(RoceConn *conn)
{
    conn->completer.heard_at = now(conn);
    restart_timer(conn);
}

static void advance(RoceConn *conn, uint32_t psns)
{
    RoceCompleter *c = &conn->completer;

    c->retries = c->rnr_retries = 0;
    c->state = ROCE_REQ_RUNNING;
    roce_window_advance(conn, psns);
    heard_from_peer(conn);
}

void roce_completer_sent(RoceConn *conn, uint32_t psns, bool asks, bool arrives)
{
    bool was_idle = !roce_window_outstanding(conn);

    roce_window_sent(conn, psns, asks, arrives);
    if (!roce_qp_is_reliable(&conn->qp)) {
        roce_window_advance(conn, psns);
    } else if (was_idle || conn->timer.deadline == RXF_NEVER) {
        heard_from_peer(conn);
    }
}

/* Returns false if a request before @psn still lacks its own response */
static bool acknowledge_before(RoceConn *conn, uint32_t psn)
{
    RoceQp *qp = &conn->qp;

    while (conn->window.oldest_psn != psn) {
        if (!roce_qp_can_send(qp) ||
            roce_send_needs_response(roce_sq_oldest(qp))) {
            return false;
        }
        advance(conn, MIN(roce_psn_sub(psn, conn->window.oldest_psn),
                          roce_window_psns_left(conn)));
    }
    return roce_qp_can_send(qp);
}

/*
 * Something was lost. One loss shows in many packets, so act on the first.
 * With no retry left, the timer decides: an earlier one may yet get through.
 */
static void recover(RoceConn *conn)
{
    RoceCompleter *c = &conn->completer;

    if (!roce_qp_can_send(&conn->qp) || roce_requester_waits(conn)) {
        return;
    }
    if (c->state == ROCE_REQ_RUNNING && c->retries < conn->qp.attr.retry_cnt) {
        c->state = ROCE_REQ_RECOVERING;
        c->retries++;
        roce_window_go_back(conn);
    }
    heard_from_peer(conn);
}

/* 10 us, then 20, 30, 40, 60, 80 and so on; zero comes after 31 */
static int64_t rnr_delay(unsigned code)
{
    if (code == 1) {
        return 10 * RXF_US;
    }
    code = code ? code : 32;
    return (code & 1 ? 15 : 10) * RXF_US << code / 2;
}

static RoceWcStatus handle_rnr(RoceConn *conn, unsigned code, RxfError *err)
{
    RoceCompleter *c = &conn->completer;
    uint8_t limit = conn->qp.attr.rnr_retry;

    ROCE_OBSERVE(conn->qp.obj.verbs, refuse, &conn->qp);
    if (roce_requester_waits(conn)) {
        return RXF_WC_SUCCESS;
    }
    if (limit != RNR_RETRY_FOREVER && c->rnr_retries++ >= limit) {
        return rxf_reject(err, RXF_WC_RNR_RETRY_EXC_ERR, "the peer has posted "
                          "no receive or had a page fault, and rnr_retry is %u",
                          limit);
    }
    c->retries = 0;
    c->state = ROCE_REQ_RNR_WAIT;
    roce_conn_set_timer(conn, now(conn) + rnr_delay(code));
    return RXF_WC_SUCCESS;
}

static RoceWcStatus handle_nak(RoceConn *conn, uint8_t syndrome, RxfError *err)
{
    RoceWcStatus status =
        syndrome == ROCE_NAK_INVALID ? RXF_WC_REM_INV_REQ_ERR :
        syndrome == ROCE_NAK_ACCESS ? RXF_WC_REM_ACCESS_ERR :
        syndrome == ROCE_NAK_OPERATION ? RXF_WC_REM_OP_ERR :
        RXF_WC_BAD_RESP_ERR;

    if ((syndrome & ROCE_AETH_KIND) == ROCE_AETH_RNR) {
        return handle_rnr(conn, syndrome & ROCE_AETH_VALUE, err);
    }
    if (syndrome == ROCE_NAK_SEQUENCE) {
        recover(conn);
        return RXF_WC_SUCCESS;
    }
    return rxf_reject(err, status, "the peer's QP 0x%x answered with NAK 0x%x",
                      conn->qp.attr.dest_qpn, syndrome);
}

/* The response is dropped, as are those behind it. That costs no retry. */
static RoceWcStatus await_page(RoceConn *conn)
{
    conn->completer.state = ROCE_REQ_PAGE_WAIT;
    roce_conn_set_timer(conn, RXF_NEVER);
    return RXF_WC_SUCCESS;
}

void roce_completer_paged_in(RoceConn *conn)
{
    RoceCompleter *c = &conn->completer;

    /* A repeated response may have found the page, and an RNR NAK followed */
    if (roce_qp_can_send(&conn->qp) && roce_window_outstanding(conn) &&
        c->state != ROCE_REQ_RNR_WAIT) {
        c->state = ROCE_REQ_RECOVERING;
        roce_window_go_back(conn);
        heard_from_peer(conn);
    }
}

/*
 * A retry restarts a response from FIRST while the old one may still arrive,
 * so the PSN and the length say where a packet belongs, not its opcode.
 */
static RoceWcStatus handle_response(RoceConn *conn, const RocePacket *pkt,
                                    RxfError *err)
{
    RoceQp *qp = &conn->qp;
    RoceSend *send = roce_sq_oldest(qp);
    uint32_t mtu = roce_conn_mtu(conn);
    uint32_t offset = roce_psn_sub(pkt->psn, send->first_psn) * mtu;
    uint32_t len = send->kind->op == ROCE_OP_READ
                   ? MIN(send->length - offset, mtu) : 0;
    uint64_t original = htole64(pkt->original);
    const void *data = pkt->payload;
    RoceVerdict verdict;

    if (pkt->op != send->kind->response || pkt->payload_len != len) {
        return rxf_reject(err, RXF_WC_BAD_RESP_ERR, "the answer is a %s of %u "
                          "bytes", roce_op_name(pkt->op), pkt->payload_len);
    }
    if (send->kind->op == ROCE_OP_FLUSH && qp->type == RXF_QPT_RC) {
        roce_peer_flushed(conn->transport->peers, qp->attr.av.dgid,
                          send->soft_icrc);
    } else if (pkt->op == ROCE_OP_ATOMIC_ACK) {
        data = &original;
        len = sizeof(original);
    }
    verdict = roce_odp_response(conn, send, offset, len, err);
    if (verdict == ROCE_PAGE_FAULT) {
        return await_page(conn);
    }
    if (verdict != ROCE_DONE ||
        !roce_sgl_write(qp, &send->sgl, offset, data, len,
                        roce_window_psns_left(conn) == 1, err)) {
        return RXF_WC_LOC_PROT_ERR;
    }
    advance(conn, 1);
    return RXF_WC_SUCCESS;
}

void roce_completer_receive(RoceConn *conn, const RocePacket *pkt)
{
    bool is_nak = (pkt->syndrome & ROCE_AETH_KIND) != ROCE_AETH_ACK;
    bool is_ack = pkt->op == ROCE_OP_ACK && !is_nak;
    RoceWcStatus status = RXF_WC_SUCCESS;
    RxfError err;

    if (is_nak) {
        roce_conn_count(conn, roce_nak_counter(pkt->syndrome,
                                               RXF_CNT_RX_NAK_RNR));
    }
    /* A duplicate, or an answer to something that was never sent */
    if (!roce_qp_can_send(&conn->qp) ||
        roce_psn_sub(pkt->psn, conn->window.oldest_psn) >=
        roce_window_outstanding(conn)) {
        roce_conn_count(conn, RXF_CNT_DUPLICATE_RESPONSES);
        /* A slow peer is working through our retries, so patience goes on */
        conn->completer.heard_at = now(conn);
        return;
    }
    /* Any response acknowledges all that came before it */
    if (!acknowledge_before(conn, roce_psn_add(pkt->psn, is_ack))) {
        recover(conn);
    } else if (is_nak) {
        status = handle_nak(conn, pkt->syndrome, &err);
    } else if (!is_ack) {
        status = handle_response(conn, pkt, &err);
    }
    if (status != RXF_WC_SUCCESS) {
        roce_window_fail(conn, status, err.text);
    }
}

static void time_out(RoceConn *conn)
{
    RoceCompleter *c = &conn->completer;
    RxfError err;

    roce_conn_count(conn, RXF_CNT_TIMEOUTS);
    if (c->retries >= conn->qp.attr.retry_cnt) {
        rxf_fail(&err, "no answer from the peer's QP 0x%x in %" PRId64 " ms "
                 "and %u retries", conn->qp.attr.dest_qpn,
                 (now(conn) - c->heard_at) / RXF_MS, c->retries);
        roce_window_fail(conn, RXF_WC_RETRY_EXC_ERR, err.text);
        return;
    }
    c->retries++;
    c->state = ROCE_REQ_RUNNING;
    roce_window_go_back(conn);
    restart_timer(conn);
}

void roce_completer_probed(RoceConn *conn, uint32_t serial,
                           RoceProbeKind answer)
{
    RoceCompleter *c = &conn->completer;

    if (serial != c->serial || !roce_qp_can_send(&conn->qp) ||
        !conn->window.due || !conn->qp.attr.timeout ||
        roce_requester_waits(conn)) {
        return;
    }
    if (answer == ROCE_PROBE_SILENT) {
        time_out(conn);
    } else if (answer == ROCE_PROBE_BUSY) {
        c->heard_at = now(conn);
    }
}

/* A lane loses nothing unseen, but Soft-RoCE may drop a FLUSH */
static bool retry_would_only_add_load(RoceConn *conn)
{
    return conn->window.due && !conn->window.lost &&
           roce_port_lane(&conn->transport->port, conn->qp.attr.av.dmac) &&
           roce_sq_oldest(&conn->qp)->kind->op != ROCE_OP_FLUSH;
}

/*
 * A QP sends exactly as often as its attributes say. But unless it is known
 * that the peer had its chance, the retries are spread out: it gives up no
 * sooner than patience_ns, tries last at half of that, and so on backwards.
 * On a lossless link, no retry comes before that half.
 */
static int64_t end_of_patience(RoceConn *conn)
{
    const RoceCompleter *c = &conn->completer;
    int left = MAX(conn->qp.attr.retry_cnt - c->retries, 0);

    if (retry_would_only_add_load(conn)) {
        left = MIN(left, 1);
    }
    return c->heard_at + (conn->transport->port.patience_ns >> left);
}

void roce_completer_expire(RoceConn *conn)
{
    const RoceWindow *window = &conn->window;
    RoceCompleter *c = &conn->completer;
    int64_t end = end_of_patience(conn);

    if (c->state == ROCE_REQ_RNR_WAIT) {
        c->state = ROCE_REQ_RUNNING;
        roce_window_go_back(conn);
    } else if (!window->due && roce_odp_send_waits(conn)) {
        /* The packet that will ask for an answer waits for its page */
        heard_from_peer(conn);
    } else if (window->psn == window->oldest_psn ||
               (conn->request_task.queue && !window->due && !window->lost)) {
        /* It waits for the wire, and has yet to ask for an answer */
        restart_timer(conn);
    } else if (now(conn) >= end || (window->lost && !window->due)) {
        time_out(conn);
    } else {
        /* It looks again after twice as long */
        roce_conn_set_timer(conn, MIN(2 * now(conn) - c->timed_from, end));
        if (window->due) {
            roce_completer_probed(conn, c->serial,
                                  roce_probe_peer(conn, c->serial));
        }
    }
}

/* The serial goes on, so that no late answer is taken for a new try's */
void roce_completer_stop(RoceConn *conn)
{
    conn->completer = (RoceCompleter) { .serial = conn->completer.serial + 1 };
    roce_conn_set_timer(conn, RXF_NEVER);
}
