/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Polling the send rings that are in use, so that they need no doorbells
 */

#include "hw/rdma/nic/device.h"
#include "hw/rdma/roce/transport/control.h"

/* A ring that stays quiet for so long must not slow the polls of the others */
#define QUIET_NS (10 * RXF_MS)

static void start_polling(RxfNic *nic, RoceQp *qp)
{
    RxfHost *host = &nic->host;

    if (!qp->sq.polled && !host->paused && roce_qp_can_send(qp) &&
        qp->sq.ring.log_slots && nic->num_polled < RXF_MAX_POLLED_RINGS) {
        roce_sq_start_polling(qp);
        nic->polled[nic->num_polled++] = (struct RxfPolledRing) {
            qp->obj.handle, host->ops->now_ns(host->opaque) + QUIET_NS,
        };
    }
}

bool rxf_nic_expect(RxfNic *nic, unsigned bar, uint32_t offset, uint32_t value)
{
    uint32_t context = offset / RXF_CONTEXT_SIZE;
    RoceConn *conn;

    /* These have to see each post when it is made, and with its note */
    if (nic->transport.verbs.observer || nic->host.recorder) {
        return false;
    }
    if (offset % RXF_CONTEXT_SIZE != RXF_DB_QP) {
        return bar == RXF_BAR_DOORBELLS && offset == RXF_DB_PORT_RING &&
               value == RXF_RING_NET_TX;
    }
    conn = roce_conn_find(&nic->transport, value);
    if (!conn || (bar == RXF_BAR_CONTEXTS &&
                  (!context || context != conn->qp.obj.context))) {
        return false;
    }
    start_polling(nic, &conn->qp);
    return true;
}

/* Returns whether it is still polled. A QP that fails or is reset is not. */
static bool look_at(RxfNic *nic, struct RxfPolledRing *ring, bool stop,
                    bool *found)
{
    RoceConn *conn = roce_conn_find(&nic->transport, ring->qpn);

    if (!conn || !conn->qp.sq.polled) {
        return false;
    }
    /* First, since the guest may post just before it could know */
    if (stop || nic->host.now >= ring->until) {
        roce_sq_set_busy(&conn->qp, false);
    }
    if (roce_sq_has_news(&conn->qp)) {
        roce_conn_doorbell(conn);
        ring->until = nic->host.now + QUIET_NS;
        *found = true;
    }
    return conn->qp.sq.polled;
}

bool rxf_nic_poll_rings(RxfNic *nic, bool stop)
{
    bool found = false;

    if (!nic->num_polled) {
        return false;
    }
    rxf_enter(nic);
    for (unsigned i = nic->num_polled; i--;) {
        if (!look_at(nic, &nic->polled[i], stop, &found)) {
            nic->polled[i] = nic->polled[--nic->num_polled];
        }
    }
    if (found) {
        roce_sched_run(&nic->transport.sched);
    }
    rxf_leave(nic);
    return found;
}
