/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * QP attributes, and the rules for changing them
 */

#include "hw/rdma/roce/verbs/modify.h"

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

bool roce_qp_check_change(const RoceQp *qp, enum rxf_qp_state to,
                          const struct rxf_qp_attr *attr, RxfError *err)
{
    bool connects = to == RXF_QPS_RTR && roce_qp_service(qp) != ROCE_UD;
    uint32_t attrs = le32toh(attr->mask) & ~RXF_QP_STATE;

    if (!is_allowed(qp->state, to, attrs) ||
        (connects && (attrs & CONNECTION) != CONNECTION)) {
        return rxf_fail(err, "a QP cannot go from %s to %s with attributes "
                        "0x%x", roce_qp_state_name(qp->state),
                        roce_qp_state_name(to), attrs);
    }
    if (qp->draining && to == RXF_QPS_SQD && attrs & ~ANY_TIME) {
        return rxf_fail(err, "the send queue is still draining");
    }
    return roce_qp_check_values(attr, err);
}

bool roce_qp_check_values(const struct rxf_qp_attr *attr, RxfError *err)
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
            return rxf_fail(err, "%s is %u, and must be from %u to %u",
                            ranges[i].name, ranges[i].value, ranges[i].min,
                            ranges[i].max);
        }
    }
    return true;
}

void roce_qp_set_attrs(RoceQp *qp, enum rxf_qp_state to,
                       const struct rxf_qp_attr *in)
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
#undef APPLY

    if (to == RXF_QPS_SQD && qp->state != to) {
        attr->sqd_notify = mask & RXF_QP_SQD_NOTIFY && in->sqd_notify;
    } else if (to == RXF_QPS_RESET) {
        *attr = (RoceQpAttr) { 0 };
    }
}

struct rxf_qp_attr roce_qp_get_attrs(const RoceQp *qp)
{
    const RoceQpAttr *attr = &qp->attr;

    return (struct rxf_qp_attr) {
        .mask = htole32(RXF_QP_ALL),
        .access = htole32(attr->access),
        .qkey = htole32(attr->qkey),
        .dest_qpn = htole32(attr->dest_qpn),
        .state = qp->state,
        .path_mtu = attr->path_mtu,
        .timeout = attr->timeout,
        .retry_cnt = attr->retry_cnt,
        .rnr_retry = attr->rnr_retry,
        .min_rnr_timer = attr->min_rnr_timer,
        .max_rd_atomic = attr->max_rd_atomic,
        .max_dest_rd_atomic = attr->max_dest_rd_atomic,
        .sqd_notify = attr->sqd_notify,
        .sq_draining = qp->draining,
        .av = attr->av,
    };
}
