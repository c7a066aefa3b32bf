/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: the properties of power failure
 *
 * Power belongs to the VM, so those of any one NIC act on them all.
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qapi/visitor.h"
#include "qobject/qdict.h"
#include "qobject/qlist.h"
#include "qobject/qnull.h"
#include "qobject/qnum.h"
#include "system/qtest.h"
#include "system/runstate.h"
#include "system/tcg.h"

#include "hw/rdma/pmem/power.h"
#include "hw/rdma/rxe-flush-monitor.h"
#include "hw/rdma/rxe-flush-pmem.h"
#include "hw/rdma/rxe-flush-power.h"

static const char *const causes[] = {
    [PMEM_AT_WRITE] = "write",
    [PMEM_AT_FLUSH] = "flush",
    [PMEM_ON_REQUEST] = "request",
};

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
    for (GList *link = rxf_pmem_domain()->listeners; link; link = link->next) {
        RxfState *s = container_of(link->data, RxfNic,
                                   pmem.listener)->host.opaque;

        if (!tcg_enabled() && !qtest_enabled() && !s->only_flush_persists &&
            s->config.platform != PMEM_EADR) {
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
        rxf_pmem_fail(rxf_pmem_domain());
    }
}

static uint64_t *rxf_number(void *offset)
{
    return G_STRUCT_MEMBER_P(rxf_pmem_domain()->power, (uintptr_t)offset);
}

static void rxf_get_number(Object *obj, Visitor *v, const char *name,
                           void *opaque, Error **errp)
{
    visit_type_uint64(v, name, rxf_number(opaque), errp);
}

/* The seed, or how many points are left. Zero is always allowed. */
static void rxf_set_number(Object *obj, Visitor *v, const char *name,
                           void *opaque, Error **errp)
{
    uint64_t value;

    if (rxf_check_realized(obj, errp) &&
        visit_type_uint64(v, name, &value, errp) &&
        (!value || rxf_power_can_fail(obj, errp))) {
        *rxf_number(opaque) = value;
    }
}

static void rxf_get_points(Object *obj, Visitor *v, const char *name,
                           void *opaque, Error **errp)
{
    QDict *dict = qdict_new();

    for (int kind = 0; kind < PMEM_NUM_POINTS; kind++) {
        qdict_put_int(dict, causes[kind],
                      rxf_pmem_domain()->power->passed[kind]);
    }
    rxf_visit_result(v, name, QOBJECT(dict), errp);
}

static QDict *rxf_describe_report(const PmemReport *report)
{
    QDict *dict = qdict_new();
    QList *ranges = qlist_new();

    for (unsigned i = 0; i < report->listed->len; i++) {
        PmemLostRange *range = &g_array_index(report->listed, PmemLostRange, i);
        QDict *entry = qdict_new();

        qdict_put_str(entry, "memdev", range->region->name);
        qdict_put_int(entry, "offset", range->loss.offset);
        qdict_put_int(entry, "length", range->loss.len);
        qdict_put_int(entry, "qp", range->loss.qpn);
        qdict_put_int(entry, "key", range->loss.key);
        qlist_append(ranges, entry);
    }
    qdict_put_str(dict, "cause", causes[report->cause]);
    qdict_put(dict, "seed", qnum_from_uint(report->seed));
    qdict_put_int(dict, "lost-bytes", report->bytes);
    qdict_put_int(dict, "lost-ranges", report->ranges);
    qdict_put(dict, "ranges", ranges);
    return dict;
}

static void rxf_get_report(Object *obj, Visitor *v, const char *name,
                           void *opaque, Error **errp)
{
    const PmemReport *report = &rxf_pmem_domain()->power->report;

    rxf_visit_result(v, name, report->listed
                     ? QOBJECT(rxf_describe_report(report)) : QOBJECT(qnull()),
                     errp);
}

static void rxf_add_number(ObjectClass *klass, const char *name,
                           size_t offset, const char *help)
{
    object_class_property_add(klass, name, "uint64", rxf_get_number,
                              rxf_set_number, NULL, (void *)offset);
    object_class_property_set_description(klass, name, help);
}

void rxf_power_class_init(ObjectClass *klass)
{
    object_class_property_add_bool(klass, "power-fail", NULL,
                                   rxf_set_power_fail);
    object_class_property_set_description(klass, "power-fail",
        "Stop the VM and take back what is not durable (QMP only)");
    rxf_add_number(klass, "power-fail-seed", offsetof(PmemPower, seed),
        "If not 0, chooses words that survive a power failure (QMP only)");
    rxf_add_number(klass, "power-fail-at-write",
        offsetof(PmemPower, left[PMEM_AT_WRITE]),
        "Fail after the Nth write to pmem from now (QMP only)");
    rxf_add_number(klass, "power-fail-at-flush",
        offsetof(PmemPower, left[PMEM_AT_FLUSH]),
        "Fail before the Nth persistent flush from now (QMP only)");
    rxf_add_result(klass, "power-fail-points", rxf_get_points,
                   "The writes and flushes so far");
    rxf_add_result(klass, "power-fail-report", rxf_get_report,
                   "What the last power failure lost");
}
