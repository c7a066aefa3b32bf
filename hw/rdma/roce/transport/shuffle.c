/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Doing what hardware may do and seldom does
 */

#include "hw/rdma/base/random.h"
#include "hw/rdma/roce/transport/reply.h"
#include "hw/rdma/roce/transport/shuffle.h"
#include "hw/rdma/roce/transport/window.h"
#include "hw/rdma/roce/verbs/event.h"
#include "hw/rdma/roce/verbs/paging.h"

/* From about one post of an emulated CPU's, doubling up to 2 ms */
#define SHORTEST_DELAY  (32 * RXF_US)
#define DELAY_LENGTHS   7
#define MAX_BURST       64
#define CACHE_LINE      64

typedef enum Choice {
    CHOOSE_START,
    CHOOSE_RETRY,
    CHOOSE_RESPONSE,
    CHOOSE_PLACEMENT,
    CHOOSE_COMPLETION,
    CHOOSE_YIELD,
    CHOOSE_STRAY,
} Choice;

typedef struct Completion {
    RoceQp *qp;
    RoceCq *cq;
    struct rxf_cqe cqe;
    bool solicited;
} Completion;

/* A request's packet that no ACK has covered, and so may be in the network */
typedef struct Stray {
    RocePacket pkt;
    GBytes *payload;            /* NULL: there is none */
    struct rxf_av av;
    uint32_t cq;                /* its QP's; it does not outlast the program */
    int64_t expires;
} Stray;

struct RoceShuffle {
    uint64_t seed;
    uint32_t qps;               /* made since the last reset */
    GQueue completions;
    RoceTimer timer;
    GQueue keepers;             /* QPs that have data to place */
    Stray stray;                /* of the last QP that was closed with one */
};

struct RoceShuffled {
    uint64_t seed;              /* another for each QP that has this number */
    RoceTimer requester, responder; /* each is set while its task is delayed */
    uint32_t requests, writes, completions, steps;
    bool retries;               /* when it has sent all that it can */
    bool responding;
    Stray oldest;

    GList link;
    GBytes *data;
    uint64_t addr;
    uint32_t rkey;
    bool passed;                /* by a later WRITE */
    bool announced;             /* by a completion that is held back too */
};

static uint64_t draw(const RoceConn *conn, Choice choice, uint32_t number)
{
    return rxf_random(rxf_random(conn->shuffled->seed, choice),
                      (uint64_t)conn->qp.obj.handle << 32 | number);
}

/* Zero, but one time in @odds. A peer is likely to have the same timeout. */
static int64_t draw_delay(const RoceConn *conn, uint64_t dice, unsigned odds)
{
    uint8_t timeout = conn->qp.attr.timeout;
    int64_t length = SHORTEST_DELAY << (dice >> 32) % DELAY_LENGTHS;

    return dice % odds ? 0 :
           timeout ? MIN(length, roce_timeout_ns(timeout) / 4) : length;
}

static void set_timer(RoceConn *conn, RoceTimer *timer, int64_t length)
{
    roce_timer_set(&conn->transport->sched, timer,
                   length ? roce_conn_host(conn)->now + length : RXF_NEVER);
}

static bool is_set(const RoceTimer *timer)
{
    return timer->deadline != RXF_NEVER;
}

static void wake_requester(void *conn)
{
    roce_conn_wake(conn, &((RoceConn *)conn)->request_task);
}

static void wake_responder(void *conn)
{
    roce_conn_wake(conn, &((RoceConn *)conn)->response_task);
}

/* Other QPs get in between any two packets */
static RoceStep maybe_yield(RoceConn *conn, RoceStep result)
{
    return result == ROCE_STEP_MORE &&
           draw(conn, CHOOSE_YIELD, conn->shuffled->steps++) % 4 == 0
           ? ROCE_STEP_YIELD : result;
}

/* A delay behind other requests would mostly keep it from overtaking them */
static void plan_request(RoceConn *conn)
{
    RoceShuffled *shuffled = conn->shuffled;
    RoceSend *send = roce_window_current(conn);
    uint32_t number;

    if (!send || send->num_psns || send->planned) {
        return;
    }
    send->planned = true;
    number = shuffled->requests++;
    shuffled->retries |= draw(conn, CHOOSE_RETRY, number) % 16 == 0;
    set_timer(conn, &shuffled->requester,
              draw_delay(conn, draw(conn, CHOOSE_START, number),
                         send == roce_sq_oldest(&conn->qp) ? 2 : 16));
}

/* Soft-RoCE does not survive every duplicate */
static bool may_retry(const RoceConn *conn)
{
    return roce_qp_can_send(&conn->qp) && roce_window_outstanding(conn) &&
           conn->qp.attr.timeout && conn->qp.attr.retry_cnt &&
           !roce_requester_waits(conn) && conn->peer_is_standard;
}

bool roce_shuffle_delays_requester(RoceConn *conn)
{
    if (!is_set(&conn->shuffled->requester) && roce_qp_can_send(&conn->qp)) {
        plan_request(conn);
    }
    return is_set(&conn->shuffled->requester);
}

RoceStep roce_shuffle_after_request(RoceConn *conn, RoceStep result)
{
    RoceShuffled *shuffled = conn->shuffled;

    if (result == ROCE_STEP_IDLE && shuffled->retries && may_retry(conn)) {
        shuffled->retries = false;
        roce_window_go_back(conn);
        return ROCE_STEP_YIELD;
    }
    return maybe_yield(conn, result);
}

static void forget_stray(Stray *stray)
{
    g_clear_pointer(&stray->payload, g_bytes_unref);
}

/* A QP's timeout is at least the time that a packet can stay in its network */
void roce_shuffle_close(RoceConn *conn)
{
    RoceShuffle *shuffle = conn->transport->shuffle;
    Stray *oldest = &conn->shuffled->oldest;
    const RoceQp *qp = &conn->qp;

    if (oldest->payload && roce_qp_can_send(qp) && !qp->obj.privileged &&
        roce_window_outstanding(conn) &&
        oldest->pkt.psn == conn->window.oldest_psn &&
        draw(conn, CHOOSE_STRAY, conn->shuffled->requests) % 4) {
        forget_stray(&shuffle->stray);
        shuffle->stray = (Stray) {
            oldest->pkt, g_steal_pointer(&oldest->payload), qp->attr.av,
            qp->send_cq->obj.handle,
            roce_conn_host(conn)->now + roce_timeout_ns(qp->attr.timeout),
        };
    }
    forget_stray(oldest);
}

/* It comes at the worst moment: when the peer's new QP expects its PSN */
static bool send_stray(RoceConn *conn, const RocePacket *pkt)
{
    Stray *stray = &conn->transport->shuffle->stray;
    RoceFrame *tx = &conn->transport->port.tx;

    if (!stray->payload || stray->pkt.psn != pkt->psn ||
        stray->pkt.dest_qpn != pkt->dest_qpn ||
        memcmp(stray->av.dgid, conn->qp.attr.av.dgid, ROCE_GID_LEN) ||
        roce_conn_host(conn)->now > stray->expires) {
        return false;
    }
    stray->pkt.payload = NULL;
    if (stray->pkt.payload_len) {
        memcpy(tx->payload, g_bytes_get_data(stray->payload, NULL),
               stray->pkt.payload_len);
    }
    roce_conn_build(conn, &stray->av, &stray->pkt);
    forget_stray(stray);
    return true;
}

bool roce_shuffle_replaces(RoceConn *conn, const RocePacket *pkt)
{
    Stray *oldest = &conn->shuffled->oldest;

    if (!roce_qp_is_reliable(&conn->qp)) {
        return false;
    }
    if (pkt->psn == conn->window.oldest_psn) {
        forget_stray(oldest);
        oldest->pkt = *pkt;
        oldest->payload = g_bytes_new(pkt->payload, pkt->payload_len);
    }
    return send_stray(conn, pkt);
}

/* Meanwhile WRITEs and SENDs overtake, and one ACK comes to cover many */
bool roce_shuffle_delays_responder(RoceConn *conn)
{
    RoceShuffled *shuffled = conn->shuffled;

    if (!shuffled->responding) {
        shuffled->responding = true;
        set_timer(conn, &shuffled->responder,
                  draw_delay(conn, draw(conn, CHOOSE_RESPONSE,
                                        conn->responder.msn), 2));
    }
    if (is_set(&shuffled->responder)) {
        return true;
    }
    if (!conn->execute.op || shuffled->passed) {
        roce_shuffle_place_data(conn);
    }
    return false;
}

RoceStep roce_shuffle_after_response(RoceConn *conn, RoceStep result)
{
    conn->shuffled->responding = result != ROCE_STEP_IDLE;
    return maybe_yield(conn, result);
}

bool roce_shuffle_is_delaying(const RoceConn *conn)
{
    return is_set(&conn->shuffled->responder);
}

void roce_shuffle_attach(RoceConn *conn)
{
    RoceShuffled *shuffled = conn->shuffled = g_new0(RoceShuffled, 1);
    RoceShuffle *shuffle = conn->transport->shuffle;

    shuffled->seed = rxf_random(shuffle->seed, shuffle->qps++);
    shuffled->link.data = conn;
    roce_timer_init(&shuffled->requester, wake_requester, conn);
    roce_timer_init(&shuffled->responder, wake_responder, conn);
}

void roce_shuffle_detach(RoceConn *conn)
{
    set_timer(conn, &conn->shuffled->requester, 0);
    set_timer(conn, &conn->shuffled->responder, 0);
    g_clear_pointer(&conn->shuffled, g_free);
}

static bool is_relaxed(RoceConn *conn, uint32_t rkey)
{
    const RoceKey *key = roce_key_find(conn->qp.obj.verbs, rkey);

    return key && (key->region ?: key)->access & RXF_ACCESS_RELAXED_ORDERING;
}

/*
 * The last cache line goes first, as it is what programs poll. With relaxed
 * ordering all may wait instead, for a flag in the next WRITE to go first.
 */
static uint32_t keep_data(RoceConn *conn, const RocePacket *pkt)
{
    RoceShuffled *shuffled = conn->shuffled;
    uint32_t len = pkt->payload_len;
    uint64_t dice;

    if (pkt->flags & ROCE_LAST) {
        /* An unreliable QP has no ACK to do that */
        roce_conn_wake(conn, &conn->response_task);
    }
    if (!(pkt->flags & ROCE_FIRST)) {
        return 0;
    }
    dice = draw(conn, CHOOSE_PLACEMENT, shuffled->writes++);
    if (pkt->flags & ROCE_LAST && !(dice & 6 && is_relaxed(conn, pkt->rkey))) {
        len -= MIN(len, (pkt->addr + len - 1) % CACHE_LINE + 1);
    }
    if (dice % 2 || !len || shuffled->data) {
        return 0;
    }
    RXF_RECORD(roce_conn_host(conn), keep_data, &conn->qp);
    shuffled->passed = false;
    shuffled->data = g_bytes_new(pkt->payload, len);
    shuffled->addr = pkt->addr;
    shuffled->rkey = pkt->rkey;
    g_queue_push_tail_link(&conn->transport->shuffle->keepers, &shuffled->link);
    return len;
}

static GBytes *take_data(RoceConn *conn)
{
    if (conn->shuffled->data) {
        g_queue_unlink(&conn->transport->shuffle->keepers,
                       &conn->shuffled->link);
    }
    conn->shuffled->announced = false;
    return g_steal_pointer(&conn->shuffled->data);
}

/* By now it may no longer lead where it was paged in */
static bool is_writable(const RoceSpan *span, RxfError *err)
{
    return roce_span_reach(span, true) == span->length ||
           rxf_fail(err, "an on-demand page is absent or read-only");
}

bool roce_shuffle_place_data(RoceConn *conn)
{
    g_autoptr(GBytes) data = take_data(conn);
    RoceShuffled *shuffled = conn->shuffled;
    RoceQp *qp = &conn->qp;
    RoceSpan span;
    RxfError err;

    RXF_RECORD(roce_conn_host(conn), place_data, qp);
    if (!data || pmem_client_has_halted(qp->obj.verbs->pmem) ||
        (roce_access_remote(qp, qp->pd, shuffled->rkey, shuffled->addr,
                            g_bytes_get_size(data), RXF_ACCESS_REMOTE_WRITE,
                            &span, &err) &&
         is_writable(&span, &err) &&
         roce_span_write(qp->obj.verbs, &span, g_bytes_get_data(data, NULL),
                         (RxfOrigin) { qp->obj.handle, shuffled->rkey, false },
                         &err))) {
        return true;
    }
    /* The WRITE has not been acknowledged, and now must not be */
    roce_reply_cancel(conn, true);
    roce_qp_fatal(qp, err.text);
    return false;
}

/* As on PCIe, a write to an ordered region passes nothing */
bool roce_shuffle_make_way(RoceConn *conn, const RocePacket *pkt)
{
    RoceShuffled *shuffled = conn->shuffled;

    shuffled->passed = shuffled->data && pkt->op == ROCE_OP_WRITE &&
                       is_relaxed(conn, shuffled->rkey) &&
                       is_relaxed(conn, pkt->rkey);
    return shuffled->passed || roce_shuffle_place_data(conn);
}

/* Data that could yet fail to land must do so before there is a completion */
static bool precede_immediate(RoceConn *conn, RxfError *err)
{
    RoceShuffled *shuffled = conn->shuffled;
    const RoceKey *key = roce_key_find(conn->qp.obj.verbs, shuffled->rkey);

    shuffled->announced = shuffled->data && key && !key->pages.table &&
                          key->type == RXF_KEY_REGION;
    return shuffled->announced || roce_shuffle_place_data(conn) ||
           rxf_fail(err, "its start could not be placed");
}

bool roce_shuffle_write(RoceConn *conn, const RocePacket *pkt, RoceSpan span,
                        RxfOrigin origin, RxfError *err)
{
    uint32_t kept = keep_data(conn, pkt);

    span.offset += kept;
    span.length -= kept;
    return roce_span_write(conn->qp.obj.verbs, &span, pkt->payload + kept,
                           origin, err) &&
           (!(pkt->flags & ROCE_IMM) || precede_immediate(conn, err));
}

static void write_completion(Completion *it)
{
    RoceConn *conn = (RoceConn *)it->qp;

    if (conn->shuffled->announced && !roce_shuffle_place_data(conn)) {
        it->cqe.status = RXF_WC_WR_FLUSH_ERR;
    }
    roce_qp_write_completion(it->qp, it->cq, &it->cqe, it->solicited);
}

static void write_completions(void *opaque)
{
    RoceTransport *transport = opaque;
    RoceShuffle *shuffle = transport->shuffle;

    roce_timer_set(&transport->sched, &shuffle->timer, RXF_NEVER);
    while (shuffle->completions.length) {
        g_autofree Completion *it = g_queue_pop_head(&shuffle->completions);

        write_completion(it);
    }
}

/* One that waits takes all later ones with it, which keeps their order */
static bool keep_completion(RoceQp *qp, RoceCq *cq, const struct rxf_cqe *cqe,
                            bool solicited)
{
    RoceConn *conn = (RoceConn *)qp;
    RoceShuffle *shuffle = conn->transport->shuffle;
    int64_t length = draw_delay(conn, draw(conn, CHOOSE_COMPLETION,
                                           conn->shuffled->completions++), 2);
    Completion completion = { qp, cq, *cqe, solicited };

    if (shuffle->completions.length == MAX_BURST) {
        write_completions(conn->transport);
    }
    if (!shuffle->completions.length) {
        if (!conn->shuffled->announced &&
            (!length || roce_conn_host(conn)->paused)) {
            return false;
        }
        set_timer(conn, &shuffle->timer, length ?: SHORTEST_DELAY);
    }
    g_queue_push_tail(&shuffle->completions,
                      g_memdup2(&completion, sizeof(completion)));
    return true;
}

void roce_shuffle_settle(RoceTransport *transport)
{
    while (transport->shuffle->keepers.length) {
        roce_shuffle_place_data(transport->shuffle->keepers.head->data);
    }
    write_completions(transport);
}

static bool keeps_data_for(const RoceConn *conn, const RoceObject *obj)
{
    const RoceKey *key = roce_key_find(obj->verbs, conn->shuffled->rkey);

    return obj == &conn->qp.obj ||
           (key && (obj == &key->obj || obj == (RoceObject *)key->region));
}

void roce_shuffle_settle_object(RoceTransport *transport, RoceObject *obj)
{
    RoceShuffle *shuffle = transport->shuffle;
    GList *next;

    if (obj->kind == ROCE_KIND_CQ && obj->handle == shuffle->stray.cq) {
        forget_stray(&shuffle->stray);
    }
    /* An XRC SRQ can go before the QPs that have taken its receives */
    if (obj->kind == ROCE_KIND_SRQ && ((RoceSrq *)obj)->cq) {
        obj = &((RoceSrq *)obj)->cq->obj;
    }
    for (GList *link = shuffle->keepers.head; link; link = next) {
        next = link->next;
        if (keeps_data_for(link->data, obj)) {
            roce_shuffle_place_data(link->data);
        }
    }
    for (GList *link = shuffle->completions.head; link; link = next) {
        Completion *it = link->data;

        next = link->next;
        if (obj == &it->qp->obj || obj == &it->cq->obj) {
            g_queue_delete_link(&shuffle->completions, link);
            write_completion(it);
            g_free(it);
        }
    }
}

/* A program takes LAST_WQE_REACHED, for one, to mean that it can poll them */
void roce_shuffle_settle_events(RoceTransport *transport)
{
    for (GList *link = transport->verbs.events[RXF_RING_ASYNC_EQ].head; link;
         link = link->next) {
        const RoceEvent *event = link->data;

        if (event->type == RXF_EVENT_DEVICE_FATAL) {
            roce_shuffle_settle(transport);
        } else if (event->type != RXF_EVENT_PAGE_FAULT &&
                   event->type != RXF_EVENT_COMM_EST) {
            roce_shuffle_settle_object(transport, event->object);
        }
    }
}

void roce_shuffle_drop(RoceTransport *transport)
{
    g_autoptr(GList) qps = roce_objects(&transport->verbs, ROCE_KIND_QP);
    RoceShuffle *shuffle = transport->shuffle;

    while (shuffle->keepers.length) {
        g_bytes_unref(take_data(shuffle->keepers.head->data));
    }
    g_queue_clear_full(&shuffle->completions, g_free);
    forget_stray(&shuffle->stray);
    for (GList *link = qps; link; link = link->next) {
        forget_stray(&((RoceConn *)link->data)->shuffled->oldest);
    }
    roce_timer_set(&transport->sched, &shuffle->timer, RXF_NEVER);
    /* So that each run from one saved state meets the same choices */
    shuffle->qps = 0;
}

void roce_shuffle_start(RoceTransport *transport, uint64_t seed)
{
    transport->shuffle = g_new0(RoceShuffle, 1);
    transport->shuffle->seed = seed;
    roce_timer_init(&transport->shuffle->timer, write_completions, transport);
    transport->verbs.keep_completion = keep_completion;
    transport->verbs.reuses_handles = true;
}

void roce_shuffle_stop(RoceTransport *transport)
{
    transport->verbs.keep_completion = NULL;
    transport->verbs.reuses_handles = false;
    g_clear_pointer(&transport->shuffle, g_free);
}
