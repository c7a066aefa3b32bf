/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Random requests, as a correct program could post them, but for its doom
 */

#include "flow.h"

#define MAX_INLINE 256

static uint32_t pick_opcode(const Flow *flow)
{
    /* UD has the first two, and UC the first five */
    static const uint8_t opcodes[] = {
        RXF_WR_SEND, RXF_WR_SEND_IMM, RXF_WR_WRITE, RXF_WR_WRITE_IMM,
        RXF_WR_LOCAL_INV, RXF_WR_WRITE, RXF_WR_WRITE, RXF_WR_READ, RXF_WR_READ,
        RXF_WR_FLUSH, RXF_WR_FLUSH, RXF_WR_ATOMIC_WRITE, RXF_WR_COMPARE_SWAP,
        RXF_WR_FETCH_ADD, RXF_WR_FETCH_ADD, RXF_WR_SEND_INV,
    };
    uint32_t opcode = opcodes[sim_below(flow->qp->type == RXF_QPT_UD ? 2 :
                                        flow->qp->type == RXF_QPT_UC ? 5 :
                                        G_N_ELEMENTS(opcodes))];

    if (opcode == RXF_WR_LOCAL_INV && !flow->own_key_valid) {
        return flow->privileged ? RXF_WR_FAST_REG : RXF_WR_BIND_MW;
    }
    return opcode == RXF_WR_SEND_INV && !flow->target_window ? RXF_WR_SEND
                                                             : opcode;
}

static void pick_range(Flow *flow, Op *op)
{
    uint32_t max = flow->spent < FLOW_BUDGET ? flow->max_message : 16;

    op->length = sim_below(3) ? sim_below(max + 1) :
                 sim_below(2) ? sim_below(16) : 255 + 256 * sim_below(4) +
                                                sim_below(3);
    op->length = MIN(op->length, max);
    op->offset = sim_below(flow->target.length - op->length + 1);
}

static void pick_word(Flow *flow, Op *op)
{
    op->length = 8;
    op->offset = 8 * sim_below(sim_one_in(2) ? 2 : flow->target.length / 8);
}

static Buffer new_buffer(Flow *flow, Node *node, uint32_t key, uint32_t length)
{
    Buffer buffer = { .count = 1 + sim_below(MAX_PIECES) };

    flow->spent += length;
    for (uint32_t i = 0; i < buffer.count; i++) {
        uint32_t piece = i + 1 == buffer.count ? length : sim_below(length + 1);
        uint64_t addr = host_alloc(node->host, piece + 1, 1);

        memset(host_memory(node->host, addr, 1), GUARD, piece + 1);
        buffer.sge[i] = (DrvSge) { addr, piece, key };
        length -= piece;
    }
    return buffer;
}

static void add_local_buffer(Flow *flow, Op *op, DrvWr *wr)
{
    uint32_t key = flow->privileged && flow->own_key_valid
                   ? flow->own_key : flow->from->ram.key;

    op->local = new_buffer(flow, flow->from, key, op->length);
    op->data = g_malloc(op->length + 1);
    wr->sgl = op->local.sge;
    wr->num_sge = op->local.count;
}

static void add_payload(Flow *flow, Op *op, DrvWr *wr)
{
    add_local_buffer(flow, op, wr);
    sim_fill(op->data, op->length);
    /* Any of these may be lost, so all of them write a byte alike */
    if (!flow_is_reliable(flow) && !op_is_send(op)) {
        for (uint32_t i = 0, at = op->offset; i < op->length; i++, at++) {
            op->data[i] = flow->shadow[at] ^
                          (flow->writer[at] == NOBODY ? 0xff : 0);
        }
    }
    if (op->length <= MAX_INLINE && sim_one_in(3)) {
        wr->data = op->data;
    } else {
        buffer_copy(flow->from, &op->local, op->data, op->length, true);
    }
}

static void describe_key_op(Flow *flow, DrvWr *wr)
{
    flow->own_key_valid = wr->opcode != RXF_WR_LOCAL_INV;
    flow->own_key ^= flow->own_key_valid ? 1 + sim_below(255) : 0;
    wr->rkey = wr->new_rkey = flow->own_key;
    wr->mr_key = flow->from->ram.key;
    wr->addr = HOST_RAM;
    wr->length = NODE_RAM;
    wr->access = DRV_ACCESS_RW;
    wr->page_list = flow->from->page_list;
    wr->num_pages = NODE_RAM / DRV_PAGE_SIZE;
    wr->page_shift = RXF_PAGE_SHIFT;
}

static void describe_flush(Flow *flow, Op *op, DrvWr *wr)
{
    wr->placement = 1 + sim_below(3);
    op->persistent = wr->placement & RXF_FLUSH_PERSISTENT;
    if (sim_one_in(3)) {
        wr->level = RXF_FLUSH_WHOLE_MR;
        op->offset = 0;
        op->length = flow->target.length;
    }
}

static void describe_atomic(Flow *flow, Op *op, DrvWr *wr)
{
    add_local_buffer(flow, op, wr);
    wr->value = sim_random();
    memcpy(&wr->compare, flow->shadow + op->offset, 8);
    wr->compare = le64toh(wr->compare) + sim_one_in(3);
    if (op->opcode == RXF_WR_FETCH_ADD && !flow->doom && sim_one_in(2)) {
        op->on_counter = true;
        wr->addr = flow->to->counter.addr;
        wr->rkey = flow->to->counter.key;
        wr->value = 1;
    }
}

static void describe(Flow *flow, Op *op, DrvWr *wr)
{
    bool atomic = op->opcode == RXF_WR_COMPARE_SWAP ||
                  op->opcode == RXF_WR_FETCH_ADD ||
                  op->opcode == RXF_WR_ATOMIC_WRITE;

    (atomic ? pick_word : pick_range)(flow, op);
    wr->addr = flow->target.addr + op->offset;
    wr->rkey = flow->target_window ?: flow->target.key;
    wr->length = op->length;
    wr->imm = op->imm = sim_random();
    if (op->opcode == RXF_WR_SEND_INV) {
        op->imm = flow->target_window;
        flow->target_window = 0;
    }
    if (atomic) {
        describe_atomic(flow, op, wr);
    } else if (op->opcode == RXF_WR_FLUSH) {
        describe_flush(flow, op, wr);
    } else if (op->opcode == RXF_WR_READ) {
        add_local_buffer(flow, op, wr);
    } else if (op_is_send(op) || op_modifies(op)) {
        add_payload(flow, op, wr);
    } else {
        describe_key_op(flow, wr);
    }
}

/*
 * A READ may be overtaken, or executed again, so what would change its result
 * must wait. Some WRITEs do not, and then either result is right.
 */
static bool needs_fence(Flow *flow, const Op *op)
{
    bool dares = op->opcode == RXF_WR_WRITE && sim_one_in(2);

    /* Or the peer may execute any number of them before that one fails */
    if (flow->doom == DOOM_LKEY && flow->spoiled && op == flow->spoiled + 1 &&
        op_fetches(flow->spoiled)) {
        return true;
    }
    for (Op *read = &flow->ops[flow->completed]; read < op; read++) {
        if (read->opcode != RXF_WR_READ) {
            continue;
        }
        if (op_modifies(op) && ops_overlap(op, read)) {
            if (!dares) {
                return true;
            }
            read->races = true;
        } else if (op->opcode == RXF_WR_SEND_INV) {
            return true;
        }
    }
    return false;
}

/* Leaves alone a request that the doom does not fit */
static void spoil(Flow *flow, Op *op, DrvWr *wr)
{
    bool remote = op->length && wr->level == RXF_FLUSH_RANGE &&
                  (op_modifies(op) || op->opcode == RXF_WR_READ ||
                   op->opcode == RXF_WR_FLUSH);
    DrvSge *last = op->local.count ? &op->local.sge[op->local.count - 1] : NULL;

    if (flow->doom == DOOM_LKEY && last && last->length && !wr->data &&
        op->opcode != RXF_WR_ATOMIC_WRITE) {
        last->key ^= 1;
        op->status = RXF_WC_LOC_PROT_ERR;
    } else if (flow->doom == DOOM_RKEY && remote) {
        wr->rkey ^= 1;
        op->status = RXF_WC_REM_ACCESS_ERR;
    } else if (flow->doom == DOOM_RANGE && remote) {
        wr->addr = (flow->target.addr + flow->target.length - op->length + 8) &
                   ~UINT64_C(7);
        op->status = RXF_WC_REM_ACCESS_ERR;
    } else if (flow->doom == DOOM_SHORT_RECEIVE && op_is_send(op) &&
               op->length) {
        op->status = RXF_WC_REM_INV_REQ_ERR;
    }
    flow->spoiled = op->status ? op : NULL;
}

static unsigned capacity(const DrvRing *ring)
{
    return (1u << ring->log_slots) - 1;
}

static DrvRing *receive_ring(const Flow *flow)
{
    return flow->srq ? &flow->srq->ring : &flow->peer->rq;
}

static bool has_receive_room(const Flow *flow)
{
    return flow->receives_posted - flow->receives_completed <
           capacity(receive_ring(flow));
}

/* Unreliable messages may come in any receive, so those are all alike */
void flow_post_receive(Flow *flow)
{
    DrvWr wr = { .id = flow->receives_posted };
    uint32_t length;
    Op *op;

    if (flow->receives_posted == flow->num_receivers ||
        !has_receive_room(flow)) {
        return;
    }
    op = &flow->ops[flow->receivers[flow->receives_posted++]];
    length = !flow_is_reliable(flow) ? flow_header(flow) + flow->max_message :
             op->receive_status == RXF_WC_LOC_LEN_ERR ? op->length - 1 :
             op_is_send(op) ? op->length + sim_below(3) : 0;
    op->receive = new_buffer(flow, flow->to, flow->to->ram.key, length);
    wr.sgl = op->receive.sge;
    wr.num_sge = op->receive.count;
    sim_check(drv_queue_recv(receive_ring(flow), &wr),
              "flow %u: a completed receive still has its slot", flow->number);
    sanitized_post_receive(flow);
}

bool flow_can_post(const Flow *flow)
{
    return flow->posted < flow->planned &&
           flow->posted - flow->completed < capacity(&flow->qp->sq) &&
           (flow_is_reliable(flow) || !flow->lossless ||
            has_receive_room(flow));
}

void flow_post(Flow *flow)
{
    Op *op = &flow->ops[flow->posted];
    DrvWr wr = { .id = flow->posted, .opcode = pick_opcode(flow) };

    op->opcode = wr.opcode;
    describe(flow, op, &wr);
    if (flow->spoiled) {
        op->status = RXF_WC_WR_FLUSH_ERR;
    } else if (flow->doom && flow->posted >= flow->doomed_op) {
        spoil(flow, op, &wr);
    }
    flow->posted++;
    op->signaled = sim_one_in(2) || flow->posted == flow->planned ||
                   flow->posted - flow->completed == capacity(&flow->qp->sq);
    op->fenced = needs_fence(flow, op) || sim_one_in(10);
    wr.flags = (op->signaled ? RXF_SEND_SIGNALED : 0) |
               (op->fenced ? RXF_SEND_FENCE : 0);
    if (flow->qp->type == RXF_QPT_UD) {
        wr.ah = flow->ah;
        wr.qpn = flow->peer->qpn;
        wr.qkey = DRV_QKEY;
    } else if (flow->qp->type == RXF_QPT_XRC_INI) {
        wr.srq = flow->srq->handle;
    }
    sim_trace("flow %u posts %u: opcode %u, %u bytes at %u, flags 0x%x",
              flow->number, flow->posted - 1, op->opcode, op->length,
              op->offset, wr.flags);
    model_execute(flow, op, &wr);
    if (!flow_is_reliable(flow) || !sim_one_in(4)) {
        flow_post_receive(flow);
    }
    sim_check(drv_queue_send(flow->qp, &wr),
              "flow %u: a completed request still has its slot", flow->number);
    sanitized_post(flow, op);
    /* A doorbell that is not needed must do no harm */
    if (!drv_ring_is_busy(&flow->qp->sq) || flow->posted % 4 == 0) {
        drv_ring_qp(flow->qp);
    }
}
