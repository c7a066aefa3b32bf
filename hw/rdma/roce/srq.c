/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Shared receive queues
 */

#include "qp.h"

static bool check_limit(RoceDevice *dev, const RoceRing *ring, uint32_t limit)
{
    return limit <= roce_ring_mask(ring) ||
           roce_refuse(dev, "a limit of %u is more than the SRQ holds", limit);
}

RoceStatus roce_srq_create(RoceDevice *dev, struct rxf_command *cmd)
{
    bool privileged = cmd->flags & RXF_CMD_PRIVILEGED;
    RoceStatus status;
    RoceRing ring;
    RoceSrq *srq;

    if (!roce_ring_shape(dev, &ring, cmd->srq.log_slots, ROCE_MAX_LOG_WR,
                         cmd->srq.log_slot_size, sizeof(struct rxf_recv_wqe)) ||
        !check_limit(dev, &ring, le32toh(cmd->srq.limit))) {
        return RXF_ERR_INVALID;
    }
    if (!roce_object_fits(dev, ROCE_KIND_SRQ, privileged)) {
        return RXF_ERR_LIMIT;
    }
    status = roce_ring_take_pages(dev, &ring);
    if (status != RXF_OK) {
        return status;
    }
    srq = roce_object_new(dev, ROCE_KIND_SRQ, sizeof(*srq), privileged, 0);
    srq->ring = ring;
    srq->pd = le32toh(cmd->srq.pd);
    srq->limit = le32toh(cmd->srq.limit);
    cmd->handle = htole32(srq->obj.handle);
    return RXF_OK;
}

RoceStatus roce_srq_resize(RoceObject *obj, struct rxf_command *cmd)
{
    return roce_ring_resize(obj->dev, &((RoceSrq *)obj)->ring,
                            cmd->srq.log_slots, ROCE_MAX_LOG_WR, false);
}

RoceStatus roce_srq_arm(RoceObject *obj, struct rxf_command *cmd)
{
    RoceSrq *srq = (RoceSrq *)obj;

    if (!check_limit(obj->dev, &srq->ring, le32toh(cmd->srq.limit))) {
        return RXF_ERR_INVALID;
    }
    srq->limit = le32toh(cmd->srq.limit);
    return RXF_OK;
}

RoceStatus roce_srq_query(RoceObject *obj, struct rxf_command *cmd)
{
    RoceSrq *srq = (RoceSrq *)obj;

    cmd->srq.pd = htole32(srq->pd);
    cmd->srq.limit = htole32(srq->limit);
    cmd->srq.log_slots = srq->ring.log_slots;
    cmd->srq.log_slot_size = srq->ring.log_slot_size;
    return RXF_OK;
}

RoceStatus roce_srq_destroy(RoceObject *obj)
{
    roce_pages_free(obj->dev, &((RoceSrq *)obj)->ring.pages);
    roce_object_free(obj);
    return RXF_OK;
}

/* The limit event fires once, and disarms itself */
void roce_srq_consumed(RoceSrq *srq)
{
    uint32_t left;

    if (srq->limit && roce_ring_count(srq->obj.dev, &srq->ring, &left) &&
        left < srq->limit) {
        srq->limit = 0;
        roce_event_raise(&srq->obj, RXF_EVENT_SRQ_LIMIT_REACHED);
    }
}

void roce_srq_fail(RoceSrq *srq)
{
    if (!srq->failed) {
        srq->failed = true;
        roce_event_raise(&srq->obj, RXF_EVENT_SRQ_ERR);
    }
}
