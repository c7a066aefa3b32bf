/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Send requests: from the ring, through validation, to a completion
 */

#include "qp.h"

/* Beyond this many in the whole device, a QP fetches one at a time */
#define MAX_FETCHED 65536

#define RC  (1 << ROCE_RC)
#define UC  (1 << ROCE_UC)
#define UD  (1 << ROCE_UD)

static const RoceSendKind kinds[] = {
    [RXF_WR_SEND] = { "SEND", RC | UC | UD,
        ROCE_OP_SEND, 0, RXF_WC_SEND, ROCE_OP_ACK },
    [RXF_WR_SEND_IMM] = { "SEND with immediate", RC | UC | UD,
        ROCE_OP_SEND, ROCE_IMM, RXF_WC_SEND, ROCE_OP_ACK },
    [RXF_WR_SEND_INV] = { "SEND with invalidate", RC,
        ROCE_OP_SEND, ROCE_INV, RXF_WC_SEND, ROCE_OP_ACK },
    [RXF_WR_WRITE] = { "WRITE", RC | UC,
        ROCE_OP_WRITE, 0, RXF_WC_WRITE, ROCE_OP_ACK },
    [RXF_WR_WRITE_IMM] = { "WRITE with immediate", RC | UC,
        ROCE_OP_WRITE, ROCE_IMM, RXF_WC_WRITE, ROCE_OP_ACK },
    [RXF_WR_READ] = { "READ", RC,
        ROCE_OP_READ, 0, RXF_WC_READ, ROCE_OP_READ_RESPONSE },
    [RXF_WR_COMPARE_SWAP] = { "COMPARE SWAP", RC,
        ROCE_OP_COMPARE_SWAP, 0, RXF_WC_COMPARE_SWAP, ROCE_OP_ATOMIC_ACK },
    [RXF_WR_FETCH_ADD] = { "FETCH ADD", RC,
        ROCE_OP_FETCH_ADD, 0, RXF_WC_FETCH_ADD, ROCE_OP_ATOMIC_ACK },
    [RXF_WR_FLUSH] = { "FLUSH", RC,
        ROCE_OP_FLUSH, 0, RXF_WC_FLUSH, ROCE_OP_READ_RESPONSE },
    [RXF_WR_ATOMIC_WRITE] = { "ATOMIC WRITE", RC,
        ROCE_OP_ATOMIC_WRITE, 0, RXF_WC_ATOMIC_WRITE, ROCE_OP_READ_RESPONSE },
    [RXF_WR_LOCAL_INV] = { "local invalidation", RC | UC,
        ROCE_OP_RESERVED, 0, RXF_WC_LOCAL_INV, ROCE_OP_ACK },
    [RXF_WR_BIND_MW] = { "window bind", RC | UC,
        ROCE_OP_RESERVED, 0, RXF_WC_BIND_MW, ROCE_OP_ACK },
    [RXF_WR_FAST_REG] = { "fast registration", RC | UC,
        ROCE_OP_RESERVED, 0, RXF_WC_FAST_REG, ROCE_OP_ACK },
};

static const RoceSendKind unknown_kind = {
    "request", 0, ROCE_OP_RESERVED, 0, RXF_WC_SEND, ROCE_OP_ACK
};

RoceSend *roce_send_add(RoceQp *qp, const void *slot)
{
    size_t size = roce_ring_slot_size(&qp->sq);
    RoceSend *send = g_malloc(offsetof(RoceSend, wqe) + size);
    uint32_t opcode;

    memset(send, 0, offsetof(RoceSend, wqe));
    memcpy((uint8_t *)send + offsetof(RoceSend, wqe), slot, size);
    opcode = le32toh(send->wqe.opcode);
    send->kind = opcode < G_N_ELEMENTS(kinds) && kinds[opcode].name
                 ? &kinds[opcode] : &unknown_kind;
    send->link.data = send;
    g_queue_push_tail_link(&qp->req.sends, &send->link);
    qp->obj.dev->fetched_sends++;
    return send;
}

RoceSend *roce_send_fetch(RoceQp *qp)
{
    RoceDevice *dev = qp->obj.dev;
    uint32_t fetched = qp->req.sends.length;
    uint8_t slot[1 << RXF_MAX_LOG_SLOT_SIZE];
    RoceRingResult result;

    if (fetched && dev->fetched_sends >= MAX_FETCHED) {
        return NULL;
    }
    result = roce_ring_peek(dev, &qp->sq, qp->req.unreported + fetched, slot);
    if (result == ROCE_RING_FAULT) {
        roce_qp_fatal(qp);
    }
    return result == ROCE_RING_OK ? roce_send_add(qp, slot) : NULL;
}

static size_t data_room(const RoceQp *qp)
{
    return roce_ring_slot_size(&qp->sq) - sizeof(struct rxf_send_wqe);
}

static RoceWcStatus check_length(RoceQp *qp, RoceSend *send, uint64_t length,
                                 uint64_t min, uint64_t max)
{
    if (length < min || length > max) {
        roce_refuse(qp->obj.dev, "its length is %" PRIu64 ", and must be from %"
                    PRIu64 " to %" PRIu64, length, min, max);
        return RXF_WC_LOC_LEN_ERR;
    }
    send->length = length;
    return RXF_WC_SUCCESS;
}

/* The provider's total can be wrong, so the SGEs are added up here */
static RoceWcStatus decode_sgl(RoceQp *qp, RoceSend *send, uint64_t min)
{
    uint32_t count = le32toh(send->wqe.num_sge);

    if (count > MIN(data_room(qp) / sizeof(struct rxf_sge), ROCE_MAX_SGE)) {
        roce_refuse(qp->obj.dev, "%u SGEs are more than the QP has", count);
        return RXF_WC_LOC_QP_OP_ERR;
    }
    send->sgl = (RoceSgl) { (const void *)send->data, count, qp->pd };
    return check_length(qp, send, roce_sgl_length(&send->sgl), min,
                        ROCE_MAX_MESSAGE);
}

/* ibv_wr_set_inline_data() sets no flag; it leaves a length and no SGE */
static RoceWcStatus decode_payload(RoceQp *qp, RoceSend *send)
{
    const struct rxf_send_wqe *wqe = &send->wqe;

    send->is_inline = le32toh(wqe->flags) & RXF_SEND_INLINE || !wqe->num_sge;
    if (send->is_inline) {
        return check_length(qp, send, le32toh(wqe->length), 0,
                            MIN(data_room(qp), ROCE_MAX_INLINE));
    }
    return decode_sgl(qp, send, 0);
}

static bool check_opcode(RoceQp *qp, const RoceSend *send)
{
    const struct rxf_send_wqe *wqe = &send->wqe;
    RoceDevice *dev = qp->obj.dev;
    RoceOp op = send->kind->op;

    if (!(send->kind->transports & (1 << roce_qp_transport(qp)))) {
        return roce_refuse(dev, "this type of QP has no opcode %u",
                           le32toh(wqe->opcode));
    }
    if (op == ROCE_OP_FLUSH && !dev->config.flush) {
        return roce_refuse(dev, "the device has flush=off");
    }
    if (op == ROCE_OP_FLUSH &&
        (wqe->flush.placement > 0xf || wqe->flush.level > 0x3)) {
        return roce_refuse(dev, "placement %u and level %u do not fit a FETH",
                           wqe->flush.placement, wqe->flush.level);
    }
    if (op == ROCE_OP_ATOMIC_WRITE && wqe->num_sge) {
        return roce_refuse(dev, "it takes no SGE");
    }
    return true;
}

/* Checks the request's form. Its keys are checked when they are used. */
RoceWcStatus roce_send_decode(RoceQp *qp, RoceSend *send)
{
    if (!check_opcode(qp, send)) {
        return RXF_WC_LOC_QP_OP_ERR;
    }
    switch (send->kind->op) {
    case ROCE_OP_SEND:
    case ROCE_OP_WRITE:
        return decode_payload(qp, send);
    case ROCE_OP_READ:
        return decode_sgl(qp, send, 0);
    case ROCE_OP_COMPARE_SWAP:
    case ROCE_OP_FETCH_ADD:
        return decode_sgl(qp, send, sizeof(uint64_t));
    case ROCE_OP_ATOMIC_WRITE:
        send->is_inline = true;
        send->length = sizeof(uint64_t);
        return RXF_WC_SUCCESS;
    default:
        return RXF_WC_SUCCESS;
    }
}

static void drop_oldest(RoceQp *qp)
{
    RoceRequester *req = &qp->req;
    RoceSend *send = g_queue_pop_head_link(&req->sends)->data;

    if (req->cursor == &send->link) {
        req->cursor = req->sends.head;
    }
    if (send->num_psns && roce_send_needs_response(send)) {
        req->awaiting--;
    }
    qp->obj.dev->fetched_sends--;
    g_free(send);
}

/*
 * Finishes the oldest. As on hardware, only a completion frees slots: its own,
 * and those of the unsignaled requests before it.
 */
void roce_send_complete(RoceQp *qp, RoceWcStatus status)
{
    RoceSend *send = roce_send_oldest(qp);
    bool atomic = send->kind->response == ROCE_OP_ATOMIC_ACK;
    bool signaled = status != RXF_WC_SUCCESS || qp->signal_all ||
                    le32toh(send->wqe.flags) & RXF_SEND_SIGNALED;
    struct rxf_cqe cqe = {
        .wr_id = send->wqe.wr_id,
        .status = htole32(status),
        .opcode = htole32(send->kind->wc_opcode),
        .byte_len = htole32(atomic ? sizeof(uint64_t) : send->length),
    };

    drop_oldest(qp);
    qp->req.unreported++;
    if (!signaled) {
        return;
    }
    if (!roce_ring_consume(qp->obj.dev, &qp->sq, qp->req.unreported)) {
        roce_qp_fatal(qp);
    }
    qp->req.unreported = 0;
    roce_cq_complete(qp, qp->send_cq, &cqe, false);
}

/* Fails the oldest for the reason in dev->why. Only RC stops receiving too. */
void roce_send_fail(RoceQp *qp, RoceWcStatus status)
{
    RoceSend *send = roce_send_oldest(qp);

    roce_qp_report(qp, "%s (wr_id %" PRIu64 ") failed with %s",
                   send->kind->name, (uint64_t)le64toh(send->wqe.wr_id),
                   roce_wc_status_name(status));
    roce_qp_set_error(qp, qp->type == RXF_QPT_RC ? RXF_QPS_ERR : RXF_QPS_SQE);
    roce_send_complete(qp, status);
}

void roce_send_free_all(RoceQp *qp)
{
    while (roce_send_oldest(qp)) {
        drop_oldest(qp);
    }
}
