/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Power failure, against a model that is written from x86's rules alone
 *
 * It has no masks, claims or undo data. It keeps every state that each line has
 * had, and which of them a program has been promised. Values come from a set of
 * three, so that many stores change nothing.
 */

#include "sim.h"
#include "tests/unit/harness/board.h"

#define LINE        64
#define WORD        8
#define LINES       5
/* They straddle two pages */
#define BASE        (PMEM_PAGE - 2 * LINE)
#define SIZE        (LINES * LINE)
#define NUM_QPS     2
#define NUM_THREADS 4           /* the kernels of two CPUs, and two of users */
#define MAX_STEPS   50

typedef enum How { BY_NIC, BY_STORE, BY_STREAM } How;

typedef struct State {
    uint8_t bytes[LINE];
    How how;                    /* the write that led to it */
} State;

/* For each byte, the number of a state of its line, from 1, or else zero */
typedef struct Marks {
    uint8_t state[SIZE];
} Marks;

typedef struct Model {
    Board *board;
    PmemPlatform platform;
    State states[LINES][MAX_STEPS + 2];
    unsigned newest[LINES];

    Marks promised;
    Marks unfenced[NUM_THREADS];
    Marks written[NUM_QPS];
    Marks syncing, gathering;
    bool sync_failed;
    /*
     * The newest state that anyone has asked to have written back, and the
     * newest that even the harshest failure has an excuse to keep
     */
    unsigned asked[LINES], excused[LINES];
} Model;

typedef struct Range {
    uint32_t start, end;
} Range;

#define FOREACH_LINE(line, r) \
    for (unsigned line = (r).start / LINE; \
         line * LINE < (r).end; line++)

static const Range everything = { 0, SIZE };

static Range pick_range(unsigned most)
{
    uint32_t start = sim_below(SIZE), len = 1 + sim_below(most);

    return (Range) { start, MIN(start + len, SIZE) };
}

static Range line_of(Range r)
{
    return (Range) { r.start & -LINE, (r.start & -LINE) + LINE };
}

/* Both user threads run on CPU 0 */
static PmemCpu cpu_of(unsigned thread)
{
    return thread < 2 ? (PmemCpu) { thread, 0 }
                      : (PmemCpu) { 0, UINT64_C(1) << 63 | thread };
}

static void ask(Model *m, Marks *marks, Range r)
{
    for (uint32_t i = r.start; i < r.end; i++) {
        marks->state[i] = m->asked[i / LINE] = m->newest[i / LINE];
    }
}

static void keep_promise(Model *m, Marks *marks)
{
    for (uint32_t i = 0; i < SIZE; i++) {
        m->promised.state[i] = MAX(m->promised.state[i], marks->state[i]);
        m->excused[i / LINE] = marks->state[i] ? m->asked[i / LINE]
                                               : m->excused[i / LINE];
    }
    *marks = (Marks) { 0 };
}

static void persist_now(Model *m, Range r)
{
    Marks marks = { 0 };

    ask(m, &marks, r);
    keep_promise(m, &marks);
}

static void record(Model *m, Range r, How how)
{
    FOREACH_LINE(line, r) {
        State *state = &m->states[line][m->newest[line]];

        if (how == BY_STREAM && state->how != BY_STREAM) {
            m->asked[line] = m->newest[line];
        }
        if (how != BY_STREAM || state->how != BY_STREAM) {
            m->excused[line] = m->asked[line];
        }
        memcpy(state[1].bytes, m->board->memory + BASE + line * LINE, LINE);
        state[1].how = how;
        m->newest[line]++;
    }
    if (m->platform == PMEM_EADR && how != BY_STREAM) {
        persist_now(m, r);
    }
}

static void pick_values(uint8_t *values)
{
    bool same = sim_one_in(3);

    for (unsigned i = 0; i < SIZE; i++) {
        values[i] = same && i ? values[0] : sim_below(3);
    }
}

static void nic_write(Model *m)
{
    Range r = pick_range(sim_one_in(4) ? SIZE : 20);
    unsigned qp = sim_below(NUM_QPS);
    uint8_t values[SIZE];

    sim_trace("QP %u writes %u to %u", qp + 1, r.start, r.end);
    pick_values(values);
    board_write(m->board, qp + 1, BASE + r.start, values, r.end - r.start);
    record(m, r, BY_NIC);
    for (uint32_t i = r.start; i < r.end; i++) {
        m->written[qp].state[i] = m->newest[i / LINE];
    }
}

static void device_write(Model *m)
{
    Range r = pick_range(SIZE);
    uint8_t values[SIZE];

    sim_trace("a device writes %u to %u", r.start, r.end);
    pick_values(values);
    pmem_device_write(&m->board->domain, (PmemExtent) {
        m->board->region, BASE + r.start, BASE + r.end });
    memcpy(m->board->memory + BASE + r.start, values, r.end - r.start);
    record(m, r, BY_STORE);
}

static void cpu_store(Model *m, unsigned thread, bool non_temporal)
{
    Range r = pick_range(32);
    uint8_t values[SIZE];

    sim_trace("thread %u %s %u to %u", thread,
              non_temporal ? "streams" : "stores", r.start, r.end);
    pick_values(values);
    board_store(m->board, cpu_of(thread), BASE + r.start, values,
                r.end - r.start, non_temporal);
    record(m, r, non_temporal ? BY_STREAM : BY_STORE);
    if (non_temporal) {
        ask(m, &m->unfenced[thread], r);
    }
}

static void cpu_write_back(Model *m, unsigned thread)
{
    Range r = line_of(pick_range(1));

    if (sim_one_in(3)) {
        sim_trace("a CPU flushes %u", r.start);
        pmem_cpu_flush(&m->board->domain, board_line(m->board, BASE + r.start));
        persist_now(m, r);
    } else {
        sim_trace("thread %u writes %u back", thread, r.start);
        board_write_back(m->board, cpu_of(thread), BASE + r.start);
        ask(m, &m->unfenced[thread], r);
    }
}

static void cpu_fence(Model *m, unsigned thread)
{
    sim_trace("thread %u fences", thread);
    pmem_cpu_fence(&m->board->domain, cpu_of(thread));
    keep_promise(m, &m->unfenced[thread]);
    keep_promise(m, &m->unfenced[cpu_of(thread).index]);
}

static void start_sync(Model *m)
{
    m->syncing = m->gathering;
    m->gathering = (Marks) { 0 };
}

static void nic_flush(Model *m)
{
    Range r = pick_range(sim_one_in(4) ? SIZE : 20);
    bool was_syncing = m->board->syncing;
    unsigned qp = sim_below(NUM_QPS);

    if (m->sync_failed) {
        return;
    }
    if (m->platform == PMEM_DDIO_OFF && sim_one_in(2)) {
        sim_trace("QP %u reads", qp + 1);
        board_read(m->board, qp + 1);
        for (uint32_t i = 0; i < SIZE; i++) {
            if (m->written[qp].state[i]) {
                m->gathering.state[i] = MAX(m->gathering.state[i],
                                            m->written[qp].state[i]);
                m->asked[i / LINE] = m->newest[i / LINE];
            }
        }
        m->written[qp] = (Marks) { 0 };
    } else {
        sim_trace("a FLUSH asks for %u to %u", r.start, r.end);
        board_flush(m->board, BASE + r.start, r.end - r.start);
        ask(m, &m->gathering, r);
    }
    if (!was_syncing) {
        start_sync(m);
    }
}

static void end_sync(Model *m)
{
    if (!m->board->syncing) {
        return;
    }
    m->sync_failed = sim_one_in(10);
    sim_trace("the sync %s", m->sync_failed ? "fails" : "ends");
    board_end_sync(m->board, !m->sync_failed);
    if (m->sync_failed) {
        m->gathering = (Marks) { 0 };
    } else {
        keep_promise(m, &m->syncing);
    }
    start_sync(m);
}

/* The destination syncs its file, which answers every FLUSH */
static void migrate(Model *m)
{
    if (sim_below(3)) {
        sim_trace("a piece migrates");
        board_save_some(m->board);
        return;
    }
    sim_trace("the rest migrates");
    board_migrate(m->board);
    keep_promise(m, &m->syncing);
    keep_promise(m, &m->gathering);
}

static void step(Model *m, unsigned nic, unsigned cpu)
{
    unsigned what = sim_below(12), thread = sim_below(NUM_THREADS);

    if (sim_one_in(12)) {
        migrate(m);
    } else if (sim_below(nic + cpu) < nic) {
        (what < 5 ? nic_write : what < 8 ? nic_flush :
         what < 11 ? end_sync : device_write)(m);
    } else if (what < 6) {
        cpu_store(m, thread, what < 2);
    } else if (what < 9) {
        cpu_write_back(m, thread);
    } else if (sim_below(30)) {
        cpu_fence(m, thread);
    } else {
        sim_trace("a CPU writes everything back");
        pmem_cpus_write_back_all(&m->board->domain);
        persist_now(m, everything);
    }
}

/* Whether bytes @r of a line can be from one of states @first to @last */
static bool is_from(const Model *m, unsigned line, Range r, unsigned first,
                    unsigned last)
{
    const uint8_t *found = m->board->memory + BASE + line * LINE;

    for (uint32_t i = r.start; i < r.end; i++) {
        first = MAX(first, m->promised.state[line * LINE + i]);
    }
    for (; first <= last; first++) {
        if (!memcmp(found + r.start, m->states[line][first].bytes + r.start,
                    r.end - r.start)) {
            return true;
        }
    }
    return false;
}

static bool pieces_are_from(const Model *m, unsigned line, unsigned size,
                            unsigned first, unsigned last)
{
    for (uint32_t at = 0; at < LINE; at += size) {
        if (!is_from(m, line, (Range) { at, at + size }, first, last)) {
            return false;
        }
    }
    return true;
}

/* One write of a NIC can tear, and so can a run of non-temporal stores */
static bool is_torn(const Model *m, unsigned line, unsigned last)
{
    const State *states = m->states[line];

    for (unsigned to = 1, from = 0; to <= last; to++) {
        from = states[to].how == BY_STREAM ? from : to;
        if (states[to].how == BY_NIC
            ? pieces_are_from(m, line, 1, to - 1, to)
            : pieces_are_from(m, line, WORD, from, to)) {
            return true;
        }
    }
    return false;
}

static void check_line(const Model *m, unsigned line, uint64_t seed,
                       SimTally *tally)
{
    unsigned newest = m->newest[line];

    if (!pieces_are_from(m, line, LINE, 0, newest)) {
        sim_check(pieces_are_from(m, line, 1, 0, newest),
                  "line %u has lost what was durable", line);
        sim_check(is_torn(m, line, newest),
                  "line %u is in a state that it never had", line);
        tally->torn_lines++;
    } else if (!pieces_are_from(m, line, LINE, 0, m->excused[line]) &&
               !pieces_are_from(m, line, LINE, newest, newest)) {
        tally->states_between++;
    }
    sim_check(seed || pieces_are_from(m, line, 1, 0, m->excused[line]),
              "line %u has kept what nothing had persisted", line);
}

static void cut_power(Model *m, SimTally *tally)
{
    uint64_t seed = sim_one_in(2) ? 0 : sim_random();
    uint64_t unflushed = pmem_unflushed(&m->board->domain);
    const PmemReport *report = board_cut_power(m->board, seed);
    bool reported[SIZE] = { 0 };

    sim_check(!pmem_unflushed(&m->board->domain), "bytes outlived the power");
    sim_check(seed ? report->bytes <= unflushed : report->bytes == unflushed,
              "the counter and the report differ");
    for (unsigned i = 0; i < report->listed->len; i++) {
        PmemLoss loss = g_array_index(report->listed, PmemLostRange, i).loss;

        memset(reported + loss.offset - BASE, true, loss.len);
    }
    FOREACH_LINE(line, everything) {
        check_line(m, line, seed, tally);
        for (unsigned i = 0; i < LINE; i++) {
            sim_check(reported[line * LINE + i] ||
                      m->board->memory[BASE + line * LINE + i] ==
                      m->states[line][m->newest[line]].bytes[i],
                      "line %u lost a byte that is not in the report", line);
        }
    }
    sim_note(report->bytes);
    tally->lost_bytes += report->bytes;
    tally->power_cuts++;
}

void sim_power(SimTally *tally)
{
    g_autofree Model *m = g_new0(Model, 1);
    unsigned nic = sim_below(4), cpu = sim_below(4) ?: !nic;

    m->platform = sim_one_in(2) ? PMEM_STRICT : sim_below(PMEM_NUM_PLATFORMS);
    m->board = board_new(BASE + SIZE, m->platform);
    FOREACH_LINE(line, everything) {
        m->newest[line] = 1;
    }
    for (unsigned n = 1 + sim_below(MAX_STEPS); n--;) {
        step(m, nic, cpu);
    }
    cut_power(m, tally);
    board_free(m->board);
}
