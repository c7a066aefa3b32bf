/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the benchmark's guest programs share
 */

#ifndef BENCH_H
#define BENCH_H

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include <infiniband/verbs.h>

#define MUST(condition)                         \
    do {                                        \
        if (!(condition)) {                     \
            err(EXIT_FAILURE, "%s", #condition);\
        }                                       \
    } while (0)

static inline double seconds_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

/* Keeps what the program holds until the benchmark has looked at it */
static inline void hold_until_end_of_input(void)
{
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) {
        continue;
    }
}

#endif
