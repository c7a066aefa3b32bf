/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The requester: turns send requests into packets
 *
 * A request that cannot go on is tried again when it is the oldest, and fails
 * only then. So those before it finish normally, and none behind it starts.
 */

#include "qp.h"

/* Unacknowledged PSNs. A multiple of ROCE_TURN, so some ask for an ACK. */
#define WINDOW (8 * ROCE_TURN)
/* With this many, new requests can wait for an ACK and then go out together */
#define BUSY_PSNS 16

static bool is_oldest(RoceQp *qp, const RoceSend *send)
{
    return send == roce_send_oldest(qp);
}

static RoceStep fail_in_turn(RoceQp *qp, RoceSend *send, RoceWcStatus status)
{
    if (is_oldest(qp, send)) {
        roce_send_fail(qp, status);
    }
    return ROCE_STEP_IDLE;
}

/*
 * Waits for all before it: they may yet fail, or need the key for a
 * retransmission.
 */
static RoceStep execute_locally(RoceQp *qp, RoceSend *send)
{
    const struct rxf_send_wqe *wqe = &send->wqe;
    bool ok;

    if (!is_oldest(qp, send)) {
        return ROCE_STEP_IDLE;
    }
    switch (le32toh(wqe->opcode)) {
    case RXF_WR_BIND_MW:
        ok = roce_key_bind(qp, wqe);
        break;
    case RXF_WR_FAST_REG:
        ok = roce_key_fast_register(qp, wqe);
        break;
    default:
        ok = roce_key_invalidate(qp, le32toh(wqe->invalidate_key), false);
        break;
    }
    if (!ok) {
        /* The status stands for any memory management error */
        return fail_in_turn(qp, send, RXF_WC_MW_BIND_ERR);
    }
    roce_send_complete(qp, RXF_WC_SUCCESS);
    return ROCE_STEP_YIELD;
}

static bool must_wait(RoceQp *qp, const RoceSend *send)
{
    const RoceRequester *req = &qp->req;

    if (le32toh(send->wqe.flags) & RXF_SEND_FENCE && req->awaiting) {
        return true;
    }
    /* Like hardware, which takes a logarithm, allow one when told zero */
    if (roce_send_needs_response(send) &&
        req->awaiting >= MAX(qp->attr.max_rd_atomic, 1)) {
        return true;
    }
    /* A responder can tell duplicates apart in half of the PSN space */
    return send->kind->op == ROCE_OP_READ &&
           roce_psn_sub(req->psn, req->oldest_psn) +
           roce_send_num_psns(qp, send) > ROCE_PSN_HALF;
}

/* Nothing of a request is sent unless all of its local memory is usable */
static RoceWcStatus start(RoceQp *qp, RoceSend *send)
{
    bool responds = roce_send_needs_response(send);

    if (roce_qp_transport(qp) == ROCE_UD && send->length > roce_qp_mtu(qp)) {
        roce_refuse(qp->obj.dev, "%u bytes are more than the port's MTU of %u",
                    send->length, roce_qp_mtu(qp));
        return RXF_WC_LOC_LEN_ERR;
    }
    if (!roce_sgl_check(qp, &send->sgl,
                        responds ? RXF_ACCESS_LOCAL_WRITE : 0)) {
        return RXF_WC_LOC_PROT_ERR;
    }
    send->first_psn = qp->req.psn;
    send->num_psns = roce_send_num_psns(qp, send);
    qp->req.awaiting += responds;
    return RXF_WC_SUCCESS;
}

static void describe_target(const RoceSend *send, uint32_t offset,
                            RocePacket *pkt)
{
    const struct rxf_send_wqe *wqe = &send->wqe;

    pkt->addr = le64toh(wqe->rdma.addr) + offset;
    switch (pkt->op) {
    case ROCE_OP_COMPARE_SWAP:
        pkt->rkey = le32toh(wqe->atomic.rkey);
        pkt->compare = le64toh(wqe->atomic.compare_add);
        pkt->swap_add = le64toh(wqe->atomic.swap);
        break;
    case ROCE_OP_FETCH_ADD:
        pkt->rkey = le32toh(wqe->atomic.rkey);
        pkt->swap_add = le64toh(wqe->atomic.compare_add);
        break;
    case ROCE_OP_FLUSH:
        pkt->rkey = le32toh(wqe->flush.rkey);
        pkt->length = le32toh(wqe->length);
        pkt->placement = wqe->flush.placement;
        pkt->level = wqe->flush.level;
        break;
    default:
        pkt->rkey = le32toh(wqe->rdma.rkey);
        pkt->length = send->length - offset;
        break;
    }
}

static void describe_last(const RoceSend *send, RocePacket *pkt)
{
    const struct rxf_send_wqe *wqe = &send->wqe;

    pkt->flags |= ROCE_LAST | send->kind->last_flags;
    pkt->imm = pkt->flags & ROCE_IMM ? be32toh(wqe->imm)
                                     : le32toh(wqe->invalidate_key);
    pkt->solicited = le32toh(wqe->flags) & RXF_SEND_SOLICITED &&
                     (pkt->op == ROCE_OP_SEND || pkt->flags & ROCE_IMM);
}

static bool load_payload(RoceQp *qp, const RoceSend *send, uint32_t offset,
                         uint32_t len)
{
    uint8_t *payload = qp->obj.dev->tx.payload;

    if (send->is_inline) {
        memcpy(payload, send->data + offset, len);
        return true;
    }
    return roce_sgl_read(qp, &send->sgl, offset, payload, len);
}

static bool wants_soft_icrc(RoceQp *qp, RoceSend *send)
{
    send->soft_icrc = send->kind->op == ROCE_OP_FLUSH &&
                      !qp->req.peer_is_standard &&
                      roce_peer_wants_soft_icrc(qp->obj.dev, qp->attr.av.dgid,
                                                qp->req.retries);
    return send->soft_icrc;
}

/* Builds the packet at req.psn. A READ that is retried asks for the rest. */
static RoceStep send_packet(RoceQp *qp, RoceSend *send)
{
    RoceRequester *req = &qp->req;
    const struct rxf_av *av = &qp->attr.av;
    uint32_t index = roce_psn_sub(req->psn, send->first_psn);
    uint32_t offset = index * roce_qp_mtu(qp);
    bool responds = roce_send_needs_response(send);
    bool is_read = send->kind->op == ROCE_OP_READ;
    uint32_t psns = is_read ? send->num_psns - index : 1;
    bool last = index + psns == send->num_psns;
    bool ends_turn = last || req->psn % ROCE_TURN == ROCE_TURN - 1;
    RocePacket pkt = {
        .transport = roce_qp_transport(qp),
        .op = send->kind->op,
        .flags = !index || is_read ? ROCE_FIRST : 0,
        .ack_request = ends_turn && qp->type == RXF_QPT_RC,
        .dest_qpn = qp->attr.dest_qpn,
        .psn = req->psn,
        .soft_icrc = wants_soft_icrc(qp, send),
    };

    if (pkt.transport == ROCE_UD) {
        av = roce_datagram_address(qp, send, &pkt);
        if (!av) {
            return fail_in_turn(qp, send, RXF_WC_LOC_QP_OP_ERR);
        }
    }
    if (!responds || send->is_inline) {
        pkt.payload_len = MIN(send->length - offset, roce_qp_mtu(qp));
        if (!load_payload(qp, send, offset, pkt.payload_len)) {
            return fail_in_turn(qp, send, RXF_WC_LOC_PROT_ERR);
        }
    }
    describe_target(send, offset, &pkt);
    if (last) {
        describe_last(send, &pkt);
        req->cursor = send->link.next;
    }
    roce_completer_sent(qp, psns, pkt.ack_request,
                        roce_port_build(qp, av, &pkt));
    /* In loopback too, what is behind a READ must get to overtake it */
    return ends_turn && !responds ? ROCE_STEP_YIELD : ROCE_STEP_MORE;
}

static RoceStep begin(RoceQp *qp, RoceSend *send)
{
    RoceWcStatus status;

    if (qp->state == RXF_QPS_SQD) {
        return ROCE_STEP_IDLE;
    }
    status = roce_send_decode(qp, send);
    if (status != RXF_WC_SUCCESS) {
        return fail_in_turn(qp, send, status);
    }
    if (send->kind->op == ROCE_OP_RESERVED) {
        return execute_locally(qp, send);
    }
    if (must_wait(qp, send)) {
        return ROCE_STEP_IDLE;
    }
    status = start(qp, send);
    return status == RXF_WC_SUCCESS ? send_packet(qp, send)
                                    : fail_in_turn(qp, send, status);
}

static RoceStep send_next(RoceQp *qp)
{
    RoceRequester *req = &qp->req;
    RoceSend *send;

    if (!roce_qp_can_send(qp) || req->rnr_wait ||
        roce_psn_sub(req->psn, req->oldest_psn) >= WINDOW) {
        return ROCE_STEP_IDLE;
    }
    send = req->cursor ? req->cursor->data : roce_send_fetch(qp);
    if (!send) {
        return ROCE_STEP_IDLE;
    }
    req->cursor = &send->link;
    return send->num_psns ? send_packet(qp, send) : begin(qp, send);
}

/* Returns whether that was news to the guest */
bool roce_requester_set_busy(RoceQp *qp, bool busy)
{
    if (busy == qp->req.busy ||
        !roce_ring_set_busy(qp->obj.dev, &qp->sq, busy)) {
        return false;
    }
    qp->req.busy = busy;
    return true;
}

/* One that is lost is made up for only by a QP that retries */
static bool answer_is_due(const RoceQp *qp)
{
    return roce_qp_can_send(qp) && roce_outstanding(&qp->req) >= BUSY_PSNS &&
           qp->attr.timeout && qp->attr.retry_cnt;
}

/*
 * Every ACK brings us back to the ring, so a busy QP needs no doorbell. That
 * lets the guest post without the host's lock, while we hold it to send.
 */
RoceStep roce_requester_step(RoceQp *qp)
{
    RoceStep result = send_next(qp);

    if (answer_is_due(qp)) {
        roce_requester_set_busy(qp, true);
    } else if (result == ROCE_STEP_IDLE && roce_requester_set_busy(qp, false)) {
        /* The guest may have posted just before it could know */
        return ROCE_STEP_MORE;
    }
    return result;
}

void roce_requester_check_drained(RoceQp *qp)
{
    RoceSend *send = roce_send_oldest(qp);

    if (qp->req.draining && !(send && send->num_psns)) {
        qp->req.draining = false;
        if (qp->attr.sqd_notify) {
            roce_event_raise(&qp->obj, RXF_EVENT_SQ_DRAINED);
        }
    }
}
