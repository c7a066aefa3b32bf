/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Loading the unflushed writes of version 1
 *
 * It had three layers of 512-byte chunks: syncing, claimed and volatile.
 * For each word it kept what the NIC had found there and what it had left.
 */

#include "hw/rdma/state/undo-log.h"

#define WORD            8
#define CHUNK           512
#define MAX_CHUNKS      (1 << 24)
#define VOLATILE_LAYER  2

typedef struct Word {
    uint64_t offset;
    uint8_t bytes;              /* a mask */
    uint8_t before[WORD], after[WORD];
    PmemWriter writer;
} Word;

static bool cpu_has_stored(const PmemRegion *region, const Word *word)
{
    PMEM_FOREACH_BIT(i, word->bytes) {
        if (region->memory[word->offset + i] != word->after[i]) {
            return true;
        }
    }
    return false;
}

static bool track(PmemClient *client, PmemRegion *region, const Word *word)
{
    unsigned line = word->offset % PMEM_PAGE / PMEM_LINE;
    unsigned at = word->offset % PMEM_LINE;
    uint64_t index = word->offset / PMEM_PAGE;
    PmemTracker *tracker = region->tracker;
    PmemUnreadPage unread = { word->writer.id, region, index,
                              UINT64_C(1) << line };
    RxfError err;

    PMEM_FOREACH_BIT(i, word->bytes) {
        PmemUndo *undo;

        if (!pmem_tracker_write(tracker, word->offset + i, word->offset + i + 1,
                                word->writer, &err)) {
            return false;
        }
        undo = (PmemUndo *)pmem_tracker_undo(tracker,
            pmem_tracker_next(tracker, &index));
        undo->durable[line][at + i] = word->before[i];
        /* No state in between is known */
        undo->lines[line].version = 0;
    }
    return client->platform != PMEM_DDIO_OFF || !unread.qpn ||
           pmem_unread_add(&client->unread, &unread);
}

static void load_word(PmemClient *client, PmemRegion *region, uint64_t offset,
                      bool is_volatile, RxfStream *stream)
{
    Word word = { .offset = offset, .writer.kind = PMEM_BY_QP };

    if (!RXF_STREAM(stream, 1, word.bytes, UINT8_MAX)) {
        return;
    }
    rxf_stream_bytes(stream, word.before, WORD);
    rxf_stream_bytes(stream, word.after, WORD);
    RXF_STREAM_U24(stream, word.writer.id);
    RXF_STREAM_U32(stream, word.writer.key);
    if (rxf_stream_check(stream, offset < region->size,
                         "an unflushed write is outside its memory") &&
        is_volatile && !client->domain->blind &&
        !cpu_has_stored(region, &word)) {
        rxf_stream_check(stream, track(client, region, &word),
                         "unflushed writes find no room in TMPDIR or /var/tmp");
    }
}

/* The sync that loading makes is what the first two layers were waiting for */
void rxf_state_load_undo_log(PmemClient *client, PmemRegion *region,
                             RxfStream *stream)
{
    pmem_tracker_clear(region->tracker);
    rxf_stream_number(stream, 8, 0, UINT64_MAX);        /* bytes evicted */
    rxf_stream_number(stream, 1, 0, true);              /* ddio-off */
    for (int layer = 0; layer <= VOLATILE_LAYER; layer++) {
        for (uint32_t n = rxf_stream_number(stream, 4, 0, MAX_CHUNKS);
             n && !stream->error; n--) {
            uint64_t chunk = rxf_stream_number(stream, 8, 0,
                                               UINT64_MAX / CHUNK);

            for (unsigned at = 0; at < CHUNK; at += WORD) {
                load_word(client, region, chunk * CHUNK + at,
                          layer == VOLATILE_LAYER, stream);
            }
        }
    }
}
