/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The event loop of a simulated cluster, and all that disturbs it
 *
 * Bad luck alone must not break a connection, or the model would have to
 * excuse every broken one. So when a flow has been stuck for a while, the
 * disturbances stop until it moves. It still has retries left by then.
 */

#include "flow.h"
#include "hw/rdma/roce/wire/packet.h"

#define CALM_AFTER      (PATIENCE / 16)
#define CALM_RETRIES    4
#define MAX_HOLD_UP     (PATIENCE / 32)     /* of a pause, full wire or sync */
#define SETTLE_TIME     (2 * MAX_HOLD_UP + 40 * MS)
#define TIME_LIMIT      (60 * SECOND)
#define STEP_LIMIT      2000000
#define MAX_RESIZES     4

typedef struct Network {
    Cluster cluster;
    SimTally *tally;
    RxfFaults faults;
    bool calm;
    uint32_t disturb_one_in;    /* steps */
    uint32_t think_time;        /* of the programs, at most */
    unsigned resizes;
    int64_t next_event;         /* the earliest that has been waited for */
} Network;

static int64_t now(const Network *net)
{
    return net->cluster.world->now;
}

static bool is_due(Network *net, int64_t time)
{
    if (time > now(net)) {
        net->next_event = MIN(net->next_event, time);
    }
    return time <= now(net);
}

/* For the times of a node, where zero is none */
static bool ends(Network *net, int64_t *until)
{
    bool over = *until && is_due(net, *until);

    *until = over ? 0 : *until;
    return over;
}

static int64_t hold_up(const Network *net)
{
    return now(net) + 1 + sim_below(sim_one_in(3) ? MAX_HOLD_UP : 50 * US);
}

static uint64_t pick_chance(void)
{
    static const uint8_t percent[] = { 0, 0, 1, 3, 10, 25 };

    return percent[sim_below(G_N_ELEMENTS(percent))] * (RXF_CERTAIN / 100);
}

static void pick_faults(RxfFaults *faults)
{
    faults->drop = pick_chance();
    faults->duplicate = pick_chance();
    faults->reorder = pick_chance();
    faults->corrupt = pick_chance() / 2;
    faults->rnr = pick_chance() / 2;
}

/* A new delay lets new frames overtake many that are still on their way */
static void apply_faults(Network *net, Node *node)
{
    RxfFaults faults = { 0 };

    if (!net->calm && !net->cluster.lossless) {
        faults = net->faults;
        faults.seed = sim_random();
        faults.delay_ns = sim_one_in(2) ? 0 : sim_below(3 * MS);
    }
    host_set_faults(node->host, faults);
}

static void set_calm(Network *net, bool calm)
{
    if (calm != net->calm) {
        sim_trace("the network is %s", calm ? "calm" : "rough");
        net->calm = calm;
        for (unsigned i = 0; i < net->cluster.num_nodes; i++) {
            apply_faults(net, &net->cluster.nodes[i]);
        }
    }
}

/* Where the device knows of a loss, the retries come as fast as the QP asks */
static bool is_stuck(Network *net, Flow *flow)
{
    RxfNic *dev = flow->from->host->nic;
    const RoceConn *conn = roce_conn_find(&dev->transport, flow->qp->qpn);

    if (conn->window.oldest_psn != flow->acknowledged ||
        drv_ring_consumer(&flow->qp->sq) == flow->qp->sq.index ||
        (!conn->qp.sq.sends.length && !flow->drained)) {
        flow->acknowledged = conn->window.oldest_psn;
        flow->progress_at = now(net);
        return false;
    }
    return conn->completer.retries >= CALM_RETRIES ||
           is_due(net, flow->progress_at + CALM_AFTER);
}

static void toggle_drain(Network *net, Flow *flow)
{
    int status = drv_set_state(flow->qp, flow->drained ? RXF_QPS_RTS
                                                       : RXF_QPS_SQD);

    sim_check(status == RXF_OK, "flow %u: its QP has failed", flow->number);
    net->tally->drains += flow->drained;
    flow->drained = !flow->drained;
}

static void disturb_flow(Network *net)
{
    Flow *flow = net->cluster.flows[sim_below(net->cluster.num_flows)];
    DrvQueue *cq = sim_one_in(2) ? flow->qp->send_cq : flow->qp->recv_cq;
    Flow *back = net->cluster.flows[flow->number ^ 1];

    if (sim_one_in(4)) {
        net->tally->reregistrations += pager_reregister(flow->to, flow->target);
    } else if (!flow->doom && !back->doom && sim_one_in(2)) {
        toggle_drain(net, flow);
    } else if (net->resizes++ < MAX_RESIZES) {
        int status = flow->srq ? drv_resize_srq(flow->srq,
                                                flow->srq->ring.log_slots)
                               : drv_resize_cq(cq, 6 + sim_below(2));

        sim_check(status == RXF_OK, "a resize failed");
        net->tally->resizes++;
    }
}

static void disturb(Network *net)
{
    unsigned number = sim_below(net->cluster.num_nodes);
    Node *node = &net->cluster.nodes[number];
    unsigned what = sim_below(5);

    /* Datagrams that wait for a page are lost in a migration */
    if (node->pager.num_regions &&
        (sim_one_in(2) || (net->cluster.lossless &&
                           node->host->nic->transport.backlog_bytes))) {
        pager_invalidate(node);
    } else if (what == 0 && !net->cluster.lossless && !node->paused_until) {
        sim_trace("host %u pauses", number + 1);
        node->paused_until = hold_up(net);
        rxf_nic_set_paused(node->host->nic, true);
        net->tally->pauses++;
    } else if (what == 1 && !node->wire_full_until) {
        sim_trace("host %u has a full wire", number + 1);
        node->wire_full_until = hold_up(net);
        host_set_wire_full(node->host, true);
        net->tally->full_wires++;
    } else if (what == 2) {
        sim_trace("host %u migrates", number + 1);
        sanitized_check(node, net->tally);
        host_migrate(node->host);
        node->has_migrated = true;
        node->paused_until = node->sync_ends = 0;
        net->tally->migrations++;
        apply_faults(net, node);
    } else if (what == 3) {
        apply_faults(net, node);
    } else {
        disturb_flow(net);
    }
}

static bool step_node(Network *net, Node *node)
{
    Host *host = node->host;

    if (host_is_syncing(host) && !node->sync_ends) {
        node->sync_ends = hold_up(net);
    }
    if (node->pager.enabled && !node->pager.fault_ends &&
        drv_next_fault(&host->drv, &node->pager.fault)) {
        node->pager.fault_ends = net->calm ? now(net) : hold_up(net);
    }
    if (ends(net, &node->pager.fault_ends)) {
        pager_resolve(node);
    } else if (ends(net, &node->paused_until)) {
        rxf_nic_set_paused(host->nic, false);
    } else if (ends(net, &node->wire_full_until)) {
        host_set_wire_full(host, false);
    } else if (ends(net, &node->sync_ends)) {
        sim_trace("host %u has synced", host->drv.mac[5]);
        host_finish_sync(host, true);
    } else if (!(sim_below(3) && host_deliver(host)) && !host_run(host) &&
               !host_deliver(host)) {
        is_due(net, host->timer);
        return false;
    }
    return true;
}

static bool step_flow(Network *net, Flow *flow)
{
    unsigned receives = flow->receives_posted;

    if (flow->drained && (net->calm || sim_one_in(20))) {
        toggle_drain(net, flow);
        return true;
    }
    if (receives < flow->num_receivers && is_due(net, flow->next_receive)) {
        flow_post_receive(flow);
        if (flow->receives_posted != receives) {
            flow->next_receive = now(net) + sim_below(net->think_time);
            return true;
        }
    }
    if (flow_can_post(flow) && is_due(net, flow->next_post)) {
        do {
            flow_post(flow);
            net->tally->requests++;
            net->tally->xrc_requests += flow->qp->type == RXF_QPT_XRC_INI;
        } while (flow_can_post(flow) && sim_below(4));
        flow->next_post = now(net) + sim_below(net->think_time);
        return true;
    }
    return false;
}

/* One node or one flow does one thing. False: none has anything to do now. */
static bool step(Network *net)
{
    Cluster *cluster = &net->cluster;
    unsigned actors = cluster->num_nodes + cluster->num_flows;
    unsigned first = sim_below(actors);

    for (unsigned n = 0; n < actors; n++) {
        unsigned i = (first + n) % actors;

        if (i < cluster->num_flows
            ? step_flow(net, cluster->flows[i])
            : step_node(net, &cluster->nodes[i - cluster->num_flows])) {
            return true;
        }
    }
    return false;
}

/* Returns whether every flow has finished */
static bool check_flows(Network *net)
{
    bool finished = true, stuck = false;

    for (unsigned i = 0; i < net->cluster.num_flows; i++) {
        Flow *flow = net->cluster.flows[i];

        model_poll(flow, net->tally);
        stuck |= is_stuck(net, flow);
        finished &= flow->completed == flow->planned &&
                    (flow->receives_completed == flow->num_receivers ||
                     !(flow_is_reliable(flow) || flow->lossless));
    }
    events_poll(&net->cluster, net->tally);
    set_calm(net, stuck || finished);
    return finished;
}

/* With nothing else to wait for, resuming a QP is no longer left to chance */
static bool resume_a_flow(Network *net)
{
    for (unsigned i = 0; i < net->cluster.num_flows; i++) {
        if (net->cluster.flows[i]->drained) {
            toggle_drain(net, net->cluster.flows[i]);
            return true;
        }
    }
    return false;
}

/* Goes on for a while after the end, so that stragglers can do their harm */
static void run(Network *net)
{
    int64_t end = RXF_NEVER;

    for (unsigned steps = 0; now(net) < end; steps++) {
        net->next_event = end;
        if (check_flows(net) && end == RXF_NEVER) {
            end = net->next_event = now(net) + SETTLE_TIME;
        }
        sim_check(steps < STEP_LIMIT && now(net) < TIME_LIMIT,
                  "the flows never finish");
        if (step(net)) {
            if (!net->calm && sim_one_in(net->disturb_one_in)) {
                disturb(net);
            }
        } else if (net->next_event != RXF_NEVER) {
            net->cluster.world->now = net->next_event;
        } else {
            sim_check(resume_a_flow(net), "the flows are stuck");
        }
    }
}

static void on_send(Host *from, const uint8_t *frame, size_t len)
{
    Network *net = from->world->opaque;
    uint32_t icrc;
    RoceRoute route;
    RocePacket pkt;

    memcpy(&icrc, frame + len - sizeof(icrc), sizeof(icrc));
    sim_note(le32toh(icrc) + now(net));
    if (from->world->verbose &&
        roce_packet_parse(frame, len, &route, &pkt) == ROCE_PARSE_OK) {
        sim_trace("%" PRId64 " host %u sends %s to QP 0x%x: PSN 0x%x, flags "
                  "0x%x, syndrome 0x%x", now(net), from->drv.mac[5],
                  roce_op_name(pkt.op), pkt.dest_qpn, pkt.psn, pkt.flags,
                  pkt.syndrome);
    }
}

/* Only its own flow touches a target, so this is behind any unfinished FLUSH */
static void on_write(Host *host, uint64_t addr, size_t len,
                     const RxfOrigin *origin)
{
    Network *net = host->world->opaque;

    pager_check_write(&net->cluster.nodes[host->drv.mac[5] - 1], origin->key,
                      addr, len);
    for (unsigned i = 0; i < net->cluster.num_flows; i++) {
        const Flow *flow = net->cluster.flows[i];

        if (flow->to->host == host && !host->config.pmem_in_file &&
            addr - flow->target.addr < flow->target.length &&
            host_is_flushing(host, flow->target.addr, flow->target.length)) {
            model_check_overtaker(flow, addr - flow->target.addr, len);
            net->tally->overtaken_flushes++;
        }
    }
}

static void finish_node(Node *node, SimTally *tally)
{
    Host *host = node->host;

    model_check_counter(node);
    sanitized_check(node, tally);
    traced_check(node, tally);
    tally->lost_bytes += host_cut_power(host, 0);
    tally->power_cuts++;
    tally->frames += rxf_nic_counter(host->nic, RXF_CNT_TX_PACKETS);
    tally->faults += rxf_nic_counter(host->nic, RXF_CNT_INJECTED_FAULTS);
    tally->retransmissions += rxf_nic_counter(host->nic,
                                              RXF_CNT_RETRANSMISSIONS);
    tally->timeouts += rxf_nic_counter(host->nic, RXF_CNT_TIMEOUTS);
    tally->duplicates += rxf_nic_counter(host->nic, RXF_CNT_DUPLICATE_REQUESTS);
    tally->rnr_naks += rxf_nic_counter(host->nic, RXF_CNT_TX_NAK_RNR);
    tally->icrc_errors += rxf_nic_counter(host->nic, RXF_CNT_ICRC_ERRORS);
    tally->page_faults += rxf_nic_counter(host->nic, RXF_CNT_PAGE_FAULTS);
    tally->invalidated_pages += rxf_nic_counter(host->nic,
                                                RXF_CNT_INVALIDATED_PAGES);
}

void sim_network(bool verbose, SimTally *tally)
{
    Network net = { .tally = tally, .calm = true };
    Cluster *cluster = &net.cluster;

    cluster_init(cluster, verbose);
    cluster->world->on_send = on_send;
    cluster->world->on_write = on_write;
    cluster->world->opaque = &net;
    pick_faults(&net.faults);
    net.disturb_one_in = 10 << sim_below(7);
    net.think_time = sim_one_in(2) ? 10 * US : 2 * MS;
    run(&net);

    check_flows(&net);
    for (unsigned i = 0; i < cluster->num_flows; i++) {
        Flow *flow = cluster->flows[i];

        model_check_end(flow);
        tally->psn_wraps += le32toh(drv_query_qp(flow->qp).sq_psn) <
                            flow->first_psn;
    }
    for (unsigned i = 0; i < cluster->num_nodes; i++) {
        finish_node(&cluster->nodes[i], tally);
    }
    for (unsigned i = 0; i < cluster->num_flows; i++) {
        model_check_cut(cluster->flows[i]);
    }
    cluster_free(cluster);
}
