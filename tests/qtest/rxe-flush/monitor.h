/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A NIC's QOM properties, which docs/device.md describes
 */

#ifndef TESTS_QTEST_RXE_FLUSH_MONITOR_H
#define TESTS_QTEST_RXE_FLUSH_MONITOR_H

#include "hw/rdma/rxe-flush-config.h"
#include "machine.h"

/* Without QEMU's help no write to pmem is tracked, and the power cannot fail */
#ifdef RXF_HAVE_NVMEM
#define RXF_TRACKS_PMEM true
#else
#define RXF_TRACKS_PMEM false
#endif

#define rxf_assert_unflushed(nic, bytes) \
    g_assert_cmpuint(rxf_counter(nic, "unflushed_bytes"), ==, \
                     RXF_TRACKS_PMEM ? (bytes) : 0)

/* The caller owns the result */
QObject *rxf_get(RxfNic *nic, const char *property);
QDict *rxf_get_dict(RxfNic *nic, const char *property);
/* @fmt gives the value in JSON, as in "true" or "'1%%'" */
void rxf_set(RxfNic *nic, const char *property, const char *fmt, ...)
    G_GNUC_PRINTF(3, 4);
/* Fails unless the value is refused, with @cause in the message */
void rxf_assert_set_fails(RxfNic *nic, const char *property, const char *json,
                          const char *cause);
uint64_t rxf_counter(RxfNic *nic, const char *name);
/* Fails unless @object equals what @fmt gives in JSON */
void rxf_assert_json(QObject *object, const char *fmt, ...) G_GNUC_PRINTF(2, 3);
/* Returns the report, and leaves the VM stopped */
QDict *rxf_power_fail(RxfNic *nic);

#endif
