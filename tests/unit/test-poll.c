/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * When CPUs poll a link, and when the NICs' thread does
 */

#include "hw/rdma/link/idle.h"

typedef struct Cpu {
    LinkPoll poll;
    int64_t now;
} Cpu;

/* Returns how long it had to wait */
static int64_t begin(Cpu *cpu)
{
    int64_t from = cpu->now;

    while (!link_poll_begin(&cpu->poll, cpu->now)) {
        cpu->now += 10 * RXF_US;
    }
    return cpu->now - from;
}

/* Until a verdict, or for a second */
static LinkPollVerdict serve(Cpu *cpu, int gap_us, int work_us, bool halted)
{
    LinkPollVerdict verdict = LINK_POLL_GO_ON;

    for (int64_t end = cpu->now + 1000 * RXF_MS; !verdict && cpu->now < end;) {
        int64_t start = cpu->now + gap_us * RXF_US;

        cpu->now = start + work_us * RXF_US;
        verdict = link_poll_served(&cpu->poll, start, cpu->now, halted);
        if (!verdict && cpu->now >= cpu->poll.next_tick) {
            verdict = link_poll_tick(&cpu->poll, cpu->now, false);
        }
    }
    return verdict;
}

static LinkPollVerdict tick(Cpu *cpu, bool kicked)
{
    cpu->now = cpu->poll.next_tick;
    return link_poll_tick(&cpu->poll, cpu->now, kicked);
}

static void test_traffic(void)
{
    static const struct {
        int gap_us, work_us;
        bool halted;
        LinkPollVerdict verdict;
    } loads[] = {
        { 10, 10, false, LINK_POLL_GO_ON },
        { 10, 30, false, LINK_POLL_GO_ON },
        { 10, 40, false, LINK_POLL_OVERLOADED },
        { 10, 40, true, LINK_POLL_GO_ON },
        { 0, 40, true, LINK_POLL_GO_ON },
        { 1000, 10, false, LINK_POLL_GO_ON },
        { 1000, 40, false, LINK_POLL_PREEMPTED },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(loads); i++) {
        Cpu cpu = { 0 };

        begin(&cpu);
        g_assert_cmpint(serve(&cpu, loads[i].gap_us, loads[i].work_us,
                              loads[i].halted), ==, loads[i].verdict);
        g_assert_cmpint(begin(&cpu), ==, loads[i].verdict ? 250 * RXF_US : 0);
    }
}

static void test_main_loop_that_is_locked_out(void)
{
    Cpu cpu = { 0 };

    for (int i = 0; i < 3; i++) {
        g_assert_cmpint(begin(&cpu), ==, i ? 250 * RXF_US : 0);
        cpu.now += 5 * RXF_MS;
        g_assert_cmpint(link_poll_served(&cpu.poll, cpu.now - RXF_US, cpu.now,
                                         true), ==, LINK_POLL_OVERLOADED);
    }
}

static void test_idle_link_has_no_backoff(void)
{
    Cpu cpu = { 0 };

    begin(&cpu);
    g_assert_cmpint(tick(&cpu, false), ==, LINK_POLL_GO_ON);
    g_assert_cmpint(tick(&cpu, false), ==, LINK_POLL_IDLE);
    g_assert_cmpint(begin(&cpu), ==, 0);
}

static int64_t starve(Cpu *cpu)
{
    g_assert_cmpint(tick(cpu, true), ==, LINK_POLL_GO_ON);
    g_assert_cmpint(tick(cpu, true), ==, LINK_POLL_NOT_RUN);
    return begin(cpu);
}

static void test_backoff_doubles_until_polling_pays(void)
{
    Cpu cpu = { 0 };

    begin(&cpu);
    for (int i = 0; i < 12; i++) {
        g_assert_cmpint(starve(&cpu), ==, MIN(250 * RXF_US << i, 128 * RXF_MS));
    }
    g_assert_cmpint(serve(&cpu, 10, 10, false), ==, LINK_POLL_GO_ON);
    begin(&cpu);
    g_assert_cmpint(starve(&cpu), ==, 250 * RXF_US);
}

static void test_spin(void)
{
    Cpu cpu = { 0 };

    begin(&cpu);
    g_assert_true(link_poll_may_spin(&cpu.poll, 100 * RXF_US));
    g_assert_false(link_poll_may_spin(&cpu.poll, 101 * RXF_US));
    link_poll_expect(&cpu.poll, 50 * RXF_US);
    g_assert_true(link_poll_may_spin(&cpu.poll, 101 * RXF_US));
    for (int i = 0; i < 8; i++) {
        g_assert_cmpint(link_poll_end_spin(&cpu.poll, cpu.now), ==,
                        LINK_POLL_IN_VAIN);
        g_assert_cmpint(begin(&cpu), ==, MIN(250 * RXF_US << i, 8 * RXF_MS));
    }
    serve(&cpu, 10, 10, true);
    g_assert_cmpint(link_poll_end_spin(&cpu.poll, cpu.now), ==, LINK_POLL_IDLE);
}

/*
 * A guest shares the thread's core for a second. It takes @ring_us for a
 * request with a doorbell, and @post_us for one without, or 0 if it waits for
 * each. Returns the share of the requests that had a doorbell.
 */
static double share_rung(int ring_us, int post_us)
{
    int64_t now = 0, rung = 0, all = 0, wait = LINK_IDLE_SLEEP;
    LinkIdle idle = { 0 };

    while (now < 1000 * RXF_MS) {
        uint32_t requests = wait > 0 && post_us ? wait / RXF_US / post_us : 1;

        now += wait > 0 ? wait : ring_us * RXF_US;
        rung += wait < 0;
        all += requests;
        g_assert_cmpint(link_idle_after(&idle, now, true, requests), ==,
                        LINK_IDLE_SPIN);
        wait = link_idle_after(&idle, now, false, 0);
        g_assert_cmpint(wait, !=, LINK_IDLE_SPIN);
        g_assert_cmpint(wait, <=, LINK_IDLE_MAX_NAP);
    }
    return (double)rung / all;
}

static void test_thread_naps_only_for_a_stream(void)
{
    g_assert_cmpfloat(share_rung(10, 1), <, 0.001);
    g_assert_cmpfloat(share_rung(10, 0), >, 0.99);
    g_assert_cmpfloat(share_rung(10, 9), >, 0.98);
}

static void test_thread_spins_while_it_finds_work(void)
{
    LinkIdle idle = { .may_spin = true };
    int64_t now = 0;

    for (int i = 0; i < 1000; i++, now += 10 * RXF_US) {
        g_assert_cmpint(link_idle_after(&idle, now, i % 5 == 0, 0), ==,
                        LINK_IDLE_SPIN);
    }
    g_assert_cmpint(link_idle_after(&idle, now + 100 * RXF_US, false, 0), ==,
                    LINK_IDLE_SLEEP);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/poll/traffic", test_traffic);
    g_test_add_func("/poll/idle-link-has-no-backoff",
                    test_idle_link_has_no_backoff);
    g_test_add_func("/poll/backoff-doubles-until-polling-pays",
                    test_backoff_doubles_until_polling_pays);
    g_test_add_func("/poll/main-loop-that-is-locked-out",
                    test_main_loop_that_is_locked_out);
    g_test_add_func("/poll/thread-naps-only-for-a-stream",
                    test_thread_naps_only_for_a_stream);
    g_test_add_func("/poll/thread-spins-while-it-finds-work",
                    test_thread_spins_while_it_finds_work);
    g_test_add_func("/poll/spin", test_spin);
    return g_test_run();
}
