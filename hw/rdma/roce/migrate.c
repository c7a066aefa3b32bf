/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Saving and loading the device and its objects
 *
 * An object is saved as the admin command that would create it, its pages, and
 * then what has changed since. Loading runs the command, so a stream gets the
 * same checks as a guest. Released streams must load for ever: a new field
 * needs a new version.
 */

#include "migrate.h"

#define STREAM_VERSION 2

typedef struct ObjectCodec {
    RoceKind kind;
    /* Fills in the command, and names the pages that it takes */
    void (*describe)(RoceObject *obj, struct rxf_command *cmd,
                     const RocePages *pages[2]);
    RoceStatus (*create)(RoceDevice *dev, struct rxf_command *cmd);
    void (*state)(RoceObject *obj, RoceStream *stream);
} ObjectCodec;

static void ring_index(RoceRing *ring, RoceStream *stream)
{
    ROCE_STREAM(stream, ring->index, ROCE_24_BITS);
    ROCE_STREAM(stream, ring->guest_index, ROCE_24_BITS);
    roce_stream_check(stream, (ring->index | ring->guest_index) <=
                              roce_ring_mask(ring), "a ring index is invalid");
}

static void addresses(uint64_t *addr, uint32_t count, RoceStream *stream)
{
    for (uint32_t i = 0; i < count; i++) {
        ROCE_STREAM(stream, addr[i], UINT64_MAX);
    }
}

static void save_pages(const RocePages *pages[2], RoceStream *stream)
{
    roce_stream_number(stream, pages[0]->count + pages[1]->count,
                       ROCE_MAX_PAGES);
    addresses(pages[0]->addr, pages[0]->count, stream);
    addresses(pages[1]->addr, pages[1]->count, stream);
}

/* Grows with what is really there, not with what the count claims */
static void load_staged(RoceDevice *dev, RoceStream *stream)
{
    uint32_t count = roce_stream_number(stream, 0, ROCE_MAX_PAGES);

    roce_pages_unstage(dev);
    dev->staged = g_array_new(false, false, sizeof(uint64_t));
    while (count-- && !stream->error) {
        uint64_t addr = roce_stream_number(stream, 0, UINT64_MAX);

        g_array_append_val(dev->staged, addr);
    }
}

static void describe_cq(RoceObject *obj, struct rxf_command *cmd,
                        const RocePages *pages[2])
{
    cmd->cq.log_slots = ((RoceCq *)obj)->ring.log_slots;
    pages[0] = &((RoceCq *)obj)->ring.pages;
}

static void cq_state(RoceObject *obj, RoceStream *stream)
{
    RoceCq *cq = (RoceCq *)obj;

    ring_index(&cq->ring, stream);
    ROCE_STREAM(stream, cq->arm, ROCE_ARM_ALL);
    ROCE_STREAM(stream, cq->failed, true);
}

/* The limit is state, since a resize may have left it above the size */
static void describe_srq(RoceObject *obj, struct rxf_command *cmd,
                         const RocePages *pages[2])
{
    roce_srq_query(obj, cmd);
    cmd->srq.limit = 0;
    pages[0] = &((RoceSrq *)obj)->ring.pages;
}

static void srq_state(RoceObject *obj, RoceStream *stream)
{
    RoceSrq *srq = (RoceSrq *)obj;

    ring_index(&srq->ring, stream);
    ROCE_STREAM(stream, srq->limit, UINT32_MAX);
    ROCE_STREAM(stream, srq->failed, true);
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
        pages[0] = &key->pages;
    }
}

/* A valid fast region or window covers a part of @size bytes at @start */
static void key_extent(RoceKey *key, uint64_t start, uint64_t size,
                       RoceStream *stream)
{
    ROCE_STREAM(stream, key->iova, UINT64_MAX);
    ROCE_STREAM(stream, key->offset, UINT64_MAX);
    ROCE_STREAM(stream, key->length, UINT64_MAX);
    if (stream->loading) {
        roce_stream_check(stream, key->offset - start <= size &&
                          key->length <= size - (key->offset - start),
                          "a key reaches past its memory");
    }
}

/* Pages past its length may hold what a failed registration left */
static void fast_region_state(RoceKey *key, RoceStream *stream)
{
    RocePages *pages = &key->pages;
    uint32_t used;

    ROCE_STREAM(stream, pages->shift, RXF_MAX_PAGE_SHIFT);
    addresses(pages->addr, pages->count, stream);
    key_extent(key, 0, (uint64_t)pages->count << pages->shift, stream);
    if (!stream->loading || stream->error) {
        return;
    }
    used = key->length ? ((key->offset + key->length - 1) >> pages->shift) + 1
                       : 0;
    roce_stream_check(stream, pages->shift >= RXF_PAGE_SHIFT &&
                      roce_pages_aligned(key->obj.dev, pages->addr, used,
                                         pages->shift),
                      "a fast region's pages are invalid");
}

static void window_state(RoceKey *window, RoceStream *stream)
{
    uint32_t handle = roce_stream_number(stream, window->region
                                         ? window->region->obj.handle : 0,
                                         ROCE_24_BITS);
    RoceKey *region = roce_object_find(window->obj.dev, ROCE_KIND_MR, handle);

    if (!roce_stream_check(stream, region && region->type == RXF_KEY_REGION,
                           "a window's region does not exist")) {
        return;
    }
    if (stream->loading) {
        window->region = region;
        region->obj.users++;
    }
    ROCE_STREAM(stream, window->qpn, ROCE_24_BITS);
    key_extent(window, region->offset, region->length, stream);
}

static void key_state(RoceObject *obj, RoceStream *stream)
{
    RoceKey *key = (RoceKey *)obj;

    ROCE_STREAM(stream, key->tag, UINT8_MAX);
    ROCE_STREAM(stream, key->access, UINT32_MAX);
    ROCE_STREAM(stream, key->valid, true);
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
    cmd->qp.send_cq = htole32(qp->send_cq->obj.handle);
    cmd->qp.recv_cq = htole32(qp->recv_cq->obj.handle);
    cmd->qp.srq = htole32(qp->srq ? qp->srq->obj.handle : 0);
    cmd->qp.type = qp->type;
    cmd->qp.signal_all = qp->signal_all;
    cmd->qp.sq_log_slots = qp->sq.log_slots;
    cmd->qp.sq_log_slot_size = qp->sq.log_slot_size;
    cmd->qp.rq_log_slots = qp->rq.log_slots;
    cmd->qp.rq_log_slot_size = qp->rq.log_slot_size;
    pages[0] = &qp->sq.pages;
    pages[1] = &qp->rq.pages;
}

static void qp_state(RoceObject *obj, RoceStream *stream)
{
    RoceQp *qp = (RoceQp *)obj;

    ring_index(&qp->sq, stream);
    ring_index(&qp->rq, stream);
    roce_migrate_transport(qp, stream);
}

/* Each kind comes after those that it points to */
static const ObjectCodec codecs[] = {
    { ROCE_KIND_CQ, describe_cq, roce_cq_create, cq_state },
    { ROCE_KIND_SRQ, describe_srq, roce_srq_create, srq_state },
    { ROCE_KIND_MR, describe_key, roce_key_create, key_state },
    { ROCE_KIND_MW, describe_key, roce_key_create, key_state },
    { ROCE_KIND_AH, describe_ah, roce_ah_create, NULL },
    { ROCE_KIND_QP, describe_qp, roce_qp_create, qp_state },
};

static RoceObject *save_object(RoceObject *obj, const ObjectCodec *codec,
                               RoceStream *stream)
{
    static const RocePages none;
    const RocePages *pages[2] = { &none, &none };
    struct rxf_command cmd;

    memset(&cmd, 0, sizeof(cmd));
    cmd.flags = obj->privileged ? RXF_CMD_PRIVILEGED : 0;
    cmd.handle = htole32(obj->handle);
    codec->describe(obj, &cmd, pages);
    roce_stream_bytes(stream, &cmd, sizeof(cmd));
    save_pages(pages, stream);
    return obj;
}

static RoceObject *load_object(RoceDevice *dev, const ObjectCodec *codec,
                               RoceStream *stream)
{
    struct rxf_command cmd;
    RoceObject *obj = NULL;
    uint32_t handle;

    roce_stream_bytes(stream, &cmd, sizeof(cmd));
    load_staged(dev, stream);
    handle = le32toh(cmd.handle);
    roce_handle_table(dev, codec->kind)->next_handle = handle;
    if (!stream->error && !roce_object_find(dev, codec->kind, handle) &&
        codec->create(dev, &cmd) == RXF_OK) {
        obj = roce_object_find(dev, codec->kind, handle);
    }
    return roce_stream_check(stream, obj && obj->kind == codec->kind,
                             "an object is invalid") ? obj : NULL;
}

static void objects(RoceDevice *dev, const ObjectCodec *codec,
                    RoceStream *stream)
{
    g_autoptr(GList) list = roce_objects(dev, codec->kind);
    uint32_t count = roce_stream_number(stream, g_list_length(list),
                                        ROCE_24_BITS);

    for (GList *link = list; count-- && !stream->error;
         link = g_list_next(link)) {
        RoceObject *obj = stream->loading
                          ? load_object(dev, codec, stream)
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

        roce_stream_number(stream, qp->handle, ROCE_24_BITS);
        roce_stream_bytes(stream, gid, ROCE_GID_LEN);
    }
    return false;
}

/* Pairs of a QP and a GID, up to QP 0 */
static void groups(RoceDevice *dev, RoceStream *stream)
{
    uint32_t qpn;

    if (!stream->loading) {
        g_tree_foreach(dev->groups, save_group, stream);
    }
    while ((qpn = roce_stream_number(stream, 0, ROCE_24_BITS))) {
        RoceObject *qp = roce_object_find(dev, ROCE_KIND_QP, qpn);
        struct rxf_command cmd;

        roce_stream_bytes(stream, cmd.mgid, sizeof(cmd.mgid));
        roce_stream_check(stream, qp && roce_mcast_attach(qp, &cmd) == RXF_OK,
                          "a multicast group is invalid");
    }
}

static void events(RoceDevice *dev, GQueue *held, RoceStream *stream)
{
    uint32_t count = roce_stream_number(stream, held->length, ROCE_24_BITS);
    RoceEvent blank = { .object = &dev->self };

    for (GList *link = held->head; count-- && !stream->error;
         link = g_list_next(link)) {
        RoceEvent *event = stream->loading ? &blank : link->data;
        unsigned type = roce_stream_number(stream, event->type,
                                           RXF_NUM_EVENT_TYPES - 1);
        unsigned kind = roce_stream_number(stream, event->object->kind,
                                           ROCE_NUM_KINDS - 1);
        uint32_t handle = roce_stream_number(stream, event->object->handle,
                                             ROCE_24_BITS);
        RoceObject *obj = handle ? roce_object_find(dev, kind, handle)
                                 : &dev->self;

        if (roce_stream_check(stream, obj, "an event has no object") &&
            stream->loading) {
            roce_event_raise(obj, type);
        }
    }
}

static void port_rings(RoceDevice *dev, RoceStream *stream)
{
    for (int i = 0; i < RXF_NUM_PORT_RINGS; i++) {
        RoceRing *ring = &dev->rings[i];
        uint64_t base = roce_stream_number(stream, ring->base, UINT64_MAX);
        unsigned log = roce_stream_number(stream, ring->log_slots, UINT8_MAX);

        if (stream->loading) {
            roce_stream_check(stream, roce_setup_port_ring(dev, i, base, log),
                              "a port ring is invalid");
        }
        ring_index(ring, stream);
    }
}

static void staged(RoceDevice *dev, RoceStream *stream)
{
    RocePages none = { 0 }, list = { 0 };
    const RocePages *pages[2] = { &list, &none };

    if (stream->loading) {
        load_staged(dev, stream);
        return;
    }
    if (dev->staged) {
        list.addr = (uint64_t *)dev->staged->data;
        list.count = dev->staged->len;
    }
    save_pages(pages, stream);
}

static void gids(RoceDevice *dev, RoceStream *stream)
{
    uint32_t count = roce_stream_number(stream, dev->gids->len, RXF_MAX_GIDS);

    for (uint32_t i = 0; i < count; i++) {
        RoceGid entry = stream->loading ? (RoceGid) { 0 }
                        : g_array_index(dev->gids, RoceGid, i);
        struct rxf_command cmd = { .gid = entry.attr };

        cmd.handle = htole32(roce_stream_number(stream, entry.index,
                                                UINT8_MAX));
        roce_stream_bytes(stream, &cmd.gid, sizeof(cmd.gid));
        if (stream->loading) {
            roce_stream_check(stream, roce_port_set_gid(dev, &cmd) == RXF_OK,
                              "a GID is invalid");
        }
    }
}

static void device(RoceDevice *dev, RoceStream *stream)
{
    stream->version = roce_stream_number(stream, STREAM_VERSION, UINT32_MAX);
    roce_stream_check(stream, stream->version &&
                      stream->version <= STREAM_VERSION,
                      "it is in a format that this release does not know");
    roce_stream_check(stream, roce_stream_number(stream, dev->config.flush,
                                                 true) == dev->config.flush,
                      "the flush property differs");
    ROCE_STREAM(stream, dev->fatal, true);
    /* The counts of objects and pages follow from the objects */
    for (int i = 0; i < RXF_CNT_QPS; i++) {
        ROCE_STREAM(stream, dev->counters[i], UINT64_MAX);
    }
    port_rings(dev, stream);
    for (size_t i = 0; i < G_N_ELEMENTS(codecs); i++) {
        objects(dev, &codecs[i], stream);
    }
    for (RoceKind kind = 0; kind < ROCE_NUM_KINDS; kind++) {
        ROCE_STREAM(stream, dev->tables[kind].next_handle, UINT32_MAX);
    }
    groups(dev, stream);
    for (int eq = 0; eq < ROCE_NUM_EQS; eq++) {
        events(dev, &dev->held_events[eq], stream);
    }
    staged(dev, stream);
    if (stream->version >= 2) {
        gids(dev, stream);
        for (int i = RXF_CNT_PAGES + 1; i < RXF_NUM_COUNTERS; i++) {
            ROCE_STREAM(stream, dev->counters[i], UINT64_MAX);
        }
    }
}

bool roce_migrate(RoceDevice *dev, RoceStream *stream)
{
    if (!stream->loading) {
        device(dev, stream);
        return !stream->error;
    }
    roce_enter(dev);
    roce_reset(dev);
    device(dev, stream);
    if (stream->error) {
        roce_reset(dev);
    }
    roce_leave(dev);
    return !stream->error;
}
