/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Completion queues
 */

#include "hw/rdma/roce/verbs/cq.h"
#include "hw/rdma/roce/verbs/event.h"

#define LOG_CQE_SIZE 6
#define ALL_FLAGS (RXF_CQ_TIMESTAMPS | RXF_CQ_IGNORE_OVERRUN)

G_STATIC_ASSERT(sizeof(struct rxf_cqe) == 1 << LOG_CQE_SIZE);

RoceStatus roce_cq_create(RoceVerbs *verbs, struct rxf_command *cmd,
                          RxfError *err)
{
    RoceStatus status;
    RoceRing ring;
    RoceCq *cq;

    if (!roce_ring_shape(verbs->host, &ring, cmd->cq.log_slots,
                         ROCE_MAX_LOG_CQE, LOG_CQE_SIZE, 0, err) ||
        !roce_context_exists(le16toh(cmd->cq.context), err)) {
        return RXF_ERR_INVALID;
    }
    if (cmd->cq.flags & ~ALL_FLAGS) {
        return rxf_reject(err, RXF_ERR_INVALID, "flags 0x%x are unknown",
                          cmd->cq.flags);
    }
    if (!roce_object_fits(verbs, ROCE_KIND_CQ, cmd, err)) {
        return RXF_ERR_LIMIT;
    }
    status = roce_ring_take_pages(verbs, &ring, err);
    if (status == RXF_OK) {
        cq = roce_object_new(verbs, ROCE_KIND_CQ, sizeof(*cq), cmd, 0);
        cq->obj.context = le16toh(cmd->cq.context);
        cq->ring = ring;
        cq->flags = cmd->cq.flags;
        cq->link.data = cq;
    }
    return status;
}

RoceStatus roce_cq_resize(RoceObject *obj, struct rxf_command *cmd,
                          RxfError *err)
{
    return roce_ring_resize(obj->verbs, &((RoceCq *)obj)->ring,
                            cmd->cq.log_slots, ROCE_MAX_LOG_CQE, true, err);
}

RoceStatus roce_cq_moderate(RoceObject *obj, struct rxf_command *cmd,
                            RxfError *err)
{
    uint16_t period_us = le16toh(cmd->moderation.period_us);
    RoceCq *cq = (RoceCq *)obj;

    if (period_us > RXF_MAX_MODERATION_US) {
        return rxf_reject(err, RXF_ERR_INVALID, "a period of %u us is longer "
                          "than %u", period_us, RXF_MAX_MODERATION_US);
    }
    cq->max_count = le16toh(cmd->moderation.count);
    cq->period_us = period_us;
    return RXF_OK;
}

static void stop_waiting(RoceCq *cq)
{
    if (cq->unannounced) {
        g_queue_unlink(&cq->obj.verbs->moderated, &cq->link);
        cq->unannounced = 0;
    }
}

static void raise_event(RoceCq *cq)
{
    stop_waiting(cq);
    cq->arm = ROCE_ARM_NONE;
    roce_event_raise(&cq->obj, RXF_EVENT_COMPLETION);
}

void roce_cq_announce(RoceCq *cq, uint32_t count)
{
    RoceVerbs *verbs = cq->obj.verbs;

    if (!cq->period_us ||
        (cq->max_count && cq->unannounced + count >= cq->max_count)) {
        raise_event(cq);
        return;
    }
    if (!cq->unannounced) {
        cq->event_due = verbs->host->now + cq->period_us * RXF_US;
        verbs->next_event = MIN(verbs->next_event, cq->event_due);
        g_queue_push_tail_link(&verbs->moderated, &cq->link);
    }
    cq->unannounced = MIN(cq->unannounced + count, RXF_MAX_MODERATION_COUNT);
}

void roce_cqs_expire(RoceVerbs *verbs)
{
    GList *next;

    if (verbs->host->now < verbs->next_event) {
        return;
    }
    verbs->next_event = RXF_NEVER;
    for (GList *link = verbs->moderated.head; link; link = next) {
        RoceCq *cq = link->data;

        next = link->next;
        if (cq->event_due <= verbs->host->now) {
            raise_event(cq);
        } else {
            verbs->next_event = MIN(verbs->next_event, cq->event_due);
        }
    }
}

void roce_cq_destroy(RoceObject *obj)
{
    stop_waiting((RoceCq *)obj);
    roce_pages_free(obj->verbs->host, &((RoceCq *)obj)->ring.pages);
    roce_events_cancel(obj);
    roce_object_free(obj);
}

void roce_cq_arm(RoceCq *cq, RoceArm arm)
{
    RXF_RECORD(cq->obj.verbs->host, arm, cq, arm == ROCE_ARM_SOLICITED);
    cq->arm = MAX(cq->arm, arm);
}

/* Hardware leaves the other fields undefined, so none may look right here */
static void keep_promised_fields(struct rxf_cqe *cqe)
{
    struct rxf_cqe whole = *cqe;

    memset(cqe, 0xff, sizeof(*cqe));
    cqe->wr_id = whole.wr_id;
    cqe->status = whole.status;
    cqe->vendor_err = whole.vendor_err;
    cqe->qpn = whole.qpn;
    cqe->queue = whole.queue;
    cqe->consumer = whole.consumer;
}

bool roce_cq_notifies(const RoceCq *cq, bool urgent)
{
    return cq->arm == ROCE_ARM_ALL || (cq->arm == ROCE_ARM_SOLICITED && urgent);
}

static bool produce(RoceCq *cq, struct rxf_cqe *cqe)
{
    RxfHost *host = cq->obj.verbs->host;
    RoceRingResult result;

    /* Not host->now, which is from before the work that has now completed */
    if (cq->flags & RXF_CQ_TIMESTAMPS) {
        cqe->timestamp = htole64(host->ops->now_ns(host->opaque));
    }
    result = roce_ring_produce(&cq->ring, cqe);
    return result == ROCE_RING_OK ||
           (result == ROCE_RING_NO_SLOT && cq->flags & RXF_CQ_IGNORE_OVERRUN);
}

bool roce_cq_add(RoceCq *cq, struct rxf_cqe *cqe, bool solicited, RxfError *err)
{
    if (cqe->status) {
        keep_promised_fields(cqe);
    }
    if (!cq->failed && !produce(cq, cqe)) {
        cq->failed = true;
        roce_event_raise(&cq->obj, RXF_EVENT_CQ_ERR);
    }
    if (cq->failed) {
        return rxf_fail(err, "CQ 0x%x, of %u entries, has overflowed or cannot "
                        "be reached", cq->obj.handle,
                        roce_ring_mask(&cq->ring));
    }
    if (cq->unannounced || roce_cq_notifies(cq, solicited || cqe->status)) {
        roce_cq_announce(cq, 1);
    }
    return true;
}
