/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The test driver's objects
 */

#include <string.h>

#include "driver.h"

#define LOG_CQE_SIZE 6

static void *new_object(Drv *drv, size_t size)
{
    void *object = g_malloc0(size);

    g_ptr_array_add(drv->objects, object);
    return object;
}

static uint32_t create(Drv *drv, struct rxf_command *cmd)
{
    g_assert_cmpint(drv_command(drv, cmd), ==, RXF_OK);
    return GUINT32_FROM_LE(cmd->handle);
}

static uint32_t stage_new_ring(Drv *drv, uint32_t first, DrvRing *ring,
                               unsigned log_slots, unsigned log_slot_size)
{
    drv_ring_init(drv, ring, log_slots, log_slot_size);
    return drv_stage_range(drv, first, ring->base, drv_ring_size(ring));
}

static int resize(DrvQueue *queue, unsigned log_slots, struct rxf_command *cmd)
{
    Drv *drv = queue->ring.drv;
    DrvRing ring;
    int status;

    stage_new_ring(drv, 0, &ring, log_slots, queue->ring.log_slot_size);
    cmd->handle = GUINT32_TO_LE(queue->handle);
    status = drv_command(drv, cmd);
    if (status == RXF_OK) {
        ring.index = cmd->opcode == RXF_CMD_RESIZE_CQ
                     ? drv_ring_consumer(&ring) : drv_ring_producer(&ring);
        queue->ring = ring;
    }
    return status;
}

DrvQueue *drv_create_cq_ex(Drv *drv, unsigned log_slots, uint8_t flags,
                           uint16_t context)
{
    DrvQueue *cq = new_object(drv, sizeof(*cq));
    struct rxf_command cmd = { .opcode = RXF_CMD_CREATE_CQ };

    cmd.cq.log_slots = log_slots;
    cmd.cq.flags = flags;
    cmd.cq.context = GUINT16_TO_LE(context);
    cq->context = context;
    stage_new_ring(drv, 0, &cq->ring, log_slots, LOG_CQE_SIZE);
    cq->handle = create(drv, &cmd);
    return cq;
}

DrvQueue *drv_create_cq(Drv *drv, unsigned log_slots)
{
    return drv_create_cq_ex(drv, log_slots, 0, 0);
}

int drv_moderate_cq(DrvQueue *cq, uint16_t count, uint16_t period_us)
{
    struct rxf_command cmd = { .opcode = RXF_CMD_MODERATE_CQ };

    cmd.handle = GUINT32_TO_LE(cq->handle);
    cmd.moderation.count = GUINT16_TO_LE(count);
    cmd.moderation.period_us = GUINT16_TO_LE(period_us);
    return drv_command(cq->ring.drv, &cmd);
}

int drv_resize_cq(DrvQueue *cq, unsigned log_slots)
{
    struct rxf_command cmd = { .opcode = RXF_CMD_RESIZE_CQ };

    cmd.cq.log_slots = log_slots;
    return resize(cq, log_slots, &cmd);
}

void drv_arm_cq(DrvQueue *cq, bool solicited_only)
{
    drv_doorbell(cq->ring.drv, cq->context, solicited_only
                 ? RXF_DB_CQ_ARM_SOLICITED : RXF_DB_CQ_ARM, cq->handle);
}

DrvQueue *drv_create_xrc_srq(Drv *drv, uint32_t pd, unsigned log_slots,
                             uint32_t xrcd, DrvQueue *cq)
{
    DrvQueue *srq = new_object(drv, sizeof(*srq));
    struct rxf_command cmd = { .opcode = RXF_CMD_CREATE_SRQ };

    cmd.srq.pd = GUINT32_TO_LE(pd);
    cmd.srq.log_slots = log_slots;
    cmd.srq.log_slot_size = RXF_MAX_LOG_SLOT_SIZE;
    cmd.srq.xrcd = GUINT32_TO_LE(xrcd);
    cmd.srq.cq = GUINT32_TO_LE(cq ? cq->handle : 0);
    stage_new_ring(drv, 0, &srq->ring, log_slots, RXF_MAX_LOG_SLOT_SIZE);
    srq->handle = create(drv, &cmd);
    return srq;
}

DrvQueue *drv_create_srq(Drv *drv, uint32_t pd, unsigned log_slots)
{
    return drv_create_xrc_srq(drv, pd, log_slots, 0, NULL);
}

int drv_resize_srq(DrvQueue *srq, unsigned log_slots)
{
    struct rxf_command cmd = { .opcode = RXF_CMD_RESIZE_SRQ };

    cmd.srq.log_slots = log_slots;
    return resize(srq, log_slots, &cmd);
}

int drv_arm_srq(DrvQueue *srq, uint32_t limit)
{
    struct rxf_command cmd = { .opcode = RXF_CMD_ARM_SRQ };

    cmd.handle = GUINT32_TO_LE(srq->handle);
    cmd.srq.limit = GUINT32_TO_LE(limit);
    return drv_command(srq->ring.drv, &cmd);
}

DrvQp *drv_create_qp(Drv *drv, DrvQpInit init)
{
    unsigned log_slots = init.log_slots ?: 6;
    unsigned log_slot_size = init.log_slot_size ?: RXF_MAX_LOG_SLOT_SIZE;
    struct rxf_command cmd = { .opcode = RXF_CMD_CREATE_QP };
    DrvQp *qp = new_object(drv, sizeof(*qp));
    uint32_t staged = 0;

    qp->drv = drv;
    qp->type = init.type ?: RXF_QPT_RC;
    qp->context = init.context;
    qp->send_cq = init.send_cq ?: drv_create_cq_ex(drv, log_slots + 2, 0,
                                                   init.context);
    qp->recv_cq = init.recv_cq ?: qp->send_cq;
    if (qp->type != RXF_QPT_XRC_TGT) {
        staged = stage_new_ring(drv, 0, &qp->sq, log_slots, log_slot_size);
    }
    if (!init.srq && qp->type < RXF_QPT_XRC_INI) {
        stage_new_ring(drv, staged, &qp->rq, log_slots, log_slot_size);
    }
    cmd.flags = init.privileged ? RXF_CMD_PRIVILEGED : 0;
    cmd.qp = (struct rxf_qp_init_attr) {
        .pd = GUINT32_TO_LE(init.pd),
        .send_cq = GUINT32_TO_LE(qp->send_cq->handle),
        .recv_cq = GUINT32_TO_LE(qp->recv_cq->handle),
        .srq = GUINT32_TO_LE(init.srq ? init.srq->handle : 0),
        .type = qp->type,
        .signal_all = init.signal_all,
        .sq_log_slots = log_slots,
        .sq_log_slot_size = log_slot_size,
        .rq_log_slots = qp->rq.log_slots,
        .rq_log_slot_size = qp->rq.log_slot_size,
        .context = GUINT16_TO_LE(init.context),
        .xrcd = GUINT32_TO_LE(init.xrcd),
    };
    qp->qpn = create(drv, &cmd);
    return qp;
}

int drv_modify_qp(DrvQp *qp, struct rxf_qp_attr attr)
{
    struct rxf_command cmd = { .opcode = RXF_CMD_MODIFY_QP };

    cmd.handle = GUINT32_TO_LE(qp->qpn);
    cmd.qp_attr = attr;
    return drv_command(qp->drv, &cmd);
}

int drv_set_state(DrvQp *qp, enum rxf_qp_state state)
{
    return drv_modify_qp(qp, (struct rxf_qp_attr) {
        .mask = GUINT32_TO_LE(RXF_QP_STATE),
        .state = state,
    });
}

struct rxf_qp_attr drv_query_qp(DrvQp *qp)
{
    struct rxf_command cmd = { .opcode = RXF_CMD_QUERY_QP };

    cmd.handle = GUINT32_TO_LE(qp->qpn);
    g_assert_cmpint(drv_command(qp->drv, &cmd), ==, RXF_OK);
    return cmd.qp_attr;
}

struct rxf_av drv_av(const Drv *from, const Drv *to)
{
    struct rxf_av av = {
        .vlan = GUINT16_TO_LE(RXF_NO_VLAN),
        .udp_sport = GUINT16_TO_LE(0xc000),
        .hop_limit = 64,
    };

    memcpy(av.sgid, from->gid, sizeof(av.sgid));
    memcpy(av.dgid, to->gid, sizeof(av.dgid));
    memcpy(av.dmac, to->mac, sizeof(av.dmac));
    return av;
}

struct rxf_qp_attr drv_default_attr(struct rxf_av av, uint32_t dest_qpn)
{
    return (struct rxf_qp_attr) {
        .state = RXF_QPS_RTS,
        .access = GUINT32_TO_LE(DRV_ACCESS_RW | DRV_ACCESS_FLUSH),
        .qkey = GUINT32_TO_LE(DRV_QKEY),
        .dest_qpn = GUINT32_TO_LE(dest_qpn),
        .path_mtu = 3,
        .timeout = 14,
        .retry_cnt = 7,
        .rnr_retry = 7,
        .min_rnr_timer = 12,
        .max_rd_atomic = 16,
        .max_dest_rd_atomic = 16,
        .av = av,
    };
}

void drv_bring_up(DrvQp *qp, struct rxf_qp_attr attr)
{
    bool reliable = qp->type == RXF_QPT_RC || qp->type >= RXF_QPT_XRC_INI;
    bool connected = reliable || qp->type == RXF_QPT_UC;
    const uint32_t masks[] = {
        [RXF_QPS_INIT] = connected ? RXF_QP_ACCESS : RXF_QP_QKEY,
        [RXF_QPS_RTR] =
            (connected ? RXF_QP_AV | RXF_QP_PATH_MTU | RXF_QP_DEST_QPN |
                         RXF_QP_RQ_PSN : 0) |
            (reliable ? RXF_QP_MAX_DEST_RD_ATOMIC | RXF_QP_MIN_RNR_TIMER : 0),
        [RXF_QPS_RTS] =
            RXF_QP_SQ_PSN |
            (reliable ? RXF_QP_TIMEOUT | RXF_QP_RETRY_CNT | RXF_QP_RNR_RETRY |
                        RXF_QP_MAX_RD_ATOMIC : 0),
    };
    unsigned last = attr.state;

    g_assert_cmpuint(last, <=, RXF_QPS_RTS);
    for (attr.state = RXF_QPS_INIT; attr.state <= last; attr.state++) {
        attr.mask = GUINT32_TO_LE(RXF_QP_STATE | masks[attr.state]);
        g_assert_cmpint(drv_modify_qp(qp, attr), ==, RXF_OK);
    }
}

void drv_connect(DrvQp *a, DrvQp *b)
{
    drv_bring_up(a, drv_default_attr(drv_av(a->drv, b->drv), b->qpn));
    drv_bring_up(b, drv_default_attr(drv_av(b->drv, a->drv), a->qpn));
}

int drv_create_key(Drv *drv, struct rxf_key_attr attr, uint32_t *key)
{
    struct rxf_command cmd = { .opcode = RXF_CMD_CREATE_KEY };
    int status;

    cmd.key = attr;
    status = drv_command(drv, &cmd);
    *key = GUINT32_FROM_LE(cmd.handle);
    return status;
}

static struct rxf_key_attr region_attr(const DrvMr *mr, uint32_t pd,
                                       uint32_t access, bool on_demand)
{
    return (struct rxf_key_attr) {
        .type = RXF_KEY_REGION,
        .on_demand = on_demand,
        .iova = GUINT64_TO_LE(mr->addr),
        .length = GUINT64_TO_LE(mr->length),
        .pd = GUINT32_TO_LE(pd),
        .access = GUINT32_TO_LE(access),
        .offset = GUINT32_TO_LE(mr->addr % DRV_PAGE_SIZE),
        .page_shift = RXF_PAGE_SHIFT,
    };
}

int drv_create_region(Drv *drv, uint32_t pd, uint32_t access, bool on_demand,
                      DrvMr *mr)
{
    return drv_create_key(drv, region_attr(mr, pd, access, on_demand),
                          &mr->key);
}

int drv_modify_mr(Drv *drv, DrvMr mr, uint8_t change, uint32_t pd,
                  uint32_t access, bool on_demand)
{
    struct rxf_command cmd = { .opcode = RXF_CMD_MODIFY_KEY };

    if (change & RXF_CHANGE_MEMORY && !on_demand) {
        drv_stage_range(drv, 0, mr.addr, mr.length);
    }
    cmd.handle = GUINT32_TO_LE(mr.key);
    cmd.key = region_attr(&mr, pd, access, on_demand);
    cmd.key.change = change;
    return drv_command(drv, &cmd);
}

int drv_try_reg_mr(Drv *drv, uint32_t pd, uint64_t addr, uint64_t length,
                   uint32_t access, DrvMr *mr)
{
    *mr = (DrvMr) { addr, length, 0 };
    drv_stage_range(drv, 0, addr, length);
    return drv_create_region(drv, pd, access, false, mr);
}

DrvMr drv_reg_mr(Drv *drv, uint32_t pd, uint64_t addr, uint64_t length,
                 uint32_t access)
{
    DrvMr mr;

    g_assert_cmpint(drv_try_reg_mr(drv, pd, addr, length, access, &mr), ==,
                    RXF_OK);
    return mr;
}

uint32_t drv_create_ah(Drv *drv, uint32_t pd, struct rxf_av av)
{
    struct rxf_command cmd = { .opcode = RXF_CMD_CREATE_AH };

    cmd.ah = (struct rxf_ah_attr) { GUINT32_TO_LE(pd), av };
    return create(drv, &cmd);
}

int drv_mcast(DrvQp *qp, enum rxf_command_opcode opcode, const uint8_t *mgid)
{
    struct rxf_command cmd = { .opcode = opcode };

    cmd.handle = GUINT32_TO_LE(qp->qpn);
    memcpy(cmd.mgid, mgid, sizeof(cmd.mgid));
    return drv_command(qp->drv, &cmd);
}
