/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The simulator's share of the unit tests
 */

#include "sim/sim.h"

#define SEEDS 3000

static void test_seeds(void)
{
    SimTally tally = { 0 };

    g_test_message("seeds 1 to %d", SEEDS);
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        sim_run(seed, false, &tally);
    }
    sim_print_tally(&tally);
#define HAPPENED(name) g_assert_cmpuint(tally.name, >=, SEEDS / 10);
    SIM_TALLIES(HAPPENED)
#undef HAPPENED
}

/* Every frame, its time and every completion, whatever ran before */
static void test_replay(void)
{
    SimTally forwards[50] = { 0 };

    for (size_t seed = 0; seed < G_N_ELEMENTS(forwards); seed++) {
        sim_run(seed, false, &forwards[seed]);
    }
    for (size_t seed = G_N_ELEMENTS(forwards) - 1; seed; seed--) {
        SimTally again = { 0 };

        sim_run(seed, false, &again);
        g_assert_cmpmem(&again, sizeof(again), &forwards[seed], sizeof(again));
        g_assert_cmphex(again.digest, !=, forwards[seed - 1].digest);
    }
}

/* This seed runs out of events while a QP waits in SQD */
static void test_drained_at_the_end(void)
{
    SimTally tally = { 0 };

    sim_run(341381, false, &tally);
    g_assert_cmpuint(tally.requests, ==, 81);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/simulator/seeds", test_seeds);
    g_test_add_func("/simulator/replay", test_replay);
    g_test_add_func("/simulator/drained-at-the-end", test_drained_at_the_end);
    return g_test_run();
}
