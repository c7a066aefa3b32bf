/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Saved state
 *
 * The same code walks the fields in both directions, so that they cannot come
 * to differ. After a failure every further field loads as zero.
 */

#ifndef HW_RDMA_ROCE_STREAM_H
#define HW_RDMA_ROCE_STREAM_H

#include "roce.h"

typedef struct RoceStream {
    bool loading;
    /* Reads into @buf when loading, and writes it when not */
    bool (*transfer)(void *opaque, void *buf, size_t len);
    void *opaque;
    const char *error;          /* the first, or NULL */
    uint32_t version;           /* of the format */
} RoceStream;

/* Returns whether the stream is still good */
bool roce_stream_check(RoceStream *stream, bool ok, const char *error);
void roce_stream_bytes(RoceStream *stream, void *buf, size_t len);
/* Little-endian, in the 1, 4 or 8 bytes that @max needs */
uint64_t roce_stream_number(RoceStream *stream, uint64_t value, uint64_t max);

#define ROCE_STREAM(stream, field, max) \
    ((field) = roce_stream_number(stream, field, max))

/*
 * Saves the engine, or replaces its state. The configuration, the port and the
 * faults are the host's, and stay. An engine that fails to load is left reset.
 */
bool roce_migrate(RoceDevice *dev, RoceStream *stream);

#endif
