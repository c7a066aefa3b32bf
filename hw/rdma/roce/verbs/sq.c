/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Send requests: from the ring, through validation, to a completion
 */

#include "hw/rdma/roce/verbs/limits.h"
#include "hw/rdma/roce/verbs/sq.h"

/* Beyond this many in the whole device, a QP fetches one at a time */
#define MAX_FETCHED 65536

#define UNREACHABLE "its send ring cannot be reached"

#define RC  (1 << ROCE_RC | 1 << ROCE_XRC)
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

RoceSend *roce_send_new(const RoceQp *qp, const void *slot)
{
    size_t size = roce_ring_slot_size(&qp->sq.ring);
    RoceSend *send = g_malloc(offsetof(RoceSend, wqe) + size);
    uint32_t opcode;

    memset(send, 0, offsetof(RoceSend, wqe));
    memcpy((uint8_t *)send + offsetof(RoceSend, wqe), slot, size);
    opcode = le32toh(send->wqe.opcode);
    send->kind = opcode < G_N_ELEMENTS(kinds) && kinds[opcode].name
                 ? &kinds[opcode] : &unknown_kind;
    return send;
}

RoceSend *roce_sq_add(RoceQp *qp, const void *slot)
{
    RoceSend *send = roce_send_new(qp, slot);

    send->link.data = send;
    g_queue_push_tail_link(&qp->sq.sends, &send->link);
    qp->obj.verbs->fetched_sends++;
    qp->obj.verbs->all_sends++;
    return send;
}

RoceSend *roce_sq_fetch(RoceQp *qp)
{
    uint32_t fetched = qp->sq.sends.length;
    uint8_t slot[1 << RXF_MAX_LOG_SLOT_SIZE];
    RoceRingResult result;

    if (fetched && qp->obj.verbs->fetched_sends >= MAX_FETCHED) {
        return NULL;
    }
    result = roce_ring_peek(&qp->sq.ring, qp->sq.unreported + fetched, slot);
    if (result == ROCE_RING_FAULT) {
        roce_qp_fatal(qp, UNREACHABLE);
    }
    if (result != ROCE_RING_OK) {
        return NULL;
    }
    ROCE_OBSERVE(qp->obj.verbs, fetch, qp, false);
    RXF_RECORD(qp->obj.verbs->host, fetch, qp, false);
    return roce_sq_add(qp, slot);
}

static size_t data_room(const RoceQp *qp)
{
    return roce_ring_slot_size(&qp->sq.ring) - sizeof(struct rxf_send_wqe);
}

static RoceWcStatus check_length(RoceSend *send, uint64_t length, uint64_t min,
                                 uint64_t max, RxfError *err)
{
    if (length < min || length > max) {
        return rxf_reject(err, RXF_WC_LOC_LEN_ERR, "its length is %" PRIu64
                          ", and must be from %" PRIu64 " to %" PRIu64, length,
                          min, max);
    }
    send->length = length;
    return RXF_WC_SUCCESS;
}

/* The provider's total can be wrong, so the SGEs are added up here */
static RoceWcStatus decode_sgl(RoceQp *qp, RoceSend *send, uint64_t min,
                               RxfError *err)
{
    uint32_t count = le32toh(send->wqe.num_sge);
    uint64_t length;

    if (count > MIN(data_room(qp) / sizeof(struct rxf_sge), ROCE_MAX_SGE)) {
        return rxf_reject(err, RXF_WC_LOC_QP_OP_ERR,
                          "%u SGEs are more than the QP has", count);
    }
    send->sgl = (RoceSgl) { (const void *)send->data, count, qp->pd };
    length = roce_sgl_length(&send->sgl);
    return roce_limit_allows(qp->obj.verbs, RXF_LIMIT_MESSAGE, length, err)
           ? check_length(send, length, min, ROCE_MAX_MESSAGE, err)
           : RXF_WC_LOC_LEN_ERR;
}

/* ibv_wr_set_inline_data() sets no flag; it leaves a length and no SGE */
static RoceWcStatus decode_payload(RoceQp *qp, RoceSend *send, RxfError *err)
{
    const struct rxf_send_wqe *wqe = &send->wqe;

    send->is_inline = le32toh(wqe->flags) & RXF_SEND_INLINE || !wqe->num_sge;
    if (send->is_inline) {
        return check_length(send, le32toh(wqe->length), 0,
                            MIN(data_room(qp), ROCE_MAX_INLINE), err);
    }
    return decode_sgl(qp, send, 0, err);
}

static bool check_opcode(RoceQp *qp, const RoceSend *send, RxfError *err)
{
    const struct rxf_send_wqe *wqe = &send->wqe;
    RoceOp op = send->kind->op;

    if (!(send->kind->services & (1 << roce_qp_service(qp)))) {
        return rxf_fail(err, "this type of QP has no opcode %u",
                        le32toh(wqe->opcode));
    }
    if (op == ROCE_OP_FLUSH && !qp->obj.verbs->flush) {
        return rxf_fail(err, "the device has flush=off");
    }
    if (op == ROCE_OP_FLUSH &&
        (wqe->flush.placement > 0xf || wqe->flush.level > 0x3)) {
        return rxf_fail(err, "placement %u and level %u do not fit a FETH",
                        wqe->flush.placement, wqe->flush.level);
    }
    if (op >= ROCE_OP_READ && op <= ROCE_OP_FETCH_ADD &&
        le32toh(wqe->flags) & RXF_SEND_INLINE) {
        return rxf_fail(err, "it cannot be inline");
    }
    if (op == ROCE_OP_ATOMIC_WRITE && wqe->num_sge) {
        return rxf_fail(err, "it takes no SGE");
    }
    return op == ROCE_OP_READ
           ? roce_limit_allows(qp->obj.verbs, RXF_LIMIT_READ_SGE,
                               le32toh(wqe->num_sge), err)
           : roce_limit_allows_op(qp->obj.verbs, op, err);
}

RoceWcStatus roce_send_decode(RoceQp *qp, RoceSend *send, RxfError *err)
{
    if (!check_opcode(qp, send, err)) {
        return RXF_WC_LOC_QP_OP_ERR;
    }
    switch (send->kind->op) {
    case ROCE_OP_SEND:
    case ROCE_OP_WRITE:
        return decode_payload(qp, send, err);
    case ROCE_OP_READ:
        return decode_sgl(qp, send, 0, err);
    case ROCE_OP_COMPARE_SWAP:
    case ROCE_OP_FETCH_ADD:
        return decode_sgl(qp, send, sizeof(uint64_t), err);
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
    g_free(g_queue_pop_head_link(&qp->sq.sends)->data);
    qp->obj.verbs->fetched_sends--;
}

/*
 * As on hardware, only a completion frees slots: its own, and those of the
 * unsignaled requests before it.
 */
void roce_sq_finish(RoceQp *qp, RoceWcStatus status)
{
    RoceSend *send = roce_sq_oldest(qp);
    bool atomic = send->kind->response == ROCE_OP_ATOMIC_ACK;
    bool signaled = status != RXF_WC_SUCCESS || qp->signal_all ||
                    le32toh(send->wqe.flags) & RXF_SEND_SIGNALED;
    struct rxf_cqe cqe = {
        .wr_id = send->wqe.wr_id,
        .status = htole32(status),
        .opcode = htole32(send->kind->wc_opcode),
        .byte_len = htole32(atomic ? sizeof(uint64_t) : send->length),
    };

    ROCE_OBSERVE(qp->obj.verbs, finish, qp, false, signaled);
    RXF_RECORD(qp->obj.verbs->host, finish, qp, false, signaled);
    drop_oldest(qp);
    qp->sq.unreported++;
    if (!signaled) {
        return;
    }
    if (!roce_ring_consume(&qp->sq.ring, qp->sq.unreported)) {
        roce_qp_fatal(qp, UNREACHABLE);
    }
    qp->sq.unreported = 0;
    cqe.queue = RXF_CQE_SQ;
    cqe.consumer = htole16(qp->sq.ring.index);
    roce_qp_complete(qp, qp->send_cq, &cqe, false);
}

void roce_sq_clear(RoceQp *qp)
{
    while (roce_sq_oldest(qp)) {
        drop_oldest(qp);
    }
    qp->sq.unreported = 0;
}

bool roce_sq_set_busy(RoceQp *qp, bool busy)
{
    qp->sq.polled &= busy;
    if (busy == qp->sq.busy || !roce_ring_set_busy(&qp->sq.ring, busy)) {
        return false;
    }
    qp->sq.busy = busy;
    return true;
}

void roce_sq_start_polling(RoceQp *qp)
{
    qp->sq.polled = true;
    roce_sq_set_busy(qp, true);
}

/* The guest cannot get a whole ring ahead of the index that we last read */
bool roce_sq_has_news(RoceQp *qp)
{
    uint32_t known = qp->sq.ring.guest_index, count;

    return !roce_ring_count(&qp->sq.ring, &count) ||
           qp->sq.ring.guest_index != known;
}
