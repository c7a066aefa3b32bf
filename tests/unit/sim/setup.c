/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A random cluster: nodes, connections, and a flow each way on those
 */

#include "flow.h"

#define SMALL_TARGET    (12 << 10)
/* At MTU 256, more packets than a requester's window */
#define LARGE_TARGET    (96 << 10)
#define TARGET_RIGHTS   (DRV_ACCESS_RW | DRV_ACCESS_FLUSH)
#define PSN_SPACE       (1 << 24)
#define XRC_DOMAIN      1

static void node_init(Node *node, World *world, size_t pmem_size)
{
    Host *host = host_new(world, (HostConfig) {
        .nic = { .flush = true, .patience_ns = PATIENCE,
                 .sanitize = sim_seed() % 2, .shuffle = sim_seed() % 3 == 2,
                 .shuffle_seed = sim_seed() },
        .ram_size = NODE_RAM,
        .pmem_size = pmem_size + -pmem_size % PMEM_LINE,
        .pmem_in_file = sim_one_in(3),
        .record_slots = sim_seed() % 5 == 4 ? RECORD_SLOTS : 0,
    });
    uint64_t pages[NODE_RAM / DRV_PAGE_SIZE];

    node->host = host;
    node->pager.enabled = sim_one_in(4);
    node->ram = pager_register(node, HOST_RAM, NODE_RAM,
                               DRV_ACCESS_RW | RXF_ACCESS_MW_BIND);
    node->counter = pager_register(node, HOST_PMEM, 8, DRV_ACCESS_RW);
    for (size_t i = 0; i < G_N_ELEMENTS(pages); i++) {
        pages[i] = htole64(HOST_RAM + i * DRV_PAGE_SIZE);
    }
    node->page_list = host_alloc(host, sizeof(pages), 8);
    memcpy(host_memory(host, node->page_list, 1), pages, sizeof(pages));
}

static uint32_t new_key(Node *node, enum rxf_key_type type)
{
    uint32_t key;
    int status = drv_create_key(&node->host->drv, (struct rxf_key_attr) {
        .type = type,
        .max_pages = htole32(NODE_RAM / DRV_PAGE_SIZE),
    }, &key);

    sim_check(status == RXF_OK, "cannot create a key");
    return key;
}

/* Makes the QP that @flow posts to and @back is received on; for XRC, two */
static void create_qp(Flow *flow, Flow *back, enum rxf_qp_type type)
{
    Drv *drv = &flow->from->host->drv;
    unsigned log_slots = 1 + sim_below(6);
    DrvQpInit init = {
        .type = type,
        .log_slots = log_slots,
        .log_slot_size = 9,
        .privileged = sim_one_in(3),
        .context = sim_below(3),
    };

    init.send_cq = drv_create_cq_ex(drv, log_slots, RXF_CQ_TIMESTAMPS,
                                    init.context);
    init.recv_cq = drv_create_cq_ex(drv, log_slots, sim_one_in(2)
                                    ? RXF_CQ_IGNORE_OVERRUN : 0, init.context);
    if (type != RXF_QPT_XRC_INI && !back->doom && sim_one_in(4)) {
        init.srq = back->srq = drv_create_srq(drv, 0, MIN(log_slots, 4));
    }
    flow->depth = 1 << sim_below(8);
    flow->privileged = init.privileged;
    flow->qp = back->peer = drv_create_qp(drv, init);
    if (type == RXF_QPT_XRC_INI) {
        init.type = RXF_QPT_XRC_TGT;
        init.xrcd = XRC_DOMAIN;
        back->peer = drv_create_qp(drv, init);
        back->srq = drv_create_xrc_srq(drv, 0, MIN(log_slots, 4), XRC_DOMAIN,
                                       init.recv_cq);
    }
    flow->first_psn = sim_one_in(2) ? PSN_SPACE - 1 - sim_below(60)
                                    : sim_below(PSN_SPACE);
}

static void start_qp(Flow *flow, Flow *back, uint8_t path_mtu, bool ipv6)
{
    struct rxf_av av = drv_av(flow->qp->drv, flow->peer->drv);
    struct rxf_qp_attr attr;

    av.sgid[0] = av.dgid[0] = ipv6 ? 0xfd : 0;
    av.vlan = htole16(sim_one_in(4) ? 5 : RXF_NO_VLAN);
    attr = drv_default_attr(av, flow->peer->qpn);
    attr.path_mtu = path_mtu;
    attr.sq_psn = htole32(flow->first_psn);
    attr.rq_psn = htole32(back->first_psn);
    attr.timeout = 4 + sim_below(7);
    attr.min_rnr_timer = 8 + sim_below(6);
    attr.max_rd_atomic = flow->depth;
    attr.max_dest_rd_atomic = back->depth;
    drv_bring_up(flow->qp, attr);
    if (back->peer != flow->qp) {
        attr.dest_qpn = htole32(back->qp->qpn);
        attr.state = RXF_QPS_RTR;
        drv_bring_up(back->peer, attr);
    }
    flow->ah = drv_create_ah(flow->qp->drv, 0, av);
}

static void bind_target_window(Flow *flow)
{
    flow->target_window = new_key(flow->to, RXF_KEY_WINDOW_2);
    drv_post_send(flow->peer, (DrvWr) {
        .opcode = RXF_WR_BIND_MW, .flags = RXF_SEND_SIGNALED,
        .rkey = flow->target_window, .new_rkey = flow->target_window,
        .mr_key = flow->target.key, .access = TARGET_RIGHTS,
        .addr = flow->target.addr, .length = flow->target.length,
    });
    drv_expect(flow->peer->send_cq, 0, RXF_WC_SUCCESS);
}

static void flow_init(Flow *flow)
{
    Host *host = flow->to->host;
    uint64_t offset = flow->target.addr - HOST_PMEM;
    size_t size = flow->target.length;

    flow->target = pager_register(flow->to, flow->target.addr, size,
                                  TARGET_RIGHTS | RXF_ACCESS_MW_BIND);
    flow->shadow = g_malloc(size);
    flow->writer = memset(g_malloc(size), NOBODY, size);
    sim_fill(flow->shadow, size);
    flow->flushed = g_memdup2(flow->shadow, size);
    flow->rounded = g_new0(bool, size);
    memcpy(host->pmem + offset, flow->shadow, size);
    memcpy(host->durable + offset, flow->shadow, size);
    flow->own_key = new_key(flow->from, flow->privileged ? RXF_KEY_FAST_REG
                                                         : RXF_KEY_WINDOW_2);
    flow->max_message = flow_is_reliable(flow) ? size : MIN(size, 1000);
    if (flow->qp->type == RXF_QPT_RC && sim_one_in(2)) {
        bind_target_window(flow);
    }
    sim_trace("flow %u: %u requests from QP 0x%x to QP 0x%x, of type %d",
              flow->number, flow->planned, flow->qp->qpn, flow->peer->qpn,
              flow->qp->type);
}

static void connect_flows(Flow *flow, Flow *back)
{
    enum rxf_qp_type type = !sim_one_in(4) ? RXF_QPT_RC :
                            sim_one_in(3) ? RXF_QPT_UD : RXF_QPT_UC;
    bool large = MAX(flow->target.length, back->target.length) > SMALL_TARGET;
    uint8_t path_mtu = large || sim_one_in(2) ? 1 : 1 + sim_below(5);
    bool ipv6 = sim_one_in(3);

    /* What the other direction had in flight would be anyone's guess */
    if (type == RXF_QPT_RC && sim_one_in(4)) {
        flow->doom = 1 + sim_below(NUM_DOOMS - 1);
        flow->doomed_op = sim_below(flow->planned);
        back->planned = 0;
    } else if (type == RXF_QPT_RC && sim_one_in(5)) {
        type = RXF_QPT_XRC_INI;
    }
    create_qp(flow, back, type);
    create_qp(back, flow, type);
    start_qp(flow, back, path_mtu, ipv6);
    start_qp(back, flow, path_mtu, ipv6);
    flow_init(flow);
    flow_init(back);
    events_start(flow);
    events_start(back);
}

/* Gives the flow its place in its peer's pmem, of which @used is taken */
static void plan_flow(Cluster *cluster, unsigned from, unsigned to,
                      size_t *used)
{
    Flow *flow = g_new0(Flow, 1);

    flow->number = cluster->num_flows;
    flow->from = &cluster->nodes[from];
    flow->to = &cluster->nodes[to];
    flow->lossless = cluster->lossless;
    flow->planned = 1 + sim_below(sim_one_in(20) ? MAX_OPS : 30);
    flow->target.addr = HOST_PMEM + used[to];
    flow->target.length = !flow->number && sim_one_in(20) ? LARGE_TARGET :
                          16 + sim_below(sim_one_in(4) ? SMALL_TARGET - 16
                                                       : 1500);
    used[to] += (flow->target.length + 7) & ~7;
    cluster->flows[cluster->num_flows++] = flow;
}

void cluster_init(Cluster *cluster, bool verbose)
{
    unsigned connections = 1 + sim_below(MAX_FLOWS / 2);
    size_t used[G_N_ELEMENTS(cluster->nodes)] = { 8, 8, 8 };

    *cluster = (Cluster) { .world = world_new() };
    cluster->world->verbose = verbose;
    cluster->world->has_lanes = sim_one_in(2);
    cluster->num_nodes = 2 + sim_below(2);
    cluster->lossless = sim_one_in(8);
    while (connections--) {
        unsigned a = sim_below(cluster->num_nodes);
        unsigned b = sim_one_in(8) ? a : (a + 1) % cluster->num_nodes;

        plan_flow(cluster, a, b, used);
        plan_flow(cluster, b, a, used);
    }
    for (unsigned i = 0; i < cluster->num_nodes; i++) {
        node_init(&cluster->nodes[i], cluster->world, used[i]);
    }
    for (unsigned i = 0; i < cluster->num_flows; i += 2) {
        connect_flows(cluster->flows[i], cluster->flows[i + 1]);
    }
}

void cluster_free(Cluster *cluster)
{
    for (unsigned i = 0; i < cluster->num_flows; i++) {
        Flow *flow = cluster->flows[i];

        for (unsigned n = 0; n < flow->posted; n++) {
            g_free(flow->ops[n].data);
        }
        g_free(flow->shadow);
        g_free(flow->flushed);
        g_free(flow->rounded);
        g_free(flow->writer);
        g_free(flow);
    }
    world_free(cluster->world);
}
