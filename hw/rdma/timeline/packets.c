/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Recording packets
 *
 * Nothing is added to a frame. Both ends work out the same number from its
 * headers, and by that the merge finds the post behind what a peer has done.
 */

#include "hw/rdma/base/random.h"
#include "hw/rdma/timeline/packets.h"
#include "hw/rdma/timeline/requests.h"

static uint64_t mix_gid(uint64_t hash, const uint8_t *gid)
{
    uint64_t halves[2];

    memcpy(halves, gid, sizeof(halves));
    return rxf_mix(rxf_mix(hash + halves[0]) + halves[1]);
}

static uint64_t packet_id(const uint8_t *sgid, const uint8_t *dgid,
                          const RocePacket *pkt)
{
    uint64_t id = (uint64_t)pkt->op << 48 | (uint64_t)pkt->dest_qpn << 24 |
                  pkt->psn;

    return mix_gid(mix_gid(id, sgid) +
                   (pkt->service == ROCE_UD ? pkt->src_qpn : 0), dgid);
}

static const char *packet_name(const RocePacket *pkt)
{
    if (pkt->op != ROCE_OP_ACK) {
        return roce_op_name(pkt->op);
    }
    switch (pkt->syndrome) {
    case ROCE_AETH_ACK ... ROCE_AETH_ACK | ROCE_AETH_VALUE:
        return "ACK";
    case ROCE_AETH_RNR ... ROCE_AETH_RNR | ROCE_AETH_VALUE:
        return "RNR NAK";
    case ROCE_NAK_SEQUENCE:
        return "sequence NAK";
    case ROCE_NAK_INVALID:
        return "invalid request NAK";
    case ROCE_NAK_ACCESS:
        return "access NAK";
    case ROCE_NAK_OPERATION:
        return "operation NAK";
    default:
        return "NAK";
    }
}

static TimelineRecord describe(TimelineType type, const RocePacket *pkt)
{
    bool remote = pkt->op > ROCE_OP_SEND && !roce_op_is_response(pkt->op) &&
                  pkt->flags & ROCE_FIRST;
    bool has_range = pkt->op == ROCE_OP_READ || pkt->op == ROCE_OP_FLUSH;

    return (TimelineRecord) {
        .type = type,
        .flags = TIMELINE_PSN | (remote ? TIMELINE_REMOTE : 0) |
                 (pkt->flags & ROCE_FIRST ? TIMELINE_FIRST : 0) |
                 (pkt->flags & ROCE_LAST ? TIMELINE_LAST : 0),
        .packet = {
            .psn = pkt->psn,
            .length = has_range ? pkt->length : pkt->payload_len,
            .addr = pkt->addr,
            .key = pkt->rkey,
        },
    };
}

/* Either of @qp and @route may be NULL */
static TimelineRecord describe_incoming(TimelineType type, const RoceQp *qp,
                                        const RoceRoute *route,
                                        const RocePacket *pkt)
{
    TimelineRecord record = describe(type, pkt);

    record.qpn = qp ? qp->obj.handle : pkt->dest_qpn;
    record.packet.id = route ? packet_id(route->sgid, route->dgid, pkt) :
                       packet_id(qp->attr.av.dgid, qp->attr.av.sgid, pkt);
    record.packet.peer = timeline_mac(route ? route->smac : qp->attr.av.dmac);
    record.packet.peer_qpn = pkt->service == ROCE_UD ? pkt->src_qpn :
                             qp ? qp->attr.dest_qpn : 0;
    return record;
}

static RoceQp *find_qp(TimelineRecorder *recorder, uint32_t qpn)
{
    return (RoceQp *)roce_conn_find(recorder->transport, qpn);
}

static void on_transmit(RxfRecorder *hooks, uint32_t qpn,
                        const struct rxf_av *av, const RocePacket *pkt)
{
    TimelineRecorder *recorder = timeline_of(hooks);
    RoceConn *conn = roce_conn_find(recorder->transport, qpn);
    TimelineRecord *record = &recorder->transmitted;

    *record = describe(TIMELINE_TRANSMIT, pkt);
    record->qpn = qpn;
    record->packet.id = packet_id(av->sgid, av->dgid, pkt);
    record->packet.peer = timeline_mac(av->dmac);
    record->packet.peer_qpn = pkt->dest_qpn;
    if (conn && !roce_op_is_response(pkt->op)) {
        record->post = timeline_post_at(recorder, &conn->qp, pkt->psn);
        record->flags |= pkt->psn != conn->window.end_psn ? TIMELINE_AGAIN : 0;
    }
    timeline_record(recorder, packet_name(pkt), record);
}

static void on_mistreat(RxfRecorder *hooks, const char *fault)
{
    TimelineRecord record = timeline_of(hooks)->transmitted;

    record.type = TIMELINE_MISTREAT;
    record.flags = TIMELINE_PSN;
    timeline_record(timeline_of(hooks), fault, &record);
}

static void on_receive(RxfRecorder *hooks, const RoceRoute *route,
                       const RocePacket *pkt)
{
    TimelineRecorder *recorder = timeline_of(hooks);
    RoceQp *qp = find_qp(recorder, pkt->dest_qpn);
    TimelineRecord record = describe_incoming(TIMELINE_RECEIVE, qp, route, pkt);

    if (qp && roce_op_is_response(pkt->op)) {
        record.post = timeline_post_at(recorder, qp, pkt->psn);
        timeline_books(&qp->obj)->writer = (TimelineWriter) { 0, record.post };
    }
    timeline_record(recorder, packet_name(pkt), &record);
}

static void on_drop(RxfRecorder *hooks, const RxfFrame *frame, bool incoming,
                    const char *why)
{
    TimelineRecorder *recorder = timeline_of(hooks);
    TimelineRecord record = { .type = TIMELINE_DROP };
    const char *name = "frame";
    RoceRoute route;
    RocePacket pkt;
    RoceParseResult result = roce_frame_parse(frame, &route, &pkt);

    if (result == ROCE_PARSE_NOT_ROCE) {
        return;
    }
    if (result == ROCE_PARSE_OK) {
        name = packet_name(&pkt);
        record = describe_incoming(TIMELINE_DROP, incoming
                                   ? find_qp(recorder, pkt.dest_qpn) : NULL,
                                   &route, &pkt);
        record.flags = TIMELINE_PSN;
    }
    if (!incoming) {
        record.flags |= TIMELINE_OUTGOING;
        record.packet.peer_qpn = record.qpn;
        record.qpn = 0;
    }
    record.packet.peer = timeline_mac(frame->data + incoming * ROCE_MAC_LEN);
    record.packet.why = timeline_name(recorder->log, why);
    timeline_record(recorder, name, &record);
}

static void on_send(RxfRecorder *hooks, unsigned lane, const RxfFrame *frame)
{
    RxfHost *host = timeline_of(hooks)->transport->verbs.host;
    const char *why = host->ops->why_lost
                      ? host->ops->why_lost(host->opaque, lane) : NULL;

    if (why) {
        on_drop(hooks, frame, false, why);
    }
}

static void on_execute(RxfRecorder *hooks, RoceQp *qp, const RoceRoute *route,
                       const RocePacket *pkt)
{
    TimelineBooks *books = timeline_books(&qp->obj);

    books->executing = describe_incoming(TIMELINE_EFFECT, qp, route, pkt);
    books->writer = (TimelineWriter) { books->executing.packet.id, 0 };
}

static void on_executed(RxfRecorder *hooks, RoceQp *qp, const RocePacket *pkt)
{
    const RoceExecute *message = &((RoceConn *)qp)->execute;
    TimelineBooks *books = timeline_books(&qp->obj);
    TimelineRecord *record = &books->executing;
    TimelineLink effect;

    /* What only a message's first packet had */
    if (!(pkt->flags & ROCE_FIRST)) {
        record->flags |= TIMELINE_FIRST |
                         (pkt->op == ROCE_OP_WRITE ? TIMELINE_REMOTE : 0);
        record->packet.addr = message->addr;
        record->packet.key = message->rkey;
        record->packet.length = message->received;
    }
    effect = timeline_record(timeline_of(hooks), packet_name(pkt), record);
    books->effect = pkt->op == ROCE_OP_SEND || pkt->flags & ROCE_IMM ? effect
                                                                     : 0;
}

static void on_keep_data(RxfRecorder *hooks, RoceQp *qp)
{
    timeline_books(&qp->obj)->late_writer = timeline_books(&qp->obj)->writer;
}

static void on_place_data(RxfRecorder *hooks, RoceQp *qp)
{
    timeline_books(&qp->obj)->writer = timeline_books(&qp->obj)->late_writer;
}

static void on_write_pmem(RxfRecorder *hooks, uint32_t qpn, uint64_t offset,
                          uint64_t len)
{
    TimelineRecorder *recorder = timeline_of(hooks);
    RoceQp *qp = find_qp(recorder, qpn);
    TimelineWriter writer = timeline_books(&qp->obj)->writer;

    timeline_record(recorder, "", &(TimelineRecord) {
        .type = TIMELINE_PMEM,
        .qpn = qpn,
        .post = writer.post,
        .packet = { .id = writer.packet, .addr = offset, .length = len },
    });
}

/* Packets that have reached their QP, and that it makes nothing of */
static void on_count(RxfRecorder *hooks, RoceQp *qp, enum rxf_counter counter)
{
    static const char *const whys[RXF_NUM_COUNTERS] = {
        [RXF_CNT_DUPLICATE_REQUESTS] = "it is a duplicate",
        [RXF_CNT_DUPLICATE_RESPONSES] = "no request awaits it",
        [RXF_CNT_OUT_OF_SEQUENCE] = "an earlier one is missing",
        [RXF_CNT_RX_DROPPED] = "the QP cannot take it",
    };
    TimelineRecorder *recorder = timeline_of(hooks);
    TimelineRecord record = { .qpn = qp->obj.handle };

    if (counter == RXF_CNT_TIMEOUTS) {
        record.type = TIMELINE_TIMEOUT;
        record.post = timeline_post_at(recorder, qp,
                                       ((RoceConn *)qp)->window.oldest_psn);
        timeline_record(recorder, "", &record);
    } else if (whys[counter]) {
        record.type = TIMELINE_DROP;
        record.packet.why = timeline_name(recorder->log, whys[counter]);
        timeline_record(recorder, "packet", &record);
    }
}

void timeline_hook_packets(RxfRecorder *hooks)
{
    hooks->transmit = on_transmit;
    hooks->mistreat = on_mistreat;
    hooks->send = on_send;
    hooks->receive = on_receive;
    hooks->drop = on_drop;
    hooks->execute = on_execute;
    hooks->executed = on_executed;
    hooks->keep_data = on_keep_data;
    hooks->place_data = on_place_data;
    hooks->write_pmem = on_write_pmem;
    hooks->count = on_count;
}
