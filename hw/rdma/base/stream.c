/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The fields of saved state
 */

#include <endian.h>
#include <string.h>

#include "hw/rdma/base/stream.h"

bool rxf_stream_check(RxfStream *stream, bool ok, const char *error)
{
    if (!ok && !stream->error) {
        stream->error = error;
    }
    return !stream->error;
}

void rxf_stream_bytes(RxfStream *stream, void *buf, size_t len)
{
    if (len && !stream->error) {
        rxf_stream_check(stream, stream->transfer(stream->opaque, buf, len),
                         "the stream ends early");
    }
    if (len && stream->error && stream->loading) {
        memset(buf, 0, len);
    }
}

uint64_t rxf_stream_number(RxfStream *stream, size_t size, uint64_t value,
                           uint64_t max)
{
    uint64_t bytes = stream->loading ? 0 : htole64(value);

    rxf_stream_bytes(stream, &bytes, size);
    if (!stream->loading) {
        return value;
    }
    value = le64toh(bytes);
    return rxf_stream_check(stream, value <= max, "a number is out of range")
           ? value : 0;
}
