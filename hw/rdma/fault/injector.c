/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Fault injection
 *
 * Frames pass through here between being built and being routed, so loopback
 * suffers as the wire does.
 */

#include "hw/rdma/base/random.h"
#include "hw/rdma/fault/injector.h"
#include "hw/rdma/roce/wire/ethernet.h"

/* Frames past this are lost, as in a full switch */
#define MAX_DELAYED_BYTES   (64 << 20)
/* A reordered frame lets up to this many pass, if they come soon enough */
#define MAX_OVERTAKERS      4
#define OVERTAKE_TIME       (1 * RXF_MS)
#define RELEASE_BURST       128

/* Later kinds count downwards, so that a seed hits the frames that it did */
#define SEED_STRIDE         RXF_OCCASION_VERB

/* Each decision about one occasion has a draw of its own */
enum { DROP, DUPLICATE, REORDER, OVERTAKERS, CORRUPT, BIT, ONLY_DRAW, JITTER };

struct RxfLateFrame {
    int64_t due;
    size_t len;
    uint8_t data[];
};

void rxf_injector_init(RxfInjector *injector, RxfHost *host,
                       RxfRouteFunc *route, uint32_t salt)
{
    *injector = (RxfInjector) { .host = host, .route = route, .salt = salt };
}

void rxf_injector_set(RxfInjector *injector, const RxfFaults *faults)
{
    injector->faults = *faults;
    memset(injector->occasions, 0, sizeof(injector->occasions));
}

static bool is_peer(const RxfFaults *faults, const uint8_t *mac)
{
    return !faults->peer || !mac || faults->peer == get(&mac, ROCE_MAC_LEN);
}

uint64_t rxf_injector_persist_delay(const RxfInjector *injector,
                                    const uint8_t *peer)
{
    const RxfFaults *faults = &injector->faults;

    return is_peer(faults, peer) ? faults->persist_delay_ns : 0;
}

/* Counts the occasion if it matches the aim, and gives it a seed */
static bool is_aimed_at(RxfInjector *injector, RxfOccasion kind, uint32_t qpn,
                        const uint8_t *peer, uint64_t *seed)
{
    const RxfFaults *faults = &injector->faults;
    uint64_t n;

    if ((faults->qp && faults->qp != qpn) || !is_peer(faults, peer)) {
        return false;
    }
    n = ++injector->occasions[kind];
    *seed = rxf_random(rxf_random(faults->seed, injector->salt),
                       kind < SEED_STRIDE ? n * SEED_STRIDE + kind
                                          : -(n * SEED_STRIDE + kind));
    return !faults->nth || faults->nth == n;
}

static bool would_strike(uint64_t seed, int draw, uint64_t chance)
{
    return rxf_random(seed, draw) % RXF_CERTAIN < chance;
}

static bool strikes_frame(RxfInjector *injector, uint64_t seed, int draw,
                          uint64_t chance)
{
    static const char *const names[] = {
        [DROP] = "drop", [DUPLICATE] = "duplicate", [REORDER] = "reorder",
        [CORRUPT] = "corrupt",
    };

    if (!would_strike(seed, draw, chance)) {
        return false;
    }
    rxf_count(injector->host, RXF_CNT_INJECTED_FAULTS, 1);
    RXF_RECORD(injector->host, mistreat, names[draw]);
    return true;
}

static bool strikes(RxfInjector *injector, RxfOccasion kind, uint32_t qpn,
                    const uint8_t *peer, uint64_t chance)
{
    static const char *const names[RXF_NUM_OCCASIONS] = {
        [RXF_OCCASION_RECEIVE] = "rnr", [RXF_OCCASION_PERSIST] = "persist-fail",
        [RXF_OCCASION_VERB] = "fail", [RXF_OCCASION_REQUEST] = "status",
    };
    uint64_t seed;

    if (!is_aimed_at(injector, kind, qpn, peer, &seed) ||
        !would_strike(seed, ONLY_DRAW, chance)) {
        return false;
    }
    rxf_count(injector->host, RXF_CNT_INJECTED_FAULTS, 1);
    RXF_RECORD(injector->host, inject, qpn, names[kind]);
    return true;
}

bool rxf_injector_strikes(RxfInjector *injector, uint32_t qpn,
                          const uint8_t *peer, RxfOccasion kind)
{
    uint64_t chance = kind == RXF_OCCASION_RECEIVE
                      ? injector->faults.rnr : injector->faults.persist_fail;

    return chance && strikes(injector, kind, qpn, peer, chance);
}

static bool strikes_program(RxfInjector *injector, RxfOccasion kind,
                            uint32_t qpn, const uint8_t *peer)
{
    return strikes(injector, kind, qpn, peer,
                   RXF_CERTAIN - injector->faults.miss_chance);
}

bool rxf_injector_fails(RxfInjector *injector, RxfVerb verb, uint32_t qpn)
{
    return verb && verb == injector->faults.fail &&
           strikes_program(injector, RXF_OCCASION_VERB,
                           qpn ?: injector->faults.qp, NULL);
}

enum rxf_wc_status rxf_injector_status(RxfInjector *injector, uint32_t qpn,
                                       const uint8_t *peer, RoceOp op)
{
    const RxfFaults *faults = &injector->faults;

    return faults->status && (!faults->opcode || faults->opcode == op) &&
           strikes_program(injector, RXF_OCCASION_REQUEST, qpn, peer)
           ? faults->status : RXF_WC_SUCCESS;
}

static RxfLateFrame *copy_frame(const RoceFrame *frame, int64_t due)
{
    RxfLateFrame *late = g_malloc(sizeof(*late) + frame->len);

    late->due = due;
    late->len = frame->len;
    memcpy(late->data, frame->start, frame->len);
    return late;
}

/* Keeps the queue in order of time, and frames of one time in their order */
static void postpone(RxfInjector *injector, RxfLateFrame *late)
{
    GList *link = injector->delayed.tail;

    if (injector->delayed_bytes + late->len > MAX_DELAYED_BYTES) {
        RxfFrame frame = { .data = late->data, .len = late->len };

        rxf_count(injector->host, RXF_CNT_TX_DROPPED, 1);
        RXF_RECORD(injector->host, drop, &frame, false, "too many are delayed");
        g_free(late);
        return;
    }
    while (link && ((RxfLateFrame *)link->data)->due > late->due) {
        link = link->prev;
    }
    g_queue_insert_after(&injector->delayed, link, late);
    injector->delayed_bytes += late->len;
}

static void send_frame(RxfInjector *injector, RoceFrame *frame, int64_t delay)
{
    RxfFrame view = roce_frame_view(frame);

    if (delay) {
        postpone(injector, copy_frame(frame, injector->host->now + delay));
    } else {
        injector->route(injector, &view);
    }
}

static bool route_late(RxfInjector *injector, const RxfLateFrame *late)
{
    return injector->route(injector, &(RxfFrame) { .data = late->data,
                                                   .len = late->len });
}

static void release_overtaken(RxfInjector *injector)
{
    RxfLateFrame *late = g_steal_pointer(&injector->overtaken);
    int64_t now = injector->host->now;

    late->due = MAX(now + (int64_t)injector->faults.delay_ns,
                    injector->jittered_until);
    if (late->due > now) {
        postpone(injector, late);
    } else {
        route_late(injector, late);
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
    return pkt->answers == ROCE_OP_FLUSH ? RXF_AIM_FLUSH_RESPONSE :
           pkt->answers == ROCE_OP_ATOMIC_WRITE ? RXF_AIM_ATOMIC_WRITE_RESPONSE
                                                : pkt->op;
}

static uint64_t jitter(const RxfFaults *faults, uint64_t seed)
{
    return rxf_random(seed, JITTER) % (faults->jitter_ns + 1);
}

/* A link keeps its frames in order, however much their delays differ */
static int64_t delay_of(RxfInjector *injector, uint64_t seed)
{
    const RxfFaults *faults = &injector->faults;
    int64_t now = injector->host->now;

    if (!faults->jitter_ns) {
        return faults->delay_ns;
    }
    injector->jittered_until = MAX(injector->jittered_until, now + 1 +
                                   (int64_t)(faults->delay_ns +
                                             jitter(faults, seed)));
    return injector->jittered_until - now;
}

bool rxf_injector_aim(RxfInjector *injector, uint32_t qpn, const uint8_t *peer,
                      const RocePacket *pkt, uint64_t limit_ns)
{
    const RxfFaults *f = &injector->faults;

    injector->frame_is_hit =
        (f->drop | f->duplicate | f->reorder | f->corrupt | f->delay_ns |
         f->jitter_ns) &&
        (!f->opcode || f->opcode == aim_of(pkt)) &&
        is_aimed_at(injector, RXF_OCCASION_FRAME, qpn, peer,
                    &injector->frame_seed);
    return !injector->frame_is_hit ||
           !(would_strike(injector->frame_seed, DROP, f->drop) ||
             would_strike(injector->frame_seed, CORRUPT, f->corrupt) ||
             f->delay_ns + jitter(f, injector->frame_seed) >= limit_ns);
}

/* Returns false if the frame is not on its way */
static bool mistreat(RxfInjector *injector, RoceFrame *frame, uint64_t seed)
{
    const RxfFaults *faults = &injector->faults;
    int64_t delay = delay_of(injector, seed);

    if (strikes_frame(injector, seed, DROP, faults->drop)) {
        return false;
    }
    if (delay) {
        RXF_RECORD(injector->host, mistreat, "delay");
    }
    roce_frame_seal(frame);
    if (strikes_frame(injector, seed, DUPLICATE, faults->duplicate)) {
        send_frame(injector, frame, delay);
    }
    if (strikes_frame(injector, seed, CORRUPT, faults->corrupt)) {
        flip_bit(frame, rxf_random(seed, BIT));
    }
    if (!injector->overtaken &&
        strikes_frame(injector, seed, REORDER, faults->reorder)) {
        injector->overtaken = copy_frame(frame,
                                         injector->host->now + OVERTAKE_TIME);
        injector->overtakers = 1 + rxf_random(seed, OVERTAKERS) %
                                   MAX_OVERTAKERS;
        return false;
    }
    send_frame(injector, frame, delay);
    return true;
}

void rxf_injector_transmit(RxfInjector *injector, RoceFrame *frame)
{
    if (!injector->frame_is_hit) {
        send_frame(injector, frame, 0);
    } else if (!mistreat(injector, frame, injector->frame_seed)) {
        return;
    }
    if (injector->overtaken && !--injector->overtakers) {
        release_overtaken(injector);
    }
}

bool rxf_injector_holds_frames(const RxfInjector *injector, uint64_t limit_ns)
{
    return (injector->delayed.length || injector->overtaken) &&
           injector->faults.delay_ns < limit_ns;
}

static int64_t next_due(const RxfInjector *injector, bool wire_full)
{
    const GList *head = injector->delayed.head;

    return head && !wire_full ? ((RxfLateFrame *)head->data)->due : RXF_NEVER;
}

int64_t rxf_injector_deadline(const RxfInjector *injector, bool wire_full)
{
    return MIN(next_due(injector, wire_full),
               injector->overtaken ? injector->overtaken->due : RXF_NEVER);
}

void rxf_injector_expire(RxfInjector *injector, bool wire_full)
{
    int64_t now = injector->host->now;

    if (injector->overtaken && injector->overtaken->due <= now) {
        release_overtaken(injector);
    }
    for (int i = 0; i < RELEASE_BURST && next_due(injector, wire_full) <= now;
         i++) {
        g_autofree RxfLateFrame *late = g_queue_pop_head(&injector->delayed);

        injector->delayed_bytes -= late->len;
        wire_full = !route_late(injector, late);
    }
}

void rxf_injector_drop_frames(RxfInjector *injector)
{
    rxf_count(injector->host, RXF_CNT_TX_DROPPED,
              injector->delayed.length + !!injector->overtaken);
    g_queue_clear_full(&injector->delayed, g_free);
    g_clear_pointer(&injector->overtaken, g_free);
    injector->delayed_bytes = 0;
    injector->jittered_until = 0;
}
