/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Shared receive queues
 */

#include "hw/rdma/roce/verbs/event.h"
#include "hw/rdma/roce/verbs/srq.h"

static bool check_limit(const RoceRing *ring, uint32_t limit, RxfError *err)
{
    return limit <= roce_ring_mask(ring) ||
           rxf_fail(err, "a limit of %u is more than the SRQ holds", limit);
}

RoceStatus roce_srq_create(RoceVerbs *verbs, struct rxf_command *cmd,
                           RxfError *err)
{
    RoceCq *cq = !cmd->srq.xrcd ? NULL :
                 roce_object_find(verbs, ROCE_KIND_CQ, le32toh(cmd->srq.cq));
    RoceStatus status;
    RoceRing ring;
    RoceSrq *srq;

    if (!roce_ring_shape(verbs->host, &ring, cmd->srq.log_slots,
                         ROCE_MAX_LOG_WR, cmd->srq.log_slot_size,
                         sizeof(struct rxf_recv_wqe), err) ||
        !check_limit(&ring, le32toh(cmd->srq.limit), err)) {
        return RXF_ERR_INVALID;
    }
    if (cmd->srq.xrcd && !cq) {
        return rxf_reject(err, RXF_ERR_NO_OBJECT, "its CQ does not exist");
    }
    if (!roce_object_fits(verbs, ROCE_KIND_SRQ, cmd, err)) {
        return RXF_ERR_LIMIT;
    }
    status = roce_ring_take_pages(verbs, &ring, err);
    if (status != RXF_OK) {
        return status;
    }
    srq = roce_object_new(verbs, ROCE_KIND_SRQ, sizeof(*srq), cmd, 0);
    srq->ring = ring;
    srq->pd = le32toh(cmd->srq.pd);
    srq->limit = le32toh(cmd->srq.limit);
    srq->xrcd = le32toh(cmd->srq.xrcd);
    srq->cq = cq;
    roce_object_use((RoceObject *)cq, 1);
    return RXF_OK;
}

RoceStatus roce_srq_resize(RoceObject *obj, struct rxf_command *cmd,
                           RxfError *err)
{
    return roce_ring_resize(obj->verbs, &((RoceSrq *)obj)->ring,
                            cmd->srq.log_slots, ROCE_MAX_LOG_WR, false, err);
}

RoceStatus roce_srq_arm(RoceObject *obj, struct rxf_command *cmd,
                        RxfError *err)
{
    RoceSrq *srq = (RoceSrq *)obj;

    if (!check_limit(&srq->ring, le32toh(cmd->srq.limit), err)) {
        return RXF_ERR_INVALID;
    }
    srq->limit = le32toh(cmd->srq.limit);
    return RXF_OK;
}

RoceStatus roce_srq_query(RoceObject *obj, struct rxf_command *cmd,
                          RxfError *err)
{
    RoceSrq *srq = (RoceSrq *)obj;

    cmd->srq.pd = htole32(srq->pd);
    cmd->srq.limit = htole32(srq->limit);
    cmd->srq.log_slots = srq->ring.log_slots;
    cmd->srq.log_slot_size = srq->ring.log_slot_size;
    cmd->srq.xrcd = htole32(srq->xrcd);
    cmd->srq.cq = htole32(roce_object_handle((RoceObject *)srq->cq));
    return RXF_OK;
}

void roce_srq_destroy(RoceObject *obj)
{
    roce_object_use((RoceObject *)((RoceSrq *)obj)->cq, -1);
    roce_pages_free(obj->verbs->host, &((RoceSrq *)obj)->ring.pages);
    roce_events_cancel(obj);
    roce_object_free(obj);
}

/* The limit event fires once, and disarms itself */
void roce_srq_taken(RoceSrq *srq, RoceRingResult result)
{
    uint32_t left;

    if (result == ROCE_RING_FAULT && !srq->failed) {
        srq->failed = true;
        roce_event_raise(&srq->obj, RXF_EVENT_SRQ_ERR);
    } else if (result == ROCE_RING_OK && srq->limit &&
               roce_ring_count(&srq->ring, &left) && left < srq->limit) {
        srq->limit = 0;
        roce_event_raise(&srq->obj, RXF_EVENT_SRQ_LIMIT_REACHED);
    }
}
