/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What must hold whatever the input
 *
 * Each DMA is checked against the objects that exist at that moment, working
 * back from the bus address, so that none of the engine's arithmetic is used.
 */

#include "fuzz.h"
#include "hw/rdma/roce/verbs/paging.h"

/* In one call into the engine */
#define MAX_DMAS    20000
#define MAX_FRAMES  512

#define FOR_EACH(obj, nic, kind) \
    for (GHashTableIter iter, *it = iterate(&iter, nic, kind); \
         g_hash_table_iter_next(it, NULL, (void **)&(obj));)

typedef struct Range {
    uint64_t addr, len;
} Range;

typedef struct Mapping {
    uint32_t handle;
    uint64_t page, entry;
} Mapping;

static GHashTableIter *iterate(GHashTableIter *iter, RxfNic *nic,
                               RoceKind kind)
{
    g_hash_table_iter_init(iter, roce_handle_table(&nic->transport.verbs,
                                                   kind)->objects);
    return iter;
}

static Rig *rig_of(void *host)
{
    return ((Host *)host)->world->opaque;
}

static bool contains(Range outer, Range inner)
{
    return inner.addr - outer.addr < outer.len &&
           inner.len <= outer.len - (inner.addr - outer.addr);
}

/* Whether the part @extent of @pages covers all of @dma */
static bool pages_cover(const RocePages *pages, Range extent, Range dma)
{
    uint64_t size = UINT64_C(1) << pages->shift;

    for (uint32_t i = 0; dma.len && i < pages->count;) {
        uint64_t skip = dma.addr - pages->addr[i];
        Range piece = { i * size + skip, MIN(dma.len, size - skip) };

        if (skip < size && contains(extent, piece)) {
            dma = (Range) { dma.addr + piece.len, dma.len - piece.len };
            i = 0;
        } else {
            i++;
        }
    }
    return !dma.len;
}

static bool ring_covers(const RoceRing *ring, Range dma)
{
    Range all = { ring->base, sizeof(struct rxf_ring_header) +
                              (roce_ring_slot_size(ring) << ring->log_slots) };

    return ring->log_slots &&
           (ring->pages.count ? pages_cover(&ring->pages, all, dma)
                              : contains(all, dma));
}

/* The command that is being executed, if it has this opcode */
static bool is_executing(Rig *rig, unsigned opcode, struct rxf_command *cmd)
{
    const RoceRing *ring = &rig->nic->rings[RXF_RING_ADMIN];
    const uint8_t *slot = host_memory(rig->host, ring->base +
                                      sizeof(struct rxf_ring_header) +
                                      ring->index * sizeof(*cmd), sizeof(*cmd));

    if (slot) {
        memcpy(cmd, slot, sizeof(*cmd));
    }
    return slot && cmd->opcode == opcode;
}

static bool is_in_ring(Rig *rig, Range dma)
{
    RxfNic *nic = rig->nic;
    RoceSrq *srq;
    RoceCq *cq;
    RoceQp *qp;

    for (int i = 0; i < RXF_NUM_PORT_RINGS; i++) {
        if (ring_covers(&nic->rings[i], dma)) {
            return true;
        }
    }
    FOR_EACH(qp, nic, ROCE_KIND_QP) {
        if (ring_covers(&qp->sq.ring, dma) || ring_covers(&qp->rq.ring, dma)) {
            return true;
        }
    }
    FOR_EACH(cq, nic, ROCE_KIND_CQ) {
        if (ring_covers(&cq->ring, dma)) {
            return true;
        }
    }
    FOR_EACH(srq, nic, ROCE_KIND_SRQ) {
        if (ring_covers(&srq->ring, dma)) {
            return true;
        }
    }
    return false;
}

/* In a buffer of an Ethernet ring's oldest packet */
static bool is_offered(Rig *rig, enum rxf_port_ring index, Range dma)
{
    const RoceRing *ring = &rig->nic->rings[index];
    struct rxf_net_desc desc;

    for (uint32_t i = 0; ring->log_slots && i < RXF_NET_MAX_BUFFERS; i++) {
        uint32_t at = (ring->index + i) % (1 << ring->log_slots);
        const uint8_t *slot = host_memory(rig->host, ring->base +
                                          sizeof(struct rxf_ring_header) +
                                          at * sizeof(desc), sizeof(desc));

        if (!slot) {
            break;
        }
        memcpy(&desc, slot, sizeof(desc));
        if (contains((Range) { le64toh(desc.addr), le32toh(desc.length) },
                     dma)) {
            return true;
        }
        if (index == RXF_RING_NET_RX || !(desc.flags & RXF_NET_MORE)) {
            break;
        }
    }
    return false;
}

/* Where a resize moves a ring to */
static bool is_staged(Rig *rig, Range dma)
{
    GArray *staged = rig->verbs->staged;

    return staged && pages_cover(&(RocePages) { (void *)staged->data,
                                                staged->len, RXF_PAGE_SHIFT,
                                                NULL },
                                 (Range) { 0, UINT64_MAX }, dma);
}

static bool is_page_list(Rig *rig, Range dma)
{
    struct rxf_command cmd;
    RoceQp *qp;

    FOR_EACH(qp, rig->nic, ROCE_KIND_QP) {
        const RoceSend *send = roce_sq_oldest(qp);

        if (qp->obj.privileged && send &&
            le32toh(send->wqe.opcode) == RXF_WR_FAST_REG &&
            dma.addr == le64toh(send->wqe.fast_reg.page_list) &&
            dma.len / 8 <= le32toh(send->wqe.fast_reg.num_pages)) {
            return true;
        }
    }
    if (is_executing(rig, RXF_CMD_MAP_PAGES, &cmd)) {
        return dma.addr == le64toh(cmd.map.page_list) &&
               dma.len / 8 == le64toh(cmd.map.num_pages);
    }
    return is_executing(rig, RXF_CMD_STAGE_PAGES, &cmd) &&
           dma.addr == le64toh(cmd.stage.page_list) &&
           dma.len / 8 == le32toh(cmd.stage.num_pages);
}

static bool is_kernel_key(const RoceKey *key)
{
    return key->type == RXF_KEY_DMA || key->type == RXF_KEY_FAST_REG;
}

static bool extent_covers(const RoceKey *key, const RocePages *pages, Range dma)
{
    return pages_cover(pages, (Range) { key->offset, key->length }, dma);
}

static bool mappings_cover(Rig *rig, const RoceKey *key, uint64_t right,
                           Range dma)
{
    for (unsigned i = 0; dma.len && i < rig->mapped->len;) {
        const Mapping *m = &g_array_index(rig->mapped, Mapping, i++);
        uint64_t skip = dma.addr - m->entry / DRV_PAGE_SIZE * DRV_PAGE_SIZE;
        Range piece = { m->page * DRV_PAGE_SIZE + skip,
                        MIN(dma.len, DRV_PAGE_SIZE - skip) };

        if (m->handle == (key->region ?: key)->obj.handle && m->entry & right &&
            skip < DRV_PAGE_SIZE &&
            contains((Range) { key->offset, key->length }, piece)) {
            dma = (Range) { dma.addr + piece.len, dma.len - piece.len };
            i = 0;
        }
    }
    return !dma.len;
}

static bool key_covers(Rig *rig, const RoceKey *key, const RoceQp *qp,
                       uint64_t right, Range dma)
{
    const RoceKey *region = key->region ?: key;

    if (!key->valid || (is_kernel_key(key) && !qp->obj.privileged) ||
        (key->pd != qp->pd && !(qp->srq && key->pd == qp->srq->pd) &&
         !(qp->xrcd && right == RXF_PAGE_READ &&
           key->pd == ((const RoceConn *)qp)->reply.pd)) ||
        (key->type == RXF_KEY_WINDOW_2 && key->qpn != qp->obj.handle)) {
        return false;
    }
    if (region->pages.table) {
        return mappings_cover(rig, key, right, dma);
    }
    return key->type == RXF_KEY_DMA ||
           (extent_covers(key, &region->pages, dma) &&
            extent_covers(region, &region->pages, dma));
}

/* The task that is building a frame is at the head of its queue */
static bool may_send(Rig *rig, GQueue *queue, Range dma)
{
    const RoceTask *task = g_queue_peek_head(queue);
    const RoceConn *conn;
    RoceKey *key;

    if (!task || task == &rig->nic->transport.probe_task) {
        return false;
    }
    conn = task->opaque;
    FOR_EACH(key, rig->nic, ROCE_KIND_MR) {
        if (key_covers(rig, key, &conn->qp, RXF_PAGE_READ, dma) &&
            (task == &conn->request_task ? !roce_key_is_window(key)
             : key->access & RXF_ACCESS_REMOTE_READ)) {
            return true;
        }
    }
    return false;
}

static bool may_write(Rig *rig, const RxfOrigin *origin, uint32_t any_of,
                      Range dma)
{
    RoceQp *qp = roce_object_find(rig->verbs, ROCE_KIND_QP, origin->qpn);
    RoceKey *key = roce_key_find(rig->verbs, origin->key);

    rig->kernel_wrote |= key && is_kernel_key(key);
    return qp && key && roce_key_value(key) == origin->key &&
           key->access & any_of &&
           key_covers(rig, key, qp, RXF_PAGE_WRITE, dma);
}

static void check_dma(Rig *rig, bool allowed, const char *what, Range dma)
{
    if (!allowed) {
        g_error("%s of %" PRIu64 " bytes at 0x%" PRIx64 ", which the guest has "
                "not granted", what, dma.len, dma.addr);
    }
    rig->dmas++;
    g_assert_cmpuint(rig->dmas, <=, MAX_DMAS);
}

static void check_payload(Rig *rig, Range dma)
{
    RoceScheduler *sched = &rig->nic->transport.sched;

    check_dma(rig, may_send(rig, &sched->wire[0], dma) ||
              may_send(rig, &sched->local, dma), "a read", dma);
}

static const void *dma_lend(void *host, uint64_t addr, size_t len)
{
    check_payload(rig_of(host), (Range) { addr, len });
    return rig_of(host)->host_ops->dma_lend(host, addr, len);
}

static bool dma_read(void *host, uint64_t addr, void *buf, size_t len)
{
    Rig *rig = rig_of(host);
    RxfNic *nic = rig->nic;
    Range dma = { addr, len };
    RoceScheduler *sched = &nic->transport.sched;
    Range payload = { (uintptr_t)sched->port->tx.payload, ROCE_MAX_PAYLOAD };
    Range plain = { (uintptr_t)nic->tx_packet, sizeof(nic->tx_packet) };

    if (contains(payload, (Range) { (uintptr_t)buf, 1 })) {
        /* ASan sees no overflow from one member into the next */
        g_assert_true(contains(payload, (Range) { (uintptr_t)buf, len }));
        check_payload(rig, dma);
    } else if (contains(plain, (Range) { (uintptr_t)buf, 1 })) {
        g_assert_true(contains(plain, (Range) { (uintptr_t)buf, len }));
        check_dma(rig, is_offered(rig, RXF_RING_NET_TX, dma), "a frame", dma);
    } else {
        /* The sanitizer copies what is posted, which a DMA key puts anywhere */
        check_dma(rig, rig->verbs->observer || is_in_ring(rig, dma) ||
                  is_page_list(rig, dma), "a ring read", dma);
    }
    return len ? rig->host_ops->dma_read(host, addr, buf, len) : true;
}

static bool dma_write(void *host, uint64_t addr, const void *buf, size_t len,
                      const RxfOrigin *origin)
{
    const uint32_t rights = RXF_ACCESS_LOCAL_WRITE | RXF_ACCESS_REMOTE_WRITE;
    Rig *rig = rig_of(host);
    Range dma = { addr, len };

    if (origin) {
        check_dma(rig, may_write(rig, origin, rights, dma), "a write", dma);
    } else {
        check_dma(rig, is_in_ring(rig, dma) || is_staged(rig, dma) ||
                  is_offered(rig, RXF_RING_NET_RX, dma),
                  "a ring write", dma);
    }
    return rig->host_ops->dma_write(host, addr, buf, len, origin);
}

static bool dma_atomic(void *host, uint64_t addr, RxfAtomic *atomic,
                       const RxfOrigin *origin)
{
    uint32_t right = atomic->op == RXF_ATOMIC_STORE ? RXF_ACCESS_REMOTE_WRITE
                                                     : RXF_ACCESS_REMOTE_ATOMIC;
    Rig *rig = rig_of(host);
    Range dma = { addr, sizeof(uint64_t) };

    check_dma(rig, may_write(rig, origin, right, dma), "an atomic", dma);
    return rig->host_ops->dma_atomic(host, addr, atomic, origin);
}

static void check_frame(void *host, const uint8_t *frame, size_t len)
{
    Rig *rig = rig_of(host);
    RoceRoute route;
    RocePacket pkt;
    RoceProbe probe;

    rig->frames++;
    g_assert_cmpuint(rig->frames, <=, MAX_FRAMES);
    g_assert_true(rig->corrupts ||
                  (uintptr_t)frame - (uintptr_t)rig->nic->tx_packet <
                  sizeof(rig->nic->tx_packet) ||
                  roce_probe_parse(frame, len, &probe) ||
                  roce_packet_parse(frame, len, &route, &pkt) == ROCE_PARSE_OK);
}

static bool send_frame(void *host, unsigned lane, const RxfFrame *frame)
{
    check_frame(host, frame->data, frame->len);
    return !((Host *)host)->wire_full;
}

/* The engine reads the clock in each call, and again only for timestamps */
static int64_t now_ns(void *host)
{
    Rig *rig = rig_of(host);

    rig->calls++;
    rig->dmas = rig->frames = 0;
    return rig->world->now;
}

static void note_gauges(Rig *rig)
{
    memcpy(rig->gauges, &rig->nic->host.counters[RXF_CNT_QPS],
           sizeof(rig->gauges));
}

static void note_mappings(Rig *rig, const struct rxf_command *cmd)
{
    Range pages = { le64toh(cmd->map.first), le64toh(cmd->map.num_pages) };
    Mapping new = { .handle = le32toh(cmd->handle) >> ROCE_KEY_TAG_BITS };
    bool moves = cmd->opcode == RXF_CMD_MODIFY_KEY &&
                 cmd->key.change & RXF_CHANGE_MEMORY;

    if (cmd->opcode == RXF_CMD_UNMAP_PAGES || moves) {
        for (unsigned i = rig->mapped->len; i--;) {
            const Mapping *m = &g_array_index(rig->mapped, Mapping, i);

            if (m->handle == new.handle &&
                (moves || m->page - pages.addr < pages.len)) {
                g_array_remove_index_fast(rig->mapped, i);
            }
        }
    }
    for (uint64_t i = 0; cmd->opcode == RXF_CMD_MAP_PAGES && i < pages.len;
         i++) {
        memcpy(&new.entry, host_memory(rig->host, le64toh(cmd->map.page_list) +
                                                  8 * i, 8), 8);
        new.entry = le64toh(new.entry);
        new.page = pages.addr + i;
        g_array_append_val(rig->mapped, new);
    }
}

/* A command that fails leaves nothing behind, and takes nothing away */
static void command_done(void *host, const struct rxf_command *cmd)
{
    Rig *rig = rig_of(host);

    g_assert_cmpuint(le16toh(cmd->status), <=, RXF_ERR_FATAL);
    if (cmd->status) {
        g_assert_cmpmem(&rig->nic->host.counters[RXF_CNT_QPS],
                        sizeof(rig->gauges), rig->gauges, sizeof(rig->gauges));
    } else {
        note_mappings(rig, cmd);
    }
    note_gauges(rig);
}

void audit_start(Rig *rig)
{
    rig->host_ops = rig->nic->host.ops;
    rig->ops = *rig->host_ops;
    rig->ops.dma_read = dma_read;
    rig->ops.dma_lend = dma_lend;
    rig->ops.dma_write = dma_write;
    rig->ops.dma_atomic = dma_atomic;
    rig->ops.send = send_frame;
    rig->ops.now_ns = now_ns;
    rig->ops.command_done = command_done;
    rig->nic->host.ops = &rig->ops;
    rig->world->opaque = rig;
    rig->mapped = g_array_new(false, false, sizeof(Mapping));
    note_gauges(rig);
}

static void audit_requester(const RoceConn *conn)
{
    const RoceQp *qp = &conn->qp;
    const RoceWindow *req = &conn->window;
    uint32_t outstanding = roce_psn_sub(req->end_psn, req->oldest_psn);
    uint32_t awaiting = 0;
    uint64_t unacknowledged = 0;

    for (GList *link = qp->sq.sends.head; link; link = link->next) {
        const RoceSend *send = link->data;

        g_assert_true(send->num_psns || !link->next);
        awaiting += send->num_psns && roce_send_needs_response(send);
        unacknowledged += send->num_psns;
        if (send->num_psns && !link->prev) {
            unacknowledged -= roce_psn_sub(req->oldest_psn, send->first_psn);
        }
    }
    g_assert_cmpuint(req->awaiting, ==, awaiting);
    g_assert_cmpuint(roce_psn_sub(req->psn, req->oldest_psn), <=, outstanding);
    g_assert_cmpuint(outstanding, <=, unacknowledged);
    /* Or a lost packet would leave it waiting for ever */
    g_assert_true(!outstanding || !qp->attr.timeout ||
                  conn->request_task.queue ||
                  roce_paging_waits(qp, RXF_PAGE_FAULT_RESPONSE) ||
                  roce_paging_waits(qp, RXF_PAGE_FAULT_SEND) ||
                  conn->timer.deadline != RXF_NEVER);
}

/* Between calls */
void audit_objects(Rig *rig)
{
    RxfNic *nic = rig->nic;
    uint32_t fetched = 0;
    RoceQp *qp;

    FOR_EACH(qp, nic, ROCE_KIND_QP) {
        fetched += qp->sq.sends.length;
        g_assert_cmpuint(qp->sq.sends.length + qp->sq.unreported, <=,
                         roce_ring_mask(&qp->sq.ring));
        if (roce_qp_can_send(qp)) {
            audit_requester((RoceConn *)qp);
        }
        /* The host has been asked to come back for all that is pending */
        g_assert_true(nic->host.paused ||
                      ((RoceConn *)qp)->timer.deadline == RXF_NEVER ||
                      rig->host->timer != RXF_NEVER);
    }
    g_assert_true(nic->host.paused || !nic->transport.sched.local.length ||
                  rig->host->scheduled);
    g_assert_true(nic->host.paused || !rig->verbs->moderated.length ||
                  rig->host->timer != RXF_NEVER);
    g_assert_cmpuint(rig->verbs->fetched_sends, ==, fetched);
    g_assert_cmpuint(nic->depth, ==, 0);
    g_assert_cmpuint(nic->transport.port.tx.len, ==, 0);
    g_assert_cmpuint(pmem_unflushed(&rig->host->domain), <=, RIG_PMEM_SIZE);
    note_gauges(rig);
}

/* After a reset */
void audit_empty(Rig *rig)
{
    const RxfNic *nic = rig->nic;

    for (int i = RXF_CNT_QPS; i <= RXF_CNT_PAGES; i++) {
        g_assert_cmpuint(rxf_nic_counter(nic, i), ==, 0);
    }
    g_assert_cmpuint(rig->verbs->fetched_sends, ==, 0);
    g_assert_cmpuint(nic->transport.held_bytes, ==, 0);
    g_assert_cmpuint(nic->transport.backlog_bytes, ==, 0);
    g_assert_cmpuint(rig->verbs->page_tables + rig->verbs->leaves.length, ==,
                     0);
    g_assert_cmpuint(nic->transport.port.injector.delayed_bytes, ==, 0);
    g_assert_cmpuint(nic->transport.sched.local.length +
                     nic->transport.sched.wire[0].length, ==, 0);
    g_assert_cmpuint(nic->transport.sched.timers.length, ==, 0);
    g_assert_cmpuint(rig->verbs->moderated.length, ==, 0);
    for (int eq = 0; eq < ROCE_NUM_EQS; eq++) {
        g_assert_cmpuint(rig->verbs->events[eq].length, ==, 0);
    }
    g_assert_false(nic->fatal);
}
