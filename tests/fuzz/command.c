/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The steps that give admin commands, with the pages that they need
 *
 * extra is the type of a new QP or key, or the state to go to. length is a
 * region's, or the logarithm of a ring's slots. STEP_OTHER makes the object
 * privileged. STEP_ODD turns the patches on the page list.
 */

#include "fuzz.h"

#define MAX_PAGES 64

typedef struct Command {
    struct rxf_command cmd;
    uint32_t num_pages;
    bool in_pmem;
} Command;

static void submit(Rig *rig, const struct rxf_command *cmd)
{
    const RoceRing *ring = &rig->nic->rings[RXF_RING_ADMIN];
    DrvRing view;

    if (rig_ring(rig, ring, &view)) {
        view.index = ring->index;
        drv_ring_push(&view, cmd, sizeof(*cmd));
    }
    rxf_nic_doorbell(rig->nic, RXF_DB_PORT_RING, RXF_RING_ADMIN);
}

/* Spare pages are used in turn, so objects come to share them */
static void stage(Rig *rig, const Step *step, const Command *c)
{
    static const struct rxf_ring_header empty;
    uint32_t count = MIN(c->num_pages, MAX_PAGES);
    struct rxf_command cmd = { .opcode = RXF_CMD_STAGE_PAGES };
    uint64_t list[MAX_PAGES];

    for (uint32_t i = 0; i < count; i++) {
        uint64_t page = c->in_pmem
            ? HOST_PMEM + i * DRV_PAGE_SIZE
            : rig->spare + rig->next_spare++ % RIG_SPARE_PAGES * DRV_PAGE_SIZE;

        rig_poke(rig, page, &empty, sizeof(empty));
        list[i] = htole64(page);
    }
    if (step->flags & STEP_ODD) {
        step_patch(step, list, count * sizeof(list[0]));
    }
    rig_poke(rig, rig->host->drv.page_list, list, count * sizeof(list[0]));
    cmd.stage.page_list = htole64(rig->host->drv.page_list);
    cmd.stage.num_pages = htole32(count);
    submit(rig, &cmd);
}

static uint8_t log_slots(const Step *step)
{
    return 1 + step->length % 8;
}

static uint32_t ring_pages(const Step *step, unsigned log_slot_size)
{
    return roce_ring_num_pages(&(RoceRing) { .log_slots = log_slots(step),
                                             .log_slot_size = log_slot_size });
}

static void describe_srq(Rig *rig, const Step *step, Command *c)
{
    const RoceSrq *srq = rig_pick(rig, ROCE_KIND_SRQ, step->object);
    bool resizes = srq && c->cmd.opcode == RXF_CMD_RESIZE_SRQ;

    c->cmd.srq.limit = htole32(step->extra);
    c->cmd.srq.xrcd = htole32(step->flags & 1 ? RIG_XRCD : 0);
    c->cmd.srq.cq = htole32(rig_handle(rig, ROCE_KIND_CQ, step->rkey));
    c->cmd.srq.log_slots = log_slots(step);
    c->cmd.srq.log_slot_size = resizes ? srq->ring.log_slot_size
                                       : 6 + step->offset % 5;
    if (c->cmd.opcode <= RXF_CMD_RESIZE_SRQ) {
        c->num_pages = ring_pages(step, c->cmd.srq.log_slot_size);
    }
}

static void describe_qp(Rig *rig, const Step *step, Command *c)
{
    uint32_t srq = step->delta ? rig_handle(rig, ROCE_KIND_SRQ, step->delta)
                               : 0;
    uint8_t log_slot_size = 8 + step->offset % 3;

    c->cmd.qp = (struct rxf_qp_init_attr) {
        .send_cq = htole32(rig_handle(rig, ROCE_KIND_CQ, step->lkey)),
        .recv_cq = htole32(rig_handle(rig, ROCE_KIND_CQ, step->rkey)),
        .srq = htole32(srq),
        .type = step->extra % (RXF_QPT_XRC_TGT + 1),
        .signal_all = step->flags & 1,
        .sq_log_slots = log_slots(step),
        .sq_log_slot_size = log_slot_size,
        .rq_log_slots = log_slots(step),
        .rq_log_slot_size = log_slot_size,
        .context = htole16(CONTEXT_PROGRAM),
        .xrcd = htole32(RIG_XRCD),
    };
    c->num_pages = ring_pages(step, log_slot_size) *
                   (c->cmd.qp.type == RXF_QPT_XRC_TGT ? 0 :
                    c->cmd.qp.type == RXF_QPT_XRC_INI || srq ? 1 : 2);
}

/* The attributes that this transition needs, and those that offset names */
static void describe_modify(Rig *rig, const Step *step, Command *c)
{
    const RoceQp *qp = rig_pick(rig, ROCE_KIND_QP, step->object);
    Drv *drv = &rig->host->drv;
    uint32_t mask = RXF_QP_STATE | ((step->offset << 2) & RXF_QP_ALL);
    struct rxf_qp_attr *attr = &c->cmd.qp_attr;

    *attr = drv_default_attr(drv_av(drv, step->lkey & 1 ? drv : &rig->peer),
                             rig_handle(rig, ROCE_KIND_QP, step->rkey));
    attr->state = step->extra % (RXF_QPS_ERR + 1);
    attr->sqd_notify = true;
    if (attr->state == RXF_QPS_INIT) {
        mask |= RXF_QP_ACCESS | RXF_QP_QKEY;
    } else if (attr->state == RXF_QPS_RTR) {
        mask |= RXF_QP_AV | RXF_QP_PATH_MTU | RXF_QP_DEST_QPN | RXF_QP_RQ_PSN |
                RXF_QP_MAX_DEST_RD_ATOMIC;
    } else if (attr->state == RXF_QPS_RTS && qp && qp->state == RXF_QPS_RTR) {
        mask |= RXF_QP_SQ_PSN | RXF_QP_TIMEOUT | RXF_QP_RETRY_CNT |
                RXF_QP_RNR_RETRY | RXF_QP_MAX_RD_ATOMIC;
    }
    attr->mask = htole32(mask);
}

static void describe_key(const Step *step, Command *c)
{
    uint32_t offset = step->offset % DRV_PAGE_SIZE;

    c->in_pmem = step->flags & 1;
    c->cmd.key = (struct rxf_key_attr) {
        .iova = htole64(step->offset),
        .length = htole64(step->length),
        .access = htole32((DRV_ACCESS_RW | RXF_ACCESS_MW_BIND |
                           (c->in_pmem ? DRV_ACCESS_FLUSH : 0)) ^ step->lkey),
        .offset = htole32(offset),
        .max_pages = htole32(step->length),
        .type = step->extra % (RXF_KEY_WINDOW_2 + 1),
        .page_shift = RXF_PAGE_SHIFT,
        .on_demand = step->flags & 2,
        .change = step->delta,
    };
    if (c->cmd.key.type == RXF_KEY_REGION && step->length) {
        c->num_pages = (offset + step->length - 1) / DRV_PAGE_SIZE + 1;
    }
}

static RoceKind describe_note(Rig *rig, const Step *step, Command *c)
{
    static const RoceKind kinds[] = {
        [RXF_ABOUT_SQ ... RXF_ABOUT_RQ] = ROCE_KIND_QP,
        [RXF_ABOUT_SRQ] = ROCE_KIND_SRQ,
        [RXF_ABOUT_CQ] = ROCE_KIND_CQ,
        [RXF_ABOUT_REGION] = ROCE_KIND_MR,
    };

    c->cmd.note = (struct rxf_note) {
        .about = step->lkey % G_N_ELEMENTS(kinds),
        .type = step->extra % RXF_NUM_NOTE_TYPES,
        .value = htole64(step->offset),
        .length = htole64(step->length),
        .stack = htole64(rig->host->drv.page_list),
        .stack_len = htole16(step->length),
    };
    return kinds[c->cmd.note.about];
}

/* The buffer's pages in turn, or pmem's. extra has a bit for each read-only. */
static struct rxf_map_attr list_pages(Rig *rig, const Step *step,
                                      uint64_t first, uint64_t count)
{
    uint64_t list[MAX_PAGES];

    for (uint64_t i = 0; i < MAX_PAGES; i++) {
        uint64_t offset = (first + i) * DRV_PAGE_SIZE;
        uint64_t page = step->flags & 1
                        ? HOST_PMEM + offset % RIG_PMEM_SIZE
                        : rig->buffer + offset % RIG_BUFFER_SIZE;

        list[i] = htole64(page | RXF_PAGE_READ |
                          (step->extra >> i % 8 & 1 ? 0 : RXF_PAGE_WRITE));
    }
    rig_poke(rig, rig->host->drv.page_list, list, sizeof(list));
    return (struct rxf_map_attr) {
        htole64(first), htole64(MIN(count, MAX_PAGES)),
        htole64(rig->host->drv.page_list),
    };
}

/* Returns the kind of object that the command's handle names */
static RoceKind describe(Rig *rig, const Step *step, Command *c)
{
    Drv *drv = &rig->host->drv;

    switch (c->cmd.opcode) {
    case RXF_CMD_STAGE_PAGES:
        c->cmd.stage = (struct rxf_stage_attr) {
            htole64(drv->page_list), htole32(step->offset),
            htole32(step->length),
        };
        return ROCE_KIND_QP;
    case RXF_CMD_CREATE_CQ ... RXF_CMD_RESIZE_CQ:
        c->cmd.cq.log_slots = log_slots(step);
        c->cmd.cq.flags = step->extra % 4;
        c->num_pages = ring_pages(step, 6);
        return ROCE_KIND_CQ;
    case RXF_CMD_MODERATE_CQ:
        c->cmd.moderation.count = htole16(step->extra);
        c->cmd.moderation.period_us = htole16(step->length);
        return ROCE_KIND_CQ;
    case RXF_CMD_DESTROY_CQ:
        return ROCE_KIND_CQ;
    case RXF_CMD_CREATE_SRQ ... RXF_CMD_DESTROY_SRQ:
        describe_srq(rig, step, c);
        return ROCE_KIND_SRQ;
    case RXF_CMD_CREATE_QP:
        describe_qp(rig, step, c);
        return ROCE_KIND_QP;
    case RXF_CMD_MODIFY_QP:
        describe_modify(rig, step, c);
        return ROCE_KIND_QP;
    case RXF_CMD_CREATE_KEY:
    case RXF_CMD_MODIFY_KEY:
        describe_key(step, c);
        return ROCE_KIND_MR;
    case RXF_CMD_DESTROY_KEY:
        return ROCE_KIND_MR;
    case RXF_CMD_CREATE_AH ... RXF_CMD_DESTROY_AH:
        c->cmd.ah.av = drv_av(drv, step->lkey & 1 ? drv : &rig->peer);
        return ROCE_KIND_AH;
    case RXF_CMD_ATTACH_MCAST ... RXF_CMD_DETACH_MCAST:
        memcpy(c->cmd.mgid, rig_group, ROCE_GID_LEN);
        c->cmd.mgid[ROCE_GID_LEN - 1] += step->extra;
        return ROCE_KIND_QP;
    case RXF_CMD_SET_GID:
        memcpy(c->cmd.gid.gid, drv->gid, ROCE_GID_LEN);
        c->cmd.gid.mac[ROCE_MAC_LEN - 1] = step->extra;
        return ROCE_KIND_QP;
    case RXF_CMD_NOTE:
        return describe_note(rig, step, c);
    case RXF_CMD_MAP_PAGES ... RXF_CMD_UNMAP_PAGES:
        c->cmd.map = list_pages(rig, step, step->offset, step->length);
        return ROCE_KIND_MR;
    case RXF_CMD_END_FAULT:
        c->cmd.fault.cause = step->extra;
        c->cmd.fault.failed = step->flags & 1;
        return ROCE_KIND_QP;
    default:
        return ROCE_KIND_QP;
    }
}

void step_command(Rig *rig, const Step *step)
{
    Command c;
    RoceKind kind;

    memset(&c, 0, sizeof(c));
    c.cmd.opcode = step->opcode % RXF_NUM_COMMANDS;
    c.cmd.flags = step->flags & STEP_OTHER ? RXF_CMD_PRIVILEGED : 0;
    kind = describe(rig, step, &c);
    c.cmd.handle = htole32(rig_handle(rig, kind, step->object));
    if (c.num_pages) {
        stage(rig, step, &c);
    }
    if (!(step->flags & STEP_ODD)) {
        step_patch(step, &c.cmd, sizeof(c.cmd));
    }
    submit(rig, &c.cmd);
}

/*
 * Answers the QP's fault of cause opcode, in failure with STEP_OTHER. With
 * STEP_ODD it unmaps length pages of rkey instead.
 */
void step_paging(Rig *rig, const Step *step)
{
    const RoceQp *qp = rig_pick(rig, ROCE_KIND_QP, step->object);
    unsigned cause = step->opcode % RXF_NUM_PAGE_FAULT_CAUSES;
    struct rxf_command map = { .opcode = RXF_CMD_UNMAP_PAGES };
    struct rxf_command cmd = { .opcode = RXF_CMD_TAKE_FAULT };
    RocePageFault fault;

    if (!qp || step->flags & STEP_ODD) {
        map.handle = htole32(rig_handle(rig, ROCE_KIND_MR, step->rkey));
        map.map = list_pages(rig, step, step->offset, step->length);
        submit(rig, &map);
        return;
    }
    fault = qp->page_faults[cause];
    cmd.handle = htole32(qp->obj.handle);
    submit(rig, &cmd);
    if (!(step->flags & STEP_OTHER)) {
        map.opcode = RXF_CMD_MAP_PAGES;
        map.handle = htole32(fault.key);
        map.map = list_pages(rig, step, fault.first,
                             fault.last - fault.first + 1);
        submit(rig, &map);
    }
    cmd.opcode = RXF_CMD_END_FAULT;
    cmd.fault.cause = cause;
    cmd.fault.failed = step->flags & STEP_OTHER;
    submit(rig, &cmd);
}
