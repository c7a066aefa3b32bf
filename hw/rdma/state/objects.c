/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Saving and loading the objects of verbs
 *
 * An object is saved as the admin command that would create it, its pages, and
 * then what has changed since. Loading runs the command, so a stream gets the
 * same checks as a guest.
 */

#include "hw/rdma/roce/transport/control.h"
#include "hw/rdma/roce/verbs/ah.h"
#include "hw/rdma/roce/verbs/event.h"
#include "hw/rdma/roce/verbs/mcast.h"
#include "hw/rdma/roce/verbs/mr.h"
#include "hw/rdma/state/conn.h"
#include "hw/rdma/state/objects.h"

/* The format has this many tables of handles, and of event queues */
#define NUM_TABLES  6
#define NUM_QUEUES  2

G_STATIC_ASSERT(ROCE_KIND_AH == NUM_TABLES - 1);

typedef struct ObjectCodec {
    RoceKind kind;
    /* Fills in the command, and names the pages that it takes */
    void (*describe)(RoceObject *obj, struct rxf_command *cmd,
                     const RocePages *pages[2]);
    RoceStatus (*create)(RoceVerbs *, struct rxf_command *, RxfError *);
    void (*state)(RoceObject *obj, RxfStream *stream);
} ObjectCodec;

void rxf_state_ring(RoceRing *ring, RxfStream *stream)
{
    RXF_STREAM_U24(stream, ring->index);
    RXF_STREAM_U24(stream, ring->guest_index);
    rxf_stream_check(stream, (ring->index | ring->guest_index) <=
                              roce_ring_mask(ring), "a ring index is invalid");
}

static void addresses(uint64_t *addr, uint32_t count, RxfStream *stream)
{
    for (uint32_t i = 0; i < count; i++) {
        RXF_STREAM_U64(stream, addr[i]);
    }
}

static void save_pages(const RocePages *pages[2], RxfStream *stream)
{
    rxf_stream_number(stream, 4, pages[0]->count + pages[1]->count,
                      ROCE_MAX_PAGES);
    addresses(pages[0]->addr, pages[0]->count, stream);
    addresses(pages[1]->addr, pages[1]->count, stream);
}

/* Grows with what is really there, not with what the count claims */
static void load_staged(RoceVerbs *verbs, RxfStream *stream)
{
    uint32_t count = rxf_stream_number(stream, 4, 0, ROCE_MAX_PAGES);

    roce_pages_unstage(verbs);
    verbs->staged = g_array_new(false, false, sizeof(uint64_t));
    while (count-- && !stream->error) {
        uint64_t addr = rxf_stream_number(stream, 8, 0, UINT64_MAX);

        g_array_append_val(verbs->staged, addr);
    }
}

static void describe_cq(RoceObject *obj, struct rxf_command *cmd,
                        const RocePages *pages[2])
{
    cmd->cq.log_slots = ((RoceCq *)obj)->ring.log_slots;
    cmd->cq.flags = ((RoceCq *)obj)->flags;
    cmd->cq.context = htole16(obj->context);
    pages[0] = &((RoceCq *)obj)->ring.pages;
}

/* An event that was waiting waits for a whole period again */
static void moderation(RoceCq *cq, RxfStream *stream)
{
    uint32_t unannounced = cq->unannounced;

    RXF_STREAM(stream, 2, cq->max_count, RXF_MAX_MODERATION_COUNT);
    RXF_STREAM(stream, 2, cq->period_us, RXF_MAX_MODERATION_US);
    if (RXF_STREAM(stream, 2, unannounced, RXF_MAX_MODERATION_COUNT) &&
        stream->loading) {
        roce_cq_announce(cq, unannounced);
    }
}

static void cq_state(RoceObject *obj, RxfStream *stream)
{
    RoceCq *cq = (RoceCq *)obj;

    rxf_state_ring(&cq->ring, stream);
    RXF_STREAM(stream, 1, cq->arm, ROCE_ARM_ALL);
    RXF_STREAM_BOOL(stream, cq->failed);
    if (stream->version >= 4) {
        moderation(cq, stream);
    }
}

/* The limit is state, since a resize may have left it above the size */
static void describe_srq(RoceObject *obj, struct rxf_command *cmd,
                         const RocePages *pages[2])
{
    roce_srq_query(obj, cmd, NULL);
    cmd->srq.limit = 0;
    pages[0] = &((RoceSrq *)obj)->ring.pages;
}

static void srq_state(RoceObject *obj, RxfStream *stream)
{
    RoceSrq *srq = (RoceSrq *)obj;

    rxf_state_ring(&srq->ring, stream);
    RXF_STREAM_U32(stream, srq->limit);
    RXF_STREAM_BOOL(stream, srq->failed);
}

/* Rights are state: checking persistence needs DMA, and each FLUSH does it */
static void describe_key(RoceObject *obj, struct rxf_command *cmd,
                         const RocePages *pages[2])
{
    RoceKey *key = (RoceKey *)obj;

    cmd->key.type = key->type;
    cmd->key.pd = htole32(key->pd);
    cmd->key.max_pages = htole32(key->pages.count);
    if (key->type == RXF_KEY_REGION) {
        cmd->key.iova = htole64(key->iova);
        cmd->key.length = htole64(key->length);
        cmd->key.offset = htole32(key->offset);
        cmd->key.page_shift = MAX(key->pages.shift, RXF_PAGE_SHIFT);
        cmd->key.on_demand = key->pages.table != NULL;
        pages[0] = &key->pages;
    }
}

/* A valid fast region or window covers a part of @size bytes at @start */
static void key_extent(RoceKey *key, uint64_t start, uint64_t size,
                       RxfStream *stream)
{
    RXF_STREAM_U64(stream, key->iova);
    RXF_STREAM_U64(stream, key->offset);
    RXF_STREAM_U64(stream, key->length);
    if (stream->loading) {
        rxf_stream_check(stream, key->offset - start <= size &&
                         key->length <= size - (key->offset - start),
                         "a key reaches past its memory");
    }
}

/* Pages past its length may hold what a failed registration left */
static void fast_region_state(RoceKey *key, RxfStream *stream)
{
    RocePages *pages = &key->pages;
    uint32_t used;
    RxfError err;

    RXF_STREAM(stream, 1, pages->shift, RXF_MAX_PAGE_SHIFT);
    addresses(pages->addr, pages->count, stream);
    key_extent(key, 0, (uint64_t)pages->count << pages->shift, stream);
    if (!stream->loading || stream->error) {
        return;
    }
    used = key->length ? ((key->offset + key->length - 1) >> pages->shift) + 1
                       : 0;
    rxf_stream_check(stream, pages->shift >= RXF_PAGE_SHIFT &&
                     roce_pages_aligned(pages->addr, used, pages->shift, &err),
                     "a fast region's pages are invalid");
}

static void window_state(RoceKey *window, RxfStream *stream)
{
    uint32_t handle = rxf_stream_number(stream, 4, window->region
                                         ? window->region->obj.handle : 0,
                                        ROCE_24_BITS);
    RoceKey *region = roce_object_find(window->obj.verbs, ROCE_KIND_MR, handle);

    if (!rxf_stream_check(stream, region && region->type == RXF_KEY_REGION,
                          "a window's region does not exist")) {
        return;
    }
    if (stream->loading) {
        window->region = region;
        roce_object_use(&region->obj, 1);
    }
    RXF_STREAM_U24(stream, window->qpn);
    key_extent(window, region->offset, region->length, stream);
}

static void key_state(RoceObject *obj, RxfStream *stream)
{
    RoceKey *key = (RoceKey *)obj;

    RXF_STREAM(stream, 1, key->tag, UINT8_MAX);
    RXF_STREAM_U32(stream, key->access);
    RXF_STREAM_BOOL(stream, key->valid);
    if (key->valid && roce_key_is_window(key)) {
        window_state(key, stream);
    } else if (key->valid && key->type == RXF_KEY_FAST_REG) {
        fast_region_state(key, stream);
    }
}

static void describe_ah(RoceObject *obj, struct rxf_command *cmd,
                        const RocePages *pages[2])
{
    cmd->ah.pd = htole32(((RoceAh *)obj)->pd);
    cmd->ah.av = ((RoceAh *)obj)->av;
}

static void describe_qp(RoceObject *obj, struct rxf_command *cmd,
                        const RocePages *pages[2])
{
    RoceQp *qp = (RoceQp *)obj;

    cmd->qp.pd = htole32(qp->pd);
    cmd->qp.send_cq = htole32(roce_object_handle((RoceObject *)qp->send_cq));
    cmd->qp.recv_cq = htole32(roce_object_handle((RoceObject *)qp->recv_cq));
    cmd->qp.srq = htole32(roce_object_handle((RoceObject *)qp->srq));
    cmd->qp.context = htole16(obj->context);
    cmd->qp.xrcd = htole32(qp->xrcd);
    cmd->qp.type = qp->type;
    cmd->qp.signal_all = qp->signal_all;
    cmd->qp.sq_log_slots = qp->sq.ring.log_slots;
    cmd->qp.sq_log_slot_size = qp->sq.ring.log_slot_size;
    cmd->qp.rq_log_slots = qp->rq.ring.log_slots;
    cmd->qp.rq_log_slot_size = qp->rq.ring.log_slot_size;
    pages[0] = &qp->sq.ring.pages;
    pages[1] = &qp->rq.ring.pages;
}

static void qp_state(RoceObject *obj, RxfStream *stream)
{
    RoceQp *qp = (RoceQp *)obj;

    rxf_state_ring(&qp->sq.ring, stream);
    rxf_state_ring(&qp->rq.ring, stream);
    rxf_state_conn((RoceConn *)qp, stream);
}

/* Each kind comes after those that it points to */
static const ObjectCodec codecs[] = {
    { ROCE_KIND_CQ, describe_cq, roce_cq_create, cq_state },
    { ROCE_KIND_SRQ, describe_srq, roce_srq_create, srq_state },
    { ROCE_KIND_MR, describe_key, roce_key_create, key_state },
    { ROCE_KIND_MW, describe_key, roce_key_create, key_state },
    { ROCE_KIND_AH, describe_ah, roce_ah_create, NULL },
    { ROCE_KIND_QP, describe_qp, roce_conn_create, qp_state },
};

static RoceObject *save_object(RoceObject *obj, const ObjectCodec *codec,
                               RxfStream *stream)
{
    static const RocePages none;
    const RocePages *pages[2] = { &none, &none };
    struct rxf_command cmd;

    memset(&cmd, 0, sizeof(cmd));
    cmd.flags = obj->privileged ? RXF_CMD_PRIVILEGED : 0;
    cmd.handle = htole32(obj->handle);
    codec->describe(obj, &cmd, pages);
    rxf_stream_bytes(stream, &cmd, sizeof(cmd));
    save_pages(pages, stream);
    return obj;
}

static RoceObject *load_object(RoceVerbs *verbs, const ObjectCodec *codec,
                               RxfStream *stream)
{
    struct rxf_command cmd;
    RoceObject *obj = NULL;
    uint32_t handle;
    RxfError err;

    rxf_stream_bytes(stream, &cmd, sizeof(cmd));
    load_staged(verbs, stream);
    handle = le32toh(cmd.handle);
    roce_handle_table(verbs, codec->kind)->next_handle = handle;
    if (!stream->error && !roce_object_find(verbs, codec->kind, handle) &&
        codec->create(verbs, &cmd, &err) == RXF_OK) {
        obj = roce_object_find(verbs, codec->kind, handle);
    }
    return rxf_stream_check(stream, obj && obj->kind == codec->kind,
                            "an object is invalid") ? obj : NULL;
}

static void objects(RoceVerbs *verbs, const ObjectCodec *codec,
                    RxfStream *stream)
{
    g_autoptr(GList) list = roce_objects(verbs, codec->kind);
    uint32_t count = rxf_stream_number(stream, 4, g_list_length(list),
                                       ROCE_24_BITS);

    for (GList *link = list; count-- && !stream->error;
         link = g_list_next(link)) {
        RoceObject *obj = stream->loading
                          ? load_object(verbs, codec, stream)
                          : save_object(link->data, codec, stream);

        if (obj && codec->state) {
            codec->state(obj, stream);
        }
    }
}

static gboolean save_group(void *gid, void *data, void *stream)
{
    RoceGroup *group = data;

    for (unsigned i = 0; i < group->qps->len; i++) {
        RoceObject *qp = g_ptr_array_index(group->qps, i);

        rxf_stream_number(stream, 4, qp->handle, ROCE_24_BITS);
        rxf_stream_bytes(stream, gid, ROCE_GID_LEN);
    }
    return false;
}

/* Pairs of a QP and a GID, up to QP 0 */
static void groups(RoceVerbs *verbs, RxfStream *stream)
{
    uint32_t qpn;

    if (!stream->loading) {
        g_tree_foreach(verbs->groups, save_group, stream);
    }
    while ((qpn = rxf_stream_number(stream, 4, 0, ROCE_24_BITS))) {
        RoceObject *qp = roce_object_find(verbs, ROCE_KIND_QP, qpn);
        struct rxf_command cmd;
        RxfError err;

        rxf_stream_bytes(stream, cmd.mgid, sizeof(cmd.mgid));
        rxf_stream_check(stream, qp && roce_mcast_attach(qp, &cmd, &err) == 0,
                         "a multicast group is invalid");
    }
}

static void events(RoceVerbs *verbs, GQueue *held, RxfStream *stream)
{
    uint32_t count = rxf_stream_number(stream, 4, held->length, ROCE_24_BITS);
    RoceEvent blank = { .object = &verbs->self };

    for (GList *link = held->head; count-- && !stream->error;
         link = g_list_next(link)) {
        RoceEvent *event = stream->loading ? &blank : link->data;
        unsigned type = rxf_stream_number(stream, 1, event->type,
                                          RXF_NUM_EVENT_TYPES - 1);
        unsigned kind = rxf_stream_number(stream, 1, event->object->kind,
                                          ROCE_NUM_KINDS - 1);
        uint32_t handle = rxf_stream_number(stream, 4, event->object->handle,
                                            ROCE_24_BITS);
        RoceObject *obj = handle ? roce_object_find(verbs, kind, handle)
                                 : &verbs->self;

        if (rxf_stream_check(stream, obj, "an event has no object") &&
            stream->loading) {
            roce_event_raise(obj, type);
        }
    }
}

static void staged(RoceVerbs *verbs, RxfStream *stream)
{
    RocePages none = { 0 }, list = { 0 };
    const RocePages *pages[2] = { &list, &none };

    if (stream->loading) {
        load_staged(verbs, stream);
        return;
    }
    if (verbs->staged) {
        list.addr = (uint64_t *)verbs->staged->data;
        list.count = verbs->staged->len;
    }
    save_pages(pages, stream);
}

/*
 * Nodes that start from one saved boot differ in their address alone. So each
 * goes on as far from its own first handle as the saved one had come.
 */
static void next_handles(RoceVerbs *verbs, RxfStream *stream)
{
    uint32_t first = verbs->first_handle;

    if (stream->version >= 4) {
        RXF_STREAM_U24(stream, first);
    }
    for (int i = 0; i < NUM_TABLES; i++) {
        uint32_t *next = &verbs->tables[i].next_handle;

        RXF_STREAM_U32(stream, *next);
        *next = (*next - first + verbs->first_handle) & ROCE_24_BITS;
    }
}

void rxf_state_objects(RoceVerbs *verbs, RxfStream *stream)
{
    for (size_t i = 0; i < G_N_ELEMENTS(codecs); i++) {
        objects(verbs, &codecs[i], stream);
    }
    next_handles(verbs, stream);
    groups(verbs, stream);
    for (int i = 0; i < NUM_QUEUES; i++) {
        events(verbs, &verbs->events[i], stream);
    }
    staged(verbs, stream);
}
