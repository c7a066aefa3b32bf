/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Writing a pcap file
 */

#include <err.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/time.h>

#include "capture.h"

/* A reader learns the byte order from this */
#define PCAP_MAGIC          0xa1b2c3d4
#define LINKTYPE_ETHERNET   1

typedef struct FileHeader {
    uint32_t magic;
    uint16_t major, minor;
    uint32_t reserved[2];
    uint32_t max_frame, link_type;
} FileHeader;

typedef struct FrameHeader {
    uint32_t seconds, microseconds;
    uint32_t stored_len, len;
} FrameHeader;

static void check(bool ok)
{
    if (!ok) {
        err(EXIT_FAILURE, "the capture is incomplete, as it cannot be written");
    }
}

static void put(FILE *file, const void *data, size_t len)
{
    check(fwrite(data, 1, len, file) == len);
}

FILE *capture_open(int fd, uint32_t max_frame)
{
    static char buffer[256 * 1024];
    FileHeader header = {
        .magic = PCAP_MAGIC, .major = 2, .minor = 4,
        .max_frame = max_frame, .link_type = LINKTYPE_ETHERNET,
    };
    FILE *file = fdopen(fd, "w");

    check(file);
    setbuffer(file, buffer, sizeof(buffer));
    put(file, &header, sizeof(header));
    capture_flush(file);
    return file;
}

void capture_add(FILE *file, const uint8_t *frame, uint32_t len)
{
    struct timeval now;
    FrameHeader header;

    gettimeofday(&now, NULL);
    header = (FrameHeader) { now.tv_sec, now.tv_usec, len, len };
    put(file, &header, sizeof(header));
    put(file, frame, len);
}

void capture_flush(FILE *file)
{
    check(!fflush(file));
}

void capture_close(FILE *file)
{
    check(!fclose(file));
}
