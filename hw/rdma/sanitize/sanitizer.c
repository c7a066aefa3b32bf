/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The sanitizer's two sources: what the verbs do, and the guest's notes
 */

#include "hw/rdma/sanitize/answer.h"
#include "hw/rdma/sanitize/holes.h"
#include "hw/rdma/sanitize/memory.h"
#include "hw/rdma/sanitize/post.h"
#include "hw/rdma/sanitize/progress.h"
#include "hw/rdma/sanitize/sanitizer.h"
#include "hw/rdma/sanitize/wakeup.h"

static GSList *machines;

static void on_write(RoceVerbs *verbs, uint64_t addr, const void *data,
                     uint64_t len)
{
    san_log_write(&san_of(verbs)->machine->log, addr, data, len);
}

static void on_reach(RoceQp *qp, const RoceKey *key, const RoceSpan *span,
                     uint32_t rights)
{
    uint64_t addr;

    san_log_aim(&san_of(qp->obj.verbs)->machine->log, NULL, 0, 0);
    san_memory_check_remote(qp, key, span, rights);
    if (rights & RXF_ACCESS_REMOTE_READ) {
        return;
    }
    san_qp(qp)->was_written = true;
    san_answer_by_write(qp);
    /* An atomic's word does not go the way of other data */
    if (span->length == sizeof(uint64_t)) {
        roce_pages_run(span->pages, span->offset, 1, &addr);
        on_write(qp->obj.verbs, addr, NULL, span->length);
    }
}

static void on_change_state(RoceQp *qp, enum rxf_qp_state state)
{
    SanQp *shadow = qp->obj.observed;

    if (!shadow || (state != RXF_QPS_RESET && state < RXF_QPS_SQE)) {
        return;
    }
    san_give_up(qp, state != RXF_QPS_SQE);
    if (state == RXF_QPS_SQE) {
        return;
    }
    if (shadow->was_written) {
        san_memory_check_flushed(qp);
    }
    shadow->was_written = shadow->sq.abandoned = shadow->rq.abandoned = false;
}

static void on_free(RoceObject *obj)
{
    if (obj->kind == ROCE_KIND_MR && obj->observed) {
        san_holes_forget((RoceKey *)obj);
    }
    san_forget_object(obj);
}

/* The NICs of one VM, and no others, have one persistence domain */
static SanMachine *join_machine(const void *id)
{
    GSList *link = machines;

    while (link && ((SanMachine *)link->data)->id != id) {
        link = link->next;
    }
    if (!link) {
        link = machines = g_slist_prepend(machines, g_new0(SanMachine, 1));
        ((SanMachine *)link->data)->id = id;
    }
    ((SanMachine *)link->data)->users++;
    return link->data;
}

static void leave_machine(SanMachine *machine)
{
    if (!--machine->users) {
        machines = g_slist_remove(machines, machine);
        g_free(machine);
    }
}

void san_start(RoceVerbs *verbs, RoceScheduler *sched)
{
    Sanitizer *san = g_new(Sanitizer, 1);

    *san = (Sanitizer) {
        .observer = {
            .fetch = san_fetch,
            .transmit = san_answer_transmit,
            .refuse = san_answer_refuse,
            .fill = san_fill,
            .finish = san_finish,
            .complete = san_complete,
            .reach = on_reach,
            .write = on_write,
            .change_state = on_change_state,
            .lose_pages = san_lose_pages,
            .free = on_free,
        },
        .verbs = verbs,
        .sched = sched,
        .machine = join_machine(verbs->pmem->domain),
        .buffers.verbs = verbs,
        .domains = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    san_findings_init(&san->findings, verbs->host);
    san->buffers.log = &san->machine->log;
    verbs->observer = &san->observer;
}

void san_stop(RoceVerbs *verbs)
{
    Sanitizer *san = san_of(verbs);

    g_assert(!san->requests && !san->holes && !san->buffers.bytes);
    san_findings_cleanup(&san->findings);
    leave_machine(san->machine);
    g_hash_table_unref(san->domains);
    g_free(san);
    verbs->observer = NULL;
}

const GPtrArray *san_findings(const RoceVerbs *verbs)
{
    return verbs->observer ? san_of(verbs)->findings.list : NULL;
}

/* The name may have been cut in the middle of a character */
static SanProcess process_of(const struct rxf_note *note)
{
    SanProcess process = { .pid = le32toh(note->pid) };
    const char *end;

    memcpy(process.name, note->name, sizeof(process.name) - 1);
    while (!g_utf8_validate(process.name, -1, &end)) {
        process.name[end - process.name] = '?';
    }
    return process;
}

static const char *stack_of(RoceVerbs *verbs, const struct rxf_note *note)
{
    size_t len = MIN(le16toh(note->stack_len), RXF_NOTE_MAX_STACK);
    RxfHost *host = verbs->host;
    char text[RXF_NOTE_MAX_STACK];

    return len && host->ops->dma_read(host->opaque, le64toh(note->stack), text,
                                      len)
           ? san_keep_stack(&san_of(verbs)->findings, text, len) : NULL;
}

static bool note_queue(SanQueue *queue, const struct rxf_note *note)
{
    uint64_t value = le64toh(note->value);

    queue->process = process_of(note);
    if (queue->is_receive || note->type == RXF_NOTE_CALLER) {
        queue->stack = stack_of(queue->owner->verbs, note);
    }
    if (note->type == RXF_NOTE_DEPTH) {
        queue->depth = value;
    } else if (note->type == RXF_NOTE_POSTED) {
        queue->shares_memory = value & RXF_POSTED_SHARES_MEMORY;
        san_post_scan(queue);
        queue->poison = 0;
    } else if (note->type == RXF_NOTE_POISONED) {
        queue->poison = value;
    } else if (note->type == RXF_NOTE_FULL) {
        san_post_refused(queue, value);
    } else if (note->type != RXF_NOTE_CALLER) {
        return false;
    }
    /* A message may take the next receive before we hear where it is from */
    if (queue->is_receive) {
        queue->stack = NULL;
    }
    return true;
}

static bool note_cq(RoceCq *cq, const struct rxf_note *note)
{
    uint64_t value = le64toh(note->value);

    san_cq(cq)->process = process_of(note);
    switch (note->type) {
    case RXF_NOTE_DEPTH:
        san_cq(cq)->depth = value;
        return true;
    case RXF_NOTE_WITNESS:
        san_cq(cq)->witnessed = true;
        return true;
    case RXF_NOTE_POLLED:
        san_polled(cq, le32toh(note->tid), value);
        return true;
    case RXF_NOTE_POISONED:
        san_memory_poisoned(san_cq(cq), value);
        return true;
    case RXF_NOTE_SLEEP:
        san_wakeup_sleep(cq, le32toh(note->tid), value,
                         stack_of(cq->obj.verbs, note));
        return true;
    case RXF_NOTE_WAKE:
        san_wakeup_wake(cq, value);
        return true;
    default:
        return false;
    }
}

static bool note_region(RoceKey *key, const struct rxf_note *note)
{
    uint64_t offset = le64toh(note->value), len = le64toh(note->length);
    bool freed = note->type == RXF_NOTE_FREED;

    if (key->type != RXF_KEY_REGION) {
        return false;
    }
    if (note->type == RXF_NOTE_WITNESS) {
        san_holes_follow_heap(key, offset);
        return true;
    }
    if (note->type == RXF_NOTE_DEREGISTER) {
        san_memory_deregistering(key, offset);
        return true;
    }
    offset = MIN(offset, key->length);
    len = MIN(len, key->length - offset);
    if (freed || note->type == RXF_NOTE_UNMAPPING) {
        san_holes_expect(key, offset, len,
                         (SanCause) { freed ? "freed" : "unmapped",
                                      stack_of(key->obj.verbs, note) });
    }
    /* The driver does not look for holes in an on-demand region */
    if (freed || note->type == RXF_NOTE_UNMAPPED ||
        (note->type == RXF_NOTE_UNMAPPING && key->pages.table)) {
        san_memory_gone(key, offset, len, freed);
    } else if (note->type == RXF_NOTE_ALLOCATED) {
        san_holes_allocated(key, offset, len);
    } else {
        return note->type == RXF_NOTE_UNMAPPING;
    }
    return true;
}

static bool note_process(RoceVerbs *verbs, const struct rxf_note *note)
{
    SanFindings *findings = &san_of(verbs)->findings;
    uint64_t value = le64toh(note->value);

    if (note->type == RXF_NOTE_GAP && value < RXF_NUM_GAPS) {
        san_report_gap(findings, value, process_of(note));
    } else if (note->type == RXF_NOTE_INPUT) {
        san_answer_by_input(san_of(verbs), le32toh(note->pid), value);
    } else if (note->type == RXF_NOTE_UNREAD) {
        san_report(findings, SAN_LOST_WAKEUP,
                   (SanSubject) { .process = process_of(note),
                                  .stack = stack_of(verbs, note) },
                   "thread %u sleeps in an edge-triggered epoll, with an "
                   "asynchronous event unread", le32toh(note->tid));
    } else {
        return false;
    }
    return true;
}

static bool take_note(RoceVerbs *verbs, uint32_t handle,
                      const struct rxf_note *note)
{
    void *obj;

    switch (note->about) {
    case RXF_ABOUT_SQ:
    case RXF_ABOUT_RQ:
        obj = roce_object_find(verbs, ROCE_KIND_QP, handle);
        return obj && note_queue(note->about == RXF_ABOUT_SQ
                                 ? &san_qp(obj)->sq : &san_qp(obj)->rq, note);
    case RXF_ABOUT_SRQ:
        obj = roce_object_find(verbs, ROCE_KIND_SRQ, handle);
        return obj && note_queue(san_srq(obj), note);
    case RXF_ABOUT_CQ:
        obj = roce_object_find(verbs, ROCE_KIND_CQ, handle);
        return obj && note_cq(obj, note);
    case RXF_ABOUT_REGION:
        obj = roce_key_find(verbs, handle);
        return obj && note_region(obj, note);
    case RXF_ABOUT_PROCESS:
        return note_process(verbs, note);
    default:
        return false;
    }
}

/* A guest that has migrated here may not know that nobody listens */
RoceStatus san_note(RoceVerbs *verbs, struct rxf_command *cmd, RxfError *err)
{
    uint32_t handle = le32toh(cmd->handle);

    if (!verbs->observer || take_note(verbs, handle, &cmd->note)) {
        return RXF_OK;
    }
    return rxf_reject(err, RXF_ERR_INVALID, "there is no object 0x%x of kind "
                      "%u that takes note %u", handle, cmd->note.about,
                      cmd->note.type);
}
