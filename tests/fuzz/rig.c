/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The engine that an input is played against, and the objects it starts with
 */

#include "fuzz.h"

#define RAM_SIZE        (66 * DRV_PAGE_SIZE)
#define BYSTANDER_PD    1
#define PEER_QPN        0x4242

const uint8_t rig_group[ROCE_GID_LEN] = { [10] = 0xff, 0xff, 239, 0, 0, 1 };

Rig *rig_new(const Step *setup)
{
    Rig *rig = g_new0(Rig, 1);
    Host *host;

    rig->world = world_new();
    rig->host = host = host_new(rig->world, (HostConfig) {
        .nic.flush = !(setup->flags & SETUP_NO_FLUSH),
        .nic.platform = setup->flags & SETUP_READ_PERSISTS
                        ? PMEM_DDIO_OFF : PMEM_STRICT,
        .nic.mirror_loopback = setup->flags & SETUP_MIRRORS,
        .nic.patience_ns = setup->flags & SETUP_PATIENT ? SECOND : 0,
        .nic.sanitize = setup->flags & SETUP_SANITIZES,
        .nic.shuffle = setup->flags & SETUP_SHUFFLES,
        .ram_size = RAM_SIZE,
        .pmem_size = RIG_PMEM_SIZE,
        .record_slots = setup->flags & SETUP_RECORDS ? 64 : 0,
    });
    /* Or a finding could depend on what malloc() returned */
    memset(host->ram, 0, RAM_SIZE);
    rig->nic = host->nic;
    rig->verbs = &rig->nic->transport.verbs;
    rig->buffer = host_alloc(host, RIG_BUFFER_SIZE, DRV_PAGE_SIZE);
    rig->spare = host_alloc(host, RIG_SPARE_PAGES * DRV_PAGE_SIZE,
                            DRV_PAGE_SIZE);
    world_address(&rig->peer, 99);
    return rig;
}

static void add_key(Rig *rig, struct rxf_key_attr attr)
{
    uint32_t key;

    g_assert_cmpint(drv_create_key(&rig->host->drv, attr, &key), ==, RXF_OK);
}

static void add_keys(Rig *rig)
{
    const uint64_t scattered[] = { rig->buffer + 2 * DRV_PAGE_SIZE,
                                   rig->buffer };
    uint32_t flush = rig->verbs->flush ? DRV_ACCESS_FLUSH : 0;
    uint32_t rights = DRV_ACCESS_RW | RXF_ACCESS_MW_BIND |
                      (flush & RXF_ACCESS_FLUSH_GLOBAL);
    Drv *drv = &rig->host->drv;

    drv_reg_mr(drv, 0, rig->buffer, RIG_BUFFER_SIZE, rights);
    drv_stage(drv, 0, scattered, G_N_ELEMENTS(scattered));
    add_key(rig, (struct rxf_key_attr) {
        .type = RXF_KEY_REGION,
        .iova = htole64(-2 * (uint64_t)DRV_PAGE_SIZE + 4000),
        .length = htole64(1000),
        .offset = htole32(4000),
        .page_shift = RXF_PAGE_SHIFT,
        .access = htole32(rights),
    });
    drv_reg_mr(drv, 0, HOST_PMEM, RIG_PMEM_SIZE, rights | flush);
    drv_reg_mr(drv, 0, rig->buffer, DRV_PAGE_SIZE, RXF_ACCESS_MW_BIND);
    add_key(rig, (struct rxf_key_attr) { .type = RXF_KEY_DMA,
                                         .access = htole32(rights) });
    add_key(rig, (struct rxf_key_attr) { .type = RXF_KEY_FAST_REG,
                                         .max_pages = htole32(4) });
    drv_reg_on_demand(drv, 0, 2 * 1024 * 1024 - 100, UINT64_C(1) << 40,
                      rights | flush);
    rig->bystander_mr = drv_reg_mr(drv, BYSTANDER_PD,
                                   host_alloc(rig->host, 64, DRV_PAGE_SIZE), 64,
                                   rights);
    add_key(rig, (struct rxf_key_attr) { .type = RXF_KEY_WINDOW_1 });
    add_key(rig, (struct rxf_key_attr) { .type = RXF_KEY_WINDOW_2 });
}

static DrvQp *add_qp(Rig *rig, const Step *setup, DrvQpInit init,
                     struct rxf_av av)
{
    bool loops = roce_port_is_local(&rig->nic->transport.port, av.dmac);
    struct rxf_qp_attr attr;
    DrvQp *qp;

    init.log_slots = init.log_slots ?: 3;
    init.log_slot_size = init.log_slot_size ?: 8;
    init.context = init.context ?: init.privileged ? 0 : CONTEXT_PROGRAM;
    qp = drv_create_qp(&rig->host->drv, init);
    attr = drv_default_attr(av, loops ? qp->qpn : PEER_QPN);
    attr.sq_psn = htole32(setup->flags & SETUP_PSN_WRAPS ? -3 : 0);
    attr.rq_psn = attr.sq_psn;
    attr.path_mtu = 1 + setup->opcode % 5;
    attr.retry_cnt = 7 - setup->lkey % 8;
    attr.rnr_retry = 7 - setup->rkey % 8;
    attr.max_rd_atomic = 16 - setup->extra % 17;
    drv_bring_up(qp, attr);
    return qp;
}

/* Two patches cannot forge both of these GIDs */
static struct rxf_av over_ipv6(struct rxf_av av, uint8_t fill)
{
    memset(av.sgid, fill, ROCE_GID_LEN - 1);
    memset(av.dgid, fill, ROCE_GID_LEN - 1);
    av.vlan = htole16(5);
    return av;
}

void rig_populate(Rig *rig, const Step *setup)
{
    Drv *drv = &rig->host->drv;
    struct rxf_av out = drv_av(drv, &rig->peer), loop = drv_av(drv, drv);
    struct rxf_av group = out;
    DrvQueue *cq = drv_create_cq_ex(drv, 5, 0, CONTEXT_PROGRAM);
    DrvQueue *tiny = drv_create_cq_ex(drv, 2, setup->object % 4, 0);
    DrvQp *ud;

#define ADD_QP(av, ...) add_qp(rig, setup, (DrvQpInit) { __VA_ARGS__ }, av)
    ADD_QP(out, .type = RXF_QPT_GSI, .send_cq = cq, .privileged = true);
    ADD_QP(out, .type = RXF_QPT_RC, .send_cq = cq);
    ADD_QP(over_ipv6(out, 0x20), .type = RXF_QPT_RC, .send_cq = cq,
           .privileged = true, .srq = drv_create_srq(drv, 0, 2),
           .log_slot_size = RXF_MAX_LOG_SLOT_SIZE, .log_slots = 2);
    ADD_QP(out, .type = RXF_QPT_UC, .send_cq = cq, .signal_all = true);
    ud = ADD_QP(out, .type = RXF_QPT_UD, .send_cq = tiny);
    ADD_QP(loop, .type = RXF_QPT_RC, .send_cq = cq, .recv_cq = tiny);
    ADD_QP(loop, .type = RXF_QPT_UC, .send_cq = cq);
    ADD_QP(out, .type = RXF_QPT_XRC_INI, .send_cq = cq);
    ADD_QP(out, .type = RXF_QPT_XRC_TGT, .send_cq = cq, .xrcd = RIG_XRCD);
    rig->bystander = ADD_QP(over_ipv6(loop, 0x30), .pd = BYSTANDER_PD,
                            .context = CONTEXT_BYSTANDER, .signal_all = true,
                            .log_slots = 1);
#undef ADD_QP

    drv_create_xrc_srq(drv, 0, 1, RIG_XRCD, cq);
    drv_create_xrc_srq(drv, 0, 1, RIG_XRCD, tiny);
    g_assert_cmpint(drv_moderate_cq(cq, setup->delta, setup->length % 256), ==,
                    RXF_OK);
    g_assert_cmpint(drv_mcast(ud, RXF_CMD_ATTACH_MCAST, rig_group), ==, RXF_OK);
    memcpy(group.dgid, rig_group, ROCE_GID_LEN);
    group.dmac[0] |= 1;
    drv_create_ah(drv, 0, out);
    drv_create_ah(drv, 0, loop);
    drv_create_ah(drv, 0, group);
    add_keys(rig);
}

/* Neither the wire nor a program can stop another program's QP from working */
void rig_check_bystander(Rig *rig)
{
    DrvMr mr = rig->bystander_mr;

    if (rig->kernel_wrote) {
        return;
    }
    rig->host->hole = 0;
    host_set_faults(rig->host, (RxfFaults) { 0 });
    /* Mirrored loopback waits for the wire, and can time out behind it */
    if (rig->nic->transport.port.mirror_loopback) {
        host_set_wire_full(rig->host, false);
    }
    drv_post_send(rig->bystander, (DrvWr) {
        .id = 1,
        .opcode = RXF_WR_WRITE,
        .sge = drv_sge(mr, 0, 8),
        .addr = mr.addr + 8,
        .rkey = mr.key,
    });
    drv_expect(rig->bystander->send_cq, 1, RXF_WC_SUCCESS);
}

void rig_free(Rig *rig)
{
    rxf_nic_reset(rig->nic);
    audit_empty(rig);
    host_cut_power(rig->host, 0);
    g_assert_cmpuint(pmem_unflushed(&rig->host->domain), ==, 0);
    world_free(rig->world);
    g_clear_pointer(&rig->mapped, g_array_unref);
    g_free(rig);
}

void *rig_pick(Rig *rig, RoceKind kind, unsigned n)
{
    g_autoptr(GList) list = roce_objects(rig->verbs, kind);
    const DrvQp *hidden = rig->bystander;

    if (kind == ROCE_KIND_MR) {
        list = g_list_concat(list, roce_objects(rig->verbs, ROCE_KIND_MW));
    } else if (hidden && kind <= ROCE_KIND_CQ) {
        uint32_t handle = kind == ROCE_KIND_QP ? hidden->qpn
                                               : hidden->send_cq->handle;

        list = g_list_remove(list, roce_object_find(rig->verbs, kind, handle));
    }
    return list ? g_list_nth_data(list, n % g_list_length(list)) : NULL;
}

uint32_t rig_handle(Rig *rig, RoceKind kind, unsigned n)
{
    RoceObject *obj = rig_pick(rig, kind, n);

    return !obj ? 0 : kind == ROCE_KIND_MR ? roce_key_value((RoceKey *)obj)
                                           : obj->handle;
}

DrvSge rig_locate(Rig *rig, unsigned n, uint32_t offset, uint32_t length)
{
    RoceKey *key = rig_pick(rig, ROCE_KIND_MR, n);

    if (!key) {
        return (DrvSge) { offset, length, 0 };
    }
    return (DrvSge) {
        (key->type == RXF_KEY_DMA ? rig->buffer : key->iova) + offset, length,
        roce_key_value(key)
    };
}

bool rig_ring(Rig *rig, const RoceRing *ring, DrvRing *view)
{
    *view = (DrvRing) {
        .drv = &rig->host->drv,
        .base = ring->pages.count ? ring->pages.addr[0] : ring->base,
        .log_slots = ring->log_slots,
        .log_slot_size = ring->log_slot_size,
    };
    if (!ring->log_slots ||
        !host_memory(rig->host, view->base, drv_ring_size(view))) {
        return false;
    }
    view->index = drv_ring_producer(view) & roce_ring_mask(ring);
    return true;
}

void rig_poke(Rig *rig, uint64_t addr, const void *buf, size_t len)
{
    uint8_t *memory = host_memory(rig->host, addr, len);

    if (memory) {
        memcpy(memory, buf, len);
    }
}

/* Whatever state the engine is in, what it saves must load, and save alike */
void rig_migrate(Rig *rig)
{
    bool was_paused = rig->nic->host.paused;
    bool flushing = host_is_flushing(rig->host, HOST_PMEM, RIG_PMEM_SIZE);
    g_autoptr(GByteArray) before = NULL;
    g_autoptr(GByteArray) after = NULL;
    const char *error;

    rxf_nic_set_paused(rig->nic, true);
    before = host_save(rig->host);
    host_pmem_replace(rig->host);
    error = host_load(rig->host, before->data, before->len);
    g_assert_cmpstr(error, ==, NULL);
    after = host_save(rig->host);
    /* Loading makes durable what a FLUSH had claimed */
    if (!flushing) {
        g_assert_cmpmem(after->data, after->len, before->data, before->len);
    }
    rxf_nic_set_paused(rig->nic, was_paused);
}
