/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: migration and snapshots
 */

#include "qemu/osdep.h"
#include "hw/pci/msix.h"
#include "migration/qemu-file-types.h"
#include "migration/vmstate.h"
#include "qemu/error-report.h"

#include "hw/rdma/rxe-flush-migrate.h"
#include "hw/rdma/rxe-flush-net.h"
#include "hw/rdma/state/state.h"

static bool rxf_stream_put(void *f, void *buf, size_t len)
{
    qemu_put_buffer(f, buf, len);
    return !qemu_file_get_error(f);
}

static bool rxf_stream_get(void *f, void *buf, size_t len)
{
    return qemu_get_buffer(f, buf, len) == len;
}

static int rxf_migrate(RxfState *s, RxfStream stream)
{
    NetClientState *nc = qemu_get_queue(s->net);
    RxfLinkState link = { nc->link_down, s->fault_link_down };

    if (!rxf_state_migrate(s->nic, &link, &stream)) {
        error_report("rxe-flush: cannot %s the device's state: %s",
                     stream.loading ? "load" : "save", stream.error);
        return -EINVAL;
    }
    nc->link_down = link.backend;
    s->fault_link_down = link.injected;
    rxf_net_update(s);
    return 0;
}

static int rxf_get(QEMUFile *f, void *opaque, size_t size,
                   const VMStateField *field)
{
    return rxf_migrate(opaque, (RxfStream) { true, rxf_stream_get, f, NULL,
                                             field->version_id });
}

static int rxf_put(QEMUFile *f, void *opaque, size_t size,
                   const VMStateField *field, JSONWriter *vmdesc)
{
    return rxf_migrate(opaque, (RxfStream) { false, rxf_stream_put, f, NULL,
                                             0 });
}

static const VMStateInfo rxf_info = {
    .name = "rxe-flush-nic",
    .get = rxf_get,
    .put = rxf_put,
};

static bool rxf_is_version_1(void *opaque, int version_id)
{
    return version_id == 1;
}

/* From version 2 on, the NIC's state begins with a version of its own */
const VMStateDescription rxf_vmstate = {
    .name = TYPE_RXE_FLUSH_PCI,
    .version_id = 2,
    .minimum_version_id = 1,
    .fields = (const VMStateField[]) {
        VMSTATE_PCI_DEVICE(parent_obj, RxfState),
        VMSTATE_MSIX(parent_obj, RxfState),
        {
            .name = "nic-v1",
            .version_id = 1,
            .field_exists = rxf_is_version_1,
            .info = &rxf_info,
            .flags = VMS_SINGLE,
        },
        {
            .name = "nic",
            .version_id = 2,
            .info = &rxf_info,
            .flags = VMS_SINGLE,
        },
        VMSTATE_END_OF_LIST()
    },
};
