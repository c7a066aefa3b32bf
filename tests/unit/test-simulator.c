/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The simulator's share of the unit tests
 */

#include "sim/sim.h"

#define SEEDS SIM_ENOUGH_SEEDS

static void test_seeds(void)
{
    SimTally tally = { 0 };

    g_test_message("seeds 1 to %d", SEEDS);
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        sim_run(seed, false, &tally);
    }
    sim_print_tally(&tally);
    sim_check_tally(&tally, SEEDS);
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

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/simulator/seeds", test_seeds);
    g_test_add_func("/simulator/replay", test_replay);
    return g_test_run();
}
