/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * log-check < WRITER-OUTPUT: check the log on this machine after a crash.
 *
 * Every record that the writer called durable must be in the log, and every
 * record in the log must be whole, acknowledged or not.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "log.h"

static uint64_t read_acknowledged(void)
{
    uint64_t acknowledged = 0, count;
    char line[100];

    while (fgets(line, sizeof(line), stdin)) {
        if (sscanf(line, "durable %" SCNu64, &count) == 1 &&
            count > acknowledged) {
            acknowledged = count;
        }
    }
    return acknowledged;
}

int main(void)
{
    const Log *log = map_log();
    uint64_t acknowledged = read_acknowledged();

    if (log->tail > MAX_RECORDS) {
        printf("the tail, %" PRIu64 ", is outside the log\n", log->tail);
        return 1;
    }
    for (uint64_t n = 0; n < log->tail; n++) {
        Record expected = make_record(n);

        if (memcmp(&log->records[n], &expected, sizeof(expected))) {
            printf("record %" PRIu64 " of %" PRIu64 " is damaged\n", n + 1,
                   log->tail);
            return 1;
        }
    }
    if (log->tail < acknowledged) {
        printf("records %" PRIu64 " to %" PRIu64 " were acknowledged, but are "
               "lost\n", log->tail + 1, acknowledged);
        return 1;
    }
    printf("all %" PRIu64 " acknowledged records are intact\n", acknowledged);
    return 0;
}
