/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Doing what hardware may do and seldom does
 *
 * Each choice comes from the seed, the QP, and the number of the request or the
 * completion. So the same run meets the same ones, whatever its timing.
 * Nothing here is saved: a NIC settles when it is paused.
 */

#ifndef HW_RDMA_ROCE_TRANSPORT_SHUFFLE_H
#define HW_RDMA_ROCE_TRANSPORT_SHUFFLE_H

#include "hw/rdma/roce/transport/conn.h"

/* Both need a transport that has no QPs */
void roce_shuffle_start(RoceTransport *transport, uint64_t seed);
void roce_shuffle_stop(RoceTransport *transport);

/* The rest are only for a transport that shuffles */
void roce_shuffle_attach(RoceConn *conn);
void roce_shuffle_detach(RoceConn *conn);
/* Before each step: whether the task is to stay idle, until a timer wakes it */
bool roce_shuffle_delays_requester(RoceConn *conn);
bool roce_shuffle_delays_responder(RoceConn *conn);
/* After each step: what the scheduler is told in place of @result */
RoceStep roce_shuffle_after_request(RoceConn *conn, RoceStep result);
RoceStep roce_shuffle_after_response(RoceConn *conn, RoceStep result);
/* Whether its responder has work, and is putting that off */
bool roce_shuffle_is_delaying(const RoceConn *conn);

/* The program stops the QP, which may leave a packet in the network */
void roce_shuffle_close(RoceConn *conn);
/* Whether such a packet has been built in place of @pkt, which must wait */
bool roce_shuffle_replaces(RoceConn *conn, const RocePacket *pkt);

/* Places a WRITE's packet, but may keep its message's start until later */
bool roce_shuffle_write(RoceConn *conn, const RocePacket *pkt, RoceSpan span,
                        RxfOrigin origin, RxfError *err);
/* If it fails, so does the QP */
bool roce_shuffle_place_data(RoceConn *conn);
/* The same, unless the message that @pkt begins may pass that data */
bool roce_shuffle_make_way(RoceConn *conn, const RocePacket *pkt);
/* Places all data and writes all completions; or forgets them */
void roce_shuffle_settle(RoceTransport *transport);
void roce_shuffle_drop(RoceTransport *transport);
/* Only what refers to this QP, CQ or key, which is about to change or go */
void roce_shuffle_settle_object(RoceTransport *transport, RoceObject *obj);
/* Only what must not come after the asynchronous events that are waiting */
void roce_shuffle_settle_events(RoceTransport *transport);

#endif
