/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A QP's requests in flight, and their PSNs
 */

#ifndef HW_RDMA_ROCE_TRANSPORT_WINDOW_H
#define HW_RDMA_ROCE_TRANSPORT_WINDOW_H

#include "hw/rdma/roce/transport/conn.h"

/* With nothing in flight */
void roce_window_open(RoceConn *conn, uint32_t psn);
/* The send that the next packet is of, or NULL */
RoceSend *roce_window_current(RoceConn *conn);
/* Gives it the PSNs from @psn on */
void roce_window_start(RoceConn *conn, RoceSend *send, uint32_t psn);
/* A packet has been built. It @asks for an answer, and perhaps @arrives. */
void roce_window_sent(RoceConn *conn, uint32_t psns, bool asks, bool arrives);
/* @psns more of the oldest request have reached the peer */
void roce_window_advance(RoceConn *conn, uint32_t psns);
void roce_window_go_back(RoceConn *conn);
/* Both finish the oldest. A reliable QP that fails stops receiving too. */
void roce_window_finish(RoceConn *conn, RoceWcStatus status);
void roce_window_fail(RoceConn *conn, RoceWcStatus status, const char *why);
void roce_window_check_drained(RoceConn *conn);

/* PSNs that have been sent and not acknowledged */
static inline uint32_t roce_window_outstanding(const RoceConn *conn)
{
    return roce_psn_sub(conn->window.end_psn, conn->window.oldest_psn);
}

/* Of the oldest request */
static inline uint32_t roce_window_psns_left(const RoceConn *conn)
{
    const RoceSend *send = roce_sq_oldest(&conn->qp);

    return send->num_psns -
           roce_psn_sub(conn->window.oldest_psn, send->first_psn);
}

static inline uint32_t roce_window_psns_for(const RoceConn *conn,
                                            const RoceSend *send)
{
    return send->kind->response == ROCE_OP_ATOMIC_ACK
           ? 1 : roce_conn_packets(conn, send->length);
}

#endif
