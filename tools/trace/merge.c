/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * All nodes' records as one timeline, with its tracks and arrows
 *
 * Events go by time, then by node, and then as they were written. Nothing else
 * decides anything here, so equal records give an equal file.
 */

#include <string.h>

#include "trace.h"

/* Viewers tie an arrow to its event by the time, so no two have the same */
#define LEAST_STEP_NS   2
/* An event is an instant, but is drawn this wide if there is room */
#define MOST_WIDTH_NS   1000
#define NODE_SHIFT      56

/* A process is a node's NICs, or one of its guest's */
typedef struct TrackKey {
    const Node *node;
    uint32_t pid, id;           /* of a thread; or zero and a queue's number */
    uint32_t names;             /* of a thread; or the rail */
    uint32_t is_srq;
} TrackKey;

typedef struct Track {
    TrackKey key;
    uint32_t pid, tid;
} Track;

typedef struct Merge {
    const Cluster *cluster;
    TakeLine *take;
    void *opaque;
    Line line;
    GHashTable *tracks, *processes;
    GHashTable *packets;        /* the last to be transmitted with each id */
    uint32_t last_track;
    uint64_t last_arrow;
} Merge;

static Line *begin(Merge *m, const char *text)
{
    m->line.end = m->line.text;
    line_raw(&m->line, text);
    return &m->line;
}

static void finish(Merge *m, const char *text)
{
    line_raw(&m->line, text);
    m->take(m->opaque, m->line.text, m->line.end - m->line.text);
}

static void name_track(Merge *m, const char *what, const Track *track,
                       const char *name)
{
    Line *line = begin(m, "{\"ph\":\"M\"");

    line_string(line, "name", what);
    line_number(line, "pid", track->pid);
    line_number(line, "tid", track->tid);
    line_raw(line, ",\"args\":{\"name\":\"");
    line_text(line, name, MAX_TEXT);
    finish(m, "\"}},\n");
}

static char *queue_name(const Merge *m, const TrackKey *key)
{
    g_autofree char *nic = m->cluster->has_rails
                           ? g_strdup_printf("rail %u ", key->names) : NULL;

    return key->id ? g_strdup_printf("%s%s 0x%x", nic ?: "",
                                     key->is_srq ? "SRQ" : "QP", key->id)
                   : g_strdup_printf("%sNIC", nic ?: "");
}

static Track *new_track(Merge *m, const Event *event, const TrackKey *key)
{
    const char *names = key->pid ? event_string(event, key->names) : "";
    int split = strcspn(names, "\t");
    g_autofree char *process = key->pid
        ? g_strdup_printf("%s: %.*s (pid %u)", key->node->name, split, names,
                          key->pid)
        : g_strdup(key->node->name);
    g_autofree char *name = key->pid
        ? g_strdup_printf("%s (thread %u)", names + split + !!names[split],
                          key->id)
        : queue_name(m, key);
    Track *track = g_new(Track, 1);

    track->key = *key;
    track->pid = GPOINTER_TO_UINT(g_hash_table_lookup(m->processes, process));
    track->tid = ++m->last_track;
    if (!track->pid) {
        track->pid = track->tid;
        g_hash_table_insert(m->processes, g_strdup(process),
                            GUINT_TO_POINTER(track->pid));
        name_track(m, "process_name", track, process);
    }
    name_track(m, "thread_name", track, name);
    g_hash_table_add(m->tracks, track);
    return track;
}

static guint hash_track(const void *p)
{
    const TrackKey *key = p;

    return GPOINTER_TO_UINT(key->node) + key->id * 31 + key->names;
}

static gboolean tracks_are_equal(const void *a, const void *b)
{
    return !memcmp(a, b, sizeof(TrackKey));
}

static const Track *track_of(Merge *m, const Event *event)
{
    const TimelineThread *thread = event_thread(event);
    const TimelineRecord *r = event->record;
    TrackKey key = { event->node, 0, r->qpn, r->rail,
                     !!(r->flags & TIMELINE_SRQ) };

    if (thread) {
        key = (TrackKey) { event->node, thread->pid ?: thread->tid, thread->tid,
                           thread->names, false };
    }
    return g_hash_table_lookup(m->tracks, &key) ?: new_track(m, event, &key);
}

static const Track *node_track(Merge *m, Node *node)
{
    TimelineRecord note = { .type = TIMELINE_NOTE };

    return track_of(m, &(Event) { node, 0, &note });
}

static Line *begin_at(Merge *m, const char *text, const Event *event)
{
    const Track *track = track_of(m, event);
    Line *line = begin(m, text);

    line_raw(line, ",\"cat\":\"rdma\"");
    line_time(line, "ts", *event_time(event));
    line_number(line, "pid", track->pid);
    line_number(line, "tid", track->tid);
    return line;
}

static void draw_arrow(Merge *m, const Event *from, const Event *to,
                       const char *name)
{
    if (!from->node) {
        return;
    }
    m->last_arrow++;
    line_number(begin_at(m, "{\"ph\":\"s\"", from), "id", m->last_arrow);
    line_string(&m->line, "name", name);
    finish(m, "},\n");
    line_number(begin_at(m, "{\"ph\":\"f\"", to), "id", m->last_arrow);
    line_string(&m->line, "name", name);
    finish(m, ",\"bp\":\"e\"},\n");
}

static Node *node_at(const Merge *m, unsigned index)
{
    return &g_array_index(m->cluster->nodes, Node, index);
}

static void keep_packet(Merge *m, const Event *event)
{
    uint64_t place = (uint64_t)(event->node - node_at(m, 0)) << NODE_SHIFT |
                     (event->number + 1);

    g_hash_table_insert(m->packets, GSIZE_TO_POINTER(event->record->packet.id),
                        GSIZE_TO_POINTER(place));
}

static void find_packet(Merge *m, uint64_t id, Causes *causes)
{
    uint64_t place = GPOINTER_TO_SIZE(
        g_hash_table_lookup(m->packets, GSIZE_TO_POINTER(id)));

    if (place) {
        causes->packet = node_event(node_at(m, place >> NODE_SHIFT),
                                    place % (UINT64_C(1) << NODE_SHIFT) - 1);
    }
    if (!causes->post.node && causes->packet.node) {
        causes->post = event_follow(&causes->packet,
                                    causes->packet.record->post, TIMELINE_POST);
    }
}

static void find_causes(Merge *m, Event *event, Causes *causes)
{
    TimelineRecord *r = event->record;
    Event *completion = &causes->completion;

    causes->post = event_follow(event, r->post, TIMELINE_POST);
    switch (r->type) {
    case TIMELINE_TRANSMIT:
        keep_packet(m, event);
        break;
    case TIMELINE_RECEIVE ... TIMELINE_DROP:
    case TIMELINE_PMEM:
        find_packet(m, r->packet.id, causes);
        if (r->flags & TIMELINE_OUTGOING && causes->packet.node) {
            r->qpn = causes->packet.record->qpn;
        }
        break;
    case TIMELINE_COMPLETION:
        causes->effect = event_follow(event, r->completion.effect,
                                      TIMELINE_EFFECT);
        break;
    case TIMELINE_POLL:
        *completion = event_follow(event, r->poll.completion,
                                   TIMELINE_COMPLETION);
        if (completion->node &&
            (completion->record->qpn != r->qpn ||
             completion->record->completion.wr_id != r->poll.wr_id)) {
            completion->node = NULL;
        }
        break;
    }
}

static void write_event(Merge *m, Event *event, int64_t width)
{
    Causes causes = { 0 };

    find_causes(m, event, &causes);
    line_time(begin_at(m, "{\"ph\":\"X\"", event), "dur", width);
    describe(&m->line, m->cluster, event, &causes);
    finish(m, "},\n");
    switch (event->record->type) {
    case TIMELINE_RECEIVE:
        draw_arrow(m, &causes.packet, event, "packet");
        break;
    case TIMELINE_EFFECT:
        draw_arrow(m, &causes.post, event, "effect");
        break;
    case TIMELINE_COMPLETION:
        draw_arrow(m, &causes.post, event, "completion");
        draw_arrow(m, &causes.effect, event, "completion");
        break;
    case TIMELINE_POLL:
        draw_arrow(m, &causes.completion, event, "poll");
        break;
    }
}

static void tell_of_loss(Merge *m, Node *node, int64_t time)
{
    const Track *track = node_track(m, node);
    Line *line = begin(m, "{\"ph\":\"X\",\"cat\":\"rdma\"");

    line_time(line, "ts", time);
    line_number(line, "pid", track->pid);
    line_number(line, "tid", track->tid);
    line_time(line, "dur", 1);
    line_string(line, "name", "earlier events were overwritten");
    line_raw(line, ",\"args\":{\"kind\":\"note\"");
    line_string(line, "node", node->name);
    finish(m, "}},\n");
}

/* The first from @number on */
static Event next_event(Node *node, uint64_t number)
{
    for (; number < node->end; number++) {
        Event event = node_event(node, number);

        if (event.node && event.record->type != TIMELINE_PART) {
            return event;
        }
    }
    return (Event) { 0 };
}

static Event *earliest(Event *heads, unsigned count)
{
    Event *best = NULL;

    for (Event *it = heads; it < heads + count; it++) {
        if (it->node && (!best || it->record->time < best->record->time)) {
            best = it;
        }
    }
    return best;
}

static void write_events(Merge *m)
{
    unsigned count = m->cluster->nodes->len;
    g_autofree Event *heads = g_new(Event, count);
    g_autofree bool *has_begun = g_new0(bool, count);
    int64_t origin, time = 0;
    Event *head;

    for (unsigned i = 0; i < count; i++) {
        heads[i] = next_event(node_at(m, i), node_at(m, i)->first);
    }
    head = earliest(heads, count);
    origin = head ? head->record->time : 0;
    while (head) {
        Event event = *head;
        int64_t next;

        if (!has_begun[head - heads] && event.node->was_overwritten) {
            tell_of_loss(m, event.node, time);
            time += LEAST_STEP_NS;
        }
        has_begun[head - heads] = true;
        *head = next_event(event.node, event.number + 1);
        head = earliest(heads, count);
        next = MAX(head ? head->record->time - origin : time + MOST_WIDTH_NS,
                   time + LEAST_STEP_NS);
        *event_time(&event) = time;
        write_event(m, &event, MIN(next - time - 1, MOST_WIDTH_NS));
        time = next;
    }
}

void merge(void *cluster, TakeLine *take, void *opaque)
{
    Merge m = {
        .cluster = cluster,
        .take = take,
        .opaque = opaque,
        .tracks = g_hash_table_new_full(hash_track, tracks_are_equal, g_free,
                                        NULL),
        .processes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                           NULL),
        .packets = g_hash_table_new(NULL, NULL),
    };

    take(opaque, FIRST_LINE, strlen(FIRST_LINE));
    /* So that a viewer has all the nodes, and in order */
    for (unsigned i = 0; i < m.cluster->nodes->len; i++) {
        node_track(&m, node_at(&m, i));
    }
    write_events(&m);
    /* JSON allows no comma after the last */
    begin(&m, "{\"ph\":\"M\",\"name\":\"process_sort_index\",\"pid\":1,");
    finish(&m, "\"tid\":1,\"args\":{\"sort_index\":0}}\n");
    take(opaque, LAST_LINE, strlen(LAST_LINE));
    g_hash_table_unref(m.tracks);
    g_hash_table_unref(m.processes);
    g_hash_table_unref(m.packets);
}
