/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A log in another machine's persistent memory: what its three programs share.
 */
#ifndef LOG_H
#define LOG_H

#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>

#define LOG_DEVICE      "/dev/dax0.0"
#define LOG_PORT        "7471"
#define LOG_SIZE        (2 << 20)   /* device DAX maps multiples of 2 MiB */
#define RECORD_WORDS    32
#define MAX_RECORDS     (LOG_SIZE / sizeof(Record) - 1)

typedef struct Record {
    uint64_t words[RECORD_WORDS];
} Record;

/* All zeros is an empty log. */
typedef struct Log {
    uint64_t tail;                  /* this many records are valid */
    _Alignas(64) Record records[MAX_RECORDS];
} Log;

/* The target tells this to a writer that connects. */
typedef struct Welcome {
    uint64_t address;
    uint64_t tail;
    uint32_t rkey;
} Welcome;

/* Stands for real data. No word is zero, so that any loss shows. */
static inline Record make_record(uint64_t number)
{
    Record record;

    for (int i = 0; i < RECORD_WORDS; i++) {
        record.words[i] = number * RECORD_WORDS + i + 1;
    }
    return record;
}

static inline Log *map_log(void)
{
    int fd = open(LOG_DEVICE, O_RDWR);
    Log *log = fd < 0 ? MAP_FAILED : mmap(NULL, LOG_SIZE,
                                          PROT_READ | PROT_WRITE,
                                          MAP_SHARED, fd, 0);

    if (log == MAP_FAILED) {
        err(1, "cannot map " LOG_DEVICE);
    }
    return log;
}

#endif
