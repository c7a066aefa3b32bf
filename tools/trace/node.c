/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Reading one node's record
 */

#include <string.h>

#include "trace.h"

/* Each line has the number of a stack's string, a space, and its source */
static GHashTable *read_sources(const char *path)
{
    GHashTable *sources = g_hash_table_new(NULL, NULL);
    GError *error = NULL;
    char *text, *line;

    if (!g_file_get_contents(path, &text, NULL, &error)) {
        die("%s", error->message);
    }
    while ((line = strsep(&text, "\n"))) {
        size_t string = g_ascii_strtoull(line, &line, 10);

        if (*line) {
            g_hash_table_insert(sources, GSIZE_TO_POINTER(string), line + 1);
        }
    }
    return sources;
}

/* Its QEMU may still be writing, and faster than we can merge */
static void copy_ring(Node *node, size_t slots)
{
    const TimelineMemory *memory = node->memory;
    uint64_t start, end;

    node->end = atomic_load(&memory->end);
    start = MIN(memory->start, node->end);
    node->copied = node->end - MIN(node->end - start, slots);
    node->records = g_new(TimelineRecord, node->end - node->copied);
    for (uint64_t n = node->copied; n < node->end; n++) {
        node->records[n - node->copied] = memory->ring[n % slots];
    }
    atomic_thread_fence(memory_order_acquire);
    /* The slot of the next record may be half overwritten too */
    end = atomic_load(&memory->end) + 1;
    node->first = CLAMP(end - MIN(end, slots), node->copied, node->end);
    node->was_overwritten = node->first > start;
}

void node_open(Node *node, const char *name, const char *record,
               const char *sources)
{
    GError *error = NULL;
    GMappedFile *file = g_mapped_file_new(record, false, &error);
    size_t size = file ? g_mapped_file_get_length(file) : 0;

    if (size < TIMELINE_RING_OFFSET + sizeof(TimelineRecord)) {
        die("%s", error ? error->message : "a record is too short");
    }
    *node = (Node) {
        .name = g_strdup(name),
        .memory = (void *)g_mapped_file_get_contents(file),
        .sources = read_sources(sources),
    };
    copy_ring(node, (size - TIMELINE_RING_OFFSET) / sizeof(TimelineRecord));
    node->times = g_new(int64_t, node->end - node->first);
}

Event node_event(Node *node, uint64_t number)
{
    if (number < node->first || number >= node->end) {
        return (Event) { 0 };
    }
    return (Event) { node, number, &node->records[number - node->copied] };
}

Event event_follow(const Event *from, TimelineLink link, TimelineType type)
{
    uint32_t distance = from->number + 1 - link;
    Event to = node_event(from->node, from->number - distance);

    return link && distance && to.node && to.record->type == type
           ? to : (Event) { 0 };
}

const char *event_string(const Event *event, TimelineString string)
{
    const TimelineMemory *memory = event->node->memory;

    return string < sizeof(memory->strings) ? memory->strings + string : "";
}

int64_t *event_time(const Event *event)
{
    return &event->node->times[event->number - event->node->first];
}
