/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush-rewind: take a stopped VM back to a saved moment, in place
 *
 * A new QEMU, or loadvm, has to translate all of the guest's code again, which
 * takes most of a short run. This rewrites only the pages that have changed, so
 * that the other pages' translations stay. The guest does not see it.
 */

#include "qemu/osdep.h"
#include "hw/core/cpu.h"
#include "net/net.h"
#include "qapi/error.h"
#include "qapi/visitor.h"
#include "qemu/units.h"
#include "system/hostmem.h"
#include "system/runstate.h"

#include "hw/rdma/rxe-flush-compat.h"

#define TYPE_RXF_REWIND "rxe-flush-rewind"
OBJECT_DECLARE_SIMPLE_TYPE(RxfRewind, RXF_REWIND)

#define PAGE    (4 * KiB)
#define STRIDE  (64 * PAGE)     /* a word of the dirty bitmap */

struct RxfRewind {
    DeviceState parent_obj;
    HostMemoryBackend *memdev;
    char *file;                 /* what memdev holds at the start, or zeroes */
    int fd;
    GHashTable *marked;         /* pages to go back to instead, by offset */
    AddressSpace as;
};

static bool rxf_rewind_is_allowed(Object *obj, Error **errp)
{
    if (!DEVICE(obj)->realized || !runstate_check(RUN_STATE_PAUSED)) {
        error_setg(errp, "the VM must be paused");
        return false;
    }
    return true;
}

static void rxf_rewind_forget(RxfRewind *s, uint64_t size)
{
    g_free(memory_region_snapshot_and_clear_dirty(s->as.root, 0, size,
                                                  DIRTY_MEMORY_VGA));
}

static void *rxf_rewind_host(RxfRewind *s, uint64_t offset)
{
    return memory_region_get_ram_ptr(s->as.root) + offset;
}

static bool rxf_rewind_mark_page(RxfRewind *s, uint64_t offset, Error **errp)
{
    g_hash_table_insert(s->marked, GSIZE_TO_POINTER(offset),
                        g_memdup2(rxf_rewind_host(s, offset), PAGE));
    return true;
}

static bool rxf_rewind_restore_page(RxfRewind *s, uint64_t offset, Error **errp)
{
    const void *page = g_hash_table_lookup(s->marked, GSIZE_TO_POINTER(offset));
    uint8_t buffer[PAGE];

    if (!page && !s->file) {
        memset(buffer, 0, PAGE);
    } else if (!page && pread(s->fd, buffer, PAGE, offset) != PAGE) {
        error_setg(errp, "cannot read %s at %" PRIu64, s->file, offset);
        return false;
    }
    /*
     * Unlike a plain copy, this discards code translated from the page. A NUMA
     * node's memory has the address that it has among all of RAM.
     */
    address_space_write(&s->as, s->as.root->addr + offset,
                        MEMTXATTRS_UNSPECIFIED, page ?: buffer, PAGE);
    return true;
}

typedef bool RxfPageVisitor(RxfRewind *s, uint64_t offset, Error **errp);

static void rxf_rewind_changed_pages(Object *obj, Visitor *v, const char *name,
                                     void *opaque, Error **errp)
{
    RxfRewind *s = RXF_REWIND(obj);
    RxfPageVisitor *visit = opaque;
    g_autofree DirtyBitmapSnapshot *dirty = NULL;
    uint64_t size;

    if (!rxf_rewind_is_allowed(obj, errp) ||
        !visit_type_size(v, name, &size, errp)) {
        return;
    }
    if (!size || size % STRIDE || size > memory_region_size(s->as.root)) {
        error_setg(errp, "%s must be a multiple of 256 KiB within memdev",
                   name);
        return;
    }
    dirty = memory_region_snapshot_and_clear_dirty(s->as.root, 0, size,
                                                   DIRTY_MEMORY_VGA);
    for (uint64_t at = 0; at < size; at += PAGE) {
        if (memory_region_snapshot_get_dirty(s->as.root, dirty, at, PAGE) &&
            !visit(s, at, errp)) {
            return;
        }
    }
    rxf_rewind_forget(s, size);
}

static void rxf_rewind_nic(NICState *nic, void *opaque)
{
    NetClientState *nc = qemu_get_queue(nic);

    if (nc->peer) {
        qemu_purge_queued_packets(nc);
        qemu_purge_queued_packets(nc->peer);
    }
}

/* A reset of the whole machine would also copy the kernel into RAM again */
static void rxf_rewind_bus(Object *obj, const char *path, Error **errp)
{
    Object *bus = object_resolve_path_type(path, TYPE_BUS, NULL);
    CPUState *cpu;

    if (!rxf_rewind_is_allowed(obj, errp)) {
        return;
    }
    if (!bus) {
        error_setg(errp, "there is no bus '%s'", path);
        return;
    }
    qemu_foreach_nic(rxf_rewind_nic, NULL);
    bus_cold_reset(BUS(bus));
    CPU_FOREACH(cpu) {
        cpu_reset(cpu);
    }
}

static void rxf_rewind_realize(DeviceState *dev, Error **errp)
{
    RxfRewind *s = RXF_REWIND(dev);
    MemoryRegion *mr;

    if (!s->memdev) {
        error_setg(errp, "memdev is needed");
        return;
    }
    s->fd = s->file ? qemu_open(s->file, O_RDONLY, errp) : 0;
    if (s->fd < 0) {
        return;
    }
    s->marked = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    mr = host_memory_backend_get_memory(s->memdev);
    address_space_init(&s->as, mr, TYPE_RXF_REWIND);
    memory_region_set_log(mr, true, DIRTY_MEMORY_VGA);
    rxf_rewind_forget(s, memory_region_size(mr));
}

static const Property rxf_rewind_properties[] = {
    DEFINE_PROP_LINK("memdev", RxfRewind, memdev, TYPE_MEMORY_BACKEND,
                     HostMemoryBackend *),
    DEFINE_PROP_STRING("file", RxfRewind, file),
};

static void rxf_rewind_class_init(ObjectClass *klass, RxfClassData *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);

    dc->desc = "Takes memory back to the contents of a file, or to a mark";
    dc->realize = rxf_rewind_realize;
    dc->hotpluggable = false;
    set_bit(DEVICE_CATEGORY_MISC, dc->categories);
    device_class_set_props(dc, rxf_rewind_properties);
    object_class_property_add(klass, "restore", "size", NULL,
                              rxf_rewind_changed_pages, NULL,
                              rxf_rewind_restore_page);
    object_class_property_set_description(klass, "restore",
        "Take back this much at the start of memdev (QMP only)");
    object_class_property_add(klass, "mark", "size", NULL,
                              rxf_rewind_changed_pages, NULL,
                              rxf_rewind_mark_page);
    object_class_property_set_description(klass, "mark",
        "Take this much of memdev, as it is now, to go back to (QMP only)");
    object_class_property_add_str(klass, "reset", NULL, rxf_rewind_bus);
    object_class_property_set_description(klass, "reset",
        "Reset this bus and the CPUs, and drop queued frames (QMP only)");
}

static const TypeInfo rxf_rewind_types[] = {
    {
        .name = TYPE_RXF_REWIND,
        .parent = TYPE_DEVICE,
        .instance_size = sizeof(RxfRewind),
        .class_init = rxf_rewind_class_init,
    },
};

DEFINE_TYPES(rxf_rewind_types)
