/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Two hosts for a test
 */

#include "hw/rdma/base/random.h"
#include "pair.h"

HostConfig pair_config(void)
{
    return (HostConfig) {
        .nic.flush = true,
        .ram_size = 16 << 20,
        .pmem_size = PMEM_SIZE,
    };
}

static void end_init(End *end, World *world, HostConfig config)
{
    uint32_t flush = config.nic.flush ? DRV_ACCESS_FLUSH : 0;
    uint32_t rights = DRV_ACCESS_RW | RXF_ACCESS_MW_BIND;
    uint64_t addr;

    end->host = host_new(world, config);
    end->drv = &end->host->drv;
    addr = host_alloc(end->host, BUF_SIZE, DRV_PAGE_SIZE);
    end->buf = host_memory(end->host, addr, BUF_SIZE);
    for (size_t i = 0; i < BUF_SIZE / sizeof(uint64_t); i++) {
        ((uint64_t *)end->buf)[i] = rxf_random(world->hosts->len, i);
    }
    end->original = g_memdup2(end->buf, BUF_SIZE);
    end->mr = drv_reg_mr(end->drv, 0, addr, BUF_SIZE,
                         rights | (flush & RXF_ACCESS_FLUSH_GLOBAL));
    end->pmem = drv_reg_mr(end->drv, 0, HOST_PMEM, PMEM_SIZE, rights | flush);
}

Pair *pair_hosts(HostConfig a, HostConfig b)
{
    Pair *p = g_new0(Pair, 1);

    p->world = world_new();
    p->world->verbose = true;
    end_init(&p->a, p->world, a);
    end_init(&p->b, p->world, b);
    p->a.ah = drv_create_ah(p->a.drv, 0, drv_av(p->a.drv, p->b.drv));
    p->b.ah = drv_create_ah(p->b.drv, 0, drv_av(p->b.drv, p->a.drv));
    world_address(&p->stranger, 99);
    return p;
}

void pair_create(Pair *p, DrvQpInit a, DrvQpInit b)
{
    p->a.qp = drv_create_qp(p->a.drv, a);
    p->b.qp = drv_create_qp(p->b.drv, b);
    p->a.cq = p->a.qp->send_cq;
    p->b.cq = p->b.qp->send_cq;
    p->a.attr = drv_default_attr(drv_av(p->a.drv, p->b.drv), p->b.qp->qpn);
    p->b.attr = drv_default_attr(drv_av(p->b.drv, p->a.drv), p->a.qp->qpn);
}

void pair_start(Pair *p)
{
    drv_bring_up(p->a.qp, p->a.attr);
    drv_bring_up(p->b.qp, p->b.attr);
}

Pair *pair_idle(enum rxf_qp_type type)
{
    Pair *p = pair_hosts(pair_config(), pair_config());
    DrvQpInit init = { .type = type, .privileged = type == RXF_QPT_GSI };

    pair_create(p, init, init);
    return p;
}

Pair *pair_new(enum rxf_qp_type type)
{
    Pair *p = pair_idle(type);

    pair_start(p);
    return p;
}

void pair_connect(Pair *p, enum rxf_qp_type type)
{
    pair_create(p, (DrvQpInit) { .type = type }, (DrvQpInit) { .type = type });
    pair_start(p);
}

void pair_free(Pair *p)
{
    world_free(p->world);
    g_free(p->a.original);
    g_free(p->b.original);
    g_free(p);
}

DrvWr pair_wr(Pair *p, uint64_t id, uint32_t opcode, uint32_t length)
{
    bool datagram = p->a.qp->type == RXF_QPT_UD || p->a.qp->type == RXF_QPT_GSI;

    return (DrvWr) {
        .id = id,
        .opcode = opcode,
        .flags = RXF_SEND_SIGNALED,
        .sge = drv_sge(p->a.mr, 0, length),
        .length = length,
        .addr = p->b.mr.addr,
        .rkey = p->b.mr.key,
        .placement = RXF_FLUSH_GLOBAL,
        .ah = datagram ? p->a.ah : 0,
        .qpn = p->b.qp->qpn,
        .qkey = DRV_QKEY,
    };
}

DrvWr pair_pmem_write(Pair *p, uint64_t id, uint32_t offset, uint32_t length)
{
    DrvWr wr = pair_wr(p, id, RXF_WR_WRITE, length);

    wr.addr = HOST_PMEM + offset;
    wr.rkey = p->b.pmem.key;
    return wr;
}

DrvWr pair_flush(Pair *p, uint64_t id, uint32_t offset, uint32_t length)
{
    DrvWr wr = pair_pmem_write(p, id, offset, length);

    wr.opcode = RXF_WR_FLUSH;
    wr.sge.length = 0;
    wr.placement = RXF_FLUSH_PERSISTENT;
    return wr;
}

struct rxf_cqe pair_do(Pair *p, DrvWr wr, enum rxf_wc_status status)
{
    wr.flags |= RXF_SEND_SIGNALED;
    drv_post_send(p->a.qp, wr);
    return drv_expect(p->a.cq, wr.id, status);
}

void end_recv(End *end, uint64_t id, uint32_t length)
{
    drv_post_recv(end->qp, id, drv_sge(end->mr, 0, length));
}

void end_set_port(End *end, bool link_up, uint32_t mtu)
{
    rxf_nic_set_carrier(end->host->nic, link_up);
    rxf_nic_write_reg(end->host->nic, RXF_REG_MTU, mtu);
}

uint64_t end_word(End *end, size_t offset)
{
    uint64_t word;

    memcpy(&word, end->buf + offset, sizeof(word));
    return le64toh(word);
}

void assert_untouched(End *end)
{
    world_run(end->host->world, 0);
    g_assert_cmpmem(end->buf, BUF_SIZE, end->original, BUF_SIZE);
}

void assert_no_cqe(DrvQueue *cq)
{
    Host *host = cq->ring.drv->opaque;
    struct rxf_cqe cqe;

    world_run(host->world, 0);
    if (drv_poll(cq, &cqe)) {
        g_error("request %u completed, with status %u", (unsigned)cqe.wr_id,
                cqe.status);
    }
}

void assert_event(End *end, enum rxf_event_type type, uint32_t handle)
{
    struct rxf_event event;

    world_run(end->host->world, 0);
    g_assert_true(drv_next_event(end->drv, type == RXF_EVENT_COMPLETION
                                 ? RXF_RING_COMPLETION_EQ : RXF_RING_ASYNC_EQ,
                                 &event));
    g_assert_cmpuint(le32toh(event.type), ==, type);
    g_assert_cmpuint(le32toh(event.handle), ==, handle);
}

void assert_no_event(End *end, enum rxf_port_ring eq)
{
    struct rxf_event event;

    world_run(end->host->world, 0);
    if (drv_next_event(end->drv, eq, &event)) {
        g_error("there is an event of type %u", le32toh(event.type));
    }
}

void assert_logged(End *end, const char *text)
{
    world_run(end->host->world, 0);
    if (!strstr(end->host->last_log, text)) {
        g_error("'%s' is not in '%s'", text, end->host->last_log);
    }
}
