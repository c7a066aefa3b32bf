/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The step that writes anything to a doorbell page
 */

#include "fuzz.h"

/* Every byte of the QPs and CQs that are not @context's */
static GByteArray *foreign_queues(Rig *rig, uint32_t context)
{
    GByteArray *bytes = g_byte_array_new();

    for (RoceKind kind = ROCE_KIND_QP; kind <= ROCE_KIND_CQ; kind++) {
        g_autoptr(GList) list = roce_objects(rig->verbs, kind);

        for (GList *link = list; link; link = link->next) {
            if (!context || ((RoceObject *)link->data)->context != context) {
                g_byte_array_append(bytes, link->data, kind == ROCE_KIND_QP
                                    ? sizeof(RoceConn) : sizeof(RoceCq));
            }
        }
    }
    return bytes;
}

/* Anyone's, the bystander's included */
static uint32_t pick_handle(Rig *rig, RoceKind kind, unsigned n)
{
    g_autoptr(GList) list = roce_objects(rig->verbs, kind);

    return !list ? 0 : roce_object_handle(
        g_list_nth_data(list, n % g_list_length(list)));
}

static RoceKind kind_of(uint32_t doorbell)
{
    return doorbell == RXF_DB_TRACE_SRQ ? ROCE_KIND_SRQ :
           doorbell == RXF_DB_QP || doorbell == RXF_DB_TRACE_SQ ||
           doorbell == RXF_DB_TRACE_RQ ? ROCE_KIND_QP : ROCE_KIND_CQ;
}

/* offset and delta are its index and its count, and length that of its text */
static void leave_note(Rig *rig, const Step *step, uint32_t doorbell,
                       uint32_t handle)
{
    void *obj = roce_object_find(rig->verbs, kind_of(doorbell), handle);
    struct rxf_trace_note note = { .index = htole32(step->offset),
                                   .count = htole32(step->delta) };
    DrvRing ring;

    memset(note.text, step->lkey, MIN(step->length, sizeof(note.text)));
    if (obj && rig_ring(rig, doorbell == RXF_DB_TRACE_SQ
                        ? &((RoceQp *)obj)->sq.ring :
                        doorbell == RXF_DB_TRACE_RQ
                        ? &((RoceQp *)obj)->rq.ring :
                        doorbell == RXF_DB_TRACE_SRQ
                        ? &((RoceSrq *)obj)->ring : &((RoceCq *)obj)->ring,
                        &ring)) {
        rig_poke(rig, ring.base + offsetof(struct rxf_ring_header, note), &note,
                 sizeof(note));
    }
}

/*
 * extra is the page, opcode the doorbell, and object the QP, CQ or SRQ. The
 * patches go over the offset in the BAR and the value.
 */
void step_context(Rig *rig, const Step *step)
{
    uint32_t doorbell = step->opcode % 12 * sizeof(uint32_t);
    struct {
        uint32_t offset, value;
    } write = {
        step->extra * RXF_CONTEXT_SIZE + doorbell,
        pick_handle(rig, kind_of(doorbell), step->object),
    };
    g_autoptr(GByteArray) before = NULL;
    g_autoptr(GByteArray) after = NULL;
    const RoceObject *qp;
    uint32_t page;
    unsigned calls;

    if (doorbell >= RXF_DB_TRACE_SQ) {
        leave_note(rig, step, doorbell, write.value);
    }
    step_patch(step, &write, sizeof(write));
    write.offset %= RXF_NUM_CONTEXTS * RXF_CONTEXT_SIZE;
    page = write.offset / RXF_CONTEXT_SIZE;
    qp = roce_object_find(rig->verbs, ROCE_KIND_QP, write.value);
    rxf_nic_read_context(rig->nic, write.offset);
    before = foreign_queues(rig, page);
    calls = rig->calls;
    rxf_nic_write_context(rig->nic, write.offset, write.value);

    /* Its own QP's doorbell lets the NIC run, for all that have work */
    if (page && qp && qp->context == page &&
        write.offset % RXF_CONTEXT_SIZE == RXF_DB_QP) {
        return;
    }
    after = foreign_queues(rig, page);
    g_assert_cmpuint(rig->calls, ==, calls);
    g_assert_cmpmem(after->data, after->len, before->data, before->len);
}
