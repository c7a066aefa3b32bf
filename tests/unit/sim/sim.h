/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The deterministic simulator; see docs/simulator.md
 */

#ifndef TESTS_UNIT_SIM_SIM_H
#define TESTS_UNIT_SIM_SIM_H

#include <inttypes.h>

#include "tests/unit/harness/host.h"

/* What happened, to show that a run which passed was not idle */
#define SIM_TALLIES(X) \
    X(requests) X(frames) X(faults) X(retransmissions) X(timeouts) \
    X(duplicates) X(rnr_naks) X(icrc_errors) X(psn_wraps) X(flushes) \
    X(failed_requests) X(pauses) X(full_wires) X(migrations) X(drains) \
    X(resizes) X(power_cuts) X(lost_bytes) X(states_between) X(torn_lines) \
    X(overtaken_flushes) X(overtaken_reads) X(late_completions) \
    X(missing_fences) X(page_faults) X(invalidated_pages) \
    X(xrc_requests) X(moderated_events) X(reregistrations) X(traced_links)

#define SIM_ENOUGH_SEEDS 3000

#define SIM_TALLY_FIELD(name) uint64_t name;

typedef struct SimTally {
    SIM_TALLIES(SIM_TALLY_FIELD)
    uint64_t digest;            /* the sum of a hash of each seed's history */
} SimTally;

/* run.c */
/* Adds to @tally. On a failure it names the seed, and aborts. */
void sim_run(uint64_t seed, bool verbose, SimTally *tally);
/* Fails if something that must be possible has been rare */
void sim_check_tally(const SimTally *tally, uint64_t seeds);
void sim_print_tally(const SimTally *tally);

/* For the simulator's own parts. It runs one seed at a time. */
uint64_t sim_seed(void);
uint64_t sim_random(void);
void sim_fill(uint8_t *bytes, size_t len);
/* Adds to the seed's history */
void sim_note(uint64_t value);
void sim_trace(const char *fmt, ...) G_GNUC_PRINTF(1, 2);
void sim_fail(const char *fmt, ...) G_GNUC_PRINTF(1, 2) G_GNUC_NORETURN;

#define sim_check(ok, ...) ((ok) ? (void)0 : sim_fail(__VA_ARGS__))

static inline uint32_t sim_below(uint32_t limit)
{
    return (sim_random() >> 32) * limit >> 32;
}

static inline bool sim_one_in(uint32_t n)
{
    return !sim_below(n);
}

/* network.c */
void sim_network(bool verbose, SimTally *tally);

/* power.c */
void sim_power(SimTally *tally);

#endif
