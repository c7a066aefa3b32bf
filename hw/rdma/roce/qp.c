/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The life of a queue pair: creation, reset, errors and destruction
 */

#include "qp.h"

const char *roce_qp_state_name(enum rxf_qp_state state)
{
    static const char *const names[] = {
        "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR",
    };

    return state < G_N_ELEMENTS(names) ? names[state] : "an unknown state";
}

static bool check_type(RoceDevice *dev, unsigned type, bool privileged)
{
    if (type < RXF_QPT_GSI || type > RXF_QPT_UD) {
        return roce_refuse(dev, "QP type %u is unknown", type);
    }
    if (type == RXF_QPT_GSI &&
        (!privileged || roce_object_find(dev, ROCE_KIND_QP, ROCE_GSI_QPN))) {
        return roce_refuse(dev, "there is one GSI QP, and it is privileged");
    }
    return true;
}

static RoceStatus take_rings(RoceDevice *dev,
                             const struct rxf_qp_init_attr *attr, RoceRing *sq,
                             RoceRing *rq)
{
    RoceStatus status;

    if (!roce_ring_shape(dev, sq, attr->sq_log_slots, ROCE_MAX_LOG_WR,
                         attr->sq_log_slot_size, sizeof(struct rxf_send_wqe)) ||
        (!attr->srq &&
         !roce_ring_shape(dev, rq, attr->rq_log_slots, ROCE_MAX_LOG_WR,
                          attr->rq_log_slot_size,
                          sizeof(struct rxf_recv_wqe))) ||
        !roce_pages_staged(dev, roce_ring_num_pages(sq) +
                                roce_ring_num_pages(rq))) {
        return RXF_ERR_INVALID;
    }
    status = roce_pages_take(dev, &sq->pages, 0, roce_ring_num_pages(sq),
                             RXF_PAGE_SHIFT);
    if (status == RXF_OK) {
        status = roce_pages_take(dev, &rq->pages, sq->pages.count,
                                 roce_ring_num_pages(rq), RXF_PAGE_SHIFT);
    }
    if (status != RXF_OK) {
        roce_pages_free(dev, &sq->pages);
    }
    return status;
}

static void init_transport(RoceQp *qp)
{
    qp->state = RXF_QPS_RESET;
    qp->attr = (RoceQpAttr) { 0 };
    qp->req = (RoceRequester) { 0 };
    qp->resp = (RoceResponder) { 0 };
    qp->purge_interval = 0;
    qp->deadline = ROCE_NEVER;
    qp->timer_link.data = qp;
    roce_task_init(&qp->req.task, qp, roce_requester_step);
    roce_task_init(&qp->resp.task, qp, roce_responder_step);
    roce_task_init(&qp->purge, qp, roce_purge_step);
}

static void stop_transport(RoceQp *qp)
{
    /* Frames can arrive while the last ones are sent */
    qp->state = RXF_QPS_RESET;
    roce_responder_stop(qp);
    /* The peer must still learn of what the program has seen complete */
    roce_reply_send_now(qp);
    roce_send_free_all(qp);
    roce_task_cancel(&qp->req.task);
    roce_task_cancel(&qp->resp.task);
    roce_task_cancel(&qp->purge);
    roce_timer_set(qp, ROCE_NEVER);
    g_free(qp->resp.replay);
    g_clear_pointer(&qp->last_error, g_free);
}

RoceStatus roce_qp_create(RoceDevice *dev, struct rxf_command *cmd)
{
    const struct rxf_qp_init_attr *attr = &cmd->qp;
    bool privileged = cmd->flags & RXF_CMD_PRIVILEGED;
    RoceCq *scq = roce_object_find(dev, ROCE_KIND_CQ, le32toh(attr->send_cq));
    RoceCq *rcq = roce_object_find(dev, ROCE_KIND_CQ, le32toh(attr->recv_cq));
    RoceSrq *srq = roce_object_find(dev, ROCE_KIND_SRQ, le32toh(attr->srq));
    RoceRing sq = { 0 }, rq = { 0 };
    RoceStatus status;
    RoceQp *qp;

    if (!check_type(dev, attr->type, privileged)) {
        return RXF_ERR_INVALID;
    }
    if (!scq || !rcq || (attr->srq && !srq)) {
        roce_refuse(dev, "a CQ or the SRQ does not exist");
        return RXF_ERR_NO_OBJECT;
    }
    if (!roce_object_fits(dev, ROCE_KIND_QP, privileged)) {
        return RXF_ERR_LIMIT;
    }
    status = take_rings(dev, attr, &sq, &rq);
    if (status != RXF_OK) {
        return status;
    }

    qp = roce_object_new(dev, ROCE_KIND_QP, sizeof(*qp), privileged,
                         attr->type == RXF_QPT_GSI ? ROCE_GSI_QPN : 0);
    qp->type = attr->type;
    qp->pd = le32toh(attr->pd);
    qp->signal_all = attr->signal_all;
    qp->sq = sq;
    qp->rq = rq;
    qp->send_cq = scq;
    qp->recv_cq = rcq;
    qp->srq = srq;
    scq->obj.users++;
    rcq->obj.users++;
    if (srq) {
        srq->obj.users++;
    }
    init_transport(qp);
    cmd->handle = htole32(qp->obj.handle);
    return RXF_OK;
}

RoceStatus roce_qp_destroy(RoceObject *obj)
{
    RoceQp *qp = (RoceQp *)obj;

    stop_transport(qp);
    qp->send_cq->obj.users--;
    qp->recv_cq->obj.users--;
    if (qp->srq) {
        qp->srq->obj.users--;
    }
    roce_pages_free(obj->dev, &qp->sq.pages);
    roce_pages_free(obj->dev, &qp->rq.pages);
    roce_object_free(obj);
    return RXF_OK;
}

/* A ring that cannot be reached fails the QP when it is next used */
void roce_qp_reset(RoceQp *qp)
{
    roce_requester_set_busy(qp, false);
    stop_transport(qp);
    init_transport(qp);
    roce_ring_discard(qp->obj.dev, &qp->sq);
    roce_ring_discard(qp->obj.dev, &qp->rq);
}

/* Frees no request, so that callers may still hold one: the purge does that */
void roce_qp_set_error(RoceQp *qp, enum rxf_qp_state state)
{
    if (qp->state == RXF_QPS_ERR) {
        return;
    }
    qp->state = state;
    qp->req.draining = false;
    qp->req.rnr_wait = false;
    roce_requester_set_busy(qp, false);
    roce_timer_set(qp, ROCE_NEVER);
    if (state == RXF_QPS_ERR) {
        roce_responder_stop(qp);
    }
    roce_task_wake(&qp->purge);
}

void roce_qp_fatal(RoceQp *qp)
{
    if (qp->state != RXF_QPS_ERR) {
        roce_qp_report(qp, "fatal error");
        roce_event_raise(&qp->obj, RXF_EVENT_QP_FATAL);
        roce_qp_set_error(qp, RXF_QPS_ERR);
    }
}

void roce_qp_report(RoceQp *qp, const char *fmt, ...)
{
    g_autofree char *what = NULL;
    char *line;
    va_list ap;

    va_start(ap, fmt);
    what = g_strdup_vprintf(fmt, ap);
    va_end(ap);

    /* Unreliable QPs go on after a drop, and may meet the same one often */
    line = g_strdup_printf("%s: %s", what, qp->obj.dev->why);
    if (g_strcmp0(line, qp->last_error)) {
        roce_log(qp->obj.dev, "QP 0x%x: %s", qp->obj.handle, line);
    }
    g_free(qp->last_error);
    qp->last_error = line;
}

void roce_qp_doorbell(RoceQp *qp)
{
    if (roce_qp_can_send(qp)) {
        roce_task_wake(&qp->req.task);
    } else if (qp->state >= RXF_QPS_SQE) {
        roce_task_wake(&qp->purge);
    } else {
        /* The driver refuses this post, so it must not run later */
        roce_ring_discard(qp->obj.dev, &qp->sq);
    }
}

void roce_qp_expire(RoceQp *qp)
{
    if (qp->state == RXF_QPS_ERR) {
        roce_task_wake(&qp->purge);
    } else {
        roce_completer_expire(qp);
    }
}
