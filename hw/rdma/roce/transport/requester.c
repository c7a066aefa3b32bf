/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The requester: turns send requests into packets
 *
 * A request that cannot go on is tried again when it is the oldest, and fails
 * only then. So those before it finish normally, and none behind it starts.
 */

#include "hw/rdma/roce/transport/completer.h"
#include "hw/rdma/roce/transport/odp.h"
#include "hw/rdma/roce/transport/peer.h"
#include "hw/rdma/roce/transport/requester.h"
#include "hw/rdma/roce/transport/shuffle.h"
#include "hw/rdma/roce/transport/window.h"
#include "hw/rdma/roce/verbs/ah.h"
#include "hw/rdma/roce/verbs/mr.h"

/* Unacknowledged PSNs. A multiple of ROCE_BURST, so some ask for an ACK. */
#define WINDOW (8 * ROCE_BURST)
/* With this many, new requests can wait for an ACK and then go out together */
#define BUSY_PSNS 16
/* A request with this bit in its Q_Key uses the QP's own */
#define QKEY_CONTROLLED 0x80000000u

static bool is_oldest(RoceConn *conn, const RoceSend *send)
{
    return send == roce_sq_oldest(&conn->qp);
}

static RoceStep fail_in_order(RoceConn *conn, RoceSend *send,
                              RoceWcStatus status, const RxfError *err)
{
    if (is_oldest(conn, send)) {
        roce_window_fail(conn, status, err->text);
    }
    return ROCE_STEP_IDLE;
}

/* A page fault, or memory that the program does not have */
static RoceStep stall(RoceConn *conn, RoceSend *send, RoceVerdict verdict,
                      const RxfError *err)
{
    return verdict == ROCE_PAGE_FAULT
           ? ROCE_STEP_IDLE
           : fail_in_order(conn, send, RXF_WC_LOC_PROT_ERR, err);
}

/*
 * Waits for all before it: they may yet fail, or need the key for a
 * retransmission.
 */
static RoceStep execute_locally(RoceConn *conn, RoceSend *send, RxfError *err)
{
    const struct rxf_send_wqe *wqe = &send->wqe;
    RoceQp *qp = &conn->qp;
    bool ok;

    if (!is_oldest(conn, send)) {
        return ROCE_STEP_IDLE;
    }
    switch (le32toh(wqe->opcode)) {
    case RXF_WR_BIND_MW:
        ok = roce_key_bind(qp, wqe, err);
        break;
    case RXF_WR_FAST_REG:
        ok = roce_key_fast_register(qp, wqe, err);
        break;
    default:
        ok = roce_key_invalidate(qp, le32toh(wqe->invalidate_key), err);
        break;
    }
    if (!ok) {
        /* The status stands for any memory management error */
        return fail_in_order(conn, send, RXF_WC_MW_BIND_ERR, err);
    }
    roce_window_finish(conn, RXF_WC_SUCCESS);
    return ROCE_STEP_YIELD;
}

static bool must_wait(RoceConn *conn, const RoceSend *send)
{
    const RoceWindow *window = &conn->window;

    if (le32toh(send->wqe.flags) & RXF_SEND_FENCE && window->awaiting) {
        return true;
    }
    /* Like hardware, which takes a logarithm, allow one when told zero */
    if (roce_send_needs_response(send) &&
        window->awaiting >= MAX(conn->qp.attr.max_rd_atomic, 1)) {
        return true;
    }
    /* A responder can tell duplicates apart in half of the PSN space */
    return send->kind->op == ROCE_OP_READ &&
           roce_psn_sub(window->psn, window->oldest_psn) +
           roce_window_psns_for(conn, send) > ROCE_PSN_HALF;
}

/*
 * Nothing of a payload is sent unless all of it is usable. As on hardware, the
 * memory for a response is checked only when that comes: the peer has executed
 * an atomic that fails with LOC_PROT_ERR.
 */
static RoceWcStatus check_start(RoceConn *conn, RoceSend *send, RxfError *err)
{
    uint32_t mtu = roce_conn_mtu(conn);

    if (roce_qp_service(&conn->qp) == ROCE_UD && send->length > mtu) {
        return rxf_reject(err, RXF_WC_LOC_LEN_ERR, "%u bytes are more than the "
                          "port's MTU of %u", send->length, mtu);
    }
    if (!roce_send_needs_response(send) &&
        !roce_sgl_check(&conn->qp, &send->sgl, err)) {
        return RXF_WC_LOC_PROT_ERR;
    }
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

static const struct rxf_av *address_datagram(RoceQp *qp, const RoceSend *send,
                                             RocePacket *pkt, RxfError *err)
{
    uint32_t qkey = le32toh(send->wqe.ud.qkey);

    pkt->dest_qpn = le32toh(send->wqe.ud.qpn) & ROCE_24_BITS;
    pkt->qkey = qkey & QKEY_CONTROLLED ? qp->attr.qkey : qkey;
    pkt->src_qpn = qp->obj.handle;
    return roce_ah_lookup(qp->obj.verbs, qp->pd, le32toh(send->wqe.ud.ah), err);
}

static const void *find_payload(RoceConn *conn, const RoceSend *send,
                                uint32_t offset, uint32_t len, RxfError *err)
{
    uint8_t *own = conn->transport->port.tx.payload;
    const void *payload = send->is_inline
        ? send->data + offset
        : roce_sgl_view(&conn->qp, &send->sgl, offset, own, len, err);

    /* An unreliable request completes before its last frame has left */
    if (payload && !roce_qp_is_reliable(&conn->qp) &&
        offset + len == send->length) {
        return memmove(own, payload, len);
    }
    return payload;
}

static bool wants_soft_icrc(RoceConn *conn, RoceSend *send)
{
    send->soft_icrc = send->kind->op == ROCE_OP_FLUSH &&
                      conn->qp.type == RXF_QPT_RC && !conn->peer_is_standard &&
                      roce_peer_wants_soft_icrc(conn->transport->peers,
                                                conn->qp.attr.av.dgid,
                                                conn->completer.retries);
    return send->soft_icrc;
}

/* Builds the window's next packet. A READ that is retried asks for the rest. */
static RoceStep send_packet(RoceConn *conn, RoceSend *send, RxfError *err)
{
    RoceQp *qp = &conn->qp;
    const struct rxf_av *av = &qp->attr.av;
    uint32_t psn = conn->window.psn, mtu = roce_conn_mtu(conn);
    uint32_t index = roce_psn_sub(psn, send->first_psn), offset = index * mtu;
    bool responds = roce_send_needs_response(send);
    bool is_read = send->kind->op == ROCE_OP_READ;
    uint32_t psns = is_read ? send->num_psns - index : 1;
    bool last = index + psns == send->num_psns;
    bool ends_burst = last || psn % ROCE_BURST == ROCE_BURST - 1;
    RocePacket pkt = {
        .service = roce_qp_service(qp),
        .op = send->kind->op,
        .flags = !index || is_read ? ROCE_FIRST : 0,
        .ack_request = ends_burst && roce_qp_is_reliable(qp),
        .dest_qpn = qp->attr.dest_qpn,
        .psn = psn,
        .srq = le32toh(send->wqe.xrc_srq) & ROCE_24_BITS,
        .soft_icrc = wants_soft_icrc(conn, send),
    };
    RoceVerdict verdict;

    if (pkt.service == ROCE_UD) {
        av = address_datagram(qp, send, &pkt, err);
        if (!av) {
            return fail_in_order(conn, send, RXF_WC_LOC_QP_OP_ERR, err);
        }
    }
    if (!responds || send->is_inline) {
        pkt.payload_len = MIN(send->length - offset, mtu);
        verdict = roce_odp_payload(conn, send, offset, pkt.payload_len, err);
        if (verdict != ROCE_DONE) {
            return stall(conn, send, verdict, err);
        }
        pkt.payload = find_payload(conn, send, offset, pkt.payload_len, err);
        if (!pkt.payload) {
            return fail_in_order(conn, send, RXF_WC_LOC_PROT_ERR, err);
        }
    }
    describe_target(send, offset, &pkt);
    if (last) {
        describe_last(send, &pkt);
    }
    if (conn->shuffled && roce_shuffle_replaces(conn, &pkt)) {
        return ROCE_STEP_YIELD;
    }
    if (last) {
        ROCE_OBSERVE(qp->obj.verbs, transmit, qp, send);
    }
    roce_completer_sent(conn, psns, pkt.ack_request,
                        roce_conn_build(conn, av, &pkt));
    /* In loopback too, what is behind a READ must get to overtake it */
    return ends_burst && !responds ? ROCE_STEP_YIELD : ROCE_STEP_MORE;
}

static const uint8_t *peer_of(RoceQp *qp, const RoceSend *send)
{
    const struct rxf_av *av = roce_qp_service(qp) != ROCE_UD ? NULL :
        roce_ah_lookup(qp->obj.verbs, qp->pd, le32toh(send->wqe.ud.ah),
                       &(RxfError) { 0 });

    return (av ?: &qp->attr.av)->dmac;
}

/* No peer tells an unreliable QP of anything */
static bool can_end_with(const RoceQp *qp, RoceWcStatus status)
{
    return roce_qp_is_reliable(qp) || status <= RXF_WC_MW_BIND_ERR;
}

static RoceWcStatus injected_status(RoceConn *conn, RoceSend *send,
                                    RxfError *err)
{
    RxfInjector *injector = &conn->transport->port.injector;
    RoceQp *qp = &conn->qp;

    if (G_UNLIKELY(injector->faults.status) && !send->judged &&
        !qp->obj.privileged && can_end_with(qp, injector->faults.status)) {
        send->judged = true;
        send->injected = rxf_injector_status(injector, qp->obj.handle,
                                             peer_of(qp, send), send->kind->op);
    }
    return send->injected ? rxf_reject(err, send->injected, "injected")
                          : RXF_WC_SUCCESS;
}

static RoceStep begin(RoceConn *conn, RoceSend *send, RxfError *err)
{
    RoceWcStatus status;
    RoceVerdict verdict;

    if (conn->qp.state == RXF_QPS_SQD) {
        return ROCE_STEP_IDLE;
    }
    status = roce_send_decode(&conn->qp, send, err) ?:
             injected_status(conn, send, err);
    if (status != RXF_WC_SUCCESS) {
        return fail_in_order(conn, send, status, err);
    }
    if (send->kind->op == ROCE_OP_RESERVED) {
        return execute_locally(conn, send, err);
    }
    if (must_wait(conn, send)) {
        return ROCE_STEP_IDLE;
    }
    status = check_start(conn, send, err);
    if (status != RXF_WC_SUCCESS) {
        return fail_in_order(conn, send, status, err);
    }
    verdict = roce_odp_message(conn, send, err);
    if (verdict != ROCE_DONE) {
        return stall(conn, send, verdict, err);
    }
    roce_window_start(conn, send, conn->window.psn);
    return send_packet(conn, send, err);
}

static RoceStep send_next(RoceConn *conn)
{
    RoceSend *send;
    RxfError err;

    if (!roce_qp_can_send(&conn->qp) || roce_requester_waits(conn) ||
        roce_psn_sub(conn->window.psn, conn->window.oldest_psn) >= WINDOW) {
        return ROCE_STEP_IDLE;
    }
    send = roce_window_current(conn);
    if (!send) {
        return ROCE_STEP_IDLE;
    }
    return (send->num_psns ? send_packet : begin)(conn, send, &err);
}

/* One that is lost is made up for only by a QP that retries */
static bool answer_is_due(const RoceConn *conn)
{
    return roce_qp_can_send(&conn->qp) &&
           roce_window_outstanding(conn) >= BUSY_PSNS &&
           conn->qp.attr.timeout && conn->qp.attr.retry_cnt;
}

/*
 * Every ACK brings us back to the ring, so a busy QP needs no doorbell. That
 * lets the guest post without the host's lock, while we hold it to send.
 */
static RoceStep step(RoceConn *conn)
{
    RoceStep result = send_next(conn);

    if (answer_is_due(conn)) {
        roce_sq_set_busy(&conn->qp, true);
    } else if (result == ROCE_STEP_IDLE && !conn->qp.sq.polled &&
               roce_sq_set_busy(&conn->qp, false)) {
        /* The guest may have posted just before it could know */
        return ROCE_STEP_MORE;
    }
    return result;
}

RoceStep roce_requester_step(void *opaque)
{
    RoceConn *conn = opaque;
    RoceStep result;

    if (conn->shuffled && roce_shuffle_delays_requester(conn)) {
        return ROCE_STEP_IDLE;
    }
    result = step(conn);
    return conn->shuffled ? roce_shuffle_after_request(conn, result) : result;
}
