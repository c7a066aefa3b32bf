/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The fields of saved state
 *
 * The same code walks the fields in both directions, so that they cannot come
 * to differ. After a failure every further field loads as zero.
 */

#ifndef HW_RDMA_BASE_STREAM_H
#define HW_RDMA_BASE_STREAM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct RxfStream {
    bool loading;
    /* Reads into @buf when loading, and writes it when not */
    bool (*transfer)(void *opaque, void *buf, size_t len);
    void *opaque;
    const char *error;          /* the first, or NULL */
    uint32_t version;           /* of the format */
} RxfStream;

/* Returns whether the stream is still good */
bool rxf_stream_check(RxfStream *stream, bool ok, const char *error);
void rxf_stream_bytes(RxfStream *stream, void *buf, size_t len);
/* Little-endian. Its size is the format's, whatever @max comes to be. */
uint64_t rxf_stream_number(RxfStream *stream, size_t size, uint64_t value,
                           uint64_t max);

#define RXF_STREAM(stream, size, field, max) \
    ((field) = rxf_stream_number(stream, size, field, max))
#define RXF_STREAM_BOOL(stream, field) RXF_STREAM(stream, 1, field, true)
#define RXF_STREAM_U24(stream, field) RXF_STREAM(stream, 4, field, 0xffffff)
#define RXF_STREAM_U32(stream, field) RXF_STREAM(stream, 4, field, UINT32_MAX)
#define RXF_STREAM_U64(stream, field) RXF_STREAM(stream, 8, field, UINT64_MAX)

#endif
