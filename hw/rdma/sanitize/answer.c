/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * When a buffer is free before its completion has been polled
 */

#include "hw/rdma/roce/transport/conn.h"
#include "hw/rdma/sanitize/answer.h"

/* Something that has reached a program, and so may be an answer */
typedef struct Arrival {
    uint32_t pid;
    const SanQueue *queue;      /* NULL if it did not come through the NIC */
    const RoceQp *sender;       /* if that is on this device */
    uint64_t time;
    bool from_this_node;        /* it can say nothing of a peer elsewhere */
    bool unpolled;              /* the program may not have looked at it */
} Arrival;

static bool points_at(const RoceQp *qp, const RoceQp *peer)
{
    return qp->attr.dest_qpn == peer->obj.handle &&
           !memcmp(qp->attr.av.dgid, peer->attr.av.sgid,
                   sizeof(qp->attr.av.dgid));
}

/* The other end of its connection, if that is on this device */
static RoceQp *local_peer(const RoceQp *qp)
{
    RoceQp *peer = roce_object_find(qp->obj.verbs, ROCE_KIND_QP,
                                    qp->attr.dest_qpn);

    return peer && points_at(qp, peer) && points_at(peer, qp) ? peer : NULL;
}

uint32_t san_responder_psn(const RoceQp *qp)
{
    return ((const RoceConn *)qp)->responder.psn;
}

/* An XRC target has no queues of its own */
static const SanQueue *program_of(RoceQp *qp)
{
    return qp->srq ? san_srq(qp->srq) : &san_qp(qp)->sq;
}

/*
 * A process that is not known may be any, and those that share a protection
 * domain are one program.
 */
static bool belongs_to(const SanQueue *sq, uint32_t pid, const SanQueue *queue)
{
    return (queue && queue->domain == sq->domain) ||
           (sq->owner->privileged == (queue && queue->owner->privileged) &&
            (sq->process.pid == pid || !sq->process.pid || !pid));
}

/* A change that was made before now is judged first */
static void set_owner(SanRequest *request, SanOwner owner)
{
    if (owner > request->owner) {
        san_check_buffer(request);
        request->owner = owner;
    }
    if (owner == SAN_OWNER_PROGRAM) {
        san_request_disown(request);
    }
}

/* No peer knows that its response has landed, but by a later request */
static void answer(SanRequest *request, SanOwner owner)
{
    GQueue *fetches = &san_qp(request->qp)->fetches;
    SanRequest *fetch;

    while ((fetch = san_first(fetches)) && fetch->time < request->time &&
           san_is_finished(fetch)) {
        set_owner(fetch, owner);
        san_move(&fetch->in_answer, NULL);
        san_move(&fetch->in_unfenced, NULL);
    }
    set_owner(request, owner);
}

static void await_answer(SanRequest *request, GQueue *list)
{
    SanMachine *machine = san_of_queue(request->queue)->machine;

    request->known_at = ++machine->clock;
    san_move(&request->in_answer, list);
    san_move(&san_qp(request->qp)->in_senders, &machine->senders);
}

void san_answer_transmit(RoceQp *qp, RoceSend *send)
{
    SanQp *shadow = san_qp(qp);
    SanRequest *request = g_queue_peek_nth(
        &shadow->sq.waiting, g_queue_link_index(&qp->sq.sends, &send->link));

    if (!request) {
        return;
    }
    request->psn = roce_psn_add(send->first_psn, send->num_psns - 1);
    if (!san_is_fetch(request) && request->owner == SAN_OWNER_NIC) {
        /* The peer may get these bytes, whatever they are later */
        if (request->tries || request->refused) {
            san_check_buffer(request);
        }
        if (!request->in_answer.list) {
            await_answer(request, &shadow->sent);
        }
    }
    request->tries++;
}

/* While a try is unaccounted for, the peer may have taken that one */
void san_answer_refuse(RoceQp *qp)
{
    GList *link = san_qp(qp)->sq.waiting.head;
    SanRequest *request = link ? link->data : NULL;

    if (request && local_peer(qp)) {
        request->refused = true;
        return;
    }
    if (!request || !request->tries || --request->tries) {
        return;
    }
    do {
        request->tries = 0;
        if (!san_is_fetch(request) && request->owner != SAN_OWNER_PROGRAM) {
            request->refused = true;
            request->owner = SAN_OWNER_NIC;
            san_move(&request->in_answer, NULL);
        }
        link = link->next;
        request = link ? link->data : NULL;
    } while (request && request->tries);
}

/* With no try left, the network has duplicated one and the peer took that */
void san_answer_finish(SanRequest *request)
{
    if (request->refused && !request->tries) {
        request->owner = MAX(request->owner, SAN_OWNER_UNCERTAIN);
    }
}

static SanRequest *first_up_to(const GQueue *list, uint32_t psn)
{
    SanRequest *request = san_first(list);

    return request && !roce_psn_before(psn, request->psn) ? request : NULL;
}

/* The shadow of the QP that sends to @qp, if that is on this device */
static SanQp *local_sender(RoceQp *qp)
{
    RoceQp *sender = local_peer(qp);
    const SanQueue *receiver;
    SanQp *shadow;

    if (!sender) {
        return NULL;
    }
    shadow = san_qp(sender);
    receiver = program_of(qp);
    shadow->peer_is_own = belongs_to(&shadow->sq, receiver->process.pid,
                                     receiver);
    return shadow;
}

void san_answer_land(RoceQp *qp, const SanRequest *receive)
{
    SanQp *shadow = local_sender(qp);
    GList *link = shadow ? shadow->sent.tail : NULL;
    SanRequest *request;

    for (; link && !(request = link->data)->landed_at; link = link->prev) {
        if (!roce_psn_before(receive->psn, request->psn)) {
            request->landed_at = receive->known_at;
        }
    }
}

void san_answer_deliver(RoceQp *qp, uint32_t psn)
{
    SanQp *shadow = local_sender(qp);
    SanRequest *request;

    while (shadow && (request = first_up_to(&shadow->sent, psn))) {
        await_answer(request, &shadow->delivered);
        request->landed_at = request->landed_at ?: request->known_at;
        if (shadow->sq.shares_memory && !shadow->peer_is_own) {
            answer(request, SAN_OWNER_UNCERTAIN);
        }
    }
}

static void answer_delivered(SanQp *shadow, const Arrival *arrival)
{
    SanRequest *request;

    while (!arrival->unpolled && (request = san_first(&shadow->delivered)) &&
           request->known_at < arrival->time) {
        answer(request, SAN_OWNER_PROGRAM);
    }
}

static void answer_landed(const GQueue *list, const Arrival *arrival)
{
    SanRequest *request;

    for (GList *link = list->head;
         link && (request = link->data)->landed_at &&
         request->landed_at < arrival->time; link = link->next) {
        answer(request, SAN_OWNER_UNCERTAIN);
    }
}

static void answer_sent(SanQp *shadow, const Arrival *arrival)
{
    SanRequest *request;

    while ((request = san_first(&shadow->sent)) &&
           request->known_at < arrival->time) {
        answer(request, SAN_OWNER_UNCERTAIN);
        san_move(&request->in_answer, NULL);
    }
}

/* What a process has sent to itself brings it no news of any other */
static bool is_from_itself(const Arrival *arrival)
{
    const SanQp *sender = arrival->sender ? arrival->sender->obj.observed
                                          : NULL;

    return sender && arrival->pid && sender->sq.process.pid == arrival->pid;
}

static void take_arrival(SanMachine *machine, const Arrival *arrival)
{
    bool from_itself = is_from_itself(arrival);
    GList *next;

    for (GList *link = machine->senders.head; link; link = next) {
        SanQp *shadow = link->data;
        const RoceQp *qp = (RoceQp *)shadow->sq.owner;
        bool own = belongs_to(&shadow->sq, arrival->pid, arrival->queue);
        bool remote = !local_peer(qp);

        next = link->next;
        if (own && qp != arrival->sender &&
            (!from_itself || shadow->peer_is_own)) {
            answer_delivered(shadow, arrival);
            answer_landed(&shadow->delivered, arrival);
            answer_landed(&shadow->sent, arrival);
        }
        if (remote && !from_itself && !arrival->from_this_node &&
            (own || shadow->sq.shares_memory)) {
            answer_sent(shadow, arrival);
        }
        if (!shadow->delivered.length && !shadow->sent.length) {
            san_move(&shadow->in_senders, NULL);
        }
    }
}

static void take_from_peer(RoceQp *qp, const SanQueue *queue, uint64_t time,
                           bool unpolled)
{
    take_arrival(san_of_queue(queue)->machine, &(Arrival) {
        .pid = queue->process.pid, .queue = queue, .sender = local_peer(qp),
        .time = time, .unpolled = unpolled,
    });
}

/* With immediate data, its last packet may yet find no receive */
static bool ends_write(const SanRequest *request, uint32_t psn)
{
    return request && request->psn == psn &&
           request->kind->op != ROCE_OP_SEND && !request->kind->last_flags;
}

void san_answer_by_write(RoceQp *qp)
{
    uint32_t psn = san_responder_psn(qp);
    RoceQp *sender = local_peer(qp);

    san_answer_deliver(qp, roce_psn_sub(psn, 1));
    if (sender && ends_write(san_first(&san_qp(sender)->sent), psn)) {
        san_answer_deliver(qp, psn);
    }
    take_from_peer(qp, program_of(qp), UINT64_MAX, false);
}

/* It shows that the peer has taken all that went before it */
void san_answer_by_response(SanRequest *fetch)
{
    RoceQp *peer = local_peer(fetch->qp);

    if (peer) {
        san_answer_deliver(peer, fetch->psn);
    }
    fetch->known_at = ++san_of_queue(fetch->queue)->machine->clock;
    take_from_peer(fetch->qp, fetch->queue, UINT64_MAX, true);
}

/* A program that is its own peer needs no answer */
static void take_receive(const SanRequest *receive)
{
    RoceQp *sender = local_peer(receive->qp);
    SanRequest *request;

    san_answer_deliver(receive->qp, receive->psn);
    while (sender && san_qp(sender)->peer_is_own &&
           (request = first_up_to(&san_qp(sender)->delivered, receive->psn))) {
        answer(request, SAN_OWNER_PROGRAM);
    }
}

void san_answer_by_poll(const SanRequest *request)
{
    if (!request->kind) {
        take_receive(request);
    }
    take_from_peer(request->qp, request->queue, request->known_at, false);
}

void san_answer_by_input(Sanitizer *san, uint32_t pid, bool from_this_node)
{
    take_arrival(san->machine, &(Arrival) {
        .pid = pid, .time = UINT64_MAX, .from_this_node = from_this_node,
    });
}
