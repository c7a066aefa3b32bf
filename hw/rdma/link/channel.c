/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A ring of frames, from one process to another
 */

#include "hw/rdma/link/channel.h"
#include "hw/rdma/link/copy.h"
#include "hw/rdma/roce/wire/packet.h"

/* A record with the largest payload */
#define PREFETCH (ROCE_MAX_PAYLOAD + 2 * LINK_LINE)

static uint32_t whole_lines(uint32_t len)
{
    return (len + LINK_LINE - 1) & -LINK_LINE;
}

static uint32_t load_index(_Atomic uint32_t *index)
{
    return atomic_load(index) & -LINK_LINE;
}

static uint32_t payload_offset(const RxfFrame *frame)
{
    return whole_lines(sizeof(LinkRecord) + frame->len);
}

static uint32_t record_size(const RxfFrame *frame)
{
    return payload_offset(frame) +
           (frame->payload ? whole_lines(frame->payload_len) : 0);
}

static uint8_t *position(const LinkEnd *end)
{
    return end->channel->bytes + end->own % LINK_CHANNEL_SIZE;
}

void link_writer_open(LinkEnd *end, LinkChannel *channel, bool stages)
{
    uint32_t head = load_index(&channel->head);

    *end = (LinkEnd) { .channel = channel, .stages = stages, .own = head,
                       .published = head, .other = load_index(&channel->tail) };
    atomic_store(&channel->staged_head, head);
    atomic_store(&channel->wants_room, false);
}

static bool is_known_to_fit(const LinkEnd *end, uint32_t size)
{
    return end->own - end->other <= LINK_CHANNEL_SIZE - size;
}

static bool fits(LinkEnd *end, uint32_t size)
{
    if (!is_known_to_fit(end, size)) {
        end->other = load_index(&end->channel->tail);
    }
    return is_known_to_fit(end, size);
}

/*
 * Taking each line back from the reader's cache is slow if the cores share
 * none. So a stream's full packets go past the caches to a reader that polls,
 * which is on another core.
 */
static void write_payload(LinkEnd *end, uint8_t *to, const RxfFrame *frame)
{
    if (frame->payload_len == ROCE_MAX_PAYLOAD && end->streaming &&
        end->reader_polls) {
        link_copy_past_caches(to, frame->payload, ROCE_MAX_PAYLOAD);
    } else {
        memcpy(to, frame->payload, frame->payload_len);
    }
}

bool link_write(LinkEnd *end, const RxfFrame *frame)
{
    LinkRecord record = { frame->len, frame->payload ? frame->payload_len
                                                     : LINK_SEALED };
    uint32_t size = record_size(frame);
    uint8_t *at = position(end);

    if (!fits(end, size)) {
        /* Either the reader sees this, or we see the room that it has made */
        atomic_store(&end->channel->wants_room, true);
        if (!fits(end, size)) {
            return false;
        }
    }
    memcpy(at, &record, sizeof(record));
    memcpy(at + sizeof(record), frame->data, frame->len);
    if (frame->payload) {
        write_payload(end, at + payload_offset(frame), frame);
    }
    end->streaming = frame->payload && frame->payload_len == ROCE_MAX_PAYLOAD;
    end->own += size;
    return true;
}

bool link_writer_publish(LinkEnd *end)
{
    if (!link_unpublished(end)) {
        return false;
    }
    end->published = end->own;
    link_copy_fence();
    atomic_store_explicit(end->stages ? &end->channel->staged_head
                                      : &end->channel->head,
                          end->own, memory_order_release);
    return true;
}

void link_reader_open(LinkEnd *end, LinkChannel *channel, bool stages)
{
    uint32_t head = load_index(&channel->head);

    *end = (LinkEnd) { .channel = channel, .stages = stages, .own = head,
                       .published = head, .other = head };
    atomic_store(&channel->staged_tail, head);
    atomic_store(&channel->tail, head);
}

/* The next record can come from afar while this one is being executed */
static void prefetch(LinkEnd *end)
{
    uint32_t len = MIN(end->other - end->own, PREFETCH);
    uint32_t done = end->prefetched - end->own;

    for (uint32_t i = done <= len ? done : 0; i < len; i += LINK_LINE) {
        __builtin_prefetch(position(end) + i, 0, 2);
    }
    end->prefetched = end->own + len;
}

LinkTaken link_read(LinkEnd *end, uint8_t buffer[LINK_MAX_FRAME],
                    RxfFrame *frame)
{
    const uint8_t *at = position(end);
    LinkRecord record;
    bool sealed;

    if (end->own == end->other) {
        end->other = load_index(&end->channel->head);
        prefetch(end);
    }
    if (end->own == end->other) {
        return LINK_EMPTY;
    }
    /* Read once, since the peer can change it */
    record = *(const volatile LinkRecord *)at;
    sealed = record.payload_len == LINK_SEALED;
    *frame = (RxfFrame) { buffer, record.len, sealed ? NULL : at,
                          sealed ? 0 : record.payload_len };
    if (end->other - end->own > LINK_CHANNEL_SIZE ||
        frame->len < ROCE_ETH_LEN ||
        frame->len > (sealed ? LINK_MAX_FRAME : RXF_MAX_HEADERS) ||
        frame->payload_len > ROCE_MAX_PAYLOAD ||
        record_size(frame) > end->other - end->own) {
        end->own = end->other;
        return LINK_GARBAGE;
    }
    memcpy(buffer, at + sizeof(record), frame->len);
    if (!sealed) {
        frame->payload += payload_offset(frame);
    }
    end->own += record_size(frame);
    prefetch(end);
    return LINK_TAKEN;
}

/* A writer that waits for half of the channel needs fewer wake-ups */
bool link_reader_release(LinkEnd *end)
{
    LinkChannel *channel = end->channel;

    if (!link_unpublished(end)) {
        return false;
    }
    end->published = end->own;
    if (end->stages) {
        atomic_store(&channel->staged_tail, end->own);
        return true;
    }
    atomic_store(&channel->tail, end->own);
    if (!atomic_load(&channel->wants_room)) {
        return false;
    }
    return load_index(&channel->head) - end->own <= LINK_CHANNEL_SIZE / 2 &&
           atomic_exchange(&channel->wants_room, false);
}

static bool commit(_Atomic uint32_t *index, _Atomic uint32_t *staged)
{
    uint32_t value = atomic_load(staged);

    return atomic_exchange(index, value) != value;
}

bool link_commit_frames(LinkChannel *channel)
{
    return commit(&channel->head, &channel->staged_head);
}

bool link_commit_room(LinkChannel *channel)
{
    return commit(&channel->tail, &channel->staged_tail) &&
           atomic_exchange(&channel->wants_room, false);
}
