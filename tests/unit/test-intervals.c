/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The sets of intervals in which the witness keeps a process's regions
 */

#include <glib.h>
#include <stdbool.h>

#include "guest/witness/intervals.h"

#define FEW     200
#define MANY    65536

static void check_range(Interval *set, const Interval *all, const bool *present,
                        uintptr_t start, uintptr_t end)
{
    unsigned found[FEW] = { 0 };

    for (Interval *it = NULL; (it = intervals_next(set, it, start, end));) {
        found[it - all]++;
    }
    for (unsigned i = 0; i < FEW; i++) {
        g_assert_cmpuint(found[i], ==, present[i] && all[i].start < end &&
                                       all[i].end > start);
    }
}

static void test_each_overlap_is_found_once(void)
{
    Interval all[FEW] = { 0 }, *set = NULL;
    bool present[FEW] = { false };

    for (unsigned step = 0; step < 5000; step++) {
        unsigned i = g_test_rand_int_range(0, FEW);
        uintptr_t start = g_test_rand_int_range(0, 320);

        if (present[i]) {
            intervals_remove(&set, &all[i]);
        } else {
            all[i].start = g_test_rand_int_range(0, 300);
            all[i].end = i ? all[i].start + g_test_rand_int_range(0, 20)
                           : UINTPTR_MAX;
            intervals_add(&set, &all[i]);
        }
        present[i] = !present[i];
        check_range(set, all, present, start,
                    start + g_test_rand_int_range(1, 20));
    }
}

static unsigned depth(const Interval *tree)
{
    unsigned left = tree->left ? depth(tree->left) : 0;
    unsigned right = tree->right ? depth(tree->right) : 0;

    return 1 + MAX(left, right);
}

/* As many as a device has regions, on one page or on consecutive ones */
static void test_set_stays_shallow(void)
{
    g_autofree Interval *all = g_new(Interval, MANY);

    for (uintptr_t stride = 0; stride <= 4096; stride += 4096) {
        Interval *set = NULL;

        for (unsigned i = 0; i < MANY; i++) {
            all[i] = (Interval) { .start = i * stride,
                                  .end = i * stride + 4096 };
            intervals_add(&set, &all[i]);
        }
        g_assert_cmpuint(depth(set), <, 100);
        for (unsigned i = 0; i < MANY; i++) {
            intervals_remove(&set, &all[i]);
        }
        g_assert_null(set);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/intervals/each-overlap-is-found-once",
                    test_each_overlap_is_found_once);
    g_test_add_func("/intervals/set-stays-shallow", test_set_stays_shallow);
    return g_test_run();
}
