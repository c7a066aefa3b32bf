/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Emptying the queues of a QP in error
 */

#include "hw/rdma/roce/transport/purge.h"
#include "hw/rdma/roce/transport/window.h"
#include "hw/rdma/roce/verbs/event.h"
#include "hw/rdma/roce/verbs/rq.h"

#define FIRST_POLL  (1 * RXF_MS)
#define SLOWEST_POLL (32 * RXF_MS)

static bool purge_send(RoceConn *conn)
{
    if (!roce_sq_oldest(&conn->qp) && !roce_sq_fetch(&conn->qp)) {
        return false;
    }
    roce_window_finish(conn, RXF_WC_WR_FLUSH_ERR);
    return true;
}

/* What is still in an SRQ is left for the other QPs */
static bool purge_recv(RoceQp *qp)
{
    RxfError ignored;

    if (!qp->srq) {
        roce_rq_fetch(qp, &ignored);
    }
    if (!qp->rq.present) {
        return false;
    }
    roce_rq_fail(qp, RXF_WC_WR_FLUSH_ERR);
    return true;
}

/*
 * A program posts receives without a doorbell, so the ring has to be watched.
 * The deadlines are aligned, so that many QPs cost one wake-up.
 */
static void poll_again(RoceConn *conn)
{
    int64_t now = roce_conn_host(conn)->now;

    conn->purge_interval = CLAMP(2 * conn->purge_interval, FIRST_POLL,
                                 SLOWEST_POLL);
    roce_conn_set_timer(conn, now - now % conn->purge_interval +
                              conn->purge_interval);
}

RoceStep roce_purge_step(void *opaque)
{
    RoceConn *conn = opaque;
    RoceQp *qp = &conn->qp;

    if (qp->state >= RXF_QPS_SQE && purge_send(conn)) {
        return ROCE_STEP_YIELD;
    }
    if (qp->state != RXF_QPS_ERR) {
        return ROCE_STEP_IDLE;
    }
    if (purge_recv(qp)) {
        conn->purge_interval = MIN(conn->purge_interval, FIRST_POLL);
        return ROCE_STEP_YIELD;
    }
    if (qp->rq.ring.log_slots) {
        poll_again(conn);
    } else if (roce_qp_service(qp) != ROCE_XRC && !conn->purge_interval) {
        conn->purge_interval = FIRST_POLL;
        roce_event_raise(&qp->obj, RXF_EVENT_LAST_WQE_REACHED);
    }
    return ROCE_STEP_IDLE;
}
