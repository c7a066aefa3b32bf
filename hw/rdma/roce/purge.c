/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Emptying the queues of a QP in error, with WR_FLUSH_ERR (IBTA C10-42)
 *
 * The specification calls this flushing. It is unrelated to FLUSH.
 */

#include "qp.h"

#define FIRST_POLL  (1 * ROCE_MS)
#define SLOWEST_POLL (32 * ROCE_MS)

static bool purge_send(RoceQp *qp)
{
    if (!roce_send_oldest(qp) && !roce_send_fetch(qp)) {
        return false;
    }
    roce_send_complete(qp, RXF_WC_WR_FLUSH_ERR);
    return true;
}

/* What is still in an SRQ is left for the other QPs */
static bool purge_recv(RoceQp *qp)
{
    if (!qp->srq) {
        roce_recv_fetch(qp);
    }
    if (!qp->resp.recv.present) {
        return false;
    }
    roce_recv_fail(qp, RXF_WC_WR_FLUSH_ERR);
    return true;
}

/*
 * A program posts receives without a doorbell, so the ring has to be watched.
 * The deadlines are aligned, so that many QPs cost one wake-up.
 */
static void poll_again(RoceQp *qp)
{
    int64_t now = qp->obj.dev->now;

    qp->purge_interval = CLAMP(2 * qp->purge_interval, FIRST_POLL,
                               SLOWEST_POLL);
    roce_timer_set(qp, now - now % qp->purge_interval + qp->purge_interval);
}

RoceStep roce_purge_step(RoceQp *qp)
{
    if (qp->state >= RXF_QPS_SQE && purge_send(qp)) {
        return ROCE_STEP_YIELD;
    }
    if (qp->state != RXF_QPS_ERR) {
        return ROCE_STEP_IDLE;
    }
    if (purge_recv(qp)) {
        qp->purge_interval = MIN(qp->purge_interval, FIRST_POLL);
        return ROCE_STEP_YIELD;
    }
    if (!qp->srq) {
        poll_again(qp);
    } else if (!qp->purge_interval) {
        qp->purge_interval = FIRST_POLL;
        roce_event_raise(&qp->obj, RXF_EVENT_LAST_WQE_REACHED);
    }
    return ROCE_STEP_IDLE;
}
