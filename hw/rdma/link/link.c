/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * One port of a lossless Ethernet between the processes of a host
 */

#include <errno.h>

#include "hw/rdma/link/link.h"
#include "hw/rdma/roce/wire/ethernet.h"
#include "hw/rdma/roce/wire/packet.h"

/* What link_forward() lets wait for one port, besides what its channel holds */
#define MAX_BACKLOG (1024 * 1024)
/* The same behind a rate, where it would be seconds of delay */
#define MAX_PACED   (16 * 1024)
/* The reader starts on this much while the writer goes on */
#define BATCH_BYTES (32 * 1024)
/* Frames from one port, and from all, before others have their turn */
#define BURST       32
#define BUDGET      128

typedef struct Waiting {
    RxfFrame frame;
    uint8_t bytes[];
} Waiting;

static uint32_t other_ports(const Link *link)
{
    return ((UINT64_C(1) << link->num_ports) - 1) & ~(1u << link->index);
}

static uint64_t mac_number(const uint8_t *mac)
{
    return get(&mac, ROCE_MAC_LEN) << 16;
}

/* Of two addresses with one slot, the older is flooded */
static unsigned slot_of(uint64_t number)
{
    return (number >> 16) % (LINK_ADDRESSES - 3);
}

static void learn(Link *link, const uint8_t *frame, unsigned port)
{
    uint64_t number = mac_number(frame + ROCE_MAC_LEN);

    link->addresses[slot_of(number)] = number | (port + 1);
}

static int look_up(const Link *link, const uint8_t *mac)
{
    uint64_t number = mac_number(mac);
    uint64_t port = link->addresses[slot_of(number)] ^ number;

    return port <= LINK_MAX_PORTS && !(mac[0] & 1) ? (int)port - 1 : -1;
}

int link_find(const Link *link, const uint8_t *mac)
{
    int port = look_up(link, mac);

    return port == (int)link->index ? -1 : port;
}

/* A bit that is set already has been announced, by us or a forerunner */
static void notify(Link *link, unsigned port, bool always)
{
    LinkPort *shared = &(link->first ?: link)->memory->ports[port];
    uint32_t bit = 1u << link->index, attention;

    if (link->lockstep && !always) {
        atomic_fetch_or(&link_own_port(link)->staged, 1u << port);
        link->lockstep->staged();
        return;
    }
    if (atomic_fetch_or(&link->memory->ports[port].pending, bit) & bit &&
        !always) {
        return;
    }
    attention = atomic_load(&shared->attention);
    link->peers[port].to.reader_polls = attention == LINK_POLLING;
    switch (attention) {
    case LINK_POLLING:
        atomic_store_explicit(&shared->kick, true, memory_order_release);
        break;
    case LINK_AWAKE:
        break;
    default:
        link->ops->wake(link->opaque, port);
        break;
    }
}

static LinkChannel *channel(const Link *link, unsigned from, unsigned to)
{
    return &link->memory->channels[from * link->num_ports + to];
}

static uint32_t commit_port(Link *link, unsigned from, uint32_t all)
{
    LinkPort *ports = link->memory->ports;
    uint32_t news = 0;

    RXF_FOREACH_BIT(to, atomic_exchange(&ports[from].staged, 0) & all) {
        bool frames = link_commit_frames(channel(link, from, to));

        if (link_commit_room(channel(link, to, from)) || frames) {
            atomic_fetch_or(&ports[to].pending, 1u << from);
            news |= 1u << to;
        }
    }
    return news;
}

uint32_t link_commit(Link *link)
{
    uint32_t all = other_ports(link) | 1u << link->index, news = 0;

    RXF_FOREACH_BIT(port, all) {
        news |= commit_port(link, port, all);
    }
    return news;
}

bool link_has_news(const Link *link)
{
    while (link && !atomic_load(&link_own_port(link)->pending)) {
        link = link->next;
    }
    return link;
}

bool link_set_attention(Link *link, LinkAttention attention)
{
    atomic_store(&link_own_port(link)->attention, attention);
    return link_has_news(link);
}

void link_join(Link *link, Link *first)
{
    link->first = first;
    link->next = first->next;
    first->next = link;
}

/* The capture comes first, so that it has a frame before the answer to it */
void link_flush(Link *link)
{
    if (link->lockstep && link->capture && link->capture->len) {
        link->lockstep->order();
    }
    if (link->capture && !link_capture_write(link->capture)) {
        link->ops->capture_failed(link->opaque, errno);
    }
    RXF_FOREACH_BIT(port, link->unpublished) {
        if (link_writer_publish(&link->peers[port].to)) {
            notify(link, port, false);
        }
    }
    link->unpublished = 0;
}

static bool is_due(Link *link, unsigned port, const RxfFrame *frame)
{
    LinkCable *from = &link->outbound, *to = &link->memory->ports[port].inbound;
    LinkPeer *peer = &link->peers[port];
    int64_t now, due;

    if (link->rate_aim && link->rate_aim != mac_number(frame->data)) {
        from = NULL;
    }
    link->paced &= ~(1u << port);
    if (!link->lockstep && !link_cable_has_rate(from) &&
        !link_cable_has_rate(to)) {
        return true;
    }
    if (link->lockstep && link_cable_has_rate(to)) {
        link->lockstep->order();
    }
    now = link->ops->now_ns(link->opaque);
    due = now < peer->held_until ? peer->held_until :
          link_pace_wait(&peer->pace, from, to, rxf_frame_len(frame), now);
    if (due) {
        link->paced |= 1u << port;
        link->ops->set_timer(link->opaque, due);
    }
    return !due;
}

static bool write_frame(Link *link, unsigned port, const RxfFrame *frame)
{
    LinkEnd *end = &link->peers[port].to;
    bool written = is_due(link, port, frame) && link_write(end, frame);

    if (written) {
        link_pace_sent(&link->peers[port].pace);
    }
    link->unpublished |= 1u << port;
    if (!link->capture && link_unpublished(end) >= BATCH_BYTES) {
        link_flush(link);
    }
    return written;
}

static void postpone(Link *link, LinkPeer *peer, const RxfFrame *frame)
{
    size_t payload_len = frame->payload ? frame->payload_len : 0;
    Waiting *it = g_malloc(sizeof(*it) + frame->len + payload_len);

    it->frame = *frame;
    it->frame.data = memcpy(it->bytes, frame->data, frame->len);
    if (frame->payload) {
        it->frame.payload = memcpy(it->bytes + frame->len, frame->payload,
                                   payload_len);
    }
    if (!peer->backlog.length) {
        peer->moved_at = link->ops->now_ns(link->opaque);
    }
    g_queue_push_tail(&peer->backlog, it);
    peer->backlog_bytes += rxf_frame_len(frame);
}

static void drop_backlog(Link *link, unsigned port)
{
    LinkPeer *peer = &link->peers[port];

    if (peer->backlog.length) {
        link->dropped += peer->backlog.length;
        g_queue_clear_full(&peer->backlog, g_free);
        peer->backlog_bytes = 0;
        link->paced &= ~(1u << port);
        link_pace_sent(&peer->pace);
        link->ops->room(link->opaque, port);
    }
}

static bool is_up(Link *link, unsigned port)
{
    return link->up && link->peers[port].epoch & 1;
}

/* Whoever changes its epoch also notifies */
static void catch_up(Link *link, unsigned port)
{
    uint32_t epoch = atomic_load(&link->memory->ports[port].epoch);
    LinkPeer *peer = &link->peers[port];
    unsigned before = peer->backlog.length;
    Waiting *it;

    if (epoch != peer->epoch) {
        peer->epoch = epoch;
        drop_backlog(link, port);
        return;
    }
    while ((it = g_queue_peek_head(&peer->backlog)) &&
           write_frame(link, port, &it->frame)) {
        peer->backlog_bytes -= rxf_frame_len(&it->frame);
        g_free(g_queue_pop_head(&peer->backlog));
    }
    if (peer->backlog.length < before) {
        peer->moved_at = link->ops->now_ns(link->opaque);
    }
    if (before && !it) {
        link->ops->room(link->opaque, port);
    }
}

static void hold_up(Link *link, LinkPeer *peer, int64_t ns)
{
    if (ns) {
        peer->held_until = MAX(peer->held_until,
                               link->ops->now_ns(link->opaque) + ns);
    }
}

static bool send_to(Link *link, unsigned port, const RxfFrame *frame)
{
    LinkPeer *peer = &link->peers[port];

    /* It may have come up, and have yet to be heard */
    if (!peer->backlog.length) {
        catch_up(link, port);
    }
    if (link->lockstep) {
        hold_up(link, peer, link->lockstep->delay());
    }
    if (!is_up(link, port)) {
        link->dropped++;
    } else if (peer->backlog.length || !write_frame(link, port, frame)) {
        postpone(link, peer, frame);
    }
    return !peer->backlog.length;
}

static void capture(Link *link, RxfFrame *frame)
{
    if (link->capture) {
        if (!link_capture_has_room(link->capture, frame)) {
            link_flush(link);
        }
        link_capture_add(link->capture, frame);
    }
}

bool link_send(Link *link, unsigned port, const RxfFrame *frame)
{
    RxfFrame captured = *frame;

    if (link->blocked & 1u << port) {
        link->dropped++;
        return true;
    }
    capture(link, &captured);
    return send_to(link, port, &captured);
}

bool link_forward(Link *link, const uint8_t *data, size_t len)
{
    RxfFrame frame = { .data = data, .len = len };
    uint32_t ports = other_ports(link), stalled = 0;
    int known;

    if (len < ROCE_ETH_LEN || len > LINK_MAX_FRAME) {
        link->dropped++;
        return true;
    }
    learn(link, data, link->index);
    known = look_up(link, data);
    ports &= known < 0 ? UINT32_MAX : 1u << known;
    if (ports && !(ports & ~link->blocked)) {
        link->dropped++;
        return true;
    }
    ports &= ~link->blocked;
    RXF_FOREACH_BIT(port, ports) {
        LinkPeer *peer = &link->peers[port];

        if (link->paced & 1u << port && peer->backlog_bytes >= MAX_PACED) {
            return false;
        }
        if (peer->backlog_bytes < MAX_BACKLOG) {
            continue;
        }
        if (link->ops->now_ns(link->opaque) - peer->moved_at < LINK_STALL_NS) {
            return false;
        }
        stalled |= 1u << port;
    }
    capture(link, &frame);
    RXF_FOREACH_BIT(port, stalled) {
        atomic_fetch_add(&link->memory->ports[port].overflows, 1);
    }
    RXF_FOREACH_BIT(port, ports & ~stalled) {
        send_to(link, port, &frame);
    }
    return true;
}

bool link_seal(Link *link, const RxfFrame *frame)
{
    RoceRoute route;
    RocePacket pkt;

    if (!frame->payload) {
        return true;
    }
    if (roce_frame_parse(frame, &route, &pkt) != ROCE_PARSE_OK) {
        link->dropped++;
        return false;
    }
    roce_frame_write(frame, link->buffer);
    return true;
}

static void release(Link *link, unsigned port)
{
    if (link_reader_release(&link->peers[port].from)) {
        notify(link, port, false);
    }
}

/* Returns how much of @budget is left: none if no more can be delivered */
static int receive_burst(Link *link, unsigned port, int budget)
{
    LinkEnd *end = &link->peers[port].from;
    RxfFrame frame;

    for (int i = 0; i < BURST && budget > 0; i++, budget--) {
        LinkTaken taken = link_read(end, link->buffer, &frame);

        if (taken != LINK_TAKEN) {
            link->dropped += taken == LINK_GARBAGE;
            link->unread &= ~(1u << port);
            break;
        }
        learn(link, frame.data, port);
        if (!link->ops->deliver(link->opaque, &frame)) {
            budget = 0;
        }
        if (link_unpublished(end) >= 2 * BATCH_BYTES) {
            release(link, port);
        }
    }
    release(link, port);
    return budget;
}

bool link_serve(Link *link, bool can_take)
{
    uint32_t news = atomic_exchange(&link_own_port(link)->pending, 0);

    if (!link->up) {
        return false;
    }
    news &= other_ports(link);
    link->unread |= news;
    RXF_FOREACH_BIT(port, news | link->paced) {
        catch_up(link, port);
    }
    for (int budget = BUDGET; can_take && link->unread && budget > 0;) {
        link->last_read = (link->last_read + 1) % link->num_ports;
        if (link->unread & 1u << link->last_read) {
            budget = receive_burst(link, link->last_read, budget);
        }
    }
    return can_take && link->unread;
}

/* A run in lockstep must not depend on the one before it */
static void forget(Link *link)
{
    memset(link->addresses, 0, sizeof(link->addresses));
    link->last_read = 0;
    atomic_store(&link->outbound.busy_until, 0);
    atomic_store(&link_own_port(link)->inbound.busy_until, 0);
    RXF_FOREACH_BIT(port, other_ports(link)) {
        link->peers[port].pace = (LinkPace) { 0 };
        link->peers[port].held_until = 0;
    }
}

void link_set_up(Link *link, bool up)
{
    LinkPort *own = link_own_port(link);

    link_flush(link);
    link->up = up;
    link->unread = 0;
    if (link->lockstep) {
        forget(link);
    }
    RXF_FOREACH_BIT(port, other_ports(link)) {
        LinkPeer *peer = &link->peers[port];

        link_writer_open(&peer->to, channel(link, link->index, port),
                         link->lockstep);
        link_reader_open(&peer->from, channel(link, port, link->index),
                         link->lockstep);
    }
    atomic_store(&own->epoch, (atomic_load(&own->epoch) | 1) + 1 + up);
    RXF_FOREACH_BIT(port, other_ports(link)) {
        drop_backlog(link, port);
        notify(link, port, true);
    }
}

void link_block(Link *link, uint32_t ports)
{
    link->blocked = ports & other_ports(link);
    RXF_FOREACH_BIT(port, link->blocked) {
        drop_backlog(link, port);
    }
}

static void set_cable(LinkCable *cable, uint64_t rate, int64_t now)
{
    if (atomic_exchange(&cable->rate, rate) != rate) {
        atomic_store(&cable->busy_until, now);
    }
}

/* What is waiting keeps the time that it has booked, unless no rate is left */
void link_set_rate(Link *link, uint64_t rate, uint64_t mac)
{
    int64_t now = link->ops->now_ns(link->opaque);

    link->rate_aim = mac << 16;
    set_cable(&link->outbound,
              rate || !link->lockstep ? rate : link->lockstep->line_rate, now);
    set_cable(&link_own_port(link)->inbound, mac ? 0 : rate, now);
}
