/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Queue pairs: creation, states and errors
 */

#include "hw/rdma/roce/verbs/event.h"
#include "hw/rdma/roce/verbs/qp.h"

const char *roce_qp_state_name(enum rxf_qp_state state)
{
    static const char *const names[] = {
        "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR",
    };

    return state < G_N_ELEMENTS(names) ? names[state] : "an unknown state";
}

static bool check_type(RoceVerbs *verbs, const struct rxf_command *cmd,
                       RxfError *err)
{
    switch (cmd->qp.type) {
    case RXF_QPT_GSI:
        return (cmd->flags & RXF_CMD_PRIVILEGED &&
                !roce_object_find(verbs, ROCE_KIND_QP, ROCE_GSI_QPN)) ||
               rxf_fail(err, "there is one GSI QP, and it is privileged");
    case RXF_QPT_RC:
    case RXF_QPT_UC:
    case RXF_QPT_UD:
    case RXF_QPT_XRC_INI:
        return true;
    case RXF_QPT_XRC_TGT:
        return cmd->qp.xrcd || rxf_fail(err, "an XRC target needs a domain");
    default:
        return rxf_fail(err, "QP type %u is unknown", cmd->qp.type);
    }
}

/* What a new QP is made of. A part that its type lacks stays zero. */
typedef struct Parts {
    RoceCq *send_cq, *recv_cq;
    RoceSrq *srq;
    RoceRing sq, rq;
} Parts;

static RoceStatus find_queues(RoceVerbs *verbs,
                              const struct rxf_qp_init_attr *attr, Parts *parts,
                              RxfError *err)
{
    bool found = true;

    if (attr->type != RXF_QPT_XRC_TGT) {
        parts->send_cq = roce_object_find(verbs, ROCE_KIND_CQ,
                                          le32toh(attr->send_cq));
        found = parts->send_cq;
    }
    if (attr->type < RXF_QPT_XRC_INI) {
        parts->recv_cq = roce_object_find(verbs, ROCE_KIND_CQ,
                                          le32toh(attr->recv_cq));
        parts->srq = roce_object_find(verbs, ROCE_KIND_SRQ, le32toh(attr->srq));
        found = found && parts->recv_cq && (parts->srq || !attr->srq);
    }
    if (!found) {
        return rxf_reject(err, RXF_ERR_NO_OBJECT,
                          "a CQ or the SRQ does not exist");
    }
    if (parts->srq && parts->srq->xrcd) {
        return rxf_reject(err, RXF_ERR_INVALID, "its SRQ is for XRC");
    }
    return RXF_OK;
}

static RoceStatus take_rings(RoceVerbs *verbs,
                             const struct rxf_qp_init_attr *attr, Parts *parts,
                             RxfError *err)
{
    RoceRing *sq = &parts->sq, *rq = &parts->rq;
    RoceStatus status;

    if ((parts->send_cq &&
         !roce_ring_shape(verbs->host, sq, attr->sq_log_slots, ROCE_MAX_LOG_WR,
                          attr->sq_log_slot_size, sizeof(struct rxf_send_wqe),
                          err)) ||
        (parts->recv_cq && !parts->srq &&
         !roce_ring_shape(verbs->host, rq, attr->rq_log_slots, ROCE_MAX_LOG_WR,
                          attr->rq_log_slot_size, sizeof(struct rxf_recv_wqe),
                          err)) ||
        !roce_pages_staged(verbs, roce_ring_num_pages(sq) +
                                  roce_ring_num_pages(rq), err)) {
        return RXF_ERR_INVALID;
    }
    status = roce_pages_take(verbs, &sq->pages, 0, roce_ring_num_pages(sq),
                             RXF_PAGE_SHIFT, err) ?:
             roce_pages_take(verbs, &rq->pages, sq->pages.count,
                             roce_ring_num_pages(rq), RXF_PAGE_SHIFT, err);
    if (status != RXF_OK) {
        roce_pages_free(verbs->host, &sq->pages);
    }
    return status;
}

/* An XRC target keeps no SRQ alive, or its peer could */
static void use_queues(RoceQp *qp, int change)
{
    roce_object_use((RoceObject *)qp->send_cq, change);
    roce_object_use((RoceObject *)qp->recv_cq, change);
    if (!qp->xrcd) {
        roce_object_use((RoceObject *)qp->srq, change);
    }
}

RoceStatus roce_qp_create(RoceVerbs *verbs, struct rxf_command *cmd,
                          size_t size, RxfError *err)
{
    const struct rxf_qp_init_attr *attr = &cmd->qp;
    Parts parts = { 0 };
    RoceStatus status;
    RoceQp *qp;

    if (!check_type(verbs, cmd, err) ||
        !roce_context_exists(le16toh(attr->context), err)) {
        return RXF_ERR_INVALID;
    }
    status = find_queues(verbs, attr, &parts, err) ?:
             !roce_object_fits(verbs, ROCE_KIND_QP, cmd, err) ? RXF_ERR_LIMIT :
             take_rings(verbs, attr, &parts, err);
    if (status != RXF_OK) {
        return status;
    }

    qp = roce_object_new(verbs, ROCE_KIND_QP, size, cmd,
                         attr->type == RXF_QPT_GSI ? ROCE_GSI_QPN : 0);
    qp->obj.context = le16toh(attr->context);
    qp->type = attr->type;
    qp->pd = le32toh(attr->pd);
    qp->xrcd = attr->type == RXF_QPT_XRC_TGT ? le32toh(attr->xrcd) : 0;
    qp->signal_all = attr->signal_all;
    qp->sq.ring = parts.sq;
    qp->rq.ring = parts.rq;
    qp->send_cq = parts.send_cq;
    qp->recv_cq = parts.recv_cq;
    qp->srq = parts.srq;
    use_queues(qp, 1);
    return RXF_OK;
}

void roce_qp_destroy(RoceQp *qp)
{
    use_queues(qp, -1);
    pmem_unread_forget(&qp->obj.verbs->pmem->unread, qp->obj.handle);
    roce_pages_free(qp->obj.verbs->host, &qp->sq.ring.pages);
    roce_pages_free(qp->obj.verbs->host, &qp->rq.ring.pages);
    g_free(qp->last_error);
    roce_events_cancel(&qp->obj);
    roce_object_free(&qp->obj);
}

void roce_qp_set_state(RoceQp *qp, enum rxf_qp_state state)
{
    if (state != qp->state) {
        ROCE_OBSERVE(qp->obj.verbs, change_state, qp, state);
        qp->draining = state == RXF_QPS_SQD;
    }
    /* The transport records a reset, unless it is the start of the QP's end */
    if (state == RXF_QPS_RESET) {
        g_clear_pointer(&qp->last_error, g_free);
    } else if (state != qp->state) {
        RXF_RECORD(qp->obj.verbs->host, change_state, qp, state);
    }
    qp->state = state;
}

/* Frees no request, so that callers may still hold one */
void roce_qp_set_error(RoceQp *qp, enum rxf_qp_state state)
{
    if (qp->state != RXF_QPS_ERR) {
        roce_qp_set_state(qp, state);
        qp->obj.verbs->qp_failed(&qp->obj);
    }
}

void roce_qp_drained(RoceQp *qp)
{
    if (qp->draining && qp->attr.sqd_notify) {
        roce_event_raise(&qp->obj, RXF_EVENT_SQ_DRAINED);
    }
    qp->draining = false;
}

void roce_qp_fatal(RoceQp *qp, const char *why)
{
    if (qp->state != RXF_QPS_ERR) {
        roce_qp_report(qp, "fatal error: %s", why);
        roce_event_raise(&qp->obj, RXF_EVENT_QP_FATAL);
        roce_qp_set_error(qp, RXF_QPS_ERR);
    }
}

void roce_qp_report(RoceQp *qp, const char *fmt, ...)
{
    char *line;
    va_list ap;

    va_start(ap, fmt);
    line = g_strdup_vprintf(fmt, ap);
    va_end(ap);

    /* Unreliable QPs go on after a drop, and may meet the same one often */
    if (g_strcmp0(line, qp->last_error)) {
        rxf_log(qp->obj.verbs->host, "QP 0x%x: %s", qp->obj.handle, line);
    }
    g_free(qp->last_error);
    qp->last_error = line;
}

void roce_qp_complete(RoceQp *qp, RoceCq *cq, struct rxf_cqe *cqe,
                      bool solicited)
{
    RoceVerbs *verbs = qp->obj.verbs;

    if (!verbs->keep_completion ||
        !verbs->keep_completion(qp, cq, cqe, solicited)) {
        roce_qp_write_completion(qp, cq, cqe, solicited);
    }
}

void roce_qp_write_completion(RoceQp *qp, RoceCq *cq, struct rxf_cqe *cqe,
                              bool solicited)
{
    RxfError err;

    if (pmem_client_has_halted(qp->obj.verbs->pmem)) {
        return;
    }
    ROCE_OBSERVE(qp->obj.verbs, complete, qp, cq, solicited || cqe->status);
    RXF_RECORD(qp->obj.verbs->host, complete, qp, cq, cqe);
    cqe->qpn = htole32(qp->obj.handle);
    cqe->port = 1;
    if (!roce_cq_add(cq, cqe, solicited, &err)) {
        roce_qp_fatal(qp, err.text);
    }
}
