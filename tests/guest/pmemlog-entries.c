/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * pmemlog-entries [COUNT]: append entries with libpmemlog, printing a line for
 * each; or check that there are as many as standard input has lines.
 */
#include <err.h>
#include <libpmemlog.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char entry[1024];

/* The sizes are on both sides of where PMDK turns to non-temporal stores */
static size_t make_entry(int number)
{
    size_t size = 1 + number * 37 % sizeof(entry);

    memset(entry, 1 + number % 255, size);
    return size;
}

static int count_entries(const void *data, size_t length, void *opaque)
{
    int *count = opaque;

    for (size_t at = 0, size; at < length; at += size, ++*count) {
        size = make_entry(*count);
        if (size > length - at || memcmp((char *)data + at, entry, size)) {
            errx(1, "entry %d is damaged", *count);
        }
    }
    return 0;
}

int main(int argc, char **argv)
{
    PMEMlogpool *log = pmemlog_open("/dev/dax0.0");
    int found = 0, promised = 0;

    if (!log) {
        errx(1, "%s", pmemlog_errormsg());
    }
    for (int n = 0; argc > 1 && n < atoi(argv[1]); n++) {
        if (pmemlog_append(log, entry, make_entry(n))) {
            errx(1, "%s", pmemlog_errormsg());
        }
        puts("durable");
    }
    if (argc == 1) {
        pmemlog_walk(log, 0, count_entries, &found);
        while (fgets(entry, sizeof(entry), stdin)) {
            promised++;
        }
        if (found != promised && found != promised + 1) {
            errx(1, "%d entries were promised, and %d found", promised, found);
        }
    }
    pmemlog_close(log);
    return 0;
}
