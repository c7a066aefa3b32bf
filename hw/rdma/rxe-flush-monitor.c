/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: the properties through which QMP watches and injects faults
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qapi/visitor.h"
#include "qobject/qdict.h"
#include "qobject/qlist.h"

#include "rxe-flush.h"

bool rxf_check_realized(Object *obj, Error **errp)
{
    if (!RXE_FLUSH_PCI(obj)->roce) {
        error_setg(errp, "this property needs a device that is running; "
                   "use qom-set");
        return false;
    }
    return true;
}

/* Takes the reference to @result */
void rxf_visit_result(Visitor *v, const char *name, QObject *result,
                      Error **errp)
{
    visit_type_any(v, name, &result, errp);
    qobject_unref(result);
}

void rxf_add_result(ObjectClass *klass, const char *name,
                    ObjectPropertyAccessor *get, const char *help)
{
    object_class_property_add(klass, name, "any", get, NULL, NULL, NULL);
    object_class_property_set_description(klass, name, help);
}

#define COUNTER(id, text) { .index = RXF_CNT_##id, .name = #text },

static void rxf_get_counters(Object *obj, Visitor *v, const char *name,
                             void *opaque, Error **errp)
{
    static const struct {
        enum rxf_counter index;
        const char *name;
    } counters[RXF_NUM_COUNTERS] = { RXF_COUNTERS(COUNTER) };
    RoceDevice *roce = RXE_FLUSH_PCI(obj)->roce;
    QDict *dict = qdict_new();

    for (int i = 0; roce && i < RXF_NUM_COUNTERS; i++) {
        qdict_put_int(dict, counters[i].name,
                      roce_counter(roce, counters[i].index));
    }
    rxf_visit_result(v, name, QOBJECT(dict), errp);
}

static QDict *rxf_describe_qp(const RoceQpInfo *qp)
{
    QDict *dict = qdict_new();

    qdict_put_int(dict, "qp", qp->qpn);
    qdict_put_str(dict, "type", qp->type);
    qdict_put_str(dict, "state", qp->state);
    qdict_put_int(dict, "dest-qp", qp->dest_qpn);
    qdict_put_int(dict, "send-psn", qp->send_psn);
    qdict_put_int(dict, "unacked-psn", qp->unacked_psn);
    qdict_put_int(dict, "expected-psn", qp->expected_psn);
    qdict_put_int(dict, "in-flight", qp->in_flight);
    if (qp->last_error) {
        qdict_put_str(dict, "last-error", qp->last_error);
    }
    return dict;
}

static void rxf_get_qps(Object *obj, Visitor *v, const char *name, void *opaque,
                        Error **errp)
{
    RoceDevice *roce = RXE_FLUSH_PCI(obj)->roce;
    g_autoptr(GArray) qps = roce ? roce_list_qps(roce) : NULL;
    QList *list = qlist_new();

    for (unsigned i = 0; qps && i < qps->len; i++) {
        qlist_append(list, rxf_describe_qp(&g_array_index(qps, RoceQpInfo, i)));
    }
    rxf_visit_result(v, name, QOBJECT(list), errp);
}

static void rxf_get_fault(Object *obj, Visitor *v, const char *name,
                          void *opaque, Error **errp)
{
    g_autofree char *text = roce_fault_format(&RXE_FLUSH_PCI(obj)->faults,
                                              opaque);

    visit_type_str(v, name, &text, errp);
}

static void rxf_set_fault(Object *obj, Visitor *v, const char *name,
                          void *opaque, Error **errp)
{
    RxfState *s = RXE_FLUSH_PCI(obj);
    g_autofree char *text = NULL;
    g_autofree char *expected = NULL;

    if (!visit_type_str(v, name, &text, errp)) {
        return;
    }
    expected = roce_fault_parse(&s->faults, opaque, text);
    if (expected) {
        error_setg(errp, "%s is '%s', and must be %s", name, text, expected);
    } else if (s->roce) {
        roce_set_faults(s->roce, &s->faults);
    }
}

static bool rxf_get_link_down(Object *obj, Error **errp)
{
    return RXE_FLUSH_PCI(obj)->fault_link_down;
}

static void rxf_set_link_down(Object *obj, bool down, Error **errp)
{
    RxfState *s = RXE_FLUSH_PCI(obj);

    s->fault_link_down = down;
    if (s->roce) {
        rxf_net_update_port(s);
    }
}

static void rxf_set_fatal_qp(Object *obj, Visitor *v, const char *name,
                             void *opaque, Error **errp)
{
    uint32_t qpn;

    if (rxf_check_realized(obj, errp) &&
        visit_type_uint32(v, name, &qpn, errp) &&
        !roce_inject_qp_fatal(RXE_FLUSH_PCI(obj)->roce, qpn)) {
        error_setg(errp, "QP %u does not exist", qpn);
    }
}

static void rxf_set_fatal_device(Object *obj, bool fatal, Error **errp)
{
    if (fatal && rxf_check_realized(obj, errp)) {
        roce_inject_device_fatal(RXE_FLUSH_PCI(obj)->roce);
    }
}

void rxf_monitor_class_init(ObjectClass *klass)
{
    rxf_add_result(klass, "counters", rxf_get_counters,
                   "Packets, errors, flushes and objects");
    rxf_add_result(klass, "qps", rxf_get_qps,
                   "Each QP, with its state, PSNs and last error");

    for (const RoceFaultSetting *it = roce_fault_settings; it->name; it++) {
        g_autofree char *name = g_strconcat("fault-", it->name, NULL);

        object_class_property_add(klass, name, "str", rxf_get_fault,
                                  rxf_set_fault, NULL, (void *)it);
        object_class_property_set_description(klass, name, it->help);
    }
    object_class_property_add_bool(klass, "fault-link-down", rxf_get_link_down,
                                   rxf_set_link_down);
    object_class_property_set_description(klass, "fault-link-down",
        "Pull the cable");
    object_class_property_add(klass, "fault-fatal-qp", "uint32", NULL,
                              rxf_set_fatal_qp, NULL, NULL);
    object_class_property_set_description(klass, "fault-fatal-qp",
        "Give this QP a fatal error (QMP only)");
    object_class_property_add_bool(klass, "fault-fatal-device", NULL,
                                   rxf_set_fatal_device);
    object_class_property_set_description(klass, "fault-fatal-device",
        "Give the device a fatal error (QMP only)");
}
