/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A NIC's QOM properties
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qobject/qjson.h"

#include "monitor.h"

QObject *rxf_get(RxfNic *nic, const char *property)
{
    g_autoptr(QDict) reply = qtest_qmp(nic->vm->qts, "{'execute': 'qom-get', "
                                       "'arguments': {'path': %s, "
                                       "'property': %s}}", nic->id, property);
    QObject *value = qdict_get(reply, "return");

    g_assert_nonnull(value);
    return qobject_ref(value);
}

QDict *rxf_get_dict(RxfNic *nic, const char *property)
{
    QDict *dict = qobject_to(QDict, rxf_get(nic, property));

    g_assert_nonnull(dict);
    return dict;
}

/* Returns the error message, if any */
static char *try_set(RxfNic *nic, const char *property, const char *json)
{
    g_autoptr(QDict) reply = qtest_qmp(nic->vm->qts, "{'execute': 'qom-set', "
                                       "'arguments': {'path': %s, "
                                       "'property': %s, 'value': %p}}",
                                       nic->id, property,
                                       qobject_from_json(json, &error_abort));
    QDict *error = qdict_get_qdict(reply, "error");

    return error ? g_strdup(qdict_get_str(error, "desc")) : NULL;
}

void rxf_set(RxfNic *nic, const char *property, const char *fmt, ...)
{
    g_autofree char *json = NULL, *error = NULL;
    va_list ap;

    va_start(ap, fmt);
    json = g_strdup_vprintf(fmt, ap);
    va_end(ap);
    error = try_set(nic, property, json);
    g_assert_cmpstr(error, ==, NULL);
}

void rxf_assert_set_fails(RxfNic *nic, const char *property, const char *json,
                          const char *cause)
{
    g_autofree char *error = try_set(nic, property, json);

    g_assert_nonnull(error);
    g_assert_nonnull(strstr(error, cause));
}

uint64_t rxf_counter(RxfNic *nic, const char *name)
{
    g_autoptr(QDict) counters = rxf_get_dict(nic, "counters");

    return qdict_get_int(counters, name);
}

void rxf_assert_json(QObject *object, const char *fmt, ...)
{
    g_autofree char *json = NULL;
    QObject *expected;
    va_list ap;

    va_start(ap, fmt);
    json = g_strdup_vprintf(fmt, ap);
    va_end(ap);
    expected = qobject_from_json(json, &error_abort);
    if (!qobject_is_equal(object, expected)) {
        g_error("%s is not %s", qobject_to_json(object)->str, json);
    }
    qobject_unref(expected);
}

QDict *rxf_power_fail(RxfNic *nic)
{
    rxf_set(nic, "power-fail", "true");
    qtest_qmp_eventwait(nic->vm->qts, "STOP");
    return rxf_get_dict(nic, "power-fail-report");
}
