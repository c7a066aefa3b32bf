/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A peer that the test plays itself
 */

#include "pair.h"

void peer_start(Pair *p)
{
    p->b.attr.av = drv_av(p->b.drv, &p->stranger);
    p->b.attr.dest_qpn = htole32(PEER_QPN);
    drv_bring_up(p->b.qp, p->b.attr);
}

Pair *peer_new(enum rxf_qp_type type)
{
    Pair *p = pair_idle(type);

    peer_start(p);
    return p;
}

DrvWr peer_wr(Pair *p, uint64_t id, uint32_t opcode, uint32_t length)
{
    DrvWr wr = pair_wr(p, id, opcode, length);

    wr.sge = drv_sge(p->b.mr, 0, length);
    return wr;
}

void peer_build(Pair *p, RocePacket pkt, RoceFrame *frame)
{
    struct rxf_av av = drv_av(&p->stranger, p->b.drv);

    pkt.service = p->b.qp->type == RXF_QPT_RC ? ROCE_RC :
                    p->b.qp->type == RXF_QPT_UC ? ROCE_UC : ROCE_UD;
    pkt.dest_qpn = p->b.qp->qpn;
    pkt.payload = pkt.payload ?: p->a.buf;
    roce_packet_build(frame, p->stranger.mac, &av, &pkt);
    roce_frame_seal(frame);
}

void peer_send(Pair *p, RocePacket pkt)
{
    RoceFrame frame;

    peer_build(p, pkt, &frame);
    rxf_nic_receive(p->b.host->nic, frame.start, frame.len);
}

/* A whole message for the start of b's buffer, or of its pmem for a FLUSH */
RocePacket peer_request(Pair *p, RoceOp op, uint32_t psn, uint32_t length)
{
    DrvMr mr = op == ROCE_OP_FLUSH ? p->b.pmem : p->b.mr;
    bool has_data = op <= ROCE_OP_WRITE || op >= ROCE_OP_ATOMIC_WRITE;

    return (RocePacket) {
        .op = op,
        .flags = ROCE_ONLY,
        .ack_request = true,
        .psn = psn,
        .qkey = DRV_QKEY,
        .placement = RXF_FLUSH_PERSISTENT,
        .addr = mr.addr,
        .rkey = mr.key,
        .length = length,
        .swap_add = 1,
        .payload_len = has_data ? length : 0,
    };
}

void peer_ack(Pair *p, uint32_t psn, uint8_t syndrome)
{
    peer_send(p, (RocePacket) {
        .op = ROCE_OP_ACK,
        .flags = ROCE_ONLY,
        .psn = psn,
        .syndrome = syndrome,
    });
}

RocePacket peer_expect(Pair *p, RoceOp op, uint32_t psn)
{
    static Frame *frame;
    RoceRoute route;
    RocePacket pkt;

    world_run(p->world, 0);
    g_free(frame);
    frame = g_queue_pop_head(&p->world->strays);
    g_assert_nonnull(frame);
    g_assert_cmpint(roce_packet_parse(frame->data, frame->len, &route, &pkt),
                    ==, ROCE_PARSE_OK);
    g_assert_cmpstr(roce_op_name(pkt.op), ==, roce_op_name(op));
    g_assert_cmphex(pkt.psn, ==, psn);
    g_assert_cmphex(pkt.dest_qpn, ==, PEER_QPN);
    return pkt;
}

void peer_expect_ack(Pair *p, uint32_t psn, uint8_t syndrome)
{
    g_assert_cmphex(peer_expect(p, ROCE_OP_ACK, psn).syndrome, ==, syndrome);
}

unsigned peer_discard(Pair *p)
{
    unsigned count;

    world_run(p->world, 0);
    count = p->world->strays.length;
    g_queue_clear_full(&p->world->strays, g_free);
    return count;
}
