/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A ring of frames, from one process to another
 */

#include "hw/rdma/link/channel.h"
#include "hw/rdma/roce/wire/packet.h"

/* About as many misses as a core can have under way */
#define PREFETCH (24 * LINK_LINE)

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

    *end = (LinkEnd) { channel, stages, head, head,
                       load_index(&channel->tail) };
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
        memcpy(at + payload_offset(frame), frame->payload, frame->payload_len);
    }
    end->own += size;
    return true;
}

bool link_writer_publish(LinkEnd *end)
{
    if (!link_unpublished(end)) {
        return false;
    }
    end->published = end->own;
    atomic_store_explicit(end->stages ? &end->channel->staged_head
                                      : &end->channel->head,
                          end->own, memory_order_release);
    return true;
}

void link_reader_open(LinkEnd *end, LinkChannel *channel, bool stages)
{
    uint32_t head = load_index(&channel->head);

    *end = (LinkEnd) { channel, stages, head, head, head };
    atomic_store(&channel->staged_tail, head);
    atomic_store(&channel->tail, head);
}

/* These are in the writer's cache, and can come while the headers are read */
static void prefetch(const uint8_t *bytes, uint32_t len)
{
    for (uint32_t i = 0; i < MIN(len, PREFETCH); i += LINK_LINE) {
        __builtin_prefetch(bytes + i);
    }
}

LinkTaken link_read(LinkEnd *end, uint8_t buffer[LINK_MAX_FRAME],
                    RxfFrame *frame)
{
    const uint8_t *at = position(end);
    LinkRecord record;
    bool sealed;

    if (end->own == end->other) {
        end->other = load_index(&end->channel->head);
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
        prefetch(frame->payload, frame->payload_len);
    }
    end->own += record_size(frame);
    if (end->own != end->other) {
        prefetch(position(end), 2 * LINK_LINE);
    }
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
