/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Saved state, kept in memory
 */

#include "host.h"

typedef struct Input {
    const uint8_t *data;
    size_t len;
} Input;

static bool append(void *opaque, void *buf, size_t len)
{
    g_byte_array_append(opaque, buf, len);
    return true;
}

static bool consume(void *opaque, void *buf, size_t len)
{
    Input *input = opaque;

    if (len > input->len) {
        return false;
    }
    memcpy(buf, input->data, len);
    input->data += len;
    input->len -= len;
    return true;
}

bool migrate_engine(void *dev, RoceStream *stream)
{
    return roce_migrate(dev, stream);
}

bool migrate_tracker(void *tracker, RoceStream *stream)
{
    return roce_tracker_migrate(tracker, stream);
}

GByteArray *stream_save(MigrateFunc *migrate, void *object)
{
    RoceStream stream = { .transfer = append, .opaque = g_byte_array_new() };

    if (!migrate(object, &stream)) {
        g_error("cannot save: %s", stream.error);
    }
    return stream.opaque;
}

const char *stream_load(MigrateFunc *migrate, void *object, const uint8_t *data,
                        size_t len)
{
    Input input = { data, len };
    RoceStream stream = { true, consume, &input, NULL, 0 };
    bool loaded = migrate(object, &stream);

    g_assert_true(loaded == !stream.error);
    return stream.error;
}

void stream_reload_tracker(RoceTracker *tracker)
{
    g_autoptr(GByteArray) state = stream_save(migrate_tracker, tracker);
    const char *error = stream_load(migrate_tracker, tracker, state->data,
                                    state->len);

    g_assert_cmpstr(error, ==, NULL);
    roce_tracker_sync_done(tracker, true);
}
