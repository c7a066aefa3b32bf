/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A QP's requests in flight, and their PSNs
 */

#include "hw/rdma/base/status.h"
#include "hw/rdma/roce/transport/odp.h"
#include "hw/rdma/roce/transport/window.h"

void roce_window_open(RoceConn *conn, uint32_t psn)
{
    conn->window = (RoceWindow) { .oldest_psn = psn, .psn = psn,
                                  .end_psn = psn };
}

RoceSend *roce_window_current(RoceConn *conn)
{
    RoceWindow *window = &conn->window;
    RoceSend *send = window->cursor ? window->cursor->data
                                    : roce_sq_fetch(&conn->qp);

    window->cursor = send ? &send->link : NULL;
    return send;
}

void roce_window_start(RoceConn *conn, RoceSend *send, uint32_t psn)
{
    send->first_psn = psn;
    send->num_psns = roce_window_psns_for(conn, send);
    conn->window.awaiting += roce_send_needs_response(send);
}

void roce_window_sent(RoceConn *conn, uint32_t psns, bool asks, bool arrives)
{
    RoceWindow *window = &conn->window;
    RoceSend *send = window->cursor->data;
    bool is_new = window->psn == window->end_psn;

    window->psn = roce_psn_add(window->psn, psns);
    if (roce_psn_sub(window->psn, send->first_psn) == send->num_psns) {
        window->cursor = send->link.next;
    }
    if (!arrives) {
        window->lost = roce_psn_sub(window->psn, window->oldest_psn);
    } else if (asks) {
        window->due = roce_psn_sub(window->psn, window->oldest_psn);
    }
    if (is_new) {
        window->end_psn = window->psn;
    } else {
        roce_conn_count(conn, RXF_CNT_RETRANSMISSIONS);
    }
}

void roce_window_go_back(RoceConn *conn)
{
    RoceWindow *window = &conn->window;

    window->psn = window->oldest_psn;
    window->cursor = conn->qp.sq.sends.head;
    window->due = window->lost = 0;
    roce_conn_wake(conn, &conn->request_task);
}

void roce_window_advance(RoceConn *conn, uint32_t psns)
{
    RoceWindow *window = &conn->window;
    bool finished = psns == roce_window_psns_left(conn);
    bool overtakes = roce_psn_sub(window->psn, window->oldest_psn) < psns;

    window->oldest_psn = roce_psn_add(window->oldest_psn, psns);
    window->due -= MIN(window->due, psns);
    window->lost -= MIN(window->lost, psns);
    if (finished) {
        roce_window_finish(conn, RXF_WC_SUCCESS);
        roce_window_check_drained(conn);
    }
    if (overtakes) {
        /* A page that it was waiting for may since have been unmapped */
        roce_odp_cancel_send(conn);
        roce_window_go_back(conn);
    }
    roce_conn_wake(conn, &conn->request_task);
}

void roce_window_finish(RoceConn *conn, RoceWcStatus status)
{
    RoceWindow *window = &conn->window;
    RoceSend *send = roce_sq_oldest(&conn->qp);

    if (window->cursor == &send->link) {
        window->cursor = send->link.next;
    }
    window->awaiting -= send->num_psns && roce_send_needs_response(send);
    roce_sq_finish(&conn->qp, status);
}

void roce_window_fail(RoceConn *conn, RoceWcStatus status, const char *why)
{
    RoceQp *qp = &conn->qp;
    RoceSend *send = roce_sq_oldest(qp);

    roce_qp_report(qp, "%s (wr_id %" PRIu64 ") failed with %s: %s",
                   send->kind->name, (uint64_t)le64toh(send->wqe.wr_id),
                   rxf_wc_status_names[status], why);
    roce_qp_set_error(qp, roce_qp_is_reliable(qp) ? RXF_QPS_ERR : RXF_QPS_SQE);
    roce_window_finish(conn, status);
}

void roce_window_check_drained(RoceConn *conn)
{
    RoceSend *send = roce_sq_oldest(&conn->qp);

    if (conn->qp.draining && !(send && send->num_psns)) {
        roce_qp_drained(&conn->qp);
    }
}
