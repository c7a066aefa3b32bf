/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Saved state, kept in memory
 */

#include "host.h"
#include "hw/rdma/pmem/cpu.h"
#include "hw/rdma/state/pmem.h"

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

bool migrate_domain(void *domain, RxfStream *stream)
{
    if (stream->loading) {
        pmem_cpus_write_back_all(domain);
        return rxf_state_pmem_load(domain, stream);
    }
    rxf_state_pmem_set_saving(domain, true);
    rxf_state_pmem_save(domain, stream, true);
    rxf_state_pmem_set_saving(domain, false);
    return !stream->error;
}

bool migrate_nic(void *opaque, RxfStream *stream)
{
    RxfNic *nic = opaque;
    RxfCarrier link = { .backend = !nic->transport.port.attr.up };

    migrate_domain(nic->pmem.domain, stream);
    return rxf_state_migrate(nic, &link, stream);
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
