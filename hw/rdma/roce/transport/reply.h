/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The packets that a responder sends
 *
 * They are noted here and sent by the responder's task, so that one ACK covers
 * all that arrived in between, and receiving never has to wait for the wire.
 */

#ifndef HW_RDMA_ROCE_TRANSPORT_REPLY_H
#define HW_RDMA_ROCE_TRANSPORT_REPLY_H

#include "hw/rdma/roce/transport/conn.h"

void roce_reply_ack(RoceConn *conn, uint32_t psn, uint8_t syndrome);
/* For a NAK that has not gone yet, and is no longer true */
void roce_reply_withdraw_ack(RoceConn *conn);
void roce_reply_start(RoceConn *conn, RoceReply reply);
void roce_reply_when_durable(RoceConn *conn, RoceReply reply);
void roce_reply_persisted(RoceTransport *transport, uint64_t ticket,
                          bool durable);
/* Ends the QP's life */
void roce_reply_refuse(RoceConn *conn, RoceOp op, uint32_t psn,
                       RoceVerdict verdict, const char *why);
/* For UC and UD, where the sender's faults cost it only the message */
void roce_reply_drop(RoceConn *conn, const RocePacket *pkt, RoceVerdict verdict,
                     const char *why);

RoceStep roce_reply_step(RoceConn *conn);
/* The answer to what has been executed may still go out, but for @all */
void roce_reply_cancel(RoceConn *conn, bool all);
/* After that, there are two packets left at most */
void roce_reply_send_now(RoceConn *conn);

/* How FLUSH and ATOMIC WRITE are answered */
static inline RoceReply roce_empty_reply(const RocePacket *pkt)
{
    return (RoceReply) {
        .op = ROCE_OP_READ_RESPONSE,
        .request = pkt->op,
        .first_psn = pkt->psn,
    };
}

#endif
