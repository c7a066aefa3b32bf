/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush-trace: the record of what a VM's NICs do
 *
 * It is in memory that belongs to whoever started QEMU, so it needs no write,
 * and is whole however QEMU ends.
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qemu/timer.h"

#include "hw/lockstep/lockstep.h"
#include "hw/rdma/rxe-flush-compat.h"
#include "hw/rdma/rxe-flush-thread.h"
#include "hw/rdma/rxe-flush-trace.h"

struct RxfTrace {
    DeviceState parent_obj;
    char *file;
    TimelineLog *log;
};

/* Not the virtual clock, of which each QEMU has its own */
static int64_t rxf_trace_now(void)
{
    return lockstep_enabled() ? lockstep_now() : get_clock();
}

TimelineLog *rxf_trace_log(RxfTrace *s)
{
    return s->log;
}

static void rxf_trace_realize(DeviceState *dev, Error **errp)
{
    RxfTrace *s = RXF_TRACE(dev);
    int fd = qemu_open(s->file ?: "", O_RDWR, errp);
    void *memory;
    off_t size;

    if (fd < 0) {
        return;
    }
    size = lseek(fd, 0, SEEK_END);
    memory = size < (off_t)TIMELINE_MIN_SIZE ? MAP_FAILED :
             mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    if (memory == MAP_FAILED) {
        error_setg(errp, "file must have at least %zu bytes that can be mapped",
                   TIMELINE_MIN_SIZE);
        return;
    }
    s->log = timeline_log_new(memory, size, rxf_trace_now);
}

static void rxf_trace_set_note(Object *obj, const char *text, Error **errp)
{
    if (!RXF_TRACE(obj)->log) {
        error_setg(errp, "note needs a device that is running; use qom-set");
        return;
    }
    RXF_LOCK_GUARD();
    timeline_add_note(RXF_TRACE(obj)->log, text);
}

static const Property rxf_trace_properties[] = {
    DEFINE_PROP_STRING("file", RxfTrace, file),
};

static void rxf_trace_class_init(ObjectClass *klass, RxfClassData *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);

    dc->desc = "Records what rxe-flush NICs do, in a file that it maps";
    dc->realize = rxf_trace_realize;
    dc->hotpluggable = false;
    set_bit(DEVICE_CATEGORY_MISC, dc->categories);
    device_class_set_props(dc, rxf_trace_properties);
    object_class_property_add_str(klass, "note", NULL, rxf_trace_set_note);
    object_class_property_set_description(klass, "note",
        "Add this text to the record (QMP only)");
}

static const TypeInfo rxf_trace_types[] = {
    {
        .name = TYPE_RXF_TRACE,
        .parent = TYPE_DEVICE,
        .instance_size = sizeof(RxfTrace),
        .class_init = rxf_trace_class_init,
    },
};

DEFINE_TYPES(rxf_trace_types)
