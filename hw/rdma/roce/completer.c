/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The requester's other half: responses, timeouts and going back to resend
 */

#include "qp.h"

#define RNR_RETRY_FOREVER 7

static void restart_timer(RoceQp *qp)
{
    int64_t now = qp->obj.dev->now;

    qp->req.timed_from = now;
    qp->req.serial++;
    roce_timer_set(qp, qp->attr.timeout && roce_outstanding(&qp->req)
                       ? now + roce_timeout_ns(qp->attr.timeout) : ROCE_NEVER);
}

static void heard_from_peer(RoceQp *qp)
{
    qp->req.heard_at = qp->obj.dev->now;
    restart_timer(qp);
}

static void go_back(RoceQp *qp)
{
    qp->req.psn = qp->req.oldest_psn;
    qp->req.cursor = qp->req.sends.head;
    qp->req.due = qp->req.lost = 0;
    roce_task_wake(&qp->req.task);
}

static uint32_t psns_left(RoceQp *qp, const RoceSend *send)
{
    return send->num_psns - roce_psn_sub(qp->req.oldest_psn, send->first_psn);
}

/* @psns more of the oldest request have reached the peer */
static void advance(RoceQp *qp, uint32_t psns)
{
    RoceRequester *req = &qp->req;
    bool finished = psns == psns_left(qp, roce_send_oldest(qp));
    bool overtakes = roce_psn_sub(req->psn, req->oldest_psn) < psns;

    req->oldest_psn = roce_psn_add(req->oldest_psn, psns);
    req->due -= MIN(req->due, psns);
    req->lost -= MIN(req->lost, psns);
    req->retries = req->rnr_retries = 0;
    req->recovering = req->rnr_wait = false;
    heard_from_peer(qp);
    if (finished) {
        roce_send_complete(qp, RXF_WC_SUCCESS);
        roce_requester_check_drained(qp);
    }
    if (overtakes) {
        go_back(qp);
    }
    roce_task_wake(&req->task);
}

void roce_completer_sent(RoceQp *qp, uint32_t psns, bool asks, bool arrives)
{
    RoceRequester *req = &qp->req;
    bool was_idle = !roce_outstanding(req);
    bool is_new = req->psn == req->end_psn;

    req->psn = roce_psn_add(req->psn, psns);
    if (!arrives) {
        req->lost = roce_psn_sub(req->psn, req->oldest_psn);
    } else if (asks) {
        req->due = roce_psn_sub(req->psn, req->oldest_psn);
    }
    if (is_new) {
        req->end_psn = req->psn;
    } else {
        qp->obj.dev->counters[RXF_CNT_RETRANSMISSIONS]++;
    }
    if (qp->type != RXF_QPT_RC) {
        advance(qp, psns);
    } else if (was_idle || (qp->deadline == ROCE_NEVER && !is_new)) {
        heard_from_peer(qp);
    }
}

/* Returns false if a request before @psn still lacks its own response */
static bool acknowledge_before(RoceQp *qp, uint32_t psn)
{
    while (qp->req.oldest_psn != psn) {
        RoceSend *send = roce_send_oldest(qp);

        if (!roce_qp_can_send(qp) || roce_send_needs_response(send)) {
            return false;
        }
        advance(qp, MIN(roce_psn_sub(psn, qp->req.oldest_psn),
                        psns_left(qp, send)));
    }
    return roce_qp_can_send(qp);
}

/*
 * Something was lost. One loss shows in many packets, so act on the first.
 * With no retry left, the timer decides: an earlier one may yet get through.
 */
static void recover(RoceQp *qp)
{
    RoceRequester *req = &qp->req;

    if (!roce_qp_can_send(qp) || req->rnr_wait) {
        return;
    }
    if (!req->recovering && req->retries < qp->attr.retry_cnt) {
        req->recovering = true;
        req->retries++;
        go_back(qp);
    }
    heard_from_peer(qp);
}

/* 10 us, then 20, 30, 40, 60, 80 and so on; zero comes after 31 */
static int64_t rnr_delay(unsigned code)
{
    if (code == 1) {
        return 10 * ROCE_US;
    }
    code = code ? code : 32;
    return (code & 1 ? 15 : 10) * ROCE_US << code / 2;
}

static void handle_rnr(RoceQp *qp, unsigned timer_code)
{
    RoceRequester *req = &qp->req;

    if (req->rnr_wait) {
        return;
    }
    if (qp->attr.rnr_retry != RNR_RETRY_FOREVER &&
        req->rnr_retries++ >= qp->attr.rnr_retry) {
        roce_refuse(qp->obj.dev, "the peer has posted no receive, and "
                    "rnr_retry is %u", qp->attr.rnr_retry);
        roce_send_fail(qp, RXF_WC_RNR_RETRY_EXC_ERR);
        return;
    }
    req->retries = 0;
    req->recovering = false;
    req->rnr_wait = true;
    req->serial++;
    roce_timer_set(qp, qp->obj.dev->now + rnr_delay(timer_code));
}

static void handle_nak(RoceQp *qp, uint8_t syndrome)
{
    RoceWcStatus status;

    switch (syndrome) {
    case ROCE_AETH_RNR ... ROCE_AETH_RNR | ROCE_AETH_VALUE:
        handle_rnr(qp, syndrome & ROCE_AETH_VALUE);
        return;
    case ROCE_NAK_SEQUENCE:
        recover(qp);
        return;
    case ROCE_NAK_INVALID:
        status = RXF_WC_REM_INV_REQ_ERR;
        break;
    case ROCE_NAK_ACCESS:
        status = RXF_WC_REM_ACCESS_ERR;
        break;
    case ROCE_NAK_OPERATION:
        status = RXF_WC_REM_OP_ERR;
        break;
    default:
        status = RXF_WC_BAD_RESP_ERR;
        break;
    }
    roce_refuse(qp->obj.dev, "the peer's QP 0x%x answered with NAK 0x%x",
                qp->attr.dest_qpn, syndrome);
    roce_send_fail(qp, status);
}

/*
 * A retry restarts a response from FIRST while the old one may still arrive,
 * so the PSN and the length say where a packet belongs, not its opcode.
 */
static void handle_response(RoceQp *qp, const RocePacket *pkt)
{
    RoceSend *send = roce_send_oldest(qp);
    uint32_t offset = roce_psn_sub(pkt->psn, send->first_psn) * roce_qp_mtu(qp);
    uint32_t expected = send->kind->op == ROCE_OP_READ
                        ? MIN(send->length - offset, roce_qp_mtu(qp)) : 0;
    uint64_t original = htole64(pkt->original);
    bool placed;

    if (pkt->op != send->kind->response || pkt->payload_len != expected) {
        roce_refuse(qp->obj.dev, "the answer is a %s of %u bytes",
                    roce_op_name(pkt->op), pkt->payload_len);
        roce_send_fail(qp, RXF_WC_BAD_RESP_ERR);
        return;
    }
    if (send->kind->op == ROCE_OP_FLUSH) {
        roce_peer_flushed(qp->obj.dev, qp->attr.av.dgid, send->soft_icrc);
    }
    if (pkt->op == ROCE_OP_ATOMIC_ACK) {
        placed = roce_sgl_write(qp, &send->sgl, 0, &original, sizeof(original),
                                true);
    } else {
        placed = roce_sgl_write(qp, &send->sgl, offset, pkt->payload, expected,
                                psns_left(qp, send) == 1);
    }
    if (placed) {
        advance(qp, 1);
    } else {
        roce_send_fail(qp, RXF_WC_LOC_PROT_ERR);
    }
}

void roce_completer_receive(RoceQp *qp, const RocePacket *pkt)
{
    bool is_nak = (pkt->syndrome & ROCE_AETH_KIND) != ROCE_AETH_ACK;
    bool is_ack = pkt->op == ROCE_OP_ACK && !is_nak;

    if (is_nak) {
        qp->obj.dev->counters[roce_nak_counter(pkt->syndrome,
                                               RXF_CNT_RX_NAK_RNR)]++;
    }
    /* A duplicate, or an answer to something that was never sent */
    if (!roce_qp_can_send(qp) ||
        roce_psn_sub(pkt->psn, qp->req.oldest_psn) >=
        roce_outstanding(&qp->req)) {
        qp->obj.dev->counters[RXF_CNT_DUPLICATE_RESPONSES]++;
        return;
    }
    /* Any response acknowledges all that came before it */
    if (!acknowledge_before(qp, roce_psn_add(pkt->psn, is_ack))) {
        recover(qp);
    } else if (is_nak) {
        handle_nak(qp, pkt->syndrome);
    } else if (!is_ack) {
        handle_response(qp, pkt);
    }
}

static void time_out(RoceQp *qp)
{
    RoceRequester *req = &qp->req;
    RoceDevice *dev = qp->obj.dev;

    dev->counters[RXF_CNT_TIMEOUTS]++;
    if (req->retries >= qp->attr.retry_cnt) {
        roce_refuse(dev, "no answer from the peer's QP 0x%x in %" PRId64 " ms "
                    "and %u retries", qp->attr.dest_qpn,
                    (int64_t)((dev->now - req->heard_at) / ROCE_MS),
                    req->retries);
        roce_send_fail(qp, RXF_WC_RETRY_EXC_ERR);
        return;
    }
    req->retries++;
    req->recovering = false;
    go_back(qp);
    restart_timer(qp);
}

void roce_completer_probed(RoceQp *qp, uint32_t serial, RoceProbeKind answer)
{
    RoceRequester *req = &qp->req;

    if (serial != req->serial || !roce_qp_can_send(qp) || !req->due ||
        !qp->attr.timeout || req->rnr_wait) {
        return;
    }
    if (answer == ROCE_PROBE_SILENT) {
        time_out(qp);
    } else if (answer == ROCE_PROBE_BUSY) {
        req->heard_at = qp->obj.dev->now;
    }
}

/*
 * A QP sends exactly as often as its attributes say. But unless it is known
 * that the peer had its chance, the retries are spread out: it gives up no
 * sooner than patience_ns, tries last at half of that, and so on backwards.
 */
static int64_t end_of_patience(const RoceQp *qp)
{
    int left = MAX(qp->attr.retry_cnt - qp->req.retries, 0);

    return qp->req.heard_at + (qp->obj.dev->config.patience_ns >> left);
}

void roce_completer_expire(RoceQp *qp)
{
    RoceRequester *req = &qp->req;
    int64_t now = qp->obj.dev->now;

    if (req->rnr_wait) {
        req->rnr_wait = false;
        go_back(qp);
    } else if (req->psn == req->oldest_psn) {
        /* The last retry is still waiting for the wire, so it has not failed */
        restart_timer(qp);
    } else if (now >= end_of_patience(qp) || (req->lost && !req->due)) {
        time_out(qp);
    } else {
        /* It looks again after twice as long */
        roce_timer_set(qp, MIN(2 * now - req->timed_from, end_of_patience(qp)));
        if (req->due) {
            roce_completer_probed(qp, req->serial,
                                  roce_probe_peer(qp, req->serial));
        }
    }
}
