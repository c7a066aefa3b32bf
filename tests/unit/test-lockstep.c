/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * lockstep: the planning of windows, and the choice of disturbances
 */

#include <inttypes.h>

#include "hw/lockstep/disturbance.h"
#include "hw/lockstep/window.h"

#define MS      1000000
#define NODES   4

static LockstepWindow waiting_for(int64_t first, int64_t second)
{
    return (LockstepWindow) {
        .reports = { { .next = first, .stand_by = LOCKSTEP_NEVER },
                     { .next = second, .stand_by = LOCKSTEP_NEVER } },
    };
}

static void test_idle_time_is_skipped(void)
{
    LockstepWindow window = waiting_for(900 * MS, LOCKSTEP_NEVER);

    lockstep_window_plan(&window, &(LockstepStep) { 3, 800 * MS }, 0);
    g_assert_cmpuint(window.active, ==, 0);
    g_assert_cmpint(window.end, ==, 800 * MS);

    lockstep_window_plan(&window, &(LockstepStep) { 3, 2000 * MS }, 0);
    g_assert_cmpuint(window.active, ==, 1);
    g_assert_cmpint(window.end, >, 900 * MS);
}

static void test_frame_wakes_its_receiver_within_the_latency(void)
{
    LockstepWindow window = waiting_for(0, LOCKSTEP_NEVER);
    LockstepStep step = { 3, 1000 * MS };

    lockstep_window_plan(&window, &step, 0);
    lockstep_window_shorten(&window, 0, MS);
    window.reports[0] = (LockstepReport) { MS, LOCKSTEP_NEVER, .staged = true };
    lockstep_window_plan(&window, &step, 2);
    g_assert_cmpuint(window.active, ==, 3);
    g_assert_cmpint(window.reports[1].next, ==, MS);
    g_assert_cmpint(window.end, ==, MS + LOCKSTEP_LATENCY_NS);

    /* The other may be past that time already */
    lockstep_window_shorten(&window, 0, MS + 1);
    g_assert_cmpint(window.end, ==, MS + LOCKSTEP_LATENCY_NS);
}

static void test_stopped_node_is_not_woken(void)
{
    LockstepWindow window = waiting_for(0, 0);

    window.reports[1].stopped = true;
    lockstep_window_plan(&window, &(LockstepStep) { 3, MS }, 2);
    g_assert_cmpuint(window.active, ==, 1);
}

static void test_no_node_is_passed_over(void)
{
    LockstepStep step = { (1 << NODES) - 1, 0 };
    LockstepWindow window = { 0 };

    for (unsigned i = 0; i < 100000; i++) {
        int64_t before = window.end;

        if (!window.active) {
            step.until = before + g_test_rand_int_range(1, 10 * MS);
        }
        for (unsigned node = 0; node < NODES; node++) {
            if (!window.active || window.active >> node & 1) {
                window.reports[node] = (LockstepReport) {
                    .next = before + (g_test_rand_int_range(0, MS) >>
                                      g_test_rand_int_range(0, 20)),
                    .stand_by = LOCKSTEP_NEVER,
                    .instructions = g_test_rand_int_range(0, MS),
                    .staged = g_test_rand_bit(),
                };
            }
        }
        lockstep_window_plan(&window, &step, g_test_rand_int_range(0, 3));
        g_assert_cmpint(window.end, >=, before + !!window.active);
        g_assert_cmpint(window.end, <=, step.until);
        for (unsigned node = 0; node < NODES; node++) {
            g_assert_cmpint(window.active >> node & 1, ==,
                            window.reports[node].next < window.end);
        }
    }
}

/* Lists those that are chosen among so many occasions of two kinds */
static char *chosen(uint64_t seed, const char *which, unsigned occasions)
{
    static const char *const names[] = { "after-post_send", "delay" };
    Disturber *disturber = disturber_new(seed, 1, which);
    GString *list = g_string_new("");
    Disturbance choice;

    for (unsigned i = 0; i < occasions; i++) {
        if (disturber_choose(disturber, i % 2 ? DISTURB_LINK : DISTURB_THREAD,
                             names[i % 2], &choice)) {
            g_string_append_printf(list, "%s=%" PRIu64 ",%" PRId64 " ",
                                   names[i % 2], choice.number, choice.ns);
        }
    }
    disturber_free(disturber);
    return g_string_free(list, false);
}

static void test_each_disturbance_stands_alone(void)
{
    unsigned total = 0;

    for (unsigned i = 0; i < 50; i++) {
        uint64_t seed = g_test_rand_int();
        g_autofree char *all = chosen(seed, "all", 200);
        g_auto(GStrv) each = g_strsplit(all, " ", -1);

        for (char **one = each; *one && **one; one++, total++) {
            g_autofree char *alone = chosen(seed, *one, 200);

            g_assert_cmpstr(g_strchomp(alone), ==, *one);
        }
    }
    g_assert_cmpuint(total, >, 50);
}

static void test_long_run_gets_few_disturbances(void)
{
    for (unsigned i = 0; i < 16; i++) {
        g_autofree char *all = chosen(g_test_rand_int(), "all", 100000);
        g_auto(GStrv) each = g_strsplit(all, " ", -1);

        g_assert_cmpuint(g_strv_length(each), <, 400);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/lockstep/idle-time-is-skipped",
                    test_idle_time_is_skipped);
    g_test_add_func("/lockstep/frame-wakes-its-receiver-within-the-latency",
                    test_frame_wakes_its_receiver_within_the_latency);
    g_test_add_func("/lockstep/stopped-node-is-not-woken",
                    test_stopped_node_is_not_woken);
    g_test_add_func("/lockstep/no-node-is-passed-over",
                    test_no_node_is_passed_over);
    g_test_add_func("/lockstep/each-disturbance-stands-alone",
                    test_each_disturbance_stands_alone);
    g_test_add_func("/lockstep/long-run-gets-few-disturbances",
                    test_long_run_gets_few_disturbances);
    return g_test_run();
}
