/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A QP's way to the scheduler and the port
 */

#include "hw/rdma/roce/transport/conn.h"

void roce_conn_wake(RoceConn *conn, RoceTask *task)
{
    RocePort *port = &conn->transport->port;
    bool remote;

    if (task->queue) {
        return;
    }
    remote = !roce_port_is_local(port, conn->qp.attr.av.dmac);
    /* A remote peer's timer runs while a response waits */
    roce_task_wake(&conn->transport->sched, task,
                   task != &conn->purge_task &&
                   (remote || port->mirror_loopback),
                   remote && task == &conn->response_task);
}

bool roce_conn_build(RoceConn *conn, const struct rxf_av *av,
                     const RocePacket *pkt)
{
    return roce_port_build(&conn->transport->port, conn->qp.obj.handle, av, pkt,
                           roce_timeout_ns(conn->qp.attr.timeout));
}

bool roce_conn_fault_strikes(RoceConn *conn, RxfOccasion kind)
{
    return rxf_injector_strikes(&conn->transport->port.injector,
                                conn->qp.obj.handle, conn->qp.attr.av.dmac,
                                kind);
}
