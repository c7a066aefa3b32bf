/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What a power failure leaves
 */

#include "hw/rdma/base/random.h"
#include "hw/rdma/pmem/outcome.h"

#define WORD 8

typedef struct Line {
    const PmemHistory *history;
    uint64_t offset;
    const PmemLine *state;
    const uint8_t *durable;
    bool awaits_fence;
} Line;

/* The newest first */
#define FOREACH_VERSION(v, line) \
    for (const PmemVersion *v = find(line, (line)->state->version); v; \
         v = find(line, v->earlier))

static const PmemVersion *find(const Line *line, uint64_t number)
{
    return pmem_history_find(line->history, line->offset, number);
}

/* Returns the state to go back to, and the bytes that were written since */
static const uint8_t *choose(const Line *line, uint64_t seed, uint64_t offset,
                             uint64_t *since)
{
    uint64_t chance = seed ? rxf_random(seed, offset) : 0;
    unsigned versions = 0;

    *since = 0;
    if (chance & 1) {
        return line->durable;
    }
    if (chance & 2) {
        FOREACH_VERSION(version, line) {
            versions++;
        }
    }
    if (versions) {
        versions = (chance >> 2) % versions;
        FOREACH_VERSION(version, line) {
            *since |= version->bytes;
            if (!versions--) {
                return version->data;
            }
        }
    }
    *since = UINT64_MAX;
    return line->durable;
}

/* Returns the bytes that are lost */
static uint64_t take_back(const Line *line, uint64_t seed, uint8_t *data)
{
    bool tears = seed && line->state->writer.kind == PMEM_BY_STREAM;
    unsigned unit = tears ? WORD : PMEM_LINE;
    uint64_t lost = 0, bytes;

    for (unsigned at = 0; at < PMEM_LINE; at += unit) {
        const uint8_t *old = choose(line, seed, line->offset + at, &bytes);

        bytes &= pmem_mask(at, at + unit) & line->state->dirty;
        pmem_copy_bytes(data, old, bytes);
        lost |= bytes;
    }
    return lost;
}

/* The last to write byte @i. Narrows *@alike to bytes that share the answer. */
static PmemWriter writer_of(const Line *line, unsigned i, uint64_t *alike)
{
    PmemWriter writer = line->state->writer;

    FOREACH_VERSION(version, line) {
        if (version->bytes >> i & 1) {
            *alike &= version->bytes;
            break;
        }
        *alike &= ~version->bytes;
        writer = version->writer;
    }
    return writer;
}

static void report(const Line *line, uint64_t lost, PmemLose *lose,
                   void *opaque)
{
    while (lost) {
        unsigned i = __builtin_ctzll(lost);
        uint64_t alike = lost;
        PmemLoss loss = {
            .offset = line->offset + i,
            .writer = writer_of(line, i, &alike),
        };

        loss.len = alike == UINT64_MAX ? PMEM_LINE
                                       : __builtin_ctzll(~(alike >> i));
        loss.lack = line->awaits_fence ? PMEM_LACKS_FENCE :
                    loss.writer.kind == PMEM_BY_QP ? PMEM_LACKS_FLUSH :
                    PMEM_LACKS_WRITE_BACK;
        lose(opaque, &loss);
        lost &= ~pmem_mask(i, i + loss.len);
    }
}

void pmem_outcome(PmemTracker *tracker, uint64_t index, const PmemPage *page,
                  uint64_t seed, uint8_t *data, PmemLose *lose, void *opaque)
{
    const PmemUndo *undo = pmem_tracker_undo(tracker, page);

    PMEM_FOREACH_BIT(i, page->dirty) {
        Line line = {
            pmem_tracker_history(tracker), index * PMEM_PAGE + i * PMEM_LINE,
            &undo->lines[i], undo->durable[i],
            page->claimed[PMEM_FENCE] >> i & 1,
        };

        report(&line, take_back(&line, seed, data + i * PMEM_LINE), lose,
               opaque);
    }
}
