/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * cpu-log SOURCE BUG COUNT: append to the example's log with this CPU
 *
 * A record is "stored", "copied" or "streamed" from here, or else a writer has
 * "placed" it in the log or "staged" it further on. BUG names the step that is
 * wrong.
 */
#include <emmintrin.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "log.h"

#define LINE 64

static const char *source, *bug;
/* So that the compiler cannot do it in place */
static void *(*volatile copy)(void *, const void *, size_t) = memcpy;

static bool is(const char *argument, const char *word)
{
    return !strcmp(argument, word);
}

static void write_back(void *start, size_t length)
{
    for (char *line = start; line < (char *)start + length; line += LINE) {
        asm volatile("clwb (%0)" : : "r"(line) : "memory");
    }
}

static void wait_for_record(Log *log, uint64_t n)
{
    const uint64_t *arrived = (void *)((char *)log + LOG_SIZE - 8);

    while (__atomic_load_n(arrived, __ATOMIC_ACQUIRE) <= n) {
        continue;
    }
}

static void put_record(Log *log, uint64_t n)
{
    Record *record = &log->records[n], made = make_record(n);

    if (is(source, "streamed")) {
        for (int i = 0; i < RECORD_WORDS; i++) {
            _mm_stream_si64((long long *)&record->words[i], made.words[i]);
        }
        return;
    }
    if (is(source, "stored")) {
        *record = made;
    } else if (is(source, "copied")) {
        copy(record, &made, sizeof(made));
    } else {
        wait_for_record(log, n);
    }
    if (is(source, "staged")) {
        *record = log->records[MAX_RECORDS / 2 + n];
    }
    if (!is(bug, "record")) {
        write_back(record, sizeof(*record) - LINE * is(bug, "last-line"));
    }
}

static void append(Log *log)
{
    uint64_t tail = log->tail + 1;

    put_record(log, tail - 1);
    if (!is(bug, "fence")) {
        _mm_sfence();
    }
    if (is(bug, "promise")) {
        printf("durable %lu\n", tail);
    }
    __atomic_store_n(&log->tail, tail, __ATOMIC_RELEASE);
    if (!is(bug, "tail")) {
        write_back(&log->tail, sizeof(tail));
    }
    _mm_sfence();
    printf("durable %lu\n", tail);
}

int main(int argc, char **argv)
{
    Log *log = map_log();

    if (argc != 4) {
        errx(2, "usage: cpu-log SOURCE BUG COUNT");
    }
    source = argv[1];
    bug = argv[2];
    for (int left = atoi(argv[3]); left > 0; left--) {
        append(log);
    }
    return 0;
}
