/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * When completions and their events come: timestamps and moderation
 */

#include "flow.h"

void events_start(Flow *flow)
{
    flow->max_count = sim_below(5);
    flow->period_us = sim_one_in(2) ? 0 : sim_below(RXF_MAX_MODERATION_US + 1);
    sim_check(drv_moderate_cq(flow->qp->send_cq, flow->max_count,
                              flow->period_us) == RXF_OK, "cannot moderate");
    drv_arm_cq(flow->qp->send_cq, false);
}

void events_completed(Flow *flow, const struct rxf_cqe *cqe)
{
    int64_t timestamp = le64toh(cqe->timestamp);

    sim_check(timestamp >= flow->last_timestamp &&
              timestamp <= flow->from->host->world->now,
              "flow %u: a timestamp is out of order", flow->number);
    flow->last_timestamp = timestamp;
    if (!flow->unannounced++) {
        flow->first_unannounced = timestamp;
    }
}

static void announced(Flow *flow, SimTally *tally)
{
    int64_t waited = flow->from->host->world->now - flow->first_unannounced;

    sim_check(flow->unannounced &&
              (waited >= flow->period_us * US ||
               (flow->max_count && flow->unannounced >= flow->max_count)),
              "flow %u: an event came too soon", flow->number);
    tally->moderated_events += flow->unannounced > 1 && flow->period_us;
    flow->unannounced = 0;
    drv_arm_cq(flow->qp->send_cq, false);
}

void events_poll(Cluster *cluster, SimTally *tally)
{
    for (unsigned n = 0; n < cluster->num_nodes; n++) {
        Node *node = &cluster->nodes[n];
        struct rxf_event event;

        while (drv_next_event(&node->host->drv, RXF_RING_COMPLETION_EQ,
                              &event)) {
            for (unsigned i = 0; i < cluster->num_flows; i++) {
                Flow *flow = cluster->flows[i];

                if (flow->from == node &&
                    flow->qp->send_cq->handle == le32toh(event.handle)) {
                    announced(flow, tally);
                }
            }
        }
    }
}
