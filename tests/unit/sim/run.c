/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * One seed: its random numbers, its history, and how it fails
 */

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "hw/rdma/base/random.h"
#include "sim.h"

static struct {
    uint64_t seed;
    uint64_t draws;
    uint64_t history;
    bool verbose;
    char epitaph[100];
} run;

uint64_t sim_seed(void)
{
    return run.seed;
}

uint64_t sim_random(void)
{
    return rxf_random(run.seed, run.draws++);
}

void sim_fill(uint8_t *bytes, size_t len)
{
    uint64_t start = sim_random();
    size_t i;

    for (i = 0; i + sizeof(start) <= len; i += sizeof(start)) {
        uint64_t word = htole64(rxf_mix(start + i));

        memcpy(bytes + i, &word, sizeof(word));
    }
    for (; i < len; i++) {
        bytes[i] = rxf_mix(start + i);
    }
}

void sim_note(uint64_t value)
{
    run.history = rxf_mix(run.history + 1) ^ value;
}

void sim_trace(const char *fmt, ...)
{
    va_list ap;

    if (run.verbose) {
        va_start(ap, fmt);
        vprintf(fmt, ap);
        va_end(ap);
        putchar('\n');
    }
}

void sim_fail(const char *fmt, ...)
{
    va_list ap;

    fflush(stdout);
    va_start(ap, fmt);
    vfprintf(stderr, fmt, ap);
    va_end(ap);
    fputc('\n', stderr);
    abort();
}

/* Also for an assertion in the engine, a crash, or a sanitizer's report */
static void name_the_seed(int signo)
{
    if (write(STDERR_FILENO, run.epitaph, strlen(run.epitaph)) < 0) {
        _exit(2);
    }
    _exit(1);
}

static void handle_deaths(void (*handler)(int))
{
    struct sigaction action = { .sa_handler = handler };

    sigaction(SIGABRT, &action, NULL);
    sigaction(SIGTRAP, &action, NULL);
    sigaction(SIGSEGV, &action, NULL);
}

void sim_run(uint64_t seed, bool verbose, SimTally *tally)
{
    run.seed = seed;
    run.draws = run.history = 0;
    run.verbose = verbose;
    snprintf(run.epitaph, sizeof(run.epitaph), "seed %" PRIu64 " failed; "
             "replay it with --seed %" PRIu64 "\n", seed, seed);
    handle_deaths(name_the_seed);
    sim_network(verbose, tally);
    sim_power(tally);
    handle_deaths(SIG_DFL);
    tally->digest += run.history;
}

void sim_check_tally(const SimTally *tally, uint64_t seeds)
{
    g_strlcpy(run.epitaph, "the tally failed; no one seed is to blame\n",
              sizeof(run.epitaph));
    handle_deaths(name_the_seed);
#define HAPPENED(name) \
    sim_check(tally->name >= seeds / 10, "there are too few " #name);
    SIM_TALLIES(HAPPENED)
#undef HAPPENED
    handle_deaths(SIG_DFL);
}

void sim_print_tally(const SimTally *tally)
{
#define PRINT(name) printf("# %-16s %" PRIu64 "\n", #name, tally->name);
    SIM_TALLIES(PRINT)
#undef PRINT
    printf("# %-16s %016" PRIx64 "\n", "digest", tally->digest);
}
