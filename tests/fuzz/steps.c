/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The steps that play a program and the host
 */

#include "fuzz.h"
#include "hw/rdma/pmem/cpu.h"

/* After a step. Longer work goes on behind the following steps. */
#define MAX_RUNS 2

void step_patch(const Step *step, void *buf, size_t len)
{
    for (size_t i = 0; len && i < G_N_ELEMENTS(step->patches); i++) {
        const Patch *patch = &step->patches[i];
        size_t at = patch->at % len;

        memcpy((uint8_t *)buf + at, patch->bytes,
               MIN(patch->len % (sizeof(patch->bytes) + 1), len - at));
    }
}

static void patch_slot(Rig *rig, const Step *step, const DrvRing *ring,
                       uint32_t index)
{
    size_t size = (size_t)1 << ring->log_slot_size;
    uint64_t slot = drv_ring_slot(ring, index % (1u << ring->log_slots));

    step_patch(step, host_memory(rig->host, slot, size), size);
}

/* Splits length bytes of lkey among one more SGE than delta */
static uint32_t scatter(Rig *rig, const Step *step, DrvSge *sgl)
{
    DrvSge rest = rig_locate(rig, step->lkey, step->offset, step->length);
    uint32_t count = 1 + (uint8_t)step->delta % DRV_MAX_SGE;

    for (uint32_t i = 0; i < count; i++) {
        sgl[i] = (DrvSge) { rest.addr, rest.length / (count - i), rest.key };
        rest.addr += sgl[i].length;
        rest.length -= sgl[i].length;
    }
    return count;
}

/* Binds rkey to a part of lkey, or registers it over the buffer */
static void describe_key_change(Rig *rig, const Step *step, DrvWr *wr)
{
    uint64_t pages[RIG_BUFFER_SIZE / DRV_PAGE_SIZE];

    for (size_t i = 0; i < G_N_ELEMENTS(pages); i++) {
        pages[i] = htole64(rig->buffer + (i ^ 1) * DRV_PAGE_SIZE);
    }
    wr->page_list = rig->host->drv.page_list;
    rig_poke(rig, wr->page_list, pages, sizeof(pages));
    wr->num_pages = G_N_ELEMENTS(pages);
    wr->page_shift = RXF_PAGE_SHIFT;
    wr->offset = step->offset;
    wr->addr = wr->sgl[0].addr;
    wr->mr_key = wr->sgl[0].key;
    wr->new_rkey = wr->rkey + 1;
    wr->access = DRV_ACCESS_RW ^ step->extra;
}

/*
 * opcode is the request's. extra is a FLUSH's placement and level, or picks the
 * address handle. STEP_OTHER has the ring polled, in place of a doorbell.
 */
static void step_send(Rig *rig, const Step *step)
{
    static const uint8_t data[ROCE_MAX_INLINE + 1] = { 1, 2, 3 };
    RoceQp *qp = rig_pick(rig, ROCE_KIND_QP, step->object);
    DrvSge sgl[DRV_MAX_SGE];
    DrvSge target = rig_locate(rig, step->rkey, step->offset, 0);
    DrvQp view = { 0 };
    DrvWr wr = {
        .opcode = step->opcode == RXF_WR_FAST_REG ? step->opcode
                                                  : step->opcode % 16,
        .flags = step->flags & STEP_OWN_FLAGS,
        .sgl = sgl,
        .num_sge = scatter(rig, step, sgl),
        .length = step->length,
        .addr = target.addr,
        .rkey = target.key,
        .value = 1,
        .srq = rig_handle(rig, ROCE_KIND_SRQ, SRQ_XRC),
        .placement = step->extra & 0xf,
        .level = step->extra >> 4,
    };

    if (!qp) {
        return;
    }
    if (roce_qp_service(qp) == ROCE_UD) {
        wr.ah = rig_handle(rig, ROCE_KIND_AH, step->extra);
        wr.qpn = step->flags & STEP_ODD ? ROCE_MULTICAST_QPN : qp->obj.handle;
        wr.qkey = DRV_QKEY;
    }
    if (wr.opcode == RXF_WR_BIND_MW || wr.opcode == RXF_WR_FAST_REG) {
        describe_key_change(rig, step, &wr);
    } else if (wr.flags & RXF_SEND_INLINE) {
        wr.data = data;
        wr.length = MIN(wr.length, sizeof(data));
    }
    if (rig_ring(rig, &qp->sq.ring, &view.sq) && drv_queue_send(&view, &wr)) {
        patch_slot(rig, step, &view.sq, view.sq.index - 1);
    }
    if (step->flags & STEP_OTHER) {
        rxf_nic_expect(rig->nic, RXF_BAR_DOORBELLS, RXF_DB_QP, qp->obj.handle);
    } else {
        rxf_nic_doorbell(rig->nic, RXF_DB_QP, qp->obj.handle);
    }
}

/* For an XRC target, extra picks among the SRQs that follow the plain one */
static const RoceRing *receive_ring(Rig *rig, const RoceQp *qp,
                                    const Step *step)
{
    const RoceSrq *srq = qp->xrcd ? rig_pick(rig, ROCE_KIND_SRQ,
                                             SRQ_XRC + step->extra) : qp->srq;

    return srq ? &srq->ring : &qp->rq.ring;
}

static void step_recv(Rig *rig, const Step *step)
{
    RoceQp *qp = rig_pick(rig, ROCE_KIND_QP, step->object);
    DrvSge sgl[DRV_MAX_SGE];
    DrvWr wr = { .sgl = sgl, .num_sge = scatter(rig, step, sgl) };
    DrvRing ring;

    if (qp && rig_ring(rig, receive_ring(rig, qp, step), &ring) &&
        drv_queue_recv(&ring, &wr)) {
        patch_slot(rig, step, &ring, ring.index - 1);
    }
}

/* One of the four that the program of this QP has mapped */
static const RoceRing *ring_of(Rig *rig, const RoceQp *qp, const Step *step)
{
    const RoceRing *rings[] = {
        &qp->sq.ring, receive_ring(rig, qp, step),
        qp->send_cq ? &qp->send_cq->ring : &qp->sq.ring,
        qp->recv_cq ? &qp->recv_cq->ring : &qp->sq.ring,
    };

    return rings[step->opcode % G_N_ELEMENTS(rings)];
}

static void set_index(Rig *rig, const DrvRing *ring, bool consumer,
                      uint32_t index)
{
    size_t field = consumer ? offsetof(struct rxf_ring_header, consumer)
                            : offsetof(struct rxf_ring_header, producer);

    index = htole32(index);
    rig_poke(rig, ring->base + field, &index, sizeof(index));
}

/* Patches any slot, and moves an index: the consumer with STEP_OTHER */
static void step_scribble(Rig *rig, const Step *step)
{
    RoceQp *qp = rig_pick(rig, ROCE_KIND_QP, step->object);
    DrvRing ring;

    if (qp && rig_ring(rig, ring_of(rig, qp, step), &ring)) {
        patch_slot(rig, step, &ring, step->offset);
        set_index(rig, &ring, step->flags & STEP_OTHER,
                  ring.index + step->delta + ((uint32_t)step->length << 16));
        rxf_nic_doorbell(rig->nic, RXF_DB_QP, qp->obj.handle);
    }
}

static void drain(Rig *rig, const RoceRing *ring)
{
    DrvRing view;

    if (rig_ring(rig, ring, &view)) {
        set_index(rig, &view, true, view.index);
    }
}

/* Empties a CQ and the event queues, and arms the CQ */
static void step_poll(Rig *rig, const Step *step)
{
    RoceCq *cq = rig_pick(rig, ROCE_KIND_CQ, step->object);

    if (cq) {
        drain(rig, &cq->ring);
    }
    rxf_nic_doorbell(rig->nic, step->flags & STEP_OTHER
                     ? RXF_DB_CQ_ARM_SOLICITED : RXF_DB_CQ_ARM,
                     cq ? cq->obj.handle : 0);
    for (int eq = 0; eq < ROCE_NUM_EQS; eq++) {
        drain(rig, &rig->nic->rings[eq]);
        rxf_nic_doorbell(rig->nic, RXF_DB_PORT_RING, eq);
    }
}

/* For one more timer than extra. Rings are polled, with STEP_OTHER no more. */
static void step_wait(Rig *rig, const Step *step)
{
    rxf_nic_poll_rings(rig->nic, step->flags & STEP_OTHER);
    for (int i = 0; i <= step->extra % 16; i++) {
        if (rig->host->timer != RXF_NEVER) {
            rig->world->now = MAX(rig->world->now, rig->host->timer);
        }
        host_run(rig->host);
    }
}

/* Ends a sync, in failure with STEP_OTHER. A CPU acts on some pmem first. */
static void step_sync(Rig *rig, const Step *step)
{
    uint64_t offset = step->offset % RIG_PMEM_SIZE;
    PmemExtent extent = { rig->host->region, offset,
                          offset + MIN(step->length, RIG_PMEM_SIZE - offset) };
    PmemDomain *domain = &rig->host->domain;
    PmemCpu cpu = { .index = step->object % 2 };

    if (step->opcode & 1) {
        pmem_cpu_store(domain, cpu, extent, step->opcode & 2);
    } else if (step->opcode & 2) {
        pmem_cpu_write_back(domain, cpu, extent);
    }
    if (step->opcode & 4) {
        pmem_cpu_fence(domain, cpu);
    }
    if (host_is_syncing(rig->host)) {
        host_finish_sync(rig->host, !(step->flags & STEP_OTHER));
    }
    rig->host->pmem_is_gone = step->flags & STEP_ODD;
}

static void step_wire(Rig *rig, const Step *step)
{
    host_set_wire_full(rig->host, !rig->host->wire_full);
}

/* Makes DMA fail for a ring's first page, or with STEP_OTHER the buffer's */
static void step_unmap(Rig *rig, const Step *step)
{
    RoceQp *qp = rig_pick(rig, ROCE_KIND_QP, step->object);

    if (rig->host->hole || !qp) {
        rig->host->hole = 0;
    } else if (step->flags & STEP_OTHER) {
        rig->host->hole = rig->buffer;
    } else if (ring_of(rig, qp, step)->log_slots) {
        rig->host->hole = ring_of(rig, qp, step)->pages.addr[0];
    }
}

/* Each bit of extra turns one fault on, as do STEP_OTHER and STEP_ODD */
static void step_faults(Rig *rig, const Step *step)
{
    RxfFaults faults = {
        .opcode = step->opcode % RXF_NUM_AIMS,
        .qp = step->object ? rig_handle(rig, ROCE_KIND_QP, step->object) : 0,
        .nth = step->lkey,
        .seed = step->offset,
        .delay_ns = step->length * US,
        .fail = step->flags & STEP_OTHER ? step->rkey % RXF_NUM_VERBS : 0,
        .status = step->flags & STEP_ODD ? RXF_WC_REM_OP_ERR : 0,
    };
    uint64_t *chances[] = {
        &faults.drop, &faults.duplicate, &faults.reorder, &faults.corrupt,
        &faults.rnr, &faults.persist_fail,
    };

    for (size_t i = 0; i < G_N_ELEMENTS(chances); i++) {
        *chances[i] = step->extra >> i & 1 ? RXF_CERTAIN / 2 : 0;
    }
    rig->corrupts |= faults.corrupt;
    host_set_faults(rig->host, faults);
}

static void step_migrate(Rig *rig, const Step *step)
{
    rig_migrate(rig);
}

/* Moves port ring opcode into the spare pages, and gives it delta entries */
static void step_port_ring(Rig *rig, const Step *step)
{
    enum rxf_port_ring index = step->opcode % RXF_NUM_PORT_RINGS;
    uint64_t base = rig->spare + step->offset;
    DrvRing ring;

    step_patch(step, &base, sizeof(base));
    rxf_start_port_ring(rig->nic, index, base, step->extra % 12);
    if (rig_ring(rig, &rig->nic->rings[index], &ring)) {
        set_index(rig, &ring, false, step->delta);
    }
    rxf_nic_doorbell(rig->nic, RXF_DB_PORT_RING, index);
}

static void step_accident(Rig *rig, const Step *step)
{
    switch (step->opcode % 7) {
    case 0:
        rxf_nic_inject_qp_fatal(rig->nic,
                                rig_handle(rig, ROCE_KIND_QP, step->object));
        break;
    case 1:
        rxf_nic_inject_device_fatal(rig->nic);
        break;
    case 2:
        host_cut_power(rig->host, step->offset);
        break;
    case 3:
        rxf_nic_set_paused(rig->nic, !rig->nic->host.paused);
        break;
    case 4:
        rxf_nic_set_carrier(rig->nic, !(step->flags & STEP_OTHER));
        break;
    case 5:
        rig->host->domain.power->left[step->extra % PMEM_NUM_POINTS] =
            step->lkey;
        break;
    default:
        rxf_nic_reset(rig->nic);
        audit_empty(rig);
    }
}

/* Reads and writes the register at offset, or with STEP_OTHER rings there */
static void step_register(Rig *rig, const Step *step)
{
    uint32_t offset = step->offset % RXF_BAR_SIZE & ~3, value = step->length;

    step_patch(step, &value, sizeof(value));
    if (step->flags & STEP_OTHER) {
        rxf_nic_doorbell(rig->nic, offset, value);
    } else {
        rxf_nic_read_reg(rig->nic, offset);
        rxf_nic_write_reg(rig->nic, offset, value);
    }
}

/* Offers length bytes of the buffer to be sent, or with STEP_OTHER filled */
static void step_ethernet(Rig *rig, const Step *step)
{
    enum rxf_port_ring index = step->flags & STEP_OTHER ? RXF_RING_NET_RX
                                                        : RXF_RING_NET_TX;
    struct rxf_net_desc desc = {
        .addr = htole64(rig->buffer + step->offset),
        .length = htole32(step->length),
        .flags = step->opcode,
        .transport = step->rkey,
        .mss = htole16((uint8_t)step->delta),
    };
    size_t len = step->extra << step->lkey % 8;
    g_autofree uint8_t *frame = memset(g_malloc(len + 1), 0xff, len);
    DrvRing ring;

    step_patch(step, &desc, sizeof(desc));
    if (rig_ring(rig, &rig->nic->rings[index], &ring)) {
        drv_ring_push(&ring, &desc, sizeof(desc));
    }
    rxf_nic_doorbell(rig->nic, RXF_DB_PORT_RING, index);
    rxf_nic_receive(rig->nic, frame, len);
}

void steps_play(Rig *rig, const Step *steps, size_t count, unsigned actions,
                Action usual)
{
    static void (*const handlers[NUM_ACTIONS])(Rig *, const Step *) = {
        [DO_FRAME] = step_frame,
        [DO_SEND] = step_send,
        [DO_RECV] = step_recv,
        [DO_COMMAND] = step_command,
        [DO_SCRIBBLE] = step_scribble,
        [DO_POLL] = step_poll,
        [DO_WAIT] = step_wait,
        [DO_SYNC] = step_sync,
        [DO_WIRE] = step_wire,
        [DO_UNMAP] = step_unmap,
        [DO_FAULTS] = step_faults,
        [DO_MIGRATE] = step_migrate,
        [DO_PORT_RING] = step_port_ring,
        [DO_ACCIDENT] = step_accident,
        [DO_REGISTER] = step_register,
        [DO_ETHERNET] = step_ethernet,
        [DO_PROBE] = step_probe,
        [DO_PAGING] = step_paging,
        [DO_CONTEXT] = step_context,
    };

    for (const Step *step = steps; step < steps + count; step++) {
        Action action = step->action % (2 * NUM_ACTIONS);

        handlers[action < NUM_ACTIONS && actions >> action & 1 ? action : usual]
            (rig, step);
        for (int i = 0; !(step->flags & STEP_HOLD) && i < MAX_RUNS; i++) {
            host_run(rig->host);
        }
        if (rig->host->domain.power->failing) {
            host_cut_power(rig->host, step->offset);
            rxf_nic_set_paused(rig->nic, false);
        }
        audit_objects(rig);
    }
}
