/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * QP state transitions and attributes
 */

#include "qp.h"

#define ANY_TIME    (RXF_QP_ACCESS | RXF_QP_QKEY | RXF_QP_MIN_RNR_TIMER)
#define CONNECTION  (RXF_QP_AV | RXF_QP_PATH_MTU | RXF_QP_DEST_QPN | \
                     RXF_QP_RQ_PSN)
#define REQUESTER   (RXF_QP_TIMEOUT | RXF_QP_RETRY_CNT | RXF_QP_RNR_RETRY | \
                     RXF_QP_MAX_RD_ATOMIC)

typedef struct Transition {
    enum rxf_qp_state from, to;
    uint32_t allowed;
} Transition;

/* Besides these, any state may go to RESET or ERR */
static const Transition transitions[] = {
    { RXF_QPS_RESET, RXF_QPS_INIT, ANY_TIME },
    { RXF_QPS_INIT, RXF_QPS_INIT, ANY_TIME },
    { RXF_QPS_INIT, RXF_QPS_RTR,
      ANY_TIME | CONNECTION | RXF_QP_MAX_DEST_RD_ATOMIC },
    { RXF_QPS_RTR, RXF_QPS_RTS, ANY_TIME | REQUESTER | RXF_QP_SQ_PSN },
    { RXF_QPS_RTS, RXF_QPS_RTS, ANY_TIME },
    { RXF_QPS_RTS, RXF_QPS_SQD, RXF_QP_SQD_NOTIFY },
    { RXF_QPS_SQD, RXF_QPS_SQD,
      ANY_TIME | REQUESTER | RXF_QP_AV | RXF_QP_MAX_DEST_RD_ATOMIC },
    { RXF_QPS_SQD, RXF_QPS_RTS, ANY_TIME },
    { RXF_QPS_SQE, RXF_QPS_RTS, ANY_TIME },
};

static bool is_allowed(enum rxf_qp_state from, enum rxf_qp_state to,
                       uint32_t attrs)
{
    for (size_t i = 0; i < G_N_ELEMENTS(transitions); i++) {
        if (transitions[i].from == from && transitions[i].to == to) {
            return !(attrs & ~transitions[i].allowed);
        }
    }
    return !attrs && (to == RXF_QPS_RESET || to == RXF_QPS_ERR);
}

static bool check_transition(RoceQp *qp, enum rxf_qp_state to, uint32_t attrs)
{
    bool connects = to == RXF_QPS_RTR && roce_qp_transport(qp) != ROCE_UD;

    if (!is_allowed(qp->state, to, attrs) ||
        (connects && (attrs & CONNECTION) != CONNECTION)) {
        return roce_refuse(qp->obj.dev, "a QP cannot go from %s to %s with "
                           "attributes 0x%x", roce_qp_state_name(qp->state),
                           roce_qp_state_name(to), attrs);
    }
    if (qp->req.draining && to == RXF_QPS_SQD && attrs & ~ANY_TIME) {
        return roce_refuse(qp->obj.dev, "the send queue is still draining");
    }
    return true;
}

static bool check_values(RoceDevice *dev, const struct rxf_qp_attr *attr)
{
    const struct {
        uint32_t bit, value, min, max;
        const char *name;
    } ranges[] = {
        { RXF_QP_PATH_MTU, attr->path_mtu, 1, 5, "path_mtu" },
        { RXF_QP_TIMEOUT, attr->timeout, 0, 31, "timeout" },
        { RXF_QP_RETRY_CNT, attr->retry_cnt, 0, 7, "retry_cnt" },
        { RXF_QP_RNR_RETRY, attr->rnr_retry, 0, 7, "rnr_retry" },
        { RXF_QP_MIN_RNR_TIMER, attr->min_rnr_timer, 0, 31, "min_rnr_timer" },
        { RXF_QP_MAX_RD_ATOMIC, attr->max_rd_atomic, 0, ROCE_MAX_RD_ATOMIC,
          "max_rd_atomic" },
        { RXF_QP_MAX_DEST_RD_ATOMIC, attr->max_dest_rd_atomic, 0,
          ROCE_MAX_RD_ATOMIC, "max_dest_rd_atomic" },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(ranges); i++) {
        if (le32toh(attr->mask) & ranges[i].bit &&
            (ranges[i].value < ranges[i].min ||
             ranges[i].value > ranges[i].max)) {
            return roce_refuse(dev, "%s is %u, and must be from %u to %u",
                               ranges[i].name, ranges[i].value, ranges[i].min,
                               ranges[i].max);
        }
    }
    return true;
}

static void apply_attrs(RoceQp *qp, const struct rxf_qp_attr *in)
{
    uint32_t mask = le32toh(in->mask);
    RoceQpAttr *attr = &qp->attr;

#define APPLY(bit, field, value) \
    ((field) = mask & RXF_QP_##bit ? (value) : (field))

    APPLY(ACCESS, attr->access, le32toh(in->access) & RXF_ACCESS_ALL);
    APPLY(QKEY, attr->qkey, le32toh(in->qkey));
    APPLY(DEST_QPN, attr->dest_qpn, le32toh(in->dest_qpn) & ROCE_24_BITS);
    APPLY(AV, attr->av, in->av);
    APPLY(PATH_MTU, attr->path_mtu, in->path_mtu);
    APPLY(TIMEOUT, attr->timeout, in->timeout);
    APPLY(RETRY_CNT, attr->retry_cnt, in->retry_cnt);
    APPLY(RNR_RETRY, attr->rnr_retry, in->rnr_retry);
    APPLY(MIN_RNR_TIMER, attr->min_rnr_timer, in->min_rnr_timer);
    APPLY(MAX_RD_ATOMIC, attr->max_rd_atomic, in->max_rd_atomic);
    APPLY(MAX_DEST_RD_ATOMIC, attr->max_dest_rd_atomic, in->max_dest_rd_atomic);
    APPLY(RQ_PSN, qp->resp.psn, le32toh(in->rq_psn) & ROCE_24_BITS);
#undef APPLY

    if (mask & RXF_QP_SQ_PSN) {
        qp->req.psn = le32toh(in->sq_psn) & ROCE_24_BITS;
        qp->req.oldest_psn = qp->req.end_psn = qp->req.psn;
    }
}

/* Whatever was posted in SQE is flushed, not sent. A message may be cut off. */
static void recover_send_queue(RoceQp *qp)
{
    for (uint32_t i = 0; i < roce_ring_mask(&qp->sq); i++) {
        if (roce_purge_step(qp) == ROCE_STEP_IDLE) {
            break;
        }
    }
    qp->req.psn = qp->req.oldest_psn = qp->req.end_psn;
}

static void enter_state(RoceQp *qp, enum rxf_qp_state to, bool notify)
{
    enum rxf_qp_state from = qp->state;

    if (to == RXF_QPS_RESET) {
        roce_qp_reset(qp);
        return;
    }
    if (from == RXF_QPS_SQE && to == RXF_QPS_RTS) {
        recover_send_queue(qp);
    }
    if (to == RXF_QPS_ERR || qp->state == RXF_QPS_ERR) {
        roce_qp_set_error(qp, RXF_QPS_ERR);
        return;
    }
    qp->state = to;
    if (to == RXF_QPS_SQD && from != to) {
        qp->attr.sqd_notify = notify;
        qp->req.draining = true;
        roce_requester_check_drained(qp);
    } else if (to == RXF_QPS_RTS) {
        qp->req.draining = false;
        roce_task_wake(&qp->req.task);
    }
}

RoceStatus roce_qp_modify(RoceObject *obj, struct rxf_command *cmd)
{
    const struct rxf_qp_attr *attr = &cmd->qp_attr;
    uint32_t mask = le32toh(attr->mask);
    RoceQp *qp = (RoceQp *)obj;
    enum rxf_qp_state to = mask & RXF_QP_STATE ? attr->state : qp->state;

    if (obj->dev->fatal && to != RXF_QPS_ERR) {
        roce_refuse(obj->dev, "the device has failed and needs a reset");
        return RXF_ERR_FATAL;
    }
    if (!check_transition(qp, to, mask & ~RXF_QP_STATE) ||
        !check_values(obj->dev, attr)) {
        return RXF_ERR_INVALID;
    }
    apply_attrs(qp, attr);
    enter_state(qp, to, mask & RXF_QP_SQD_NOTIFY && attr->sqd_notify);
    return RXF_OK;
}

RoceStatus roce_qp_query(RoceObject *obj, struct rxf_command *cmd)
{
    RoceQp *qp = (RoceQp *)obj;
    const RoceQpAttr *attr = &qp->attr;

    cmd->qp_attr = (struct rxf_qp_attr) {
        .mask = htole32(RXF_QP_ALL),
        .access = htole32(attr->access),
        .qkey = htole32(attr->qkey),
        .dest_qpn = htole32(attr->dest_qpn),
        .sq_psn = htole32(qp->req.end_psn),
        .rq_psn = htole32(qp->resp.psn),
        .state = qp->state,
        .path_mtu = attr->path_mtu,
        .timeout = attr->timeout,
        .retry_cnt = attr->retry_cnt,
        .rnr_retry = attr->rnr_retry,
        .min_rnr_timer = attr->min_rnr_timer,
        .max_rd_atomic = attr->max_rd_atomic,
        .max_dest_rd_atomic = attr->max_dest_rd_atomic,
        .sqd_notify = attr->sqd_notify,
        .sq_draining = qp->req.draining,
        .av = attr->av,
    };
    return RXF_OK;
}

/* Takes what roce_qp_query() gave, in whatever state that was */
bool roce_qp_restore(RoceQp *qp, const struct rxf_qp_attr *saved)
{
    struct rxf_qp_attr attr = *saved;
    bool connected = roce_qp_transport(qp) != ROCE_UD &&
                     attr.state >= RXF_QPS_RTR && attr.state != RXF_QPS_ERR;

    attr.mask = htole32(RXF_QP_ALL &
                        ~(connected || attr.path_mtu ? 0 : RXF_QP_PATH_MTU));
    if (attr.state > RXF_QPS_ERR || !check_values(qp->obj.dev, &attr)) {
        return false;
    }
    apply_attrs(qp, &attr);
    qp->state = attr.state;
    qp->attr.sqd_notify = attr.sqd_notify;
    qp->req.draining = attr.sq_draining;
    return true;
}
