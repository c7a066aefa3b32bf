/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the responder does for each request: validate, then execute
 */

#include "qp.h"

static bool qp_allows(RoceQp *qp, uint32_t rights)
{
    uint32_t missing = rights & ~qp->attr.access;

    return !missing || roce_refuse(qp->obj.dev, "the QP lacks the %s right",
                                   roce_right_name(missing));
}

static bool has_resources(RoceQp *qp)
{
    return qp->attr.max_dest_rd_atomic ||
           roce_refuse(qp->obj.dev, "the QP's max_dest_rd_atomic is 0");
}

static bool check_framing(RoceQp *qp, const RocePacket *pkt)
{
    RoceDevice *dev = qp->obj.dev;
    bool first = pkt->flags & ROCE_FIRST;
    uint32_t mtu = roce_qp_mtu(qp);
    uint32_t min = pkt->flags & ROCE_LAST ? !first : mtu;

    if (!pkt->op || (qp->type == RXF_QPT_UC &&
                     (pkt->op > ROCE_OP_WRITE || pkt->flags & ROCE_INV))) {
        return roce_refuse(dev, "this type of QP has no such opcode");
    }
    if (qp->resp.message.op != (first ? ROCE_OP_RESERVED : pkt->op)) {
        return roce_refuse(dev, "the packet is out of place in its message");
    }
    if (pkt->payload_len < min || pkt->payload_len > mtu) {
        return roce_refuse(dev, "a packet has %u bytes, and the QP's path MTU "
                           "is %u", pkt->payload_len, mtu);
    }
    if (pkt->length > ROCE_MAX_MESSAGE && pkt->op != ROCE_OP_FLUSH) {
        return roce_refuse(dev, "%u bytes are too many", pkt->length);
    }
    return true;
}

static void begin_message(RoceQp *qp, const RocePacket *pkt)
{
    if (pkt->flags & ROCE_FIRST) {
        qp->resp.message = (RoceMessage) {
            .addr = pkt->addr,
            .rkey = pkt->rkey,
            .length = pkt->length,
        };
    }
}

static RoceVerdict continue_message(RoceQp *qp, const RocePacket *pkt)
{
    RoceMessage *message = &qp->resp.message;
    bool last = pkt->flags & ROCE_LAST;

    message->received += pkt->payload_len;
    message->op = last ? ROCE_OP_RESERVED : pkt->op;
    if (last && (pkt->op == ROCE_OP_SEND || pkt->flags & ROCE_IMM)) {
        struct rxf_cqe cqe = {
            .byte_len = htole32(message->received),
            .src_qpn = htole32(qp->attr.dest_qpn),
        };

        roce_recv_complete(qp, pkt, &cqe);
    }
    return ROCE_DONE;
}

static RoceVerdict execute_send(RoceQp *qp, const RocePacket *pkt)
{
    RoceVerdict verdict = roce_recv_fetch(qp);

    if (verdict != ROCE_DONE) {
        return verdict;
    }
    begin_message(qp, pkt);
    verdict = roce_recv_place(qp, qp->resp.message.received, pkt->payload,
                              pkt->payload_len, pkt->flags & ROCE_LAST);
    if (verdict != ROCE_DONE) {
        return verdict;
    }
    if (pkt->flags & ROCE_INV && !roce_key_invalidate(qp, pkt->imm, true)) {
        return ROCE_ACCESS_VIOLATION;
    }
    return continue_message(qp, pkt);
}

static RoceVerdict execute_write(RoceQp *qp, const RocePacket *pkt)
{
    RoceMessage *message = &qp->resp.message;
    bool last = pkt->flags & ROCE_LAST;
    RoceVerdict verdict;
    RoceSpan span;
    uint32_t left;

    begin_message(qp, pkt);
    left = message->length - message->received;
    if (!qp_allows(qp, RXF_ACCESS_REMOTE_WRITE)) {
        return ROCE_INVALID_REQUEST;
    }
    if (last ? pkt->payload_len != left : pkt->payload_len >= left) {
        roce_refuse(qp->obj.dev, "its packets do not add up to %u bytes",
                    message->length);
        return ROCE_INVALID_REQUEST;
    }
    /* All that is left, so that a WRITE which overruns changes nothing */
    if (!roce_access_remote(qp, message->rkey,
                            message->addr + message->received, left,
                            RXF_ACCESS_REMOTE_WRITE, &span)) {
        return ROCE_ACCESS_VIOLATION;
    }
    verdict = pkt->flags & ROCE_IMM ? roce_recv_fetch(qp) : ROCE_DONE;
    if (verdict != ROCE_DONE) {
        return verdict;
    }
    span.length = pkt->payload_len;
    if (!roce_span_write(qp->obj.dev, &span, pkt->payload,
                         (RoceOrigin) { qp->obj.handle, message->rkey,
                                        last })) {
        return ROCE_OPERATION_FAILED;
    }
    return continue_message(qp, pkt);
}

static RoceReply read_reply(const RocePacket *pkt)
{
    return (RoceReply) {
        .op = ROCE_OP_READ_RESPONSE,
        .request = pkt->op,
        .first_psn = pkt->psn,
        .addr = pkt->addr,
        .rkey = pkt->rkey,
        .length = pkt->length,
    };
}

/* How FLUSH and ATOMIC WRITE are answered */
static RoceReply empty_reply(const RocePacket *pkt)
{
    return (RoceReply) {
        .op = ROCE_OP_READ_RESPONSE,
        .request = pkt->op,
        .first_psn = pkt->psn,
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

static RoceVerdict execute_read(RoceQp *qp, const RocePacket *pkt)
{
    RoceDevice *dev = qp->obj.dev;
    RoceSpan span;

    if (!qp_allows(qp, RXF_ACCESS_REMOTE_READ) || !has_resources(qp)) {
        return ROCE_INVALID_REQUEST;
    }
    if (!roce_access_remote(qp, pkt->rkey, pkt->addr, pkt->length,
                            RXF_ACCESS_REMOTE_READ, &span)) {
        return ROCE_ACCESS_VIOLATION;
    }
    if (!dev->config.read_persists) {
        roce_reply_start(qp, read_reply(pkt));
    } else if (dev->ops->persist_writes_of(dev->host, qp->obj.handle)) {
        roce_reply_when_durable(qp, read_reply(pkt));
    } else {
        roce_refuse(dev, "the QP's writes can no longer be made durable");
        return ROCE_OPERATION_FAILED;
    }
    return ROCE_DONE;
}

static RoceVerdict apply_atomic(RoceQp *qp, const RocePacket *pkt,
                                uint32_t right, RoceAtomic *atomic)
{
    RoceDevice *dev = qp->obj.dev;
    RoceOrigin origin = { qp->obj.handle, pkt->rkey, true };
    uint64_t addr = pkt->addr;
    RoceSpan span;

    if (!qp_allows(qp, right)) {
        return ROCE_INVALID_REQUEST;
    }
    if (!(addr % sizeof(uint64_t))) {
        if (!roce_access_remote(qp, pkt->rkey, addr, sizeof(uint64_t), right,
                                &span)) {
            return ROCE_ACCESS_VIOLATION;
        }
        /* A window can put an aligned address on memory that is not */
        roce_pages_run(span.pages, span.offset, 1, &addr);
    }
    if (addr % sizeof(uint64_t)) {
        roce_refuse(dev, "0x%" PRIx64 " is not aligned to 8 bytes", pkt->addr);
        return ROCE_INVALID_REQUEST;
    }
    if (!dev->ops->dma_atomic(dev->host, addr, atomic, &origin)) {
        roce_refuse(dev, "bus address 0x%" PRIx64 " is not RAM", addr);
        return ROCE_OPERATION_FAILED;
    }
    return ROCE_DONE;
}

static void remember(RoceResponder *resp, uint32_t psn, uint64_t original)
{
    RoceReplay *replay = resp->replay ?: g_new0(RoceReplay, 1);

    replay->psn[replay->next] = psn;
    replay->original[replay->next] = original;
    replay->next = (replay->next + 1) % ROCE_MAX_RD_ATOMIC;
    replay->count = MIN(replay->count + 1, ROCE_MAX_RD_ATOMIC);
    resp->replay = replay;
}

/* Newest first, since a PSN comes round again */
static bool recall(const RoceReplay *replay, uint32_t psn, uint64_t *original)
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

static RoceVerdict execute_atomic(RoceQp *qp, const RocePacket *pkt)
{
    RoceAtomic atomic = {
        .op = pkt->op == ROCE_OP_FETCH_ADD ? ROCE_ATOMIC_ADD
                                           : ROCE_ATOMIC_COMPARE_SWAP,
        .value = pkt->swap_add,
        .compare = pkt->compare,
    };
    RoceVerdict verdict;

    if (!has_resources(qp)) {
        return ROCE_INVALID_REQUEST;
    }
    verdict = apply_atomic(qp, pkt, RXF_ACCESS_REMOTE_ATOMIC, &atomic);
    if (verdict == ROCE_DONE) {
        remember(&qp->resp, pkt->psn, atomic.original);
        roce_reply_start(qp, atomic_reply(pkt, atomic.original));
    }
    return verdict;
}

static RoceVerdict execute_atomic_write(RoceQp *qp, const RocePacket *pkt)
{
    RoceAtomic atomic = { .op = ROCE_ATOMIC_STORE };
    RoceVerdict verdict;

    if (pkt->length != sizeof(uint64_t) || pkt->payload_len != pkt->length) {
        roce_refuse(qp->obj.dev, "its length is not 8");
        return ROCE_INVALID_REQUEST;
    }
    memcpy(&atomic.value, pkt->payload, sizeof(atomic.value));
    atomic.value = le64toh(atomic.value);
    verdict = apply_atomic(qp, pkt, RXF_ACCESS_REMOTE_WRITE, &atomic);
    if (verdict == ROCE_DONE) {
        qp->obj.dev->counters[RXF_CNT_ATOMIC_WRITES]++;
        roce_reply_start(qp, empty_reply(pkt));
    }
    return verdict;
}

static uint32_t flush_rights(const RocePacket *pkt)
{
    return (pkt->placement & RXF_FLUSH_GLOBAL ? RXF_ACCESS_FLUSH_GLOBAL : 0) |
           (pkt->placement & RXF_FLUSH_PERSISTENT ? RXF_ACCESS_FLUSH_PERSISTENT
                                                  : 0);
}

static bool check_flush(RoceQp *qp, const RocePacket *pkt)
{
    RoceDevice *dev = qp->obj.dev;

    if (!dev->config.flush) {
        return roce_refuse(dev, "the device has flush=off");
    }
    if (!pkt->placement || pkt->level > RXF_FLUSH_WHOLE_MR ||
        pkt->placement & ~(RXF_FLUSH_GLOBAL | RXF_FLUSH_PERSISTENT)) {
        return roce_refuse(dev, "placement %u or level %u is reserved",
                           pkt->placement, pkt->level);
    }
    return qp_allows(qp, flush_rights(pkt));
}

static RoceVerdict execute_flush(RoceQp *qp, const RocePacket *pkt)
{
    RoceDevice *dev = qp->obj.dev;
    bool whole = pkt->level == RXF_FLUSH_WHOLE_MR;
    RoceSpan span;
    RoceKey *key;

    if (!check_flush(qp, pkt)) {
        return ROCE_INVALID_REQUEST;
    }
    key = roce_key_lookup(qp, qp->pd, pkt->rkey);
    if (!key || !roce_key_allows(key, flush_rights(pkt)) ||
        !roce_key_span(key, whole ? key->iova : pkt->addr,
                       whole ? key->length : pkt->length, &span)) {
        return ROCE_ACCESS_VIOLATION;
    }
    /* Earlier writes are visible already, since DMA is synchronous */
    if (!(pkt->placement & RXF_FLUSH_PERSISTENT)) {
        dev->counters[RXF_CNT_GLOBAL_FLUSHES]++;
        roce_reply_start(qp, empty_reply(pkt));
        return ROCE_DONE;
    }
    dev->counters[RXF_CNT_PERSISTENT_FLUSHES]++;
    if (roce_fault_strikes(qp, ROCE_OCCASION_PERSIST)) {
        roce_refuse(dev, "injected failure to persist");
        return ROCE_OPERATION_FAILED;
    }
    /* Walking a large region is worth many steps */
    dev->sched.budget -= span.length >> 20;
    if (!roce_span_visit(dev, &span, dev->ops->persist_range)) {
        roce_refuse(dev, "the memory of key 0x%x is no longer persistent",
                    pkt->rkey);
        return ROCE_OPERATION_FAILED;
    }
    roce_reply_when_durable(qp, empty_reply(pkt));
    return ROCE_DONE;
}

RoceVerdict roce_execute(RoceQp *qp, const RocePacket *pkt)
{
    if (!check_framing(qp, pkt)) {
        return ROCE_INVALID_REQUEST;
    }
    switch (pkt->op) {
    case ROCE_OP_SEND:
        return execute_send(qp, pkt);
    case ROCE_OP_WRITE:
        return execute_write(qp, pkt);
    case ROCE_OP_READ:
        return execute_read(qp, pkt);
    case ROCE_OP_FLUSH:
        return execute_flush(qp, pkt);
    case ROCE_OP_ATOMIC_WRITE:
        return execute_atomic_write(qp, pkt);
    default:
        return execute_atomic(qp, pkt);
    }
}

/*
 * Answers a duplicate. Only a READ touches memory again. The RETH of any other
 * is not looked at: Soft-RoCE retransmits FLUSH and ATOMIC WRITE without it.
 */
void roce_execute_again(RoceQp *qp, const RocePacket *pkt)
{
    RoceResponder *resp = &qp->resp;
    RoceReply reply;
    uint64_t original;

    switch (pkt->op) {
    case ROCE_OP_READ:
        if (!(qp->attr.access & RXF_ACCESS_REMOTE_READ) ||
            pkt->length > ROCE_MAX_MESSAGE ||
            roce_qp_packets(qp, pkt->length) >
            roce_psn_sub(resp->psn, pkt->psn)) {
            return;
        }
        reply = read_reply(pkt);
        break;
    case ROCE_OP_COMPARE_SWAP:
    case ROCE_OP_FETCH_ADD:
        if (!recall(resp->replay, pkt->psn, &original)) {
            return;
        }
        reply = atomic_reply(pkt, original);
        break;
    case ROCE_OP_FLUSH:
    case ROCE_OP_ATOMIC_WRITE:
        reply = empty_reply(pkt);
        break;
    default:
        /*
         * With its own PSN: a later one could pass a READ that the requester
         * is about to repeat, and would look like the loss of its response.
         */
        if (pkt->ack_request &&
            (!resp->ack.pending || roce_psn_before(resp->ack.psn, pkt->psn))) {
            roce_reply_ack(qp, pkt->psn, ROCE_ACK_NO_CREDITS);
        }
        return;
    }
    reply.duplicate = true;
    roce_reply_start(qp, reply);
}
