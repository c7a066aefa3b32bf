/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Going on after a page fault
 *
 * Whatever met the fault is just tried again, and learns then if it failed.
 */

#include "hw/rdma/roce/transport/completer.h"
#include "hw/rdma/roce/transport/responder.h"
#include "hw/rdma/roce/transport/resume.h"
#include "hw/rdma/roce/verbs/paging.h"

RoceStatus roce_conn_end_fault(RoceObject *obj, struct rxf_command *cmd,
                               RxfError *err)
{
    RoceConn *conn = (RoceConn *)obj;
    unsigned cause = cmd->fault.cause;

    if (cause >= RXF_NUM_PAGE_FAULT_CAUSES) {
        return rxf_reject(err, RXF_ERR_INVALID, "cause %u is unknown", cause);
    }
    /* A reset or a migration has made the QP forget it */
    if (!roce_paging_end_fault(&conn->qp, cause, cmd->fault.failed)) {
        return RXF_OK;
    }
    switch (cause) {
    case RXF_PAGE_FAULT_SEND:
        roce_conn_wake(conn, &conn->request_task);
        break;
    case RXF_PAGE_FAULT_RESPONSE:
        roce_completer_paged_in(conn);
        break;
    case RXF_PAGE_FAULT_REQUEST:
        roce_responder_paged_in(conn);
        roce_task_wake(&conn->transport->sched, &conn->backlog_task, false,
                       false);
        break;
    default:
        roce_conn_wake(conn, &conn->response_task);
        break;
    }
    return RXF_OK;
}
