/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Writing a node's record
 */

#include <glib.h>
#include <string.h>

#include "hw/rdma/timeline/log.h"

/* Of the strings, this much is not for a guest to fill */
#define ROOM_FOR_NAMES (64 << 10)

struct TimelineLog {
    TimelineMemory *memory;
    uint64_t slots;
    int64_t (*now)(void);
    GHashTable *by_text, *by_address;
    size_t strings_len;
};

/* A QEMU that was killed may have left strings, and a part of the last one */
static void find_strings(TimelineLog *log)
{
    const char *strings = log->memory->strings;
    size_t room = sizeof(log->memory->strings), at = 1, len;

    for (; at < room && (len = strnlen(strings + at, room - at));
         at += len + 1) {
        g_hash_table_insert(log->by_text, g_strndup(strings + at, len),
                            GSIZE_TO_POINTER(at));
    }
    log->strings_len = at;
}

TimelineLog *timeline_log_new(TimelineMemory *memory, size_t size,
                              int64_t (*now)(void))
{
    TimelineLog *log = g_new(TimelineLog, 1);

    *log = (TimelineLog) {
        .memory = memory,
        .slots = (size - TIMELINE_RING_OFFSET) / sizeof(TimelineRecord),
        .now = now,
        .by_text = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .by_address = g_hash_table_new(NULL, NULL),
    };
    find_strings(log);
    return log;
}

void timeline_log_free(TimelineLog *log)
{
    g_hash_table_unref(log->by_text);
    g_hash_table_unref(log->by_address);
    g_free(log);
}

/* A record counts only when it is whole, so QEMU may be killed at any time */
TimelineLink timeline_add(TimelineLog *log, const TimelineRecord *record)
{
    TimelineMemory *memory = log->memory;
    uint64_t n = atomic_load_explicit(&memory->end, memory_order_relaxed);
    TimelineRecord *slot = &memory->ring[n % log->slots];

    *slot = *record;
    slot->time = log->now();
    atomic_store_explicit(&memory->end, n + 1, memory_order_release);
    return n + 1;
}

void timeline_add_text(TimelineLog *log, TimelineRecord record,
                       const char *text)
{
    record.text_len = strnlen(text, TIMELINE_MAX_TEXT);
    for (size_t at = 0; at < record.text_len; at += TIMELINE_TEXT) {
        TimelineRecord part = { .type = TIMELINE_PART };

        memcpy(part.text, text + at, MIN(record.text_len - at, TIMELINE_TEXT));
        timeline_add(log, &part);
    }
    timeline_add(log, &record);
}

void timeline_add_note(TimelineLog *log, const char *text)
{
    timeline_add_text(log, (TimelineRecord) { .type = TIMELINE_NOTE }, text);
}

static TimelineString keep(TimelineLog *log, const char *text, size_t spare)
{
    size_t at = GPOINTER_TO_SIZE(g_hash_table_lookup(log->by_text, text));
    size_t size = strlen(text) + 1;

    if (at || !*text ||
        log->strings_len + size + spare >= sizeof(log->memory->strings)) {
        return at;
    }
    at = log->strings_len;
    log->strings_len += size;
    memcpy(log->memory->strings + at, text, size);
    g_hash_table_insert(log->by_text, g_strdup(text), GSIZE_TO_POINTER(at));
    return at;
}

TimelineString timeline_name(TimelineLog *log, const char *constant)
{
    void *at = g_hash_table_lookup(log->by_address, constant);

    if (!at) {
        at = GSIZE_TO_POINTER(keep(log, constant, 0));
        g_hash_table_insert(log->by_address, (void *)constant, at);
    }
    return GPOINTER_TO_SIZE(at);
}

TimelineString timeline_string(TimelineLog *log, const char *text)
{
    return keep(log, text, ROOM_FOR_NAMES);
}
