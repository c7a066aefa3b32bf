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
#include "system/runstate.h"

#include "hw/rdma/rxe-flush-monitor.h"
#include "hw/rdma/rxe-flush-pmem.h"
#include "hw/rdma/rxe-flush-power.h"

static const char *const causes[] = {
    [PMEM_AT_WRITE] = "write",
    [PMEM_AT_FLUSH] = "flush",
    [PMEM_AT_FENCE] = "fence",
    [PMEM_ON_REQUEST] = "request",
};

static bool rxf_power_can_fail(Object *obj, Error **errp)
{
    PmemDomain *domain = rxf_pmem_domain();
    g_autofree char *trouble = pmem_trouble(domain);

    if (!rxf_check_realized(obj, errp)) {
        return false;
    }
    if (runstate_check(RUN_STATE_INMIGRATE) ||
        runstate_check(RUN_STATE_FINISH_MIGRATE) ||
        runstate_check(RUN_STATE_POSTMIGRATE)) {
        error_setg(errp, "the VM is being migrated, or has been");
        return false;
    }
    if (pmem_misses_cpus(domain) || trouble) {
        error_setg(errp, "%s", trouble ?: rxf_cpus_blindness());
        return false;
    }
    return true;
}

static void rxf_set_power_fail(Object *obj, bool fail, Error **errp)
{
    if (fail && rxf_power_can_fail(obj, errp)) {
        rxf_pmem_fail(rxf_pmem());
    }
}

static void rxf_set_restart(Object *obj, bool restart, Error **errp)
{
    PmemDomain *domain = rxf_pmem_domain();

    if (!restart || !rxf_check_realized(obj, errp)) {
        return;
    }
    if (runstate_is_running() || pmem_power_is_failing(domain)) {
        error_setg(errp, "the VM must be stopped, with no failure under way");
        return;
    }
    pmem_cpus_write_back_all(domain);
    pmem_power_restart(domain);
}

/* Zero is always allowed */
static bool rxf_visit_arming(Object *obj, Visitor *v, const char *name,
                             uint64_t *value, Error **errp)
{
    return rxf_check_realized(obj, errp) &&
           visit_type_uint64(v, name, value, errp) &&
           (!*value || rxf_power_can_fail(obj, errp));
}

static void rxf_get_seed(Object *obj, Visitor *v, const char *name,
                         void *opaque, Error **errp)
{
    uint64_t seed = pmem_power_seed(rxf_pmem_domain());

    visit_type_uint64(v, name, &seed, errp);
}

static void rxf_set_seed(Object *obj, Visitor *v, const char *name,
                         void *opaque, Error **errp)
{
    uint64_t seed;

    if (rxf_visit_arming(obj, v, name, &seed, errp)) {
        pmem_power_set_seed(rxf_pmem_domain(), seed);
    }
}

static void rxf_get_left(Object *obj, Visitor *v, const char *name,
                         void *point, Error **errp)
{
    uint64_t left;

    RXF_LOCK_GUARD();
    left = pmem_power_left(rxf_pmem_domain(), GPOINTER_TO_INT(point));
    visit_type_uint64(v, name, &left, errp);
}

static void rxf_set_left(Object *obj, Visitor *v, const char *name,
                         void *point, Error **errp)
{
    uint64_t left;

    RXF_LOCK_GUARD();
    if (rxf_visit_arming(obj, v, name, &left, errp)) {
        pmem_power_arm(rxf_pmem_domain(), GPOINTER_TO_INT(point), left);
    }
}

static void rxf_get_spare(Object *obj, Visitor *v, const char *name,
                          void *opaque, Error **errp)
{
    uint64_t bytes = pmem_untracked(rxf_pmem_domain());

    visit_type_size(v, name, &bytes, errp);
}

static void rxf_set_spare(Object *obj, Visitor *v, const char *name,
                          void *opaque, Error **errp)
{
    uint64_t bytes;

    if (rxf_check_realized(obj, errp) &&
        visit_type_size(v, name, &bytes, errp)) {
        pmem_set_untracked(rxf_pmem_domain(), bytes);
    }
}

static void rxf_get_points(Object *obj, Visitor *v, const char *name,
                           void *opaque, Error **errp)
{
    QDict *dict = qdict_new();

    RXF_LOCK_GUARD();
    for (int kind = 0; kind < PMEM_NUM_POINTS; kind++) {
        qdict_put_int(dict, causes[kind],
                      pmem_power_passed(rxf_pmem_domain(), kind));
    }
    rxf_visit_result(v, name, QOBJECT(dict), errp);
}

static void rxf_get_history(Object *obj, Visitor *v, const char *name,
                            void *opaque, Error **errp)
{
    QDict *dict = qdict_new();

    for (int kind = 0; kind < PMEM_NUM_POINTS; kind++) {
        g_autoptr(GArray) survey = pmem_power_survey(rxf_pmem_domain(), kind);
        QList *list = qlist_new();

        for (unsigned i = 0; i < survey->len; i++) {
            qlist_append_int(list, g_array_index(survey, uint64_t, i));
        }
        qdict_put(dict, causes[kind], list);
    }
    rxf_visit_result(v, name, QOBJECT(dict), errp);
}

static QDict *rxf_describe_range(const PmemLostRange *range)
{
    static const char *const lacks[] = {
        [PMEM_LACKS_FLUSH] = "flush",
        [PMEM_LACKS_WRITE_BACK] = "write-back",
        [PMEM_LACKS_FENCE] = "fence",
    };
    PmemWriter writer = range->loss.writer;
    QDict *dict = qdict_new();

    qdict_put_str(dict, "memdev", range->region);
    qdict_put_int(dict, "offset", range->loss.offset);
    qdict_put_int(dict, "length", range->loss.len);
    qdict_put_str(dict, "lacks", lacks[range->loss.lack]);
    if (writer.kind == PMEM_BY_QP) {
        qdict_put_str(dict, "writer", "qp");
        qdict_put_int(dict, "qp", writer.id);
        qdict_put_int(dict, "key", writer.key);
    } else if (writer.kind == PMEM_BY_DEVICE) {
        qdict_put_str(dict, "writer", "device");
    } else {
        qdict_put_str(dict, "writer", "cpu");
        qdict_put_int(dict, "cpu", writer.id);
    }
    return dict;
}

static QDict *rxf_describe_report(const PmemReport *report)
{
    QDict *dict = qdict_new();
    QList *ranges;

    qdict_put_str(dict, "cause", causes[report->cause]);
    if (report->trouble) {
        qdict_put_str(dict, "error", report->trouble);
        return dict;
    }
    ranges = qlist_new();
    for (unsigned i = 0; i < report->listed->len; i++) {
        qlist_append(ranges, rxf_describe_range(&g_array_index(report->listed,
                                                               PmemLostRange,
                                                               i)));
    }
    qdict_put(dict, "seed", qnum_from_uint(report->seed));
    qdict_put_int(dict, "lost-bytes", report->bytes);
    qdict_put_int(dict, "lost-ranges", report->ranges);
    qdict_put(dict, "ranges", ranges);
    return dict;
}

static void rxf_get_report(Object *obj, Visitor *v, const char *name,
                           void *opaque, Error **errp)
{
    const PmemReport *report = pmem_power_report(rxf_pmem_domain());

    rxf_visit_result(v, name, report
                     ? QOBJECT(rxf_describe_report(report)) : QOBJECT(qnull()),
                     errp);
}

static void rxf_add_point(ObjectClass *klass, const char *name,
                          PmemCause point, const char *help)
{
    object_class_property_add(klass, name, "uint64", rxf_get_left,
                              rxf_set_left, NULL, GINT_TO_POINTER(point));
    object_class_property_set_description(klass, name, help);
}

void rxf_power_class_init(ObjectClass *klass)
{
    object_class_property_add_bool(klass, "power-fail", NULL,
                                   rxf_set_power_fail);
    object_class_property_set_description(klass, "power-fail",
        "Stop the VM and take back what is not durable (QMP only)");
    object_class_property_add_bool(klass, "power-fail-restart", NULL,
                                   rxf_set_restart);
    object_class_property_set_description(klass, "power-fail-restart",
        "Take all as durable, and count points from zero (QMP only)");
    object_class_property_add(klass, "power-fail-seed", "uint64", rxf_get_seed,
                              rxf_set_seed, NULL, NULL);
    object_class_property_set_description(klass, "power-fail-seed",
        "If not 0, chooses lines that survive a power failure (QMP only)");
    rxf_add_point(klass, "power-fail-at-write", PMEM_AT_WRITE,
        "Fail after the Nth write to pmem from now (QMP only)");
    rxf_add_point(klass, "power-fail-at-flush", PMEM_AT_FLUSH,
        "Fail before the Nth persistent flush from now (QMP only)");
    rxf_add_point(klass, "power-fail-at-fence", PMEM_AT_FENCE,
        "Fail before the Nth fence from now that would persist (QMP only)");
    object_class_property_add(klass, "power-fail-spare", "size", rxf_get_spare,
                              rxf_set_spare, NULL, NULL);
    object_class_property_set_description(klass, "power-fail-spare",
        "Bytes at the start of each NVDIMM that are never lost (QMP only)");
    rxf_add_result(klass, "power-fail-points", rxf_get_points,
                   "The writes, flushes and fences so far");
    rxf_add_result(klass, "power-fail-history", rxf_get_history,
                   "How many lines were volatile at each of those");
    rxf_add_result(klass, "power-fail-report", rxf_get_report,
                   "What the last power failure lost");
}
