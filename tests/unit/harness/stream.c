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

bool migrate_nic(void *opaque, RxfStream *stream)
{
    RxfNic *nic = opaque;
    RxfLinkState link = { .backend = !nic->transport.port.link.up };

    return rxf_state_migrate(nic, &link, stream);
}

bool migrate_tracker(void *tracker, RxfStream *stream)
{
    return pmem_tracker_migrate(tracker, stream);
}

GByteArray *stream_save(MigrateFunc *migrate, void *object)
{
    RxfStream stream = { .transfer = append, .opaque = g_byte_array_new() };

    if (!migrate(object, &stream)) {
        g_error("cannot save: %s", stream.error);
    }
    return stream.opaque;
}

const char *stream_load(MigrateFunc *migrate, void *object, const uint8_t *data,
                        size_t len)
{
    Input input = { data, len };
    RxfStream stream = { true, consume, &input, NULL, 0 };
    bool loaded = migrate(object, &stream);

    g_assert_true(loaded == !stream.error);
    return stream.error;
}

void stream_reload_tracker(PmemTracker *tracker)
{
    g_autoptr(GByteArray) state = stream_save(migrate_tracker, tracker);
    const char *error = stream_load(migrate_tracker, tracker, state->data,
                                    state->len);

    g_assert_cmpstr(error, ==, NULL);
    pmem_tracker_sync_done(tracker, true);
}
