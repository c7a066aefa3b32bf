/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * UC and UD packets that wait for a page, since nobody would send them again
 */

#include "hw/rdma/roce/transport/backlog.h"

/* Packets past these limits are dropped */
#define MAX_WAITING         32768
#define MAX_WAITING_BYTES   (64 << 20)

typedef struct Waiting {
    RoceDeliver *deliver;
    RoceRoute route;
    RocePacket pkt;
    uint8_t smac[ROCE_MAC_LEN], dmac[ROCE_MAC_LEN];
    uint8_t ip[ROCE_GRH_LEN];
    uint8_t payload[];
} Waiting;

void roce_backlog_offer(RoceConn *conn, const RoceRoute *route,
                        const RocePacket *pkt, RoceDeliver *deliver)
{
    size_t size = sizeof(Waiting) + pkt->payload_len;
    Waiting *w;

    if (!conn->backlog.length && deliver(conn, route, pkt)) {
        return;
    }
    if (conn->backlog.length >= MAX_WAITING ||
        conn->transport->backlog_bytes + size > MAX_WAITING_BYTES) {
        roce_conn_count(conn, RXF_CNT_RX_DROPPED);
        return;
    }
    w = g_malloc(size);
    *w = (Waiting) { .deliver = deliver, .route = *route, .pkt = *pkt };
    w->route.smac = memcpy(w->smac, route->smac, ROCE_MAC_LEN);
    w->route.dmac = memcpy(w->dmac, route->dmac, ROCE_MAC_LEN);
    w->route.ip = memcpy(w->ip, route->ip, route->ip_header_len);
    w->pkt.payload = memcpy(w->payload, pkt->payload, pkt->payload_len);
    conn->transport->backlog_bytes += size;
    g_queue_push_tail(&conn->backlog, w);
}

static void release(RoceConn *conn, Waiting *w)
{
    conn->transport->backlog_bytes -= sizeof(Waiting) + w->pkt.payload_len;
    g_free(w);
}

RoceStep roce_backlog_step(void *opaque)
{
    RoceConn *conn = opaque;
    /* Off the queue, which is dropped if this packet makes the QP fail */
    Waiting *w = g_queue_pop_head(&conn->backlog);

    if (!w) {
        return ROCE_STEP_IDLE;
    }
    if (!w->deliver(conn, &w->route, &w->pkt)) {
        g_queue_push_head(&conn->backlog, w);
        return ROCE_STEP_IDLE;
    }
    release(conn, w);
    return ROCE_STEP_YIELD;
}

void roce_backlog_drop(RoceConn *conn)
{
    rxf_count(roce_conn_host(conn), RXF_CNT_RX_DROPPED, conn->backlog.length);
    while (conn->backlog.length) {
        release(conn, g_queue_pop_head(&conn->backlog));
    }
}
