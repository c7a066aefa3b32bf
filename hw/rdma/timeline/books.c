/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the recorder of one NIC remembers
 */

#include "hw/rdma/roce/wire/ethernet.h"
#include "hw/rdma/timeline/books.h"

/* 64 MiB */
#define MAX_SLOTS (16 << 20)

TimelineBooks *timeline_books(RoceObject *obj)
{
    obj->recorded = obj->recorded ?: g_new0(TimelineBooks, 1);
    return obj->recorded;
}

static void free_slots(TimelineRecorder *recorder, TimelineRing *ring)
{
    g_clear_pointer(&ring->slots, g_free);
    recorder->slots -= ring->num_slots;
    ring->num_slots = 0;
}

void timeline_forget_slots(TimelineRecorder *recorder, RoceObject *obj)
{
    TimelineBooks *books = obj->recorded;

    if (books) {
        free_slots(recorder, &books->ring);
        free_slots(recorder, &books->receives);
    }
}

static void free_sites(TimelineRing *ring)
{
    g_free(ring->sites);
    if (ring->stack) {
        g_string_free(ring->stack, true);
    }
}

void timeline_close_books(TimelineRecorder *recorder, RoceObject *obj)
{
    TimelineBooks *books = obj->recorded;

    if (books) {
        timeline_forget_slots(recorder, obj);
        free_sites(&books->ring);
        free_sites(&books->receives);
        g_clear_pointer(&obj->recorded, g_free);
    }
}

TimelineLink *timeline_slot(TimelineRecorder *recorder, TimelineRing *books,
                            const RoceRing *ring, uint32_t index)
{
    uint32_t size = roce_ring_mask(ring) + 1;

    if (books->num_slots != size) {
        free_slots(recorder, books);
        if (recorder->slots + size > MAX_SLOTS) {
            return NULL;
        }
        books->slots = g_new0(TimelineLink, size);
        books->num_slots = size;
        recorder->slots += size;
    }
    return &books->slots[index & (size - 1)];
}

TimelineLink timeline_record(TimelineRecorder *recorder, const char *name,
                             TimelineRecord *record)
{
    record->name = timeline_name(recorder->log, name);
    record->rail = recorder->rail;
    return timeline_add(recorder->log, record);
}

uint64_t timeline_mac(const uint8_t *mac)
{
    return get(&mac, ROCE_MAC_LEN);
}
