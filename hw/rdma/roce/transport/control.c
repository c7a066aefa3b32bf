/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A QP's life: creation, changes of state, doorbells and destruction
 */

#include "hw/rdma/roce/transport/backlog.h"
#include "hw/rdma/roce/transport/completer.h"
#include "hw/rdma/roce/transport/control.h"
#include "hw/rdma/roce/transport/execute.h"
#include "hw/rdma/roce/transport/odp.h"
#include "hw/rdma/roce/transport/purge.h"
#include "hw/rdma/roce/transport/reply.h"
#include "hw/rdma/roce/transport/requester.h"
#include "hw/rdma/roce/transport/responder.h"
#include "hw/rdma/roce/transport/shuffle.h"
#include "hw/rdma/roce/transport/window.h"
#include "hw/rdma/roce/verbs/modify.h"
#include "hw/rdma/roce/verbs/rq.h"

static void expire(void *opaque)
{
    RoceConn *conn = opaque;

    if (conn->qp.state == RXF_QPS_ERR) {
        roce_conn_wake(conn, &conn->purge_task);
    } else {
        roce_completer_expire(conn);
    }
}

RoceStatus roce_conn_create(RoceVerbs *verbs, struct rxf_command *cmd,
                            RxfError *err)
{
    RoceTransport *transport = RXF_CONTAINER_OF(verbs, RoceTransport, verbs);
    RoceStatus status = roce_qp_create(verbs, cmd, sizeof(RoceConn), err);
    RoceConn *conn;

    if (status == RXF_OK) {
        conn = roce_conn_find(transport, le32toh(cmd->handle));
        conn->transport = transport;
        roce_task_init(&conn->request_task, roce_requester_step, conn);
        roce_task_init(&conn->response_task, roce_responder_step, conn);
        roce_task_init(&conn->purge_task, roce_purge_step, conn);
        roce_task_init(&conn->backlog_task, roce_backlog_step, conn);
        roce_timer_init(&conn->timer, expire, conn);
        if (transport->shuffle) {
            roce_shuffle_attach(conn);
        }
    }
    return status;
}

static void stop(RoceConn *conn)
{
    if (conn->shuffled) {
        roce_shuffle_settle_object(conn->transport, &conn->qp.obj);
        roce_shuffle_close(conn);
    }
    /* Frames can arrive while the last ones are sent */
    roce_qp_set_state(&conn->qp, RXF_QPS_RESET);
    roce_responder_stop(conn);
    /* The peer must still learn of what the program has seen complete */
    roce_reply_send_now(conn);
    roce_sq_clear(&conn->qp);
    roce_execute_clear(conn);
    roce_completer_stop(conn);
    roce_task_cancel(&conn->request_task);
    roce_task_cancel(&conn->response_task);
    roce_task_cancel(&conn->purge_task);
    roce_task_cancel(&conn->backlog_task);
    roce_odp_stop(conn);
}

void roce_conn_destroy(RoceObject *obj)
{
    stop((RoceConn *)obj);
    if (((RoceConn *)obj)->shuffled) {
        roce_shuffle_detach((RoceConn *)obj);
    }
    roce_qp_destroy((RoceQp *)obj);
}

/* A ring that cannot be reached fails the QP when it is next used */
static void reset(RoceConn *conn)
{
    roce_sq_set_busy(&conn->qp, false);
    stop(conn);
    RXF_RECORD(roce_conn_host(conn), change_state, &conn->qp, RXF_QPS_RESET);
    roce_ring_discard(&conn->qp.sq.ring);
    roce_rq_clear(&conn->qp);
    roce_window_open(conn, 0);
    roce_responder_open(conn, 0);
    conn->peer_is_standard = false;
    conn->purge_interval = 0;
}

void roce_conn_failed(RoceObject *obj)
{
    RoceConn *conn = (RoceConn *)obj;

    if (conn->shuffled) {
        roce_shuffle_place_data(conn);
    }
    roce_sq_set_busy(&conn->qp, false);
    roce_completer_stop(conn);
    if (conn->qp.state == RXF_QPS_ERR) {
        roce_ring_set_flushing(&conn->qp.rq.ring, true);
        roce_responder_stop(conn);
    }
    roce_conn_wake(conn, &conn->purge_task);
}

/* Whatever was posted in SQE is flushed, not sent. A message may be cut off. */
static void recover_send_queue(RoceConn *conn)
{
    for (uint32_t i = 0; i < roce_ring_mask(&conn->qp.sq.ring); i++) {
        if (roce_purge_step(conn) == ROCE_STEP_IDLE) {
            break;
        }
    }
    roce_window_open(conn, conn->window.end_psn);
}

static void enter_state(RoceConn *conn, enum rxf_qp_state to)
{
    RoceQp *qp = &conn->qp;

    if (qp->state == RXF_QPS_SQE && to == RXF_QPS_RTS) {
        recover_send_queue(conn);
    }
    if (to == RXF_QPS_ERR || qp->state == RXF_QPS_ERR) {
        if (conn->shuffled) {
            roce_shuffle_close(conn);
        }
        roce_qp_set_error(qp, RXF_QPS_ERR);
        return;
    }
    roce_qp_set_state(qp, to);
    roce_window_check_drained(conn);
    if (to == RXF_QPS_RTS) {
        roce_conn_wake(conn, &conn->request_task);
    }
}

RoceStatus roce_conn_modify(RoceObject *obj, struct rxf_command *cmd,
                            RxfError *err)
{
    const struct rxf_qp_attr *attr = &cmd->qp_attr;
    uint32_t mask = le32toh(attr->mask);
    RoceConn *conn = (RoceConn *)obj;
    enum rxf_qp_state to = mask & RXF_QP_STATE ? attr->state : conn->qp.state;

    if (!roce_qp_check_change(&conn->qp, to, attr, err)) {
        return RXF_ERR_INVALID;
    }
    /* While the last answers still have their address */
    if (to == RXF_QPS_RESET) {
        reset(conn);
    }
    roce_qp_set_attrs(&conn->qp, to, attr);
    if (mask & RXF_QP_RQ_PSN) {
        roce_responder_open(conn, le32toh(attr->rq_psn) & ROCE_24_BITS);
    }
    if (mask & RXF_QP_SQ_PSN) {
        roce_window_open(conn, le32toh(attr->sq_psn) & ROCE_24_BITS);
    }
    enter_state(conn, to);
    return RXF_OK;
}

RoceStatus roce_conn_query(RoceObject *obj, struct rxf_command *cmd,
                           RxfError *err)
{
    RoceConn *conn = (RoceConn *)obj;

    cmd->qp_attr = roce_qp_get_attrs(&conn->qp);
    cmd->qp_attr.sq_psn = htole32(conn->window.end_psn);
    cmd->qp_attr.rq_psn = htole32(conn->responder.psn);
    return RXF_OK;
}

void roce_conn_doorbell(RoceConn *conn)
{
    if (roce_qp_can_send(&conn->qp)) {
        roce_conn_wake(conn, &conn->request_task);
    } else if (conn->qp.state >= RXF_QPS_SQE) {
        roce_conn_wake(conn, &conn->purge_task);
    } else {
        /* The driver refuses this post, so it must not run later */
        roce_ring_discard(&conn->qp.sq.ring);
    }
}
