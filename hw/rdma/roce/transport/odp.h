/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * On-demand paging: each access of the transport's that can meet a page fault
 *
 * Ask here in the step that makes the access. After ROCE_PAGE_FAULT, leave the
 * task idle: resume.c has it try again. Any other verdict but ROCE_DONE means
 * that the program has no such memory.
 */

#ifndef HW_RDMA_ROCE_TRANSPORT_ODP_H
#define HW_RDMA_ROCE_TRANSPORT_ODP_H

#include "hw/rdma/roce/transport/conn.h"

/* The requester's: all of a request before it starts, and one packet's bytes */
RoceVerdict roce_odp_message(RoceConn *conn, RoceSend *send, RxfError *err);
RoceVerdict roce_odp_payload(RoceConn *conn, RoceSend *send, uint64_t offset,
                             uint32_t len, RxfError *err);
RoceVerdict roce_odp_response(RoceConn *conn, RoceSend *send, uint64_t offset,
                              uint32_t len, RxfError *err);
/* Whether one of the first two waits for a page, and when it need not */
bool roce_odp_send_waits(const RoceConn *conn);
void roce_odp_cancel_send(RoceConn *conn);

/* The responder's: the current receive, and the first @len bytes of @span */
RoceVerdict roce_odp_receive(RoceConn *conn, uint32_t offset, size_t len,
                             bool last, RxfError *err);
RoceVerdict roce_odp_request(RoceConn *conn, const RoceSpan *span, uint64_t len,
                             bool write, RxfError *err);
RoceVerdict roce_odp_reply(RoceConn *conn, const RoceSpan *span, uint32_t len,
                           RxfError *err);
/* Whether an answer to the peer is held up by a page */
bool roce_odp_responder_waits(const RoceConn *conn);

void roce_odp_stop(RoceConn *conn);

#endif
