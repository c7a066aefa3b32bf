/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * On-demand paging: each access of the transport's that can meet a page fault
 */

#include "hw/rdma/roce/transport/odp.h"
#include "hw/rdma/roce/verbs/paging.h"
#include "hw/rdma/roce/verbs/rq.h"

static RoceVerdict verdict_of(RocePresence presence, RoceVerdict unmapped)
{
    return presence == ROCE_PRESENT ? ROCE_DONE :
           presence == ROCE_ABSENT ? ROCE_PAGE_FAULT : unmapped;
}

static RoceVerdict page_in_sgl(RoceConn *conn, RoceSend *send, uint64_t *offset,
                               RoceNeed need, RoceVerdict unmapped,
                               RxfError *err)
{
    if (!conn->transport->verbs.page_tables) {
        return ROCE_DONE;
    }
    return verdict_of(roce_sgl_page_in(&conn->qp, &send->sgl, offset, need,
                                       err), unmapped);
}

/* As on hardware, memory for a response can fail only when that comes */
static RoceVerdict page_in_send(RoceConn *conn, RoceSend *send,
                                uint64_t *offset, uint64_t len, RxfError *err)
{
    RoceNeed need = { RXF_PAGE_FAULT_SEND, roce_send_needs_response(send),
                      false, len };

    return page_in_sgl(conn, send, offset, need,
                       need.write ? ROCE_DONE : ROCE_ACCESS_VIOLATION, err);
}

RoceVerdict roce_odp_message(RoceConn *conn, RoceSend *send, RxfError *err)
{
    return page_in_send(conn, send, &send->paged_in,
                        send->length - send->paged_in, err);
}

RoceVerdict roce_odp_payload(RoceConn *conn, RoceSend *send, uint64_t offset,
                             uint32_t len, RxfError *err)
{
    return page_in_send(conn, send, &offset, len, err);
}

RoceVerdict roce_odp_response(RoceConn *conn, RoceSend *send, uint64_t offset,
                              uint32_t len, RxfError *err)
{
    RoceNeed need = { RXF_PAGE_FAULT_RESPONSE, true, false, len };

    return page_in_sgl(conn, send, &offset, need, ROCE_ACCESS_VIOLATION, err);
}

bool roce_odp_send_waits(const RoceConn *conn)
{
    return roce_paging_waits(&conn->qp, RXF_PAGE_FAULT_SEND);
}

void roce_odp_cancel_send(RoceConn *conn)
{
    roce_paging_drop_fault(&conn->qp, RXF_PAGE_FAULT_SEND);
}

RoceVerdict roce_odp_receive(RoceConn *conn, uint32_t offset, size_t len,
                             bool last, RxfError *err)
{
    if (!conn->transport->verbs.page_tables) {
        return ROCE_DONE;
    }
    return verdict_of(roce_rq_page_in(&conn->qp, offset, len, last, err),
                      ROCE_RECEIVE_BAD_KEY);
}

static RoceVerdict page_in_span(RoceConn *conn, const RoceSpan *span,
                                RoceNeed need, RxfError *err)
{
    return verdict_of(roce_span_page_in(&conn->qp, span, need, err),
                      ROCE_ACCESS_VIOLATION);
}

RoceVerdict roce_odp_request(RoceConn *conn, const RoceSpan *span, uint64_t len,
                             bool write, RxfError *err)
{
    RoceNeed need = { RXF_PAGE_FAULT_REQUEST, write, false, len };

    return page_in_span(conn, span, need, err);
}

RoceVerdict roce_odp_reply(RoceConn *conn, const RoceSpan *span, uint32_t len,
                           RxfError *err)
{
    RoceNeed need = { RXF_PAGE_FAULT_REPLY, false, false, len };

    return page_in_span(conn, span, need, err);
}

bool roce_odp_responder_waits(const RoceConn *conn)
{
    return conn->responder.state == ROCE_RESP_PAGE_WAIT ||
           (conn->reply.op &&
            roce_paging_waits(&conn->qp, RXF_PAGE_FAULT_REPLY));
}

void roce_odp_stop(RoceConn *conn)
{
    roce_paging_forget(&conn->qp);
}
