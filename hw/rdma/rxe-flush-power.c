/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: power failure
 *
 * Power belongs to the VM, so the properties of any one NIC act on them all.
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qapi/visitor.h"
#include "qemu/main-loop.h"
#include "qobject/qdict.h"
#include "qobject/qlist.h"
#include "qobject/qnull.h"
#include "qobject/qnum.h"
#include "system/cache-writeback.h"
#include "system/qtest.h"
#include "system/runstate.h"
#include "system/tcg.h"

#include "rxe-flush.h"
#include "rxe-flush-pmem.h"
#include "trace.h"

/* A report counts all the ranges, and lists this many */
#define MAX_LISTED 4096
#define LINGER_WRITES 4
#define LINGER_NS (2 * SCALE_MS)

typedef struct RxfPoints {
    const char *name;
    uint64_t passed;
    uint64_t left;              /* until the power fails; zero: not armed */
} RxfPoints;

typedef struct RxfReport {
    RxfBackend *backend;
    RoceLoss range;             /* the one that may still grow */
    QList *listed;
    uint64_t ranges;
    uint64_t bytes;
} RxfReport;

static GList *nics;
static RxfPoints points[RXF_NUM_POINT_KINDS] = {
    [RXF_POINT_WRITE] = { "write" },
    [RXF_POINT_FLUSH] = { "flush" },
};
static uint64_t seed;
static const char *failing;     /* the cause, from the halt until the cut */
static QDict *last_report;

static void rxf_power_written_back(Notifier *notifier, void *data)
{
    CacheWriteback *line = data;

    RXF_FOREACH_BACKEND(backend) {
        uint64_t offset = (uintptr_t)line->host - (uintptr_t)backend->host;

        if (offset < memory_region_size(backend->mr)) {
            roce_tracker_write_back(backend->tracker, offset, line->len);
        }
    }
}

void rxf_power_init(RxfState *s)
{
    static Notifier write_backs;

    if (!write_backs.notify) {
        write_backs.notify = rxf_power_written_back;
        cache_writeback_add_notifier(&write_backs);
    }
    nics = g_list_append(nics, s);
}

void rxf_power_cleanup(RxfState *s)
{
    nics = g_list_remove(nics, s);
}

static void rxf_report_end_range(RxfReport *report)
{
    RoceLoss *range = &report->range;
    QDict *entry;

    if (range->len && report->ranges++ < MAX_LISTED) {
        entry = qdict_new();
        qdict_put_str(entry, "memdev", memory_region_name(report->backend->mr));
        qdict_put_int(entry, "offset", range->offset);
        qdict_put_int(entry, "length", range->len);
        qdict_put_int(entry, "qp", range->qpn);
        qdict_put_int(entry, "key", range->key);
        qlist_append(report->listed, entry);
    }
    range->len = 0;
}

/* Through an address space, so that migration and TCG notice the change */
static void rxf_power_lose(void *opaque, const RoceLoss *loss)
{
    RxfReport *report = opaque;
    RoceLoss *range = &report->range;

    address_space_write(report->backend->as, loss->offset,
                        MEMTXATTRS_UNSPECIFIED, loss->durable, loss->len);
    report->bytes += loss->len;
    if (range->offset + range->len == loss->offset &&
        range->qpn == loss->qpn && range->key == loss->key) {
        range->len += loss->len;
    } else {
        rxf_report_end_range(report);
        *range = *loss;
    }
}

static void rxf_power_roll_back(RxfReport *report)
{
    RXF_FOREACH_BACKEND(backend) {
        if (!backend->as) {
            backend->as = g_new0(AddressSpace, 1);
            address_space_init(backend->as, backend->mr, "rxe-flush-pmem");
        }
        report->backend = backend;
        roce_tracker_cut(backend->tracker, seed, rxf_power_lose, report);
        rxf_report_end_range(report);
    }
    rxf_pmem_sync_all();
}

/* From this instant nothing is sent, placed or made durable by a NIC */
static void rxf_power_halt(const char *cause)
{
    failing = cause;
    for (GList *link = nics; link; link = link->next) {
        roce_set_paused(RXE_FLUSH_PCI(link->data)->roce, true);
    }
    RXF_FOREACH_BACKEND(backend) {
        roce_tracker_sync_done(backend->tracker, false);
    }
    for (int kind = 0; kind < RXF_NUM_POINT_KINDS; kind++) {
        points[kind].left = 0;
    }
}

static void rxf_power_cut(void *unused)
{
    RxfReport report = { 0 };

    if (!failing) {
        return;
    }
    vm_stop(RUN_STATE_PAUSED);
    report.listed = qlist_new();
    rxf_power_roll_back(&report);
    for (GList *link = nics; link; link = link->next) {
        roce_lose_power(RXE_FLUSH_PCI(link->data)->roce);
    }
    trace_rxf_power_fail(failing, seed, report.bytes);

    qobject_unref(last_report);
    last_report = qdict_new();
    qdict_put_str(last_report, "cause", g_steal_pointer(&failing));
    qdict_put(last_report, "seed", qnum_from_uint(seed));
    qdict_put_int(last_report, "lost-bytes", report.bytes);
    qdict_put_int(last_report, "lost-ranges", report.ranges);
    qdict_put(last_report, "ranges", report.listed);
}

/* The engine is on the stack, perhaps in a vCPU, so the VM stops a bit later */
void rxf_power_pass_point(RxfPointKind kind)
{
    points[kind].passed++;
    if (points[kind].left && !--points[kind].left) {
        rxf_power_halt(points[kind].name);
        aio_bh_schedule_oneshot(qemu_get_aio_context(), rxf_power_cut, NULL);
    }
}

/* Just before the power fails, what may overtake a FLUSH gets the time to */
int64_t rxf_power_linger_ns(void)
{
    uint64_t left = points[RXF_POINT_WRITE].left;

    return left && left <= LINGER_WRITES ? LINGER_NS : 0;
}

static bool rxf_power_can_fail(Object *obj, Error **errp)
{
    if (!rxf_check_realized(obj, errp)) {
        return false;
    }
    if (runstate_check(RUN_STATE_INMIGRATE) ||
        runstate_check(RUN_STATE_FINISH_MIGRATE) ||
        runstate_check(RUN_STATE_POSTMIGRATE)) {
        error_setg(errp, "the VM is being migrated, or has been");
        return false;
    }
    for (GList *link = nics; link; link = link->next) {
        RxfState *s = link->data;

        if (!tcg_enabled() && !qtest_enabled() && !s->only_flush_persists &&
            s->platform != RXF_PLATFORM_EADR) {
            error_setg(errp, "KVM does not report CLWB, CLFLUSHOPT or CLFLUSH, "
                       "so data that the guest's CPU has persisted would be "
                       "lost; use TCG, or set only-flush-persists=on");
            return false;
        }
    }
    return true;
}

static void rxf_set_power_fail(Object *obj, bool fail, Error **errp)
{
    if (fail && rxf_power_can_fail(obj, errp)) {
        rxf_power_halt(failing ?: "request");
        rxf_power_cut(NULL);
    }
}

static void rxf_get_number(Object *obj, Visitor *v, const char *name,
                           void *opaque, Error **errp)
{
    visit_type_uint64(v, name, opaque, errp);
}

/* The seed, or how many points are left. Zero is always allowed. */
static void rxf_set_number(Object *obj, Visitor *v, const char *name,
                           void *opaque, Error **errp)
{
    uint64_t value;

    if (rxf_check_realized(obj, errp) &&
        visit_type_uint64(v, name, &value, errp) &&
        (!value || rxf_power_can_fail(obj, errp))) {
        *(uint64_t *)opaque = value;
    }
}

static void rxf_get_points(Object *obj, Visitor *v, const char *name,
                           void *opaque, Error **errp)
{
    QDict *dict = qdict_new();

    for (int kind = 0; kind < RXF_NUM_POINT_KINDS; kind++) {
        qdict_put_int(dict, points[kind].name, points[kind].passed);
    }
    rxf_visit_result(v, name, QOBJECT(dict), errp);
}

static void rxf_get_report(Object *obj, Visitor *v, const char *name,
                           void *opaque, Error **errp)
{
    rxf_visit_result(v, name, last_report ? QOBJECT(qobject_ref(last_report))
                                          : QOBJECT(qnull()), errp);
}

static void rxf_add_number(ObjectClass *klass, const char *name,
                           uint64_t *field, const char *help)
{
    object_class_property_add(klass, name, "uint64", rxf_get_number,
                              rxf_set_number, NULL, field);
    object_class_property_set_description(klass, name, help);
}

void rxf_power_class_init(ObjectClass *klass)
{
    object_class_property_add_bool(klass, "power-fail", NULL,
                                   rxf_set_power_fail);
    object_class_property_set_description(klass, "power-fail",
        "Stop the VM and take back what is not durable (QMP only)");
    rxf_add_number(klass, "power-fail-seed", &seed,
        "If not 0, chooses words that survive a power failure (QMP only)");
    rxf_add_number(klass, "power-fail-at-write", &points[RXF_POINT_WRITE].left,
        "Fail after the Nth write to pmem from now (QMP only)");
    rxf_add_number(klass, "power-fail-at-flush", &points[RXF_POINT_FLUSH].left,
        "Fail before the Nth persistent flush from now (QMP only)");
    rxf_add_result(klass, "power-fail-points", rxf_get_points,
                   "The writes and flushes so far");
    rxf_add_result(klass, "power-fail-report", rxf_get_report,
                   "What the last power failure lost");
}
