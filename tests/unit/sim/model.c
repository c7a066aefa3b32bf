/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What each request must do, and the checks that it did
 */

#include "flow.h"

#define CHECK(flow, op, ok, what) \
    sim_check(ok, "flow %u, request %u (opcode %u): %s", (flow)->number, \
              (unsigned)((op) - (flow)->ops), (op)->opcode, what)

void buffer_copy(Node *node, const Buffer *buffer, uint8_t *bytes, size_t len,
                 bool into_buffer)
{
    for (uint32_t i = 0; i < buffer->count; i++) {
        const DrvSge *sge = &buffer->sge[i];
        uint8_t *memory = host_memory(node->host, sge->addr, sge->length + 1);
        size_t n = MIN(len, sge->length);

        sim_check(memory[sge->length] == GUARD, "a buffer was overrun");
        if (n) {
            memcpy(into_buffer ? memory : bytes, into_buffer ? bytes : memory,
                   n);
            bytes += n;
            len -= n;
        }
    }
}

static bool buffer_holds(Node *node, const Buffer *buffer, size_t skip,
                         const uint8_t *data, size_t len)
{
    g_autofree uint8_t *bytes = g_malloc(skip + len + 1);

    buffer_copy(node, buffer, bytes, skip + len, false);
    return !memcmp(bytes + skip, data, len);
}

static uint64_t load_word(const uint8_t *bytes)
{
    uint64_t word;

    memcpy(&word, bytes, sizeof(word));
    return le64toh(word);
}

static void execute_atomic(uint8_t *place, Op *op, const DrvWr *wr)
{
    uint64_t word = load_word(place);

    memcpy(op->data, place, sizeof(word));
    if (op->opcode == RXF_WR_FETCH_ADD) {
        word += wr->value;
    } else if (op->opcode == RXF_WR_ATOMIC_WRITE || word == wr->compare) {
        word = wr->value;
    }
    word = htole64(word);
    memcpy(place, &word, sizeof(word));
}

static void note_flush(Flow *flow, const Op *op)
{
    uint64_t start = flow->target.addr + op->offset, end = start + op->length;

    for (uint64_t at = MAX(start & -PMEM_LINE, flow->target.addr);
         at < MIN(end + -end % PMEM_LINE, flow->target.addr +
                                          flow->target.length); at++) {
        flow->rounded[at - flow->target.addr] = at < start || at >= end;
    }
    memcpy(flow->flushed + op->offset, flow->shadow + op->offset, op->length);
}

void model_execute(Flow *flow, Op *op, const DrvWr *wr)
{
    uint8_t *place = flow->shadow + op->offset;

    /* After a local error the peer lives on, and hears nothing more */
    if ((op_is_send(op) || op->opcode == RXF_WR_WRITE_IMM) &&
        !(op->status && flow->doom == DOOM_LKEY)) {
        flow->receivers[flow->num_receivers++] = op - flow->ops;
        op->receive_status = op->status == RXF_WC_REM_INV_REQ_ERR
                             ? RXF_WC_LOC_LEN_ERR : op->status
                             ? RXF_WC_WR_FLUSH_ERR : RXF_WC_SUCCESS;
    }
    /* A fetch fails for its lkey only when the peer has executed it */
    if (op->status && !(op->status == RXF_WC_LOC_PROT_ERR && op_fetches(op))) {
        return;
    }
    if (op->opcode == RXF_WR_READ) {
        memcpy(op->data, place, op->length);
    } else if (op->opcode == RXF_WR_WRITE || op->opcode == RXF_WR_WRITE_IMM) {
        memcpy(place, op->data, op->length);
    } else if (op_modifies(op)) {
        execute_atomic(place, op, wr);
    } else if (op->persistent) {
        note_flush(flow, op);
    }
    if (op_modifies(op)) {
        memset(flow->writer + op->offset, op - flow->ops, op->length);
    }
    flow->to->additions += op->on_counter;
}

/* In the request's range of @image, leaving out what later ones write */
static bool has_arrived(const Flow *flow, const Op *op, const uint8_t *image)
{
    image += flow->target.addr - HOST_PMEM;
    for (uint32_t i = op->offset; i < op->offset + op->length; i++) {
        if (image[i] != flow->shadow[i] && flow->writer[i] <= op - flow->ops) {
            return false;
        }
    }
    return true;
}

static void check_addition(Flow *flow, const Op *op)
{
    uint8_t bytes[8];
    uint64_t found;

    buffer_copy(flow->from, &op->local, bytes, sizeof(bytes), false);
    found = load_word(bytes);
    CHECK(flow, op, found < flow->to->additions && !flow->to->seen[found],
          "the counter had that value before, or cannot have it");
    flow->to->seen[found] = true;
}

static bool is_write(const Op *op)
{
    return op->opcode == RXF_WR_WRITE || op->opcode == RXF_WR_WRITE_IMM;
}

static bool covers(const Op *op, uint32_t offset, size_t len)
{
    return offset >= op->offset && offset + len <= op->offset + op->length;
}

/* A fence holds back all that is behind it too */
#define FOR_EACH_OVERTAKER(later, flow, op) \
    for (const Op *later = (op) + 1; \
         later < &(flow)->ops[(flow)->posted] && !later->fenced; later++)

/* Each byte is as the READ found it, or as a WRITE that may overtake left it */
static void check_racing_read(Flow *flow, const Op *op, SimTally *tally)
{
    g_autofree uint8_t *bytes = g_malloc(op->length);

    buffer_copy(flow->from, &op->local, bytes, op->length, false);
    tally->overtaken_reads += op->length && memcmp(bytes, op->data, op->length);
    for (uint32_t i = 0, at = op->offset; i < op->length; i++, at++) {
        bool known = bytes[i] == op->data[i];

        FOR_EACH_OVERTAKER(later, flow, op) {
            known = known || (is_write(later) && covers(later, at, 1) &&
                              bytes[i] == later->data[at - later->offset]);
        }
        CHECK(flow, op, known, "it brought back what nothing had written");
    }
}

/* These bytes of the target change while a persistent FLUSH is unfinished */
void model_check_overtaker(const Flow *flow, uint32_t offset, size_t len)
{
    for (unsigned i = flow->completed; i < flow->posted; i++) {
        FOR_EACH_OVERTAKER(later, flow, &flow->ops[i]) {
            if (flow->ops[i].persistent && is_write(later) &&
                covers(later, offset, len)) {
                return;
            }
        }
    }
    sim_fail("flow %u: a request that must wait overtook a FLUSH",
             flow->number);
}

static void check_success(Flow *flow, const Op *op, SimTally *tally)
{
    Host *host = flow->to->host;

    CHECK(flow, op, !op->status, "it succeeded, and should have failed");
    if (op->on_counter) {
        check_addition(flow, op);
    } else if (op->races) {
        check_racing_read(flow, op, tally);
    } else if (op_fetches(op)) {
        CHECK(flow, op, buffer_holds(flow->from, &op->local, 0, op->data,
                                     op->length), "it brought back wrong data");
    }
    if (op_modifies(op) && flow_is_reliable(flow)) {
        CHECK(flow, op, has_arrived(flow, op, host->pmem),
              "it completed, and its data is not there");
    }
    if (op->persistent) {
        CHECK(flow, op, has_arrived(flow, op, host->durable),
              "the FLUSH completed, and its range is not durable");
        tally->flushes++;
    }
}

static void check_error_fields(const struct rxf_cqe *cqe)
{
    sim_check(!cqe->status || (cqe->opcode & cqe->byte_len) == UINT32_MAX,
              "an error completion has an opcode or a length");
}

/* A requester drops a response that meets a page fault */
static bool may_lose_answer(const Flow *flow, const Op *op)
{
    return !flow->lossless || (flow->from->pager.enabled && op_fetches(op));
}

/* A dead peer's last answers can be lost, and then only the timer is left */
static void check_failure(Flow *flow, const Op *op, uint32_t status)
{
    if (flow->failed) {
        CHECK(flow, op, status == RXF_WC_WR_FLUSH_ERR, "it was not flushed");
    } else if (status == RXF_WC_RETRY_EXC_ERR) {
        CHECK(flow, op, flow->spoiled && may_lose_answer(flow, op) &&
              drv_query_qp(flow->peer).state == RXF_QPS_ERR,
              "it gave up on a peer that was there");
    } else {
        CHECK(flow, op, status == op->status, "it failed with a wrong status");
    }
    flow->failed = true;
}

static uint32_t completion_opcode(const Op *op)
{
    static const uint8_t opcodes[] = {
        [RXF_WR_WRITE] = RXF_WC_WRITE, [RXF_WR_WRITE_IMM] = RXF_WC_WRITE,
        [RXF_WR_READ] = RXF_WC_READ, [RXF_WR_FLUSH] = RXF_WC_FLUSH,
        [RXF_WR_COMPARE_SWAP] = RXF_WC_COMPARE_SWAP,
        [RXF_WR_FETCH_ADD] = RXF_WC_FETCH_ADD,
        [RXF_WR_ATOMIC_WRITE] = RXF_WC_ATOMIC_WRITE,
        [RXF_WR_LOCAL_INV] = RXF_WC_LOCAL_INV,
        [RXF_WR_BIND_MW] = RXF_WC_BIND_MW, [RXF_WR_FAST_REG] = RXF_WC_FAST_REG,
    };

    return op_is_send(op) ? RXF_WC_SEND : opcodes[op->opcode];
}

static void sent(Flow *flow, const struct rxf_cqe *cqe, SimTally *tally)
{
    const Op *op = &flow->ops[flow->completed];

    sim_check(cqe->wr_id >= flow->completed && cqe->wr_id < flow->posted,
              "flow %u: request %u completed twice, or was never posted",
              flow->number, (unsigned)cqe->wr_id);
    for (; op < &flow->ops[cqe->wr_id]; op++) {
        CHECK(flow, op, !op->signaled && !flow->failed, "it never completed");
        check_success(flow, op, tally);
    }
    flow->completed = cqe->wr_id + 1;
    CHECK(flow, op, cqe->qpn == flow->qp->qpn, "its QP number is wrong");
    if (cqe->status || flow->failed) {
        check_failure(flow, op, cqe->status);
        tally->failed_requests++;
    } else {
        CHECK(flow, op, op->signaled && cqe->opcode == completion_opcode(op),
              "it has a completion that it should not have");
        check_success(flow, op, tally);
    }
}

/* Whether @cqe, and what is in @buffer, are what @op would leave */
static bool delivers(Flow *flow, const Op *op, const struct rxf_cqe *cqe,
                     const Buffer *buffer)
{
    uint32_t flags = op->opcode == RXF_WR_SEND ? 0 :
                     op->opcode == RXF_WR_SEND_INV ? RXF_WC_WITH_INV
                                                   : RXF_WC_WITH_IMM;

    if (cqe->byte_len != flow_header(flow) + op->length ||
        (cqe->flags & ~RXF_WC_GRH) != flags || (flags && cqe->imm != op->imm) ||
        cqe->opcode != (op_is_send(op) ? RXF_WC_RECV : RXF_WC_RECV_WRITE_IMM)) {
        return false;
    }
    return op_is_send(op) ? buffer_holds(flow->to, buffer, flow_header(flow),
                                         op->data, op->length)
                          : has_arrived(flow, op, flow->to->host->pmem);
}

static void received(Flow *flow, const struct rxf_cqe *cqe)
{
    const Op *op;
    bool known;

    sim_check(cqe->wr_id == flow->receives_completed &&
              cqe->wr_id < flow->receives_posted,
              "flow %u: receive %u completed out of turn", flow->number,
              (unsigned)cqe->wr_id);
    op = &flow->ops[flow->receivers[flow->receives_completed++]];
    /* The packet that is refused takes the receive, if it has the immediate */
    CHECK(flow, op, cqe->status == op->receive_status ||
          (cqe->status == RXF_WC_LOC_ACCESS_ERR &&
           op->status == RXF_WC_REM_ACCESS_ERR),
          "its receive has a wrong status");
    known = cqe->status || delivers(flow, op, cqe, &op->receive);
    /* Unreliable messages may be lost, late or doubled, but never damaged */
    for (unsigned i = 0; !known && !flow_is_reliable(flow) && !flow->lossless &&
         i < flow->num_receivers; i++) {
        known = delivers(flow, &flow->ops[flow->receivers[i]], cqe,
                         &op->receive);
    }
    CHECK(flow, op, known, "its receive got something else");
}

static bool next_completion(Flow *flow, DrvQueue *cq, const char *what,
                            struct rxf_cqe *cqe)
{
    if (!drv_poll(cq, cqe)) {
        return false;
    }
    sanitized_poll(cq == flow->qp->send_cq ? flow->from : flow->to, cq);
    check_error_fields(cqe);
    sim_note(cqe->wr_id << 8 | cqe->status);
    sim_trace("flow %u completes %s %u with status %u", flow->number, what,
              (unsigned)cqe->wr_id, cqe->status);
    return true;
}

static uint32_t ring_used(const DrvRing *ring)
{
    return (ring->index - drv_ring_consumer(ring)) % (1u << ring->log_slots);
}

void model_poll(Flow *flow, SimTally *tally)
{
    struct rxf_cqe cqe;
    int late;

    while (next_completion(flow, flow->qp->send_cq, "request", &cqe)) {
        events_completed(flow, &cqe);
        sent(flow, &cqe, tally);
    }
    while (next_completion(flow, flow->peer->recv_cq, "receive", &cqe)) {
        received(flow, &cqe);
    }
    late = flow->posted - flow->completed - ring_used(&flow->qp->sq);
    tally->late_completions += late > 0;
    sim_check(!late || (late > 0 && flow->from->host->config.nic.shuffle),
              "flow %u: its slots are not freed by completions, and by nothing "
              "else", flow->number);
}

void model_check_end(Flow *flow)
{
    const uint8_t *target = host_memory(flow->to->host, flow->target.addr, 1);
    bool exact = flow_is_reliable(flow) || flow->lossless;

    sim_check(!exact || flow->receives_completed == flow->num_receivers,
              "flow %u: a receive never completed", flow->number);
    sim_check(!flow->unannounced, "flow %u: an event never came", flow->number);
    for (size_t i = 0; i < flow->target.length; i++) {
        sim_check(target[i] == flow->shadow[i] ||
                  (!exact && flow->writer[i] != NOBODY &&
                   (target[i] ^ flow->shadow[i]) == 0xff),
                  "flow %u: byte %zu of its target is wrong", flow->number, i);
    }
}

void model_check_cut(Flow *flow)
{
    const uint8_t *found = host_memory(flow->to->host, flow->target.addr, 1);
    uint64_t start = flow->target.addr, end = start + flow->target.length;

    /* The lines at its ends are shared with other flows */
    for (uint64_t i = -start % PMEM_LINE; start + i < (end & -PMEM_LINE); i++) {
        sim_check(found[i] == flow->flushed[i] || flow->rounded[i],
                  "flow %u: after a power failure, pmem is not what was "
                  "flushed", flow->number);
    }
}

void model_check_counter(Node *node)
{
    uint64_t value = load_word(node->host->pmem);

    sim_check(value == node->additions, "%u additions came to %" PRIu64,
              node->additions, value);
}
