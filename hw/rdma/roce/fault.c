/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Fault injection
 *
 * Frames pass through here between being built and being routed, so loopback
 * suffers as the wire does.
 */

#include "qp.h"
#include "random.h"

/* Frames past this are lost, as in a full switch */
#define MAX_DELAYED_BYTES   (64 << 20)
/* A reordered frame lets up to this many pass, if they come soon enough */
#define MAX_OVERTAKERS      4
#define OVERTAKE_TIME       (1 * ROCE_MS)
#define RELEASE_BURST       128

/* Each decision about one occasion has a draw of its own */
enum { DROP, DUPLICATE, REORDER, OVERTAKERS, CORRUPT, BIT, ONLY_DRAW };

struct RoceLateFrame {
    int64_t due;
    size_t len;
    uint8_t data[];
};

void roce_set_faults(RoceDevice *dev, const RoceFaults *faults)
{
    dev->injector.faults = *faults;
    memset(dev->injector.occasions, 0, sizeof(dev->injector.occasions));
}

/* Counts the occasion if it matches the aim, and gives it a seed */
static bool is_aimed_at(RoceDevice *dev, RoceOccasion kind, uint32_t qpn,
                        uint64_t *seed)
{
    const RoceFaults *faults = &dev->injector.faults;
    uint64_t n;

    if (faults->qp && faults->qp != qpn) {
        return false;
    }
    n = ++dev->injector.occasions[kind];
    /* Two devices with one seed must not fail in step */
    *seed = roce_random(roce_random(faults->seed, dev->config.handle_seed),
                        n * ROCE_NUM_OCCASIONS + kind);
    return !faults->nth || faults->nth == n;
}

static bool would_strike(uint64_t seed, int draw, uint64_t chance)
{
    return roce_random(seed, draw) % ROCE_CERTAIN < chance;
}

static bool strikes(RoceDevice *dev, uint64_t seed, int draw, uint64_t chance)
{
    bool hit = would_strike(seed, draw, chance);

    dev->counters[RXF_CNT_INJECTED_FAULTS] += hit;
    return hit;
}

bool roce_fault_strikes(RoceQp *qp, RoceOccasion kind)
{
    RoceDevice *dev = qp->obj.dev;
    uint64_t chance = kind == ROCE_OCCASION_RECEIVE
                      ? dev->injector.faults.rnr
                      : dev->injector.faults.persist_fail;
    uint64_t seed;

    return chance && is_aimed_at(dev, kind, qp->obj.handle, &seed) &&
           strikes(dev, seed, ONLY_DRAW, chance);
}

static RoceLateFrame *copy_frame(const RoceFrame *frame, int64_t due)
{
    RoceLateFrame *late = g_malloc(sizeof(*late) + frame->len);

    late->due = due;
    late->len = frame->len;
    memcpy(late->data, frame->start, frame->len);
    return late;
}

/* Keeps the queue in order of time, and frames of one time in their order */
static void postpone(RoceDevice *dev, RoceLateFrame *late)
{
    RoceInjector *injector = &dev->injector;
    GList *link = injector->delayed.tail;

    if (injector->delayed_bytes + late->len > MAX_DELAYED_BYTES) {
        dev->counters[RXF_CNT_TX_DROPPED]++;
        g_free(late);
        return;
    }
    while (link && ((RoceLateFrame *)link->data)->due > late->due) {
        link = link->prev;
    }
    g_queue_insert_after(&injector->delayed, link, late);
    injector->delayed_bytes += late->len;
}

static void send_frame(RoceDevice *dev, int64_t delay)
{
    if (delay) {
        postpone(dev, copy_frame(&dev->tx, dev->now + delay));
    } else {
        roce_port_route(dev, dev->tx.start, dev->tx.len);
    }
}

static void release_overtaken(RoceDevice *dev)
{
    RoceInjector *injector = &dev->injector;
    RoceLateFrame *late = g_steal_pointer(&injector->overtaken);

    if (injector->faults.delay_ns) {
        late->due = dev->now + injector->faults.delay_ns;
        postpone(dev, late);
    } else {
        roce_port_route(dev, late->data, late->len);
        g_free(late);
    }
}

/* In the part that the ICRC covers, which leaves out the BTH's fifth byte */
static void flip_bit(RoceFrame *frame, uint64_t random)
{
    uint8_t *first = frame->bth + 5;
    size_t bit = random % (8 * (frame->start + frame->len - first));

    first[bit / 8] ^= 1 << bit % 8;
}

static unsigned aim_of(const RocePacket *pkt)
{
    return pkt->answers == ROCE_OP_FLUSH ? ROCE_AIM_FLUSH_RESPONSE :
           pkt->answers == ROCE_OP_ATOMIC_WRITE ? ROCE_AIM_ATOMIC_WRITE_RESPONSE
                                                : pkt->op;
}

bool roce_fault_note_frame(RoceQp *qp, const RocePacket *pkt)
{
    RoceInjector *injector = &qp->obj.dev->injector;
    const RoceFaults *f = &injector->faults;

    injector->frame_is_hit =
        (f->drop | f->duplicate | f->reorder | f->corrupt | f->delay_ns) &&
        (!f->opcode || f->opcode == aim_of(pkt)) &&
        is_aimed_at(qp->obj.dev, ROCE_OCCASION_FRAME, qp->obj.handle,
                    &injector->frame_seed);
    return injector->frame_is_hit &&
           (would_strike(injector->frame_seed, DROP, f->drop) ||
            would_strike(injector->frame_seed, CORRUPT, f->corrupt) ||
            (int64_t)f->delay_ns >= roce_timeout_ns(qp->attr.timeout));
}

bool roce_fault_holds_frames(const RoceDevice *dev, uint64_t limit_ns)
{
    const RoceInjector *injector = &dev->injector;

    return (injector->delayed.length || injector->overtaken) &&
           injector->faults.delay_ns < limit_ns;
}

/* Returns false if the frame is not on its way */
static bool mistreat(RoceDevice *dev, uint64_t seed)
{
    RoceInjector *injector = &dev->injector;
    const RoceFaults *faults = &injector->faults;

    if (strikes(dev, seed, DROP, faults->drop)) {
        return false;
    }
    if (strikes(dev, seed, DUPLICATE, faults->duplicate)) {
        send_frame(dev, faults->delay_ns);
    }
    if (strikes(dev, seed, CORRUPT, faults->corrupt)) {
        flip_bit(&dev->tx, roce_random(seed, BIT));
    }
    if (!injector->overtaken && strikes(dev, seed, REORDER, faults->reorder)) {
        injector->overtaken = copy_frame(&dev->tx, dev->now + OVERTAKE_TIME);
        injector->overtakers = 1 + roce_random(seed, OVERTAKERS) %
                                   MAX_OVERTAKERS;
        return false;
    }
    send_frame(dev, faults->delay_ns);
    return true;
}

void roce_fault_transmit(RoceDevice *dev)
{
    RoceInjector *injector = &dev->injector;

    if (!injector->frame_is_hit) {
        send_frame(dev, 0);
    } else if (!mistreat(dev, injector->frame_seed)) {
        return;
    }
    if (injector->overtaken && !--injector->overtakers) {
        release_overtaken(dev);
    }
}

/* Late frames wait for a full wire, as those of the QPs do */
static int64_t next_due(const RoceDevice *dev)
{
    const GList *head = dev->injector.delayed.head;

    return head && dev->wire != ROCE_WIRE_FULL
           ? ((RoceLateFrame *)head->data)->due : ROCE_NEVER;
}

int64_t roce_fault_deadline(const RoceDevice *dev)
{
    const RoceLateFrame *overtaken = dev->injector.overtaken;

    return MIN(next_due(dev), overtaken ? overtaken->due : ROCE_NEVER);
}

void roce_fault_expire(RoceDevice *dev)
{
    RoceInjector *injector = &dev->injector;

    if (injector->overtaken && injector->overtaken->due <= dev->now) {
        release_overtaken(dev);
    }
    for (int i = 0; i < RELEASE_BURST && next_due(dev) <= dev->now; i++) {
        g_autofree RoceLateFrame *late = g_queue_pop_head(&injector->delayed);

        injector->delayed_bytes -= late->len;
        roce_port_route(dev, late->data, late->len);
    }
}

void roce_fault_drop_frames(RoceDevice *dev)
{
    dev->counters[RXF_CNT_TX_DROPPED] += dev->injector.delayed.length +
                                         !!dev->injector.overtaken;
    g_queue_clear_full(&dev->injector.delayed, g_free);
    g_clear_pointer(&dev->injector.overtaken, g_free);
    dev->injector.delayed_bytes = 0;
}

bool roce_inject_qp_fatal(RoceDevice *dev, uint32_t qpn)
{
    RoceQp *qp = roce_object_find(dev, ROCE_KIND_QP, qpn);

    if (qp) {
        roce_enter(dev);
        dev->counters[RXF_CNT_INJECTED_FAULTS]++;
        roce_refuse(dev, "injected");
        roce_qp_fatal(qp);
        roce_leave(dev);
    }
    return qp;
}

void roce_inject_device_fatal(RoceDevice *dev)
{
    roce_enter(dev);
    dev->counters[RXF_CNT_INJECTED_FAULTS]++;
    roce_device_fail(dev, "injected");
    roce_leave(dev);
}

/* QP 1 has no connection to lose, and nothing would bring it back */
void roce_lose_power(RoceDevice *dev)
{
    g_autoptr(GList) qps = roce_objects(dev, ROCE_KIND_QP);

    roce_enter(dev);
    roce_fault_drop_frames(dev);
    for (GList *link = qps; link; link = link->next) {
        RoceQp *qp = link->data;

        qp->resp.reply = (RoceReply) { 0 };
        qp->resp.ack.pending = false;
        if (qp->type != RXF_QPT_GSI && qp->state != RXF_QPS_ERR) {
            roce_event_raise(&qp->obj, RXF_EVENT_QP_FATAL);
            roce_qp_set_error(qp, RXF_QPS_ERR);
        }
    }
    roce_leave(dev);
}
