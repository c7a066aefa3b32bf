/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: migration and snapshots
 */

#include "qemu/osdep.h"
#include "hw/pci/msix.h"
#include "migration/qemu-file-types.h"
#include "migration/vmstate.h"
#include "qemu/error-report.h"

#include "rxe-flush.h"
#include "rxe-flush-pmem.h"

static bool rxf_stream_put(void *f, void *buf, size_t len)
{
    qemu_put_buffer(f, buf, len);
    return !qemu_file_get_error(f);
}

static bool rxf_stream_get(void *f, void *buf, size_t len)
{
    return qemu_get_buffer(f, buf, len) == len;
}

/* NVDIMMs can be found in any order, so they go by their backend's name */
static RxfBackend *rxf_migrate_backend_name(RxfBackend *saved,
                                            RoceStream *stream)
{
    char name[UINT8_MAX + 1] = "";

    if (saved) {
        g_strlcpy(name, memory_region_name(saved->mr), sizeof(name));
    }
    roce_stream_bytes(stream, name,
                      roce_stream_number(stream, strlen(name), UINT8_MAX));
    RXF_FOREACH_BACKEND(backend) {
        if (!strcmp(name, memory_region_name(backend->mr))) {
            return backend;
        }
    }
    return NULL;
}

/* Each NIC carries all of it, since any of the others may be unplugged */
static void rxf_migrate_unflushed(RoceStream *stream)
{
    const char *differ = "the NVDIMMs differ";
    uint32_t count = 0;

    RXF_FOREACH_BACKEND(backend) {
        count++;
    }
    roce_stream_check(stream, roce_stream_number(stream, count, UINT32_MAX) ==
                              count, differ);
    RXF_FOREACH_BACKEND(backend) {
        RxfBackend *named = rxf_migrate_backend_name(stream->loading
                                                     ? NULL : backend, stream);

        if (roce_stream_check(stream, named, differ)) {
            roce_tracker_migrate(named->tracker, stream);
        }
    }
}

static int rxf_migrate_engine(RxfState *s, RoceStream *stream)
{
    NetClientState *nc = qemu_get_queue(s->nic);

    ROCE_STREAM(stream, nc->link_down, true);
    ROCE_STREAM(stream, s->fault_link_down, true);
    if (roce_stream_check(stream, s->mtu >= RXF_MIN_MTU &&
                          s->mtu <= RXF_MAX_MTU, "the MTU is invalid")) {
        rxf_net_update_port(s);
    }
    roce_migrate(s->roce, stream);
    rxf_migrate_unflushed(stream);
    if (stream->error) {
        error_report("rxe-flush: cannot %s the device's state: %s",
                     stream->loading ? "load" : "save", stream->error);
        return -EINVAL;
    }
    return 0;
}

static int rxf_engine_get(QEMUFile *f, void *opaque, size_t size,
                          const VMStateField *field)
{
    RoceStream stream = { true, rxf_stream_get, f, NULL, 0 };

    return rxf_migrate_engine(opaque, &stream);
}

static int rxf_engine_put(QEMUFile *f, void *opaque, size_t size,
                          const VMStateField *field, JSONWriter *vmdesc)
{
    RoceStream stream = { false, rxf_stream_put, f, NULL, 0 };

    return rxf_migrate_engine(opaque, &stream);
}

static const VMStateInfo rxf_engine_info = {
    .name = "rxe-flush-engine",
    .get = rxf_engine_get,
    .put = rxf_engine_put,
};

static int rxf_post_load(void *opaque, int version_id)
{
    RxfState *s = opaque;

    s->tx_waiting = true;
    /* What was durable there must be so here, and migration skips NVDIMMs */
    if (!rxf_pmem_sync_all()) {
        return -EIO;
    }
    RXF_FOREACH_BACKEND(backend) {
        roce_tracker_sync_done(backend->tracker, true);
    }
    return 0;
}

static const VMStateDescription rxf_ring_vmstate = {
    .name = "rxe-flush-ring",
    .version_id = 1,
    .minimum_version_id = 1,
    .fields = (const VMStateField[]) {
        VMSTATE_UINT64(base, RxfRingRegs),
        VMSTATE_UINT32(log_slots, RxfRingRegs),
        VMSTATE_END_OF_LIST()
    },
};

const VMStateDescription rxf_vmstate = {
    .name = TYPE_RXE_FLUSH_PCI,
    .version_id = 1,
    .minimum_version_id = 1,
    .post_load = rxf_post_load,
    .fields = (const VMStateField[]) {
        VMSTATE_PCI_DEVICE(parent_obj, RxfState),
        VMSTATE_MSIX(parent_obj, RxfState),
        VMSTATE_UINT8_ARRAY(mac.a, RxfState, ROCE_MAC_LEN),
        VMSTATE_UINT32(mtu, RxfState),
        VMSTATE_UINT32(rx_mode, RxfState),
        VMSTATE_STRUCT_ARRAY(rings, RxfState, RXF_NUM_PORT_RINGS, 1,
                             rxf_ring_vmstate, RxfRingRegs),
        VMSTATE_BOOL(net_armed, RxfState),
        VMSTATE_UINT32(irqs, RxfState),
        {
            .name = "engine",
            .info = &rxf_engine_info,
            .flags = VMS_SINGLE,
        },
        VMSTATE_END_OF_LIST()
    },
};
