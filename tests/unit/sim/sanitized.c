/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The programs under the sanitizer: their notes, and that it blames them only
 * for the fences that they leave out
 */

#include "flow.h"
#include "hw/rdma/sanitize/sanitizer.h"

/* Not by doorbell, which would let the NIC run and so change the history */
static void note(Node *node, enum rxf_note_about about, uint32_t handle,
                 enum rxf_note_type type)
{
    struct rxf_command cmd = { .handle = htole32(handle),
                               .note = { .about = about, .type = type } };
    RxfError err;

    /* In other seeds it has no witness */
    if (sim_seed() % 4 == 1) {
        sim_check(!san_note(&node->host->nic->transport.verbs, &cmd, &err),
                  "%s", err.text);
    }
}

/* A request that is spoiled reaches another range than it says */
static bool lacks_fence(const Flow *flow, const Op *op)
{
    for (const Op *earlier = op; !earlier->fenced &&
         earlier-- > &flow->ops[flow->completed];) {
        if (op_fetches(earlier) &&
            (op->opcode == RXF_WR_SEND_INV || op->status || earlier->status ||
             (op_modifies(op) && ops_overlap(op, earlier)))) {
            return true;
        }
    }
    return false;
}

void sanitized_post(Flow *flow, const Op *op)
{
    flow->from->has_dared |= lacks_fence(flow, op);
    note(flow->from, RXF_ABOUT_SQ, flow->qp->qpn, RXF_NOTE_POSTED);
}

void sanitized_post_receive(Flow *flow)
{
    note(flow->to, flow->srq ? RXF_ABOUT_SRQ : RXF_ABOUT_RQ,
         flow->srq ? flow->srq->handle : flow->peer->qpn, RXF_NOTE_POSTED);
}

void sanitized_poll(Node *node, DrvQueue *cq)
{
    note(node, RXF_ABOUT_CQ, cq->handle, RXF_NOTE_POLLED);
}

void sanitized_check(Node *node, SimTally *tally)
{
    const GPtrArray *all = san_findings(&node->host->nic->transport.verbs);

    for (unsigned i = 0; all && i < all->len; i++) {
        const SanFinding *it = all->pdata[i];

        sim_check(san_rules[it->rule].is_note ||
                  (it->rule == SAN_MISSING_FENCE && node->has_dared),
                  "a false alarm about request %u of QP 0x%x: %s: %s",
                  (unsigned)it->subject.wr_id, it->subject.qpn,
                  san_rules[it->rule].name, it->text);
        tally->missing_fences += it->rule == SAN_MISSING_FENCE;
    }
}
