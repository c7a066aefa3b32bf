/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: the properties through which QMP watches and injects faults
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qapi/visitor.h"
#include "qobject/qdict.h"
#include "qobject/qlist.h"
#include "qobject/qnum.h"

#include "hw/rdma/rxe-flush-loop.h"
#include "hw/rdma/rxe-flush-monitor.h"
#include "hw/rdma/rxe-flush-net.h"

bool rxf_check_realized(Object *obj, Error **errp)
{
    if (!RXE_FLUSH_PCI(obj)->nic) {
        error_setg(errp, "this property needs a device that is running; "
                   "use qom-set");
        return false;
    }
    return true;
}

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
    } counters[] = { RXF_COUNTERS(COUNTER) };
    RxfNic *nic = RXE_FLUSH_PCI(obj)->nic;
    QDict *dict = qdict_new();

    RXF_ACCESS_GUARD(RXE_FLUSH_PCI(obj));
    for (int i = 0; nic && i < ARRAY_SIZE(counters); i++) {
        qdict_put_int(dict, counters[i].name,
                      rxf_nic_counter(nic, counters[i].index));
    }
    rxf_visit_result(v, name, QOBJECT(dict), errp);
}

static QDict *rxf_describe_qp(const RxfQpInfo *qp)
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
    qdict_put_int(dict, "timeout", qp->timeout);
    qdict_put_bool(dict, "rnr-wait", qp->rnr_wait);
    if (qp->last_error) {
        qdict_put_str(dict, "last-error", qp->last_error);
    }
    return dict;
}

static void rxf_get_qps(Object *obj, Visitor *v, const char *name, void *opaque,
                        Error **errp)
{
    RxfNic *nic = RXE_FLUSH_PCI(obj)->nic;
    g_autoptr(GArray) qps = NULL;
    QList *list = qlist_new();

    RXF_ACCESS_GUARD(RXE_FLUSH_PCI(obj));
    qps = nic ? rxf_nic_query_qps(nic) : NULL;
    for (unsigned i = 0; qps && i < qps->len; i++) {
        qlist_append(list, rxf_describe_qp(&g_array_index(qps, RxfQpInfo, i)));
    }
    rxf_visit_result(v, name, QOBJECT(list), errp);
}

static QDict *rxf_describe_finding(const SanFinding *finding)
{
    const SanRuleInfo *rule = &san_rules[finding->rule];
    const SanSubject *subject = &finding->subject;
    QDict *dict = qdict_new();

    qdict_put_str(dict, "rule", rule->name);
    qdict_put_str(dict, "severity", rule->is_note ? "note" : "error");
    qdict_put_str(dict, "message", finding->text);
    qdict_put_str(dict, "fix", rule->fix);
    qdict_put_int(dict, "count", finding->count);
    if (*subject->process.name) {
        qdict_put_str(dict, "process", subject->process.name);
    }
    if (subject->process.pid) {
        qdict_put_int(dict, "pid", subject->process.pid);
    }
    if (subject->qpn) {
        qdict_put_int(dict, "qp", subject->qpn);
    }
    if (subject->opcode) {
        qdict_put_str(dict, "opcode", subject->opcode);
        qdict_put(dict, "wr_id", qnum_from_uint(subject->wr_id));
    }
    if (subject->addr) {
        qdict_put(dict, "address", qnum_from_uint(subject->addr));
    }
    if (subject->stack) {
        qdict_put_str(dict, "stack", subject->stack);
    }
    if (subject->cause.stack) {
        qdict_put_str(dict, "cause", subject->cause.what);
        qdict_put_str(dict, "cause_stack", subject->cause.stack);
    }
    return dict;
}

static void rxf_get_findings(Object *obj, Visitor *v, const char *name,
                             void *opaque, Error **errp)
{
    RxfNic *nic = RXE_FLUSH_PCI(obj)->nic;
    QList *list = qlist_new();
    const GPtrArray *all;

    RXF_ACCESS_GUARD(RXE_FLUSH_PCI(obj));
    all = nic ? rxf_nic_findings(nic) : NULL;
    for (unsigned i = 0; all && i < all->len; i++) {
        qlist_append(list, rxf_describe_finding(all->pdata[i]));
    }
    rxf_visit_result(v, name, QOBJECT(list), errp);
}

static void rxf_get_fault(Object *obj, Visitor *v, const char *name,
                          void *opaque, Error **errp)
{
    g_autofree char *text = rxf_fault_format(&RXE_FLUSH_PCI(obj)->faults,
                                             opaque);

    visit_type_str(v, name, &text, errp);
}

static void rxf_set_fault(Object *obj, Visitor *v, const char *name,
                          void *opaque, Error **errp)
{
    RxfState *s = RXE_FLUSH_PCI(obj);
    g_autofree char *text = NULL;
    g_autofree char *expected = NULL;
    RxfFaults faults = s->faults;

    RXF_ACCESS_GUARD(s);
    if (!visit_type_str(v, name, &text, errp)) {
        return;
    }
    expected = rxf_fault_parse(&faults, opaque, text);
    if (expected) {
        error_setg(errp, "%s is '%s', and must be %s", name, text, expected);
    } else if (!s->nic) {
        s->faults = faults;
    } else if (rxf_net_set_rate(s, &faults, errp)) {
        s->faults = faults;
        rxf_nic_set_faults(s->nic, &faults);
    }
}

static bool rxf_get_link_down(Object *obj, Error **errp)
{
    return RXE_FLUSH_PCI(obj)->fault_link_down;
}

static void rxf_set_link_down(Object *obj, bool down, Error **errp)
{
    RxfState *s = RXE_FLUSH_PCI(obj);

    RXF_ACCESS_GUARD(s);
    s->fault_link_down = down;
    if (s->nic) {
        rxf_net_update(s);
    }
}

static void rxf_set_fatal_qp(Object *obj, Visitor *v, const char *name,
                             void *opaque, Error **errp)
{
    uint32_t qpn;

    RXF_ACCESS_GUARD(RXE_FLUSH_PCI(obj));
    if (rxf_check_realized(obj, errp) &&
        visit_type_uint32(v, name, &qpn, errp) &&
        !rxf_nic_inject_qp_fatal(RXE_FLUSH_PCI(obj)->nic, qpn)) {
        error_setg(errp, "QP %u does not exist", qpn);
    }
}

static void rxf_set_fatal_device(Object *obj, bool fatal, Error **errp)
{
    RXF_ACCESS_GUARD(RXE_FLUSH_PCI(obj));
    if (fatal && rxf_check_realized(obj, errp)) {
        rxf_nic_inject_device_fatal(RXE_FLUSH_PCI(obj)->nic);
    }
}

void rxf_monitor_class_init(ObjectClass *klass)
{
    rxf_add_result(klass, "counters", rxf_get_counters,
                   "Packets, errors, flushes and objects");
    rxf_add_result(klass, "qps", rxf_get_qps,
                   "Each QP, with its state, PSNs and last error");
    rxf_add_result(klass, "findings", rxf_get_findings,
                   "What the sanitizer has found");

    for (const RxfFaultSetting *it = rxf_fault_settings; it->name; it++) {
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
