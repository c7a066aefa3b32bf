/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The simulator's command line
 */

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim.h"

#define MAX_JOBS        1024
#define PROGRESS_EVERY  50000

static gint64 first = 1, seeds = 10000, replay = -1;
static int jobs;

static const GOptionEntry options[] = {
    { "seeds", 0, 0, G_OPTION_ARG_INT64, &seeds,
      "How many seeds to run (default: 10000)", "N" },
    { "first", 0, 0, G_OPTION_ARG_INT64, &first,
      "The seed to begin with (default: 1)", "SEED" },
    { "jobs", 0, 0, G_OPTION_ARG_INT, &jobs,
      "Processes to run (default: one for each CPU)", "N" },
    { "seed", 0, 0, G_OPTION_ARG_INT64, &replay,
      "Replay one seed, and print all that happens in it", "SEED" },
    { 0 }
};

static void work(int job, SimTally *tally)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (gint64 i = job; i < seeds; i += jobs) {
        if (i && i % PROGRESS_EVERY == 0) {
            fprintf(stderr, "%" PRId64 " of %" PRId64 " seeds\n", i, seeds);
        }
        sim_run((uint64_t)first + i, false, tally);
    }
    _exit(0);
}

/* Returns at the first failure, and the other jobs end with this process */
static bool run_jobs(SimTally *total)
{
    SimTally *tallies = mmap(NULL, jobs * sizeof(*tallies),
                             PROT_READ | PROT_WRITE,
                             MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int status;

    for (int job = 0; job < jobs; job++) {
        pid_t pid = tallies == MAP_FAILED ? -1 : fork();

        if (pid < 0) {
            perror("simulate: cannot start a job");
            return false;
        }
        if (!pid) {
            work(job, &tallies[job]);
        }
    }
    while (wait(&status) > 0) {
        if (status) {
            return false;
        }
    }
    for (int job = 0; job < jobs; job++) {
#define ADD(name) total->name += tallies[job].name;
        SIM_TALLIES(ADD)
        ADD(digest)
#undef ADD
    }
    return true;
}

int main(int argc, char **argv)
{
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_autoptr(GError) error = NULL;
    SimTally tally = { 0 };

    jobs = MIN(g_get_num_processors(), MAX_JOBS);
    g_option_context_add_main_entries(context, options, NULL);
    if (!g_option_context_parse(context, &argc, &argv, &error)) {
        fprintf(stderr, "simulate: %s\n", error->message);
        return 2;
    }
    if (argc > 1 || seeds < 1 || first < 0 || replay < -1 || jobs < 1 ||
        jobs > MAX_JOBS) {
        fprintf(stderr, "simulate: it takes only options, with positive "
                "numbers and at most %d jobs; see --help\n", MAX_JOBS);
        return 2;
    }
    if (replay >= 0) {
        first = replay;
        seeds = 1;
        setlinebuf(stdout);
        sim_run(replay, true, &tally);
    } else if (!run_jobs(&tally)) {
        return 1;
    } else if (seeds >= SIM_ENOUGH_SEEDS) {
        sim_check_tally(&tally, seeds);
    }
    sim_print_tally(&tally);
    printf("seeds %" PRId64 " to %" PRIu64 " passed\n", first,
           (uint64_t)first + seeds - 1);
    return 0;
}
