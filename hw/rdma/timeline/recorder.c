/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The recorder's life, and all that is neither a request nor a packet
 */

#include <stdio.h>

#include "hw/rdma/timeline/packets.h"
#include "hw/rdma/timeline/recorder.h"
#include "hw/rdma/timeline/requests.h"

static TimelineRecord about(TimelineType type, RoceKind kind, uint32_t handle)
{
    return (TimelineRecord) {
        .type = type,
        .qpn = kind == ROCE_KIND_QP ? handle : 0,
        .object.cq = kind == ROCE_KIND_CQ ? handle : 0,
        .object.srq = kind == ROCE_KIND_SRQ ? handle : 0,
        .object.key = kind == ROCE_KIND_MR ? handle : 0,
    };
}

static void on_arm(RxfRecorder *hooks, RoceCq *cq, bool solicited)
{
    TimelineRecord record = about(TIMELINE_EVENT, ROCE_KIND_CQ, cq->obj.handle);

    timeline_record(timeline_of(hooks),
                    solicited ? "arm for solicited" : "arm", &record);
}

static void on_raise(RxfRecorder *hooks, RoceObject *obj,
                     enum rxf_event_type type)
{
#define EVENT(name) [RXF_EVENT_##name] = "event " #name
    static const char *const names[RXF_NUM_EVENT_TYPES] = {
        EVENT(COMPLETION), EVENT(CQ_ERR), EVENT(QP_FATAL), EVENT(QP_REQ_ERR),
        EVENT(QP_ACCESS_ERR), EVENT(COMM_EST), EVENT(SQ_DRAINED),
        EVENT(LAST_WQE_REACHED), EVENT(SRQ_LIMIT_REACHED), EVENT(SRQ_ERR),
        EVENT(LINK_CHANGE), EVENT(DEVICE_FATAL), EVENT(PAGE_FAULT),
    };
    TimelineRecord record = about(TIMELINE_EVENT, obj->kind, obj->handle);

    timeline_record(timeline_of(hooks), names[type] ?: "event", &record);
}

static void on_change_state(RxfRecorder *hooks, RoceQp *qp,
                            enum rxf_qp_state state)
{
    TimelineRecord record = about(TIMELINE_STATE, ROCE_KIND_QP, qp->obj.handle);

    record.object.peer = timeline_mac(qp->attr.av.dmac);
    record.object.peer_qpn = qp->attr.dest_qpn;
    record.flags = TIMELINE_QP_STATE;
    timeline_record(timeline_of(hooks), roce_qp_state_name(state), &record);
    if (state == RXF_QPS_RESET) {
        timeline_forget_slots(timeline_of(hooks), &qp->obj);
    }
}

static void on_free(RxfRecorder *hooks, RoceObject *obj)
{
    if (obj->kind == ROCE_KIND_QP) {
        timeline_forget_unwritten(timeline_of(hooks), obj->handle);
    }
    timeline_close_books(timeline_of(hooks), obj);
}

static void on_command(RxfRecorder *hooks, const struct rxf_command *cmd)
{
    static const struct {
        const char *name;
        RoceKind kind;
    } shown[RXF_NUM_COMMANDS] = {
        [RXF_CMD_CREATE_QP] = { "create QP", ROCE_KIND_QP },
        [RXF_CMD_DESTROY_QP] = { "destroy QP", ROCE_KIND_QP },
        [RXF_CMD_CREATE_CQ] = { "create CQ", ROCE_KIND_CQ },
        [RXF_CMD_RESIZE_CQ] = { "resize CQ", ROCE_KIND_CQ },
        [RXF_CMD_DESTROY_CQ] = { "destroy CQ", ROCE_KIND_CQ },
        [RXF_CMD_CREATE_SRQ] = { "create SRQ", ROCE_KIND_SRQ },
        [RXF_CMD_RESIZE_SRQ] = { "resize SRQ", ROCE_KIND_SRQ },
        [RXF_CMD_DESTROY_SRQ] = { "destroy SRQ", ROCE_KIND_SRQ },
        [RXF_CMD_CREATE_KEY] = { "create key", ROCE_KIND_MR },
        [RXF_CMD_MODIFY_KEY] = { "modify key", ROCE_KIND_MR },
        [RXF_CMD_DESTROY_KEY] = { "destroy key", ROCE_KIND_MR },
    };
    TimelineRecorder *recorder = timeline_of(hooks);
    RoceKind kind = shown[cmd->opcode].kind;
    uint32_t handle = le32toh(cmd->handle);
    TimelineRecord record = about(TIMELINE_STATE, kind, handle);

    if (cmd->opcode == RXF_CMD_CREATE_KEY) {
        record.object.addr = le64toh(cmd->key.iova);
        record.object.length = le64toh(cmd->key.length);
    }
    if (cmd->opcode == RXF_CMD_RESIZE_CQ || cmd->opcode == RXF_CMD_RESIZE_SRQ) {
        timeline_forget_slots(recorder,
                              roce_object_find(&recorder->transport->verbs,
                                               kind, handle));
    }
    if (shown[cmd->opcode].name) {
        timeline_record(recorder, shown[cmd->opcode].name, &record);
    }
}

static void on_inject(RxfRecorder *hooks, uint32_t qpn, const char *fault)
{
    TimelineRecord record = about(TIMELINE_INJECT, ROCE_KIND_QP, qpn);

    timeline_record(timeline_of(hooks), fault, &record);
}

/* A line about a QP begins with its number */
static void on_log(RxfRecorder *hooks, const char *line)
{
    TimelineRecorder *recorder = timeline_of(hooks);
    TimelineRecord record = { .type = TIMELINE_ERROR, .rail = recorder->rail };
    int start = 0;

    sscanf(line, "QP 0x%" SCNx32 ": %n", &record.qpn, &start);
    timeline_add_text(recorder->log, record, line + start);
}

void timeline_start(RoceTransport *transport, TimelineLog *log, uint8_t rail)
{
    TimelineRecorder *recorder = g_new(TimelineRecorder, 1);

    *recorder = (TimelineRecorder) {
        .hooks = {
            .fetch = timeline_fetch,
            .finish = timeline_finish,
            .complete = timeline_complete,
            .note = timeline_note,
            .arm = on_arm,
            .raise = on_raise,
            .change_state = on_change_state,
            .free = on_free,
            .command = on_command,
            .inject = on_inject,
            .log = on_log,
        },
        .log = log,
        .transport = transport,
        .rail = rail,
    };
    timeline_hook_packets(&recorder->hooks);
    transport->verbs.host->recorder = &recorder->hooks;
}

void timeline_stop(RoceTransport *transport)
{
    RxfRecorder *hooks = g_steal_pointer(&transport->verbs.host->recorder);

    if (hooks) {
        g_assert(!timeline_of(hooks)->slots);
        g_free(timeline_of(hooks));
    }
}
