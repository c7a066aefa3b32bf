/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The tracker, against a model that knows only single bytes
 *
 * Every store adds one to a byte, so its value is its version. The model keeps
 * the oldest version that each byte may come back with after a power failure.
 */

#include "sim.h"

#define SIZE        (3 * PMEM_TRACKER_CHUNK + 40)
#define WORD        8
#define NUM_QPS     2
#define MAX_STEPS   60          /* so that no version wraps */

typedef struct Model {
    PmemTracker *tracker;
    uint64_t limit;
    bool by_qp;
    unsigned qps;
    uint32_t hot_start, hot_size;   /* where most of the action is */
    bool syncing;

    uint8_t memory[SIZE];
    uint8_t durable[SIZE];
    uint8_t claimed[SIZE], in_sync[SIZE];
    uint8_t written[NUM_QPS][SIZE];
    /* In these words the tracker may keep more than it has to */
    bool lenient[SIZE / WORD];
    uint64_t next_loss;
} Model;

typedef struct Range {
    uint32_t start, end;
} Range;

static Range pick_range(const Model *m)
{
    uint32_t start = m->hot_start + sim_below(m->hot_size);
    uint32_t len = 1 + sim_below(sim_one_in(8) ? SIZE : 20);

    return (Range) { start, MIN(start + len, SIZE) };
}

static void raise_to(uint8_t *versions, const uint8_t *newer, Range r)
{
    for (uint32_t i = r.start; i < r.end; i++) {
        versions[i] = MAX(versions[i], newer[i]);
    }
}

static void be_lenient(Model *m, Range r)
{
    for (uint32_t i = r.start / WORD; i * WORD < r.end; i++) {
        m->lenient[i] = true;
    }
}

static void device_write(Model *m, Range r)
{
    unsigned qp = sim_below(m->qps);
    uint8_t *after = m->written[qp];

    sim_trace("QP %u writes %u to %u", qp + 1, r.start, r.end);
    for (uint32_t i = r.start; i < r.end; i++) {
        after[i] = m->memory[i] + 1;
    }
    pmem_tracker_write(m->tracker, &(PmemWrite) {
        .offset = r.start, .len = r.end - r.start,
        .before = m->memory + r.start, .after = after + r.start,
        .qpn = qp + 1, .by_qp = m->by_qp, .limit = m->limit,
    });
    memcpy(m->memory + r.start, after + r.start, r.end - r.start);
    sim_check(pmem_tracker_unflushed(m->tracker) <= m->limit,
              "the tracker is over its limit");
    /* A word cannot wait for two QPs */
    if (m->by_qp && qp) {
        be_lenient(m, r);
    }
}

static void cpu_store(Model *m, Range r)
{
    sim_trace("a CPU stores %u to %u", r.start, r.end);
    for (uint32_t i = r.start; i < r.end; i++) {
        m->durable[i] = ++m->memory[i];
    }
    be_lenient(m, r);
}

static void write_back(Model *m, Range r)
{
    sim_trace("a CPU writes back %u to %u", r.start, r.end);
    pmem_tracker_write_back(m->tracker, r.start, r.end - r.start);
    raise_to(m->durable, m->memory, r);
}

static void flush(Model *m, Range r)
{
    unsigned qp = sim_below(m->qps);
    uint64_t offset, len;

    if (m->by_qp && sim_one_in(2)) {
        sim_trace("QP %u flushes its writes", qp + 1);
        pmem_tracker_flush_qp(m->tracker, qp + 1, &offset, &len);
        raise_to(m->claimed, m->written[qp], (Range) { 0, SIZE });
    } else {
        sim_trace("a FLUSH claims %u to %u", r.start, r.end);
        pmem_tracker_flush(m->tracker, r.start, r.end - r.start);
        raise_to(m->claimed, m->memory, r);
    }
}

static void forget_claims(Model *m)
{
    memset(m->claimed, 0, SIZE);
    m->syncing = false;
}

static void advance_sync(Model *m)
{
    if (!m->syncing) {
        sim_trace("a sync starts");
        pmem_tracker_sync_start(m->tracker);
        memcpy(m->in_sync, m->claimed, SIZE);
        forget_claims(m);
        m->syncing = true;
    } else if (sim_below(5)) {
        sim_trace("the sync ends");
        pmem_tracker_sync_done(m->tracker, true);
        raise_to(m->durable, m->in_sync, (Range) { 0, SIZE });
        m->syncing = false;
    } else {
        sim_trace("the sync fails");
        pmem_tracker_sync_done(m->tracker, false);
        forget_claims(m);
    }
}

static void step(Model *m, bool cpu_stores)
{
    unsigned what = sim_below(20);
    Range r = pick_range(m);

    if (what < 8) {
        device_write(m, r);
    } else if (what < 12) {
        flush(m, r);
    } else if (what < 16) {
        advance_sync(m);
    } else if (what < 17) {
        write_back(m, r);
    } else if (what < 19 && cpu_stores) {
        cpu_store(m, r);
    } else if (what == 19 && sim_one_in(4)) {
        sim_trace("the tracker migrates");
        stream_reload_tracker(m->tracker);
        raise_to(m->durable, m->claimed, (Range) { 0, SIZE });
        if (m->syncing) {
            raise_to(m->durable, m->in_sync, (Range) { 0, SIZE });
        }
        forget_claims(m);
    }
}

static void lose(void *opaque, const PmemLoss *loss)
{
    Model *m = opaque;

    sim_check(loss->offset >= m->next_loss && loss->len &&
              loss->offset % WORD + loss->len <= WORD,
              "a loss is out of order, or crosses words");
    m->next_loss = loss->offset + loss->len;
    memcpy(m->memory + loss->offset, loss->durable, loss->len);
}

static void cut_power(Model *m, SimTally *tally)
{
    uint64_t seed = sim_one_in(2) ? 0 : sim_random();
    uint64_t evicted = pmem_tracker_evicted(m->tracker);
    uint8_t visible[SIZE];

    memcpy(visible, m->memory, SIZE);
    pmem_tracker_cut(m->tracker, seed, lose, m);
    sim_check(!pmem_tracker_unflushed(m->tracker), "bytes outlived the power");
    sim_check(!evicted || m->limit < PMEM_TRACKER_MAX_LIMIT,
              "bytes were evicted under the limit");
    for (uint32_t i = 0; i < SIZE; i++) {
        sim_check(m->memory[i] >= m->durable[i] && m->memory[i] <= visible[i],
                  "byte %u was durable at version %u, and came back as %u", i,
                  m->durable[i], m->memory[i]);
        tally->lost_bytes += m->memory[i] != visible[i];
    }
    for (uint32_t i = 0; i < SIZE && !evicted; i += WORD) {
        sim_check(m->lenient[i / WORD] ||
                  !memcmp(m->memory + i, m->durable + i, WORD) ||
                  (seed && !memcmp(m->memory + i, visible + i, WORD)),
                  "the word at %u kept what nothing had persisted", i);
    }
    sim_note(m->next_loss);
    tally->evicted_bytes += evicted;
    tally->power_cuts++;
}

void sim_power(SimTally *tally)
{
    Model m = { .limit = PMEM_TRACKER_MAX_LIMIT };
    bool cpu_stores = sim_one_in(2);

    if (sim_one_in(4)) {
        m.limit = (1 + sim_below(4)) * PMEM_TRACKER_CHUNK;
    }
    m.by_qp = sim_one_in(3);
    m.qps = 1 + sim_below(NUM_QPS);
    m.hot_size = sim_one_in(3) ? SIZE : 32;
    m.hot_start = m.hot_size == SIZE ? 0 : PMEM_TRACKER_CHUNK - 16;
    m.tracker = pmem_tracker_new(m.memory, SIZE);
    for (unsigned n = 1 + sim_below(MAX_STEPS); n--;) {
        step(&m, cpu_stores);
    }
    cut_power(&m, tally);
    pmem_tracker_free(m.tracker);
}
