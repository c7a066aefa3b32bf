/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What an event is called, and what its arguments are. docs/tracing.md lists
 * them for users.
 */

#include <string.h>

#include "trace.h"

static const struct {
    const char *kind, *verb;
} words[TIMELINE_NUM_TYPES] = {
    [TIMELINE_POST] = { "post", "post " },
    [TIMELINE_POLL] = { "poll", "poll " },
    [TIMELINE_COMPLETION] = { "completion", "complete " },
    [TIMELINE_TRANSMIT] = { "packet", "tx " },
    [TIMELINE_RECEIVE] = { "packet", "rx " },
    [TIMELINE_EFFECT] = { "effect", "execute " },
    [TIMELINE_DROP] = { "drop", "drop " },
    [TIMELINE_MISTREAT] = { "fault", "inject " },
    [TIMELINE_PMEM] = { "pmem", "write pmem" },
    [TIMELINE_STATE] = { "state", "" },
    [TIMELINE_EVENT] = { "event", "" },
    [TIMELINE_TIMEOUT] = { "error", "timeout" },
    [TIMELINE_INJECT] = { "fault", "inject " },
    [TIMELINE_ERROR] = { "error", "error" },
    [TIMELINE_NOTE] = { "note", "" },
};

const TimelineThread *event_thread(const Event *event)
{
    const TimelineRecord *r = event->record;
    const TimelineThread *thread =
        r->type == TIMELINE_POST ? &r->request.thread :
        r->type == TIMELINE_POLL ? &r->poll.thread : NULL;

    return thread && thread->tid ? thread : NULL;
}

/* It is in the records just before its event */
static void gather_text(const Event *event, char text[TIMELINE_MAX_TEXT + 1])
{
    size_t len = MIN(event->record->text_len, TIMELINE_MAX_TEXT);
    size_t parts = (len + TIMELINE_TEXT - 1) / TIMELINE_TEXT;

    for (size_t i = 0; i < parts; i++) {
        Event part = node_event(event->node, event->number - parts + i);

        if (part.node) {
            memcpy(text + i * TIMELINE_TEXT, part.record->text, TIMELINE_TEXT);
        } else {
            memset(text + i * TIMELINE_TEXT, '.', TIMELINE_TEXT);
        }
    }
    text[len] = '\0';
}

static void add_name(Line *line, const Event *event, const Causes *causes)
{
    const TimelineRecord *r = event->record;
    const Event *named = causes->completion.node ? &causes->completion : event;
    char text[TIMELINE_MAX_TEXT + 1];

    line_raw(line, ",\"name\":\"");
    line_raw(line, r->flags & TIMELINE_QP_STATE ? "enter "
                                                : words[r->type].verb);
    if (r->type == TIMELINE_NOTE) {
        gather_text(event, text);
        line_text(line, text, MAX_TEXT);
    }
    line_text(line, event_string(named, named->record->name), MAX_TEXT);
    line->end -= line->end[-1] == ' ';
    line_raw(line, "\"");
}

static void add_unless_zero(Line *line, const char *key, uint64_t number)
{
    if (number) {
        line_hex(line, key, number);
    }
}

static void add_flag(Line *line, const char *key, bool is_set)
{
    if (is_set) {
        line_number(line, key, 1);
    }
}

/* Small ones are mostly counters, and large ones pointers */
static void add_wr_id(Line *line, uint64_t wr_id)
{
    if (wr_id > UINT32_MAX) {
        line_hex(line, "wr_id", wr_id);
        return;
    }
    line_raw(line, ",\"wr_id\":\"");
    line_decimal(line, wr_id);
    line_raw(line, "\"");
}

static void add_peer(Line *line, const Cluster *cluster, uint64_t mac,
                     uint32_t qpn)
{
    const char *name = g_hash_table_lookup(cluster->nics, &mac);
    char text[sizeof("00:00:00:00:00:00 ")];

    for (int i = 0; mac && !name && i < 6; i++) {
        sprintf(text + 3 * i, i < 5 ? "%02x:" : "%02x",
                (uint8_t)(mac >> (40 - 8 * i)));
    }
    if (mac) {
        line_string(line, "peer", name ?: text);
    }
    add_unless_zero(line, "peer_qp", qpn);
}

static void add_source(Line *line, const Event *post)
{
    const char *source = g_hash_table_lookup(
        post->node->sources, GUINT_TO_POINTER(post->record->request.stack));

    if (source) {
        line_string(line, "source", source);
    }
}

static void add_post(Line *line, const Event *event)
{
    const TimelineRecord *r = event->record;

    add_wr_id(line, r->request.wr_id);
    line_number(line, "bytes", r->request.length);
    if (r->flags & TIMELINE_REMOTE) {
        line_hex(line, "addr", r->request.addr);
        line_hex(line, "key", r->request.key);
    }
    add_flag(line, "signaled", r->flags & TIMELINE_SIGNALED);
    add_flag(line, "fence", r->flags & TIMELINE_FENCE);
    add_flag(line, "inline", r->flags & TIMELINE_INLINE);
    if (r->request.thread.tid) {
        line_number(line, "thread", r->request.thread.tid);
    } else {
        line_string(line, "time", "when the NIC took it");
    }
    add_source(line, event);
}

static void add_completion(Line *line, const Event *event)
{
    const TimelineRecord *r = event->record;

    add_wr_id(line, r->completion.wr_id);
    line_string(line, "status", event_string(event, r->completion.status));
    if (r->completion.length) {
        line_number(line, "bytes", r->completion.length);
    }
    if (r->flags & TIMELINE_IMM) {
        line_hex(line, "imm", r->completion.imm);
    }
    line_hex(line, "cq", r->completion.cq);
}

static void add_poll(Line *line, const Event *event, const Event *completion)
{
    const TimelineRecord *r = event->record;

    add_wr_id(line, r->poll.wr_id);
    if (completion->node) {
        line_string(line, "status",
                    event_string(event, completion->record->completion.status));
    }
    line_hex(line, "cq", r->poll.cq);
    line_number(line, "thread", r->poll.thread.tid);
}

static void add_packet(Line *line, const Cluster *cluster, const Event *event)
{
    static const char *const parts[] = { "middle", "first", "last" };
    const TimelineRecord *r = event->record;
    unsigned part = r->flags & (TIMELINE_FIRST | TIMELINE_LAST);

    add_peer(line, cluster, r->packet.peer, r->packet.peer_qpn);
    if (r->flags & TIMELINE_PSN) {
        line_number(line, "psn", r->packet.psn);
    }
    if (r->type == TIMELINE_DROP) {
        line_string(line, "why", event_string(event, r->packet.why));
    }
    if (r->type > TIMELINE_EFFECT) {
        return;
    }
    if (part < G_N_ELEMENTS(parts)) {
        line_string(line, "part", parts[part]);
    }
    if (r->packet.length) {
        line_number(line, "bytes", r->packet.length);
    }
    if (r->flags & TIMELINE_REMOTE && r->type == TIMELINE_EFFECT) {
        line_hex(line, "addr", r->packet.addr);
        line_hex(line, "key", r->packet.key);
    }
    add_flag(line, "again", r->flags & TIMELINE_AGAIN);
}

static void add_pmem(Line *line, const Event *event, const Event *post)
{
    line_hex(line, "offset", event->record->packet.addr);
    line_number(line, "bytes", event->record->packet.length);
    if (post->node) {
        line_string(line, "request", event_string(post, post->record->name));
        line_string(line, "poster", post->node->name);
        add_source(line, post);
    }
}

static void add_object(Line *line, const Cluster *cluster,
                       const TimelineRecord *r)
{
    add_peer(line, cluster, r->object.peer, r->object.peer_qpn);
    add_unless_zero(line, "cq", r->object.cq);
    add_unless_zero(line, "srq", r->object.srq);
    add_unless_zero(line, "key", r->object.key);
    if (r->object.length) {
        line_hex(line, "addr", r->object.addr);
        line_number(line, "bytes", r->object.length);
    }
}

static void add_place(Line *line, const Cluster *cluster, const Event *event)
{
    const TimelineRecord *r = event->record;

    line_string(line, "node", event->node->name);
    if (cluster->has_rails && r->type != TIMELINE_NOTE) {
        line_string(line, "nic", event->node->name);
        line->end[-1] = '.';
        line_decimal(line, r->rail);
        line_raw(line, "\"");
    }
    add_unless_zero(line, r->flags & TIMELINE_SRQ ? "srq" : "qp", r->qpn);
}

void describe(Line *line, const Cluster *cluster, const Event *event,
              const Causes *causes)
{
    const TimelineRecord *r = event->record;
    char text[TIMELINE_MAX_TEXT + 1];

    add_name(line, event, causes);
    line_raw(line, ",\"args\":{\"kind\":\"");
    line_raw(line, words[r->type].kind);
    line_raw(line, "\"");
    add_place(line, cluster, event);
    if (r->type > TIMELINE_COMPLETION && causes->post.node) {
        add_wr_id(line, causes->post.record->request.wr_id);
    }
    switch (r->type) {
    case TIMELINE_POST:
        add_post(line, event);
        break;
    case TIMELINE_POLL:
        add_poll(line, event, &causes->completion);
        break;
    case TIMELINE_COMPLETION:
        add_completion(line, event);
        break;
    case TIMELINE_TRANSMIT ... TIMELINE_MISTREAT:
        add_packet(line, cluster, event);
        break;
    case TIMELINE_PMEM:
        add_pmem(line, event, &causes->post);
        break;
    case TIMELINE_STATE ... TIMELINE_INJECT:
        add_object(line, cluster, r);
        break;
    case TIMELINE_ERROR:
        gather_text(event, text);
        line_string(line, "why", text);
        break;
    }
    line_raw(line, "}");
}
