/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: migration and snapshots
 */

#include "qemu/osdep.h"
#include "hw/pci/msix.h"
#include "migration/qemu-file-types.h"
#include "migration/register.h"
#include "migration/vmstate.h"
#include "qemu/error-report.h"

#include "hw/rdma/rxe-flush-compat.h"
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

static int rxf_stream_failed(const RxfStream *stream)
{
    error_report("rxe-flush: cannot %s the device's state: %s",
                 stream->loading ? "load" : "save", stream->error);
    return -EINVAL;
}

static int rxf_migrate(RxfState *s, RxfStream stream)
{
    NetClientState *nc = qemu_get_queue(s->net);
    RxfCarrier carrier = { nc->link_down, s->fault_link_down };

    if (!rxf_state_migrate(s->nic, &carrier, &stream)) {
        return rxf_stream_failed(&stream);
    }
    nc->link_down = carrier.backend;
    s->fault_link_down = carrier.injected;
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

/* In this section's version 2, the NIC's state begins with one of its own */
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

/* With its last NIC unplugged, a VM's destination has no domain to load into */
static bool rxf_domain_is_active(void *domain)
{
    return pmem_has_nics(domain);
}

static int rxf_domain_save(QEMUFile *f, PmemDomain *domain, bool last)
{
    RxfStream stream = { false, rxf_stream_put, f, NULL, 0 };

    return rxf_state_pmem_save(domain, &stream, last)
           ? 0 : rxf_stream_failed(&stream);
}

static int rxf_domain_setup(QEMUFile *f, void *domain, Error **errp)
{
    int ret;

    rxf_state_pmem_set_saving(domain, true);
    ret = rxf_domain_save(f, domain, false);
    if (ret) {
        error_setg(errp, "cannot save unflushed writes");
    }
    return ret;
}

static int rxf_domain_iterate(QEMUFile *f, void *domain)
{
    return rxf_domain_save(f, domain, false) ?: !rxf_state_pmem_pending(domain);
}

static int rxf_domain_complete(QEMUFile *f, void *domain)
{
    return rxf_domain_save(f, domain, true);
}

static void rxf_domain_cleanup(void *domain)
{
    rxf_state_pmem_set_saving(domain, false);
}

static int rxf_domain_load_setup(QEMUFile *f, void *domain, Error **errp)
{
    pmem_cpus_write_back_all(domain);
    return 0;
}

static int rxf_domain_load(QEMUFile *f, void *domain, int version_id)
{
    RxfStream stream = { true, rxf_stream_get, f, NULL, version_id };

    return rxf_state_pmem_load(domain, &stream) ? 0
                                                : rxf_stream_failed(&stream);
}

RXF_DEFINE_PENDING(rxf_domain_pending, rxf_state_pmem_pending)

void rxf_migrate_domain(const char *name, PmemDomain *domain)
{
    static const SaveVMHandlers handlers = {
        .is_active = rxf_domain_is_active,
        .save_setup = rxf_domain_setup,
        .save_live_iterate = rxf_domain_iterate,
        RXF_LIVE_HANDLERS(rxf_domain_pending, rxf_domain_complete),
        .save_cleanup = rxf_domain_cleanup,
        .load_setup = rxf_domain_load_setup,
        .load_state = rxf_domain_load,
    };

    register_savevm_live(name, 0, RXF_STATE_PMEM_VERSION, &handlers, domain);
}
