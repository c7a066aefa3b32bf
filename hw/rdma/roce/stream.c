/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The fields of saved state
 */

#include <endian.h>
#include <string.h>

#include "stream.h"

bool roce_stream_check(RoceStream *stream, bool ok, const char *error)
{
    if (!ok && !stream->error) {
        stream->error = error;
    }
    return !stream->error;
}

void roce_stream_bytes(RoceStream *stream, void *buf, size_t len)
{
    if (len && !stream->error) {
        roce_stream_check(stream, stream->transfer(stream->opaque, buf, len),
                          "the stream ends early");
    }
    if (len && stream->error && stream->loading) {
        memset(buf, 0, len);
    }
}

uint64_t roce_stream_number(RoceStream *stream, uint64_t value, uint64_t max)
{
    uint64_t bytes = stream->loading ? 0 : htole64(value);

    roce_stream_bytes(stream, &bytes,
                      max <= UINT8_MAX ? 1 : max <= UINT32_MAX ? 4 : 8);
    if (!stream->loading) {
        return value;
    }
    value = le64toh(bytes);
    return roce_stream_check(stream, value <= max, "a number is out of range")
           ? value : 0;
}
